"""Serial errors, and HAC covariances."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import addsmooth as asm
from tests.cases import rmse


def series(n=400, rho=0.7, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"t": np.arange(n), "x": rng.normal(size=n)})
    data["truth"] = np.sin(2 * np.pi * data.t / n)
    return data.assign(y=data.truth + lfilter([1], [1, -rho], rng.normal(0, 0.3, n)))


@pytest.mark.parametrize("rho", [0.7, -0.5])
def test_a_linear_model_is_generalised_least_squares_with_gaps_and_units(rho):
    data = series(300, rho).assign(
        unit=lambda d: d.t // 100, t=lambda d: d.t % 100, y=lambda d: d.y - d.truth + d.x
    )
    data = data.sample(frac=0.8, random_state=0)
    ours = asm.smooth("y ~ x + t", data, serial=("t", "unit")).fit()
    apart = np.abs(np.subtract.outer(*[data.t.to_numpy()] * 2))
    sigma = ours.rho**apart * np.equal.outer(*[data.unit.to_numpy()] * 2)
    theirs = sm.GLS(data.y, sm.add_constant(data[["x", "t"]]), sigma=sigma).fit()
    assert ours.rho == pytest.approx(rho, abs=0.1)
    assert_allclose(
        [*ours.params, *ours.bse, ours.llf], [*theirs.params, *theirs.bse, theirs.llf], rtol=1e-7
    )


def test_rho_agrees_with_statsmodels_arima():
    data = series(1000).assign(y=lambda d: d.y - d.truth + d.x)
    ours = asm.smooth("y ~ x", data, serial="t").fit()
    theirs = sm.tsa.ARIMA(data.y, data[["x"]], order=(1, 0, 0)).fit()
    assert ours.rho == pytest.approx(theirs.params["ar.L1"], abs=0.003)  # REML against ML
    assert_allclose(ours.params, theirs.params[:2], atol=1e-4)
    assert ours.aic == pytest.approx(theirs.aic - 2, abs=0.05)  # theirs counts the variance


@pytest.mark.parametrize(
    "keywords", [{"maxlags": 0}, {"maxlags": 5}, {"maxlags": 5, "use_correction": True}]
)
@pytest.mark.parametrize("family", [None, sm.families.Poisson()])
def test_hac_equals_statsmodels(keywords, family):
    data = series().assign(y=lambda d: np.random.default_rng(0).poisson(np.exp(1 + d.y)))
    ours = asm.smooth("y ~ x + t", data, family=family).fit(cov_type="HAC", cov_kwds=keywords)
    model = smf.glm("y ~ x + t", data, family=family) if family else smf.ols("y ~ x + t", data)
    assert_allclose(ours.bse, model.fit(cov_type="HAC", cov_kwds=keywords).bse, rtol=1e-5)


def test_hac_follows_time_and_units_in_any_row_order():
    data = series().assign(unit=lambda d: d.t // 100, t=lambda d: d.t % 100)
    keywords = {"maxlags": 4, "time": "t", "groups": "unit"}
    ours = asm.smooth("y ~ x", data.sample(frac=1, random_state=0)).fit(
        cov_type="HAC", cov_kwds=keywords
    )
    theirs = smf.ols("y ~ x", data).fit(
        cov_type="hac-panel", cov_kwds={"maxlags": 4, "groups": data.unit, "use_correction": False}
    )
    assert_allclose(ours.bse, theirs.bse, rtol=1e-7)


@pytest.mark.parametrize("rho", [0.5, 0.9])
def test_a_wave_under_serial_noise_stays_a_wave_by_default(rho):
    samples = [series(600, rho, seed) for seed in range(10)]
    fits = [asm.smooth("y ~ s(t)", data).fit() for data in samples]
    covered = [
        d.truth.between(*fit.get_prediction().conf_int().T).mean()
        for d, fit in zip(samples, fits, strict=True)
    ]
    assert np.median([fit.hat_matrix_trace for fit in fits]) < 9
    assert np.mean([fit.rho for fit in fits]) == pytest.approx(rho, abs=0.05)
    assert 0.85 < np.mean(covered) < 0.995 and "AR(1)" in str(fits[0].summary())


@pytest.mark.parametrize("noise", [0.05, 0.3])
@pytest.mark.parametrize("signal", ["doppler", "steps", "cycle"])
def test_a_sharp_signal_under_independent_noise_loses_nothing(signal, noise):
    t = np.linspace(0, 1, 800)
    truth = {
        "doppler": 2 * np.sqrt(t * (1 - t)) * np.sin(2.1 * np.pi / (t + 0.05)),
        "steps": np.floor(7 * t) % 3,
        "cycle": np.sin(120 * t),
    }[signal]
    data = {"t": t, "y": np.random.default_rng(0).normal(truth, noise)}
    auto, never = (asm.smooth("y ~ s(t)", data, serial=serial).fit() for serial in ("auto", False))
    assert auto.rho == 0 and rmse(auto.fittedvalues, never.fittedvalues) == 0


def test_noise_on_top_of_serial_errors_is_a_nugget():
    data = series(2000, 0.9).assign(y=lambda d: np.random.default_rng(5).normal(d.y, 0.6))
    result = asm.smooth("y ~ s(t)", data).fit()
    assert result.nugget == pytest.approx(0.36 / (0.36 + 0.09 / 0.19), abs=0.08)
    assert result.rho / (1 - result.nugget) == pytest.approx(0.9, abs=0.04)
    assert result.hat_matrix_trace < 10 and "41% of independent" in str(result.summary())


@pytest.mark.parametrize("seed", range(5))
def test_peaks_in_counts_are_not_taken_for_serial_errors(seed):
    t = np.linspace(0, 1, 300)
    peaks = sum(2 * np.exp(-(((t - at) / 0.01) ** 2)) for at in (0.2, 0.5, 0.7))
    data = {"t": t, "y": np.random.default_rng(seed).poisson(np.exp(2 + peaks))}
    assert asm.smooth("y ~ s(t)", data, family="poisson").fit().rho == 0


def test_serial_errors_go_with_subjects():
    data = series(800, 0.6).assign(unit=lambda d: d.t // 20, t=lambda d: d.t % 20)
    data["y"] += (
        np.random.default_rng(1).normal(0, 1, 40)[data.unit] + np.sin(data.t / 3) - data.truth
    )
    result = asm.smooth("y ~ s(t) + re(unit)", data, serial=("t", "unit")).fit()
    assert result.rho == pytest.approx(0.6, abs=0.1)
    assert result.hat_matrix_diag.sum() == pytest.approx(result.hat_matrix_trace)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({"serial": "half"}, {}, "Name the unit"),
        ({"serial": True}, {}, "the time column's name"),
        ({"serial": "tt"}, {}, "Did you mean 't'"),
        ({"serial": "t"}, {"classic": True}, "need the default fit"),
        ({}, {"cov_type": "HAC", "cov_kwds": {"maxlags": -1}}, "maxlags"),
    ],
)
def test_bad_series_are_refused(model, options, message):
    with pytest.raises(asm.SmoothError, match=message):
        asm.smooth("y ~ s(x)", series().assign(half=lambda d: d.t // 2), **model).fit(**options)


def test_serial_errors_are_seldom_taken_for_uneven_ones():
    def uneven(seed):
        y = lfilter([1], [1, -0.9], np.random.default_rng(seed).normal(size=700))[100:]
        return (
            np.ptp(asm.smooth("y ~ s(t)", {"t": range(600), "y": y}).fit().predict(which="sd")) > 0
        )

    assert sum(map(uneven, range(20))) <= 3
