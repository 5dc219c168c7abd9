"""AR(1) errors: a change of seminorm, whose correlation REML chooses with the rest."""

from __future__ import annotations

import numpy as np
from scipy import optimize

from addsmooth.projection.points import Array, Series
from addsmooth.search.system import System

ZIGZAG = -0.1  # a lag-one correlation that true innovations do not reach, and
SPIKY = 1.85  # a root mean square over the median size that normal ones (1.48) do not
LIMIT = 3.8  # on atanh(rho): beyond 0.999 the errors cannot be told from the intercept


def deviance(system: System) -> float:
    """The restricted deviance with its terms in the seminorm and the prices paid, so that fits
    compare."""
    sample = system.working(system.rows.local)[1]
    own = sample.series.log_determinant if sample.series else 0.0
    return (
        system.trial.deviance
        + sum(system.prices.values())
        + own
        - float(np.log(sample.weights).sum())
    )


def overcorrects(system: System) -> bool:
    """Whether the innovations are spiky, and otherwise zigzag like differences of independent
    errors.

    Then the correlation stands for a few jumps in the mean, and not for the errors of most rows.
    """
    batch, rho = system.rows.local, system.working.rho
    assert batch.series is not None
    residuals, series = batch.y - batch.offset - batch.predict(system.predictor), batch.series
    innovations = residuals - (series.gaps > 0) * rho**series.gaps * residuals[series.previous]
    spiky = np.sqrt(np.mean(innovations**2)) > SPIKY * np.median(np.abs(innovations))
    return bool(spiky) and _rank_correlation(innovations, series) < ZIGZAG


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
    residuals, n = batch.y - batch.offset - batch.predict(system.predictor), batch.count
    lagged = _rank_correlation(residuals, series)
    return float((lagged + edf / max(n - edf, 1)) * np.sqrt(n))


def _rank_correlation(values: Array, series: Series) -> float:
    centred = np.argsort(np.argsort(values)) - (len(values) - 1) / 2
    return float((centred * centred[series.previous])[series.gaps > 0].sum() / (centred @ centred))
