"""A formula's term: plain data, and the questions that every kind of term answers."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from addsmooth.projection.bases.directions import Directions
from addsmooth.projection.points import Array, Points, Sample
from addsmooth.terms.parts import Part, Proposal
from addsmooth.terms.scans import Grid

INTERCEPT = "Intercept"


@dataclass(frozen=True, eq=False)
class Training:
    """The rows from which terms build their parts.

    `sample` holds the rows at hand, with their responses `y`, and `typical` an even few thousand
    of them. `rows` counts the whole table, and `curves` the formula's smooth covariates.
    """

    sample: Sample
    typical: Sample
    y: Array
    rows: int
    curves: int
    has_intercept: bool = True
    directions: dict[str, tuple[Directions, ...]] = field(default_factory=dict)  # a cache, by term


@dataclass(frozen=True, eq=False)
class Progress:
    """Where a search stands: a term's parts with their effective df, and the rows' moments."""

    parts: Sequence[Part]
    edf: Mapping[Hashable, float]
    rows: int
    weight: float  # of all the rows together
    noise: float  # the variance at weight 1
    training: Training
    turn: int = 0  # of growth, on these rows


@dataclass(frozen=True)
class Term:
    """One term. Its data is an array with a column for each of `covariates`, then one for `by`.

    Widths hold one value per covariate, or are None where they are to be selected. A factor is a
    column of codes: `levels` names those of `by`, and `factors` those of each covariate.
    """

    label: str
    kind: str
    covariates: tuple[str, ...]
    h: tuple[float, ...] | None = None
    window: tuple[float, ...] | None = None
    local_h: tuple[float, ...] | None = None
    penalty: float | None = None
    kernel: str | None = None
    degree: int = 1
    bounds: tuple[float, float] | None = None
    period: tuple[float, ...] | None = None
    max_df: float | None = None
    by: str | None = None
    levels: tuple[str, ...] | None = None
    factors: tuple[tuple[str, ...] | None, ...] = ()

    linear: ClassVar[bool] = False
    smooth: ClassVar[bool] = False
    random: ClassVar[bool] = False
    coded: ClassVar[bool] = False  # whether its first column names one of many groups
    precedence: ClassVar[int] = 1  # where two terms overlap, the one with the higher gives way

    def __hash__(self) -> int:
        return hash(self.label)

    @property
    def multivariate(self) -> bool:
        return self.smooth and self.kind != "s"

    @property
    def selects_smoothness(self) -> bool:
        return (
            self.smooth and self.degree > 0 and not (self.local_h if self.multivariate else self.h)
        )

    @property
    def width(self) -> int:
        """The number of columns in its data."""
        return len(self.covariates) + bool(self.by)

    @property
    def factor_columns(self) -> list[int]:
        """The columns of its data that hold the codes of levels."""
        inside = [j for j, levels in enumerate(self.factors) if levels]
        return inside + [len(self.covariates)] * bool(self.levels)

    @property
    def curve_count(self) -> int:
        return 0

    def holds_constant(self, x: Array) -> bool:
        """Say whether the term can fit a constant at these rows of its data."""
        return False

    def levels_of(self, covariate: int) -> tuple[str, ...] | None:
        return self.factors[covariate] if covariate < len(self.factors) else None

    def is_cyclic(self, covariate: int) -> bool:
        return self.period is not None and self.period[covariate] < np.inf

    def restricted(self, covariates: Sequence[int]) -> Self:
        """With some of its covariates, and with all widths left to be selected."""

        def some(values: tuple[Any, ...] | None) -> Any:
            return values and tuple(values[j] for j in covariates)

        own = {
            "covariates": some(self.covariates),
            "factors": some(self.factors),
            "period": some(self.period),
        }
        unset: dict[str, Any] = dict.fromkeys(
            ("h", "window", "local_h", "penalty", "kernel", "bounds")
        )
        return replace(self, kind="lla" if self.multivariate else "s", degree=1, **own, **unset)

    def parts(self, training: Training) -> list[Part]:
        """Return the parts that the default fit starts from."""
        raise NotImplementedError

    def noise_parts(self, training: Training) -> list[Part]:
        """Return the parts along which the size of the noise may vary."""
        return []

    def grids(self, progress: Progress) -> list[Grid]:
        """Return the grids on which to sum the residuals, to look for further parts."""
        return []

    def proposals(self, progress: Progress, sums: Mapping[Grid, Array]) -> list[Proposal]:
        """Return the parts that the residuals' sums on those grids point to."""
        return []


def constant_term(terms: Sequence[Term], points: Points) -> Term | None:
    """Find the intercept, or a factor that has a column for every level."""
    return next((t for t in terms if t.linear and t.holds_constant(points.terms[t.label])), None)
