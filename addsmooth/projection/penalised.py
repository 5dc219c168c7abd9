"""Penalised least squares as a smoother."""

from functools import cached_property

import numpy as np

from addsmooth.projection.columns import Columns
from addsmooth.projection.covariance import Covariance
from addsmooth.projection.moments import Moments, whitened
from addsmooth.projection.points import Array, Matrix, Points, Sample, row_dots, stacked
from addsmooth.projection.smoother import Smoother
from addsmooth.projection.solution import Solution


class Penalised(Smoother):
    """The hat matrix Z A⁻¹ Z'W of some columns on a sample.

    A `solution` that is not given is found on first use. The `shares` of the df may be given
    without it, where a search has estimated them.
    """

    def __init__(
        self,
        columns: Columns,
        sample: Sample,
        solution: Solution | None = None,
        shares: Array | None = None,
    ) -> None:
        self.columns, self.sample, self._solution, self._shares = columns, sample, solution, shares
        self.blocks, self.size = columns.blocks, columns.blocks.size

    @cached_property
    def solution(self) -> Solution:
        return self._solution or Solution(self.columns, Moments.of(self.blocks, self.sample))

    def solve(self, y: Matrix) -> Array:
        weighted = self.sample.weigh(y)
        return self.solution.divide(self.blocks.cross(weighted, self.sample.points, readout=False))

    def solve_transposed(self, rows: Array) -> Array:
        fits = self.blocks.read(self.solution.divide(rows), self.sample.points, readout=False)
        return np.asarray(self.sample.weigh(fits))

    def read(self, coefficients: Array, at: Points) -> Array:
        return self.blocks.read(coefficients, at)

    def read_transposed(self, v: Matrix, at: Points) -> Array:
        return self.blocks.cross(v, at)

    @cached_property
    def inverse(self) -> Covariance:
        """A⁻¹."""
        return Covariance.of(self.solution)

    @cached_property
    def sampling(self) -> Covariance:
        """A⁻¹Z'WZA⁻¹: the part of A⁻¹ that is no allowance for bias."""
        if self.blocks.disjoint:
            return self.inverse.around_moments(self.solution.moments)
        return self.inverse.sandwich(self.sample.points, self.sample.root.T.tocsr())

    @cached_property
    def leverage(self) -> Array:
        if not self.blocks.blended:
            read, fitted = self._sides
            return row_dots(read @ self.inverse.dense, fitted)
        return leverages(self.inverse, self.sample)

    @cached_property
    def traces(self) -> dict[str, float]:
        """The moments give them, except where the fit is read otherwise than it was fitted."""
        blocks, traces = self.blocks, dict[str, float]()
        shares = self.solution.shares if self._shares is None else self._shares
        if not blocks.blended:
            shares = row_dots(self.inverse.dense, self._sides[0].T @ self._sides[1])
        for basis, span in blocks.placed:
            traces[basis.term] = traces.get(basis.term, 0.0) + float(shares[span].sum())
        if grouped := blocks.grouped:
            own = shares[-1] if blocks.disjoint else self.leverage.sum() - shares[:-1].sum()
            traces[grouped.term] = traces.get(grouped.term, 0.0) + float(own)
        return traces

    @cached_property
    def _sides(self) -> tuple[Array, Array]:
        points = self.sample.points
        fitted = self.sample.weigh(self.blocks.matrix(points, readout=False))
        return self.blocks.matrix(points), fitted


def leverages(inverse: Covariance, sample: Sample, rows: Array | None = None) -> Array:
    """Return the leverages of some rows, or of all, from A⁻¹. In a series, of the innovations."""
    blocks = inverse.blocks
    own = np.arange(len(sample)) if rows is None else rows
    if sample.series:

        def chunk(part: slice) -> Array:
            return inverse.row_variances(*whitened(blocks, sample, own[part]))

        return stacked(chunk, len(own), blocks.dense_size)
    points = sample.points if len(own) == len(sample) else sample.points.take(own)
    return np.asarray(sample.weights[own] * inverse.variances(points, readout=False))
