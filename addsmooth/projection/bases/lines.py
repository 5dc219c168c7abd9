"""Functions of one covariate: a line at each node, and each row's shares of the nodes.

Under a product kernel, (4.1) on the additive space is least squares on the basis [k, k·z] plus
the variance, under each row's shares k, of the nodes' lines at that row. That variance is the
`disagreement` below, and it makes smooth backfitting a single penalised solve.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import CubicSpline

from addsmooth import limits
from addsmooth.projection import loops
from addsmooth.projection.bases.axis import Axis
from addsmooth.projection.bases.basis import Band
from addsmooth.projection.kernels import Kernel
from addsmooth.projection.points import Array, Matrix

BRIDGE = 0.02  # the pull between neighbouring nodes' lines, in observations
FINE_GRID = 7  # nodes per bandwidth of a textbook curve


class Lines(ABC):
    """Coefficients alternate: each node's level, then its slope per `scales` of x."""

    nodes: Array
    scales: Array
    degree = 1  # of the polynomial at each node

    @abstractmethod
    def basis(self, x: Array) -> Matrix: ...

    def readout(self, x: Array) -> Matrix:
        return self.basis(x)

    @property
    def size(self) -> int:
        return (self.degree + 1) * len(self.nodes)

    @cached_property
    def agreeing(self) -> Array:
        """The coefficients of the constant and of the line, on which all nodes agree."""
        if self.degree == 0:
            return np.ones((self.size, 1))
        middle, span = self.nodes[len(self.nodes) // 2], np.ptp(self.nodes)
        both = np.zeros((len(self.nodes), 2, 2))
        both[:, 0, 0], both[:, 0, 1], both[:, 1, 1] = 1, self.nodes - middle, self.scales
        return both.reshape(-1, 2) / [1, span]

    def disagreement(self, gram: Array) -> Array:
        """The penalty that turns least squares into smooth backfitting, for each Gram matrix."""
        moments, index = self._moments(gram), np.arange(self.size).reshape(len(self.nodes), -1)
        penalty = self.bridge(gram) - gram
        penalty[..., index[:, :, None], index[:, None, :]] += moments
        return penalty

    def bridge(self, gram: Array) -> Array:
        """A light pull between neighbouring lines. It spans gaps, and spares a plane."""
        return BRIDGE * self._gaps.T @ self._gaps

    def _moments(self, gram: Array) -> Array:
        """Each node's kernel moments [Σk, Σkz; Σkz, Σkz²]: the seminorm's block-diagonal matrix.

        That matrix equals the Gram matrix on agreeing coefficients, which determines it.
        """
        rows = gram.reshape(*gram.shape[:-2], len(self.nodes), self.degree + 1, self.size)
        moments = rows @ self._own_lines
        return (moments + moments.mT) / 2

    @cached_property
    def _own_lines(self) -> Array:
        """Each node's 1 and z as agreeing coefficients. Local units keep skewed axes precise."""
        both = np.zeros((len(self.nodes), len(self.nodes), 2, 2))
        both[..., 0, 0] = 1
        both[..., 0, 1] = (self.nodes - self.nodes[:, None]) / self.scales[:, None]
        both[..., 1, 1] = self.scales / self.scales[:, None]
        order = self.degree + 1
        return both[..., :order, :order].reshape(len(self.nodes), self.size, order)

    @cached_property
    def _gaps(self) -> Array:
        """The differences between neighbouring lines, at the left nodes and then at the right."""
        if self.degree == 0:
            return np.diff(np.eye(self.size), axis=0)
        cell, spacing = np.arange(len(self.nodes) - 1), np.diff(self.nodes)
        gaps = np.zeros((2, len(cell), self.size))
        gaps[:, cell, 2 * cell], gaps[:, cell, 2 * cell + 2] = 1, -1
        gaps[0, cell, 2 * cell + 3] = spacing / self.scales[1:]
        gaps[1, cell, 2 * cell + 1] = spacing / self.scales[:-1]
        return gaps.reshape(-1, self.size)


@dataclass(frozen=True, eq=False)
class BlendedLines(Lines):
    """Each row shares itself among three nodes, and the fit is the blend of their lines."""

    axis: Axis
    nodes: Array
    scales: Array

    @classmethod
    def on(cls, axis: Axis, cells: int) -> BlendedLines:
        return cls(axis, *axis.nodes(cells))

    @property
    def cells(self) -> int:
        return len(self.nodes) - 1

    def basis(self, x: Array, u: Array | None = None) -> Band:
        """`u` is the axis at x, if the caller has it."""
        x = np.require(x, float, ["C", "W"])
        starts, values = np.empty(len(x), np.int32), np.empty((len(x), loops.BAND))
        u = self.axis(x) if u is None else u
        loops.line_rows(x, u, self.nodes, 1 / self.scales, starts, values)
        return Band(starts, values, self.size)


@dataclass(frozen=True, eq=False)
class GridLines(Lines):
    """The textbook version: a kernel normalised over a fine grid, and the fit read at the nodes."""

    extremes: tuple[float, float]  # of the data
    nodes: Array
    scales: Array
    bandwidth: float
    kernel: Kernel
    degree: int = 1

    @classmethod
    def at(
        cls, x: Array, nodes: Array, bandwidth: float, kernel: Kernel, degree: int = 1
    ) -> GridLines:
        scales = np.full(len(nodes), min(bandwidth, np.ptp(nodes)))
        return cls((x.min(), x.max()), nodes, scales, bandwidth, kernel, degree)

    @classmethod
    def over(
        cls,
        x: Array,
        bandwidth: float,
        kernel: Kernel,
        degree: int = 1,
        nodes_per_h: float = FINE_GRID,
        bounds: tuple[float, float] | None = None,
    ) -> GridLines:
        """Lay 26 or more even nodes over `bounds`, or the data without its far outliers."""
        low, high = bounds or Axis.span(x, 30 * bandwidth)
        reaches = (high - low) / kernel.reach(bandwidth)
        limits.NODES.check(2 * reaches, f"A bandwidth of {bandwidth:g}")
        enough = (cells for cells in (25, 50, 100, 200) if cells >= nodes_per_h * reaches)
        cells = next(enough, max(200, int(2 * reaches)))
        return cls.at(x, np.linspace(low, high, cells + 1), bandwidth, kernel, degree)

    def bridge(self, gram: Array) -> Array:
        """Pull hardly at all, except beside nodes whose own data cannot carry a line."""
        if self.degree == 0:
            return 1e-8 * self._gaps.T @ self._gaps
        (mass, first), (_, second) = self._moments(gram).transpose(1, 2, 0)
        precision = mass - first**2 / np.maximum(second, 1e-300)
        per_h = min(self.kernel.reach(self.bandwidth), np.ptp(self.nodes)) / np.diff(self.nodes)[0]
        weak = precision * per_h < 0.05
        weights = np.tile(np.where(weak[1:] | weak[:-1], 0.1 * per_h**3, 1e-8), 2)
        return self._gaps.T @ (weights[:, None] * self._gaps)

    def shares(self, x: Array) -> Array:
        """K((x - node) / h), normalised to integrate to 1 over the grid by the trapezoid rule."""
        inside = np.clip(x, self.nodes[0], self.nodes[-1])[:, None]
        k = self.kernel.product(inside, self.nodes[:, None], np.array(1 / self.bandwidth))
        k[:, [0, -1]] /= 2
        return k / k.sum(axis=1, keepdims=True)

    def basis(self, x: Array) -> Array:
        k = self.shares(x)
        if self.degree == 0:
            return k
        offsets = (x[:, None] - self.nodes) / self.scales
        return np.stack([k, k * offsets], axis=2).reshape(len(x), self.size)

    def readout(self, x: Array) -> Array:
        """Interpolate between the nodes, and follow the end nodes' lines beyond them."""
        if self.degree == 0:
            return self.levels(x)
        inside, rows = np.clip(x, self.nodes[0], self.nodes[-1]), np.zeros((len(x), self.size))
        rows[:, ::2] = self._interpolation(inside)
        rows[:, 1] = np.minimum(x - inside, 0) / self.scales[0]
        rows[:, -1] = np.maximum(x - inside, 0) / self.scales[-1]
        return rows

    def levels(self, x: Array) -> Array:
        """Interpolate the nodes' levels, hold them out to the `extremes`, then go straight."""
        inside = np.clip(x, self.nodes[0], self.nodes[-1])
        ends = min(self.extremes[0], self.nodes[0]), max(self.extremes[1], self.nodes[-1])
        return self._interpolation(inside + x - np.clip(x, *ends))

    @cached_property
    def _interpolation(self) -> Interpolation:
        return Interpolation(self.nodes)


class Interpolation:
    """A cubic spline through values at nodes, extended by its end tangents.

    Without `values`, a call gives the matrix that interpolates any values.
    """

    def __init__(self, nodes: Array, values: Array | None = None) -> None:
        self.nodes = nodes
        values = np.eye(len(nodes)) if values is None else values
        self.spline = CubicSpline(nodes, values, bc_type="natural")

    def __call__(self, x: Array) -> Array:
        inside = np.clip(x.reshape(-1), self.nodes[0], self.nodes[-1])
        beyond = x.reshape(-1) - inside
        rows, outside = self.spline(inside), beyond != 0
        rows[outside] += beyond[outside, None] * self.spline(inside[outside], 1)
        return rows

    def average(self, x: Array, weights: Array) -> Array:
        """The weighted mean of the spline over x within the nodes, from each piece's power sums."""
        piece = np.searchsorted(self.nodes[1:-1], x)
        offset, count = x - self.nodes[piece], len(self.nodes) - 1
        sums = [np.bincount(piece, weights * offset**power, count) for power in (3, 2, 1, 0)]
        return np.tensordot(sums, self.spline.c) / weights.sum()
