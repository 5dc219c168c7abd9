"""One fit with all that is inferred from it: what the public results and the reports draw on."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addsmooth.errors import SmoothError
from addsmooth.estimators.fit import Fit
from addsmooth.estimators.links import LinkResponse
from addsmooth.estimators.response import Response
from addsmooth.formula.design import Design
from addsmooth.inference.effects import Effects
from addsmooth.inference.hypotheses import Hypotheses
from addsmooth.inference.partial import PartialEffects
from addsmooth.inference.prediction import Rows
from addsmooth.inference.uncertainty import Uncertainty
from addsmooth.projection.points import Array
from addsmooth.runtime import single_threaded_blas


@dataclass(frozen=True, eq=False)
class Analysis:
    """`groups` holds each row's cluster, for the `cov_type` "cluster"."""

    design: Design
    response: Response
    fit: Fit
    cov_type: str
    groups: Array | None

    @cached_property
    @single_threaded_blas
    def edf(self) -> float:
        return sum(self.fit.smoother.traces.values())

    @property
    def room(self) -> float:
        """The residual df, kept positive."""
        return max(self.design.rows - self.edf, 1e-8)

    @property
    def use_t(self) -> bool:
        return self.cov_type == "nonrobust" and self.response.loss == "squared"

    @cached_property
    def variance(self) -> float:
        """Of the working response, at weight 1."""
        if self.response.known_scale:
            return 1 / self.fit.precision
        return float(self.fit.problem.sample.weights @ self.fit.residuals**2) / self.room

    @cached_property
    def effects(self) -> Effects:
        return Effects(self.fit)

    @cached_property
    def uncertainty(self) -> Uncertainty:
        fit, cov_type = self.fit, self.cov_type
        if cov_type == "nonrobust" and self.response.loss == "quantile":
            cov_type = "HC1"  # the weights are only an estimate of the density
        if cov_type != "nonrobust" and isinstance(self.response, LinkResponse):
            fit = self.response.with_observed_information(fit)
        df = self.room if self.use_t else np.inf
        return Uncertainty(fit, self.variance, self.room, cov_type, self.groups, df)

    @cached_property
    @single_threaded_blas
    def parameter_covariance(self) -> Array:
        functionals = self.effects.parameters[0]
        return self.uncertainty.covariance(functionals) if functionals.size else np.zeros((0, 0))

    @cached_property
    def partial(self) -> PartialEffects:
        return PartialEffects(self.design, self.effects, self.uncertainty)

    def hypotheses(self, seed: int | None = 0) -> Hypotheses:
        if not (seed is None or (isinstance(seed, int | np.integer) and seed >= 0)):
            raise SmoothError(f"seed must be a whole number from 0, or None, not {seed!r}.")
        return self._hypotheses if seed == 0 else replace(self._hypotheses, seed=seed)

    def predictor(self, rows: Rows) -> Array:
        training = rows.points is self.design.points
        centred = self.fit.centred_fit if training else self.fit.read(rows.points)
        return centred + self.fit.shift + rows.offset

    def additivity(self, x: Array) -> dict[str, Array]:
        """η, W2 and the departure from additivity, at points of the multivariate term."""
        fit = self.fit
        eta, weight = fit.estimator.additivity(fit.problem, fit.tuning, x)
        additive = np.all(eta == 2) and np.all(weight == 1)
        rest = np.zeros(len(x)) if additive else self.effects.nonadditive(fit.problem.term, x)
        return {"eta": eta, "W2": weight, "nonadditive": rest}

    @cached_property
    def _hypotheses(self) -> Hypotheses:
        base = replace(self.fit.problem.unweighted, y=self.response.y, memo={})
        return Hypotheses.of(base, self.response, self.groups)
