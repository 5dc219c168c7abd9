"""The door: users' tables become plain pandas columns, of a few dtypes.

A plain column holds float64, integers, booleans, datetimes, timedeltas, or is a Categorical.
Integers and booleans are nullable until their missing rows are gone. A plain column never shares
memory with the caller's data.
"""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.api import types

from addsmooth.errors import SmoothError, unknown
from addsmooth.projection.points import Array

DAY = pd.Timedelta(days=1)
AS_FACTOR = ", or use it as a factor, in C() or by="
AS_RESPONSE = ", or code two classes as 0 and 1"
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


class _Foreign:
    """A polars or pyarrow table that looks like a DataFrame. Only used columns are converted."""

    def __init__(self, native: nw.DataFrame[Any]) -> None:
        self.native = native
        self.columns = pd.Index(native.columns)
        self.index = pd.RangeIndex(len(native))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, name: str) -> pd.Series:
        values = self.native.get_column(name)
        if values.dtype == nw.Categorical:
            return _categorical(values)
        if values.dtype in (nw.Int128, nw.UInt128):  # Arrow has no such type
            return pd.Series(values.to_list(), dtype=object)
        if values.dtype.is_integer() or values.dtype == nw.Boolean:  # nulls must not make floats
            return values.to_arrow().to_pandas(types_mapper=pd.ArrowDtype)  # type: ignore[no-any-return]
        return values.to_pandas()  # type: ignore[no-any-return]


def _categorical(values: nw.Series[Any]) -> pd.Series:
    """Sort the levels, unless they have an order of their own: the rows' is none."""
    # Polars numbers its levels without a sign, which only its own conversion always takes.
    own: pd.Series = (
        values if values.implementation.is_polars() else values.to_arrow()
    ).to_pandas()
    levels = own.cat.categories
    by_rows = values.implementation.is_polars() or levels.tolist() == own.dropna().unique().tolist()
    chosen = nw.is_ordered_categorical(values) and not values.implementation.is_polars()
    return own.cat.reorder_categories(levels.sort_values()) if by_rows and not chosen else own


def is_partitioned(data: Any) -> bool:
    """Whether it is a Dask DataFrame."""
    return hasattr(data, "map_partitions") and hasattr(data, "columns")


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas, polars or pyarrow table, a mapping of columns, or one row."""
    if isinstance(data, pd.Series):
        data = pd.DataFrame([data]).infer_objects()
    elif isinstance(data, Mapping):
        lengths = {name: len(values) for name, values in data.items() if types.is_list_like(values)}
        if len(set(lengths.values())) > 1:
            raise SmoothError(f"The columns must have one length, but have {lengths}.")
        data = pd.DataFrame(data if lengths else [data])
    elif isinstance(data, np.ndarray) and data.dtype.names:
        data = pd.DataFrame(data)
    elif not isinstance(data, pd.DataFrame):
        if is_partitioned(data):
            raise SmoothError("This call takes a table in memory: compute() part of the Dask one.")
        native: Any = nw.from_native(data, pass_through=True)
        if hasattr(data, "__arrow_c_stream__") and not isinstance(native, nw.DataFrame):
            native = nw.from_arrow(data, backend="pyarrow")
        if isinstance(native, nw.LazyFrame):
            raise SmoothError("The data are a lazy table. Call .collect() on it first.")
        if not isinstance(native, nw.DataFrame):
            kind = type(data).__name__
            raise SmoothError(f"The data must be a pandas, polars or pyarrow table, not {kind}.")
        return _Foreign(native)  # type: ignore[return-value]
    return data.set_axis([str(name) for name in data.columns], axis=1)


def column(frame: pd.DataFrame, name: str) -> pd.Series:
    if name not in frame.columns:
        raise unknown("column", name, frame.columns)
    values = frame[name]
    if isinstance(values, pd.DataFrame):
        raise SmoothError(f"The table has more than one column named {name!r}. Rename or drop one.")
    return values


def row_values(frame: pd.DataFrame, given: Any, what: str) -> pd.Series:
    """Weights, an offset or groups: a column's name, or a value for each row."""
    if isinstance(given, str):
        return plain(column(frame, given), given)
    labelled = isinstance(given, pd.Series) and not given.index.equals(frame.index)
    if labelled and given.index.is_unique and frame.index.isin(given.index).all():
        given = given.loc[frame.index]
    if isinstance(given, pd.DataFrame) or np.ndim(given) != 1 or len(given) != len(frame):
        raise SmoothError(
            f"{what} must be a column name or one value for each of the {len(frame)} rows, "
            f"but has shape {np.shape(given)}."
        )
    values = given if isinstance(given, pd.Series | pd.Index) else np.asarray(given)
    return plain(pd.Series(values), what)


def row_numbers(frame: pd.DataFrame, what: str, given: Any, default: float) -> Array:
    if given is None or (isinstance(given, Real) and np.isfinite(float(given))):
        return np.full(len(frame), float(default if given is None else given))
    values = numbers(row_values(frame, given, what), given if isinstance(given, str) else what, "")
    if np.isinf(values).any():
        raise SmoothError(f"{what} must be finite, but some are infinite. Drop those rows.")
    return values


def row_weights(frame: pd.DataFrame, given: Any, default: float = 1.0) -> Array:
    weights = row_numbers(frame, "weights", given, default)
    if np.any(weights < 0):
        raise SmoothError(f"weights must not be negative, but one is {np.nanmin(weights):g}.")
    return weights


def plain(values: pd.Series, name: str) -> pd.Series:
    if values.dtype == np.float64:
        return pd.Series(values.to_numpy(copy=True), copy=False)
    values = values.reset_index(drop=True)
    if isinstance(values.dtype, pd.ArrowDtype):
        exact = values.dtype.kind in "biu"
        values = values if exact else pd.Series(values.array.__arrow_array__().to_pandas())  # type: ignore[attr-defined]
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = dtype.categories
        levels = categories if categories.dtype.kind in "biuf" else categories.map(str)
        return pd.Series(pd.Categorical.from_codes(values.cat.codes.to_numpy(copy=True), levels))
    if isinstance(dtype, pd.PeriodDtype):
        return values.dt.to_timestamp()
    if dtype.kind in "mM":
        return values.copy()
    if dtype.kind == "c":
        raise SmoothError(f"{name!r} holds complex numbers. Use their real and imaginary parts.")
    if dtype in (np.int64, bool):
        return values.copy()
    present = values.dropna()
    kind = types.infer_dtype(present) if len(present) else "empty"
    if kind == "integer" and not -(2**63) <= present.min() <= present.max() < 2**63:
        return pd.Series(pd.Categorical(values.astype(object).map(str, na_action="ignore")))  # ids
    if kind in ("boolean", "integer"):
        return _without_nulls(values.astype("boolean" if kind == "boolean" else "Int64"))
    if dtype.kind in "biuf" or kind in _NUMBERS:
        values = values.where(values.notna(), np.nan)
        return pd.Series(values.to_numpy(float, copy=True, na_value=np.nan))
    if kind in ("date", "datetime", "datetime64"):
        return pd.to_datetime(values, utc=any(getattr(v, "tzinfo", None) for v in values))
    if kind in ("timedelta", "timedelta64"):
        return pd.to_timedelta(values)
    text = values if kind == "string" else values.map(str, na_action="ignore")
    return pd.Series(pd.Categorical(text.astype(object)))


def _without_nulls(values: pd.Series) -> pd.Series:
    nullable = isinstance(values.dtype, pd.Int64Dtype | pd.BooleanDtype)
    return values.astype(values.dtype.numpy_dtype) if nullable and not values.hasnans else values  # type: ignore[union-attr]


def is_factor(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype)


def is_text(values: pd.Series) -> bool:
    if is_factor(values):
        return values.cat.categories.dtype.kind not in "biuf"
    return values.dtype.kind in "OUT"


def is_constant(values: Array) -> bool:
    """Say whether the values are all the same, up to rounding."""
    low, high = values.min(), values.max()
    return bool(np.isfinite(high - low) and high - low <= 4e-16 * max(abs(low), abs(high)))


def typical(values: pd.Series, statistic: str, weights: Array) -> Any:
    """Return the weighted "mean" or "median" of numbers or times."""
    x = numbers(values, "")
    if statistic == "mean":
        return in_kind_of(values, np.array([np.average(x, weights=weights)]))[0]
    middle = np.quantile(x, [0.5 - 1e-12, 0.5 + 1e-12], weights=weights, method="inverted_cdf")
    return in_kind_of(values, middle.mean(keepdims=True))[0]


def numbers(values: pd.Series, name: str, remedy: str = AS_FACTOR, clock: bool = False) -> Array:
    """Return a column as float64, with time in days: as they pass, or by the local `clock`."""
    if is_factor(values):
        levels = values.cat.categories
        if levels.dtype.kind in "biuf" or not len(levels):
            return values.astype(float).to_numpy()
        example = levels[pd.to_numeric(levels, errors="coerce").isna().argmax()]
        raise SmoothError(
            f"{name!r} must be numeric, but holds text such as {example!r}. "
            f"Convert it with pd.to_numeric or pd.to_datetime{remedy}."
        )
    if values.dtype.kind == "M":
        values = values.dt.tz_localize(None) if clock else values
        values = values - pd.Timestamp(0, unit="s", tz=values.dt.tz)
    return (values / DAY if values.dtype.kind == "m" else values).to_numpy(float, na_value=np.nan)


def in_kind_of(example: pd.Series, x: Array, clock: bool = False) -> Any:
    """Undo `numbers`: days become dates or durations again."""
    if example.dtype.kind not in "mM":
        return x
    elapsed = pd.TimedeltaIndex(np.round(x * 86_400e3).astype("timedelta64[ms]"))
    if example.dtype.kind == "m":
        return elapsed
    if clock:
        local, first = pd.Timestamp(0, unit="s") + elapsed, np.ones(len(x), bool)
        return local.tz_localize(example.dt.tz, ambiguous=first, nonexistent="shift_forward")
    return pd.Timestamp(0, unit="s", tz=example.dt.tz) + elapsed


def conform(values: pd.Series, example: pd.Series, name: str) -> pd.Series:
    """A plain column of new data without missing values, in the kind it had in the fit."""
    if not len(values):
        return example.iloc[:0]
    if example.dtype.kind in "mM":
        try:
            values = values.astype(object) if is_factor(values) else values
            if values.dtype.kind in "biuf" or {values.dtype.kind, example.dtype.kind} == {"m", "M"}:
                raise ValueError
            if example.dtype.kind == "m":
                return pd.to_timedelta(values)
            values, zone = pd.to_datetime(values, format="ISO8601"), example.dt.tz
            return _in_zone(values, zone, name)
        except SmoothError:
            raise
        except ValueError:
            raise _changed(name, "times", values) from None
    if is_factor(example) and example.cat.categories.dtype.kind not in "biuf":
        if not is_factor(values):
            raise _changed(name, "text", values)
        return values
    if values.dtype.kind in "mM":
        raise _changed(name, "numbers", values)
    if values.dtype.kind == "i" and example.dtype.kind == "i":
        return values
    x = pd.Series(numbers(values, name))
    dtype = example.cat.categories.dtype if is_factor(example) else example.dtype
    if dtype.kind in "bi" and np.isfinite(x).all() and (x.astype(dtype) == x).all():
        x = x.astype(dtype)
    return x.astype("category") if is_factor(example) else x


def _in_zone(times: pd.Series, zone: Any, name: str) -> pd.Series:
    if times.dt.tz and not zone:
        raise SmoothError(
            f"{name!r} had no time zone in the fit, but the new data has {times.dt.tz}. Give it "
            "as in the fit: .dt.tz_localize(None) keeps the local clock."
        )
    return times.dt.tz_convert(zone) if times.dt.tz else times.dt.tz_localize(zone)


def complete_rows(columns: Iterable[pd.Series], rows: int) -> Array:
    complete = np.ones(rows, bool)
    for values in columns:
        complete &= pd.notna(values.to_numpy() if values.dtype == np.float64 else values.array)
    return complete


def subset(values: pd.Series, keep: Array) -> pd.Series:
    """The kept rows, renumbered, and without levels that no longer occur."""
    values = values if keep.all() else values[keep].reset_index(drop=True)
    return values.cat.remove_unused_categories() if is_factor(values) else _without_nulls(values)


def _changed(name: str, kind: str, values: pd.Series) -> SmoothError:
    found = f"{name!r} held {kind} in the fit, but the new data has {values.iloc[0]!r}."
    return SmoothError(f"{found} Give it as in the fit.")


def categoricals(frame: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """The columns that the user has made factors of."""
    return [name for name in names if name in frame.columns and is_factor(column(frame, name))]
