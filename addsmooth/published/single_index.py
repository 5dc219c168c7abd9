"""The single-index term F(β'x), by Ichimura's (1993) leave-one-out least squares."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import optimize

from addsmooth.projection import Full, Points, Sample, Seminorm, Smoother
from addsmooth.projection.kernels import KERNELS, Kernel
from addsmooth.projection.local.pointwise import Index
from addsmooth.projection.points import Array, stacked
from addsmooth.projection.project import local_fit
from addsmooth.published.problem import Chosen, Estimator, Problem, Tuning, by_covariate
from addsmooth.runtime import tick
from addsmooth.terms.curves import kernel_name, kernel_of

STEADY = 0.01  # the share of the kernel's variance that is added to the neighbours' own


@dataclass(frozen=True)
class SingleIndex(Estimator):
    """A local fit on the index, whose first coefficient is 1. As published, its `degree` is 0."""

    degree: int

    def tune(self, problem: Problem) -> Tuning:
        term, kernel = problem.term, kernel_of(problem.term)
        scale = problem.x(term).std(axis=0)
        # Search over β/h for standardised covariates: it is unconstrained, and free of their order.
        few, rows = problem.thinned(500), problem.thinned(2500)
        first = partial(_minimise, few, KERNELS["gaussian"], self.degree, scale)
        starts = [first(start, 1e-3) for start in _starts(few, scale)]
        rates = min(starts, key=lambda found: found[0])[1] * (len(rows) / len(few)) ** (1 / 5)
        fixed = term.h and scale[0] / term.h[0]
        rates = rates * (fixed / rates[0] if fixed else kernel.sd)
        held = int(bool(fixed))
        rates = _minimise(rows, kernel, self.degree, scale, rates, 1e-10, held)[1] / scale
        h = term.h[0] if term.h else (len(rows) / len(problem)) ** (1 / 5) / abs(rates[0])
        return {"coefficients": (rates / rates[0]).tolist(), "h": h, "degree": self.degree}

    def build(self, problem: Problem, tuning: Tuning) -> Smoother:
        term, x, beta = problem.term, problem.x(problem.term), np.array(tuning["coefficients"])
        index = Sample.of((x - x[0]) @ beta, problem.sample.weights)
        ridge = local_fit(Full(tuning["degree"]), Seminorm(index, tuning["h"], kernel_name(term)))
        return Index(problem.sample, term.label, beta, ridge)

    def chosen(self, problem: Problem, tuning: Tuning) -> Chosen:
        errors = self._standard_errors(problem.thinned(2500), tuning, len(problem))
        index = tuning["coefficients"]
        return by_covariate(problem.term, h=tuning["h"], index=index, index_se=errors)

    def _standard_errors(self, problem: Problem, tuning: Tuning, n: int) -> Array:
        """Ichimura's sandwich, from the scores F'(index) · (x - E[x | index])."""
        smoother, term, w = self.build(problem, tuning), problem.term, problem.sample.weights
        x = problem.x(term)[:, 1:] - problem.x(term)[:, 1:].mean(axis=0)
        slope = smoother.apply(problem.y, Points(problem.sample.points.terms, slope=0))
        scores = slope[:, None] * (x - smoother.apply(x))
        gain = np.linalg.pinv(np.sqrt(w)[:, None] * scores) * np.sqrt(w)
        variances = gain**2 @ (problem.y - smoother.apply(problem.y)) ** 2
        return np.r_[0, np.sqrt(variances * len(problem) / n)]


def _starts(problem: Problem, scale: Array) -> list[Array]:
    """Least squares, and the principal Hessian directions, which see a symmetric F."""
    x = problem.x(problem.term)
    z, y = (x - x.mean(axis=0)) / scale, problem.y - problem.y.mean()
    slopes = np.linalg.lstsq(z, y)[0]
    curvature = np.linalg.pinv(z.T @ z) @ (z.T @ ((y - z @ slopes)[:, None] * z))
    values, vectors = np.linalg.eig(curvature)
    directions = [slopes, *vectors.real.T[np.argsort(-np.abs(values))[:2]]]
    return [d / (z @ d).std() * 1.5 * len(z) ** (1 / 5) for d in directions if (z @ d).std() > 0]


def _minimise(
    problem: Problem,
    kernel: Kernel,
    degree: int,
    scale: Array,
    start: Array,
    tolerance: float,
    held: int = 0,
) -> tuple[float, Array]:
    """The smallest leave-one-out error over β/h, with its first `held` entries fixed."""
    x, y, w = problem.x(problem.term), problem.y, problem.sample.weights
    z = (x - x.mean(axis=0)) / scale
    unit = np.sqrt(w) / (y.std() or 1.0)

    def residuals(free: Array) -> Array:
        index = z @ np.r_[start[:held], free][:, None]
        u = index[:, 0]
        # A line is taken out first, so that it stands in where neighbours are too few for a slope.
        rest = y - np.polyval(np.polyfit(u, y, 1), u) if degree else y
        columns = [np.ones(len(u)), rest, u, u * u, u * rest]
        targets = w[:, None] * np.column_stack(columns[: 2 + 3 * degree])

        def chunk(part: slice) -> Array:
            weights = kernel.product(index[part], index, np.array(1.0))
            np.fill_diagonal(weights[:, part], 0)
            return weights @ targets

        # A row without neighbours is predicted by the mean.
        sums = stacked(chunk, len(y), 4 * len(y)) + 1e-12 * targets.mean(axis=0)
        fitted, *others = (sums[:, 1:] / sums[:, :1]).T
        if degree:
            centre, square, product = others
            slope = (product - centre * fitted) / (square - centre**2 + STEADY * kernel.sd**2)
            fitted = fitted + slope * (u - centre)
        return np.asarray(unit * (rest - fitted))

    tick()
    if len(start) == held:
        return 0.0, start
    found = optimize.least_squares(
        residuals, start[held:], ftol=tolerance, xtol=tolerance, gtol=1e-12, max_nfev=40
    )
    return float(found.cost), np.r_[start[:held], found.x]
