"""Smooth terms. s() is a curve, ladd() adds windows, and lla() products and a remainder."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from addsmooth import limits
from addsmooth.projection.bases.basis import Constant
from addsmooth.projection.bases.directions import Bends, Directions
from addsmooth.projection.bases.lines import FINE_GRID
from addsmooth.projection.points import Array
from addsmooth.terms.curves import Curve, contrasts_of, curves_of, directions_of
from addsmooth.terms.noise import noise_along
from addsmooth.terms.parts import Part, Proposal
from addsmooth.terms.products import lone_pairs, product_part, product_proposals, rough_gains
from addsmooth.terms.scans import AllPairs, Grid
from addsmooth.terms.shrunk import is_wide, shrunk_parts, shrunk_proposals
from addsmooth.terms.term import Progress, Smooth, Training
from addsmooth.terms.windows import lattice_part, window_proposals

# Bins to a side, by the number of covariates: to look for windows, and at all sets for products.
WINDOW_BINS = {1: 512, 2: 48, 3: 24}
PRODUCT_BINS = {3: 8, 4: 4}
SEARCHED = {2: 4, 3: 2}  # so many of the likeliest pairs and triples are searched for windows
LEADING = 10  # products and windows are looked for among so many covariates
RANKED_TURNS = 3  # a second curve on ranks is proposed in so many rounds
INTERACTS = 0.7  # the df from which a set's covariates are tried in larger sets


@dataclass(frozen=True, eq=False)
class SmoothTerm(Smooth):
    @property
    def precedence(self) -> int:  # type: ignore[override]
        return 2 if self.by else 1

    def holds_constant(self, x: Array) -> bool:
        return True

    @property
    def has_products(self) -> bool:
        return self.kind == "lla" and self.penalty != np.inf and self._joint

    @property
    def has_remainder(self) -> bool:
        return self.shrunk and self._joint and not self.by

    @property
    def starts_additive(self) -> bool:
        return is_wide(self)  # its curves come first, or products would stand in for them

    @property
    def _joint(self) -> bool:
        """Whether the search may let its covariates interact."""
        return len(self.covariates) > 1 and self.window is None and not self.additive

    def parts(self, training: Training) -> list[Part]:
        parts = [] if training.has_intercept else [Part("constant", Constant(self.label), "level")]
        curves = curves_of((self,))
        for curve in curves:
            if curve.given:
                nodes_per_h = FINE_GRID * (self.degree == 0)
                parts += curve.given_parts(training.sample, curve.given, nodes_per_h)
                continue
            directions = self.directions(training)[curve.covariate]
            if self.shrunk:
                parts += shrunk_parts(curve, directions, training)
                continue
            rows = training.sample if self.by else training.typical
            parts += curve.straight_parts(rows, sloped=isinstance(directions, Bends))
            parts.append(curve.selected_part(directions, curve.by(training.sample)))
        if self.has_products and len(self.covariates) == len(self._graded) == 2:  # the only pair
            factors = self.directions(training)
            parts += [product_part(factors, c.level, c.by(training.sample)) for c in curves[::2]]
        return parts + lattice_part(self, training.sample)

    def noise_parts(self, training: Training) -> list[Part]:
        each = [self.directions(training)[j] for j in self._graded]
        if self.levels:
            each.append(contrasts_of(self.label, len(self.covariates), len(self.levels), training))
        return [noise_along(directions) for directions in each]

    def grids(self, progress: Progress) -> list[Grid]:
        p, grids, joint = len(self.covariates), [], self._joint
        if self.max_df or not (joint or any(part.prior.parameters for part in progress.parts)):
            return []
        factors = self.directions(progress.training)
        among = sorted([j for j in progress.leading(p).tolist() if j in self._graded][:LEADING])
        levels = max((factors[j].fewest_bins for j in among), default=1)
        for curve in curves_of((self,))[::p]:
            where = curve.level, curve.by(progress.training.sample)
            grids.append(Grid(factors, _sets(range(p), 1), WINDOW_BINS[1], *where, depth=3))
            if not (joint and among[1:]) or (self.starts_additive and not progress.turn):
                continue
            grids.append(Grid(factors, _sets(among, 2), max(WINDOW_BINS[2], levels), *where))
            if self.has_products and self._graded[LEADING:]:
                grids.append(
                    AllPairs(tuple(factors[j] for j in self._graded), _sets([], 2), 0, *where)
                )
            if among[2:]:
                grids.append(Grid(factors, _sets(among, 3), PRODUCT_BINS[3], *where, depth=1))
                if len(triples := self._unions(progress, curve.level, 3)[: SEARCHED[3]]):
                    grids.append(Grid(factors, triples, WINDOW_BINS[3], *where))
            if self.has_products and len(quadruples := self._unions(progress, curve.level, 4)):
                grids.append(Grid(factors, quadruples, PRODUCT_BINS[4], *where, depth=1))
        return grids

    def proposals(self, progress: Progress, sums: Mapping[Grid, Array]) -> list[Proposal]:
        proposals: list[Proposal] = []
        for grid, own in sums.items():
            if isinstance(grid, AllPairs):
                proposals += lone_pairs(grid, own, progress)
                continue
            if grid.order == 1:  # it comes first for each level
                margins = own[:, 1]
                proposals += self._along_curves(grid, own, progress)
                continue
            gains = rough_gains(grid, own, margins, progress)
            if self.has_products and (grid.order == 2 or grid.depth == 1):
                proposals += product_proposals(grid, gains, progress)
            if grid.depth > 1:
                spent = self._spent(progress, grid.level)
                interest = gains[:, 0] + [spent.get(tuple(own), 0) for own in grid.sets.tolist()]
                for k in np.argsort(-interest, kind="stable")[: SEARCHED[grid.order]]:
                    proposals += window_proposals(grid, k, own, progress, self.has_products)
        return proposals

    def _along_curves(self, grid: Grid, sums: Array, progress: Progress) -> list[Proposal]:
        """Propose finer nodes for each curve, or else windows on it."""
        proposals = list(shrunk_proposals(self, grid, sums, progress)) if is_wide(self) else []
        for part in progress.parts:
            if part.role == "curve" and part.prior.parameters and part.level == grid.level:
                (j,) = part.covariates
                if not self.levels_of(j):
                    curve = Curve(self, j, grid.level)
                    finer = curve.finer(part, grid.factors[j], sums[j], progress)
                    if progress.turn < RANKED_TURNS:
                        proposals += curve.ranked(grid.factors[j], progress)
                    surcharged = len(self.covariates) > 1 and self.window is None
                    proposals += finer or window_proposals(grid, j, sums, progress, surcharged)
        return proposals

    def _spent(self, progress: Progress, level: int | None) -> dict[tuple[int, ...], float]:
        """The effective df of each set of covariates that interacts."""
        spent: dict[tuple[int, ...], float] = {}
        for part in progress.parts:
            if part.role in ("product", "window") and part.covariates[1:] and part.level == level:
                spent[part.covariates] = spent.get(part.covariates, 0) + progress.edf[part.name]
        return spent

    def _unions(self, progress: Progress, level: int | None, order: int) -> Array:
        """List the sets that join covariates which already interact, the likeliest first."""
        spent = {own: edf for own, edf in self._spent(progress, level).items() if edf > INTERACTS}
        count = len(self.covariates)
        active = {j for own in spent for j in own} if count > order else self._graded
        sets = {
            union
            for own in spent
            for extra in combinations(active, max(order - len(own), 0))
            if len(union := tuple(sorted({*own, *extra}))) == order and len(own) <= order
        }

        def inside(union: tuple[int, ...]) -> float:
            subsets = (own for size in range(2, order + 1) for own in combinations(union, size))
            return sum(spent.get(own, 0) for own in subsets)

        return np.array(sorted(sorted(sets), key=inside, reverse=True), np.int64).reshape(-1, order)

    @cached_property
    def _graded(self) -> list[int]:
        """The covariates that can be in products: all but the factors with many levels."""
        most = limits.INNER_LEVELS.most
        return [j for j in range(len(self.covariates)) if len(self.levels_of(j) or ()) <= most]

    def directions(self, training: Training) -> tuple[Directions, ...]:
        if self.label not in training.directions:
            each = (directions_of(self, j, training) for j in range(len(self.covariates)))
            training.directions[self.label] = tuple(each)
        return training.directions[self.label]


def _sets(covariates: Iterable[int], order: int) -> Array:
    return np.array(list(combinations(covariates, order)), np.int64).reshape(-1, order)
