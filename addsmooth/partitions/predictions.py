"""Lazy predictions, fitted values and residuals on a Dask table."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.errors import SmoothError
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.predictor import Predictions
from addsmooth.partitions.passes import usable_rows
from addsmooth.runtime import single_threaded_blas
from addsmooth.storage.archive import Pickled
from addsmooth.storage.record import Contents

Work = Callable[[Predictions, pd.DataFrame], pd.Series]


def lazy_predictions(analysis: Analysis, data: Any, offset: Any, which: str, random: bool) -> Any:
    """A Dask series. The workers get the model, and for a default fit none of its rows."""
    if np.ndim(offset):
        raise SmoothError("On a Dask table, the offset must be a column's name or a number.")
    return _mapped(analysis, data, partial(_predictions, offset, which, random))


def lazy_values(analysis: Analysis, name: str) -> Any:
    """The "fittedvalues" or "resid" of the rows that the fit used."""
    if name not in ("fittedvalues", "resid"):
        raise SmoothError(f"{name} is not kept for a Dask table. diagnostics() has a sample's.")
    rows = analysis.partitions
    return _mapped(analysis, rows.data, partial(_own_values, name == "resid", rows.encoder.groups))


def _mapped(analysis: Analysis, data: Any, work: Work) -> Any:
    model = cloudpickle.dumps(Pickled(Contents(analysis, not analysis.fit.selection)))
    on_part = partial(_with_model, model, work)
    return data.map_partitions(on_part, meta=(None, float), enforce_metadata=False)


@single_threaded_blas
def _with_model(model: bytes, work: Work, frame: pd.DataFrame) -> pd.Series:
    return work(Predictions(cloudpickle.loads(model).analysis, warns=False), frame)


def _predictions(
    offset: Any, which: str, random: bool, model: Predictions, frame: pd.DataFrame
) -> pd.Series:
    return model.values(frame, offset, which, random)


def _own_values(
    residuals: bool, groups: str | None, model: Predictions, frame: pd.DataFrame
) -> pd.Series:
    rows = model.analysis.observations
    columns, weights, offset, keep = usable_rows(rows.request, table.as_frame(frame), groups)
    mean = model.values(frame[keep], None, "mean", True)
    if residuals and keep.any():
        return rows.request.response(rows.design, columns, weights, offset).y - mean
    return mean
