"""The textbook full-dimensional fits: ll, nw and gpe."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from addsmooth.errors import LimitError
from addsmooth.projection import Additive, Full, Nonadditivity, Seminorm, Smoother, project
from addsmooth.projection.local.pointwise import STEADY, WILD
from addsmooth.projection.points import Array
from addsmooth.published.bandwidths import strongest_first, tune_widths
from addsmooth.published.problem import Chosen, Estimator, Problem, Tuning, by_covariate
from addsmooth.terms.curves import curves_of, kernel_name, kernel_of
from addsmooth.terms.term import Smooth

SEARCH_ROWS = 2000
CLEAR_GAIN = 20.0  # on the criterion
Score = Callable[[Problem, Array], float]  # of some bandwidths, on some rows


def seminorm(problem: Problem, term: Smooth, bandwidth: Array) -> Seminorm:
    """(4.1). A selected bandwidth is widened sooner than a given one where rows are scarce."""
    tolerated = WILD if term.h or term.local_h else STEADY
    return Seminorm(problem.sample, bandwidth, kernel_name(term), None, term.label, tolerated)


def spreads(problem: Problem, term: Smooth) -> tuple[Array, Array]:
    """Return the bandwidths that cover most of the data, and all of it many times over."""
    x, reach = problem.x(term)[:, : len(term.covariates)], kernel_of(term).reach(1.0)
    axes = [problem.axis(term, j) for j in range(x.shape[1])]
    return np.array([axis.high - axis.low for axis in axes]) / reach, 8 * np.ptp(x, axis=0) / reach


def search_bandwidths(
    problem: Problem,
    score: Score,
    start: Callable[[int], Array],
    widest: Array,
    dimension: int,
    movable: Array,
    most: int = SEARCH_ROWS,
    separately: bool = True,
) -> Array:
    """Search on at most so many rows, then shrink at the rate n^(-1/(4 + dimension))."""
    rows = problem.thinned(most)
    found = tune_widths(lambda h: score(rows, h), start(len(rows)), widest, movable, separately)
    shrinks = (found < widest) & np.isin(np.arange(len(found)), movable)
    return np.where(shrinks, found * (len(rows) / len(problem)) ** (1 / (4 + dimension)), found)


@dataclass(frozen=True)
class LocalPolynomial(Estimator):
    """Local linear (degree 1) or Nadaraya-Watson (degree 0): the full space under (4.1)."""

    degree: int

    def tune(self, problem: Problem) -> Tuning:
        term = problem.term
        if term.h:
            return {"h": list(term.h)}
        (spread, widest), p = spreads(problem, term), len(term.covariates)

        def score(rows: Problem, h: Array) -> float:
            return rows.score(self.build(rows, {"h": h}))

        def start(n: int) -> Array:
            thumb = spread * (0.6 + 0.3 * self.degree) * n ** (-1 / (4 + p))
            if p > 1:
                return thumb
            # A short cycle looks like noise until the bandwidth is small enough.
            rows = problem.thinned(n)
            scores = [score(rows, thumb / k) + CLEAR_GAIN * (k > 1) for k in (1, 4, 16)]
            return np.asarray(thumb / 4 ** np.argmin(scores))

        order = strongest_first(problem, curves_of((term,)))
        return {"h": search_bandwidths(problem, score, start, widest, p, order).tolist()}

    def build(self, problem: Problem, tuning: Tuning) -> Smoother:
        return project(Full(self.degree), seminorm(problem, problem.term, tuning["h"]))

    def chosen(self, problem: Problem, tuning: Tuning) -> Chosen:
        return by_covariate(problem.term, h=tuning["h"])


class GloballyPenalised(Estimator):
    """The full space under (4.1) plus R times the non-additive part (Studer, Seifert, Gasser)."""

    def tune(self, problem: Problem) -> Tuning:
        term, p = problem.term, len(problem.term.covariates)
        if term.penalty == 0:
            return LocalPolynomial(1).tune(problem) | {"penalty": 0.0}
        if term.h and term.penalty:
            return {"h": list(term.h), "penalty": term.penalty}
        spread, widest = spreads(problem, term)
        # The last searched value is R^(1/4), so that its steps are as telling as a bandwidth's.
        order = [] if term.h else strongest_first(problem, curves_of((term,))).tolist()
        movable = np.array(order + [p] * (term.penalty is None))

        def unpack(values: Array) -> Tuning:
            return {"h": values[:-1].tolist(), "penalty": term.penalty or float(values[-1] ** 4)}

        def start(n: int) -> Array:
            h = term.h or spread * (0.8 * n ** (-1 / (4 + p)) if p < 5 else 0.5)
            return np.r_[h, (0.05 / 2**p) ** 0.25]

        def score(rows: Problem, values: Array) -> float:
            try:
                return rows.score(self.build(rows, unpack(values), cells=700))
            except LimitError:
                return np.inf

        found = search_bandwidths(problem, score, start, np.r_[widest, 10], p, movable, 1000)
        return unpack(found)

    def build(self, problem: Problem, tuning: Tuning, cells: int = Nonadditivity.cells) -> Smoother:
        norm, penalty = seminorm(problem, problem.term, tuning["h"]), tuning["penalty"]
        if penalty in (0, np.inf):  # the limits need no grid
            return project(Additive() if penalty else Full(), norm)
        return project(Full(), norm + penalty * Nonadditivity(cells))

    def chosen(self, problem: Problem, tuning: Tuning) -> Chosen:
        return by_covariate(problem.term, h=tuning["h"], penalty=tuning["penalty"])
