"""Whether uneven or serial noise that nobody named may weigh the final solve.

No model is exactly right, so weights can change what is estimated. They stay only if the fit
agrees with the plain one within their difference's sampling error (Hausman 1978), and predicts no
worse. Otherwise the noise still decides what is signal, and how wide the intervals are.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import lapack

from addsmooth.projection.covariance import Covariance
from addsmooth.projection.moments import Moments
from addsmooth.projection.penalised import leverages
from addsmooth.projection.points import Array, slices
from addsmooth.search.mode import CLOSELY, mode
from addsmooth.search.state import State
from addsmooth.search.working import Working

LEVEL = 0.05  # of the test that the two fits agree
SLIGHT = 0.01  # a difference with this share of the estimate's own variance never counts
WORSE = 0.5  # by so many standard errors, the weighted fit's leave-one-out error may be larger


@dataclass(frozen=True, eq=False)
class Plain:
    """The fit without the weights that were found.

    `surplus` is Z'WΣWZ - Z'WZ, for its weights W and the covariance Σ that the errors were found to
    have. `prior_excess` is as in `Selection`.
    """

    state: State
    surplus: Moments
    prior_excess: Array

    @classmethod
    def of(cls, weighted: State, **changes: Any) -> Plain:
        """Fit again with these changes to the working model.

        Each smooth column's penalty is scaled by the noise that it then meets: its design effect.
        """
        state = weighted.relinearised(**changes)
        assumed, met = state.system.moments, _meat(state, weighted.working)
        smooth = state.layout.smooth & (assumed.gram.diagonal()[:-1] > 0)
        effects = np.ones(len(smooth))
        effects[smooth] = met.gram.diagonal()[:-1][smooth] / assumed.gram.diagonal()[:-1][smooth]
        columns = weighted.solution.columns.scaled(effects)
        excess = (effects - 1) * np.nan_to_num(columns.penalty, posinf=0)
        return cls(mode(state.holding(columns), CLOSELY), met - assumed, excess)

    def agrees(self, weighted: State) -> bool:
        """Test the fits' difference as a whole, and in each term that is not penalised."""
        solution, layout, noise = self.state.solution, self.state.layout, weighted.noise
        kept, root, efficient = solution.kept, solution.root, weighted.solution.inverse
        gaps = (self.state.predictor.coefficients - weighted.predictor.coefficients)[kept]
        # The gaps' covariance is the plain fit's, A⁻¹ + A⁻¹·more·A⁻¹, less the efficient one's.
        more = self.surplus.select(kept).beyond(solution.absorbed[:, :-1])
        more[np.diag_indices(len(kept))] += self.prior_excess[kept]
        free = [layout.marked([s]) & (solution.columns.penalty == 0) for s in layout.spans.values()]
        terms = [np.flatnonzero(own[kept]) for own in free if own[kept].any()]
        for own in terms:
            part = solution.inverse[own]
            errors = (1 + SLIGHT) * (part[:, own] + part @ more @ part.T)
            covariance = noise * (errors - efficient[np.ix_(own, own)])
            wald = gaps[own] @ np.linalg.pinv(covariance, hermitian=True) @ gaps[own]
            if special.chdtrc(len(own), abs(wald)) * len(terms) < LEVEL / 2:
                return False
        # Where A is the identity, the squared distance is about a multiple of a chi-squared.
        plain = lapack.dsygst(more, root, 1, lower=True)[0] + np.eye(len(root))
        half = np.tril((1 + SLIGHT) * plain - lapack.dsygst(efficient, root, 2, lower=True)[0])
        mean, variance = half.trace(), 2 * np.sum(half**2) - np.sum(half.diagonal() ** 2)
        distance = np.sum((gaps @ root) ** 2) / noise
        return bool(special.chdtrc(mean**2 / variance, distance * mean / variance) > LEVEL / 2)


def predicts_worse(weighted: State, plain: State, rows: Array) -> bool:
    """Compare the fits' unweighted leave-one-out errors on some rows.

    Under serial errors that would favour the fit that follows them, and so says nothing.
    """
    batch = weighted.rows.local

    def errors(state: State) -> Array:
        residuals = state.working.residuals(batch, state.predictor)[0, rows]
        room = 1 - leverages(Covariance.of(state.solution), state.working(batch).sample(), rows)
        return np.asarray(batch.weights[rows] * np.square(residuals / np.maximum(room, 0.01)))

    if weighted.working.rho != plain.working.rho:
        return False
    excess = errors(weighted) - errors(plain)
    return bool(excess.mean() > WORSE * excess.std() / np.sqrt(len(rows)))


def _meat(plain: State, errors: Working) -> Moments:
    """Sum Z'WΣWZ, for the plain fit's weights W and the covariance Σ of these errors."""
    blocks = plain.layout.blocks
    if errors.rho == plain.working.rho:
        return plain.rows.moments(replace(errors, noise_power=-1), blocks)
    batch, identity = plain.rows.local, np.eye(blocks.size)
    assumed, true = plain.working(batch).sample(), errors(batch).sample()
    gram = np.zeros_like(plain.system.moments.gram)
    for some in slices(blocks.size, batch.count):
        weighed = assumed.weigh(blocks.read(identity[:, some], batch.points))
        gram[:-1, some] = blocks.cross(assumed.weigh(true.unweigh(weighed)), batch.points)
    return replace(plain.system.moments, gram=gram)
