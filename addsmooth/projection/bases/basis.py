"""What every basis provides, and the simplest ones: constants, lines and given functions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np

from addsmooth.projection import loops
from addsmooth.projection.points import Array, Matrix, Points, summed


@dataclass(frozen=True, eq=False)
class Band:
    """A matrix of `size` columns, whose rows are zero but for `values`, which begin at `starts`."""

    starts: Array
    values: Array
    size: int

    def toarray(self) -> Array:
        out, width = np.zeros((len(self.starts), self.size)), self.values.shape[1]
        np.put_along_axis(out, self.starts[:, None] + np.arange(width), self.values, axis=1)
        return out

    def __matmul__(self, matrix: Array) -> Array:
        """Multiply by a matrix. The band must have the usual width, `loops.BAND`."""
        out = np.zeros((len(self.starts), matrix.shape[1]))
        loops.band_read(self.starts[None], self.values[None], np.ascontiguousarray(matrix), out)
        return out


class Basis(ABC):
    """The columns of one block. They are fitted as `rows`, and the fit is read as `readout`.

    Most give their rows as an array. One with a `band_size` gives a `Band` of that size, which a
    `transform`, if there is one, then takes to its columns.
    """

    term: str
    blended = True  # whether the fit is read with the basis that it was fitted on
    fences = (-np.inf, np.inf)  # beyond these a curve no longer follows its end tangents
    overlap = 1  # the number of groups that each row belongs to, in a grouped block

    @property
    def group_count(self) -> int:
        """The number of groups whose moments are block-diagonal, or 0."""
        return 0

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def rows(self, at: Points) -> Array | Band: ...

    def readout(self, at: Points) -> Array | Band:
        return self.rows(at)

    def read(self, at: Points, coefficients: Array, readout: bool) -> Array:
        """Its columns times coefficients, for a basis that is no band."""
        return np.dot(self.readout(at) if readout else self.rows(at), coefficients)  # type: ignore[no-any-return,arg-type]

    def cross(self, at: Points, v: Matrix, readout: bool) -> Array:
        """The transpose of `read`."""
        return (v.T @ (self.readout(at) if readout else self.rows(at))).T  # type: ignore[no-any-return]

    @property
    def band_size(self) -> int:
        return 0

    @property
    def transform(self) -> Array | None:
        return None

    @property
    def along(self) -> Hashable | None:
        """What a line or a curve is a function of, so that the two can be paired."""
        return None

    def turning(self, share: float, least: float) -> Basis:
        """Follow the end tangents for a share of the usual way, and at `least` so many ranges."""
        return self

    def select(self, positions: Array) -> Basis:
        """Keep some of the columns, of a basis that offers more than a fit needs."""
        raise NotImplementedError(f"{type(self).__name__} is used whole.")


@dataclass(frozen=True)
class By:
    """What multiplies a smooth: a term's last column in a `unit`, or whether that is a `level`."""

    level: int | None = None
    unit: float = 1.0

    def __call__(self, x: Array) -> Array:
        return x[:, -1] / self.unit if self.level is None else (x[:, -1] == self.level) * 1.0


def times(by: By | None, x: Array, rows: Array | Band) -> Array | Band:
    if by is None:
        return rows
    if isinstance(rows, Band):
        return replace(rows, values=by(x)[:, None] * rows.values)
    return by(x)[:, None] * rows


@dataclass(frozen=True, eq=False)
class Block(Basis):
    """`count` columns from any function of a term's covariates: unpenalised, or with a `ridge`."""

    term: str
    count: int
    basis: Callable[[Array], Array]
    ridge: float = 0.0

    @classmethod
    def constant(cls, term: str) -> Basis:
        return Constant(term)

    @property
    def size(self) -> int:
        return self.count

    def rows(self, at: Points) -> Array:
        return np.asarray(self.basis(at.terms[self.term]), float)


@dataclass(frozen=True, eq=False)
class Absent(Basis):
    """Holds the place of so many columns. No points have its term, so it is never read."""

    count: int
    term = "(absent)"

    @property
    def size(self) -> int:
        return self.count

    def rows(self, at: Points) -> Array:
        return np.zeros((len(at), self.count))


@dataclass(frozen=True, eq=False)
class Constant(Basis):
    term: str
    by: By | None = None

    @property
    def size(self) -> int:
        return 1

    def rows(self, at: Points) -> Array | Band:
        return times(self.by, at.terms[self.term], np.ones((len(at), 1)))


@dataclass(frozen=True, eq=False)
class Linear(Basis):
    """Covariates from the `first` on, standardised so that the normal equations stay precise."""

    term: str
    centre: Array
    scale: Array
    first: int = 0
    by: By | None = None

    @classmethod
    def of(
        cls, term: str, x: Array, weights: Array, centred: bool = True, first: int = 0
    ) -> Linear:
        def mean(values: Callable[[Array], Array]) -> Array:
            return summed(lambda k: weights[k] @ values(x[k]), len(x), x.shape[1]) / weights.sum()

        centre = x[0] + mean(lambda part: part - x[0]) if centred else np.zeros(x.shape[1])
        scale = np.sqrt(mean(lambda part: np.square(part - centre)))
        return cls(term, centre, np.where(scale > 0, scale, 1.0), first)

    @property
    def size(self) -> int:
        return len(self.centre)

    @property
    def along(self) -> Hashable:
        return self.term, self.first, self.by

    def rows(self, at: Points) -> Array | Band:
        x = at.terms[self.term]
        own = x[:, self.first : self.first + self.size]
        return times(self.by, x, (own - self.centre) / self.scale)


@dataclass(frozen=True, eq=False)
class Whitened(Basis):
    """A term's columns, made orthonormal over its distinct rows.

    So a factor's dummies become contrasts that treat all levels alike, however they were coded.
    """

    term: str
    centre: Array
    rotation: Array

    @classmethod
    def of(cls, term: str, x: Array) -> Whitened:
        keys = x @ np.random.default_rng(0).random(x.shape[1])
        distinct = x[np.unique(keys, return_index=True)[1]]
        centre, scale = distinct.mean(axis=0), np.maximum(distinct.std(axis=0), 1e-300)
        standard = (distinct - centre) / scale
        values, vectors = np.linalg.eigh(standard.T @ standard / len(standard))
        keep = values > 1e-9
        return cls(term, centre, vectors[:, keep] / np.sqrt(values[keep]) / scale[:, None])

    @property
    def size(self) -> int:
        return int(self.rotation.shape[1])

    def rows(self, at: Points) -> Array:
        return np.asarray((at.terms[self.term] - self.centre) @ self.rotation)
