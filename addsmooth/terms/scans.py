"""Residuals summed in the cells of grids: where terms look for what a fit still lacks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from addsmooth.projection import loops
from addsmooth.projection.bases.basis import By
from addsmooth.projection.bases.directions import Directions
from addsmooth.projection.points import Array, Points, accumulated, slices


@dataclass(frozen=True, eq=False)
class Grid:
    """`bins` to a side, on each of some `sets` of a term's covariates.

    For weights w and residuals r, a cell holds the first `depth` of Σ w·r, Σ w and Σ (w·r)².
    """

    factors: tuple[Directions, ...]
    sets: Array
    bins: int
    level: int | None = None
    by: By | None = None
    depth: int = 2

    @property
    def order(self) -> int:
        return int(self.sets.shape[1])

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.sets), self.depth, self.bins**self.order

    @property
    def middles(self) -> Array:
        return (np.arange(self.bins) + 0.5) / self.bins

    def add(self, at: Points, values: Array, total: Array) -> None:
        """Add some rows' three `values` to their cells."""
        used, sets = np.unique(self.sets, return_inverse=True)
        positions = np.array([self.factors[j].position_at(at) for j in used])
        loops.add_to_bins(
            positions, sets.reshape(self.sets.shape), self.bins, values[: self.depth], total
        )


@dataclass(frozen=True, eq=False)
class AllPairs(Grid):
    """No cells, but Σ w·r·u·v and Σ w·u·v for all pairs of positions, and a constant before them.

    That is cheap for hundreds of covariates, and shows the pairs that act only together.
    """

    @property
    def shape(self) -> tuple[int, int, int]:
        return 2, len(self.factors) + 1, len(self.factors) + 1

    def add(self, at: Points, values: Array, total: Array) -> None:
        positions = np.array([np.ones(len(at)), *(own.position_at(at) for own in self.factors)])
        for own, weights in zip(total, values, strict=False):
            own += (positions * weights) @ positions.T


def sum_in_grids(
    grids: Sequence[Grid], points: Points, scores: Array, weights: Array
) -> list[Array]:
    """One pass. `scores` are the weighted residuals."""

    def add(rows: slice, totals: list[Array]) -> None:
        at, plain = points.chunk(rows), np.array([scores[rows], weights[rows], scores[rows] ** 2])
        for grid, total in zip(grids, totals, strict=True):
            values = plain
            if grid.by:
                values = plain * grid.by(at.terms[grid.factors[0].term]) ** [[1], [2], [2]]
            grid.add(at, values, total)

    return accumulated(add, [grid.shape for grid in grids], slices(len(scores)))
