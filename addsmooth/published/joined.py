"""Other terms beside an estimator of one multivariate term, joined by `profile`."""

from dataclasses import dataclass

from addsmooth.projection import Columns, Smoother, profile
from addsmooth.projection.bases.lines import FINE_GRID
from addsmooth.projection.points import Array
from addsmooth.published.curves import (
    bandwidth_rows,
    blocks_at,
    columns_of,
    curve_bandwidth,
    partial_residuals,
    pilot_blocks,
    pilot_values,
)
from addsmooth.published.problem import Chosen, Estimator, Problem, Tuning
from addsmooth.terms.curves import curves_of
from addsmooth.terms.term import INTERCEPT


@dataclass(frozen=True)
class Joined(Estimator):
    """The `core` is tuned on what an additive pilot's other terms leave of the response.

    The tuning holds the other terms' columns, and their curves' bandwidths.
    """

    core: Estimator
    classic: bool = False

    def tune(self, problem: Problem) -> Tuning:
        if not problem.others:
            return self.core.tune(alone(problem)) | {"others": None, "others_h": []}
        values, others, blocks, widths = pilot_values(problem), rest(problem), [], []
        for curve in curves_of(others.terms):
            block, h = problem.remember("pilot", lambda: pilot_blocks(problem))[curve]
            as_published = self.classic or not curve.term.degree
            if as_published or curve.given:
                h = curve_bandwidth(problem, curve, values)
                blocks += blocks_at(problem, curve, h, FINE_GRID * as_published)
            else:
                blocks.append(block)
            widths.append(h)
        y = partial_residuals(problem.y, values, problem.term.label, INTERCEPT)
        joined = {"others": columns_of(others, blocks), "others_h": widths}
        return self.core.tune(alone(problem, y)) | joined

    def build(self, problem: Problem, tuning: Tuning) -> Smoother:
        return join(self.core.build(alone(problem), tuning), tuning["others"], problem)

    def chosen(self, problem: Problem, tuning: Tuning) -> Chosen:
        others = bandwidth_rows(rest(problem), tuning["others_h"])
        return self.core.chosen(alone(problem), tuning) | others

    def additivity(
        self, problem: Problem, tuning: Tuning, label: str, x: Array
    ) -> tuple[Array, Array]:
        return self.core.additivity(alone(problem), tuning, label, x)


def alone(problem: Problem, y: Array | None = None) -> Problem:
    """The problem of the multivariate term by itself."""
    if y is not None:
        return problem.with_terms([problem.term], y)
    return problem.derived("alone", lambda: problem.with_terms([problem.term]))


def rest(problem: Problem) -> Problem:
    return problem.with_terms([term for term in problem.terms if term is not problem.term])


def join(base: Smoother, others: Columns | None, problem: Problem) -> Smoother:
    """Add further columns, but for the first: the constant, which `base` reproduces."""
    if others is None or others.blocks.size == 1:
        return base
    return profile(base, others.without(slice(1)), problem.sample, centred=True)
