"""The axis that a smooth covariate gets by default: gently warped, so that skewed data fill it."""

from dataclasses import replace

import numpy as np

from addsmooth.projection.bases.axis import Axis
from addsmooth.projection.points import Array

FEW = 3  # at most so many of the typical rows at each end can be outliers,
FAR = 3.0  # and only if they lie this many ranges beyond the others
EVIDENT = 6.0  # the log-likelihood that a warp must gain over even spacing
SLIGHT = 0.02  # and that for each row
FOLLOWING = 0.6  # the power of the density that distance follows: 1 would give ranks
GRACE = 0.05, 0.45  # ranges for which a curve follows its tangent: past a thin and a thick tail
OUTER = 0.2001  # a fifth of the range, and a little more so that ties on its edge count
THICK_ROWS = 25  # near its end, a tail with so many rows is thick
KNOTS = 25
_RANKS = (np.arange(48) + 0.5) / 48
_SCALES = np.r_[2.0 ** -np.arange(0, 8, 0.5), 2.0 ** -np.arange(8, 40, 2)][:, None]


def default_axis(x: Array, typical: Array) -> Axis:
    """`typical` are an even few thousand of the values x."""
    ordered, least, most = np.sort(typical), float(x.min()), float(x.max())
    low, high = _range(x, ordered, least, most)
    values, counts = _distinct(ordered[(ordered >= low) & (ordered <= high)])
    axis = _warped((values - low) / (high - low), counts, low, high) or Axis.straight(low, high)
    # A tail is thick if the outer fifth of the range has a tenth of the rows, and `THICK_ROWS`.
    span = high - low
    inner = np.searchsorted(ordered, [low + OUTER * span, high - OUTER * span])
    rows = np.array([inner[0], len(ordered) - inner[1]]) * [low == least, high == most]
    thickness = np.clip(20 * rows / len(ordered) - 1, 0, 1) * np.minimum(rows / THICK_ROWS, 1)
    left, right = span * (GRACE[0] + thickness * (GRACE[1] - GRACE[0]))
    outliers = (low, high) != (least, most)
    return replace(axis, fences=(low - left, high + right), outliers=outliers)


def _range(x: Array, ordered: Array, least: float, most: float) -> tuple[float, float]:
    """Return the range of the values, without far outliers."""
    few = min(1 + len(ordered) // 100, FEW)
    low, high = ordered[few], ordered[-1 - few]
    reach = FAR * (1 + 1e-6) * (high - low)
    if high <= low or (least >= low - reach and most <= high + reach):
        return least, most
    near = x[(x >= low - reach) & (x <= high + reach)]
    return float(near.min()), float(near.max())


def _distinct(ordered: Array) -> tuple[Array, Array]:
    firsts = np.flatnonzero(np.diff(ordered, prepend=-np.inf))
    return ordered[firsts], np.diff(firsts, append=len(ordered))


def _warped(values: Array, counts: Array, low: float, high: float) -> Axis | None:
    """Fit the density 1 / √(scale² + (t - centre)²) to values t in [0, 1], and follow it partly.

    That family holds even spacing, the logarithm and two heavy tails, and has no kinks. Ties count
    by the root of their number, so that a heap of them does not draw the axis to itself.
    """
    if len(values) < 4:
        return None
    mass = np.sqrt(counts)
    sample = np.interp(_RANKS, (np.cumsum(mass) - mass / 2) / mass.sum(), values)
    centres = np.r_[0, np.interp([0.125, 0.25, 0.5, 0.75, 0.875], _RANKS, sample), 1]
    # No scale is finer than the gaps between the values that lie nearest to the centre.
    distances = np.square(sample - centres[:, None])
    finest = np.sqrt(np.sort(distances, axis=1)[:, 1])
    total = np.arcsinh((1 - centres) / _SCALES) + np.arcsinh(centres / _SCALES)
    gains = -np.log(_SCALES[:, :, None] ** 2 + distances).mean(axis=2) / 2 - np.log(total)
    gains[finest > _SCALES] = -np.inf
    k, j = np.unravel_index(gains.argmax(), gains.shape)
    if gains[k, j] * mass.sum() < EVIDENT or gains[k, j] < SLIGHT:
        return None
    scale, centre = _SCALES[k, 0], centres[j]
    first, last = np.arcsinh(np.array([-centre, 1 - centre]) / scale)
    angles = np.linspace(first, last, 8 * KNOTS - 7)
    t = np.r_[0, centre + scale * np.sinh(angles[1:-1]), 1]
    speed = np.cosh(angles) ** -FOLLOWING
    along = speed * np.cosh(angles) * scale * (angles[1] - angles[0])
    levels = np.r_[0, np.cumsum(along[1:] + along[:-1]) / 2]
    levels, speed = levels / levels[-1], speed / levels[-1]
    knots = low + (high - low) * t[::8]
    if not (np.diff(knots) > 0).all():
        return None
    return Axis(knots, levels[::8].copy(), speed[::8] / (high - low), low, high)
