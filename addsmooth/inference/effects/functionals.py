"""Terms, coefficients, partial effects and slopes, as linear functionals of a fit.

A functional is a row d of the smoother's read-out, or an average of such rows. Its estimate is
d · coefficients. `rows` holds one functional in each column, as `read_transposed` returns them.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import accumulate
from operator import mul

import numpy as np

from addsmooth.fitting.fit import Fit
from addsmooth.projection import Blocks, Columns, Component, Points
from addsmooth.projection.bases.basis import Basis, Constant
from addsmooth.projection.bases.directions import Contrasts
from addsmooth.projection.bases.lines import BlendedLines, Interpolation
from addsmooth.projection.bases.products import Product
from addsmooth.projection.points import Array, grouping
from addsmooth.published.problem import Problem
from addsmooth.search.ordering import canonical_order, evenly
from addsmooth.terms import Term
from addsmooth.terms.curves import curves_of

POINTS_PER_DF = 8  # of a curve's default grid


@dataclass(frozen=True, eq=False)
class Effects:
    fit: Fit
    means: dict[str, Array] = field(default_factory=dict)  # by term, once known

    def estimate(self, rows: Array) -> Array:
        return np.asarray(rows.T @ self.fit.coefficients[:, 0])

    def rows_at(self, term: Term, x: Array) -> Array:
        """The term's value at each point."""
        identity = grouping(np.arange(len(x)), np.ones(len(x)), len(x))
        return self.fit.smoother.read_transposed(identity, Points({term.label: x}))

    def mean_row(self, term: Term) -> Array:
        """The term's mean over the data."""
        if term.label not in self.means:
            sample = self.fit.problem.unweighted.sample
            shares, points = sample.weights[:, None] / len(sample), sample.points.only(term.label)
            self.means[term.label] = self.fit.smoother.read_transposed(shares, points)
        return self.means[term.label]

    def term_values(self, term: Term, at: Points) -> Array:
        """Centred over the data; random effects have their own centre."""
        return self.fit.read(at.only(term.label)) - (
            0 if term.random else self.estimate(self.mean_row(term))
        )

    def resolution(self, term: Term) -> int:
        """How many points draw the term's most detailed curve."""
        selection = self.fit.selection
        if not (selection and selection.findings):
            return (
                0
                if term.multivariate or not term.smooth
                else int(POINTS_PER_DF * self.fit.smoother.traces[term.label])
            )
        own = [f for f in selection.findings if f.term == term.label and len(f.covariates) == 1]
        curves = max((f.edf for f in own if f.role != "window"), default=0)
        return min(int(POINTS_PER_DF * curves + 100 * sum(f.role == "window" for f in own)), 2000)

    def grid(self, term: Term, covariate: int, level: int | None = None) -> Array:
        """Where a curve is shown by default: closer together where the data are dense."""
        data, axis = self.fit.problem.x(term), self.fit.problem.axis(term, covariate)
        x = data[:, covariate] if level is None else data[data[:, -1] == level, covariate]
        x = x if np.ptp(x) > 0 else data[:, covariate]
        count = max(100 if self.cheap or not term.multivariate else 40, self.resolution(term))
        if term.period and np.ptp(x) > term.period[covariate]:  # one turn of a cycle shows all
            return x.min() + np.linspace(0, term.period[covariate], count)
        tails = [np.sort(x[beyond]) for beyond in (x < axis.low, x > axis.high) if beyond.any()]
        outliers = [tail[np.linspace(0, len(tail) - 1, 8).astype(int)] for tail in tails]
        first, last = axis(np.array([x.min(), x.max()]))
        inside = axis.inverse(np.linspace(first, last, count))
        inside[[0, -1]] = np.clip([x.min(), x.max()], axis.low, axis.high)
        return np.unique(np.concatenate([inside.clip(*inside[[0, -1]]), *outliers]))

    def partial_rows(
        self, term: Term, covariate: int, at: Array, level: int | None = None, slope: bool = False
    ) -> Array:
        """The term with one covariate set to each of `at`, averaged over its other covariates."""
        others, shares = np.array([[0.0, 1 if level is None else level]]), np.ones(1)
        if term.multivariate:
            rows, shares = self.background()
            others = self.fit.problem.x(term)[rows]
            if term.by:
                others[:, -1] = 1 if level is None else level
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
            grid = self.grid(term, covariate, level)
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
            """The curves come off first, since they are finer than the additive fit below."""
            graded = [j for j in range(len(term.covariates)) if not (term.levels_of(j) or term.by)]
            curves = sum(self.curve_values(term, j, x[:, j]) for j in graded)
            return np.asarray(self.fit.read(Points({term.label: x})) - curves)

        def additive() -> tuple[Blocks, Array]:
            problem = self.fit.problem.unweighted.with_terms([term]).thinned(2000)
            cells = int(np.clip(len(problem) / len(curves_of((term,))) / 20, 2, 10))
            bases: list[Basis] = [Constant(term.label)]
            for curve in curves_of((term,)):
                j, by = curve.covariate, curve.by(problem.sample)
                if levels := term.levels_of(j):
                    factor = Contrasts(term.label, j, np.arange(len(levels)))
                    bases.append(
                        Product(term.label, (factor,), np.arange(factor.size)[:, None], by)
                    )
                else:
                    bases.append(
                        Component(term.label, j, BlendedLines.on(problem.axis(term, j), cells), by)
                    )
            columns = Columns.of(bases, problem.sample)
            basis = columns.blocks.matrix(problem.sample.points)[:, columns.kept]
            target = rest(problem.x(term))
            weights, floor = problem.sample.weights, 0.02 * target.std() + 1e-300
            for _ in range(25):
                normal = basis.T @ (weights[:, None] * basis) + 0.1 * columns.penalty_matrix()
                coefficients = np.linalg.solve(normal, basis.T @ (weights * target))
                weights = problem.sample.weights / np.maximum(
                    np.abs(target - basis @ coefficients), floor
                )
                weights = weights / weights.mean()
            whole = np.zeros((columns.blocks.size, 1))
            whole[columns.kept, 0] = coefficients
            return columns.blocks, whole

        blocks, coefficients = self.fit.problem.remember(("additive part", term.label), additive)
        return np.asarray(rest(x) - blocks.read(coefficients, Points({term.label: x}))[:, 0])

    @property
    def cheap(self) -> bool:
        """Whether reading the fit costs little, whatever the rows."""
        return self.fit.posterior is not None

    def background(self, affordable: int = 0) -> tuple[Array, Array]:
        """The rows that an effect averages over, and their shares.

        Many rows are sampled: as many as are `affordable` for a fit that is cheap to read.
        """
        problem, n = self.fit.problem.unweighted, len(self.fit.problem)
        most = (
            max(np.clip(n // 20, 500, 2000), affordable)
            if self.cheap
            else np.clip(150_000 // n, 50, 300)
        )
        if most >= n:
            return np.arange(n), problem.sample.weights / n

        def sampled() -> tuple[Array, Array]:
            order = problem.remember(
                "by fit",
                lambda: canonical_order(problem.sample.points, self.fit.centred_fit, problem.terms),
            )
            rows = evenly(order, most)
            return rows, _calibrated(problem, rows)

        return self.fit.problem.remember(("background", most), sampled)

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
    covariates = [
        x
        for term in problem.terms
        if not term.coded
        for x in problem.x(term).T[: len(term.covariates)]
    ]
    degree = min(len(rows) // (5 * len(covariates) + 1), 4)
    if len(rows) == len(w) or not degree:
        return shares
    for x in covariates:
        low, high = x[rows].min(), x[rows].max()
        u = (np.clip(x, low, high) - (low + high) / 2) / (high - low or 1)
        columns += [power[rows] - w @ power / w.sum() for power in accumulate([u] * degree, mul)]
    z = np.column_stack(columns)
    gaps = np.eye(len(columns))[0] - shares @ z
    return shares * (1 + z @ np.linalg.lstsq(z.T @ (shares[:, None] * z), gaps, rcond=1e-9)[0])
