"""The local additive estimator as published, (2.4) and (4.2), and its union (2.10) with a plane."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from addsmooth import limits
from addsmooth.projection.kernels import Kernel, shape
from addsmooth.projection.local.pointwise import Designs, Local, Pointwise, widen
from addsmooth.projection.loops import compiled
from addsmooth.projection.points import CHUNK_CELLS, Array, Sample, row_dots, stacked

Widths = Callable[[Array], Array]  # points -> half-widths, in the same shape
NODES_PER_H, AMPLE_NODES = 3, 150  # a box with more nodes in all gets a grid up to twice as coarse


class Boxes(Pointwise):
    """Smooth backfitting in a box around each point, read at that point.

    The box is cut to the range of the data, the kernel is normalised over it, and the point itself
    is a node of each axis's grid.
    """

    def __init__(
        self, sample: Sample, term: str, widths: Sequence[Widths], kernel: Kernel, tolerated: float
    ) -> None:
        super().__init__(sample, term)
        (self.window, self.bandwidth), self.kernel, self.tolerated = widths, kernel, tolerated

    @property
    def work(self) -> int:
        return self.size * (self.x.shape[1] + 1)

    def plane_weights(self, at: Array, direction: Array) -> tuple[Array, Array]:
        planes, widened = self.planes(at)
        return np.einsum("ka,kai->ki", direction, planes), widened

    def planes(self, at: Array) -> tuple[Array, Array]:
        """The (points, 1 + covariates, rows) weights of the level and the slopes."""
        window, bandwidth = self.window(at), self.bandwidth(at)

        def attempt(which: Array, factors: Array) -> tuple[Array, Array]:
            points, widths = at[which], factors[:, None] * window[which]
            planes = self._solve(points, widths, factors[:, None] * bandwidth[which])
            level, spans = planes[:, 0], np.minimum(widths, self.high - self.low)
            # Where the design is singular, the ridge keeps the weights from reproducing a plane.
            drift = (level @ (self.x - self.low) - (points - self.low)) / spans
            exact = (np.abs(level.sum(axis=1) - 1) < 1e-6) & (np.abs(drift).max(axis=1) < 1e-6)
            slopes = planes[:, 1:].reshape(len(points), -1) @ (self.x - self.low).T.ravel()
            exact &= np.abs(slopes - at.shape[1]) < 1e-4
            return planes, np.where(exact, row_dots(level, level), np.inf)

        return widen(attempt, len(at), self.tolerated)

    def inside(self, at: Array, window: Array) -> Array:
        """Which rows lie in each point's box."""
        inside = np.ones((len(at), self.size), bool)
        for j in range(at.shape[1]):
            inside &= np.abs(self.x[:, j] - at[:, [j]]) <= window[:, [j]] * (1 + 1e-6)
        return inside

    def _solve(self, at: Array, window: Array, bandwidth: Array) -> Array:
        sides = np.minimum(window, np.array([at - self.low, self.high - at]))
        inside = self.inside(at, window)
        # A box around a far outlier is mostly empty, and its grid need be no finer than this.
        bandwidth = np.maximum(bandwidth, sides.sum(axis=0) / limits.BOX_BANDWIDTHS.most)
        spacing = self.kernel.reach(bandwidth) / NODES_PER_H
        spacing *= np.clip((sides / spacing).sum(axis=(0, 2)) / AMPLE_NODES, 1, 2)[:, None]
        spacing = np.minimum(spacing, sides.sum(axis=0) / 4)
        cells = np.ceil(sides / spacing - 1e-6).astype(np.int64)
        size = 2 * at.shape[1] * (int(cells.sum(axis=0).max(initial=1)) + 1)
        step = max(CHUNK_CELLS // 4 // (size * size), 1)
        planes = np.zeros((len(at), at.shape[1] + 1, self.size))
        for start in range(0, len(at), step):
            k = slice(start, start + step)
            self._backfit(at[k], inside[k], sides[:, k], cells[:, k], bandwidth[k], planes[k])
        return planes

    def _backfit(
        self, at: Array, inside: Array, sides: Array, cells: Array, bandwidth: Array, out: Array
    ) -> None:
        (m, p), count = at.shape, int(cells.sum(axis=0).max()) + 1

        # Nodes as offsets from the point, with trapezoid weights; spare nodes get no weight.
        steps = np.minimum(np.arange(count) - cells[0, :, :, None], cells[1, :, :, None])
        spacing = (sides / np.maximum(cells, 1))[..., None]
        nodes = steps * np.where(steps < 0, spacing[0], spacing[1])
        gaps = np.diff(nodes, prepend=nodes[..., :1], append=nodes[..., -1:])
        scale = np.minimum(bandwidth, sides.sum(axis=0))
        mass, size = gaps[..., 1:] + gaps[..., :-1], 2 * p * count
        w = inside * self.sample.weights
        x, axes = np.ascontiguousarray(self.x), (nodes, mass, 1 / bandwidth, 1 / scale)
        boxes = x, w, at, tuple(map(np.ascontiguousarray, axes)), self.kernel.code
        normal, own = np.zeros((m, p, 2 * count, p, 2 * count)), np.zeros((m, p, count, 2, 2))
        _box_moments(*boxes, normal, own)

        normal += normal.transpose(0, 3, 4, 1, 2)
        index, total = np.arange(2 * count).reshape(count, 2), w.sum(axis=1)[:, None, None] + 1e-300
        read = np.zeros((m, p, count, 2, p + 1))
        for j in range(p):
            means = own[:, j, :, 0].reshape(m, -1, 1)
            block = normal[:, j, :, j]
            block[:] = means * means.mT / total if j else 0  # centres all components but the first
            block[:, index[:, :, None], index[:, None, :]] += own[:, j] + 1e-10 * np.eye(2)
            read[np.arange(m), j, cells[0, :, j], 0, 0] = 1
            read[np.arange(m), j, cells[0, :, j], 1, j + 1] = 1 / scale[:, j]
        gains = np.linalg.solve(normal.reshape(m, size, size), read.reshape(m, size, p + 1))
        gains = np.ascontiguousarray(gains.mT).reshape(m, p + 1, p, 2 * count)
        _box_weights(*boxes, gains, out)


@compiled
def _band(x: float, axes: Any, b: int, j: int, code: int, out: Array) -> tuple[int, int]:
    """Write a row's columns [k, k·z] on axis j of box b, and return the range that they fill."""
    nodes, mass, rate, unit = axes[0][b, j], axes[1][b, j], axes[2][b, j], axes[3][b, j]
    reach = np.inf if shape(1.5, code) > 0 else 1 / rate
    first = last = 0
    for node in nodes:
        first += node <= x - reach
        last += node < x + reach
    total = 0.0
    for g in range(first, last):
        out[2 * g] = mass[g] * shape((x - nodes[g]) * rate, code)
        total += out[2 * g]
    for g in range(first, last if total > 0 else first):
        out[2 * g] *= 1 / total
        out[2 * g + 1] = out[2 * g] * (x - nodes[g]) * unit
    return 2 * first, 2 * (last if total > 0 else first)


@compiled
def _box_moments(
    x: Array, w: Array, at: Array, axes: Any, code: int, cross: Array, own: Array
) -> None:
    """Sum each box's moments: `cross` of each axis with the earlier ones, and its nodes' `own`."""
    p, nodes, units = x.shape[1], axes[0], axes[3]
    bands, ends = np.zeros((p, cross.shape[2])), np.zeros((p, 2), np.uint64)
    for b in range(len(at)):
        for i in np.flatnonzero(w[b]):
            for j in range(p):
                offset, band = x[i, j] - at[b, j], bands[j]
                first, last = _band(offset, axes, b, j, code, band)
                ends[j, 0], ends[j, 1] = first, last
                for g in range(first // 2, last // 2):
                    slope = w[b, i] * band[2 * g + 1]
                    own[b, j, g, 0, 0] += w[b, i] * band[2 * g]
                    own[b, j, g, 0, 1] += slope
                    own[b, j, g, 1, 0] += slope
                    own[b, j, g, 1, 1] += slope * (offset - nodes[b, j, g]) * units[b, j]
                for k in range(j):
                    for a in range(ends[j, 0], ends[j, 1]):
                        value = w[b, i] * band[a]
                        for c in range(ends[k, 0], ends[k, 1]):
                            cross[b, j, a, k, c] += value * bands[k, c]


@compiled
def _box_weights(
    x: Array, w: Array, at: Array, axes: Any, code: int, gains: Array, out: Array
) -> None:
    """Each row's weight in each box's level and slopes, from the `gains` of the columns."""
    band = np.zeros(gains.shape[3])
    for b in range(len(at)):
        for i in np.flatnonzero(w[b]):
            for j in range(x.shape[1]):
                first, last = _band(x[i, j] - at[b, j], axes, b, j, code, band)
                for a in range(gains.shape[1]):
                    total = 0.0
                    for c in range(np.uint64(first), np.uint64(last)):
                        total += band[c] * gains[b, a, j, c]
                    out[b, a, i] += w[b, i] * total


class Connected(Pointwise):
    """Equation (2.10): the local plane, penalised by λη(x) for its distance to the pilot's."""

    def __init__(self, local: Local, pilot: Boxes, penalty: Callable[[Array], Array]) -> None:
        super().__init__(local.sample, local.term)
        self.local, self.pilot, self.penalty = local, pilot, penalty

    @property
    def work(self) -> int:
        return self.pilot.work

    def plane_weights(self, at: Array, direction: Array) -> tuple[Array, Array]:
        kernel, gains, shares = self._gains(at)
        own = np.einsum("ka,kab->kb", direction, gains)
        weights, widened = self.pilot.plane_weights(at, np.einsum("ka,kab->kb", direction, shares))
        return weights + self.local.designs.weights(kernel, at, own), widened

    def last_share(self, at: Array) -> Array:
        """The first entry of W2 in (2.11)."""
        return stacked(lambda k: self._gains(self.nearest(at[k]))[2][:, 0, 0], len(at), self.work)

    def _gains(self, at: Array) -> tuple[Array, Array, Array]:
        kernel = self.local.density * self.local.kernels(at)
        pull = self.penalty(at)[:, None, None] * window_moments(self.pilot, at)
        gains = connect(self.local.designs.moments(kernel, at)[0], pull)
        return kernel, gains, gains @ pull


def connect(moments: Array, pull: Array) -> Array:
    """The inverse in (2.10)."""
    total = moments + pull
    scale = np.sqrt(np.abs(np.einsum("kaa->ka", total)))
    outer = scale[:, :, None] * scale[:, None, :]
    return np.linalg.inv(total / outer + 1e-15 * np.eye(total.shape[1])) / outer


def window_moments(pilot: Boxes, at: Array) -> Array:
    """Ũ'W_uŨ / n_x of (2.10), with slopes in data units.

    Where that sum is singular, as it is for large p, it gives way to its limit: the same moments
    as if the covariates were independent within the window.
    """
    window, bandwidth = pilot.window(at), pilot.bandwidth(at)
    inside = pilot.inside(at, window) * pilot.sample.weights
    inside /= inside.sum(axis=1, keepdims=True) + 1e-300
    height = np.prod(pilot.kernel.height * pilot.scaled(window) / pilot.scaled(bandwidth), axis=1)
    designs = Designs(pilot.x)
    moments, sizes = designs.moments(inside * pilot.kernel.product(at, pilot.x, 1 / bandwidth), at)
    empty = np.flatnonzero(~designs.inverses(moments, sizes)[1])

    mass, means, variances = np.ones(len(empty)), *np.zeros((2, len(empty), at.shape[1] + 1))
    means[:, 0] = 1
    for j in range(at.shape[1]):
        centres, rates = at[empty][:, [j]], 1 / bandwidth[empty][:, [j]]
        k = inside[empty] * pilot.kernel.product(centres, pilot.x[:, [j]], rates)
        offsets = pilot.x[:, j] - centres
        total = k.sum(axis=1) + 1e-12
        mass, means[:, j + 1] = mass * total, row_dots(k, offsets) / total
        variances[:, j + 1] = row_dots(k, (offsets - means[:, [j + 1]]) ** 2) / total
    spans = np.minimum(bandwidth[empty], pilot.high - pilot.low)
    variances[:, 1:] = np.maximum(variances[:, 1:], 1e-4 * spans**2)
    limit = means[:, :, None] * means[:, None, :] + variances[:, :, None] * np.eye(at.shape[1] + 1)
    moments[empty] = np.maximum(mass, 1e-12)[:, None, None] * limit
    return height[:, None, None] * moments
