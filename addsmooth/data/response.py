"""What is modelled: a response with its weights, offset and family."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from addsmooth.errors import SmoothError
from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.likelihoods.quantile import Quantile
from addsmooth.projection.points import Array

FEWEST_BEYOND = 2  # rows on each side of a quantile


@dataclass(frozen=True, eq=False)
class Response:
    """`weights` are in a `unit` that gives them mean 1, unless the family counts with them."""

    y: Array
    weights: Array
    offset: Array
    family: Likelihood
    unit: float = 1.0

    @classmethod
    def of(cls, y: Array, weights: Array, offset: Array, family: Likelihood) -> Response:
        unit = 1.0 if family.counts else float(weights.mean())
        return cls(y, weights / unit, offset, family, unit)

    def take(self, rows: Array) -> Response:
        part = Response.of(self.y[rows], self.weights[rows], self.offset[rows], self.family)
        return replace(part, unit=self.unit * part.unit)

    def check_range(self, name: str) -> None:
        family, y = self.family, self.y
        if not family.least_squares and not (valid := family.admits(y)).all():
            raise SmoothError(
                f"The {family.name} family needs {name} to be {family.needs}, but it has "
                f"{y[~valid][0]:g}."
            )

    def check(self, name: str) -> None:
        family, y = self.family, self.y
        self.check_range(name)
        if y[0] in family.bounds and np.all(y == y[0]):
            raise SmoothError(
                f"{name} is {y[0]:g} in every row, so the {family.name} family has nothing to fit."
            )
        if (
            isinstance(family, Quantile)
            and (beyond := len(y) * min(family.tau, 1 - family.tau)) < FEWEST_BEYOND - 1e-9
        ):
            raise SmoothError(
                f"Only {beyond:.2g} of the {len(y)} rows would lie beyond the quantile "
                f"{family.tau:g}, and a "
                f"fit needs {FEWEST_BEYOND}. Use a more central quantile."
            )
