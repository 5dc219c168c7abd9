"""What each `cov_type` makes of the residuals: a root of the errors' covariance."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from addsmooth.data.observations import Observations
from addsmooth.errors import SmoothError, check_choice
from addsmooth.fitting.error_model import series_of
from addsmooth.fitting.fit import Fit
from addsmooth.projection.points import Array, Matrix, Series, grouping, scale_rows

KEYWORDS = {"cluster": ("groups",), "HAC": ("maxlags", "time", "groups", "use_correction")}
COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", *KEYWORDS)
RESTORED_CLUSTERS = 2000  # beyond so many, no cluster's mean has a leverage worth restoring


@dataclass(frozen=True, eq=False)
class CovarianceChoice:
    """`clusters` holds each row's cluster. For "HAC", `series` orders the rows."""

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
        """Without a `time`, HAC follows that of `serial`, or else the order of the rows."""
        if name == "cluster":
            codes = pd.factorize(groups, sort=True)[0]
            if codes.max() < 1:
                raise SmoothError("Cluster groups must hold at least two clusters, but hold 1.")
            return cls(name, codes)
        if name != "HAC":
            return cls(name)
        n = rows.design.rows
        named = [rows.design.columns[c].rename(c) for c in rows.request.series_columns]
        if time is None and named:
            time, groups = named[0], named[1] if groups is None and named[1:] else groups
        elif time is None:
            time = (
                pd.Series(np.arange(n))
                if groups is None
                else groups.groupby(groups, observed=True).cumcount()
            )
        lags = (
            int(4 * (n / 100) ** (2 / 9)) if maxlags is None else maxlags
        )  # Newey and West (1994)
        return cls(
            name,
            None,
            series_of(time.rename(time.name or "time"), groups),
            min(int(lags), n),
            bool(use_correction),
        )

    def take(self, rows: Array) -> CovarianceChoice:
        clusters = (
            None
            if self.clusters is None
            else np.unique(self.clusters[rows], return_inverse=True)[1]
        )
        return replace(self, clusters=clusters, series=self.series and self.series.take(rows))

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

    def scores(self, fit: Fit, df_resid: float) -> Matrix:
        """S, with SS' the estimated covariance of W times the errors. It has a column for each
        unit."""
        sample, residuals, n = fit.problem.sample, fit.residuals, len(fit.problem)
        size = np.sqrt(self.correction(n, df_resid))
        if self.clusters is not None:
            if not fit.problem.parametric:
                residuals = restored_cluster_means(fit, residuals, self.clusters)
            return grouping(
                self.clusters, size * sample.weigh(residuals[:, None])[:, 0], self.cluster_count
            )
        if self.series is not None:
            return scale_rows(
                size * sample.weigh(residuals[:, None])[:, 0], _bartlett(self.series, self.lags)
            )
        own = size * (sample.root @ residuals)
        if self.name in ("HC2", "HC3"):
            own = own / self.deflation(fit.smoother.leverage)
        if sample.series is None:
            return grouping(np.arange(n), np.sqrt(sample.weights) * own, n)
        return scale_rows(own, sample.root).T.tocsr()


def _bartlett(series: Series, lags: int) -> Matrix:
    """A root of Bartlett's weights: each row belongs to the lags + 1 stretches that hold it."""
    steps = np.round(series.time).astype(np.int64)
    starts = series.unit * (steps.max() + 2 * lags + 2) + steps
    stretches, columns = np.unique(starts[:, None] + np.arange(lags + 1), return_inverse=True)
    entries = (
        np.full(columns.size, (lags + 1) ** -0.5),
        columns.ravel(),
        np.arange(len(steps) + 1) * (lags + 1),
    )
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


def restored_cluster_means(fit: Fit, residuals: Array, groups: Array) -> Array:
    """Give each cluster's mean residual back what the fit took from it, as HC2 does for a row."""
    w, count = fit.problem.sample.weights, int(groups.max()) + 1
    if count > RESTORED_CLUSTERS or count * fit.smoother.size > RESTORED_CLUSTERS * 20_000:
        return residuals
    smoother, mass = fit.smoother, np.bincount(groups, w)
    means = smoother.read_transposed(
        grouping(groups, w / mass[groups], count), fit.problem.sample.points
    )
    leverage = np.einsum(
        "kg,kg->g", means, smoother.solve(grouping(groups, np.ones(len(w)), count))
    )
    factor = 1 / np.sqrt(1 - np.clip(leverage, 0, 0.9)) - 1
    return np.asarray(residuals + (factor * np.bincount(groups, w * residuals) / mass)[groups])
