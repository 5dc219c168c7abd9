"""AR(1) errors: a whitening across rows, whose correlation REML chooses with the rest."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from addsmooth.projection.points import Array, Series
from addsmooth.search.state import State, System
from addsmooth.search.tune import ROUGHLY, tune

ZIGZAG = -0.1  # a lag-one correlation that true innovations do not reach, and
SPIKY = 1.7  # a root mean square over the median size that normal ones (1.48) do not
LIMIT = 3.8  # on atanh(rho): beyond 0.999 the errors cannot be told from the intercept
WORTH_A_FIT, WORTH_KEEPING = 1.0, 8.0  # a score of the residuals, and then a gain in deviance
ROWS_PER_DF = 12  # a fit with fewer is suspected of following the errors, and pays for further df


def with_correlation(state: State, reach: float = 2 * LIMIT, tuning: float = ROUGHLY) -> State:
    """Search within `reach` of the present value of atanh(rho), tuning afresh at each step."""
    best = [(np.inf, state)]

    def profile(z: float) -> float:
        own = tune(state.relinearised(rho=float(np.tanh(z))), tuning)
        best[0] = min(best[0], (value := _deviance(own), own), key=lambda pair: pair[0])
        return value

    here = np.arctanh(state.working.rho)
    bounds = max(here - reach, -LIMIT), min(here + reach, LIMIT)
    options = {"xatol": np.sqrt(tuning) / 10}  # the deviance is quadratic in the error
    optimize.minimize_scalar(profile, bounds=bounds, method="bounded", options=options)
    return best[0][1]


def looks_serial(state: State, series: Series, label: str) -> bool:
    """Say whether the residuals' ranks follow their predecessors'. `label` smooths the time.

    Ranks ignore the few large residuals that a sharp signal leaves. Smoothing itself makes
    independent errors look negatively correlated, by about its edf over the rest of the df.
    """
    parts, n = state.layout.parts, state.rows.count
    edf = sum(value for name, value in state.edf.items() if parts[name].basis.term == label)
    lagged = _rank_correlation(_residuals(state), series)
    return bool((lagged + edf / max(n - edf, 1)) * np.sqrt(n) > WORTH_A_FIT)


def is_better(serial: State, independent: State) -> bool:
    """Say whether serial errors clearly improve on independent ones.

    Innovations that are spiky, and otherwise zigzag, show that the correlation stands for a few
    jumps in the mean and not for the errors of most rows.
    """
    series, rho, residuals = serial.rows.local.series, serial.working.rho, _residuals(serial)
    gain = _gain(serial, independent)
    if not (series and rho > 0 and gain > WORTH_KEEPING):
        return False
    if not serial.working.likelihood.least_squares:  # their innovations are spiky in any case
        return True
    innovations = residuals - series.with_rho(rho).correlation * residuals[series.previous]
    spiky = np.sqrt(np.mean(innovations**2)) > SPIKY * np.median(np.abs(innovations))
    raw = serial.working.residuals(serial.rows.local, serial.predictor)[0]
    standardised = serial.working(serial.rows.local).sample().root @ raw
    return not (spiky and _rank_correlation(standardised, series) < ZIGZAG)


def _gain(serial: State, independent: State) -> float:
    """Compare the deviances. Outside least squares both need the same working rows, and scale."""
    if serial.working.likelihood.least_squares:
        return _deviance(independent) - _deviance(serial)
    system = System(serial.rows, replace(serial.working, rho=0.0), independent.layout)
    first, second = (tune(own) for own in (replace(independent, system=system), serial))

    def freed(state: State) -> State:
        reml = replace(state.trial.reml, scale=None)
        return replace(state, tuned=reml.minimise(state.trial.theta, ROUGHLY))

    # A family's own noise lies on top of any serial one, which AR(1) errors fit only roughly.
    usual = max(serial.solution.shares.sum(), serial.rows.count / ROWS_PER_DF)
    excess = max(independent.solution.shares.sum() - usual, 0)
    return float(_deviance(freed(first)) - _deviance(freed(second)) + excess)


def _deviance(state: State) -> float:
    """Add the whitening's terms and the prices to the REML deviance, so that fits compare."""
    sample = state.working(state.rows.local).sample()
    own = (sample.series.log_determinant if sample.series else 0.0) - np.log(sample.weights).sum()
    return float(state.trial.deviance + own + sum(p.price for p in state.added.values()))


def _residuals(state: State) -> Array:
    """Return the residuals, in units of the sd that the family gives each row."""
    batch, plain = state.rows.local, replace(state.working, noise=None)
    residuals = state.working.residuals(batch, state.predictor)[0]
    return np.asarray(residuals * np.sqrt(plain(batch).precision[0, 0]))


def _rank_correlation(values: Array, series: Series) -> float:
    centred = np.argsort(np.argsort(values)) - (len(values) - 1) / 2
    return float((centred * centred[series.previous])[series.gaps > 0].sum() / (centred @ centred))
