"""The additive space: a block of columns for each linear term and each smooth component."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg, sparse

from addsmooth.projection import loops
from addsmooth.projection.lines import BlendedLines, Lines
from addsmooth.projection.points import (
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


@dataclass(frozen=True, eq=False)
class Block:
    """Columns made from one term's covariates: unpenalised, or with a `ridge`."""

    term: str
    size: int
    basis: Callable[[Array], Matrix]
    ridge: float = 0.0

    @classmethod
    def constant(cls, term: str) -> Block:
        return cls(term, 1, _ones)

    def readout(self, x: Array) -> Matrix:
        return self.basis(x)

    def directions(self, gram: Array) -> tuple[Array, Array]:
        """A change of basis that makes the penalty diagonal, and that diagonal."""
        return np.eye(self.size), np.full(self.size, self.ridge)


@dataclass(frozen=True, eq=False)
class Component:
    """A smooth function of one covariate, perhaps times a multiplier (`by`).

    Without a multiplier it is centred. `most` keeps only that many of the smoothest directions.
    """

    term: str
    covariate: int
    lines: Lines
    by: Callable[[Array], Array] | None = None
    most: int | None = None

    @property
    def size(self) -> int:
        return self.lines.size

    def basis(self, x: Array) -> Matrix:
        return self._times_by(self.lines.basis(x[:, self.covariate]), x)

    def readout(self, x: Array) -> Matrix:
        return self._times_by(self.lines.readout(x[:, self.covariate]), x)

    def overshoots(self, x: Array) -> bool:
        """Whether some points lie where the curve leaves its tangent. See `Axis`."""
        if not isinstance(self.lines, BlendedLines) or not len(x):
            return False
        values = x[:, self.covariate]
        return bool(self.lines.axis.overshoot(np.array([values.min(), values.max()])).any())

    def tempered(self, x: Array) -> Array:
        """The points without their overshoot."""
        assert isinstance(self.lines, BlendedLines)
        x = x.copy()
        x[:, self.covariate] -= self.lines.axis.overshoot(x[:, self.covariate])
        return x

    def directions(self, gram: Array) -> tuple[Array, Array]:
        """The eigenvectors of the component's own hat matrix (Demmler and Reinsch's basis)."""
        free = self.lines.agreeing.copy()
        if not free[:, 0] @ gram @ free[:, 0] > 0:
            return free[:, :0], np.zeros(0)
        free[:, 1:] -= np.outer(free[:, 0], free[:, 0] @ gram @ free[:, 1:]) / (
            free[:, 0] @ gram @ free[:, 0]
        )
        acted, norms = gram @ free, np.diag(free.T @ gram @ free)
        free = free[:, norms > 1e-13 * norms[0]]
        acted = acted[:, : free.shape[1]] / np.sqrt(norms[: free.shape[1]])
        normal = gram + self.lines.disagreement(gram)
        normal += np.diag(1e-12 * np.diag(normal))
        kept, vectors = linalg.eigh(gram - acted @ acted.T, normal, check_finite=False)
        order = np.flatnonzero(kept > 1e-9)[::-1][: self.most]
        kept = np.minimum(kept[order], 1 - 1e-12)
        free = free if self.by else free[:, 1:]
        roughness = np.r_[np.zeros(free.shape[1]), 1 / kept - 1]
        return np.hstack([free, vectors[:, order] / np.sqrt(kept)]), roughness

    def _times_by(self, basis: Matrix, x: Array) -> Matrix:
        if self.by is None:
            return basis
        if sparse.issparse(basis):  # in place, to keep the band
            basis.data *= np.repeat(self.by(x), loops.BAND)
            return basis
        return self.by(x)[:, None] * basis


@dataclass(frozen=True, eq=False)
class Columns:
    """Blocks side by side, each in the basis where its penalty is diagonal: `roughness`."""

    sample: Sample
    blocks: Sequence[Block | Component]
    transforms: Sequence[Array]
    roughness: Array
    gram: Array

    @classmethod
    def of(cls, blocks: Sequence[Block | Component], sample: Sample) -> Columns:
        """One pass over the rows. Unpenalised columns that earlier ones span are left out."""
        raw, spans = _raw_gram(blocks, sample), _spans([block.size for block in blocks])
        found = [block.directions(raw[at, at]) for block, at in zip(blocks, spans, strict=True)]
        transforms = [transform for transform, _ in found]
        roughness = np.concatenate([roughness for _, roughness in found])
        whole = cls(sample, blocks, transforms, roughness, _transformed(raw, transforms))
        keep, free = roughness > 0, np.flatnonzero(roughness == 0)
        keep[free] = independent(whole.gram[np.ix_(free, free)])
        return whole.select(keep)

    def select(self, keep: Array) -> Columns:
        transforms = [t[:, keep[at]] for t, at in zip(self.transforms, self.spans, strict=True)]
        gram = self.gram[np.ix_(keep, keep)]
        return replace(self, transforms=transforms, roughness=self.roughness[keep], gram=gram)

    def reweighted(self, sample: Sample) -> Columns:
        """The same columns and penalty under other weights."""
        gram = _transformed(_raw_gram(self.blocks, sample), self.transforms)
        return replace(self, sample=sample, gram=gram)

    @property
    def size(self) -> int:
        return len(self.roughness)

    @cached_property
    def spans(self) -> list[slice]:
        return _spans([transform.shape[1] for transform in self.transforms])

    @cached_property
    def owner(self) -> Array:
        """The block of each column."""
        return np.repeat(np.arange(len(self.blocks)), [t.shape[1] for t in self.transforms])

    @property
    def blended(self) -> bool:
        """Whether the fit is read with the basis it was fitted on."""
        return all(isinstance(b, Block) or isinstance(b.lines, BlendedLines) for b in self.blocks)

    def matrix(self, at: Points, readout: bool = False) -> Array:
        out = np.zeros((len(at), self.size))
        for basis, transform, span in self._parts(at, readout):
            out[:, span] += basis @ transform
        return out

    def read(self, coefficients: Array, at: Points, readout: bool = True) -> Array:
        def chunk(rows: slice) -> Array:
            part = at.take(rows)
            out = np.zeros((len(part), coefficients.shape[1]))
            for basis, transform, span in self._parts(part, readout):
                out += basis @ (transform @ coefficients[span])
            return out

        return stacked(chunk, len(at), self._width + coefficients.shape[1])

    def cross(self, v: Matrix, at: Points, readout: bool = False) -> Array:
        """B'v."""

        def chunk(rows: slice) -> Array:
            out, part = np.zeros((self.size, v.shape[1])), v[rows]
            for basis, transform, span in self._parts(at.take(rows), readout):
                out[span] += transform.T @ dense(basis.T @ part)
            return out

        return summed(chunk, len(at), self._width)

    def quadratic(self, matrix: Array, at: Points) -> Array:
        """b' matrix b for the row b of each point, on the banded bases."""

        def chunk(rows: slice) -> Array:
            part = at.take(rows)
            parts, total = list(self._parts(part, readout=False)), np.zeros(len(part))
            for j, k in combinations_with_replacement(range(len(parts)), 2):
                (left, into, down), (right, back, across) = parts[j], parts[k]
                inner = into @ matrix[down, across] @ back.T
                total += (2 - (j == k)) * _row_forms(left, inner, right)
            return total

        return stacked(chunk, len(at), loops.BAND * len(self.blocks))

    @property
    def _width(self) -> int:
        return loops.BAND if self.blended else max(block.size for block in self.blocks)

    def _parts(self, at: Points, readout: bool) -> Iterator[tuple[Matrix, Array, slice]]:
        for block, transform, span in zip(self.blocks, self.transforms, self.spans, strict=True):
            if block.term not in at.terms:
                continue
            x = at.terms[block.term]
            if isinstance(block, Component) and block.overshoots(x):
                straight = self.roughness[span] == 0  # the overall line goes on; its bends do not
                yield block.basis(x), transform * straight, span
                yield block.basis(block.tempered(x)), transform * ~straight, span
            else:
                yield block.readout(x) if readout else block.basis(x), transform, span


def independent(gram: Array, tolerance: float = 1e-11) -> Array:
    """Which columns are not spanned by those before them, by a Cholesky that skips such columns."""
    keep, root = np.zeros(len(gram), bool), np.zeros_like(gram)
    for k in range(len(gram)):
        rest = gram[k:, k] - root[k:, :k] @ root[k, :k]
        if rest[0] > tolerance * gram[k, k]:
            keep[k], root[k:, k] = True, rest / np.sqrt(rest[0])
    return keep


def _ones(x: Array) -> Array:
    return np.ones((len(x), 1))


def _spans(sizes: Sequence[int]) -> list[slice]:
    return [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]


def _transformed(raw: Array, transforms: Sequence[Array]) -> Array:
    parts = list(zip(transforms, _spans([len(t) for t in transforms]), strict=True))
    half = np.vstack([transform.T @ raw[span] for transform, span in parts])
    return np.hstack([half[:, span] @ transform for transform, span in parts])


def _raw_gram(blocks: Sequence[Block | Component], sample: Sample) -> Array:
    spans = _spans([block.size for block in blocks])

    def chunk(rows: slice) -> Array:
        w, upper = np.array(sample.weights[rows]), np.zeros((spans[-1].stop,) * 2)
        bases = [block.basis(sample.points.terms[block.term][rows]) for block in blocks]
        for j, k in combinations_with_replacement(range(len(blocks)), 2):
            upper[spans[j], spans[k]] = _weighted_product(bases[j], w, bases[k])
        return upper

    upper = np.triu(summed(chunk, len(sample), loops.BAND * len(blocks)))
    return upper + np.triu(upper, 1).T


def _weighted_product(left: Matrix, w: Array, right: Matrix) -> Array:
    if not sparse.issparse(right):
        return left.T @ scale_rows(w, right)
    if not sparse.issparse(left):
        return _weighted_product(right, w, left).T
    out = np.zeros((left.shape[1], right.shape[1]))
    loops.band_gram(*_band(left), *_band(right), w, out)
    return out


def _row_forms(left: Matrix, matrix: Array, right: Matrix) -> Array:
    if not sparse.issparse(right):
        return row_dots(left @ matrix, right)
    if not sparse.issparse(left):
        return _row_forms(right, matrix.T, left)
    out = np.empty(left.shape[0])
    loops.band_form(*_band(left), *_band(right), np.ascontiguousarray(matrix), out)
    return out


def _band(basis: Matrix) -> tuple[Array, Array]:
    return basis.indices.reshape(-1, loops.BAND), basis.data.reshape(-1, loops.BAND)
