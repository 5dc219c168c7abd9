"""From checked rows to an analysis: fit, and say what went wrong."""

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
from addsmooth.fitting.copies import copies_among
from addsmooth.fitting.default import Default
from addsmooth.fitting.dispatch import Options, estimator_for
from addsmooth.fitting.error_model import Errors
from addsmooth.fitting.pairing import check_pairing, may_mix
from addsmooth.fitting.run import run
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.robust import CovarianceChoice
from addsmooth.projection import Sample
from addsmooth.projection.points import Array
from addsmooth.published.problem import Problem
from addsmooth.search.criteria import Criterion


def analyse(rows: Observations, options: Options, choice: CovarianceChoice) -> Analysis:
    terms, family, request = rows.design.terms, rows.response.family, rows.request
    check_pairing(terms, options, family, rows.design.rows)
    estimator = estimator_for(terms, options)
    default = isinstance(estimator, Default) and all(term.degree for term in terms.smooth)
    if (rows.sides or request.series_columns) and not default:
        raise SmoothError(
            "serial=, variance= and further predictors need the default fit, and not a published "
            "estimator."
        )
    copies = copies_among(rows)
    if rows.response.sampled and not choice.robust:
        choice = replace(choice, name="HC1")  # sampling weights say nothing of a row's variance
    errors, base = Errors.of(rows, choice.clusters, copies), base_problem(rows, options)
    if copies is not None:
        choice = choice if choice.units is not None else replace(choice, clusters=copies)
        _warn_of_copies(copies)
    fit = None
    if may_mix(terms, options, family, rows.design.rows) and not (rows.sides or errors.series):
        fit = run(estimator_for(terms, options, mixed=True), base, rows.response, errors)
    if fit is None or fit.tuning["penalty"] == np.inf:
        fit = run(estimator, base, rows.response, errors)
    return announced(Analysis(rows, options, fit, choice))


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
    elif analysis.overdispersed and not analysis.choice.robust:
        allowed = analysis.variance * fit.precision > 1
        harm = "the likelihood and AIC mislead" if allowed else "errors are too small"
        warn(
            f"{name} is overdispersed: it varies {analysis.dispersion:.3g} times as much as the "
            f"{fit.family.name} family allows, so {harm}. Use {fit.family.remedy}.",
            DispersionWarning,
        )
    return analysis


def _warn_of_copies(copies: Array) -> None:
    originals = np.unique(copies, return_index=True)[1][copies]
    extra = np.flatnonzero(originals != np.arange(len(copies)))
    pairs = ", ".join(f"{k} of {originals[k]}" for k in extra[:3])
    warn(
        f"{len(extra):,} of the {len(copies):,} rows are copies of others (by position among the "
        f"rows used: {pairs}), more than chance explains. All are fitted, but the smoothness and "
        "the errors count a row's copies as one cluster.",
        CopiesWarning,
    )
