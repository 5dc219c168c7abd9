"""Run an estimator on a response: one projection, the default search, or a loop around either."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from addsmooth.data.response import Response
from addsmooth.fitting.default import Default
from addsmooth.fitting.error_model import Errors
from addsmooth.fitting.fit import Centred, Fit
from addsmooth.fitting.quantiles import fit_quantile, local_step
from addsmooth.likelihoods.quantile import Quantile
from addsmooth.projection.penalised import Penalised
from addsmooth.projection.project import project
from addsmooth.published import clusters
from addsmooth.published.oracle_step import OracleStep, Splines
from addsmooth.search.problem import Estimator, Problem, Tuning
from addsmooth.search.rows import Rows
from addsmooth.search.stages import Outcome, Settings, converge, search
from addsmooth.terms.parts import Part


def run(
    estimator: Estimator,
    base: Problem,
    response: Response,
    errors: Errors,
    rows: Rows | None = None,
) -> Fit:
    """`base` holds the terms, and the rows under the user's weights. `rows` may hold many more."""
    family = response.family
    if isinstance(family, Quantile):
        return replace(_quantile(estimator, base, response, family.tau, errors), family=family)
    if isinstance(estimator, Default):
        return _default(estimator, base, response, errors, rows)
    if family.least_squares:
        centred = Centred.of(base, response.y - response.offset)
        return Fit.of(
            estimator, centred, clusters.tune(estimator, centred.problem, errors.clusters)
        )
    # A family's fit converges on a penalised pilot, and the estimator takes one step from there.
    if isinstance(estimator, OracleStep) and isinstance(splines := estimator.pilot, Splines):
        tuning: Tuning = {"pieces": [2] * sum(term.smooth for term in base.terms)}
        centred = _linearised(_on_splines(splines, tuning, base, response), base)
        tuning = splines.undersmoothed(clusters.tune(splines, centred.problem, errors.clusters))
        outcome = _on_splines(splines, tuning, base, response)
        centred = _linearised(outcome, base)
        tuning = estimator.complete(centred.problem, tuning)
    else:
        outcome = search(
            Default(pilot=True).terms(base),
            errors.batch(base.sample.points, response),
            family,
            Settings(),
        )
        centred = _linearised(outcome, base)
        tuning = clusters.tune(estimator, centred.problem, errors.clusters)
    return replace(
        Fit.of(estimator, centred, tuning),
        status=outcome.status,
        family=outcome.system.working.family,
    )


def _default(
    estimator: Default, base: Problem, response: Response, errors: Errors, rows: Rows | None
) -> Fit:
    terms = base.terms
    if estimator.pilot or any(term.degree == 0 for term in terms):
        family = response.family
        start = family.predictor((response.y + family.centre(response.y, response.weights)) / 2)
        terms = estimator.terms(
            Centred.of(base, start if family.link else response.y - response.offset).problem
        )
    count = 0 if errors.clusters is None else int(errors.clusters.max()) + 1
    settings = replace(errors.settings, clusters=count, criterion=estimator.criterion)
    outcome = search(
        terms, rows or errors.batch(base.sample.points, response), response.family, settings
    )
    system = outcome.system
    y, sample = system.working(system.rows.local)
    sample = replace(sample, points=base.sample.points)
    problem = replace(base, sample=sample, y=y, origin=base, memo={})
    solution = project(outcome.selection.columns, system.moments)
    tuning = estimator.tuning(terms, outcome.selection, system.predictor.coefficients)
    fit = Fit(
        estimator,
        problem,
        tuning,
        Penalised(solution, sample, exact=system.stand_in is None),
        system.predictor.coefficients[:, None],
        system.shift,
        status=outcome.status,
        family=system.working.family,
        working=system.working,
    )
    if solution.columns.blocks.blended:  # the search may have read the fit at the rows already
        vars(fit)["centred_fit"] = system.rows.local.predict(system.predictor) - system.shift
    return fit


def _quantile(
    estimator: Estimator, base: Problem, response: Response, tau: float, errors: Errors
) -> Fit:
    y, pilot = response.y - response.offset, getattr(estimator, "pilot", None)
    if not isinstance(estimator, OracleStep) or not isinstance(pilot, Estimator):
        return fit_quantile(
            estimator, base, y, tau, partial(clusters.tune, estimator, groups=errors.clusters)
        )
    first = fit_quantile(pilot, base, y, tau, partial(clusters.tune, pilot, groups=errors.clusters))
    finer = pilot.undersmoothed(first.tuning)
    second = fit_quantile(pilot, base, y, tau, lambda _: finer)
    fit = Fit.of(estimator, second.centred, estimator.complete(second.problem, finer))
    return replace(local_step(fit, y, tau), status=second.status)


def _on_splines(splines: Splines, tuning: Tuning, base: Problem, response: Response) -> Outcome:
    columns = splines.columns(base, tuning)
    each = enumerate(zip(columns.blocks.bases, columns.blocks.spans, strict=True))
    parts = [Part(k, basis, "curve", penalty=columns.penalty[span]) for k, (basis, span) in each]
    family = response.family
    family = family.started(response.y, response.weights) if family.estimated else family
    return converge(parts, Errors().batch(base.sample.points, response), family)


def _linearised(outcome: Outcome, base: Problem) -> Centred:
    system = outcome.system
    y, sample = system.working(system.rows.local)
    return Centred.of(
        base, np.asarray(y + system.shift), sample.weights, system.working.family.known_scale
    )
