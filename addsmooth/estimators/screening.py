"""Quick looks at the data that tell a search where to begin."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import special

from addsmooth.estimators.curves import Curve, curves_of
from addsmooth.estimators.problem import Problem
from addsmooth.projection.points import Array

DEGREE = 3


def strongest_first(problem: Problem, curves: Sequence[Curve]) -> Array:
    """The curves' positions by how much of y each explains: an order free of the formula's."""
    rows = problem.thinned(20_000)
    explained = [
        np.square((rows.sample.weights * rows.y) @ _shapes(rows, curve)).sum() for curve in curves
    ]
    return np.argsort(-np.array(explained), kind="stable")


def pair_evidence(problem: Problem, residuals: Array) -> tuple[Array, Array]:
    """For each pair of the term's covariates, how the residuals follow products of polynomials.

    Returns a chi-squared statistic, and the smallest p-value over the degrees.
    """
    curves, scores = curves_of((problem.term,)), problem.sample.weights * residuals
    p, shapes = len(curves), np.hstack([_shapes(problem, curve) for curve in curves])
    variance = max(np.mean(scores**2), problem.criterion.floor) * problem.criterion.inflation
    squares = (shapes.T @ (scores[:, None] * shapes)) ** 2 / (shapes.T**2 @ shapes**2 + 1e-9)
    squares = squares.reshape(p, DEGREE, p, DEGREE) * (1 - np.eye(p))[:, None, :, None] / variance
    sums = [squares[:, :k, :, :k].sum(axis=(1, 3)) for k in range(1, DEGREE + 1)]
    chance = np.min([special.chdtrc(k * k, total) for k, total in enumerate(sums, 1)], axis=0)
    return sums[-1] + sums[-1].T, np.minimum(chance, chance.T)


def _shapes(problem: Problem, curve: Curve) -> Array:
    axis = problem.axis(curve.term, curve.covariate)
    return problem.remember(("shapes", curve), lambda: axis.shapes(curve.x(problem), DEGREE))
