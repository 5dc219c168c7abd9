"""How firmly each component's node lines must agree, chosen by marginal likelihood (REML).

Smooth backfitting is a penalised solve. Multiplying a component's penalty by a stiffness s acts
like multiplying its bandwidth by s^(1/4), with no further pass over the rows. Raising the result
to a power acts like changing the kernel's order: high for smooth curves, low for rough ones.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.linalg import lapack

from addsmooth.estimators.criteria import Criterion
from addsmooth.estimators.search import descend
from addsmooth.projection.columns import Columns
from addsmooth.projection.points import Array

POWER, POWER_SD, POWER_RANGE = 1.3, 0.3, (0.7, 2.0)  # a normal prior on the power, and its bounds

# A slight prior against stiffness. Where the likelihood is flat, REML alone would end on an exact
# line, with the narrow band of a line.
LEAN = 0.25


@dataclass(frozen=True, eq=False)
class Moments:
    """Cross-products of [B, y] through (I - L) and (I - L)², and the trace of the windows L."""

    once: Array
    twice: Array
    n: int
    trace: float = 0.0

    @classmethod
    def of(cls, columns: Columns, y: Array) -> Moments:
        """Without windows."""
        weighted = columns.sample.weights * y
        cross = columns.cross(weighted[:, None], columns.sample.points)
        gram = np.block([[columns.gram, cross], [cross.T, weighted @ y]])
        return cls(gram, gram, len(y))

    def solve(self, penalty: Array) -> tuple[Array, Array, float]:
        """The coefficients, the inverse normal matrix, and the log-determinant of the matrix."""
        normal = self.once[:-1, :-1] + np.diag(penalty)
        # `once` is a difference, and rounding can leave it a little short of positive definite.
        for jitter in 10.0 ** np.arange(-13, 6, 2):
            root, failed = lapack.dpotrf(normal + np.diag(jitter * np.abs(np.diag(normal))), True)
            if not failed:
                break
        log_determinant = 2 * float(np.log(np.diag(root)).sum())
        coefficients = lapack.dpotrs(root, self.once[:-1, -1], lower=True)[0]
        half = lapack.dpotri(root, lower=True, overwrite_c=True)[0]
        inverse = half + half.T
        np.fill_diagonal(inverse, np.diag(half))
        return coefficients, inverse, log_determinant

    def sums(self, coefficients: Array, inverse: Array) -> tuple[float, float]:
        """The residual sum of squares and the effective df of a solution."""
        contrast = np.append(-coefficients, 1)
        df = self.trace + np.einsum("ij,ij->", inverse, self.twice[:-1, :-1])
        return max(float(contrast @ self.twice @ contrast), 0.0), float(df)


def penalty_of(columns: Columns, stiffness: Array) -> Array:
    """(s · roughness)^power, for a (blocks, 2) array that holds each block's s and power."""
    factor, power = stiffness[columns.owner].T
    return np.asarray((factor * columns.roughness) ** power)


class MarginalLikelihood:
    """REML for the blocks marked `free`; the others keep the penalty of smooth backfitting.

    The log penalty is linear in its parameters: for each free block, its value at one reference
    column and the standardised power.
    """

    def __init__(
        self, columns: Columns, free: Array, moments: Moments, criterion: Criterion
    ) -> None:
        self.columns, self.moments, self.criterion = columns, moments, criterion
        member = (columns.owner[:, None] == np.arange(len(free))) & (columns.roughness > 0)[:, None]
        self.free = free & member.any(axis=0)
        member = member[:, self.free]
        log = np.log(columns.roughness, out=np.zeros(columns.size), where=columns.roughness > 0)
        self.reference = np.array([log[own][:3][-1] for own in member.T])
        self.design = np.hstack([member, POWER_SD * member * (log[:, None] - self.reference)])
        self.is_power = np.repeat([0.0, 1.0], len(self.reference))
        low, high = (np.array(POWER_RANGE) - POWER) / POWER_SD
        # At the softest level, even a block's roughest column keeps a trace of its penalty.
        roughest = np.array([log[own][-1] for own in member.T]) - self.reference
        self.bounds = (
            np.r_[-POWER * roughest - 7, np.full(len(roughest), low)],
            np.where(self.is_power, high, 20.0),
        )

    def choose(self) -> Array:
        """The REML stiffnesses, then one common factor on which the criterion has an equal say."""
        if not self.free.any():
            return self._stiffness(self.is_power)
        theta = self._maximise(self._start())

        @cache
        def score(step: int) -> float:
            value, beta, inverse, _ = self._deviance(theta + step / 2 * (1 - self.is_power))
            sums = self.moments.sums(beta, inverse)
            return value + self.criterion.from_sums(*sums, self.moments.n)

        step = next((step for step in range(0, 100, 2) if score(step) < np.inf), 100)
        step = descend(score, step, [lambda step: (step + 1, step - 1)], tolerance=0.05)
        return self._stiffness(theta + step / 2 * (1 - self.is_power))

    def _start(self) -> Array:
        """Each block's best level if its coefficients were independent: REML has local modes."""
        ridge = 0.05 * self.design[:, self.is_power == 0].sum(axis=1)
        fixed = np.where(ridge > 0, 0, self.columns.roughness)
        beta, inverse, _ = self.moments.solve(ridge + fixed)
        rss, df = self.moments.sums(beta, inverse)
        if df > 0.7 * self.moments.n:
            return 0 * self.is_power
        variance = max(rss / (self.moments.n - df), self.criterion.floor) * self.criterion.inflation
        levels, start = np.arange(-24.0, 5), 0 * self.is_power
        penalty = penalty_of(self.columns, self._stiffness(start))
        for k, own in enumerate(self.design.T[self.is_power == 0] > 0):
            total = np.diag(inverse)[own] + np.exp(-levels)[:, None] / penalty[own]
            start[k] = levels[
                np.argmin((np.log(total) + beta[own] ** 2 / variance / total).sum(axis=1))
            ]
        return start

    def _maximise(self, theta: Array) -> Array:
        """Newton's method, with steps shortened until they gain."""
        theta = np.clip(theta, *self.bounds)
        best, step, gradient = np.inf, np.zeros_like(theta), np.zeros_like(theta)
        for _ in range(60):
            trial = np.clip(theta + step, *self.bounds)
            value, beta, inverse, rss = self._deviance(trial)
            if value > best + 1e-6:
                step /= 3
            else:
                best, theta = value, trial
                gradient, hessian = self._derivatives(theta, beta, inverse, rss)
                step = self._newton_step(theta, gradient, hessian)
            if -gradient @ step < 2e-3:
                break
        return np.clip(theta + step, *self.bounds)

    @cached_property
    def _lean(self) -> float:
        """Unless straight lines fit exactly."""
        lines = self.moments.solve(1e12 * self.columns.roughness.astype(bool))
        return LEAN * (self.moments.sums(*lines[:2])[0] > self.moments.n * self.criterion.floor)

    @cached_property
    def _df(self) -> float:
        unpenalised = np.sum(self.columns.roughness == 0)
        return float(max(self.moments.n - self.criterion.inflation * unpenalised, 1))

    def _deviance(self, theta: Array) -> tuple[float, Array, Array, float]:
        """-2 log restricted likelihood, with the solution and its penalised residual sum."""
        penalty = penalty_of(self.columns, self._stiffness(theta))
        beta, inverse, log_determinant = self.moments.solve(penalty)
        once = self.moments.once
        rss = max(once[-1, -1] - beta @ once[:-1, -1], beta @ (penalty * beta))
        value = self.criterion.misfit(rss, self._df) + log_determinant
        value += self._lean * (1 - self.is_power) @ theta
        value += self.is_power @ theta**2 - np.log(penalty[penalty > 0]).sum()
        return float(value), beta, inverse, rss

    def _derivatives(
        self, theta: Array, beta: Array, inverse: Array, rss: float
    ) -> tuple[Array, Array]:
        penalty = penalty_of(self.columns, self._stiffness(theta))
        precision = 1 / max(rss / self._df, self.criterion.floor) / self.criterion.inflation
        spent = penalty * (precision * beta**2 + np.diag(inverse))
        each = self.design * penalty[:, None]
        pulls = each * beta[:, None]
        hessian = (self.design.T * spent) @ self.design + np.diag(2 * self.is_power)
        hessian -= 2 * precision * pulls.T @ inverse @ pulls + each.T @ np.square(inverse) @ each
        if rss / self._df > self.criterion.floor:
            hessian -= precision / rss * np.outer(beta @ pulls, beta @ pulls)
        return (spent - 1) @ self.design + np.where(self.is_power, 2 * theta, self._lean), hessian

    def _newton_step(self, theta: Array, gradient: Array, hessian: Array) -> Array:
        low, high = self.bounds
        moving = ~(((theta <= low) & (gradient > 0)) | ((theta >= high) & (gradient < 0)))
        values, vectors = np.linalg.eigh(hessian[np.ix_(moving, moving)])
        along, step = vectors.T @ gradient[moving], np.zeros_like(theta)
        step[moving] = -vectors @ (along / np.maximum(np.abs(values), np.abs(along) / 4 + 1e-8))
        return step

    def _stiffness(self, theta: Array) -> Array:
        level, power = theta.reshape(2, -1)
        stiffness, power = np.ones((len(self.free), 2)), POWER + POWER_SD * power
        stiffness[self.free] = np.column_stack([np.exp(level / power - self.reference), power])
        return stiffness
