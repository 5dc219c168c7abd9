"""Marginal effects: a slope for each number of the formula, and a contrast for each level."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.design import Design
from addsmooth.errors import SmoothError, check_choice
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.effects import slopes
from addsmooth.inference.effects.averages import Estimates
from addsmooth.inference.prediction import NewRows
from addsmooth.inference.uncertainty import critical_value, two_sided
from addsmooth.projection.points import Array, Points


@dataclass(frozen=True, eq=False, repr=False)
class MarginalEffects:
    """Effects on the mean, with the names of statsmodels' marginal effects."""

    names: list[str]
    margeff: Array
    margeff_cov: Array
    df: Array

    @classmethod
    def of(cls, analysis: Analysis, at: NewRows | str, dummy: bool) -> MarginalEffects:
        """With a link, the standard errors come from the delta method."""
        found = dict(_Margins.of(analysis, at).effects(dummy))
        if not found:
            raise SmoothError("The model has no covariate.")
        values, rows = zip(*((own.values, own.rows) for own in found.values()), strict=True)
        functionals = np.hstack(rows)
        covariance = analysis.uncertainty.covariance(functionals)
        factors, dfs = analysis.degrees.of_coefficients(functionals)
        covariance = covariance * np.sqrt(np.outer(factors, factors))
        return cls(list(found), np.concatenate(values), covariance, dfs)

    @property
    def margeff_se(self) -> Array:
        return np.sqrt(np.maximum(np.diag(self.margeff_cov), 0))

    @property
    def tvalues(self) -> Array:
        return two_sided(self.margeff, self.margeff_se, self.df)[0]

    @property
    def pvalues(self) -> Array:
        return two_sided(self.margeff, self.margeff_se, self.df)[1]

    def conf_int(self, alpha: float = 0.05) -> Array:
        reach = critical_value(alpha, self.df) * self.margeff_se
        return self.margeff[:, None] + np.outer(reach, [-1, 1])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        columns = ["dy/dx", "Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Conf. Int. Hi."]
        values = [self.margeff, self.margeff_se, self.tvalues, self.pvalues, self.conf_int(alpha)]
        return pd.DataFrame(np.column_stack(values), self.names, columns)

    summary = summary_frame

    def __repr__(self) -> str:
        return self.summary_frame().to_string()


@dataclass(frozen=True, eq=False)
class _Margins:
    """Average effects over `rows` with `shares`, or if `pooled` take them at the rows' mean."""

    analysis: Analysis
    rows: NewRows
    shares: Array
    pooled: bool = False

    @classmethod
    def of(cls, analysis: Analysis, at: NewRows | str) -> _Margins:
        if not isinstance(at, str):
            if not len(at.points):
                raise SmoothError("`at` has no complete row.")
            return cls(analysis, at, np.full(len(at.points), 1 / len(at.points)))
        check_choice("value of at", at, ("overall", "mean", "median"))
        design, response = analysis.design, analysis.response
        chosen, shares = np.arange(design.rows), response.weights / response.weights.sum()
        if analysis.effects.cheap and not analysis.fit.problem.parametric:
            chosen, shares = analysis.effects.background(analysis.options.budget.average_rows)
        if at == "median":
            chosen, shares = chosen[:1], np.ones(1)
        columns = design.taken(chosen)
        offset, weights = analysis.observations.offset_apart, response.weights
        middle = table.typical(pd.Series(offset), "median", weights)
        offset = np.array([middle]) if at == "median" else offset[chosen]
        if at != "overall":
            held = design.held_at(at, weights) | (
                _median_levels(analysis) if at == "median" else {}
            )
            columns |= {name: _repeated(value, columns[name]) for name, value in held.items()}
        whole = at == "overall" and len(chosen) == design.rows
        points = design.points.take(chosen) if whole else design.encode(columns, len(chosen))
        offset = offset + analysis.observations.offset_following(columns, len(chosen))
        rows = NewRows(pd.Index(chosen), np.ones(len(chosen), bool), columns, points, offset)
        return cls(analysis, rows, shares, pooled=at == "mean")

    def effects(self, dummy: bool) -> Iterator[tuple[str, Estimates]]:
        """Yield the smooth arguments' effects, and then the other columns'. Groups have none."""
        design = self.analysis.design
        fixed = [term for term in design.terms if not term.coded]
        columns = [name for term in fixed for name in design.sources(term)]
        for name in dict.fromkeys([*slopes.smooth_arguments(design), *columns]):
            if dummy and name in design.columns and _is_dummy(design, name):
                yield name, self._mean(name, 1) - self._mean(name, 0)
                continue
            if name not in design.columns or design.is_numeric(name):
                yield name, self._slope(name)
                continue
            label = next((t.label for t in fixed if t.linear and design.sources(t) == [name]), name)
            if design.is_discrete(name) or design.columns[name].dtype == bool:
                first, *others = design.columns[name].drop_duplicates().sort_values()
                base = self._mean(name, first)
                plain = label in (name, f"C({name})") and design.is_discrete(name)
                for level in others:
                    named = f"{label if plain else name}[T.{level}]"
                    lone = isinstance(level, bool) and label == name or not design.is_discrete(name)
                    yield name if lone else named, self._mean(name, level) - base

    def _mean(self, name: str, level: Any) -> Estimates:
        columns = {**self.rows.columns, name: self._all(name, level)}
        points = self.analysis.design.encode(columns, len(self.shares))
        following = partial(self.analysis.observations.offset_following, rows=len(self.shares))
        shift = following(columns) - following(self.rows.columns)
        predictor, family = self._predictor(points, shift), self.analysis.fit.family
        value = self.shares @ family.mean(predictor)
        gradient = self._gradient(family.mean_slopes(predictor)[0], points)
        return Estimates(np.array([value]), gradient)

    def _all(self, name: str, level: Any) -> pd.Series:
        """Give all rows one level, whether or not any of them has it."""
        seen = self.analysis.design.columns[name]
        return _repeated(level, seen.iloc[[0] * len(self.shares)].reset_index(drop=True))

    def _slope(self, name: str) -> Estimates:
        fit = self.analysis.fit
        parts, of_offset = slopes.stencil(fit, self.analysis.observations, self.rows, name)
        slope = slopes.slope(fit, parts, of_offset)
        first, second = fit.family.mean_slopes(self._predictor(self.rows.points))
        bend = second * (self.shares @ slope if self.pooled else slope)
        each = [(first * factor, at) for factor, at in parts] + [(bend, self.rows.points)]
        gradient = np.sum([self._gradient(*part) for part in each], axis=0)
        return Estimates(np.array([self.shares @ (first * slope)]), gradient)

    def _predictor(self, points: Points, shift: Array | float = 0) -> Array:
        values = self.analysis.predictor(replace(self.rows, points=points, unknown=None)) + shift
        return np.full(len(values), self.shares @ values) if self.pooled else values

    def _gradient(self, factors: Array, points: Points) -> Array:
        smoother, fixed = self.analysis.fit.smoother, self.analysis.averages.fixed(points)
        if not (fixed.terms and factors.any()):
            return np.zeros((smoother.size, 1))
        return smoother.read_transposed((self.shares * factors)[:, None], fixed)


def _is_dummy(design: Design, name: str) -> bool:
    return design.is_numeric(name) and set(np.unique(design.columns[name])) == {0, 1}


def _median_levels(analysis: Analysis) -> dict[str, Any]:
    """Return each factor's level at the medians of its dummies."""
    design, found, weights = analysis.design, {}, pd.Series(analysis.response.weights)
    for name in set(design.predictors) - set(design.held_at("median", weights.to_numpy())):
        shares = weights.groupby(design.columns[name], observed=True).sum() / weights.sum()
        found[name] = shares.idxmax() if shares.max() > 0.5 else shares.index[0]
    return found


def _repeated(value: Any, like: pd.Series) -> pd.Series:
    fits = not isinstance(value, float) if table.is_factor(like) else like.dtype == bool
    return pd.Series(value, like.index, like.dtype if fits else None)
