"""Add a block of penalised columns B to any smoother L:

H = L + (I - L) B [B'W(I - L)B + P]⁻¹ B'W(I - L).
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from addsmooth.projection.columns import Columns
from addsmooth.projection.points import Array, Matrix, Points, Sample, row_dots, scale_rows, stacked
from addsmooth.projection.smoother import Posterior, Smoother, Stencil
from addsmooth.projection.windows import Windows


def profile(smoother: Smoother, columns: Columns, penalty: Array | None = None) -> Profile:
    """Fit `columns` jointly with `smoother`, which must not reproduce any of them.

    `penalty` is the diagonal of P; by default the columns' own roughness, as in smooth backfitting.
    """
    kind = JointProfile if isinstance(smoother, Windows) and columns.blended else Profile
    return kind(smoother, columns, columns.roughness if penalty is None else penalty)


def scaled_inverse(matrix: Array) -> Array:
    """The inverse of a normal matrix whose columns differ widely in scale."""
    scale = 1 / np.sqrt(np.abs(np.diag(matrix)))
    return np.linalg.inv(matrix * np.outer(scale, scale)) * np.outer(scale, scale)


class Profile(Smoother):
    """Its coefficients are those of the base smoother, then those of the columns."""

    def __init__(self, base: Smoother, columns: Columns, penalty: Array) -> None:
        self.base, self.columns = base, columns
        points = Points({**base.sample.points.terms, **columns.sample.points.terms})
        self.sample, self.size = Sample(points, columns.sample.weights), base.size + columns.size
        self.absorbed = base.absorb(columns)
        self.inverse = scaled_inverse(columns.gram - self.absorbed.overlap + np.diag(penalty))

    def solve(self, y: Matrix) -> Array:
        alone = self.base.solve(y)
        cross = self.columns.cross(scale_rows(self.sample.weights, y), self.sample.points)
        own = self.inverse @ (cross - self.absorbed.cross.T @ alone)
        return np.vstack([alone - self.absorbed.coefficients @ own, own])

    def solve_transposed(self, rows: Array) -> Array:
        own = self.inverse.T @ self._remainder(rows)
        out = self.sample.weights[:, None] * self.columns.read(
            own, self.sample.points, readout=False
        )
        if self.base.size:
            out += self.base.solve_transposed(rows[: self.base.size] - self.absorbed.cross @ own)
        return out

    def read(self, coefficients: Array, at: Points) -> Array:
        base, own = np.split(coefficients, [self.base.size])
        return self.base.read(base, at) + self.columns.read(own, at)

    def read_transposed(self, v: Matrix, at: Points) -> Array:
        return np.vstack(
            [self.base.read_transposed(v, at), self.columns.cross(v, at, readout=True)]
        )

    def stencil(self, at: Points, term: str, covariate: int) -> Stencil:
        own = any(block.term == term for block in self.columns.blocks)
        return (super().stencil if own else self.base.stencil)(at, term, covariate)

    @cached_property
    def leverage(self) -> Array:
        left, right = self._sides
        return self.base.leverage + row_dots(left @ self.inverse, right)

    @cached_property
    def traces(self) -> dict[str, float]:
        """A block's share is its part of the diagonal of [B'W(I - L)B + P]⁻¹ B'W(I - L)²B."""
        shares = row_dots(self.inverse, self._squared_gram.T)
        traces = dict(self.base.traces)
        for block, span in zip(self.columns.blocks, self.columns.spans, strict=True):
            traces[block.term] = traces.get(block.term, 0.0) + float(shares[span].sum())
        return traces

    @property
    def widened(self) -> int:
        return self.base.widened

    @cached_property
    def _sides(self) -> tuple[Array, Array]:
        """(I - L)B as it is read, and (I - L)'WB."""
        points = self.sample.points
        left = self.columns.matrix(points, readout=True)
        right = self.sample.weights[:, None] * self.columns.matrix(points)
        left -= self.base.read(self.absorbed.coefficients, points)
        return left, right - self.base.solve_transposed(self.absorbed.cross)

    @property
    def _squared_gram(self) -> Array:
        return self._sides[1].T @ self._sides[0]

    def _remainder(self, rows: Array) -> Array:
        return rows[self.base.size :] - self.absorbed.coefficients.T @ rows[: self.base.size]


class JointProfile(Profile, Posterior):
    """Windows and columns minimise one seminorm, so H is symmetric and moments give its trace."""

    base: Windows

    def variance(self, at: Points) -> Array:
        return self._variance(at, at)

    def covariance(self, rows: Array) -> Array:
        rest = self._remainder(rows)
        return self.base.covariance(rows[: self.base.size]) + rest.T @ self.inverse @ rest

    def sandwich(self, rows: Array, variances: Array) -> Array:
        """The covariance under independent errors, by one pass. It is for columns alone."""
        gains, weights = self.inverse @ rows, self.sample.weights**2 * variances
        return gains.T @ self.columns.reweighted(Sample(self.sample.points, weights)).gram @ gains

    @cached_property
    def leverage(self) -> Array:
        return self.sample.weights * self._variance(self.sample.points, self.base.seen)

    @property
    def _squared_gram(self) -> Array:
        energy = self.base.energy(self.absorbed.coefficients)
        return self.columns.gram - 2 * self.absorbed.overlap + energy

    def _variance(self, at: Points, seen: Points) -> Array:
        if not self.base.size and len(at) > 5 * self.columns.size:
            return self.columns.quadratic(self.inverse, at)

        def chunk(part: slice) -> Array:
            rest, local = self.columns.matrix(at.take(part)), seen.take(part)
            rest -= self.base.read(self.absorbed.coefficients, local)
            return self.base.variance(local) + row_dots(rest @ self.inverse, rest)

        return stacked(chunk, len(at), 2 * self.columns.size)
