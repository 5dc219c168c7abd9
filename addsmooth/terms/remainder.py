"""The remainder's coordinates: each covariate, its fitted curve, and the sum of the curves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from addsmooth.projection.bases.directions import Bends, Contrasts, Directions
from addsmooth.projection.bases.remainder import Coordinates, Remainder
from addsmooth.projection.points import Array, Points
from addsmooth.terms.parts import Part
from addsmooth.terms.priors.prior import Parameter
from addsmooth.terms.priors.spectrum import Spectrum

MOST_COVARIATES = 30  # the others are too slight to say which rows are alike
LEVELS_APART = 20  # a factor's rarer levels differ only by their fitted effects
RANK_SHARE = 0.7  # of a number's coordinate, which otherwise follows its values
# At the start, a covariate's weight goes with the sd of its effect, but is at least a share of the
# largest. The weights have a sum, of which the curves and their total get shares besides.
LEAST_SHARE, ALL_WEIGHTS, CURVE_SHARE, TOTAL_SHARE = 0.03, 0.3, 0.25, 0.1
SLIGHT = 0.001  # a covariate that adds less to the squared distance is left out
LEVEL_SD = 3.0  # of the prior on the remainder's log variance


@dataclass(frozen=True, eq=False)
class Space:
    """Coordinates before they are weighed. Those in one of the `groups` share a weight."""

    coordinates: Coordinates
    groups: Array
    start: Array  # each group's log weight

    @classmethod
    def of(
        cls,
        factors: Sequence[Directions],
        sizes: Array,
        curve: Callable[[Directions], Array],
        sample: Points,
    ) -> Space:
        """Make it from the covariates' `sizes`, and a `curve` of their effects at their nodes."""
        chosen = np.sort(np.argsort(-sizes, kind="stable")[:MOST_COVARIATES])
        shares = np.sqrt(sizes[chosen]) + LEAST_SHARE * np.sqrt(sizes.max()) + 1e-150
        kept, tables, total, widths = tuple(factors[j] for j in chosen), [], [], []
        for factor in kept:
            effect, places = curve(factor)[:, None], _places(factor, sample)
            at_rows = factor.looked_up(effect, sample)
            sd = at_rows.std() + 1e-9 * np.abs(effect).max() + 1e-150
            tables.append(np.hstack([places, (effect - at_rows.mean()) / sd]))
            total += [0.0] * places.shape[1] + [sd]
            widths += [places.shape[1], 1]
        scale = Coordinates(kept, tuple(tables), np.array(total))(sample)[:, -1].std() + 1e-150
        groups = np.repeat(np.arange(len(widths) + 1), [*widths, 1])
        weights = np.append(np.outer(shares / shares.sum(), [1, CURVE_SHARE]), TOTAL_SHARE)
        coordinates = Coordinates(kept, tuple(tables), np.array(total) / scale)
        return cls(coordinates, groups, np.log(ALL_WEIGHTS * weights))

    def weighed(self, logs: Array, sample: Points) -> Coordinates:
        """Apply these log weights, and drop the covariates that then hardly count."""
        old, roots = self.coordinates, np.exp(logs / 2)[self.groups]
        tables = tuple(own * roots[span] for own, span in zip(old.tables, old.spans, strict=True))
        new = Coordinates(old.factors, tables, old.total * roots[-1] / roots[:-1])
        variances = new(sample).var(axis=0)
        sizes = new.spreads(variances)
        kept = np.flatnonzero(sizes >= min(SLIGHT * min(sizes.sum(), 1), np.sort(sizes)[-2]))
        total = np.concatenate([new.total[new.spans[k]] for k in kept])
        return Coordinates(
            tuple(old.factors[k] for k in kept), tuple(tables[k] for k in kept), total
        )


def remainder_part(basis: Remainder, level: float) -> Part:
    """Make the part, whose log variance REML sets out from this `level`."""
    name, covariates = (basis.term, "remainder"), tuple(own.covariate for own in basis.factors)
    prior = Spectrum.flat(Parameter(name, level, level, {name: LEVEL_SD}), basis.size)
    return Part(name, basis, "remainder", covariates, prior=prior)


def _places(factor: Directions, sample: Points) -> Array:
    """Return a covariate's own coordinates at its nodes. Two rows lie about 1 apart in them."""
    if isinstance(factor, Contrasts):
        members = factor.ranks[:, None] == np.arange(min(factor.levels, LEVELS_APART))
        return np.asarray(members / np.sqrt(2))
    if not isinstance(factor, Bends):
        return np.asarray(factor.values(factor.nodes, 2) / np.sqrt(2))
    # Ties count by the root of their number, so that a heap of them keeps its neighbours near.
    x, column = factor.nodes, sample.terms[factor.term][:, factor.covariate]
    values, counts = np.unique(column, return_counts=True)
    ranks = np.cumsum(np.sqrt(counts)) - np.sqrt(counts) / 2
    ranks = np.interp(x, values, (ranks - ranks[0]) / (np.ptp(ranks) + 1e-150))
    unit = RANK_SHARE * ranks + (1 - RANK_SHARE) * (x - x[0]) / np.ptp(x)
    return np.asarray(3 * (unit[:, None] - 0.5))
