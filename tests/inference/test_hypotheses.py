"""Hypothesis tests. Their size and power are measured at length in benchmarks/inference.py."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm

import addsmooth as asm
from tests.cases import surface


@pytest.fixture(scope="module")
def result():
    data = surface(400).assign(y=lambda d: d.y + d.z)
    return asm.smooth("y ~ lla(x1, x2, z) + s(w) + g", data).fit()


def test_additivity_names_the_pair(result):
    assert result.test_additivity().pvalue < 1e-4 > result.test_additivity("x2", "x1").pvalue
    assert min(result.test_additivity(*pair).pvalue for pair in (("x1", "z"), ("x2", "w"))) > 0.05
    text = " ".join(str(result.summary()).split())
    assert "x1 and x2 interact (p < 0.001)" in text and "z interact" not in text


def test_linearity_and_significance(result):
    assert result.test_linearity("x1").pvalue < 1e-4 and result.test_linearity("z").pvalue > 0.05
    assert (
        result.test_significance("z").pvalue < 1e-4 and result.test_significance("w").pvalue > 0.05
    )
    assert result.test_significance("g").pvalue == result.wald_test_terms().table.pvalue["g"]
    assert "H0: z has no effect" in repr(result.test_significance("z"))


def test_a_seed_changes_only_the_draws(result):
    first, again, other = (
        result.test_additivity("x1", "z", seed=seed).pvalue for seed in (0, 0, 1)
    )
    assert first == again != other and other == pytest.approx(first, abs=0.05)


def test_a_correlated_bystander_is_not_blamed():
    data = surface(600, interaction=4)
    data["z"] = 0.8 * data.x2 + 0.2 * data.z
    result = asm.smooth("y ~ lla(x1, x2, z)", data).fit()
    assert (
        result.test_additivity("x1", "x2").pvalue < 0.01 < result.test_additivity("x1", "z").pvalue
    )


def test_a_pure_three_way_interaction_is_found():
    data = surface(500, interaction=0)
    data["y"] += 8 * (data.x1 - 0.5) * (data.x2 - 0.5) * (data.z - 0.5)
    assert asm.smooth("y ~ lla(x1, x2, z)", data).fit().test_additivity().pvalue < 0.001


def test_p_values_are_about_uniform_under_heteroskedastic_noise():
    def pvalue(seed):
        data = surface(150, seed, interaction=0)
        data["y"] = data.truth + 3 * data.x1 * (data.y - data.truth)
        return asm.smooth("y ~ s(x1) + s(x2)", data).fit().test_additivity().pvalue

    pvalues = np.array([pvalue(seed) for seed in range(100)])
    assert np.mean(pvalues < 0.05) <= 0.1 and 0.4 < pvalues.mean() < 0.6


def test_anova_of_a_quadratic_against_a_smooth():
    data = surface(500, interaction=0, noise=0.15)
    larger = asm.smooth("y ~ s(x1) + s(x2)", data).fit()
    true, false = (
        asm.smooth(f"y ~ s({a}) + {b} + I({b}**2)", data).fit()
        for a, b in (("x1", "x2"), ("x2", "x1"))
    )
    assert asm.anova(false, larger).pvalue < 0.001 and asm.anova(true, larger).pvalue > 0.05


def test_anova_of_additive_against_interacting_and_of_two_lines(data):
    additive, joint = (asm.smooth(f"y ~ {t}", data).fit() for t in ("s(x1) + s(x2)", "lla(x1, x2)"))
    assert asm.anova(additive, joint).pvalue < 0.01
    formulas = "y ~ x1", "y ~ x1 + g"
    expected = anova_lm(*(smf.ols(formula, data).fit() for formula in formulas)).iloc[1]
    found = asm.anova(*(asm.smooth(formula, data).fit() for formula in formulas))
    assert (found.statistic, found.pvalue) == pytest.approx((expected.F, expected["Pr(>F)"]))
    with pytest.raises(asm.SmoothError, match="smaller"):
        asm.anova(joint, additive)


@pytest.mark.parametrize("model", [{"family": "poisson"}, {"quantile": 0.5}])
def test_tests_work_through_reweighting(model):
    data = surface(600, interaction=0)
    data["y"] = np.random.default_rng(0).poisson(20 * np.exp(np.sin(4 * data.x1)))
    result = asm.smooth("y ~ s(x1) + s(x2)", data, **model).fit()
    assert (
        result.test_linearity("x1").pvalue < 0.001 and result.test_significance("x2").pvalue > 0.01
    )


def test_the_wage_equation_agrees_with_mgcv():
    men = asm.datasets.load("cps1988").query(
        "ethnicity == 'cauc' and education <= 14 and parttime == 'no' and smsa == "
        "'yes' and region == 'midwest'"
    )
    result = asm.smooth(
        "np.log(wage) ~ s(experience) + s(education)", men, variance="constant"
    ).fit()
    assert result.nobs == 2720 and result.rsquared_adj == pytest.approx(0.321, abs=0.003)
    contrast = result.partial_effect("education", at=[14], reference=12).iloc[0]
    # We smooth education less than mgcv (0.165), and more than a dummy for each year does (0.140).
    assert 0.140 < contrast.effect < 0.165 and contrast.se == pytest.approx(0.022, abs=0.005)
    assert (
        result.test_linearity("experience").pvalue
        < 1e-6
        < 0.05
        < result.test_linearity("education").pvalue
    )


def test_anova_thins_both_models_to_the_same_rows():
    data = surface(1500, interaction=0).assign(y=lambda d: d.y.round())
    smaller, larger = (
        asm.smooth(f"y ~ s(x1) + s(x2){z}", data).fit(budget=asm.Budget(test_rows=600))
        for z in ("", " + s(z)")
    )
    assert asm.anova(smaller, larger).pvalue > 0.05


def test_anova_refuses_models_that_are_not_nested(data):
    line = asm.smooth("y ~ x1", data).fit()
    with pytest.raises(asm.SmoothError, match="not nested"):
        asm.anova(line, asm.smooth("y ~ np.exp(x1) + z", data).fit())
    with pytest.raises(asm.SmoothError, match="same family, weights"):
        asm.anova(line, asm.smooth("y ~ x1 + z", data, weights="w").fit())


def test_a_covariate_may_also_have_curves_by_a_factor():
    result = asm.smooth("y ~ lla(x1, x2) + s(x1, by=g) + g", surface(300)).fit()
    assert "x1 and x2 interact" in " ".join(str(result.summary()).split())


def test_ties_at_the_quantile_are_not_a_finding():
    def pvalue(seed):
        data = surface(400, seed).assign(y=np.random.default_rng(seed).poisson(0.3, 400))
        return asm.smooth("y ~ s(x1)", data, quantile=0.5).fit().test_linearity("x1").pvalue

    assert sum(pvalue(seed) < 0.05 for seed in range(20)) <= 3
