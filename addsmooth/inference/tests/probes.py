"""Probes: polynomials in warped covariates and their products, along which an effect may lie."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from addsmooth.inference.tests.bootstrap import Probes, ScoreTest
from addsmooth.projection.points import Array, row_products, spans
from addsmooth.published.problem import Problem
from addsmooth.terms.curves import Curve
from addsmooth.terms.term import Term

PROBE_CELLS = 40_000_000
CURVE_DEGREES, PAIR_DEGREES, TRIPLE_DEGREES = (1, 2, 3, 5, 8, 13), (1, 2, 3, 5), (1, 2)
MANY_CURVES = 12  # with more in one test, each gets only the first rungs,
APART = 40  # and with more than this a ladder of its own, as together they could outnumber the rows


def curve_probes(
    test: ScoreTest,
    rows: Problem,
    curves: Sequence[Curve],
    linear: Sequence[Term] = (),
) -> list[Probes]:
    """Return one ladder for these curves together, with any linear terms on its lowest rung."""
    if len(curves) > APART:
        own = separate_probes(test, rows, [[curve] for curve in curves])
        return own + curve_probes(test, rows, [], linear)
    return [test.probes(*_ladder(rows, curves, linear))] if curves or linear else []


def separate_probes(
    test: ScoreTest, rows: Problem, sets: Sequence[Sequence[Curve]]
) -> list[Probes]:
    """Return a ladder for each set of curves."""
    step = max(PROBE_CELLS // (10 * CURVE_DEGREES[-1] * len(rows)), 1)
    batches = (sets[start : start + step] for start in range(0, len(sets), step))
    return [own for batch in batches for own in _apart(test, [_ladder(rows, k) for k in batch])]


def _ladder(
    rows: Problem, curves: Sequence[Curve], linear: Sequence[Term] = ()
) -> tuple[Array, Array]:
    """Return the columns that probe some curves and linear terms, and the rung of each."""
    highest = max(len(rows) // 8, 2) if len(curves) <= MANY_CURVES else 3
    ladder = [degree for degree in CURVE_DEGREES if degree <= highest]
    parts: list[Any] = [(x - x.mean(axis=0), np.zeros(x.shape[1])) for x in map(rows.x, linear)]
    for curve in curves:
        shapes = rows.shapes(curve.term, curve.covariate, ladder[-1])
        rungs = np.searchsorted(ladder, _degrees(curve, shapes)) + 1
        if curve.term.by and curve.level is None:  # a varying coefficient has a level of its own
            shapes, rungs = np.column_stack([shapes, np.ones(len(shapes))]), np.r_[rungs, 1]
        parts.append((curve.multiplier(rows.sample)[:, None] * shapes, rungs))
    columns, rungs = map(np.hstack, zip(*parts, strict=True))
    return columns, rungs


def product_probes(
    test: ScoreTest, rows: Problem, sets: Sequence[Sequence[Curve]], ladder: Sequence[int]
) -> list[Probes]:
    """Return a ladder for each set of curves, as high as the rows allow."""
    n, found = len(rows), []
    most = min(n / 6, min(PROBE_CELLS / n, 600) / max(len(sets), 1))
    step = max(int(PROBE_CELLS / 10 / (n * min(most, 25))), 1)
    for start in range(0, len(sets), step):
        columns, rungs = [], []
        for curves in sets[start : start + step]:
            own = [degree for degree in ladder if degree == 1 or degree ** len(curves) <= most]
            shapes = [rows.shapes(curve.term, curve.covariate, own[-1]) for curve in curves]
            degrees = reduce(np.maximum.outer, map(_degrees, curves, shapes)).ravel()
            columns.append(curves[0].multiplier(rows.sample)[:, None] * row_products(shapes))
            rungs.append(np.searchsorted(own, degrees) + 1)
        found += _apart(test, list(zip(columns, rungs, strict=True)))
    return found


def _apart(test: ScoreTest, ladders: Sequence[tuple[Array, Array]]) -> list[Probes]:
    """Make the probes of several ladders, from their columns and rungs, in one pass."""
    whole = test.probes(np.hstack([columns for columns, _ in ladders]), np.zeros(0))
    each = zip(spans([len(rungs) for _, rungs in ladders]), ladders, strict=True)
    return [Probes(whole.rest[:, k].astype(np.float32), own[1], whole.size[k]) for k, own in each]


def _degrees(curve: Curve, shapes: Array) -> Array:
    """Return each column's degree. A factor's dummies all have the first."""
    graded = not curve.term.levels_of(curve.covariate)
    return 1 + graded * np.arange(shapes.shape[1])
