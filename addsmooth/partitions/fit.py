"""From a request and a Dask table to an analysis, and what such a table cannot have."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.observations import Observations, Request
from addsmooth.errors import SmoothError
from addsmooth.fitting.copies import copies_among
from addsmooth.fitting.default import Default
from addsmooth.fitting.dispatch import Options
from addsmooth.fitting.error_model import Errors
from addsmooth.fitting.pairing import check_pairing
from addsmooth.fitting.run import run
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.robust import CovarianceChoice
from addsmooth.partitions.passes import Encoder, Partitions, over
from addsmooth.partitions.survey import Survey
from addsmooth.partitions.totals import totals_of
from addsmooth.pipeline import announced, base_problem
from addsmooth.projection.points import Array


def check_request(request: Request) -> None:
    """Refuse what needs all the rows in one place."""
    kinds = {call.kind for call in request.parsed.calls} - {"s", "lla", "ladd", "re"}
    refused = [f"{kind}()" for kind in sorted(kinds)]
    for name, value in (option for own in request.options for option in own.items()):
        widths = name in ("h", "window", "local_h", "penalty") and np.isfinite(value).any()
        refused += [f"{name}="] * bool(widths or (name, value) == ("degree", 0))
    for name, value in (("weights", request.weights), ("offset", request.offset)):
        array = np.ndim(value) or hasattr(value, "dask")
        refused += [f"{name} as an array (name a column)"] * bool(array)
    refused += ["quantile="] * (not request.family.of_mean)
    refused += ["serial="] * bool(request.series_columns)
    refused += ["a variance formula, or a further predictor,"] * bool(request.sides)
    if refused:
        raise SmoothError(
            f"On a Dask table, {refused[0]} is not available. Remove it, or compute() the table."
        )


def analyse_partitions(
    request: Request, data: Any, options: Options, cov_type: str, keywords: Mapping[str, Any]
) -> Analysis:
    groups = keywords.get("groups")
    if options.classic or options.additive_only or cov_type == "HAC":
        raise SmoothError(
            "On a Dask table, only the default fit is available, and not HAC errors. compute() "
            "the table."
        )
    if groups is not None:
        if not isinstance(groups, str):
            raise SmoothError("On a Dask table, the cluster groups must be a column's name.")
        table.column(table.as_frame(data._meta), groups)
    needed = list(dict.fromkeys([*request.used, *request.named.values(), *filter(None, [groups])]))
    data = data[[name for name in data.columns if str(name) in needed]]
    most = options.budget.partition_rows
    survey = over(data, partial(Survey.of, request, groups, most), Survey.joined)
    rows, clusters = survey.observations(request, groups)
    check_pairing(rows.design.terms, options, request.family, survey.usable)
    cov_type = "HC1" if rows.response.sampled and cov_type == "nonrobust" else cov_type
    if copies_among(rows) is not None:
        raise SmoothError(
            "Some rows are copies of others, which a Dask table cannot allow for. Call "
            "drop_duplicates() on it, or compute() it."
        )
    choice = CovarianceChoice.of(cov_type, rows, clusters)
    levels = None if clusters is None else pd.factorize(clusters, sort=True)[1].astype(object)
    errors, unit = _independent_errors(rows, options, choice.clusters), rows.response.unit
    encoder = Encoder(rows.request, rows.design.without_rows(), unit, groups, levels)
    local = errors.batch(rows.design.points, rows.response)
    everything = Partitions(data, survey.usable, local, encoder, survey.checksum)
    estimator = Default(criterion=options.named_criterion)
    fit = run(estimator, base_problem(rows, options), rows.response, errors, everything)
    known = totals_of(fit, choice, everything)
    return announced(Analysis(rows, options, fit, choice, known, everything))


def _independent_errors(rows: Observations, options: Options, clusters: Array | None) -> Errors:
    """Partitions cut a series apart, so one whose sample shows serial errors is refused."""
    errors = Errors.of(rows, clusters)
    if possible := errors.settings.possible_series:
        fit = run(Default(), base_problem(rows, options), rows.response, errors)
        if fit.errors.series:
            raise SmoothError(
                f"The errors are serial along {possible[0][0]}, which a Dask table cannot allow "
                "for. compute() the table, or pass serial=False to take them as independent."
            )
    return replace(errors, settings=replace(errors.settings, possible_series=()))
