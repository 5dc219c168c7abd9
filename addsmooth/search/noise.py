"""The noise model: a small regression of the residuals' size, on the same engine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from addsmooth.projection.bases.basis import Constant
from addsmooth.projection.bases.directions import Bends, Directions
from addsmooth.projection.bases.products import Product
from addsmooth.projection.columns import independent
from addsmooth.projection.covariance import Covariance
from addsmooth.projection.moments import Moments
from addsmooth.projection.penalised import Penalised
from addsmooth.projection.points import Points
from addsmooth.search.reml import Reml
from addsmooth.search.rows import Predictor
from addsmooth.search.system import System, likeliest
from addsmooth.search.variances import Piece, Variances
from addsmooth.search.working import MEAN, WEIGHT, Spread, with_mean
from addsmooth.terms.axes import default_axis
from addsmooth.terms.parts import Parameter, Part, Prior

ITERATIONS = 8
LEVERAGE_MATTERS = 50  # with fewer rows than this for each df
EVIDENT = 6.0  # what a noise model that nobody asked for must gain in -2 log-likelihood
HALF_WAVES = 3  # such a model has each covariate's directions below this frequency,
FLOOR = 0.03  # and weighs no row as if it had less than this share of the mean variance
LARGEST_EXCESS = 4.0  # a residual that is so many times too large pulls no harder


def fit_spread(
    system: System, covariates: Sequence[Directions], given: Sequence[Part] = ()
) -> Spread | None:
    """From the present fit's residuals: on the `given` parts, or else only if it is evident.

    By default the log sd is a ridge fit on a few directions of each covariate, of the mean and of
    the log weights.
    """
    batch, solution = system.rows.local, system.trial.solution
    mean, room = batch.predict(system.predictor), 1.0
    if solution.shares.sum() > batch.count / LEVERAGE_MATTERS:
        # Residuals are those of rows left out, or else a fit that chases the noise would hide it.
        room = np.maximum(1 - Penalised(solution, system.working(batch)[1]).leverage, 0.02)
    size = np.abs(batch.y - batch.offset - mean) * np.sqrt(batch.weights) / room
    if not np.mean(size**2) > 1e3 * system.trial.reml.floor:
        return None
    points = with_mean(batch.points, mean, batch.weights).remembering()
    parts = [Part("level", Constant(MEAN), "line"), *(given or _default_parts(covariates, points))]
    variances = Variances(
        [
            Piece.of(
                p, likeliest(p.prior.log_variances({}), p.first) if p.first and p.prior else None
            )
            for p in parts
        ],
        None,
    )
    blocks = variances.blocks
    matrix, left_out = blocks.matrix(points), np.zeros(blocks.dense_size, bool)
    gram, theta = matrix.T @ matrix, variances.start({})
    free = np.flatnonzero(~variances.tuned & (variances.fixed == 0))
    left_out[free] = ~independent(gram[np.ix_(free, free)])
    # The sizes of serial errors follow one another, and so tell less than independent ones.
    overlap = (1 + system.working.rho**2) / (1 - system.working.rho**2)
    shift, log_sd = np.log(size.mean()), np.zeros(len(size))
    for turn in range(ITERATIONS):  # scoring for a Gamma model, with large residuals reined in
        excess = size / np.exp(shift + log_sd) - 1
        working = log_sd + np.minimum(excess, LARGEST_EXCESS)
        moments = Moments.of_matrix(gram, matrix.T @ working, working)
        reml = Reml(variances, moments, left_out, overlap * float(np.mean(excess**2)))
        trial = reml.maximise(theta, 0.3)
        if (
            not (turn or given)
            and reml.at(np.r_[-40, theta[1:]]).deviance - trial.deviance < EVIDENT
        ):
            return None
        theta, before, log_sd = trial.theta, log_sd, matrix @ trial.solution.coefficients
        if np.abs(log_sd - before).mean() < 0.005:
            break
    model = Predictor(blocks, trial.solution.coefficients, 0.0)
    covariance = Covariance.of(trial.solution, trial.noise)
    edf, floor = float(trial.solution.shares.sum()) - 1, 1e-4 if given else FLOOR
    unit = float(np.exp(2 * log_sd).mean())
    fill = float(np.mean(1 / np.hypot(1, floor * unit / np.exp(2 * log_sd))))
    return Spread(model, covariance, (log_sd.min(), log_sd.max()), floor, edf, unit, fill)


def _default_parts(covariates: Sequence[Directions], points: Points) -> list[Part]:
    own = {label: points.terms[label][:, 0] for label in (MEAN, WEIGHT)}
    extra = [
        Bends.on(label, 0, default_axis(x, x), 4)
        for label, x in own.items()
        if np.ptp(x) > 1e-9 * np.abs(x).max()
    ]
    level, parts = Parameter("noise", -6.0), []
    for k, factor in enumerate([*covariates, *extra]):
        index = np.flatnonzero(factor.frequencies < HALF_WAVES)[:, None]
        basis = Product(factor.term, (factor,), index)
        prior = Prior((level,), basis.frequencies, None)
        parts.append(
            Part(
                k,
                basis,
                "curve",
                prior=replace(prior, decay=Parameter("fall", -1.0, -1.0, {"fall": 0.3})),
            )
        )
    return parts
