"""The weighted least-squares problem that stands for a model near its present fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from addsmooth.likelihoods.likelihood import Family
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.covariance import Covariance
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Array, Points, Sample
from addsmooth.search.rows import Batch, Predictor
from addsmooth.terms import INTERCEPT, Term

MEAN, WEIGHT = "(mean)", "(weight)"  # two covariates of the noise that are no terms


@dataclass(frozen=True, eq=False)
class Spread:
    """A model of the noise: its log sd, held within `limits`, for a row of weight 1.

    The variance is scaled to mean 1. Rows are weighed as if none had less than `floor`.
    """

    log_sd: Predictor
    covariance: Covariance
    limits: tuple[float, float]
    floor: float
    edf: float
    unit: float
    fill: float  # the mean share of a row's own precision that it is weighed with

    def variance(self, at: Points, mean: Array, weights: Array) -> Array:
        points = with_mean(at, mean, weights)
        return np.asarray(np.exp(2 * np.clip(self.log_sd(points), *self.limits)) / self.unit)

    def precision(self, at: Points, mean: Array, weights: Array) -> Array:
        """What the rows' weights become."""
        return np.asarray(weights / np.hypot(self.variance(at, mean, weights), self.floor))


def of_noise(terms: Sequence[Term], points: Points) -> tuple[list[Term], Points]:
    """A variance formula's terms and points, under labels that the mean's cannot have."""
    renamed = {f"(noise) {label}": x for label, x in points.terms.items()}
    return [
        replace(term, label=f"(noise) {term.label}") for term in terms if term.label != INTERCEPT
    ], Points(renamed)


def with_mean(at: Points, mean: Array, weights: Array) -> Points:
    return Points({**at.terms, MEAN: mean[:, None], WEIGHT: np.log(weights)[:, None]})


@dataclass(frozen=True, eq=False)
class Working:
    """A family linearised `around` a predictor, with the noise's `spread` and correlation."""

    family: Family
    around: Predictor
    shift: float
    spread: Spread | None = None
    rho: float = 0.0

    def __call__(self, batch: Batch) -> tuple[Array, Sample]:
        """The working response less the `shift`, and its seminorm."""
        return batch.recall(self, lambda: self._linearised(batch))

    def moments(self, blocks: Blocks, known: int, batch: Batch) -> list[Moments]:
        response, sample = self(batch)
        return [Moments.of(blocks, sample, response, known)]

    def _linearised(self, batch: Batch) -> tuple[Array, Sample]:
        response, weights = batch.y - batch.offset, batch.weights
        if not self.family.least_squares:
            predictor = batch.predict(self.around)
            step, information = self.family.linearised(batch.y, predictor + batch.offset)
            response, weights = predictor + step, weights * information
        if self.spread:
            weights = self.spread.precision(batch.points, batch.predict(self.around), weights)
        series = batch.series.with_rho(self.rho) if batch.series and self.rho else None
        return response - self.shift, Sample(batch.points, weights, series)
