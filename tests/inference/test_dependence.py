"""Tests, errors and df beside groups, clusters and series."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import signal, special, stats

import addsmooth as asm
from tests.cases import surface

SLEEP = pd.read_csv(Path(__file__).parents[1] / "reference" / "sleepstudy.csv")
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}


def grouped(seed, groups=40, size=8):
    """`z` is constant within groups, and `level` holds their effects."""
    rng, g = np.random.default_rng(seed), np.arange(groups * size) // size
    data = pd.DataFrame({"g": g, "x": rng.random(len(g)), "z": rng.random(groups)[g]})
    data["level"] = rng.normal(size=groups)[g]
    return rng, data.assign(y=rng.normal(data.level))


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_a_null_curve_between_groups_has_uniform_p_values(family):
    def pvalue(seed):
        rng, data = grouped(seed)
        counts = rng.poisson(np.exp(1 + data.level)), rng.binomial(1, special.expit(2 * data.level))
        data["y"] = dict(zip(["poisson", "binomial"], counts, strict=True)).get(family, data.y)
        return asm.smooth("y ~ s(z) + re(g)", data, family=family).fit().test_significance("z")

    pvalues = np.array([pvalue(seed).pvalue for seed in range(20)])
    assert np.sum(pvalues < 0.05) <= 3 and 0.35 < pvalues.mean() < 0.7


def test_effects_between_groups_and_beside_slopes_are_found():
    rng, data = grouped(0)
    data["y"] += 4 * data.z + (3 + rng.normal(size=40)[data.g]) * data.x
    result = asm.smooth("y ~ s(x) + s(z) + re(g, x)", data).fit()
    assert max(result.test_significance(name).pvalue for name in "xz") < 0.001
    assert min(result.test_linearity(name).pvalue for name in "xz") > 0.05


def test_a_season_is_found_beside_a_trend_and_serial_errors():
    t, noise = np.arange(600), np.random.default_rng(0).normal(size=600)
    y = 6 * np.sin(2 * np.pi * t / 200) + signal.lfilter([1], [1, -0.7], noise)
    result = asm.smooth("y ~ s(t) + s(t % 200, period=200)", {"t": t, "y": y}, serial="t").fit()
    assert result.test_significance(1).pvalue < 0.001 < 0.05 < result.test_significance(0).pvalue


def test_balanced_groups_give_the_t_test_of_their_means():
    data = grouped(1, groups=8)[1].assign(t=lambda d: d.g % 2)
    result, means = asm.smooth("y ~ t + re(g)", data).fit(), data.groupby("g").y.mean()
    exact = stats.ttest_ind(means[1::2], means[::2])
    assert result.df_params["t"] == pytest.approx(6, rel=1e-4)
    assert_allclose(result.conf_int().loc["t"], exact.confidence_interval(), rtol=1e-4)
    others = result.f_test("t = 0").pvalue, result.test_significance("t").pvalue
    assert_allclose([result.pvalues["t"], *others], exact.pvalue, rtol=1e-4)


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("re(Subject)", [15.68, 96.43, 12.13]),
        ("re(Subject) + re(h)", [14.34, 90.96, 12.56]),
    ],
)
def test_unbalanced_groups_have_about_lmertests_df(terms, expected):
    """lmerTest 3.1 takes the observed information, and we take the expected."""
    k = np.arange(180)
    data = SLEEP[(k % 7 != 0) & (k < 150) & ~((k < 40) & (SLEEP.Days > 3))]
    number = pd.factorize(data.Subject, sort=True)[0] + 1
    data = data.assign(t=number % 2, h=(number + data.Days) % 5)
    result = asm.smooth(f"I(Reaction + 12 * h) ~ Days + t + {terms}", data).fit()
    assert_allclose(result.df_params, expected, rtol=0.06)


def test_random_slopes_have_lmertests_df():
    result = asm.smooth("Reaction ~ Days + re(Subject, Days)", SLEEP).fit()
    assert_allclose(result.df_params, 17, rtol=1e-3)
    assert result.pvalues["Days"] == pytest.approx(3.264e-6, rel=1e-2)


@pytest.mark.parametrize("curve", ["x", "s(x)"])
@pytest.mark.parametrize("treated", [1, 3])
def test_few_treated_clusters_are_seldom_significant(curve, treated):
    def pvalue(seed):
        data = grouped(seed, groups=25)[1].assign(t=lambda d: 1.0 * (d.g < treated))
        return asm.smooth(f"y ~ {curve} + t", data).fit(**CLUSTERED).pvalues["t"]

    pvalues = np.array([pvalue(seed) for seed in range(30)])
    assert np.sum(pvalues < 0.05) <= 4 and 0.35 < pvalues.mean() < 0.7


def test_two_clusters_cannot_show_the_error_of_their_difference():
    result = asm.smooth("y ~ s(x) + g", grouped(0, 2, 100)[1]).fit(**CLUSTERED)
    assert np.isnan(result.bse["g"]) and "-" in str(result.summary())


def test_many_balanced_clusters_keep_statsmodels_inference():
    data = grouped(0)[1]
    ours = asm.smooth("y ~ x + z", data).fit(**CLUSTERED)
    theirs = smf.ols("y ~ x + z", data).fit(cov_type="cluster", cov_kwds={"groups": data.g})
    assert_allclose([ours.bse, ours.pvalues], [theirs.bse, theirs.pvalues])


def test_hac_follows_a_smooth_time_in_any_order_of_rows():
    rng = np.random.default_rng(0)
    x, noise = signal.lfilter([1], [1, -0.7], rng.normal(size=(2, 200)))
    data = pd.DataFrame({"t": np.arange(200), "x": x, "y": x + noise})
    errors = [
        asm.smooth("y ~ x + s(t)", own).fit(cov_type="HAC").bse
        for own in (data, data.sample(frac=1, random_state=0))
    ]
    assert_allclose(*errors, rtol=1e-4)
    with pytest.raises(asm.SmoothError, match="'groups'"):
        asm.smooth("y ~ x", data.assign(t=data.t % 20)).fit(cov_type="HAC", cov_kwds={"time": "t"})


def test_intervals_allow_for_the_uncertainty_of_the_smoothness():
    """Their variance is the posterior's, plus that of the fit as its log penalties vary."""
    data = surface(60, interaction=0)
    result = asm.smooth("y ~ s(x1) + s(x2)", data, variance="constant").fit()
    state, fit = result.analysis.fit.outcome.state, result.analysis.fit
    covariance, step = 2 * np.linalg.inv(state.trial.derivatives[1]), 1e-4
    moved = [state.trial.reml.at(state.trial.theta + step * e) for e in np.eye(len(covariance))]
    changes = np.column_stack([own.solution.coefficients for own in moved]) - fit.coefficients
    slopes = fit.smoother.read(changes / step, fit.problem.sample.points)
    added = np.sum(slopes @ covariance * slopes, axis=1)
    given = result.scale * result.hat_matrix_diag
    assert added.mean() > 0.05 * given.mean()
    assert_allclose(result.get_prediction().var_pred_mean - given, added, rtol=0.02)
