"""What a fit returns: its statistics, predictions, effects, tests and reports."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addsmooth import reporting, validation
from addsmooth.data import table
from addsmooth.errors import SmoothError, check_choice
from addsmooth.fit_statistics import FitStatistics
from addsmooth.inference import residuals
from addsmooth.inference.effects import importance, slopes, structure
from addsmooth.inference.effects.lookup import effect_named, find_effect, find_effects
from addsmooth.inference.effects.margins import MarginalEffects
from addsmooth.inference.effects.partial import Query
from addsmooth.inference.effects.planes import Plane
from addsmooth.inference.prediction import Prediction
from addsmooth.inference.predictor import Predictions
from addsmooth.inference.tests.bootstrap import TestResult
from addsmooth.inference.tests.significance import significance
from addsmooth.runtime import public_calls
from addsmooth.storage import archive
from addsmooth.storage.record import Contents

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from addsmooth.reporting.tables import Summary


@public_calls
@dataclass(frozen=True, eq=False, repr=False)
class SmoothResults(FitStatistics):
    """A fitted model. It is immutable, and independent of the table it came from.

    Wherever a call takes `new`, that is a table with the formula's covariates; by default, the rows
    of the fit.
    """

    def predict(
        self, new: Any = None, *, offset: Any = None, which: str = "mean", random: bool = True
    ) -> pd.Series:
        """The mean for each row; NaN if input is missing.

        `which` may also be "linear", for the predictor, or "sd", for the noise. With `random`
        False, and for a new group, the random effects are 0.

        Examples
        --------
        >>> import addsmooth as asm
        >>> line = pd.DataFrame({"x": range(20), "y": range(0, 40, 2)})
        >>> asm.smooth("y ~ s(x)", line).fit().predict({"x": [2.5, None]}).round(6).tolist()
        [5.0, nan]
        """
        check_choice("value of which", which, self._predicted)
        if table.is_partitioned(new):
            from addsmooth.partitions.predictions import lazy_predictions

            return lazy_predictions(self.analysis, new, offset, which, random)  # type: ignore[no-any-return]
        return self._predictions.values(new, offset, which, random)

    def get_prediction(
        self,
        new: Any = None,
        *,
        offset: Any = None,
        weights: Any = None,
        which: str = "mean",
        random: bool = True,
    ) -> Prediction:
        """`predict` with standard errors and intervals: see `summary_frame` of the result.

        `weights` are those of the new observations, for their intervals. By default they come
        from the column that weighted the fit, if `new` has it, and otherwise are the mean weight.
        """
        check_choice("value of which", which, self._predicted)
        return self._predictions.with_intervals(new, offset, weights, which, random)

    def predict_terms(self, new: Any = None, *, offset: Any = None) -> pd.DataFrame:
        """A centred column for each term, and `Intercept`. Rows sum to the linear predictor."""
        return self._predictions.terms(new, offset)

    def sample(
        self,
        new: Any = None,
        draws: int = 1000,
        seed: int | None = 0,
        *,
        offset: Any = None,
        random: bool = True,
    ) -> pd.DataFrame:
        """Draws of the mean, a column each: any quantity derived from them has their spread.

        Examples
        --------
        >>> import addsmooth as asm
        >>> result = asm.smooth("Ozone ~ s(Temp)", asm.datasets.load("airquality")).fit()
        >>> cool, hot = result.sample({"Temp": [70, 90]}).to_numpy()
        >>> bool(np.quantile(hot / cool, 0.025) > 2)
        True
        """
        return self._predictions.draws(new, offset, random, draws, seed)

    def partial_effect(
        self,
        name: str | int,
        at: Any = None,
        reference: Any = None,
        derivative: bool = False,
        simultaneous: bool = False,
        alpha: float = 0.05,
        *,
        which: str = "linear",
        by: str | Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """One covariate's effect, with `se`, `lower` and `upper`.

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
        which : {"linear", "mean"}
            "mean" gives the response's mean, averaged over the rows, and not centred.
        by : column, or {column: values}, optional
            Give a curve at each of several values of another column, its shift included.

        Examples
        --------
        >>> import addsmooth as asm
        >>> result = asm.smooth("Ozone ~ s(Wind) + s(Temp)", asm.datasets.load("airquality")).fit()
        >>> list(result.partial_effect("Temp", at=[90], reference=70))
        ['Temp', 'effect', 'se', 'lower', 'upper']
        """
        analysis = self.analysis.with_rows
        query = Query(at, reference, derivative, simultaneous, alpha, which)
        return analysis.partial.table(effect_named(analysis.observations, name), query, by)

    def difference(
        self,
        name: str | int,
        by: str,
        levels: Any = None,
        at: Any = None,
        which: str = "linear",
        simultaneous: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Tabulate level a of `by` less level b along a covariate, for `levels` (a, b).

        Examples
        --------
        >>> import addsmooth as asm
        >>> air = asm.datasets.load("airquality")
        >>> result = asm.smooth("Ozone ~ lla(Temp, C(Month))", air).fit()
        >>> list(result.difference("Temp", "Month", levels=(8, 9), at=[80]))
        ['Temp', 'effect', 'se', 'lower', 'upper']
        """
        analysis = self.analysis.with_rows
        query = Query(at, None, False, simultaneous, alpha, which)
        return analysis.partial.difference(
            effect_named(analysis.observations, name), by, levels, query
        )

    def derivatives(
        self, new: Any = None, *, offset: Any = None, which: str = "mean"
    ) -> pd.DataFrame:
        """The slope of `predict` in each smooth argument, per unit as written (time: per day)."""
        check_choice("value of which", which, ("mean", "linear"))
        rows = self._predictions.rows(new, offset)
        analysis = self.analysis.with_rows
        fit, design = analysis.fit, analysis.design
        linked = which == "mean" and fit.family.link
        factor = fit.family.mean_slopes(analysis.predictor(rows))[0] if linked else 1
        names = slopes.smooth_arguments(design)
        stencils = (
            (name, slopes.stencil(fit, analysis.observations, rows, name)) for name in names
        )
        return rows.frame({name: factor * slopes.slope(fit, *own) for name, own in stencils})

    def get_margeff(self, at: Any = "overall", *, dummy: bool = False) -> MarginalEffects:
        """Effects on the mean, with standard errors: slopes, and contrasts for factors.

        `at` is "overall" (the average over the rows of the fit), "mean" or "median" (one row
        with every column there), or a table of rows to average over. With `dummy`, a 0/1 column
        gets its contrast in place of a slope.
        """
        rows = at if isinstance(at, str) else self._predictions.rows(at, None)
        return MarginalEffects.of(self.analysis.with_rows, rows, dummy)

    def interactions(self) -> pd.DataFrame:
        """The sets of covariates that interact, with their `edf` and `share` of the fit."""
        return structure.interactions(self.analysis.with_rows)

    def importance(self) -> pd.DataFrame:
        """Say how much each column matters, the largest first.

        `total` is the share of the linear predictor's variance that is lost without the column,
        and `main` the part of that which needs no interaction. `edf` is the df spent on it, and
        `pvalue` tests that it has no effect. A column's missing values count with it.

        Examples
        --------
        >>> import addsmooth as asm
        >>> air = asm.datasets.load("airquality")
        >>> list(asm.smooth("Ozone ~ lla(.)", air).fit().importance().index[:2])
        ['Temp', 'Wind']
        """
        return importance.importance(self.analysis.with_rows)

    def cross_validate(
        self, folds: int = 5, groups: Any = None, seed: int | None = 0
    ) -> pd.DataFrame:
        """Fit everything again without each fold of the rows, and score the fit on that fold.

        Parameters
        ----------
        folds : int
        groups : column name or array, optional
            Rows that stay together. By default those are the fit's clusters, or else its coarsest
            random groups; and a series is cut in time, and predicted from its past.
        seed : int, optional

        Returns
        -------
        DataFrame
            For each fold its `rows`, `rmse`, `mae`, mean `deviance`, and the share of the deviance
            that is `explained`, beside a constant fitted to the other rows.
        """
        analysis = self.analysis.with_rows
        units = None if groups is None else self.model.row_values(groups, "groups")
        return validation.cross_validate(analysis, folds, units, seed)

    def concurvity(self) -> pd.DataFrame:
        """Say how far the others can mimic each term, from 0 to 1: `observed`, and at `worst`."""
        return structure.concurvity(self.analysis.with_rows)

    def local_additivity(self, new: Any = None, term: str | None = None) -> pd.DataFrame:
        """Where a multivariate term is additive. With several, name the `term`.

        `eta` is the local window's half-width on covariates scaled to [-1, 1]: 2 where the fit is
        globally additive, less where it is additive only nearby. `W2` is the share of the local
        additive fit, as in (2.11). `nonadditive` is the fit less its additive part.
        """
        analysis = self.analysis.with_rows
        rows = self._predictions.rows(new, None, offsets=False, random=False)
        terms = analysis.design.terms.multivariate
        if term is not None:
            terms = [own for own in terms if own == find_effects(analysis.design, term)[0].term]
        if len(terms) > 1:
            raise SmoothError(f"Name the term, as in term={terms[0].label!r}: there are several.")
        if not terms:
            ones = np.ones(len(rows.points))
            return rows.frame({"eta": 2 * ones, "W2": ones, "nonadditive": 0 * ones})
        return rows.frame(analysis.additivity(terms[0], rows.points.terms[terms[0].label]))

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
        names = (find_effect(self.analysis.design, name).name for name in (x, y))
        return self.analysis.hypotheses(seed).pair(*names)

    def test_linearity(self, name: str | int, *, seed: int | None = 0) -> TestResult:
        """Test that a smooth covariate, or all of a term's, enters as a straight line."""
        effects = find_effects(self.analysis.design, name)
        if effects[0].term.linear:
            raise SmoothError(f"{name} is a linear term. Write s({name}) to test its linearity.")
        return self.analysis.hypotheses(seed).linearity(list({e.name: None for e in effects}))

    def test_significance(self, name: str | int, *, seed: int | None = 0) -> TestResult:
        """Test that a covariate, or a whole term, has no effect."""
        return significance(self.analysis.with_rows, name, seed)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The model, its linear terms and its smooth terms, as text, HTML or LaTeX."""

        return reporting.summary.summarise(self, alpha)

    def plot_partial(
        self,
        name: str | int | None = None,
        plot_se: bool = True,
        cpr: bool = False,
        derivative: bool = False,
        ax: Axes | None = None,
        simultaneous: bool = False,
        *,
        which: str = "linear",
        by: str | Mapping[str, Any] | None = None,
    ) -> Figure:
        """Draw `partial_effect` for the smooth covariates, or for one name, with a band and a rug.

        Of more than 12 covariates in an `lla`, it draws those that matter most.
        `cpr` adds partial residuals. Curves for the levels of a factor include the levels' shifts.
        """

        query = Query(derivative=derivative, simultaneous=simultaneous, which=which)
        analysis = self.analysis.with_rows
        return reporting.partial_plots.plot_partial(analysis, name, query, by, plot_se, cpr, ax)

    def plot_difference(
        self,
        name: str | int,
        by: str,
        levels: Any = None,
        which: str = "linear",
        simultaneous: bool = False,
        ax: Axes | None = None,
        at: Any = None,
    ) -> Figure:
        """Draw `difference`, and mark where its band leaves out zero."""

        frame = self.difference(name, by, levels, at, which, simultaneous)
        return reporting.partial_plots.plot_difference(self.analysis, frame, by, levels, which, ax)

    def surface(self, x: str, y: str, at: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Predict on a grid over two covariates, with `se`, and whether a point is `near` rows.

        Other columns are held `at` given values, or else at their medians and commonest levels.
        """

        return Plane.of(self.analysis.with_rows, x, y).predictions(at or {})[0]

    def diagnostics(self) -> pd.DataFrame:
        """Tabulate each row's `fitted` value, standard normal `residual` and `leverage`."""

        return residuals.diagnostics(self.analysis.with_rows)

    def plot_surface(
        self,
        x: str,
        y: str,
        at: dict[str, Any] | None = None,
        kind: str = "contour",
        ax: Axes | None = None,
        se: bool = False,
    ) -> Figure:
        """Draw `surface` near the data, as "contour" or "3d". With `se`, its standard error too."""

        return reporting.maps.plot_surface(self.analysis.with_rows, x, y, at or {}, kind, ax, se)

    def plot_additivity(self, x: str, y: str) -> Figure:
        """Map `local_additivity` over two covariates, averaged over the term's others."""

        return reporting.maps.plot_additivity(self.analysis.with_rows, x, y)

    def plot_importance(self, ax: Axes | None = None) -> Figure:
        """Draw the `total` and `main` shares of `importance`, for the columns that matter most."""
        return reporting.importance.plot_importance(self.analysis.with_rows, ax)

    def plot_interactions(self, ax: Axes | None = None) -> Figure:
        """Draw `interactions`: which covariates act together, and how strongly."""

        return reporting.interactions.plot_interactions(self.analysis.with_rows, ax)

    def plot_diagnostics(self) -> Figure:
        """Draw `diagnostics`, with the autocorrelation of a series, and the random effects."""

        return reporting.diagnostics.plot_diagnostics(self.analysis.with_rows)

    def report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page: summary, effects, surfaces and diagnostics."""

        reporting.report.write_report(self.analysis.with_rows, self.summary(), path)

    def save(self, path: str | PathLike[str], data: bool = True) -> None:
        """Write the fit for `addsmooth.load`. Without `data`, the file holds no rows."""
        rows = data and not self.analysis.sampled and self.analysis.design.rows > 0
        if not rows:
            self.summary()  # its tests need the rows, so the file keeps their outcome
        archive.save(Contents(self.analysis, rows), path)

    def __reduce__(self) -> tuple[Any, ...]:
        contents = Contents(self.analysis, self.analysis.design.rows > 0)
        return type(self.model).restored, (archive.Pickled(contents),)

    def __repr__(self) -> str:
        edf = self.hat_matrix_trace
        return f"<SmoothResults {self.model.formula!r}: {self.nobs} rows, edf {edf:.2f}>"

    @property
    def _predicted(self) -> tuple[str, ...]:
        return "mean", "linear", "sd", *self.analysis.fit.family.predictors[1:]

    @cached_property
    def _predictions(self) -> Predictions:
        return Predictions(self.analysis)
