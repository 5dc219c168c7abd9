"""Penalised least squares as a smoother."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from addsmooth.projection.covariance import Covariance
from addsmooth.projection.moments import Moments, whitened
from addsmooth.projection.points import Array, Matrix, Points, Sample, row_dots, stacked
from addsmooth.projection.smoother import Smoother
from addsmooth.projection.solution import Solution


class Penalised(Smoother):
    """The hat matrix Z A⁻¹ Z'W, of a solution and the rows that its moments came from.

    Moments that are not `exact` give the traces. For all else they are summed afresh on first use.
    """

    def __init__(self, solution: Solution, sample: Sample, exact: bool = True) -> None:
        self.sample, self._given, self._exact = sample, solution, exact
        self.blocks = solution.columns.blocks
        self.size = self.blocks.size

    @cached_property
    def solution(self) -> Solution:
        return (
            self._given
            if self._exact
            else Solution(self._given.columns, Moments.of(self.blocks, self.sample))
        )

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
        inverse = self.inverse
        if self.blocks.grouped:
            return inverse.sandwich(self.sample.points, self.sample.root.T.tocsr())
        return replace(
            inverse, dense=inverse.dense @ self.solution.moments.gram[:-1, :-1] @ inverse.dense
        )

    @cached_property
    def leverage(self) -> Array:
        """In a series, that of the rows made independent."""
        sample, inverse = self.sample, self.inverse
        if not self.blocks.blended:
            read, fitted = self._sides
            return row_dots(read @ inverse.dense, fitted)
        if sample.series is None:
            return sample.weights * inverse.variances(sample.points, readout=False)

        def chunk(rows: slice) -> Array:
            return inverse.row_variances(*whitened(self.blocks, sample, rows))

        return stacked(chunk, len(sample), self.blocks.dense_size)

    @cached_property
    def traces(self) -> dict[str, float]:
        """The moments give them, except where the fit is read otherwise than it was fitted."""
        blocks, shares, traces = self.blocks, self._given.shares, dict[str, float]()
        if not blocks.blended:
            shares = row_dots(self.inverse.dense, self._sides[0].T @ self._sides[1])
        for basis, span in zip(blocks.bases, blocks.spans, strict=True):
            traces[basis.term] = traces.get(basis.term, 0.0) + float(shares[span].sum())
        if grouped := blocks.grouped:
            own = shares[-1] if grouped.overlap == 1 else self.leverage.sum() - shares[:-1].sum()
            traces[grouped.term] = traces.get(grouped.term, 0.0) + float(own)
        return traces

    @cached_property
    def _sides(self) -> tuple[Array, Array]:
        points = self.sample.points
        fitted = self.sample.weigh(self.blocks.matrix(points, readout=False))
        return self.blocks.matrix(points), fitted
