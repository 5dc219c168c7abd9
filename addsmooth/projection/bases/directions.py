"""What one covariate offers to curves, products and windows: a position, and directions.

Directions are functions of the covariate of unit size, from the smoothest to the roughest. Each
has a frequency, about the number of half-waves that it makes over the covariate's range.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import linalg

from addsmooth.projection.bases.axis import Axis
from addsmooth.projection.bases.components import band_of, column_of
from addsmooth.projection.bases.lines import BlendedLines
from addsmooth.projection.points import Array, Points

TABLE_CELLS = 512  # twice as many as the finest curve has
QUADRATURE = 6  # points to a cell, in integrals over an axis


class Directions(ABC):
    term: str
    covariate: int

    @property
    @abstractmethod
    def frequencies(self) -> Array: ...

    @abstractmethod
    def values(self, x: Array, count: int) -> Array:
        """The first directions at x. They stay bounded outside the data."""

    @abstractmethod
    def position(self, x: Array) -> Array:
        """Where x lies, from 0 to 1."""

    @abstractmethod
    def locate(self, u: Array) -> Array:
        """The inverse of `position`."""

    def offsets(self, u: Array, centre: Array | float, width: float) -> Array:
        """Return the distances from a window's centre, in its half-widths."""
        return (u - centre) / width

    def centres(self, width: float) -> Array:
        """Where windows of a half-width are tried."""
        return np.linspace(0, 1, int(np.ceil(4 / width)) + 1)

    @property
    def size(self) -> int:
        return len(self.frequencies)

    @property
    def fewest_bins(self) -> int:
        return 1

    def at_middles(self, bins: int, count: int) -> Array:
        """The first directions in the middle of equal bins of the position."""
        if (bins, count) not in self._tables:
            x = self.locate((np.arange(bins) + 0.5) / bins)
            self._tables[bins, count] = self.values(x, min(count, self.size))
        return self._tables[bins, count]

    @cached_property
    def _tables(self) -> dict[tuple[int, int], Array]:
        return {}

    @property
    def geometry(self) -> Hashable:
        """A key that is equal for covariates along which windows lie alike."""
        return type(self), self.fewest_bins

    def values_at(self, at: Points, count: int) -> Array:
        """Return at least so many directions. A few more are made, as blocks share them."""
        known = at.remember((self, "values"), list[Array])
        if not known or known[0].shape[1] < count:
            known[:] = [self._values_at(at, min(-(-count // 4) * 4, self.size))]
        return known[0]

    def _values_at(self, at: Points, count: int) -> Array:
        return self.values(column_of(at, self.term, self.covariate), count)

    def position_at(self, at: Points) -> Array:
        return at.remember(self, lambda: self.position(column_of(at, self.term, self.covariate)))

    @property
    def nodes(self) -> Array:
        """The values at which a table gives functions of the covariate."""
        return self.locate(np.linspace(0, 1, TABLE_CELLS + 1))

    def looked_up(self, table: Array, at: Points) -> Array:
        """Interpolate in a table that has a row for each of the `nodes`."""
        place = self.position_at(at) * TABLE_CELLS
        below = np.clip(place.astype(np.intp), 0, TABLE_CELLS - 1)
        return np.asarray(table[below] + (place - below)[:, None] * np.diff(table, axis=0)[below])


@dataclass(frozen=True, eq=False)
class Bends(Directions):
    """A line, and then the directions of a smooth backfitting curve (4.1) on an axis.

    They are orthonormal over the axis and not over the rows, so that they stay bounded in gaps.
    """

    term: str
    covariate: int
    lines: BlendedLines
    directions: Array

    @classmethod
    def on(cls, term: str, covariate: int, axis: Axis, cells: int) -> Bends:
        lines = BlendedLines.on(axis, cells)
        unwarped = len(axis.knots) == 2
        return cls(term, covariate, lines, _unwarped(cells) if unwarped else _directions(lines))

    @cached_property
    def frequencies(self) -> Array:
        return np.r_[0, np.arange(1.5, self.directions.shape[1])]

    def values(self, x: Array, count: int) -> Array:
        axis = self.lines.axis
        return self.lines.basis(np.clip(x, axis.low, axis.high)) @ self.directions[:, :count]

    def _values_at(self, at: Points, count: int) -> Array:
        x, axis = column_of(at, self.term, self.covariate), self.lines.axis
        if len(x) and axis.low <= x.min() and x.max() <= axis.high:  # the curve's own band serves
            return band_of(self.lines, at, self.term, self.covariate) @ self.directions[:, :count]
        return self.values(x, count)

    def position(self, x: Array) -> Array:
        return self.lines.axis(x)

    def locate(self, u: Array) -> Array:
        return self.lines.axis.inverse(u)

    def position_at(self, at: Points) -> Array:
        x, axis = column_of(at, self.term, self.covariate), self.lines.axis
        return at.remember((self.term, self.covariate, axis), lambda: axis(x))


@dataclass(frozen=True, eq=False)
class Waves(Directions):
    """Cosines and sines of a cyclic covariate. Around a cycle, these make any penalty diagonal."""

    term: str
    covariate: int
    period: float
    harmonics: int

    @cached_property
    def frequencies(self) -> Array:
        return np.repeat(2.0 * np.arange(1, self.harmonics + 1) - 1, 2)

    def values(self, x: Array, count: int) -> Array:
        turn = np.exp(2j * np.pi * self.position(x))
        powers = np.cumprod(np.repeat(turn[:, None], (count + 1) // 2, axis=1), axis=1)
        return np.sqrt(2) * powers.view(float)[:, :count]

    def position(self, x: Array) -> Array:
        return np.asarray(x / self.period % 1)

    def locate(self, u: Array) -> Array:
        return u * self.period

    def offsets(self, u: Array, centre: Array | float, width: float) -> Array:
        return ((u - centre + 0.5) % 1 - 0.5) / min(width, 0.5)


@dataclass(frozen=True, eq=False)
class Contrasts(Directions):
    """Orthogonal contrasts between a factor's levels, all equally smooth. A window is one level.

    `ranks` gives each level its place along the position.
    """

    term: str
    covariate: int
    ranks: Array

    @property
    def levels(self) -> int:
        return len(self.ranks)

    @cached_property
    def frequencies(self) -> Array:
        return np.zeros(self.levels - 1)

    @cached_property
    def _table(self) -> Array:
        table = linalg.helmert(self.levels).T * np.sqrt(self.levels / (self.levels - 1))
        return np.asarray(table[self.ranks])

    @property
    def fewest_bins(self) -> int:
        return self.levels

    def values(self, x: Array, count: int) -> Array:
        return np.ascontiguousarray(self._table[:, :count])[x.astype(np.intp)]

    def position(self, x: Array) -> Array:
        return np.asarray((self.ranks[x.astype(np.intp)] + 0.5) / self.levels)

    def locate(self, u: Array) -> Array:
        return np.argsort(self.ranks)[np.minimum(u * self.levels, self.levels - 1).astype(int)]

    def offsets(self, u: Array, centre: Array | float, width: float) -> Array:
        return 1.0 * (np.floor(u * self.levels) != np.floor(centre * self.levels))

    def centres(self, width: float) -> Array:
        return (np.arange(self.levels) + 0.5) / self.levels

    @property
    def nodes(self) -> Array:
        return np.arange(self.levels, dtype=float)

    def looked_up(self, table: Array, at: Points) -> Array:
        return np.asarray(table[column_of(at, self.term, self.covariate).astype(np.intp)])


@dataclass(frozen=True, eq=False)
class Dummies(Contrasts):
    """A column for each level, the commonest first. `shares` are theirs of the rows, in that order.

    A rare level counts as a rough direction, so that a fit takes it in only where it can matter.
    """

    shares: Array

    @cached_property
    def frequencies(self) -> Array:
        return np.sqrt(1 / self.shares - 1)

    def values(self, x: Array, count: int) -> Array:
        members = self.ranks[x.astype(np.intp), None] == np.arange(count)
        return np.asarray(members / np.sqrt(self.shares[:count]))


def _directions(lines: BlendedLines) -> Array:
    """The eigenvectors of the curve's hat matrix under rows that are even along the axis."""
    count = QUADRATURE * lines.cells
    x = lines.axis.inverse((np.arange(count) + 0.5) / count)
    basis, standard = lines.basis(x).toarray(), (x - x.mean()) / x.std()
    line = np.column_stack([lines.nodes - x.mean(), lines.scales]).ravel() / x.std()
    gram, free = basis.T @ basis, np.array([basis.sum(axis=0), standard @ basis])
    normal = gram + lines.disagreement(gram) - lines.bridge(gram)
    normal += np.diag(1e-10 * np.diag(normal))
    kept, vectors = linalg.eigh(gram - free.T @ free / count, normal, check_finite=False)
    bends = (vectors / np.sqrt(np.maximum(kept, 1e-12) / count))[:, ::-1][:, : lines.cells]
    return np.column_stack([line, bends * np.where(basis[0] @ bends < 0, -1, 1)])


@cache
def _unwarped(cells: int) -> Array:
    """Without a warp, the directions depend on neither the origin nor the unit."""
    return _directions(BlendedLines.on(Axis.straight(0.0, 1.0), cells))
