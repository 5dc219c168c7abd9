"""Effects as tables, with their bands: along a covariate, between levels, and on either scale."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.design import Design
from addsmooth.errors import ExtrapolationWarning, SmoothError, check_choice, unknown, warn
from addsmooth.inference.effects.averages import Averages, Estimates
from addsmooth.inference.effects.functionals import Effects
from addsmooth.inference.effects.lookup import Effect, through_column
from addsmooth.inference.support import MARGIN
from addsmooth.inference.uncertainty import Uncertainty, critical_value, simultaneous_value
from addsmooth.projection.bases.axis import RANK_SHARE
from addsmooth.projection.bases.lines import Interpolation
from addsmooth.projection.points import Array

SCALES = ("linear", "mean")
SLICES = (0.1, 0.5, 0.9)  # the quantiles of a numeric `by` at which curves are given


@dataclass(frozen=True)
class Query:
    """The arguments of `partial_effect`."""

    at: Any = None
    reference: Any = None
    derivative: bool = False
    simultaneous: bool = False
    alpha: float = 0.05
    which: str = "linear"

    def __post_init__(self) -> None:
        if self.derivative and self.reference is not None:
            raise SmoothError("A derivative has no reference value. Leave one of the two out.")
        check_choice("value of derivative", self.derivative, (False, True))
        check_choice("value of which", self.which, SCALES)
        if pd.api.types.is_list_like(self.reference) and len(self.reference) != 1:
            raise SmoothError(f"reference must be one value, not {self.reference!r}.")

    @property
    def of_levels(self) -> bool:
        """Whether the values are means themselves, and no differences."""
        return self.which == "mean" and self.reference is None and not self.derivative


@dataclass(frozen=True, eq=False)
class PartialEffects:
    design: Design
    effects: Effects
    averages: Averages
    uncertainty: Uncertainty
    df: float

    def table(self, effect: Effect, query: Query, by: Any = None) -> pd.DataFrame:
        """Curves for several levels, or values of `by`, are stacked, and a column names them."""
        if by is None and query.which == "mean" and effect.term.levels:
            by = self.design.columns_of(str(effect.term.by))[0]
        if by is not None:
            return self._sliced(self._column_effect(effect), query, by)
        effect, frames = self._column_effect(effect) if query.which == "mean" else effect, []
        for level in effect.levels:
            if effect.through:
                x, found = self._column_estimates(effect, query)
            elif effect.term.linear and self.design.is_discrete(effect.name):
                x, found = self._level_estimates(effect, query)
            else:
                x, rows = (
                    self._linear_rows(effect, query)
                    if effect.term.linear
                    else self._smooth_rows(effect, level, query)
                )
                found = self.averages.linear(rows)
            named = (
                {str(effect.term.by): effect.term.levels[level]}
                if level is not None and effect.term.levels
                else {}
            )
            frames.append(self._band(effect.name, x, found, query, named))
        return pd.concat(frames, ignore_index=True)

    def difference(self, effect: Effect, by: str, levels: Any, query: Query) -> pd.DataFrame:
        """The first of two values of `by` less the second, along a covariate."""
        effect, (by, values) = self._column_effect(effect), self.slices(by, levels, effect.name)
        if len(values) != 2:
            raise SmoothError(f"Name the two values of {by} to compare, as in levels=(a, b).")
        shared = (
            self._grid(effect.name, *({by: values[k : k + 1]} for k in range(2)))
            if query.at is None
            else None
        )
        x, first = self._at(effect, query.at, query.which, {by: values[:1]}, shared)
        second = self._at(effect, query.at, query.which, {by: values[1:]}, shared, quiet=True)[1]
        return self._band(
            effect.name,
            x,
            first - second,
            Query(simultaneous=query.simultaneous, alpha=query.alpha),
        )

    # One term

    def _smooth_rows(self, effect: Effect, level: int | None, query: Query) -> tuple[Any, Array]:
        term, j, effects = effect.term, effect.covariate, self.effects
        x = effects.grid(term, j, level) if query.at is None else self._numbers(effect, query.at)
        if query.reference is not None:
            both = effects.partial_rows(
                term, j, np.r_[x, self._numbers(effect, query.reference)[0]], level
            )
            rows = both[:, :-1] - both[:, -1:]
        elif query.derivative:
            rows = effects.partial_rows(term, j, x, level, slope=True)
        else:
            _, rows, centre = effects.centred_curve(term, j, level)
            rows = rows if query.at is None else effects.partial_rows(term, j, x, level) - centre
        return table.in_kind_of(self.design.values(effect.name), x), rows

    def _linear_rows(self, effect: Effect, query: Query) -> tuple[Any, Array]:
        term, x = effect.term, self.design.points.terms[effect.term.label]
        grid = (
            np.linspace(x.min(), x.max(), 100)
            if query.at is None
            else self._numbers(effect, query.at)
        )
        rows = self.effects.rows_at(term, grid[:, None])
        if query.derivative:
            ends = self.effects.rows_at(term, np.array([[x.min()], [x.max()]]))
            rows = np.tile(np.diff(ends) / np.ptp(x), len(grid))
        elif query.reference is None:
            rows = rows - self.effects.mean_row(term)
        else:
            rows = rows - self.effects.rows_at(
                term, self._numbers(effect, query.reference)[:, None]
            )
        return table.in_kind_of(self.design.values(effect.name), grid), rows

    def _level_estimates(self, effect: Effect, query: Query) -> tuple[Any, Estimates]:
        if query.derivative:
            raise SmoothError(f"{effect.name} is a factor, and has no derivative.")
        term, x = effect.term, self.design.points.terms[effect.term.label]
        chosen = self._levels(effect.name, query.at)
        base = self.effects.mean_row(term)
        if query.reference is not None:
            base = self.effects.rows_at(term, x[self._levels(effect.name, query.reference).index])
        return chosen.tolist(), self.averages.linear(
            self.effects.rows_at(term, x[chosen.index]) - base
        )

    # A column, through all its terms

    def _column_effect(self, effect: Effect) -> Effect:
        if effect.through:
            return effect
        columns = self.design.columns_of(effect.name)
        if len(columns) != 1:
            raise SmoothError(
                f"{effect.name} is made of several columns. Name one of: {', '.join(columns)}."
            )
        return through_column(self.design, columns[0])

    def _column_estimates(
        self, effect: Effect, query: Query, held: dict[str, pd.Series] | None = None
    ) -> tuple[Any, Estimates]:
        """Estimate a column's effect, with other columns `held` at one value each."""
        held, name = held or {}, effect.name
        grid = self._grid(name, held) if query.at is None else None
        if query.derivative:
            if not self.design.is_numeric(name):
                raise SmoothError(f"{name} is a factor, and has no derivative.")
            seen = table.numbers(self.design.values(name), name)
            x = table.numbers(grid, name) if grid is not None else self._numbers(effect, query.at)
            # One-sided at the ends, beyond which a transform may not exist.
            step = 1e-5 * np.ptp(seen)
            below, above = x - step * (x != seen.min()), x + step * (x != seen.max())
            both = self._at(
                effect, None, query.which, held, self._in_kind(name, np.r_[above, below])
            )[1]
            return self._in_kind(name, x), (both[: len(x)] - both[len(x) :]).scaled(
                1 / (above - below)
            )
        if query.reference is not None:  # in one average, so that both are over the same rows
            values = grid if grid is not None else self._values(effect, query.at)
            both = self._at(
                effect,
                None,
                query.which,
                held,
                pd.concat([values, self._values(effect, query.reference)]),
            )[1]
            return values.tolist() if table.is_factor(values) else values.array, both[:-1] - both[
                -1:
            ]
        x, found = self._at(effect, query.at, query.which, held, grid)
        return x, found if query.which == "mean" else found - self._centre(effect, tuple(held))

    def _sliced(self, effect: Effect, query: Query, by: Any) -> pd.DataFrame:
        column, given = next(iter(by.items())) if isinstance(by, dict) else (by, None)
        name, values = self.slices(column, given, effect.name)
        frames = []
        for k, value in enumerate(values):
            x, found = self._column_estimates(effect, query, {name: values[k : k + 1]})
            frames.append(self._band(effect.name, x, found, query, {name: value}))
        return pd.concat(frames, ignore_index=True)

    def slices(self, by: str, values: Any, along: str) -> tuple[str, pd.Series]:
        if by not in self.design.predictors:
            by = next(iter(self.design.columns_of(by)), by)
        check_choice("column", by, [name for name in self.design.predictors if name != along])
        seen = self.design.columns[by]
        if values is not None or not self.design.is_numeric(by) or seen.nunique() <= len(SLICES):
            return by, self._values(through_column(self.design, by), values)
        return by, self._in_kind(
            by, np.unique(np.quantile(table.numbers(seen, by), SLICES, method="nearest"))
        )

    def _at(
        self,
        effect: Effect,
        at: Any,
        which: str,
        held: dict[str, pd.Series],
        values: pd.Series | None,
        quiet: bool = False,
    ) -> tuple[Any, Estimates]:
        values = self._values(effect, at, quiet) if values is None else values
        settings = {name: own.repeat(len(values)) for name, own in held.items()} | {
            effect.name: values
        }
        found = self.averages.at(settings, which, self._terms(effect, *held))
        return values.tolist() if table.is_factor(values) else values.array, found

    def _terms(self, effect: Effect, *held: str) -> list[Any]:
        used = {
            *effect.through,
            *(t for name in held for t in through_column(self.design, name).through),
        }
        return [term for term in self.design.terms if term in used]

    def _centre(self, effect: Effect, held: tuple[str, ...]) -> Estimates:
        """The effect's mean over the data. Curves at held values share that of their terms."""

        def make() -> Estimates:
            if held:
                return self.averages.linear(
                    np.sum([self.effects.mean_row(t) for t in self._terms(effect, *held)], axis=0)
                )
            seen, grid = self.design.values(effect.name), self._grid(effect.name)
            weights = self.effects.fit.problem.unweighted.sample.weights
            if self.design.is_discrete(effect.name):
                shares = np.bincount(pd.factorize(seen, sort=True)[0], weights) / len(seen)
            else:
                shares = Interpolation(table.numbers(grid, "")).average(
                    table.numbers(seen, ""), weights
                )
            return self._at(effect, None, "linear", {}, grid)[1].averaged(shares)

        return self.effects.fit.problem.remember(("centre", effect.name, held), make)

    def _grid(self, name: str, *held: dict[str, pd.Series]) -> pd.Series:
        """A column's levels, or values that lie closer together where the data are dense.

        They span the rows that have the `held` levels; of several sets, the range that all share.
        """
        if self.design.is_discrete(name):
            return self._levels(name, None)
        x = table.numbers(self.design.values(name), name)
        low, high = x.min(), x.max()
        for other, value in (entry for each in held for entry in each.items()):
            if self.design.is_discrete(other):
                own = x[self.design.columns[other] == value.iloc[0]]
                low, high = max(low, own.min()), min(high, own.max())
        x = x[(x >= low) & (x <= high)] if high > low else x
        edf = max(self.effects.resolution(term) for term in self.design.terms_using(name))
        levels = np.linspace(0, 1, max(100, edf))
        grid = RANK_SHARE * np.quantile(x, levels) + (1 - RANK_SHARE) * (
            x.min() + levels * np.ptp(x)
        )
        return self._in_kind(name, np.unique(grid.clip(x.min(), x.max()))).drop_duplicates()

    # Values as the user gives them

    def _values(self, effect: Effect, given: Any, quiet: bool = False) -> pd.Series:
        name = effect.name
        if self.design.is_discrete(name) or given is None:
            return self._levels(name, given)
        return self._in_kind(name, self._numbers(effect, given, quiet))

    def _levels(self, name: str, given: Any) -> pd.Series:
        """Each under the position of the first row that has it."""
        seen = (
            self.design.columns[name] if name in self.design.columns else self.design.values(name)
        )
        first = seen.drop_duplicates().sort_values()
        levels = first.tolist()
        chosen = (
            levels
            if given is None
            else list(given)
            if pd.api.types.is_list_like(given)
            else [given]
        )
        positions = pd.Index(levels, dtype=object).get_indexer(pd.Index(chosen, dtype=object))
        if (positions < 0).any():
            raise unknown(f"level of {name}", chosen[positions.argmin()], levels)
        return first.iloc[positions]

    def _in_kind(self, name: str, x: Array) -> pd.Series:
        return pd.Series(table.in_kind_of(self.design.values(name), x))

    def _numbers(self, effect: Effect, values: Any, quiet: bool = False) -> Array:
        """Turn the user's values, which may be dates, into numbers."""
        name = effect.name
        given = table.plain(
            pd.Series(values if pd.api.types.is_list_like(values) else [values]), name
        )
        seen = self.design.values(name)
        x = table.numbers(table.conform(given, seen, name), name)
        if not (len(x) and np.isfinite(x).all()):
            raise SmoothError(f"The values given for {name} must be finite, and at least one.")
        known = table.numbers(seen, name)
        low, high = known.min(), known.max()
        cyclic = all(
            t.is_cyclic(t.covariates.index(name)) if name in t.covariates else False
            for t in effect.through or (effect.term,)
        )
        if not (quiet or cyclic) and np.any(
            np.abs(x - (low + high) / 2) > (0.5 + MARGIN) * (high - low)
        ):
            warn(f"Some values given for {name} lie outside the data.", ExtrapolationWarning)
        return x

    def _band(
        self, name: str, x: Any, found: Estimates, query: Query, named: dict[str, Any] | None = None
    ) -> pd.DataFrame:
        """A mean's interval is made on the link's scale, so that it stays in range."""
        se, critical = self.uncertainty.errors(found.rows), critical_value(query.alpha, self.df)
        if query.simultaneous:
            whole = self.uncertainty.covariance(found.rows[:, :: -(-len(se) // 500)])
            critical = simultaneous_value(whole, query.alpha, self.df) + self.uncertainty.band_bias(
                found.rows, se
            )
        ends = found.values[:, None] + np.outer(critical * se, [-1, 1])
        family = self.effects.fit.family
        if query.of_levels and family.link is not None:
            predictor = family.predictor(family.inside(found.values))
            ends = family.interval(
                predictor,
                critical * se / np.maximum(np.abs(family.mean_slopes(predictor)[0]), 1e-300),
            )
        frame = pd.DataFrame(
            {"effect": found.values, "se": se, "lower": ends[:, 0], "upper": ends[:, 1]}
        )
        for column, values in {
            **(named or {}),
            name: np.asarray(x) if isinstance(x, pd.arrays.NumpyExtensionArray) else x,
        }.items():
            frame.insert(
                0,
                column,
                values.array if isinstance(values, pd.Series) else values,
                allow_duplicates=True,
            )
        return frame
