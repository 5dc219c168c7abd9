"""The rows on which windows are compared: all of them, cells that pool them, or a sample."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from addsmooth.estimators.additive import AdditivePart
from addsmooth.estimators.problem import Problem, even_rows
from addsmooth.estimators.stiffness import Moments
from addsmooth.projection.points import Array, Sample
from addsmooth.projection.pooling import Pool
from addsmooth.projection.windows import Windows
from addsmooth.terms import Term

UNPOOLED_ROWS = 20_000  # up to here the final fit pools nothing
POOLED_AXES = 4


def pool_bins(n: int, axes: int) -> int:
    """Bins per axis for the final fit of n rows, or 0 where rows are not pooled."""
    if n <= UNPOOLED_ROWS or axes > POOLED_AXES:
        return 0
    return round(float(np.clip(n / 16, max(6**axes * 8, 4096), 13_824)) ** (1 / axes))


def pool_of(problem: Problem, term: Term, covariates: list[int], bins: int) -> Pool:
    axes = {j: problem.axis(term, j) for j in covariates}
    return problem.remember(
        ("pool", *covariates, bins), lambda: Pool.on_grid(problem.sample, term.label, axes, bins)
    )


@dataclass(frozen=True, eq=False)
class Table:
    """`matrix` is [B, y] on `sample`, and `gram` its cross-product over the n rows behind it.

    Where rows are pooled, in `bins` per axis, the matrix holds means, and the Gram matrix keeps
    the variation within cells.
    """

    sample: Sample
    matrix: Array
    gram: Array
    n: int
    bins: int = 0

    @classmethod
    def of(cls, part: AdditivePart, term: Term, covariates: list[int]) -> Table:
        """The finest table that is worth having, for windows on these covariates."""
        problem, columns = part.problem, part.columns
        if bins := pool_bins(len(problem), len(covariates)):
            pool = pool_of(problem, term, covariates, bins)
            totals = np.hstack([pool.column_totals(columns), pool.totals(problem.y[:, None])])
            means = totals / pool.table.weights[:, None]
            return cls(pool.table, means, part.moments(columns).once, len(problem), bins)
        rows = problem.thinned(UNPOOLED_ROWS)
        matrix = np.column_stack([columns.matrix(rows.sample.points), rows.y])
        return cls._unpooled(
            Sample(rows.sample.points.only(term.label), rows.sample.weights), matrix
        )

    @classmethod
    def _unpooled(cls, sample: Sample, matrix: Array) -> Table:
        return cls(sample, matrix, matrix.T @ (sample.weights[:, None] * matrix), len(sample))

    def coarse(self, problem: Problem, term: Term, covariates: list[int], size: int) -> Table:
        """About `size` rows or cells, for the first and widest stage of a search."""
        if len(self.sample) <= 1.5 * size:
            return self
        if len(covariates) > POOLED_AXES:
            rows = even_rows(self.sample, self.matrix[:, -1], size)
            return self._unpooled(self.sample.take(rows), self.matrix[rows])
        bins = max(round(size ** (1 / len(covariates))), 8)
        axes = {j: problem.axis(term, j) for j in covariates}
        pool = Pool.on_grid(self.sample, term.label, axes, bins)
        means = pool.totals(self.matrix) / pool.table.weights[:, None]
        return Table(pool.table, means, self.gram, self.n, bins)

    def select(self, columns: Array) -> Table:
        keep = np.append(columns, True)
        matrix = np.ascontiguousarray(self.matrix[:, keep])
        return replace(self, matrix=matrix, gram=self.gram[np.ix_(keep, keep)])

    def through(self, windows: Windows) -> tuple[Moments, Array, Array]:
        """The moments of `profile`, the windows' coefficients for [B, y], and (I - L)[B, y]."""
        coefficients = windows.solve(self.matrix)
        smoothed = windows.read(coefficients, self.sample.points)
        weighted = self.sample.weights[:, None] * smoothed
        once = self.gram - self.matrix.T @ weighted
        twice = 2 * once - self.gram + smoothed.T @ weighted
        moments = Moments(once, twice, self.n, float(windows.leverage.sum()))
        return moments, coefficients, self.matrix - smoothed
