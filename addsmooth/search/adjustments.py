"""Changes to the penalties after REML: a check by leaving rows out, a criterion, and caps on df.

Each returns the columns with their new penalties, or None if nothing asks for a change.
"""

from functools import cache

import numpy as np
from scipy import optimize
from scipy.linalg import blas

from addsmooth.projection.columns import Columns
from addsmooth.projection.points import Array
from addsmooth.projection.project import project
from addsmooth.search.budget import Budget
from addsmooth.search.criteria import Criterion, descend
from addsmooth.search.state import State

STIFFENINGS = (2, 4, 8, 14)  # the log factors that leaving rows out chooses among
CLEARLY = 0.02  # one is taken if it lowers the error by this share,
MUCH_WORSE = 1.05  # and an error so many times the best ends the search
FEW_ROWS = 3  # so many rows cannot outvote the others,
TOLERATED = 1.05  # whose error may grow by this factor at most
LARGEST_LOG = 80  # of a factor on a penalty: beyond it, nothing is left of a curve


def stiffened(state: State) -> Columns | None:
    """Raise all smooth penalties together, if leaving rows out shows that the fit leans on a few.

    REML takes the noise to be normal, and so can spend a wiggle on one lonely, wild row.
    """
    batch, layout, solution = state.rows.local, state.layout, state.solution
    plain = state.working.likelihood.least_squares and not (batch.series or layout.eliminated)
    leveraged = Budget.leverage_matters(state.rows.count, solution.shares.sum())
    if not (plain and leveraged and layout.smooth.any()):
        return None
    rows = state.working(batch)
    matrix = layout.blocks.matrix(batch.points)[:, solution.kept]

    def errors(log: float) -> Array:
        own = project(solution.columns.scaled(np.exp(log * layout.smooth)), solution.moments)
        variances = np.square(blas.dtrsm(1.0, own.root, matrix.T, lower=True)).sum(axis=0)
        room = np.maximum(1 - rows.precision[0, 0] * variances, 1e-4)
        residuals = rows.responses[0] - matrix @ own.dense_coefficients
        return batch.weights * np.square(residuals / room)

    before = errors(0)
    best, least, others = 0, before.sum() / (1 + CLEARLY), np.argsort(before)[:-FEW_ROWS]
    for log in STIFFENINGS:
        after = errors(log)
        harmed = after[others].sum() > TOLERATED * before[others].sum()
        if harmed or after.sum() > MUCH_WORSE * least:
            break
        if after.sum() < least:
            best, least = log, after.sum()
    return solution.columns.scaled(np.exp(best * layout.smooth)) if best else None


def by_criterion(criterion: str | None, state: State) -> Columns | None:
    """Let a named criterion choose one factor on all the smooth penalties."""
    reml, columns, smooth = state.trial.reml, state.solution.columns, state.layout.smooth
    if criterion is None or not smooth.any():
        return None
    judge, moments = Criterion(criterion, floor=reml.scale or reml.floor), state.system.moments

    @cache
    def score(step: int) -> float:
        return judge.of_solution(project(columns.scaled(np.exp(step / 2 * smooth)), moments))

    step = next((k for k in range(0, LARGEST_LOG, 2) if score(k) < np.inf), LARGEST_LOG)
    step = descend(score, step, [lambda step: (step + 1, step - 1)], tolerance=0.05)
    return columns.scaled(np.exp(step / 2 * smooth))


def capped(state: State) -> Columns | None:
    """Raise the penalty of each part that has more effective df than it may."""
    layout, columns = state.layout, state.solution.columns

    def excess(log: float, columns: Columns, own: Array, most: float) -> float:
        shares = project(columns.scaled(np.exp(log * own)), state.system.moments).shares
        return float(shares[:-1][own].sum() - max(most - 1e-6, 1e-9))

    for part in (part for part in layout.parts.values() if part.most_df < np.inf):
        own = layout.marked([layout.spans[part.name]])
        if excess(0, columns, own, part.most_df + 1e-6) > 0:
            log = optimize.brentq(excess, 0, LARGEST_LOG, (columns, own, part.most_df), 1e-7)
            columns = columns.scaled(np.exp(log * own))
    return None if columns is state.solution.columns else columns
