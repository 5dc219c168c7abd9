"""Variances and covariances of a fit, under each `cov_type`.

They are conditional on the tuning. A `Posterior` smoother's also allow for bias: the excess of
σ²d'A⁻¹d over the sampling variance, which robust covariances add to their sandwich.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from addsmooth.errors import SmoothError
from addsmooth.estimators.fit import Fit
from addsmooth.estimators.problem import canonical_order
from addsmooth.estimators.screening import unfitted_interaction
from addsmooth.estimators.tables import UNPOOLED_ROWS
from addsmooth.projection import Points
from addsmooth.projection.points import Array, Matrix, grouping, stacked
from addsmooth.projection.profile import JointProfile
from addsmooth.projection.smoother import Posterior

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster")
ROOT_COLUMNS = 1000


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """`variance` is that of a row of weight 1, and `df` the t distribution's (inf: normal)."""

    fit: Fit
    variance: float
    df_resid: float
    cov_type: str
    groups: Array | None
    df: float

    def covariance(self, functionals: Array) -> Array:
        """Between the functionals d, whose estimates are d' · coefficients."""
        smoother = self.fit.smoother
        if not isinstance(smoother, Posterior) or self._unbiased:
            return self._sandwich(functionals, self._noise)
        posterior = self.variance * smoother.covariance(functionals)
        if self.cov_type == "nonrobust":
            return posterior
        allowance = root_of(
            posterior - self._sandwich(functionals, self._even_noise), np.diag(posterior)
        )
        return self._sandwich(functionals, self._noise) + self._inflation * allowance @ allowance.T

    def variances(self, at: Points) -> Array:
        """Of the fit at each point."""
        smoother = self.fit.smoother
        if not isinstance(smoother, Posterior) or self._unbiased:
            if smoother.size >= len(smoother.sample):
                return smoother.noise_variance(at, self._noise)
            return self._variances_from(at, self._root)
        posterior = self.variance * smoother.variance(at)
        if self.cov_type == "nonrobust":
            return np.maximum(posterior, 0) + self._unseen
        allowance = np.maximum(posterior - self._variances_from(at, self._even_root), 0)
        return self._variances_from(at, self._root) + self._inflation * allowance + self._unseen

    def band_bias(self, functionals: Array, errors: Array) -> float:
        """How many standard errors a simultaneous band adds for bias.

        The estimate is what smoothing the residuals would add. For global curves alone, whose
        errors allow for most of it, the band takes its mean. The bias of neighbouring windows
        does not average out as their variance does, so any other band takes its largest value.
        """
        sizes = np.abs(functionals.T @ self._bias) / (errors + 1e-8 * errors.max() + 1e-300)
        return float(sizes.mean() if self._curves_alone else sizes.max())

    @cached_property
    def _bias(self) -> Array:
        smoother, residuals = self.fit.smoother, self.fit.residuals[:, None]
        bias = step = smoother.solve(residuals)
        for _ in range(0 if self._curves_alone else 3):
            residuals = residuals - smoother.read(step, self.fit.problem.sample.points)
            step = smoother.solve(residuals)
            bias = bias + step
        return bias[:, 0]

    @cached_property
    def _unseen(self) -> float:
        """The mean square of an interaction too weak for a small sample to select a window for."""
        problem, term = self.fit.problem, self.fit.problem.multivariate
        if not term or term.window or not self._curves_alone or len(problem) > UNPOOLED_ROWS:
            return 0.0
        return self.variance * unfitted_interaction(problem, self.fit.residuals) / len(problem)

    @property
    def _curves_alone(self) -> bool:
        return isinstance(self.fit.smoother, JointProfile) and not self.fit.smoother.base.size

    @property
    def _inflation(self) -> float:
        """A fit that was tuned as if so many rows were one is smoother, and more biased."""
        return float(self.fit.tuning.get("inflation", 1.0))

    @property
    def _unbiased(self) -> bool:
        return self.cov_type != "nonrobust" and self.fit.problem.parametric

    @property
    def curve_df(self) -> float:
        """Coefficients follow statsmodels. Curves allow for the number of clusters."""
        if self.groups is None or self.fit.problem.parametric:
            return self.df
        return float(self.groups.max())

    @cached_property
    def _even_noise(self) -> Matrix:
        """A root of the errors' covariance under the model."""
        w = self.fit.problem.sample.weights
        return grouping(np.arange(len(w)), np.sqrt(self.variance / w), len(w))

    @cached_property
    def _noise(self) -> Matrix:
        """A root of the errors' covariance under `cov_type`, a column for each row or cluster."""
        if self.cov_type == "nonrobust":
            return self._even_noise
        residuals, n = self.fit.residuals, len(self.fit.problem)
        if self.groups is not None:
            count = int(self.groups.max()) + 1
            correction = count / (count - 1) * (n - 1) / self.df_resid
            if not self.fit.problem.parametric:
                residuals = restored_cluster_means(self.fit, residuals, self.groups)
            return grouping(self.groups, np.sqrt(correction) * residuals, count)
        if self.cov_type == "HC1":
            residuals = residuals * np.sqrt(n / self.df_resid)
        elif self.cov_type != "HC0":
            room = np.maximum(1 - self.fit.smoother.leverage, 1e-6)
            residuals = residuals / (np.sqrt(room) if self.cov_type == "HC2" else room)
        return grouping(np.arange(n), residuals, n)

    def _sandwich(self, functionals: Array, noise: Matrix) -> Array:
        """Σ l_i l_i' σ_i², exactly. Large problems go through a basis of the rows, in batches."""
        smoother, (n, q) = self.fit.smoother, (noise.shape[0], functionals.shape[1])
        if self._curves_alone and noise.shape[1] == n:
            assert isinstance(smoother, JointProfile)
            return smoother.sandwich(functionals, noise.data**2)
        batch = max(30_000_000 // n, 8)
        if q <= batch:
            scores = noise.T @ smoother.solve_transposed(functionals)
            return np.asarray(scores.T @ scores)
        sizes = np.maximum(np.linalg.norm(functionals, axis=0), 1e-300)
        basis, values, mixing = np.linalg.svd(functionals / sizes, full_matrices=False)
        rank = int(np.sum(values > 1e-7 * values[0]))
        basis, mixing = basis[:, :rank], values[:rank, None] * mixing[:rank] * sizes
        parts = np.array_split(basis, -(-rank // batch), axis=1)
        inner = [
            smoother.solve(noise @ (noise.T @ smoother.solve_transposed(part))) for part in parts
        ]
        return np.asarray(mixing.T @ basis.T @ np.hstack(inner) @ mixing)

    @cached_property
    def _root(self) -> Array:
        return self._coefficient_root(self._noise)

    @cached_property
    def _even_root(self) -> Array:
        return self._coefficient_root(self._even_noise)

    def _coefficient_root(self, noise: Matrix) -> Array:
        """A root of the coefficients' covariance: exact, unless they and the rows are both many."""
        smoother = self.fit.smoother
        if smoother.size <= min(noise.shape[1], 600):
            return root_of(self._sandwich(np.eye(smoother.size), noise))
        return smoother.solve(merged(noise, self.fit, ROOT_COLUMNS))

    def _variances_from(self, at: Points, root: Array) -> Array:
        def chunk(part: slice) -> Array:
            return np.asarray(np.square(self.fit.smoother.read(root, at.take(part))).sum(axis=1))

        return stacked(chunk, len(at), root.shape[1])


def critical_value(alpha: float, df: float) -> float:
    if not 0 < alpha < 1:
        raise SmoothError(f"alpha must be between 0 and 1, not {alpha!r}.")
    return float(special.stdtrit(min(df, 1e15), 1 - alpha / 2))


def two_sided(estimates: Array, errors: Array, df: float) -> tuple[Array, Array]:
    """t statistics and their p-values. An exact fit has infinite or undefined ones."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = estimates / errors
    return statistics, 2 * special.stdtr(min(df, 1e15), -np.abs(statistics))


def simultaneous_value(covariance: Array, alpha: float, df: float) -> float:
    """The 1 - alpha quantile of the largest standardised error along a curve, by simulation."""
    errors = np.sqrt(np.maximum(np.diag(covariance), 0))
    varying = errors > 1e-8 * errors.max(initial=0)
    if not varying.any():
        return critical_value(alpha, df)
    correlation = covariance[np.ix_(varying, varying)] / np.outer(errors[varying], errors[varying])
    values, vectors = np.linalg.eigh(correlation)
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T  # symmetric, and so unique
    rng = np.random.default_rng(0)
    largest = np.abs(rng.standard_normal((4000, len(root))) @ root).max(axis=1)
    if df < np.inf:
        largest /= np.sqrt(special.chdtri(df, (np.arange(4000) + 0.5) / 4000) / df)
    return max(float(np.quantile(largest, 1 - alpha)), critical_value(alpha, df))


def root_of(covariance: Array, sizes: Array | None = None) -> Array:
    """R with RR' the positive part of a symmetric matrix, with diagonal of order `sizes`."""
    scale = np.sqrt(np.maximum(np.diag(covariance) if sizes is None else sizes, 1e-290))
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    keep = values > 1e-12
    keep[-1] = True
    return np.asarray(scale[:, None] * vectors[:, keep] * np.sqrt(np.maximum(values[keep], 0)))


def merged(noise: Matrix, fit: Fit, most: int, seed: int | None = 0) -> Matrix:
    """A noise root with its columns in an order free of the table's, and no more than `most`.

    Columns beyond that are added up under random signs, which keeps covariances unbiased.
    """
    problem, count = fit.problem, noise.shape[1]
    order = problem.remember("order", lambda: canonical_order(problem.sample, problem.y))
    first = np.full(count, len(order))
    np.minimum.at(first, noise.indices[order], np.arange(len(order)))
    rank = np.argsort(np.argsort(first))[noise.indices]
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], count)
    return grouping(rank % most, signs[rank] * noise.data, min(count, most))


def restored_cluster_means(fit: Fit, residuals: Array, groups: Array) -> Array:
    """Give each cluster's mean residual back what the fit took from it, as HC2 does for a row."""
    w, count = fit.problem.sample.weights, int(groups.max()) + 1
    if count > 2000:
        return residuals
    smoother, mass = fit.smoother, np.bincount(groups, w)
    means = smoother.read_transposed(
        grouping(groups, w / mass[groups], count), fit.problem.sample.points
    )
    leverage = np.einsum(
        "kg,kg->g", means, smoother.solve(grouping(groups, np.ones(len(w)), count))
    )
    factor = 1 / np.sqrt(1 - np.clip(leverage, 0, 0.9)) - 1
    return np.asarray(residuals + (factor * np.bincount(groups, w * residuals) / mass)[groups])
