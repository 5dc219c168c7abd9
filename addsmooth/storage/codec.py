"""A record as strict JSON and arrays, and back.

Whatever JSON lacks is an object whose keys say what it is, such as {"tuple": [...]}. An entry of
one of the schema's kinds is {"entry": kind, "number": ..., "fields": ...}, and is written once.
"""

import datetime
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from scipy import sparse

from addsmooth.errors import SmoothError, check_choice
from addsmooth.projection.points import Array
from addsmooth.storage.schema import KINDS

_NAMES = {kind: name for name, (kind, _) in KINDS.items()}
_TEXTS: dict[str, tuple[type, Callable[[str], Any]]] = {  # labels that their text restores exactly
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "decimal": (Decimal, Decimal),
    "uuid": (UUID, UUID),
}
_LABELS = datetime.datetime | datetime.timedelta | pd.Period | pd.Interval
LINKS = (
    *("Identity", "Log", "Logit", "Probit", "CLogLog", "LogLog", "LogC", "Cauchy"),
    *("InversePower", "InverseSquared", "Sqrt", "Power", "NegativeBinomial"),
)


class Writer:
    """What it cannot write exactly is refused, or if `pickled` left for pickle to carry."""

    def __init__(self, pickled: bool = False) -> None:
        self.pickled = pickled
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
            objects = value.dtype.kind == "O"
            return {"objects": self(value.tolist())} if objects else self._put(value)
        if isinstance(value, pd.Series | pd.Index):
            return {"column": self._column(pd.Index(value))}
        if isinstance(value, _LABELS):
            return {"label": self._column(pd.Index([value]))}
        if sparse.issparse(value):
            own = value.tocsr()
            return {"sparse": self([own.data, own.indices, own.indptr, own.shape])}
        return self._entry(value) if type(value) in _NAMES else self._other(value)

    def _entry(self, value: Any) -> Any:
        if id(value) in self._seen:
            return {"same": self._seen[id(value)][0]}
        self._seen[id(value)] = number, _ = len(self._seen), value
        kind = _NAMES[type(value)]
        fields = {name: self(getattr(value, name)) for name in KINDS[kind][1].split()}
        return {"entry": kind, "number": number, "fields": fields}

    def _other(self, value: Any) -> Any:
        for name, (kind, _) in _TEXTS.items():
            if type(value) is kind:
                return {"text": str(value), "of": name}
        name = type(value).__name__.lower() * type(value).__module__.startswith("statsmodels.")
        for link in (link for link in LINKS if link.lower() == name):
            parameter = getattr(value, "power", getattr(value, "alpha", None))
            return {"link": link, "parameter": self(parameter)}
        if self.pickled:
            return {"itself": value}
        raise SmoothError(
            f"The fit holds a {type(value).__name__}, which a file cannot restore exactly. Use "
            "pickle; or if that is a label in the table's index, reset the index before fitting."
        )

    def _put(self, values: Any) -> dict[str, Any]:
        self.arrays[name := f"array{len(self.arrays)}"] = np.asarray(values)
        return {"array": name, "shape": np.shape(values)}

    def _column(self, values: pd.Index) -> dict[str, Any]:
        if isinstance(values, pd.CategoricalIndex):
            codes, levels = self._put(values.codes), self._column(values.categories)
            return {"levels": levels, "codes": codes["array"], "shape": codes["shape"]}
        if isinstance(values, pd.IntervalIndex):
            ends = [self._column(values.left), self._column(values.right)]
            return {"ends": ends, "closed": values.closed}
        if isinstance(values, pd.PeriodIndex):
            return {"period": values.freqstr, **self._put(values.to_timestamp())}
        if isinstance(values, pd.DatetimeIndex) and values.tz:
            return {"zone": _zone(values.tz), **self._put(values.tz_convert(None))}
        if isinstance(values.dtype, np.dtype) and values.dtype.kind != "O":
            return self._put(values)
        return {"labels": self(values.astype(object).where(values.notna(), None).tolist())}


def _made(kind: str, fields: dict[str, Any]) -> Any:
    return KINDS[kind][0](**fields)


class Reader:
    """The inverse of `Writer`. It makes entries by `make`, from their kind and their fields."""

    def __init__(
        self, arrays: Mapping[str, Array], make: Callable[[str, dict[str, Any]], Any] = _made
    ) -> None:
        self.arrays, self.make = arrays, make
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
                return self._array(name, entry)
            case {"label": column}:
                return self.column(column)[0]
            case {"text": text, "of": name}:
                return _TEXTS[name][1](text)
            case {"column": column}:
                return self.column(column)
            case {"sparse": parts}:
                *entries, shape = self(parts)
                return sparse.csr_array(tuple(entries), shape)
            case {"number": number, "fields": fields}:
                own = {key: self(item) for key, item in fields.items()}
                self._made[number] = self.make(entry.get("entry") or entry["type"], own)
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
            codes, levels = self._array(entry["codes"], entry), self.column(entry["levels"])
            return pd.CategoricalIndex(pd.Categorical.from_codes(codes, levels))
        if "ends" in entry:
            return pd.IntervalIndex.from_arrays(*map(self.column, entry["ends"]), entry["closed"])
        if "labels" in entry:
            return pd.Index(self(entry["labels"]), tupleize_cols=False)
        values: Any = pd.Index(self._array(entry["array"], entry))
        if "zone" in entry:
            zone = entry["zone"]
            if not isinstance(zone, str):
                zone = datetime.timezone(datetime.timedelta(seconds=zone["seconds"]), zone["name"])
            return values.tz_localize("UTC").tz_convert(zone)
        return values.to_period(entry["period"]) if "period" in entry else values

    def _array(self, name: str, entry: Mapping[str, Any]) -> Array:
        array = self.arrays[name]
        if array.shape != tuple(entry.get("shape", array.shape)):
            raise ValueError("an array has another shape than the header says")
        return array


def link_named(name: str, parameter: float | None) -> Any:
    from statsmodels.genmod.families import links

    check_choice("link", name, LINKS)
    return getattr(links, name)(*[parameter] * (name in ("Power", "NegativeBinomial")))


def _zone(zone: Any) -> Any:
    """Write a time zone by its name in the database, or else as a fixed offset."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return name
    if (offset := zone.utcoffset(None)) is not None:
        fixed = {"seconds": offset.total_seconds(), "name": zone.tzname(None) or str(zone)}
        return "UTC" if str(zone) == "UTC" else fixed
    return "dateutil/" + str(getattr(zone, "_filename", "")).rpartition("zoneinfo/")[2]
