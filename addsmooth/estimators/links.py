"""Link functions, by iteratively reweighted projections (local scoring)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from addsmooth.errors import SmoothError
from addsmooth.estimators.dependence import Selector
from addsmooth.estimators.fit import Fit, Working
from addsmooth.estimators.problem import Estimator, Problem, Tuning
from addsmooth.estimators.response import Reweighted
from addsmooth.projection.points import Array

RETUNE_AT = (0, 2, 5)  # after these iterations the tuning stays fixed, so that the loop can settle
ITERATIONS = 100


@dataclass(frozen=True, eq=False)
class LinkResponse(Reweighted):
    """The mean of a statsmodels family."""

    family: Any

    loss = "link"

    @property
    def description(self) -> str:
        return f"{type(self.family).__name__} ({type(self.family.link).__name__.lower()} link)"

    @property
    def known_scale(self) -> bool:
        return type(self.family).__name__ in ("Binomial", "Poisson")

    def _converge(self, estimator: Estimator, base: Problem, select: Selector) -> Fit:
        with np.errstate(all="ignore"):
            eta = self.family.link(self.family.starting_mu(self.y))
        self._check(eta)
        tuning: Tuning = {}
        damping, last = 1.0, np.inf
        for iteration in range(ITERATIONS):
            working = self._working(base, eta)
            if iteration in RETUNE_AT:
                tuning = select(estimator, working.problem)
            base.tick()
            fit = Fit.of(estimator, working, tuning)
            step = fit.predictor + self.offset - eta
            size = np.abs(step).max() / max(np.abs(eta).max(), 1e-300)
            if size < 1e-7:
                return fit
            if iteration >= 25 and self._at_edge(eta) and np.abs(step).max() > 0.01:
                return replace(fit, status="separated")
            if iteration > max(RETUNE_AT) + 1 and size > last:
                damping = max(damping / 2, 1 / 16)
            self._check(step)
            step, last = damping * step, size
            shorter = (eta + step / 2**halvings for halvings in range(60))
            eta = next((trial for trial in shorter if self.allows(trial)), eta)
        return replace(fit, status="separated" if self._at_edge(eta) else "unconverged")

    def _working(self, base: Problem, eta: Array) -> Working:
        """The weighted least-squares problem of one Fisher scoring step from the predictor eta."""
        mean = self.inside(self.mean(eta))
        with np.errstate(all="ignore"):
            z = eta - self.offset + (self.y - mean) * self.family.link.deriv(mean)
            weights = self.weights * self.family.weights(mean)
        self._check(z * weights)
        return Working.of(base, z, weights, self.known_scale)

    def _check(self, values: Array) -> None:
        if not np.isfinite(values).all():
            raise SmoothError(
                f"The {self.description} model breaks down on this response: the link is not "
                "defined at some of its means. Use another link."
            )

    def with_observed_information(self, fit: Fit) -> Fit:
        """A linear model's fit under Newton's weights, which statsmodels' robust errors use.

        They differ from Fisher's only for a link that is not canonical.
        """
        if not fit.problem.parametric:
            return fit
        link, variance = self.family.link, self.family.variance
        mean = self.inside(self.mean(fit.predictor + self.offset))
        curvature = variance.deriv(mean) / variance(mean) + link.deriv2(mean) / link.deriv(mean)
        ratio = 1 + (self.y - mean) * curvature
        ratio = np.where(ratio == 0, 1e-12, ratio)
        z, weights = fit.centred_fit + fit.residuals / ratio, fit.problem.sample.weights * ratio
        working = replace(fit.working, problem=fit.problem.reweighted(z, weights))
        return Fit.of(fit.estimator, working, fit.tuning)

    def mean(self, eta: Array) -> Array:
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            return np.asarray(self.family.link.inverse(eta))

    def mean_slopes(self, eta: Array) -> tuple[Array, Array]:
        link = self.family.link
        with np.errstate(all="ignore"):  # a saturated link is flat, but its formulas give 0 / 0
            first, second = link.inverse_deriv(eta), link.inverse_deriv2(eta)
        return np.nan_to_num(first, posinf=0, neginf=0), np.nan_to_num(second, posinf=0, neginf=0)

    def interval(self, eta: Array, reach: Array) -> Array:
        ends = super().interval(eta, reach)
        if getattr(self.family.link, "power", 1) != 1:  # such a link turns, or has a pole, at 0
            ends = np.where(ends * eta[:, None] < 0, np.copysign(0, eta)[:, None], ends)
        return np.sort(self.mean(ends), axis=1)

    def inside(self, mean: Array) -> Array:
        """Means, kept just off the edges of the family's range."""
        return np.clip(mean, 1e-15, self._range[1] * (1 - 1e-15)) if self.known_scale else mean

    def allows(self, eta: Array) -> bool:
        mean, (low, high) = self.mean(eta), self._range
        return bool(np.all((mean >= low) & (mean <= high) & (np.abs(mean) < 1e150)))

    def _at_edge(self, eta: Array) -> bool:
        mean = self.mean(eta)
        return self.known_scale and bool(np.any((mean < 1e-8) | (mean > self._range[1] - 1e-8)))

    def deviance(self, mean: Array) -> float:
        return float(self.family.deviance(self.y, self.inside(mean), var_weights=self.weights))

    def null_deviance(self, constant: bool) -> float:
        mean = np.full(len(self.y), np.average(self.y, weights=self.weights))
        eta = self.family.link(mean) + self.offset - self.offset.mean()
        for _ in range(25 if self.offset.any() else 0):
            mean = self.inside(self.mean(eta))
            step = (self.y - mean) * self.family.link.deriv(mean)
            eta = eta + np.average(step, weights=self.weights * self.family.weights(mean))
        return self.deviance(self.mean(eta))

    def loglike(self, mean: Array, scale: float) -> float:
        mean, scale = self.inside(mean), max(scale, 1e-300)
        return float(self.family.loglike(self.y, mean, var_weights=self.weights, scale=scale))

    @property
    def _range(self) -> tuple[float, float]:
        name = type(self.family).__name__
        return -np.inf if name == "Gaussian" else 0.0, 1.0 if name == "Binomial" else np.inf
