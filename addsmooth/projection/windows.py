"""Local additive fits (4.2) in overlapping windows on a lattice, blended by the rows' shares."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from addsmooth.projection import loops
from addsmooth.projection.axis import Axis
from addsmooth.projection.columns import Columns
from addsmooth.projection.lines import BlendedLines
from addsmooth.projection.points import (
    CHUNK_CELLS,
    Array,
    Matrix,
    Points,
    Sample,
    dense,
    row_dots,
    scale_rows,
    stacked,
    summed,
)
from addsmooth.projection.pooling import Pool
from addsmooth.projection.smoother import Absorbed, Posterior

SLOPE_RIDGE = 0.5  # relative to the ridge on the level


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

    def blend(self, values: Array, x: Array) -> Array:
        """A smooth function of x from its (windows, q) values at the centres."""
        return Rows(*self.rows(x), np.ones((len(x), 1)), self.size).spread(values[:, None])

    def positions(self) -> dict[int, Array]:
        """For each covariate, the node of every window."""
        shape = [cells + 1 for _, cells in self.axes.values()]
        return dict(zip(self.axes, np.indices(shape).reshape(len(shape), self.size), strict=True))


@dataclass(frozen=True, eq=False)
class Rows:
    """Points in a lattice: the sparse matrix of shares times local basis, never written out."""

    windows: Array
    shares: Array
    basis: Array
    count: int

    def take(self, part: slice) -> Rows:
        return Rows(self.windows[part], self.shares[part], self.basis[part], self.count)

    def collect(self, v: Array) -> Array:
        """The (windows, basis, q) sums Σ_i share · basis_i ⊗ v_i."""
        out = np.zeros((self.count, self.basis.shape[1], v.shape[1]))
        flat, v = out.reshape(self.count, -1), np.require(v, float, ["C", "W"])
        loops.collect(self.windows, self.shares, self.basis, v, np.empty(flat.shape[1]), flat)
        return out

    def spread(self, coefficients: Array, power: int = 1) -> Array:
        """The blend Σ share · basis_i @ coefficients[window] at each row."""
        out = np.zeros((len(self.basis), coefficients.shape[2]))
        flat = np.require(coefficients.reshape(self.count, -1), float, ["C", "W"])
        shares = self.shares if power == 1 else self.shares**power
        loops.spread(self.windows, shares, self.basis, flat, np.empty(flat.shape[1]), out)
        return out


@dataclass(frozen=True, eq=False)
class Tiling:
    """Windows of one size, and the additive functions allowed in each.

    A window's function is a level, a slope in each covariate of `straight` and a curve in each of
    `curved`. A ridge of `shrink` observations pulls it to zero, that is, to the global fit.
    Covariates are held at the ends of their axes, so windows never extrapolate.
    """

    lattice: Lattice
    straight: Mapping[int, Axis]
    curved: Mapping[int, BlendedLines]
    shrink: float

    @property
    def order(self) -> int:
        return 1 + len(self.straight) + sum(lines.size for lines in self.curved.values())

    def rows(self, x: Array, share: Array | None = None) -> Rows:
        windows, shares = self.lattice.rows(x)
        if share is not None:
            shares *= share[:, None]
        parts = [np.ones(len(x)), *(_offset(axis, x[:, j]) for j, axis in self.straight.items())]
        for j, lines in self.curved.items():
            parts.append(lines.basis(np.clip(x[:, j], lines.axis.low, lines.axis.high)).toarray())
        return Rows(
            windows, shares, np.require(np.column_stack(parts), float, "C"), self.lattice.size
        )

    def invert(self, grams: Array, mean_share: float = 1.0) -> Array:
        """Each window's inverse normal matrix, from its Gram matrix."""
        normal = grams + self.shrink * mean_share * self._ridge()
        start = 1 + len(self.straight)
        for lines in self.curved.values():
            own = slice(start, start := start + lines.size)
            normal[:, own, own] += lines.disagreement(grams[:, own, own])
        return np.linalg.inv(normal)

    def _ridge(self) -> Array:
        """The squared level at the window's centre, plus the squared changes across the window."""
        shape = self.lattice.size, self.order
        level, change = np.zeros(shape), np.ones(shape)
        level[:, 0], change[:, 0], positions = 1, 0, self.lattice.positions()
        for k, (j, axis) in enumerate(self.straight.items(), start=1):
            if j in positions:
                window_axis, cells = self.lattice.axes[j]
                centres, widths = (values[positions[j]] for values in window_axis.nodes(cells))
                level[:, k] = _offset(axis, centres)
                change[:, k] = np.clip(2 * widths / (axis.high - axis.low), 1e-4, 1) ** 2
            change[:, k] *= SLOPE_RIDGE
        return level[:, :, None] * level[:, None, :] + change[:, :, None] * np.eye(self.order)


def _offset(axis: Axis, x: Array) -> Array:
    return (np.clip(x, axis.low, axis.high) - axis.inverse(0.5)) * (2 / (axis.high - axis.low))


class Windows(Posterior):
    """The blend of all windows' fits. With no tilings it is the zero smoother.

    Several tilings share each row by `gate(x)`, a (rows, tilings) array whose rows sum to at most
    1; the rest of a row is left to the global fit. With a `pool`, moments are taken at the
    centroids of its cells, so that their cost does not grow with the rows.
    """

    def __init__(
        self,
        sample: Sample,
        term: str = "",
        tilings: Sequence[Tiling] = (),
        gate: Callable[[Array], Array] | None = None,
        pool: Pool | None = None,
    ) -> None:
        self.sample, self.term = sample, term
        self.tilings, self.gate, self.pool = tilings, gate, pool
        ends = np.cumsum([0, *(tiling.lattice.size * tiling.order for tiling in tilings)])
        self.size, self._splits = int(ends[-1]), ends[1:-1]
        self._width = sum(tiling.lattice.overlap + tiling.order for tiling in tilings)
        self._table = pool.table if pool else sample
        self.inverses: list[Array] = []
        if tilings:
            self._accumulate()

    def solve(self, y: Matrix) -> Array:
        if not self.tilings:
            return np.zeros((0, y.shape[1]))
        totals = self.pool.totals(y) if self.pool else scale_rows(self.sample.weights, y)
        return self._divide(self.read_transposed(totals, self._table.points))

    def solve_transposed(self, rows: Array) -> Array:
        values = self.read(self._divide(rows), self._table.points)
        return self.sample.weights[:, None] * (values[self.pool.cell] if self.pool else values)

    def read(self, coefficients: Array, at: Points) -> Array:
        if not self.tilings or self.term not in at.terms:
            return np.zeros((len(at), coefficients.shape[1]))
        parts = self._split(coefficients)
        return self._over(at, coefficients.shape[1], lambda k, rows: rows.spread(parts[k]))

    def read_transposed(self, v: Matrix, at: Points) -> Array:
        if not self.tilings or self.term not in at.terms:
            return np.zeros((self.size, v.shape[1]))
        return self._collect(at, lambda part: dense(v[part]), v.shape[1])

    def variance(self, at: Points) -> Array:
        if not self.tilings or self.term not in at.terms:
            return np.zeros(len(at))
        return self._over(at, 1, lambda k, r: row_dots(r.spread(self.inverses[k], 2), r.basis))

    def covariance(self, rows: Array) -> Array:
        return rows.T @ self._divide(rows)

    @property
    def seen(self) -> Points:
        """The training rows as the moments saw them."""
        return self._table.points.take(self.pool.cell) if self.pool else self.sample.points

    @cached_property
    def leverage(self) -> Array:
        return self.sample.weights * self.variance(self.seen)

    @cached_property
    def traces(self) -> dict[str, float]:
        if not self.tilings:
            return {}
        return {self.term: float(self._table.weights @ self.variance(self._table.points))}

    def absorb(self, columns: Columns) -> Absorbed:
        if not self.tilings:
            return Absorbed(np.zeros((0, columns.size)), np.zeros((0, columns.size)))
        if self.pool:
            cross = self.read_transposed(self.pool.column_totals(columns), self._table.points)
        else:
            w, points = self.sample.weights, self.sample.points
            cross = self._collect(
                points, lambda part: w[part, None] * columns.matrix(points.take(part)), columns.size
            )
        return Absorbed(self._divide(cross), cross)

    def energy(self, coefficients: Array) -> Array:
        """F'WF, where F holds the fits with these coefficients at the training rows."""
        if not self.tilings:
            return np.zeros((coefficients.shape[1],) * 2)

        def chunk(part: slice) -> Array:
            fits = self.read(coefficients, self._table.points.take(part))
            return fits.T @ (self._table.weights[part, None] * fits)

        return summed(chunk, len(self._table), self._width + coefficients.shape[1])

    def _accumulate(self) -> None:
        w = self._table.weights

        def chunk(part: slice) -> Array:
            grams = [
                rows.collect(w[part, None] * rows.basis)
                for rows in self._rows(self._table.points, part)
            ]
            return np.concatenate([gram.ravel() for gram in grams])

        total, start = summed(chunk, len(w), self._width), 0
        for tiling in self.tilings:
            shape = (tiling.lattice.size, tiling.order, tiling.order)
            grams = total[start : (start := start + math.prod(shape))].reshape(shape)
            self.inverses.append(tiling.invert(grams, max(grams[:, 0, 0].sum() / w.sum(), 1e-3)))

    def _rows(self, at: Points, part: slice) -> list[Rows]:
        """Those of the training table are kept, if they are small enough."""
        x = at.terms[self.term]
        if x is not self._table.points.terms[self.term] or len(x) * self._width > 4 * CHUNK_CELLS:
            return self._place(x[part])
        return [rows.take(part) for rows in self._training_rows]

    @cached_property
    def _training_rows(self) -> list[Rows]:
        return self._place(self._table.points.terms[self.term])

    def _place(self, x: Array) -> list[Rows]:
        shares = self.gate(x).T if self.gate else [None] * len(self.tilings)
        return [tiling.rows(x, share) for tiling, share in zip(self.tilings, shares, strict=True)]

    def _over(self, at: Points, q: int, work: Callable[[int, Rows], Array]) -> Array:
        """The sum over tilings of a value at each point."""

        def chunk(part: slice) -> Array:
            each = enumerate(self._rows(at, part))
            return np.asarray(sum(work(k, rows) for k, rows in each))

        return stacked(chunk, len(at), self._width + q)

    def _collect(self, at: Points, values: Callable[[slice], Array], q: int) -> Array:
        def chunk(part: slice) -> Array:
            v = values(part)
            each = self._rows(at, part)
            return np.vstack([rows.collect(v).reshape(-1, q) for rows in each])

        return summed(chunk, len(at), self._width + q // 4)

    def _split(self, coefficients: Array) -> list[Array]:
        parts = zip(self.tilings, np.split(coefficients, self._splits), strict=False)
        return [part.reshape(tiling.lattice.size, tiling.order, -1) for tiling, part in parts]

    def _divide(self, sums: Array) -> Array:
        parts = zip(self.inverses, self._split(sums), strict=True)
        solved = [(inverse @ part).reshape(-1, sums.shape[1]) for inverse, part in parts]
        return np.vstack(solved) if solved else sums
