"""A finished fit: a linear smoother of a response, or the last one of a reweighting loop."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addsmooth.likelihoods.likelihood import Family
from addsmooth.projection import Points, Smoother
from addsmooth.projection.penalised import Penalised
from addsmooth.projection.points import Array
from addsmooth.search.problem import Estimator, Problem, Tuning
from addsmooth.search.selection import Selection
from addsmooth.search.working import Working


@dataclass(frozen=True, eq=False)
class Fit:
    """`problem.y` is the (working) response less `shift`; its weights are in units of `precision`.

    So row i has variance scale / (precision · weight_i). `status` is "converged", "separated" or
    "unconverged".
    """

    estimator: Estimator
    problem: Problem
    tuning: Tuning
    smoother: Smoother
    coefficients: Array
    shift: float
    precision: float = 1.0
    status: str = "converged"
    family: Family = Family()  # with its shape as it was estimated
    working: Working | None = None  # how the default search weighs any rows

    @classmethod
    def of(cls, estimator: Estimator, centred: Centred, tuning: Tuning) -> Fit:
        problem = centred.problem
        smoother = estimator.build(problem, tuning)
        coefficients = smoother.solve(problem.y[:, None])
        return cls(
            estimator, problem, tuning, smoother, coefficients, centred.shift, centred.precision
        )

    @property
    def centred(self) -> Centred:
        return Centred(self.problem, self.shift, self.precision)

    @property
    def posterior(self) -> Penalised | None:
        """The smoother, if it is one penalised solve whose variance can allow for its bias."""
        penalised = isinstance(self.smoother, Penalised) and self.smoother.blocks.blended
        return self.smoother if penalised else None  # type: ignore[return-value]

    @property
    def selection(self) -> Selection | None:
        """What the default search resolved, if the fit is that and no more."""
        return self.tuning.get("selection") if isinstance(self.smoother, Penalised) else None

    def read(self, at: Points) -> Array:
        """The fit, or the terms that `at` holds, without the shift."""
        return self.smoother.read(self.coefficients, at)[:, 0]

    @cached_property
    def centred_fit(self) -> Array:
        return self.read(self.problem.sample.points)

    @property
    def predictor(self) -> Array:
        return self.centred_fit + self.shift

    @property
    def residuals(self) -> Array:
        return self.problem.y - self.centred_fit


@dataclass(frozen=True, eq=False)
class Centred:
    """A problem whose response is centred, so that moments keep their precision."""

    problem: Problem
    shift: float
    precision: float = 1.0

    @classmethod
    def of(
        cls, base: Problem, z: Array, weights: Array | None = None, known: bool = False
    ) -> Centred:
        """Regress z with these weights (default: the user's). A `known` scale is 1."""
        precision = 1.0 if weights is None else float(weights.mean())
        w = base.sample.weights if weights is None else weights
        shift = float(z[0] + np.average(z - z[0], weights=w)) if base.has_constant else 0.0
        z = z - shift
        problem = replace(base, y=z, memo={}) if weights is None else base.reweighted(z, weights)
        # Below this variance, rounding would steer the selection.
        rounding = max(1e-12 * np.average(z**2, weights=w), (1e-15 * shift) ** 2, 1e-300)
        return cls(problem.judged(floor=1 / precision if known else rounding), shift, precision)


def term_values(smoother: Smoother, y: Array) -> dict[str, Array]:
    """Each term of the fit to y, at the data."""
    coefficients, points = smoother.solve(y[:, None]), smoother.sample.points
    return {term: smoother.read(coefficients, points.only(term))[:, 0] for term in points.terms}


def partial_residuals(y: Array, values: Mapping[str, Array], *kept: str) -> Array:
    """y less all terms but the `kept`."""
    return np.asarray(y - sum(value for term, value in values.items() if term not in kept))
