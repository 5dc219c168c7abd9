"""Seminorms say how errors are weighed, and spaces which functions are allowed (Section 4)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from numpy.typing import ArrayLike

from addsmooth.projection.local.boxes import Widths
from addsmooth.projection.local.pointwise import WILD
from addsmooth.projection.points import UNNAMED, Array, Sample
from addsmooth.projection.smoother import Smoother


@dataclass(frozen=True)
class Full:
    """A plane (degree 1) or a constant (degree 0) at every point. `sloped` limits the plane."""

    degree: int = 1
    sloped: Sequence[int] | None = None


@dataclass(frozen=True)
class Additive:
    """A sum of functions of one covariate each, made of lines (degree 1) or constants."""

    degree: int = 1


@dataclass(frozen=True, eq=False)
class Summand:
    """A squared seminorm. These can be scaled, and added in any order."""

    scale: float = field(default=1.0, kw_only=True)

    def __mul__(self, factor: float) -> Self:
        return replace(self, scale=factor * self.scale)

    __rmul__ = __mul__

    def __add__(self, other: Summand) -> Sum:
        return Sum((*self.parts, *other.parts))

    @property
    def parts(self) -> tuple[Summand, ...]:
        """What it is the sum of, each with its whole scale, and the data's seminorm first."""
        return (self,)


@dataclass(frozen=True, eq=False)
class Sum(Summand):
    summands: tuple[Summand, ...]

    @property
    def parts(self) -> tuple[Summand, ...]:
        merged: dict[tuple[int, ...], Summand] = {}  # multiples of one seminorm become one
        for part in sorted(self.summands, key=lambda part: not isinstance(part, Seminorm)):
            key = tuple(id(value) for name, value in vars(part).items() if name != "scale")
            before = merged[key].scale if key in merged else 0.0
            merged[key] = replace(part, scale=before + self.scale * part.scale)
        return tuple(merged.values())


@dataclass(frozen=True, eq=False)
class Seminorm(Summand):
    """(4.1): squared errors under a product kernel. With a `window`, (4.2).

    Half-widths are one number, or one per covariate. In (4.2) they may also be functions of the
    points. A point's kernel is widened where its fit has more variance than `tolerated` rows.
    """

    sample: Sample
    bandwidth: ArrayLike | Widths
    kernel: str = "epanechnikov"
    window: ArrayLike | Widths | None = None
    term: str = UNNAMED
    tolerated: float = WILD

    def within(self, window: ArrayLike | Widths) -> Seminorm:
        return replace(self, window=window)


@dataclass(frozen=True, eq=False)
class Distance(Summand):
    """The penalty of (4.3): η(x) times the squared distance to a `pilot` fit."""

    pilot: Smoother
    eta: Callable[[Array], Array] | float = 1.0


@dataclass(frozen=True, eq=False)
class Nonadditivity(Summand):
    """The squared distance to the additive functions, unweighted on a grid of about `cells`."""

    cells: int = 2600
