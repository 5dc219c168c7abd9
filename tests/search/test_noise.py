"""The noise model, and dependent rows: clusters and copies."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import addsmooth as asm
from addsmooth.sklearn import SmoothRegressor
from tests.cases import rmse, surface


def uneven(n=800, seed=0):
    data = surface(n, seed, noise=1, interaction=0)
    data["sd"] = 0.1 * np.exp(2.5 * data.x1)
    return data.assign(y=data.truth + data.sd * (data.y - data.truth))


def clustered(groups):
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups}}


@pytest.mark.parametrize("variance", ["auto", "~ s(x1)", "~ x1"])
def test_intervals_follow_the_noise(variance):
    data, new = uneven(), uneven(4000, seed=1).query("0.01 < x1 < 0.99 and 0.01 < x2 < 0.99")
    result = asm.smooth("y ~ s(x1) + s(x2)", data, variance=variance).fit()
    assert rmse(np.log(result.predict(new, which="sd")), np.log(new.sd)) < 0.13
    inside = new.y.between(*result.get_prediction(new).conf_int(obs=True).T)
    assert inside.groupby(new.x1 > 0.5).mean().between(0.92, 0.98).all()
    assert new.sd.between(*result.get_prediction(new, which="sd").conf_int().T).mean() > 0.7
    assert "noise is" in str(result.summary())
    assert result.aic < asm.smooth("y ~ s(x1) + s(x2)", data, variance="constant").fit().aic - 100


def test_even_noise_is_seldom_modelled_and_never_for_a_linear_formula():
    fits = [
        asm.smooth("y ~ s(x1) + s(x2)", surface(300, seed, interaction=0)).fit()
        for seed in range(20)
    ]
    assert sum(np.ptp(fit.predict(which="sd")) > 0 for fit in fits) <= 1
    assert np.ptp(asm.smooth("y ~ x1", uneven()).fit().predict(which="sd")) == 0


def test_weights_that_are_not_precisions_buy_no_wiggles():
    data = surface(2000, interaction=0).assign(w=np.random.default_rng(7).lognormal(0, 1.5, 2000))
    result = asm.smooth("y ~ s(x1) + s(x2)", data, weights="w").fit(cov_type="HC1")
    assert rmse(result.fittedvalues, data.truth) < 0.035


@pytest.mark.parametrize(
    ("variance", "family"), [("s(x1)", None), ("~ re(g)", None), ("~ x1", "gamma")]
)
def test_bad_variance_formulas_are_refused(data, variance, family):
    with pytest.raises(asm.SmoothError, match="variance"):
        asm.smooth("np.exp(y) ~ s(x1)", data, variance=variance, family=family)


def test_clusters_smooth_each_term_as_far_as_it_needs():
    rng, data = np.random.default_rng(0), surface(2000).assign(unit=np.arange(2000) // 50)
    data["between"] = rng.random(40)[data.unit]
    data["y"] += np.sin(20 * data.x1) + data.between + rng.normal(size=40)[data.unit] - data.truth
    plain, by_unit = (
        asm.smooth("y ~ s(x1) + s(between)", data).fit(**options)
        for options in ({}, clustered("unit"))
    )
    assert by_unit.edf["s(between)"] < 4 < 10 < plain.edf["s(between)"]
    effect = by_unit.partial_effect("x1")
    assert np.std(effect.effect - np.sin(20 * effect.x1)) < 0.12


@pytest.mark.parametrize("size", [10, 25])  # codes, and dummies
def test_fixed_effects_with_clusters_keep_the_curve(size):
    data = surface(400).assign(unit=np.arange(400) // size)
    data["y"] += np.sin(6 * data.x1) + 3 * np.sin(data.unit) - data.truth
    effect = asm.smooth("y ~ s(x1) + C(unit)", data).fit(**clustered("unit")).partial_effect("x1")
    assert np.std(effect.effect - np.sin(6 * effect.x1)) < 0.08


def test_too_few_clusters_are_counted_and_not_tested(data):
    result = asm.smooth("y ~ s(x1) + s(x2)", data).fit(**clustered("g"))
    with pytest.raises(asm.SmoothError, match="6 clusters, and there are 3"):
        result.test_significance("x1")
    assert "need 6 clusters" in str(result.summary())


def test_large_integer_ids_stay_apart(data):
    ids = pd.Series(np.arange(120) % 12, dtype="Int64").mask(np.arange(120) == 0)
    small, large = (
        asm.smooth("y ~ x1", data.assign(c=c)).fit(**clustered("c")).bse
        for c in (ids, ids + 10**16)
    )
    assert_allclose(small, large)


@pytest.mark.parametrize("family", [None, "binomial"])
def test_copies_are_all_fitted_and_count_as_one_cluster(family):
    data = surface(150).assign(y=lambda d: 1.0 * (d.y > 1.2) if family else d.y)
    once = asm.smooth("y ~ lla(x1, x2) + z", data, family=family).fit()
    with pytest.warns(asm.CopiesWarning, match="300 of the 450 rows"):
        thrice = asm.smooth("y ~ lla(x1, x2) + z", pd.concat([data] * 3), family=family).fit()
    assert thrice.hat_matrix_trace == pytest.approx(once.hat_matrix_trace, rel=0.1)
    assert_allclose(thrice.bse, once.bse, rtol=0.2)
    assert_allclose(thrice.predict(data), once.fittedvalues, atol=0.03)
    merged = pd.concat([data, data[:60], data[:20]])
    with pytest.warns(asm.CopiesWarning, match="80 of the 230 rows"):
        result = asm.smooth("y ~ lla(x1, x2) + z", merged, family=family).fit()
    assert result.nobs == 230 and result.hat_matrix_trace < 1.3 * once.hat_matrix_trace
    assert result.fittedvalues.mean() == pytest.approx(merged.y.mean(), rel=1e-4)


@pytest.mark.parametrize("kind", ["rare", "steep", "counts", "rounded"])
def test_rows_that_agree_by_chance_are_no_copies(kind):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"age": rng.integers(18, 80, 3000), "school": rng.integers(10, size=3000)})
    wave = np.sin(data.age / 6)
    data["y"] = {
        "rare": rng.binomial(1, special.expit(-4.5 + 1.5 * wave)),
        "steep": rng.binomial(1, special.expit(data.age - 50)),
        "counts": rng.poisson(0.05 * np.exp(wave)),
        "rounded": np.round(rng.normal(wave, 0.3), 1),
    }[kind]
    assert asm.smooth("y ~ s(age) + s(school)", data).fit().df_resid > 2900


def test_the_regressor_keeps_its_sample_size():
    x = (rng := np.random.default_rng(0)).integers(0, 24, (20_000, 1))
    truth = 0.5 + 0.2 * np.sin(x[:, 0] / 2)
    regressor = SmoothRegressor().fit(x, rng.binomial(1, truth))
    assert regressor.result_.nobs == 20_000 and rmse(regressor.predict(x), truth) < 0.02
