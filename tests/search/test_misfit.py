"""Smoothness where the model is not exactly right, and families at their edges."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, special, stats

import addsmooth as asm
from addsmooth.sklearn import SmoothRegressor
from tests.cases import surface


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("response", ["y", "cbind(k, 40 - k)"])
def test_overdispersed_counts_get_the_quasi_fit(rng, response):
    data = surface(500, interaction=0)
    data["y"] = rng.poisson(rng.gamma(1, np.exp(1 + data.truth)))
    data["k"] = rng.binomial(40, special.expit(rng.normal(data.truth - 1)))
    family, formula = "poisson" if response == "y" else "binomial", f"{response} ~ lla(x1, x2) + z"
    with pytest.warns(asm.DispersionWarning, match="AIC"):
        result = asm.smooth(formula, data, family=family).fit()
    quasi = asm.smooth(formula, data, family=f"quasi{family}").fit()
    assert result.hat_matrix_trace < 15 and result.scale == 1
    assert result.bse["z"] == pytest.approx(quasi.bse["z"], rel=0.25)


@pytest.mark.parametrize("kind", ["tied", "t", "poisson", "gamma", "binomial", "quantile"])
def test_serial_errors_are_not_taken_for_a_curve(rng, kind):
    t, noise = np.arange(700.0), signal.lfilter([0.6], [1, -0.8], rng.normal(size=700))
    counts = {"poisson": rng.poisson(np.exp(3 + noise / 2)), "binomial": 1 * (noise > 0)}
    y = (counts | {"gamma": np.exp(noise / 2)}).get(kind, noise)
    t[[5, 300]] -= kind == "tied"
    model = {"tied": {}, "quantile": {"quantile": 0.7}}.get(kind, {"family": kind})
    result = asm.smooth("y ~ s(t)", {"t": t, "y": y}, **model).fit(cov_type="HC1")
    assert result.hat_matrix_trace < 12 and result.rho > 0.4


@pytest.mark.parametrize("merged", [list("abc") * 150, np.sin(np.arange(450))])
def test_copies_with_a_merged_column_are_one_cluster(merged):
    once = surface(150, interaction=0)
    data = once.loc[once.index.repeat(3)].assign(k=merged)
    with pytest.warns(asm.CopiesWarning):
        result = asm.smooth("y ~ s(x1) + s(x2) + k", data).fit()
    assert result.nobs == 450 and result.hat_matrix_trace < 13


def test_split_follow_up_is_neither_copies_nor_overdispersed(rng):
    x = rng.random(600)
    time = np.minimum(rng.exponential(4 * np.exp(-np.sin(5 * x))), 5)
    data = pd.DataFrame({"x": x, "time": time}).loc[
        np.repeat(range(600), np.ceil(time).astype(int))
    ]
    left = data.time - data.groupby(level=0).cumcount()
    data = data.assign(dead=1 * ((left <= 1) & (data.time < 5)), exposure=np.minimum(left, 1))
    result = asm.smooth("dead ~ s(x) + offset(np.log(exposure))", data, family="poisson").fit()
    assert result.fittedvalues.sum() == pytest.approx(data.dead.sum(), rel=1e-4)
    assert result.predict({"x": [0.31]}, offset=0)[0] == pytest.approx(np.e / 4, rel=0.2)


@pytest.mark.parametrize("weight", [1e-3, 2.0])
def test_a_constant_sample_weight_changes_nothing(rng, weight):
    x = rng.integers(10, size=(2000, 1))
    y = rng.binomial(1, 0.5 + 0.3 * np.sin(x[:, 0]))
    weighted = SmoothRegressor("s").fit(x, y, np.full(2000, weight))
    assert weighted.result_.nobs == 2000
    assert_allclose(weighted.predict(x), SmoothRegressor("s").fit(x, y).predict(x))


@pytest.mark.parametrize("digits", [0, 2])
def test_sampling_weights_are_no_trials(rng, digits):
    data = surface(600).assign(y=lambda d: rng.binomial(1, special.expit(d.truth - 1)))
    data["w"] = (900 * data.w).round(digits)
    result = asm.smooth("y ~ s(x1) + x2", data, family="binomial", weights="w").fit()
    plain = asm.smooth("y ~ s(x1) + x2", data, family="binomial").fit()
    assert result.hat_matrix_trace < 8 and 1 < result.bse["x2"] / plain.bse["x2"] < 1.2
    assert "sampling weights" in " ".join(str(result.summary()).split())


@pytest.mark.parametrize("curve", ["x1", "s(x1)", "s(x1) + re(g)"])
@pytest.mark.parametrize("family", ["binomial", "poisson", "negativebinomial", "tweedie"])
def test_a_level_of_zeros_is_separation(rng, family, curve):
    data = surface(300)
    amounts = rng.binomial(1, 0.4, 300) if family == "binomial" else rng.geometric(0.3, 300) - 1
    amounts = amounts * rng.gamma(4, 1, 300) if family == "tweedie" else amounts
    data["y"] = amounts * (data.z > 0.08)
    with pytest.warns(asm.SeparationWarning):
        result = asm.smooth(f"y ~ {curve} + I(z > 0.08)", data, family=family).fit()
    assert result.fittedvalues.mean() == pytest.approx(data.y.mean(), rel=0.05)


def test_a_curve_that_classifies_every_row_is_separation(rng):
    x = rng.random(300)
    with pytest.warns(asm.SeparationWarning):
        asm.smooth("y ~ s(x)", {"x": x, "y": abs(x - 0.5) < 0.2}, family="binomial").fit()


@pytest.mark.parametrize("rate", [0.7, 20, 400])
def test_tweedie_residuals_are_standard_normal(rng, rate):
    x = rng.random(1500)
    y = rng.gamma(2 * rng.poisson(rate * np.exp(x / 3)), np.exp(2 * x / 3))
    residuals = asm.smooth("y ~ x", {"x": x, "y": y}, family="tweedie").fit().diagnostics().residual
    assert stats.kstest(residuals, "norm").pvalue > 0.01


def test_a_tweedie_power_at_its_edge_converges(rng):
    data = surface(400).assign(y=lambda d: rng.poisson(rng.gamma(3, np.exp(d.x1) / 3)))
    result = asm.smooth("y ~ s(x1)", data, family="tweedie").fit()
    assert result.converged and result.family_params["var_power"] < 1.02


@pytest.mark.parametrize("tied", [0.45, 0.6, 0.9])
def test_ties_do_not_collapse_the_t(rng, tied):
    x = rng.random(400)
    y = rng.normal(2 * x) * (rng.random(400) > tied)
    result = asm.smooth("y ~ s(x)", {"x": x, "y": y}, family="t").fit()
    assert result.family_params["sigma"] > 0.3 * y.std()


@pytest.mark.parametrize("tau", [0.02, 0.99])
def test_intervals_for_extreme_quantiles_cover(tau):
    def covered(seed):
        data = surface(400, seed, interaction=0)
        result = asm.smooth("y ~ s(x1) + s(x2)", data, quantile=tau).fit()
        lower, upper = result.get_prediction().conf_int().T
        return (data.truth + 0.3 * stats.norm.ppf(tau)).between(lower, upper).mean()

    assert np.mean([covered(seed) for seed in range(8)]) > 0.85
