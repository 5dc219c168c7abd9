"""A finished fit: a linear smoother of a response, or the last one of a reweighting loop."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addsmooth.likelihoods.gaussian import Gaussian
from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.projection import Points, Sample, Smoother
from addsmooth.projection.bases.remainder import Remainder
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.penalised import Penalised
from addsmooth.projection.points import Array
from addsmooth.published.problem import Estimator, Problem, Tuning
from addsmooth.search.finish import Outcome
from addsmooth.search.selection import Selection
from addsmooth.terms.parts import Finding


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
    family: Likelihood = Gaussian()  # with its shape as it was estimated
    noise: Sample | None = None  # the errors' precision, where the search has modelled it
    outcome: Outcome | None = None  # how the default search weighs any rows

    @classmethod
    def of(cls, estimator: Estimator, centred: Centred, tuning: Tuning) -> Fit:
        problem = centred.problem
        smoother = estimator.build(problem, tuning)
        coefficients = smoother.solve(problem.y[:, None])
        unit = centred.shift, centred.precision
        return cls(estimator, problem, tuning, smoother, coefficients, *unit)

    @property
    def errors(self) -> Sample:
        """The rows under the errors' precision, whether or not that weighed the solve."""
        return self.problem.sample if self.noise is None else self.noise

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

    def blocks_of(self, parts: Iterable[Finding]) -> Blocks:
        """Return the default fit's blocks, with all but these parts read as zeros."""
        assert self.selection is not None
        columns = np.concatenate([np.zeros(0, int), *(part.columns for part in parts)])
        return self.selection.columns.blocks.only(columns)

    def remainder(self, part: Finding) -> Remainder:
        """Return the basis of a part that is a remainder."""
        return next(own for own in self.blocks_of([part]).bases if isinstance(own, Remainder))

    @property
    def by_parts(self) -> bool:
        """Whether it is a sum of findings, each of which depends on its own covariates alone."""
        lattice = any(finding.role == "lattice" for finding in self.findings)
        return bool(self.findings and self.posterior and not lattice)

    @cached_property
    def centred_fit(self) -> Array:
        """The fit at the rows, without the shift. The search may have read it there already."""
        if self.outcome and self.posterior:
            state = self.outcome.state
            return np.asarray(state.rows.local.predict(state.predictor)[0] - self.shift)
        return self.read(self.problem.sample.points)

    @property
    def predictor(self) -> Array:
        return self.centred_fit + self.shift

    @property
    def residuals(self) -> Array:
        return self.problem.y - self.centred_fit

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The default fit's parts. Published estimators and fits from format 1 have none."""
        return self.selection.findings if self.selection else ()


@dataclass(frozen=True, eq=False)
class Centred:
    """A problem whose response is centred, so that moments keep their precision."""

    problem: Problem
    shift: float
    precision: float = 1.0

    @classmethod
    def of(
        cls, base: Problem, z: Array, weights: Array | None = None, scale: float | None = None
    ) -> Centred:
        """Regress z with these weights (default: the user's). The `scale` may be known."""
        precision = 1.0 if weights is None else float(weights.mean())
        w = base.sample.weights if weights is None else weights
        shift = float(z[0] + np.average(z - z[0], weights=w)) if base.has_constant else 0.0
        z = z - shift
        problem = replace(base, y=z, memo={}) if weights is None else base.reweighted(z, weights)
        # Below this variance, rounding would steer the selection.
        rounding = max(1e-12 * np.average(z**2, weights=w), (1e-15 * shift) ** 2, 1e-300)
        return cls(problem.judged(floor=scale / precision if scale else rounding), shift, precision)
