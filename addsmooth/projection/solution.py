"""The one solve: the minimum of moments plus a penalty. Selection and the final fit share it."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from addsmooth.projection.columns import Columns
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Array, row_dots


class Solution:
    """The factorised normal matrix A = Z'WZ + P.

    The grouped block is eliminated first, group by group. That leaves its Schur complement, a
    matrix of the size of the dense part's `kept` columns.
    """

    def __init__(self, columns: Columns, moments: Moments) -> None:
        self.columns, self.moments, self.kept = columns, moments, columns.kept
        cut = moments.select(self.kept)
        inverted = invert_groups(cut.own, columns.group_penalty)
        self.group_inverse, self.group_log_determinant = inverted
        reduced, self.absorbed = eliminate(cut, self.group_inverse)
        self.penalty = columns.penalty_matrix()
        self.root = _cholesky(reduced[:-1, :-1] + self.penalty)
        self.dense_coefficients = self._divide(reduced[:-1, -1:])[:, 0]
        # The residual sum of squares plus the penalty.
        self.misfit = float(reduced[-1, -1] - self.dense_coefficients @ reduced[:-1, -1])

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.root.diagonal()).sum()) + self.group_log_determinant

    @cached_property
    def coefficients(self) -> Array:
        """The coefficients that fit the moments' own response."""
        own = self.absorbed @ np.append(-self.dense_coefficients, 1)
        return self.expand(self.dense_coefficients, own)

    @cached_property
    def inverse(self) -> Array:
        """The part of A⁻¹ among the kept dense columns."""
        if not len(self.root):
            return self.root
        half = lapack.dpotri(self.root, lower=True)[0]
        whole = half + half.T
        np.fill_diagonal(whole, half.diagonal())
        return whole

    @cached_property
    def group_variances(self) -> Array:
        """Each group's square of A⁻¹."""
        count, order, _ = self.group_inverse.shape
        through = self.absorbed[:, :-1]
        left = (through @ self.inverse).reshape(count, order, len(self.kept))
        shared = np.einsum("gam,gbm->gab", left, through.reshape(left.shape))
        return np.asarray(self.group_inverse + shared)

    @cached_property
    def diagonal(self) -> Array:
        """The diagonal of A, with 0 for the columns that are left out."""
        own = np.einsum("gaa->ga", self.moments.own + self.columns.group_penalty).ravel()
        return self.expand(self.moments.gram.diagonal()[self.kept] + self.penalty.diagonal(), own)

    def inverse_among(self, columns: Array) -> Array:
        """Return the part of A⁻¹ among some of the kept dense columns."""
        own = np.searchsorted(self.kept, columns)
        return self.inverse.take(own, 0).take(own, 1)

    def group_squares(self, span: slice, order: int) -> Array:
        """Return each group's square of A⁻¹, for the block in this span."""
        if span.start >= self.columns.blocks.dense_size:
            return self.group_variances
        return _squares(self.inverse, np.flatnonzero(np.isin(self.kept, np.r_[span])), order)

    def group_normals(self, span: slice, order: int) -> tuple[Array, Array]:
        """Return each group's square of A, and one group's penalty, for the block in this span."""
        if span.start >= self.columns.blocks.dense_size:
            return self.moments.own + self.columns.group_penalty, self.columns.group_penalty
        penalty = _squares(self.penalty, np.searchsorted(self.kept, np.r_[span][:order]), order)
        return _squares(self.moments.gram, np.r_[span], order) + penalty, penalty[0]

    @cached_property
    def shares(self) -> Array:
        """The effective df of each dense column, and last that of the whole grouped block."""
        shares = np.zeros(self.columns.blocks.dense_size + 1)
        shares[self.kept] = 1 - row_dots(self.inverse, self.penalty)
        if self.columns.blocks.grouped:
            penalty = self.columns.group_penalty
            present = (np.einsum("gaa->ga", self.moments.own + penalty) > 0).sum()
            shares[-1] = present - np.sum(self.group_variances * penalty)
        return shares

    def divide(self, sums: Array) -> Array:
        """A⁻¹ sums."""
        count, order, _ = self.group_inverse.shape
        own = sums[self.columns.blocks.dense_size :]
        beta = self._divide(sums[self.kept] - self.absorbed[:, :-1].T @ own)
        alone = (self.group_inverse @ own.reshape(count, order, sums.shape[1])).reshape(own.shape)
        return self.expand(beta, alone - self.absorbed[:, :-1] @ beta)

    def expand(self, kept: Array, grouped: Array | float) -> Array:
        """All coefficients, from those of the kept dense columns and of the grouped block."""
        out = np.zeros((self.columns.blocks.size, *kept.shape[1:]))
        out[self.kept], out[self.columns.blocks.dense_size :] = kept, grouped
        return out

    def _divide(self, sums: Array) -> Array:
        return lapack.dpotrs(self.root, sums, lower=True)[0] if sums.size else sums  # type: ignore[no-any-return]


def _squares(matrix: Array, columns: Array, order: int) -> Array:
    """Return the squares on the diagonal, for these columns taken `order` at a time."""
    own = columns.reshape(-1, order)
    return matrix[own[:, :, None], own[:, None, :]]


def invert_groups(own: Array, penalty: Array) -> tuple[Array, float]:
    """Each group's inverse, and the sum of log-determinants. An empty group's inverse is 0."""
    normal = own + penalty
    if not normal.size:
        return normal, 0.0
    empty = np.einsum("gaa->ga", normal)[:, :, None] <= 0
    normal = normal + empty * np.eye(normal.shape[1])
    if normal.shape[1] == 1:  # many times faster than a million calls of LAPACK
        return ~empty / normal, float(np.log(normal).sum())
    return ~empty * np.linalg.inv(normal), float(np.linalg.slogdet(normal)[1].sum())


def eliminate(moments: Moments, group_inverse: Array) -> tuple[Array, Array]:
    """What the groups leave of the dense part's Gram matrix, and their fits to its columns."""
    width = len(moments.gram)
    if not moments.link.size:
        return moments.gram, np.zeros((0, width))
    single = group_inverse.shape[1] == 1
    absorbed = group_inverse * moments.link if single else group_inverse @ moments.link
    absorbed = absorbed.reshape(-1, width)
    return moments.gram - moments.link.reshape(-1, width).T @ absorbed, absorbed


def _cholesky(normal: Array) -> Array:
    """Rounding can leave nearly collinear columns a little short of positive definite."""
    root, failed = lapack.dpotrf(normal.T, lower=True)
    jitter = 1e-14
    while failed and jitter < 1e6:
        lifted = normal + np.diag(jitter * np.abs(normal.diagonal()) + 1e-300)
        (root, failed), jitter = lapack.dpotrf(lifted, lower=True), 30 * jitter
    return root  # type: ignore[no-any-return]
