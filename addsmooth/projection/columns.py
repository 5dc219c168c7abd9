"""A space of finitely many columns, with its penalty."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from addsmooth.projection.bases.basis import Basis, Block
from addsmooth.projection.bases.components import Component
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Array, Matrix, Sample, block_diagonal, grouping


@dataclass(frozen=True, eq=False)
class Columns:
    """Blocks, and the quadratic penalty on their coefficients.

    `penalty` is the dense part's diagonal, where infinity leaves a column out. `couplings` has a
    row (i, j, value) for each pair off that diagonal. `group_penalty` is a matrix for the columns
    of one group, or one such matrix for each group.
    """

    blocks: Blocks
    penalty: Array
    group_penalty: Array = field(default_factory=lambda: np.zeros((0, 0)))
    couplings: Array = field(default_factory=lambda: np.zeros((0, 3)))

    @classmethod
    def of(cls, bases: Sequence[Basis], sample: Sample) -> Columns:
        """Give each `Component` the penalty of smooth backfitting, and each `Block` its ridge.

        Unpenalised columns that earlier ones span are left out.
        """
        found = [backfitting(basis, sample) for basis in bases]
        penalty = np.concatenate([np.zeros(0), *(own for _, own in found)])
        return cls(Blocks(tuple(basis for basis, _ in found)), penalty).identified(sample)

    def identified(self, sample: Sample) -> Columns:
        """Leave out the unpenalised columns that earlier ones span."""
        holding = [(basis, span) for basis, span in self.blocks.placed if 0 in self.penalty[span]]
        columns = np.array([k for _, span in holding for k in range(span.start, span.stop)], int)
        free = np.flatnonzero(self.penalty[columns] == 0)
        gram = Moments.of(Blocks(tuple(basis for basis, _ in holding)), sample).gram
        penalty = self.penalty.copy()
        penalty[columns[free[~independent(gram[np.ix_(free, free)])]]] = np.inf
        return replace(self, penalty=penalty)

    def without(self, columns: Array | slice) -> Columns:
        penalty = self.penalty.copy()
        penalty[columns] = np.inf
        return replace(self, penalty=penalty)

    def with_groups(self, span: slice, matrix: Array) -> Columns:
        """Penalise each group of the block in this span by a matrix."""
        if span.start >= self.blocks.dense_size:
            return replace(self, group_penalty=matrix)
        penalty, columns = self.penalty.copy(), np.r_[span].reshape(-1, len(matrix))
        i, j = np.triu_indices(len(matrix), 1)
        penalty[columns] += matrix.diagonal()
        pairs = np.broadcast_arrays(columns[:, i], columns[:, j], matrix[i, j])
        couplings = np.vstack([self.couplings, np.reshape(pairs, (3, -1)).T])
        return replace(self, penalty=penalty, couplings=couplings)

    def scaled(self, factors: Array | float) -> Columns:
        """Multiply the dense part's penalties: all alike, or each by its own factor."""
        couplings, each = self.couplings.copy(), np.broadcast_to(factors, self.penalty.shape)
        couplings[:, 2] *= each[couplings[:, 0].astype(int)]
        return replace(self, penalty=each * self.penalty, couplings=couplings)

    @property
    def kept(self) -> Array:
        return np.flatnonzero(self.penalty < np.inf)

    def penalty_matrix(self) -> Array:
        """Return the penalty among the `kept` columns."""
        kept = self.kept
        matrix, pairs = np.diag(self.penalty[kept]), self.couplings[:, :2].astype(int)
        if len(pairs):
            both = (self.penalty[pairs] < np.inf).all(axis=1)
            i, j = np.searchsorted(kept, pairs[both]).T
            matrix[i, j] = matrix[j, i] = self.couplings[both, 2]
        return matrix

    def penalty_root(self) -> Matrix:
        """Return the sparse, upper triangular R for which R'R is the whole penalty."""
        blocks, own = self.blocks, np.flatnonzero((self.penalty > 0) & (self.penalty < np.inf))
        root = sparse.diags_array(np.sqrt(self.penalty[own]))
        if len(self.couplings):
            among = np.ix_(*[self.kept.searchsorted(own)] * 2)
            root = sparse.csr_array(np.linalg.cholesky(self.penalty_matrix()[among]).T)
        placing, grouped = grouping(own, np.ones(len(own)), blocks.dense_size), self.group_penalty
        grouped = np.linalg.cholesky(grouped).T if grouped.any() else grouped
        count = blocks.grouped.count if blocks.grouped else 0
        groups = block_diagonal(np.broadcast_to(grouped, (count, *grouped.shape)).copy())
        return sparse.block_diag([placing.T @ root @ placing, groups], format="csr")

    def pull(self, coefficients: Array) -> Array:
        """The penalty matrix times the coefficients."""
        size, values = self.blocks.dense_size, self.couplings[:, 2]
        i, j = self.couplings[:, :2].astype(int).T
        out = np.zeros(len(coefficients))
        out[self.kept] = self.penalty[self.kept] * coefficients[self.kept]
        np.add.at(out, i, values * coefficients[j])
        np.add.at(out, j, values * coefficients[i])
        if self.blocks.grouped:
            own = coefficients[size:].reshape(self.blocks.grouped.count, 1, -1)
            out[size:] = np.sum(self.group_penalty * own, axis=2).ravel()
        return out

    def roughness(self, coefficients: Array) -> float:
        """The penalty's value."""
        return float(coefficients @ self.pull(coefficients))


def backfitting(basis: Basis, sample: Sample, most: int | None = None) -> tuple[Basis, Array]:
    """A basis in the directions where its penalty is diagonal, and that diagonal."""
    if not isinstance(basis, Component):
        return basis, np.full(basis.size, basis.ridge if isinstance(basis, Block) else 0.0)
    gram = Moments.of(Blocks((basis,)), Sample(sample.points, sample.weights)).gram[:-1, :-1]
    directions, roughness = basis.diagonalised(gram, most)
    return replace(basis, directions=directions), roughness


def independent(gram: Array, tolerance: float = 1e-11, sizes: Array | None = None) -> Array:
    """Which columns are not spanned by those before them, by a Cholesky that skips such columns.

    `sizes` are the squared norms against which a remainder counts as nothing.
    """
    keep, root = np.zeros(len(gram), bool), np.zeros_like(gram)
    least = tolerance * (np.diag(gram) if sizes is None else sizes)
    for k in range(len(gram)):
        rest = gram[k:, k] - root[k:, :k] @ root[k, :k]
        if rest[0] > least[k]:
            keep[k], root[k:, k] = True, rest / np.sqrt(rest[0])
    return keep
