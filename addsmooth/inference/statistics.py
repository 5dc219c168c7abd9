"""Sums of squares, deviances and likelihoods, as totals over batches of rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from addsmooth.likelihoods.likelihood import Family
from addsmooth.projection.points import Array, Sample


class Fitted(NamedTuple):
    """Rows with their linear predictor, and the working problem's residuals and seminorm."""

    y: Array
    weights: Array
    offset: Array
    predictor: Array
    residuals: Array
    sample: Sample


def sums_of(family: Family, centre: float, rows: Fitted) -> list[Array]:
    """All that a Gaussian model needs, in one pass. `centre` is near the response's mean."""
    sample, z = rows.sample, rows.y - rows.offset - centre
    squares = rows.residuals @ sample.weigh(rows.residuals[:, None])[:, 0]
    logs = np.log(np.abs(sample.weights)).sum() - (
        sample.series.log_determinant if sample.series else 0
    )
    deviance = rows.weights @ family.deviances(rows.y, family.inside(family.mean(rows.predictor)))
    return [
        np.array(
            [
                len(z),
                squares,
                logs,
                deviance,
                rows.weights.sum(),
                rows.weights @ z,
                rows.weights @ z**2,
            ]
        )
    ]


@dataclass(frozen=True, eq=False)
class Statistics:
    """`total` adds up what a function makes of each batch. `centre` is the fit's shift."""

    total: Callable[[Callable[[Fitted], Sequence[Any]]], list[Any]]
    family: Family
    centre: float
    has_constant: bool

    @cached_property
    def sums(self) -> Array:
        return self.total(partial(sums_of, self.family, self.centre))[0]  # type: ignore[no-any-return]

    @property
    def rows(self) -> int:
        return int(self.sums[0])

    @property
    def squares(self) -> float:
        """Of the working residuals, under their seminorm."""
        return float(self.sums[1])

    @property
    def deviance(self) -> float:
        return float(self.sums[3])

    @cached_property
    def null_deviance(self) -> float:
        family, (weight, first, second) = self.family, self.sums[4:]
        if family.least_squares:
            level = first / weight if self.has_constant else -self.centre
            return max(float(second - 2 * level * first + level**2 * weight), 0.0)
        if not family.of_mean:
            return float(self.total(partial(_at_centre, family))[0])
        level = self.centre or float(family.predictor(np.array([first / weight]))[0])
        for _ in range(50):
            deviance, pull, information = self.total(partial(_at_level, family, level))
            if abs(pull) <= 1e-7 * np.sqrt(information * max(deviance, 1e-300) / self.rows):
                break
            level += pull / information
        return float(deviance)

    def loglike(self, scale: float) -> float:
        if self.family.least_squares:
            return self.family.profile_loglike(self.squares, self.rows, self.sums[2])
        if not self.family.of_mean:
            return self.family.profile_loglike(self.deviance, self.rows, 0.0)
        return float(self.total(partial(_loglike, self.family, max(scale, 1e-300)))[0])


def _at_centre(family: Family, rows: Fitted) -> list[float]:
    return [
        family.deviance(
            rows.y, rows.offset + family.centre(rows.y - rows.offset, rows.weights), rows.weights
        )
    ]


def _at_level(family: Family, level: float, rows: Fitted) -> list[float]:
    step, information = family.linearised(rows.y, level + rows.offset)
    weights = rows.weights * information
    return [
        family.deviance(rows.y, level + rows.offset, rows.weights),
        weights @ step,
        weights.sum(),
    ]


def _loglike(family: Family, scale: float, rows: Fitted) -> list[float]:
    return [
        family.loglikes(
            rows.y, family.inside(family.mean(rows.predictor)), rows.weights, scale
        ).sum()
    ]
