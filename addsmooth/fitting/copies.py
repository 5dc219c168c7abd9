"""Rows that are copies of others, as after a bad merge, and not alike by chance."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from addsmooth.data.observations import Observations
from addsmooth.projection.points import Array

FEWEST_DISTINCT = 20
FEWEST_COPIES = 0.02  # of the rows: fewer change nothing
FEWEST_EXPECTED = 10.0  # disagreements that chance would have brought
RARELY = 0.1  # of what chance would have brought
FINE = 0.5  # a covariate is fine if it has this share of the distinct values that the finest has
COARSE = 0.05  # a response with fewer distinct values for each row cannot show copies by itself


def copies_among(rows: Observations) -> Array | None:
    """Number the rows so that copies share a number. Return None if there are none.

    A linear model takes its rows as they are, as in statsmodels, and so does a named series.
    """
    response, terms = rows.response, dict(rows.design.points.terms)
    if not rows.design.terms.smooth or rows.request.series_columns:
        return None
    for name in rows.sides:
        terms |= rows.side_points(name).terms
    y, columns = response.y, [column for x in terms.values() for column in x.T]
    most, distinct = (1 - FEWEST_COPIES) * len(y), _distinct(y)
    coarse = bool(distinct < COARSE * len(y))
    if distinct > most or (coarse and any(_distinct(x) > most for x in reversed(columns[-2:]))):
        return None  # a nearly unique column settles it
    # A merge also brings columns in which the copies differ: with few values, or one for each.
    counts = np.array([_distinct(column) for column in columns])
    counts[counts > most] = 0
    fine = [columns[j] for j in np.flatnonzero(counts >= FINE * counts.max())]
    roles = [response.weights, response.offset]
    for own in [fine, columns] if counts.max() >= FEWEST_DISTINCT else [columns]:
        if (found := _copies(y, own + roles * (coarse or own is columns))) is not None:
            return found
    return None


def _distinct(values: Array) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(values))))


def _copies(y: Array, columns: Sequence[Array]) -> Array | None:
    """Number the distinct rows, unless equal ones agree only as chance allows.

    Equal rows are copies if rows that share their covariates never differ in the response, or the
    other way round, where by chance many would; or if every row comes a multiple of some k times.
    """
    hashed = np.zeros(len(y), np.uint64)
    for column in columns:
        hashed = hashed * np.uint64(1_000_003) + pd.util.hash_array(column + 0.0)
    covariates, responses = pd.factorize(hashed)[0], pd.factorize(y + 0.0)[0]
    row = pd.factorize(covariates * (responses.max() + 1) + responses)[0]
    counts = np.bincount(row)
    if not FEWEST_DISTINCT <= len(counts) <= (1 - FEWEST_COPIES) * len(y):
        return None
    order = np.argsort(row, kind="stable")
    firsts = order[np.cumsum(counts) - counts]
    # Split follow-up repeats only the rows without an event, where a merge would repeat any.
    unusual = responses[firsts] != np.bincount(responses).argmax()
    if unusual[counts > 1].mean() < RARELY * unusual.mean():
        return None
    by_response = _determines(responses, covariates, firsts, RARELY)
    if by_response or _determines(covariates, responses, firsts, 0.0):
        return row
    multiple = int(np.gcd.reduce(counts))
    return np.argsort(order) // multiple if multiple > 1 else None


def _determines(given: Array, other: Array, distinct: Array, tolerance: float) -> bool:
    """Whether rows that agree in `given` also agree in `other`, far more often than by chance."""
    sizes, shares = np.bincount(given), np.bincount(other) / len(other)
    repeated, how_many = np.unique(sizes[sizes > 1], return_counts=True)
    expected = how_many @ [1 - np.sum(shares**size) for size in repeated]
    found = np.count_nonzero(np.bincount(given[distinct]) > 1)
    return bool(expected >= FEWEST_EXPECTED and found <= tolerance * expected)
