"""The model: a formula and its rows, checked and ready to fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.observations import Observations, Request, missing_counts, usable
from addsmooth.data.scope import callers_scope
from addsmooth.data.specification import Specification
from addsmooth.errors import SmoothError
from addsmooth.fitting.dispatch import Options
from addsmooth.inference.robust import CovarianceChoice
from addsmooth.pipeline import analyse
from addsmooth.results import SmoothResults
from addsmooth.runtime import progress_bar, single_threaded_blas
from addsmooth.search.budget import Budget
from addsmooth.storage import archive
from addsmooth.storage.record import Contents


@dataclass(frozen=True, eq=False, repr=False)
class SmoothModel(Specification):
    """A regression with smooth terms. Make one with `smooth` or `from_formula`."""

    partitioned: Any = None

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
        variance: str = "auto",
        serial: Any = "auto",
        predictors: Mapping[str, str] | None = None,
        missing: str = "drop",
        context: int | Mapping[str, Any] = 0,
    ) -> SmoothModel:
        """Set up a model from a formula and a table.

        Parameters
        ----------
        formula : str
            Such as ``"y ~ lla(x1, x2) + s(x3) + C(g) + re(subject)"``.
        data : pandas, polars, pyarrow or Dask table
        weights : column name or array, optional
            Precision weights; 0 drops a row. For the binomial they count trials, and for counts
            they repeat rows.
        family : name, statsmodels family or `Likelihood`, optional
            A name estimates the family's own parameter, and an instance fixes it.
        offset : column name or array, optional
            Added to the linear predictor.
        quantile : float, optional
            Model this quantile instead of the mean.
        variance : {"auto", "constant"} or formula
            The model of the noise's size, such as ``"~ s(age)"``.
        serial : "auto", False, a column name, or (time, unit)
            AR(1) errors in that time.
        predictors : dict, optional
            For a `Likelihood` with several predictors, the formulas of the further ones by name.
        missing : {"drop", "keep", "raise"}
            What a missing value does to its row. With "keep", as always inside ``lla(.)`` and
            ``s(.)``, a covariate's gaps have an effect of their own.
        context : int or mapping
            Where the formula finds functions and variables: so many frames above the caller.

        Examples
        --------
        >>> import addsmooth as asm
        >>> air = asm.datasets.load("airquality")
        >>> asm.smooth("Ozone ~ lla(Solar.R, Wind, Temp)", air).fit().nobs
        111
        """
        partitioned = table.is_partitioned(data)
        frame = table.as_frame(data._meta if partitioned else data)
        given = {"weights": weights, "offset": offset, "missing": missing, "variance": variance}
        scope, given["serial"] = callers_scope(context), serial
        request = Request.of(formula, frame, scope, family, quantile, predictors, **given)
        if partitioned:
            from addsmooth.partitions.fit import check_request  # Dask is an optional extra

            check_request(request)
            return cls(request, partitioned=data)
        columns, w, shift, keep = request.rows(frame)
        if not keep.any():
            raise no_rows(request, frame)
        index, dropped = frame.index[keep].copy(), int((~keep).sum())
        request = request.cleaned(columns, marked := table.categoricals(frame, request.used))
        columns = request.cleaning.completed(columns)[0]
        rows = Observations.of(request, columns, w, shift, index, dropped)
        return cls(request, rows.checked(marked), (frame, keep))

    @single_threaded_blas
    def fit(
        self,
        *,
        method: str = "smooth_backfit",
        classic: bool = False,
        oracle_step: bool = False,
        criterion: str | None = None,
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Any] | None = None,
        method_kwds: Mapping[str, Any] | None = None,
        budget: Budget | None = None,
        progress: bool | None = None,
    ) -> SmoothResults:
        """Select what the formula leaves open, and fit.

        Parameters
        ----------
        method : str
            The estimator for s() terms: "smooth_backfit", "backfit", "marginal_integration",
            "hengartner_sperlich" or "two_step".
        classic : bool
            Fit s(), ladd(), lla() and nwa() as published.
        oracle_step : bool
            End with one local linear step for each component.
        criterion : {"aicc", "aic", "gcv", "cv"}, optional
            By default REML for the default fit, and AICc for the published ones.
        cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}
        cov_kwds : dict, optional
            For "cluster", "groups": a column name or an array. For "HAC", any of "maxlags",
            "time", "groups" and "use_correction".
        method_kwds : dict, optional
            ``{"nuisance_degree": 0}`` for marginal integration; ``{"dirac": True}`` for
            Hengartner and Sperlich's estimator.
        budget : Budget, optional
            How many rows the steps that work on samples look at. It changes the cost alone.
        progress : bool, optional
            By default a bar shows on long fits in a terminal or notebook.
        """
        estimator = method, classic, oracle_step, criterion
        options = Options(*estimator, dict(method_kwds or {}), budget or Budget())
        keywords = CovarianceChoice.checked_keywords(cov_type, cov_kwds)
        if self.partitioned is not None:
            from addsmooth.partitions.fit import analyse_partitions

            given = self.request, self.partitioned
            with progress_bar(progress, "passes"):
                analysis = analyse_partitions(*given, options, cov_type, keywords)
            own = analysis.observations
            return SmoothResults(replace(self, request=own.request, rows=own), analysis)
        by_row = {name: keywords.pop(name) for name in [*keywords] if name in ("groups", "time")}
        rows, columns = self._with_columns(by_row)
        choice = CovarianceChoice.of(cov_type, rows, **columns, **keywords)
        with progress_bar(progress):
            analysis = analyse(rows, options, choice)
        source = self.source if rows is self.rows else None
        return SmoothResults(SmoothModel(self.request, rows, source), analysis)

    @classmethod
    def restored(cls, contents: Contents) -> SmoothResults:
        rows = contents.analysis.observations
        return SmoothResults(cls(rows.request, rows), contents.analysis)

    def __repr__(self) -> str:
        rows = f"{self.rows.design.rows} rows" if self.rows and self.partitioned is None else None
        return f"<SmoothModel {self.formula!r} on {rows or 'a Dask table'}>"

    def _with_columns(self, given: Mapping[str, Any]) -> tuple[Observations, dict[str, pd.Series]]:
        """Return the observations that have these columns or arrays too, and their values."""
        rows = self.observations
        found = {name: self.row_values(values, name) for name, values in given.items()}
        if not found or (known := usable(found, rows.request.missing)).all():
            return rows, found
        if not known.any():
            raise SmoothError(f"No rows are left. Missing values: {missing_counts(found)}.")
        rows = rows.take(known).checked(list(rows.design.columns))
        return rows, {name: table.subset(values, known) for name, values in found.items()}


smooth = SmoothModel.from_formula


@single_threaded_blas
def load(path: str | PathLike[str], functions: Mapping[str, Any] | None = None) -> SmoothResults:
    """Read what `SmoothResults.save` wrote.

    A file cannot run code of its choosing. If its formula calls functions of your own, pass them
    by name, as in ``load(path, functions={"f": f})``.
    """
    return SmoothModel.restored(archive.load(path, dict(functions or {})))


def no_rows(request: Request, frame: pd.DataFrame) -> SmoothError:
    if not len(frame):
        return SmoothError("The table has no rows.")
    given = {name: request.outside.get(name, name) for name in request.used}
    given |= {"the weights": request.weights, "the offset": request.offset}
    given = {name: own for name, own in given.items() if np.ndim(own) or isinstance(own, str)}
    columns = {name: table.row_values(frame, own, name) for name, own in given.items()}
    if listed := missing_counts(columns):
        return SmoothError(f"No rows are left. Missing values: {listed}.")
    return SmoothError("No rows are left: all weights are 0.")
