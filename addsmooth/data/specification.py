"""What a model is before any fit: its request and its rows, under statsmodels' names."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.labels import without_twins
from addsmooth.data.observations import Observations, Request
from addsmooth.errors import SmoothError
from addsmooth.projection.points import Array


@dataclass(frozen=True, eq=False, repr=False)
class Specification:
    request: Request
    rows: Observations | None = None  # of a Dask table, none until it is fitted, and then a sample

    # The caller's table and the rows used from it. They serve only to look up groups and times.
    source: tuple[pd.DataFrame, Array] | None = None

    restored: ClassVar[Any]  # makes a result from a file's contents

    @property
    def observations(self) -> Observations:
        if self.rows is None:
            raise SmoothError("A model on a Dask table has read nothing yet. Call fit() first.")
        return self.rows

    def row_values(self, given: Any, what: str) -> pd.Series:
        """Return a column or an array of the caller's, in the rows that the model uses."""
        rows = self.observations
        used = pd.DataFrame(rows.design.columns).set_axis(rows.index)
        own = used, np.ones(len(used), bool)
        frame, keep = self.source or own
        if np.shape(given) == (len(rows.index),) != (len(frame),):
            frame, keep = own
        return without_twins(table.subset(table.row_values(frame, given, what), keep))

    @property
    def formula(self) -> str:
        return self.request.formula

    @property
    def endog(self) -> Array:
        return self.observations.response.y.copy()

    @property
    def endog_names(self) -> str:
        return self.request.parsed.response_name

    @property
    def exog_names(self) -> list[str]:
        """The intercept and the linear columns."""
        return [name for term in self.observations.design.terms.linear for name in term.covariates]
