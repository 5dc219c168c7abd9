"""The first pass over a Dask table: it counts the rows, and draws a bounded sample.

The sample also holds each column's extremes and a row of each level. The formula is checked and
learned on it, and the search starts from it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from addsmooth import limits
from addsmooth.data import table
from addsmooth.data.labels import without_twins
from addsmooth.data.observations import Observations, Request
from addsmooth.errors import SmoothError
from addsmooth.partitions.passes import checksum, usable_rows
from addsmooth.projection.points import Array


@dataclass(frozen=True, eq=False)
class Survey:
    """`sample` has the rows with the smallest hashes, and `landmarks` the extremes and levels."""

    rows: int
    usable: int
    weight: float
    sample: pd.DataFrame
    landmarks: pd.DataFrame
    factors: list[tuple[str, ...]]  # the columns of each factor: several, for nested groups
    dotted: list[str]  # the columns that are left out if they have too many levels
    most: int  # rows in the sample
    checksum: Array  # of the usable rows, by which later passes know them again

    @classmethod
    def of(
        cls, request: Request, groups: str | None, most: int, frame: pd.DataFrame, number: int
    ) -> Survey:
        frame = table.as_frame(frame)
        _, weights, _, keep = usable_rows(request, frame, groups)
        own = frame[keep] if not keep.all() else frame
        # A row's key is its place, hashed: equal rows must not be drawn together.
        keys = pd.util.hash_array(np.arange(len(own), dtype=np.uint64) + np.uint64(number << 40))
        own = own.set_axis(pd.Index(keys))
        named = {*request.possible_factors, groups}
        kinds = {name: table.plain(own[name][:1000], name).dtype.kind for name in own}
        factors: Any = [(name,) for name in own if name in named or kinds[name] not in "fiumM"]
        factors += [tuple(request.parsed.columns([code])) for code in request.groupings]
        totals = len(frame), len(own), float(weights.sum())
        kept = _smallest(own, most), _landmarks(own, factors, request.dotted)
        return cls(*totals, *kept, factors, request.dotted, most, checksum(own))

    def joined(self, other: Survey) -> Survey:
        if not (self.usable and other.usable):
            return replace(self if self.usable else other, rows=self.rows + other.rows)
        sample = _smallest(_stacked(self.sample, other.sample), self.most)
        landmarks = _landmarks(_stacked(self.landmarks, other.landmarks), self.factors, self.dotted)
        totals = self.rows + other.rows, self.usable + other.usable, self.weight + other.weight
        check = self.checksum + other.checksum
        return Survey(*totals, sample, landmarks, self.factors, self.dotted, self.most, check)

    def observations(
        self, request: Request, groups: str | None
    ) -> tuple[Observations, pd.Series | None]:
        """Return the sample's observations, weighed in the unit of all rows, and its clusters."""
        if not self.usable:
            none = "No rows are left: all have missing values or no weight."
            raise SmoothError(none if self.rows else "The table has no rows.")
        further = self.landmarks[~self.landmarks.index.isin(self.sample.index)]
        frame = _stacked(self.sample, further).reset_index(drop=True)
        dropped = self.rows - self.usable
        (columns, *numbers, _), marked = (
            request.rows(frame),
            table.categoricals(frame, request.used),
        )
        request = request.cleaned(columns, marked)
        columns = request.cleaning.completed(columns)[0]
        rows = Observations.of(request, columns, numbers[0], numbers[1], frame.index, dropped)
        if rows.response.sampled or not request.family.counts:
            unit = self.weight / self.usable
            response = replace(rows.response, weights=rows.weights / unit, unit=unit)
            rows = replace(rows, response=response)
        clusters = without_twins(table.row_values(frame, groups, groups)) if groups else None
        return rows.checked(marked, self.usable), clusters


def _smallest(frame: pd.DataFrame, most: int) -> pd.DataFrame:
    if len(frame) <= most:
        return frame
    return frame.iloc[np.argpartition(frame.index.to_numpy(), most)[:most]]


def _landmarks(
    frame: pd.DataFrame, factors: Sequence[tuple[str, ...]], dotted: list[str]
) -> pd.DataFrame:
    keep = np.zeros(len(frame), bool)
    for names in dict.fromkeys(factors):
        firsts = np.flatnonzero(~frame.duplicated(list(names)))
        keep[firsts[: limits.SHRUNK_LEVELS.most + 2] if names[0] in dotted else firsts] = True
    for name in (name for name in frame if len(frame) and (name,) not in factors):
        x = table.numbers(table.plain(frame[name], name), name)
        gaps = np.isnan(x)
        keep[[np.where(gaps, np.inf, x).argmin(), np.where(gaps, -np.inf, x).argmax()]] = True
        keep[np.flatnonzero(gaps)[:1]] = True
    return frame[keep]


def _stacked(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Partitions may each know other levels of a categorical."""
    both = pd.concat([first, second]) if len(second) else first
    lost = [k for k in first if table.is_factor(first[k]) and not table.is_factor(both[k])]
    return both.astype(dict.fromkeys(lost, "category"))
