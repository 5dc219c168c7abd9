"""Add penalised columns B to any smoother L:

H = L + (I - L) B [B'W(I - L)B + P]⁻¹ B'W(I - L).
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from addsmooth.projection.columns import Columns
from addsmooth.projection.points import Array, Matrix, Points, Sample, row_dots
from addsmooth.projection.smoother import Smoother, Stencil


def profile(
    smoother: Smoother, columns: Columns, sample: Sample | None = None, *, centred: bool = False
) -> Profile:
    """Fit `columns` jointly with `smoother`, which must not reproduce any of them.

    `sample` holds the columns' covariates, if the smoother's own sample lacks them. If the
    smoother reproduces constants, `centred` makes the fit free of the columns' origins.
    """
    return Profile(smoother, columns, sample or smoother.sample, centred)


class Profile(Smoother):
    """Its coefficients are those of the base smoother, then those of the columns."""

    def __init__(self, base: Smoother, columns: Columns, sample: Sample, centred: bool) -> None:
        self.base, self.blocks = base, columns.blocks
        points = Points({**base.sample.points.terms, **sample.points.terms})
        self.sample, self.size = Sample(points, sample.weights), base.size + self.blocks.size
        basis = self.blocks.matrix(points, readout=False)
        self._weighted = self.sample.weigh(basis - centred * np.average(basis, 0, sample.weights))
        self._fits, self._cross = base.solve(basis), base.read_transposed(self._weighted, points)
        kept = np.ix_(columns.kept, columns.kept)
        normal = (basis.T @ self._weighted - self._cross.T @ self._fits)[kept]
        self.inverse = np.zeros((self.blocks.size,) * 2)
        self.inverse[kept] = _scaled_inverse(normal + columns.penalty_matrix())

    def solve(self, y: Matrix) -> Array:
        alone = self.base.solve(y)
        own = self.inverse @ (self._weighted.T @ y - self._cross.T @ alone)
        return np.vstack([alone - self._fits @ own, own])

    def solve_transposed(self, rows: Array) -> Array:
        base, own = np.split(rows, [self.base.size])
        own = self.inverse.T @ (own - self._fits.T @ base)
        return self._weighted @ own + self.base.solve_transposed(base - self._cross @ own)

    def read(self, coefficients: Array, at: Points) -> Array:
        base, own = np.split(coefficients, [self.base.size])
        return self.base.read(base, at) + self.blocks.read(own, at)

    def read_transposed(self, v: Matrix, at: Points) -> Array:
        return np.vstack([self.base.read_transposed(v, at), self.blocks.cross(v, at)])

    def stencil(self, at: Points, term: str, covariate: int) -> Stencil:
        own = any(basis.term == term for basis in self.blocks.bases)
        return (super().stencil if own else self.base.stencil)(at, term, covariate)

    @cached_property
    def leverage(self) -> Array:
        left, right = self._sides
        return self.base.leverage + row_dots(left @ self.inverse, right)

    @cached_property
    def traces(self) -> dict[str, float]:
        """A block's share is its part of the diagonal of [B'W(I - L)B + P]⁻¹ B'W(I - L)²B."""
        shares = row_dots(self.inverse, self._sides[0].T @ self._sides[1])
        traces = dict(self.base.traces)
        for basis, span in self.blocks.placed:
            traces[basis.term] = traces.get(basis.term, 0.0) + float(shares[span].sum())
        return traces

    @property
    def widened(self) -> int:
        return self.base.widened

    @cached_property
    def _sides(self) -> tuple[Array, Array]:
        """(I - L)B as it is read, and (I - L)'WB."""
        points = self.sample.points
        left = self.blocks.matrix(points) - self.base.read(self._fits, points)
        return left, self._weighted - self.base.solve_transposed(self._cross)


def _scaled_inverse(matrix: Array) -> Array:
    """The inverse of a normal matrix whose columns differ widely in scale."""
    scale = 1 / np.sqrt(np.abs(np.diag(matrix)))
    return np.linalg.inv(matrix * np.outer(scale, scale)) * np.outer(scale, scale)
