"""Answers on the scale that people report."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.genmod import families

import addsmooth as asm
from tests.cases import quietly, surface


def binary(n=600, seed=0):
    data = surface(n, seed, interaction=0).assign(old=lambda d: np.where(d.z > 0.35, "yes", "no"))
    data["risk"] = special.expit(2 * data.truth * (data.old == "yes") - 0.5)
    return data.assign(y=np.random.default_rng(seed + 9).binomial(1, data.risk))


@pytest.mark.parametrize("at", ["overall", "mean", "median"])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_marginal_effects_of_a_linear_model_equal_statsmodels(family, at):
    data, formula = binary(), "y ~ x1 + old + x2"
    ours = asm.smooth(formula, data, family=family).fit().get_margeff(at).summary_frame()
    model = (smf.logit if family == "binomial" else smf.poisson)(formula, data)
    # statsmodels takes no contrast at the median.
    theirs = model.fit(disp=0, tol=1e-12).get_margeff(at, dummy=at != "median").summary_frame()
    theirs = theirs.loc[["x1", "x2"]] if at == "median" else theirs
    assert_allclose(ours.loc[theirs.index], theirs, rtol=1e-4, atol=1e-7)


def test_a_factor_has_a_contrast_for_each_level_and_a_transform_both_slopes(data):
    result = asm.smooth("y ~ s(np.log(x1)) + s(x2, by=g) + g + I(z**2)", data).fit()
    found = result.get_margeff().summary_frame()["dy/dx"]
    assert set(found.index) == {"np.log(x1)", "x1", "x2", "z", "g[T.b]", "g[T.c]"}
    means = {level: quietly(result.predict, data.assign(g=level)).mean() for level in "ab"}
    assert found["g[T.b]"] == pytest.approx(means["b"] - means["a"])
    assert found["z"] == pytest.approx(2 * data.z.mean() * result.params["I(z ** 2)"], rel=1e-5)


def test_risks_and_their_differences_average_the_predictions():
    data = binary()
    result, at = (
        asm.smooth("y ~ s(x1, by=old) + old + s(x2)", data, family="binomial").fit(),
        [0.2, 0.6],
    )
    risks = {
        level: [result.predict(data.assign(x1=x, old=level)).mean() for x in at]
        for level in ("no", "yes")
    }
    curves = result.partial_effect("x1", at=at, which="mean")
    assert_allclose(curves.effect, risks["no"] + risks["yes"])
    assert curves[["lower", "upper"]].stack().between(0, 1).all()
    gap = result.difference("x1", "old", levels=("yes", "no"), at=at, which="mean")
    assert_allclose(gap.effect, np.subtract(risks["yes"], risks["no"]))
    draws = result.sample(
        pd.concat([data.assign(x1=0.2, old=level) for level in ("yes", "no")]), 3000
    ).to_numpy()
    assert (draws[:600] - draws[600:]).mean(axis=0).std() == pytest.approx(gap.se[0], rel=0.06)


def test_a_linear_difference_is_a_contrast_of_coefficients(data):
    result = asm.smooth("y ~ x1 * g", data).fit()
    gap, contrast = (
        result.difference("x1", "g", ("b", "a"), at=[0.5]).iloc[0],
        smf.ols("y ~ x1 * g", data).fit().t_test("g[T.b] + 0.5 * x1:g[T.b] = 0"),
    )
    assert_allclose(
        [gap.effect, gap.se, gap.lower, gap.upper],
        [contrast.effect[0], contrast.sd.item(), *contrast.conf_int()[0]],
    )
    with pytest.raises(asm.SmoothError, match="Name the two values"):
        result.difference("x1", "g")


def test_a_slope_includes_the_term_that_its_column_multiplies():
    data = surface(300).assign(y=lambda d: d.y + 3 * d.x1 * np.sin(6 * d.z))
    result, new = (
        asm.smooth("y ~ s(x1) + s(z, by=x1)", data).fit(),
        pd.DataFrame({"x1": 0.5, "z": [0.25, 0.8]}),
    )
    slopes = (result.predict(new.assign(x1=0.5 + 1e-6)) - result.predict(new)) / 1e-6
    assert_allclose(result.derivatives(new).x1, slopes, atol=1e-3)


def test_interactions_list_what_interacts_with_its_share():
    data = surface(1500, interaction=6)
    found = asm.smooth("y ~ lla(x1, x2, z, w)", data).fit().interactions()
    product = 6 * (data.x1 - 0.5) * (data.x2 - 0.5)
    assert list(found.index) == ["x1:x2"]
    assert found.share.iloc[0] == pytest.approx(product.var() / data.truth.var(), rel=0.1)


def test_concurvity_sees_a_curve_that_correlation_misses():
    data = surface(600).assign(
        z=lambda d: (d.x1 - 0.5) ** 2 + 0.01 * d.z, y=lambda d: d.y + 4 * (d.x1 - 0.5) ** 2
    )
    found = asm.smooth("y ~ s(x1) + z + s(x2)", data).fit().concurvity()
    assert (
        found.observed["z"] > 0.99
        and found.worst["s(x2)"] < 0.1
        and (found.worst >= found.observed).all()
    )


def test_draws_have_the_predictions_errors_and_repeat():
    result, new = (
        asm.smooth("y ~ ll(x1, x2)", surface(100)).fit(),
        {"x1": [0.3, None, 0.6], "x2": 0.5},
    )
    draws = result.sample(new, draws=4000)
    assert_allclose(draws.std(axis=1), result.get_prediction(new).se_mean, rtol=0.05)
    assert draws.equals(result.sample(new, draws=4000)) and not draws.equals(
        result.sample(new, 4000, seed=1)
    )


def test_each_level_has_its_own_range(data):
    result = asm.smooth("y ~ g + s(x1, by=g)", data[(data.g != "b") | (data.x1 < 0.3)]).fit()
    with pytest.warns(asm.ExtrapolationWarning):
        result.predict({"x1": [0.9], "g": ["b"]})
    assert result.partial_effect("x1").query("g == 'b'").x1.max() < 0.3


def test_a_forgotten_offset_is_an_error_and_a_number_will_do(data):
    result = asm.smooth("y ~ s(x1)", data, offset=data.z.to_numpy()).fit()
    with pytest.raises(asm.SmoothError, match="offset="):
        result.predict(data[:2])
    assert_allclose(result.predict(data[:2], offset=1), result.predict(data[:2], offset=[0, 0]) + 1)


@pytest.mark.parametrize("offset", ["formula", "column"])
def test_a_surface_keeps_the_offset(offset):
    data = surface(300).assign(logw=lambda d: np.log(50 * d.w))
    data["y"] = np.random.default_rng(0).poisson(np.exp(0.3 * data.truth + data.logw))
    extra, model = (" + offset(logw)", {}) if offset == "formula" else ("", {"offset": "logw"})
    result = asm.smooth(f"y ~ lla(x1, x2){extra}", data, family=families.Poisson(), **model).fit()
    grid = result.surface("x1", "x2")
    assert_allclose(grid["mean"], quietly(result.predict, grid.assign(logw=data.logw.median())))


@pytest.mark.parametrize(
    ("terms", "options"), [("lla(x1, x2, h=.3, penalty=1)", {}), ("lla(x1, x2)", {"classic": True})]
)
def test_no_usable_new_rows(terms, options):
    result = asm.smooth(f"y ~ {terms}", surface(60)).fit(**options)
    assert result.get_prediction({"x1": [np.nan], "x2": 0.5}).summary_frame().isna().all(axis=None)


def test_a_single_index_and_a_far_bandwidth():
    data = surface(80).assign(y=lambda d: 1 + 2 * d.x1 - d.x2)
    assert_allclose(asm.smooth("y ~ si(x1, x2)", data).fit().fittedvalues, data.y, atol=1e-6)
    tuning = (
        asm.smooth(
            "y ~ ll(x1, z)", surface(200).assign(y=lambda d: d.y - d.truth + np.sin(5 * d.x1))
        )
        .fit()
        .tuning
    )
    assert tuning.h.iloc[0] < 0.5 and tuning.h.iloc[1] == np.inf


def summary_pvalue(result, label):
    return float(
        next(
            line for line in str(result.summary()).splitlines() if line.startswith(label + " ")
        ).split()[-1]
    )


@pytest.mark.filterwarnings("ignore::addsmooth.DispersionWarning")
@pytest.mark.parametrize("kind", ["uneven", "overdispersed"])
def test_the_summarys_pvalues_hold_their_size(kind):
    def rejects(seed):
        data, rng = surface(200, seed, noise=1), np.random.default_rng(seed + 999)
        if kind == "uneven":
            data["y"] = np.sin(4 * data.x1) + np.exp(6 * np.abs(data.z - 0.5)) / 10 * (
                data.y - data.truth
            )
        else:
            data["y"] = rng.poisson(np.exp(3 + np.sin(4 * data.x1)) * rng.gamma(2, 0.5, 200))
        result = asm.smooth(
            "y ~ s(x1) + s(z)", data, family=None if kind == "uneven" else "poisson"
        ).fit()
        assert summary_pvalue(result, "s(x1)") < 0.01
        return summary_pvalue(result, "s(z)") < 0.05

    assert sum(map(rejects, range(60))) <= 7  # 3 are expected, and more than 7 one time in 100


def test_the_summary_sees_a_curve_in_a_rare_level():
    data = surface(20_000).assign(g=np.where(np.arange(20_000) < 100, "rare", "common"))
    data["y"] += (data.g == "rare") * 2 * np.sin(12 * data.x1) - data.truth
    result = asm.smooth("y ~ s(x1, by=g) + C(g)", data).fit()
    assert (
        summary_pvalue(result, "s(x1, by=g): rare")
        == 0
        < summary_pvalue(result, "s(x1, by=g): common")
    )


def test_the_summary_says_what_was_used_and_dropped(data):
    data = data.assign(x1=data.x1.mask(data.index < 3), unit=data.index // 4)
    result = asm.smooth("y ~ lla(x1, x2)", data, offset="z", weights="w").fit(
        cov_type="cluster", cov_kwds={"groups": "unit"}
    )
    text = str(result.summary())
    assert all(
        part in text
        for part in (
            "3 rows were dropped",
            "Offset: z",
            "Weights: w",
            "30 clusters",
            "REML",
            "interact",
        )
    )
    assert not any(part in text for part in ("smooth_backfit", "local_h", "penalty"))
