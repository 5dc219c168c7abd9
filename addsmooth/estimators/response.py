"""What is modelled. A mean is one projection; links and quantiles are loops around it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from addsmooth.estimators.dependence import Selector
from addsmooth.estimators.fit import Fit, Working
from addsmooth.estimators.oracle_step import OracleStep
from addsmooth.estimators.problem import Estimator, Problem, Tuning
from addsmooth.projection.points import Array


@dataclass(frozen=True, eq=False)
class Response:
    """A Gaussian mean. `weights` are in a `unit` that gives them mean 1, unless they count."""

    y: Array
    weights: Array
    offset: Array
    unit: float = field(default=1.0, kw_only=True)

    loss: ClassVar[str] = "squared"

    @property
    def description(self) -> str:
        return "Gaussian"

    @property
    def known_scale(self) -> bool:
        return False

    def fit(self, estimator: Estimator, base: Problem, select: Selector) -> Fit:
        working = Working.of(base, self.y - self.offset)
        return self.finish(estimator, working, select(estimator, working.problem))

    def finish(self, estimator: Estimator, working: Working, tuning: Tuning) -> Fit:
        """The fit at a settled tuning and working response."""
        return Fit.of(estimator, working, tuning)

    def mean(self, eta: Array) -> Array:
        return eta

    def interval(self, eta: Array, reach: Array) -> Array:
        """The (rows, 2) ends of the mean, for a predictor within `reach` of eta."""
        return eta[:, None] + np.outer(reach, [-1, 1])

    def allows(self, eta: Array) -> bool:
        """Whether all means are in the range of the response."""
        return True

    def mean_slopes(self, eta: Array) -> tuple[Array, Array]:
        """The first two derivatives of the mean in the predictor."""
        return np.ones_like(eta), np.zeros_like(eta)

    def deviance(self, mean: Array) -> float:
        return float(self.weights @ (self.y - mean) ** 2)

    def null_deviance(self, constant: bool) -> float:
        z = self.y - self.offset
        centre = z[0] + np.average(z - z[0], weights=self.weights) if constant else 0
        return self.deviance(self.offset + centre)

    def loglike(self, mean: Array, scale: float) -> float:
        n, variance = len(self.y), max(self.deviance(mean) / len(self.y), 1e-300)
        return float(np.log(self.weights).sum() - n * (np.log(2 * np.pi * variance) + 1)) / 2

    def take(self, rows: Array) -> Response:
        mean = 1.0 if self.known_scale else float(self.weights[rows].mean())
        y, weights, offset = self.y[rows], self.weights[rows] / mean, self.offset[rows]
        return replace(self, y=y, weights=weights, offset=offset, unit=self.unit * mean)


@dataclass(frozen=True, eq=False)
class Reweighted(Response, ABC):
    """Fitted by a loop of projections. An oracle step is taken once, after its pilot's loop."""

    def fit(self, estimator: Estimator, base: Problem, select: Selector) -> Fit:
        if not isinstance(estimator, OracleStep):
            return self._converge(estimator, base, select)
        first = self._converge(estimator.pilot, base, select)
        finer = estimator.pilot.undersmoothed(first.tuning)
        pilot = self._converge(estimator.pilot, base, replace(select, fixed=finer))
        tuning = estimator.complete(select.rows(pilot.problem), finer)
        return replace(self.finish(estimator, pilot.working, tuning), status=pilot.status)

    @abstractmethod
    def _converge(self, estimator: Estimator, base: Problem, select: Selector) -> Fit: ...
