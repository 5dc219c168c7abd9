"""Smoothers that solve a small problem at every point: local linear (2.1) and Nadaraya-Watson."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from addsmooth.projection.kernels import Kernel
from addsmooth.projection.points import (
    Array,
    Matrix,
    Points,
    Sample,
    dense,
    row_dots,
    stacked,
    summed,
)
from addsmooth.projection.smoother import Smoother, Stencil

STEADY = 1.5  # a widened fit must be no noisier than this many observations
WILD = 25.0  # and a fit noisier than this is as good as singular


class Pointwise(Smoother):
    """Its coefficients are the responses themselves, and its read-out their weights at a point.

    Beyond a `margin` around the data it continues along its local plane.
    """

    margin: Array | float = 0.0

    def __init__(self, sample: Sample, term: str) -> None:
        self.sample, self.term, self.size = sample, term, len(sample)
        self.x = sample.points.terms[term]
        self.low, self.high = self.x.min(axis=0), self.x.max(axis=0)

    @abstractmethod
    def plane_weights(self, at: Array, direction: Array) -> tuple[Array, Array]:
        """The weights of direction · (level, slopes) at each point, and which were widened."""

    def weights(self, at: Array, slope: int | None = None) -> Array:
        """The (points, rows) weights of the responses in the level, or in one slope."""
        inside = self.nearest(at)
        direction = np.column_stack([np.ones(len(at)), at - inside])
        if slope is not None:
            direction = np.tile(np.eye(at.shape[1] + 1)[slope + 1], (len(at), 1))
        return self.plane_weights(inside, direction)[0]

    def nearest(self, at: Array) -> Array:
        return np.clip(at, self.low - self.margin, self.high + self.margin)

    def scaled(self, widths: Array) -> Array:
        """Half-widths on covariates scaled to [-1, 1], capped at 2."""
        return np.minimum(2 * widths / (self.high - self.low), 2)

    def solve(self, y: Matrix) -> Array:
        return dense(y)

    def solve_transposed(self, rows: Array) -> Array:
        return rows

    def read(self, coefficients: Array, at: Points) -> Array:
        if self.term not in at.terms:
            return np.zeros((len(at), coefficients.shape[1]))
        x = at.terms[self.term]
        if x is self.x and at.slope is None and coefficients.shape[1] == 1:
            return self.assess(coefficients[:, 0])[0][:, None]  # and keep the leverages
        return stacked(lambda k: self.weights(x[k], at.slope) @ coefficients, len(x), self.work)

    def read_transposed(self, v: Matrix, at: Points) -> Array:
        if self.term not in at.terms:
            return np.zeros((self.size, v.shape[1]))
        x = at.terms[self.term]
        return summed(lambda k: (v[k].T @ self.weights(x[k], at.slope)).T, len(x), self.work)

    def noise_variance(self, at: Points, noise: Matrix) -> Array:
        x = at.terms[self.term]
        return stacked(lambda k: np.sum((self.weights(x[k]) @ noise) ** 2, 1), len(x), self.work)

    def stencil(self, at: Points, term: str, covariate: int) -> Stencil:
        return [(np.ones(len(at)), replace(at.only(term), slope=covariate))]

    def assess(self, y: Array) -> tuple[Array, Array]:
        """One pass gives the fit, the leverages and the rows widened."""

        def chunk(part: slice) -> Array:
            at = self.x[part]
            weights, widened = self.plane_weights(at, np.eye(1, at.shape[1] + 1).repeat(len(at), 0))
            return np.column_stack([weights @ y, weights.diagonal(part.start), widened])

        fitted, leverage, widened = stacked(chunk, self.size, self.work).T
        self._at_data = leverage, int(widened.sum())
        return fitted, leverage

    @cached_property
    def _at_data(self) -> tuple[Array, int]:
        self.assess(np.zeros(self.size))
        return self._at_data

    @property
    def leverage(self) -> Array:
        return self._at_data[0]

    @property
    def widened(self) -> int:
        return self._at_data[1]

    @property
    def traces(self) -> dict[str, float]:
        return {self.term: float(self.leverage.sum())}

    @property
    def work(self) -> int:
        """How many numbers one point needs."""
        return 4 * self.size


def widen(
    attempt: Callable[[Array, Array], tuple[Array, Array]], count: int, tolerated: float
) -> tuple[Array, Array]:
    """Repeat `attempt(points, factors)` with wider kernels where its fit is singular or wild.

    An attempt returns a result and a variance (inf if singular) for each point.
    """
    result, variance = attempt(np.arange(count), np.ones(count))
    widened = ~(variance <= tolerated)
    left, factor = np.flatnonzero(widened), 1.0
    while len(left) and factor < 1e15:
        factor *= 1.25 if factor < 4 else min(factor / 2, 100)
        result[left], variance = attempt(left, np.full(len(left), factor))
        left = left[~(variance <= STEADY)]
    return result, widened


class Designs:
    """Local designs [1, X_i - x] for many points x at once, from products with raw monomials."""

    def __init__(self, x: Array) -> None:
        self.centre, self.scale = np.median(x, axis=0), np.maximum(x.std(axis=0), 1e-300)
        self.rows = self._monomials(x)
        self._upper = np.triu_indices(self.rows.shape[1])
        self._products = self.rows[:, self._upper[0]] * self.rows[:, self._upper[1]]

    def moments(self, kernel: Array, at: Array) -> tuple[Array, Array]:
        """Each point's Σ_i k_i z_i z_i' in data units, and the size of its rounding errors."""
        raw = np.empty((len(at), self.rows.shape[1], self.rows.shape[1]))
        raw[:, self._upper[0], self._upper[1]] = raw.mT[:, *self._upper] = kernel @ self._products
        shift = self._shift(at)
        sizes = np.einsum("kab,kbb->ka", shift**2, raw)
        return shift @ raw @ shift.mT, np.sqrt(sizes + 1e-290)

    def sums(self, kernel: Array, at: Array) -> Array:
        """Each point's Σ_i k_i z_i."""
        return np.einsum("kab,kb->ka", self._shift(at), kernel @ self.rows)

    def inverses(self, moments: Array, sizes: Array) -> tuple[Array, Array]:
        """The inverse moments, and which of them are regular."""
        outer = sizes[:, :, None] * sizes[:, None, :]
        inverse = np.linalg.inv(moments / outer + 1e-15 * np.eye(sizes.shape[1]))
        regular = np.abs(inverse).max(axis=(1, 2)) < 1e11
        return inverse * regular[:, None, None] / outer, regular

    def weights(self, kernel: Array, at: Array, gains: Array) -> Array:
        """k_i · gains'z_i, for each point's row of `gains`."""
        weights = self.raw_gains(at, gains[:, None])[:, 0] @ self.rows.T
        weights *= kernel
        return weights

    def raw_gains(self, at: Array, gains: Array) -> Array:
        """Rewrite rows that act on each point's design so that they act on the monomials."""
        return gains @ self._shift(at)

    def _monomials(self, x: Array) -> Array:
        return np.column_stack([np.ones(len(x)), (x - self.centre) / self.scale])

    def _shift(self, at: Array) -> Array:
        shift = np.tile(np.diag(np.r_[1.0, self.scale]), (len(at), 1, 1))
        shift[:, 1:, 0] = self.centre - at
        return shift


class Local(Pointwise):
    """The projection on the full space: a plane in the `sloped` covariates at each point."""

    def __init__(
        self,
        sample: Sample,
        term: str,
        bandwidth: Array,
        kernel: Kernel,
        sloped: Sequence[int],
        tolerated: float = WILD,
    ) -> None:
        super().__init__(sample, term)
        self.bandwidth, self.kernel, self.tolerated = bandwidth, kernel, tolerated
        self.sloped = list(sloped)
        self.margin = np.minimum(0.1 * (self.high - self.low), kernel.reach(bandwidth) / 3)
        self.designs = Designs(self.x[:, self.sloped])
        self._weighted = bool(np.any(sample.weights != 1))

    def kernels(self, at: Array, factors: Array | float = 1.0) -> Array:
        kernel = self.kernel.product(at, self.x, 1 / np.multiply.outer(factors, self.bandwidth))
        return np.multiply(kernel, self.sample.weights, out=kernel) if self._weighted else kernel

    @property
    def density(self) -> float:
        """What turns `kernels` into (1/n) K_h, on covariates scaled to [-1, 1]."""
        return float(np.prod(self.kernel.height / self.scaled(self.bandwidth))) / self.size

    def precision(self, at: Array) -> Array:
        """The information about the level at each point, on the scale of `density`."""

        def chunk(part: slice) -> Array:
            inverse, regular = self._inverses(self.kernels(at[part]), at[part])
            return self.density / np.where(regular, inverse[:, 0, 0], np.inf)

        return stacked(chunk, len(at), self.work)

    def plane_weights(self, at: Array, direction: Array) -> tuple[Array, Array]:
        def attempt(which: Array, factors: Array) -> tuple[Array, Array]:
            points, kernel = at[which], self.kernels(at[which], factors)
            inverse, regular = self._inverses(kernel, points)
            sloped = points[:, self.sloped]
            fitted = [0, *(j + 1 for j in self.sloped)]
            gains = np.einsum("ka,kab->kb", direction[which][:, fitted], inverse)
            weights = self.designs.weights(kernel, sloped, gains)
            if not self.sloped and direction[which, 1:].any():
                weights += self._derivative(kernel, points, factors, direction[which, 1:])
            variance = np.where(regular, inverse[:, 0, 0], np.inf)  # an upper bound
            doubtful = regular & (variance > STEADY)
            level = self.designs.weights(kernel[doubtful], sloped[doubtful], inverse[doubtful, 0])
            variance[doubtful] = row_dots(level, level)
            return weights, variance

        return widen(attempt, len(at), self.tolerated)

    def _inverses(self, kernel: Array, at: Array) -> tuple[Array, Array]:
        return self.designs.inverses(*self.designs.moments(kernel, at[:, self.sloped]))

    def _derivative(self, kernel: Array, at: Array, factors: Array, direction: Array) -> Array:
        """The exact directional derivative of a kernel average."""
        shares = kernel / (kernel.sum(axis=1, keepdims=True) + 1e-300)
        change = np.zeros_like(kernel)
        for j in np.flatnonzero(direction.any(axis=0)):
            h = factors[:, None] * self.bandwidth[j]
            change -= direction[:, [j]] * self.kernel.log_slope((self.x[:, j] - at[:, [j]]) / h) / h
        return shares * (change - row_dots(shares, change)[:, None])


class Index(Pointwise):
    """A smoother of the index x'β, as a function of x."""

    def __init__(self, sample: Sample, term: str, coefficients: Array, ridge: Pointwise) -> None:
        super().__init__(sample, term)
        self.coefficients, self.ridge = coefficients, ridge

    def nearest(self, at: Array) -> Array:
        return at

    def plane_weights(self, at: Array, direction: Array) -> tuple[Array, Array]:
        index = (at - self.x[0]) @ self.coefficients[:, None]
        inside = self.ridge.nearest(index)
        slope = direction[:, 1:] @ self.coefficients + direction[:, 0] * (index - inside)[:, 0]
        return self.ridge.plane_weights(inside, np.column_stack([direction[:, 0], slope]))
