"""A quantile in place of the mean: the check loss, smoothed by a narrow Gaussian kernel."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from addsmooth.errors import SmoothError
from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.projection.points import Array

BLUR = 0.5  # the kernel's sd, in units of the errors' scale over the cube root of the rows
LEAST_SPARSITY = 0.2  # in units of that scale: tied residuals would make it zero
SETTLED = 0.15  # a smaller change in the log of the blur or the sparsity is within their error
ROWS_PER_DF = 1.5  # beyond the quantile: with so few, their spacing says nothing
TIED = 0.2  # the share of the rows on one value that makes a mass of ties
EXACT = 1e-9  # the least scale, as a share of the response's
SHARPER = 2e-7  # the factor on the blur that leaves a fit on tied rows, to within rounding
FEWEST_BEYOND = 2  # rows on each side of the quantile


@dataclass(frozen=True)
class Quantile(Likelihood):
    """The shape is the kernel's sd and the sparsity, one over the errors' density at the quantile.

    Both are multiplied by each row's relative `sd`, where a model of the noise gives one. They
    steer the steps and the errors, and leave the score unweighted.
    """

    tau: float = 0.5
    sd: Array | float = 1.0

    name = "Quantile"
    scale = None
    of_mean = False
    tolerance = 1e-3

    @property
    def description(self) -> str:
        return f"Quantile {self.tau:g}"

    def with_noise(self, sd: Array) -> Self:
        return replace(self, sd=sd)

    def held(self) -> Self:
        return self

    def centre(self, y: Array, weights: Array) -> float:
        return float(np.quantile(y, self.tau, weights=weights, method="inverted_cdf"))

    def started(self, y: Array, weights: Array) -> Self:
        sums = self.shape_sums(y, np.zeros(1), weights, np.ones(1))
        return replace(self, shape=tuple(self._shape(sums, 0)))

    def check(self, y: Array, name: str) -> None:
        if (beyond := len(y) * min(self.tau, 1 - self.tau)) < FEWEST_BEYOND - 1e-9:
            raise SmoothError(
                f"Only {beyond:.2g} of the {len(y)} rows would lie beyond the quantile "
                f"{self.tau:g}, and a fit needs {FEWEST_BEYOND}. Use a more central quantile."
            )

    def on_ties(self, y: Array, fitted: Array, weights: Array) -> Self | None:
        """Where tied rows hold the quantile better than the fit, blur too little to leave them."""
        level = np.full(len(y), self.centre(y, weights))
        gain = weights @ (self.deviances(y, level) - self.deviances(y, fitted))
        sharp = replace(self, shape=tuple(SHARPER * np.array(self.shape)), estimated=False)
        return sharp if self.estimated and np.mean(y == level) > TIED and gain <= 0 else None

    def residuals(self, y: Array, mean: Array, weights: Array) -> Array:
        return np.asarray((y - mean) / self.sd)

    def deviances(self, y: Array, mean: Array) -> Array:
        """Return twice the check loss."""
        return np.asarray(2 * (y - mean) * (self.tau - (y < mean)))

    def profile_loglike(self, rows: int, squares: float, logs: float, deviance: float) -> Any:
        """Return the log-likelihood of the asymmetric Laplace distribution, at its best scale."""
        loss = max(deviance / 2 / rows, 1e-300)
        return float(rows * (np.log(self.tau * (1 - self.tau) / loss) - 1))

    def scoring(self, y: Array, mean: Array) -> tuple[Array, Array]:
        blur, sparsity = self.shape
        score = self.tau - special.ndtr((mean - y) / (blur * self.sd))
        return sparsity * score, np.broadcast_to(1 / self.sd, y.shape)

    def losses(self, y: Array, predictors: Array) -> Array:
        blur, sparsity = self.shape
        z = (y - predictors[0]) / (blur * self.sd)
        smoothed = z * (self.tau - special.ndtr(-z)) + _normal_density(z)
        return np.asarray(2 * sparsity * blur * self.sd * smoothed)

    def shape_sums(self, y: Array, means: Array, weights: Array, masses: Array) -> Array:
        """Return the rows' number, and that times their residuals' scale and sparsity."""
        residuals, n = self.residuals(y, means[0], weights), len(y)
        sizes = np.abs(residuals - np.median(residuals))
        # Where most responses tie at the quantile, the scale comes from the other values.
        typical = max(np.median(sizes), 0.1 * np.median(sizes[np.unique(y, return_index=True)[1]]))
        scale = max(1.5 * (typical or sizes.mean()), EXACT * np.ptp(y)) or 1.0
        # The difference quotient of sample quantiles, at Hall and Sheather's (1988) bandwidth.
        z = special.ndtri(self.tau)
        width = (1.96**2 * 1.5 * _normal_density(z) ** 2 / (2 * z**2 + 1) / n) ** (1 / 3)
        levels = np.clip([self.tau - width, self.tau + width], 0, 1)
        sparsity = np.ptp(np.quantile(residuals, levels)) / np.ptp(levels)
        return n * np.array([1, scale, max(sparsity, LEAST_SPARSITY * scale)])

    def reshaped(self, sums: Array, penalised_df: float) -> tuple[Self, float]:
        shape = self._shape(sums, penalised_df)
        if np.abs(np.log(shape / self.shape)).max() < SETTLED:
            return self, 0.0
        # A small change is halved, since the residuals' quantiles follow the fit by jumps.
        near = np.abs(np.log(shape / self.shape)) < 4 * SETTLED
        shape = np.where(near, np.sqrt(shape * self.shape), shape)
        return replace(self, shape=tuple(shape.tolist())), np.inf

    def _shape(self, sums: Array, df: float) -> Array:
        """Where few rows lie beyond the quantile, the fit draws them in, and hides the sparsity.

        So that is raised towards a normal distribution's, as far as the fit's df use them up.
        """
        n, (scale, sparsity) = sums[0], sums[1:] / sums[0]
        normal = scale / _normal_density(special.ndtri(self.tau))
        used = min(ROWS_PER_DF * (df + 2) / (n * min(self.tau, 1 - self.tau)), 1)
        return np.array([BLUR * scale / np.cbrt(n), sparsity * max(normal / sparsity, 1) ** used])


def _normal_density(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
