"""Two things that a user may ask of the penalties after REML: a cap on df, and another criterion."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy import optimize

from addsmooth.criteria import Criterion, descend
from addsmooth.projection import project
from addsmooth.projection.points import Array
from addsmooth.projection.solution import Solution
from addsmooth.tuning.system import System


def adjustment(system: System, criterion: str | None) -> Array | None:
    """A factor on each dense column's penalty, or None if nothing asks for one."""
    variances, size = system.variances, system.variances.blocks.dense_size
    capped = [part for part in system.parts.values() if part.most_df < np.inf]
    if not (capped or criterion) or not variances.tuned[:size].any():
        return None

    def solved(factors: Array) -> Solution:
        return project(system.trial.solution.columns.scaled(factors), system.moments)

    factors = np.ones(size)
    if criterion:
        trial = system.trial
        judge = Criterion(criterion, floor=trial.reml.scale or trial.reml.floor)
        smooth = variances.tuned[:size] & (variances.slots[:size, 1] < len(trial.theta))

        @cache
        def score(step: int) -> float:
            solution = solved(np.exp(step / 2 * smooth))
            rss = solution.misfit - solution.columns.roughness(solution.coefficients)
            return judge.from_sums(max(rss, 0), solution.shares.sum(), system.moments.rows)

        step = next((step for step in range(0, 60, 2) if score(step) < np.inf), 60)
        step = descend(score, step, [lambda step: (step + 1, step - 1)], tolerance=0.05)
        factors = np.exp(step / 2 * smooth)
    owners = np.repeat(
        [id(piece.part) for piece in system.pieces], [len(p.positions) for p in system.pieces]
    )
    for part in capped * min(len(capped), 3):  # one cap changes the others' df, a little
        own = owners == id(part)

        def excess(
            log: float, own: Array = own, most: float = part.most_df, base: Array = factors
        ) -> float:
            return float(
                solved(base * np.exp(log * own)).shares[:size][own].sum() - max(most - 1e-6, 1e-9)
            )

        if excess(0) > 0:
            factors = factors * np.exp(optimize.brentq(excess, 0, 80, xtol=1e-7) * own)
    return factors
