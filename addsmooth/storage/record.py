"""What a saved result holds: the model as it was learned, so that loading only evaluates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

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
_KNOWN = (
    "rows",
    "has_constant",
    "variance",
    "loglike",
    "dispersion",
    "has_offset_argument",
    "memo",
)
_OF_FIT = ("coefficients", "shift", "precision", "status")
_OF_COEFFICIENTS = ("values", "errors", "lines", "constant")


@dataclass(frozen=True, eq=False)
class Contents:
    """`observations` are the model's rows, with any copies; None to keep no rows."""

    observations: Observations | None
    analysis: Analysis

    def record(self) -> tuple[Record, dict[str, Any]]:
        """Return the record, and the caller's own functions, which no file can hold."""
        analysis, fit, rows = self.analysis, self.analysis.fit, self.observations
        own, functions = rows or analysis.observations, dict[str, Any]()
        uncertainty = analysis.uncertainty if fit.posterior else None
        record: Record = {
            **_request_record(own.request, functions),
            "learned": analysis.observations.learned,
            "columns": {name: x if rows else x[:0] for name, x in own.design.columns.items()},
            "dropped": own.dropped,
            "options": analysis.options,
            "choice": analysis.choice,
            "family": fit.family,
            "tuning": fit.tuning,
            "fit": {name: getattr(fit, name) for name in _OF_FIT},
            "traces": analysis.traces,
            "covariance": uncertainty.matrix if isinstance(uncertainty, OfCoefficients) else None,
            "moments": fit.posterior.solution.moments
            if fit.posterior and rows and analysis.sampled
            else None,
        }
        if rows is None or analysis.sampled:
            record["known"] = _known(analysis)
        return record | (_rows(analysis, rows) if rows else _no_rows(analysis, record)), functions

    @classmethod
    def of(cls, record: Record, functions: Functions, trusted: bool) -> Contents:
        rows = own = observations_of(record, functions, trusted)
        if (copies := record.get("copies")) is not None:
            distinct = np.isin(np.arange(len(copies)), np.unique(copies, return_index=True)[1])
            own = replace(rows.take(distinct, record["learned"]), dropped=rows.dropped)
        analysis = Analysis(own, record["options"], _fit(record, own), record["choice"], copies)
        analysis.knowing(traces=record["traces"])
        if record["covariance"]:
            analysis.knowing(uncertainty=OfCoefficients(analysis.fit, record["covariance"]))
        return cls(rows, _told(analysis, record["known"]) if record.get("known") else analysis)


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
    return (
        rows if len(index) else replace(rows, response=replace(rows.response, unit=record["unit"]))
    )


def _rows(analysis: Analysis, rows: Observations) -> Record:
    """Record the rows, and the working model on them."""
    problem, errors, index = analysis.fit.problem, analysis.fit.errors, rows.index
    working = {"y": problem.y, "weights": problem.sample.weights, "series": problem.sample.series}
    apart = analysis.fit.selection and not analysis.fit.selection.weighed
    return {
        "index": {
            "levels": [index.get_level_values(k) for k in range(index.nlevels)],
            "names": list(index.names),
        },
        "weights": rows.weights,
        "offset": rows.offset,
        "copies": analysis.copies,
        "working": working | {"errors": [errors.weights, errors.series] if apart else None},
    }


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


def _fit(record: Record, rows: Observations) -> Fit:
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
    return Fit(
        estimator, problem, tuning, smoother, **record["fit"], family=record["family"], noise=noise
    )


def _request_record(request: Request, functions: dict[str, Any]) -> Record:
    constants, numpy = {}, {}
    for name, value in request.context.items():
        if value is np or (
            isinstance(value, np.ufunc) and getattr(np, value.__name__, None) is value
        ):
            numpy[name] = value.__name__ if isinstance(value, np.ufunc) else ""
        elif isinstance(value, str | int | float | np.number | list | tuple | np.ndarray):
            constants[name] = value
        else:
            functions[name] = value
    return {
        "formula": request.formula,
        "dot": [name for name in request.used if name in request.parsed.dot],
        "as_in_r": request.parsed.as_in_r,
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
    parsed = parse(
        record["formula"], columns, record["dot"], record["own_functions"], record["as_in_r"]
    )
    context = {
        name: value for name, value in record["constants"].items() if name in parsed.outside_names
    }
    for name, attribute in record["numpy"].items():
        check_choice("NumPy function", attribute, ["", *NUMPY])
        context[name] = getattr(np, attribute) if attribute else np
    context |= {name: value for name, value in functions.items() if name in parsed.outside_names}
    if not trusted:
        check_safe(parsed, context)
    sides = {
        name: _request_of(side, columns, family, functions, trusted)
        for name, side in record["sides"].items()
    }
    arguments = {"weights": 1.0 if record["weighted"] else None} | record["arguments"]
    return Request(
        record["formula"], parsed, context, record["term_options"], family, sides=sides, **arguments
    )


def _known(analysis: Analysis) -> Record:
    """Record what the results need of rows that the file will not hold."""
    if not (analysis.fit.posterior and analysis.fit.selection):
        raise SmoothError(
            "A published estimator is read from its rows, and cannot be saved without them."
        )
    return {
        "analysis": {name: getattr(analysis, name) for name in _KNOWN},
        "statistics": {
            name: getattr(analysis.statistics, name) for name in ("sums", "null_deviance")
        },
        "coefficients": {name: getattr(analysis.coefficients, name) for name in _OF_COEFFICIENTS},
        "means": {
            t.label: analysis.effects.mean_row(t) for t in analysis.design.terms if not t.random
        },
        "ranges": analysis.support.ranges,
        "clusters": analysis.cluster_count,
    }


def _told(analysis: Analysis, known: Record) -> Analysis:
    analysis.knowing(
        **{name: known["analysis"][name] for name in _KNOWN}, cluster_count=known["clusters"]
    )
    vars(analysis.statistics).update(
        {name: known["statistics"][name] for name in ("sums", "null_deviance")}
    )
    vars(analysis.coefficients).update(
        {name: known["coefficients"][name] for name in _OF_COEFFICIENTS}
    )
    vars(analysis.support).update(ranges=known["ranges"])
    analysis.effects.means.update(known["means"])
    return analysis
