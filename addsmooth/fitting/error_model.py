"""What is known of the errors: their clusters, their order in time, and a model of their size."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.observations import NOISE, Observations
from addsmooth.data.response import Response
from addsmooth.errors import SmoothError
from addsmooth.projection.points import Array, Points
from addsmooth.projection.series import Series
from addsmooth.search.clusters import CLUSTER
from addsmooth.search.rows import COPIES, Batch
from addsmooth.search.stages import Settings

FEWEST_IN_SERIES = 30
MOST_TIED = 0.2  # of the rows of a series that nobody named: with more, they have units


@dataclass(frozen=True, eq=False)
class Errors:
    """`sides` holds the data of the formulas for the noise and for any further predictors."""

    clusters: Array | None = None
    series: Series | None = None
    settings: Settings = Settings()
    sides: Points = Points({})
    copies: Array | None = None  # a number that each row shares with its copies

    @classmethod
    def of(cls, rows: Observations, clusters: Array | None, copies: Array | None = None) -> Errors:
        """Both "auto"s are for fits that select some smoothness, and the noise's is for Gaussians.

        A quantile's steps and errors always need the size of the noise.
        """
        request, design, family = rows.request, rows.design, rows.request.family
        smooth = design.terms.smooth
        selected = any(term.selects_smoothness for term in smooth)
        automatic = family.least_squares and selected
        named = [design.columns[name].rename(name) for name in request.series_columns]
        # Given windows share each row among them, so that no row can be whitened by another.
        tiled = [term.label for term in smooth if np.isfinite(term.window or ()).any()]
        if named and tiled:
            raise SmoothError(f"serial= needs the windows of {tiled[0]} selected. Remove window=.")
        seeks_series = selected and request.serial == "auto" and clusters is copies is None
        seeks_series = seeks_series and not (tiled or family.predictors[1:])
        settings = Settings(
            [rows.side_terms(name) for name in family.predictors[1:]],
            rows.side_terms(NOISE)[1:] if NOISE in rows.sides else None,
            (automatic and request.variance == "auto") or not family.of_mean,
            possible_series(rows) if seeks_series else [],
            0 if clusters is None else int(clusters.max()) + 1,
        )
        sides = {k: x for name in rows.sides for k, x in rows.side_points(name).terms.items()}
        return cls(clusters, series_of(*named) if named else None, settings, Points(sides), copies)

    def take(self, rows: Array) -> Errors:
        clusters = renumbered(self.clusters, rows)
        settings = replace(self.settings, clusters=0 if clusters is None else clusters.max() + 1)
        series = self.series and self.series.take(rows)
        return Errors(
            clusters, series, settings, self.sides.take(rows), renumbered(self.copies, rows)
        )

    def batch(self, points: Points, response: Response) -> Batch:
        terms = {**points.terms, **self.sides.terms}
        if self.clusters is not None:
            terms[CLUSTER] = self.clusters[:, None].astype(float)
        weights = response.weights
        if self.copies is not None:
            terms[COPIES] = np.bincount(self.copies)[self.copies, None].astype(float)
            weights = weights / terms[COPIES][:, 0]
        return Batch(Points(terms), response.y, weights, response.offset, self.series)


def renumbered(codes: Array | None, rows: Array) -> Array | None:
    """Return some rows' codes, if there are any, counted from 0 without gaps."""
    return None if codes is None else np.unique(codes[rows], return_inverse=True)[1]


def series_of(
    time: pd.Series, unit: pd.Series | None = None, how: str = "serial=(time, unit)"
) -> Series:
    """Count time in the usual step between neighbouring rows. `how` is the way to name units."""
    moments = table.numbers(time, str(time.name), "")
    units = np.zeros(len(time), int) if unit is None else pd.factorize(unit, sort=True)[0]
    series = Series(moments, units)
    follows = series.previous != np.arange(len(time))
    if not np.isfinite(moments).all() or not follows.any():
        raise SmoothError(
            f"A series needs finite times in {time.name}, and units with more than one row."
        )
    if (tied := follows & (series.gaps == 0)).any():
        raise SmoothError(
            f"{time.name} is {time[tied].iloc[0]} in more than one row of a series. "
            f"Name the unit too, as in {how}, or aggregate those rows."
        )
    step = np.quantile(series.gaps[follows], 0.5, method="lower")
    return Series((moments - moments.min()) / step, series.unit)


def possible_series(rows: Observations) -> list[tuple[str, Series]]:
    """List the smooth covariates that order the rows as a series does: dates, or even steps."""
    design, found = rows.design, {}
    for term in design.terms.smooth * (design.rows >= FEWEST_IN_SERIES):
        for name, x in zip(term.covariates, design.points.terms[term.label].T, strict=False):
            source, *more = design.columns_of(name) or [name]
            if source != name and not more and design.is_numeric(source) and not term.period:
                name, x = source, table.numbers(design.columns[source], source)  # untransformed
            dated = name in design.columns and design.columns[name].dtype.kind in "mM"
            if name not in found and _orders_rows(x, dated):
                times = pd.Series(_untied(x, rows.response.y), name=name)
                found[name] = term.label, series_of(times)
    return list(found.values())


def _orders_rows(x: Array, dated: bool) -> bool:
    some = np.diff(np.sort(x[: int(10 * np.sqrt(len(x)))]))  # they rule out most columns quickly
    if not dated and some[some > 0].min(initial=np.inf) <= some.sum() / (4 * len(x)):
        return False
    gaps = np.diff(np.sort(x))
    if np.mean(gaps == 0) > MOST_TIED:
        return False
    return bool(dated or np.mean(gaps[gaps > 0] < 1.15 * gaps[gaps > 0].min()) > 0.5)


def _untied(x: Array, y: Array) -> Array:
    """Spread the rows that share a time over the following step, in the order of y."""
    order, (times, counts) = np.lexsort([y, x]), np.unique(x, return_counts=True)
    turns = np.arange(len(x)) - np.repeat(np.cumsum(counts) - counts, counts)
    untied = x.copy()
    untied[order] += np.diff(times).min() * turns / np.repeat(counts, counts)
    return untied
