"""Rows that are copies of others, as after a bad merge, and not alike by chance."""

from __future__ import annotations

import numpy as np
import pandas as pd

from addsmooth.projection.points import Array, Points

FEWEST_DISTINCT = 20
FEWEST_COPIES = 0.02  # of the rows: fewer change nothing
FEWEST_EXPECTED = 10.0  # disagreements that chance would have brought


def originals(points: Points, y: Array, *others: Array) -> Array | None:
    """For each row, the first one that it equals; or None if rows agree only as chance allows.

    Equal rows are copies if rows that share their covariates never differ in the response, or the
    other way round, where by chance many would; or if every row comes a multiple of some k times.
    """
    n, columns = len(y), [column for x in points.terms.values() for column in x.T]
    for column in (y, *reversed(columns[-2:])):  # one nearly unique column settles it
        if np.count_nonzero(np.diff(np.sort(column))) > (1 - FEWEST_COPIES) * n:
            return None
    hashed = np.zeros(n, np.uint64)
    for column in (*columns, *others):
        hashed = hashed * np.uint64(1_000_003) + pd.util.hash_array(column + 0.0)
    covariates, responses = pd.factorize(hashed)[0], pd.factorize(y + 0.0)[0]
    row = pd.factorize(covariates * (responses.max() + 1) + responses)[0]
    counts = np.bincount(row)
    if not FEWEST_DISTINCT <= len(counts) <= (1 - FEWEST_COPIES) * n:
        return None
    order = np.argsort(row, kind="stable")
    firsts = order[np.cumsum(counts) - counts]
    if _determines(covariates, responses, firsts, 0.0) or _determines(
        responses, covariates, firsts, 0.1
    ):
        return np.asarray(firsts[row])
    multiple = int(np.gcd.reduce(counts))
    if multiple == 1:
        return None
    found = np.empty(n, int)
    found[order] = np.repeat(order[::multiple], multiple)
    return found


def _determines(given: Array, other: Array, distinct: Array, tolerance: float) -> bool:
    """Whether rows that agree in `given` also agree in `other`, far more often than by chance."""
    sizes, shares = np.bincount(given), np.bincount(other) / len(other)
    repeated, how_many = np.unique(sizes[sizes > 1], return_counts=True)
    expected = sum(
        count * (1 - np.sum(shares**size)) for size, count in zip(repeated, how_many, strict=True)
    )
    found = np.count_nonzero(np.bincount(given[distinct]) > 1)
    return bool(expected >= FEWEST_EXPECTED and found <= tolerance * expected)
