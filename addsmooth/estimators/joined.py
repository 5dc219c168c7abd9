"""Other terms beside an estimator of one multivariate term, joined by `profile`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addsmooth.estimators.additive import AdditivePart, Saved
from addsmooth.estimators.blended import BlendedAdditive, pilot_fit, textbook_widths
from addsmooth.estimators.curves import curves_of
from addsmooth.estimators.fit import partial_residuals
from addsmooth.estimators.problem import Chosen, Estimator, Problem, Tuning
from addsmooth.projection import Smoother, profile
from addsmooth.projection.points import Array
from addsmooth.terms import INTERCEPT


@dataclass(frozen=True)
class Joined(Estimator):
    """The `core` is tuned on what the default fit's other terms leave of the response."""

    core: Estimator
    classic: bool = False

    def tune(self, problem: Problem) -> Tuning:
        y, saved = problem.y, []
        if problem.others:
            pilot, values = pilot_fit(problem)
            y = partial_residuals(y, values, problem.term.label, INTERCEPT)
            rest = _rest(problem)
            selected = AdditivePart.restore(rest, pilot["curves"]).saved
            curves = curves_of(rest.terms)
            textbook = textbook_widths(
                problem, [c for c in curves if self.classic or not c.term.degree]
            )
            plain = AdditivePart.of(rest, {c: textbook.get(c, c.default_width(10)) for c in curves})
            both = zip(selected, plain.saved, plain.widths.values(), strict=True)
            saved = [old if width.h is None else new for old, new, width in both]
        return self.core.tune(alone(problem, y)) | {"others": saved}

    def build(self, problem: Problem, tuning: Tuning) -> Smoother:
        return join(self.core.build(alone(problem), tuning), _rest(problem), tuning["others"])

    def chosen(self, problem: Problem, tuning: Tuning) -> Chosen:
        others = {"curves": tuning["others"], "windows": None}
        rest = BlendedAdditive().chosen(_rest(problem), others) if tuning["others"] else {}
        return self.core.chosen(alone(problem), tuning) | rest

    def additivity(self, problem: Problem, tuning: Tuning, x: Array) -> tuple[Array, Array]:
        return self.core.additivity(alone(problem), tuning, x)


def alone(problem: Problem, y: Array | None = None) -> Problem:
    """The problem of the multivariate term by itself."""
    if y is not None and problem.others:
        return problem.with_terms([problem.term], y)
    return problem.derived("alone", lambda: problem.with_terms([problem.term]))


def join(base: Smoother, rest: Problem, saved: Saved) -> Smoother:
    """Add the terms of `rest`, but for the constant, which `base` reproduces."""
    if not rest.others:
        return base
    part = AdditivePart.restore(rest, saved)
    varying = np.arange(part.trimmed.size) > 0
    return profile(base, part.trimmed.select(varying), part.penalty[varying])


def _rest(problem: Problem) -> Problem:
    others = [term for term in problem.terms if not term.multivariate]
    return problem.derived("rest", lambda: problem.with_terms(others))
