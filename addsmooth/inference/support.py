"""Where the data are: to warn of extrapolation, and to mask surfaces."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import ndimage

from addsmooth.projection import Points
from addsmooth.projection.points import Array
from addsmooth.published.problem import Problem
from addsmooth.terms import Term

CELLS = 48
MARGIN = 0.05  # of a covariate's range

Covariate = tuple[Term, int]


@dataclass(frozen=True, eq=False)
class Support:
    problem: Problem

    def remote(self, at: Points) -> dict[str, Array]:
        """For each smooth covariate, or pair in one term, the points that are far from the data."""
        found: dict[str, Array] = {}
        known = np.zeros(len(at), bool)
        for covariates in self._sets():
            term, far = covariates[0][0], np.zeros(len(at), bool)
            x = at.terms[term.label]
            for level in (
                np.unique(x[:, -1]).astype(int) if term.levels and len(self.problem) else [None]
            ):
                own = slice(None) if level is None else x[:, -1] == level
                far[own] = self.far(covariates, [x[own, j] for _, j in covariates], level=level)
            if (far & ~known).any():
                found[" with ".join(term.covariates[j] for term, j in covariates)] = far
                known |= far
        return found

    def far(
        self, covariates: tuple[Covariate, ...], x: list[Array], level: int | None = None
    ) -> Array:
        """Beyond the range, or further from every row than a sample of this size would leave."""
        low, high = np.transpose([self.ranges[term.label][j] for term, j in covariates])
        u = _unit(x, low, high)
        outside = np.any([np.abs(values - 0.5) > 0.5 + MARGIN for values in u], axis=0)
        return np.asarray(
            outside | (self._map(covariates, level)[_cells(u)] > 1)
            if len(self.problem)
            else outside
        )

    def remoteness(self, covariates: tuple[Covariate, ...], x: list[Array]) -> Array:
        """The distance to the nearest row, where 1 is far. It is smooth, for the edges of maps."""
        low, high = np.transpose([self.ranges[term.label][j] for term, j in covariates])
        blurred = ndimage.gaussian_filter(self._map(covariates, None), 1.5, mode="nearest")
        return np.asarray(
            ndimage.map_coordinates(
                blurred, np.array(_unit(x, low, high)) * CELLS - 0.5, order=3, mode="nearest"
            )
        )

    @cached_property
    def ranges(self) -> dict[str, Array]:
        """For each smooth term, the least and the greatest value of each covariate."""
        smooth = (term for term in self.problem.terms if term.smooth)
        return {
            t.label: np.array([(x.min(), x.max()) for x in self.problem.x(t).T]) for t in smooth
        }

    def _sets(self) -> Iterator[tuple[Covariate, ...]]:
        for term in (term for term in self.problem.terms if term.smooth):
            covariates = [(term, j) for j in range(len(term.covariates)) if not term.is_cyclic(j)]
            yield from combinations(covariates, 1)
            yield from combinations(covariates[:8], 2)

    def _map(self, covariates: tuple[Covariate, ...], level: int | None) -> Array:
        """Each cell's distance to the nearest row of a level, over the gap that chance leaves."""

        def make() -> Array:
            data = self.problem.x(covariates[0][0])
            own = slice(None) if level is None else data[:, -1] == level
            x = [self.problem.x(term)[own, j] for term, j in covariates]
            low, high = np.transpose([self.ranges[term.label][j] for term, j in covariates])
            empty, rate = np.ones((CELLS,) * len(x), bool), np.log(len(x[0]) + 1) / len(x[0])
            empty[_cells(_unit(x, low, high))] = False
            gap = max(0.1, 2 * rate) if len(x) == 1 else max(0.15, np.sqrt(1.5 * rate))
            return np.asarray(ndimage.distance_transform_edt(empty, sampling=1 / CELLS) / gap)

        return self.problem.remember(("support", covariates, level), make)


def _unit(x: list[Array], low: Array, high: Array) -> list[Array]:
    return [(values - a) / (b - a) for values, a, b in zip(x, low, high, strict=True)]


def _cells(u: list[Array]) -> tuple[Array, ...]:
    return tuple(np.clip(values * CELLS, 0, CELLS - 1).astype(np.intp) for values in u)
