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
class Site:
    """What terms build their parts from.

    `sample` holds the rows at hand and `typical` an even few thousand of them. `rows` counts the
    whole table, and `curves` the formula's smooth covariates.
    """

    sample: Sample
    typical: Sample
    rows: int
    curves: int
    has_intercept: bool = True
    directions: dict[str, tuple[Directions, ...]] = field(
        default_factory=dict
    )  # by term, once made


@dataclass(frozen=True, eq=False)
class Progress:
    """Where a search stands: a term's parts with their effective df, and the rows' moments."""

    parts: Sequence[Part]
    edf: Mapping[Hashable, float]
    rows: int
    weight: float  # of all the rows together
    noise: float  # the variance at weight 1
    site: Site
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
        """Of its data."""
        return 1 if self.linear and self.coded else len(self.covariates) + bool(self.by)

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

    def parts(self, site: Site) -> list[Part]:
        """Those that the default fit starts from."""
        raise NotImplementedError

    def directions(self, site: Site) -> Sequence[Directions]:
        """Of the covariates along which the noise may vary."""
        return []

    def grids(self, progress: Progress) -> list[Grid]:
        """Where it wants the residuals summed, to look for further parts."""
        return []

    def proposals(self, progress: Progress, sums: Mapping[Grid, Array]) -> list[Proposal]:
        return []


def constant_term(terms: Sequence[Term], points: Points) -> Term | None:
    """The intercept, or a factor that has a column for every level."""

    def sums_to_one(term: Term) -> bool:
        x = points.terms[term.label]
        return len(x) > 0 and bool(np.all(x >= 0 if term.coded else x.sum(axis=1) == 1))

    return next((t for t in terms if t.linear and (t.label == INTERCEPT or sums_to_one(t))), None)
