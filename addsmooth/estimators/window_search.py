"""Steps 1-2 of the default mode: open windows where the criterion asks, and mix their sizes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations

import numpy as np
from scipy import special

from addsmooth.estimators.additive import AdditivePart
from addsmooth.estimators.layouts import Layout, Tiler
from addsmooth.estimators.problem import Tuning
from addsmooth.estimators.regions import gate_of, regional_shares
from addsmooth.estimators.search import descend
from addsmooth.estimators.stiffness import MarginalLikelihood, penalty_of
from addsmooth.estimators.tables import Table, pool_bins
from addsmooth.projection.points import Array, row_dots
from addsmooth.projection.windows import Windows
from addsmooth.terms import Term

K = dict(
    open=4.0,
    loo=0.0,
    top=2,
    ladder=(-3, -1, 1, 3),
    alpha=0.05,
    sweeps=2,
    tol=0.3,
    coarse=2000,
    allp=5,
    least=0.03,
)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A layout's fit on a table."""

    score: float
    variance: float
    residuals: Array
    leverage: Array
    coefficients: tuple[Array, Array]  # of the windows, and of the columns


@dataclass(eq=False)
class Stage:
    """Layouts compared on one table, beside one additive part."""

    part: AdditivePart
    tiler: Tiler
    table: Table
    tried: dict[Layout, Candidate] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.keep = self.part.needed(below=100)
        self.narrow = self.table.select(self.keep)
        self.penalty = penalty_of(self.part.columns, self.part.stiffness)[self.keep]

    def windows(self, layouts: list[Layout], gate: Tuning | None = None) -> Windows:
        tilings = [self.tiler(layout) for layout in layouts if layout.windowed]
        return Windows(self.table.sample, self.tiler.term.label, tilings, gate_of(self.tiler, gate))

    def fit(self, layout: Layout) -> Candidate:
        if layout not in self.tried:
            self.tried[layout] = self._fit(layout)
        return self.tried[layout]

    def score(self, layout: Layout) -> float:
        layout = layout if layout.windowed else Layout.additive(len(layout.windows))
        return self.fit(layout).score if layout in self.tried or self.allows(layout) else np.inf

    def allows(self, layout: Layout) -> bool:
        """Whether a layout is cheap enough to try, and coarser than the table's bins."""
        if not layout.windowed or self.tiler.term.window:
            return len(layout.active) != 1
        tiling, bins = self.tiler(layout), self.table.bins or np.inf
        finest = [cells for _, cells in tiling.lattice.axes.values()]
        finest += [lines.cells for lines in tiling.curved.values() if not self.tiler.term.local_h]
        work = tiling.lattice.overlap * tiling.order
        small = work <= 1500 and tiling.lattice.size <= min(4 * self.table.n, 4000)
        return len(layout.active) > 1 and small and 2 * max(finest) <= bins

    def restiffened(self, windows: Windows) -> AdditivePart:
        """The additive part, with its stiffness selected beside these windows."""
        part = self.part
        moments = self.table.select(part.needed()).through(windows)[0]
        likelihood = MarginalLikelihood(part.trimmed, part.free, moments, part.problem.criterion)
        return replace(part, stiffness=likelihood.choose())

    def _fit(self, layout: Layout) -> Candidate:
        problem, w = self.part.problem, self.table.sample.weights
        problem.tick()
        windows = self.windows([layout])
        moments, local, rest = self.narrow.through(windows)
        beta, inverse, _ = moments.solve(self.penalty)
        rss, df = moments.sums(beta, inverse)
        contrast = np.append(-beta, 1)
        residuals = rest @ contrast
        leverage = windows.leverage + w * row_dots(rest[:, :-1] @ inverse, rest[:, :-1])
        criterion = problem.criterion
        score = criterion.from_sums(rss, df, self.table.n)
        if not self.table.bins:
            score = criterion.from_rows(residuals, leverage, w)
            if K["loo"]:
                score += (
                    K["loo"]
                    * (replace(criterion, name="cv").from_rows(residuals, leverage, w) - score)
                    if score < np.inf
                    else 0
                )
        variance = max(rss / max(self.table.n - df, 1), criterion.floor)
        score += K["open"] * len(layout.active)
        return Candidate(score, variance, residuals, leverage, (local @ contrast, beta))


def search_windows(part: AdditivePart, term: Term) -> tuple[AdditivePart, Tuning | None]:
    """The windows of a term, or None if the additive fit is best everywhere."""
    problem, p = part.problem, len(term.covariates)
    tiler, additive = Tiler(problem, term), Layout.additive(p)
    if p == 1 or (term.window and not tiler.given().windowed):
        return part, None
    if term.window:
        return _inside_given_windows(part, tiler)

    best, active, stage, fine = additive, [], None, None
    for _ in range(3):
        strength = (
            np.ones((p, p)) - np.eye(p) if p <= K["allp"] else _suspects(part, term, stage, best)
        )
        suspects = np.flatnonzero(strength.any(axis=0)).tolist()
        if set(suspects) <= set(active):
            break
        active = sorted({*best.active, *suspects})
        fine = Table.of(part, term, active)
        stage = Stage(part, tiler, fine.coarse(problem, term, active, K["coarse"]))
        best = min(_starts(best, strength), key=stage.score)
        for _ in range(K["sweeps"]):
            best = descend(stage.score, best, _SCALE_MOVES, K["tol"])
            if stage.score(best) > stage.score(additive) + 10:
                break
            stage = Stage(stage.restiffened(stage.windows([best])), tiler, stage.table)
            before, best = best, descend(stage.score, best, _axis_moves(active), K["tol"])
            if best == before:
                break
        if stage.score(best) < stage.score(additive):
            part = stage.part
        else:
            break
    if stage is None or fine is None or not best.windowed:
        return part, None
    if stage.table is not fine:
        stage = Stage(part, tiler, fine)
        best = descend(stage.score, best, _SCALE_MOVES, K["tol"])
    return _mix_sizes(stage, best, active, part)


def _inside_given_windows(part: AdditivePart, tiler: Tiler) -> tuple[AdditivePart, Tuning]:
    best, everything = tiler.given(), list(range(len(tiler.term.covariates)))
    if part.free.any() or not tiler.term.local_h:
        stage = Stage(part, tiler, Table.of(part, tiler.term, everything))
        if not tiler.term.local_h:
            moves = [_shrink_moves, *(partial(_local_moves, j) for j in everything), _shrink_moves]
            best = descend(stage.score, best, moves, K["tol"])
        part = stage.restiffened(stage.windows([best]))
    cells = max(cells for _, cells in tiler(best).lattice.axes.values())
    bins = pool_bins(len(part.problem), len(everything))
    return part, {"layouts": [best], "gate": None, "pool": [everything, bins * (2 * cells <= bins)]}


def _mix_sizes(
    stage: Stage, best: Layout, active: list[int], additive_part: AdditivePart
) -> tuple[AdditivePart, Tuning | None]:
    """Let each region weigh a ladder of window sizes, the runners-up and the additive fit."""
    ranked = sorted((layout for layout in stage.tried if layout.windowed), key=stage.score)
    ladder = [best, *(best.rescaled(steps) for steps in K["ladder"]), *ranked[: K["top"]]]
    ladder = [layout for layout in dict.fromkeys(ladder) if stage.score(layout) < np.inf]
    fits = [stage.fit(layout) for layout in [*ladder, Layout.additive(len(best.windows))]]
    criterion, table = stage.part.problem.criterion, stage.table
    misfit = np.column_stack([table.sample.weights * fit.residuals**2 for fit in fits])
    loss = misfit / min(fit.variance for fit in (fits[0], fits[-1])) / criterion.inflation
    loss += 2 * criterion.df_cost * np.column_stack([fit.leverage for fit in fits])
    scores = np.array([fit.score for fit in fits])
    kept, gate = regional_shares(stage.tiler, best, table, loss, scores)
    layouts = [ladder[k] for k in kept]
    if not layouts:
        return additive_part, None
    part = stage.restiffened(stage.windows(layouts, gate))
    return part, {"layouts": layouts, "gate": gate, "pool": [active, table.bins]}


def _starts(best: Layout, strength: Array) -> list[Layout]:
    """Lines in all suspects, and windows on the strongest of them or on a cover of their pairs."""
    order = [int(j) for j in np.argsort(-strength.sum(axis=0), kind="stable") if strength[j].any()]
    lines, cover, left = (
        best.with_local([j for j in order if not best.local[j]], 1),
        [],
        strength.copy(),
    )
    while left.any() and len(cover) < 4:
        cover.append(int(left.sum(axis=0).argmax()))
        left[cover[-1]] = left[:, cover[-1]] = 0
    sets = [cover, *([j] for j in order[:3]), *combinations(order[:3], 2), order[:3], order[:4]]
    starts = [lines.with_windows([j for j in s if not best.windows[j]], 2) for s in sets]
    starts += [lines.with_windows(order[:3], 5), lines.with_windows(order[:5], 1)]
    return [best, *starts] if best.windowed else starts


def _scale_moves(layout: Layout) -> list[Layout]:
    return [layout.rescaled(steps) for steps in (1, -1, 2)]


def _shrink_moves(layout: Layout) -> list[Layout]:
    return [layout.with_shrink(layout.shrink + step) for step in (-1, 1)]


def _ridge_moves(layout: Layout) -> list[Layout]:
    return [layout.rescaled(step).with_shrink(layout.shrink + step) for step in (1, -1)]


def _window_moves(j: int, layout: Layout) -> list[Layout]:
    step = layout.windows[j]
    moved = [layout.with_windows([j], to) for to in ((step + 1, step - 1, 0) if step else (2,))]
    return [*moved, layout.with_windows([j], 0).with_local([j], 0)]


def _local_moves(j: int, layout: Layout) -> list[Layout]:
    step = layout.local[j]
    return [layout.with_local([j], to) for to in (step + 1, step - 1, step + 2)]


_SCALE_MOVES = [_scale_moves, _shrink_moves, _ridge_moves]


def _axis_moves(active: list[int]) -> list[partial[list[Layout]]]:
    return [partial(moves, j) for moves in (_window_moves, _local_moves) for j in active]


def _suspects(part: AdditivePart, term: Term, stage: Stage | None, best: Layout) -> Array:
    """For each pair of covariates, how clearly the residuals depend on their product terms."""
    problem = part.problem.thinned(200_000)
    points, w = problem.sample.points, problem.sample.weights
    if stage is None:
        beta = part.moments(part.columns).solve(penalty_of(part.columns, part.stiffness))[0]
        fitted = part.columns.read(beta[:, None], points)
    else:
        local, beta = stage.fit(best).coefficients
        fitted = part.columns.select(stage.keep).read(beta[:, None], points)
        fitted += stage.windows([best]).read(local[:, None], points)
    residuals, p = w * (problem.y - fitted[:, 0]), len(term.covariates)
    shapes = np.hstack(
        [part.problem.axis(term, j).shapes(problem.x(term)[:, j], 3) for j in range(p)]
    )
    variance = max(np.mean(residuals**2), problem.criterion.floor) * problem.criterion.inflation
    squares = (shapes.T @ (residuals[:, None] * shapes)) ** 2 / (shapes.T**2 @ shapes**2 + 1e-9)
    squares = squares.reshape(p, 3, p, 3) / variance
    sums = {k: squares[:, :k, :, :k].sum(axis=(1, 3)) for k in (1, 2, 3)}
    chance = np.min([special.chdtrc(k * k, total) for k, total in sums.items()], axis=0)
    np.fill_diagonal(chance, 1)
    bar = K["alpha"] / p if stage else max(K["alpha"] / p, chance.min())
    return np.where(chance <= bar, sums[3], 0) * (1 - np.eye(p))
