"""Local additive fits (4.2) in overlapping windows on a lattice, blended by the rows' shares."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from addsmooth.projection import loops
from addsmooth.projection.bases.axis import Axis
from addsmooth.projection.bases.groups import Grouped, Members
from addsmooth.projection.bases.lines import BlendedLines
from addsmooth.projection.points import Array, Points


@dataclass(frozen=True, eq=False)
class Lattice:
    """Window centres: for each windowed covariate, its axis and number of cells."""

    axes: Mapping[int, tuple[Axis, int]]

    @property
    def size(self) -> int:
        return math.prod(cells + 1 for _, cells in self.axes.values())

    @property
    def overlap(self) -> int:
        """How many windows hold each row."""
        return math.prod(min(cells + 1, 3) for _, cells in self.axes.values())

    def rows(self, x: Array) -> tuple[Array, Array]:
        """The windows of each row, and their shares of it, which sum to 1."""
        u = np.array([axis(x[:, j]) for j, (axis, _) in self.axes.items()], ndmin=2)
        cells = np.array([cells for _, cells in self.axes.values()], np.int64)
        shape = len(x), self.overlap
        windows, shares = np.empty(shape, np.int32), np.empty(shape)
        loops.lattice_rows(u, cells, windows, shares)
        return windows, shares

    def positions(self) -> dict[int, Array]:
        """Return every window's node along each covariate."""
        shape = [cells + 1 for _, cells in self.axes.values()]
        return dict(zip(self.axes, np.indices(shape).reshape(len(shape), self.size), strict=True))


@dataclass(frozen=True, eq=False)
class Tiled(Grouped):
    """An additive function in every window of a lattice.

    It is a level, a slope in each covariate of `straight` and a curve in each of `curved`.
    Covariates are held at the ends of their axes, so windows never extrapolate.
    """

    term: str
    lattice: Lattice
    straight: Mapping[int, Axis]
    curved: Mapping[int, BlendedLines]

    @property
    def count(self) -> int:
        return self.lattice.size

    @property
    def order(self) -> int:
        return 1 + len(self.straight) + sum(lines.size for lines in self.curved.values())

    @property
    def overlap(self) -> int:  # type: ignore[override]
        return self.lattice.overlap

    def members(self, at: Points, readout: bool = True) -> Members:
        x = at.terms[self.term]
        parts = [np.ones(len(x)), *(_offset(axis, x[:, j]) for j, axis in self.straight.items())]
        for j, lines in self.curved.items():
            parts.append(lines.basis(np.clip(x[:, j], lines.axis.low, lines.axis.high)).toarray())
        columns = np.require(np.column_stack(parts), float, "C")
        return Members(*self.lattice.rows(x), columns, self.count)

    def disagreement(self, grams: Array) -> Array:
        """Each window's penalty of smooth backfitting, from its Gram matrix."""
        penalty, start = np.zeros_like(grams), 1 + len(self.straight)
        for lines in self.curved.values():
            own = slice(start, start := start + lines.size)
            penalty[:, own, own] = lines.disagreement(grams[:, own, own])
        return penalty

    def ridge(self, slope_share: float) -> Array:
        """Each window's pull to zero: its squared level at the centre, and changes across it."""
        shape = self.count, self.order
        level, change = np.zeros(shape), np.ones(shape)
        level[:, 0], change[:, 0], positions = 1, 0, self.lattice.positions()
        for k, (j, axis) in enumerate(self.straight.items(), start=1):
            if j in positions:
                window_axis, cells = self.lattice.axes[j]
                centres, widths = (values[positions[j]] for values in window_axis.nodes(cells))
                level[:, k] = _offset(axis, centres)
                change[:, k] = np.clip(2 * widths / (axis.high - axis.low), 1e-4, 1) ** 2
            change[:, k] *= slope_share
        return level[:, :, None] * level[:, None, :] + change[:, :, None] * np.eye(self.order)


def _offset(axis: Axis, x: Array) -> Array:
    return (np.clip(x, axis.low, axis.high) - axis.inverse(0.5)) * (2 / (axis.high - axis.low))
