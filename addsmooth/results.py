"""What a fit returns: its statistics, predictions, effects, tests and reports."""

from __future__ import annotations

from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addsmooth.errors import ExtrapolationWarning, SmoothError, check_choice, warn
from addsmooth.fit_statistics import FitStatistics
from addsmooth.formula import table
from addsmooth.inference import slopes
from addsmooth.inference.lookup import column_effect, find_effect, find_effects
from addsmooth.inference.prediction import Prediction, Rows
from addsmooth.inference.score_test import TestResult
from addsmooth.inference.significance import significance
from addsmooth.inference.support import Support
from addsmooth.projection.points import Array
from addsmooth.runtime import public_calls
from addsmooth.terms import INTERCEPT

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from addsmooth.reporting.summary import Summary


@public_calls
@dataclass(frozen=True, eq=False, repr=False)
class SmoothResults(FitStatistics):
    """A fitted model. It is immutable, and independent of the table it came from.

    Wherever a call takes `new`, that is a table with the formula's covariates; by default, the rows
    of the fit. Reporting modules are imported on first use, as matplotlib is slow to load.
    """

    def predict(self, new: Any = None, *, offset: Any = None, which: str = "mean") -> pd.Series:
        """The mean (or with which="linear", the predictor) for each row; NaN if input is missing.

        Examples
        --------
        >>> import addsmooth as asm
        >>> line = pd.DataFrame({"x": range(20), "y": range(0, 40, 2)})
        >>> asm.smooth("y ~ s(x)", line).fit().predict({"x": [2.5, None]}).round(6).tolist()
        [5.0, nan]
        """
        check_choice("value of which", which, ("mean", "linear"))
        rows = self._rows(new, offset)
        eta = self._predictor(rows)
        return pd.Series(
            rows.expand(self.model.response.mean(eta) if which == "mean" else eta), rows.index
        )

    def get_prediction(
        self, new: Any = None, *, offset: Any = None, weights: Any = None
    ) -> Prediction:
        """Predictions with standard errors and intervals: see `summary_frame` of the result.

        `weights` are those of the new observations, for their intervals. By default they come
        from the column that weighted the fit, if `new` has it, and otherwise are the mean weight.
        """
        rows, response = self._rows(new, offset), self.model.response
        eta, uncertainty = self._predictor(rows), self.analysis.uncertainty
        se = np.sqrt(uncertainty.variances(rows.points))
        noise = self.scale / self._new_weights(new, weights) if response.loss == "squared" else None
        return Prediction(
            rows.index, rows.expand(eta), rows.expand(se), noise, uncertainty.curve_df, response
        )

    def predict_terms(self, new: Any = None, *, offset: Any = None) -> pd.DataFrame:
        """A centred column for each term, and `Intercept`. Rows sum to the linear predictor."""
        rows, effects = self._rows(new, offset), self.analysis.effects
        level = self.analysis.fit.shift + sum(
            effects.estimate(effects.mean_row(t))[0] for t in self.model.design.terms
        )
        columns = {INTERCEPT: np.full(len(rows.points), level)}
        for term in self.model.design.terms:
            if term.label != INTERCEPT:
                columns[term.label] = effects.term_values(term, rows.points)
        return rows.frame(columns | ({"(offset)": rows.offset} if rows.offset.any() else {}))

    def partial_effect(
        self,
        name: str | int,
        at: Any = None,
        reference: Any = None,
        derivative: bool = False,
        simultaneous: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """One covariate's effect on the linear predictor, with `se`, `lower` and `upper`.

        Parameters
        ----------
        name : covariate, term label or position
            A covariate of a multivariate term is averaged over the term's others. A column that
            is transformed, or in several terms, has the effect of them all, in its own units.
        at : values of the covariate, optional
        reference : a value, optional
            Give the contrast to this value. By default the effect is centred over the data.
        derivative : bool
        simultaneous : bool
            Make the band cover the whole curve at once.

        Examples
        --------
        >>> import addsmooth as asm
        >>> result = asm.smooth("Ozone ~ s(Wind) + s(Temp)", asm.datasets.load("airquality")).fit()
        >>> list(result.partial_effect("Temp", at=[90], reference=70))
        ['Temp', 'effect', 'se', 'lower', 'upper']
        """
        design = self.model.design
        effect = column_effect(design, name) or find_effect(design, name)
        return self.analysis.partial.table(effect, at, reference, derivative, simultaneous, alpha)

    def derivatives(
        self, new: Any = None, *, offset: Any = None, which: str = "mean"
    ) -> pd.DataFrame:
        """The slope of `predict` in each smooth argument, per unit as written (time: per day)."""
        check_choice("value of which", which, ("mean", "linear"))
        rows, response = self._rows(new, offset), self.model.response
        found = slopes.slopes(self.analysis.fit, self.model.design, rows)
        if which == "mean" and response.loss == "link":
            factor = response.mean_slopes(self.analysis.predictor(rows))[0]
            found = {name: factor * slope for name, slope in found.items()}
        return rows.frame(found)

    def get_margeff(self, at: Any = "overall") -> slopes.MarginalEffects:
        """Average `derivatives`, with standard errors.

        `at` is "overall" (the rows of the fit), "mean" or "median" (numeric columns held there,
        factors as they are), or a table of rows.
        """
        design = self.model.design
        if not slopes.smooth_arguments(design):
            raise SmoothError("The model has no smooth term. Its slopes are in params.")
        rows, weights = self._rows(None), self.model.response.weights
        if not isinstance(at, str):
            rows = self._rows(at)
            weights = np.ones(len(rows.points))
        elif at != "overall":
            check_choice("value of at", at, ("overall", "mean", "median"))
            columns = design.held_at(at)
            rows = replace(rows, columns=columns, points=design.encode(columns, self.nobs))
        if not len(weights):
            raise SmoothError("`at` has no complete row.")
        return slopes.MarginalEffects.of(
            self.analysis.uncertainty, design, self.model.response, rows, weights
        )

    def local_additivity(self, new: Any = None) -> pd.DataFrame:
        """Where the multivariate term is additive.

        `eta` is the local window's half-width on covariates scaled to [-1, 1]: 2 where the fit is
        globally additive, less where it is additive only nearby. `W2` is the weight of the local
        additive fit in (2.11). `nonadditive` is the fit less its additive part.
        """
        rows, term = self._rows(new, needs_offset=False), self.analysis.fit.problem.multivariate
        if term is None:
            count = len(rows.points)
            return rows.frame(
                {"eta": np.full(count, 2.0), "W2": np.ones(count), "nonadditive": np.zeros(count)}
            )
        return rows.frame(self.analysis.additivity(rows.points.terms[term.label]))

    def test_additivity(
        self, x: str | None = None, y: str | None = None, *, seed: int | None = 0
    ) -> TestResult:
        """Test that the smooth covariates act additively, or that one pair does not interact.

        Examples
        --------
        >>> import addsmooth as asm
        >>> result = asm.smooth("Ozone ~ lla(Wind, Temp)", asm.datasets.load("airquality")).fit()
        >>> result.test_additivity("Wind", "Temp").null
        'Wind and Temp do not interact'
        """
        if (x is None) != (y is None):
            raise SmoothError("Name two covariates to test their interaction, or none to test all.")
        if x is None or y is None:
            return self.analysis.hypotheses(seed).additivity()
        return self.analysis.hypotheses(seed).pair(
            *(find_effect(self.model.design, name).name for name in (x, y))
        )

    def test_linearity(self, name: str | int, *, seed: int | None = 0) -> TestResult:
        """Test that a smooth covariate, or all of a term's, enters as a straight line."""
        effects = find_effects(self.model.design, name)
        if effects[0].term.linear:
            raise SmoothError(
                f"{name} is a linear term. Write it as s({name}) to test its linearity."
            )
        return self.analysis.hypotheses(seed).linearity(
            list({effect.name: None for effect in effects})
        )

    def test_significance(self, name: str | int, *, seed: int | None = 0) -> TestResult:
        """Test that a covariate, or a whole term, has no effect."""
        return significance(self.analysis, name, seed)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The model, its linear terms and its smooth terms, as text, HTML or LaTeX."""
        from addsmooth.reporting.summary import summarise

        return summarise(self, alpha)

    def plot_partial(
        self,
        name: str | int | None = None,
        plot_se: bool = True,
        cpr: bool = False,
        derivative: bool = False,
        ax: Axes | None = None,
        simultaneous: bool = False,
    ) -> Figure:
        """Draw all smooth effects, or those of one name, with a band and a rug.

        `cpr` adds partial residuals.
        """
        from addsmooth.reporting.partial_plots import plot_partial

        return plot_partial(self, name, plot_se, cpr, derivative, ax, simultaneous)

    def plot_surface(
        self,
        x: str,
        y: str,
        at: dict[str, Any] | None = None,
        kind: str = "contour",
        ax: Axes | None = None,
    ) -> Figure:
        """Draw the prediction over two smooth covariates, as "contour" or "3d", near the data.

        Other columns are held `at` given values, or else at their medians and commonest levels.
        """
        from addsmooth.reporting.maps import plot_surface

        return plot_surface(self, x, y, at or {}, kind, ax)

    def plot_additivity(self, x: str, y: str) -> Figure:
        """Map `local_additivity` over two covariates, averaged over the term's others."""
        from addsmooth.reporting.maps import plot_additivity

        return plot_additivity(self, x, y)

    def plot_diagnostics(self) -> Figure:
        """Residuals against fitted values, their quantiles, their size, and leverage."""
        from addsmooth.reporting.diagnostics import plot_diagnostics

        return plot_diagnostics(self)

    def report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page: summary, effects, additivity map and diagnostics."""
        from addsmooth.reporting.report import write_report

        write_report(self, path)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the formula, the columns used and the tuning, for `addsmooth.load`."""
        from addsmooth.storage import save

        save(self, path)

    def __reduce__(self) -> tuple[Any, ...]:
        from addsmooth.storage import pack, unpack

        return unpack, pack(self)

    def __repr__(self) -> str:
        edf = self.hat_matrix_trace
        return f"<SmoothResults {self.model.formula!r}: {self.nobs} rows, edf {edf:.2f}>"

    def _rows(self, new: Any, offset: Any = None, needs_offset: bool = True) -> Rows:
        model = self.model
        if new is None:
            shift = model.response.offset
            if offset is not None:
                shift = table.row_numbers(pd.DataFrame(index=model.index), "offset", offset, 0)
            complete = np.ones(self.nobs, bool)
            return Rows(model.index, complete, model.design.columns, model.design.points, shift)
        if offset is None and needs_offset and model.response.offset.any():
            offset = model.named.get("offset")
            if offset is None:
                warn("The fit had an offset array, but none is given for the new rows: 0 is used.")
        rows = Rows.of(model.design, new, offset)
        if remote := Support(self.analysis.fit.problem).remote(rows.points):
            count = np.any(list(remote.values()), axis=0).sum()
            warn(
                f"{count} of the new rows lie outside the data or far from every row (in "
                f"{'; '.join(remote)}). The fit is extended to them, and is less sure there.",
                ExtrapolationWarning,
            )
        return rows

    def _predictor(self, rows: Rows) -> Array:
        eta = self.analysis.predictor(rows)
        if not self.model.response.allows(eta):
            warn(
                f"Some predictions are outside the range of the {self.model.response.description} "
                "model. A log or logit link keeps them inside.",
                ExtrapolationWarning,
            )
        return eta

    def _new_weights(self, new: Any, weights: Any) -> Array:
        """Relative to the fit's mean weight."""
        response, name = self.model.response, self.model.named.get("weights")
        if new is None and weights is None:
            return response.weights
        frame = pd.DataFrame(index=self.model.index) if new is None else table.as_frame(new)
        if weights is None and name in frame.columns:
            weights = name
        elif isinstance(weights, int | float):
            weights = np.full(len(frame), weights)
        return np.maximum(table.row_weights(frame, weights, response.unit) / response.unit, 1e-200)
