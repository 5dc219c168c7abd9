"""Predictions for a user's table: values, intervals, terms and draws."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from addsmooth import limits
from addsmooth.data import table
from addsmooth.errors import ExtrapolationWarning, SmoothError, warn
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.effects.partial import SCALES
from addsmooth.inference.prediction import NewRows, Prediction
from addsmooth.inference.uncertainty import root_of
from addsmooth.likelihoods.gaussian import Gaussian
from addsmooth.projection.points import Array, each_row, slices
from addsmooth.search.working import with_mean
from addsmooth.terms.term import INTERCEPT


@dataclass(frozen=True, eq=False)
class Predictions:
    """Wherever a call takes `new`, None stands for the rows of the fit."""

    analysis: Analysis
    warns: bool = True

    def rows(
        self, new: Any, offset: Any, random: bool = True, sides: bool = False, offsets: bool = True
    ) -> NewRows:
        """Encode the rows, and warn if some are far from the data."""
        analysis, own = self.analysis, self.analysis.observations
        if new is None:
            return self._own_rows(offset, random)
        if offset is not None and not analysis.has_offset_argument:
            offsets = False  # however the fit's offset was spelled, the given one replaces it
        needed = offset is None and offsets and analysis.has_offset_argument
        if needed and (offset := own.request.named.get("offset")) is None:
            raise SmoothError(
                "The fit had an offset array. Give the new rows' with offset=, or pass offset=0."
            )
        rows = NewRows.of(own, new, offset, random, own.sides if sides else (), offsets)
        if self.warns and len(rows.points):
            self._warn_of_distance(rows)
        return rows

    def values(self, new: Any, offset: Any, which: str, random: bool) -> pd.Series:
        fit, rows = self.analysis.fit, self.rows(new, offset, random, which not in SCALES)
        values = fit.read(rows.sides[which]) if which in rows.sides else self._predictor(rows)
        if which == "sd":
            values = self.analysis.noise_sd(rows, values, self._weights(new, None, rows))
        values = fit.family.mean(values) if which == "mean" else values
        return pd.Series(rows.expand(values), rows.index)

    def with_intervals(
        self, new: Any, offset: Any, weights: Any, which: str, random: bool
    ) -> Prediction:
        analysis, family = self.analysis, self.analysis.fit.family
        observed = family.least_squares and which == "mean"
        rows = self.rows(new, offset, random, observed or which not in SCALES)
        if which in rows.sides:
            rows = replace(
                rows, points=rows.sides[which], offset=np.array(-analysis.fit.shift), unknown=None
            )
            which = "linear"
        values, noise = self._predictor(rows), None
        if observed or which == "sd":
            weights = self._weights(new, weights, rows)
            noise = analysis.noise_sd(rows, values, weights) ** 2
        if which == "sd":
            return self._of_noise(rows, values, weights, noise)
        if noise is not None:
            noise = rows.expand(noise + self._of_new_groups(rows))
        se = np.sqrt(self._variances(rows)) if len(values) else values
        scale = family if which == "mean" else Gaussian()
        estimates = rows.index, rows.expand(values), rows.expand(se)
        return Prediction(*estimates, noise, analysis.degrees.of_predictions, scale)

    def terms(self, new: Any, offset: Any) -> pd.DataFrame:
        rows, effects = self.rows(new, offset), self.analysis.effects
        terms = self.analysis.design.terms
        level = sum(effects.estimate(effects.mean_row(term))[0] for term in terms.fixed)
        columns = {term.label: effects.term_values(term, rows.points) for term in terms}
        for term in terms.fixed if rows.unknown else ():
            assert rows.unknown is not None
            each = effects.term_values(term, rows.unknown.points)
            columns[term.label][rows.unknown.rows] = rows.unknown.by_row(each).mean(axis=1)
        columns = {INTERCEPT: np.zeros(len(rows.points))} | columns
        columns[INTERCEPT] += self.analysis.fit.shift + level
        return rows.frame(columns | ({"(offset)": rows.offset} if rows.offset.any() else {}))

    def draws(
        self, new: Any, offset: Any, random: bool, count: int, seed: int | None
    ) -> pd.DataFrame:
        """Draw from the normal law of the rows' predictors, or of the coefficients if fewer."""
        if not (isinstance(count, int | np.integer) and count > 0):
            raise SmoothError(f"draws must be a positive whole number, not {count!r}.")
        rows, fit = self.rows(new, offset, random=random), self.analysis.fit
        n, size = len(rows.points), fit.smoother.size
        limits.COVARIANCES.check(min(n, size), "sample")
        limits.DRAWS.check(len(rows.index) * count, "sample")
        transposed = partial(fit.smoother.read_transposed, at=rows.points)
        functionals = np.eye(size) if size < n else transposed(each_row(np.ones(n)))
        root = root_of(self.analysis.uncertainty.covariance(functionals))
        rng = np.random.default_rng(seed)
        errors = root @ rng.standard_normal((len(root), count))
        predictor, out = self._predictor(rows), np.full((len(rows.index), count), np.nan)
        apart = self.analysis.unresolved(rows.points)  # variances that no two rows share
        if rows.unknown:
            apart[rows.unknown.rows] += rows.unknown.read(fit).var(axis=1)
        for some in slices(n, count) if n else ():
            own = fit.smoother.read(errors, rows.points.take(some)) if size < n else errors[some]
            if apart.any():
                own = own + np.sqrt(apart[some, None]) * rng.standard_normal(own.shape)
            out[np.flatnonzero(rows.complete)[some]] = fit.family.mean(predictor[some, None] + own)
        return pd.DataFrame(out, rows.index, copy=False)

    def _variances(self, rows: NewRows) -> Array:
        """Return the predictor's variances. An unknown value adds the spread of its effect."""
        analysis, unknown = self.analysis, rows.unknown
        variances = analysis.variances(rows.points)
        if unknown:
            each = unknown.by_row(analysis.variances(unknown.points))
            variances[unknown.rows] = each.mean(axis=1) + unknown.read(analysis.fit).var(axis=1)
        return variances

    def _warn_of_distance(self, rows: NewRows) -> None:
        if remote := self.analysis.support.remote(rows.points):
            count = np.any(list(remote.values()), axis=0).sum()
            warn(
                f"{count} of the new rows lie outside the data or far from every row (in "
                f"{'; '.join(remote)}). The fit is extended to them, and is less sure there.",
                ExtrapolationWarning,
            )
        for label in self.analysis.design.in_empty_cells(rows.columns, len(rows.points)):
            cell = f"Some new rows are in a cell of {label} that had no data."
            warn(f"{cell} They get no interaction.", ExtrapolationWarning)

    def _own_rows(self, offset: Any, random: bool) -> NewRows:
        own = self.analysis.with_rows.observations
        shift, design = own.response.offset, own.design
        if offset is not None:
            given = table.row_numbers(pd.DataFrame(index=own.index), "offset", offset, 0)
            shift = given + (shift - own.offset) * self.analysis.has_offset_argument
        sides, complete = {k: own.side_points(k) for k in own.sides}, np.ones(design.rows, bool)
        rows = NewRows(own.index, complete, design.columns, design.points, shift, sides)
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
        own = self.analysis.observations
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
            raise SmoothError("Intervals for the noise are for Gaussian models only. Use predict.")
        variance = np.full(len(values), 0.5 / analysis.room)
        if model := analysis.noise_model:
            at = with_mean(rows.with_noise, values - rows.offset, weights)
            variance = model.covariance.variances(at)
        logs, se = rows.expand(np.log(noise) / 2), rows.expand(np.sqrt(variance))
        return Prediction(rows.index, logs, se, None, np.inf, Gaussian(links.Log()))
