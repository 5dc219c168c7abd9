"""Where the data are: to warn of extrapolation, and to mask surfaces."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import ndimage

from addsmooth.inference.recorded import Known, recorded
from addsmooth.projection import Points
from addsmooth.projection.bases.axis import Axis
from addsmooth.projection.points import Array
from addsmooth.published.problem import Problem
from addsmooth.terms.term import Smooth, Term

CELLS = 48
MARGIN = 0.05  # of a covariate's range
PAIRED = 12  # with more covariates, nearly every new row is unusual in some pair of them
OUTLYING = 3.0  # rows so many ranges beyond all the others do not widen the range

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
                far[own] = self.far(covariates, [x[own, j] for _, j in covariates], level)
            if (far & ~known).any():
                found[" with ".join(term.covariates[j] for term, j in covariates)] = far
                known |= far
        return found

    def far(self, covariates: tuple[Covariate, ...], x: list[Array], level: int | None) -> Array:
        """Mark what is beyond the range, or further from every row than chance would leave."""
        u = self._unit(covariates, x)
        outside = np.abs(u - 0.5) > 0.5 + MARGIN
        if not self.problem:
            return np.asarray(outside.any(axis=0))
        for k, (term, j) in enumerate(covariates):
            if outside[k].any():  # but for the neighbours of outliers
                seen = np.sort(self._unit(((term, j),), [self.problem.x(term)[:, j]])[0])
                near = seen.searchsorted(u[k] + MARGIN) > seen.searchsorted(u[k] - MARGIN)
                outside[k] &= ~near
        return np.asarray(outside.any(axis=0) | (self._map(covariates, level)[_cells(u)] > 1))

    def remoteness(self, covariates: tuple[Covariate, ...], x: list[Array]) -> Array:
        """The distance to the nearest row, where 1 is far. It is smooth, for the edges of maps."""
        blurred = ndimage.gaussian_filter(self._map(covariates, None), 1.5, mode="nearest")
        cells = self._unit(covariates, x) * CELLS - 0.5
        return np.asarray(ndimage.map_coordinates(blurred, cells, order=3, mode="nearest"))

    @recorded
    def ranges(self) -> dict[str, Array]:
        """The range of each smooth term's covariates, without far outliers."""
        each = {term.label: self.problem.x(term).T for term in self.problem.terms.smooth}
        return {label: np.array([_range(x) for x in own]) for label, own in each.items()}

    def _sets(self) -> Iterator[tuple[Covariate, ...]]:
        for term in self.problem.terms.smooth:
            covariates = [(term, j) for j in range(len(term.covariates))]
            covariates = [own for own in covariates if not (term.shrunk and term.levels_of(own[1]))]
            yield from combinations(covariates, 1)
            if len(covariates) > PAIRED or term.additive:
                continue
            yield from combinations([own for own in covariates if not term.is_cyclic(own[1])], 2)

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
        """Scale each covariate's values to its range, or to its cycle."""
        ranges = [self.ranges[term.label][j] for term, j in covariates]
        for k, (term, j) in enumerate(covariates):
            if isinstance(term, Smooth) and term.period and term.is_cyclic(j):
                ranges[k] = 0, term.period[j]
                x = [*x[:k], x[k] % term.period[j], *x[k + 1 :]]
        low, high = np.transpose(ranges)
        return np.asarray((np.transpose(x) - low) / (high - low)).T


def _range(x: Array) -> tuple[float, float]:
    low, high = Axis.span(x)
    return Axis.span(x, OUTLYING * (high - low))


def _cells(u: Array) -> tuple[Array, ...]:
    return tuple(np.clip(values * CELLS, 0, CELLS - 1).astype(np.intp) for values in u)
