"""Weighted sums of smoothers, as in (2.11) and (2.12)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from addsmooth.projection.local.pointwise import Pointwise
from addsmooth.projection.points import Array, Matrix, Points, scale_rows
from addsmooth.projection.smoother import Smoother, Stencil


def mix(smoothers: Sequence[Smoother], weights: Callable[[Array], Array] | ArrayLike) -> Mix:
    """Σ_k weight_k(x) · smoother_k, for smoothers of one sample with a single term.

    `weights` is a number for each smoother, or a function from (points, covariates) to
    (points, smoothers).
    """
    return Mix(smoothers, weights)


class Mix(Smoother):
    def __init__(
        self, smoothers: Sequence[Smoother], weights: Callable[[Array], Array] | ArrayLike
    ) -> None:
        self.smoothers, self._weights, self.sample = smoothers, weights, smoothers[0].sample
        self.term = next(iter(self.sample.points.terms))
        ends = np.cumsum([smoother.size for smoother in smoothers])
        self.size, self._splits = int(ends[-1]), ends[:-1]

    def weights(self, at: Points) -> Array:
        """A row for each smoother."""
        if at.terms[self.term] is self.sample.points.terms[self.term]:
            return self._training_weights
        return self._weights_at(at.terms[self.term])

    def last_share(self, x: Array) -> Array:
        return self._weights_at(x)[-1]

    def solve(self, y: Matrix) -> Array:
        return np.vstack([smoother.solve(y) for smoother in self.smoothers])

    def solve_transposed(self, rows: Array) -> Array:
        parts = zip(self.smoothers, np.split(rows, self._splits), strict=True)
        return np.asarray(sum(smoother.solve_transposed(part) for smoother, part in parts))

    def read(self, coefficients: Array, at: Points) -> Array:
        if self.term not in at.terms:
            return np.zeros((len(at), coefficients.shape[1]))
        each = np.split(coefficients, self._splits)
        parts = zip(self.smoothers, each, self.weights(at), strict=True)
        return np.asarray(sum(w[:, None] * smoother.read(part, at) for smoother, part, w in parts))

    def read_transposed(self, v: Matrix, at: Points) -> Array:
        if self.term not in at.terms:
            return np.zeros((self.size, v.shape[1]))
        parts = zip(self.smoothers, self.weights(at), strict=True)
        return np.vstack([smoother.read_transposed(scale_rows(w, v), at) for smoother, w in parts])

    def stencil(self, at: Points, term: str, covariate: int) -> Stencil:
        """Pointwise parts may jump, so their local slopes are mixed instead."""
        pointwise = all(isinstance(smoother, Pointwise) for smoother in self.smoothers)
        stencil = self.smoothers[0].stencil if pointwise else super().stencil
        return stencil(at, term, covariate)

    @cached_property
    def leverage(self) -> Array:
        parts = zip(self.smoothers, self._training_weights, strict=True)
        return np.asarray(sum(w * smoother.leverage for smoother, w in parts))

    @property
    def traces(self) -> dict[str, float]:
        return {self.term: float(self.leverage.sum())}

    @property
    def widened(self) -> int:
        return self.smoothers[-1].widened

    @cached_property
    def _training_weights(self) -> Array:
        return self._weights_at(self.sample.points.terms[self.term])

    def _weights_at(self, x: Array) -> Array:
        weights = self._weights(x) if callable(self._weights) else np.asarray(self._weights, float)
        return np.broadcast_to(weights, (len(x), len(self.smoothers))).T
