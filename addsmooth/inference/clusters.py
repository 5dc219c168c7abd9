"""Corrections for few or unbalanced clusters, whose residuals hide what the fit took from them."""

import numpy as np

from addsmooth.fitting.fit import Fit
from addsmooth.projection.penalised import Penalised
from addsmooth.projection.points import Array, Matrix, grouping

RESTORED_CELLS = 40_000_000  # a published smoother's clusters x coefficients, at most
UNSEEN = 0.5  # with fewer residual df than this, the clusters cannot show an estimate's variance
OWN_LEVERAGE = 0.9  # up to this, a cluster's own mean residual shows what the fit took from it


def between_variance(means: Array, mass: Array, leverage: Array, noise: float) -> float:
    """Estimate the variance between clusters from their mean residuals. A row's is `noise`."""
    room = np.maximum(1 - leverage, 0)
    return max(float(means @ means - room @ (noise / mass)), 0) / max(room.sum(), UNSEEN)


def restoration(sums: Array, mass: Array, leverage: Array, noise: float) -> tuple[Array, Array]:
    """Return what to add to each cluster's mean residual, and the variance that it still lacks.

    The first is as HC2 does for a row. The second is for a cluster that the fit follows wholly,
    and comes from the others.
    """
    means, leverage = sums / mass, np.clip(leverage, 0, 1)
    room = 1 - np.minimum(leverage, OWN_LEVERAGE)
    between = between_variance(means, mass, leverage, noise)
    return means / np.sqrt(room) - means, (1 - (1 - leverage) / room) * (between + noise / mass)


def restored(fit: Fit, residuals: Array, clusters: Array) -> tuple[Array, Array]:
    """Return the residuals with their clusters' means restored, and each row's sd still lacking."""
    sample, count = fit.problem.sample, int(clusters.max()) + 1
    w, mass = sample.weights, np.bincount(clusters, sample.weights)
    members, leverage = grouping(clusters, w, count), np.zeros(count)
    if fit.posterior:
        leverage = fit.posterior.inverse.unit_variances(sample.points, members) / mass
    elif count * fit.smoother.size <= RESTORED_CELLS:
        fits = fit.smoother.solve(grouping(clusters, np.ones(len(w)), count))
        leverage = np.sum(fit.smoother.read_transposed(members, sample.points) * fits, 0) / mass
    sums = np.bincount(clusters, w * residuals)
    noise = within_variance(w @ residuals**2, sums, mass, len(w))
    shifts, lacking = restoration(sums, mass, leverage, noise)
    return residuals + shifts[clusters], np.sqrt(lacking)[clusters]


def within_variance(squares: float, sums: Array, mass: Array, rows: int) -> float:
    """Estimate a row's variance about its cluster's mean, from the residuals' weighted sums."""
    return max(squares - float(sums @ (sums / mass)), 0) / max(rows - len(mass), 1)


def small_sample(fit: Fit, clusters: Array, scores: Matrix, functionals: Array) -> Array:
    """Return each functional's factor on the variance that these scores give it, and its df.

    An estimate draws on each cluster in one direction, of which the fit leaves the residuals only
    a share. The variance is divided by the overall share, as in Bell and McCaffrey's (2002)
    correction, and the df are Satterthwaite's. Both assume a random intercept for each cluster.
    """
    sample, smoother, count = fit.problem.sample, fit.posterior, int(clusters.max()) + 1
    assert smoother is not None
    if (seen := len(sample) / smoother.solution.moments.rows) < 1:  # these rows are a sample
        smoother = Penalised(smoother.columns.scaled(seen), sample)
    w, mass = sample.weights, np.bincount(clusters, sample.weights)
    sums = np.bincount(clusters, w * fit.residuals)
    noise = within_variance(w @ fit.residuals**2, sums, mass, len(w)) + 1e-200
    between = between_variance(sums / mass, mass, np.zeros(count), noise)

    def corrected(functional: Array) -> tuple[float, float]:
        weights = smoother.solve_transposed(functional[:, None])[:, 0]
        squares, shared = np.bincount(clusters, weights**2 / w), np.bincount(clusters, weights)
        taken = smoother.inverse.unit_variances(sample.points, grouping(clusters, weights, count))
        room = np.clip(1 - taken / np.maximum(squares, 1e-300), 0, 1)
        if room[squares > 1e-9 * squares.max()].sum() < UNSEEN:
            return np.nan, 1.0
        variances = noise * squares + between * shared**2
        shown = variances * room / variances.sum()
        observed = np.sum(np.bincount(clusters, weights * fit.residuals) ** 2)
        given = np.sum((scores.T @ (weights / w)) ** 2) + 1e-300
        df = shown.sum() ** 2 / (shown @ shown) * np.average(room, weights=shown)
        return observed / shown.sum() / given, max(df, 1.0)

    return np.array([corrected(own) for own in functionals.T]).reshape(-1, 2).T
