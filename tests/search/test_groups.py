"""Random effects, and fixed effects with many levels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special

import addsmooth as asm
from tests.cases import rmse, surface

# Belenky and others (2003), as in R's lme4, whose REML fits give the values below.
SLEEP = pd.read_csv(Path(__file__).parents[1] / "reference" / "sleepstudy.csv")


def grouped(n=600, size=10, seed=0):
    data, rng = surface(n, seed, interaction=0), np.random.default_rng(seed + 100)
    data["unit"], data["site"] = np.arange(n) // size, rng.integers(12, size=n)
    data["own"] = rng.normal(0, 0.7, n // size + 1)[data.unit]
    return data.assign(y=data.y + data.own)


def test_sleepstudy_equals_lme4():
    result = asm.smooth("Reaction ~ Days + re(Subject, Days)", SLEEP).fit()
    assert_allclose(result.params, [251.405, 10.467], atol=1e-3)
    assert_allclose(result.bse, [6.825, 1.546], atol=1e-3)
    assert_allclose(result.variance_components.sd, [24.741, 5.922, 25.592], atol=2e-3)
    assert result.variance_components.correlation.iloc[1] == pytest.approx(0.066, abs=1e-3)
    effects = result.random_effects["re(Subject, Days)"]
    assert_allclose(effects.loc[308], [2.2586, 9.1990], atol=2e-3)
    assert result.get_margeff().margeff_se[0] == pytest.approx(1.546, abs=1e-3)
    assert "24.74" in str(result.summary())


def test_unbalanced_crossed_intercepts_equal_lme4():
    rows = np.arange(1, 181)
    data = SLEEP[(rows % 7 != 0) & (rows % 5 != 1)]
    result = asm.smooth("Reaction ~ Days + re(Subject) + re(Days)", data).fit()
    assert_allclose(result.params, [248.680, 10.853], atol=2e-3)
    assert_allclose(result.bse, [10.863, 1.061], atol=2e-3)
    assert_allclose(result.variance_components.sd, [38.235, 0, 32.631], atol=0.02)


def test_which_block_is_eliminated_changes_nothing():
    data = grouped(400).assign(y=lambda d: d.y + 0.3 * np.sin(d.site) * (1 + 3 * d.x1))
    with_slopes = asm.smooth("y ~ x1 + re(unit) + re(site, x1)", data).fit()
    # Both factors by hand, at the fitted variances.
    sd, corr = (
        with_slopes.variance_components.sd.to_numpy(),
        with_slopes.variance_components.correlation.iloc[2],
    )
    local, x = np.column_stack([np.ones(400), data.x1]), np.column_stack([np.ones(400), data.x1])
    inner = np.outer(sd[1:3], sd[1:3]) * [[1, corr], [corr, 1]]
    same = {name: np.equal.outer(*[data[name].to_numpy()] * 2) for name in ("unit", "site")}
    v = (
        sd[0] ** 2 * same["unit"]
        + local @ inner @ local.T * same["site"]
        + sd[3] ** 2 * np.eye(400)
    )
    covariance = np.linalg.inv(x.T @ np.linalg.solve(v, x))
    assert_allclose(with_slopes.params, covariance @ x.T @ np.linalg.solve(v, data.y), rtol=1e-6)
    assert_allclose(with_slopes.cov_params(), covariance, rtol=1e-4)


def test_nested_groups_are_groups_of_pairs():
    data = grouped().assign(inner=lambda d: d.index % 2, pair=lambda d: 2 * d.unit + d.index % 2)
    data["y"] += np.random.default_rng(1).normal(0, 0.4, 120)[data.pair]
    fits = [
        asm.smooth(f"y ~ s(x1) + {t}", data).fit()
        for t in ("re(unit) + re(pair)", "re(unit) + re(unit:inner)", "re(unit/inner)")
    ]
    for other in fits[1:]:
        assert_allclose(other.predict(data), fits[0].fittedvalues, atol=1e-6)
    assert "0:1" in fits[1].random_effects["re(unit:inner)"].index


def test_new_groups_and_random_false_have_no_effect():
    data = grouped()
    result = asm.smooth("y ~ s(x1) + s(x2) + re(unit)", data).fit()
    population = result.get_prediction(data.drop(columns="unit"), random=False)
    new = result.get_prediction(data.assign(unit=-5))
    assert_allclose(new.summary_frame(), population.summary_frame())
    own = result.random_effects["re(unit)"].Intercept[data.unit].to_numpy()
    assert_allclose(result.fittedvalues - own, population.predicted_mean)
    assert rmse(population.predicted_mean, data.truth) < 0.15 and rmse(own, data.own) < 0.17
    # A new observation in a new group varies by the group's effect too.
    assert new.var_resid[0] == pytest.approx(np.sum(result.variance_components.sd**2))
    with pytest.raises(asm.SmoothError, match="random=False"):
        result.predict(data.drop(columns="unit"))


def test_each_group_gets_its_curve():
    data = grouped(1500, 50)
    waves = np.random.default_rng(2).normal(0, 0.5, 30)[data.unit] * np.sin(5 * data.x1)
    data["y"] += waves
    curved, level = (
        asm.smooth(f"y ~ s(x1) + s(x2) + {t}", data).fit() for t in ("re(unit, s(x1))", "re(unit)")
    )
    truth = data.truth + data.own + waves
    assert rmse(curved.fittedvalues, truth) < 0.11 < 0.25 < rmse(level.fittedvalues, truth)


@pytest.mark.parametrize("family", ["poisson", "binomial", "gamma", "negativebinomial"])
def test_families_recover_the_groups_sd(family):
    data, rng = grouped(3000, 30), np.random.default_rng(3)
    predictor = data.truth + data.own - 0.5
    mean = special.expit(predictor) if family == "binomial" else np.exp(predictor)
    noisy = mean * rng.gamma(4, 1 / 4, 3000)
    data["y"] = {
        "poisson": rng.poisson(mean),
        "gamma": noisy,
        "negativebinomial": rng.poisson(noisy),
    }.get(family, 1 * (rng.random(3000) < mean))
    result = asm.smooth("y ~ s(x1) + s(x2) + re(unit)", data, family=family).fit()
    assert result.converged
    assert result.variance_components.sd.iloc[0] == pytest.approx(data.own.std(), rel=0.15)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC3", "cluster"])
@pytest.mark.parametrize("formula", ["y ~ C(unit) + x1 + g", "y ~ 0 + C(unit) + x1"])
def test_many_fixed_effects_equal_least_squares(formula, cov_type):
    data = grouped()
    options = {
        "cov_type": cov_type,
        "cov_kwds": {"groups": data.site} if cov_type == "cluster" else None,
    }
    ours, theirs = asm.smooth(formula, data).fit(**options), smf.ols(formula, data).fit(**options)
    assert ours.analysis.fit.smoother.blocks.grouped is not None
    assert_allclose(ours.params[theirs.params.index], theirs.params, atol=1e-9)
    assert_allclose(ours.bse[theirs.params.index], theirs.bse, rtol=1e-7)
    assert_allclose(
        ours.cov_params().loc[theirs.params.index, theirs.params.index],
        theirs.cov_params(),
        atol=1e-10,
    )
    assert_allclose(ours.get_prediction().se_mean, theirs.get_prediction().se_mean, rtol=1e-7)
    assert ours.aic == pytest.approx(theirs.aic)
    assert (
        sum("C(unit)" in line for line in str(ours.summary()).splitlines()) == 2
    )  # with the formula


@pytest.mark.parametrize("terms", ["s(x1)", "ll(x1, x2, h=0.5)"])
def test_dummies_or_codes_change_only_the_cost(terms):
    data = grouped(400)
    dummies = pd.get_dummies(data.unit, prefix="u", drop_first=True, dtype=float)
    coded, dense = (
        asm.smooth(f"y ~ {terms} + {units}", data.join(dummies), variance="constant").fit()
        for units in ("C(unit)", " + ".join(dummies))
    )
    assert_allclose(dense.fittedvalues, coded.fittedvalues, atol=1e-6)
    assert_allclose(dense.bse, coded.bse, rtol=1e-5)


@pytest.mark.parametrize("term", ["re(unit)", "C(unit)"])
def test_fifty_thousand_groups_need_no_square_matrix(term):
    data = grouped(150_000, 3)
    result = asm.smooth(f"y ~ s(x1) + s(x2) + {term}", data).fit()
    assert result.scale == pytest.approx(0.09, rel=0.03) and np.isfinite(result.bse).all()


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("re(one)", "single group"),
        ("re(row)", "a group for each"),
        ("re(unit, x1, x2)", "one slope"),
        ("(1 | unit)", r"as re\(g\)"),
        ("re(unit) + ll(x1, x2)", "needs the default fit"),
        ("C(unit) + own", "constant within each level"),
    ],
)
def test_bad_groups_are_refused(terms, message):
    with pytest.raises(asm.SmoothError, match=message):
        asm.smooth(f"y ~ {terms}", grouped().assign(one=1, row=range(600))).fit()


@pytest.mark.parametrize("slope", ["0 + Days", "1 + Days", "Days - 1", "factor(Days)"])
def test_lme4s_slopes_are_not_read_as_arithmetic(slope):
    with pytest.raises(asm.SmoothError, match="one numeric column"):
        asm.smooth(f"Reaction ~ Days + re(Subject, {slope})", SLEEP)
