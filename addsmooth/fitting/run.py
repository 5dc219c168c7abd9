"""Run an estimator on a response: one projection, the default search, or a step from its pilot."""

from dataclasses import replace

import numpy as np

from addsmooth.data.response import Response
from addsmooth.fitting.default import Default
from addsmooth.fitting.error_model import Errors, renumbered
from addsmooth.fitting.fit import Centred, Fit
from addsmooth.projection.penalised import Penalised
from addsmooth.projection.points import Sample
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
        fit = Fit.of(estimator, centred, _tuned(estimator, centred.problem, errors))
    else:
        fit = _one_step(estimator, base, response, errors)
    if base.has_constant and (tied := fit.family.on_ties(y, fit.predictor, response.weights)):
        return run(estimator, base, replace(response, family=tied), errors)
    if isinstance(estimator, OracleStep) and not family.of_mean:
        steps = local_step(estimator, fit.problem, fit.tuning, y - fit.shift, fit.family)
        return replace(fit, coefficients=steps)
    return fit


def _default(
    estimator: Default, base: Problem, response: Response, errors: Errors, rows: Rows | None
) -> Fit:
    family, terms = response.family, base.terms
    if estimator.pilot or any(term.degree == 0 for term in terms.smooth):
        start = family.predictor((response.y + family.centre(response.y, response.weights)) / 2)
        start = start if family.link else response.y - response.offset
        problem = Centred.of(base, start).problem
        if errors.copies is not None:
            problem = problem.take(clusters.one_of_each(errors.copies))
        terms = estimator.terms(problem)
    settings = replace(errors.settings, criterion=estimator.criterion, budget=base.budget)
    outcome = search(terms, rows or errors.batch(base.sample.points, response), family, settings)
    state, selection = outcome.state, outcome.selection
    batch, points, shifts = state.rows.local, base.sample.points, state.working.shifts
    y, sample = state.working.first(batch, state.predictor)
    sample, coefficients = replace(sample, points=points), state.predictor.coefficients.copy()
    for own, shift in zip(settings.others, shifts[1:], strict=True):
        coefficients[state.layout.spans[own[0].label]] += shift  # the first term is the intercept
    solution = None if state.rows.slack else project(selection.columns, state.system.moments)
    noise = outcome.errors(batch).sample()
    shares = state.solution.shares * np.r_[~state.layout.of_others, True]
    return Fit(
        estimator,
        replace(base, sample=sample, y=y, origin=base, memo={}),
        estimator.tuning(terms, selection, coefficients),
        Penalised(selection.columns, sample, solution, shares),
        coefficients[:, None],
        shifts[0],
        status=state.status,
        family=state.working.likelihood,
        noise=Sample(points, noise.weights * batch.copies, noise.series),
        outcome=outcome,
    )


def _tuned(estimator: Estimator, problem: Problem, errors: Errors) -> Tuning:
    """Tune a published estimator, on one row from each set of copies."""
    if errors.copies is None:
        return clusters.tune(estimator, problem, errors.clusters)
    rows = clusters.one_of_each(errors.copies)
    tuning = clusters.tune(estimator, problem.take(rows), renumbered(errors.clusters, rows))
    return clusters.stiffer(tuning, len(problem) / len(rows))  # type: ignore[no-any-return]


def _one_step(estimator: Estimator, base: Problem, response: Response, errors: Errors) -> Fit:
    """Converge on a penalised pilot, and let a published estimator take one step from there."""
    batch = errors.batch(base.sample.points, response)

    def linearised(state: State) -> Centred:
        y, sample = state.working.first(batch, state.predictor)
        return Centred.of(base, y + state.working.shifts[0], sample.weights, response.family.scale)

    def on_splines(splines: Splines, tuning: Tuning) -> State:
        columns = splines.columns(base, tuning)
        each = enumerate(columns.blocks.placed)
        penalty = np.where(columns.penalty < np.inf, columns.penalty, 0)
        parts = [Part(k, basis, "curve", prior=Fixed(penalty[span])) for k, (basis, span) in each]
        return fit_parts(parts, batch, response.family)

    if isinstance(estimator, OracleStep) and isinstance(splines := estimator.pilot, Splines):
        first = linearised(on_splines(splines, {"pieces": [2] * len(base.terms.smooth)}))
        pilot = splines.undersmoothed(_tuned(splines, first.problem, errors))
        centred = linearised(state := on_splines(splines, pilot))
        tuning = estimator.complete(centred.problem, pilot)
    else:
        terms = Default(pilot=True).terms(base)
        state = search(terms, batch, response.family, Settings(budget=base.budget)).state
        centred = linearised(state)
        tuning = _tuned(estimator, centred.problem, errors)
    fit = Fit.of(estimator, centred, tuning)
    return replace(fit, status=state.status, family=state.working.likelihood)
