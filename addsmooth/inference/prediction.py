"""New rows, and predictions for them with intervals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.errors import SmoothError
from addsmooth.estimators.response import Response
from addsmooth.formula import table
from addsmooth.formula.design import Columns, Design
from addsmooth.inference.uncertainty import critical_value
from addsmooth.projection import Points
from addsmooth.projection.points import Array


@dataclass(frozen=True, eq=False)
class Rows:
    """A table's complete rows, encoded. `complete` marks them among all of `index`."""

    index: pd.Index
    complete: Array
    columns: Columns
    points: Points
    offset: Array

    @classmethod
    def of(cls, design: Design, data: Any, offset: Any = None) -> Rows:
        frame = table.as_frame(data)
        absent = [name for name in design.predictors if name not in frame.columns]
        if absent:
            raise SmoothError(
                f"The new data lacks the column {', '.join(map(repr, absent))}. Add it."
            )
        columns = {name: table.row_values(frame, name, name) for name in design.predictors}
        shift = table.row_numbers(frame, "offset", offset, 0)
        complete = table.complete_rows([*columns.values(), pd.Series(shift)], len(frame))
        columns = {
            name: table.conform(table.subset(values, complete), design.columns[name], name)
            for name, values in columns.items()
        }
        points = (
            design.encode(columns, int(complete.sum()))
            if complete.any()
            else design.points.take(slice(0))
        )
        return cls(frame.index, complete, columns, points, shift[complete])

    def expand(self, values: Array) -> Array:
        """NaN in the rows that are not complete."""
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
    response: Response

    @property
    def predicted_mean(self) -> Array:
        return self.response.mean(self.predictor)

    @property
    def se_mean(self) -> Array:
        return np.abs(self.response.mean_slopes(self.predictor)[0]) * self.predictor_se

    @property
    def var_pred_mean(self) -> Array:
        return self.se_mean**2

    @property
    def se_obs(self) -> Array:
        if self.var_resid is None:
            raise SmoothError("Intervals for new observations are for Gaussian models only.")
        return np.asarray(np.sqrt(self.var_pred_mean + self.var_resid))

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """For the mean, or with `obs` for a new observation."""
        reach = critical_value(alpha, self.df) * (self.se_obs if obs else self.predictor_se)
        return self.response.interval(self.predictor, reach)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        columns = {"mean": self.predicted_mean, "mean_se": self.se_mean}
        columns["mean_ci_lower"], columns["mean_ci_upper"] = self.conf_int(alpha=alpha).T
        if self.var_resid is not None:
            columns["obs_ci_lower"], columns["obs_ci_upper"] = self.conf_int(True, alpha).T
        return pd.DataFrame(columns, self.row_labels)

    def __repr__(self) -> str:
        return repr(self.summary_frame())
