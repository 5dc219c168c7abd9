"""What a search resolves: frozen columns with their penalties, and what each part came to."""

from dataclasses import dataclass, replace

import numpy as np

from addsmooth.projection.columns import Columns
from addsmooth.projection.covariance import Covariance
from addsmooth.projection.points import Array
from addsmooth.search.mode import CLOSELY, mode
from addsmooth.search.state import State
from addsmooth.search.working import NoiseModel
from addsmooth.terms.parts import Finding

NUDGE = 0.2  # of a variance component's parameter, to see how the whole fit follows it
VAGUEST = 4.0  # the largest variance of such a parameter: near zero, a log variance has no bound


@dataclass(frozen=True, eq=False)
class Selection:
    """A model that no longer depends on any default.

    Two things add to the coefficients' covariance A⁻¹:

    - `parameter_error` is a root of what comes from estimating the other parameters.
    - `prior_excess` is for penalties that were raised after tuning. For each dense column it is
      the penalty squared times the prior variance, less the penalty.

    `rho` is the errors' correlation one step apart, and `nugget` the independent share of their
    variance. `weighed` says whether those and any `noise` weigh the solve. `other_df` counts the df
    of the noise model and of any further predictors. `scale` is the dispersion, where the working
    residuals do not give it.
    """

    columns: Columns
    findings: tuple[Finding, ...] = ()
    parameter_error: Array | None = None
    prior_excess: Array | None = None
    weighed: bool = True
    noise: NoiseModel | None = None
    rho: float = 0.0
    other_df: float = 0.0
    scale: float | None = None
    nugget: float = 0.0


def findings_of(state: State) -> tuple[Finding, ...]:
    layout, edf, found = state.layout, state.edf, []
    for name, part in layout.parts.items():
        unit = state.trial.reml.scales.units[layout.predictor_of(part.basis.term)]
        variances = np.exp(part.prior.log_variances(state.values)) / unit
        prior = variances, part.prior.mixing(state.values)
        meaning = part.basis.term, part.role, part.covariates, part.level
        found.append(Finding(*meaning, np.r_[layout.spans[name]], edf[name], *prior))
    return tuple(found)


def smoothness_error(state: State) -> Array:
    """Return a root of what the uncertain smoothness adds to the dense coefficients' covariance.

    It is the first-order term of Wood, Pya and Säfken (2016).
    """
    trial = state.trial
    own = np.array([parameter.is_smoothness for parameter in state.layout.parameters], bool)
    slopes = trial.slopes[: state.layout.blocks.dense_size, own]
    return _root(slopes, trial.derivatives[1][np.ix_(own, own)] / 2, np.inf)


def variance_error(state: State) -> Array:
    """Return the same for the variance components, where they move the coefficients.

    Under a link they do so through the working rows too, so the slopes come from fitting again.
    """
    size, parameters = state.layout.blocks.dense_size, state.layout.parameters
    own = [k for k, p in enumerate(parameters) if not p.is_smoothness and state.working.groups]
    slopes, hessian = np.zeros((size, len(own))), np.zeros((len(own), len(own)))
    for j, name in enumerate(parameters[k].name for k in own):
        values = {**state.values, name: state.values[name] + NUDGE}
        nudged = mode(replace(state, values=values), CLOSELY, np.inf)
        slopes[:, j] = (nudged.predictor.coefficients - state.predictor.coefficients)[:size] / NUDGE
        hessian[j] = (nudged.trial.derivatives[0] - state.trial.derivatives[0])[own] / NUDGE
    return _root(slopes, (hessian + hessian.T) / 4, VAGUEST)


def others_error(state: State) -> Array:
    """Return the same for any further predictors: their own, and what they add to the first's."""
    if not (others := state.layout.of_others).any():
        return np.zeros((len(others), 0))
    inverse = Covariance.of(state.solution).dense
    own = others & (state.solution.columns.penalty < np.inf)
    return np.linalg.solve(np.linalg.cholesky(inverse[np.ix_(own, own)]), inverse[own]).T


def _root(slopes: Array, information: Array, largest: float) -> Array:
    values, vectors = np.linalg.eigh(information)
    return np.asarray(slopes @ (vectors / np.sqrt(np.maximum(values, 1 / largest))))
