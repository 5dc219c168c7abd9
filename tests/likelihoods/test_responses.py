"""Families and quantiles."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.genmod import families

import addsmooth as asm
from tests.cases import quietly, surface

links = families.links
FAMILIES = {
    "binomial": families.Binomial(),
    "probit": families.Binomial(links.Probit()),
    "poisson": families.Poisson(),
    "gamma": families.Gamma(links.Log()),
    "log": families.Gaussian(links.Log()),
}


def drawn(name, n, interaction=2.0, seed=1):
    data, rng = surface(n, interaction=interaction), np.random.default_rng(seed)
    data["truth"] -= 0.5 if name != "log" else -1
    data["mu"] = FAMILIES[name].link.inverse(data.truth + 0.2 * data.z)
    draws = {
        "poisson": rng.poisson,
        "gamma": lambda mu: rng.gamma(5, mu / 5),
        "log": lambda mu: np.abs(rng.normal(mu, 0.5)),
    }
    data["y"] = draws.get(name, lambda mu: rng.binomial(1, mu))(data.mu)
    return data.assign(shift=0.2 * data.z, cluster=np.arange(n) // 6)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "cluster"])
@pytest.mark.parametrize("name", FAMILIES)
def test_linear_terms_reproduce_glm(name, cov_type):
    data, formula, family = drawn(name, 300), "y ~ x1 + x2 + C(g)", FAMILIES[name]
    options = {
        "cov_type": cov_type,
        "cov_kwds": {"groups": data.cluster} if cov_type == "cluster" else None,
    }
    ours = asm.smooth(formula, data, family=family, offset="shift").fit(**options)
    theirs = smf.glm(formula, data, family=family, offset=data["shift"]).fit(tol=1e-12, **options)
    for statistic in ("params", "bse", "pvalues"):
        assert_allclose(
            getattr(ours, statistic)[theirs.params.index],
            getattr(theirs, statistic),
            rtol=1e-4,
            atol=1e-7,
        )
    for statistic in ("deviance", "null_deviance", "scale", "df_resid"):
        assert getattr(ours, statistic) == pytest.approx(getattr(theirs, statistic), rel=1e-5)
    assert ours.aic == pytest.approx(theirs.aic, rel=1e-4)
    expected = theirs.get_prediction(data.head(), offset=data["shift"].head()).summary_frame()
    assert_allclose(ours.get_prediction(data.head()).summary_frame(), expected, rtol=1e-4)


def test_binomial_weights_count_trials():
    data = drawn("binomial", 200).assign(trials=lambda d: 5 + d.index % 7)
    data["y"] = np.random.default_rng(0).binomial(data.trials, 0.2 + 0.6 * data.x1) / data.trials
    ours = asm.smooth("y ~ x1", data, family="binomial", weights="trials").fit()
    theirs = smf.glm("y ~ x1", data, family=families.Binomial(), var_weights=data.trials).fit()
    assert_allclose(ours.bse, theirs.bse, rtol=1e-5)
    hits = (data.y * data.trials).round()
    assert ours.llf == pytest.approx(stats.binom.logpmf(hits, data.trials, theirs.mu).sum())


@pytest.mark.parametrize("name", ["binomial", "poisson", "gamma"])
@pytest.mark.parametrize(
    ("terms", "method"),
    [
        ("s(x1) + s(x2)", "smooth_backfit"),
        ("s(x1) + s(x2)", "two_step"),
        ("lla(x1, x2)", "smooth_backfit"),
    ],
)
def test_smooth_terms_recover_the_predictor(name, terms, method):
    data = drawn(name, 2000, interaction=2.0 * terms.startswith("lla"))
    result = asm.smooth(f"y ~ {terms}", data, family=FAMILIES[name], offset="shift").fit(
        method=method
    )
    error = result.predict(which="linear") - data["shift"] - data.truth
    assert result.converged and np.mean(error**2) < (0.05 if name == "binomial" else 0.015)
    assert_allclose(result.predict_terms().sum(axis=1), result.predict(which="linear"))


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(
    ("terms", "method"),
    [
        ("s(x1) + s(x2)", "smooth_backfit"),
        ("s(x1) + s(x2)", "two_step"),
        ("lla(x1, x2)", "smooth_backfit"),
    ],
)
def test_intervals_cover_the_mean_over_repeated_samples(name, terms, method):
    def covered(seed):
        data = drawn(name, 500, interaction=2.0 * terms.startswith("lla"), seed=seed)
        model = asm.smooth(f"y ~ {terms}", data, family=FAMILIES[name], offset="shift")
        return data.mu.between(*model.fit(method=method).get_prediction().conf_int().T).mean()

    assert 0.85 < np.mean([covered(seed) for seed in range(8)]) < 0.995


def test_the_default_gamma_link_stays_in_range():
    data = drawn("gamma", 400)
    result = asm.smooth(
        "y ~ s(x1) + s(x2)", data, family=families.Gamma(links.InversePower())
    ).fit()
    assert result.fittedvalues.min() > 0 and result.rsquared > 0.4


@pytest.mark.parametrize("terms", ["x1", "s(x1)", "lla(x1, x2)"])
def test_separation_is_reported(data, terms):
    with pytest.warns(asm.SeparationWarning):
        result = asm.smooth(f"I(x1 > 0.5) ~ {terms}", data, family="binomial").fit()
    assert not result.converged and "separation" in str(result.summary())


def test_a_stretch_of_zeros_is_not_separation():
    data = surface(400)
    data["y"] = np.random.default_rng(0).poisson(np.where(data.x1.between(0.3, 0.6), 0, 4))
    result = asm.smooth("y ~ s(x1)", data, family="poisson").fit()
    assert result.converged and result.predict({"x1": 0.45}).item() < 0.1


@pytest.mark.parametrize("method", ["smooth_backfit", "two_step"])
@pytest.mark.parametrize("tau", [0.1, 0.5, 0.8])
def test_additive_quantiles_follow_a_changing_spread(tau, method):
    data = surface(1500, interaction=0, noise=1)
    spread = 0.2 + 0.6 * data.x2
    data["y"] = data.truth + spread * (data.y - data.truth)
    result = asm.smooth("y ~ s(x1) + s(x2)", data, quantile=tau).fit(method=method)
    truth = data.truth + spread * special.ndtri(tau)
    assert np.mean((result.fittedvalues - truth) ** 2) < 0.012
    assert np.mean(result.resid < 0) == pytest.approx(tau, abs=0.025)
    band = result.get_prediction().summary_frame()
    assert truth.between(band.mean_ci_lower, band.mean_ci_upper).mean() > 0.75


def test_linear_quantiles_agree_with_statsmodels_despite_outliers():
    data = surface(1000)
    data["y"] = data.x1 + np.random.default_rng(0).standard_cauchy(1000)
    ours, theirs = (
        asm.smooth("y ~ x1", data, quantile=0.3).fit(),
        smf.quantreg("y ~ x1", data).fit(0.3),
    )
    assert ((ours.params - theirs.params).abs() < 0.4 * theirs.bse).all()
    assert_allclose(ours.bse, theirs.bse, rtol=0.25)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "binomial"}, "between 0 and 1"),
        ({"family": "poisson"}, "0 or more"),
        ({"family": "poison"}, "Did you mean 'poisson'"),
        ({"family": families.InverseGaussian()}, "to be positive"),
        ({"quantile": 50}, "between 0 and 1"),
        ({"quantile": 0.5, "family": "gamma"}, "not both"),
    ],
)
def test_bad_responses_are_refused(data, options, message):
    with pytest.raises(asm.SmoothError, match=message):
        asm.smooth("y ~ s(x1)", data, **options)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
def test_an_interval_that_crosses_the_pole_of_a_link_is_unbounded():
    air = asm.datasets.load("airquality")
    result = asm.smooth("Ozone ~ lla(Wind, Temp)", air, family=families.Gamma()).fit()
    wind, temp = np.meshgrid(np.linspace(3, 20, 12), np.linspace(58, 96, 12))
    found = quietly(result.get_prediction, {"Wind": wind.ravel(), "Temp": temp.ravel()})
    (lower, upper), valid = found.conf_int().T, found.predicted_mean > 0
    assert np.all((lower < found.predicted_mean) & (found.predicted_mean < upper))
    assert lower[valid].min() > 0 and np.isinf(upper).any()
    with pytest.warns(asm.ExtrapolationWarning) as caught:
        result.predict({"Wind": 1.7, "Temp": 130})
    assert "outside the range" in str(caught[-1].message)


def test_a_saturated_link_has_finite_errors():
    result = asm.smooth("y ~ s(x1) + z", drawn("binomial", 300), family="binomial").fit()
    new = {"x1": [0.5, 0.5], "z": [-1e5, 1e5]}
    assert np.isfinite(result.get_prediction(new).summary_frame()).all(axis=None)
    assert np.isfinite(result.get_margeff(new).margeff_se).all()


def test_a_link_that_is_undefined_on_the_response_is_refused():
    data = {"x": range(6), "y": [-4, -2, -1, 1, 2, 4]}
    with pytest.raises(asm.SmoothError, match="another link"):
        asm.smooth("y ~ x", data, family=families.Gaussian(links.InversePower())).fit()
