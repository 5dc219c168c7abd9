"""The one loop of every default fit: project the working response, and linearise again.

The tuning is inside the loop (Gu 1992). Steps are shortened until they lower the penalised
deviance, and where they converge slowly, their limit is extrapolated.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from addsmooth.projection.points import Array
from addsmooth.search.rows import Batch, Predictor
from addsmooth.search.state import State, System
from addsmooth.search.tune import ROUGHLY, tune
from addsmooth.search.working import Working

LOOSELY, CLOSELY, EXACTLY = 2.0, 1e-4, 1e-10  # what a further step may still promise, in deviance
PER_DF = 0.1  # or loosely, this for each df of the smooth parts
ITERATIONS = 100
TUNED_ITERATIONS = 40  # after so many the parameters stay as they are, so that the loop must settle
SEPARATED = 3  # so many steps towards the edge of the range show an infinite effect,
REMOTE = 1e-6  # if the rows that take them have less than this share of the weight
HALVINGS = np.split(2.0 ** -np.arange(1, 40), 13)  # of a step, three to a pass over the rows
SLOW, MEMORY = 3, 6  # extrapolation begins after so many steps, and draws on the last so many
BOLDEST = 30.0  # it goes at most so many times as far as the last step
FARTHEST = 0.5  # and it moves the logarithm of a scale or a shape by at most this
DAMPING = 0.5  # the share of its step that a shape takes beside group effects
MOVING = 0.01  # a step of this size in a row's predictor still counts as a move
RUNNING = 0.5  # and one of this size towards a response at the edge may be a step to infinity
DISPERSION_STEP = 0.1  # a smaller change in the log of a dispersion is not worth another step


class Step(NamedTuple):
    """A move from `start` towards the projection `end`, which `promise`d this gain in deviance.

    It went `length` of the way, to a penalised deviance of `loss`. `to_edge` says whether means at
    the edge of their range are still moving, and `remote` whether those rows have hardly a weight.
    """

    start: Predictor
    end: Predictor
    length: float
    promise: float
    loss: float = np.inf
    to_edge: bool = False
    remote: bool = False

    @property
    def reached(self) -> Predictor:
        if self.length == 1:
            return self.end
        way = self.end.coefficients - self.start.coefficients
        return replace(self.end, coefficients=self.start.coefficients + self.length * way)


def mode(state: State, tolerance: float = LOOSELY, tuning: float = ROUGHLY) -> State:
    """Iterate until a step promises less than `tolerance`, with REML run to within `tuning`."""
    if state.working.likelihood.least_squares and not state.rows.slack:
        state = tune(state, tuning)
        return replace(state, predictor=state.solved, status="converged")
    closely, towards_edge, history = tolerance < LOOSELY, False, list[tuple[Array, Array]]()
    remote = 0
    tolerance = max(tolerance, state.working.likelihood.tolerance)
    if closely:  # a close fit cannot be judged on the weights of an earlier one
        state = state.relinearised()
    for iteration in range(ITERATIONS):
        frozen, before = towards_edge or iteration >= TUNED_ITERATIONS, state.working
        # The groups' variances creep, and would stall where REML stopped short of its optimum.
        fine = min(tuning, tolerance) if before.groups and tuning < np.inf else tuning
        state = tune(state, np.inf if frozen else fine)
        tolerance = tolerance if closely else max(tolerance, PER_DF * state.smooth_df)
        step = take_step(state)
        if (remote := (remote + 1) * (step.remote and step.promise < ROUGHLY)) == SEPARATED:
            return replace(state, status="separated")  # further on, rounding would take over
        state, rows = replace(state, predictor=step.reached), state.rows
        after, gain = _following(state, step)
        alike = len(after.groups) == len(before.groups)
        idle = alike and step.promise <= max(tolerance, rows.slack, CLOSELY * step.to_edge)
        if rows.slack and step.length < 1:  # the stand-in misled the step, so all rows take over
            rows = rows.exact
        elif idle and gain <= max(tolerance, 1e-7, CLOSELY * step.to_edge):
            if not ((towards_edge := step.to_edge) and closely):
                return replace(state, status="separated" if towards_edge else "converged")
        elif step.length == 0 and gain <= tolerance:
            break
        steady = alike and not step.to_edge and (gain < LOOSELY or bool(after.groups))
        pair = _packed(replace(before, around=step.start)), _packed(replace(after, around=step.end))
        history = [*history[1 - MEMORY :], pair] if steady and iteration >= SLOW else []
        after = _extrapolated(state, after, history, step) if history[1:] else after
        state = replace(state, predictor=after.around, system=System(rows, after, state.layout))
    return replace(state, status="separated" if step.to_edge else "unconverged")


def take_step(state: State) -> Step:
    """Move towards the projection, as far as that lowers the penalised deviance."""
    start, end, columns = state.predictor, state.solved, state.solution.columns
    noise = state.trial.noise
    if not np.array_equal(start.shifts, end.shifts):  # the columns cannot hold the start
        return Step(end, end, 1.0, np.inf)
    (before, after), squares, *edge = _along(state, start, end, [0.0, 1.0])
    promise = (squares + columns.roughness(end.coefficients - start.coefficients)) / noise
    # Under serial errors the projection solves an estimating equation, and minimises no deviance.
    unjudged = state.working.rho or before == np.inf
    bar = np.finfo(float).max if unjudged else before + 1e-11 * abs(before)
    if after <= bar:
        return Step(start, end, 1.0, promise, after, *edge)
    if start.coefficients[left_out := np.flatnonzero(columns.penalty == np.inf)].any():
        inside = start.coefficients.copy()  # columns that were just left out went unpenalised
        inside[left_out] = 0
        return take_step(replace(state, predictor=state.predictor_with(inside)))
    for lengths in HALVINGS:
        losses = _along(state, start, end, lengths.tolist())[0]
        if losses.min() <= bar:
            return Step(start, end, lengths[losses.argmin()], promise, losses.min(), *edge)
    if before == np.inf:
        raise state.working.likelihood.breakdown()
    return Step(start, end, 0.0, promise, before, *edge)


def _along(
    state: State, start: Predictor, end: Predictor, lengths: Sequence[float]
) -> tuple[Array, float, bool, bool]:
    """Return the penalised deviance at shares of the way, and more that `Step` needs."""
    work = partial(_losses, state.working, start, end, lengths)
    losses, squares, edges, running = state.rows.total(work)
    way, columns = end.coefficients - start.coefficients, state.solution.columns
    penalties = [columns.roughness(start.coefficients + length * way) for length in lengths]
    remote = edges > 0 and 0 < running < REMOTE * state.system.moments.weight[0]
    return np.nan_to_num(losses + penalties, nan=np.inf, posinf=np.inf), squares, edges > 0, remote


def _losses(
    working: Working, start: Predictor, end: Predictor, lengths: Sequence[float], batch: Batch
) -> tuple[Array, float, int, float]:
    likelihood, rows = working.likelihood_at(batch), working(batch)
    here, way = batch.offset_added(batch.predict(start)), batch.predict(end) - batch.predict(start)
    losses = np.array([batch.weights @ likelihood.losses(batch.y, here + t * way) for t in lengths])
    if working.groups:  # the deviance is tilted, to have the slope that the working rows have
        with np.errstate(all="ignore"):
            plain = batch.weights * likelihood.derivatives(batch.y, here)[0]
        scores = rows.weigh(working.residuals(batch, start))
        losses -= 2 * np.vdot(scores - plain, way) * np.array(lengths)
    edges = likelihood.at_edge(likelihood.mean(here[0, np.abs(way[0]) > MOVING]))
    running = np.abs(way[0]) > RUNNING
    edges = np.append(edges, running.any() and np.isin(batch.y[running], likelihood.bounds).all())
    squares, weight = np.vdot(way, rows.weigh(way)), rows.precision[0, 0, running].sum()
    return losses, float(squares), int(np.count_nonzero(edges)), float(weight)


def _following(state: State, step: Step) -> tuple[Working, float]:
    """Return the working model after a step, and what its new shape gains in the deviance."""
    working, solution, gain = state.working, state.solution, 0.0
    likelihood, rows, scale = working.likelihood, solution.moments.rows, state.trial.noise
    # Averaging over the group effects allows for their df, and REML's correction for the others'.
    df = solution.shares.sum() - state.group_df
    if likelihood.estimated and not likelihood.predictors[1:]:
        (sums,) = state.rows.total(partial(_shape_sums, working, state.predictor))
        likelihood, gain = likelihood.reshaped(sums, max(df - (rows - state.trial.reml.df), 0))
        if working.groups:  # the shape and the variances would both make up for the same misfit
            shape = np.array([DAMPING, 1 - DAMPING]) @ [likelihood.shape, working.likelihood.shape]
            likelihood = replace(likelihood, shape=tuple(shape.tolist()))
    if working.groups and likelihood.scale is None:
        scale = state.rows.total(partial(_pearson, working, state.predictor))[0] / max(rows - df, 1)
        gain += rows / 2 * np.log(scale / working.scale) ** 2
    # The group effects' uncertainty enters once the plain steps have come near the mode.
    groups = state.group_variances if working.groups or step.promise < LOOSELY else ()
    following = replace(working, likelihood=likelihood, groups=groups, scale=scale)
    following = replace(following, around=state.predictor)
    if working.dispersed and not state.held:
        found = following.dispersion(state.rows.local, 1 - solution.shares.sum() / rows)
        if abs(change := np.log(found / scale)) > DISPERSION_STEP:
            following, gain = replace(following, scale=found), gain + LOOSELY + change**2
    return following, gain


def _shape_sums(working: Working, predictor: Predictor, batch: Batch) -> list[Array]:
    means, masses = working.posterior(batch, predictor)
    return [working.likelihood_at(batch).shape_sums(batch.y, means, batch.weights, masses)]


def _pearson(working: Working, predictor: Predictor, batch: Batch) -> list[float]:
    means, masses = working.posterior(batch, predictor)
    residuals = working.likelihood.residuals(batch.y, means, batch.weights)
    return [float(np.sum(masses * residuals**2))]


def _packed(working: Working) -> Array:
    """Put all that the loop changes into one vector."""
    groups = (own.posterior.ravel() for own in working.groups)
    own = np.log(working.scale), working.likelihood.shape
    return np.r_[working.around.coefficients, *own, *groups]


def _extrapolated(
    state: State, working: Working, history: Sequence[tuple[Array, Array]], step: Step
) -> Working:
    """Guess the fixed point from the last steps' starts and ends, by Anderson's (1965) mixing."""
    starts, ends = np.transpose(history, (1, 0, 2))
    metric, likelihood = np.sqrt(state.solution.diagonal), working.likelihood
    count, widths = len(metric), [own.posterior.size for own in working.groups]
    moves = (ends - starts)[:, :count] * metric
    mixture = np.linalg.lstsq(np.diff(moves, axis=0).T, moves[-1], rcond=1e-8)[0]
    jump = mixture @ np.diff(ends, axis=0)
    reach = np.linalg.norm(jump[:count] * metric) / (BOLDEST * np.linalg.norm(moves[-1]) + 1e-300)
    in_logs = np.abs(jump[count : count + 1 + len(likelihood.shape)]).max() / FARTHEST
    guessed = ends[-1] - jump / max(reach, in_logs, 1)
    sizes = np.cumsum([count, 1, len(likelihood.shape), *widths])
    coefficients, log_scale, shape, *variances = np.split(guessed, sizes[:-1])
    if likelihood.estimated and likelihood.shape_bounds:
        shape = np.clip(shape, *np.transpose(likelihood.shape_bounds))
    each = zip(working.groups, variances, strict=True)
    guess = replace(
        working,
        around=state.predictor_with(coefficients),
        likelihood=replace(likelihood, shape=tuple(shape.tolist())),
        groups=tuple(replace(own, posterior=v.reshape(own.posterior.shape)) for own, v in each),
        scale=float(np.exp(log_scale[0])),
    )
    # Only the plain loop has a deviance to judge the guess by.
    bar = np.inf if working.groups or working.rho else step.loss
    valid = all(np.linalg.eigvalsh(own.posterior).min() > 0 for own in guess.groups)
    better = valid and _along(state, guess.around, guess.around, [0.0])[0][0] < bar
    return guess if better else working
