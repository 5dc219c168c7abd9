"""The statistics of a fit, under statsmodels' names: coefficients, sums of squares and criteria."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.data.specification import Specification
from addsmooth.inference import coefficients
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.effects import structure
from addsmooth.inference.uncertainty import critical_value, two_sided
from addsmooth.projection.points import Array
from addsmooth.runtime import single_threaded_blas

WIDEST = 5  # ranges of the covariate: a selected bandwidth beyond that shows as infinite


@dataclass(frozen=True, eq=False, repr=False)
class FitStatistics:
    """Tables are made afresh on each access, so that changing one changes no result."""

    model: Specification
    analysis: Analysis

    @property
    def cov_type(self) -> str:
        return self.analysis.choice.name

    @property
    def nobs(self) -> int:
        return self.analysis.rows

    @property
    def converged(self) -> bool:
        return self.analysis.fit.status == "converged"

    @property
    def fittedvalues(self) -> pd.Series:
        return self._by_row("fittedvalues", lambda: self._mean)

    @property
    def resid(self) -> pd.Series:
        """The response less its fitted value."""
        return self._by_row("resid", lambda: self.analysis.response.y - self._mean)

    @property
    def resid_pearson(self) -> pd.Series:
        """Residuals over their sd under the model; for a family, at scale 1, as in statsmodels."""
        analysis, fit = self.analysis, self.analysis.fit

        def values() -> Array:
            if fit.family.of_mean and not fit.family.least_squares:
                own = fit.family.given(analysis.other_predictors)
                return own.residuals(analysis.response.y, self._mean, analysis.response.weights)
            return fit.residuals * np.sqrt(fit.errors.weights / max(analysis.variance, 1e-300))

        return self._by_row("resid_pearson", values)

    @property
    @single_threaded_blas
    def hat_matrix_diag(self) -> Array:
        smoother = self.analysis.fit.smoother
        return self._by_row("hat_matrix_diag", lambda: smoother.leverage).to_numpy(copy=True)

    @property
    def hat_matrix_trace(self) -> float:
        return self.analysis.edf

    @property
    def edf(self) -> pd.Series:
        """Effective degrees of freedom by term. They sum to the trace of the hat matrix."""
        return pd.Series(self.analysis.edf_by_term, name="edf")

    @property
    def tuning(self) -> pd.DataFrame:
        """What was given or selected, for each smooth term and covariate, in data units."""
        return self._tuning.copy()

    @property
    def df_model(self) -> float:
        """The df less one for the constant, which a GLM's always counts, as in statsmodels."""
        family = self.analysis.fit.family
        linked = family.of_mean and not family.least_squares
        return self.hat_matrix_trace - (self.analysis.has_constant or linked)

    @property
    def df_resid(self) -> float:
        return self.analysis.rows - self.hat_matrix_trace

    @property
    def scale(self) -> float:
        """The error variance at weight 1, or a family's dispersion."""
        return self.analysis.scale

    @property
    def family_params(self) -> dict[str, float]:
        """The family's own parameters, given or estimated."""
        return self.analysis.fit.family.params

    @property
    def rho(self) -> float:
        """The correlation of errors one step apart, or 0."""
        selection = self.analysis.fit.selection
        return selection.rho if selection else 0.0

    @property
    def nugget(self) -> float:
        """The share of the serial errors' variance that is independent from row to row, or 0."""
        selection = self.analysis.fit.selection
        return selection.nugget if selection else 0.0

    @property
    def variance_components(self) -> pd.DataFrame:
        """The `sd` of each random part, and of the residual."""
        return structure.variance_components(self.analysis)

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """A table of the groups' intercepts and slopes, for each re() term."""
        return structure.random_effects(self.analysis)

    @property
    def deviance(self) -> float:
        return self.analysis.statistics.deviance

    @property
    def null_deviance(self) -> float:
        return self.analysis.statistics.null_deviance

    @property
    def rsquared(self) -> float:
        """The share of the deviance that is explained."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance > 0 else 1.0

    @property
    def rsquared_adj(self) -> float:
        total_df = self.nobs - self.analysis.has_constant
        return 1 - (1 - self.rsquared) * total_df / self.analysis.room

    @property
    def llf(self) -> float:
        """The log-likelihood, given any random effects."""
        return self.analysis.loglike

    @property
    def aic(self) -> float:
        return -2 * self.llf + 2 * self._parameter_count

    @property
    def aicc(self) -> float:
        count = self._parameter_count
        room = self.nobs - count - 1
        return self.aic + 2 * count * (count + 1) / room if room > 0 else np.inf

    @property
    def bic(self) -> float:
        return -2 * self.llf + float(np.log(self.nobs)) * self._parameter_count

    @property
    def gcv(self) -> float:
        return self.nobs * self.deviance / max(self.nobs - self.hat_matrix_trace, 1e-8) ** 2

    @property
    def use_t(self) -> bool:
        """Whether the coefficients have t distributions, and not normal ones."""
        finite = np.isfinite([self.analysis.degrees.usual, *self.analysis.coefficients.dfs])
        return bool(finite.any())

    @property
    @single_threaded_blas
    def df_params(self) -> pd.Series:
        """Each coefficient's df: Satterthwaite's beside re() or clusters; inf for the normal."""
        return self._by_parameter(self.analysis.coefficients.dfs)

    @property
    @single_threaded_blas
    def params(self) -> pd.Series:
        """The intercept and the linear coefficients. Smooth terms are centred over the data."""
        return self._by_parameter(self.analysis.coefficients.values)

    @single_threaded_blas
    def cov_params(self) -> pd.DataFrame:
        names = self.model.exog_names
        return pd.DataFrame(self.analysis.coefficients.covariance(), names, names)

    @property
    @single_threaded_blas
    def bse(self) -> pd.Series:
        return self._by_parameter(self.analysis.coefficients.errors)

    @property
    def tvalues(self) -> pd.Series:
        return self._by_parameter(two_sided(self.params.to_numpy(), self.bse.to_numpy(), np.inf)[0])

    @property
    def pvalues(self) -> pd.Series:
        df = self.df_params.to_numpy()
        return self._by_parameter(two_sided(self.params.to_numpy(), self.bse.to_numpy(), df)[1])

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        reach = critical_value(alpha, self.df_params.to_numpy()) * self.bse
        return pd.DataFrame({0: self.params - reach, 1: self.params + reach})

    def f_test(self, r_matrix: Any) -> Any:
        """Test hypotheses about `params`: text such as "a = b, c = 0", a matrix, or (R, q)."""
        clusters = self.analysis.cluster_count
        df = float(clusters - 1) if clusters else self.df_resid
        return coefficients.f_test(r_matrix, self.params, self.analysis.coefficients, df)

    def wald_test_terms(self) -> Any:
        """A joint test for each linear term, such as all the levels of a factor."""
        return coefficients.test_terms(self.analysis.coefficients)

    @property
    def _parameter_count(self) -> float:
        """The effective df, and what the family, the noise model and serial errors estimate."""
        fit = self.analysis.fit
        if not fit.family.of_mean:
            return self.hat_matrix_trace
        others = fit.selection.other_df if fit.selection else 0.0
        return self.hat_matrix_trace + fit.family.estimated + others + bool(self.rho)

    @cached_property
    @single_threaded_blas
    def _mean(self) -> Array:
        fit = self.analysis.fit
        return fit.family.mean(fit.predictor + self.analysis.response.offset)

    @cached_property
    @single_threaded_blas
    def _tuning(self) -> pd.DataFrame:
        fit = self.analysis.fit
        chosen = fit.estimator.chosen(fit.problem, fit.tuning)
        order = [term.label for term in fit.problem.terms.smooth]
        keys = sorted(chosen, key=lambda key: order.index(key[0]))
        index = pd.MultiIndex.from_tuples(keys, names=["term", "covariate"])
        frame = pd.DataFrame([chosen[key] for key in keys], index, dtype=float)
        # A kernel that is far wider than the data is flat over them.
        for (label, name), row in frame.filter(regex="(^|_)h$").iterrows():
            term = fit.problem.terms.smooth[order.index(label)]
            if name in term.covariates and term.kind != "si" and not (term.h or term.local_h):
                span = np.ptp(self.analysis.support.ranges[label][term.covariates.index(name)])
                frame.loc[(label, name), row.index[row > WIDEST * span]] = np.inf
        return frame[sorted(frame.columns, key=lambda name: name != "h")]

    def _by_row(self, name: str, values: Callable[[], Array]) -> pd.Series:
        analysis = self.analysis.with_rows
        if analysis.partitions is not None:
            from addsmooth.partitions.predictions import lazy_values  # Dask is an optional extra

            return lazy_values(analysis, name)  # type: ignore[no-any-return]
        return pd.Series(values(), self.model.observations.index, copy=True)

    def _by_parameter(self, values: Array) -> pd.Series:
        return pd.Series(values, self.model.exog_names, float, copy=True)
