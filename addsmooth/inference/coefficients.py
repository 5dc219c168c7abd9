"""Wald tests of the linear coefficients, and of whole smooth terms."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints
from scipy import special

from addsmooth.errors import SmoothError
from addsmooth.estimators.problem import even_rows
from addsmooth.inference.effects import Effects
from addsmooth.inference.uncertainty import Uncertainty
from addsmooth.projection.points import Array
from addsmooth.terms import Term


def constraints(hypotheses: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """R and q of Rβ = q, from text such as "a = b, c = 0", a matrix, or a pair (R, q)."""
    spec = hypotheses
    if isinstance(spec, list | tuple) and all(isinstance(item, str) for item in spec):
        spec = ", ".join(spec)
    if isinstance(spec, str):
        known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        spec = re.sub(
            rf"`?(?<![\w.])({known})(?![\w.])`?", lambda m: f"b{names.index(m[1])}_", spec
        )
    elif not isinstance(spec, tuple):
        spec = np.atleast_2d(np.asarray(spec, float))
    try:
        found = LinearConstraints.from_spec(spec, [f"b{k}_" for k in range(len(names))])
    except (FormulaicError, KeyError, ValueError, RuntimeError):
        raise SmoothError(
            f"Cannot read the hypotheses {hypotheses!r}. They must be linear in: "
            f"{', '.join(names)}. "
            "For a smooth term use test_significance or test_linearity."
        ) from None
    return np.asarray(found.constraint_matrix, float), np.asarray(found.constraint_values, float)


def wald(effect: Array, covariance: Array) -> tuple[float, int]:
    """The chi-squared statistic and its rank."""
    scale = np.sqrt(np.maximum(np.diag(covariance), 1e-290))
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    keep = values > 1e-11
    z = vectors[:, keep].T @ (effect / scale) / np.sqrt(values[keep])
    return float(z @ z), max(int(keep.sum()), 1)


def f_test(hypotheses: Any, params: pd.Series, covariance: Array, df: float) -> Any:
    from statsmodels.stats.contrast import ContrastResults

    matrix, values = constraints(hypotheses, list(params.index))
    statistic, rank = wald(matrix @ params.to_numpy() - values, matrix @ covariance @ matrix.T)
    return ContrastResults(F=statistic / rank, df_num=rank, df_denom=df)


def test_terms(terms: Sequence[Term], params: Array, covariance: Array, df: float) -> Any:
    """A joint test for each linear term."""
    from statsmodels.stats.contrast import WaldTestResults

    rows, start = {}, 0
    for term in (term for term in terms if term.linear):
        at = slice(start, start := start + len(term.covariates))
        rows[term.label] = joint_test(params[at], covariance[at, at], df)
    columns = ["statistic", "pvalue", "df_constraint"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    if df < np.inf:
        table["df_denom"] = df
    return WaldTestResults(None, "F" if df < np.inf else "chi2", None, table=table)


def joint_test(values: Array, covariance: Array, df: float) -> tuple[float, float, int]:
    """That all values are 0: F (chi-squared where df is infinite), its p-value and its rank."""
    statistic, rank = wald(values, covariance)
    return statistic / rank if df < np.inf else statistic, f_tail(statistic, rank, df), rank


def f_tail(chi_squared: float, rank: int, df: float) -> float:
    if df == np.inf:
        return float(special.chdtrc(rank, chi_squared))
    return float(special.fdtrc(rank, df, chi_squared / rank))


def smooth_pvalue(effects: Effects, uncertainty: Uncertainty, term: Term, edf: float) -> float:
    """A quick test that a term is zero, on its leading directions, after Wood (2013).

    The rank is taken above the edf, which allows for its selection.
    """
    fit = effects.fit
    sample = even_rows(fit.problem.sample, fit.centred_fit, 200)
    rows = effects.rows_at(term, fit.problem.x(term)[sample]) - effects.mean_row(term)
    values, vectors = np.linalg.eigh(uncertainty.covariance(rows))
    if not values[-1] > 1e-25 * np.var(fit.problem.y):
        return np.nan
    rank = min(int(np.ceil(1.3 * edf - 0.4)), int(np.sum(values > 1e-9 * values[-1])), 60)
    if uncertainty.groups is not None:
        rank = min(rank, (int(uncertainty.groups.max()) + 1) // 4)
    rank = max(rank, 1)
    z = vectors[:, -rank:].T @ effects.estimate(rows) / np.sqrt(values[-rank:])
    return f_tail(float(z @ z), rank, uncertainty.curve_df)
