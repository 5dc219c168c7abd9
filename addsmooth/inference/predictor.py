"""Predictions for a user's table: values, intervals, terms and draws."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from addsmooth import limits
from addsmooth.data import table
from addsmooth.data.observations import Observations
from addsmooth.errors import ExtrapolationWarning, SmoothError, warn
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.prediction import NewRows, Prediction
from addsmooth.inference.uncertainty import root_of
from addsmooth.likelihoods.gaussian import Gaussian
from addsmooth.projection.points import Array, grouping
from addsmooth.search.working import with_mean
from addsmooth.terms import INTERCEPT


@dataclass(frozen=True, eq=False)
class Predictions:
    """`observations` are the rows of the fit, with any copies: the default for `new`."""

    analysis: Analysis
    observations: Observations
    warns: bool = True

    def rows(
        self,
        new: Any,
        offset: Any = None,
        offsets: bool = True,
        random: bool = True,
        sides: bool = False,
    ) -> NewRows:
        """Warns where they are far from the data."""
        analysis, own = self.analysis, self.observations
        design, request = analysis.design, own.request
        if new is None:
            return self._own_rows(offset, random)
        if offset is None and offsets and analysis.has_offset_argument:
            offset = request.named.get("offset")
            if offset is None:
                raise SmoothError(
                    "The fit had an offset array. Give the new rows' with offset=, or pass "
                    "offset=0."
                )
        rows = NewRows.of(
            analysis.observations, new, offset, random, request.sides if sides else (), offsets
        )
        if not self.warns:
            return rows
        if remote := analysis.support.remote(rows.points):
            count = np.any(list(remote.values()), axis=0).sum()
            warn(
                f"{count} of the new rows lie outside the data or far from every row (in "
                f"{'; '.join(remote)}). The fit is extended to them, and is less sure there.",
                ExtrapolationWarning,
            )
        for label in (
            design.in_empty_cells(rows.columns, len(rows.points)) if len(rows.points) else ()
        ):
            warn(
                f"Some new rows are in a cell of {label} that had no data. They get no "
                "interaction.",
                ExtrapolationWarning,
            )
        return rows

    def values(self, new: Any, offset: Any, which: str, random: bool) -> pd.Series:
        rows = self.rows(new, offset, random=random, sides=which not in ("mean", "linear"))
        values = (
            self.analysis.fit.read(rows.sides[which])
            if which in rows.sides
            else self._predictor(rows)
        )
        if which == "sd":
            values = self.analysis.noise_sd(rows, values, self._weights(new, None, rows))
        return pd.Series(
            rows.expand(self.analysis.fit.family.mean(values) if which == "mean" else values),
            rows.index,
        )

    def with_intervals(
        self, new: Any, offset: Any, weights: Any, which: str, random: bool
    ) -> Prediction:
        analysis, family = self.analysis, self.analysis.fit.family
        observed = family.least_squares and which == "mean"
        rows = self.rows(
            new, offset, random=random, sides=observed or which not in ("mean", "linear")
        )
        if which in rows.sides:
            rows = replace(rows, points=rows.sides[which], offset=np.array(-analysis.fit.shift))
            which = "linear"
        values, noise = self._predictor(rows), None
        if observed or which == "sd":
            weights = self._weights(new, weights, rows)
            noise = analysis.noise_sd(rows, values, weights) ** 2
        if which == "sd":
            return self._of_noise(rows, values, weights, noise)
        if noise is not None:
            noise = rows.expand(noise + self._of_new_groups(rows))
        se = np.sqrt(analysis.uncertainty.variances(rows.points)) if len(values) else values
        scale = family if which == "mean" else Gaussian()
        return Prediction(
            rows.index, rows.expand(values), rows.expand(se), noise, analysis.curve_df, scale
        )

    def terms(self, new: Any, offset: Any) -> pd.DataFrame:
        rows = self.rows(new, offset)
        effects = self.analysis.effects
        terms = self.analysis.design.terms
        level = self.analysis.fit.shift + sum(
            effects.estimate(effects.mean_row(t))[0] for t in terms if not t.random
        )
        columns = {INTERCEPT: np.full(len(rows.points), level)}
        columns |= {
            term.label: effects.term_values(term, rows.points)
            for term in terms
            if term.label != INTERCEPT
        }
        return rows.frame(columns | ({"(offset)": rows.offset} if rows.offset.any() else {}))

    def draws(
        self, new: Any, offset: Any, random: bool, count: int, seed: int | None
    ) -> pd.DataFrame:
        """From the normal law of the rows' predictors, or of the coefficients if fewer."""
        if not (isinstance(count, int | np.integer) and count > 0):
            raise SmoothError(f"draws must be a positive whole number, not {count!r}.")
        rows, fit = self.rows(new, offset, random=random), self.analysis.fit
        n, size = len(rows.points), fit.smoother.size
        limits.COVARIANCES.check(min(n, size), "sample")
        functionals = (
            np.eye(size)
            if size < n
            else fit.smoother.read_transposed(grouping(np.arange(n), np.ones(n), n), rows.points)
        )
        root = root_of(self.analysis.uncertainty.covariance(functionals))
        errors = root @ np.random.default_rng(seed).standard_normal((len(root), count))
        errors = fit.smoother.read(errors, rows.points) if size < n else errors
        return pd.DataFrame(
            rows.expand(fit.family.mean(self._predictor(rows)[:, None] + errors)), rows.index
        )

    def _own_rows(self, offset: Any, random: bool) -> NewRows:
        analysis = self.analysis.needing_rows("A prediction without new rows")
        own = self.observations
        shift, design = own.response.offset, own.design
        if offset is not None:
            shift = (
                shift
                - own.offset
                + table.row_numbers(pd.DataFrame(index=own.index), "offset", offset, 0)
            )
        points = analysis.design.points
        sides = {name: analysis.observations.side_points(name) for name in own.sides}
        if (copies := analysis.copies) is not None:
            points, sides = points.take(copies), {k: side.take(copies) for k, side in sides.items()}
        rows = NewRows(own.index, np.ones(design.rows, bool), design.columns, points, shift, sides)
        return rows if random else rows.without_groups(design)

    def _predictor(self, rows: NewRows) -> Array:
        family = self.analysis.fit.family
        values = self.analysis.predictor(rows) if len(rows.points) else np.zeros(0)
        if self.warns and not family.least_squares and not family.allows(family.mean(values)).all():
            warn(
                f"Some predictions are outside the range of the {family.description} model. "
                "A log or logit link keeps them inside.",
                ExtrapolationWarning,
            )
        return values

    def _weights(self, new: Any, weights: Any, rows: NewRows) -> Array:
        """Return the new rows' weights, in the unit of the fit's."""
        own = self.observations
        if new is None and weights is None:
            return own.response.weights
        frame = pd.DataFrame(index=own.index) if new is None else table.as_frame(new)
        if weights is None and own.request.named.get("weights") in frame.columns:
            weights = own.request.named["weights"]
        unit = self.analysis.response.unit
        return np.maximum(table.row_weights(frame, weights, unit) / unit, 1e-200)[rows.complete]

    def _of_new_groups(self, rows: NewRows) -> Array:
        """The variance of the random effects that a new row has and its prediction lacks."""
        total = np.zeros(len(rows.points))
        for term, basis, finding in self.analysis.random_parts:
            members = basis.members(rows.points)
            root = term.root(finding, self.analysis.variance)
            total += (1 - members.shares[:, 0]) * np.square(members.columns @ root).sum(axis=1)
        return total

    def _of_noise(self, rows: NewRows, values: Array, weights: Array, noise: Any) -> Prediction:
        from statsmodels.genmod.families import links

        analysis = self.analysis
        if not analysis.fit.family.least_squares:
            raise SmoothError(
                "Intervals for the noise are for Gaussian models only. predict gives its size."
            )
        variance = np.full(len(values), 0.5 / analysis.room)
        if model := analysis.noise_model:
            at = with_mean(rows.with_noise, values - rows.offset, weights)
            variance = model.covariance.variances(at)
        logs = np.log(noise) / 2
        return Prediction(
            rows.index,
            rows.expand(logs),
            rows.expand(np.sqrt(variance)),
            None,
            np.inf,
            Gaussian(links.Log()),
        )
