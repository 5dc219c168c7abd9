"""The engine: every estimator is a projection (Lin, Song and Liu 2014, Section 4).

`project(space, seminorm)`, `profile(smoother, columns)` and `mix(smoothers, weights)` each return
a `Smoother`. The engine works on arrays and knows nothing of formulas.
"""

from addsmooth.projection.bases.basis import Basis, Block
from addsmooth.projection.bases.components import Component
from addsmooth.projection.bases.groups import Groups
from addsmooth.projection.bases.lattice import Tiled
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.columns import Columns
from addsmooth.projection.mix import mix
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Points, Sample
from addsmooth.projection.profile import profile
from addsmooth.projection.project import project
from addsmooth.projection.seminorms import Additive, Distance, Full, Nonadditivity, Seminorm
from addsmooth.projection.smoother import Smoother

__all__ = [
    "Additive",
    "Basis",
    "Block",
    "Blocks",
    "Columns",
    "Component",
    "Distance",
    "Full",
    "Groups",
    "Moments",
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
