"""What every family provides, and the Gaussian, which is the simplest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from addsmooth.errors import SmoothError
from addsmooth.projection.points import Array

EDGE = 1e-15  # means stay this far inside their range, so that weights stay positive


@dataclass(frozen=True)
class Family:
    """A distribution around a mean, and the `link` from that mean to the linear predictor.

    The link is statsmodels', or None for the identity. A family's `shape` holds its further
    parameters on an unbounded scale; if `estimated`, the fit chooses them by likelihood.
    """

    link: Any = None
    shape: tuple[float, ...] = ()
    estimated: bool = False

    name: ClassVar[str] = "Gaussian"
    of_mean: ClassVar[bool] = True  # and not of a quantile
    known_scale: ClassVar[bool] = False
    counts: ClassVar[bool] = False  # whether weights count trials, so that their unit matters
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # of the mean
    shape_bounds: ClassVar[tuple[tuple[float, float], ...]] = ()
    needs: ClassVar[str] = ""  # the response's range, in words
    remedy: ClassVar[str] = ""  # the family for more dispersion than this one allows

    @property
    def least_squares(self) -> bool:
        """Whether one projection is the whole fit."""
        return type(self) is Family and self.link is None

    @property
    def description(self) -> str:
        link = "identity" if self.link is None else type(self.link).__name__.lower()
        return self.name if self.least_squares else f"{self.name} ({link} link)"

    @property
    def params(self) -> dict[str, float]:
        """The shape under statsmodels' names."""
        return {}

    @property
    def parameter_count(self) -> int:
        """What AIC counts beyond the effective df. As in statsmodels, a scale is not counted."""
        return int(self.estimated)

    # The distribution

    def admits(self, y: Array) -> Array:
        return (y >= self.bounds[0]) & (y <= self.bounds[1])

    def started(self, y: Array, weights: Array) -> Self:
        """With a first guess at an estimated shape."""
        return self

    def centre(self, y: Array, weights: Array) -> float:
        """The best constant."""
        return float(y[0] + weights @ (y - y[0]) / weights.sum())

    def variance(self, mean: Array) -> Array:
        """Of a response of weight 1, at scale 1."""
        return np.ones_like(mean)

    def scoring(self, y: Array, mean: Array) -> tuple[Array, Array]:
        """Fisher's step in the mean, and the information about it."""
        return y - mean, 1 / self.variance(mean)

    def deviances(self, y: Array, mean: Array) -> Array:
        return np.square(y - mean)

    def loglikes(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        variance = scale / weights
        return -(np.log(2 * np.pi * variance) + np.square(y - mean) / variance) / 2

    def profile_loglike(self, deviance: float, rows: int, log_weights: float) -> float:
        """The log-likelihood at the best scale, for a fit whose deviance alone determines it."""
        return (
            float(log_weights - rows * (np.log(2 * np.pi * max(deviance / rows, 1e-300)) + 1)) / 2
        )

    def levels(self, y: Array, mean: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        """The distribution function just below each response, and at it."""
        level = special.ndtr((y - mean) * np.sqrt(weights / scale / self.variance(mean)))
        return level, level

    # The link

    def mean(self, predictor: Array) -> Array:
        with np.errstate(all="ignore"):
            return predictor if self.link is None else np.asarray(self.link.inverse(predictor))

    def predictor(self, mean: Array) -> Array:
        with np.errstate(all="ignore"):
            return mean if self.link is None else np.asarray(self.link(mean))

    def mean_slopes(self, predictor: Array) -> tuple[Array, Array]:
        """The first two derivatives of the mean in the predictor."""
        if self.link is None:
            return np.ones_like(predictor), np.zeros_like(predictor)
        with np.errstate(all="ignore"):  # a saturated link is flat, but its formulas give 0 / 0
            first, second = self.link.inverse_deriv(predictor), self.link.inverse_deriv2(predictor)
        return np.nan_to_num(first, posinf=0, neginf=0), np.nan_to_num(second, posinf=0, neginf=0)

    def interval(self, predictor: Array, reach: Array) -> Array:
        """The (rows, 2) ends of the mean, for a predictor that is known to within `reach`."""
        ends = predictor[:, None] + np.outer(reach, [-1, 1])
        if getattr(self.link, "power", 1) != 1:  # such a link turns, or has a pole, at 0
            ends = np.where(ends * predictor[:, None] < 0, np.copysign(0, predictor)[:, None], ends)
        return np.sort(self.mean(ends), axis=1)

    def allows(self, mean: Array) -> bool:
        """Whether all means are in the family's range."""
        low, high = max(self.bounds[0], -1e150), min(self.bounds[1], 1e150)
        return not len(mean) or bool(low <= mean.min() and mean.max() <= high)

    def inside(self, mean: Array) -> Array:
        """Means, kept just off the edges of the range."""
        low, high = self.bounds
        if low == -np.inf:
            return mean
        return np.clip(mean, EDGE if self.counts or high == 1 else 1e-150, high * (1 - EDGE))

    def at_edge(self, mean: Array) -> Array:
        low, high = self.bounds
        return self.counts & ((mean < low + 1e-8) | (mean > high - 1e-8))

    # Both together

    def linearised(self, y: Array, predictor: Array) -> tuple[Array, Array]:
        """The working residuals and weights of a scoring step."""
        mean = self.inside(self.mean(predictor))
        with np.errstate(all="ignore"):
            step, information = self.scoring(y, mean)
            if self.link is not None:
                slope = self.link.deriv(mean)
                step, information = step * slope, information / slope**2
        if not np.isfinite(step @ information):
            raise self.breakdown()
        return step, information

    def deviance(self, y: Array, predictor: Array, weights: Array) -> float:
        """Infinite if some mean is out of range."""
        mean = self.mean(predictor)
        with np.errstate(all="ignore"):
            return (
                float(weights @ self.deviances(y, self.inside(mean)))
                if self.allows(mean)
                else np.inf
            )

    def breakdown(self) -> SmoothError:
        return SmoothError(
            f"The {self.description} model breaks down on this response: the link is not "
            "defined at some of its means. Use another link."
        )

    def with_shape(self, shape: Array) -> Self:
        return replace(self, shape=tuple(map(float, shape)))
