"""The step that chooses the priors' parameters by REML, for the working model as it stands."""

from dataclasses import replace

import numpy as np

from addsmooth.projection.columns import independent
from addsmooth.projection.points import Array
from addsmooth.projection.solution import eliminate, invert_groups
from addsmooth.search.layout import NEGLIGIBLE
from addsmooth.search.reml import Reml
from addsmooth.search.state import State, System

ROUGHLY = 0.1  # a gain in -2 log-likelihood that is not worth a step of REML
PER_DF = 0.03  # nor is this share of the smooth parts' df, which measure the fit's own error
PRODUCT_PRICE = 12.0  # the price in deviance of products whose prior variance is the response's
MARGIN = 10.0  # REML keeps columns that are so many times weaker than negligible, as they may grow
RECALLS = 3  # it is run again, at most so often in all, where some that it left out have grown


def tune(state: State, tolerance: float = ROUGHLY) -> State:
    """Minimise the criterion to within `tolerance`. An infinite one only evaluates it."""
    if state.held:
        solved = state.held.moments is state.system.moments
        return state if solved else state.holding(state.held.columns)
    layout, moments, working = state.layout, state.system.moments, state.working
    if tolerance >= ROUGHLY:
        tolerance = max(tolerance, PER_DF * state.smooth_df)
    theta = np.array([parameter.among(state.values) for parameter in layout.parameters], float)
    if tolerance < np.inf:
        too_low = theta < [parameter.lowest for parameter in layout.parameters]
        theta = np.where(too_low, [parameter.start for parameter in layout.parameters], theta)

    def negligible(theta: Array, share: float) -> Array:
        return layout.marked([p.negligible(theta, share / moments.rows) for p in layout.penalties])

    # Below this variance, rounding would steer the selection.
    of_shift = moments.weight[0] * (1e-15 * working.shifts[0]) ** 2
    squares = max(1e-12 * moments.gram[-1, -1], of_shift)
    floor, dependent = max(squares / moments.rows, 1e-250), _dependent(state.system)
    settled = np.array([own.name in state.settled for own in layout.parameters], bool)
    for _ in range(RECALLS):
        weak = negligible(theta, NEGLIGIBLE / MARGIN)
        product_price = PRODUCT_PRICE * state.noise_share
        reml = Reml(
            layout, moments, dependent | weak, working.known_scale, floor, settled, product_price
        )
        trial = reml.minimise(theta, tolerance)
        theta = trial.theta
        if not (weak & ~negligible(theta, NEGLIGIBLE)).any():
            break
    chosen = {p.name: value for p, value in zip(layout.parameters, theta.tolist(), strict=True)}
    return replace(state, tuned=trial, values={**state.values, **chosen})


def _dependent(system: System) -> Array:
    """Mark the unpenalised dense columns that earlier ones, or fixed effects, span."""
    dense, grouped = np.split(system.layout.free, [system.layout.blocks.dense_size])
    cut = system.moments.select(np.flatnonzero(dense))
    gram = eliminate(cut, invert_groups(cut.own, np.zeros(1))[0])[0] if grouped.any() else cut.gram
    dependent = np.zeros(len(dense), bool)
    dependent[dense] = ~independent(gram[:-1, :-1], sizes=np.diag(cut.gram))
    return dependent
