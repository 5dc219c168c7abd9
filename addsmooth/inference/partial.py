"""Partial effects as tables: which effect a name means, its values and its band."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.errors import SmoothError, unknown
from addsmooth.formula import table
from addsmooth.formula.design import Design
from addsmooth.inference.effects import Effects
from addsmooth.inference.uncertainty import Uncertainty, critical_value, simultaneous_value
from addsmooth.projection.points import Array
from addsmooth.terms import INTERCEPT, Term


@dataclass(frozen=True)
class Effect:
    """One covariate of a smooth term, or a linear term of one factor."""

    term: Term
    covariate: int = 0

    @property
    def name(self) -> str:
        return self.term.label if self.term.linear else self.term.covariates[self.covariate]

    @property
    def levels(self) -> list[int | None]:
        return list(range(len(self.term.levels))) if self.term.levels else [None]


def smooth_effects(design: Design) -> list[Effect]:
    smooth = [term for term in design.terms if not term.linear]
    return [Effect(term, j) for term in smooth for j in range(len(term.covariates))]


def linear_effects(design: Design) -> list[Effect]:
    linear = [term for term in design.terms if term.linear and term.label != INTERCEPT]
    return [Effect(term) for term in linear if design.is_main_effect(term)]


def find_effects(design: Design, name: str | int) -> list[Effect]:
    """By position, covariate, term label (with or without its options), or source column."""
    effects = smooth_effects(design) + linear_effects(design)
    if isinstance(name, int | np.integer):
        if not -len(effects) <= name < len(effects):
            raise SmoothError(
                f"There is no effect at position {name}: the model has {len(effects)}."
            )
        return [effects[name]]

    def bare(text: str) -> str:
        return str(text).replace(" ", "").replace("`", "")

    for names_of in (
        lambda e: [e.name],
        lambda e: [bare(e.name), bare(e.term.label)],
        lambda e: [bare(f"{e.term.kind}({','.join(e.term.covariates)})")],
        lambda e: design.columns_of(e.name),
    ):
        if found := [e for e in effects if name in names_of(e) or bare(name) in names_of(e)]:
            return found
    raise unknown(
        "covariate or term", name, [e.name for e in effects] + [e.term.label for e in effects]
    )


def find_effect(design: Design, name: str | int) -> Effect:
    found = find_effects(design, name)
    plain = [effect for effect in found if not effect.term.by] or found
    if len(plain) > 1:
        choices = [
            e.name if e.name != plain[0].name or len({p.term for p in plain}) == 1 else e.term.label
            for e in plain
        ]
        raise SmoothError(f"{name!r} has several effects. Name one of: {', '.join(choices)}.")
    return plain[0]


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
        frames = []
        for level in effect.levels:
            if effect.term.linear:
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
        if term.linear:
            return self.effects.term_values(term, self.design.points.take(rows))
        x, values = self.design.points.terms[term.label][rows], np.zeros(len(rows))
        for level in effect.levels:
            own = slice(None) if level is None else x[:, -1] == level
            values[own] = self.effects.curve_values(
                term, effect.covariate, x[own, effect.covariate], level
            )
        return values

    def numbers(self, name: str, values: Any) -> Array:
        """Values of a covariate as the user gives them, perhaps dates."""
        given = table.plain(
            pd.Series(values if pd.api.types.is_list_like(values) else [values]), name
        )
        x = table.numbers(table.conform(given, self.design.values(name), name), name)
        if not (len(x) and np.isfinite(x).all()):
            raise SmoothError(f"The values given for {name} must be finite, and at least one.")
        return x

    def _smooth_rows(
        self, effect: Effect, level: int | None, at: Any, reference: Any, derivative: bool
    ) -> tuple[Any, Array]:
        term, j, effects = effect.term, effect.covariate, self.effects
        x = effects.grid(term, j) if at is None else self.numbers(effect.name, at)
        if reference is not None:
            both = effects.partial_rows(
                term, j, np.r_[x, self.numbers(effect.name, reference)[0]], level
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
        term, values = effect.term, self.design.values(effect.name)
        if not table.is_factor(values):
            x = self.design.points.terms[term.label]
            grid = (
                np.linspace(x.min(), x.max(), 100) if at is None else self.numbers(effect.name, at)
            )
            rows = self.effects.rows_at(term, grid[:, None])
            base = self.effects.mean_row(term)
            if derivative:
                ends = self.effects.rows_at(term, np.array([[x.min()], [x.max()]]))
                rows, base = np.tile(np.diff(ends) / np.ptp(x), len(grid)), 0 * base
            elif reference is not None:
                base = self.effects.rows_at(term, self.numbers(effect.name, reference)[:, None])
            return table.in_kind_of(values, grid), rows - base
        if derivative:
            raise SmoothError(f"{effect.name} is a factor, and has no derivative.")
        first = values.drop_duplicates().sort_values()
        rows = self.effects.rows_at(term, self.design.points.terms[term.label][first.index])
        levels = first.tolist()

        def position(level: Any) -> int:
            if level not in levels:
                raise unknown(f"level of {effect.name}", level, levels)
            return levels.index(level)

        chosen = [position(level) for level in (levels if at is None else np.atleast_1d(at))]
        base = self.effects.mean_row(term) if reference is None else rows[:, [position(reference)]]
        return [levels[k] for k in chosen], rows[:, chosen] - base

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
            bias = np.abs(rows.T @ self.uncertainty.bias) / (se + 1e-8 * se.max() + 1e-300)
            critical = simultaneous_value(whole, alpha, df) + bias.max()
        reach = critical * se
        return pd.DataFrame(
            {"effect": estimate, "se": se, "lower": estimate - reach, "upper": estimate + reach}
        )
