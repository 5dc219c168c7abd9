"""Additive quantile regression: projections of a pseudo-response, repeated until they settle."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from addsmooth.estimators.blended import BlendedAdditive
from addsmooth.estimators.dependence import Selector
from addsmooth.estimators.fit import Fit, Working, partial_residuals, term_values
from addsmooth.estimators.lecture import NODES_PER_H, curve_fit, curve_nodes, smooth_terms
from addsmooth.estimators.oracle_step import OracleStep
from addsmooth.estimators.problem import Estimator, Problem, Tuning
from addsmooth.estimators.response import Reweighted
from addsmooth.projection import Smoother
from addsmooth.projection.expansion import Expansion
from addsmooth.projection.points import Array
from addsmooth.projection.pointwise import Local

ROUNDS = 3


@dataclass(frozen=True, eq=False)
class QuantileResponse(Reweighted):
    tau: float

    loss = "quantile"

    @property
    def description(self) -> str:
        return f"Quantile {self.tau:g}"

    def _converge(self, estimator: Estimator, base: Problem, select: Selector) -> Fit:
        return _scoring(estimator, base, self.y - self.offset, self.tau, select)

    def finish(self, estimator: Estimator, working: Working, tuning: Tuning) -> Fit:
        fit = Fit.of(estimator, working, tuning)
        stepped = isinstance(estimator, OracleStep)
        return _local_step(fit, self.y - self.offset, self.tau) if stepped else fit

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


def _scoring(estimator: Estimator, base: Problem, y: Array, tau: float, select: Selector) -> Fit:
    """Minimise the check loss, smoothed by a narrow Gaussian kernel.

    Each round weighs rows by the errors' density at the quantile, which makes the projection of
    η + ψ(y - η) / density a Newton step, and selects the tuning for that pseudo-response.
    """
    w, n = base.sample.weights, len(y)
    low, high = np.quantile(y, [0.02, 0.98])
    working = Working.of(
        base, np.clip(y, low - (high - low), high + (high - low)) if high > low else y
    )
    fit = Fit.of(estimator, working, select(estimator, working.problem))
    eta = fit.predictor + np.quantile(y - fit.predictor, tau)
    if np.abs(y - eta).max() <= 1e-9 * np.ptp(y):  # an exact fit is every quantile
        return fit
    for _ in range(ROUNDS):
        scale = _error_scale(base, y, y - eta, replace(select, fixed=None))
        blur = scale * 0.5 * n ** (-1 / 3)
        density = _density((y - eta) / scale, tau) / scale

        def pseudo(eta: Array, blur: Array = blur, density: Array = density) -> Array:
            return np.asarray(eta + (tau - special.ndtr((eta - y) / blur)) / density)

        working = Working.of(base, pseudo(eta), w * density)
        tuning = select(estimator, working.problem)
        smoother = estimator.build(working.problem, tuning)
        z, settled = _settle(smoother, pseudo, pseudo(eta), working.shift, 1e-4 * np.median(scale))
        fit = Fit.of(estimator, Working.of(base, z, w * density), tuning)
        eta = fit.predictor
    return fit if settled else replace(fit, status="unconverged")


def _settle(
    smoother: Smoother, pseudo: Callable[[Array], Array], z: Array, shift: float, tolerance: float
) -> tuple[Array, bool]:
    """The fixed point of z = pseudo(Hz), by gradient steps of Barzilai and Borwein's length."""
    w, eta, length = smoother.sample.weights, shift + smoother.apply(z - shift), 0.5
    previous = None
    for _ in range(500):
        target = pseudo(eta)
        move = shift + smoother.apply(target - shift) - eta
        if np.sqrt(np.mean(w * move**2)) < tolerance:
            return target, True
        if previous is not None:
            last_gap, eta_step, z_step = previous
            curvature = (w * (last_gap - (target - z))) @ eta_step
            length = np.clip((w * z_step) @ eta_step / curvature, 0.01, 3) if curvature > 0 else 1
        previous = target - z, length * move, length * (target - z)
        z, eta = z + length * (target - z), eta + length * move
    return z, False


def _error_scale(base: Problem, y: Array, residuals: Array, select: Selector) -> Array:
    """How the size of the errors varies with the covariates."""
    size = np.abs(residuals - np.median(residuals))
    # Where most responses tie at the quantile, the scale comes from the other values.
    typical = max(np.median(size), 0.1 * np.median(size[np.unique(y, return_index=True)[1]]))
    typical = typical or size.mean()
    terms = [replace(term, h=None, degree=1) for term in base.terms]
    working = Working.of(base.with_terms(terms), np.log(size / typical + 0.3))
    estimator = BlendedAdditive()
    log = Fit.of(estimator, working, select(estimator, working.problem)).predictor
    return np.asarray(1.5 * typical * np.exp(np.clip(1.5 * (log - log.mean()), -2.5, 2.5)))


def _density(standardised: Array, tau: float) -> float:
    """From the difference quotient of sample quantiles, at Hall and Sheather's (1988) bandwidth."""
    z = special.ndtri(tau)
    normal = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    h = (1.96**2 * 1.5 * normal**2 / (2 * z**2 + 1) / len(standardised)) ** (1 / 3)
    levels = np.clip([tau - h, tau + h], 0, 1)
    return float(
        np.ptp(levels) / max(np.ptp(np.quantile(standardised, levels)), 0.2 * np.ptp(levels))
    )


def _local_step(fit: Fit, y: Array, tau: float) -> Fit:
    """Horowitz and Lee's (2005) second step: a local linear quantile fit for each component.

    It replaces the node values of the fit's least-squares step, which remains its linearisation.
    """
    assert isinstance(fit.estimator, OracleStep) and isinstance(fit.smoother, Expansion)
    problem, coefficients = fit.problem, fit.coefficients.copy()
    values = term_values(fit.estimator.pilot.build(problem, fit.tuning["pilot"]), problem.y)
    for term, h in zip(smooth_terms(problem), fit.tuning["h"], strict=True):
        partial = partial_residuals(y - fit.shift, values, term.label)
        local = curve_fit(problem.unweighted, term, h)
        nodes = curve_nodes(local.x[:, 0], local.kernel.reach(h), NODES_PER_H)[:, None]
        levels = coefficients[fit.smoother.spans[term.label], 0]
        levels[:] = _local_quantiles(local, nodes, partial, tau, levels)
    return replace(fit, coefficients=coefficients)


def _local_quantiles(local: Local, nodes: Array, y: Array, tau: float, start: Array) -> Array:
    """Hunter and Lange's (2000) MM iteration at all nodes at once. Starved nodes keep `start`."""
    kernel, designs = local.kernels(nodes), local.designs
    sloped = nodes[:, local.sloped]
    enough = kernel.sum(axis=1) >= 2 / min(tau, 1 - tau)
    residuals, levels, guard = y - start[:, None], start, 1e-5 * y.std() + 1e-300
    for _ in range(100):
        size = np.abs(residuals) + guard
        weights = kernel / size
        inverse, regular = designs.inverses(*designs.moments(weights, sloped))
        sums = designs.sums(weights * (y + (2 * tau - 1) * size), sloped)
        lines = np.einsum("kab,kb->ka", inverse, sums)
        residuals = y - designs.raw_gains(sloped, lines[:, None])[:, 0] @ designs.rows.T
        before, levels = levels, np.where(enough & regular, lines[:, 0], start)
        if np.abs(levels - before).max() < 20 * guard:
            break
    return levels
