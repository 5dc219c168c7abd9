"""From a request and a Dask table to an analysis, and what such a table cannot have."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.observations import Observations, Request
from addsmooth.errors import SmoothError
from addsmooth.fitting.default import Default
from addsmooth.fitting.dispatch import Options, check_pairing, estimator_for
from addsmooth.fitting.error_model import Errors
from addsmooth.fitting.run import run
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.robust import CovarianceChoice
from addsmooth.inference.statistics import Fitted, Statistics, sums_of
from addsmooth.inference.uncertainty import OfCoefficients
from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.partitions.passes import Encoder, Partitions, over
from addsmooth.partitions.survey import Survey
from addsmooth.pipeline import announced, base_problem
from addsmooth.projection.covariance import Covariance
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Array, Sample, grouping
from addsmooth.projection.project import project
from addsmooth.search.clusters import CLUSTER
from addsmooth.search.rows import Batch, Predictor
from addsmooth.search.working import Working


def check_request(request: Request) -> None:
    """Refuse what needs all the rows in one place."""
    given = [
        name
        for own in request.options
        for name in ("h", "window", "local_h", "penalty", "degree")
        if name in own
        and (name, own[name]) not in (("degree", 1), ("penalty", np.inf))
        and not np.all(np.isinf(own[name]))
    ]
    kinds = [
        call.kind for call in request.parsed.calls if call.kind not in ("s", "lla", "ladd", "re")
    ]
    arrays = [
        name
        for name in ("weights", "offset")
        if np.ndim(getattr(request, name)) or hasattr(getattr(request, name), "dask")
    ]
    refused = [
        *(f"{kind}()" for kind in kinds),
        *(f"{name}=" for name in given),
        *(f"{name} as an array (name a column)" for name in arrays),
        *["quantile="] * (not request.family.of_mean),
        *["serial="] * bool(request.series_columns),
        *["a variance formula, or a further predictor,"] * bool(request.sides),
    ]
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
    survey = over(
        data, partial(Survey.of, request, groups, options.budget.partition_rows), Survey.joined
    )
    rows, clusters = survey.observations(request, groups)
    check_pairing(rows.design.terms, options, request.family, survey.usable)
    choice = CovarianceChoice.of(cov_type, rows, clusters)
    levels = (
        None if clusters is None else pd.Index(pd.factorize(clusters, sort=True)[1].astype(object))
    )
    errors, unit = _independent_errors(rows, options, choice.clusters), rows.response.unit
    everything = Partitions(
        data,
        survey.usable,
        errors.batch(rows.design.points, rows.response),
        Encoder(request, rows.design, unit, groups, levels),
    )
    estimator = estimator_for(rows.design.terms, options)
    assert isinstance(estimator, Default)
    fit = run(estimator, base_problem(rows, options), rows.response, errors, everything)
    analysis = Analysis(rows, options, fit, choice, table=data).knowing(rows=survey.usable)
    analysis.memo["groups"] = groups
    return announced(_totalled(analysis, everything))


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


def _totalled(analysis: Analysis, rows: Partitions) -> Analysis:
    """One more pass for what a result needs of the rows: squares, means and sandwiches."""
    fit, choice = analysis.fit, analysis.choice
    assert fit.posterior is not None and fit.outcome is not None
    working = fit.outcome.state.working
    fitted = partial(_fitted, fit.outcome.errors, fit.outcome.state.predictor)
    statistics = Statistics(
        lambda work: rows.total(partial(_composed, work, fitted)),
        fit.family,
        fit.shift,
        analysis.has_constant,
    )
    labels = [term.label for term in analysis.design.terms if not term.random]
    inverse = fit.posterior.inverse
    if choice.name != "nonrobust" and fit.problem.parametric and fit.family.link:
        (observed,) = rows.total(
            partial(_observed_moments, fit.outcome.state.predictor, fit.family)
        )
        inverse = Covariance.of(project(fit.posterior.columns, observed))
    unclustered = replace(choice, clusters=None)
    last = partial(_last_sums, fitted, working, inverse, labels, unclustered, choice.cluster_count)
    sums, means, *robust = rows.total(last)
    vars(statistics)["sums"] = sums
    analysis.knowing(statistics=statistics)
    owner = np.repeat(
        [b.term for b in fit.posterior.blocks.all], [b.size for b in fit.posterior.blocks.all]
    )
    analysis.effects.means.update(
        {label: means / sums[4] * (owner == label)[:, None] for label in labels}
    )
    if not robust:
        return analysis
    sandwich = inverse.around(*robust) if choice.cluster_count else robust[0]
    sandwich = sandwich.plus(sandwich, choice.correction(analysis.rows, analysis.room) - 1)
    return analysis.knowing(
        uncertainty=OfCoefficients.of(
            fit,
            analysis.variance,
            sandwich,
            None if fit.problem.parametric else fit.posterior.sampling,
        )
    )


def _fitted(working: Working, predictor: Predictor, batch: Batch) -> Fitted:
    predictors, residuals = batch.predict(predictor), working.residuals(batch, predictor)[0]
    own = batch.y, batch.weights, batch.offset, batch.offset_added(predictors)
    return Fitted(*own, residuals, working(batch).sample())


def _observed_moments(predictor: Predictor, family: Likelihood, batch: Batch) -> list[Moments]:
    """Sum the moments under Newton's weights, which statsmodels' robust errors use."""
    curvature = family.curvature(batch.y, batch.offset_added(batch.predict(predictor)))
    return [Moments.of(predictor.blocks, Sample(batch.points, batch.weights * curvature))]


def _composed(
    work: Callable[[Fitted], Sequence[Any]], fitted: Callable[[Batch], Fitted], batch: Batch
) -> Sequence[Any]:
    return work(fitted(batch))


def _last_sums(
    fitted: Callable[[Batch], Fitted],
    working: Working,
    inverse: Covariance,
    labels: list[str],
    choice: CovarianceChoice,
    clusters: int,
    batch: Batch,
) -> list[Any]:
    own, points, n = fitted(batch), batch.points, batch.count
    found: list[Any] = [
        *sums_of(working.likelihood, working.shifts[0], own),
        inverse.blocks.cross(batch.weights[:, None], points.only(*labels)),
    ]
    if choice.name == "nonrobust":
        return found
    weights = working(batch).sample().weights
    scores = weights * own.residuals
    if choice.name in ("HC2", "HC3"):
        scores = scores / choice.deflation(weights * inverse.variances(points))
    if clusters:
        found += inverse.unit_sums(
            points, grouping(points.terms[CLUSTER][:, 0].astype(int), scores, clusters)
        )
    else:
        found.append(inverse.sandwich(points, grouping(np.arange(n), scores, n)))
    return found
