"""Expectation propagation for group effects (Hall, Johnstone, Ormerod, Wand and Yu 2020).

Linearising a row at its group's mode shrinks every coefficient where groups have few rows. Here
each row's quadratic instead gives its predictor the posterior mean and variance that its own
likelihood would. Only the scores and weights change, and as the variance vanishes they become
those of Newton's method.
"""

from typing import NamedTuple

import numpy as np

from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.projection.points import Array, stacked

NODES, MASSES = np.polynomial.hermite_e.hermegauss(13)  # of Gauss-Hermite quadrature
MATCHINGS = 3  # rounds of matching moments: each leaves about a row's leverage of the mismatch
LEAST_SHARE = 0.05  # of Fisher's weight, which a row keeps where its likelihood is not concave
NARROWEST = 0.1  # the nodes resolve no smaller share of the posterior variance
KNOWN = 1e-7  # a row with less leverage from its groups would be corrected by rounding errors


class Matched(NamedTuple):
    """The rows' corrected scores and information, and their first predictors' posterior.

    That is given as (nodes, rows) `values` with their `masses`.
    """

    scores: Array
    information: Array
    values: Array
    masses: Array


def matched(
    likelihood: Likelihood, y: Array, predictors: Array, weights: Array, variances: Array
) -> Matched:
    """Match each row's moments. The `weights` must be divided by the scale, and the results are.

    `variances` are what the group effects give the first predictor: a posteriori, and a priori.
    """

    @np.errstate(all="ignore")
    def chunk(rows: slice) -> Array:
        (posterior, prior), centre, w = variances[:, rows], predictors[:, rows], weights[rows]
        sd, first = np.sqrt(posterior), np.eye(len(centre), 1)
        # From here on the predictor is counted in its posterior sds.
        scores, information = likelihood.derivatives(y[rows], centre)
        slope, fisher = w * scores[0] * sd, w * information[0, 0] * posterior
        losses = [likelihood.losses(y[rows], centre + first * node * sd) for node in NODES]
        at_nodes, curvature = -w * np.array(losses) / 2, fisher
        for _ in range(MATCHINGS):
            curvature = np.minimum(curvature, 1 - posterior / prior)  # the prior is always there
            logs = at_nodes - np.outer(NODES, slope) + np.outer(NODES**2 / 2, curvature)
            masses = MASSES[:, None] * np.exp(logs - logs.max(axis=0))
            masses /= masses.sum(axis=0)
            mean, square = np.array([NODES, NODES**2]) @ masses
            variance = np.maximum(square - mean**2, NARROWEST)
            slope, curvature = slope + mean / variance, curvature + 1 / variance - 1
        corrected = np.array([slope / sd, np.maximum(curvature, LEAST_SHARE * fisher) / posterior])
        plain = w * np.array([scores[0], information[0, 0]])
        return np.vstack([np.where(fisher > KNOWN, corrected, plain), masses]).T

    scores, information, *masses = stacked(chunk, len(y)).T
    values = predictors[0] + np.outer(NODES, np.sqrt(variances[0]))
    return Matched(scores, information, values, np.array(masses))
