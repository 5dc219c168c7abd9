"""The linear smoother: the one interface that results and inference are written against."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from addsmooth.projection.points import Array, Matrix, Points, Sample, as_columns, stacked

Stencil = list[tuple[Array, Points]]  # a slope is Σ factors · (the fit at points)


class Smoother(ABC):
    """A fit that is linear in the response: `read(solve(y), at)`.

    `solve` takes responses (rows, q) to coefficients (size, q), and `read` takes those to values
    at any points. Each has a transpose. Everything else follows from the four.
    """

    sample: Sample
    size: int
    relative_step = 1e-5  # of a difference quotient, in units of the covariate's spread

    @abstractmethod
    def solve(self, y: Matrix) -> Array: ...

    @abstractmethod
    def solve_transposed(self, rows: Array) -> Array: ...

    @abstractmethod
    def read(self, coefficients: Array, at: Points) -> Array: ...

    @abstractmethod
    def read_transposed(self, v: Matrix, at: Points) -> Array: ...

    @property
    @abstractmethod
    def leverage(self) -> Array:
        """The diagonal of the hat matrix."""

    @property
    @abstractmethod
    def traces(self) -> dict[str, float]:
        """The trace of the hat matrix, by term."""

    def apply(self, y: ArrayLike, at: Points | ArrayLike | None = None) -> Array:
        """Smooth one response, or each column of `y`, and read it at `at` (default: the data)."""
        values = self.read(self.solve(as_columns(y)), self._points(at))
        return values[:, 0] if np.ndim(y) == 1 else values

    def transpose(self, v: ArrayLike, at: Points | ArrayLike | None = None) -> Array:
        """The weight of each response in Σ_k v_k · fit(at_k)."""
        weights = self.solve_transposed(self.read_transposed(as_columns(v), self._points(at)))
        return weights[:, 0] if np.ndim(v) == 1 else weights

    def noise_variance(self, at: Points, noise: Matrix) -> Array:
        """The variance of the fit at each point, if the errors have covariance noise @ noise.T."""

        def chunk(rows: slice) -> Array:
            part = at.take(rows)
            return np.square(noise.T @ self.transpose(np.eye(len(part)), part)).sum(axis=0)

        return stacked(chunk, len(at), max(self.size, len(self.sample), 1000))

    def assess(self, y: Array) -> tuple[Array, Array]:
        """Fitted values and leverages: what a selection criterion needs."""
        return self.apply(y), self.leverage

    def stencil(self, at: Points, term: str, covariate: int) -> Stencil:
        """How to read the slope of `term` in one covariate. By default, a central difference."""
        step = self._steps[term][covariate]
        above, below = at.terms[term].copy(), at.terms[term].copy()
        above[:, covariate] += step
        below[:, covariate] -= step
        factor = 1 / (above[:, covariate] - below[:, covariate])
        return [(factor, Points({term: above})), (-factor, Points({term: below}))]

    @property
    def widened(self) -> int:
        """The number of rows whose bandwidth was widened, as the local design was singular."""
        return 0

    @cached_property
    def _steps(self) -> dict[str, Array]:
        steps = {}
        for term, x in self.sample.points.terms.items():
            low, high = np.quantile(x[:: 1 + len(x) // 20_000], [0.05, 0.95], axis=0)
            steps[term] = self.relative_step * np.where(high > low, high - low, np.ptp(x, axis=0))
        return steps

    def _points(self, at: Points | ArrayLike | None) -> Points:
        return self.sample.points if at is None else Points.of(at)
