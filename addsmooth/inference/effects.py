"""Terms, coefficients, partial effects and slopes, as linear functionals of a fit.

A functional is a row d of the smoother's read-out, or an average of such rows. Its estimate is
d · coefficients. `rows` holds one functional in each column, as `read_transposed` returns them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from operator import mul

import numpy as np

from addsmooth.estimators.curves import Width, additive_columns, curves_of
from addsmooth.estimators.fit import Fit
from addsmooth.estimators.problem import Problem, even_rows
from addsmooth.projection import Columns, Points
from addsmooth.projection.lines import Interpolation
from addsmooth.projection.points import Array, grouping
from addsmooth.projection.smoother import Posterior
from addsmooth.terms import INTERCEPT, Term


@dataclass(frozen=True, eq=False)
class Effects:
    fit: Fit

    def estimate(self, rows: Array) -> Array:
        return np.asarray(rows.T @ self.fit.coefficients[:, 0])

    def rows_at(self, term: Term, x: Array) -> Array:
        """The term's value at each point."""
        identity = grouping(np.arange(len(x)), np.ones(len(x)), len(x))
        return self.fit.smoother.read_transposed(identity, Points({term.label: x}))

    def mean_row(self, term: Term) -> Array:
        """The term's mean over the data."""
        sample = self.fit.problem.unweighted.sample

        def make() -> Array:
            shares = sample.weights[:, None] / len(sample)
            return self.fit.smoother.read_transposed(shares, sample.points.only(term.label))

        return self.fit.problem.remember(("mean", term.label), make)

    def term_values(self, term: Term, at: Points) -> Array:
        """Centred over the data."""
        return self.fit.read(at.only(term.label)) - self.estimate(self.mean_row(term))

    @cached_property
    def parameters(self) -> tuple[Array, Array]:
        """The linear coefficients' functionals and estimates. Smooth terms are centred."""
        problem, size = self.fit.problem, self.fit.smoother.size
        slopes, level = dict[Term, Array](), np.zeros((size, 1))
        for term in problem.terms:
            x = problem.x(term)
            if not term.linear:
                level += self.mean_row(term)
            elif term.label == INTERCEPT:
                level, slopes[term] = level + self.rows_at(term, x[:1]), np.zeros((size, 1))
            else:
                steps = np.abs(x - x[0]).max(axis=0) + (np.ptp(x, axis=0) == 0)
                at = x.mean(axis=0) + np.vstack([0 * steps, np.diag(steps)])
                rows = self.rows_at(term, at)
                slopes[term] = (rows[:, 1:] - rows[:, :1]) / (np.diag(at[1:]) - at[0])
                level += rows[:, :1] - slopes[term] @ at[:1].T
        # The fit's level belongs to the intercept, or to each dummy of a factor that replaces it.
        constant = problem.constant_term
        holds = np.array([term == constant for term in slopes for _ in term.covariates], float)
        rows = np.hstack([np.zeros((size, 0)), *slopes.values()]) + level * holds
        return rows, self.estimate(rows) + self.fit.shift * holds

    def grid(self, term: Term, covariate: int) -> Array:
        """Where a curve is shown by default: closer together where the data are dense."""
        x, axis = self.fit.problem.x(term)[:, covariate], self.fit.problem.axis(term, covariate)
        count = 100 if self.cheap or not term.multivariate else 40
        tails = [np.sort(x[beyond]) for beyond in (x < axis.low, x > axis.high) if beyond.any()]
        outliers = [tail[np.linspace(0, len(tail) - 1, 8).astype(int)] for tail in tails]
        return np.unique(np.concatenate([axis.inverse(np.linspace(0, 1, count)), *outliers]))

    def partial_rows(
        self, term: Term, covariate: int, at: Array, level: int | None = None, slope: bool = False
    ) -> Array:
        """The term with one covariate set to each of `at`, averaged over its other covariates."""
        others, shares = np.array([[0.0, 1 if level is None else level]]), np.ones(1)
        if term.multivariate:
            rows, shares = self.background()
            others = self.fit.problem.x(term)[rows]
        x = np.tile(others[:, : self.fit.problem.x(term).shape[1]], (len(at), 1))
        x[:, covariate] = np.repeat(at, len(others))
        group, shares = np.repeat(np.arange(len(at)), len(others)), np.tile(shares, len(at))
        smoother, points = self.fit.smoother, Points({term.label: x})
        stencil = (
            smoother.stencil(points, term.label, covariate)
            if slope
            else [(np.ones(len(x)), points)]
        )
        parts = (
            smoother.read_transposed(grouping(group, f * shares, len(at)), p) for f, p in stencil
        )
        return np.asarray(sum(parts))

    def centred_curve(
        self, term: Term, covariate: int, level: int | None = None
    ) -> tuple[Array, Array, Array]:
        """The default grid, the partial effect on it, and the centre that was taken from that."""

        def make() -> tuple[Array, Array, Array]:
            grid = self.grid(term, covariate)
            rows = self.partial_rows(term, covariate, grid, level)
            if term.by and level is None:  # a varying coefficient has a level of its own
                centre = np.zeros((len(rows), 1))
            elif term.by or term.multivariate:
                centre = rows @ self._grid_shares(term, covariate, grid, level)[:, None]
            else:
                centre = self.mean_row(term)
            return grid, rows - centre, centre

        return self.fit.problem.remember(("curve", term.label, covariate, level), make)

    def curve_values(self, term: Term, covariate: int, x: Array, level: int | None = None) -> Array:
        """The centred partial effect at many values, interpolated from its grid."""
        grid, rows, _ = self.centred_curve(term, covariate, level)
        return Interpolation(grid, self.estimate(rows)[:, None])(x)[:, 0]

    def nonadditive(self, term: Term, x: Array) -> Array:
        """The term less its nearest additive function, in least absolute deviations over the data.

        Least squares would smear an interaction in one corner over the whole surface.
        """

        def rest(x: Array) -> Array:
            curves = sum(self.curve_values(term, j, x[:, j]) for j in range(x.shape[1]))
            return np.asarray(self.fit.read(Points({term.label: x})) - curves)

        def additive() -> tuple[Columns, Array]:
            problem = self.fit.problem.unweighted.with_terms([term]).thinned(2000)
            cells = int(np.clip(len(problem) / len(term.covariates) / 20, 2, 10))
            columns = additive_columns(problem, {c: Width(cells) for c in curves_of(problem.terms)})
            basis, target = columns.matrix(problem.sample.points), rest(problem.x(term))
            weights, floor = problem.sample.weights, 0.02 * target.std() + 1e-300
            for _ in range(25):
                normal = basis.T @ (weights[:, None] * basis) + np.diag(0.1 * columns.roughness)
                coefficients = np.linalg.solve(normal, basis.T @ (weights * target))
                weights = problem.sample.weights / np.maximum(
                    np.abs(target - basis @ coefficients), floor
                )
                weights = weights / weights.mean()
            return columns, coefficients[:, None]

        columns, coefficients = self.fit.problem.remember(("additive part", term.label), additive)
        return np.asarray(rest(x) - columns.read(coefficients, Points({term.label: x}))[:, 0])

    @property
    def cheap(self) -> bool:
        """Whether reading the fit costs little, whatever the rows."""
        return isinstance(self.fit.smoother, Posterior)

    def background(self) -> tuple[Array, Array]:
        """The rows that a partial effect averages over, and their shares. Many rows are sampled."""
        problem, n = self.fit.problem.unweighted, len(self.fit.problem)
        most = np.clip(n // 20, 500, 2000) if self.cheap else np.clip(150_000 // n, 50, 300)

        def sampled() -> tuple[Array, Array]:
            rows = even_rows(problem.sample, self.fit.centred_fit, most)
            return rows, _calibrated(problem, rows)

        return self.fit.problem.remember("background", sampled)

    def _grid_shares(self, term: Term, covariate: int, grid: Array, level: int | None) -> Array:
        """Quadrature weights that average a curve on the grid over the data."""
        problem = self.fit.problem.unweighted
        x, w = problem.x(term)[:, covariate], problem.sample.weights
        if level is not None:
            w = w * (problem.x(term)[:, -1] == level)
        return Interpolation(grid).average(x, w)


def _calibrated(problem: Problem, rows: Array) -> Array:
    """Shares for a sample of rows, under which it has the covariates' moments of all the rows."""
    w, columns = problem.sample.weights, [np.ones(len(rows))]
    shares = w[rows] / w[rows].sum()
    covariates = [x for term in problem.terms for x in problem.x(term).T[: len(term.covariates)]]
    degree = min(len(rows) // (5 * len(covariates)), 4)
    if len(rows) == len(w) or not degree:
        return shares
    for x in covariates:
        low, high = x[rows].min(), x[rows].max()
        u = (np.clip(x, low, high) - (low + high) / 2) / (high - low or 1)
        columns += [power[rows] - w @ power / w.sum() for power in accumulate([u] * degree, mul)]
    z = np.column_stack(columns)
    gaps = np.eye(len(columns))[0] - shares @ z
    return shares * (1 + z @ np.linalg.lstsq(z.T @ (shares[:, None] * z), gaps, rcond=1e-9)[0])
