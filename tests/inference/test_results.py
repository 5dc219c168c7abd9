"""Statistics, predictions, effects and slopes."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.genmod import families
from statsmodels.iolib.summary2 import summary_col

import addsmooth as asm
from tests.cases import every_fit, quietly, surface

COV_TYPES = ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"]


def covariance(cov_type, data):
    groups = {"groups": np.arange(len(data)) // 4} if cov_type == "cluster" else None
    return {"cov_type": cov_type, "cov_kwds": groups}


@pytest.mark.parametrize("cov_type", COV_TYPES)
@pytest.mark.parametrize("formula", ["y ~ C(g) + x1 + z + x1:z", "y ~ 0 + x1 + z"])
def test_linear_terms_reproduce_wls(data, formula, cov_type):
    data["w"] /= data.w.mean()
    ours = asm.smooth(formula, data, weights="w").fit(**covariance(cov_type, data))
    theirs = smf.wls(formula, data, weights=data.w).fit(**covariance(cov_type, data))
    names = "params bse tvalues pvalues fittedvalues resid nobs scale df_model df_resid llf aic bic"
    for name in [*names.split(), "rsquared", "rsquared_adj"]:
        assert_allclose(
            getattr(ours, name), getattr(theirs, name), rtol=1e-7, atol=1e-12, err_msg=name
        )
    assert list(ours.params.index) == list(theirs.params.index)
    assert_allclose(ours.conf_int(0.1), theirs.conf_int(0.1), rtol=1e-7)
    assert_allclose(
        ours.get_prediction().summary_frame(), theirs.get_prediction().summary_frame(), rtol=1e-7
    )
    for hypotheses in ("x1 = 2 * z, z = 0.1", np.eye(len(ours.params))[1]):
        found, expected = ours.f_test(hypotheses), theirs.f_test(hypotheses)
        assert_allclose([found.fvalue, found.pvalue], [expected.fvalue, expected.pvalue], rtol=1e-6)
    assert_allclose(
        ours.wald_test_terms().table,
        theirs.wald_test_terms(scalar=True).table.astype(float),
        rtol=1e-6,
    )


@every_fit
def test_every_call_works_for_every_fit(case, data):
    result = case.fit(data, " + z + g", fit={"cov_type": "HC2"})
    assert result.edf.sum() == pytest.approx(result.hat_matrix_diag.sum())
    assert np.isfinite([result.aic, result.aicc, result.bic, result.gcv, *result.bse]).all()
    assert_allclose(result.predict(data), result.fittedvalues, atol=1e-9)
    terms = result.predict_terms()
    assert_allclose(terms.sum(axis=1), result.fittedvalues, atol=1e-9)
    assert_allclose(terms.drop(columns="Intercept").mean(), 0, atol=1e-9)
    bands = result.get_prediction(data.head()).summary_frame()
    assert (
        np.diff(bands[["obs_ci_lower", "mean_ci_lower", "mean", "mean_ci_upper", "obs_ci_upper"]])
        > 0
    ).all()
    slopes = result.derivatives()
    assert (
        np.corrcoef(slopes.x1, 4 * np.cos(4 * data.x1) + 2 * data.x2)[0, 1] > 0.6
        or "si" in case.terms
    )
    assert_allclose(result.get_margeff().margeff[:2], slopes.mean(), atol=1e-8)
    assert np.isfinite(result.partial_effect("x2", at=[0.2, 0.5], derivative=True)).all(axis=None)
    assert "x1" in result.tuning.index.get_level_values("covariate")


def test_a_partial_effect_averages_predictions(data):
    result, at = asm.smooth("y ~ lla(x1, x2) + z", data).fit(), [0.2, 0.5, 0.9]
    averages = np.array([quietly(result.predict, data.assign(x1=value)).mean() for value in at])
    contrast = result.partial_effect("x1", at=at, reference=0.5)
    assert_allclose(contrast.effect, averages - averages[1], atol=1e-9)
    assert contrast.se[1] == 0 < contrast.se[0]
    assert result.partial_effect("x1", at=data.x1).effect.mean() == pytest.approx(0, abs=1e-5)


def test_effects_are_found_by_covariate_label_or_position(data):
    result = asm.smooth("y ~ s(np.log(x1), h=1) + s(x2) + C(g) + z", data).fit()
    expected = result.partial_effect("np.log(x1)")
    for name in ("s(np.log(x1), h=1)", "s(np.log(x1))", 0):
        pd.testing.assert_frame_equal(result.partial_effect(name), expected)
    assert_allclose(
        result.partial_effect("x2", at=data.x2).effect, result.predict_terms()["s(x2)"], atol=1e-10
    )
    levels = result.partial_effect("g", reference="a")
    assert_allclose(levels[["effect", "se"]][1:], np.column_stack([result.params, result.bse])[1:3])
    assert_allclose(result.partial_effect("z", derivative=True).se, result.bse.z)
    with pytest.raises(asm.SmoothError, match="Did you mean 'x2'"):
        result.partial_effect("x22")


def test_simultaneous_bands_lie_between_pointwise_and_bonferroni(data):
    band = asm.smooth("y ~ s(x1) + s(x2)", data).fit().partial_effect("x1", simultaneous=True)
    assert 2.3 < ((band.upper - band.effect) / band.se).mean() < 3.5


def test_derivatives_are_the_slopes_of_predict():
    data = surface(400).assign(y=lambda d: np.exp(d.y))
    formula = "y ~ lla(x1, x2) + s(np.log(z)) + s(x1, by=g) + x2:w"
    result, new = (
        asm.smooth(formula, data, family=families.Gamma(families.links.Log())).fit(),
        data.head(10),
    )
    slopes = result.derivatives(new)
    for name, factor in (("x1", 1), ("x2", 1), ("z", new.z)):
        above, below = (
            quietly(result.predict, new.assign(**{name: new[name] + d})) for d in (1e-6, -1e-6)
        )
        assert_allclose(
            slopes.filter(like=name).squeeze(),
            factor * (above - below) / 2e-6,
            rtol=2e-3,
            atol=1e-3,
        )


def test_slopes_are_not_a_sawtooth():
    result = asm.smooth("y ~ lla(x1, x2)", surface(1000)).fit()
    slope = result.derivatives({"x1": np.linspace(0.02, 0.98, 500), "x2": 0.5}).x1
    assert np.abs(np.diff(slope)).sum() < 1.3 * (8 + 4 * (np.cos(3.92) + 1))


def test_marginal_effects_of_lines_match_logit(data):
    data["y"] = (data.y > 1.3).astype(int)
    ours = asm.smooth("y ~ s(x1, h=np.inf) + s(x2, h=np.inf)", data, family="binomial").fit()
    theirs = smf.logit("y ~ x1 + x2", data).fit(disp=0)
    for at in ("overall", "mean", "median"):
        assert_allclose(
            ours.get_margeff(at).summary_frame(),
            theirs.get_margeff(at).summary_frame(),
            rtol=1e-4,
            atol=1e-8,
        )


def test_local_additivity_finds_the_corner():
    data = surface(1500, interaction=0)
    bump = 3 * np.exp(-30 * ((data.x1 - 0.85) ** 2 + (data.x2 - 0.85) ** 2))
    table = asm.smooth("y ~ lla(x1, x2)", data.assign(y=data.y + bump)).fit().local_additivity()
    assert np.corrcoef(table.nonadditive, bump)[0, 1] > 0.95
    assert table.nonadditive[bump < 0.01].abs().mean() < 0.06
    assert table.eta[bump > 1].mean() < table.eta[bump < 0.01].mean() <= 2
    additive = asm.smooth("y ~ s(x1) + s(x2)", data).fit().local_additivity()
    assert (additive == [2, 1, 0]).all(axis=None)


def test_robust_errors_follow_the_noise():
    data = surface(3000, noise=1)
    data["y"] = data.truth + (0.05 + data.x1) * (data.y - data.truth)
    ends = pd.DataFrame({"x1": [0.1, 0.9], "x2": 0.5})
    plain, robust = (
        asm.smooth("y ~ lla(x1, x2)", data, variance="constant").fit(cov_type=c)
        for c in ("nonrobust", "HC1")
    )
    for errors in (
        lambda r: r.get_prediction(ends).se_mean,
        lambda r: r.partial_effect("x1", at=ends.x1).se,
    ):
        low, high = errors(robust) / errors(plain)
        assert low < 0.85 and high > 1.2


def test_merged_noise_columns_keep_the_variances():
    result = asm.smooth("y ~ s(x1, h=0.01) + s(x2, h=0.01)", surface(1500)).fit(
        cov_type="HC0", classic=True
    )
    hat = result.analysis.fit.smoother.apply(np.eye(1500))
    assert 0 < np.std(result.get_prediction().se_mean / np.sqrt(hat**2 @ result.resid**2)) < 0.03


def test_results_are_immutable(data):
    result = asm.smooth("y ~ s(x1) + z", data).fit()
    before = result.params.copy(), result.fittedvalues.copy(), result.hat_matrix_diag.copy()
    for table in (result.params, result.fittedvalues, result.hat_matrix_diag, result.predict()):
        table[:] = 0
    for old, new in zip(
        before, (result.params, result.fittedvalues, result.hat_matrix_diag), strict=True
    ):
        assert_allclose(old, new)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.cov_type = "HC0"


def test_compare_and_summary_col(data):
    fits = [asm.smooth(f"y ~ {terms} + z", data).fit() for terms in ("x1 + x2", "lla(x1, x2)")]
    table = asm.compare(*fits)
    assert (
        list(table.aic) == [fit.aic for fit in fits] and table.aic.idxmin() == "y ~ lla(x1, x2) + z"
    )
    assert f"{fits[1].params.z:.4f}" in str(summary_col([smf.ols("y ~ z", data).fit(), fits[1]]))
    with pytest.warns(asm.SmoothWarning, match="not comparable"):
        asm.compare(fits[0], asm.smooth("y ~ z", data.head(50)).fit())


def test_new_weights_are_on_the_scale_of_the_fits(data):
    data["w"] *= 100
    ours = asm.smooth("y ~ x1", data, weights="w").fit()
    theirs = smf.wls("y ~ x1", data, weights=data.w).fit().get_prediction(data, weights=data.w)
    for options in ({}, {"weights": "w"}, {"weights": data.w}):
        found = ours.get_prediction(data, **options)
        assert_allclose(found.summary_frame(), theirs.summary_frame())


def test_a_sampled_background_averages_like_all_rows():
    data = surface(4000, interaction=6, noise=0.05)
    result, at = asm.smooth("y ~ lla(x1, x2)", data).fit(), [0.1, 0.9]
    exact = np.diff([result.predict(data.assign(x1=value)).mean() for value in at])[0]
    contrast = result.partial_effect("x1", at=[0.9], reference=0.1).iloc[0]
    assert abs(contrast.effect - exact) < 0.5 * contrast.se


def test_intervals_allow_for_an_interaction_too_weak_to_select():
    def covered(terms, seed):
        data = asm.datasets.EXAMPLES["example3"].sample(seed=seed)
        interval = asm.smooth(f"y ~ {terms}", data).fit().get_prediction().conf_int()
        return data.truth.between(*interval.T).mean()

    joint, additive = (
        np.mean([covered(terms, seed) for seed in range(20)])
        for terms in ("lla(x1, x2)", "s(x1) + s(x2)")
    )
    assert joint > 0.92 and joint > additive + 0.02
