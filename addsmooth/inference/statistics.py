"""Sums of squares, deviances and likelihoods, as totals over batches of rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from addsmooth.fitting.fit import Fit
from addsmooth.inference.recorded import Known, recorded
from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.projection.points import Array, Sample
from addsmooth.search.rows import Batch, Predictor, Rows
from addsmooth.search.working import Working


class Fitted(NamedTuple):
    """Rows with their (K, rows) linear predictors, working residuals and the errors' seminorm."""

    y: Array
    weights: Array
    offset: Array
    predictors: Array
    residuals: Array
    sample: Sample

    @classmethod
    def of(cls, working: Working, predictor: Predictor, batch: Batch) -> Fitted:
        own = batch.y, batch.weights, batch.offset, batch.offset_added(batch.predict(predictor))
        return cls(*own, working.residuals(batch, predictor)[0], working(batch).sample())

    def deviance(self, family: Likelihood, predictor: Array) -> float:
        """Return the deviance with these values of the first predictor."""
        own = family.given(self.predictors[1:])
        return float(self.weights @ own.deviances(self.y, own.inside(own.mean(predictor))))

    @staticmethod
    def total(rows: Rows, fit: Fit, work: Callable[[Fitted], Sequence[Any]]) -> list[Any]:
        """Add up what `work` makes of each batch of the rows, under a default fit."""
        assert fit.outcome is not None
        fitted = partial(Fitted.of, fit.outcome.errors, fit.outcome.state.predictor)
        return rows.mapped(fitted).total(work)  # type: ignore[arg-type]


def sums_of(family: Likelihood, centre: float, rows: Fitted) -> list[Array]:
    """Sum all that a Gaussian model needs, in one pass. `centre` is near the response's mean."""
    sample, z = rows.sample, rows.y - rows.offset - centre
    squares = rows.residuals @ sample.weigh(rows.residuals[:, None])[:, 0]
    logs = np.log(sample.weights).sum() - (sample.series.log_determinant if sample.series else 0)
    moments = rows.weights.sum(), rows.weights @ z, rows.weights @ z**2
    return [np.array([len(z), squares, logs, rows.deviance(family, rows.predictors[0]), *moments])]


@dataclass(frozen=True, eq=False)
class Statistics:
    """`total` adds up what a function makes of each batch. `centre` is the fit's shift."""

    total: Callable[[Callable[[Fitted], Sequence[Any]]], list[Any]]
    family: Likelihood
    centre: float
    has_constant: bool
    known: Known

    @recorded
    def sums(self) -> Array:
        return self.total(partial(sums_of, self.family, self.centre))[0]  # type: ignore[no-any-return]

    @property
    def rows(self) -> int:
        return int(self.sums[0])

    @property
    def squares(self) -> float:
        """The sum of the squared working residuals, under their seminorm."""
        return float(self.sums[1])

    @property
    def deviance(self) -> float:
        return float(self.sums[3])

    @recorded
    def null_deviance(self) -> float:
        family, (weight, first, second) = self.family, self.sums[4:]
        if family.least_squares:
            level = first / weight if self.has_constant else -self.centre
            return max(float(second - 2 * level * first + level**2 * weight), 0.0)
        if not family.of_mean:
            return float(self.total(partial(_at_centre, family))[0])
        level = self.centre or float(family.predictor(np.array([first / weight]))[0])
        for _ in range(50):
            deviance, pull, information = self.total(partial(_at_level, family, level))
            if abs(pull) <= 1e-7 * np.sqrt(information * max(deviance, 1e-300) / self.rows):
                break
            level += pull / information
        return float(deviance)

    def loglike(self, scale: float) -> float:
        if (profiled := self.family.profile_loglike(self.rows, *self.sums[1:4])) is not None:
            return float(profiled)
        return float(self.total(partial(_loglike, self.family, max(scale, 1e-300)))[0])


def _at_centre(family: Likelihood, rows: Fitted) -> list[float]:
    return [rows.deviance(family, rows.offset + family.centre(rows.y - rows.offset, rows.weights))]


def _at_level(family: Likelihood, level: float, rows: Fitted) -> list[float]:
    predictors = np.vstack([level + rows.offset, *rows.predictors[1:]])
    scores, information = family.derivatives(rows.y, predictors)
    pull, precision = rows.weights @ scores[0], rows.weights @ information[0, 0]
    return [rows.deviance(family, predictors[0]), pull, precision]


def _loglike(family: Likelihood, scale: float, rows: Fitted) -> list[float]:
    mean = family.inside(family.mean(rows.predictors[0]))
    return [family.given(rows.predictors[1:]).loglikes(rows.y, mean, rows.weights, scale).sum()]
