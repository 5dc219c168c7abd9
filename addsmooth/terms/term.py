"""A formula's term: plain data, and the questions that every kind of term answers."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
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
    sizes: Mapping[Hashable, float]  # each part's mean square over the rows
    scores: Mapping[Hashable, Array]  # each dense column's squared z, as if it were not penalised
    turn: int = 0  # of growth, on these rows

    def evidence(self, part: Part) -> float:
        """Return about what a part would gain in -2 log-likelihood with its best variance."""
        if not len(scores := self.scores[part.name]):
            return 0.0
        excess = max(scores.mean(), 1)
        return float(len(scores) * (excess - 1 - np.log(excess)))

    def leading(self, covariates: int) -> Array:
        """Return the term's covariates, those whose parts are largest first."""
        return np.argsort(-self.by_covariate(covariates), kind="stable")

    def by_covariate(self, covariates: int) -> Array:
        """Add up the sizes of the parts that each covariate is in."""
        totals = np.zeros(covariates)
        for part in (part for part in self.parts if part.role != "remainder"):
            totals[list(part.covariates)] += self.sizes[part.name]
        return totals


@dataclass(frozen=True)
class Term:
    """One term. Its data is an array with a column for each of `covariates`, then one for `by`.

    A factor is a column of codes: `levels` names those of `by`, and `factors` those of each
    covariate.
    """

    label: str
    kind: str
    covariates: tuple[str, ...]
    by: str | None = None
    levels: tuple[str, ...] | None = None
    factors: tuple[tuple[str, ...] | None, ...] = ()

    linear: ClassVar[bool] = False
    random: ClassVar[bool] = False
    coded: ClassVar[bool] = False  # whether its first column names one of many groups
    precedence: ClassVar[int] = 1  # where two terms overlap, the one with the higher gives way

    def __hash__(self) -> int:
        return hash(self.label)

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
    def shrunk(self) -> bool:
        """Whether all of it is penalised, lines and levels too, so that any column may enter."""
        return False

    def holds_constant(self, x: Array) -> bool:
        """Say whether the term can fit a constant at these rows of its data."""
        return False

    def levels_of(self, covariate: int) -> tuple[str, ...] | None:
        return self.factors[covariate] if covariate < len(self.factors) else None

    def is_cyclic(self, covariate: int) -> bool:
        return False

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

    def directions(self, training: Training) -> tuple[Directions, ...]:
        """Return what each covariate offers to products, windows and the remainder."""
        return ()

    @property
    def has_remainder(self) -> bool:
        """Whether the search ends by trying a function of all its covariates at once."""
        return False

    @property
    def starts_additive(self) -> bool:
        """Whether it proposes no interaction in the first round, and so needs a second."""
        return False


@dataclass(frozen=True, eq=False)
class Smooth(Term):
    """A smooth term's options. Widths have a value for each covariate, or are None if selected."""

    h: tuple[float, ...] | None = None
    window: tuple[float, ...] | None = None
    local_h: tuple[float, ...] | None = None
    penalty: float | None = None
    kernel: str | None = None
    degree: int = 1
    bounds: tuple[float, float] | None = None
    period: tuple[float, ...] | None = None
    max_df: float | None = None
    additive: bool = False  # whether it is s(.): an lla(.) without interactions

    @property
    def shrunk(self) -> bool:
        given = self.h or self.window or self.local_h or self.penalty is not None
        return self.kind == "lla" and not given

    @property
    def multivariate(self) -> bool:
        return self.kind != "s"

    @property
    def selects_smoothness(self) -> bool:
        return self.degree > 0 and not (self.local_h if self.multivariate else self.h)

    @property
    def beyond_the_papers(self) -> bool:
        """Whether it has an option or a covariate that only the default fit knows."""
        surface_by = self.additive or (self.by and self.multivariate)
        return bool(self.period or self.max_df or any(self.factors) or surface_by)

    def is_cyclic(self, covariate: int) -> bool:
        return self.period is not None and self.period[covariate] < np.inf

    def restricted(self, without: Collection[str] = ()) -> Self:
        """Return the term without some covariates, and with finite widths left to be selected."""
        covariates = [j for j, name in enumerate(self.covariates) if name not in without]
        whole = self.covariates, self.factors, self.period
        names, factors, period = (own and tuple(own[j] for j in covariates) for own in whole)
        own: Any = names, self.by, self.levels, factors
        line = self.h == (np.inf,) and self.degree and not self.multivariate
        kept: Any = {"period": period, "max_df": self.max_df, "h": self.h if line else None}
        kept["additive"] = self.additive
        return type(self)(self.label, "lla" if self.multivariate else "s", *own, **kept)


class Terms(tuple[Term, ...]):
    """A formula's terms, from which those of one kind can be picked."""

    @property
    def linear(self) -> list[Term]:
        return [term for term in self if term.linear]

    @property
    def smooth(self) -> list[Smooth]:
        return [term for term in self if isinstance(term, Smooth)]

    @property
    def multivariate(self) -> list[Smooth]:
        return [term for term in self.smooth if term.multivariate]

    @property
    def random(self) -> list[Term]:
        return [term for term in self if term.random]

    @property
    def fixed(self) -> list[Term]:
        return [term for term in self if not term.random]

    @property
    def has_intercept(self) -> bool:
        return any(term.label == INTERCEPT for term in self)

    def constant(self, points: Points) -> Term | None:
        """Find the intercept, or a factor that has a column for every level."""
        return next((t for t in self.linear if t.holds_constant(points.terms[t.label])), None)
