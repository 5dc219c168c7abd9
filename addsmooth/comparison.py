"""Several fits side by side, and the test of one against a larger one."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np
import pandas as pd
from scipy import special

from addsmooth.errors import SmoothError, warn
from addsmooth.inference.tests.bootstrap import TestResult
from addsmooth.inference.tests.nesting import beyond
from addsmooth.results import SmoothResults
from addsmooth.runtime import single_threaded_blas
from addsmooth.terms.curves import curves_of
from addsmooth.terms.term import Terms

STATISTICS = ("rsquared", "rsquared_adj", "deviance", "llf", "aic", "aicc", "bic", "gcv")


def compare(*results: SmoothResults, **named: SmoothResults) -> pd.DataFrame:
    """A row of fit statistics for each result, labelled by its formula or by keyword.

    Examples
    --------
    >>> import addsmooth as asm
    >>> air = asm.datasets.load("airquality")
    >>> line, curve = (asm.smooth(f"Ozone ~ {term}", air).fit() for term in ("Wind", "s(Wind)"))
    >>> asm.compare(line, curve).aic.idxmin()
    'Ozone ~ s(Wind)'
    """
    fits = [*results, *named.values()]
    _check_results("compare", fits)
    if reason := next(filter(None, (_difference(fits[0], other) for other in fits)), None):
        warn(f"These fits differ in {reason}, so their criteria are not comparable.")
    rows = [[fit.nobs, fit.hat_matrix_trace, *attrgetter(*STATISTICS)(fit)] for fit in fits]
    labels = pd.Index([*_labels(results), *named], name="model")
    return pd.DataFrame(rows, labels, ["nobs", "edf", *STATISTICS])


@single_threaded_blas
def anova(smaller: SmoothResults, larger: SmoothResults, *, seed: int | None = 0) -> TestResult:
    """Test a model against a larger one on the same rows, such as a quadratic against a smooth.

    The covariance type is the larger model's. Two plain linear models get the F test.
    """
    _check_results("anova", [smaller, larger])
    small, large = (fit.analysis.with_rows.observations for fit in (smaller, larger))
    if not _same_rows(smaller, larger):
        raise SmoothError(
            f"anova needs the same response and rows, but those of the fits differ ({smaller.nobs} "
            f"and {larger.nobs}). Drop rows with missing values before fitting both."
        )
    first, second = small.response, large.response
    if first.family.description != second.family.description or not (
        np.allclose(first.weights, second.weights) and np.allclose(first.offset, second.offset)
    ):
        raise SmoothError("anova needs the same family, weights and offset in both fits.")
    if extra := beyond(small.design, large.design):
        raise SmoothError(
            f"The models are not nested: only the first has {extra}. Give the smaller first."
        )
    null = f"{smaller.model.formula} is enough, against {larger.model.formula}"
    linear = all(term.linear for term in (*small.design.terms, *large.design.terms))
    if linear and larger.analysis.degrees.usual < np.inf and not (larger.rho or large.sides):
        rank = round(smaller.df_resid - larger.df_resid)
        if rank < 1:
            raise SmoothError("The second model must have more coefficients than the first.")
        statistic = max(smaller.deviance - larger.deviance, 0) / rank / max(larger.scale, 1e-300)
        pvalue = float(special.fdtrc(rank, larger.df_resid, statistic))
        return TestResult(null, statistic, pvalue, "F")
    hypotheses, terms = larger.analysis.hypotheses(seed), large.design.terms
    added = Terms(term for term in terms if term.label not in small.design.points.terms)
    # With few groups, a null that is fitted afresh would take an effect for their variance.
    if terms.random and added and len(added) + len(small.design.terms) == len(terms):
        if added.linear == list(added):
            return TestResult(null, *larger.analysis.coefficients.joint_test(added)[:2], "Wald")
        if added.smooth == list(added):
            return hypotheses.significance(curves_of(added), null)
    return hypotheses.nested(small.design.terms, small.design.points, null)


def _check_results(call: str, fits: list[SmoothResults]) -> None:
    if not fits or not all(isinstance(fit, SmoothResults) for fit in fits):
        raise SmoothError(f"{call} takes fitted results: call .fit() on each model.")


def _same_rows(first: SmoothResults, second: SmoothResults) -> bool:
    """Compare the responses, and the covariates that both fits use."""
    a, b = (fit.analysis.observations for fit in (first, second))
    if first.nobs != second.nobs or not (a.design.rows and b.design.rows):
        return first.nobs == second.nobs
    # Rows that were dropped in turn leave other labels; a table that was labelled afresh does not.
    labels = a.index.equals(b.index) or not (a.dropped and b.dropped)
    shared = set(a.design.predictors) & set(b.design.predictors)
    covariates = all(np.array_equal(a.design.columns[k], b.design.columns[k]) for k in shared)
    return labels and covariates and np.array_equal(a.response.y, b.response.y)


def _difference(first: SmoothResults, second: SmoothResults) -> str | None:
    """Say what keeps two fits' likelihoods from being of the same thing, if anything does."""
    a, b = (fit.analysis.response for fit in (first, second))
    if not _same_rows(first, second):
        return "their rows or response"
    if a.family.counts != b.family.counts:
        return "that one has probabilities and the other densities"
    if not (a.family.of_mean and b.family.of_mean):
        return None if a.family.description == b.family.description else "what they estimate"
    repeats = a.family.counts and len(a.y) == len(b.y) and not np.allclose(a.weights, b.weights)
    return "their weights" if repeats else None


def _labels(results: Sequence[SmoothResults]) -> list[str]:
    """Label each fit by its formula, and by the options in which the fits differ."""
    options = pd.DataFrame([_options(result) for result in results], dtype=str)
    told = options.loc[:, options.nunique() > 1].to_numpy()
    notes = [", ".join(filter(None, own)) for own in told]
    each = zip(results, notes, strict=True)
    labels = pd.Series([r.model.formula + f" [{own}]" * bool(own) for r, own in each], dtype=str)
    turns = labels.groupby(labels).cumcount() + 1
    return [label + f" ({k})" * (k > 1) for label, k in zip(labels, turns, strict=True)]


def _options(result: SmoothResults) -> list[str]:
    options, request = result.analysis.options, result.analysis.observations.request
    return [
        result.analysis.fit.family.description,
        options.method * (options.method != "smooth_backfit"),
        "classic" * options.classic,
        "oracle step" * options.oracle_step,
        options.criterion or "",
        f"variance {request.variance}" * (request.variance != "auto"),
        f"serial {request.serial}" * (request.serial != "auto"),
        "weighted" * (request.weights is not None),
    ]
