"""Even samples of the rows, which depend on neither their order nor how covariates are coded."""

from collections.abc import Iterable

import numpy as np

from addsmooth.projection.points import Array, Points
from addsmooth.terms.term import Term


def canonical_order(points: Points, y: Array, terms: Iterable[Term] = ()) -> Array:
    """Sort the rows by y, and break ties by the covariates. The `terms` know which are factors."""
    order = np.argsort(y)
    steps = np.diff(y[order]) != 0
    if steps.all():
        return order
    rank = np.empty(len(y), np.min_scalar_type(np.count_nonzero(steps)))
    rank[order] = np.r_[0, np.cumsum(steps)]
    factors = {term.label: term.factor_columns for term in terms}
    each = (_fitted(x, y, factors.get(label, [])) for label, x in points.terms.items())
    order = np.argsort(sum(each))
    return order[np.argsort(rank[order], kind="stable")]


def evenly(order: Array, most: int) -> Array:
    """Take at most so many of the rows, evenly spread over an order of them."""
    size = min(most, len(order))
    return order[((np.arange(size) + 0.5) * len(order) / size).astype(int)]


def _fitted(x: Array, y: Array, factors: list[int]) -> Array:
    """Fit y by least squares on a term's data, as no unit, sign or name of a level changes that."""
    z, y = x.T - x.mean(axis=0)[:, None], y - y.mean()
    for j in factors:
        codes = x[:, j].astype(int) + 1
        z[j] = (np.bincount(codes, y) / (np.bincount(codes) + 1))[codes]
    gram = z @ z.T
    scale = np.sqrt(gram.diagonal()) + 1e-150
    slopes = np.linalg.lstsq(gram / np.outer(scale, scale), z @ y / scale, rcond=1e-10)[0]
    return np.asarray((slopes / scale) @ z)
