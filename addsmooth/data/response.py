"""What is modelled: a response with its weights, offset and family."""

from __future__ import annotations

from dataclasses import dataclass, replace

from addsmooth.errors import SmoothError
from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.projection.points import Array


@dataclass(frozen=True, eq=False)
class Response:
    """`weights` are in a `unit` that gives them mean 1, unless the family counts with them.

    Fractional weights on 0/1 rows cannot count trials. They say how the rows were `sampled`.
    """

    y: Array
    weights: Array
    offset: Array
    family: Likelihood
    unit: float = 1.0
    sampled: bool = False

    @classmethod
    def of(
        cls, y: Array, weights: Array, offset: Array, family: Likelihood, sampled: bool = False
    ) -> Response:
        unit = 1.0 if family.counts and not sampled else float(weights.mean())
        return cls(y, weights / unit, offset, family, unit, sampled)

    def take(self, rows: Array) -> Response:
        own = self.y[rows], self.weights[rows], self.offset[rows]
        part = Response.of(*own, self.family, self.sampled)
        return replace(part, unit=self.unit * part.unit)

    def check_range(self, name: str) -> None:
        family, y = self.family, self.y
        if not family.least_squares and not (valid := family.admits(y)).all():
            raise SmoothError(
                f"The {family.name} family needs {name} to be {family.needs}, but it has "
                f"{y[~valid][0]:g}."
            )
