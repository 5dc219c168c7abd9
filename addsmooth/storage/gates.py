"""The bases that only fits from format 1 have: products of positions, and gated lattices."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from addsmooth.projection import Points, Tiled
from addsmooth.projection.bases.axis import Axis
from addsmooth.projection.bases.basis import Basis
from addsmooth.projection.bases.groups import Grouped, Members
from addsmooth.projection.bases.lattice import Lattice
from addsmooth.projection.points import Array
from addsmooth.published.problem import Chosen


@dataclass(frozen=True, eq=False)
class PairProduct(Basis):
    """The product of two covariates' positions."""

    term: str
    axes: Mapping[int, Axis]
    scale: float

    @property
    def size(self) -> int:
        return 1

    def rows(self, at: Points) -> Array:
        first, second = (axis(at.terms[self.term][:, j]) - 0.5 for j, axis in self.axes.items())
        return (self.scale * first * second)[:, None]


@dataclass(frozen=True, eq=False)
class GatedLattices(Grouped):
    """Lattices that share each row by a gate: `shares` at the nodes of a lattice of `regions`.

    Where rows were pooled, they were fitted at the `centroids` of cells on the `pooled` axes.
    """

    term: str
    tilings: tuple[Tiled, ...]
    regions: Lattice | None
    shares: Array
    pooled: Mapping[int, Axis]
    bins: int = 0
    centroids: Array | None = None

    @property
    def count(self) -> int:
        return sum(tiling.count for tiling in self.tilings)

    @property
    def order(self) -> int:
        return sum(tiling.order for tiling in self.tilings)

    @property
    def overlap(self) -> int:  # type: ignore[override]
        return sum(tiling.overlap for tiling in self.tilings)

    def gate(self, x: Array) -> Array:
        if self.regions is None:
            return np.ones((len(x), len(self.tilings)))
        members = Members(*self.regions.rows(x), np.ones((len(x), 1)), self.regions.size)
        return members.spread(self.shares)

    def cells(self, x: Array) -> Array:
        positions = (axis(x[:, j]) for j, axis in self.pooled.items())
        index = [(u * self.bins + 1e-4).astype(np.intp) for u in positions]
        return np.asarray(np.ravel_multi_index(index, (self.bins,) * len(index), mode="clip"))

    def members(self, at: Points, readout: bool = True) -> Members:
        x = at.terms[self.term]
        if self.centroids is not None and not readout:
            x = self.centroids[self.cells(x)]
        each = [tiling.members(Points({self.term: x})) for tiling in self.tilings]
        firsts = np.cumsum([0, *(tiling.count for tiling in self.tilings[:-1])]).astype(np.int32)
        groups = np.hstack([own.groups + first for own, first in zip(each, firsts, strict=True)])
        gates = zip(each, self.gate(x).T, strict=True)
        shares = np.hstack([own.shares * gate[:, None] for own, gate in gates])
        return Members(groups, shares, np.hstack([own.columns for own in each]), self.count)


@dataclass(frozen=True, eq=False)
class GatedReading:
    """A `Reading` whose `log_reaches` are those of the additive fit, and then of each lattice."""

    chosen: Chosen
    lattices: GatedLattices | None = None
    log_reaches: Array | None = None

    def additivity(self, at: Points) -> tuple[Array, Array]:
        assert self.log_reaches is not None
        own = self.lattices
        shares = own.gate(at.terms[own.term]) if own else np.zeros((len(at), 0))
        logs = self.log_reaches
        return 2 * np.exp(logs[0] + shares @ (logs[1:] - logs[0])), np.ones(len(at))
