"""Linear terms: unpenalised columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from addsmooth.projection.bases.basis import Constant, Linear
from addsmooth.projection.bases.directions import Bends, Contrasts, Directions
from addsmooth.projection.bases.groups import Groups
from addsmooth.terms.axes import default_axis
from addsmooth.terms.parts import Part
from addsmooth.terms.term import INTERCEPT, Site, Term

NOISE_COLUMNS = 12  # a term with more columns than this is not searched for uneven noise


@dataclass(frozen=True, eq=False)
class LinearTerm(Term):
    """Its covariates are its design columns."""

    linear = True

    def parts(self, site: Site) -> list[Part]:
        if self.label == INTERCEPT:
            return [Part(self.label, Constant(self.label), "line")]
        x, weights = site.sample.points.terms[self.label], site.sample.weights
        return [Part(self.label, Linear.of(self.label, x, weights, site.has_intercept), "line")]

    def directions(self, site: Site) -> Sequence[Directions]:
        x, typical = (sample.points.terms[self.label] for sample in (site.sample, site.typical))
        found: list[Directions] = []
        for j in range(x.shape[1] if x.shape[1] <= NOISE_COLUMNS else 0):
            if np.isin(x[:, j], (0, 1)).all():
                found += [Contrasts(self.label, j, 2)] * bool(np.ptp(x[:, j]))
            elif np.ptp(x[:, j]):
                found.append(Bends.on(self.label, j, default_axis(x[:, j], typical[:, j]), 4))
        return found


@dataclass(frozen=True, eq=False)
class FactorTerm(Term):
    """A factor with many levels. Its data is the position of each row's dummy, or -1 for none."""

    linear = True
    coded = True

    def parts(self, site: Site) -> list[Part]:
        basis = Groups(self.label, len(self.covariates), (Constant(self.label),))
        return [Part(self.label, basis, "line")]


def intercept() -> LinearTerm:
    return LinearTerm(INTERCEPT, "linear", (INTERCEPT,))
