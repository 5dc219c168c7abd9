"""Proposed parts, judged by their exact gain in likelihood beside the present fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from addsmooth.projection.bases.basis import Basis
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Array, spans
from addsmooth.projection.solution import eliminate
from addsmooth.search.layout import Piece
from addsmooth.search.rows import Batch, Predictor
from addsmooth.search.state import State
from addsmooth.search.working import Working
from addsmooth.terms.parts import Proposal

SIZES = np.exp(np.arange(-1, 22.0, 0.5))[:, None]  # variances tried, in units of their own noise
LOCAL_PER_ROUND = 3  # windows: each changes the residuals that the next is placed by,
CLEAR = 2.0  # unless it gains so many times its price, and so would be found in any case
MISFIT = 3.0  # a window's own misfit may make loud residuals up to so many times louder
ROBUST_SCORE = 3.0  # a window's squared score must pass this under its rows' own noise,
WILD_ROWS, WILD = 4, 2.0  # and it must pay with so many rows drawn to within so many sds of it


class Trials:
    """Some proposals beside a state's fit. Their pieces are the last columns of `moments`."""

    def __init__(
        self, state: State, moments: Moments, proposals: Sequence[Proposal], pieces: Sequence[Piece]
    ) -> None:
        self.state, self.proposals, self.pieces = state, proposals, pieces
        solution, size = state.solution, len(moments.gram) - 1
        self.spans, count = spans([len(piece.positions) for piece in pieces]), len(solution.kept)
        own = moments.select(np.r_[solution.kept, size - self.spans[-1].stop : size])
        gram = eliminate(own, solution.group_inverse)[0]
        self.squares, mixed = own.gram.diagonal()[count:], gram[count:, :count]
        # What the fit leaves of the new columns and, in the last row, of the response.
        self.rest = gram[count:, count:] - mixed @ solution.inverse @ mixed.T
        self.predictors = [state.layout.predictor_of(piece.basis.term) for piece in pieces]
        self.shapes = [piece.part.prior.log_variances({})[piece.positions] for piece in pieces]
        each = zip(self.shapes, moments.weight[self.predictors], strict=True)
        self.roots = [np.exp((shape - shape.max()) / 2) / np.sqrt(w) for shape, w in each]

    def accepted(self) -> Iterator[tuple[int, float]]:
        """Select forwards. Yield each proposal that earns its price, and the rise in its level.

        Parts of few covariates go first, since they leak into those of more; windows go last.
        """
        rest, left, taken, checked = self.rest, list(range(len(self.pieces))), 0, False
        while True:
            found = {k: self._profit(k, rest) for k in left}
            crowded = taken >= LOCAL_PER_ROUND
            bars = [(CLEAR - 1) * own.price * (crowded and own.local) for own in self.proposals]
            left = [k for k in left if found[k][0] > bars[k]]
            if left and not checked and all(self.proposals[k].local for k in left):
                left, checked = self._sound(left), True
            if not left:
                return
            left.remove(best := min(left, key=lambda k: (self._turn(k), -found[k][0])))
            taken += self.proposals[best].local
            rest = self._absorbed(best, size := found[best][1], rest)
            yield best, float(np.log(size / self.state.rows.count) - self.shapes[best].max())

    def _turn(self, k: int) -> float:
        return np.inf if self.proposals[k].local else len(self.pieces[k].part.covariates)

    def _profit(self, k: int, rest: Array) -> tuple[float, float]:
        """Return the best gain less the price, and the variance that gives it."""
        own, root = self.spans[k], self.roots[k]
        values, vectors = np.linalg.eigh(rest[own, own] * np.outer(root, root))
        sizes = SIZES * np.maximum(values, 0)
        squares = np.square((root * rest[own, -1]) @ vectors)
        gains = (SIZES * squares / self.state.noise / (1 + sizes) - np.log1p(sizes)).sum(axis=1)
        return gains.max() - self.proposals[k].price, SIZES[gains.argmax(), 0]

    def _absorbed(self, k: int, size: float, rest: Array) -> Array:
        """Return what is left once a proposal has joined the fit with this variance."""
        own, sds = self.spans[k], np.sqrt(size) * self.roots[k]
        scaled = rest[:, own] * sds
        inner = scaled[own] * sds[:, None] + np.eye(len(sds))
        return np.asarray(rest - scaled @ np.linalg.solve(inner, scaled.T))

    def _sound(self, local: list[int]) -> list[int]:
        """Keep the windows that stand out against the noise where they lie, without wild rows."""
        state, first = self.state, np.array([self.spans[k].start for k in local])
        scores, squares = self.rest[first, -1], self.rest[first, first]
        levels = [(self.pieces[k].basis.select(np.arange(1)), self.predictors[k]) for k in local]
        heights, left = scores / self.squares[first], squares / self.squares[first]
        work = partial(_Influence.of, levels, heights, state.noise, state.working, state.predictor)
        (influence,) = state.rows.total(work)
        tamed = np.maximum(np.abs(scores) - left * influence.excess.sum(axis=1), 0)
        spread, rows, rest = influence.sums
        nearby = rest / np.maximum(rows, 1)
        noise = np.maximum(np.clip(nearby, state.noise, MISFIT * state.noise), nearby / MISFIT)
        tamed = np.maximum(tamed**2 / squares / noise, 1)
        pays = tamed - 1 - np.log(tamed) > [self.proposals[k].price for k in local]
        sound = pays & (scores**2 > ROBUST_SCORE * left * spread)
        return [k for k, holds in zip(local, sound, strict=True) if holds]


@dataclass(frozen=True, eq=False)
class _Influence:
    """What the rows in some windows add to their scores.

    For each window, `sums` holds the squares of that, the rows' number, and their squared residuals
    about the window. `excess` is how far the wildest few lie beyond it.
    """

    sums: Array
    excess: Array

    @classmethod
    def of(
        cls,
        levels: Sequence[tuple[Basis, int]],
        heights: Array,
        noise: float,
        working: Working,
        predictor: Predictor,
        batch: Batch,
    ) -> list[_Influence]:
        rows, sums, excess = working(batch), [], []
        scores = rows.weigh(working.residuals(batch, predictor))
        for (basis, k), height in zip(levels, heights, strict=True):
            taper = Blocks((basis,)).read(np.sign([[height]]), batch.points)[:, 0]
            inside = np.flatnonzero(taper)
            taper, score, w = taper[inside], scores[k, inside], rows.precision[k, k, inside]
            residuals = (score - abs(height) * taper * w) / np.sqrt(w)
            sums.append([np.sum((taper * score) ** 2), len(inside), residuals @ residuals])
            beyond = taper * residuals - WILD * np.abs(taper) * np.sqrt(noise)
            excess.append(_largest(np.sqrt(w) * beyond))
        return [cls(np.transpose(sums), np.array(excess))]

    def __add__(self, other: _Influence) -> _Influence:
        excess = np.array([_largest(own) for own in np.hstack([self.excess, other.excess])])
        return _Influence(self.sums + other.sums, excess)


def _largest(values: Array) -> Array:
    return np.partition(np.r_[np.zeros(WILD_ROWS), values], -WILD_ROWS)[-WILD_ROWS:]
