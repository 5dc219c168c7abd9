"""Linear terms: unpenalised columns."""

from dataclasses import dataclass

import numpy as np

from addsmooth.projection.bases.basis import Constant, Linear, Whitened
from addsmooth.projection.bases.groups import Groups
from addsmooth.projection.points import Array
from addsmooth.terms.noise import LEVEL, noise_along_column, noise_among
from addsmooth.terms.parts import Part
from addsmooth.terms.priors.groups import GroupCovariance, component
from addsmooth.terms.priors.prior import Fixed
from addsmooth.terms.term import INTERCEPT, Term, Training


@dataclass(frozen=True, eq=False)
class LinearTerm(Term):
    """A term whose covariates are its design columns."""

    linear = True
    precedence = 0

    def holds_constant(self, x: Array) -> bool:
        return self.label == INTERCEPT or (len(x) > 0 and bool(np.all(x.sum(axis=1) == 1)))

    def parts(self, training: Training) -> list[Part]:
        if self.covariates == (INTERCEPT,):
            return [Part(self.label, Constant(self.label), "line")]
        x, weights = training.sample.points.terms[self.label], training.sample.weights
        return [Part(self.label, Linear.of(self.label, x, weights, training.has_intercept), "line")]

    def noise_parts(self, training: Training) -> list[Part]:
        x, typical = (own.points.terms[self.label] for own in (training.sample, training.typical))
        if x.shape[1] == 1 and not np.isin(x, (x.min(), x.max())).all():
            return [noise_along_column(self.label, x[:, 0], typical[:, 0])]
        contrasts = Whitened.of(self.label, x)
        return [noise_among(contrasts)] if contrasts.size else []


@dataclass(frozen=True, eq=False)
class FactorTerm(LinearTerm):
    """A factor with many levels. Its data is the position of each row's dummy, or -1 for none."""

    coded = True

    @property
    def width(self) -> int:
        return 1

    @property
    def factor_columns(self) -> list[int]:
        return [0]

    def holds_constant(self, x: Array) -> bool:
        return len(x) > 0 and bool(np.all(x >= 0))

    def parts(self, training: Training) -> list[Part]:
        basis = Groups(self.label, len(self.covariates), (Constant(self.label),))
        return [Part(self.label, basis, "line", prior=Fixed(np.zeros((1, 1))))]

    def noise_parts(self, training: Training) -> list[Part]:
        basis = Groups(self.label, len(self.covariates) + 1, (Constant(self.label),), lowest=-1)
        prior = GroupCovariance((component(self.label, LEVEL.start / 2),))
        return [Part(self.label, basis, "levels", prior=prior)]


def intercept() -> LinearTerm:
    return LinearTerm(INTERCEPT, "linear", (INTERCEPT,))
