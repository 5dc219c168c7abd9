"""A weighted sample whose Gram matrix stands in for that of many rows, while a search lasts.

The gradient still comes from every row, so the fit converges to that of all the rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from addsmooth.projection.blocks import Blocks
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Array, Points, Sample
from addsmooth.search.rows import Batch
from addsmooth.search.working import Working
from addsmooth.terms import Term

FEWEST, SHARE = 20_000, 1 / 32  # of the rows
SETTLED = 0.02  # for each of its rows, the promise of a step after which little is left to gain


@dataclass(frozen=True, eq=False)
class StandIn:
    """The `rows` that were drawn, at their `points`, and how many rows each stands for."""

    rows: Array
    points: Points
    counts: Array

    @classmethod
    def of(cls, batch: Batch, terms: Sequence[Term], weights: Array, order: Array) -> StandIn:
        """Heavy and unusual rows are drawn more often, so that rare levels and thin tails keep
        theirs."""
        unusual = np.ones(batch.count)
        for term in terms:
            for j, x in enumerate(batch.points.terms[term.label].T):
                if term.levels_of(j) or (term.levels and j == len(term.covariates)):
                    unusual += (batch.count / np.maximum(np.bincount(codes := x.astype(int)), 1))[
                        codes
                    ]
                elif (spread := x.var()) > 0:
                    unusual += np.square(x - x.mean()) / spread
        unusual *= weights
        size = max(FEWEST, SHARE * batch.count)
        chances = np.minimum(size * (1 / batch.count + unusual / unusual.sum()) / 2, 1)
        rows = np.sort(order[np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0) > 0])
        return cls(rows, batch.points.take(rows), 1 / chances[rows])

    @property
    def tolerance(self) -> float:
        """A step leaves about df / rows of what it promised, and the fit's error is about df."""
        return SETTLED * len(self.rows)

    def moments(self, working: Working, blocks: Blocks, known: int, batch: Batch) -> list[Moments]:
        """The present fit's moments on this sample, plus the residuals' on all the rows."""
        response, sample = working(batch)
        fit = batch.predict(working.around) - working.shift
        scores = sample.weights * (response - fit)
        own = Moments.of(
            blocks,
            Sample(self.points, sample.weights[self.rows] * self.counts),
            fit[self.rows],
            known,
        )
        fresh = Blocks(blocks.bases[known:])
        sums = fresh.cross(scores[:, None], batch.points)[:, 0]
        own.gram[-1 - fresh.size : -1, -1] += sums
        own.gram[-1, -1 - fresh.size : -1] += sums
        own.gram[-1, -1] += scores @ (response + fit)
        return [replace(own, rows=batch.count, weight=float(sample.weights.sum()))]
