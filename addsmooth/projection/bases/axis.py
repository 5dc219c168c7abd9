"""One covariate, with distance along it measured on [0, 1]."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.interpolate import PchipInterpolator

from addsmooth.projection import loops
from addsmooth.projection.points import Array

REACH = 1.5  # the half-width of the spline kernel, in node spacings
RANK_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class Axis:
    """A smooth increasing map from x to u in [0, 1], constant outside [low, high].

    The `fences` are as far as its rows let any curve's end tangents be followed.
    """

    knots: Array
    levels: Array
    slopes: Array
    low: float
    high: float
    fences: tuple[float, float] = (-np.inf, np.inf)
    outliers: bool = False  # whether some rows lie far beyond it

    @classmethod
    def straight(cls, low: float, high: float) -> Axis:
        slopes = np.full(2, 1 / (high - low))
        return cls(np.array([low, high]), np.array([0.0, 1]), slopes, low, high)

    @classmethod
    def ranked(cls, x: Array, rank_share: float = RANK_SHARE) -> Axis:
        """Follow mostly the ranks and partly x, so that skewed data leave no stretch empty."""
        ranks = np.linspace(0, 1, 9)
        knots, tie = np.unique(_quantiles(_bulk(np.sort(x)), ranks), return_inverse=True)
        rank = np.bincount(tie, ranks) / np.bincount(tie)
        levels = rank_share * _unit(rank) + (1 - rank_share) * _unit(knots)
        return cls(knots, levels, PchipInterpolator(knots, levels)(knots, 1), knots[0], knots[-1])

    @classmethod
    def even(cls, x: Array, half_width: float, fewest: int) -> tuple[Axis, int]:
        """An unwarped axis, and the number of cells that gives its kernels this half-width."""
        low, high = cls.span(x, 30 * half_width)
        spacing = min(half_width / REACH, 1e3 * (high - low))
        cells = max(int(np.ceil((high - low) / spacing - 1e-6)), fewest)
        ends = (low + high) / 2 + np.array([-0.5, 0.5]) * cells * spacing
        return replace(cls.straight(*ends), low=low, high=high), cells

    @staticmethod
    def span(x: Array, margin: float = 0.0) -> tuple[float, float]:
        """The range of x, without outliers that lie more than `margin` beyond its bulk."""
        low, high = _bulk(np.sort(x))[[0, -1]]
        near = x[(x >= low - margin) & (x <= high + margin)]
        return float(near.min()), float(near.max())

    def __call__(self, x: Array) -> Array:
        return self._warp(x, self.low, self.high)

    def shapes(self, x: Array, count: int) -> Array:
        """Return orthonormal polynomials in u up to a degree, or 0 where ties leave no more."""
        q, r = np.linalg.qr(np.polynomial.legendre.legvander(2 * self(x) - 1, count))
        return np.asarray(q * (np.abs(np.diag(r)) > 1e-7 * abs(r[0, 0])))[:, 1:] * np.sqrt(len(x))

    def inverse(self, u: Array | float) -> Array:
        return np.asarray(np.interp(u, *self._table))

    def nodes(self, cells: int) -> tuple[Array, Array]:
        """Return nodes that are even in u, and their kernels' half-widths, both in x."""
        u, reach = np.linspace(0, 1, cells + 1), REACH / cells
        return self.inverse(u), (self.inverse(u + reach) - self.inverse(u - reach)) / 2

    def half_width(self, cells: float) -> float:
        """The kernel's median half-width in x."""
        steps = np.diff(self.inverse(np.linspace(0, 1, 17)))
        return float(16 * np.median(steps) * REACH / cells) if cells else np.inf

    def _warp(self, x: Array, low: float, high: float) -> Array:
        u = np.empty(len(x))
        loops.warp(np.require(x, float, ["C", "W"]), self.knots, self._cubics, low, high, u)
        return u

    @cached_property
    def _cubics(self) -> Array:
        """Hermite's cubic between each two knots, the highest power first."""
        gaps, left, right = np.diff(self.knots), self.slopes[:-1], self.slopes[1:]
        secants = np.diff(self.levels) / gaps
        third = (left + right - 2 * secants) / gaps
        square = (secants - left) / gaps - third
        return np.column_stack([third / gaps, square, left, self.levels[:-1]])

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        x = np.unique(np.linspace(self.knots[:-1], self.knots[1:], 65))
        return self._warp(x, -np.inf, np.inf), x


def _bulk(ordered: Array) -> Array:
    """Drop the far outliers of sorted values, as they must not set the scale."""
    low, high = _quantiles(ordered, np.array([1 / 8, 7 / 8]))
    middle, reach = (low + high) / 2, 3.5 * (1 + 1e-6) * (high - low)
    start, stop = np.searchsorted(ordered, [middle - reach, middle + reach])
    bulk = ordered[start:stop]
    return bulk if len(bulk) and bulk[-1] > bulk[0] else ordered


def _quantiles(ordered: Array, ranks: Array) -> Array:
    position = ranks * (len(ordered) - 1)
    below, above = ordered[np.floor(position).astype(int)], ordered[np.ceil(position).astype(int)]
    return below + position % 1 * (above - below)


def _unit(values: Array) -> Array:
    return (values - values[0]) / (values[-1] - values[0])
