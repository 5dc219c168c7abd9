"""Candidate windows for the default fit: which axes have them, and what is fitted inside."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from addsmooth import limits
from addsmooth.estimators.curves import even_axis
from addsmooth.estimators.problem import Problem
from addsmooth.projection.axis import Axis
from addsmooth.projection.lines import BlendedLines
from addsmooth.projection.windows import Lattice, Tiling
from addsmooth.terms import Term

WINDOW_CELLS = (0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 26, 32, 40, 50, 64)  # 0: no window
LOCAL_CELLS = (0, 0, 2, 3, 5, 8, 12, 18)
ABSENT, LINE = 0, 1  # the first two steps of LOCAL_CELLS; the others are curves
SHRINK, SHRINK_STEP = 0.3, 4.0  # the windows' pull towards the global fit, in observations


class Layout(NamedTuple):
    """For each covariate, a position in WINDOW_CELLS and one in LOCAL_CELLS; then log shrink."""

    windows: tuple[int, ...]
    local: tuple[int, ...]
    shrink: int = 0

    @classmethod
    def additive(cls, p: int) -> Layout:
        return cls((0,) * p, (ABSENT,) * p)

    @property
    def windowed(self) -> list[int]:
        return [j for j, step in enumerate(self.windows) if step]

    @property
    def active(self) -> list[int]:
        """The covariates that the windows' functions depend on."""
        return [j for j, step in enumerate(self.windows) if step or self.local[j]]

    def with_windows(self, covariates: Iterable[int], step: int) -> Layout:
        return self._replace(windows=_put(self.windows, covariates, step, len(WINDOW_CELLS)))

    def with_local(self, covariates: Iterable[int], step: int) -> Layout:
        return self._replace(local=_put(self.local, covariates, step, len(LOCAL_CELLS)))

    def with_shrink(self, shrink: int) -> Layout:
        return self._replace(shrink=int(np.clip(shrink, -8, 5)))

    def rescaled(self, steps: int) -> Layout:
        """Every window, and every curve inside, finer (or coarser) by so many steps."""
        layout = self
        for j in self.windowed:
            layout = layout.with_windows([j], max(self.windows[j] + steps, 1))
        for j, step in enumerate(self.local):
            if step > LINE:
                layout = layout.with_local([j], max(step + int(steps / 2), LINE))
        return layout


def _put(steps: tuple[int, ...], where: Iterable[int], step: int, count: int) -> tuple[int, ...]:
    chosen = set(where)
    return tuple(
        min(max(step, 0), count - 1) if j in chosen else old for j, old in enumerate(steps)
    )


@dataclass(frozen=True, eq=False)
class Tiler:
    """Turns layouts into tilings of one term. Widths that the formula gives overrule a layout's."""

    problem: Problem
    term: Term

    def __call__(self, layout: Layout) -> Tiling:
        lattice = Lattice({j: self._windows(j, layout.windows[j]) for j in layout.windowed})
        straight, curved = {}, {}
        for j in layout.active:
            step = layout.local[j]
            if self.term.local_h and self.term.local_h[j] < np.inf:
                curved[j] = BlendedLines(*self._even(j, self.term.local_h[j], 2))
            elif self.term.local_h or step == LINE:
                straight[j] = self.problem.axis(self.term, j)
            elif step != ABSENT:
                curved[j] = self._lines(j, LOCAL_CELLS[step])
        return Tiling(lattice, straight, curved, SHRINK * SHRINK_STEP**layout.shrink)

    def half_widths(self, layout: Layout, j: int) -> tuple[float, float]:
        """One covariate's window, and its bandwidth inside, in data units."""
        axis, term = self.problem.axis(self.term, j), self.term
        window = term.window[j] if term.window else axis.half_width(WINDOW_CELLS[layout.windows[j]])
        cells = LOCAL_CELLS[layout.local[j]]
        return window, term.local_h[j] if term.local_h else axis.half_width(cells)

    def given(self) -> Layout:
        """The layout of a given `window`, with a line in every covariate."""
        p = len(self.term.covariates)
        windowed = [j for j, width in enumerate(self.term.window or ()) if width < np.inf]
        layout = Layout.additive(p).with_windows(windowed, 1).with_local(range(p), LINE)
        if not windowed:
            return Layout.additive(p)
        tiling, where = self(layout), self.term.label
        limits.OVERLAP.check(tiling.lattice.overlap, where)
        limits.WINDOWS.check(tiling.lattice.size, where)
        limits.WINDOW_SYSTEMS.check(tiling.lattice.size * tiling.order**2, where)
        return layout

    def _windows(self, j: int, step: int) -> tuple[Axis, int]:
        if self.term.window:
            return self._even(j, self.term.window[j], 1)
        return self.problem.axis(self.term, j), WINDOW_CELLS[step]

    def _even(self, j: int, half_width: float, fewest: int) -> tuple[Axis, int]:
        x = self.problem.x(self.term)[:, j]
        return self.problem.remember(
            ("even", j, half_width, fewest), lambda: even_axis(x, half_width, fewest, self.term)
        )

    def _lines(self, j: int, cells: int) -> BlendedLines:
        axis = self.problem.axis(self.term, j)
        return self.problem.remember(("lines", j, cells), lambda: BlendedLines(axis, cells))
