"""Grouped blocks: the same few columns in each of many groups, with block-diagonal moments."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from addsmooth.projection import loops
from addsmooth.projection.bases.basis import Band, Basis
from addsmooth.projection.points import Array, Matrix, Points, row_dots


@dataclass(frozen=True, eq=False)
class Members:
    """Rows in their groups: the sparse matrix of shares times local columns, never written out."""

    groups: Array  # (rows, overlap), like the shares
    shares: Array
    columns: Array  # (rows, order)
    count: int

    def collect(self, v: Array, out: Array | None = None) -> Array:
        """The (groups, order, q) sums Σ_i share · columns_i ⊗ v_i, added to `out` if given."""
        out = np.zeros((self.count, self.columns.shape[1], v.shape[1])) if out is None else out
        flat, v = out.reshape(self.count, -1), np.require(v, float, ["C", "W"])
        loops.collect(self.groups, self.shares, self.columns, v, np.empty(flat.shape[1]), flat)
        return out

    def spread(self, coefficients: Array) -> Array:
        """The blend Σ share · columns_i @ coefficients[group] at each row."""
        out = np.zeros((len(self.columns), coefficients.shape[-1]))
        flat = np.require(coefficients.reshape(self.count, -1), float, ["C", "W"])
        loops.spread(self.groups, self.shares, self.columns, flat, np.empty(flat.shape[1]), out)
        return out

    def tosparse(self) -> Matrix:
        (rows, overlap), order = self.groups.shape, self.columns.shape[1]
        values = self.shares[:, :, None] * self.columns[:, None, :]
        columns = self.groups[:, :, None] * order + np.arange(order)
        starts = np.arange(rows + 1) * overlap * order
        entries = values.ravel(), columns.ravel(), starts
        return sparse.csr_array(entries, (rows, self.count * order))


class Grouped(Basis):
    """`count` groups of `order` columns. With an `overlap` above 1, groups share rows."""

    @property
    @abstractmethod
    def count(self) -> int: ...

    @property
    @abstractmethod
    def order(self) -> int: ...

    @abstractmethod
    def members(self, at: Points, readout: bool = True) -> Members: ...

    @property
    def size(self) -> int:
        return self.count * self.order

    @property
    def group_count(self) -> int:
        return self.count

    @property
    def band_size(self) -> int:
        return self.size

    def rows(self, at: Points) -> Band:
        """Where another block is the one eliminated, this one joins the dense part as a band."""
        members = self.members(at)
        return Band(members.groups[:, 0] * self.order, members.shares * members.columns, self.size)


@dataclass(frozen=True, eq=False)
class Groups(Grouped):
    """The `local` bases once for each level. The term's `covariate` is the level's code.

    Codes count from the `lowest`, and a row with a lower one is in no group.
    """

    term: str
    levels: int
    local: tuple[Basis, ...]
    lowest: int = 0
    covariate: int = 0

    @property
    def count(self) -> int:
        return self.levels

    @property
    def order(self) -> int:
        return sum(basis.size for basis in self.local)

    def members(self, at: Points, readout: bool = True) -> Members:
        codes = at.terms[self.term][:, [self.covariate]].astype(np.int32) - self.lowest
        columns = np.hstack([np.asarray(basis.rows(at)) for basis in self.local])
        return Members(np.maximum(codes, 0), 1.0 * (codes >= 0), columns, self.levels)


@dataclass(frozen=True, eq=False)
class GroupVariances:
    """The covariance of each group's effects given all other coefficients, and their `prior`."""

    basis: Groups
    posterior: Array
    prior: Array

    def at(self, points: Points) -> Array:
        """Return the variances that they give the points' predictor: posterior, then prior."""
        members = self.basis.members(points)
        z, own = members.columns, self.posterior[members.groups[:, 0]]
        return np.array([np.einsum("ia,iab,ib->i", z, own, z), row_dots(z @ self.prior, z)])

    def sharing(self, edf: float) -> GroupVariances:
        """Allow for other factors, whose errors partly cancel these and leave them only `edf`.

        The rows' weighted variances sum to the df, so the covariances shrink as the df do.
        """
        alone = np.sum(1 - np.einsum("gab,ba->ga", self.posterior, np.linalg.inv(self.prior)))
        return replace(self, posterior=self.posterior * np.clip(edf / max(alone, 1e-9), 0.01, 1))
