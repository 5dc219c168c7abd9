"""Effects agree with `predict`, comparisons compare like with like, and warnings have no holes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import addsmooth as asm
from tests.cases import surface


@pytest.fixture
def data():
    rng, data = np.random.default_rng(0), surface(300)
    data["age"], data["t"] = rng.integers(50, 80, 300), 1 + 5 * data.z
    data["count"] = rng.poisson(data.t * np.exp(data.x1))
    return data.assign(treated=1 * (data.x2 > 0.7), sick=1 * (data.y > 1.2))


def fit(formula, data, **model):
    return asm.smooth(formula, data, **model).fit()


def margins(result, *at, **options):
    return result.get_margeff(*at, **options).summary_frame()["dy/dx"]


@pytest.mark.parametrize("step", ["I(age >= 65)", "I(age > 65)", "np.floor(age / 5)"])
def test_a_step_adds_nothing_to_a_slope(data, step):
    result = fit(f"y ~ age + {step}", data.assign(y=data.y + 3 * (data.age >= 65)))
    assert margins(result)["age"] == pytest.approx(result.params["age"], rel=1e-4)
    slopes = result.partial_effect("age", at=[50, 65, 66], derivative=True).effect
    assert_allclose(slopes, result.params["age"], rtol=1e-4)


def test_a_spline_has_slopes_at_the_ends_of_its_range(data):
    assert margins(fit("x1 ~ bs(age, df=4)", data.assign(x1=2.0 * data.age)))["age"] == (
        pytest.approx(2)
    )
    assert len(fit("y ~ cr(x1, df=4, constraints='center')", data).params) == 5


@pytest.mark.parametrize("spelling", ["formula", "argument"])
def test_effects_follow_a_column_into_the_offset(data, spelling):
    terms, model = (" + offset(z)", {}) if spelling == "formula" else ("", {"offset": "z"})
    result = fit(f"count ~ s(x1) + s(z){terms}", data, family="poisson", **model)
    means = [result.predict(data.assign(z=value)).mean() for value in (0.2, 0.8)]
    assert_allclose(result.partial_effect("z", at=[0.2, 0.8], which="mean").effect, means)
    slopes = (result.predict(data.assign(z=data.z + 1e-6)) - result.fittedvalues) / 1e-6
    assert_allclose(result.derivatives().z, slopes, rtol=1e-3)
    assert margins(result)["z"] == pytest.approx(slopes.mean(), rel=1e-4)
    middle = data[["x1", "z"]].median().to_frame().T
    assert_allclose(margins(result, "median"), result.derivatives(middle).iloc[0], rtol=1e-4)


def test_a_given_offset_replaces_either_spelling(data):
    data["logt"] = np.log(data.t)
    written = fit("count ~ s(x1) + offset(np.log(t))", data, family="poisson")
    given = fit("count ~ s(x1)", data, family="poisson", offset="logt")
    for new in (None, data[["x1"]]):
        assert_allclose(written.predict(new, offset=0), given.predict(new, offset=0))


def test_a_dummy_can_get_its_contrast(data):
    result = fit("sick ~ s(x1) + treated", data, family="binomial")
    gap = result.predict(data.assign(treated=1)) - result.predict(data.assign(treated=0))
    assert margins(result, dummy=True)["treated"] == pytest.approx(gap.mean())


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("s(x1)", "x1 + I(x1**2)"),
        ("s(x1) + z", "x1 + s(z)"),
        ("lla(x1, x2)", "s(x1) + s(x2) + z"),
        ("x1:x2", "s(x1) + s(x2)"),
        ("s(x1, by=g) + g", "s(x1) + g + z"),
        ("x1", "s(x1, period=1)"),
        ("s(x1) + re(age)", "s(x1) + s(age)"),
    ],
)
def test_anova_refuses_what_the_second_model_cannot_fit(data, first, second):
    with pytest.raises(asm.SmoothError, match="not nested"):
        asm.anova(fit(f"y ~ {first}", data), fit(f"y ~ {second}", data))


def test_fits_to_other_rows_are_not_compared_in_silence(data):
    data = data.sort_values("sick", ignore_index=True)
    data.loc[:4, "x1"] = data.loc[5:9, "x2"] = np.nan
    fits = [fit(f"sick ~ {name}", data, family="binomial") for name in ("x1", "x2")]
    with pytest.warns(asm.SmoothWarning, match="their rows"):
        asm.compare(*fits)
    with pytest.raises(asm.SmoothError, match="same response and rows"):
        asm.anova(*fits)


def test_compare_labels_what_differs_and_warns_of_unlike_likelihoods(data):
    models = [{"family": "poisson"}, {"family": "negativebinomial"}, {"family": "poisson"}, {}]
    fits = [fit("count ~ x1 + t", data, **model) for model in models]
    assert list(asm.compare(*fits[:3]).index.str.removeprefix("count ~ x1 + t ")) == [
        "[Poisson (log link)]",
        "[Negative binomial (log link)]",
        "[Poisson (log link)] (2)",
    ]
    with pytest.warns(asm.SmoothWarning, match="probabilities and the other densities"):
        asm.compare(*fits)


def test_an_outlier_does_not_widen_the_data(data):
    data.loc[0, "x1"] = 500
    result = fit("y ~ s(x1)", data)
    assert result.predict(data).notna().all()
    with pytest.warns(asm.ExtrapolationWarning):
        result.predict({"x1": [20.0]})
    with pytest.warns(asm.ExtrapolationWarning):
        result.partial_effect("x1", at=[20.0])


def test_values_outside_one_levels_data_warn(data):
    result = fit("y ~ s(x1, by=g) + g", data[(data.g != "b") | (data.x1 < 0.4)])
    with pytest.warns(asm.ExtrapolationWarning):
        result.difference("x1", "g", levels=("b", "a"), at=[0.9])
    with pytest.warns(asm.ExtrapolationWarning):
        result.partial_effect("x1", at=[0.9])


def test_an_unseen_part_of_a_cycle_warns(data):
    result = fit("y ~ s(x1, period=2)", data)
    assert result.predict({"x1": [4.5]})[0] == pytest.approx(result.predict({"x1": [0.5]})[0])
    with pytest.warns(asm.ExtrapolationWarning):
        result.predict({"x1": [1.5]})


def test_the_summary_names_the_success_and_takes_further_notes(data):
    data["state"] = pd.Series(np.where(data.sick, "ill", "well"))
    summary = fit("state ~ x1", data, family="binomial").summary()
    summary.add_extra_txt(["a <note>"])
    assert "'well'" in str(summary) and "a &lt;note&gt;" in summary.as_html()


def test_anova_takes_a_line_for_less_than_a_curve_but_not_the_reverse():
    data = surface(200)
    curve, line = (asm.smooth(f, data).fit() for f in ("y ~ s(x1)", "y ~ s(x1, h=np.inf) + z"))
    with pytest.raises(asm.SmoothError, match="s\\(x1\\)"):
        asm.anova(curve, line)
    assert asm.anova(line, asm.smooth("y ~ s(x1) + z", data).fit()).pvalue < 0.01


def test_anova_refuses_fits_whose_covariates_differ():
    data = surface(200)
    shuffled = data.assign(x1=data.x1.to_numpy()[::-1])
    with pytest.raises(asm.SmoothError, match="same response and rows"):
        asm.anova(asm.smooth("y ~ x1", data).fit(), asm.smooth("y ~ s(x1)", shuffled).fit())


def test_anova_beside_groups_is_the_coefficients_own_test():
    data = surface(200).assign(unit=np.arange(200) % 8)
    data = data.assign(level=data.unit % 2, y=data.y + 3 * (data.unit % 2))
    small, large = (asm.smooth(f"y ~ x1 + re(unit){f}", data).fit() for f in ("", " + level"))
    assert asm.anova(small, large).pvalue == pytest.approx(large.pvalues["level"], rel=1e-3)


def test_a_column_that_is_also_the_offset_has_its_whole_effect():
    data = surface(300).assign(y=lambda d: np.random.default_rng(0).poisson(np.exp(d.z + d.x1)))
    result = asm.smooth("y ~ s(z) + x1", data, family="poisson", offset="z").fit()
    ends = result.predict({"z": [0.2, 0.8], "x1": 0.5}, which="linear")
    effect = result.partial_effect("z", at=[0.8], reference=0.2).effect[0]
    assert effect == pytest.approx(ends[1] - ends[0])
