"""Counts that vary more than their family allows, so that the tuning must not follow them."""

import numpy as np

from addsmooth.projection.points import Array

EVIDENT = 2.0  # an excess within so many standard errors counts for nothing


def excess_dispersion(
    y: Array, weights: Array, residuals: Array, precision: Array, room: float
) -> float:
    """Return the variance of the rows' scores over their information, or 1 unless clearly more.

    `room` is the share of the df that the fit leaves. Unlike Pearson's statistic, this ratio
    cannot be inflated by a few rows with tiny means.
    """
    whole = all(np.allclose(own, own.round()) for own in (y, weights))
    repeats = weights if whole else 1  # whole weights on whole counts stand for as many rows
    squares, total = (precision * residuals) ** 2 / repeats / max(room, 0.05), precision.sum()
    excess = squares.sum() / total - 1
    variance = np.sum((squares - (1 + excess) * precision) ** 2 / repeats) / total**2
    return float(1 + max(excess - EVIDENT**2 * variance / excess, 0)) if excess > 0 else 1.0
