"""Steps 1-2 of the default mode: open windows where the criterion asks, and mix their sizes.

The search starts from the additive fit. Residuals point to covariates that may interact, a
coordinate search on a coarse table shapes their windows, and a finer table settles the scale.
"""

from __future__ import annotations

from functools import partial
from itertools import combinations

import numpy as np

from addsmooth.estimators.additive import AdditivePart
from addsmooth.estimators.curves import curves_of
from addsmooth.estimators.layouts import ABSENT, LINE, Layout, Tiler
from addsmooth.estimators.problem import Tuning
from addsmooth.estimators.regions import regional_shares
from addsmooth.estimators.screening import pair_evidence, strongest_first
from addsmooth.estimators.search import descend
from addsmooth.estimators.stage import Stage
from addsmooth.estimators.tables import UNPOOLED_ROWS, Table, pool_bins
from addsmooth.projection.points import Array
from addsmooth.terms import Term

COARSE_ROWS = 2000
FEW_COVARIATES = 5  # up to here a small sample tries every pair, without screening
LADDER, RUNNERS_UP = (-3, -1, 1, 3), 2  # the other window sizes and layouts that regions weigh
HOPELESS = 5.0  # a layout that loses this much for each covariate is not refined
TOLERANCE = 0.3  # a smaller gain is not worth a step


def search_windows(part: AdditivePart, term: Term) -> tuple[AdditivePart, Tuning | None]:
    """The additive part, retuned, and the term's windows: None if it needs none."""
    problem, p = part.problem, len(term.covariates)
    tiler, best = Tiler(problem, term), Layout.additive(p)
    if p == 1 or (term.window and not tiler.given().windowed):
        return part, None
    ranking = strongest_first(problem, curves_of((term,))).tolist()
    if term.window:
        return _inside_given_windows(part, tiler, ranking)

    if len(problem) <= UNPOOLED_ROWS:
        part = part.with_evident_products()
    stage, active = None, list[int]()
    while len(active) < p:
        strength = _suspects(part, stage, best)
        order = [j for j in sorted(ranking, key=lambda j: -strength[j].sum()) if strength[j].any()]
        if set(order) <= set(active):
            break
        active += [j for j in order if j not in active]
        fine = Table.of(stage.part if stage else part, term, sorted(active))
        coarse = fine.coarse(problem, term, sorted(active), COARSE_ROWS)
        stage = Stage(stage.part if stage else part, tiler, coarse)
        stage, best = _improve(stage, min(_starts(best, order, strength), key=stage.score), active)
        if stage.gain(best) <= 0:
            break
    if stage is None or not best.windowed:
        return part, None
    if len(problem) > UNPOOLED_ROWS and len(best.active) < len(active):
        active = [j for j in active if j in best.active]  # fewer axes pool into finer cells
        fine = Table.of(stage.part, term, sorted(active))
    if stage.table is not fine:
        stage = Stage(stage.part, tiler, fine)
        best = descend(stage.score, best, [_scale_moves, _shrink_moves], TOLERANCE)
    if stage.gain(best) <= 0:
        return part, None
    layouts, gate = _mix_sizes(stage, best, active)
    if not layouts:
        return part, None
    windows = {"layouts": layouts, "gate": gate, "pool": [sorted(active), fine.bins]}
    return stage.restiffened(layouts, gate), windows


def _suspects(part: AdditivePart, stage: Stage | None, best: Layout) -> Array:
    """The strength of each pair worth trying. With few covariates, that is every pair."""
    p = len(best.windows)
    rows = part.problem.thinned(20_000 if p <= FEW_COVARIATES else 200_000)
    fitted = stage.read(best, rows.sample.points) if stage else part.read(rows.sample.points)
    strength, chance = pair_evidence(rows, rows.y - fitted)
    if p <= FEW_COVARIATES and (p <= 3 or len(part.problem) <= 2 * COARSE_ROWS):
        return strength + 1e-9 * (1 - np.eye(p))
    level = 0.05 / (p if len(part.problem) <= UNPOOLED_ROWS else p**3)  # false alarms cost time
    return np.where(chance <= (level if stage else max(level, chance.min())), strength, 0)


def _starts(best: Layout, order: list[int], strength: Array) -> list[Layout]:
    """Lines in all suspects, and windows on the strongest of them or on a cover of their pairs."""
    cover, left = list[int](), strength.copy()
    while left.any() and len(cover) < 4:
        cover.append(max(order, key=lambda j: left[j].sum()))
        left[cover[-1]] = left[:, cover[-1]] = 0
    lines = best.with_local([j for j in order if best.local[j] == ABSENT], LINE)
    sets = [cover, *combinations(order[:3], 1), *combinations(order[:3], 2), order[:3], order[:4]]
    # The numbers are steps of WINDOW_CELLS: mostly wide windows, and a few narrower or wider.
    starts = [lines.with_windows([j for j in chosen if not best.windows[j]], 2) for chosen in sets]
    starts += [lines.with_windows(order[:2], 6), lines.with_windows(order[:3], 5)]
    starts += [lines.with_windows(order[:5], 1)]
    return [best, *starts] if best.windowed else starts


def _improve(stage: Stage, best: Layout, active: list[int]) -> tuple[Stage, Layout]:
    """Alternate between the overall scale, the additive part's stiffness and each covariate."""
    each = [partial(moves, j) for moves in (_window_moves, _local_moves) for j in active]
    for _ in range(2):
        best = descend(stage.score, best, [_scale_moves, _shrink_moves, _ridge_moves], TOLERANCE)
        if stage.gain(best) < -HOPELESS * (len(best.active) + 1):
            break
        stage = Stage(stage.restiffened([best]), stage.tiler, stage.table)
        before, best = best, descend(stage.score, best, each, TOLERANCE)
        if best == before:
            break
    return stage, best


def _mix_sizes(stage: Stage, best: Layout, order: list[int]) -> tuple[list[Layout], Tuning]:
    """Let each region weigh a ladder of window sizes, the runners-up and the additive fit."""
    ranked = sorted((layout for layout in stage.tried if layout.windowed), key=stage.score)
    ladder = [best, *(best.rescaled(steps) for steps in LADDER), *ranked[:RUNNERS_UP]]
    ladder = [layout for layout in dict.fromkeys(ladder) if stage.score(layout) < np.inf]
    fits = [stage.fit(layout) for layout in [*ladder, stage.additive]]
    criterion, table = stage.part.problem.criterion, stage.table
    variance = min(fits[0].variance, fits[-1].variance) * criterion.inflation
    loss = np.column_stack(
        [
            table.sample.weights * f.residuals**2 / variance + 2 * criterion.df_cost * f.leverage
            for f in fits
        ]
    )
    varying = sorted(
        (j for j in order if j in best.active), key=lambda j: (-best.windows[j], -best.local[j])
    )
    covariates = varying if len(varying) <= 3 else varying[: min(len(best.windowed), 4)]
    kept, gate = regional_shares(
        stage.tiler, sorted(covariates), table, loss, np.array([f.score for f in fits])
    )
    return [ladder[k] for k in kept], gate


def _inside_given_windows(
    part: AdditivePart, tiler: Tiler, order: list[int]
) -> tuple[AdditivePart, Tuning]:
    """Only what is fitted inside is left to select. With `local_h` given too, nothing is."""
    best = tiler.given()
    cells = max(cells for _, cells in tiler(best).lattice.axes.values())
    bins = pool_bins(len(part.problem), len(order))
    if part.free.any():
        stage = Stage(part, tiler, Table.of(part, tiler.term, sorted(order)))
        if not tiler.term.local_h:
            each = [partial(_local_moves, j) for j in order]
            best = descend(stage.score, best, [_shrink_moves, *each, _shrink_moves], TOLERANCE)
        part = stage.restiffened([best])
    return part, {
        "layouts": [best],
        "gate": None,
        "pool": [sorted(order), bins * (2 * cells <= bins)],
    }


def _scale_moves(layout: Layout) -> list[Layout]:
    return [layout.rescaled(steps) for steps in (1, -1, 2)]


def _shrink_moves(layout: Layout) -> list[Layout]:
    return [layout.with_shrink(layout.shrink + step) for step in (-1, 1)]


def _ridge_moves(layout: Layout) -> list[Layout]:
    """Smaller windows that are shrunk more fit about as well, so the two must move together."""
    return [layout.rescaled(step).with_shrink(layout.shrink + step) for step in (1, -1)]


def _window_moves(j: int, layout: Layout) -> list[Layout]:
    step = layout.windows[j]
    moved = [layout.with_windows([j], to) for to in ((step + 1, step - 1, 0) if step else (2,))]
    return [*moved, layout.with_windows([j], 0).with_local([j], ABSENT)]


def _local_moves(j: int, layout: Layout) -> list[Layout]:
    step = layout.local[j]
    return [layout.with_local([j], to) for to in (step + 1, step - 1, step + 2)]
