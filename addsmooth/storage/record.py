"""What a saved result holds: the model as it was learned, so that loading only evaluates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.data.cleaning import Cleaning
from addsmooth.data.observations import Observations, Request
from addsmooth.data.parse import parse
from addsmooth.data.safety import NUMPY, check_safe
from addsmooth.errors import SmoothError, check_choice
from addsmooth.fitting.dispatch import estimator_for
from addsmooth.fitting.fit import Fit
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.uncertainty import OfCoefficients
from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.pipeline import base_problem
from addsmooth.projection import Sample, project
from addsmooth.projection.penalised import Penalised
from addsmooth.storage.privacy import without_group_sums

Record = dict[str, Any]  # plain data, arrays, columns and entries of the schema's kinds
Functions = Mapping[str, Any]

# What an analysis must be told where it lacks some of its rows.
_KNOWN = {
    "analysis": "rows has_constant variance loglike dispersion has_offset_argument memo",
    "statistics": "sums null_deviance",
    "coefficients": "values errors corrections lines constant",
}
_OF_FIT = ("coefficients", "shift", "precision", "status")


@dataclass(frozen=True, eq=False)
class Contents:
    """An analysis, which is to be kept with its `rows` or without."""

    analysis: Analysis
    rows: bool

    def record(self) -> tuple[Record, dict[str, Any]]:
        """Return the record, and the caller's own functions, which no file can hold."""
        analysis, fit, rows = self.analysis, self.analysis.fit, self.rows
        own, functions = analysis.observations, dict[str, Any]()
        uncertainty = analysis.uncertainty if fit.posterior else None
        sampled = fit.posterior if rows and analysis.sampled else None
        record: Record = {
            **_request_record(own.request, functions),
            **fit_record(fit, rows),
            "learned": own.learned,
            "columns": {name: x if rows else x[:0] for name, x in own.design.columns.items()},
            "dropped": own.dropped,
            "options": analysis.options,
            "choice": analysis.choice,
            "traces": analysis.traces,
            "covariance": uncertainty.matrix if isinstance(uncertainty, OfCoefficients) else None,
            "moments": sampled and sampled.solution.moments,
        }
        if not rows or analysis.sampled:
            record["known"] = _known(analysis)
        return record | (_rows(own) if rows else _no_rows(analysis, record)), functions

    @classmethod
    def of(cls, record: Record, functions: Functions, trusted: bool) -> Contents:
        rows = observations_of(record, functions, trusted)
        known = {"traces": record["traces"]}
        if record["covariance"]:
            known["uncertainty"] = partial(OfCoefficients, matrix=record["covariance"])
        if saved := record.get("known"):
            known |= {name: value for part in _KNOWN for name, value in saved[part].items()}
            known |= {"means": saved["means"], "ranges": saved["ranges"]}
            known["cluster_count"] = saved["clusters"]
        analysis = Analysis(rows, record["options"], fit_of(record, rows), record["choice"], known)
        return cls(analysis, "index" in record)


def observations_of(record: Record, functions: Functions, trusted: bool) -> Observations:
    columns = {name: pd.Series(values) for name, values in record["columns"].items()}
    request = _request_of(record, list(columns), record["family"], functions, trusted)
    index, weights, offset = pd.Index([]), np.zeros(0), np.zeros(0)
    if "index" in record:
        levels, weights, offset = record["index"]["levels"], record["weights"], record["offset"]
        index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
        index.names = record["index"]["names"]
    own = weights, offset, index, record["dropped"], record["learned"]
    rows = Observations.of(request, columns, *own)
    response = rows.response if len(index) else replace(rows.response, unit=record["unit"])
    return replace(rows, response=response)


def fit_record(fit: Fit, rows: bool) -> Record:
    """Record a fit, and with `rows` the working model on them."""
    record = {"family": fit.family, "tuning": fit.tuning}
    record["fit"] = {name: getattr(fit, name) for name in _OF_FIT}
    sample, errors = fit.problem.sample, fit.errors
    working: Record = {"y": fit.problem.y, "weights": sample.weights, "series": sample.series}
    apart = bool(errors.series) != bool(sample.series) or np.any(errors.weights != sample.weights)
    working["errors"] = [errors.weights, errors.series] if apart else None
    return record | {"working": working} if rows else record


def _rows(rows: Observations) -> Record:
    levels = [rows.index.get_level_values(k) for k in range(rows.index.nlevels)]
    index = {"levels": levels, "names": list(rows.index.names)}
    return {"index": index, "weights": rows.weights, "offset": rows.offset}


def _no_rows(analysis: Analysis, record: Record) -> Record:
    """Return the changes that leave in a record nothing of single rows or groups."""
    fit, covariance = analysis.fit, record["covariance"]
    assert fit.posterior is not None and fit.selection is not None
    noise = analysis.noise_model
    noise = noise and replace(noise, covariance=without_group_sums(noise.covariance))
    selection = replace(fit.selection, noise=noise, parameter_error=None)
    if analysis.design.rows:  # or else it came from such a file
        covariance = without_group_sums(covariance, fit.posterior.solution, analysis.variance)
    return {
        "choice": replace(analysis.choice, series=None, clusters=None),
        "tuning": fit.tuning | {"selection": selection},
        "covariance": covariance,
        "unit": analysis.response.unit,
    }


def fit_of(record: Record, rows: Observations) -> Fit:
    base, tuning = base_problem(rows, record["options"]), record["tuning"]
    none: Record = {"y": base.y, "weights": base.sample.weights, "series": None, "errors": None}
    working, points = record.get("working") or none, base.sample.points
    sample = Sample(points, working["weights"], working["series"])
    problem = replace(base, sample=sample, y=working["y"], origin=base, memo={})
    estimator = estimator_for(rows.design.terms, record["options"], mixed="penalty" in tuning)
    smoother = estimator.build(problem, tuning)
    if record["moments"] and isinstance(smoother, Penalised):
        smoother = Penalised(smoother.columns, sample, project(smoother.columns, record["moments"]))
    noise = Sample(points, *working["errors"]) if working["errors"] else None
    own = record["fit"] | {"family": record["family"], "noise": noise}
    return Fit(estimator, problem, tuning, smoother, **own)


def _request_record(request: Request, functions: dict[str, Any]) -> Record:
    constants, numpy = {}, {}
    for name, value in request.context.items():
        own = isinstance(value, np.ufunc) and getattr(np, value.__name__, None) is value
        if own or value is np:
            numpy[name] = value.__name__ if isinstance(value, np.ufunc) else ""
        elif isinstance(value, str | int | float | np.number | list | tuple | np.ndarray):
            constants[name] = value
        else:
            functions[name] = value
    return {
        "formula": request.formula,
        "dot": [name for name in request.used if name in request.parsed.dot],
        "cleaning": request.cleaning,
        "as_in_r": request.parsed.as_in_r,
        "by_dtype": request.parsed.by_dtype,
        "own_functions": [name for name in ("factor", "offset") if name in functions],
        "constants": constants,
        "numpy": numpy,
        "term_options": request.options,
        "arguments": request.named
        | {key: getattr(request, key) for key in ("missing", "variance", "serial")},
        "weighted": request.weights is not None,
        "sides": {name: _request_record(side, functions) for name, side in request.sides.items()},
    }


def _request_of(
    record: Record, columns: list[str], family: Likelihood, functions: Functions, trusted: bool
) -> Request:
    dialect = record["dot"], record["own_functions"], record["as_in_r"]
    cleaning = record.get("cleaning", Cleaning())
    parsed = parse(record["formula"], columns, *dialect, cleaning.marked)
    parsed = replace(parsed, by_dtype=record.get("by_dtype", False))
    context = {k: value for k, value in record["constants"].items() if k in parsed.outside_names}
    for name, attribute in record["numpy"].items():
        check_choice("NumPy function", attribute, ["", *NUMPY])
        context[name] = getattr(np, attribute) if attribute else np
    context |= {name: value for name, value in functions.items() if name in parsed.outside_names}
    if not trusted:
        check_safe(parsed, context)
    side_of = partial(_request_of, columns=columns, family=family, functions=functions)
    sides = {name: side_of(side, trusted=trusted) for name, side in record["sides"].items()}
    arguments = {"weights": 1.0 if record["weighted"] else None} | record["arguments"]
    own = parsed, context, record["term_options"], family
    return Request(record["formula"], *own, sides=sides, cleaning=cleaning, **arguments)


def _known(analysis: Analysis) -> Record:
    """Record what the results need of rows that the file will not hold."""
    if not (analysis.fit.posterior and analysis.fit.selection):
        raise SmoothError(
            "A published estimator is read from its rows, and cannot be saved without them."
        )
    owners = analysis, analysis.statistics, analysis.coefficients
    each = zip(_KNOWN.items(), owners, strict=True)
    known = {part: {k: getattr(own, k) for k in names.split()} for (part, names), own in each}
    means = {term.label: analysis.effects.mean_row(term) for term in analysis.design.terms.fixed}
    ranges = analysis.support.ranges
    return known | {"means": means, "ranges": ranges, "clusters": analysis.cluster_count}
