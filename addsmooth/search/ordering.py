"""Even samples of the rows that depend on neither their order nor their units."""

from __future__ import annotations

import numpy as np

from addsmooth.projection.points import Array, Points


def fingerprint(points: Points) -> Array:
    """A number for each row that depends on its covariates, but not on their units or order."""
    total = np.zeros(len(points))
    for x in points.terms.values():
        for column in x.T:
            z = column - column.mean()
            if (sd := np.sqrt(z @ z / len(z))) > 0:
                total += z * ((1 + np.mean(np.abs(z)) / sd) ** 4 / sd)
    return total


def canonical_order(points: Points, y: Array) -> Array:
    """The rows sorted by y, with ties broken by the covariates."""
    order = np.argsort(y)
    steps = np.diff(y[order]) != 0
    if steps.all():
        return order
    rank = np.empty(len(y), np.min_scalar_type(np.count_nonzero(steps)))
    rank[order] = np.r_[0, np.cumsum(steps)]
    order = np.argsort(fingerprint(points))
    return order[np.argsort(rank[order], kind="stable")]


def evenly(order: Array, most: int) -> Array:
    """At most so many of the rows, evenly spread over an order of them."""
    size = min(most, len(order))
    return order[((np.arange(size) + 0.5) * len(order) / size).astype(int)]


def even_rows(points: Points, y: Array, most: int) -> Array:
    return evenly(canonical_order(points, y), most)
