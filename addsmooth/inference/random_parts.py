"""A penalty as further rows of the fit, one for each coefficient that it takes to be random."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from addsmooth.fitting.fit import Fit
from addsmooth.projection.covariance import Covariance
from addsmooth.projection.points import Array, Matrix, row_dots


@dataclass(frozen=True, eq=False)
class PenaltyRows:
    """The rows R with R'R the penalty. Their responses are 0, with the noise's variance.

    A fit leaves them the residuals -Rβ, whose covariance is σ²(I - RA⁻¹R').
    """

    fit: Fit

    @cached_property
    def columns(self) -> Array:
        """The coefficient that each row belongs to."""
        return np.flatnonzero(self._square_root.diagonal())

    @cached_property
    def root(self) -> Matrix:
        return self._square_root[self.columns]

    @cached_property
    def of_groups(self) -> Array:
        """Which of the rows belong to group effects."""
        groups = [f.columns for f in self.fit.findings if f.role == "random"]
        return np.isin(self.columns, np.concatenate([self.columns[:0], *groups]))

    def sizes(self, residuals: Array, sd: float) -> Array:
        """Return each row's error as its prior has it, or for a group as its residual shows it."""
        selection, own, sizes = self.fit.selection, self.of_groups, np.full(len(residuals), sd)
        if selection and selection.prior_excess is not None:
            excess = np.append(selection.prior_excess, 0).take(self.columns, mode="clip")
            penalty = self._square_root.diagonal()[self.columns] ** 2
            sizes *= np.sqrt(np.maximum(1 + excess / penalty, 0))
        alone, through = self.group_residuals
        shares = alone.diagonal() - row_dots(through @ self._inverse.dense, through)
        sizes[own] = np.abs(residuals[own]) / np.sqrt(np.maximum(shares, 1e-9))
        return np.copysign(sizes, residuals)

    @cached_property
    def group_residuals(self) -> tuple[Matrix, Array]:
        """The groups' part of I - RA⁻¹R' is D - UVU', for the dense part's V: return D and U."""
        inverse, root = self._inverse, self.root[self.of_groups]
        dense, grouped = root[:, : len(inverse.dense)], root[:, len(inverse.dense) :]
        alone = sparse.eye_array(root.shape[0]) - grouped @ inverse.own @ grouped.T
        return alone.tocsr(), dense.toarray() - grouped @ inverse.absorbed

    @property
    def _inverse(self) -> Covariance:
        assert self.fit.posterior is not None
        return self.fit.posterior.inverse

    @cached_property
    def _square_root(self) -> Matrix:
        assert self.fit.posterior is not None
        return self.fit.posterior.columns.penalty_root()
