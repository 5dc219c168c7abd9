"""What must not change a fit, across families, groups, series, weights and offsets."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, special

import addsmooth as asm

FAMILIES = ["gaussian", "poisson", "binomial", "negativebinomial", "gamma"]
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "unit"}}
# Each kind of dependence: its terms, its options of the model, and those of `fit`.
DEPENDENCE = {
    "none": ("", {}, {}),
    "groups": (" + re(unit)", {}, {}),
    "series": ("", {"serial": ("time", "unit")}, {}),
    "clusters": ("", {}, CLUSTERED),
}
ROLES = [{}, {"weights": "w"}, {"offset": "z"}, {"weights": "w", "offset": "z"}]
DRAWS = [(FAMILIES[k % 5], list(DEPENDENCE)[k % 4], (k + k // 4) % 4) for k in range(12)]

pytestmark = pytest.mark.filterwarnings(
    "ignore::addsmooth.ExtrapolationWarning", "ignore::addsmooth.DispersionWarning"
)


def table(family, seed):
    rng, n = np.random.default_rng(seed), 400
    data = pd.DataFrame(rng.random((n, 3)), columns=["x", "z", "idle"])
    data["unit"], data["time"] = np.divmod(np.arange(n), 16)
    data["g"], data["w"] = rng.choice(list("abc"), n), rng.integers(1, 3, n)
    drift = signal.lfilter([0.2], [1, -0.5], rng.normal(size=n)) + rng.normal(0, 0.4, 25)[data.unit]
    eta = np.sin(5 * data.x) + 0.5 * (data.g == "b") + drift
    draws = {
        "gaussian": rng.normal(eta, 0.4),
        "poisson": rng.poisson(np.exp(eta)),
        "binomial": rng.binomial(1, special.expit(eta)),
        "negativebinomial": rng.poisson(rng.gamma(3, np.exp(eta) / 3)),
        "gamma": rng.gamma(4, np.exp(eta) / 4),
    }
    return data.assign(y=draws[family])


@pytest.fixture(scope="module", params=DRAWS, ids=lambda draw: "-".join(map(str, draw)))
def case(request):
    family, dependence, roles = request.param
    terms, model, options = DEPENDENCE[dependence]

    def fit(data):
        formula = f"y ~ s(x) + s(idle) + g{terms}"
        return asm.smooth(formula, data, family=family, **model, **ROLES[roles]).fit(**options)

    data = table(family, DRAWS.index(request.param))
    return fit, data, fit(data)


def findings(result, new):
    """Return some predictions with their errors, and a test's p-value."""
    predicted = result.get_prediction(new.head(40), which="linear")
    return predicted.predicted_mean, predicted.se_mean, result.test_significance("idle").pvalue


def check_alike(ours, theirs, leeway=0.01):
    assert np.abs((ours[0] - theirs[0]) / theirs[1]).max() < leeway
    assert_allclose(ours[1], theirs[1], rtol=leeway)
    assert ours[2] == pytest.approx(theirs[2], abs=0.05)  # the draws' own error


def test_the_order_of_rows_changes_nothing(case):
    fit, data, result = case
    shuffled = fit(data.sample(frac=1, random_state=0))
    check_alike(findings(shuffled, data), findings(result, data))
    assert_allclose(shuffled.pvalues, result.pvalues, rtol=0.02, atol=1e-9)


def test_the_names_of_levels_change_nothing(case):
    fit, data, result = case
    named = data.assign(g=data.g.map({"a": "z", "b": "x", "c": "y"}), unit=(7 * data.unit) % 25)
    check_alike(findings(fit(named), named), findings(result, data))


def test_units_change_nothing(case):
    fit, data, result = case
    scaled = data.assign(x=1e4 - 300 * data.x, idle=data.idle / 1e3, time=60 * data.time)
    check_alike(findings(fit(scaled), scaled), findings(result, data))


def test_an_average_slope_is_that_of_the_predictions(case):
    _, data, result = case
    above, below = (result.predict(data.assign(x=data.x + step)) for step in (1e-6, -1e-6))
    weights = data.w if result.model.request.weights else None
    expected = np.average((above - below) / 2e-6, weights=weights)
    assert result.get_margeff().margeff[0] == pytest.approx(expected, rel=1e-4)


def test_dask_gives_the_fit_of_pandas(case):
    fit, data, result = case
    with dask.config.set(scheduler="synchronous"):
        if result.rho:
            with pytest.raises(asm.SmoothError, match="serial= is not available"):
                fit(dd.from_pandas(data, 2))
            return
        lazy = fit(dd.from_pandas(data, 2))
    check_alike(findings(lazy, data), findings(result, data))
    assert_allclose([lazy.bse, 1 / lazy.df_params], [result.bse, 1 / result.df_params], rtol=0.01)


def test_a_loaded_file_gives_the_same_tests(case, tmp_path):
    _, data, result = case
    result.save(tmp_path / "fit")
    loaded = asm.load(tmp_path / "fit")
    check_alike(findings(loaded, data), findings(result, data), 1e-6)
    assert str(loaded.summary()) == str(result.summary())


@pytest.mark.parametrize("terms", ["x + g", "s(x) + g", "s(x) + g + re(unit)"])
def test_grouped_binomial_rows_give_the_fit_of_single_ones(terms):
    single = pd.concat([table("binomial", seed) for seed in range(5)], ignore_index=True)
    single = single.assign(x=single.x.round(1), unit=single.unit % 8)
    cells = single.groupby(["x", "g", "unit"]).y.agg(k="sum", n="size").reset_index()
    counted = single.groupby(["x", "g", "unit", "y"]).size().reset_index(name="n")
    expected = asm.smooth(f"y ~ {terms}", single, family="binomial").fit()
    for other in (
        asm.smooth(f"cbind(k, n - k) ~ {terms}", cells, family="binomial").fit(),
        asm.smooth(f"y ~ {terms}", counted, family="binomial", weights="n").fit(),
    ):
        ours, theirs = (own.get_prediction(cells) for own in (other, expected))
        leeway = 0.25 if "s(" in terms else 1e-6  # a curve's prior counts rows
        assert np.abs((ours.predicted_mean - theirs.predicted_mean) / theirs.se_mean).max() < leeway
        assert_allclose(other.bse, expected.bse, rtol=leeway / 10)
        for at in ("mean", "median"):
            found, wanted = (own.get_margeff(at) for own in (other, expected))
            assert (np.abs(found.margeff - wanted.margeff) < leeway * wanted.margeff_se).all()
