"""Wild bootstrap tests of a null fit, against a ladder of smoothers fixed without looking at y.

Each rung projects the null's residuals on some probe columns: polynomials in one warped covariate,
or their products for several. The statistic is the largest standardised gain over the rungs. As
all of this is linear in the errors, a draw is one column of a matrix product.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
from scipy import special

from addsmooth.errors import SmoothError
from addsmooth.fitting.fit import Fit
from addsmooth.inference.robust import merged, restored_cluster_means
from addsmooth.projection.points import Array, grouping, row_dots

DRAWS = 1999
UNITS = 1000  # more rows or clusters than this share their random signs
FEWEST_UNITS = 6


@dataclass(frozen=True)
class TestResult:
    """The outcome of a hypothesis test."""

    __test__ = False  # not a pytest class

    null: str
    statistic: float
    pvalue: float
    method: str = "wild bootstrap"

    def __repr__(self) -> str:
        outcome = f"statistic = {self.statistic:.4g}, p-value = {self.pvalue:.3g}"
        return f"H0: {self.null}\n{outcome} ({self.method})"


@dataclass(frozen=True, eq=False)
class Probes:
    """Directions in which an alternative may lie, and the rungs that use them.

    Column k belongs to every rung from `degree[k]` up. `rest` is what the null fit leaves of the
    columns, times the root of the weights.
    """

    rest: Array
    degree: Array
    size: Array  # each column's squared norm before the null fit


class ScoreTest:
    """Tests of one null fit. They share its residuals and their random signs."""

    def __init__(self, null: Fit, groups: Array | None, seed: int | None) -> None:
        self.null, self.groups, self.seed = null, groups, seed
        self.units = len(null.problem) if groups is None else int(groups.max()) + 1
        if self.units < FEWEST_UNITS:
            raise SmoothError(
                f"A test needs at least {FEWEST_UNITS} clusters, and there are {self.units}: with "
                "fewer, no outcome has a chance below 5%."
            )
        self.root = null.problem.sample.root
        self.y = self.root @ null.problem.y

    def probes(self, columns: Array, degree: Array) -> Probes:
        """The null smoother is taken out twice, so that its own bias cannot pass for a finding."""
        size, rest = np.square(self.root @ columns).sum(axis=0), columns
        for _ in range(2):
            rest = rest - self.null.smoother.apply(rest)
        return Probes(self.root @ rest, degree, size)

    def run(self, sets: Sequence[Probes], nuisance: Array | None = None) -> list[Array]:
        """For each set, the gain of each rung: observed in column 0, and then in each draw.

        `nuisance` is an orthonormal basis of further directions that the null allows.
        """
        residuals, leverage = self.root @ self.null.residuals, self.null.smoother.leverage
        if nuisance is not None:
            residuals = residuals - nuisance @ (nuisance.T @ residuals)
            leverage = leverage + row_dots(nuisance, nuisance)
        residuals = residuals / np.sqrt(1 - np.clip(leverage, 0, 0.9))
        n = len(residuals)
        if self.groups is None:
            noise = grouping(np.arange(n), residuals, n)
        else:
            if self.null.problem.sample.series is None:
                root = self.root.diagonal()
                residuals = root * restored_cluster_means(self.null, residuals / root, self.groups)
            noise = grouping(self.groups, residuals, int(self.groups.max()) + 1)
        noise = merged(noise, self.null, UNITS, self.seed)
        gains, unit = [], np.abs(residuals).mean() + 1e-300
        for probes in sets:
            basis, ends = ladder_basis(probes, nuisance)
            draws = ((noise.T @ basis).T / unit).astype(np.float32) @ self._signs[: noise.shape[1]]
            scores = np.column_stack([basis.T @ self.y / unit, draws])
            gains.append(np.cumsum(scores**2, axis=0)[ends - 1])
        return gains

    def result(self, null: str, gains: Iterable[Array]) -> TestResult:
        """The largest rung, each standardised by its draws on Wilson and Hilferty's scale."""
        rungs = np.cbrt(np.vstack([np.zeros((0, DRAWS + 1)), *gains]))
        if not len(rungs) or self.exact:
            return TestResult(null, 0.0, 1.0)
        draws = rungs[:, 1:]
        centre, spread = draws.mean(axis=1, keepdims=True), draws.std(axis=1, keepdims=True)
        z = np.max((rungs - centre) / (spread + 1e-300), axis=0)
        pvalue = float(np.mean(z >= z[0] - 1e-9))
        if pvalue * (DRAWS + 1) < 1.5:  # beyond every draw: a Bonferroni bound on the normal tail
            pvalue = min(pvalue, max(len(rungs) * float(special.ndtr(-z[0])), 1e-16))
        return TestResult(null, float(z[0]), max(pvalue, 2.0 ** (1 - min(self.units, 1000))))

    @property
    def exact(self) -> bool:
        """Whether the null leaves only rounding errors."""
        problem = self.null.problem
        return bool(
            np.mean(self.null.residuals**2)
            <= max(1e-12 * problem.y.var(), (1e-14 * self.null.shift) ** 2)
        )

    @cached_property
    def _signs(self) -> Array:
        return _usual_signs() if self.seed == 0 else _signs(self.seed)


def _signs(seed: int | None) -> Array:
    return (
        2
        * np.random.default_rng(seed)
        .integers(2, size=(UNITS, DRAWS), dtype=np.int8)
        .astype(np.float32)
        - 1
    )


_usual_signs = cache(partial(_signs, 0))


def ladder_basis(probes: Probes, nuisance: Array | None = None) -> tuple[Array, Array]:
    """An orthonormal basis, rung after rung, and where each rung that adds something ends."""
    basis = np.zeros((len(probes.rest), 0))
    ends = []
    for degree in np.unique(probes.degree):
        own = (probes.degree == degree) & (probes.size > 0)
        columns = probes.rest[:, own] / np.sqrt(probes.size[own])
        for known in (basis, nuisance):
            if known is not None:
                columns = columns - known @ (known.T @ columns)
        values, vectors = np.linalg.eigh(columns.T @ columns)
        keep = values > (1e-12 if degree == 0 else 2e-3)  # the null has absorbed the others
        basis = np.hstack([basis, columns @ (vectors[:, keep] / np.sqrt(values[keep]))])
        ends += [basis.shape[1]] * bool(keep.any())
    return basis, np.array(ends, int)
