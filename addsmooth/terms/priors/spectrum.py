"""The prior of curves, products and windows: variances that fall with the columns' frequencies.

These priors share strength: a covariate that is smooth in its curve is smooth in its products.
The means and sds were chosen on the benchmark problems, and are wide enough for data to overrule.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from addsmooth.projection.columns import Columns
from addsmooth.projection.points import Array, spans
from addsmooth.projection.solution import Solution
from addsmooth.terms.priors.prior import (
    Derivatives,
    Index,
    Parameter,
    Penalty,
    Place,
    Prior,
    Scales,
    Values,
)

DECAY = 3.2  # variances fall like the frequency to twice this power: smoother than a cubic spline's
LOG_REACH = 0.3  # and begin to fall at about one half-wave
LEVEL_PER_COVARIATE = -3.0  # each further covariate makes a part less likely to be large
FLEXIBLE = 5.0  # REML sets out so far above the mean level, where it sees what there is
WINDOW_LEVEL, WINDOW_FALL = -2.0, 1.5  # a window's log variance, and its fall with each degree
FLAT_LEVEL, FLAT_SD = -1.0, 1.1  # the log variance of a line or a factor that has its own,
POOLED_LEVEL, POOLED_SD = -7.0, 4.0  # and the one that the others share
MOST_FACTORS = 4  # in a product
LOG_SIZES = (-30.0, 25.0)  # bounds on a variance times the rows, within which a solve is precise
STRONG = 4.0  # a column whose log variance is this near its part's largest is never left out
# The sds of each parameter's prior: of its own deviation, and of those that it shares.
OWN_LEVEL, COVARIATE_LEVEL, ORDER_LEVEL, WINDOWS_LEVEL = 2.5, 1.0, 3.0, 2.0
OWN_REACH, SHARED_REACH, DECAY_SD, FALL_SD = 0.35, 0.7, 0.15, 0.33


@dataclass(frozen=True, eq=False)
class Spectrum(Prior):
    """Each column's log variance is level - exp(decay) · log(1 + Σ (frequency / exp(reach))²).

    `frequencies` has a row for each column. With `priced`, the total variance costs deviance:
    products could otherwise be far larger than the response, and cancel one another at the rows.
    """

    level: Parameter
    frequencies: Array
    decay: Parameter | None = None
    reaches: tuple[Parameter, ...] = ()
    priced: bool = False

    @classmethod
    def flat(cls, level: Parameter, size: int = 1) -> Spectrum:
        """Give all of so many columns one variance."""
        return cls(level, np.zeros((size, 1)))

    @property
    def parameters(self) -> list[Parameter]:
        return [self.level, *filter(None, [self.decay]), *self.reaches]

    @classmethod
    def penalties(cls, places: Sequence[Place], index: Index) -> list[Penalty]:
        return [Spectra(places, index)]

    def log_variances(self, values: Values) -> Array:
        reach = np.exp([parameter.among(values) for parameter in self.reaches] or 0.0)
        decay = np.exp(self.decay.among(values)) if self.decay else 1.0
        return _log_variances(self.level.among(values), decay, np.square(self.frequencies / reach))


class Spectra(Penalty):
    """Many spectra at once, as arrays with a row for each column.

    `slots` says where in θ a column finds its level, decay and reaches. A parameter that it lacks
    points past the end, to a constant 0.
    """

    def __init__(self, places: Sequence[Place], index: Index) -> None:
        sizes = [len(place.positions) for place in places]
        self.columns = np.concatenate([np.arange(p.span.start, p.span.stop) for p in places])
        self.predictors = np.repeat([place.predictor for place in places], sizes)
        self.priced = np.repeat([place.prior.priced for place in places], sizes)
        self.slots = np.full((sum(sizes), 2 + MOST_FACTORS), len(index))
        self.frequencies = np.zeros((sum(sizes), MOST_FACTORS))
        for (prior, positions, *_), own in zip(places, spans(sizes), strict=True):
            self.slots[own, : len(prior.parameters)] = [index[p.name] for p in prior.parameters]
            self.frequencies[own, : prior.frequencies.shape[1]] = prior.frequencies[positions]

    @property
    def smooth_columns(self) -> Array:
        return self.columns

    def log_variances(self, theta: Array) -> Array:
        return _log_variances(*self._unpacked(theta))

    def jacobian(self, theta: Array) -> Array:
        """Return the derivatives of the log variances, with a column for each parameter."""
        _, decay, squares = self._unpacked(theta)
        total = 1 + squares.sum(axis=1)
        entries = [np.ones(len(total)), -decay * np.log(total), (2 * decay / total * squares.T).T]
        out = np.zeros((len(total), len(theta) + 1))
        np.put_along_axis(out, self.slots, np.column_stack(entries), axis=1)
        return out[:, :-1]

    def apply(self, columns: Columns, theta: Array, scales: Scales) -> tuple[Columns, float]:
        logs = np.clip(self.log_variances(theta), *(LOG_SIZES - np.log(scales.rows)))
        precisions, penalty = scales.units[self.predictors] * np.exp(-logs), columns.penalty.copy()
        penalty[self.columns] += precisions
        costs = self.priced * scales.product_price * np.exp(logs) - np.log(precisions)
        return replace(columns, penalty=penalty), costs[penalty[self.columns] < np.inf].sum()

    def derivatives(
        self, solution: Solution, noise: float, theta: Array, scales: Scales
    ) -> Derivatives:
        """Harville's (1977), for coefficients divided by their prior sds, whose hat matrix is H."""
        used = solution.columns.penalty[self.columns] < np.inf
        columns, logs = self.columns[used], self.log_variances(theta)[used]
        bounded = np.clip(logs, *(LOG_SIZES - np.log(scales.rows)))
        jacobian = self.jacobian(theta)[used] * (bounded == logs)[:, None]
        root = np.sqrt(solution.columns.penalty[columns])
        hat = solution.inverse_among(columns) * np.outer(-root, root)
        hat[np.diag_indices(len(hat))] += 1
        scaled = root * solution.coefficients[columns]
        prices = self.priced[used] * scales.product_price * np.exp(bounded)
        pulls = scaled[:, None] * jacobian
        return Derivatives(
            (hat.diagonal() - scaled**2 / noise + prices) @ jacobian,
            jacobian.T @ (np.square(hat) @ jacobian + 2 * prices[:, None] * jacobian),
            columns,
            root[:, None] * pulls,
            pulls.T @ pulls,
        )

    def negligible(self, theta: Array, variance: float) -> Array:
        """Each part keeps its strongest columns, so that it can recover."""
        logs, levels = self.log_variances(theta), self.slots[:, 0]
        strongest = np.full(len(theta), -np.inf)
        np.maximum.at(strongest, levels, logs)
        return self.columns[logs < np.minimum(np.log(variance), strongest[levels] - STRONG)]

    def _unpacked(self, theta: Array) -> tuple[Array, Array, Array]:
        padded = np.append(theta, 0.0)
        powers = np.exp(np.minimum(padded, 50))[self.slots[:, 1:]]
        return padded[self.slots[:, 0]], powers[:, 0], np.square(self.frequencies / powers[:, 1:])


def _log_variances(level: Array | float, decay: Array | float, squares: Array) -> Array:
    return np.asarray(level - decay * np.log1p(squares.sum(axis=1)))


def smooth_prior(
    name: Hashable,
    covariates: Sequence[Hashable],
    frequencies: Array,
    level: float | None = None,
    reach: float = LOG_REACH,
) -> Spectrum:
    """Make the prior of a curve or a product. REML starts from this `level` and `reach`."""

    mean = 1 + LEVEL_PER_COVARIATE * len(covariates)
    alike: dict[Hashable, float] = {("level", j): COVARIATE_LEVEL for j in covariates}
    alike["order", len(covariates)] = ORDER_LEVEL
    start = mean + FLEXIBLE if level is None else level
    size = _parameter((name, "level"), start, mean, OWN_LEVEL, alike)
    decay = _parameter((name, "decay"), np.log(DECAY), np.log(DECAY), DECAY_SD, {"decay": DECAY_SD})
    shared = {j: dict.fromkeys(["reach", ("reach", j)], SHARED_REACH) for j in covariates}
    reaches = (_parameter((name, j), reach, LOG_REACH, OWN_REACH, shared[j]) for j in covariates)
    return Spectrum(size, frequencies, decay, tuple(reaches), priced=len(covariates) > 1)


def own_level(
    name: Hashable, kind: str, covariate: Hashable, start: float = FLAT_LEVEL + FLEXIBLE
) -> Parameter:
    """Make the log variance of a line or of a factor's levels, drawn to that of its `kind`."""
    alike = {kind: ORDER_LEVEL, ("level", covariate): COVARIATE_LEVEL}
    return _parameter((name, "level"), start, FLAT_LEVEL, FLAT_SD, alike)


def pooled_level(term: str, kind: str) -> Parameter:
    """Make the one log variance that a term's slight lines share, or its slight factors."""
    return _parameter((term, kind), POOLED_LEVEL, POOLED_LEVEL, POOLED_SD, {})


def window_prior(name: Hashable, degrees: Array) -> Spectrum:
    """Make a prior whose variance falls by one factor with each degree of the local polynomials."""
    shared = {"windows": WINDOWS_LEVEL}
    level = _parameter((name, "level"), WINDOW_LEVEL, WINDOW_LEVEL, OWN_LEVEL, shared)
    fall = float(np.log(WINDOW_FALL))
    decay = _parameter((name, "decay"), fall, fall, FALL_SD, {"degrees": FALL_SD})
    return Spectrum(level, np.sqrt(np.expm1(degrees))[:, None], decay)


def _parameter(name: Hashable, start: float, mean: float, own: float, shared: Any) -> Parameter:
    return Parameter(name, start, mean, shared | {name: own})
