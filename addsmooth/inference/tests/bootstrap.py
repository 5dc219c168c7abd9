"""The one test: a score test in a null fit's working model, judged by a wild bootstrap.

The null's penalties are further rows, so its curves and group effects count as random. A rung of
the test projects the residuals on some probe columns, fixed without looking at y. The statistic
is the largest standardised gain over the rungs. Draws flip the sign of each independent unit: a
row, a cluster or a stretch of time, and each random coefficient.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
from scipy import sparse, special

from addsmooth.errors import SmoothError
from addsmooth.fitting.fit import Fit
from addsmooth.inference.clusters import restored
from addsmooth.inference.random_parts import PenaltyRows
from addsmooth.inference.robust import merged
from addsmooth.projection.points import Array, Matrix, grouping, row_dots

DRAWS = 1999
UNITS = 1000  # more rows or clusters than this share their random signs
FEWEST_UNITS = 6
LEAST_REST = 1e-5  # the null has absorbed a probe of which it leaves a smaller share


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
    columns: in its whitened rows, and then in its penalty's.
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
        self.root, self.prior = null.problem.sample.root, PenaltyRows(null)
        self.residuals = self._rest(null.residuals[:, None], null.coefficients)[:, 0]

    def probes(self, columns: Array, degree: Array) -> Probes:
        fits = self.null.smoother.solve(columns)
        rest = columns - self.null.smoother.read(fits, self.null.problem.sample.points)
        return Probes(self._rest(rest, fits), degree, np.square(self.root @ columns).sum(axis=0))

    def run(self, sets: Sequence[Probes], nuisance: Array | None = None) -> list[Array]:
        """Return each set's gains by rung: observed in column 0, and then in each draw.

        `nuisance` is an orthonormal basis of further directions that the null allows.
        """
        noise = self._usual_noise if nuisance is None else self._noise(nuisance)
        gains, unit = [], np.abs(self.residuals).mean() + 1e-300
        for probes in sets:
            basis, ends = ladder_basis(probes, nuisance)
            draws = ((noise.T @ basis).T / unit).astype(np.float32) @ self._signs[: noise.shape[1]]
            scores = np.column_stack([basis.T @ self.residuals / unit, draws])
            gains.append(np.cumsum(scores**2, axis=0)[ends - 1])
        return gains

    def result(self, null: str, gains: Iterable[Array]) -> TestResult:
        """Test by the largest rung, standardised by its draws on Wilson and Hilferty's scale."""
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
        rounding = max(1e-12 * problem.y.var(), (1e-14 * self.null.shift) ** 2)
        return bool(np.mean(self.null.residuals**2) <= rounding)

    def _rest(self, residuals: Array, coefficients: Array) -> Array:
        return np.vstack([self.root @ residuals, -self.prior.root @ coefficients])

    @cached_property
    def _usual_noise(self) -> Matrix:
        return self._noise(np.zeros((len(self.residuals), 0)))

    def _noise(self, nuisance: Array) -> Matrix:
        """Return the errors that the residuals show, in a column for each random sign."""
        null, n = self.null, len(self.null.problem)
        errors, of_prior = np.split(self.residuals - nuisance @ (nuisance.T @ self.residuals), [n])
        leverage = null.smoother.leverage + row_dots(nuisance, nuisance)[:n]
        errors = errors / np.sqrt(1 - np.clip(leverage, 0, 0.9))
        sizes = self.prior.sizes(of_prior, float(np.sqrt(np.mean(errors**2))))
        if self.groups is not None and null.problem.sample.series is None:
            root = self.root.diagonal()
            errors = root * np.sum(restored(null, errors / root, self.groups), axis=0)
        units = np.arange(n) if self.groups is None else self.groups
        rows = merged(grouping(units, errors, self.units), null, UNITS, self.seed)
        # The prior's rows follow by size, an order that no name of a term or a level can change.
        ranks = rows.shape[1] + np.argsort(np.argsort(-np.abs(of_prior), kind="stable"))
        width, signs = min(rows.shape[1] + len(ranks), UNITS), self._signs.ravel()
        rows.resize(n, width)
        own = grouping(ranks % UNITS, sizes * signs[ranks % signs.size], width)
        return sparse.vstack([rows, own], format="csr")

    @cached_property
    def _signs(self) -> Array:
        return _usual_signs() if self.seed == 0 else _signs(self.seed)


def _signs(seed: int | None) -> Array:
    bits = np.random.default_rng(seed).integers(2, size=(UNITS, DRAWS), dtype=np.int8)
    return 2 * bits.astype(np.float32) - 1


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
        keep = values > (1e-12 if degree == 0 else LEAST_REST)
        basis = np.hstack([basis, columns @ (vectors[:, keep] / np.sqrt(values[keep]))])
        ends += [basis.shape[1]] * bool(keep.any())
    return basis, np.array(ends, int)
