"""Satterthwaite's df for estimates beside random effects, whose variances are estimated too.

An estimate's variance v is a function of the variance components, and its df are 2v² over the
variance that their REML information gives it (Giesbrecht and Burns 1985).
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from addsmooth.inference.random_parts import PenaltyRows
from addsmooth.projection.points import Array, Matrix


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    """`room` is the number of rows less the df of all else, and `known` says the scale is."""

    rows: PenaltyRows
    room: float
    known: bool

    def __call__(self, functionals: Array) -> Array:
        """Return the df of each functional."""
        assert self.rows.fit.posterior is not None
        fits = self.rows.fit.posterior.solution.divide(functionals)
        variances = np.sum(functionals * fits, axis=0)
        effects = self.rows.root[self.rows.of_groups] @ fits
        slopes = [np.sum(effects * (change @ effects), axis=0) for change in self._changes]
        gradient = np.array(slopes + [variances] * (not self.known))
        spread = np.sum(gradient * (self._covariance @ gradient), axis=0)
        return np.clip(2 * variances**2 / np.maximum(spread, 1e-300), 1, self._most)

    @property
    def _most(self) -> float:
        return np.inf if self.known else max(self.room, 1)

    @cached_property
    def _changes(self) -> list[Matrix]:
        """How each variance and covariance changes that of the groups' standardised effects."""
        columns, changes = self.rows.columns[self.rows.of_groups], []
        for finding in (f for f in self.rows.fit.findings if f.role == "random"):
            own = np.searchsorted(columns, finding.columns).reshape(-1, len(finding.variances))
            pairs = [(own[:, [j]], own[:, [j]]) for j in range(own.shape[1])]
            if own.shape[1] == 2:  # a slope is correlated, and a curve's columns share a variance
                pairs.append((own, own[:, ::-1]))
            elif own.shape[1] > 2:
                pairs[1:] = [(own[:, 1:], own[:, 1:])]
            for i, j in pairs:
                entries = np.ones(i.size), (i.ravel(), j.ravel())
                changes.append(sparse.csr_array(entries, (len(columns),) * 2))
        return changes

    @cached_property
    def _covariance(self) -> Array:
        """The inverse information, tr(HEHF)/2, for the changes E and then for the scale."""
        assert self.rows.fit.posterior is not None
        (alone, through), inverse = self.rows.group_residuals, self.rows.fit.posterior.inverse.dense
        own = [change @ alone for change in self._changes]
        moved = [change @ through for change in self._changes]
        shared = [inverse @ (through.T @ columns) for columns in moved]
        information = np.zeros((len(own) + 1,) * 2)
        for a, b in combinations_with_replacement(range(len(own)), 2):
            mixed = np.sum((moved[a] @ inverse) * (alone @ moved[b]))
            trace = own[a].multiply(own[b].T).sum() - 2 * mixed + np.sum(shared[a] * shared[b].T)
            information[a, b] = information[b, a] = trace
        traces = [matrix.trace() - low.trace() for matrix, low in zip(own, shared, strict=True)]
        information[-1] = information[:, -1] = *traces, self.room
        information = information[:-1, :-1] if self.known else information
        scale = np.outer(*[1 / np.sqrt(np.maximum(information.diagonal(), 1e-100))] * 2)
        return np.asarray(2 * scale * np.linalg.pinv(information * scale, 1e-8, hermitian=True))
