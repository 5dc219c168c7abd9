"""What is modelled: a mean, a mean through a link, or a quantile."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from addsmooth.errors import SmoothError, check_choice
from addsmooth.estimators.dependence import Selector
from addsmooth.estimators.fit import Fit, Working
from addsmooth.estimators.links import local_scoring
from addsmooth.estimators.oracle_step import OracleStep
from addsmooth.estimators.problem import Estimator, Problem, Tuning
from addsmooth.estimators.quantiles import local_quantile_step, quantile_scoring
from addsmooth.projection.points import Array

FAMILIES = {"gaussian": "Gaussian", "binomial": "Binomial", "poisson": "Poisson", "gamma": "Gamma"}


@dataclass(frozen=True, eq=False)
class Response:
    """A Gaussian mean: one projection. `weights` have mean 1 unless the scale is known."""

    y: Array
    weights: Array
    offset: Array

    loss: ClassVar[str] = "squared"

    @property
    def description(self) -> str:
        return "Gaussian"

    @property
    def known_scale(self) -> bool:
        return False

    def fit(self, estimator: Estimator, base: Problem, select: Selector) -> Fit:
        working = Working.of(base, self.y - self.offset)
        return self.finish(estimator, working, select(estimator, working.problem))

    def finish(self, estimator: Estimator, working: Working, tuning: Tuning) -> Fit:
        """The fit at a settled tuning and working response."""
        return Fit.of(estimator, working, tuning)

    def mean(self, eta: Array) -> Array:
        return eta

    def mean_slopes(self, eta: Array) -> tuple[Array, Array]:
        """The first two derivatives of the mean in the predictor."""
        return np.ones_like(eta), np.zeros_like(eta)

    def deviance(self, mean: Array) -> float:
        return float(self.weights @ (self.y - mean) ** 2)

    def null_deviance(self, constant: bool) -> float:
        z = self.y - self.offset
        centre = z[0] + np.average(z - z[0], weights=self.weights) if constant else 0
        return self.deviance(self.offset + centre)

    def loglike(self, mean: Array, scale: float) -> float:
        n, variance = len(self.y), max(self.deviance(mean) / len(self.y), 1e-300)
        return float(np.log(self.weights).sum() - n * (np.log(2 * np.pi * variance) + 1)) / 2

    def take(self, rows: Array) -> Response:
        weights = self.weights[rows] / (1 if self.known_scale else self.weights[rows].mean())
        return replace(self, y=self.y[rows], weights=weights, offset=self.offset[rows])


@dataclass(frozen=True, eq=False)
class _Reweighted(Response):
    """Fitted by a loop of projections. An oracle step is taken once, after its pilot's loop."""

    def fit(self, estimator: Estimator, base: Problem, select: Selector) -> Fit:
        if not isinstance(estimator, OracleStep):
            return self._converge(estimator, base, select)
        first = self._converge(estimator.pilot, base, select)
        finer = estimator.pilot.undersmoothed(first.tuning)
        pilot = self._converge(estimator.pilot, base, replace(select, fixed=finer))
        tuning = estimator.complete(select.rows(pilot.problem), finer)
        return replace(self.finish(estimator, pilot.working, tuning), status=pilot.status)

    def _converge(self, estimator: Estimator, base: Problem, select: Selector) -> Fit:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class LinkResponse(_Reweighted):
    family: Any

    loss = "link"

    @property
    def description(self) -> str:
        return f"{type(self.family).__name__} ({type(self.family.link).__name__.lower()} link)"

    @property
    def known_scale(self) -> bool:
        return type(self.family).__name__ in ("Binomial", "Poisson")

    def _converge(self, estimator: Estimator, base: Problem, select: Selector) -> Fit:
        return local_scoring(estimator, base, self, select)

    def mean(self, eta: Array) -> Array:
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            return np.asarray(self.family.link.inverse(eta))

    def mean_slopes(self, eta: Array) -> tuple[Array, Array]:
        return self.family.link.inverse_deriv(eta), self.family.link.inverse_deriv2(eta)

    def inside(self, mean: Array) -> Array:
        """Means, kept just off the edges of the family's range."""
        return np.clip(mean, 1e-15, self._range[1] * (1 - 1e-15)) if self.known_scale else mean

    def allows(self, eta: Array) -> bool:
        mean, (low, high) = self.mean(eta), self._range
        return bool(np.all((mean >= low) & (mean <= high) & (np.abs(mean) < 1e150)))

    def at_edge(self, eta: Array) -> bool:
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


@dataclass(frozen=True, eq=False)
class QuantileResponse(_Reweighted):
    tau: float

    loss = "quantile"

    @property
    def description(self) -> str:
        return f"Quantile {self.tau:g}"

    def _converge(self, estimator: Estimator, base: Problem, select: Selector) -> Fit:
        return quantile_scoring(estimator, base, self.y - self.offset, self.tau, select)

    def finish(self, estimator: Estimator, working: Working, tuning: Tuning) -> Fit:
        fit = Fit.of(estimator, working, tuning)
        stepped = isinstance(estimator, OracleStep)
        return local_quantile_step(fit, self.y - self.offset, self.tau) if stepped else fit

    def deviance(self, mean: Array) -> float:
        """Twice the check loss."""
        return float(2 * self.weights @ ((self.y - mean) * (self.tau - (self.y < mean))))

    def null_deviance(self, constant: bool) -> float:
        z = self.y - self.offset
        level = np.quantile(z, self.tau, weights=self.weights, method="inverted_cdf")
        return self.deviance(self.offset + level)

    def loglike(self, mean: Array, scale: float) -> float:
        """Of the asymmetric Laplace distribution."""
        n = len(self.y)
        loss = max(self.deviance(mean) / 2 / n, 1e-300)
        return float(n * (np.log(self.tau * (1 - self.tau) / loss) - 1))


def response_for(
    name: str, y: Array, weights: Array, offset: Array, family: Any, quantile: float | None
) -> Response:
    relative = weights / weights.mean()
    if family is not None:
        family = _family(family)
        if (type(family).__name__, type(family.link).__name__.lower()) == ("Gaussian", "identity"):
            family = None
    if quantile is not None:
        if family is not None:
            raise SmoothError("Give family= or quantile=, not both.")
        if not (isinstance(quantile, float | np.floating) and 0 < quantile < 1):
            raise SmoothError(f"quantile must be one number between 0 and 1, not {quantile!r}.")
        return QuantileResponse(y, relative, offset, float(quantile))
    if family is None:
        return Response(y, relative, offset)
    kind = type(family).__name__
    needs, valid = {
        "Binomial": ("between 0 and 1 (with the trials as weights)", (y >= 0) & (y <= 1)),
        "Poisson": ("0 or more", y >= 0),
        "Gamma": ("positive", y > 0),
    }.get(kind, ("", np.ones(len(y), bool)))
    if not valid.all():
        raise SmoothError(
            f"The {kind} family needs {name} to be {needs}, but it has {y[~valid][0]:g}."
        )
    response = LinkResponse(y, relative, offset, family)
    if response.known_scale and (not y.any() or (kind == "Binomial" and np.all(y == 1))):
        raise SmoothError(
            f"{name} is {y[0]:g} in every row, so the {kind} family has nothing to fit."
        )
    return replace(response, weights=weights) if response.known_scale else response


def _family(family: Any) -> Any:
    from statsmodels.genmod import families  # slow to import, and most fits need no family

    if isinstance(family, str):
        check_choice("family", family.lower(), FAMILIES)
        family = getattr(families, FAMILIES[family.lower()])
    family = family() if isinstance(family, type) else family
    check_choice("family", type(family).__name__, FAMILIES.values())
    return type(family)(family.link)
