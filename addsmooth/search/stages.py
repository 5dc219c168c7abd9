"""The search: start from curves, and add what the residuals ask for, on ever more of the rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addsmooth.likelihoods.likelihood import Family
from addsmooth.projection.bases.basis import Constant
from addsmooth.projection.points import Array, Sample, Series
from addsmooth.search import clusters, serial, stand_in, tails
from addsmooth.search.adjustments import adjustment, caution
from addsmooth.search.growth import grow, prune
from addsmooth.search.mode import settle
from addsmooth.search.noise import fit_spread
from addsmooth.search.ordering import canonical_order, evenly
from addsmooth.search.rows import Batch, Rows
from addsmooth.search.selection import Selection
from addsmooth.search.system import System
from addsmooth.terms import INTERCEPT, Term
from addsmooth.terms.curves import curves_of
from addsmooth.terms.parts import Part
from addsmooth.terms.term import Site, constant_term

TYPICAL_ROWS = 2000  # the first stage has at least so many rows,
STAGE_RATIO = 8  # and each further stage so many times more
REMEMBERED_ROWS = 20_000  # a stage up to this size keeps its columns from round to round
NOISE_ROWS = 30_000  # a larger stage keeps the noise model of the stage before
ROUNDS = 7  # of growth in one stage; each is two passes over its rows,
DEAR_ROWS = 250_000  # and so a larger stage, which builds on the one before, has one round
NOISE_ROUNDS = range(2, 4)  # structure comes first, so that misfit is not taken for noise
LOOSELY, CLOSELY, EXACTLY = 2.0, 1e-4, 1e-10  # what a further step of reweighting may still promise
SERIAL_SCORE, SERIAL_GAIN = 1.0, 8.0  # to try serial errors, and to keep them


@dataclass(frozen=True, eq=False)
class Settings:
    """What a search is to allow for.

    `noise` holds the terms of a model of the noise, or True to look for one. Each of
    `possible_series` may order the rows in time; the key is the term that smooths it.
    """

    noise: Sequence[Term] | bool = False
    possible_series: Sequence[tuple[str, Series]] = ()
    clusters: int = 0
    criterion: str | None = None


@dataclass(frozen=True, eq=False)
class Outcome:
    """`status` is "converged", "separated" or "unconverged"."""

    system: System
    selection: Selection
    status: str


def search(terms: Sequence[Term], rows: Rows, family: Family, settings: Settings) -> Outcome:
    plain = _Search(terms, rows, family, settings)
    system = plain.run()
    for label, series in settings.possible_series:
        edf = sum(
            value for name, value in system.edf().items() if system.parts[name].basis.term == label
        )
        if serial.correlation_score(system, series, edf) > SERIAL_SCORE:
            other = _Search(terms, replace(rows.local, series=series), family, settings).run()
            if (
                serial.deviance(system) - serial.deviance(other) > SERIAL_GAIN
                and other.working.rho > 0
                and not serial.overcorrects(other)
            ):
                system = other
                break
    outcome = _finished(system, settings)
    columns = outcome.selection.columns
    if family.least_squares:
        columns = tails.trusting(columns, system.noise_share)
    columns = tails.extended(columns, plain.site.typical, rows.local.points)
    return replace(outcome, selection=replace(outcome.selection, columns=columns))


def converge(parts: Sequence[Part], batch: Batch, family: Family) -> Outcome:
    """A family's fit on given parts."""
    return _finished(System(parts, batch, family, _level(batch, family)), Settings())


def _finished(system: System, settings: Settings) -> Outcome:
    """The last, close steps, and then whatever changes the penalties after REML."""
    parameters = system.variances.parameters
    smooth = any(parameter.spreads for parameter in parameters)
    # Without a smooth term the fit has outside values to match, and a solve is cheap.
    system.tolerance = system.tolerance if smooth else EXACTLY**0.7
    if system.working.rho:
        serial.fit_correlation(system, reach=0.3)
    status = "converged"
    if system.runaway or not system.stand_in:  # with a stand-in, every step has settled already
        system.stand_in = None
        status = settle(system, CLOSELY if smooth else EXACTLY ** (0.7 if parameters else 1))
    selection, doubt = Selection.of(system), None
    if clusters.CLUSTER in system.parts:
        doubt = clusters.release(system)
        status = settle(system, CLOSELY)
    if doubt is None and (factors := caution(system)) is not None:
        system.hold(factors)
        status = settle(system, CLOSELY)
    for criterion in [
        settings.criterion,
        None,
        None,
        None,
    ]:  # a family's new weights can undo a cap
        if (factors := adjustment(system, criterion)) is None or np.all(factors == 1):
            break
        system.hold(factors)
        status = settle(system, CLOSELY)
    if system.held is not None:
        selection = replace(Selection.of(system), drift=selection.drift, doubt=doubt)
    return Outcome(system, selection, status)


@dataclass(frozen=True, eq=False)
class _Search:
    terms: Sequence[Term]
    rows: Rows
    family: Family
    settings: Settings

    def run(self) -> System:
        local, parts = self.rows.local, self._parts()
        family = (
            self.family.started(local.y, local.weights) if self.family.estimated else self.family
        )
        shift = _level(local, family) if self._has_constant else 0.0
        stages = self._stages(parts)
        system = System(parts, stages[0], family, shift)
        if not self._has_constant and not family.least_squares:
            system.start_from(_level(local, family))
        for rows in stages:
            if rows is not system.rows:
                system.move_to(rows)
                self._find_stand_in(system)
            self._grow(system)
        return system

    def _find_stand_in(self, system: System) -> None:
        """A family sums its moments at every step, and so gains from one sooner."""
        batch = system.rows.local
        fewest = stand_in.FEWEST * (6 if self.family.least_squares else 2)
        if (
            system.rows.in_memory
            and batch.count > fewest
            and not any(term.coded for term in self.terms)
            and not system.eliminated
        ):
            order = (
                self._order
                if batch.count == len(self._order)
                else canonical_order(batch.points, batch.y)
            )
            system.stand_in = stand_in.StandIn.of(
                batch, self.terms, system.working(batch)[1].weights, order
            )

    def _grow(self, system: System) -> None:
        rows = system.rows
        noise = bool(self.settings.noise) and (
            rows.in_memory and (rows.count <= NOISE_ROWS or self._only_stage)
        )
        if rows.local.series:
            serial.fit_correlation(system)
        settle(system, LOOSELY)
        dear = not rows.in_memory or (rows.count > DEAR_ROWS and system.stand_in)
        for turn in range(1 if dear else ROUNDS):
            if noise and turn in NOISE_ROUNDS:
                noise = self._weigh_noise(system)
            if grow(system, self.terms, self.site, turn):
                settle(system, LOOSELY)
            elif not (noise and turn < NOISE_ROUNDS.start and self._weigh_noise(system)):
                break

    def _weigh_noise(self, system: System) -> bool:
        """Returns whether the weights changed."""
        batch, given = system.rows.local, self.settings.noise
        covariates = (
            [d for term in self.terms for d in term.directions(self.site)] if given is True else []
        )
        parts = [] if isinstance(given, bool) else _noise_parts(given, self.site)
        spread, mean = fit_spread(system, covariates, parts), batch.predict(system.predictor)
        fresh = spread.precision(batch.points, mean, batch.weights) if spread else batch.weights
        change = np.abs(np.log(fresh / system.working(batch)[1].weights)).mean()
        if change < 0.02 and not (parts and system.working.spread is None):
            return False
        system.reweigh(spread=spread)
        settle(system, LOOSELY)
        if prune(system):
            settle(system, LOOSELY)
        return True

    def _parts(self) -> list[Part]:
        """Terms with `by` come last, so that they give way where they overlap others."""
        ordered = sorted(self.terms, key=lambda term: (not term.linear, term.by is not None))
        parts = [part for term in ordered for part in term.parts(self.site)]
        smooth = [term for term in ordered if term.smooth]
        if smooth and not self.site.has_intercept:
            at = sum(part.basis.term in {t.label for t in ordered if t.linear} for part in parts)
            parts.insert(at, Part("constant", Constant(smooth[0].label), "level"))
        if count := self.settings.clusters:
            parts += clusters.working_intercept(parts, self.rows.local, count)
        return parts

    def _stages(self, parts: Sequence[Part]) -> list[Rows]:
        """Even samples that warm up the search, and then all the rows.

        A sample would break up series, and leave groups with a row or two.
        """
        local, sizes = self.rows.local, list[int]()
        sampled = any(part.prior and part.prior.decay for part in parts) and not local.series
        fewest = max(
            TYPICAL_ROWS, *(3 * term_groups(part) for part in parts if self.rows.in_memory), 0
        )
        size = self.rows.count
        while sampled and (size := size // STAGE_RATIO) >= fewest:
            sizes.insert(0, size)
        sizes = [size for size in sizes if size < local.count]
        stages: list[Rows] = [local.take(np.sort(evenly(self._order, size))) for size in sizes]
        if not self.rows.in_memory and sampled and (not stages or local.count == self.rows.count):
            stages.append(local)
        stages.append(self.rows)
        return [
            s.local.remembering() if s.in_memory and s.count <= REMEMBERED_ROWS else s
            for s in stages
        ]

    @property
    def _only_stage(self) -> bool:
        return self.settings.noise is not True or self.rows.local.series is not None

    @cached_property
    def _order(self) -> Array:
        local = self.rows.local
        return canonical_order(local.points, local.y)

    @cached_property
    def site(self) -> Site:
        local = self.rows.local
        sample = typical = Sample.of(local.points, local.weights)
        curves = len(curves_of(tuple(self.terms)))
        if local.count > TYPICAL_ROWS and (
            self.settings.noise or not all(t.linear for t in self.terms)
        ):
            typical = sample.take(np.sort(evenly(self._order, TYPICAL_ROWS)))
        return Site(
            sample,
            typical,
            self.rows.count,
            max(curves, 1),
            any(t.label == INTERCEPT for t in self.terms),
        )

    @cached_property
    def _has_constant(self) -> bool:
        return any(t.smooth for t in self.terms) or bool(
            constant_term(self.terms, self.rows.local.points)
        )


def term_groups(part: Part) -> int:
    return getattr(part.basis, "count", 0)


def _level(batch: Batch, family: Family) -> float:
    """The constant from which the predictor sets out."""
    if family.link is None:
        return family.centre(batch.y - batch.offset, batch.weights)
    level = family.predictor(np.array([family.centre(batch.y, batch.weights)]))[0]
    if not np.isfinite(level):
        raise family.breakdown()
    return float(
        level - np.log(np.average(np.exp(np.minimum(batch.offset, 300)), weights=batch.weights))
    )


def _noise_parts(terms: Sequence[Term], site: Site) -> list[Part]:
    return [
        part for term in terms for part in term.parts(replace(site, has_intercept=True, curves=4))
    ]
