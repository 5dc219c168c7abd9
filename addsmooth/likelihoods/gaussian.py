"""The Gaussian likelihood, and the likelihood by which the size of its noise is modelled."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.projection.points import Array

LARGEST_SIZE = 5.0  # a residual that is more than so many times the expected size pulls no harder
LEAST_DISPERSION = 0.01  # residuals of one size would have none


@dataclass(frozen=True)
class Gaussian(Likelihood):
    """`sd` is each row's relative sd, where a model of the noise gives one."""

    sd: Array | float = 1.0

    name = "Gaussian"
    scale = None

    @property
    def least_squares(self) -> bool:
        return self.link is None

    def with_noise(self, sd: Array) -> Self:
        return replace(self, sd=sd)

    def variance(self, mean: Array) -> Array:
        return np.broadcast_to(np.square(self.sd), mean.shape)

    def deviances(self, y: Array, mean: Array) -> Array:
        return np.square((y - mean) / self.sd)

    def loglikes(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        variance = scale * self.variance(mean) / weights
        return -(np.log(2 * np.pi * variance) + np.square(y - mean) / variance) / 2

    def profile_loglike(self, rows: int, squares: float, logs: float, deviance: float) -> Any:
        variance = max(squares / rows, 1e-300)
        return None if self.link else float(logs - rows * (np.log(2 * np.pi * variance) + 1)) / 2


@dataclass(frozen=True)
class Sizes(Likelihood):
    """The absolute residuals of a fit, whose predictor is the log of their expected size.

    It is the Gamma quasi-likelihood with the log link, reined in for wild residuals. The shape is
    its dispersion. Residuals that share a fitted effect are alike, so that is taken row by row.
    """

    name = "Noise"
    shape_bounds = ((LEAST_DISPERSION, np.inf),)

    def centre(self, y: Array, weights: Array) -> float:
        tamed = np.minimum(y, np.quantile(y, 0.99) or np.inf)
        return float(np.log(np.average(tamed, weights=weights)))

    def started(self, y: Array, weights: Array) -> Self:
        sums = self.shape_sums(y, np.array([self.centre(y, weights)]), weights, np.ones(1))
        return self.reshaped(sums, 0)[0]

    def shape_sums(self, y: Array, means: Array, weights: Array, masses: Array) -> Array:
        return np.array([weights.sum(), weights @ _excess(y, means[0]) ** 2])

    def reshaped(self, sums: Array, penalised_df: float) -> tuple[Self, float]:
        return replace(self, shape=(max(sums[1] / sums[0], LEAST_DISPERSION),)), 0.0

    def derivatives(self, y: Array, predictors: Array) -> tuple[Array, Array]:
        return _excess(y, predictors) / self.shape[0], np.full((1, 1, len(y)), 1 / self.shape[0])

    def losses(self, y: Array, predictors: Array) -> Array:
        ratio = y / np.exp(predictors[0])
        beyond = LARGEST_SIZE * np.log(np.maximum(ratio / LARGEST_SIZE, 1))
        return 2 * (np.minimum(ratio, LARGEST_SIZE) + beyond + predictors[0]) / self.shape[0]


def _excess(sizes: Array, log_expected: Array) -> Array:
    return np.asarray(np.minimum(sizes / np.exp(log_expected), LARGEST_SIZE) - 1)
