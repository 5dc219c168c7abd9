"""The two blocks that reach beyond additivity: products of directions, and windows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addsmooth.projection import loops
from addsmooth.projection.bases.basis import Band, Basis, By, times
from addsmooth.projection.bases.directions import Directions
from addsmooth.projection.points import Array, Matrix, Points, row_products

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

    def read(self, at: Points, coefficients: Array, readout: bool) -> Array:
        """One vector of coefficients is a small tensor, and needs no column written out."""
        if not self._by_tensor(at, coefficients):
            return super().read(at, coefficients, readout)
        *others, last = self._values(at)
        tensor = np.zeros([count for *_, count in self._needs])
        tensor[tuple(self.index.T)] = coefficients[:, 0]
        out = last @ tensor.reshape(-1, tensor.shape[-1]).T
        for values in reversed(others):
            out = np.einsum("iab,ib->ia", out.reshape(len(at), -1, values.shape[1]), values)
        return np.asarray(times(self.by, at.terms[self.term], out))

    def cross(self, at: Points, v: Matrix, readout: bool) -> Array:
        if not self._by_tensor(at, v):
            return super().cross(at, v, readout)
        first, *others = self._values(at)
        tensor = (first * times(self.by, at.terms[self.term], v)).T @ row_products(others)
        tensor = tensor.reshape([count for *_, count in self._needs])
        return np.asarray(tensor[tuple(self.index.T)][:, None])

    def _by_tensor(self, at: Points, v: Matrix) -> bool:
        written = at.memo is not None and self in at.memo
        one_vector = isinstance(v, np.ndarray) and v.shape[1] == 1
        return one_vector and len(self.factors) > 1 and not written and len(at) > 0

    def _values(self, at: Points) -> list[Array]:
        return [factor.values_at(at, count)[:, :count] for factor, _, count in self._needs]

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
