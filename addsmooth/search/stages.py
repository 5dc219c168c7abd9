"""The search: start from curves, and add what the residuals ask for, on ever more of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.projection.points import Array, Sample
from addsmooth.projection.series import Series
from addsmooth.search import clusters, serial
from addsmooth.search.budget import TYPICAL_ROWS, Budget
from addsmooth.search.growth import grow, prune
from addsmooth.search.layout import Layout
from addsmooth.search.mode import mode
from addsmooth.search.noise import fit_noise
from addsmooth.search.ordering import evenly
from addsmooth.search.remainder import with_remainder
from addsmooth.search.rows import Batch, Labels, Rows
from addsmooth.search.state import State
from addsmooth.terms.curves import curves_of
from addsmooth.terms.parts import Part
from addsmooth.terms.term import Term, Terms, Training

ROUNDS = 7  # of growth in one stage, at most
NOISE_ROUNDS = range(2, 4)  # structure comes first, so that misfit is not taken for noise
REWEIGHED = 0.02  # a smaller mean change in the log weights is not worth a new fit
NOISE_CURVES = 4  # a variance formula's curves get the nodes that so many would have


@dataclass(frozen=True, eq=False)
class Settings:
    """What a search is to allow for, beside the terms of the first predictor.

    `others` are the terms of each further predictor, and `noise` those of a variance formula.
    With `finds_noise`, uneven noise is looked for. Each of `possible_series` may order the rows in
    time, and comes with the label of the term that smooths it. `clusters` is their number.
    """

    others: Sequence[Sequence[Term]] = ()
    noise: Sequence[Term] | None = None
    finds_noise: bool = False
    possible_series: Sequence[tuple[str, Series]] = ()
    clusters: int = 0
    criterion: str | None = None
    budget: Budget = Budget()


@dataclass(frozen=True, eq=False)
class Search:
    terms: Sequence[Term]
    rows: Rows
    likelihood: Likelihood
    settings: Settings

    def run(self) -> State:
        """Search with independent errors, and again with serial ones where those seem likely."""
        state = self._through_stages(self.rows)
        for label, series in self.settings.possible_series:
            if (score := serial.serial_score(state, series, label)) > serial.WORTH_A_FIT:
                other = self._through_stages(replace(self.rows.local, series=series))
                if serial.is_better(other, state, score):
                    return other
        return state

    def sample(self, batch: Batch, size: int) -> Array:
        """Return the positions of an even sample of a batch's rows."""
        if size >= batch.count:
            return np.arange(batch.count)
        return np.sort(evenly(batch.order(self._all_terms), size))

    @cached_property
    def training(self) -> Training:
        local, terms = self.rows.local, self._all_terms
        sample = typical = Sample.of(local.points, local.weights)
        curves, noise = len(curves_of(terms)), self.settings.noise
        if curves or noise or self.settings.finds_noise or any(t.factors[1:] for t in terms):
            typical = sample.take(self.sample(local, TYPICAL_ROWS))
        intercept = Terms(terms).has_intercept
        return Training(sample, typical, local.y, self.rows.count, max(curves, 1), intercept)

    def _through_stages(self, rows: Rows) -> State:
        local, budget = rows.local, self.settings.budget
        parts = self._parts(local)
        groups = max(part.basis.group_count for part in parts)
        # A sample would break up a series, and there is nothing to warm up without smoothness.
        warm_up = any(p.is_smoothness for part in parts for p in part.prior.parameters)
        sizes = budget.stages(rows.count, local.count, groups) * (warm_up and not local.series)
        stages = [*(local.take(self.sample(local, size)) for size in sizes), rows]
        stages = [own.cached(budget.cached_rows) for own in stages]
        constant = any(term.holds_constant(local.points.terms[term.label]) for term in self.terms)
        layout = Layout.of(parts, local, stages[0].count, self._labels)
        state = self._grown(State.start(layout, stages[0], self.likelihood, constant))
        for own in stages[1:]:
            size = 0 if groups else budget.stand_in(own.count, not self.likelihood.least_squares)
            state = state.refitted(state.layout, own)
            cheaper = own.cheaper(size, self._all_terms, state.working)
            state = self._grown(replace(state, system=replace(state.system, rows=cheaper)))
        return self._with_remainders(state)

    def _with_remainders(self, state: State) -> State:
        """Try each term's remainder, once its other parts have grown on all the rows."""
        local = state.rows.local
        for term in (term for term in self._all_terms if term.has_remainder):
            sample = evenly(local.order(self._all_terms), self.settings.budget.share_rows)
            if grown := with_remainder(state, term, self.training, sample):
                state = mode(grown)
        return state

    def _grown(self, state: State) -> State:
        """Grow the fit on one stage's rows, and model their noise on the way."""
        state = mode(serial.with_correlation(state) if state.rows.local.series else state)
        noisy = self.settings.finds_noise or self.settings.noise is not None
        strictness = self.settings.budget.screening(state.rows.count)
        for turn in range(ROUNDS):
            if noisy and turn in NOISE_ROUNDS:
                weighed = self._weighed(state)
                state, noisy = weighed or state, weighed is not None
            if grown := grow(state, self._all_terms, self.training, turn, strictness):
                state = mode(grown)
            elif turn == 0 and any(term.starts_additive for term in self._all_terms):
                continue
            elif noisy and turn < NOISE_ROUNDS.start and (weighed := self._weighed(state)):
                state = weighed
            else:
                break
        return state

    def _weighed(self, state: State) -> State | None:
        """Fit the noise afresh and weigh the rows by it, unless that would hardly change them."""
        batch, given, parts = state.rows.local, self.settings.noise is not None, self._noise_parts
        size = self.settings.budget.noise_sample(sum(part.basis.size for part in parts))
        noise = fit_noise(state, self.sample(batch, size), parts, given)
        if noise is None and state.working.noise is None:
            return None
        fresh = state.relinearised(noise=noise)
        change = np.log(fresh.working(batch).precision / state.working(batch).precision)
        if np.abs(change).mean() < REWEIGHED and (state.working.noise or not given):
            return None
        pruned = prune(fresh := mode(fresh))
        return mode(pruned) if pruned else fresh

    def _parts(self, batch: Batch) -> list[Part]:
        named: dict[object, Part] = {}
        for term in sorted(self.terms, key=lambda term: term.precedence):
            for part in term.parts(self.training):
                named.setdefault(part.name, part)  # smooth terms may each offer the one constant
        training = replace(self.training, has_intercept=True)
        parts = [*named.values()]
        parts += [part for own in self.settings.others for t in own for part in t.parts(training)]
        return parts + clusters.working_intercept(parts, batch, self.settings.clusters)

    @cached_property
    def _noise_parts(self) -> list[Part]:
        if self.settings.noise is None:
            return [part for term in self.terms for part in term.noise_parts(self.training)]
        training = replace(self.training, has_intercept=True, curves=NOISE_CURVES)
        return [part for term in self.settings.noise for part in term.parts(training)]

    @cached_property
    def _all_terms(self) -> list[Term]:
        return [*self.terms, *(term for own in self.settings.others for term in own)]

    @property
    def _labels(self) -> Labels:
        first = [term.label for term in self.terms]
        first += [clusters.CLUSTER] * bool(self.settings.clusters)
        others = [tuple(term.label for term in own) for own in self.settings.others]
        return (tuple(first), *others) if others else ()
