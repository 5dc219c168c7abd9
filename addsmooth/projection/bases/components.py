"""A smooth backfitting curve as a block of columns, under which its penalty is diagonal."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from addsmooth.projection.bases.basis import Band, Basis, By, times
from addsmooth.projection.bases.lines import BlendedLines, Lines
from addsmooth.projection.points import Array, Points


@dataclass(frozen=True, eq=False)
class Component(Basis):
    """A function of one covariate, perhaps times a multiplier (`by`), made of the nodes' lines.

    Each column of `directions` combines the lines into one column of the block; without them the
    block is the lines themselves. Beyond its `fences` the block follows its end tangents only
    by the shares `trust`, and is otherwise constant.
    """

    term: str
    covariate: int
    lines: Lines
    by: By | None = None
    directions: Array | None = None
    fences: tuple[float, float] = (-np.inf, np.inf)
    trust: tuple[float, float] = (0.0, 0.0)

    @property
    def blended(self) -> bool:  # type: ignore[override]
        return isinstance(self.lines, BlendedLines)

    @property
    def size(self) -> int:
        return self.lines.size if self.directions is None else self.directions.shape[1]

    @property
    def band_size(self) -> int:
        return self.lines.size if self.blended else 0

    @property
    def transform(self) -> Array | None:
        return self.directions if self.blended else None

    def rows(self, at: Points) -> Array | Band:
        x = at.terms[self.term]
        if not isinstance(self.lines, BlendedLines):
            return self._combined(self.lines.basis(x[:, self.covariate]), x)
        own = column_of(at, self.term, self.covariate)
        if not len(own) or self.fences[0] <= own.min() <= own.max() <= self.fences[1]:
            return times(self.by, x, band_of(self.lines, at, self.term, self.covariate))
        beyond = own - np.clip(own, *self.fences)
        held = own - beyond * (1 - np.where(beyond < 0, *self.trust))
        return times(self.by, x, self.lines.basis(held))

    def readout(self, at: Points) -> Array | Band:
        x = at.terms[self.term]
        if self.blended:
            return self.rows(at)
        return self._combined(self.lines.readout(x[:, self.covariate]), x)

    @property
    def along(self) -> Hashable:
        return self.term, self.covariate, self.by

    def turning(self, share: float, least: float) -> Component:
        if self.fences[1] == np.inf or not isinstance(self.lines, BlendedLines):
            return self
        axis = self.lines.axis
        if axis.outliers:  # they lie beyond the axis, and their fitted values must stay
            return self
        ends = np.array([axis.low, axis.high])
        reach = np.maximum(share * np.abs(self.fences - ends), least * np.ptp(ends))
        return replace(self, fences=(axis.low - reach[0], axis.high + reach[1]))

    def diagonalised(self, gram: Array, most: int | None = None) -> tuple[Array, Array]:
        """The eigenvectors of its own hat matrix (Demmler and Reinsch's basis), and their penalty.

        `gram` is that of the lines. The unpenalised directions come first, and then the `most`
        smoothest. Without a multiplier all are centred.
        """
        free = self.lines.agreeing.copy()
        if not free[:, 0] @ gram @ free[:, 0] > 0:
            return free[:, :0], np.zeros(0)
        of_constant = free[:, 0] @ gram @ free
        free[:, 1:] -= np.outer(free[:, 0], of_constant[1:]) / of_constant[0]
        acted, norms = gram @ free, np.diag(free.T @ gram @ free)
        free = free[:, norms > 1e-13 * norms[0]]
        acted = acted[:, : free.shape[1]] / np.sqrt(norms[: free.shape[1]])
        normal = gram + self.lines.disagreement(gram)
        normal += np.diag(1e-12 * np.diag(normal))
        kept, vectors = linalg.eigh(gram - acted @ acted.T, normal, check_finite=False)
        order = np.flatnonzero(kept > 1e-9)[::-1][:most]
        kept = np.minimum(kept[order], 1 - 1e-12)
        free = free if self.by else free[:, 1:]
        roughness = np.r_[np.zeros(free.shape[1]), 1 / kept - 1]
        return np.hstack([free, vectors[:, order] / np.sqrt(kept)]), roughness

    def _combined(self, rows: Array, x: Array) -> Array | Band:
        return times(self.by, x, rows if self.directions is None else rows @ self.directions)


def column_of(at: Points, term: str, covariate: int) -> Array:
    x = at.terms[term][:, covariate]
    return at.remember((term, covariate), lambda: np.require(x, float, ["C", "W"]))


def band_of(lines: BlendedLines, at: Points, term: str, covariate: int) -> Band:
    def make() -> Band:
        x = column_of(at, term, covariate)
        u = at.remember((term, covariate, lines.axis), lambda: lines.axis(x))
        return lines.basis(x, u)

    return at.remember((term, covariate, lines), make)
