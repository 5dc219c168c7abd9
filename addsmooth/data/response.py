"""What is modelled: a response with its weights, offset and family."""

from __future__ import annotations

from dataclasses import dataclass, replace

from addsmooth.errors import SmoothError
from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.projection.points import Array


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
