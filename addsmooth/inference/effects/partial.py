"""Effects as tables, with their bands: along a covariate, between levels, and on either scale."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.design import Design
from addsmooth.data.names import gap_of
from addsmooth.errors import SmoothError, check_choice
from addsmooth.inference.effects import slopes
from addsmooth.inference.effects.averages import Averages, Estimates
from addsmooth.inference.effects.lookup import Effect, whole_column
from addsmooth.inference.effects.values import Values
from addsmooth.inference.support import Support
from addsmooth.inference.uncertainty import Uncertainty, critical_value, simultaneous_value
from addsmooth.projection.bases.lines import Interpolation
from addsmooth.projection.points import Array, spans
from addsmooth.terms.term import Smooth, Term

Held = Mapping[str, pd.Series]  # other columns, each at one value
SCALES = ("linear", "mean")
COLUMNS = ["effect", "se", "lower", "upper"]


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
    averages: Averages
    support: Support
    uncertainty: Uncertainty
    df: Callable[[Array], Array]  # of the errors of some functionals

    @property
    def design(self) -> Design:
        return self.averages.design

    def table(self, effect: Effect, query: Query, by: Any = None) -> pd.DataFrame:
        """Tabulate an effect. Curves for several levels, or values of `by`, are stacked."""
        if by is None and query.which == "mean" and effect.term.levels:
            by = self.design.columns_of(str(effect.term.by))[0]
        if by is not None or query.which == "mean":
            effect = whole_column(self.design, effect)
        curves: list[tuple[int | None, Held]] = [(level, {}) for level in effect.levels]
        if by is not None:
            column, given = next(iter(by.items())) if isinstance(by, dict) else (by, None)
            curves = [(None, held) for held in self.slices(column, given, effect.name)]
        frames = []
        for level, held in curves:
            x = self._where(effect, query.at, level, [held])
            named = {name: value.iloc[0] for name, value in held.items()}
            if level is not None and effect.term.levels:
                named = {str(effect.term.by): effect.term.levels[level]}
            found = self._estimates(effect, x, query, level, held)
            frames.append(self._band(found, query, {**named, effect.name: x}))
        return pd.concat(frames, ignore_index=True)

    def difference(self, effect: Effect, by: str, levels: Any, query: Query) -> pd.DataFrame:
        """Tabulate the first of two values of `by` less the second, along a covariate."""
        effect = whole_column(self.design, effect)
        if len(both := self.slices(by, levels, effect.name)) != 2:
            raise SmoothError(f"Name the two values of {by} to compare, as in levels=(a, b).")
        x = self._where(effect, query.at, None, both)
        first, second = (self._at(effect, x, query.which, None, held) for held in both)
        return self._band(first - second, replace(query, which="linear"), {effect.name: x})

    def of_gap(self, effect: Effect, query: Query) -> pd.DataFrame | None:
        """Tabulate a missing value's effect on the scale of its curve, if the column has gaps."""
        cleaning, name = self.averages.rows.request.cleaning, effect.name
        if name not in cleaning.gaps or effect.term.by:
            return None
        mark, own = gap_of(cleaning.gaps[name]), whole_column(self.design, effect)
        x = pd.Series([cleaning.filling(name)] * 2)
        terms = [t for t in self.design.terms.fixed if {name, mark} & {*self.design.sources(t)}]
        both = self.averages.at({name: x, mark: pd.Series([False, True])}, query.which, terms)
        found = both[1:]
        if query.which == "linear":
            found = found - (
                both[:1]
                - self._estimates(own if effect.through else effect, x[:1], query, None, {})
            )
        return self._band(found, replace(query, simultaneous=False), {name: [np.nan]})

    def slices(self, by: str, values: Any, along: str) -> list[Held]:
        if by not in self.design.predictors:
            by = next(iter(self.design.columns_of(by)), by)
        check_choice("column", by, [name for name in self.design.predictors if name != along])
        column = Values(self.design, by)
        column.check_inside(chosen := column.slices(values))
        return [{by: chosen.iloc[k : k + 1]} for k in range(len(chosen))]

    def _values(self, effect: Effect) -> Values:
        cyclic = effect.term.is_cyclic(effect.covariate) and self.design.parsed.by_dtype
        return Values(self.design, effect.name, cyclic)

    def _where(self, effect: Effect, at: Any, level: int | None, each: Sequence[Held]) -> pd.Series:
        """Return a default grid, or else the given values, with a warning if they lie outside."""
        values, effects = self._values(effect), self.averages.effects
        terms, held = effect.through or (effect.term,), [item for h in each for item in h.items()]
        if at is None and isinstance(effect.term, Smooth):
            return values.in_kind(effects.grid(effect.term, effect.covariate, level))
        if at is None:
            return values.grid(max(100, *map(effects.resolution, terms)), held)
        x = values.given(at)
        values.check_inside(x, held, self._remote(effect, x, level))
        return x

    def _remote(self, effect: Effect, x: pd.Series, level: int | None) -> bool:
        """Say whether some values are far from all the rows of a curve."""
        covariates, numbers = ((effect.term, effect.covariate),), self._values(effect).as_numbers
        smooth = isinstance(effect.term, Smooth)
        return smooth and bool(self.support.far(covariates, [numbers(x)], level).any())

    def _estimates(
        self, effect: Effect, x: pd.Series, query: Query, level: int | None, held: Held
    ) -> Estimates:
        at = partial(self._at, effect, which=query.which, level=level, held=held)
        values, name = self._values(effect), effect.name
        if query.reference is not None:  # in one average, so that both are over the same rows
            both = at(pd.concat([x, self._where(effect, query.reference, level, [held])]))
            return both[:-1] - both[-1:]
        if not query.derivative:
            return at(x) if query.which == "mean" else at(x) - self._centre(effect, level, held)
        if isinstance(effect.term, Smooth):
            return at(x, slope=True)
        if self.design.is_discrete(name) and not (effect.through and self.design.is_numeric(name)):
            raise SmoothError(f"{name} is a factor, and has no derivative.")
        # The difference is one-sided at the ends, beyond which a transform may not exist.
        own, (low, high) = table.numbers(x, name), values.range_within([])
        step = 1e-5 * (high - low)
        below, above = own - step * (own != low), own + step * (own != high)
        three = at(values.in_kind(np.r_[below, own, above]))
        under, here, over = (three[span] for span in spans([len(x)] * 3))
        steps = np.array([own - below, above - own])
        changes = np.array([(here - under).values, (over - here).values])
        left, right = usable = slopes.smooth_sides(changes, steps)
        total = np.sum(usable * steps, axis=0)
        return (over - here).scaled(right / total) - (under - here).scaled(left / total)

    def _at(
        self, effect: Effect, x: pd.Series, which: str, level: Any, held: Held, slope: bool = False
    ) -> Estimates:
        """Estimate the effect at some values, before it is centred."""
        term, effects, name = effect.term, self.averages.effects, effect.name
        if effect.through:
            settings = {column: own.repeat(len(x)) for column, own in held.items()} | {name: x}
            return self.averages.at(settings, which, self._terms(effect, held))
        if isinstance(term, Smooth):
            where = effect.covariate, self._values(effect).as_numbers(x), level, slope
            return self.averages.linear(effects.partial_rows(term, *where))
        data = self.design.points.terms[term.label]
        data = data[x.index] if self.design.is_discrete(name) else table.numbers(x, name)[:, None]
        return self.averages.linear(effects.rows_at(term, data))

    def _terms(self, effect: Effect, held: Held) -> list[Term]:
        used = {term for name in (effect.name, *held) for term in self.design.terms_using(name)}
        return [term for term in self.design.terms.fixed if term in used]

    def _centre(self, effect: Effect, level: int | None, held: Held) -> Estimates:
        """Estimate the effect's mean over the data. Curves at held values share their terms'."""
        effects, term = self.averages.effects, effect.term
        if isinstance(term, Smooth):
            return self.averages.linear(effects.centre(term, effect.covariate, level))
        if held or not effect.through:
            terms = self._terms(effect, held) if held else [term]
            return self.averages.linear(np.sum([effects.mean_row(t) for t in terms], axis=0))
        seen, grid = Values(self.design, effect.name).seen, self._where(effect, None, None, [])
        weights = effects.fit.problem.unweighted.sample.weights
        if self.design.is_discrete(effect.name):
            shares = np.bincount(pd.factorize(seen, sort=True)[0], weights) / len(seen)
        else:
            along = Interpolation(table.numbers(grid, ""))
            shares = along.average(table.numbers(seen, ""), weights)
        return self._at(effect, grid, "linear", None, {}).averaged(shares)

    def _band(self, found: Estimates, query: Query, first: Mapping[str, Any]) -> pd.DataFrame:
        """Add the band, and the `first` columns. A mean's is made on the link's scale."""
        uncertainty, family = self.uncertainty, self.uncertainty.fit.family
        se, df = uncertainty.errors(found.rows), self.df(found.rows)
        critical = critical_value(query.alpha, df)
        if query.simultaneous:
            whole = uncertainty.covariance(found.rows[:, :: -(-len(se) // 500)])
            widest = simultaneous_value(whole, query.alpha, float(np.median(df)))
            critical = np.maximum(critical, widest) + uncertainty.band_bias(found.rows, se)
        ends = found.values[:, None] + np.outer(critical * se, [-1, 1])
        if query.of_levels and family.link is not None:
            predictor = family.predictor(family.inside(found.values))
            steepness = np.maximum(np.abs(family.mean_slopes(predictor)[0]), 1e-300)
            ends = family.interval(predictor, critical * se / steepness)
        frame = pd.DataFrame(np.column_stack([found.values, se, ends]), columns=COLUMNS)
        for name, values in first.items():
            values = values.tolist() if isinstance(values, pd.Series) else values
            frame.insert(0, name, values, allow_duplicates=True)
        return frame
