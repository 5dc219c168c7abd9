"""Residuals that are standard normal, and independent, if the model holds."""

import numpy as np
import pandas as pd
from scipy import special

from addsmooth.fitting.error_model import possible_series
from addsmooth.inference.analysis import Analysis
from addsmooth.projection.points import Array
from addsmooth.projection.series import Series

LAGS = 30
SEED = 1996_09_01  # a usual one could repeat the draws of simulated covariates


def diagnostics(analysis: Analysis) -> pd.DataFrame:
    """A family's residuals are the randomised quantile residuals of Dunn and Smyth (1996)."""
    fit, response, leverage = analysis.fit, analysis.response, analysis.fit.smoother.leverage
    family = fit.family.given(analysis.other_predictors)
    mean = family.mean(fit.predictor + response.offset)
    if family.least_squares:
        room = np.maximum(1 - leverage, 1e-6)
        residuals = fit.errors.root @ fit.residuals / np.sqrt(max(analysis.variance, 1e-300) * room)
    elif family.of_mean:
        below, at = family.cdf(response.y, family.inside(mean), response.weights, analysis.scale)
        levels = below + np.random.default_rng(SEED).random(len(mean)) * (at - below)
        residuals = special.ndtri(np.clip(levels, 1e-15, 1 - 1e-15))
    else:
        residuals = (response.y - mean) / max(np.std(response.y - mean), 1e-300)
    columns = {"fitted": mean, "residual": residuals, "leverage": leverage}
    return pd.DataFrame(columns, analysis.observations.index)


def autocorrelations(residuals: Array, series: Series) -> pd.Series:
    """Correlate the pairs of rows in one unit that are so many steps apart, for each lag."""
    steps = np.round(series.time).astype(np.int64)
    places = pd.Series(residuals - residuals.mean(), series.unit * (steps.max() + LAGS + 1) + steps)
    places = places[~places.index.duplicated()]
    lags = np.arange(1, min(LAGS, steps.max() // 2) + 1)
    later = (places.reindex(places.index + lag).to_numpy() for lag in lags)
    products = [np.nansum(places.to_numpy() * values) for values in later]
    return pd.Series(products, pd.Index(lags, name="lag"), float) / max(places @ places, 1e-300)


def series_of_rows(analysis: Analysis) -> Series | None:
    """The rows' order in time, if the model or a smooth covariate gives one."""
    given = analysis.fit.errors.series or analysis.choice.series
    if given or analysis.sampled:
        return given
    return next((series for _, series in possible_series(analysis.observations)), None)
