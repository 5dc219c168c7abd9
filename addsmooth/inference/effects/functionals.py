"""Terms, coefficients, partial effects and slopes, as linear functionals of a fit.

A functional is a row d of the smoother's read-out, or an average of such rows. Its estimate is
d · coefficients. `rows` holds one functional in each column, as `read_transposed` returns them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from operator import mul

import numpy as np

from addsmooth.fitting.fit import Fit
from addsmooth.projection import Points
from addsmooth.projection.bases.lines import Interpolation
from addsmooth.projection.points import Array, Matrix, each_row, grouping
from addsmooth.published.problem import Problem
from addsmooth.search.budget import Budget
from addsmooth.search.ordering import canonical_order, evenly
from addsmooth.terms.term import Smooth, Term

POINTS_PER_DF = 8  # of a curve's default grid


@dataclass(frozen=True, eq=False)
class Effects:
    fit: Fit
    means: dict[str, Array] = field(default_factory=dict)  # by term, once known

    def estimate(self, rows: Array) -> Array:
        return np.asarray(rows.T @ self.fit.coefficients[:, 0])

    def rows_at(self, term: Term, x: Array) -> Array:
        """The term's value at each point."""
        identity = each_row(np.ones(len(x)))
        return self.fit.smoother.read_transposed(identity, Points({term.label: x}))

    def mean_row(self, term: Term) -> Array:
        """The term's mean over the data."""
        if term.label not in self.means:
            sample = self.fit.problem.unweighted.sample
            shares, points = sample.weights[:, None] / len(sample), sample.points.only(term.label)
            self.means[term.label] = self.fit.smoother.read_transposed(shares, points)
        return self.means[term.label]

    def term_values(self, term: Term, at: Points) -> Array:
        """Return a term's values, centred over the data unless they are random effects."""
        centre = 0 if term.random else self.estimate(self.mean_row(term))
        return self.fit.read(at.only(term.label)) - centre

    def resolution(self, term: Term, covariate: int | None = None) -> int:
        """How many points draw one of a term's curves, or by default the most detailed."""
        if not self.fit.findings:
            return int(POINTS_PER_DF * self.fit.smoother.traces[term.label]) * (term.kind == "s")
        own = [f for f in self.fit.findings if f.term == term.label and len(f.covariates) == 1]
        own = [f for f in own if covariate in (None, *f.covariates)]
        curves = max((f.edf for f in own if f.role != "window"), default=0)
        return min(int(POINTS_PER_DF * curves + 100 * sum(f.role == "window" for f in own)), 2000)

    def grid(self, term: Smooth, covariate: int, level: int | None = None) -> Array:
        """Where a curve is shown by default: closer together where the data are dense."""
        data, axis = self.fit.problem.x(term), self.fit.problem.axis(term, covariate)
        x = data[:, covariate] if level is None else data[data[:, -1] == level, covariate]
        x = x if np.ptp(x) > 0 else data[:, covariate]
        count = max(
            100 if self.cheap or not term.multivariate else 40, self.resolution(term, covariate)
        )
        if term.period and np.ptp(x) > term.period[covariate]:  # one turn of a cycle shows all
            return x.min() + np.linspace(0, term.period[covariate], count)
        tails = [np.sort(x[beyond]) for beyond in (x < axis.low, x > axis.high) if beyond.any()]
        outliers = [tail[np.linspace(0, len(tail) - 1, 8).astype(int)] for tail in tails]
        first, last = axis(np.array([x.min(), x.max()]))
        inside = axis.inverse(np.linspace(first, last, count))
        inside[[0, -1]] = np.clip([x.min(), x.max()], axis.low, axis.high)
        return np.unique(np.concatenate([inside.clip(*inside[[0, -1]]), *outliers]))

    def partial_rows(
        self, term: Smooth, covariate: int, at: Array, level: int | None = None, slope: bool = False
    ) -> Array:
        """Return the term with one covariate set to each of `at`, averaged over its others."""
        key = "curve", term.label, covariate, level, slope
        if not np.array_equal(self.fit.problem.memo.get(key, [None])[0], at):  # the last is kept
            self.fit.problem.memo[key] = at, self._averaged(term, covariate, at, level, slope)
        return self.fit.problem.memo[key][1]  # type: ignore[no-any-return]

    def _averaged(self, term: Smooth, j: int, at: Array, level: int | None, slope: bool) -> Array:
        """Only the parts that join the covariate to others need every value at every row."""
        fit, read = self.fit, partial(self._over, term, j, level, slope)
        background = self.background() if term.multivariate else (np.zeros(1, int), np.ones(1))
        if not (term.multivariate and fit.by_parts):
            return read(fit.smoother.read_transposed, at, *background)
        first = background[0][:1], np.ones(1)
        others = [f for f in fit.findings if f.term == term.label and f.covariates != (j,)]
        total = read(fit.smoother.read_transposed, at, *first)
        for joint, values in ((True, at), (False, at[:1])):
            if own := [f for f in others if (j in f.covariates) == joint]:
                cross = fit.blocks_of(own).cross
                total += read(cross, values, *background) - read(cross, values, *first)
        return total

    def _over(
        self,
        term: Smooth,
        j: int,
        level: int | None,
        slope: bool,
        cross: Callable[[Matrix, Points], Array],
        at: Array,
        rows: Array,
        shares: Array,
    ) -> Array:
        """Average the columns that `cross` sums over some rows, at each value of a covariate."""
        x = np.tile(self.fit.problem.x(term)[rows], (len(at), 1))
        x[:, j] = np.repeat(at, len(rows))
        if term.by:
            x[:, -1] = 1 if level is None else level
        group, shares = np.repeat(np.arange(len(at)), len(rows)), np.tile(shares, len(at))
        smoother, points = self.fit.smoother, Points({term.label: x})
        stencil = smoother.stencil(points, term.label, j) if slope else [(np.ones(len(x)), points)]
        parts = [(grouping(group, factor * shares, len(at)), own) for factor, own in stencil]
        return np.asarray(sum(cross(*part) for part in parts))

    def centre(self, term: Smooth, covariate: int, level: int | None = None) -> Array:
        """Return the mean of a partial effect over the data."""
        if term.by and level is None:  # a varying coefficient has a level of its own
            return np.zeros((self.fit.smoother.size, 1))
        if not (term.by or term.multivariate):
            return self.mean_row(term)
        problem, grid = self.fit.problem.unweighted, self.grid(term, covariate, level)
        x, w = problem.x(term), problem.sample.weights
        w = w if level is None else w * (x[:, -1] == level)
        shares = Interpolation(grid).average(x[:, covariate], w)
        return self.partial_rows(term, covariate, grid, level) @ shares[:, None]

    @property
    def cheap(self) -> bool:
        """Whether reading the fit costs little, whatever the rows."""
        return self.fit.posterior is not None

    def background(self, affordable: int = 0) -> tuple[Array, Array]:
        """The rows that an effect averages over, and their shares.

        Many rows are sampled: as many as are `affordable` for a fit that is cheap to read.
        """
        problem, n = self.fit.problem.unweighted, len(self.fit.problem)
        most = max(Budget.background(n, self.cheap), affordable * self.cheap)
        if most >= n:
            return np.arange(n), problem.sample.weights / n

        def sampled() -> tuple[Array, Array]:
            rows = problem.sample.points, self.fit.centred_fit, problem.terms
            order = problem.remember("by fit", lambda: canonical_order(*rows))
            return evenly(order, most), _calibrated(problem, evenly(order, most))

        return self.fit.problem.remember(("background", most), sampled)


def _calibrated(problem: Problem, rows: Array) -> Array:
    """Shares for a sample of rows, under which it has the covariates' moments of all the rows."""
    w, columns = problem.sample.weights, [np.ones(len(rows))]
    shares = w[rows] / w[rows].sum()
    numeric = [term for term in problem.terms if not term.coded]
    covariates = [x for term in numeric for x in problem.x(term).T[: len(term.covariates)]]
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
