"""A quantile in place of the mean. `fitting/quantiles.py` fits it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addsmooth.likelihoods.likelihood import Family
from addsmooth.projection.points import Array


@dataclass(frozen=True)
class Quantile(Family):
    tau: float = 0.5

    of_mean = False

    @property
    def description(self) -> str:
        return f"Quantile {self.tau:g}"

    def centre(self, y: Array, weights: Array) -> float:
        return float(np.quantile(y, self.tau, weights=weights, method="inverted_cdf"))

    def deviances(self, y: Array, mean: Array) -> Array:
        """Twice the check loss."""
        return np.asarray(2 * (y - mean) * (self.tau - (y < mean)))

    def profile_loglike(self, deviance: float, rows: int, log_weights: float) -> float:
        """Of the asymmetric Laplace distribution."""
        return float(
            rows * (np.log(self.tau * (1 - self.tau) / max(deviance / 2 / rows, 1e-300)) - 1)
        )
