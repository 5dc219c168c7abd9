"""The model: a formula and its rows, checked and ready to fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.errors import ConvergenceWarning, SeparationWarning, SmoothError, check_choice, warn
from addsmooth.estimators.criteria import Criterion
from addsmooth.estimators.dependence import Selector, distinct_rows
from addsmooth.estimators.dispatch import Options, estimator_for
from addsmooth.estimators.problem import Estimator, Problem
from addsmooth.estimators.response import Response
from addsmooth.formula import table
from addsmooth.formula.checks import check_design
from addsmooth.formula.design import Design
from addsmooth.formula.parse import check_names, parse
from addsmooth.formula.scope import callers_scope, captured, outside_columns, term_options
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.uncertainty import COV_TYPES
from addsmooth.projection import Sample
from addsmooth.projection.points import Array
from addsmooth.responses import response_for
from addsmooth.results import SmoothResults
from addsmooth.runtime import progress_bar, single_threaded_blas


@dataclass(frozen=True, eq=False, repr=False)
class SmoothModel:
    """A regression with smooth terms. Make one with `smooth` or `from_formula`."""

    formula: str
    design: Design
    response: Response
    index: pd.Index  # of the rows used
    named: Mapping[str, str]  # the columns that gave the "weights" and the "offset", if any did
    # The caller's table and the rows used from it. They serve only to look up cluster groups.
    source: tuple[pd.DataFrame, Array] | None = None
    missing: str = "drop"

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        weights: Any = None,
        family: Any = None,
        offset: Any = None,
        quantile: float | None = None,
        missing: str = "drop",
        context: int | Mapping[str, Any] = 0,
    ) -> SmoothModel:
        """Set up a model from a formula and a table.

        Parameters
        ----------
        formula : str
            Such as ``"y ~ lla(x1, x2) + s(x3) + C(g)"``.
        data : pandas, polars or pyarrow table
        weights : column name or array, optional
            Precision weights; 0 drops a row. For the binomial and Poisson families, whose scale
            is known, they count trials or exposure.
        family : statsmodels family or its name, optional
            Gaussian, binomial, Poisson or Gamma, with any link.
        offset : column name or array, optional
            Added to the linear predictor.
        quantile : float, optional
            Model this quantile instead of the mean.
        missing : {"drop", "raise"}
        context : int or mapping
            Where the formula finds functions and variables: so many frames above the caller.

        Examples
        --------
        >>> import addsmooth as asm
        >>> air = asm.datasets.load("airquality")
        >>> asm.smooth("Ozone ~ lla(Solar.R, Wind, Temp)", air).fit().nobs
        111
        """
        if not isinstance(formula, str):
            raise SmoothError(f"The formula must be a string, not {type(formula).__name__}.")
        check_choice("value of missing", missing, ("drop", "raise"))
        scope = callers_scope(context)
        frame = table.as_frame(data)
        named = {k: v for k, v in (("weights", weights), ("offset", offset)) if isinstance(v, str)}
        dot = [name for name in frame.columns if name not in named.values()]
        outside = outside_columns(formula, frame, scope)
        parsed = parse(formula, [*frame.columns, *outside], dot)
        check_names(parsed, scope)

        used = parsed.columns([parsed.response, *parsed.predictors])
        columns = {name: table.row_values(frame, outside.get(name, name), name) for name in used}
        w = table.row_weights(frame, weights)
        shift = table.row_numbers(frame, "offset", offset, default=0)
        per_row = {**columns, "the weights": pd.Series(w), "the offset": pd.Series(shift)}
        keep = _usable(per_row, missing) & (w > 0)
        if not keep.any():
            raise SmoothError("No rows are left: all weights are 0.")

        columns = {name: table.subset(values, keep) for name, values in columns.items()}
        design = Design(parsed, columns, captured(parsed, scope), term_options(parsed, scope))
        check_design(design)
        response = response_for(
            design.response_name, design.y, w[keep], shift[keep], family, quantile
        )
        index = frame.index[keep].copy()
        return cls(formula, design, response, index, named, (frame, keep), missing)

    @single_threaded_blas
    def fit(
        self,
        *,
        method: str = "smooth_backfit",
        classic: bool = False,
        oracle_step: bool = False,
        criterion: str = "aicc",
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Any] | None = None,
        method_kwds: Mapping[str, Any] | None = None,
        progress: bool | None = None,
    ) -> SmoothResults:
        """Select what the formula leaves open, and fit.

        Parameters
        ----------
        method : str
            The estimator for s() terms: "smooth_backfit", "backfit", "marginal_integration",
            "hengartner_sperlich" or "two_step".
        classic : bool
            Fit s(), ladd(), lla() and nwa() as published, not blended.
        oracle_step : bool
            End with one local linear step for each component.
        criterion : {"aicc", "aic", "gcv", "cv"}
        cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"}
        cov_kwds : dict, optional
            ``{"groups": column name or array}``, for "cluster".
        method_kwds : dict, optional
            ``{"nuisance_degree": 0}`` for marginal integration; ``{"dirac": True}`` for
            Hengartner and Sperlich's estimator.
        progress : bool, optional
            By default a bar shows on long fits in a terminal or notebook.
        """
        options = Options(method, classic, oracle_step, criterion, dict(method_kwds or {}))
        model, groups = self._clustered(cov_type, cov_kwds or {})
        estimator = model.estimator(options)
        with progress_bar(progress) as tick:
            base = replace(model.problem(options), tick=tick)
            select = Selector(distinct_rows(base.sample, base.y), groups)
            fit = model.response.fit(estimator, base, select)
        if fit.status == "separated":
            warn(
                f"Perfect separation: some fitted means of {self.endog_names} are at the edge of "
                "their range, so some effects are infinite, or as large as the link allows. "
                "Remove or merge the terms at fault.",
                SeparationWarning,
            )
        elif fit.status == "unconverged":
            other = "another link" if model.response.loss == "link" else "a more central quantile"
            warn(f"Reweighting did not converge. Try fewer terms, or {other}.", ConvergenceWarning)
        analysis = Analysis(model.design, model.response, fit, cov_type, groups)
        return SmoothResults(replace(model, source=None), options, analysis)

    def estimator(self, options: Options) -> Estimator:
        return estimator_for(self.design.terms, options, self.response.loss, self.design.rows)

    def problem(self, options: Options) -> Problem:
        sample = Sample.of(self.design.points, self.response.weights)
        return Problem(self.design.terms, sample, self.response.y, Criterion(options.criterion))

    @property
    def endog(self) -> Array:
        return self.response.y.copy()

    @property
    def endog_names(self) -> str:
        return self.design.response_name

    @property
    def exog_names(self) -> list[str]:
        """The intercept and the linear columns."""
        return [name for term in self.design.terms if term.linear for name in term.covariates]

    def __repr__(self) -> str:
        return f"<SmoothModel {self.formula!r} on {self.design.rows} rows>"

    def _clustered(
        self, cov_type: str, cov_kwds: Mapping[str, Any]
    ) -> tuple[SmoothModel, Array | None]:
        """Each row's cluster, and the model without the rows that have none."""
        check_choice("cov_type", cov_type, COV_TYPES)
        for name in cov_kwds:
            check_choice(f"cov_kwds for {cov_type!r}", name, ["groups"] * (cov_type == "cluster"))
        if cov_type != "cluster":
            return self, None
        if (given := cov_kwds.get("groups")) is None:
            raise SmoothError("cov_type='cluster' needs cov_kwds={'groups': column name or array}.")
        rows_used = pd.DataFrame(self.design.columns).set_axis(self.index)
        frame, keep = self.source or (rows_used, np.ones(len(rows_used), bool))
        if np.shape(given) == (len(rows_used),) != (len(frame),):
            frame, keep = rows_used, np.ones(len(rows_used), bool)
        groups = table.subset(table.row_values(frame, given, "groups"), keep)
        known = _usable({"groups": groups}, self.missing)
        codes = pd.factorize(groups[known], sort=True)[0]
        if codes.max() < 1:
            raise SmoothError("Cluster groups must hold at least two clusters.")
        if known.all():
            return self, codes
        columns = {
            name: table.subset(values, known) for name, values in self.design.columns.items()
        }
        design = Design(self.design.parsed, columns, self.design.context, self.design.options)
        check_design(design)
        response = replace(self.response.take(known), y=design.y)
        return replace(self, design=design, response=response, index=self.index[known]), codes


smooth = SmoothModel.from_formula


def _usable(columns: Mapping[str, pd.Series], missing: str) -> Array:
    """One mask for all that belongs to a row."""
    rows = len(next(iter(columns.values())))
    complete = table.complete_rows(columns.values(), rows)
    if rows and complete.all():
        return complete
    counts = {name: int(values.isna().sum()) for name, values in columns.items()}
    listed = ", ".join(f"{name} ({count})" for name, count in counts.items() if count)
    if not complete.any():
        raise SmoothError(
            f"No rows are left. Missing values: {listed}." if rows else "The table has no rows."
        )
    if missing == "raise":
        raise SmoothError(f"Values are missing in {listed}. Fill them, or use missing='drop'.")
    return complete
