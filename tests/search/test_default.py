"""The default mode: against a dense oracle, in its limits, and in what it selects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import addsmooth as asm
from tests.cases import hat_matrix, quietly, surface
from tests.oracles import dense

X = ["x1", "x2"]


@pytest.mark.parametrize("window", [(0.6, 0.5), (0.4, np.inf), (np.inf, np.inf)])
def test_fit_leverages_and_variances_equal_the_dense_solve(data, window):
    formula = "y ~ ladd(x1, x2, window=window, local_h=[0.45, 0.7]) + z"
    result, new = asm.smooth(formula, data, weights="w").fit(), surface(15, seed=1)
    new[X] = new[X].clip(0.05, 0.95)
    x, w = data[X].to_numpy(), data.w.to_numpy() / data.w.mean()
    at = pd.concat([data, new])
    hat, variance = dense.blended(
        x, at[X].to_numpy(), w, window, (0.45, 0.7), data[["z"]], at[["z"]]
    )
    prediction = quietly(result.get_prediction, at)
    assert_allclose(prediction.predicted_mean, hat @ data.y, atol=1e-7)
    assert_allclose(prediction.var_pred_mean, result.scale * variance, rtol=1e-6)
    assert_allclose(result.hat_matrix_diag, np.diag(hat), atol=1e-7)
    assert result.hat_matrix_trace == pytest.approx(np.trace(hat), abs=1e-6)
    assert result.edf.sum() == pytest.approx(result.hat_matrix_trace)
    assert result.scale == pytest.approx(w @ result.resid**2 / (len(data) - np.trace(hat)))

    robust = asm.smooth(formula, data, weights="w").fit(cov_type="HC0")
    allowance = result.scale * (variance - hat**2 @ (1 / w))
    found = quietly(robust.get_prediction, at).var_pred_mean
    assert_allclose(found, hat**2 @ result.resid**2 + allowance, rtol=1e-5)


@pytest.mark.parametrize("term", ["lla", "nwa"])
@pytest.mark.parametrize("extra", ["", " + z"])
def test_given_tuning_makes_a_linear_smoother(term, extra):
    data = surface(40)
    formula = f"y ~ {term}(x1, x2, h=0.6, window=0.6, local_h=0.8, penalty=0.2){extra}"
    hat, result = hat_matrix(formula, data), asm.smooth(formula, data).fit()
    assert_allclose(result.fittedvalues, hat @ data.y, atol=1e-8)
    assert_allclose(result.hat_matrix_diag, np.diag(hat), atol=1e-8)
    assert_allclose(result.get_prediction().var_pred_mean, result.scale * (hat**2).sum(axis=1))


@pytest.mark.parametrize("classic", [False, True])
@pytest.mark.parametrize(
    ("term", "limit", "tolerance"),
    [
        ("lla(x1, x2, h=0.4, penalty=0)", "ll(x1, x2, h=0.4)", 1e-12),
        ("nwa(x1, x2, h=0.4, penalty=0)", "nw(x1, x2, h=0.4)", 1e-12),
        ("lla(x1, x2, h=0.4, {pilot}, penalty=1e-9)", "ll(x1, x2, h=0.4)", 1e-6),
        ("nwa(x1, x2, h=0.4, {pilot}, penalty=1e-9)", "nw(x1, x2, h=0.4)", 1e-6),
        ("lla(x1, x2, h=0.4, {pilot}, penalty=1e9)", "ladd(x1, x2, {pilot})", 1e-6),
        ("nwa(x1, x2, h=0.4, {pilot}, penalty=1e9)", "ladd(x1, x2, {pilot})", 1e-6),
        ("lla(x1, x2, penalty=np.inf)", "ladd(x1, x2)", 1e-12),
        ("ladd(x1, x2, window=np.inf, local_h=0.3)", "s(x1, h=0.3) + s(x2, h=0.3)", 1e-8),
    ],
)
def test_limits_of_theorem_1(data, classic, term, limit, tolerance):
    first, second = (
        asm.smooth("y ~ " + text.format(pilot="window=0.5, local_h=0.4"), data).fit(classic=classic)
        for text in (term, limit)
    )
    assert_allclose(first.fittedvalues, second.fittedvalues, atol=tolerance)
    assert first.hat_matrix_trace == pytest.approx(second.hat_matrix_trace, abs=100 * tolerance)


def test_no_window_is_the_additive_model_with_its_own_selection(data):
    local, additive = (
        asm.smooth(f"y ~ {t}", data).fit() for t in ("ladd(x1, x2, window=np.inf)", "s(x1) + s(x2)")
    )
    assert_allclose(local.fittedvalues, additive.fittedvalues, atol=1e-8)


def test_infinite_bandwidth_is_least_squares(data):
    smooth, line = (asm.smooth(f"y ~ {t} + z", data).fit() for t in ("s(x1, h=np.inf)", "x1"))
    assert_allclose(smooth.fittedvalues, line.fittedvalues)
    assert smooth.bse.z == pytest.approx(line.bse.z)


def test_windows_open_on_the_covariates_that_interact():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(size=(800, 7))).add_prefix("x")
    truth = 3 * np.sin(3 * table.x1 * table.x4) + np.cos(5 * table.x2)
    table["y"] = truth + 0.2 * rng.standard_normal(800)
    result = asm.smooth(f"y ~ lla({', '.join(table.columns[:7])})", table).fit()
    shares = result.interactions().share
    assert shares.idxmax() == "x1:x4" and shares.drop("x1:x4").sum() < 0.01 * shares.max()
    assert np.mean((result.fittedvalues - truth) ** 2) < 0.004


def test_noise_seldom_opens_a_window():
    def opens(seed):
        table = pd.DataFrame(
            np.random.default_rng(seed).normal(size=(200, 4)), columns=list("abcy")
        )
        return asm.smooth("y ~ lla(a, b, c)", table).fit().tuning.window.min() < np.inf

    assert sum(map(opens, range(30))) <= 4


def test_a_rough_curve_gets_more_nodes():
    x = np.linspace(0, 1, 4000)
    table = pd.DataFrame(
        {"x": x, "y": np.sin(150 * x) + 0.3 * np.random.default_rng(0).standard_normal(4000)}
    )
    assert (
        np.mean((asm.smooth("y ~ s(x)", table).fit().fittedvalues - np.sin(150 * x)) ** 2) < 0.005
    )


def test_a_stand_in_changes_only_the_cost():
    data = surface(130_000)
    quick = asm.smooth("y ~ lla(x1, x2) + z", data).fit()
    exact = asm.smooth("y ~ lla(x1, x2) + z", data).fit(budget=asm.Budget(stand_in_rows=10**6))
    difference = np.mean((quick.fittedvalues - exact.fittedvalues) ** 2)
    assert 0 < difference < 0.01 * np.mean((exact.fittedvalues - data.truth) ** 2)
    assert quick.hat_matrix_trace == pytest.approx(exact.hat_matrix_trace, rel=0.01)
    assert quick.hat_matrix_diag.sum() == pytest.approx(quick.hat_matrix_trace, rel=0.01)


def test_a_large_sample_is_fitted_to_its_own_precision():
    data = surface(60_000)
    result = asm.smooth("y ~ lla(x1, x2, z) + g", data).fit()
    assert np.mean((result.fittedvalues - data.truth) ** 2) < 2.5e-4
    assert result.scale == pytest.approx(0.09, rel=0.02)


def test_curves_by_a_factor_and_by_a_number():
    data = surface(600, interaction=0)
    truth = np.where(data.g == "a", np.sin(6 * data.x1), 2.0) + data.z * np.cos(4 * data.x2)
    data["y"] = truth + (data.y - data.truth)
    for formula in ("s(x1, by=g) + s(x2, by=z)", "s(x1) + s(x1, by=C(g)) + g + z + s(x2, by='z')"):
        result = asm.smooth(f"y ~ {formula}", data).fit()
        assert np.mean((result.fittedvalues - truth) ** 2) < 0.01
    coefficient = (
        asm.smooth("y ~ s(x1, by=g) + s(x2, by=z)", data).fit().partial_effect("x2", at=[0.2, 0.8])
    )
    assert_allclose(coefficient.effect, np.cos([0.8, 3.2]), atol=0.15)


def test_criteria_differ_and_all_fit(data):
    fits = {
        c: asm.smooth("y ~ lla(x1, x2)", data).fit(criterion=c)
        for c in ("aicc", "aic", "gcv", "cv")
    }
    assert all(np.mean((fit.fittedvalues - data.truth) ** 2) < 0.025 for fit in fits.values())
    assert len({round(fit.hat_matrix_trace, 6) for fit in fits.values()}) > 1


def test_sacramento_agrees_with_mgcv():
    formula = "np.log(price) ~ lla(latitude, longitude) + s(np.log(sqft)) + C(type)"
    result = asm.smooth(formula, asm.datasets.load("sacramento")).fit()
    assert 0.714 <= result.rsquared_adj < 0.76
    assert result.params["C(type)[T.Residential]"] == pytest.approx(0.205, abs=0.025)
    assert result.bse["C(type)[T.Residential]"] == pytest.approx(0.049, abs=0.005)


@pytest.mark.parametrize(("interaction", "pairs"), [(0, []), (3, ["x1:x2"])])
def test_a_product_enters_where_a_pair_interacts(interaction, pairs):
    result = asm.smooth("y ~ lla(x1, x2, z)", surface(200, interaction=interaction)).fit()
    assert list(result.interactions().index) == pairs
