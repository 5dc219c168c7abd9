"""AR(1) errors: a change of seminorm, whose correlation REML chooses with the rest."""

from __future__ import annotations

import numpy as np
from scipy import optimize

from addsmooth.projection.points import Series
from addsmooth.tuning.system import System

LIMIT = 3.8  # on atanh(rho): beyond 0.999 the errors cannot be told from the intercept


def deviance(system: System) -> float:
    """The restricted deviance with its terms in the seminorm, so that seminorms compare."""
    sample = system.working(system.rows.local)[1]
    own = sample.series.log_determinant if sample.series else 0.0
    return system.trial.deviance + own - float(np.log(sample.weights).sum())


def fit_correlation(system: System, reach: float = 2 * LIMIT) -> None:
    """Search within `reach` of the present value of atanh(rho), retuning at each step."""
    start, best = dict(system.values), [np.inf, 0.0, system.values]
    exact = system.tolerance < 0.01

    def profile(z: float) -> float:
        system.values = dict(start)  # so that the value does not depend on the path
        system.reweigh(rho=float(np.tanh(z)))
        system.tune()
        if (value := deviance(system)) < best[0]:  # type: ignore[operator]
            best[:] = value, system.working.rho, system.values
        return value

    here = np.arctanh(system.working.rho)
    bounds = max(here - reach, -LIMIT), min(here + reach, LIMIT)
    optimize.minimize_scalar(
        profile, bounds=bounds, method="bounded", options={"xatol": 1e-5 if exact else 0.03}
    )
    system.values = best[2]  # type: ignore[assignment]
    system.reweigh(rho=best[1])


def correlation_score(system: System, series: Series, edf: float) -> float:
    """How many standard errors the residuals' ranks follow their predecessors'.

    Ranks ignore the few large residuals that a sharp signal leaves. Smoothing itself makes
    independent errors look negatively correlated, by about its `edf` over the rest of the df.
    """
    batch = system.rows.local
    ranks = np.argsort(np.argsort(batch.y - batch.offset - batch.predict(system.predictor)))
    centred, n = ranks - ranks.mean(), batch.count
    lagged = (centred * centred[series.previous])[series.gaps > 0].sum() / (centred @ centred)
    return float((lagged + edf / max(n - edf, 1)) * np.sqrt(n))
