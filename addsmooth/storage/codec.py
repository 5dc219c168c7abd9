"""Frozen objects as strict JSON and arrays.

An object is {"type": its class's name, "fields": ...}. So the names of the listed classes and of
their fields are part of the format: renaming one needs a new version, and an upgrade.
"""

from __future__ import annotations

import dataclasses
import datetime
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from addsmooth.errors import check_choice
from addsmooth.projection.points import Array

LINKS = (
    *("Identity", "Log", "Logit", "Probit", "CLogLog", "LogLog", "LogC", "Cauchy"),
    *("InversePower", "InverseSquared", "Sqrt", "Power", "NegativeBinomial"),
)


class Writer:
    """Only objects of the `types` are written. One that occurs twice is written once."""

    def __init__(self, types: Iterable[type], trusted: bool = False) -> None:
        self.types, self.trusted = set(types), trusted
        self.arrays: dict[str, Any] = {}
        self._seen: dict[int, tuple[int, object]] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": str(value)}
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self(list(value))}
        if isinstance(value, Mapping):
            return {"dict": [[self(key), self(item)] for key, item in value.items()]}
        if isinstance(value, np.ndarray):
            return (
                {"objects": self(value.tolist())}
                if value.dtype.kind == "O"
                else {"array": self._put(value)}
            )
        if isinstance(value, pd.Series | pd.Index):
            return {"column": self._column(pd.Index(value))}
        if sparse.issparse(value):
            own = value.tocsr()
            return {"sparse": self([own.data, own.indices, own.indptr, own.shape])}
        if type(value) in self.types:
            return self._object(value)
        if hasattr(value, "inverse_deriv"):
            return self._link(value)
        return str(value)  # a label of another kind, such as an interval

    def _object(self, value: Any) -> Any:
        if id(value) in self._seen:
            return {"same": self._seen[id(value)][0]}
        self._seen[id(value)] = number, _ = len(self._seen), value
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return {
            "type": type(value).__name__,
            "number": number,
            "fields": {name: self(getattr(value, name)) for name in names},
        }

    def _link(self, link: Any) -> Any:
        name = next((name for name in LINKS if name.lower() == type(link).__name__.lower()), None)
        if name is None and self.trusted:
            return {"itself": link}
        check_choice("link to save", name or type(link).__name__, LINKS)
        return {
            "link": name,
            "parameter": self(getattr(link, "power", getattr(link, "alpha", None))),
        }

    def _put(self, array: Any) -> str:
        self.arrays[name := f"array{len(self.arrays)}"] = np.asarray(array)
        return name

    def _column(self, values: pd.Index) -> dict[str, Any]:
        if isinstance(values, pd.CategoricalIndex):
            return {"codes": self._put(values.codes), "levels": self._column(values.categories)}
        if isinstance(values, pd.PeriodIndex):
            return {"period": values.freqstr, "array": self._put(values.to_timestamp())}
        if isinstance(values, pd.DatetimeIndex) and values.tz:
            return {"zone": _zone(values.tz), "array": self._put(values.tz_convert(None))}
        if isinstance(values.dtype, np.dtype) and values.dtype.kind != "O":
            return {"array": self._put(values)}
        return {"labels": self(values.astype(object).where(values.notna(), None).tolist())}


class Reader:
    """The inverse of `Writer`. It makes no objects but of the `types`."""

    def __init__(self, types: Iterable[type], arrays: Mapping[str, Array]) -> None:
        self.types, self.arrays = {kind.__name__: kind for kind in types}, arrays
        self._made: dict[int, Any] = {}

    def __call__(self, entry: Any) -> Any:
        match entry:
            case list():
                return [self(item) for item in entry]
            case {"float": text}:
                return float(text)
            case {"tuple": items}:
                return tuple(self(items))
            case {"dict": pairs}:
                return dict(self(pairs))
            case {"objects": items}:
                return np.array(self(items), object)
            case {"array": name}:
                return self.arrays[name]
            case {"column": column}:
                return self.column(column)
            case {"sparse": parts}:
                *entries, shape = self(parts)
                return sparse.csr_array(tuple(entries), shape)
            case {"type": name, "number": number, "fields": fields}:
                self._made[number] = self.types[name](
                    **{key: self(item) for key, item in fields.items()}
                )
                return self._made[number]
            case {"same": number}:
                return self._made[number]
            case {"link": name, "parameter": parameter}:
                return link_named(name, parameter)
            case {"itself": value}:
                return value
        return entry

    def column(self, entry: Mapping[str, Any]) -> Any:
        if "codes" in entry:
            return pd.CategoricalIndex(
                pd.Categorical.from_codes(self.arrays[entry["codes"]], self.column(entry["levels"]))
            )
        if "labels" in entry:
            return pd.Index(self(entry["labels"]), tupleize_cols=False)
        values: Any = pd.Index(self.arrays[entry["array"]])
        if "zone" in entry:
            zone = entry["zone"]
            if not isinstance(zone, str):
                zone = datetime.timezone(datetime.timedelta(seconds=zone["seconds"]), zone["name"])
            return values.tz_localize("UTC").tz_convert(zone)
        return values.to_period(entry["period"]) if "period" in entry else values


def link_named(name: str, parameter: float | None) -> Any:
    from statsmodels.genmod.families import links

    check_choice("link", name, LINKS)
    return getattr(links, name)(*[parameter] * (name in ("Power", "NegativeBinomial")))


def _zone(zone: Any) -> Any:
    """By its name in the database, or else as a fixed offset."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return name
    if (offset := zone.utcoffset(None)) is not None:
        return (
            "UTC"
            if str(zone) == "UTC"
            else {"seconds": offset.total_seconds(), "name": zone.tzname(None) or str(zone)}
        )
    return "dateutil/" + str(getattr(zone, "_filename", "")).rpartition("zoneinfo/")[2]
