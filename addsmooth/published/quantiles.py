"""Horowitz and Lee's (2005) second step: a local linear quantile fit for each component."""

from typing import Any

import numpy as np

from addsmooth.projection.local.pointwise import Local
from addsmooth.projection.points import Array
from addsmooth.published.curves import partial_residuals, term_values
from addsmooth.published.lecture import NODES_PER_H, curve_fit, curve_nodes
from addsmooth.published.oracle_step import OracleStep
from addsmooth.published.problem import Problem, Tuning


def local_step(step: OracleStep, problem: Problem, tuning: Tuning, y: Array, family: Any) -> Array:
    """Return the step's coefficients with each curve's node values replaced by local quantiles.

    The least-squares step on the problem's working response remains the linearisation.
    """
    smoother = step.build(problem, tuning)
    coefficients = smoother.solve(problem.y[:, None])
    values = term_values(step.pilot.build(problem, tuning["pilot"]), problem.y)
    for term, h in zip(problem.terms.smooth, tuning["h"], strict=True):
        local = curve_fit(problem.unweighted, term, h)
        nodes = curve_nodes(local.x[:, 0], local.kernel.reach(h), NODES_PER_H)[:, None]
        levels = coefficients[smoother.spans[term.label], 0]
        partial = partial_residuals(y, values, term.label)
        levels[:] = _local_quantiles(local, nodes, partial, family.tau, levels)
    return coefficients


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
