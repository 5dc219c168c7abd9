"""The beta family, for proportions that count no trials (Ferrari and Cribari-Neto 2004)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.projection.points import Array


@dataclass(frozen=True)
class Beta(Likelihood):
    """The shape is the log of the precision φ, and the variance μ(1 - μ) / (1 + φ)."""

    name = "Beta"
    bounds = (0.0, 1.0)
    shape_bounds = ((-7.0, 20.0),)
    needs = "strictly between 0 and 1 (with zeros or ones, use family='quasibinomial')"

    @property
    def precision(self) -> float:
        return float(np.exp(self.shape[0]))

    @property
    def params(self) -> dict[str, float]:
        return {"precision": self.precision}

    def admits(self, y: Array) -> Array:
        return (y > 0) & (y < 1)

    def started(self, y: Array, weights: Array) -> Self:
        precision = np.clip(y.mean() * (1 - y.mean()) / (y.var() + 1e-12) - 1, 0.5, 1e8)
        return replace(self, shape=(float(np.log(precision)),))

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean) / (1 + self.precision)

    def scoring(self, y: Array, mean: Array) -> tuple[Array, Array]:
        a, b = self.precision * mean, self.precision * (1 - mean)
        curvature = self.precision * (special.zeta(2, a) + special.zeta(2, b))
        score = special.logit(y) - special.digamma(a) + special.digamma(b)
        return self.precision * score, self.precision * curvature

    def loglikes(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        a, b = self.precision * mean, self.precision * (1 - mean)
        return weights * ((a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - special.betaln(a, b))

    def cdf(self, y: Array, mean: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        level = special.betainc(self.precision * mean, self.precision * (1 - mean), y)
        return level, level
