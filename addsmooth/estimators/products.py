"""Products of two covariates, as further columns of the global fit.

Blending flattens a slope that changes steadily from window to window. Only small windows undo
that, and a small sample cannot afford them, so the plainest interaction gets a column of its own.
"""

from __future__ import annotations

from functools import partial
from itertools import combinations

import numpy as np
from scipy import special

from addsmooth.estimators.problem import Problem
from addsmooth.projection.axis import Axis
from addsmooth.projection.columns import Block
from addsmooth.projection.points import Array

Pair = tuple[int, int]
FALSE_ALARMS = 0.02  # the chance that noise alone brings in a product


def product_block(problem: Problem, pair: Pair) -> Block:
    axes = {j: problem.axis(problem.term, j) for j in pair}
    scale = 12 / np.sqrt(len(problem))  # to about unit norm, like a curve's columns
    return Block(problem.term.label, 1, partial(_product, axes, scale), ridge=1.0)


def evident_pairs(problem: Problem, residuals: Array) -> tuple[Pair, ...]:
    """Those whose product the residuals follow, by both a plain and a robust score test."""
    x, scores = problem.x(problem.term), problem.sample.weights * residuals
    u = np.column_stack([problem.axis(problem.term, j)(column) for j, column in enumerate(x.T)])
    u -= u.mean(axis=0)
    plain = max(np.mean(scores**2), problem.criterion.floor) * u.T**2 @ u**2
    variance = np.maximum(plain, u.T**2 @ (scores[:, None] * u) ** 2) * problem.criterion.inflation
    pairs, sums = list(combinations(range(x.shape[1]), 2)), u.T @ (scores[:, None] * u)
    critical = special.chdtri(1, FALSE_ALARMS / len(pairs))
    return tuple(pair for pair in pairs if sums[pair] ** 2 > critical * variance[pair])


def _product(axes: dict[int, Axis], scale: float, x: Array) -> Array:
    first, second = (axis(x[:, j]) - 0.5 for j, axis in axes.items())
    return (scale * first * second)[:, None]
