"""Run an estimator on a response: one projection, the default search, or a step from its pilot."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addsmooth.data.response import Response
from addsmooth.fitting.default import Default
from addsmooth.fitting.error_model import Errors
from addsmooth.fitting.fit import Centred, Fit
from addsmooth.likelihoods.quantile import Quantile
from addsmooth.projection.penalised import Penalised
from addsmooth.projection.project import project
from addsmooth.published import clusters
from addsmooth.published.oracle_step import OracleStep, Splines
from addsmooth.published.problem import Estimator, Problem, Tuning
from addsmooth.published.quantiles import local_step
from addsmooth.search.finish import fit_parts, search
from addsmooth.search.rows import Rows
from addsmooth.search.stages import Settings
from addsmooth.search.state import State
from addsmooth.terms.parts import Part
from addsmooth.terms.priors.prior import Fixed


def run(
    estimator: Estimator,
    base: Problem,
    response: Response,
    errors: Errors,
    rows: Rows | None = None,
) -> Fit:
    """Fit `base`, which holds the terms and the rows at hand. `rows` may hold many more."""
    family, y = response.family, response.y - response.offset
    if isinstance(estimator, Default):
        fit = _default(estimator, base, response, errors, rows)
    elif family.least_squares:
        centred = Centred.of(base, y)
        fit = Fit.of(estimator, centred, clusters.tune(estimator, centred.problem, errors.clusters))
    else:
        fit = _one_step(estimator, base, response, errors)
    if not isinstance(fit.family, Quantile):
        return fit
    if base.has_constant and fit.family.rests_on_ties(y, fit.predictor, response.weights):
        return run(estimator, base, replace(response, family=fit.family.on_ties()), errors)
    if isinstance(estimator, OracleStep):
        steps = local_step(estimator, fit.problem, fit.tuning, y - fit.shift, fit.family.tau)
        return replace(fit, coefficients=steps)
    return fit


def _default(
    estimator: Default, base: Problem, response: Response, errors: Errors, rows: Rows | None
) -> Fit:
    family, terms = response.family, base.terms
    if estimator.pilot or any(term.degree == 0 for term in terms):
        start = family.predictor((response.y + family.centre(response.y, response.weights)) / 2)
        start = start if family.link else response.y - response.offset
        terms = estimator.terms(Centred.of(base, start).problem)
    settings = replace(errors.settings, criterion=estimator.criterion, budget=base.budget)
    outcome = search(terms, rows or errors.batch(base.sample.points, response), family, settings)
    state, selection = outcome.state, outcome.selection
    batch, points, shifts = state.rows.local, base.sample.points, state.working.shifts
    y, sample = state.working.first(batch, state.predictor)
    sample, coefficients = replace(sample, points=points), state.predictor.coefficients.copy()
    for own, shift in zip(settings.others, shifts[1:], strict=True):
        coefficients[state.layout.spans[own[0].label]] += shift  # the first term is the intercept
    solution = None if state.rows.slack else project(selection.columns, state.system.moments)
    shares = state.solution.shares * np.r_[~state.layout.of_others, True]
    fit = Fit(
        estimator,
        replace(base, sample=sample, y=y, origin=base, memo={}),
        estimator.tuning(terms, selection, coefficients),
        Penalised(selection.columns, sample, solution, shares),
        coefficients[:, None],
        shifts[0],
        status=state.status,
        family=state.working.likelihood,
        noise=replace(outcome.errors(batch).sample(), points=points),
        outcome=outcome,
    )
    if selection.columns.blocks.blended:  # the search may have read the fit at the rows already
        vars(fit)["centred_fit"] = batch.predict(state.predictor)[0] - shifts[0]
    return fit


def _one_step(estimator: Estimator, base: Problem, response: Response, errors: Errors) -> Fit:
    """Converge on a penalised pilot, and let a published estimator take one step from there."""
    batch = errors.batch(base.sample.points, response)

    def linearised(state: State) -> Centred:
        y, sample = state.working.first(batch, state.predictor)
        return Centred.of(base, y + state.working.shifts[0], sample.weights, response.family.scale)

    def on_splines(splines: Splines, tuning: Tuning) -> State:
        columns = splines.columns(base, tuning)
        each = enumerate(zip(columns.blocks.bases, columns.blocks.spans, strict=True))
        penalty = np.where(columns.penalty < np.inf, columns.penalty, 0)
        parts = [Part(k, basis, "curve", prior=Fixed(penalty[span])) for k, (basis, span) in each]
        return fit_parts(parts, batch, response.family)

    if isinstance(estimator, OracleStep) and isinstance(splines := estimator.pilot, Splines):
        first = linearised(on_splines(splines, {"pieces": [2] * len(base.smooth_terms)}))
        pilot = splines.undersmoothed(clusters.tune(splines, first.problem, errors.clusters))
        centred = linearised(state := on_splines(splines, pilot))
        tuning = estimator.complete(centred.problem, pilot)
    else:
        terms = Default(pilot=True).terms(base)
        state = search(terms, batch, response.family, Settings(budget=base.budget)).state
        centred = linearised(state)
        tuning = clusters.tune(estimator, centred.problem, errors.clusters)
    fit = Fit.of(estimator, centred, tuning)
    return replace(fit, status=state.status, family=state.working.likelihood)
