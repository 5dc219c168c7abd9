"""Link functions, by iteratively reweighted projections (local scoring)."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from addsmooth.estimators.dependence import Selector
from addsmooth.estimators.fit import Fit, Working
from addsmooth.estimators.problem import Estimator, Problem, Tuning
from addsmooth.projection.points import Array

if TYPE_CHECKING:
    from addsmooth.responses import LinkResponse

RETUNE_AT = (0, 2, 5)  # after these iterations the tuning stays fixed, so that the loop can settle
ITERATIONS = 100


def local_scoring(
    estimator: Estimator, base: Problem, response: LinkResponse, select: Selector
) -> Fit:
    family, y = response.family, response.y
    eta = family.link(family.starting_mu(y))
    tuning: Tuning = {}
    damping, last = 1.0, np.inf
    for iteration in range(ITERATIONS):
        working = working_problem(base, response, eta)
        if iteration in RETUNE_AT:
            tuning = select(estimator, working.problem)
        base.tick()
        fit = Fit.of(estimator, working, tuning)
        step = fit.predictor + response.offset - eta
        size = np.abs(step).max() / max(np.abs(eta).max(), 1e-300)
        if size < 1e-7:
            return fit
        if iteration >= 25 and response.at_edge(eta) and np.abs(step).max() > 0.01:
            return replace(fit, status="separated")
        if iteration > max(RETUNE_AT) + 1 and size > last:
            damping = max(damping / 2, 1 / 16)
        step, last = damping * step, size
        while not response.allows(eta + step):
            step /= 2
        eta = eta + step
    return replace(fit, status="separated" if response.at_edge(eta) else "unconverged")


def working_problem(base: Problem, response: LinkResponse, eta: Array) -> Working:
    """The weighted least-squares problem of one Fisher scoring step from the predictor eta."""
    family, mean = response.family, response.inside(response.mean(eta))
    z = eta - response.offset + (response.y - mean) * family.link.deriv(mean)
    return Working.of(base, z, response.weights * family.weights(mean), response.known_scale)


def observed_information(fit: Fit, response: LinkResponse) -> Fit:
    """A linear model's fit under Newton's weights, which statsmodels' robust errors use.

    They differ from Fisher's only for a link that is not canonical.
    """
    if not fit.problem.parametric:
        return fit
    family, mean = response.family, response.inside(response.mean(fit.predictor + response.offset))
    curvature = family.variance.deriv(mean) / family.variance(mean)
    ratio = 1 + (response.y - mean) * (
        curvature + family.link.deriv2(mean) / family.link.deriv(mean)
    )
    ratio = np.where(ratio == 0, 1e-12, ratio)
    problem = fit.problem.reweighted(
        fit.centred_fit + fit.residuals / ratio, fit.problem.sample.weights * ratio
    )
    return Fit.of(fit.estimator, replace(fit.working, problem=problem), fit.tuning)
