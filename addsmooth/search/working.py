"""The working model: any likelihood near its present fit, as Gaussian rows.

REML, growth and covariances see only those rows, and never ask what kind of model they serve.
"""

from dataclasses import dataclass

import numpy as np

from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.likelihoods.propagation import Matched, matched
from addsmooth.projection.bases.groups import GroupVariances
from addsmooth.projection.covariance import Covariance
from addsmooth.projection.points import Array, Points, Sample
from addsmooth.search.dispersion import excess_dispersion
from addsmooth.search.rows import Batch, Predictor, WorkingRows

MEAN, WEIGHT = "(mean)", "(weight)"  # two covariates of the noise that are no terms


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The log sd of a row of weight 1, held within `limits`.

    Its variance is divided by `unit`, to have mean 1. Rows are weighed as if none had less than
    `floor`, and so on average with the share `fill` of their own precision.
    """

    log_sd: Predictor
    covariance: Covariance
    limits: tuple[float, float]
    floor: float
    edf: float
    unit: float
    fill: float

    def variance(self, at: Points, mean: Array, weights: Array) -> Array:
        log_sd = self.log_sd(with_mean(at, mean, weights))[0]
        return np.asarray(np.exp(2 * np.clip(log_sd, *self.limits)) / self.unit)


def with_mean(at: Points, mean: Array, weights: Array) -> Points:
    return Points({**at.terms, MEAN: mean[:, None], WEIGHT: np.log(weights)[:, None]})


@dataclass(frozen=True, eq=False)
class Working:
    """A likelihood, linearised `around` a fit. The responses are given less the `shifts`.

    The errors have the size that `noise` gives them, raised to `noise_power`, and the serial
    correlation `rho` with a `nugget`. `groups` say how unsure the group effects are, at this
    `scale`. With `dispersed`, that may exceed the scale which the likelihood assumes.
    """

    likelihood: Likelihood
    around: Predictor
    shifts: Array
    noise: NoiseModel | None = None
    rho: float = 0.0
    groups: tuple[GroupVariances, ...] = ()
    scale: float = 1.0
    noise_power: int = 1
    dispersed: bool = False
    nugget: float = 0.0

    def __call__(self, batch: Batch) -> WorkingRows:
        return batch.recall(self, lambda: self._linearised(batch))

    def fitted(self, batch: Batch) -> Array:
        """Return the fit that the rows are linearised around, less the shifts."""
        return np.asarray(batch.predict(self.around) - self.shifts[:, None])

    def residuals(self, batch: Batch, predictor: Predictor) -> Array:
        return np.asarray(self(batch).responses + self.shifts[:, None] - batch.predict(predictor))

    def first(self, batch: Batch, predictor: Predictor) -> tuple[Array, Sample]:
        """Return the first predictor's working response and seminorm, given the others' fit."""
        rows = self(batch)
        if not rows.labels:
            return rows.responses[0], rows.sample()
        step = rows.weigh(self.residuals(batch, predictor))[0] / rows.precision[0, 0]
        return batch.predict(predictor)[0] - self.shifts[0] + step, rows.sample()

    def likelihood_at(self, batch: Batch) -> Likelihood:
        """Return the likelihood with each row's own noise."""
        if (noise := self.noise) is None:
            return self.likelihood

        def sd() -> Array:
            mean, weights = batch.predict(self.around)[0], batch.weights * batch.copies
            variance = noise.variance(batch.points, mean, weights)
            return np.asarray(np.hypot(variance, noise.floor) ** (self.noise_power / 2))

        return self.likelihood.with_noise(batch.recall((self, "sd"), sd))

    def posterior(self, batch: Batch, predictor: Predictor) -> tuple[Array, Array]:
        """Return the (nodes, rows) means and their masses, given how unsure the groups are."""
        if self.groups:
            *_, values, masses = self._matched(batch)
        else:
            values, masses = batch.predict(predictor)[:1] + batch.offset, np.ones((1, 1))
        return self.likelihood.inside(self.likelihood.mean(values)), masses

    def dispersion(self, batch: Batch, room: float) -> float:
        """Return the counts' dispersion about the fit, which leaves this share of their df."""
        rows, copies = self(batch), batch.copies
        own = self.residuals(batch, self.around)[0], rows.precision[0, 0] * copies
        return excess_dispersion(batch.y, batch.weights * copies, *own, room)

    @property
    def known_scale(self) -> float | None:
        """The dispersion, unless REML is to estimate it from the working residuals."""
        return self.scale if self.likelihood.scale or self.groups else None

    def _linearised(self, batch: Batch) -> WorkingRows:
        likelihood = self.likelihood_at(batch)
        if likelihood.least_squares:  # every fit gives the same rows, so none need be read
            responses = (batch.y - batch.offset - self.shifts)[None]
            precision = (batch.weights / likelihood.variance(batch.y))[None, None]
        else:
            scores, precision = self._derivatives(likelihood, batch)
            if len(scores) == 1:
                steps = scores / precision[0]
            else:
                steps = np.linalg.solve(precision.T, scores.T[:, :, None])[:, :, 0].T
            responses = self.fitted(batch) + steps
        series = batch.series.with_rho(self.rho, self.nugget) if batch.series and self.rho else None
        return WorkingRows(batch.points, responses, precision, series, self.around.labels)

    def _derivatives(self, likelihood: Likelihood, batch: Batch) -> tuple[Array, Array]:
        predictors = batch.offset_added(batch.predict(self.around))
        with np.errstate(all="ignore"):
            scores, information = likelihood.derivatives(batch.y, predictors)
            scores, precision = batch.weights * scores, batch.weights * information
        if not np.isfinite(scores.sum() + precision.sum()):
            raise likelihood.breakdown()
        if self.groups:
            own = self._matched(batch)
            scores[0], precision[0, 0] = self.scale * own.scores, self.scale * own.information
        return scores, precision

    def _matched(self, batch: Batch) -> Matched:
        def make() -> Matched:
            variances = np.sum([own.at(batch.points) for own in self.groups], axis=0)
            predictors = batch.offset_added(batch.predict(self.around))
            weights = batch.weights / self.scale
            return matched(self.likelihood, batch.y, predictors, weights, variances)

        return batch.recall((self, "matched"), make)
