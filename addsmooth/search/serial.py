"""Serial errors: a whitening across rows, whose correlation REML chooses with the rest."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import optimize

from addsmooth.projection.points import Array
from addsmooth.projection.series import Series
from addsmooth.search.state import State, System
from addsmooth.search.tune import ROUGHLY, tune
from addsmooth.search.working import Working

ZIGZAG = -0.1  # a lag-one correlation that true innovations do not reach, and
SPIKY = 1.7  # a root mean square over the median size that normal ones (1.48) do not
LIMIT = 3.8  # on atanh(rho): beyond 0.999 the errors cannot be told from the intercept
WORTH_A_FIT, EVIDENT = 1.0, 4.0  # scores of the residuals' correlation, in standard errors
WORTH_KEEPING = 8.0  # a gain in deviance
BELL_SHAPED = -1.0, 1.2  # an excess kurtosis that stationary noise has, and waves or peaks lack
NUGGET_PRICE = 3.0  # what independent noise on top of the AR(1) part must gain in deviance
SPELLS = 25  # beside such noise, that part forgets itself at least so often, or it were a trend
ROWS_PER_DF = 12  # a fit with fewer is suspected of following the errors, and pays for further df


def with_correlation(state: State, reach: float = 2 * LIMIT, tuning: float = ROUGHLY) -> State:
    """Search within `reach` of the present atanh of the correlation one step apart.

    Then search how slowly it fades, which a nugget allows. Each step tunes afresh.
    """
    best = [(np.inf, state)]

    def deviance(first: float, rho: float) -> float:
        nugget = 1 - first / rho if 0 < first < rho else 0.0
        own = tune(state.relinearised(rho=rho if nugget else first, nugget=nugget), tuning)
        best[0] = min(best[0], (value := _deviance(own), own), key=lambda pair: pair[0])
        return value

    def search(profile: Callable[[float], float], low: float, high: float, error: float) -> Working:
        options = {"bounds": (max(low, -LIMIT), min(high, LIMIT)), "options": {"xatol": error}}
        optimize.minimize_scalar(lambda z: profile(np.tanh(z)), method="bounded", **options)
        return best[0][1].working

    def search_first(working: Working, reach: float) -> Working:
        here = np.arctanh(working.rho * (1 - working.nugget))
        rho = working.rho if working.nugget else 0.0
        error = np.sqrt(tuning) / 10  # the deviance is quadratic in it
        return search(partial(deviance, rho=rho), here - reach, here + reach, error)

    found, series = search_first(state.working, reach), state.rows.local.series
    assert series is not None
    first, span = found.rho * (1 - found.nugget), np.sum(series.gaps)
    low, high = np.arctanh(first), np.arctanh(np.exp(-SPELLS / span))
    if 0 < low < min(high, LIMIT) and search(partial(deviance, first), low, high, 0.1).nugget:
        search_first(best[0][1].working, min(reach, 0.3))
    return best[0][1]


def serial_score(state: State, series: Series, label: str) -> float:
    """Measure how the residuals' ranks follow their predecessors'. `label` smooths the time.

    Ranks ignore the few large residuals that a sharp signal leaves. Smoothing itself makes
    independent errors look negatively correlated, by about its edf over the rest of the df.
    """
    parts, n = state.layout.parts, state.rows.count
    edf = sum(value for name, value in state.edf.items() if parts[name].basis.term == label)
    lagged = _rank_correlation(_residuals(state), series)
    return float((lagged + edf / max(n - edf, 1)) * np.sqrt(n))


def is_better(serial: State, independent: State, score: float) -> bool:
    """Say whether serial errors clearly improve on independent ones, which have this `score`.

    Unless that is evident, what the errors take over from the curve must look like noise.

    Innovations that are spiky, and otherwise zigzag, show that the correlation stands for a few
    jumps in the mean and not for the errors of most rows.
    """
    series, rho, residuals = serial.rows.local.series, serial.working.rho, _residuals(serial)
    batch = serial.rows.local
    taken = (batch.predict(independent.predictor) - batch.predict(serial.predictor))[0]
    kurtosis = np.mean((taken - taken.mean()) ** 4) / (taken.var() ** 2 + 1e-300) - 3
    plausible = score > EVIDENT or BELL_SHAPED[0] < kurtosis < BELL_SHAPED[1]
    if not (series and rho > 0 and plausible and _gain(serial, independent) > WORTH_KEEPING):
        return False
    if not serial.working.likelihood.least_squares:  # their innovations are spiky in any case
        return True
    innovations = residuals - series.with_rho(rho).correlation * residuals[series.previous]
    spiky = np.sqrt(np.mean(innovations**2)) > SPIKY * np.median(np.abs(innovations))
    raw = serial.working.residuals(serial.rows.local, serial.predictor)[0]
    standardised = serial.working(serial.rows.local).sample().root @ raw
    return not (spiky and _rank_correlation(standardised, series) < ZIGZAG)


def _gain(serial: State, independent: State) -> float:
    """Compare the deviances, with a price on a curve that is rough enough to mimic the errors."""
    usual = max(_curve_df(serial), serial.rows.count / ROWS_PER_DF)
    price = max(_curve_df(independent) - usual, 0)
    if not serial.working.likelihood.least_squares:  # both need the same working rows
        system = System(serial.rows, replace(serial.working, rho=0.0), independent.layout)
        independent, serial = tune(replace(independent, system=system)), tune(serial)
    return _deviance(independent) - _deviance(serial) + price


def _curve_df(state: State) -> float:
    return sum(df for name, df in state.edf.items() if state.layout.parts[name].role == "curve")


def _deviance(state: State) -> float:
    """Add the whitening's terms and the prices to the REML deviance, so that fits compare.

    The scale is left free, as one that was estimated under other errors would not suit these.
    """
    trial = state.trial
    if trial.reml.scale:
        trial = replace(trial.reml, scale=None).minimise(trial.theta, ROUGHLY)
    sample = state.working(state.rows.local).sample()
    own = (sample.series.log_determinant if sample.series else 0.0) - np.log(sample.weights).sum()
    own += NUGGET_PRICE * bool(sample.series and sample.series.nugget)
    return float(trial.deviance + own + sum(p.price for p in state.added.values()))


def _residuals(state: State) -> Array:
    """Return the residuals, in units of the sd that the family gives each row."""
    batch, plain = state.rows.local, replace(state.working, noise=None)
    residuals = state.working.residuals(batch, state.predictor)[0]
    return np.asarray(residuals * np.sqrt(plain(batch).precision[0, 0]))


def _rank_correlation(values: Array, series: Series) -> float:
    centred = np.argsort(np.argsort(values)) - (len(values) - 1) / 2
    return float((centred * centred[series.previous])[series.gaps > 0].sum() / (centred @ centred))
