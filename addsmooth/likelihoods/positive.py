"""Families for amounts: the variance is a power of the mean."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.projection.points import Array

MANY_AMOUNTS = 200


@dataclass(frozen=True)
class Gamma(Likelihood):
    name = "Gamma"
    scale = None
    bounds = (0.0, np.inf)
    needs = "positive (with zeros, use family='tweedie')"

    def admits(self, y: Array) -> Array:
        return y > 0

    def variance(self, mean: Array) -> Array:
        return mean**2

    def deviances(self, y: Array, mean: Array) -> Array:
        return np.asarray(2 * ((y - mean) / mean - np.log(y / mean)))

    def loglikes(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        shape = weights / scale
        return shape * (np.log(shape * y / mean) - y / mean) - special.gammaln(shape) - np.log(y)

    def cdf(self, y: Array, mean: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        level = special.gammainc(weights / scale, weights / scale * y / mean)
        return level, level


@dataclass(frozen=True)
class InverseGaussian(Gamma):
    name = "Inverse Gaussian"

    def variance(self, mean: Array) -> Array:
        return mean**3

    def deviances(self, y: Array, mean: Array) -> Array:
        return np.square((y - mean) / mean) / y

    def loglikes(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        spread = scale / weights
        return -(self.deviances(y, mean) / spread + np.log(2 * np.pi * spread * y**3)) / 2

    def cdf(self, y: Array, mean: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        root, twice = np.sqrt(weights / scale / y), 2 * weights / scale / mean
        mirrored = np.exp(twice + special.log_ndtr(-root * (y / mean + 1)))
        level = special.ndtr(root * (y / mean - 1)) + mirrored
        return level, level


@dataclass(frozen=True)
class Tweedie(Likelihood):
    """A Poisson number of Gamma amounts, with variance φμ^p for p between 1 and 2.

    The shape is logit(p - 1) and, if that is estimated, the log of φ·unit^(p - 2), where `unit` is
    the response's typical size. So the two are nearly independent in any units.
    """

    unit: float = 1.0

    name = "Tweedie"
    scale = None
    bounds = (0.0, np.inf)
    shape_bounds = ((-4.6, 4.6), (-30.0, 30.0))
    needs = "0 or more"

    @property
    def power(self) -> float:
        return float(1 + special.expit(self.shape[0]))

    @property
    def params(self) -> dict[str, float]:
        return {"var_power": self.power}

    def started(self, y: Array, weights: Array) -> Self:
        spread = np.clip(y.var() / y.mean() ** 2 / 2, 1e-6, 10)
        return type(self)(self.link, (0.0, float(np.log(spread))), True, float(y.mean()))

    def variance(self, mean: Array) -> Array:
        return mean**self.power

    def deviances(self, y: Array, mean: Array) -> Array:
        p, scaled = self.power, mean ** (1 - self.power)
        return 2 * (y ** (2 - p) / (1 - p) / (2 - p) - scaled * (y / (1 - p) - mean / (2 - p)))

    def loglikes(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        """Dunn and Smyth's (2005) series is Wright's function; its limit is the saddlepoint's."""
        p, scale = self.power, self.shape_scale if self.shape[1:] else scale
        rate, size, shape = self._compound(mean, scale / weights)
        out, some = -rate, y > 0
        y, rate, size, spread = y[some], rate[some], size[some], (scale / weights)[some]
        with np.errstate(all="ignore"):
            series = special.log_wright_bessel(shape, 0, rate * (y / size) ** shape)
        exact = series - rate - y / size - np.log(y)
        limit = -(self.deviances(y, mean[some]) / spread + np.log(2 * np.pi * spread * y**p)) / 2
        out[some] = np.where(np.isfinite(exact), exact, limit)
        return out

    def cdf(self, y: Array, mean: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        """Sum over the number of amounts. Where that is large, their total is nearly one Gamma."""
        spread = (self.shape_scale if self.shape[1:] else scale) / weights
        rate, size, shape = self._compound(mean, spread)
        level, few = np.exp(-rate), rate < MANY_AMOUNTS
        for count in range(1, 2 * MANY_AMOUNTS):
            own = few & (np.abs(count - rate) < 7 * np.sqrt(rate) + 7)
            chance = np.exp(count * np.log(rate[own]) - rate[own] - special.gammaln(count + 1))
            level[own] += chance * special.gammainc(count * shape, (y / size)[own])
        ratio = mean / (spread * self.variance(mean))
        level = np.where(few, level, special.gammainc(mean * ratio, y * ratio))
        return np.where(y > 0, level, 0), level

    @property
    def shape_scale(self) -> float:
        return float(np.exp(self.shape[1]) * self.unit ** (2 - self.power))

    def _compound(self, mean: Array, scale: Array) -> tuple[Array, Array, float]:
        """The Poisson rate, and each amount's Gamma scale and shape."""
        p = self.power
        rate, size = mean ** (2 - p) / scale / (2 - p), scale * (p - 1) * mean ** (p - 1)
        return rate, size, (2 - p) / (p - 1)
