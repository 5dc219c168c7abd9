"""Saved results: a NumPy archive with a JSON header, and no pickle.

A file holds the formula, the columns used and the tuning. Loading fits once at that tuning.
"""

from __future__ import annotations

import importlib
import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, replace
from os import PathLike
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.errors import SmoothError, check_choice
from addsmooth.estimators.dispatch import Options
from addsmooth.estimators.fit import Working
from addsmooth.estimators.links import LinkResponse
from addsmooth.estimators.quantiles import QuantileResponse
from addsmooth.formula.design import Design
from addsmooth.formula.parse import parse
from addsmooth.formula.safety import NUMPY, check_safe
from addsmooth.inference.analysis import Analysis
from addsmooth.model import SmoothModel
from addsmooth.projection.points import Array
from addsmooth.responses import FAMILIES, response_for
from addsmooth.results import SmoothResults
from addsmooth.runtime import single_threaded_blas, write_atomically

FORMAT, VERSION = "addsmooth", 1
LINKS = (
    *("Identity", "Log", "Logit", "Probit", "CLogLog", "LogLog", "LogC", "Cauchy"),
    *("InversePower", "InverseSquared", "Sqrt", "Power"),
)
Header = dict[str, Any]


def save(result: SmoothResults, path: str | PathLike[str]) -> None:
    header, arrays, _ = pack(result)
    check_safe(result.model.design.parsed, result.model.design.context)
    if header["family"]:
        check_choice("link to save", header["family"]["link"], LINKS)
    text = json.dumps(
        header, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value)
    )
    arrays["header"] = np.frombuffer(text.encode(), np.uint8)
    with write_atomically(path) as file:
        np.savez(file, **arrays)


@single_threaded_blas
def load(path: str | PathLike[str], functions: Mapping[str, Any] | None = None) -> SmoothResults:
    """Read what `SmoothResults.save` wrote.

    A file cannot run code of its choosing. If its formula calls functions of your own, pass them
    by name, as in ``load(path, functions={"f": f})``.
    """
    functions = dict(functions or {})
    with open(path, "rb") as file:
        try:
            with np.load(file, allow_pickle=False) as archive:
                arrays = dict(archive)
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != FORMAT:
                raise ValueError("another format")
            if header["version"] > VERSION:
                raise SmoothError(
                    f"{path} has format {header['version']}. Upgrade addsmooth to read it."
                )
            return unpack(header, arrays, functions, trusted=False)
        except SmoothError:
            raise
        except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise SmoothError(
                f"{path} is not a saved addsmooth result, or it is damaged."
            ) from error


def pack(result: SmoothResults) -> tuple[Header, dict[str, Any], dict[str, Any]]:
    """Plain data, arrays, and the caller's objects that are neither."""
    model, fit, arrays = result.model, result.analysis.fit, dict[str, Any]()
    design, response = model.design, model.response
    header: Header = {
        "format": FORMAT,
        "version": VERSION,
        "formula": model.formula,
        "dot": [name for name in design.columns if name in design.parsed.dot],
        "columns": {name: _store(values, arrays) for name, values in design.columns.items()},
        "index": [
            _store(model.index.get_level_values(k), arrays) for k in range(model.index.nlevels)
        ],
        "index_names": list(model.index.names),
        "term_options": design.options,
        "named": dict(model.named),
        "family": _describe(response.family) if isinstance(response, LinkResponse) else None,
        "quantile": response.tau if isinstance(response, QuantileResponse) else None,
        "options": asdict(result.options),
        "cov_type": result.cov_type,
        "tuning": fit.tuning,
        "status": fit.status,
        "constants": {},
        "numpy": {},
    }
    arrays |= {"weights": response.weights * response.unit, "offset": response.offset}
    if result.analysis.groups is not None:
        arrays["groups"] = result.analysis.groups
    if response.loss != "squared":
        arrays["working"] = np.array(
            [fit.problem.y + fit.shift, fit.problem.sample.weights * fit.precision]
        )
    functions = {}
    for name, value in design.context.items():
        if value is np or (
            isinstance(value, np.ufunc) and getattr(np, value.__name__, None) is value
        ):
            header["numpy"][name] = value.__name__ if isinstance(value, np.ufunc) else ""
        elif isinstance(value, str | int | float | np.number | list | tuple | np.ndarray):
            header["constants"][name] = value
        else:
            functions[name] = _Module(value.__name__) if isinstance(value, ModuleType) else value
    return header, arrays, functions


def unpack(
    header: Header, arrays: Mapping[str, Array], functions: Mapping[str, Any], trusted: bool = True
) -> SmoothResults:
    columns = {
        name: pd.Series(_restore(entry, arrays)) for name, entry in header["columns"].items()
    }
    parsed = parse(header["formula"], list(columns), header["dot"])
    context = {
        name: value for name, value in header["constants"].items() if name in parsed.outside_names
    }
    for name, attribute in header["numpy"].items():
        check_choice("NumPy function", attribute, ["", *NUMPY])
        context[name] = getattr(np, attribute) if attribute else np
    context |= {name: value for name, value in functions.items() if name in parsed.outside_names}
    if not trusted:
        check_safe(parsed, context)

    design = Design(parsed, columns, context, header["term_options"])
    family = header["family"] and _family(header["family"], trusted)
    response = response_for(
        design.response_name,
        design.y,
        arrays["weights"],
        arrays["offset"],
        family,
        header["quantile"],
    )
    levels = [_restore(entry, arrays) for entry in header["index"]]
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    index.names = header["index_names"]
    model = SmoothModel(header["formula"], design, response, index, header["named"])

    options = Options(**header["options"])
    z, weights = arrays["working"] if "working" in arrays else (response.y - response.offset, None)
    working = Working.of(model.problem(options), z, weights, response.known_scale)
    fit = response.finish(model.estimator(options), working, header["tuning"])
    fit = replace(fit, status=header["status"])
    analysis = Analysis(design, response, fit, header["cov_type"], arrays.get("groups"))
    return SmoothResults(model, options, analysis)


def _store(values: pd.Series | pd.Index, arrays: dict[str, Any]) -> Header:
    """Describe a column or an index, and put its numbers in `arrays`."""

    def put(array: Any) -> str:
        arrays[name := f"array{len(arrays)}"] = np.asarray(array)
        return name

    values = pd.Index(values)
    if isinstance(values, pd.CategoricalIndex):
        return {"codes": put(values.codes), "levels": _store(values.categories, arrays)}
    if isinstance(values, pd.PeriodIndex):
        return {"period": values.freqstr, "array": put(values.to_timestamp())}
    if isinstance(values, pd.DatetimeIndex) and values.tz:
        return {"zone": str(values.tz), "array": put(values.tz_convert(None))}
    if isinstance(values.dtype, np.dtype) and values.dtype.kind != "O":
        return {"array": put(values)}
    return {"values": values.astype(object).where(values.notna(), None).tolist()}


def _restore(entry: Header, arrays: Mapping[str, Array]) -> Any:
    if "codes" in entry:
        return pd.CategoricalIndex(
            pd.Categorical.from_codes(arrays[entry["codes"]], _restore(entry["levels"], arrays))
        )
    if "values" in entry:
        return pd.Index(entry["values"], tupleize_cols=False)
    values: Any = pd.Index(arrays[entry["array"]])
    if "zone" in entry:
        return values.tz_localize("UTC").tz_convert(entry["zone"])
    return values.to_period(entry["period"]) if "period" in entry else values


def _describe(family: Any) -> Header:
    link = family.link
    name = next((name for name in LINKS if name.lower() == type(link).__name__.lower()), link)
    return {"name": type(family).__name__, "link": name, "power": getattr(link, "power", None)}


def _family(saved: Header, trusted: bool) -> Any:
    from statsmodels.genmod import families

    link = saved["link"]
    check_choice("family", saved["name"], FAMILIES.values())
    if isinstance(link, str) or not trusted:
        check_choice("link", link, LINKS)
        link = getattr(families.links, link)(*[saved["power"]] * (link == "Power"))
    return getattr(families, saved["name"])(link)


class _Module:
    """Pickles as the module of this name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.name,)
