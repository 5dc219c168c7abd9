"""New rows, and predictions for them with intervals."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.cleaning import STAND_INS
from addsmooth.data.design import Design
from addsmooth.data.evaluation import PlainColumns
from addsmooth.data.observations import NOISE, Observations
from addsmooth.errors import SmoothError
from addsmooth.fitting.fit import Fit
from addsmooth.inference.uncertainty import critical_value
from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.projection import Points
from addsmooth.projection.points import Array


@dataclass(frozen=True, eq=False)
class Unknown:
    """The `rows` that have a value of which the fit knows nothing, such as a new level.

    `points` repeats each of them with typical values in its place, to be averaged over.
    """

    rows: Array
    points: Points

    def by_row(self, values: Array) -> Array:
        """Arrange values at the `points`, with a row for each of the `rows`."""
        return values.reshape(len(self.rows), -1)

    def read(self, fit: Fit) -> Array:
        return self.by_row(fit.read(self.points))


@dataclass(frozen=True, eq=False)
class NewRows:
    """A table's complete rows, encoded. `complete` marks them among all of `index`.

    `sides` holds the data of the further predictors that were asked for, by name.
    """

    index: pd.Index
    complete: Array
    columns: PlainColumns
    points: Points
    offset: Array
    sides: Mapping[str, Points] = field(default_factory=dict)
    unknown: Unknown | None = None

    @classmethod
    def of(
        cls,
        fitted: Observations,
        data: Any,
        offset: Any = None,
        random: bool = True,
        sides: Collection[str] = (),
        offsets: bool = True,
    ) -> NewRows:
        """Encode a table like the `fitted` rows.

        Without `random` the groups need not be given, and without `offsets` nor offset()'s columns.
        """
        frame, design = table.as_frame(data), fitted.design
        terms = design.terms if random else design.terms.fixed
        names = [name for term in terms for name in design.sources(term)]
        names += design.parsed.columns(design.parsed.offsets * offsets)
        names += [column for name in sides for column in fitted.sides[name].predictors]
        names, cleaning = fitted.request.sources(names), fitted.request.cleaning
        if absent := [name for name in names if name not in frame.columns]:
            hint = ", or pass random=False" * all(map(design.is_grouping, absent))
            listed = ", ".join(map(repr, absent))
            raise SmoothError(f"The new data lacks the column {listed}. Add it{hint}.")
        columns = {name: table.row_values(frame, name, name) for name in names}
        shift = table.row_numbers(frame, "offset", offset, 0)
        needed = [values for name, values in columns.items() if name not in cleaning.typical]
        complete = table.complete_rows([*needed, pd.Series(shift)], len(frame))
        columns = {name: table.subset(values, complete) for name, values in columns.items()}
        columns, unknown = cleaning.completed(columns)
        columns = design.conformed(columns)
        count = int(complete.sum())
        shift = shift[complete] + (design.offset(columns, count) if offsets and count else 0)
        others = {name: fitted.side_points(name, columns, count) for name in sides}
        rows = cls(frame.index, complete, columns, design.encode(columns, count), shift, others)
        if unknown:
            some = np.flatnonzero(np.any([*unknown.values()], axis=0))
            spread = cleaning.spread(columns, unknown, some)
            points = design.encode(spread, STAND_INS * len(some))
            rows = replace(rows, unknown=Unknown(some, points))
        return rows if random else rows.without_groups(design)

    def without_groups(self, design: Design) -> NewRows:
        if not design.terms.random:
            return self

        def ungrouped(points: Points) -> Points:
            terms = dict(points.terms)
            for label in (term.label for term in design.terms.random):
                terms[label] = np.column_stack([np.full(len(points), -1.0), terms[label][:, 1:]])
            return Points(terms)

        unknown = self.unknown and replace(self.unknown, points=ungrouped(self.unknown.points))
        fixed = {name for term in design.terms.fixed for name in design.sources(term)}
        columns = {name: values for name, values in self.columns.items() if name in fixed}
        return replace(self, columns=columns, points=ungrouped(self.points), unknown=unknown)

    @property
    def with_noise(self) -> Points:
        """The points, with the data of a variance formula if there is one."""
        return Points({**self.points.terms, **self.sides.get(NOISE, self.points).terms})

    def expand(self, values: Array) -> Array:
        """Spread values over all the rows, with NaN in those that are not complete."""
        out = np.full((len(self.index), *values.shape[1:]), np.nan)
        out[self.complete] = values
        return out

    def frame(self, columns: dict[str, Array]) -> pd.DataFrame:
        return pd.DataFrame({name: self.expand(v) for name, v in columns.items()}, self.index)


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """Predicted means and their intervals, with the names of statsmodels' prediction results.

    `var_resid` is the variance of a new observation about its mean, for Gaussian models.
    """

    row_labels: pd.Index
    predictor: Array
    predictor_se: Array
    var_resid: Array | None
    df: float
    family: Likelihood

    @property
    def predicted_mean(self) -> Array:
        return self.family.mean(self.predictor)

    @property
    def se_mean(self) -> Array:
        return np.abs(self.family.mean_slopes(self.predictor)[0]) * self.predictor_se

    @property
    def var_pred_mean(self) -> Array:
        return self.se_mean**2

    @property
    def se_obs(self) -> Array:
        if self.var_resid is None:
            raise SmoothError("Intervals for new observations are for Gaussian models only.")
        return np.asarray(np.sqrt(self.var_pred_mean + self.var_resid))

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """Return the interval for the mean, or with `obs` for a new observation."""
        reach = critical_value(alpha, self.df) * (self.se_obs if obs else self.predictor_se)
        return self.family.interval(self.predictor, reach)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        columns = {"mean": self.predicted_mean, "mean_se": self.se_mean}
        columns["mean_ci_lower"], columns["mean_ci_upper"] = self.conf_int(alpha=alpha).T
        if self.var_resid is not None:
            columns["obs_ci_lower"], columns["obs_ci_upper"] = self.conf_int(True, alpha).T
        return pd.DataFrame(columns, self.row_labels)

    def __repr__(self) -> str:
        return repr(self.summary_frame())
