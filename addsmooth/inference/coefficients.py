"""The linear coefficients, and Wald tests of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints
from scipy import special

from addsmooth import limits
from addsmooth.errors import SmoothError
from addsmooth.inference.effects.functionals import Effects
from addsmooth.inference.uncertainty import OfCoefficients, Uncertainty
from addsmooth.projection.points import Array, Points, spans
from addsmooth.terms import INTERCEPT, Term


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The intercept and the linear terms' coefficients. Smooth terms are centred over the data.

    Each is a functional of the fit. Those of a factor with many levels are read as predictions,
    so that their cost is linear in the levels. One that the data cannot tell from others is NaN.
    """

    effects: Effects
    uncertainty: Callable[[], Uncertainty]

    @cached_property
    def spans(self) -> dict[Term, slice]:
        terms = [term for term in self.effects.fit.problem.terms if term.linear]
        return dict(zip(terms, spans([len(term.covariates) for term in terms]), strict=True))

    @cached_property
    def values(self) -> Array:
        fit, found = self.effects.fit, [np.zeros(0)]
        for term in self.spans:
            own = (
                fit.read(_dummies(term))
                if term.coded
                else self.effects.estimate(self._slopes[term])
            )
            own = np.where(self._told_apart(term), own, np.nan)
            found.append(
                own
                + (self.effects.estimate(self._level) + fit.shift if term == self.constant else 0)
            )
        return np.concatenate(found)

    @cached_property
    def errors(self) -> Array:
        return np.concatenate([np.zeros(0), *map(self.errors_of, self.spans)])

    def errors_of(self, term: Term) -> Array:
        uncertainty, unknown = self.uncertainty(), 0 * self.values[self.spans[term]]
        if not (term.coded and isinstance(uncertainty, OfCoefficients)):
            return uncertainty.errors(self._functionals(term)) + unknown
        variances = uncertainty.variances(_dummies(term))
        if term == self.constant:
            shared = uncertainty.matrix.times(self._level)
            variances += 2 * self.effects.fit.smoother.read(shared, _dummies(term))[:, 0] + np.vdot(
                self._level, shared
            )
        return np.sqrt(np.maximum(variances, 0)) + unknown

    def covariance(self, terms: Sequence[Term] | None = None) -> Array:
        """Among all the coefficients, or those of some terms."""
        terms = list(self.spans) if terms is None else terms
        limits.COVARIANCES.check(
            sum(len(term.covariates) for term in terms), "The coefficients' covariance"
        )
        return (
            self.uncertainty().covariance(np.hstack([self._functionals(term) for term in terms]))
            if terms
            else np.zeros((0, 0))
        )

    def joint_test(self, terms: Sequence[Term], df: float) -> tuple[float, float, int]:
        """That these terms are 0: F (chi-squared at infinite df), its p-value and its rank."""
        values = np.concatenate([self.values[self.spans[term]] for term in terms])
        statistic, rank = wald(np.nan_to_num(values), self.covariance(terms))
        return statistic / rank if df < np.inf else statistic, f_tail(statistic, rank, df), rank

    def _functionals(self, term: Term) -> Array:
        own = (
            self.effects.rows_at(term, _dummies(term).terms[term.label])
            if term.coded
            else self._slopes[term]
        )
        return own + self._level if term == self.constant else own

    def _told_apart(self, term: Term) -> Array | bool:
        posterior = self.effects.fit.posterior
        if posterior is None or term.label == INTERCEPT:
            return True
        blocks, penalty = posterior.blocks, posterior.columns.penalty
        own = [
            span
            for basis, span in zip(blocks.bases, blocks.spans, strict=True)
            if basis.term == term.label
        ]
        return penalty[own[0]] < np.inf if own else True

    @cached_property
    def constant(self) -> Term | None:
        """The fit's level belongs to the intercept, or to the dummies that replace it."""
        return self.effects.fit.problem.constant_term

    @cached_property
    def _slopes(self) -> dict[Term, Array]:
        return {term: slopes for term, (slopes, _) in self.lines.items()}

    @cached_property
    def _level(self) -> Array:
        smooth = [
            self.effects.mean_row(term) for term in self.effects.fit.problem.terms if term.smooth
        ]
        return sum(
            [*smooth, *(level for _, level in self.lines.values())],
            np.zeros((self.effects.fit.smoother.size, 1)),
        )

    @cached_property
    def lines(self) -> dict[Term, tuple[Array, Array]]:
        """For each term but the coded, the functionals of its slopes and of its value at 0."""
        found = {}
        for term in (term for term in self.spans if not term.coded):
            x = self.effects.fit.problem.x(term)
            if term.label == INTERCEPT:
                level = self.effects.rows_at(term, np.ones((1, 1)))
                found[term] = 0 * level, level
                continue
            steps = np.ptp(x, axis=0)
            at = x.mean(axis=0) + np.vstack([0 * steps, np.diag(steps + (steps == 0))])
            rows = self.effects.rows_at(term, at)
            slopes = (rows[:, 1:] - rows[:, :1]) / (np.diag(at[1:]) - at[0])
            found[term] = slopes, rows[:, :1] - slopes @ at[:1].T
        return found


def _dummies(term: Term) -> Points:
    return Points({term.label: np.arange(len(term.covariates), dtype=float)[:, None]})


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
    statistic, rank = wald(
        matrix @ params.fillna(0).to_numpy() - values, matrix @ covariance @ matrix.T
    )
    return ContrastResults(F=statistic / rank, df_num=rank, df_denom=df)


def test_terms(coefficients: Coefficients, df: float) -> Any:
    """A joint test for each linear term."""
    from statsmodels.stats.contrast import WaldTestResults

    rows = {term.label: coefficients.joint_test([term], df) for term in coefficients.spans}
    columns = ["statistic", "pvalue", "df_constraint"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    if df < np.inf:
        table["df_denom"] = df
    return WaldTestResults(None, "F" if df < np.inf else "chi2", None, table=table)


def f_tail(chi_squared: float, rank: int, df: float) -> float:
    if df == np.inf:
        return float(special.chdtrc(rank, chi_squared))
    return float(special.fdtrc(rank, df, chi_squared / rank))
