"""The df of each estimate's t distribution, and any correction of its variance for clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from addsmooth.fitting.fit import Fit
from addsmooth.inference.clusters import small_sample
from addsmooth.inference.random_parts import PenaltyRows
from addsmooth.inference.robust import CovarianceChoice
from addsmooth.inference.satterthwaite import Satterthwaite
from addsmooth.projection.points import Array, Matrix

MOST_CORRECTED = 100  # coefficients of one term: each costs a pass over the rows
SLIGHT = 1.25  # a smaller factor on a variance is within what the usual correction allows for
FEW = 10.0  # with more df and no such factor, a linear model keeps statsmodels' normal


@dataclass(frozen=True, eq=False)
class Degrees:
    """`rows` counts all the rows of the fit, and `room` is their residual df."""

    fit: Fit
    choice: CovarianceChoice
    rows: int
    room: float
    cluster_count: int

    @property
    def usual(self) -> float:
        """The df that statsmodels would take: infinite where it takes the normal."""
        return self.room if not self.choice.robust and self.fit.family.least_squares else np.inf

    @property
    def of_predictions(self) -> float:
        """The df of any value of the fit. A curve's allow for the number of clusters."""
        few = self.cluster_count and not self.fit.problem.parametric
        return float(self.cluster_count - 1) if few else self.usual

    def of_effects(self, functionals: Array) -> Array:
        if self._satterthwaite:
            return self._satterthwaite(functionals)
        return np.full(functionals.shape[1], self.of_predictions)

    def of_coefficients(self, functionals: Array) -> Array:
        """Return the factors on some coefficients' variances, and their df."""
        fit, clusters, count = self.fit, self.choice.clusters, functionals.shape[1]
        simple = fit.posterior and not fit.problem.sample.series and count <= MOST_CORRECTED
        if clusters is None or not simple:
            return np.array([np.ones(count), self.of_effects(functionals)])
        factors, dfs = small_sample(fit, clusters, self._scores, functionals)
        factors = np.where(factors < SLIGHT, 1, factors)
        usual = fit.problem.parametric & (factors == 1) & (dfs > FEW)
        return np.array([factors, np.where(usual, np.inf, dfs)])

    @cached_property
    def _scores(self) -> Matrix:
        return np.sqrt(self.choice.correction(self.rows, self.room)) * self.choice.scores(self.fit)

    @cached_property
    def _satterthwaite(self) -> Satterthwaite | None:
        fit = self.fit
        groups = [finding.edf for finding in fit.findings if finding.role == "random"]
        if self.choice.robust or not (groups and fit.posterior and len(fit.problem)):
            return None
        return Satterthwaite(PenaltyRows(fit), self.room + sum(groups), bool(fit.family.scale))
