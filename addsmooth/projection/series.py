"""Serial errors: AR(1), perhaps with independent noise on top, and their whitening."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[Any]
Matrix = Any
MEMORY = 12  # with such noise, a row is predicted from so many before it (Vecchia 1988)


@dataclass(frozen=True, eq=False)
class Series:
    """Rows of one `unit` that are d apart in `time` have the correlation (1 - nugget) · rho^d."""

    time: Array
    unit: Array
    rho: float = 0.0
    nugget: float = 0.0

    def take(self, rows: slice | Array) -> Series:
        return replace(self, time=self.time[rows], unit=self.unit[rows])

    def with_rho(self, rho: float, nugget: float = 0.0) -> Series:
        series = replace(self, rho=rho, nugget=nugget)
        vars(series).update(previous=self.previous, gaps=self.gaps)  # they do not depend on rho
        return series

    @cached_property
    def previous(self) -> Array:
        """The row before each in its unit; for a unit's first row, that row itself."""
        order, found = np.lexsort([self.time, self.unit]), np.arange(len(self.time))
        follows = np.diff(self.unit[order]) == 0
        found[order[1:][follows]] = order[:-1][follows]
        return found

    @cached_property
    def gaps(self) -> Array:
        return np.asarray(self.time - self.time[self.previous])

    @cached_property
    def correlation(self) -> Array:
        """The AR(1) part's correlation with the row before. A negative rho alternates by steps."""
        sign = np.cos(np.pi * np.round(self.gaps)) if self.rho < 0 else 1
        return np.where(self.gaps > 0, sign * abs(self.rho) ** self.gaps, 0.0)

    @cached_property
    def root(self) -> Matrix:
        """The sparse matrix that takes the errors to their standardised innovations.

        Each row's prediction is that of a Kalman filter, run over the rows just before it.
        """
        n, share = len(self.time), 1 - self.nugget
        rows = [np.arange(n)]
        for _ in range(MEMORY if self.nugget else 1):
            rows.append(self.previous[rows[-1]])
        variance, weights = np.full(n, share), np.zeros((len(rows), n))
        for k in range(len(rows) - 1, 0, -1):
            gain, phi = variance / (variance + self.nugget), self.correlation[rows[k - 1]]
            weights[k:] *= phi * (1 - gain)
            weights[k] = -phi * gain
            variance = phi**2 * variance * (1 - gain) + share * (1 - phi**2)
        weights[0] = 1
        values = (weights / np.sqrt(variance + self.nugget)).T.ravel()
        entries = values, np.transpose(rows).ravel(), len(rows) * np.arange(n + 1)
        return sparse.csr_array(entries, (n, n))

    @property
    def log_determinant(self) -> float:
        """The log determinant of the errors' correlation matrix."""
        return float(-2 * np.log(self.root.diagonal()).sum())
