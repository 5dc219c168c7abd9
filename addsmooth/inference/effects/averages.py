"""Predictions with some columns set to given values, averaged over the rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from addsmooth.data.design import Design
from addsmooth.data.observations import Observations
from addsmooth.inference.effects.functionals import Effects
from addsmooth.projection.points import Array, Points, grouping
from addsmooth.terms.term import Term

COLUMNS = 5  # a row with twice so many counts as two
SETTINGS = 10  # up to so many settings are each averaged over as many rows as the budget allows


@dataclass(frozen=True, eq=False)
class Estimates:
    """Values, and their gradients in the coefficients as columns, from which errors follow."""

    values: Array
    rows: Array

    def __sub__(self, other: Estimates) -> Estimates:
        return Estimates(self.values - other.values, self.rows - other.rows)

    def __getitem__(self, which: slice | Array | list[int]) -> Estimates:
        return Estimates(self.values[which], self.rows[:, which])

    def scaled(self, factors: Array) -> Estimates:
        return Estimates(self.values * factors, self.rows * factors)

    def averaged(self, shares: Array) -> Estimates:
        return Estimates(np.atleast_1d(self.values @ shares), self.rows @ shares[:, None])


@dataclass(frozen=True, eq=False)
class Averages:
    rows: Observations
    effects: Effects

    @property
    def design(self) -> Design:
        return self.rows.design

    def linear(self, rows: Array) -> Estimates:
        return Estimates(self.effects.estimate(rows), rows)

    def at(self, settings: Mapping[str, pd.Series], which: str, terms: Sequence[Term]) -> Estimates:
        """Estimate the mean, or some terms' sum, for each position in the settings.

        On the mean's scale each row keeps its own group effects, which count as known. So errors
        are those for the population of groups, and not for the groups at hand.
        """
        design, fit, count = self.design, self.effects.fit, len(next(iter(settings.values())))
        cost = count * max(len(design.predictors) // COLUMNS, 1)
        affordable = SETTINGS * fit.problem.budget.average_rows // cost
        others, shares = self.effects.background(affordable)
        in_offset = bool(set(settings) & set(self.rows.offset_columns))
        alone = all(set(design.sources(term)) <= set(settings) for term in terms) and not in_offset
        if which != "mean" and alone:
            others, shares = others[:1], np.ones(1)
        group, rows = np.repeat(np.arange(count), len(others)), np.tile(others, count)
        columns = design.taken(rows)
        columns |= {name: own.iloc[group].reset_index(drop=True) for name, own in settings.items()}
        points = design.encode(columns, len(group))
        shares = np.tile(shares, count)
        following = self.rows.offset_following(columns, len(rows))
        if which != "mean":
            own = points.only(*(term.label for term in terms))
            found = self.linear(fit.smoother.read_transposed(grouping(group, shares, count), own))
            offset = in_offset * np.bincount(group, shares * following, count)
            return replace(found, values=found.values + offset)
        offset = self.rows.offset_apart[rows] + following
        predictor = fit.read(points) + fit.shift + offset
        weights = grouping(group, shares * fit.family.mean_slopes(predictor)[0], count)
        gradients = fit.smoother.read_transposed(weights, self.fixed(points))
        return Estimates(np.bincount(group, shares * fit.family.mean(predictor), count), gradients)

    def fixed(self, points: Points) -> Points:
        """Leave the random effects out."""
        return points.only(*(t.label for t in self.design.terms.fixed if t.label in points.terms))
