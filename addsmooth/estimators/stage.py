"""One stage of the search for windows: layouts compared on one table, beside one additive part."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from addsmooth.estimators.additive import AdditivePart
from addsmooth.estimators.layouts import Layout, Tiler
from addsmooth.estimators.problem import Tuning
from addsmooth.estimators.regions import gate_of
from addsmooth.estimators.stiffness import MarginalLikelihood, penalty_of
from addsmooth.estimators.tables import Table
from addsmooth.projection.points import Array, Points, row_dots
from addsmooth.projection.windows import Windows

COVARIATE_COST = 2.0  # what each covariate in the windows must gain: the price of looking
MOST_WORK, MOST_WINDOWS = 1500, 4000  # coefficients over each row, and windows in all


@dataclass(frozen=True, eq=False)
class Candidate:
    """A layout's fit on a table."""

    score: float
    variance: float
    residuals: Array
    leverage: Array
    coefficients: tuple[Array, Array]  # of the windows, and of the columns


class Stage:
    def __init__(self, part: AdditivePart, tiler: Tiler, table: Table) -> None:
        self.part, self.tiler, self.table = part, tiler, table
        self.additive = Layout.additive(len(tiler.term.covariates))
        self.tried: dict[Layout, Candidate] = {}
        self._keep = part.needed(below=100)  # columns shrunk further do not sway a comparison
        self._narrow = table.select(self._keep)
        self._penalty = penalty_of(part.columns, part.stiffness)[self._keep]

    def score(self, layout: Layout) -> float:
        layout = layout if layout.windowed else self.additive
        return self.fit(layout).score if layout in self.tried or self._allows(layout) else np.inf

    def gain(self, layout: Layout) -> float:
        """Over the additive fit."""
        score = self.score(layout)
        return self.score(self.additive) - score if score < np.inf else -np.inf

    def fit(self, layout: Layout) -> Candidate:
        if layout not in self.tried:
            self.tried[layout] = self._fit(layout)
        return self.tried[layout]

    def read(self, layout: Layout, at: Points) -> Array:
        local, beta = self.fit(layout).coefficients
        whole = self.part.columns.select(self._keep).read(beta[:, None], at)
        return (whole + self._windows([layout]).read(local[:, None], at))[:, 0]

    def restiffened(self, layouts: list[Layout], gate: Tuning | None = None) -> AdditivePart:
        """The additive part, with its stiffness selected beside these windows."""
        part = self.part
        moments = self.table.select(part.needed()).through(self._windows(layouts, gate))[0]
        likelihood = MarginalLikelihood(part.trimmed, part.free, moments, part.problem.criterion)
        return replace(part, stiffness=likelihood.choose())

    def _windows(self, layouts: list[Layout], gate: Tuning | None = None) -> Windows:
        tilings = [self.tiler(layout) for layout in layouts if layout.windowed]
        return Windows(self.table.sample, self.tiler.term.label, tilings, gate_of(self.tiler, gate))

    def _allows(self, layout: Layout) -> bool:
        """Whether a layout can interact at all, is cheap enough, and is coarser than the bins."""
        if not layout.windowed or self.tiler.term.window:
            return len(layout.active) != 1
        tiling = self.tiler(layout)
        lattice = tiling.lattice
        cells = [cells for _, cells in lattice.axes.values()]
        cells += [lines.cells for lines in tiling.curved.values() if not self.tiler.term.local_h]
        return (
            len(layout.active) > 1
            and lattice.overlap * tiling.order <= MOST_WORK * (10 if self.tiler.term.local_h else 1)
            and lattice.size <= min(4 * self.table.n, MOST_WINDOWS)
            and 2 * max(cells) <= (self.table.bins or np.inf)
        )

    def _fit(self, layout: Layout) -> Candidate:
        self.part.problem.tick()
        criterion, w, n = self.part.problem.criterion, self.table.sample.weights, self.table.n
        windows = self._windows([layout])
        moments, local, rest = self._narrow.through(windows)
        beta, inverse, _ = moments.solve(self._penalty)
        (rss, df), contrast = moments.sums(beta, inverse), np.append(-beta, 1)
        residuals = rest @ contrast
        leverage = windows.leverage + w * row_dots(rest[:, :-1] @ inverse, rest[:, :-1])
        variance = max(rss / max(n - df, 1), criterion.floor)
        if self.table.bins:
            score = criterion.from_sums(rss, df, n)
        else:
            score = criterion.from_rows(residuals, leverage, w)
            if layout.windowed:
                score += criterion.surcharge(w * residuals**2 / variance, leverage)
        score += COVARIATE_COST * len(layout.active)
        return Candidate(score, variance, residuals, leverage, (local @ contrast, beta))
