"""The linear coefficients, and Wald tests of them."""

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
from addsmooth.inference.degrees import Degrees
from addsmooth.inference.effects.functionals import Effects
from addsmooth.inference.recorded import Known, recorded
from addsmooth.inference.uncertainty import OfCoefficients, Uncertainty
from addsmooth.projection.points import Array, Points, spans
from addsmooth.terms.term import INTERCEPT, Term


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The intercept and the linear terms' coefficients. Smooth terms are centred over the data.

    Each is a functional of the fit. Those of a factor with many levels are read as predictions,
    so that their cost is linear in the levels. One that the data cannot tell from others is NaN.
    """

    effects: Effects
    uncertainty: Callable[[], Uncertainty]
    degrees: Degrees
    known: Known

    @cached_property
    def spans(self) -> dict[Term, slice]:
        terms = self.effects.fit.problem.terms.linear
        return dict(zip(terms, spans([len(term.covariates) for term in terms]), strict=True))

    @recorded
    def values(self) -> Array:
        fit, found = self.effects.fit, [np.zeros(0)]
        estimate = self.effects.estimate
        for term in self.spans:
            own = fit.read(_dummies(term)) if term.coded else estimate(self.lines[term][0])
            own = np.where(self._told_apart(term), own, np.nan)
            found.append(own + (estimate(self._level) + fit.shift if term == self.constant else 0))
        return np.concatenate(found)

    @recorded
    def errors(self) -> Array:
        return np.concatenate([np.zeros(0), *map(self.errors_of, self.spans)])

    @property
    def dfs(self) -> Array:
        """The df of each coefficient's t distribution: infinite for the normal."""
        return np.concatenate([np.zeros(0), *(self.corrections[term][1] for term in self.spans)])

    @recorded
    def corrections(self) -> dict[Term, Array]:
        """For each term, the factors on its coefficients' variances, and their df."""
        found = {}
        for term in self.spans:
            if term.coded:  # its many levels share the df of any value of the fit
                plain = [[1.0], [self.degrees.of_predictions]]
                found[term] = np.repeat(plain, len(term.covariates), axis=1)
            else:
                found[term] = self.degrees.of_coefficients(self._functionals(term))
        return found

    def errors_of(self, term: Term) -> Array:
        uncertainty, unknown = self.uncertainty(), 0 * self.values[self.spans[term]]
        if not (term.coded and isinstance(uncertainty, OfCoefficients)):
            errors = uncertainty.errors(self._functionals(term))
            return errors * np.sqrt(self.corrections[term][0]) + unknown
        variances = uncertainty.variances(_dummies(term))
        if term == self.constant:
            shared = uncertainty.matrix.times(self._level)
            mixed = self.effects.fit.smoother.read(shared, _dummies(term))[:, 0]
            variances += 2 * mixed + np.vdot(self._level, shared)
        return np.sqrt(np.maximum(variances, 0)) + unknown

    def covariance(self, terms: Sequence[Term] | None = None) -> Array:
        """Return the covariance of all the coefficients, or of some terms'."""
        terms = list(self.spans) if terms is None else terms
        count = sum(len(term.covariates) for term in terms)
        limits.COVARIANCES.check(count, "The coefficients' covariance")
        none = np.zeros((self.effects.fit.smoother.size, 0))
        functionals = np.hstack([none, *map(self._functionals, terms)])
        factors = np.sqrt(np.concatenate([[], *(self.corrections[term][0] for term in terms)]))
        return self.uncertainty().covariance(functionals) * np.outer(factors, factors)

    def joint_test(self, terms: Sequence[Term]) -> tuple[float, float, int, float]:
        """Test that some terms are 0. Return F, or at infinite df chi-squared; p, rank and df."""
        values = np.concatenate([self.values[self.spans[term]] for term in terms])
        df = joint_df(np.concatenate([self.corrections[term][1] for term in terms]))
        statistic, rank = wald(np.nan_to_num(values), self.covariance(terms))
        return statistic / rank if df < np.inf else statistic, f_tail(statistic, rank, df), rank, df

    def _functionals(self, term: Term) -> Array:
        dummies = _dummies(term).terms[term.label]
        own = self.effects.rows_at(term, dummies) if term.coded else self.lines[term][0]
        return own + self._level if term == self.constant else own

    def _told_apart(self, term: Term) -> Array | bool:
        posterior = self.effects.fit.posterior
        if posterior is None or term.label == INTERCEPT:
            return True
        blocks, penalty = posterior.blocks, posterior.columns.penalty
        own = [span for basis, span in blocks.placed if basis.term == term.label]
        return penalty[own[0]] < np.inf if own else True

    @recorded
    def constant(self) -> Term | None:
        """The fit's level belongs to the intercept, or to the dummies that replace it."""
        return self.effects.fit.problem.terms.constant(self.effects.fit.problem.sample.points)

    @cached_property
    def _level(self) -> Array:
        fit, levels = self.effects.fit, [level for _, level in self.lines.values()]
        levels += [self.effects.mean_row(term) for term in fit.problem.terms.smooth]
        return sum(levels, np.zeros((fit.smoother.size, 1)))

    @recorded
    def lines(self) -> dict[Term, tuple[Array, Array]]:
        """The functionals of each term's slopes and of its value at 0. Coded terms have none."""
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
        name = rf"`?(?<![\w.])({known})(?![\w.])`?"
        spec = re.sub(name, lambda found: f"b{names.index(found[1])}_", spec)
    elif not isinstance(spec, tuple):
        spec = np.atleast_2d(np.asarray(spec, float))
    try:
        found = LinearConstraints.from_spec(spec, [f"b{k}_" for k in range(len(names))])
    except (FormulaicError, KeyError, ValueError, RuntimeError):
        raise SmoothError(
            f"Cannot read the hypotheses {hypotheses!r}. They must be linear in: "
            f"{', '.join(names)}. For a smooth term use test_significance or test_linearity."
        ) from None
    return np.asarray(found.constraint_matrix, float), np.asarray(found.constraint_values, float)


def joint_df(dfs: Array) -> float:
    """Return the denominator df of a joint test: the harmonic mean of its estimates'."""
    return np.inf if np.isinf(dfs).all() else float(1 / np.mean(1 / dfs))


def wald(effect: Array, covariance: Array) -> tuple[float, int]:
    """The chi-squared statistic and its rank."""
    if np.isnan(covariance).any():
        return np.nan, len(effect)
    scale = np.sqrt(np.maximum(np.diag(covariance), 1e-290))
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    keep = values > 1e-11
    z = vectors[:, keep].T @ (effect / scale) / np.sqrt(values[keep])
    return float(z @ z), max(int(keep.sum()), 1)


def f_test(hypotheses: Any, params: pd.Series, coefficients: Coefficients, most: float) -> Any:
    """Test restrictions on the coefficients, with at `most` so many denominator df."""
    from statsmodels.stats.contrast import ContrastResults

    matrix, values = constraints(hypotheses, list(params.index))
    effect, used = matrix @ params.fillna(0).to_numpy() - values, matrix.any(axis=0)
    covariance, matrix = coefficients.covariance()[np.ix_(used, used)], matrix[:, used]
    statistic, rank = wald(effect, matrix @ covariance @ matrix.T)
    df = min(joint_df(coefficients.dfs[used]), most)
    return ContrastResults(F=statistic / rank, df_num=rank, df_denom=df)


def test_terms(coefficients: Coefficients) -> Any:
    """Test each linear term as a whole."""
    from statsmodels.stats.contrast import WaldTestResults

    rows = {term.label: coefficients.joint_test([term]) for term in coefficients.spans}
    columns = ["statistic", "pvalue", "df_constraint", "df_denom"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    if np.isinf(table.df_denom).all():
        return WaldTestResults(None, "chi2", None, table=table.drop(columns="df_denom"))
    table["statistic"] /= table.df_constraint.where(np.isinf(table.df_denom), 1)
    return WaldTestResults(None, "F", None, table=table)


def f_tail(chi_squared: float, rank: int, df: float) -> float:
    if df == np.inf:
        return float(special.chdtrc(rank, chi_squared))
    return float(special.fdtrc(rank, df, chi_squared / rank))
