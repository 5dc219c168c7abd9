"""What every prior provides, and the priors that leave nothing to be chosen.

All variances are relative to the noise of a row of average weight.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from addsmooth.projection.bases.groups import GroupVariances
from addsmooth.projection.columns import Columns
from addsmooth.projection.points import Array
from addsmooth.projection.solution import Solution

Values = Mapping[Hashable, float]  # of parameters, by name
Index = Mapping[Hashable, int]  # each parameter's position in the vector θ


@dataclass(frozen=True, eq=False)
class Parameter:
    """A number that REML chooses, from `start` on. Below `lowest` it starts afresh.

    Its normal prior is the `mean` plus independent deviations, whose sds `spreads` holds by name.
    Parameters that name the same deviation share it, and so learn from one another. Without
    spreads the prior is flat.
    """

    name: Hashable
    start: float
    mean: float = 0.0
    spreads: dict[Hashable, float] = field(default_factory=dict)
    lowest: float = -np.inf

    def among(self, values: Values) -> float:
        return values.get(self.name, self.start)

    @property
    def is_smoothness(self) -> bool:
        """Whether it shapes a smooth part's variances. Plain variance components have no prior."""
        return bool(self.spreads)


class Place(NamedTuple):
    """Where a prior acts: its part's columns at `positions` lie in a `span` of the system."""

    prior: Any
    positions: Array
    span: slice
    predictor: int


class Scales(NamedTuple):
    """What penalties are measured in: the number of rows, and each predictor's average weight.

    `product_price` is the price in deviance of a unit of the products' prior variance.
    """

    rows: int
    units: Array
    product_price: float = 0.0


class Derivatives(NamedTuple):
    """One penalty's share of the REML deviance's gradient in θ, and of its expected information.

    A step in θ pulls on the coefficients of its `columns`. `pulls` has a column of those pulls for
    each parameter, and `squares` their products under the prior.
    """

    gradient: Array
    information: Array
    columns: Array | slice
    pulls: Array
    squares: Array


class Penalty(ABC):
    """One or more priors, laid out on the columns of a system."""

    @abstractmethod
    def apply(self, columns: Columns, theta: Array, scales: Scales) -> tuple[Columns, float]:
        """Add the precision to the columns' penalty. Also return minus its log determinant."""

    def derivatives(
        self, solution: Solution, noise: float, theta: Array, scales: Scales
    ) -> Derivatives | None:
        """Differentiate the deviance, if the penalty has parameters."""
        return None

    def negligible(self, theta: Array, variance: float) -> Array:
        """List the columns that can be left out, as their prior variance is below this one."""
        return np.zeros(0, int)

    @property
    def smooth_columns(self) -> Array:
        """The columns that a stiffer or a more flexible fit would penalise differently."""
        return np.zeros(0, int)


class Prior(ABC):
    @property
    def parameters(self) -> list[Parameter]:
        """What REML chooses for this prior, with its overall level first."""
        return []

    @classmethod
    @abstractmethod
    def penalties(cls, places: Sequence[Place], index: Index) -> list[Penalty]:
        """Lay out all of a system's priors of this class, which may share their work."""

    def unpenalised(self) -> Array | bool:
        """Mark the columns that the prior leaves free."""
        return False

    def log_variances(self, values: Values) -> Array:
        """Return the log variances that the parameters give the columns, or one group's."""
        return np.zeros(0)

    def mixing(self, values: Values) -> Array:
        """Return the matrix that turns independent effects into a group's correlated ones."""
        return np.zeros((0, 0))

    def group_variances(
        self, basis: Any, span: slice, solution: Solution, noise: float
    ) -> list[GroupVariances]:
        """Return how uncertain a solution leaves the effects, if they are those of groups."""
        return []


@dataclass(frozen=True, eq=False)
class Fixed(Prior):
    """A given penalty: on each column, or as a matrix for each group's columns.

    A penalty of 0 leaves a column free.
    """

    penalty: Array | float = 0.0

    @classmethod
    def penalties(cls, places: Sequence[Place], index: Index) -> list[Penalty]:
        return [_Given(place) for place in places if np.ndim(place.prior.penalty)]

    def unpenalised(self) -> Array | bool:
        return self.penalty == 0 if np.ndim(self.penalty) < 2 else not np.any(self.penalty)


@dataclass(frozen=True)
class _Given(Penalty):
    place: Place

    def apply(self, columns: Columns, theta: Array, scales: Scales) -> tuple[Columns, float]:
        penalty = scales.units[self.place.predictor] * self.place.prior.penalty
        if penalty.ndim > 1:
            return columns.with_groups(self.place.span, penalty), 0.0
        total = columns.penalty.copy()
        total[self.place.span] += penalty
        return replace(columns, penalty=total), 0.0
