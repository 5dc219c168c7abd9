"""Cycles, caps on the df, several surfaces, and factors inside them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import addsmooth as asm
from tests.cases import rmse, surface


def with_truth(data, truth):
    return data.assign(y=data.y - data.truth + truth, truth=truth)


def test_a_cyclic_curve_closes_and_repeats():
    data = surface(400).assign(day=lambda d: 1000 * d.x1)
    data = with_truth(data, np.exp(np.cos(2 * np.pi * data.day / 365.25)))
    result = asm.smooth("y ~ s(day, period=365.25)", data).fit()
    ends = {"day": [0, 365.25, -3652.5]}
    assert np.ptp(result.predict(ends)) < 1e-9 and np.ptp(result.derivatives(ends).day) < 1e-6
    harmonics = np.exp(2j * np.pi * np.outer(data.day / 365.25, range(4)))
    told = np.c_[harmonics.real, harmonics.imag]  # least squares, told how many harmonics matter
    assert rmse(result.fittedvalues, data.truth) < 1.2 * rmse(
        told @ np.linalg.lstsq(told, data.y)[0], data.truth
    )


def test_a_surface_can_be_cyclic_in_one_covariate():
    data = surface(800)
    data = with_truth(data, 2 * data.x2 * np.sin(2 * np.pi * data.x1))
    result = asm.smooth("y ~ lla(x1, x2, period=[1, None])", data).fit()
    assert np.ptp(result.predict({"x1": [0, 1], "x2": 0.7})) < 1e-9
    assert rmse(result.fittedvalues, data.truth) < 0.05


@pytest.mark.parametrize("family", [None, "poisson"])
@pytest.mark.parametrize("most", [1, 3.5, 60])
def test_max_df_caps_a_curve_and_leaves_a_smoother_one_alone(most, family):
    data = surface(800)
    data["y"] = np.random.default_rng(0).poisson(np.exp(2 + np.sin(15 * data.x1)))
    edf = (
        asm.smooth(f"y ~ s(x1, max_df={most}) + s(x2)", data, family=family)
        .fit(cov_type="HC0")
        .edf.iloc[1]
    )
    assert (
        edf == pytest.approx(most, abs=0.01) and edf <= most + 1e-6 if most < 60 else 8 < edf < 25
    )


def test_two_surfaces_keep_their_interactions_apart():
    data = surface(1000)
    data = with_truth(data, 4 * data.x1 * data.x2 + np.sin(4 * data.z) + data.w**2)
    result = asm.smooth("y ~ lla(x1, x2) + lla(z, w)", data).fit()
    assert (
        list(result.interactions().index) == ["x1:x2"]
        and rmse(result.fittedvalues, data.truth) < 0.05
    )
    assert result.local_additivity(term="lla(x1, x2)").eta.max() < 2
    with pytest.raises(asm.SmoothError, match="Name the term"):
        result.local_additivity()


def test_surfaces_may_share_a_covariate():
    data = surface(800)
    data = with_truth(data, 3 * data.x1 * (data.x2 - data.z))
    assert (
        rmse(asm.smooth("y ~ lla(x1, x2) + lla(x1, z)", data).fit().fittedvalues, data.truth) < 0.05
    )


@pytest.mark.parametrize("by", ["g", "w"])
def test_a_surface_by_a_factor_or_a_number(by):
    data = surface(1500)
    data = with_truth(data, 4 * data.x1 * data.x2 * (data.g == "b" if by == "g" else data.w))
    result = asm.smooth(f"y ~ lla(x1, x2, by={by})", data).fit()
    assert rmse(result.fittedvalues, data.truth) < 0.05


def test_a_factor_inside_shows_whether_and_where_levels_differ():
    data = surface(1500, interaction=0)
    bump = 1.5 * (data.g == "b") * np.exp(-150 * (data.x1 - 0.7) ** 2)
    same, differs = (
        asm.smooth("y ~ lla(x1, x2, g)", d).fit() for d in (data, data.assign(y=data.y + bump))
    )
    assert same.interactions().empty and list(differs.interactions().index) == ["x1:g"]
    gap = differs.difference("x1", "g", levels=("b", "a"), at=[0.2, 0.7])
    assert_allclose(gap.effect, [0, 1.5], atol=0.2)


def test_the_order_of_levels_matters_far_less_than_the_noise():
    data = surface(400).assign(y=lambda d: d.y + (d.g == "a") * d.x1)
    first, second = (
        asm.smooth("y ~ lla(x1, x2, g)", d).fit() for d in (data, data.replace({"g": {"a": "z"}}))
    )
    assert (
        abs(first.fittedvalues - second.fittedvalues) < 0.25 * first.get_prediction().se_mean
    ).all()


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("s(x1, period=0)", "must be positive"),
        ("s(x1, max_df=0.5)", "at least 1"),
        ("s(x1, period=1, h=0.2)", "gives widths"),
        ("lla(x1, g, period=1)", "has no period"),
        ("lla(x1, g, h=0.3)", "needs the default fit"),
        ("ladd(x1, x2, window=0.4) + ladd(z, w, window=0.4)", "Only one term"),
    ],
)
def test_options_that_do_not_go_together_are_refused(data, terms, message):
    with pytest.raises(asm.SmoothError, match=message):
        asm.smooth(f"y ~ {terms}", data).fit()


def test_a_cycle_over_many_turns_is_tested_and_shown_as_one():
    data = surface(400).assign(t=lambda d: 3000 * d.x1)
    result = asm.smooth(
        "y ~ s(t) + s(t, period=1)", with_truth(data, np.sin(2 * np.pi * data.t))
    ).fit()
    assert result.test_significance("s(t, period=1)").pvalue < 1e-6
    assert result.test_significance("s(t)").pvalue > 0.01
    assert result.concurvity().worst.max() < 0.3
    assert np.ptp(result.partial_effect("s(t, period=1)").t) == pytest.approx(1)


def test_a_shared_curve_does_not_make_a_term_significant():
    def rejects(seed):
        data = surface(300, seed)
        result = asm.smooth("y ~ s(x1) + lla(x1, z)", with_truth(data, np.sin(6 * data.x1))).fit()
        line = next(line for line in str(result.summary()).splitlines() if line.startswith("lla("))
        return float(line.split()[-1]) < 0.05

    assert sum(map(rejects, range(30))) <= 4
