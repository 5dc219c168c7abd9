"""Where the data are: to warn of extrapolation, and to mask surfaces."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import ndimage

from addsmooth.estimators.problem import Problem
from addsmooth.projection import Points
from addsmooth.projection.points import Array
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
            far = self.far(covariates, [at.terms[term.label][:, j] for term, j in covariates])
            if (far & ~known).any():
                found[" with ".join(term.covariates[j] for term, j in covariates)] = far
                known |= far
        return found

    def far(self, covariates: tuple[Covariate, ...], x: list[Array], slack: float = 1.0) -> Array:
        """Beyond the range, or further from every row than a sample of this size would leave."""
        low, high, distance = self.problem.remember(
            ("support", covariates), lambda: self._map(covariates)
        )
        u, n = _unit(x, low, high), len(self.problem)
        gap = (
            max(0.1, 2 * np.log(n) / n) if len(x) == 1 else max(0.15, np.sqrt(1.5 * np.log(n) / n))
        )
        outside = np.any([np.abs(values - 0.5) > 0.5 + MARGIN for values in u], axis=0)
        return np.asarray(outside | (distance[_cells(u)] > slack * gap))

    def _sets(self) -> Iterator[tuple[Covariate, ...]]:
        for term in (term for term in self.problem.terms if not term.linear):
            covariates = [(term, j) for j in range(len(term.covariates))]
            yield from combinations(covariates, 1)
            yield from combinations(covariates[:8], 2)

    def _map(self, covariates: tuple[Covariate, ...]) -> tuple[Array, Array, Array]:
        """The ranges, and each grid cell's distance to the nearest row."""
        x = [self.problem.x(term)[:, j] for term, j in covariates]
        low, high = np.array([(values.min(), values.max()) for values in x]).T
        empty = np.ones((CELLS,) * len(x), bool)
        empty[_cells(_unit(x, low, high))] = False
        return low, high, ndimage.distance_transform_edt(empty, sampling=1 / CELLS)


def _unit(x: list[Array], low: Array, high: Array) -> list[Array]:
    return [(values - a) / (b - a) for values, a, b in zip(x, low, high, strict=True)]


def _cells(u: list[Array]) -> tuple[Array, ...]:
    return tuple(np.clip(values * CELLS, 0, CELLS - 1).astype(np.intp) for values in u)
