"""How much each coordinate counts in the remainder's distance, chosen by REML on a sample."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from addsmooth.projection.bases.remainder import JITTER, distances, kernel
from addsmooth.projection.points import Array, row_dots

STEPS = 8  # more do not help predictions
FIRST_STEP, LONGEST_STEP = 0.6, 1.2  # in the log of a weight
LONGER, SHORTER = 1.25, 0.5  # a step grows while its sign holds, and shrinks when that turns
APART, TOGETHER = 0.5, 0.1  # the pull of the log weights to their start: of each, and of their mean
HOPELESS, STALLED = 1.5, 1.05  # it stops below this gain per step, or this factor in two steps
SMOOTH_TURN, SMOOTH_SHIFT = (
    2,
    2.5,
)  # when the smooth kernel is tried, and with what larger log weights
SMOOTH_MARGIN = 1.15  # it must gain so many times as much, since few landmarks flatter it
SIZES = np.exp(np.arange(-9.0, 9.0, 0.25))  # the variances tried, in units of the noise's


@dataclass(frozen=True, eq=False)
class Residuals:
    """What a fit leaves of some rows, multiplied by the `roots` of their weights.

    The fit's hat matrix is `spent` times its transpose, and `misfit` its penalised sum of squares.
    The noise is estimated on `df` degrees of freedom, unless its `scale` is known.
    """

    values: Array
    roots: Array
    spent: Array
    misfit: float
    df: float
    scale: float | None


class _Diagonalised(NamedTuple):
    """The weighted `bumps`, and what of them the fit has `taken`.

    The `vectors` combine the bumps so that they have unit norms under the kernel, and what the fit
    leaves of them is orthogonal, with the `squares`. `scores` are their sums with the residuals.
    """

    bumps: Array
    taken: Array
    vectors: Array
    squares: Array
    scores: Array


@dataclass(frozen=True, eq=False)
class Metric:
    """A log weight for each group of `coordinates`, tried with the `landmarks` among their rows."""

    rows: Residuals
    coordinates: Array
    groups: Array
    landmarks: Array
    logs: Array
    smooth: bool = False

    @cached_property
    def points(self) -> Array:
        return np.asarray(self.coordinates * np.exp(self.logs / 2)[self.groups])

    @property
    def gain(self) -> float:
        """What the remainder gains in -2 log-likelihood, at its best `variance`."""
        return self._best[0]

    @property
    def variance(self) -> float:
        return self._best[1]

    @property
    def edf(self) -> float:
        sizes = self.variance * self._solved.squares
        return float(np.sum(sizes / (1 + sizes)))

    @cached_property
    def left(self) -> Array:
        """The residuals that the remainder leaves."""
        own, rows = self._solved, self.rows
        return np.asarray(
            rows.values - own.bumps @ self._heights + rows.spent @ (own.taken @ self._heights)
        )

    def gradient(self) -> Array:
        """Differentiate the deviance in the log weights, by way of each entry of the kernel."""
        own, (_, variance, noise), heights = self._solved, self._best, self._heights
        inverse = (own.vectors / (1 / variance + own.squares)) @ own.vectors.T
        change = own.bumps @ inverse - self.rows.spent @ (own.taken @ inverse)
        change -= np.outer(self.left, heights / noise)
        change *= 2 * self.rows.roots[:, None]
        change[self.landmarks] += (np.outer(heights, heights) / noise + inverse) / variance
        change[self.landmarks] -= own.vectors @ own.vectors.T
        far = self._distances  # the kernel's slope in the squared distance comes next
        change *= (1 + far) * np.exp(-far) / -6 if self.smooth else self._kernel / far / -2
        points, marks = self.points, self.points[self.landmarks]
        each = change.sum(axis=1) @ points**2 + change.sum(axis=0) @ marks**2
        return np.bincount(self.groups, each - 2 * row_dots(points.T @ change, marks.T))

    @cached_property
    def _distances(self) -> Array:
        return distances(self.points, self.points[self.landmarks])

    @cached_property
    def _kernel(self) -> Array:
        return kernel(self._distances, self.smooth)

    @cached_property
    def _solved(self) -> _Diagonalised:
        among = self._kernel[self.landmarks] + JITTER * np.eye(len(self.landmarks))
        turn = lapack.dtrtri(np.linalg.cholesky(among), lower=True)[0]
        bumps = self._kernel * self.rows.roots[:, None]
        taken = self.rows.spent.T @ bumps
        squares, vectors = np.linalg.eigh(turn @ (bumps.T @ bumps - taken.T @ taken) @ turn.T)
        vectors = turn.T @ vectors
        scores = self.rows.values @ bumps @ vectors
        return _Diagonalised(bumps, taken, vectors, np.maximum(squares, 0), scores)

    @cached_property
    def _best(self) -> tuple[float, float, float]:
        """The largest gain, with the remainder's variance and the noise that give it."""
        own, rows = self._solved, self.rows
        sizes = SIZES / np.mean(rows.roots**2)
        explained = np.sum(own.scores**2 / (1 / sizes[:, None] + own.squares), axis=1)
        misfits = np.maximum(rows.misfit - explained, 1e-9 * rows.misfit)
        gains = explained / rows.scale if rows.scale else rows.df * np.log(rows.misfit / misfits)
        gains = gains - np.log1p(sizes[:, None] * own.squares).sum(axis=1)
        best = gains.argmax()
        return gains[best], sizes[best], rows.scale or misfits[best] / rows.df

    @cached_property
    def _heights(self) -> Array:
        own = self._solved
        return np.asarray(own.vectors @ (own.scores / (1 / self.variance + own.squares)))


def tuned(start: Metric) -> Metric:
    """Move the weights by the signs of the gradient (Riedmiller and Braun 1993). Keep the best."""
    metric, best, gains = start, start, list[float]()
    steps, last = np.full(len(start.logs), FIRST_STEP), np.zeros(len(start.logs))
    for turn in range(STEPS):
        gains.append(best.gain)
        if metric.gain < HOPELESS * turn or (turn > 3 and best.gain < STALLED * gains[-3]):
            break
        if turn == SMOOTH_TURN and not start.smooth:
            other = replace(metric, smooth=True, logs=metric.logs + SMOOTH_SHIFT)
            metric = other if other.gain > SMOOTH_MARGIN * metric.gain else metric
        moved = metric.logs - start.logs - SMOOTH_SHIFT * (metric.smooth != start.smooth)
        gradient = metric.gradient() + APART * (moved - moved.mean()) + TOGETHER * moved.mean()
        factors = np.select([gradient * last > 0, gradient * last < 0], [LONGER, SHORTER], 1)
        steps, last = np.minimum(steps * factors, LONGEST_STEP), gradient
        metric = replace(metric, logs=metric.logs - steps * np.sign(gradient))
        best = metric if metric.gain > best.gain else best
    return best
