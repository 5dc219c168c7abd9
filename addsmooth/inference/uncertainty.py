"""Variances and covariances of a fit. Predictions, effects and bands all take them from here.

A penalised fit's variance is σ²d'A⁻¹d, which allows for its bias, plus what the uncertainty of its
penalties adds. A robust `cov_type` swaps the sampling variance within that for the sandwich. Other
fits have the sampling variance alone, given their tuning.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from addsmooth.errors import SmoothError
from addsmooth.fitting.fit import Fit
from addsmooth.inference.robust import merged
from addsmooth.projection import Points
from addsmooth.projection.covariance import Covariance
from addsmooth.projection.points import Array, Matrix, stacked

ROOT_COLUMNS = 1000
ROUNDS, ROUNDS_PER_LEVERAGE = (4, 32), 200  # of smoothing the residuals, to estimate the bias


@dataclass(frozen=True, eq=False)
class Uncertainty(ABC):
    fit: Fit

    @abstractmethod
    def covariance(self, functionals: Array) -> Array:
        """Return the covariance of the functionals d, whose estimates are d' · coefficients."""

    @abstractmethod
    def variances(self, at: Points) -> Array:
        """Return the variance of the fit at each point."""

    def errors(self, functionals: Array) -> Array:
        parts = np.array_split(functionals, -(-functionals.shape[1] // 500) or 1, axis=1)
        return np.sqrt(np.maximum(np.concatenate([np.diag(self.covariance(p)) for p in parts]), 0))

    def band_bias(self, functionals: Array, errors: Array) -> float:
        """How many standard errors a simultaneous band adds for bias.

        The estimate is what smoothing the residuals would add. The errors of penalised curves
        allow for most of it, so their band takes the mean. Any other takes the largest, after more
        rounds: averaging shrinks an interaction's variance, and not its bias.
        """
        sizes = np.abs(functionals.T @ self._bias) / (errors + 1e-8 * errors.max() + 1e-300)
        return float(sizes.mean() if self._only_curves else sizes.max())

    @cached_property
    def _only_curves(self) -> bool:
        joint = any(len(f.covariates) > 1 and f.edf > 1 for f in self.fit.findings)
        return self.fit.posterior is not None and not joint

    @cached_property
    def _bias(self) -> Array:
        fit, smoother = self.fit, self.fit.smoother
        if fit.posterior:  # the weighted residuals' sums are the penalty's pull
            solution, steps = fit.posterior.solution, [fit.coefficients[:, 0]]
            # The more leverage its rows have, the less of its bias a fit leaves in the residuals.
            leverage = solution.shares[:-1].sum() / solution.moments.rows
            rounds = int(np.clip(ROUNDS_PER_LEVERAGE * leverage, *ROUNDS))
            for _ in range(1 if self._only_curves else rounds):
                steps.append(solution.divide(solution.columns.pull(steps[-1])[:, None])[:, 0])
            return np.asarray(np.sum(steps[1:], axis=0))
        residuals = fit.residuals[:, None]
        bias = step = smoother.solve(residuals)
        for _ in range(ROUNDS[0] - 1):
            residuals = residuals - smoother.read(step, fit.problem.sample.points)
            step = smoother.solve(residuals)
            bias = bias + step
        return bias[:, 0]


@dataclass(frozen=True, eq=False)
class OfCoefficients(Uncertainty):
    """The uncertainty of a penalised fit, as its coefficients' covariance matrix."""

    matrix: Covariance

    @classmethod
    def of(
        cls, fit: Fit, variance: float, sandwich: Covariance | None = None, by_row: bool = False
    ) -> OfCoefficients:
        """Add up the covariance. `by_row` says that a `sandwich` takes rows as independent."""
        assert fit.posterior is not None
        inverse, selection = fit.posterior.inverse, fit.selection
        matrix = Covariance.of(fit.posterior.solution, variance)
        if sandwich and fit.problem.parametric:
            matrix = sandwich
        elif sandwich:
            matrix = matrix.plus(fit.posterior.sampling, -variance).plus(sandwich)
        # A sandwich allows for uneven errors itself, and one over several rows for serial ones.
        missed = by_row and fit.errors.series and not fit.problem.sample.series
        if fit.outcome and fit.outcome.surplus and (sandwich is None or missed):
            matrix = matrix.plus(inverse.around_moments(fit.outcome.surplus), variance)
        dense = matrix.dense
        if selection and selection.parameter_error is not None:
            dense = dense + selection.parameter_error @ selection.parameter_error.T
        if selection and np.any(selection.prior_excess):
            dense = dense + variance * (inverse.dense * selection.prior_excess) @ inverse.dense
        return cls(fit, replace(matrix, dense=dense))

    def covariance(self, functionals: Array) -> Array:
        return self.matrix.between(functionals)

    def variances(self, at: Points) -> Array:
        return np.maximum(self.matrix.variances(at), 0)


@dataclass(frozen=True, eq=False)
class OfSmoother(Uncertainty):
    """The uncertainty of any linear smoother. `noise` is a root of the errors' covariance."""

    noise: Matrix

    def covariance(self, functionals: Array) -> Array:
        """Σ l_i l_i' σ_i², exactly. Large problems go through a basis of the rows, in batches."""
        smoother = self.fit.smoother
        noise, n, q = self.noise, self.noise.shape[0], functionals.shape[1]
        batch = max(30_000_000 // n, 8)
        if q <= batch:
            scores = noise.T @ smoother.solve_transposed(functionals)
            return np.asarray(scores.T @ scores)
        sizes = np.maximum(np.linalg.norm(functionals, axis=0), 1e-300)
        basis, values, mixing = np.linalg.svd(functionals / sizes, full_matrices=False)
        rank = int(np.sum(values > 1e-7 * values[0]))
        basis, mixing = basis[:, :rank], values[:rank, None] * mixing[:rank] * sizes
        parts = np.array_split(basis, -(-rank // batch), axis=1)
        scores = (noise.T @ smoother.solve_transposed(part) for part in parts)
        inner = [smoother.solve(noise @ own) for own in scores]
        return np.asarray(mixing.T @ basis.T @ np.hstack(inner) @ mixing)

    def variances(self, at: Points) -> Array:
        smoother = self.fit.smoother
        if smoother.size >= len(smoother.sample):
            return smoother.noise_variance(at, self.noise)
        root = self._root

        def chunk(part: slice) -> Array:
            return np.asarray(np.square(smoother.read(root, at.take(part))).sum(axis=1))

        return stacked(chunk, len(at), root.shape[1])

    @cached_property
    def _root(self) -> Array:
        """A root of the coefficients' covariance: exact, unless they and the rows are both many."""
        smoother = self.fit.smoother
        if smoother.size <= min(self.noise.shape[1], 600):
            return root_of(self.covariance(np.eye(smoother.size)))
        return smoother.solve(merged(self.noise, self.fit, ROOT_COLUMNS))


def critical_value(alpha: float, df: Any) -> Any:
    if not 0 < alpha < 1:
        raise SmoothError(f"alpha must be between 0 and 1, not {alpha!r}.")
    return special.stdtrit(np.minimum(df, 1e15), 1 - alpha / 2)


def two_sided(estimates: Array, errors: Array, df: Array | float) -> tuple[Array, Array]:
    """t statistics and their p-values. An exact fit has infinite or undefined ones."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = estimates / errors
    return statistics, 2 * special.stdtr(np.minimum(df, 1e15), -np.abs(statistics))


def simultaneous_value(covariance: Array, alpha: float, df: float) -> float:
    """The 1 - alpha quantile of the largest standardised error along a curve, by simulation."""
    errors = np.sqrt(np.maximum(np.diag(covariance), 0))
    varying = errors > 1e-8 * errors.max(initial=0)
    if not varying.any():
        return critical_value(alpha, df)
    root = root_of(covariance[np.ix_(varying, varying)]) / errors[varying, None]
    draws = np.random.default_rng(0).standard_normal((4000, len(root)))
    largest = np.abs(draws @ root.T).max(axis=1)
    if df < np.inf:
        largest /= np.sqrt(special.chdtri(df, (np.arange(4000) + 0.5) / 4000) / df)
    return max(float(np.quantile(largest, 1 - alpha)), critical_value(alpha, df))


def root_of(covariance: Array) -> Array:
    """R with RR' the positive part of a symmetric matrix. It is unique, so that draws repeat."""
    scale = np.sqrt(np.maximum(np.diag(covariance), 1e-290))
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    return np.asarray(scale[:, None] * (vectors * np.sqrt(values * (values > 1e-12))) @ vectors.T)
