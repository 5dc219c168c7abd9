"""Families by iterated projections, with the tuning inside the loop (Gu 1992).

No step is accepted that raises the penalised deviance.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from addsmooth.likelihoods.likelihood import Family
from addsmooth.search.rows import Batch, Predictor
from addsmooth.search.system import System
from addsmooth.search.working import Working

ITERATIONS = 100
TUNED_ITERATIONS = 25  # after so many the parameters stay as they are, so that the loop must settle
RUNAWAY = 40  # so many more steps towards the edge of the range mean that some effect is infinite
HALVINGS = 2.0 ** -np.arange(1, 40)
SHAPE_STEP = 0.02  # of the differences that give the shape's derivatives


def settle(system: System, tolerance: float) -> str:
    """Until a step promises less than `tolerance` in the deviance, over the scale.

    Returns "converged", "separated" or "unconverged".
    """
    if system.working.family.least_squares and not system.stand_in:
        system.tune()
        system.accept(system.solved)
        return "converged"
    running, closely = 0, tolerance < 1
    if closely:  # a close fit cannot be judged on the weights of an earlier one
        system.reweigh()
    for iteration in range(ITERATIONS):
        frozen = running or iteration >= TUNED_ITERATIONS
        system.tune(np.inf if frozen else None)
        length, promise, runaway = _step(system)
        family, gain = _better_shape(system)
        if system.stand_in and length < 1:  # it misled the step, so all the rows take over
            system.stand_in = None
        elif promise <= (
            system.stand_in.tolerance if system.stand_in else tolerance
        ) and gain <= max(tolerance, 1e-7):
            system.runaway = runaway
            running = running + 1 if runaway and closely else 0
            if not running or running > RUNAWAY:
                return "separated" if running else "converged"
        elif length == 0 and gain <= tolerance:
            break
        system.reweigh(family=family)
    return "separated" if runaway else "unconverged"


def _step(system: System, start: Predictor | None = None) -> tuple[float, float, bool]:
    """Move towards the projection, as far as that lowers the penalised deviance.

    Returns the share of the way, the gain that the whole way promised, and whether means at the
    edge of their range are still on the move.
    """
    if system.predictor.shift != system.shift:  # the start is not in the space
        system.accept(system.solved)
        return 1.0, np.inf, False
    start, end, trial = start or system.carried, system.solved, system.trial
    # Columns that were just left out are still in the start, at their prior's price.
    columns = replace(
        trial.solution.columns,
        penalty=np.where(
            trial.reml.left_out,
            np.nan_to_num(trial.precisions[: end.blocks.dense_size], posinf=0),
            trial.solution.columns.penalty,
        ),
    )
    way = end.coefficients - start.coefficients

    def objective(lengths: Sequence[float]) -> tuple[np.ndarray, float, int]:
        deviances, squares, runaway = system.rows.total(
            partial(_along, system.working, start, end, lengths)
        )
        penalties = [columns.roughness(start.coefficients + t * way) for t in lengths]
        return deviances + penalties, squares, runaway

    (before, after), squares, runaway = objective([0.0, 1.0])
    promise = (squares + columns.roughness(way)) / system.trial.noise
    # Under serial errors the projection solves an estimating equation, and minimises no deviance.
    bar = np.inf if system.working.rho else before + 1e-11 * abs(before)
    if after <= bar and after < np.inf:
        system.accept(end)
        return 1.0, promise, runaway > 0
    if start.coefficients[outside := np.flatnonzero(trial.reml.left_out)].any():
        inside = start.coefficients.copy()
        inside[outside] = 0
        return _step(system, replace(start, coefficients=inside))
    for lengths in np.split(HALVINGS, 13):
        values = objective(lengths.tolist())[0]
        if (best := values.min()) <= bar and best < np.inf:
            length = float(lengths[values.argmin()])
            system.accept(Predictor(end.blocks, start.coefficients + length * way, end.shift))
            return length, promise, runaway > 0
    if before == np.inf:
        raise system.working.family.breakdown()
    system.accept(start)
    return 0.0, promise, runaway > 0


def _along(
    working: Working, start: Predictor, end: Predictor, lengths: Sequence[float], batch: Batch
) -> tuple[np.ndarray, float, int]:
    family, here = working.family, batch.predict(start) + batch.offset
    way = batch.predict(end) + batch.offset - here
    weights = working(batch)[1].weights
    own = weights if family.least_squares else batch.weights  # the noise model's, if there is one
    deviances = [family.deviance(batch.y, here + t * way, own) for t in lengths]
    runaway = np.count_nonzero(family.at_edge(family.mean(here[np.abs(way) > 0.01])))
    return np.array(deviances), float(weights @ way**2), int(runaway)


def _better_shape(system: System) -> tuple[Family, float]:
    """One Newton step for the family's own parameters, and its gain in the deviance."""
    family = system.working.family
    if not family.estimated:
        return family, 0.0
    shape, penalised = np.array(family.shape), system.trial.solution.shares.sum()
    penalised -= system.moments.rows - system.trial.reml.df
    offsets = np.array(
        [o for o in product((-1, 0, 1), repeat=len(shape)) if np.count_nonzero(o) < 2 or min(o) > 0]
    )
    families = [family.with_shape(shape + SHAPE_STEP * offset) for offset in offsets]
    loglikes, information = system.rows.total(partial(_likelihoods, families, system.predictor))
    # As in REML, each penalised df costs half the log of the information that it takes up.
    values = dict(
        zip(
            map(tuple, offsets), loglikes - max(penalised, 0) / 2 * np.log(information), strict=True
        )
    )
    axes, centre = np.eye(len(shape), dtype=int), values[(0,) * len(shape)]
    above, below = (np.array([values[tuple(sign * axis)] for axis in axes]) for sign in (1, -1))
    gradient, curvature = (above - below) / (2 * SHAPE_STEP), np.diag(2 * centre - above - below)
    if len(shape) == 2:
        curvature[0, 1] = curvature[1, 0] = above.sum() - centre - values[1, 1]
    sizes, vectors = np.linalg.eigh(curvature / SHAPE_STEP**2)
    along = vectors.T @ gradient
    step = vectors @ (
        along / np.maximum(sizes, np.abs(along) + 1e-12)
    )  # at most 1 in any direction
    better = np.clip(shape + step, *np.transpose(family.shape_bounds))
    return family.with_shape(better), abs(float(gradient @ (better - shape)))


def _likelihoods(
    families: Sequence[Family], predictor: Predictor, batch: Batch
) -> list[np.ndarray]:
    mean = families[0].inside(families[0].mean(batch.predict(predictor) + batch.offset))
    loglikes = [family.loglikes(batch.y, mean, batch.weights, 1.0).sum() for family in families]
    relative = [
        family.scoring(batch.y, mean)[1] * families[0].variance(mean) for family in families
    ]
    return [np.array(loglikes), np.array([own.sum() for own in relative])]
