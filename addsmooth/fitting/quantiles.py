"""Quantile regression: projections of a pseudo-response, repeated until they settle."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from addsmooth.fitting.fit import Centred, Fit, partial_residuals, term_values
from addsmooth.projection import Smoother, project
from addsmooth.projection.local.expansion import Expansion
from addsmooth.projection.local.pointwise import Local
from addsmooth.projection.points import Array
from addsmooth.published.curves import columns_of, pilot_blocks
from addsmooth.published.lecture import NODES_PER_H, curve_fit, curve_nodes, smooth_terms
from addsmooth.published.oracle_step import OracleStep
from addsmooth.search.problem import Estimator, Problem, Tuning

ROUNDS = 3
TIED = 0.2  # the share of the rows on the fit that shows a mass of ties there
Tuner = Callable[[Problem], Tuning]


def fit_quantile(estimator: Estimator, base: Problem, y: Array, tau: float, select: Tuner) -> Fit:
    """Minimise the check loss, smoothed by a narrow Gaussian kernel.

    Each round weighs rows by the errors' density at the quantile, which makes the projection of
    η + ψ(y - η) / density a Newton step, and selects the tuning for that pseudo-response.
    """
    w, n = base.sample.weights, len(y)
    low, high = np.quantile(y, [0.02, 0.98])
    centred = Centred.of(
        base, np.clip(y, low - (high - low), high + (high - low)) if high > low else y
    )
    fit = Fit.of(estimator, centred, select(centred.problem))
    eta = fit.predictor + np.quantile(y - fit.predictor, tau)
    level = np.quantile(y, tau, method="inverted_cdf")
    if _loss(y - level, w, tau) <= _loss(y - eta, w, tau) and base.has_constant:
        eta = np.full(n, level)  # as where a mass of ties holds the quantile
    if np.abs(y - eta).max() <= 1e-9 * np.ptp(y):  # an exact fit is every quantile
        return fit
    for _ in range(ROUNDS):
        scale = _error_scale(base, y, y - eta)
        if np.mean(np.abs(y - eta) < 0.02 * scale) > TIED:
            scale = scale * 1e-7  # a wider blur would pull the fit off the ties
        blur = scale * 0.5 * n ** (-1 / 3)
        density = _density((y - eta) / scale, tau) / scale

        def pseudo(eta: Array, blur: Array = blur, density: Array = density) -> Array:
            return np.asarray(eta + (tau - special.ndtr((eta - y) / blur)) / density)

        centred = Centred.of(base, pseudo(eta), w * density)
        tuning = select(centred.problem)
        smoother = estimator.build(centred.problem, tuning)
        z, settled = _settle(smoother, pseudo, pseudo(eta), centred.shift, 1e-4 * np.median(scale))
        fit = Fit.of(estimator, Centred.of(base, z, w * density), tuning)
        eta = fit.predictor
    return fit if settled else replace(fit, status="unconverged")


def _loss(residuals: Array, weights: Array, tau: float) -> float:
    return float(weights @ (residuals * (tau - (residuals < 0))))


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


def _error_scale(base: Problem, y: Array, residuals: Array) -> Array:
    """How the size of the errors varies with the covariates."""
    size = np.abs(residuals - np.median(residuals))
    # Where most responses tie at the quantile, the scale comes from the other values.
    typical = max(np.median(size), 0.1 * np.median(size[np.unique(y, return_index=True)[1]]))
    typical = typical or size.mean()
    terms = [term for term in base.terms if not (term.coded or any(term.factors))] or base.terms[:1]
    logs = Centred.of(base.with_terms(terms), np.log(size / typical + 0.3)).problem.judged(
        inflation=2.0
    )
    curves = pilot_blocks(logs).values() if any(term.smooth for term in terms) else ()
    log = project(columns_of(logs, [block for block, _ in curves]), logs.sample).apply(logs.y)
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


def local_step(fit: Fit, y: Array, tau: float) -> Fit:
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
