"""Changes to the penalties after REML: a check by leaving rows out, a criterion, and caps on df."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy import optimize
from scipy.linalg import blas

from addsmooth.projection.points import Array
from addsmooth.projection.project import project
from addsmooth.projection.solution import Solution
from addsmooth.search.criteria import Criterion, descend
from addsmooth.search.system import System

CHECKED_ROWS = 5000  # on more rows, the few of high leverage hardly move the error
LONELY = 40  # with more rows than this for each df, no row has much leverage
STIFFENINGS = (0, 2, 4, 8, 14)  # log factors that leaving rows out chooses among,
HOPELESS = 1.05  # an error so many times the best ends the search
CLEARLY = 0.02  # if one lowers the error by this share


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


def caution(system: System) -> Array | None:
    """A common factor on the smooth penalties, if leaving rows out shows that the fit leans on a
    few.

    REML takes the noise to be normal, and so can spend a wiggle on one lonely, wild row.
    """
    batch, variances, size = system.rows.local, system.variances, system.variances.blocks.dense_size
    smooth = variances.tuned[:size] & (variances.slots[:size, 1] < len(system.trial.theta))
    if (
        not smooth.any()
        or not system.working.family.least_squares
        or batch.series
        or variances.eliminated
    ):
        return None
    if (
        batch.count != system.rows.count
        or batch.count > CHECKED_ROWS
        or system.trial.solution.shares.sum() < batch.count / LONELY
    ):
        return None
    response, sample = system.working(batch)
    matrix = variances.blocks.matrix(batch.points)[:, system.trial.solution.kept]

    def error(log: float) -> float:
        solution = project(
            system.trial.solution.columns.scaled(np.exp(log * smooth)), system.moments
        )
        leverage = sample.weights * np.square(
            blas.dtrsm(1.0, solution.root, matrix.T, lower=True)
        ).sum(axis=0)
        left_out = (response - matrix @ solution.dense_coefficients) / np.maximum(
            1 - leverage, 1e-4
        )
        return float(batch.weights @ left_out**2)

    logs = np.array(STIFFENINGS)
    best, least = 0, error(0) / (1 + CLEARLY)
    for k in range(1, len(logs)):
        if (found := error(logs[k])) < least:
            best, least = k, found
        elif found > HOPELESS * least:
            break
    return np.exp(logs[best] * smooth) if best else None
