"""The remainder: a function of all of a term's covariates at once, made of bumps at landmarks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from addsmooth.projection.bases.basis import Basis
from addsmooth.projection.bases.directions import Directions
from addsmooth.projection.points import Array, Matrix, Points, row_dots, spans, stacked

CACHED_CELLS = 100_000
TIP = 1e-4  # added to each squared distance: it rounds a bump's tip, so that the fit has slopes
JITTER = 1e-6  # keeps the kernel matrix of landmarks that nearly coincide invertible


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The space in which the remainder measures distance.

    Each covariate gives a few coordinates, from a table over its `nodes`. The last coordinate is a
    sum of the others, with the weights `total`.
    """

    factors: tuple[Directions, ...]
    tables: tuple[Array, ...]
    total: Array

    def __call__(self, at: Points) -> Array:
        each = zip(self.factors, self.tables, strict=True)
        own = np.hstack([factor.looked_up(table, at) for factor, table in each])
        return np.column_stack([own, own @ self.total])

    def spreads(self, variances: Array) -> Array:
        """Return each covariate's part of the squared distance, from the coordinates' variances."""
        own = variances[:-1] * (1 + self.total**2)
        return np.array([own[span].sum() for span in self.spans])

    @property
    def spans(self) -> list[slice]:
        """Where each covariate's coordinates lie."""
        return spans([table.shape[1] for table in self.tables])


def distances(points: Array, landmarks: Array) -> Array:
    """Return the distance from each point to each landmark."""
    return _roots(_padded(points) @ _partners(landmarks))


def _padded(points: Array) -> Array:
    """Add two columns, so that the product with `_partners` gives squared distances."""
    return np.column_stack([points, row_dots(points, points) + TIP, np.ones(len(points))])


def _partners(landmarks: Array) -> Array:
    return np.vstack([-2 * landmarks.T, np.ones(len(landmarks)), row_dots(landmarks, landmarks)])


def _roots(squares: Array) -> Array:
    return np.asarray(np.sqrt(np.abs(squares, out=squares), out=squares))


def kernel(distance: Array, smooth: bool) -> Array:
    """Return Matérn's correlation: of order 5/2 if `smooth`, and else of 1/2, exp(-distance)."""
    values = np.negative(distance)
    np.exp(values, out=values)
    if smooth:
        values *= (distance / 3 + 1) * distance + 1
    return np.asarray(values)


@dataclass(frozen=True, eq=False)
class Remainder(Basis):
    """The kernel at each landmark, turned so that the kernel's own norm is a plain ridge."""

    term: str
    coordinates: Coordinates
    landmarks: Array
    smooth: bool

    @property
    def size(self) -> int:
        return len(self.landmarks)

    @property
    def factors(self) -> tuple[Directions, ...]:
        return self.coordinates.factors

    def rows(self, at: Points) -> Array:
        def make() -> Array:
            bumps = np.vstack([own for _, own in self._bumps(at)])
            return blas.dtrmm(1.0, self._turn, bumps.T, lower=True, overwrite_b=True).T  # type: ignore[no-any-return]

        return at.remember(self, make)

    def read(self, at: Points, coefficients: Array, readout: bool) -> Array:
        if at.memo and self in at.memo:
            return super().read(at, coefficients, readout)
        heights = self._turn.T @ coefficients
        return np.vstack([bumps @ heights for _, bumps in self._bumps(at)])

    def cross(self, at: Points, v: Matrix, readout: bool) -> Array:
        if at.memo and self in at.memo:
            return super().cross(at, v, readout)
        sums = np.zeros((v.shape[1], self.size))
        for rows, bumps in self._bumps(at):
            sums += v[rows].T @ bumps
        return np.asarray(self._turn @ sums.T)

    def unresolved(self, at: Points) -> Array:
        """Return the share of the kernel's variance at each point that the landmarks miss."""

        def chunk(rows: slice) -> Array:
            return np.asarray(np.square(self.rows(at.take(rows))).sum(axis=1))

        whole = kernel(np.sqrt([TIP]), self.smooth)
        return np.asarray(np.maximum(whole - stacked(chunk, len(at), self.size), 0))

    def _bumps(self, at: Points) -> Iterator[tuple[slice, Array]]:
        """Yield the kernel at a few points at a time, so that it stays in the processor's cache."""
        points, step = _padded(self.coordinates(at)), max(CACHED_CELLS // self.size, 16)
        for start in range(0, max(len(at), 1), step):
            rows = slice(start, start + step)
            yield rows, kernel(_roots(points[rows] @ self._partners), self.smooth)

    @cached_property
    def _partners(self) -> Array:
        return _partners(self.landmarks)

    @cached_property
    def _turn(self) -> Array:
        among = kernel(distances(self.landmarks, self.landmarks), self.smooth)
        root = linalg.cholesky(among + JITTER * np.eye(self.size), lower=True, check_finite=False)
        return linalg.lapack.dtrtri(root, lower=True)[0]  # type: ignore[no-any-return]
