"""Covariances for a file without rows, which must hold no sums by group.

An exact covariance holds each group's means of the covariates, and so a one-row group's whole row.
Here every group is taken to be an average one. Whatever involves no group's effect stays exact.
"""

from dataclasses import replace

import numpy as np

from addsmooth.projection.bases.directions import Dummies
from addsmooth.projection.bases.products import Product
from addsmooth.projection.covariance import Covariance
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Array, block_diagonal
from addsmooth.projection.solution import Solution

FEWEST_ROWS = 3  # the covariances of a rarer level inside lla() would tell of its rows


def without_group_sums(
    covariance: Covariance, solution: Solution | None = None, variance: float = 1.0
) -> Covariance:
    """Pool the groups. With the `solution`, those of the largest factor keep their sizes."""
    blocks, dense = covariance.blocks, covariance.dense
    for basis, span in zip(blocks.bases, blocks.spans, strict=True):
        if basis.group_count:
            dense = _pooled_block(dense, np.r_[span], basis.group_count)
        elif (
            solution and isinstance(basis, Product) and isinstance(own := basis.factors[0], Dummies)
        ):
            rare = own.shares[basis.index[:, 0]] * solution.moments.rows < FEWEST_ROWS - 0.5
            dense = _unlinked(dense, np.r_[span][rare])
    covariance = replace(covariance, dense=dense)
    if not (blocks.grouped and blocks.disjoint):
        return covariance
    if solution is not None:
        pooled = Covariance.of(Solution(solution.columns, _pooled(solution.moments)), variance)
        return replace(pooled, dense=dense)
    count, order = blocks.grouped.count, blocks.grouped.order
    variances = _alike(covariance.own.diagonal(), count).reshape(count, order, 1)
    own = block_diagonal(variances * np.eye(order))
    return replace(covariance, absorbed=_alike(covariance.absorbed, count), own=own, link=None)


def _pooled(moments: Moments) -> Moments:
    """Give each group the moments of so many average rows as it has."""
    sizes = np.maximum(np.round(moments.own[:, :1, :1] * moments.rows / moments.weight[0]), 1)
    own, link = (sizes * values.sum(axis=0) / sizes.sum() for values in (moments.own, moments.link))
    return replace(moments, own=own, link=link)


def _pooled_block(dense: Array, own: Array, count: int) -> Array:
    """Give a factor's groups one regression on the other coefficients, and one variance."""
    rest = np.setdiff1d(np.arange(len(dense)), own)
    others, mixed = dense[np.ix_(rest, rest)], dense[np.ix_(own, rest)]
    slopes = mixed @ np.linalg.pinv(others, hermitian=True)
    variances = _alike(dense.diagonal()[own] - np.sum(slopes * mixed, axis=1), count)
    through = np.zeros((len(dense), len(rest)))
    through[rest], through[own] = np.eye(len(rest)), _alike(slopes, count)
    pooled = through @ others @ through.T
    pooled[own, own] += variances
    return np.asarray(pooled)


def _unlinked(dense: Array, own: Array) -> Array:
    """Keep only the variances of some coefficients."""
    unlinked = dense.copy()
    unlinked[own], unlinked[:, own] = 0, 0
    unlinked[own, own] = dense[own, own]
    return unlinked


def _alike(values: Array, count: int) -> Array:
    """Replace each group's rows of the values by the mean of all groups'."""
    return np.tile(values.reshape(count, -1).mean(axis=0), count).reshape(values.shape)
