"""The additive estimators of Horowitz's lecture."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import addsmooth as asm
from tests.cases import hat_matrix, surface
from tests.oracles import dense

METHODS = ["smooth_backfit", "backfit", "marginal_integration", "hengartner_sperlich", "two_step"]


@pytest.mark.parametrize("step", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_each_method_tunes_itself_and_covers_the_truth(method, step):
    data = surface(400, interaction=0)
    result = asm.smooth("y ~ s(x1) + s(x2) + z", data).fit(method=method, oracle_step=step)
    assert np.mean((result.fittedvalues - data.truth) ** 2) < 0.012
    assert abs(result.params.z) < 3 * result.bse.z < 0.25
    effect = result.partial_effect("x1")
    truth = np.sin(4 * effect.x1) - np.sin(4 * data.x1).mean()
    assert np.mean((effect.lower < truth) & (truth < effect.upper)) > 0.6


@pytest.mark.parametrize("step", [False, True])
@pytest.mark.parametrize("method", METHODS[:4])
def test_leverages_and_variances_are_those_of_the_hat_matrix(method, step):
    data, formula = surface(30), "y ~ s(x1, h=0.6) + s(x2, h=0.7) + z"
    hat = hat_matrix(formula, data, method=method, oracle_step=step, weights="w")
    result = asm.smooth(formula, data, weights="w").fit(method=method, oracle_step=step)
    assert_allclose(result.fittedvalues, hat @ data.y, atol=1e-8)
    assert_allclose(result.hat_matrix_diag, np.diag(hat), atol=1e-8)
    if step or method != "smooth_backfit":
        variance = result.scale * hat**2 @ (data.w.mean() / data.w)
        assert_allclose(result.get_prediction().var_pred_mean, variance, rtol=1e-6)


def test_the_oracle_step_is_a_local_linear_fit_of_partial_residuals():
    data = surface(200)
    stepped = asm.smooth("y ~ s(x1, h=0.3) + s(x2, h=0.4)", data).fit(
        method="backfit", oracle_step=True
    )
    pilot = asm.smooth("y ~ s(x1, h=0.21) + s(x2, h=0.28)", data).fit(method="backfit")
    x, partial = data[["x1"]].to_numpy(), pilot.resid + pilot.predict_terms().iloc[:, 1]
    expected = dense.local_linear(x, x, 0.3) @ partial
    assert_allclose(stepped.predict_terms().iloc[:, 1], expected - expected.mean(), atol=2e-3)


@pytest.mark.parametrize("dirac", [False, True, {"x2": 0.3}])
def test_hengartner_sperlich_follows_its_formula(data, dirac):
    options = {"method": "hengartner_sperlich", "method_kwds": {"dirac": dirac}}
    result = asm.smooth("y ~ s(x1, h=0.3) + s(x2, h=0.4)", data).fit(**options)
    x1, x2, kernel = data.x1.to_numpy(), data.x2.to_numpy(), dense.EPANECHNIKOV
    along, across = kernel((x1[:, None] - x1) / 0.3), kernel((x2[:, None] - x2) / 0.4)
    if dirac:
        integral = kernel((x2 - (np.median(x2) if dirac is True else 0.3)) / 0.4)
    else:
        grid = kernel((np.linspace(x2.min(), x2.max(), 400)[:, None] - x2) / 0.4)
        integral = grid.sum(axis=1) @ grid
    weights = along * integral / (along * across).sum(axis=1)
    expected = weights @ data.y / weights.sum(axis=1)
    assert_allclose(result.predict_terms().iloc[:, 1], expected - expected.mean(), atol=0.01)


def test_single_index_finds_a_symmetric_link():
    data = surface(400)
    truth = 4 * (data.x1 - 2 * data.x2 + 0.5) ** 2
    result = asm.smooth("y ~ si(x1, x2, z) + g", data.assign(y=truth + data.y - data.truth)).fit()
    assert_allclose(result.tuning["index"], [1, -2, 0], atol=0.1)


@pytest.mark.parametrize(
    ("terms", "model", "options", "message"),
    [
        ("lla(x1, x2)", {}, {"method": "backfit"}, "plain s"),
        ("s(x1, by=g)", {}, {"oracle_step": True}, "plain s"),
        ("ll(x1, x2)", {"family": "gamma"}, {}, "family="),
        ("s(x1)", {"family": "gamma"}, {"classic": True}, "family="),
        ("s(x1)", {"family": "gamma"}, {"method": "backfit"}, "family="),
        ("ll(x1, x2)", {"quantile": 0.5}, {}, "quantile="),
        ("s(x1)", {"quantile": 0.5}, {"method": "marginal_integration"}, "quantile="),
        ("s(x1, kernel='gaussian')", {}, {}, "classic=True"),
        ("0 + ll(x1)", {}, {}, "intercept"),
    ],
)
def test_pairings_that_do_not_exist_are_refused(data, terms, model, options, message):
    with pytest.raises(asm.SmoothError, match=message):
        asm.smooth(f"np.exp(y) ~ {terms}", data, **model).fit(**options)
