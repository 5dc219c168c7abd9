"""A grid over two smooth covariates, and the fit on it: the tables behind the maps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.errors import SmoothError, check_choice
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.effects.lookup import Effect, find_effect
from addsmooth.inference.effects.values import Values
from addsmooth.inference.prediction import NewRows
from addsmooth.projection import Points
from addsmooth.projection.points import Array
from addsmooth.search.ordering import canonical_order, evenly
from addsmooth.terms.term import Smooth

NEAR = 0.6  # of the distance at which a prediction warns


@dataclass(frozen=True, eq=False)
class Plane:
    """`remoteness` is each point's distance to the data, in units of `NEAR`."""

    analysis: Analysis
    effects: tuple[Effect, Effect]
    mesh: tuple[Array, ...]
    remoteness: Array

    @classmethod
    def of(cls, analysis: Analysis, x: str, y: str) -> Plane:
        design, size = analysis.design, 70 if analysis.effects.cheap else 36
        first, second = effects = find_effect(design, x), find_effect(design, y)
        graded = all(not (e.term.linear or e.term.levels_of(e.covariate)) for e in effects)
        if first.name == second.name or not graded:
            raise SmoothError(
                f"A map needs two different smooth covariates that are numbers, not {x!r} and "
                f"{y!r}. For a factor, use plot_partial(x, by=g)."
            )
        covariates = tuple((effect.term, effect.covariate) for effect in effects)
        axes = [analysis.fit.problem.axis(*each) for each in covariates]
        mesh = tuple(np.meshgrid(*(np.linspace(axis.low, axis.high, size) for axis in axes)))
        remoteness = analysis.support.remoteness(covariates, [values.ravel() for values in mesh])
        return cls(analysis, effects, mesh, remoteness.reshape(size, size) / NEAR)

    def predictions(self, at: Mapping[str, Any]) -> tuple[pd.DataFrame, dict[str, Any]]:
        """The table, and where the other columns were held. Groups are left out unless named."""
        analysis, design = self.analysis, self.analysis.design
        names = design.parsed.columns([*design.parsed.predictors, *design.parsed.offsets])
        offset_name = analysis.observations.request.named.get("offset")
        for name in at:
            check_choice("column in at", name, [*names, *filter(None, [offset_name])])
        for name in (name for name in at if name in design.predictors and design.is_numeric(name)):
            Values(design, name).check_inside(Values(design, name).given(at[name]))
        held = {name: _typical(design.columns[name], design.is_discrete(name)) for name in names}
        held |= at
        offset = held.get(offset_name, float(np.median(analysis.observations.offset)))  # type: ignore[arg-type]
        random = any(design.sources(term)[0] in at for term in design.terms.random)
        frame, plotted = pd.DataFrame([held]), self._columns()
        # Terms such as x:z depend on a plotted column too.
        if by_columns := all(name in design.columns for name in plotted):
            frame = frame.loc[[0] * self.remoteness.size].assign(**plotted)
        argument = offset if analysis.has_offset_argument else None
        if offset_name in plotted:  # the offset follows its column
            argument = offset_name
        rows = NewRows.of(analysis.observations, frame, argument, random)
        points = rows.points if by_columns else self.fill(rows.points)
        fit = analysis.fit
        predictor = fit.read(points) + fit.shift + rows.offset
        slopes = np.abs(fit.family.mean_slopes(predictor)[0])
        se = slopes * np.sqrt(analysis.variances(points))
        found = self.frame({"mean": fit.family.mean(predictor), "se": se})
        shown = {column for effect in self.effects for column in design.columns_of(effect.name)}
        used = [name for name in names if name in rows.columns or name not in design.predictors]
        others = [name for name in used if name not in shown]
        return found, {name: held[name] for name in others} | ({"offset": offset} if offset else {})

    def additivity(self) -> pd.DataFrame:
        """`local_additivity`, averaged over the term's other covariates."""
        (first, second), problem = self.effects, self.analysis.fit.problem
        pair = {first.name, second.name}
        term = next((t for t in problem.terms.multivariate if pair <= set(t.covariates)), None)
        if term is None:
            raise SmoothError(
                f"The model is additive in {first.name} and {second.name} as written. "
                f"Fit lla({first.name}, {second.name}) to map them."
            )
        own = problem.sample.points.only(term.label)
        others = [j for j in range(term.width) if not pair & set(term.covariates[j : j + 1])]
        count = 1 if not others else 12 if self.analysis.effects.cheap else 6
        order = canonical_order(own, own.terms[term.label][:, (others or [0])[0]], [term])
        rows = evenly(order, count)
        grid = np.vstack([self.fill(own.take(np.array([row]))).terms[term.label] for row in rows])
        maps = self.analysis.additivity(term, grid)
        return self.frame({k: own.reshape(len(rows), -1).mean(axis=0) for k, own in maps.items()})

    def fill(self, row: Points) -> Points:
        """Repeat one row of data, with the two covariates set to the grid."""
        terms = {}
        for term in (term for term in self.analysis.design.terms if term.label in row.terms):
            terms[term.label] = x = np.repeat(row.terms[term.label], self.remoteness.size, axis=0)
            for effect, values in zip(self.effects, self.mesh, strict=True):
                if isinstance(term, Smooth) and effect.name in term.covariates:
                    x[:, term.covariates.index(effect.name)] = values.ravel()
        return Points(terms)

    def frame(self, values: Mapping[str, Array]) -> pd.DataFrame:
        own = pd.DataFrame({**values, "near": self.remoteness.ravel() <= 1})
        return pd.concat([pd.DataFrame(self._columns()), own], axis=1)

    def _columns(self) -> dict[str, Any]:
        pairs = zip(self.effects, self.mesh, strict=True)
        design = self.analysis.design
        return {e.name: table.in_kind_of(design.values(e.name), v.ravel()) for e, v in pairs}


def _typical(values: pd.Series, discrete: bool) -> Any:
    levels = discrete or table.is_factor(values) or values.dtype == bool
    return values.mode()[0] if levels else values.median()
