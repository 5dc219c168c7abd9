"""What a saved result holds (format 2): the resolved model, so that loading only evaluates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.data.design import Design
from addsmooth.data.observations import Observations, Request
from addsmooth.data.parse import parse
from addsmooth.data.response import Response
from addsmooth.data.safety import NUMPY, check_safe
from addsmooth.errors import SmoothError, check_choice
from addsmooth.fitting.dispatch import estimator_for
from addsmooth.fitting.fit import Fit
from addsmooth.fitting.pipeline import base_problem
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.uncertainty import OfCoefficients
from addsmooth.likelihoods.likelihood import Family
from addsmooth.projection import Sample, project
from addsmooth.projection.penalised import Penalised

State = dict[str, Any]  # plain data, arrays, columns and frozen objects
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
_OF_COEFFICIENTS = ("values", "errors", "lines", "constant")


@dataclass(frozen=True, eq=False)
class Contents:
    """`observations` are the model's rows, with any copies; None to keep no rows."""

    observations: Observations | None
    analysis: Analysis

    def state(self) -> tuple[State, dict[str, Any]]:
        """And the caller's objects that are no data."""
        analysis, fit, rows = self.analysis, self.analysis.fit, self.observations
        own = rows or analysis.observations
        if rows is None and not (fit.posterior and fit.selection):
            raise SmoothError(
                "A published estimator is read from its rows, and cannot be saved without them."
            )
        functions: dict[str, Any] = {}
        state: State = {
            **_request_state(own.request, functions),
            "columns": {
                name: values if rows else values[:0] for name, values in own.design.columns.items()
            },
            "dropped": own.dropped,
            "options": analysis.options,
            "family": fit.family,
            "tuning": fit.tuning,
            "moments": fit.smoother.solution.moments if fit.selection else None,  # type: ignore[attr-defined]
            "fit": {
                name: getattr(fit, name)
                for name in ("coefficients", "shift", "precision", "status")
            },
            "known": _known(analysis) if rows is None or analysis.sampled else None,
            "traces": analysis.traces,
        }
        if rows is None:
            choice = replace(analysis.choice, series=None, clusters=None)
            learned = [
                design and design.learned
                for design in (analysis.design, analysis.observations.noise)
            ]
            return state | {
                "choice": choice,
                "learned": learned,
                "unit": analysis.response.unit,
            }, functions
        index, sample = rows.index, fit.problem.sample
        return state | {
            "choice": analysis.choice,
            "index": {
                "levels": [index.get_level_values(k) for k in range(index.nlevels)],
                "names": list(index.names),
            },
            "weights": rows.weights,
            "offset": rows.offset,
            "copies": analysis.copies,
            "working": {"y": fit.problem.y, "weights": sample.weights, "series": sample.series},
        }, functions

    @classmethod
    def of(cls, state: State, functions: Functions, trusted: bool) -> Contents:
        rows = own = observations_of(state, functions, trusted)
        if (copies := state.get("copies")) is not None:
            distinct = np.isin(np.arange(len(copies)), np.unique(copies, return_index=True)[1])
            own = replace(rows.take(distinct), dropped=rows.dropped)
        base, tuning = base_problem(own, state["options"]), state["tuning"]
        working = state.get("working") or {
            "y": own.response.y,
            "weights": own.response.weights,
            "series": None,
        }
        sample = Sample(base.sample.points, working["weights"], working["series"])
        problem = replace(base, sample=sample, y=working["y"], origin=base, memo={})
        estimator = estimator_for(own.design.terms, state["options"], mixed="penalty" in tuning)
        if state["moments"] is None:
            smoother = estimator.build(problem, tuning)
        else:
            smoother = Penalised(project(tuning["selection"].columns, state["moments"]), sample)
        fit = Fit(estimator, problem, tuning, smoother, **state["fit"], family=state["family"])
        analysis = Analysis(own, state["options"], fit, state["choice"], copies).knowing(
            traces=state["traces"]
        )
        return cls(rows, _told(analysis, state["known"]) if state["known"] else analysis)


def observations_of(state: State, functions: Functions, trusted: bool) -> Observations:
    columns = {name: pd.Series(values) for name, values in state["columns"].items()}
    request = _request_of(state, list(columns), state["family"], functions, trusted)
    if "index" in state:
        levels = state["index"]["levels"]
        index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
        index.names = state["index"]["names"]
        return Observations.of(
            request, columns, state["weights"], state["offset"], index, state["dropped"]
        )
    pairs = zip((request, request.noise), state["learned"], strict=True)
    design, noise = (
        Design(own.parsed, columns, own.context, own.options, learned) if own else None
        for own, learned in pairs
    )
    assert design is not None
    none = np.zeros(0)
    response = Response(none, none, none, state["family"], state["unit"])
    return Observations(
        request, design, response, noise, none, none, pd.RangeIndex(0), state["dropped"]
    )


def _request_state(request: Request, functions: dict[str, Any]) -> State:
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
        "noise": request.noise and _request_state(request.noise, functions),
    }


def _request_of(
    state: State, columns: list[str], family: Family, functions: Functions, trusted: bool
) -> Request:
    parsed = parse(
        state["formula"], columns, state["dot"], state["own_functions"], state["as_in_r"]
    )
    context = {
        name: value for name, value in state["constants"].items() if name in parsed.outside_names
    }
    for name, attribute in state["numpy"].items():
        check_choice("NumPy function", attribute, ["", *NUMPY])
        context[name] = getattr(np, attribute) if attribute else np
    context |= {name: value for name, value in functions.items() if name in parsed.outside_names}
    if not trusted:
        check_safe(parsed, context)
    noise = state["noise"] and _request_of(state["noise"], columns, family, functions, trusted)
    arguments = {"weights": 1.0 if state["weighted"] else None} | state["arguments"]
    return Request(
        state["formula"], parsed, context, state["term_options"], family, noise=noise, **arguments
    )


def _known(analysis: Analysis) -> State:
    assert isinstance(analysis.uncertainty, OfCoefficients)
    return {
        "analysis": {name: getattr(analysis, name) for name in _KNOWN},
        "statistics": {
            name: getattr(analysis.statistics, name) for name in ("sums", "null_deviance")
        },
        "coefficients": {name: getattr(analysis.coefficients, name) for name in _OF_COEFFICIENTS},
        "covariance": analysis.uncertainty.matrix,
        "means": {
            t.label: analysis.effects.mean_row(t) for t in analysis.design.terms if not t.random
        },
        "ranges": analysis.support.ranges,
        "clusters": analysis.cluster_count,
    }


def _told(analysis: Analysis, known: State) -> Analysis:
    uncertainty = OfCoefficients(analysis.fit, known["covariance"])
    analysis.knowing(
        **{name: known["analysis"][name] for name in _KNOWN},
        uncertainty=uncertainty,
        cluster_count=known["clusters"],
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
