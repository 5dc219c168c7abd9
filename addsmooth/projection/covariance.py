"""The covariance of a penalised solve's coefficients, in a size that is linear in the groups."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy import sparse

from addsmooth.projection import loops
from addsmooth.projection.bases.groups import Members
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import (
    Array,
    Matrix,
    Points,
    Sample,
    block_diagonal,
    row_dots,
    slices,
    stacked,
)
from addsmooth.projection.solution import Solution


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance of the dense coefficients, and of what the groups would fit alone.

    A functional (d, g) of the two parts has variance r'·dense·r + 2 g'·link·r + g'·own·g, where
    r = d - absorbed'g is what the groups leave to the dense part. `own` is sparse.
    """

    blocks: Blocks
    dense: Array
    absorbed: Array
    own: Matrix
    link: Array | None = None

    @classmethod
    def of(cls, solution: Solution, variance: float = 1.0) -> Covariance:
        """σ²A⁻¹, which allows for the bias of the penalty."""
        blocks, kept = solution.columns.blocks, solution.kept
        inverse = np.zeros((blocks.dense_size,) * 2)
        inverse[np.ix_(kept, kept)] = variance * solution.inverse
        absorbed = np.zeros((len(solution.absorbed), blocks.dense_size))
        absorbed[:, kept] = solution.absorbed[:, :-1]
        return cls(blocks, inverse, absorbed, block_diagonal(variance * solution.group_inverse))

    def sandwich(self, points: Points, scores: Matrix) -> Covariance:
        """A⁻¹Z'SS'ZA⁻¹, if this is A⁻¹. `scores` S is sparse, with a row for each point."""
        blocks = self.blocks
        one_each = scores.nnz == scores.shape[1] == len(points) == len(np.unique(scores.indices))
        if one_each and blocks.disjoint:
            return self.around_moments(Moments.of(blocks, Sample(points, scores.data**2)))
        parts = (self.around(*sums) for sums in self._by_units(points, scores))
        return reduce(Covariance.plus, parts)

    def unit_variances(self, points: Points, scores: Matrix) -> Array:
        """Return the diagonal of S'ZA⁻¹Z'S, if this is A⁻¹."""
        return np.concatenate([self.of_sums(*sums) for sums in self._by_units(points, scores)])

    def of_sums(self, sums: Array, grouped: Matrix) -> Array:
        """Return the variance of each of some `unit_sums`, taken as a functional."""
        rest = sums - grouped @ self.absorbed
        alone = (grouped @ self.own).multiply(grouped).sum(axis=1)
        return np.asarray(row_dots(rest @ self.dense, rest) + alone)

    def _by_units(self, points: Points, scores: Matrix) -> Iterator[tuple[Array, Matrix]]:
        by_unit = scores.T.tocsr()
        for units in slices(scores.shape[1], 1 + self.blocks.dense_size // 8):
            rows = np.unique(by_unit[units].indices)
            yield self.unit_sums(points.take(rows), scores[rows][:, units])

    def around_moments(self, meat: Moments) -> Covariance:
        """Return A⁻¹MA⁻¹ for the matrix M that these moments hold, if this is A⁻¹."""
        link = self.own @ meat.link_beyond(self.absorbed) @ self.dense
        dense = self.dense @ meat.beyond(self.absorbed) @ self.dense
        own = self.own @ block_diagonal(meat.own) @ self.own
        return replace(self, dense=dense, own=own, link=link if self.blocks.grouped else None)

    def unit_sums(self, points: Points, scores: Matrix) -> tuple[Array, Matrix]:
        """S'Z: of the dense part, and of the grouped block. Those of two sets of rows add."""
        members = self.blocks.members(points, readout=False)
        none = sparse.csr_array((scores.shape[1], 0))
        grouped = scores.T @ members.tosparse() if members else none
        return Blocks(self.blocks.bases).cross(scores, points, readout=False).T, grouped.tocsr()

    def around(self, sums: Array, grouped: Matrix) -> Covariance:
        """The sandwich around `unit_sums`."""
        moved, alone = (sums - grouped @ self.absorbed) @ self.dense, grouped @ self.own
        link = alone.T @ moved if self.blocks.grouped else None
        own = sparse.csr_array(alone.T @ alone)
        return replace(self, dense=moved.T @ moved, own=own, link=link)

    def plus(self, other: Covariance, factor: float = 1.0) -> Covariance:
        """Add a multiple of another covariance, which must come from the same solution."""
        link = self.link
        if other.link is not None:
            link = factor * other.link if link is None else link + factor * other.link
        dense, own = self.dense + factor * other.dense, self.own + factor * other.own
        return replace(self, dense=dense, own=own, link=link)

    __add__ = plus

    def between(self, functionals: Array) -> Array:
        """The covariance of functionals, one in each column."""
        return functionals.T @ self.times(functionals)

    def times(self, functionals: Array) -> Array:
        """The matrix, written for the coefficients themselves, times these columns."""
        own = functionals[self.blocks.dense_size :]
        rest = functionals[: self.blocks.dense_size] - self.absorbed.T @ own
        first, second = self.dense @ rest, self.own @ own
        if self.link is not None:
            first, second = first + self.link.T @ own, second + self.link @ rest
        return np.vstack([first, second - self.absorbed @ first])

    def variances(self, at: Points, readout: bool = True) -> Array:
        """Return the variance of the fit at each point."""
        blocks = self.blocks

        def written_out(rows: slice) -> Array:
            part = at.chunk(rows)
            return self.row_variances(blocks.matrix(part, readout), blocks.members(part, readout))

        if (groups := blocks.grouped) and groups.term in at.terms:
            return stacked(written_out, len(at), blocks.dense_size + groups.overlap * groups.order)
        plain, half = blocks.plain_columns, blocks.to_raw(self.dense)
        among_bands, mixed = blocks.to_raw(half.T), 2 * half.take(plain, axis=1)
        among_plain = self.dense[np.ix_(plain, plain)]

        def chunk(rows: slice) -> Array:
            part = at.chunk(rows)
            if blocks.beyond(part) is not None:
                return written_out(rows)
            matrix = blocks.plain_matrix(part, np.ones(len(part)), readout=readout)
            bands, acted = blocks.bands(part), matrix @ among_plain
            loops.band_read(*bands, mixed, acted)
            out = row_dots(acted, matrix)
            loops.band_form(*bands, among_bands, out)
            return out

        return stacked(chunk, len(at))

    def row_variances(self, matrix: Array, members: Members | None) -> Array:
        """Return the variance of the fit at rows whose columns are given."""
        if members is None:
            return row_dots(matrix @ self.dense, matrix)
        rest, own = matrix - members.spread(self.absorbed), members.tosparse()
        acted = rest @ self.dense
        if self.link is not None:
            acted += 2 * members.spread(self.link)
        return np.asarray(row_dots(acted, rest) + (own @ self.own).multiply(own).sum(axis=1))
