"""What a search resolves: frozen columns with their penalties, and what each part came to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addsmooth.projection.columns import Columns
from addsmooth.projection.points import Array
from addsmooth.search.system import System
from addsmooth.search.working import Spread
from addsmooth.terms.parts import Finding


@dataclass(frozen=True, eq=False)
class Selection:
    """A model that no longer depends on any default.

    Two things widen the coefficients' covariance. `drift` is a root of what the uncertainty of the
    penalties adds, and `doubt` is each dense column's prior variance beyond what its penalty says,
    times that penalty squared, where clusters have raised it.
    """

    columns: Columns
    findings: tuple[Finding, ...] = ()
    drift: Array | None = None
    doubt: Array | None = None
    spread: Spread | None = None
    rho: float = 0.0

    @classmethod
    def of(cls, system: System) -> Selection:
        trial, blocks, edf = system.trial, system.variances.blocks, system.edf()
        places = {name: [np.zeros(0, int)] for name in system.parts}
        for piece, span in zip(system.pieces, blocks.spans, strict=True):
            places[piece.part.name].append(np.arange(span.start, span.stop))
        if system.eliminated:
            places[system.eliminated.name].append(np.arange(blocks.dense_size, blocks.size))
        findings = []
        for name, part in system.parts.items():
            prior, tilt, variances = part.prior, 0.0, np.zeros(0)
            if prior:
                variances = np.exp(prior.log_variances(system.values)) / trial.reml.unit
                tilt = system.values[prior.tilt.name] if prior.tilt else 0.0
            own = part.basis.term, part.role, part.covariates, part.level
            findings.append(Finding(*own, np.concatenate(places[name]), edf[name], variances, tilt))
        drift = trial.drift if len(trial.theta) else None
        return cls(
            trial.solution.columns,
            tuple(findings),
            drift,
            None,
            system.working.spread,
            system.working.rho,
        )
