"""Selection criteria, on the scale of a deviance: -2 log-likelihood plus a price for df."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from addsmooth.projection.points import Array
from addsmooth.projection.solution import Solution

K = TypeVar("K")
CRITERIA = ("aicc", "aic", "gcv", "cv")


@dataclass(frozen=True)
class Criterion:
    """Equations (3.1) and (3.4), and their relatives.

    `inflation` rows count as one, as in clustered data. The error variance is never taken to be
    below `floor`: so a family's known scale enters, and selection ends on an exact fit.
    """

    name: str = "aicc"
    inflation: float = 1.0
    floor: float = 0.0

    def misfit(self, rss: float, n: float) -> float:
        variance = max(rss / n, self.floor)
        return float(n * np.log(variance) + rss / variance) / self.inflation

    def from_sums(self, rss: float, df: float, n: float) -> float:
        """Without the rows, GCV stands in for leave-one-out cross-validation."""
        misfit, n = self.misfit(rss, n), n / self.inflation
        if not 0 <= df < (n - 2 if self.name == "aicc" else 0.8 * n):  # AIC would interpolate
            return np.inf
        if self.name == "aicc":
            return misfit + 2 * n * (df + 1) / (n - df - 2)
        return misfit + (2 * df if self.name == "aic" else -2 * n * float(np.log1p(-df / n)))

    def of_solution(self, solution: Solution) -> float:
        rss = solution.misfit - solution.columns.roughness(solution.coefficients)
        return self.from_sums(max(rss, 0), solution.shares.sum(), solution.moments.rows)

    def from_rows(self, residuals: Array, leverage: Array, weights: Array) -> float:
        n = len(residuals)
        if self.name != "cv":
            return self.from_sums(weights @ residuals**2, leverage.sum(), n)
        left_out = residuals / np.maximum(1 - self.inflation * leverage, 1e-3)
        return self.misfit(float(weights @ left_out**2), n) if leverage.mean() < 0.8 else np.inf


def descend(
    score: Callable[[K], float],
    start: K,
    moves: Sequence[Callable[[K], Iterable[K]]],
    tolerance: float = 0.0,
) -> K:
    """Repeat each kind of move while it gains more than `tolerance`. `score` should be cached."""
    best = start
    for move in moves:
        while lower := next(([k] for k in move(best) if score(k) < score(best) - tolerance), None):
            (best,) = lower
    return best
