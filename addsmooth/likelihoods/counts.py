"""Families for counts and for proportions of trials."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.projection.points import Array


@dataclass(frozen=True)
class Poisson(Likelihood):
    name = "Poisson"
    counts = True
    bounds = (0.0, np.inf)
    needs = "0 or more"
    remedy = "family='negativebinomial' or 'quasipoisson'"

    def variance(self, mean: Array) -> Array:
        return mean

    def deviances(self, y: Array, mean: Array) -> Array:
        return np.asarray(2 * (special.xlogy(y, y / mean) - (y - mean)))

    def loglikes(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        return np.asarray(weights * (y * np.log(mean) - mean - special.gammaln(y + 1)))

    def cdf(self, y: Array, mean: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        count = np.round(y * weights)
        below = np.where(count > 0, special.pdtr(np.maximum(count - 1, 0), mean * weights), 0)
        return below, special.pdtr(count, mean * weights)


@dataclass(frozen=True)
class Binomial(Likelihood):
    """The response is the share of successes, and the weights are the trials."""

    name = "Binomial"
    counts = True
    bounds = (0.0, 1.0)
    needs = "between 0 and 1 (with the trials as weights)"
    remedy = "family='quasibinomial'"

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def deviances(self, y: Array, mean: Array) -> Array:
        if np.array_equal(y, y * y):  # zeros and ones need one logarithm
            return np.asarray(-2 * np.log(np.abs(mean - (1 - y))))
        return np.asarray(2 * (special.rel_entr(y, mean) + special.rel_entr(1 - y, 1 - mean)))

    def loglikes(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        hits, misses = y * weights, (1 - y) * weights
        several = (y != y * y).any()
        ways = -special.betaln(hits + 1, misses + 1) - np.log1p(weights) if several else 0
        return np.asarray(ways + hits * np.log(mean) + misses * np.log1p(-mean))

    def cdf(self, y: Array, mean: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        trials = np.maximum(np.round(weights), 1).astype(int)
        hits = np.round(y * trials)
        below = np.where(hits > 0, special.bdtr(np.maximum(hits - 1, 0), trials, mean), 0)
        return below, special.bdtr(hits, trials, mean)


@dataclass(frozen=True)
class _Quasi(Likelihood):
    """A mean and a variance with a free scale. There is no likelihood, and so no AIC."""

    scale = None
    remedy = ""

    def loglikes(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        return np.full(len(y), np.nan)

    def cdf(self, y: Array, mean: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        return Likelihood.cdf(self, y, mean, weights, scale)


@dataclass(frozen=True)
class QuasiPoisson(_Quasi, Poisson):
    name = "Quasi-Poisson"


@dataclass(frozen=True)
class QuasiBinomial(_Quasi, Binomial):
    name = "Quasi-binomial"


@dataclass(frozen=True)
class NegativeBinomial(Likelihood):
    """Counts with variance μ + αμ². The shape is log α."""

    name = "Negative binomial"
    counts = True
    bounds = (0.0, np.inf)
    shape_bounds = ((-14.0, 10.0),)
    needs = "0 or more"

    @property
    def alpha(self) -> float:
        return float(np.exp(self.shape[0]))

    @property
    def params(self) -> dict[str, float]:
        return {"alpha": self.alpha}

    def started(self, y: Array, weights: Array) -> Self:
        excess = (y.var() - y.mean()) / y.mean() ** 2
        return replace(self, shape=(float(np.log(np.clip(excess / 2, 0.02, 2))),))

    def variance(self, mean: Array) -> Array:
        return mean + self.alpha * mean**2

    def deviances(self, y: Array, mean: Array) -> Array:
        size = 1 / self.alpha
        return 2 * (special.xlogy(y, y / mean) - (y + size) * np.log1p((y - mean) / (mean + size)))

    def loglikes(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        size = 1 / self.alpha
        ways = -special.betaln(y + 1, size) - np.log(y + size)
        return weights * (ways + y * np.log(mean / size) - (y + size) * np.log1p(mean / size))

    def cdf(self, y: Array, mean: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        size, chance = 1 / self.alpha, 1 / (1 + self.alpha * mean)
        below = np.where(y > 0, special.betainc(size, np.maximum(y, 1e-9), chance), 0)
        return below, special.betainc(size, y + 1, chance)
