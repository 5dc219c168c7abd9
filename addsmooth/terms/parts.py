"""What terms hand to the default fit: parts with their priors, and proposals of further parts.

A *part* is a block of columns that is there for one reason: a line, a curve, a product, a window
or a random effect. All variances are relative to the noise of an average row.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from addsmooth.projection.bases.basis import Basis
from addsmooth.projection.points import Array


@dataclass(frozen=True, eq=False)
class Parameter:
    """A number that REML chooses, from `start` on.

    Its normal prior is the `mean` plus independent deviations, whose sds `spreads` holds by name.
    Parameters that name the same deviation share it, and so learn from one another. Without
    spreads the prior is flat.
    """

    name: Hashable
    start: float
    mean: float = 0.0
    spreads: dict[Hashable, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Prior:
    """Each column's log variance: level - exp(decay) · log(1 + Σ (frequency / exp(reach))²).

    `frequencies` has a row for each column (of one group, in a grouped block), and `level_of`
    says which of several levels is each column's. With a `tilt`, a group's second coefficient
    varies around that multiple of its first.
    """

    levels: tuple[Parameter, ...]
    frequencies: Array
    decay: Parameter | None = None
    reaches: tuple[Parameter, ...] = ()
    level_of: Array | int = 0
    tilt: Parameter | None = None
    budgeted: bool = False  # whether the columns' total variance is held to about the response's

    @property
    def parameters(self) -> list[Parameter]:
        return [p for p in (*self.levels, self.decay, *self.reaches, self.tilt) if p]

    def log_variances(self, values: dict[Hashable, float]) -> Array:
        def value(parameter: Parameter) -> float:
            return values.get(parameter.name, parameter.start)

        level = np.array([value(p) for p in self.levels])[self.level_of]
        if self.decay is None:
            return level + np.zeros(len(self.frequencies))
        reach = np.exp([value(p) for p in self.reaches] or 0.0)
        roughness = np.log1p(np.square(self.frequencies / reach).sum(axis=1))
        return np.asarray(level - np.exp(value(self.decay)) * roughness)


@dataclass(frozen=True, eq=False)
class Part:
    """A basis with a `prior`, or else with a fixed `penalty`, in rows of average weight.

    A part with `first` columns offers more than a fit needs: it starts with so many, and takes
    more as their variances ask. `role`, `covariates` and `level` say what the part stands for.
    """

    name: Hashable
    basis: Basis
    role: str
    covariates: tuple[int, ...] = ()
    level: int | None = None
    prior: Prior | None = None
    penalty: Array | float = 0.0
    first: int = 0
    most_df: float = np.inf

    @property
    def parameters(self) -> list[Parameter]:
        """The level comes first."""
        return self.prior.parameters if self.prior else []


@dataclass(frozen=True, eq=False)
class Proposal:
    """A part that the residuals point to.

    It is tried on its `trial` likeliest columns, and must gain `price` in -2 log-likelihood.
    Without a trial it is taken as it is. `promise` is the gain that a rough look suggests.
    """

    part: Part
    trial: int = 0
    price: float = 0.0
    promise: float = np.inf
    local: bool = False  # whether it lies in one place, where a few wild rows could pass for it
    restart: bool = False  # whether it replaces a part, and the parameters that that part had


@dataclass(frozen=True, eq=False)
class Finding:
    """A part as it was fitted: its columns among all, its effective df, and its prior variances."""

    term: str
    role: str
    covariates: tuple[int, ...]
    level: int | None
    columns: Array
    edf: float
    variances: Array
    tilt: float = 0.0
