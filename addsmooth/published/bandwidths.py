"""The search over bandwidths."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from addsmooth.projection.points import Array
from addsmooth.published.problem import Problem
from addsmooth.search.criteria import descend
from addsmooth.terms.curves import Curve

STEP = 2**0.25  # the ratio between neighbouring candidate bandwidths


def strongest_first(problem: Problem, curves: Sequence[Curve]) -> Array:
    """The curves' positions by how much of y a cubic explains: an order free of the formula's."""
    rows = problem.thinned(20_000)
    explained = [
        np.square((rows.sample.weights * rows.y) @ rows.shapes(c.term, c.covariate, 3)).sum()
        for c in curves
    ]
    return np.argsort(-np.array(explained), kind="stable")


def tune_widths(
    score: Callable[[Array], float],
    start: Array,
    widest: Array,
    movable: Array,
    separately: bool = True,
) -> Array:
    """Scale the `movable` widths together and then one at a time, in ever finer steps."""
    top = np.maximum(np.ceil(np.log(widest[movable] / start[movable]) / np.log(STEP)), 0)

    def widths(steps: tuple[int, ...]) -> Array:
        out = start.copy()
        out[movable] *= STEP ** np.array(steps)
        return out

    def shift(direction: Array, steps: tuple[int, ...]) -> list[tuple[int, ...]]:
        return [tuple(np.clip(steps + sign * direction, -32, top).astype(int)) for sign in (1, -1)]

    scored = cache(lambda steps: score(widths(steps)))
    together, each = np.ones(len(movable)), np.eye(len(movable))[: None if separately else 0]
    diagonal = [tuple(np.minimum(k, top).astype(int)) for k in range(0, int(top.max()) + 4, 4)]
    best = next((steps for steps in diagonal if scored(steps) < np.inf), diagonal[-1])
    moves = [2 * together, *(4 * each), *(2 * each), together, *(each if len(each) < 3 else ())]
    return widths(descend(scored, best, [partial(shift, move) for move in moves], tolerance=0.01))
