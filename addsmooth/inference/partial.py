"""Partial effects as tables, with their bands."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.errors import ExtrapolationWarning, SmoothError, check_choice, unknown, warn
from addsmooth.formula import table
from addsmooth.formula.design import Design
from addsmooth.inference.effects import Effects
from addsmooth.inference.lookup import Effect
from addsmooth.inference.support import MARGIN
from addsmooth.inference.uncertainty import Uncertainty, critical_value, simultaneous_value
from addsmooth.projection.axis import RANK_SHARE
from addsmooth.projection.lines import Interpolation
from addsmooth.projection.points import Array, grouping


@dataclass(frozen=True, eq=False)
class PartialEffects:
    design: Design
    effects: Effects
    uncertainty: Uncertainty

    def table(
        self,
        effect: Effect,
        at: Any = None,
        reference: Any = None,
        derivative: bool = False,
        simultaneous: bool = False,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """For a factor `by`, the curves of its levels are stacked, with a column for the level."""
        if derivative and reference is not None:
            raise SmoothError("A derivative has no reference value. Leave one of the two out.")
        check_choice("value of derivative", derivative, (False, True))
        if pd.api.types.is_list_like(reference) and len(reference) != 1:
            raise SmoothError(f"reference must be one value, not {reference!r}.")
        frames = []
        for level in effect.levels:
            if effect.term.linear and self.design.is_discrete(effect.name):
                x, rows = self._level_rows(effect, at, reference, derivative)
            elif effect.through:
                x, rows = self._column_rows(effect, at, reference, derivative)
            elif effect.term.linear:
                x, rows = self._linear_rows(effect, at, reference, derivative)
            else:
                x, rows = self._smooth_rows(effect, level, at, reference, derivative)
            frame = self._band(rows, simultaneous, alpha)
            if level is not None and effect.term.levels:
                frame.insert(
                    0, str(effect.term.by), effect.term.levels[level], allow_duplicates=True
                )
            frame.insert(0, effect.name, x, allow_duplicates=True)
            frames.append(frame)
        return pd.concat(frames, ignore_index=True)

    def at_data(self, effect: Effect, rows: Array) -> Array:
        """The effect at some training rows: what partial residuals scatter around."""
        term = effect.term
        if effect.through:
            x = table.numbers(self.design.values(effect.name), effect.name)
            curve = self.effects.estimate(self._column_curve(effect))
            return np.interp(x[rows], _column_grid(x), curve)
        if term.linear:
            return self.effects.term_values(term, self.design.points.take(rows))
        x, values = self.design.points.terms[term.label][rows], np.zeros(len(rows))
        for level in effect.levels:
            own = slice(None) if level is None else x[:, -1] == level
            values[own] = self.effects.curve_values(
                term, effect.covariate, x[own, effect.covariate], level
            )
        return values

    def _numbers(self, name: str, values: Any) -> Array:
        """Values of a covariate as the user gives them, perhaps dates."""
        given = table.plain(
            pd.Series(values if pd.api.types.is_list_like(values) else [values]), name
        )
        seen = self.design.values(name)
        x = table.numbers(table.conform(given, seen, name), name)
        if not (len(x) and np.isfinite(x).all()):
            raise SmoothError(f"The values given for {name} must be finite, and at least one.")
        known = table.numbers(seen, name)
        low, high = known.min(), known.max()
        if np.any(np.abs(x - (low + high) / 2) > (0.5 + MARGIN) * (high - low)):
            warn(f"Some values given for {name} lie outside the data.", ExtrapolationWarning)
        return x

    def _smooth_rows(
        self, effect: Effect, level: int | None, at: Any, reference: Any, derivative: bool
    ) -> tuple[Any, Array]:
        term, j, effects = effect.term, effect.covariate, self.effects
        x = effects.grid(term, j) if at is None else self._numbers(effect.name, at)
        if reference is not None:
            both = effects.partial_rows(
                term, j, np.r_[x, self._numbers(effect.name, reference)[0]], level
            )
            rows = both[:, :-1] - both[:, -1:]
        elif derivative:
            rows = effects.partial_rows(term, j, x, level, slope=True)
        else:
            _, rows, centre = effects.centred_curve(term, j, level)
            rows = rows if at is None else effects.partial_rows(term, j, x, level) - centre
        return table.in_kind_of(self.design.values(effect.name), x), rows

    def _linear_rows(
        self, effect: Effect, at: Any, reference: Any, derivative: bool
    ) -> tuple[Any, Array]:
        term, x = effect.term, self.design.points.terms[effect.term.label]
        grid = np.linspace(x.min(), x.max(), 100) if at is None else self._numbers(effect.name, at)
        rows = self.effects.rows_at(term, grid[:, None])
        if derivative:
            ends = self.effects.rows_at(term, np.array([[x.min()], [x.max()]]))
            rows = np.tile(np.diff(ends) / np.ptp(x), len(grid))
        elif reference is None:
            rows = rows - self.effects.mean_row(term)
        else:
            rows = rows - self.effects.rows_at(term, self._numbers(effect.name, reference)[:, None])
        return table.in_kind_of(self.design.values(effect.name), grid), rows

    def _level_rows(
        self, effect: Effect, at: Any, reference: Any, derivative: bool
    ) -> tuple[Any, Array]:
        if derivative:
            raise SmoothError(f"{effect.name} is a factor, and has no derivative.")
        term, values = effect.term, self.design.values(effect.name)
        first = values.drop_duplicates().sort_values()
        levels = first.tolist()
        if effect.through:
            rows = self._with_column(effect, first)
        else:
            rows = self.effects.rows_at(term, self.design.points.terms[term.label][first.index])

        def position(level: Any) -> int:
            if level not in levels:
                raise unknown(f"level of {effect.name}", level, levels)
            return levels.index(level)

        chosen = [position(level) for level in (levels if at is None else np.atleast_1d(at))]
        shares = np.bincount(pd.factorize(values, sort=True)[0], self._weights) / len(values)
        base = rows @ shares if reference is None else rows[:, position(np.ravel(reference)[0])]
        return [levels[k] for k in chosen], rows[:, chosen] - base[:, None]

    def _column_rows(
        self, effect: Effect, at: Any, reference: Any, derivative: bool
    ) -> tuple[Any, Array]:
        values = self.design.values(effect.name)
        grid = _column_grid(table.numbers(values, effect.name))

        def rows_at(x: Array) -> Array:
            return self._with_column(effect, pd.Series(table.in_kind_of(values, x)))

        x = grid if at is None else self._numbers(effect.name, at)
        if derivative:  # one-sided at the ends, beyond which a transform may not exist
            step = 1e-5 * np.ptp(grid)
            below, above = x - step * (x != grid[0]), x + step * (x != grid[-1])
            rows = (rows_at(above) - rows_at(below)) / (above - below)
        elif reference is not None:
            rows = rows_at(x) - rows_at(self._numbers(effect.name, reference))
        else:
            curve = self._column_curve(effect)
            rows = curve if at is None else rows_at(x) - rows_at(grid[:1]) + curve[:, :1]
        return table.in_kind_of(values, x), rows

    def _column_curve(self, effect: Effect) -> Array:
        """The centred effect on the column's grid."""

        def make() -> Array:
            values = self.design.values(effect.name)
            x = table.numbers(values, effect.name)
            grid = _column_grid(x)
            rows = self._with_column(effect, pd.Series(table.in_kind_of(values, grid)))
            return rows - rows @ Interpolation(grid).average(x, self._weights)[:, None]

        return self.effects.fit.problem.remember(("column", effect), make)

    def _with_column(self, effect: Effect, values: pd.Series) -> Array:
        """The terms that use a column, averaged over the rows with it set to each value."""
        design, count = self.design, len(values)
        others, shares = self.effects.background()
        if all(design.sources(term) == [effect.name] for term in effect.through):
            others, shares = others[:1], np.ones(1)
        group = np.repeat(np.arange(count), len(others))
        columns = {
            name: (values.iloc[group] if name == effect.name else old.iloc[np.tile(others, count)])
            for name, old in design.columns.items()
        }
        columns = {name: new.reset_index(drop=True) for name, new in columns.items()}
        points = design.encode(columns, len(group)).only(*(term.label for term in effect.through))
        averages = grouping(group, np.tile(shares, count), count)
        return self.effects.fit.smoother.read_transposed(averages, points)

    @property
    def _weights(self) -> Array:
        return self.effects.fit.problem.unweighted.sample.weights

    def _band(self, rows: Array, simultaneous: bool, alpha: float) -> pd.DataFrame:
        df, estimate = self.uncertainty.curve_df, self.effects.estimate(rows)
        parts = np.array_split(rows, -(-rows.shape[1] // 500), axis=1)
        covariances = [self.uncertainty.covariance(part) for part in parts]
        se = np.sqrt(np.maximum(np.concatenate([np.diag(each) for each in covariances]), 0))
        critical = critical_value(alpha, df)
        if simultaneous:
            whole = (
                self.uncertainty.covariance(rows[:, :: len(parts)])
                if len(parts) > 1
                else covariances[0]
            )
            critical = simultaneous_value(whole, alpha, df) + self.uncertainty.band_bias(rows, se)
        reach = critical * se
        return pd.DataFrame(
            {"effect": estimate, "se": se, "lower": estimate - reach, "upper": estimate + reach}
        )


def _column_grid(x: Array) -> Array:
    """Closer together where the data are dense."""
    levels = np.linspace(0, 1, 100)
    even = x.min() + levels * np.ptp(x)
    grid = np.unique(RANK_SHARE * np.quantile(x, levels) + (1 - RANK_SHARE) * even)
    return grid.clip(x.min(), x.max())
