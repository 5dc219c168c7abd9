"""What is known of the errors: their clusters, their order in time, and a model of their size."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.observations import Observations
from addsmooth.data.response import Response
from addsmooth.errors import SmoothError
from addsmooth.projection.points import Array, Points, Series
from addsmooth.search.clusters import CLUSTER
from addsmooth.search.rows import Batch
from addsmooth.search.stages import Settings
from addsmooth.search.working import of_noise
from addsmooth.terms import Term

FEWEST_IN_SERIES = 30


@dataclass(frozen=True, eq=False)
class Errors:
    """`noise_points` are the covariates of a given model of the noise."""

    clusters: Array | None = None
    series: Series | None = None
    settings: Settings = Settings()
    noise_points: Points | None = None

    @classmethod
    def of(cls, rows: Observations, clusters: Array | None) -> Errors:
        """Both "auto"s are for Gaussian fits that select some smoothness."""
        request, design = rows.request, rows.design
        automatic = request.family.least_squares and any(
            term.selects_smoothness for term in design.terms
        )
        noise: list[Term] | bool = automatic and request.variance == "auto"
        points, series = None, None
        if rows.noise:
            noise, points = of_noise(rows.noise.terms, rows.noise.points)
        if names := request.series_columns:
            series = series_of(*(design.columns[name].rename(name) for name in names))
        possible = (
            possible_series(rows)
            if automatic and request.serial == "auto" and clusters is None
            else []
        )
        return cls(clusters, series, Settings(noise, possible), points)

    def batch(self, points: Points, response: Response) -> Batch:
        extra = dict(self.noise_points.terms) if self.noise_points is not None else {}
        if self.clusters is not None:
            extra[CLUSTER] = self.clusters[:, None].astype(float)
        points = Points({**points.terms, **extra})
        return Batch(points, response.y, response.weights, response.offset, self.series)


def series_of(time: pd.Series, unit: pd.Series | None = None) -> Series:
    """Time is counted in the usual step between neighbouring rows."""
    moments = table.numbers(time, str(time.name), "")
    series = Series(
        moments, np.zeros(len(time), int) if unit is None else pd.factorize(unit, sort=True)[0]
    )
    follows = series.previous != np.arange(len(time))
    if not np.isfinite(moments).all() or not follows.any():
        raise SmoothError(
            f"A series needs finite times in {time.name}, and units with more than one row."
        )
    if (tied := follows & (series.gaps == 0)).any():
        raise SmoothError(
            f"{time.name} is {time[tied].iloc[0]} in more than one row of a series. "
            "Name the unit too, as in serial=(time, unit), or aggregate those rows."
        )
    step = np.quantile(series.gaps[follows], 0.5, method="lower")
    return Series((moments - moments.min()) / step, series.unit)


def possible_series(rows: Observations) -> list[tuple[str, Series]]:
    """Smooth covariates that order the rows as a series does: dates or even steps, without ties."""
    design, found = rows.design, {}
    for term in (term for term in design.terms if term.smooth and design.rows >= FEWEST_IN_SERIES):
        for name, x in zip(term.covariates, design.points.terms[term.label].T, strict=False):
            dated = name in design.columns and design.columns[name].dtype.kind in "mM"
            if name not in found and _orders_rows(x, dated):
                found[name] = term.label, series_of(pd.Series(x, name=name))
    return list(found.values())


def _orders_rows(x: Array, dated: bool) -> bool:
    def gaps_of(values: Array) -> Array:
        return np.diff(np.sort(values))

    some = gaps_of(x[: int(10 * np.sqrt(len(x)))])  # enough to rule out most columns quickly
    if some.min() <= (0 if dated else some.sum() / (4 * len(x))):
        return False
    gaps = gaps_of(x)
    return bool(gaps.min() > 0 and (dated or np.mean(gaps < 1.15 * gaps.min()) > 0.5))
