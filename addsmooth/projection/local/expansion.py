"""Smoothers written out in full: a design for each term, and its coefficients' gain from y."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from addsmooth.projection.points import (
    Array,
    Matrix,
    Points,
    Sample,
    row_dots,
    spans,
    stacked,
    summed,
)
from addsmooth.projection.smoother import Smoother


@dataclass(frozen=True, eq=False)
class Piece:
    """The function design(x) @ gain @ y."""

    design: Callable[[Array], Array]
    gain: Array


class Expansion(Smoother):
    """A sum of pieces, one for each term."""

    relative_step = 0.02  # kernel estimates have kinks, which a short difference would show

    def __init__(self, sample: Sample, pieces: Mapping[str, Piece]) -> None:
        self.sample, self.pieces = sample, pieces
        sizes = [len(piece.gain) for piece in pieces.values()]
        self.spans, self.size = dict(zip(pieces, spans(sizes), strict=True)), sum(sizes)

    def solve(self, y: Matrix) -> Array:
        return np.vstack([piece.gain @ y for piece in self.pieces.values()])

    def solve_transposed(self, rows: Array) -> Array:
        return np.asarray(sum(p.gain.T @ rows[self.spans[term]] for term, p in self.pieces.items()))

    def read(self, coefficients: Array, at: Points) -> Array:
        def chunk(rows: slice) -> Array:
            out = np.zeros((len(part := at.take(rows)), coefficients.shape[1]))
            for term, design in self._designs(part):
                out += design @ coefficients[self.spans[term]]
            return out

        return stacked(chunk, len(at), self.size)

    def read_transposed(self, v: Matrix, at: Points) -> Array:
        def chunk(rows: slice) -> Array:
            out = np.zeros((self.size, v.shape[1]))
            for term, design in self._designs(at.take(rows)):
                out[self.spans[term]] = (v[rows].T @ design).T
            return out

        return summed(chunk, len(at), self.size)

    @property
    def leverage(self) -> Array:
        return self._leverages.sum(axis=1)

    @property
    def traces(self) -> dict[str, float]:
        return dict(zip(self.pieces, self._leverages.sum(axis=0).tolist(), strict=True))

    @cached_property
    def _leverages(self) -> Array:
        def chunk(rows: slice) -> Array:
            designs = self._designs(self.sample.points.take(rows))
            each = [row_dots(own, self.pieces[term].gain[:, rows].T) for term, own in designs]
            return np.column_stack(each)

        return stacked(chunk, len(self.sample), self.size)

    def _designs(self, at: Points) -> Iterator[tuple[str, Array]]:
        for term, piece in self.pieces.items():
            if term in at.terms:
                yield term, piece.design(at.terms[term])
