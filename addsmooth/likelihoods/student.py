"""Student's t, for errors with heavy tails (Lange, Little and Taylor 1989)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.projection.points import Array

MOST_LOG_DF = 6.0  # beyond, the t is the normal
TIES_MARGIN = 3.0  # the df stay so many times above the least that tied responses allow


@dataclass(frozen=True)
class Student(Likelihood):
    """The shape is the log of the df, and the log of the errors' scale σ in a `unit`."""

    unit: float = 1.0
    least_df: float = 1.0

    name = "Student t"

    @property
    def shape_bounds(self) -> tuple[tuple[float, float], ...]:  # type: ignore[override]
        return (float(np.log(self.least_df)), MOST_LOG_DF), (-20.0, 20.0)

    @property
    def df(self) -> float:
        return float(np.exp(self.shape[0]))

    @property
    def sigma(self) -> float:
        return float(self.unit * np.exp(self.shape[1]))

    @property
    def params(self) -> dict[str, float]:
        return {"df": self.df, "sigma": self.sigma}

    def started(self, y: Array, weights: Array) -> Self:
        """With fewer df than the odds of a tie, the likelihood has no maximum as σ goes to 0."""
        sizes, tied = np.abs(y - np.median(y)), np.unique(y, return_counts=True)[1].max()
        least = float(np.clip(TIES_MARGIN * tied / max(len(y) - tied, 1), 1, np.exp(MOST_LOG_DF)))
        unit, log_df = float(np.median(sizes) or sizes.mean() or 1), max(1.5, np.log(least))
        return type(self)(self.link, (log_df, 0.0), True, unit, least)

    def centre(self, y: Array, weights: Array) -> float:
        return float(np.median(y))

    def variance(self, mean: Array) -> Array:
        """Return the variance, or σ² where 2 df or fewer leave none."""
        return np.full(len(mean), self.sigma**2 * (self.df / (self.df - 2) if self.df > 2 else 1))

    def scoring(self, y: Array, mean: Array) -> tuple[Array, Array]:
        score = (self.df + 1) * (y - mean) / (self.df * self.sigma**2 + np.square(y - mean))
        return score, np.full(len(y), (self.df + 1) / (self.df + 3) / self.sigma**2)

    def deviances(self, y: Array, mean: Array) -> Array:
        return np.asarray((self.df + 1) * np.log1p(np.square((y - mean) / self.sigma) / self.df))

    def loglikes(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        height = -special.betaln(self.df / 2, 0.5) - np.log(self.df) / 2 - np.log(self.sigma)
        return np.asarray(weights * (height - self.deviances(y, mean) / 2))

    def cdf(self, y: Array, mean: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        level = special.stdtr(self.df, (y - mean) / self.sigma)
        return level, level
