"""Several fits side by side, and the test of one against a larger one."""

from operator import attrgetter

import numpy as np
import pandas as pd
from scipy import special

from addsmooth.errors import SmoothError, warn
from addsmooth.inference.tests.bootstrap import TestResult
from addsmooth.results import SmoothResults
from addsmooth.runtime import single_threaded_blas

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
    if not all(_same_response(fits[0], other) for other in fits):
        warn("These fits differ in their rows or response, so their criteria are not comparable.")
    rows = [[fit.nobs, fit.hat_matrix_trace, *attrgetter(*STATISTICS)(fit)] for fit in fits]
    labels = pd.Index([*map(_label, results), *named], name="model")
    return pd.DataFrame(rows, labels, ["nobs", "edf", *STATISTICS])


@single_threaded_blas
def anova(smaller: SmoothResults, larger: SmoothResults, *, seed: int | None = 0) -> TestResult:
    """Test a model against a larger one on the same rows, such as a quadratic against a smooth.

    The covariance type is the larger model's. Two plain linear models get the F test.
    """
    _check_results("anova", [smaller, larger])
    small, large = (fit.analysis.with_rows.observations for fit in (smaller, larger))
    if not _same_response(smaller, larger):
        raise SmoothError(
            f"anova needs the same response and rows, but the fits have {smaller.nobs} and "
            f"{larger.nobs} rows. Drop rows with missing values before fitting both."
        )
    first, second = small.response, large.response
    if first.family.description != second.family.description or not (
        np.allclose(first.weights, second.weights) and np.allclose(first.offset, second.offset)
    ):
        raise SmoothError("anova needs the same family, weights and offset in both fits.")
    if extra := [name for name in small.design.predictors if name not in large.design.predictors]:
        raise SmoothError(
            f"The models are not nested: only the first has {', '.join(extra)}. "
            "Give the smaller first."
        )
    null = f"{smaller.model.formula} is enough, against {larger.model.formula}"
    linear = all(term.linear for term in (*small.design.terms, *large.design.terms))
    if linear and not _spans(larger, smaller):
        raise SmoothError("The models are not nested: the second cannot make the first one's fit.")
    if linear and larger.use_t and not (larger.rho or large.sides):
        rank = round(smaller.df_resid - larger.df_resid)
        if rank < 1:
            raise SmoothError("The second model must have more coefficients than the first.")
        statistic = max(smaller.deviance - larger.deviance, 0) / rank / max(larger.scale, 1e-300)
        pvalue = float(special.fdtrc(rank, larger.df_resid, statistic))
        return TestResult(null, statistic, pvalue, "F")
    return larger.analysis.hypotheses(seed).nested(small.design.terms, small.design.points, null)


def _check_results(call: str, fits: list[SmoothResults]) -> None:
    if not fits or not all(isinstance(fit, SmoothResults) for fit in fits):
        raise SmoothError(f"{call} takes fitted results: call .fit() on each model.")


def _same_response(first: SmoothResults, second: SmoothResults) -> bool:
    return np.array_equal(first.model.endog, second.model.endog)


def _spans(larger: SmoothResults, smaller: SmoothResults) -> bool:
    target = smaller.analysis.fit.predictor
    rest = target - larger.analysis.fit.smoother.apply(target)
    return bool(np.abs(rest).max() <= 1e-6 * target.std() + 1e-9 * np.abs(target).max())


def _label(result: SmoothResults) -> str:
    options = result.analysis.options
    notes = [options.method] * (options.method != "smooth_backfit")
    notes += ["classic"] * options.classic + ["oracle step"] * options.oracle_step
    return result.model.formula + (f" [{', '.join(notes)}]" if notes else "")
