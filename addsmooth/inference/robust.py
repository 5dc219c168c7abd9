"""What each `cov_type` makes of the residuals: a root of the errors' covariance."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from addsmooth import limits
from addsmooth.data.labels import check_case
from addsmooth.data.observations import Observations
from addsmooth.errors import SmoothError, check_choice
from addsmooth.fitting.error_model import possible_series, series_of
from addsmooth.fitting.fit import Fit
from addsmooth.inference.clusters import restored
from addsmooth.inference.statistics import Fitted
from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.covariance import Covariance
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Array, Matrix, each_row, grouping, scale_rows
from addsmooth.projection.project import project
from addsmooth.projection.series import Series

KEYWORDS = {"cluster": ("groups",), "HAC": ("maxlags", "time", "groups", "use_correction")}
COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", *KEYWORDS)


@dataclass(frozen=True, eq=False)
class CovarianceChoice:
    """`clusters` holds each row's cluster: as named, or else its copies. `series` is for HAC."""

    name: str = "nonrobust"
    clusters: Array | None = None
    series: Series | None = None
    lags: int = 0
    corrected: bool = False

    @staticmethod
    def checked_keywords(name: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
        check_choice("cov_type", name, COV_TYPES)
        keywords = {key: value for key, value in (given or {}).items() if value is not None}
        for key in keywords:
            check_choice(f"cov_kwds for {name!r}", key, KEYWORDS.get(name, ()))
        if name == "cluster" and "groups" not in keywords:
            raise SmoothError("cov_type='cluster' needs cov_kwds={'groups': column name or array}.")
        lags = keywords.get("maxlags", 0)
        if not (isinstance(lags, int | np.integer) and lags >= 0):
            raise SmoothError(f"maxlags must be a whole number from 0, not {lags!r}.")
        return keywords

    @classmethod
    def of(
        cls,
        name: str,
        rows: Observations,
        groups: pd.Series | None = None,
        time: pd.Series | None = None,
        maxlags: int | None = None,
        use_correction: bool = False,
    ) -> CovarianceChoice:
        """Without a `time`, HAC follows `serial`, a smooth covariate that is one, or the rows."""
        if name == "cluster":
            codes, labels = pd.factorize(groups, sort=True)
            if codes.max() < 1:
                raise SmoothError("Cluster groups must hold at least two clusters, but hold 1.")
            check_case("groups", pd.Index(labels.tolist()))
            return cls(name, codes)
        if name != "HAC":
            return cls(name)
        found = possible_series(rows) if time is None and groups is None else []
        n = rows.design.rows
        named = [rows.design.columns[c].rename(c) for c in rows.request.series_columns]
        if time is None and named:
            time, groups = named[0], named[1] if groups is None and named[1:] else groups
        elif time is None:
            units = pd.Series(np.zeros(n)) if groups is None else groups
            time = units.groupby(units, observed=True).cumcount()
        if maxlags is None:
            maxlags = int(4 * (n / 100) ** (2 / 9))  # Newey and West's (1994) rule
        if maxlags >= n:
            raise SmoothError(f"maxlags must be below the {n} rows, not {maxlags:,}.")
        limits.LAGS.check(n * (maxlags + 1), "HAC")
        unit = "cov_kwds={'time': ..., 'groups': ...}"
        series = series_of(time.rename(time.name or "time"), groups, unit)
        series = found[0][1] if found and not named else series
        return cls(name, None, series, int(maxlags), bool(use_correction))

    @property
    def robust(self) -> bool:
        return self.name != "nonrobust" or self.clusters is not None

    @property
    def cluster_count(self) -> int:
        return 0 if self.clusters is None else int(self.clusters.max()) + 1

    @property
    def units(self) -> Array | None:
        """Sets of rows that a bootstrap keeps together: clusters, or stretches of a series."""
        if self.series is None:
            return self.clusters
        stretch = self.series.time // (3 * (self.lags + 1))
        return np.unique(self.series.unit * (stretch.max() + 1) + stretch, return_inverse=True)[1]

    def correction(self, rows: int, df_resid: float) -> float:
        """The factor on the variances, for the df that the fit took."""
        if count := self.cluster_count:
            return count / (count - 1) * (rows - 1) / df_resid
        return rows / df_resid if self.name == "HC1" or self.corrected else 1.0

    def deflation(self, leverage: Array) -> Array:
        """What HC2 and HC3 divide a residual by."""
        room = np.maximum(1 - leverage, 1e-6)
        return np.sqrt(room) if self.name == "HC2" else room

    def scores(self, fit: Fit) -> Matrix:
        """Return S, a column for each unit: SS' estimates the covariance of W times the errors."""
        sample, residuals = fit.problem.sample, fit.residuals
        if self.clusters is not None and not fit.problem.parametric:
            both = sample.weigh(np.column_stack(restored(fit, residuals, self.clusters)))
            own = [grouping(self.clusters, column, self.cluster_count) for column in both.T]
            return sparse.hstack(own, format="csr") if both[:, 1].any() else own[0]
        weighed = sample.weigh(residuals[:, None])[:, 0]
        if self.clusters is not None:
            return grouping(self.clusters, weighed, self.cluster_count)
        if self.series is not None:
            return scale_rows(weighed, _bartlett(self.series, self.lags))
        if not self.robust and sample.series is None:  # a quantile's scores all have one variance
            given = fit.problem.unweighted.sample.weights
            return each_row(given * np.sqrt(np.mean((weighed / given) ** 2)))
        own = sample.root @ residuals
        if self.name in ("HC2", "HC3"):
            own = own / self.deflation(fit.smoother.leverage)
        return scale_rows(own, sample.root).T.tocsr()


def bread(fit: Fit, total: Callable[..., list[Any]]) -> Covariance:
    """Return A⁻¹ for a sandwich. A linear model's has Newton's weights, as in statsmodels."""
    assert fit.posterior is not None
    if not (fit.problem.parametric and fit.family.link):
        return fit.posterior.inverse
    (observed,) = total(partial(_observed, fit.family, fit.posterior.blocks))
    return Covariance.of(project(fit.posterior.columns, observed))


def _observed(family: Likelihood, blocks: Blocks, rows: Fitted) -> list[Moments]:
    weights = rows.weights * family.curvature(rows.y, rows.predictors)
    return [Moments.of(blocks, replace(rows.sample, weights=weights))]


def _bartlett(series: Series, lags: int) -> Matrix:
    """A root of Bartlett's weights: each row belongs to the lags + 1 stretches that hold it."""
    steps = np.round(series.time).astype(np.int64)
    starts = series.unit * (steps.max() + 2 * lags + 2) + steps
    stretches, columns = np.unique(starts[:, None] + np.arange(lags + 1), return_inverse=True)
    values = np.full(columns.size, (lags + 1) ** -0.5)
    entries = values, columns.ravel(), np.arange(len(steps) + 1) * (lags + 1)
    return sparse.csr_array(entries, (len(steps), len(stretches)))


def merged(noise: Matrix, fit: Fit, most: int, seed: int | None = 0) -> Matrix:
    """A noise root with its columns in an order free of the table's, and no more than `most`.

    Columns beyond that are added up under random signs, which keeps covariances unbiased.
    """
    problem, count = fit.problem, noise.shape[1]
    order = problem.order
    position, entries, first = np.empty(len(order), int), noise.tocoo(), np.full(count, len(order))
    position[order] = np.arange(len(order))
    np.minimum.at(first, entries.col, position[entries.row])
    rank = np.argsort(np.argsort(first, kind="stable"))
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], count)
    return noise @ grouping(rank % most, signs[rank], min(count, most))
