"""From checked rows to an analysis: leave out copies, fit, and say what went wrong."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addsmooth.data.observations import Observations
from addsmooth.errors import (
    ConvergenceWarning,
    CopiesWarning,
    DispersionWarning,
    SeparationWarning,
    SmoothError,
    warn,
)
from addsmooth.fitting.copies import originals
from addsmooth.fitting.default import Default
from addsmooth.fitting.dispatch import Options, check_pairing, estimator_for, may_mix
from addsmooth.fitting.error_model import Errors
from addsmooth.fitting.run import run
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.robust import CovarianceChoice
from addsmooth.projection import Sample
from addsmooth.projection.points import Array, Points
from addsmooth.published.problem import Problem
from addsmooth.search.criteria import Criterion


def analyse(rows: Observations, options: Options, choice: CovarianceChoice) -> Analysis:
    terms, family, request = rows.design.terms, rows.response.family, rows.request
    check_pairing(terms, options, family, rows.design.rows)
    estimator = estimator_for(terms, options)
    if (rows.sides or request.series_columns) and not (
        isinstance(estimator, Default) and all(t.degree for t in terms)
    ):
        raise SmoothError(
            "serial=, variance= and further predictors need the default fit, and not a published "
            "estimator."
        )
    if (copies := _copies(rows)) is not None:
        distinct = copies == np.arange(len(copies))
        rows = replace(rows.take(distinct), dropped=rows.dropped)
        choice = choice.take(distinct)
        copies = (np.cumsum(distinct) - 1)[copies]
    errors, base = Errors.of(rows, choice.clusters), base_problem(rows, options)
    fit = None
    if may_mix(terms, options, family, rows.design.rows) and not (rows.sides or errors.series):
        fit = run(estimator_for(terms, options, mixed=True), base, rows.response, errors)
    if fit is None or fit.tuning["penalty"] == np.inf:
        fit = run(estimator, base, rows.response, errors)
    return announced(Analysis(rows, options, fit, choice, copies))


def base_problem(rows: Observations, options: Options) -> Problem:
    criterion = Criterion(options.named_criterion or "aicc")
    sample = Sample.of(rows.design.points, rows.response.weights)
    return Problem(rows.design.terms, sample, rows.response.y, criterion, options.budget)


def announced(analysis: Analysis) -> Analysis:
    """Warn of what makes the results doubtful."""
    fit, name = analysis.fit, analysis.design.response_name
    if fit.status == "separated":
        warn(
            f"Perfect separation: some fitted means of {name} are at the edge of their range, so "
            "some effects are infinite, or as large as the link allows. Remove or merge the "
            "terms at fault.",
            SeparationWarning,
        )
    elif fit.status == "unconverged":
        other = "another link" if fit.family.of_mean else "a more central quantile"
        warn(f"Reweighting did not converge. Try fewer terms, or {other}.", ConvergenceWarning)
    elif analysis.overdispersed and analysis.choice.name == "nonrobust":
        warn(
            f"{name} is overdispersed: it varies {analysis.dispersion:.3g} times as much as the "
            f"{fit.family.name} family allows, so errors are too small and curves too wiggly. "
            f"Use {fit.family.remedy}.",
            DispersionWarning,
        )
    return analysis


def _copies(rows: Observations) -> Array | None:
    """A linear model keeps all its rows, as in statsmodels."""
    if not any(term.smooth for term in rows.design.terms) or rows.request.series_columns:
        return None
    response, terms = rows.response, dict(rows.design.points.terms)
    for name in rows.sides:
        terms |= rows.side_points(name).terms
    found = originals(Points(terms), response.y, response.weights, response.offset)
    if found is not None:
        extra = np.flatnonzero(found != np.arange(len(found)))
        pairs = ", ".join(f"{k} of {found[k]}" for k in extra[:3])
        warn(
            f"{len(extra):,} of the {len(found):,} rows are copies of others (by position among "
            "the rows "
            f"used: {pairs}), more than chance explains. Each is counted once. If they are "
            "real repeats, merge them and give their number as weights.",
            CopiesWarning,
        )
    return found
