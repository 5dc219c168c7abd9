"""Where a search stands. A state is frozen: each step takes one and returns another."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.projection.bases.groups import GroupVariances
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.columns import Columns
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Array
from addsmooth.projection.project import project
from addsmooth.projection.solution import Solution
from addsmooth.search.layout import Layout, Piece
from addsmooth.search.reml import Trial
from addsmooth.search.rows import Predictor, Rows
from addsmooth.search.working import Working
from addsmooth.terms.parts import Proposal
from addsmooth.terms.priors.prior import Values
from addsmooth.terms.term import Progress, Term, Training


@dataclass(frozen=True, eq=False)
class System:
    """The working model on some rows and columns. Its moments are `summed` on first use."""

    rows: Rows
    working: Working
    layout: Layout
    summed: Moments | None = None

    @cached_property
    def moments(self) -> Moments:
        return self.summed or self.rows.moments(self.working, self.layout.blocks)

    def extended(self, pieces: Sequence[Piece]) -> Moments:
        """Return the moments with further columns. The present ones are not summed again."""
        blocks = self.layout.blocks
        more = Blocks((*blocks.bases, *(piece.basis for piece in pieces)), blocks.grouped)
        return self.rows.moments(self.working, more, len(blocks.bases)).completed(self.moments)


@dataclass(frozen=True, eq=False)
class State:
    """A system, the present fit in its columns, and the `values` of the priors' parameters.

    `tuned` is where REML last ended, and `added` holds the proposals that growth has accepted.
    REML no longer moves the parameters that are `settled`.
    Once a solution is `held`, its penalties stay as they are. `status` says how the last search
    for the mode ended: "converged", "separated" or "unconverged".
    """

    system: System
    predictor: Predictor
    values: Values = field(default_factory=dict)
    tuned: Trial | None = None
    added: Mapping[Hashable, Proposal] = field(default_factory=dict)
    held: Solution | None = None
    status: str = "converged"
    settled: frozenset[Hashable] = frozenset()

    @classmethod
    def start(
        cls, layout: Layout, rows: Rows, likelihood: Likelihood, has_constant: bool = True
    ) -> State:
        """Start from constant predictors, which the columns need not be able to hold."""
        batch = rows.local
        if not likelihood.shape:
            likelihood = likelihood.started(batch.y, batch.weights)
        levels = likelihood.start(batch.y, batch.weights, batch.offset)
        shifts = np.r_[levels[0] * has_constant, levels[1:]]
        predictor = Predictor(layout.blocks, np.zeros(layout.blocks.size), levels, layout.labels)
        smooth = any(parameter.is_smoothness for parameter in layout.parameters)
        working = Working(likelihood, predictor, shifts, scale=likelihood.scale or 1.0)
        if smooth and likelihood.counts and likelihood.scale and not likelihood.estimated:
            working = replace(working, scale=working.dispersion(batch, 1.0), dispersed=True)
        return cls(System(rows, working, layout), predictor)

    @property
    def rows(self) -> Rows:
        return self.system.rows

    @property
    def working(self) -> Working:
        return self.system.working

    @property
    def layout(self) -> Layout:
        return self.system.layout

    @property
    def trial(self) -> Trial:
        assert self.tuned is not None, "The state has not been tuned."
        return self.tuned

    @property
    def solution(self) -> Solution:
        """The last projection of the working response, under the tuned or the held penalties."""
        return self.held or self.trial.solution

    def holding(self, columns: Columns) -> State:
        """Project under these penalties, and keep them from now on."""
        return replace(self, held=project(columns, self.system.moments))

    @property
    def solved(self) -> Predictor:
        return self.predictor_with(self.solution.coefficients)

    def predictor_with(self, coefficients: Array) -> Predictor:
        return Predictor(self.layout.blocks, coefficients, self.working.shifts, self.layout.labels)

    @property
    def noise(self) -> float:
        """The variance that a gain is measured by. It stays well above that of rounding."""
        return max(self.trial.noise, 1e3 * self.trial.reml.floor)

    @property
    def noise_share(self) -> float:
        """The noise's share of the working response's variance, or 0 before any tuning."""
        if self.tuned is None:
            return 0.0
        moments = self.tuned.reml.moments
        return min(self.tuned.noise / max(moments.gram[-1, -1] / moments.rows, 1e-300), 1.0)

    @cached_property
    def edf(self) -> dict[Hashable, float]:
        """The effective df of each part."""
        shares = self.solution.shares  # the eliminated block's one share follows the dense ones
        return {name: float(shares[span].sum()) for name, span in self.layout.spans.items()}

    @property
    def smooth_df(self) -> float:
        """The effective df of the smooth parts when they were last tuned, or 0."""
        trial = self.tuned
        return float(trial.solution.shares[:-1][trial.reml.layout.smooth].sum()) if trial else 0.0

    def progress(self, term: Term, training: Training, turn: int = 0) -> Progress:
        """Tell a term where its parts stand."""
        layout, moments = self.layout, self.system.moments
        parts = [part for part in layout.parts.values() if part.basis.term == term.label]
        weight, sizes = moments.weight[layout.predictor_of(term.label)], {}
        solution, scores = self.solution, {}
        shares, dense = solution.shares[:-1], solution.coefficients[: layout.blocks.dense_size]
        tested = (shares > 1e-12) & (shares < 1 - 1e-12)
        with np.errstate(all="ignore"):
            squares = solution.columns.penalty * dense**2 / (shares * (1 - shares) * self.noise)
        for part in parts:
            span = layout.spans[part.name]
            scores[part.name] = squares[span][tested[span]]
            beta = self.predictor.coefficients[span]
            if span.start < layout.blocks.dense_size:
                sizes[part.name] = beta @ moments.gram[span, span] @ beta / weight
            else:
                sizes[part.name] = beta**2 @ np.einsum("gaa->ga", moments.own).ravel() / weight
        return Progress(
            parts, self.edf, moments.rows, weight, self.noise, training, sizes, scores, turn
        )

    @property
    def group_variances(self) -> tuple[GroupVariances, ...]:
        """How unsure the group effects are, where a link makes that matter to the mean."""
        if self.working.likelihood.link is None:
            return ()
        at, spans, edf = (self.solution, self.trial.noise), self.layout.spans, self.edf
        found = [
            (own, edf[name])
            for name, part in self.layout.parts.items()
            for own in part.prior.group_variances(part.basis, spans[name], *at)
        ]
        return tuple(own.sharing(df) if found[1:] else own for own, df in found)

    @property
    def group_df(self) -> float:
        """The effective df of the group effects whose uncertainty the working model allows for."""
        labels, edf = {own.basis.term for own in self.working.groups}, self.edf
        parts = self.layout.parts.items()
        return sum(edf[name] for name, part in parts if part.basis.term in labels)

    def relinearised(self, rows: Rows | None = None, **changes: Any) -> State:
        """Linearise around the present fit, on any other rows and with changes to `Working`."""
        working = replace(self.working, around=self.predictor, **changes)
        return replace(self, system=System(rows or self.rows, working, self.layout))

    def with_layout(self, layout: Layout, moments: Moments | None = None) -> State:
        """Carry the fit over to other columns, whose `moments` may be known."""
        coefficients = layout.carried(self.predictor.coefficients, self.layout)
        predictor = replace(self.predictor, blocks=layout.blocks, coefficients=coefficients)
        system = System(self.rows, self.working, layout, moments)
        return replace(self, system=system, predictor=predictor)

    def joined(self, pieces: Sequence[Piece], moments: Moments) -> State:
        """Add pieces, whose columns follow the present ones in these moments."""
        layout, columns = self.layout.joined(pieces, self.values, self.rows.count)
        return self.with_layout(layout, moments.select(columns))

    def refitted(self, layout: Layout, rows: Rows | None = None) -> State:
        """Start afresh from the present fit, with the columns that these parts and rows afford."""
        rows = rows or self.rows
        groups = self.working.groups if rows is self.rows else ()
        moved = self.with_layout(layout.refitted(self.values, rows.count))
        return moved.relinearised(rows, groups=groups)
