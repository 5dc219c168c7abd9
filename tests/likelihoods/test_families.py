"""Families with a parameter of their own, against statsmodels, and the reweighting loop."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.genmod import families
from statsmodels.othermod.betareg import BetaModel

import addsmooth as asm
from addsmooth.likelihoods.positive import Gamma
from addsmooth.search.mode import take_step
from addsmooth.search.tune import tune
from tests.cases import surface

LINEAR = "y ~ x1 + x2 + g"


def drawn(family, n=800, seed=0):
    data, rng = surface(n, seed, interaction=0), np.random.default_rng(seed + 50)
    mean, share = np.exp(data.truth), special.expit(data.truth - 0.5)
    draws = {
        "negativebinomial": lambda: rng.poisson(mean * rng.gamma(2, 0.5, n)),
        "quasipoisson": lambda: 3 * rng.poisson(mean / 3),
        "tweedie": lambda: rng.gamma(rng.poisson(np.sqrt(mean)) + 1e-300, np.sqrt(mean)).round(9),
        "gamma": lambda: rng.gamma(2, mean / 2),
        "inversegaussian": lambda: rng.wald(mean, 8),
        "beta": lambda: rng.beta(12 * share, 12 * (1 - share)),
        "quasibinomial": lambda: rng.beta(12 * share, 12 * (1 - share)).round(1),
        "t": lambda: data.truth + 0.3 * rng.standard_t(3, n),
    }
    return data.assign(
        y=draws[family](),
        mean=data.truth
        if family == "t"
        else share
        if family in ("beta", "quasibinomial")
        else mean,
    )


def test_negative_binomial_equals_statsmodels():
    data = drawn("negativebinomial")
    ours = asm.smooth(LINEAR, data, family="negativebinomial").fit()
    theirs = smf.negativebinomial(LINEAR, data).fit(method="newton", disp=0)
    assert_allclose(ours.params, theirs.params[ours.params.index], atol=1e-5)
    expected = smf.glm(
        LINEAR, data, family=families.NegativeBinomial(alpha=theirs.params["alpha"])
    ).fit()
    assert_allclose(ours.bse, expected.bse[ours.params.index], rtol=1e-3)
    assert ours.family_params["alpha"] == pytest.approx(theirs.params["alpha"], rel=1e-3)
    assert_allclose([ours.llf, ours.aic], [theirs.llf, theirs.aic], rtol=1e-7)


def test_beta_equals_statsmodels():
    data = drawn("beta")
    ours, theirs = (
        asm.smooth(LINEAR, data, family="beta").fit(),
        BetaModel.from_formula(LINEAR, data).fit(disp=0),
    )
    assert_allclose(ours.params, theirs.params[ours.params.index], atol=1e-4)
    information = -theirs.model.hessian(theirs.params, observed=False)[:-1, :-1]
    expected = theirs.bse[:-1] * 0 + np.sqrt(np.diag(np.linalg.inv(information)))
    assert_allclose(ours.bse, expected[ours.params.index], rtol=1e-3)
    assert ours.family_params["precision"] == pytest.approx(
        np.exp(theirs.params["precision"]), rel=1e-3
    )
    assert_allclose([ours.llf, ours.aic], [theirs.llf, theirs.aic], rtol=1e-6)


def test_student_t_maximises_scipys_likelihood():
    data = drawn("t")
    ours = asm.smooth("y ~ x1", data, family="t").fit()
    best = optimize.minimize(
        lambda p: -stats.t.logpdf(data.y, np.exp(p[2]), p[0] + p[1] * data.x1, np.exp(p[3])).sum(),
        [0, 0, 1, 0],
    )
    assert_allclose([*ours.params, *np.log(list(ours.family_params.values()))], best.x, atol=2e-3)
    assert ours.llf == pytest.approx(-best.fun, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("negativebinomial", families.NegativeBinomial(alpha=0.7)),
        ("tweedie", families.Tweedie(var_power=1.4)),
        ("inversegaussian", families.InverseGaussian(families.links.Log())),
        ("gamma", families.Gamma(families.links.Sqrt(), check_link=False)),
    ],
)
@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
def test_an_instance_keeps_its_parameters_and_equals_glm(name, family):
    data = drawn(name)
    ours, theirs = (
        asm.smooth("y ~ 0 + x1 + w", data, family=family).fit(),
        smf.glm("y ~ 0 + x1 + w", data, family=family).fit(tol=1e-13),
    )
    for statistic in (
        "params",
        "bse",
        "resid_pearson",
        "deviance",
        "scale",
        "llf",
        "aic",
        "df_model",
    ):
        assert_allclose(
            getattr(ours, statistic),
            getattr(theirs, statistic),
            rtol=1e-5,
            atol=1e-6,
            err_msg=statistic,
        )


def test_the_tweedie_power_maximises_statsmodels_likelihood():
    data = drawn("tweedie")
    ours = asm.smooth(LINEAR, data, family="tweedie").fit()

    def loss(p):
        return -families.Tweedie(var_power=p[0]).loglike(
            data.y.to_numpy(), ours.fittedvalues.to_numpy(), scale=p[1]
        )

    best = optimize.minimize(loss, [1.5, 2], method="Nelder-Mead")
    assert ours.family_params["var_power"] == pytest.approx(best.x[0], abs=1e-3)
    assert ours.llf == pytest.approx(-best.fun, abs=1e-3)
    rescaled = asm.smooth(LINEAR, data.assign(y=1e4 * data.y), family="tweedie").fit()
    assert rescaled.family_params["var_power"] == pytest.approx(best.x[0], abs=1e-3)


def test_quasi_poisson_scales_the_errors_and_has_no_likelihood():
    data = drawn("quasipoisson")
    ours, theirs = (
        asm.smooth(LINEAR, data, family="quasipoisson").fit(),
        smf.glm(LINEAR, data, family=families.Poisson()).fit(scale="X2"),
    )
    assert_allclose(ours.bse, theirs.bse[ours.params.index], rtol=1e-5)
    assert np.isnan(ours.aic) and "nan" not in str(ours.summary())


@pytest.mark.parametrize(
    "family",
    [
        "negativebinomial",
        "quasipoisson",
        "tweedie",
        "gamma",
        "inversegaussian",
        "beta",
        "quasibinomial",
        "t",
    ],
)
def test_curves_are_covered_and_residuals_are_standard(family):
    samples = [drawn(family, 500, seed) for seed in range(8)]
    fits = [asm.smooth("y ~ s(x1) + s(x2)", data, family=family).fit() for data in samples]
    covered = [
        d["mean"].between(*fit.get_prediction().conf_int().T).mean()
        for d, fit in zip(samples, fits, strict=True)
    ]
    assert all(fit.converged for fit in fits) and 0.9 < np.mean(covered) < 0.995
    residuals = np.concatenate([fit.diagnostics().residual for fit in fits])
    assert abs(residuals.mean()) < 0.06 and abs(residuals.std() - 1) < 0.06


@pytest.mark.parametrize(
    ("family", "y", "message"),
    [
        ("beta", [0, 0.5], "Beta family needs y to be strictly between"),
        ("inversegaussian", [0, 1], "Inverse Gaussian family needs y to be positive"),
        ("tweedie", [-1, 1], "Tweedie family needs y to be 0 or more"),
        ("negativebinomial", [-1, 1], "0 or more"),
        ("nb", [0, 1], "'negativebinomial' here"),
        ("zipoisson2", [0, 1], "Choose from"),
    ],
)
def test_a_response_out_of_range_is_refused_by_name(data, family, y, message):
    with pytest.raises(asm.SmoothError, match=message):
        asm.smooth("y ~ s(x1)", data.assign(y=y * 60), family=family)


def test_overdispersion_warns_and_names_the_family():
    with pytest.warns(asm.DispersionWarning, match="negativebinomial"):
        result = asm.smooth("y ~ s(x1)", drawn("negativebinomial"), family="poisson").fit()
    assert "Dispersion" in str(result.summary())


def test_no_accepted_step_raises_the_penalised_deviance():
    x = (rng := np.random.default_rng(0)).random(10_000)
    y = rng.binomial(1, 0.01 + 0.7 * np.exp(-0.5 * ((x - 0.5) / 0.005) ** 2))
    result = asm.smooth("y ~ s(x)", {"x": x, "y": y}, family="binomial").fit()
    assert result.converged and result.rsquared > 0.2
    # From a constant, with the final columns, the full step overshoots the peak.
    state, lengths = result.analysis.fit.outcome.state, []
    state = replace(state, predictor=state.predictor_with(0 * state.predictor.coefficients))
    for _ in range(8):
        state = tune(state.relinearised())
        batch, columns, step = state.rows.local, state.solution.columns, take_step(state)
        before, after = (
            state.working.likelihood.losses(batch.y, fit(batch.points)).sum()
            + columns.roughness(fit.coefficients)
            for fit in (step.start, step.reached)
        )
        assert after <= before * (1 + 1e-10)
        state, lengths = replace(state, predictor=step.reached), [*lengths, step.length]
    assert min(lengths) < 1


def test_a_loop_that_does_not_settle_says_so():
    class Timid(Gamma):
        def scoring(self, y, mean):
            score, information = super().scoring(y, mean)
            return score, 1e5 * information

    with pytest.warns(asm.ConvergenceWarning):
        assert not asm.smooth(LINEAR, drawn("gamma"), family=Timid()).fit().converged


def test_counts_with_empty_tails_converge():
    x = np.linspace(-6, 6, 200)
    counts = np.random.default_rng(0).poisson(5e4 * np.exp(-(x**2) / 0.5))
    assert asm.smooth("c ~ s(x)", {"x": x, "c": counts}, family="poisson").fit().converged


def test_a_saturated_table_is_reproduced():
    table = {"a": list("xxyy"), "b": list("uvuv"), "c": [10, 20, 30, 25]}
    assert_allclose(asm.smooth("c ~ a * b", table, family="poisson").fit().fittedvalues, table["c"])


def test_a_quantile_inside_a_mass_at_zero_is_zero():
    x = (rng := np.random.default_rng(0)).random(300)
    y = np.where(rng.random(300) < 0.7, 0, rng.gamma(2, 500, 300))
    assert (
        asm.smooth("y ~ s(x)", {"x": x, "y": y}, quantile=0.25).fit().fittedvalues.abs().max()
        < 1e-3
    )


def test_a_surface_has_quantiles_too():
    data = surface(1500, noise=0.5)
    result = asm.smooth("y ~ lla(x1, x2)", data, quantile=0.8).fit()
    assert np.mean((result.fittedvalues - data.truth - 0.5 * special.ndtri(0.8)) ** 2) < 0.008
    with pytest.raises(asm.SmoothError, match="Only 1.5 of the 1500 rows"):
        asm.smooth("y ~ s(x1)", data, quantile=0.999)
