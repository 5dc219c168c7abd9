"""The statistics of a fit, under statsmodels' names: coefficients, sums of squares and criteria."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addsmooth.estimators.dispatch import Options
from addsmooth.inference import coefficients
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.uncertainty import critical_value, two_sided
from addsmooth.projection.points import Array
from addsmooth.runtime import single_threaded_blas
from addsmooth.terms import INTERCEPT

if TYPE_CHECKING:
    from addsmooth.model import SmoothModel


@dataclass(frozen=True, eq=False, repr=False)
class FitStatistics:
    """Tables are made afresh on each access, so that changing one changes no result."""

    model: SmoothModel
    options: Options
    analysis: Analysis

    @property
    def cov_type(self) -> str:
        return self.analysis.cov_type

    @property
    def nobs(self) -> int:
        return self.model.design.rows

    @property
    def converged(self) -> bool:
        return self.analysis.fit.status == "converged"

    @property
    def fittedvalues(self) -> pd.Series:
        return self._by_row(self._mean)

    @property
    def resid(self) -> pd.Series:
        """The response less its fitted value."""
        return self._by_row(self.model.response.y - self._mean)

    @property
    def resid_pearson(self) -> pd.Series:
        """Residuals in units of their standard deviation under the model."""
        precision = self.analysis.fit.problem.sample.weights / max(self.analysis.variance, 1e-300)
        return self._by_row(
            np.sign(self.resid.to_numpy())
            * np.abs(self.analysis.fit.residuals)
            * np.sqrt(precision)
        )

    @property
    @single_threaded_blas
    def hat_matrix_diag(self) -> Array:
        return self.analysis.fit.smoother.leverage.copy()

    @property
    def hat_matrix_trace(self) -> float:
        return self.analysis.edf

    @property
    def edf(self) -> pd.Series:
        """Effective degrees of freedom by term. They sum to the trace of the hat matrix."""
        terms, traces = self.model.design.terms, self.analysis.fit.smoother.traces
        edf = pd.Series({term.label: traces.get(term.label, 0.0) for term in terms}, name="edf")
        if INTERCEPT in edf and (term := self.analysis.fit.problem.multivariate):
            edf[term.label] += edf[INTERCEPT] - 1  # the two share the constant
            edf[INTERCEPT] = 1.0
        return edf

    @property
    def tuning(self) -> pd.DataFrame:
        """What was given or selected, for each smooth term and covariate, in data units."""
        return self._tuning.copy()

    @property
    def df_model(self) -> float:
        return self.hat_matrix_trace - self._has_constant

    @property
    def df_resid(self) -> float:
        return self.nobs - self.hat_matrix_trace

    @property
    def scale(self) -> float:
        """The error variance at weight 1, or a family's dispersion."""
        precision = 1 if self.model.response.loss == "quantile" else self.analysis.fit.precision
        return self.analysis.variance * precision

    @cached_property
    def deviance(self) -> float:
        return self.model.response.deviance(self._mean)

    @cached_property
    def null_deviance(self) -> float:
        return self.model.response.null_deviance(self._has_constant)

    @property
    def rsquared(self) -> float:
        """The share of the deviance that is explained."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance > 0 else 1.0

    @property
    def rsquared_adj(self) -> float:
        return 1 - (1 - self.rsquared) * (self.nobs - self._has_constant) / self.analysis.room

    @cached_property
    def llf(self) -> float:
        return self.model.response.loglike(self._mean, self.scale)

    @property
    def aic(self) -> float:
        return -2 * self.llf + 2 * self.hat_matrix_trace

    @property
    def aicc(self) -> float:
        edf = self.hat_matrix_trace
        return self.aic + 2 * edf * (edf + 1) / (self.df_resid - 1) if self.df_resid > 1 else np.inf

    @property
    def bic(self) -> float:
        return -2 * self.llf + float(np.log(self.nobs)) * self.hat_matrix_trace

    @property
    def gcv(self) -> float:
        return self.nobs * self.deviance / self.analysis.room**2

    @property
    def use_t(self) -> bool:
        """As in statsmodels: t for a Gaussian model with plain errors, and otherwise normal."""
        return self.analysis.use_t

    @property
    @single_threaded_blas
    def params(self) -> pd.Series:
        """The intercept and the linear coefficients. Smooth terms are centred over the data."""
        return self._by_parameter(self.analysis.effects.parameters[1])

    def cov_params(self) -> pd.DataFrame:
        names = self.model.exog_names
        return pd.DataFrame(self.analysis.parameter_covariance, names, names, copy=True)

    @property
    def bse(self) -> pd.Series:
        return self._by_parameter(
            np.sqrt(np.maximum(np.diag(self.analysis.parameter_covariance), 0))
        )

    @property
    def tvalues(self) -> pd.Series:
        return self._by_parameter(two_sided(self.params.to_numpy(), self.bse.to_numpy(), np.inf)[0])

    @property
    def pvalues(self) -> pd.Series:
        df = self.analysis.uncertainty.df
        return self._by_parameter(two_sided(self.params.to_numpy(), self.bse.to_numpy(), df)[1])

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        reach = critical_value(alpha, self.analysis.uncertainty.df) * self.bse
        return pd.DataFrame({0: self.params - reach, 1: self.params + reach})

    def f_test(self, r_matrix: Any) -> Any:
        """Test hypotheses about `params`: text such as "a = b, c = 0", a matrix, or (R, q)."""
        df = self.df_resid if self.analysis.groups is None else float(self.analysis.groups.max())
        return coefficients.f_test(r_matrix, self.params, self.analysis.parameter_covariance, df)

    def wald_test_terms(self) -> Any:
        """A joint test for each linear term, such as all the levels of a factor."""
        terms, df = self.model.design.terms, self.analysis.uncertainty.df
        return coefficients.test_terms(
            terms, self.params.to_numpy(), self.analysis.parameter_covariance, df
        )

    @property
    def _has_constant(self) -> bool:
        return self.analysis.fit.problem.has_constant

    @cached_property
    @single_threaded_blas
    def _mean(self) -> Array:
        return self.model.response.mean(self.analysis.fit.predictor + self.model.response.offset)

    @cached_property
    @single_threaded_blas
    def _tuning(self) -> pd.DataFrame:
        chosen = self.analysis.fit.estimator.chosen(
            self.analysis.fit.problem, self.analysis.fit.tuning
        )
        order = [term.label for term in self.model.design.terms]
        keys = sorted(chosen, key=lambda key: order.index(key[0]))
        index = pd.MultiIndex.from_tuples(keys, names=["term", "covariate"])
        frame = pd.DataFrame([chosen[key] for key in keys], index, dtype=float)
        return frame[sorted(frame.columns, key=lambda name: name != "h")]

    def _by_row(self, values: Array) -> pd.Series:
        return pd.Series(values, self.model.index, copy=True)

    def _by_parameter(self, values: Array) -> pd.Series:
        return pd.Series(values, self.model.exog_names, float, copy=True)
