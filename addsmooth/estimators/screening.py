"""Quick looks at the data that tell a search where to begin."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import special

from addsmooth.estimators.curves import Curve
from addsmooth.estimators.problem import Problem
from addsmooth.projection.points import Array

DEGREE = 3


def strongest_first(problem: Problem, curves: Sequence[Curve]) -> Array:
    """The curves' positions by how much of y each explains: an order free of the formula's."""
    rows = problem.thinned(20_000)
    explained = [
        np.square((rows.sample.weights * rows.y) @ rows.shapes(c.term, c.covariate, DEGREE)).sum()
        for c in curves
    ]
    return np.argsort(-np.array(explained), kind="stable")


def pair_evidence(problem: Problem, residuals: Array) -> tuple[Array, Array]:
    """For each pair of the term's covariates, how the residuals follow products of polynomials.

    Returns a chi-squared statistic, and the smallest p-value over the degrees.
    """
    squares = _pair_squares(problem, residuals)
    sums = [squares[:, :k, :, :k].sum(axis=(1, 3)) for k in range(1, DEGREE + 1)]
    chance = np.min([special.chdtrc(k * k, total) for k, total in enumerate(sums, 1)], axis=0)
    return sums[-1] + sums[-1].T, np.minimum(chance, chance.T)


def unfitted_interaction(problem: Problem, residuals: Array) -> float:
    """How far the residuals follow quadratic interactions beyond chance, in degrees of freedom."""
    p = len(problem.term.covariates)
    return max(
        float(_pair_squares(problem, residuals)[:, :2, :, :2].sum()) / 2 - 2 * p * (p - 1), 0
    )


def _pair_squares(problem: Problem, residuals: Array) -> Array:
    """Squared z-scores of the products, by covariate and degree of each factor."""
    p, scores = len(problem.term.covariates), problem.sample.weights * residuals
    shapes = np.hstack([problem.shapes(problem.term, j, DEGREE) for j in range(p)])
    variance = max(np.mean(scores**2), problem.criterion.floor) * problem.criterion.inflation
    squares = (shapes.T @ (scores[:, None] * shapes)) ** 2 / (shapes.T**2 @ shapes**2 + 1e-9)
    return squares.reshape(p, DEGREE, p, DEGREE) * (1 - np.eye(p))[:, None, :, None] / variance
