"""Products: the sets of covariates that interact throughout, found from the residuals' sums."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from addsmooth.projection.bases.basis import By
from addsmooth.projection.bases.directions import Contrasts, Directions
from addsmooth.projection.bases.products import Product
from addsmooth.projection.points import Array
from addsmooth.terms.parts import Part, Proposal
from addsmooth.terms.priors.spectrum import DECAY, smooth_prior
from addsmooth.terms.scans import AllPairs, Grid
from addsmooth.terms.term import Progress

# By the number of covariates in a set: how many directions of each it may use, and how many of
# those a rough look takes in.
DIRECTIONS = {2: 20, 3: 8, 4: 4}
LOOKED_AT = {2: 12, 3: 4, 4: 2}
REACHES = (-1.0, 0.3, 1.3)  # a rough look tries these: nearly a plane, gentle, and wavy
SIZES = np.exp(np.arange(-1, 14.0))  # and these variances, in units of a coefficient's own noise

PRICE = 2.0  # for each covariate of a set, on top of the log of the number of sets
DOUBTFUL = 4  # so many sets of each order are tried even if the rough look falls short
LEAST_FOUND = 0.05  # unless it finds less than this share of their price
MOST_CONTRASTS = 100  # among a set's factors: they are all alike, so a product must take them all
MOST_PROPOSED = 15  # sets of each order, in one round
FIRST_COLUMNS, TRIAL_COLUMNS = 25, (16, 30)  # of a product: at its start; tried if gentle, if wavy


def product_part(
    factors: Sequence[Directions], level: int | None, by: By | None, *start: float
) -> Part:
    """`start` holds the level and the reach from which REML sets out."""
    label, covariates = factors[0].term, tuple(factor.covariate for factor in factors)
    most = DIRECTIONS[len(factors)]
    shape = [f.size if isinstance(f, Contrasts) else min(f.size, most) for f in factors]
    basis = Product(label, tuple(factors), np.indices(shape).reshape(len(shape), -1).T, by)
    name = label, covariates, level
    prior = smooth_prior(name, [(label, j) for j in covariates], basis.frequencies, *start)
    return Part(name, basis, "product", covariates, level, prior, first=FIRST_COLUMNS)


def rough_gains(grid: Grid, sums: Array, margins: Array, progress: Progress) -> Array:
    """Return each set's best gain in -2 log-likelihood, with its level and reach.

    It takes a product's columns to be independent of one another and of the fit. `margins` holds
    each covariate's weights in a multiple of the grid's bins.
    """
    count, order = LOOKED_AT[grid.order], grid.order
    shares = margins / np.maximum(margins.sum(axis=1, keepdims=True), 1e-300)
    fine = (np.arange(shares.shape[1]) + 0.5) / shares.shape[1]
    member = (fine * grid.bins).astype(int) == np.arange(grid.bins)[:, None]
    tables = np.zeros((len(grid.factors), grid.bins, count))
    for j in np.unique(grid.sets):
        table, factor, own = tables[j], grid.factors[j], shares[j]
        values = factor.at_middles(len(fine), max(LOOKED_AT.values()))[:, :count]
        mass = member @ own
        means = member @ (own[:, None] * values) / np.maximum(mass, 1e-300)[:, None]
        means -= mass @ means
        table[:, : values.shape[1]] = means / np.sqrt(np.maximum(mass @ means**2, 1e-6))
    z = sums[:, 0]
    for j in grid.sets.T:  # each step turns the leading axis of bins into a last one of directions
        z = z.reshape(len(z), grid.bins, -1).mT @ tables[j]
    squares = z.reshape(len(z), -1) ** 2 / (progress.noise * max(margins[0].sum(), 1e-300))
    kept, cost = _shrinkage(order)
    gains = squares @ kept - (squares > 0) @ cost
    best = gains.argmax(axis=1)
    levels = np.log(SIZES / progress.rows)[best % len(SIZES)]
    return np.column_stack([gains.max(axis=1), levels, np.array(REACHES)[best // len(SIZES)]])


def product_proposals(grid: Grid, gains: Array, progress: Progress) -> list[Proposal]:
    """Each must gain more than the log of the number of sets that were looked at."""
    have = {p.covariates for p in progress.parts if (p.role, p.level) == ("product", grid.level)}
    best = np.argsort(-gains[:, 0], kind="stable")[: len(have) + MOST_PROPOSED]
    absent = [k for k in best if tuple(grid.sets[k]) not in have]
    price = PRICE * grid.order + np.log(max(len(grid.sets) - len(have), 1))
    proposals = []
    for rank, k in enumerate(absent[:MOST_PROPOSED]):
        gain, level, reach = gains[k]
        factors = [grid.factors[j] for j in grid.sets[k]]
        if gain > price * (LEAST_FOUND if rank < DOUBTFUL else 1) and _affordable(factors):
            part = product_part(factors, grid.level, grid.by, level, reach)
            proposals.append(Proposal(part, TRIAL_COLUMNS[int(reach == REACHES[-1])], price, gain))
    return proposals


def lone_pairs(grid: AllPairs, sums: Array, progress: Progress) -> list[Proposal]:
    """Propose the pairs whose plain product stands out among all, however slight their curves."""
    scores, weights = sums
    centring = np.column_stack([-weights[0, 1:] / weights[0, 0], np.eye(len(weights) - 1)])
    variances = np.maximum(np.diag(centring @ weights @ centring.T) / weights[0, 0], 1e-12)
    squares = np.square(centring @ scores @ centring.T) / np.outer(variances, variances)
    squares = np.maximum(np.triu(squares, 1) / (progress.noise * weights[0, 0]), 1)
    gains, price = squares - 1 - np.log(squares), 2 * np.log(squares.size / 2)
    proposals = []
    for k in np.argsort(-gains, axis=None)[:MOST_PROPOSED]:
        factors = [grid.factors[j] for j in np.unravel_index(k, gains.shape)]
        if gains.flat[k] > price and _affordable(factors):
            level = np.log(squares.flat[k] / progress.rows)
            part = product_part(factors, grid.level, grid.by, level, REACHES[0])
            proposals.append(Proposal(part, TRIAL_COLUMNS[0], price, gains.flat[k]))
    return proposals


def _affordable(factors: Sequence[Directions]) -> bool:
    return math.prod(own.size for own in factors if isinstance(own, Contrasts)) <= MOST_CONTRASTS


@cache
def _shrinkage(order: int) -> tuple[Array, Array]:
    """Return each column's gained share of its square, and its cost, by reach and size."""
    index = np.indices((LOOKED_AT[order],) * order).reshape(order, -1).T
    squares = np.square(np.where(index, index + 0.5, 0)).sum(axis=1)
    shapes = (1 + squares[:, None] / np.exp(2 * np.array(REACHES))) ** -DECAY
    sizes = (shapes[:, :, None] * SIZES).reshape(len(index), -1)
    return sizes / (1 + sizes), np.log1p(sizes)
