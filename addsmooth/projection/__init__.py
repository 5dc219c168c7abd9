"""The engine: every estimator is a projection (Lin, Song and Liu 2014, Section 4).

`project(space, seminorm)`, `profile(smoother, columns)` and `mix(smoothers, weights)` each return
a `Smoother`. The engine works on arrays and knows nothing of formulas.
"""

from addsmooth.projection.columns import Block, Columns, Component
from addsmooth.projection.mix import mix
from addsmooth.projection.points import Points, Sample
from addsmooth.projection.profile import profile
from addsmooth.projection.project import project
from addsmooth.projection.seminorms import (
    Additive,
    Blended,
    Distance,
    Full,
    Nonadditivity,
    Seminorm,
    Tiled,
)
from addsmooth.projection.smoother import Smoother

__all__ = [
    "Additive",
    "Blended",
    "Block",
    "Columns",
    "Component",
    "Distance",
    "Full",
    "Nonadditivity",
    "Points",
    "Sample",
    "Seminorm",
    "Smoother",
    "Tiled",
    "mix",
    "profile",
    "project",
]
