"""The two blocks that reach beyond additivity: products of directions, and windows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addsmooth.projection import loops
from addsmooth.projection.bases import Band, Basis, By, times
from addsmooth.projection.directions import Directions
from addsmooth.projection.points import Array, Points

TAPER_SDS = 4.2  # a half-width in sds of the squared taper, under which the cubics are orthonormal


@dataclass(frozen=True, eq=False)
class Product(Basis):
    """A full-dimensional fit less its additive part. Row c of `index` names column c's factors."""

    term: str
    factors: tuple[Directions, ...]
    index: Array
    by: By | None = None

    @property
    def size(self) -> int:
        return len(self.index)

    @property
    def frequencies(self) -> Array:
        pairs = zip(self.factors, self.index.T, strict=True)
        return np.column_stack([factor.frequencies[which] for factor, which in pairs])

    def select(self, positions: Array) -> Product:
        return replace(self, index=self.index[positions])

    def rows(self, at: Points) -> Array | Band:
        return at.remember(self, lambda: times(self.by, at.terms[self.term], self._multiply(at)))

    @cached_property
    def _needs(self) -> list[tuple[Directions, Array, int]]:
        pairs = zip(self.factors, self.index.T, strict=True)
        return [(factor, np.array(which), int(which.max()) + 1) for factor, which in pairs]

    def _multiply(self, at: Points) -> Array:
        (values, which), *others = ((f.values_at(at, count), own) for f, own, count in self._needs)
        for factor, own in others:
            out = np.empty((len(at), self.size))
            loops.multiply_columns(values, which, factor, own, out)
            values, which = out, np.arange(self.size)
        return values if others else values.take(which, axis=1)


@dataclass(frozen=True, eq=False)
class Window(Basis):
    """(4.2) in one place: a taper around `centre`, times a level and a cubic in each covariate.

    The centre and the half-width are on the covariates' positions. The block has the columns
    `used` among the level and each covariate's three powers.
    """

    term: str
    factors: tuple[Directions, ...]
    centre: tuple[float, ...]
    width: float
    used: Array
    by: By | None = None

    @property
    def size(self) -> int:
        return len(self.used)

    def select(self, positions: Array) -> Window:
        return replace(self, used=self.used[positions])

    def rows(self, at: Points) -> Array | Band:
        return at.remember(self, lambda: times(self.by, at.terms[self.term], self._tapered(at)))

    def _tapered(self, at: Points) -> Array:
        pairs = zip(self.factors, self.centre, strict=True)
        offsets = np.array([f.offsets(f.position_at(at), c, self.width) for f, c in pairs])
        out = np.zeros((len(at), 1 + 3 * len(self.factors) * bool(self.used.any())))
        loops.window_rows(offsets, TAPER_SDS, out)
        return out if out.shape[1] == self.size else out.take(self.used, axis=1)


def taper(offsets: Array) -> Array:
    """A window's weight along one covariate."""
    out = np.zeros((offsets.size, 1))
    loops.window_rows(offsets.reshape(1, -1), TAPER_SDS, out)
    return out.reshape(offsets.shape)
