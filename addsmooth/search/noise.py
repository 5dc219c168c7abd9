"""The model of the noise: its log sd is a further predictor, fitted to the residuals' sizes.

Its information is orthogonal to the mean's, so it has a system of its own in the same loop.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from addsmooth.likelihoods.gaussian import Sizes
from addsmooth.projection.bases.basis import Constant
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.covariance import Covariance
from addsmooth.projection.penalised import leverages
from addsmooth.projection.points import Array, Points, Sample
from addsmooth.search.budget import Budget
from addsmooth.search.layout import Layout
from addsmooth.search.mode import LOOSELY, mode
from addsmooth.search.rows import Batch, Predictor
from addsmooth.search.state import State
from addsmooth.search.tune import tune
from addsmooth.search.working import MEAN, WEIGHT, NoiseModel, Working, with_mean
from addsmooth.terms.noise import noise_along_column
from addsmooth.terms.parts import Part

LEAST_ROOM = 0.02  # the least share of its noise that a row's residual is taken to show
EVIDENT = 6.0  # what a noise model that nobody asked for must gain in -2 log-likelihood
FLOOR, GIVEN_FLOOR = 0.03, 1e-4  # the least relative variance that rows are weighed with
TOLERANCE = 0.3  # in -2 log-likelihood: weights need no more precision
NONE = -40.0  # a log variance that leaves nothing of a part


def fit_noise(state: State, sample: Array, parts: Sequence[Part], given: bool) -> NoiseModel | None:
    """Regress the residuals' sizes on the parts: in a sample of the rows, then in a step on all.

    Unless the parts were `given`, the mean and the weights are covariates too, and the result is
    None where the noise is not evidently uneven.
    """
    matters = Budget.leverage_matters(state.rows.count, state.solution.shares.sum())
    inverse = Covariance.of(state.solution) if matters else None
    sizes = partial(_sizes, state.working, state.predictor, inverse)
    batch = sizes(state.rows.local, sample)
    batch = replace(batch, points=batch.points.remembering())
    if not np.mean(batch.y**2) > 1e3 * state.trial.reml.floor:
        return None
    parts = [Part("level", Constant(MEAN), "line"), *parts, *([] if given else _own(batch.points))]
    start = State.start(Layout.of(parts, batch, batch.count), batch, Sizes(estimated=True))
    noise = tune(start, TOLERANCE)
    if not (given or _evident(noise)):
        return None
    noise = mode(noise, LOOSELY, TOLERANCE)
    if batch.count < state.rows.count:
        noise = tune(noise.relinearised(state.rows.mapped(sizes)), TOLERANCE)
        noise, batch = replace(noise, predictor=noise.solved), noise.rows.local
    log_sd, floor = batch.predict(noise.predictor)[0], GIVEN_FLOOR if given else FLOOR
    unit = noise.rows.total(partial(_variances, noise.predictor))[0] / noise.rows.count
    covariance = Covariance.of(noise.solution, noise.trial.noise)
    ends, edf = (log_sd.min(), log_sd.max()), float(noise.solution.shares.sum()) - 1
    fill = float(np.mean(1 / np.hypot(1, floor * unit / np.exp(2 * log_sd))))
    return NoiseModel(noise.predictor, covariance, ends, floor, edf, unit, fill)


def _variances(log_sd: Predictor, batch: Batch) -> list[float]:
    return [float(np.exp(2 * batch.predict(log_sd)[0]).sum())]


def _sizes(
    working: Working,
    predictor: Predictor,
    inverse: Covariance | None,
    batch: Batch,
    rows: Array | None = None,
) -> Batch:
    """Make a response of the rows' absolute residuals, or in a series of the innovations.

    They are those of rows left out, or else a fit that chases the noise would hide it. But a small
    group leaves only a share of the noise in its residuals, which count for that much of a row.
    """
    rows = np.arange(batch.count) if rows is None else rows
    sample, mean = working(batch).sample(), batch.predict(predictor)[0]
    room = share = np.ones(len(rows))
    weights = batch.weights * batch.copies
    residuals = working.likelihood.residuals(batch.y, mean + batch.offset, weights)
    if sample.series:
        residuals = Sample(sample.points, np.ones(batch.count), sample.series).root @ residuals
    if inverse:
        room = np.maximum(1 - leverages(inverse, sample, rows), LEAST_ROOM)
    if inverse and inverse.blocks.grouped:
        none = inverse.dense[:0, :0], inverse.absorbed[:, :0]
        of_groups = Covariance(Blocks((), inverse.blocks.grouped), *none, inverse.own)
        share = np.maximum(1 - leverages(of_groups, sample, rows), LEAST_ROOM)
    points = with_mean(batch.points.take(rows), mean[rows], weights[rows])
    sizes = np.abs(residuals[rows]) * np.sqrt(share) / room
    return Batch(points, sizes, share * (batch.weights / weights)[rows], np.zeros(len(rows)))


def _own(points: Points) -> list[Part]:
    columns = {label: points.terms[label][:, 0] for label in (MEAN, WEIGHT)}
    varying = {label: x for label, x in columns.items() if np.ptp(x) > 1e-9 * np.abs(x).max()}
    return [noise_along_column(label, x, x) for label, x in varying.items()]


def _evident(noise: State) -> bool:
    """Compare with even noise. Each further variance that was looked at raises the bar."""
    trial, flat = noise.trial, [not own.is_smoothness for own in noise.layout.parameters]
    even = trial.reml.at(np.where(flat, NONE, trial.theta))
    return any(flat) and even.deviance - trial.deviance > EVIDENT + 2 * np.log(sum(flat))
