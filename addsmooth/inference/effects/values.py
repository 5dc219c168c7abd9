"""A column's values as the user gives and reads them: levels, numbers and dates."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.design import Design
from addsmooth.errors import ExtrapolationWarning, SmoothError, unknown, warn
from addsmooth.inference.support import MARGIN
from addsmooth.projection.bases.axis import RANK_SHARE
from addsmooth.projection.points import Array

SLICES = (0.1, 0.5, 0.9)  # the quantiles of a numeric `by` at which curves are given


@dataclass(frozen=True, eq=False)
class Values:
    """The values of one column, or of one expression of the formula."""

    design: Design
    name: str
    clock: bool = False  # whether a time is counted by its local clock, as on a cycle

    @cached_property
    def seen(self) -> pd.Series:
        """Its values in the rows of the fit."""
        own = self.name in self.design.columns and self.design.is_discrete(self.name)
        return self.design.columns[self.name] if own else self.design.values(self.name)

    def given(self, values: Any) -> pd.Series:
        """Check the user's values. By default they are all the levels."""
        if self.design.is_discrete(self.name) or values is None:
            return self.levels(values)
        return self.in_kind(self.numbers(values))

    def levels(self, values: Any = None) -> pd.Series:
        """Return each level under the position of the first row that has it."""
        first = self.seen.drop_duplicates().sort_values()
        chosen = first.tolist() if values is None else _listed(values)
        places = {level: k for k, level in enumerate(first.tolist())}
        chosen = [self._spelled(level, places) for level in chosen]
        return first.iloc[[places[level] for level in chosen]]

    def numbers(self, values: Any) -> Array:
        """Turn the user's values, which may be dates, into numbers."""
        name, seen = self.name, self.design.values(self.name)
        given = table.plain(pd.Series(_listed(values)), name)
        x = self.as_numbers(table.conform(given, seen, name))
        if not (len(x) and np.isfinite(x).all()):
            raise SmoothError(f"The values given for {name} must be finite, and at least one.")
        return x

    def as_numbers(self, values: pd.Series) -> Array:
        return table.numbers(values, self.name, clock=self.clock)

    def in_kind(self, x: Array) -> pd.Series:
        return pd.Series(table.in_kind_of(self.seen, x, self.clock))

    def slices(self, values: Any) -> pd.Series:
        """Return the values at which to give curves: by default the levels, or some quantiles."""
        few = not self.design.is_numeric(self.name) or self.seen.nunique() <= len(SLICES)
        if few or values is not None:
            return self.given(values)
        x = table.numbers(self.seen, self.name)
        return self.in_kind(np.unique(np.quantile(x, SLICES, method="nearest")))

    def check_inside(
        self, values: pd.Series, held: Iterable[tuple[str, pd.Series]] = (), far: bool = False
    ) -> None:
        """Warn of numbers beyond the range of the `held` levels' rows, or known to be `far`."""
        name, terms = self.name, self.design.terms_using(self.name).fixed or self.design.terms
        own = [t for t in terms if name in t.covariates] or terms
        cyclic = all(name in t.covariates and t.is_cyclic(t.covariates.index(name)) for t in own)
        if not (cyclic or self.design.is_discrete(name) or table.is_text(self.seen)):
            x, (low, high) = table.numbers(values, name), self.range_within(held)
            reach = MARGIN * np.ptp(self.range_within([]))
            far = far or x.min() < low - reach or x.max() > high + reach
        if far:
            warn(f"Some values given for {name} lie outside the data.", ExtrapolationWarning)

    def range_within(self, held: Iterable[tuple[str, pd.Series]]) -> tuple[float, float]:
        """Return the range that the rows of all the `held` levels share."""
        x = table.numbers(self.seen, self.name)
        levels = [(name, value) for name, value in held if self.design.is_discrete(name)]
        each = [x, *(x[self.design.columns[name] == value.iloc[0]] for name, value in levels)]
        return max(own.min() for own in each), min(own.max() for own in each)

    def grid(self, count: int, held: Iterable[tuple[str, pd.Series]] = ()) -> pd.Series:
        """Return the levels, or about `count` values that lie closer where the data are dense."""
        if self.design.is_discrete(self.name):
            return self.levels()
        x, (low, high) = table.numbers(self.seen, self.name), self.range_within(held)
        x, ranks = x[(x >= low) & (x <= high)] if high > low else x, np.linspace(0, 1, count)
        grid = RANK_SHARE * np.quantile(x, ranks) + (1 - RANK_SHARE) * (x.min() + ranks * np.ptp(x))
        return self.in_kind(np.unique(grid.clip(x.min(), x.max()))).drop_duplicates()

    def _spelled(self, level: Any, known: Collection[Any]) -> Any:
        """Return the known level that is meant. A date may be given as text."""
        if isinstance(level, str) and self.seen.dtype.kind == "M":
            level = table.conform(pd.Series([level]), self.seen, self.name)[0]
        if level not in known:
            raise unknown(f"level of {self.name}", level, known)
        return level


def _listed(values: Any) -> list[Any]:
    return list(values) if pd.api.types.is_list_like(values) else [values]
