"""What the fit and its results ask of a response's distribution."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from addsmooth.errors import SmoothError
from addsmooth.projection.points import Array

EDGE = 1e-15  # means stay this far inside their range, so that weights stay positive
SHAPE_STEP = 0.02  # the spacing of the differences that give the shape's derivatives


@dataclass(frozen=True)
class Likelihood:
    """A distribution of the response, given one or more linear predictors.

    The first predictor gives the mean, through a statsmodels `link` or None for the identity.
    `shape` holds the other parameters on an unbounded scale. They are constants, which the fit
    chooses if `estimated`, or else the values at each row of the further `predictors`.

    With one predictor, a subclass gives `variance` and `loglikes`. With several, it gives
    `derivatives` too.
    """

    link: Any = None
    shape: tuple[Any, ...] = ()
    estimated: bool = False

    name: ClassVar[str] = "Custom"
    predictors: ClassVar[tuple[str, ...]] = ("mean",)
    scale: ClassVar[float | None] = 1.0  # the dispersion, or None where the fit estimates it
    of_mean: ClassVar[bool] = True  # whether it models the mean, and not a quantile
    counts: ClassVar[bool] = False  # whether weights count trials, so that their unit matters
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # of the mean
    shape_bounds: ClassVar[tuple[tuple[float, float], ...]] = ()
    needs: ClassVar[str] = ""  # the response's range, in words
    remedy: ClassVar[str] = ""  # the family for more dispersion than this one allows
    tolerance: ClassVar[float] = 0.0  # a gain in the deviance that is too small to pursue

    @property
    def least_squares(self) -> bool:
        """Whether one projection is the whole fit."""
        return False

    @property
    def description(self) -> str:
        link = "identity" if self.link is None else type(self.link).__name__.lower()
        return self.name if self.least_squares else f"{self.name} ({link} link)"

    @property
    def binary(self) -> bool:
        """Whether the response is the share of successes among trials."""
        return self.counts and self.bounds[1] == 1

    @property
    def params(self) -> dict[str, float]:
        """The constant shape parameters, under statsmodels' names."""
        return {}

    # The distribution

    def admits(self, y: Array) -> Array:
        """Mark the responses that the distribution can produce."""
        return (y >= self.bounds[0]) & (y <= self.bounds[1])

    def check(self, y: Array, name: str) -> None:
        """Refuse a whole response that leaves nothing to fit."""
        if y[0] in self.bounds and np.all(y == y[0]):
            raise SmoothError(
                f"{name} is {y[0]:g} in every row, so the {self.name} family has nothing to fit."
            )

    def profile_loglike(self, rows: int, squares: float, logs: float, deviance: float) -> Any:
        """Return the log-likelihood at the best scale, where these sums give it, or else None.

        `squares` sums the weighted squared residuals, and `logs` the log weights.
        """

    def variance(self, mean: Array) -> Array:
        """Return the variance of a response of weight 1, at scale 1."""
        raise NotImplementedError

    def loglikes(self, y: Array, mean: Array, weights: Array, scale: float) -> Array:
        """Return each row's log-likelihood."""
        raise NotImplementedError

    def deviances(self, y: Array, mean: Array) -> Array:
        """Return twice what each row's log-likelihood would gain if its mean were its response."""
        ones = np.ones(len(y))
        return 2 * (self.loglikes(y, y, ones, 1) - self.loglikes(y, mean, ones, 1))

    def cdf(self, y: Array, mean: Array, weights: Array, scale: float) -> tuple[Array, Array]:
        """Return the distribution function just below each response and at it: here the normal."""
        level = special.ndtr(self.residuals(y, mean, weights) / np.sqrt(scale))
        return level, level

    def residuals(self, y: Array, mean: Array, weights: Array) -> Array:
        """Return Pearson's residuals."""
        return np.asarray((y - mean) * np.sqrt(weights / self.variance(self.inside(mean))))

    def held(self) -> Self:
        """Return the likelihood for a null model, which keeps the shape that was estimated."""
        return replace(self, estimated=False)

    def given(self, others: Array) -> Self:
        """Return the distribution at rows whose further predictors have these values."""
        return replace(self, shape=tuple(others)) if len(others) else self

    def on_ties(self, y: Array, fitted: Array, weights: Array) -> Self | None:
        """Return the likelihood to fit again with, if a mass of tied responses calls for one."""
        return None

    # The link

    def mean(self, predictor: Array) -> Array:
        with np.errstate(all="ignore"):
            return predictor if self.link is None else np.asarray(self.link.inverse(predictor))

    def predictor(self, mean: Array) -> Array:
        with np.errstate(all="ignore"):
            return mean if self.link is None else np.asarray(self.link(mean))

    def mean_slopes(self, predictor: Array) -> tuple[Array, Array]:
        """Return the first two derivatives of the mean in the predictor."""
        if self.link is None:
            return np.ones_like(predictor), np.zeros_like(predictor)
        with np.errstate(all="ignore"):  # a saturated link is flat, but its formulas give 0 / 0
            first, second = self.link.inverse_deriv(predictor), self.link.inverse_deriv2(predictor)
        return np.nan_to_num(first, posinf=0, neginf=0), np.nan_to_num(second, posinf=0, neginf=0)

    def interval(self, predictor: Array, reach: Array) -> Array:
        """Return the (rows, 2) ends of the mean, for a predictor known to within `reach`."""
        ends = predictor[:, None] + np.outer(reach, [-1, 1])
        if getattr(self.link, "power", 1) != 1:  # such a link turns, or has a pole, at 0
            ends = np.where(ends * predictor[:, None] < 0, np.copysign(0, predictor)[:, None], ends)
        return np.sort(self.mean(ends), axis=1)

    def allows(self, mean: Array) -> Array:
        """Mark the means that are in the family's range."""
        return (mean >= max(self.bounds[0], -1e150)) & (mean <= min(self.bounds[1], 1e150))

    def inside(self, mean: Array) -> Array:
        """Keep means just off the edges of their range."""
        low, high = self.bounds
        if low == -np.inf:
            return mean
        return np.clip(mean, EDGE if self.counts or high == 1 else 1e-150, high * (1 - EDGE))

    def at_edge(self, mean: Array) -> Array:
        """Mark the means of counts that have all but reached an edge of their range."""
        low, high = self.bounds
        return self.counts & ((mean < low + 1e-8) | (mean > high - 1e-8))

    # The working model. `predictors` has a row for each of the K predictors.

    def centre(self, y: Array, weights: Array) -> float:
        """Return the constant that fits best."""
        return float(y[0] + weights @ (y - y[0]) / weights.sum())

    def started(self, y: Array, weights: Array) -> Self:
        """Return the likelihood with a first guess at its shape, where that is not given."""
        return self

    def start(self, y: Array, weights: Array, offset: Array) -> Array:
        """Return the constants from which the predictors set out."""
        if self.link is None:
            level = self.centre(y - offset, weights)
        else:
            level = self.predictor(np.array([self.centre(y, weights)]))[0]
            level -= np.log(np.average(np.exp(np.minimum(offset, 300)), weights=weights))
        if not np.isfinite(level):
            raise self.breakdown()
        others = len(self.predictors) - 1
        return np.r_[level, self.shape[:others] or np.zeros(others)]

    def derivatives(self, y: Array, predictors: Array) -> tuple[Array, Array]:
        """Return each row's (K, rows) scores and (K, K, rows) Fisher information, at weight 1."""
        mean = self.inside(self.mean(predictors[0]))
        score, information = self.scoring(y, mean)
        if self.link is not None:
            slope = self.link.deriv(mean)
            score, information = score / slope, information / slope**2
        return score[None], information[None, None]

    def curvature(self, y: Array, predictors: Array) -> Array:
        """Return each row's observed information in the first predictor, by differences."""
        step = 1e-6 * np.maximum(np.abs(predictors[0]), np.abs(predictors[0]).mean()) + 1e-300
        move = np.eye(len(predictors), 1) * step
        above, below = (self.derivatives(y, predictors + sign * move)[0][0] for sign in (1, -1))
        return np.asarray((below - above) / (2 * step))

    def scoring(self, y: Array, mean: Array) -> tuple[Array, Array]:
        """Return the score and the information in the mean itself."""
        information = 1 / self.variance(mean)
        return (y - mean) * information, information

    def losses(self, y: Array, predictors: Array) -> Array:
        """Return what the fit minimises in each row: -2 log-likelihood, up to a constant."""
        mean = self.mean(predictors[0])
        with np.errstate(all="ignore"):
            if len(predictors) == 1:
                losses = self.deviances(y, self.inside(mean))
            else:
                own = self.given(predictors[1:])
                losses = -2 * own.loglikes(y, self.inside(mean), np.ones(len(y)), 1)
        return np.where(self.allows(mean), losses, np.inf)

    def shape_sums(self, y: Array, means: Array, weights: Array, masses: Array) -> Array:
        """Sum over some rows what `reshaped` needs, at shapes around the present one.

        That is the log-likelihood, and the information in the mean. Each row's mean has a posterior
        on some (nodes, rows) `means` with their `masses`, or else one node.
        """
        mean, sums, gaps = means[len(means) // 2], [], self._gaps(y, means, weights)
        for offset in self._offsets:
            other = replace(self, shape=tuple(self.shape + SHAPE_STEP * np.array(offset)))
            ratios = np.exp(np.minimum(other._gaps(y, means, weights) - gaps, 50))
            averaged = np.log(np.sum(masses * ratios, axis=0))
            loglike = other.loglikes(y, mean, weights, 1.0).sum() + averaged.sum()
            sums.append([loglike, other.scoring(y, mean)[1] @ self.variance(mean)])
        return np.array(sums)

    def reshaped(self, sums: Array, penalised_df: float) -> tuple[Self, float]:
        """Take one Newton step in the shape, and return its gain in the deviance too."""
        # As in REML, each penalised df costs half the log of the information that it takes up.
        criterion = sums[:, 0] - penalised_df / 2 * np.log(sums[:, 1])
        values, size = dict(zip(self._offsets, criterion, strict=True)), len(self.shape)
        axes, centre = np.eye(size, dtype=int), values[(0,) * size]
        above, below = (np.array([values[tuple(sign * axis)] for axis in axes]) for sign in (1, -1))
        gradient = (above - below) / (2 * SHAPE_STEP)
        curvature = np.diag(2 * centre - above - below)
        for i, j in zip(*np.triu_indices(size, 1), strict=True):
            both = values[tuple(axes[i] + axes[j])]
            curvature[i, j] = curvature[j, i] = above[i] + above[j] - centre - both
        low, high = np.transpose(self.shape_bounds)
        free = ~np.where(gradient < 0, self.shape <= low, self.shape >= high)  # or held at a bound
        gradient, curvature = gradient * free, curvature * np.outer(free, free)
        sizes, vectors = np.linalg.eigh(curvature / SHAPE_STEP**2)
        along = vectors.T @ gradient
        step = vectors @ (along / np.maximum(sizes, np.abs(along) + 1e-12))  # at most 1 each way
        better = np.clip(self.shape + step, low, high)
        gain = abs(float(gradient @ (better - self.shape)))
        return replace(self, shape=tuple(better.tolist())), gain

    def with_noise(self, sd: Array) -> Self:
        """Return the distribution at rows whose noise has these relative sizes."""
        raise NotImplementedError

    def breakdown(self) -> SmoothError:
        return SmoothError(
            f"The {self.description} model breaks down on this response: the link is not "
            "defined at some of its means. Use another link."
        )

    @property
    def shape_scale(self) -> float:
        """The dispersion, where that is one of the shape's parameters, and otherwise 1."""
        return 1.0

    def _gaps(self, y: Array, means: Array, weights: Array) -> Array:
        """Return the log-likelihoods at the nodes, less those at the middle one."""
        if len(means) == 1:
            return np.zeros_like(means)
        deviances = np.array([self.deviances(y, mean) for mean in means])
        return np.asarray(weights * (deviances[len(means) // 2] - deviances) / 2 / self.shape_scale)

    @property
    def _offsets(self) -> list[tuple[int, ...]]:
        every = product((-1, 0, 1), repeat=len(self.shape))
        return [own for own in every if np.count_nonzero(own) < 2 or min(own) >= 0]
