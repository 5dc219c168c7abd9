"""Where the data are: to warn of extrapolation, and to mask surfaces."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import ndimage

from addsmooth.inference.recorded import Known, recorded
from addsmooth.projection import Points
from addsmooth.projection.points import Array
from addsmooth.published.problem import Problem
from addsmooth.terms.term import Term

CELLS = 48
MARGIN = 0.05  # of a covariate's range

Covariate = tuple[Term, int]


@dataclass(frozen=True, eq=False)
class Support:
    problem: Problem
    known: Known

    def remote(self, at: Points) -> dict[str, Array]:
        """Mark the points that are far from the data, by covariate or pair of them."""
        found: dict[str, Array] = {}
        known = np.zeros(len(at), bool)
        for covariates in self._sets():
            term, far = covariates[0][0], np.zeros(len(at), bool)
            x = at.terms[term.label]
            by_level = term.levels and len(self.problem)
            for level in np.unique(x[:, -1]).astype(int) if by_level else [None]:
                own = slice(None) if level is None else x[:, -1] == level
                far[own] = self._far(covariates, [x[own, j] for _, j in covariates], level)
            if (far & ~known).any():
                found[" with ".join(term.covariates[j] for term, j in covariates)] = far
                known |= far
        return found

    def _far(self, covariates: tuple[Covariate, ...], x: list[Array], level: int | None) -> Array:
        """Mark what is beyond the range, or further from every row than chance would leave."""
        u = self._unit(covariates, x)
        outside = np.any(np.abs(u - 0.5) > 0.5 + MARGIN, axis=0)
        return outside | (self._map(covariates, level)[_cells(u)] > 1 if self.problem else False)

    def remoteness(self, covariates: tuple[Covariate, ...], x: list[Array]) -> Array:
        """The distance to the nearest row, where 1 is far. It is smooth, for the edges of maps."""
        blurred = ndimage.gaussian_filter(self._map(covariates, None), 1.5, mode="nearest")
        cells = self._unit(covariates, x) * CELLS - 0.5
        return np.asarray(ndimage.map_coordinates(blurred, cells, order=3, mode="nearest"))

    @recorded
    def ranges(self) -> dict[str, Array]:
        """The least and the greatest value of each smooth term's covariates."""
        each = {term.label: self.problem.x(term).T for term in self.problem.terms.smooth}
        return {label: np.array([(x.min(), x.max()) for x in own]) for label, own in each.items()}

    def _sets(self) -> Iterator[tuple[Covariate, ...]]:
        for term in self.problem.terms.smooth:
            covariates = [(term, j) for j in range(len(term.covariates)) if not term.is_cyclic(j)]
            yield from combinations(covariates, 1)
            yield from combinations(covariates[:8], 2)

    def _map(self, covariates: tuple[Covariate, ...], level: int | None) -> Array:
        """Each cell's distance to the nearest row of a level, over the gap that chance leaves."""

        def make() -> Array:
            data = self.problem.x(covariates[0][0])
            own = slice(None) if level is None else data[:, -1] == level
            x = [self.problem.x(term)[own, j] for term, j in covariates]
            empty, rate = np.ones((CELLS,) * len(x), bool), np.log(len(x[0]) + 1) / len(x[0])
            empty[_cells(self._unit(covariates, x))] = False
            gap = max(0.1, 2 * rate) if len(x) == 1 else max(0.15, np.sqrt(1.5 * rate))
            return np.asarray(ndimage.distance_transform_edt(empty, sampling=1 / CELLS) / gap)

        return self.problem.remember(("support", covariates, level), make)

    def _unit(self, covariates: tuple[Covariate, ...], x: list[Array]) -> Array:
        """Scale each covariate's values to its range."""
        low, high = np.transpose([self.ranges[term.label][j] for term, j in covariates])
        return np.asarray((np.transpose(x) - low) / (high - low)).T


def _cells(u: Array) -> tuple[Array, ...]:
    return tuple(np.clip(values * CELLS, 0, CELLS - 1).astype(np.intp) for values in u)
