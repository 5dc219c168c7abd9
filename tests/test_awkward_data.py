"""Data that breaks smoothers. Each claim holds for every kind of fit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import addsmooth as asm
from tests.cases import CASES, every_fit, quietly, surface


def error(result, data):
    return np.mean((result.fittedvalues - data.truth) ** 2)


@every_fit
def test_units_and_row_order_change_nothing(case):
    data = surface(80).assign(x1=lambda d: (1e4 * d.x1).round())
    other = data.assign(
        x1=data.x1 + 1.7e9, x2=data.x2 * 1e-9, z=data.z * 1e9, y=data.y * 1e9, w=7 * data.w
    )
    first, second = (
        case.fit(d, " + z", weights="w") for d in (data, other.sample(frac=1, random_state=0))
    )
    assert_allclose(second.fittedvalues.sort_index() / 1e9, first.fittedvalues, atol=1e-4)
    assert_allclose(second.edf, first.edf, atol=1e-3)
    assert second.tvalues.z == pytest.approx(first.tvalues.z, abs=1e-3)
    assert second.test_additivity().pvalue == pytest.approx(
        first.test_additivity().pvalue, rel=0.01
    )
    shifted = case.fit(data.assign(y=data.y + 1e9), " + z", weights="w")
    assert_allclose(shifted.fittedvalues - 1e9, first.fittedvalues, atol=1e-4)


@every_fit
def test_a_constant_or_a_plane_is_fitted_exactly(case):
    data = surface(60)
    for y in [data.x1 * 0 + 0.1] + [1 + 2 * data.x1 - 3 * data.x2] * case.planes:
        result = case.fit(data.assign(y=y))
        assert_allclose(result.fittedvalues, y, atol=1e-5)
        assert 0.999 < result.hat_matrix_trace < 60 and result.rsquared == pytest.approx(1)
        assert "nan" not in str(result.summary()) and result.test_additivity().pvalue == 1


@every_fit
@pytest.mark.parametrize("kind", ["2", "3", "5", "zeros"])
def test_few_distinct_values(case, kind):
    data = surface(100, interaction=0)
    x2 = (
        data.x2.where(data.z > 0.8, 0)
        if kind == "zeros"
        else np.floor(data.x2 * int(kind)) / int(kind)
    )
    data = data.assign(x2=x2, truth=data.x1 + x2**2, y=data.y - data.truth + data.x1 + x2**2)
    result = case.fit(data)
    assert error(result, data) < 0.04
    between = quietly(result.get_prediction, {"x1": 0.5, "x2": [0.1, 0.25]}).summary_frame()
    assert np.abs(between["mean"] - 0.55).max() < 0.5 and between.mean_se.between(1e-3, 1).all()


@every_fit
def test_one_far_outlier(case, data):
    data.loc[0, "x1"] = 1000
    result = case.fit(data)
    assert error(result, data.iloc[1:]) < 1.5 * error(case.fit(data.iloc[1:]), data) + 0.03
    assert np.abs(result.resid).max() < 3


@every_fit
def test_a_gap_is_bridged_and_new_points_are_flagged_once(case):
    data = surface(300, interaction=0).query("x1 < 0.3 or x1 > 0.7").assign(y=lambda d: d.y + 10)
    result = case.fit(data)
    new = pd.DataFrame({"x1": [0.5, 1.5, 2.0, 2.5], "x2": 0.5})
    with pytest.warns(asm.ExtrapolationWarning, match="4 of the new rows") as caught:
        prediction = result.get_prediction(new)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert abs(prediction.predicted_mean[0] - 11) < 1
    assert np.diff(prediction.predicted_mean[1:], 2) == pytest.approx(0, abs=1e-6)
    assert np.all(np.diff(prediction.se_mean[1:]) > 0)


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        *((f"{term}(x1, x2, h=0.1)", {}) for term in ("ll", "nw", "gpe", "lla")),
        *(
            ("ladd(x1, x2, window=0.15, local_h=0.1)", {"classic": classic})
            for classic in (False, True)
        ),
        *(
            ("s(x1, h=0.1) + s(x2, h=0.3)", case.options)
            for case in CASES.values()
            if case.terms == "s(x1) + s(x2)"
        ),
    ],
)
def test_a_gap_wider_than_a_given_bandwidth(terms, options):
    data = surface(500, interaction=0).query("x1 < 0.3 or x1 > 0.7").assign(y=lambda d: d.y + 10)
    result = asm.smooth(f"y ~ {terms}", data).fit(**options)
    inside = quietly(result.predict, {"x1": np.linspace(0.28, 0.72, 45), "x2": 0.5})
    assert inside.between(9, 13).all()


def test_a_hole_inside_both_ranges_is_flagged():
    data = surface(600).query("x1 < 0.4 or x2 < 0.4")
    with pytest.warns(asm.ExtrapolationWarning, match="x1 with x2"):
        asm.smooth("y ~ lla(x1, x2)", data).fit().predict({"x1": 0.9, "x2": 0.9})


@every_fit
def test_repeated_rows_do_not_bring_interpolation(case):
    data = surface(100)
    once = case.fit(data).hat_matrix_trace
    with pytest.warns(asm.CopiesWarning):
        twice = case.fit(pd.concat([data, data])).hat_matrix_trace
        resampled = case.fit(data.sample(frac=1, replace=True, random_state=0)).hat_matrix_trace
    assert twice == pytest.approx(once, rel=0.25) and resampled < 1.6 * once + 3


def test_chance_repeats_in_coarse_data_are_kept():
    rng = np.random.default_rng(0)
    x = rng.integers(30, size=20_000)
    chance = 0.5 + 0.3 * np.sin(x / 2)
    result = asm.smooth("y ~ s(x)", {"x": x, "y": rng.binomial(1, chance)}, family="binomial").fit()
    assert np.mean((result.fittedvalues - chance) ** 2) < 4e-4


@pytest.mark.parametrize("name", ["s", "lla", "ll", "backfit"])
def test_panels_are_tuned_by_leaving_clusters_out(name):
    units, rng = surface(100), np.random.default_rng(0)
    panel = units.loc[units.index.repeat(6)].reset_index(names="unit")
    panel[["x1", "x2", "y"]] += rng.normal(0, [0.002, 0.002, 0.05], (600, 3))
    result = CASES[name].fit(panel, fit={"cov_type": "cluster", "cov_kwds": {"groups": "unit"}})
    assert result.hat_matrix_trace < 2 * CASES[name].fit(units).hat_matrix_trace


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n, shapes = draw(st.integers(12, 150)), [rng.uniform, rng.lognormal, rng.standard_cauchy]
    shapes.append(lambda size: rng.permutation(size) % 4)
    x = {name: shapes[draw(st.integers(0, 3))](size=n) for name in ("x1", "x2", "x3")}
    table = pd.DataFrame(x).astype(float)
    ranks = table.rank(pct=True)
    return table.assign(
        y=np.sin(5 * ranks.x1 * ranks.x2) + draw(st.sampled_from([0.05, 1.0])) * rng.normal(size=n)
    )


TERMS = st.sampled_from(
    ["lla({}, {}, {})", "s({}) + s({}) + s({})", "ladd({}, {}) + {}", "ll({}, {}, {})"]
)


@given(tables(), TERMS)
def test_property_fits_are_finite_and_consistent(table, terms):
    result = asm.smooth("y ~ " + terms.format("x1", "x2", "x3"), table).fit()
    assert 1 <= result.hat_matrix_trace <= len(table)
    assert_allclose(result.predict(table), result.fittedvalues, atol=1e-8)
    new = table.apply(
        lambda column: column.sample(
            frac=1, random_state=len(column.name) + ord(column.name[-1])
        ).to_numpy()
    )
    assert np.isfinite(quietly(result.get_prediction, new).summary_frame()).all(axis=None)


@given(tables(), TERMS, st.floats(1e-6, 1e6), st.floats(-100, 100))
def test_property_units_and_orders_do_not_matter(table, terms, factor, shift):
    other = (factor * (table + shift)).iloc[::-1, ::-1]
    first = asm.smooth("y ~ " + terms.format("x1", "x2", "x3"), table).fit()
    second = asm.smooth("y ~ " + terms.format("x2", "x1", "x3"), other).fit()
    assert_allclose(
        second.fittedvalues.sort_index() / factor - shift, first.fittedvalues, atol=1e-4
    )


@given(tables(), TERMS, st.tuples(*[st.floats(-5, 5)] * 3))
def test_property_planes_are_reproduced(table, terms, slopes):
    table["y"] = 1 + table[["x1", "x2", "x3"]] @ np.array(slopes)
    result = asm.smooth("y ~ " + terms.format("x1", "x2", "x3"), table).fit()
    assert_allclose(result.fittedvalues, table.y, atol=1e-6 * (1 + table.y.std()))


@pytest.mark.parametrize(
    ("term", "classic"), [("s", False), ("lla", False), ("ll", False), ("s", True)]
)
def test_a_short_cycle_is_found(term, classic):
    month = np.arange(240)
    y = np.sin(np.pi * month / 6) + 0.2 * np.random.default_rng(0).standard_normal(240)
    result = asm.smooth(f"y ~ {term}(month)", {"month": month, "y": y}).fit(classic=classic)
    assert result.rsquared_adj > 0.85


def test_noisy_rows_of_high_leverage_open_no_wild_window():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1.5, (1200, 3))
    data = pd.DataFrame(x).add_prefix("x").assign(truth=x.sum(axis=1))
    data["y"] = data.truth * (1 + 0.3 * rng.standard_normal(1200))
    train, test = data[:400], data[400:][x[400:].max(axis=1) < 30]
    errors = [
        np.mean((quietly(asm.smooth(f"y ~ {terms}", train).fit().predict, test) - test.y) ** 2)
        for terms in ("lla(x0, x1, x2)", "s(x0) + s(x1) + s(x2)")
    ]
    assert errors[0] < 1.2 * errors[1]


def test_an_axis_over_nine_orders_of_magnitude_is_fitted(data):
    data["x1"] = 10 ** (9 * data.x1**3)
    assert asm.smooth("y ~ lla(x1, x2)", data).fit().rsquared > 0.6


@pytest.mark.parametrize("terms", ["s(x1) + s(x2)", "lla(x1, x2)"])
def test_a_thin_tail_is_extended_by_the_overall_slope(terms):
    data = surface(150, interaction=0, noise=1)
    data["x1"] = np.exp(4 * data.x1**3)
    data["y"] += data.x1 - np.sin(4 * np.cbrt(np.log(data.x1) / 4))
    data.loc[data.x1.idxmax(), "y"] -= 15  # one low row must not set the slope
    result, far = asm.smooth(f"y ~ {terms}", data).fit(), {"x1": [100, 200, 300], "x2": 0.5}
    found = quietly(result.get_prediction, far)
    slopes = np.diff(found.predicted_mean) / 100
    assert slopes[0] == pytest.approx(slopes[1]) and 0.7 < slopes[0] < 1.1
    assert np.all(np.diff(found.se_mean) > 0)
