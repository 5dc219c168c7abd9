"""Formulas as R's users write them, and tables as they come."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import addsmooth as asm
from tests.cases import surface


@pytest.fixture
def rows():
    data, rng = surface(300), np.random.default_rng(1)
    data["age"], data["n"] = rng.integers(18, 70, 300), rng.integers(5, 60, 300)
    data["hits"] = rng.binomial(data.n, special.expit(np.sin(5 * data.x1)))
    data["t"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        rng.integers(0, 60, 300) * 15, unit="D"
    )
    extra = {
        "misses": data.n - data.hits,
        "logn": np.log(data.n),
        "k": data.age % 3,
        "month": data.t.dt.month,
    }
    return data.assign(**extra, sick=np.where(data.y > 1.3, "yes", "no"))


@pytest.mark.parametrize(
    ("written", "meant", "family", "options"),
    [
        ("y ~ age + I(2 * age^2)", "y ~ age + I(2 * age**2)", None, {}),
        ("I(y^2) ~ s(x1^0.5) + (z + w)^2", "I(y**2) ~ s(x1**0.5) + z * w", None, {}),
        ("y ~ s(x1) + factor(n > 30) + as.factor(g)", "y ~ s(x1) + C(n > 30) + C(g)", None, {}),
        ("y ~ s(sqrt(x1)) + sqrt(z)", "y ~ s(np.sqrt(x1)) + np.sqrt(z)", None, {}),
        ("hits ~ s(x1) + offset(log(n))", "hits ~ s(x1)", "poisson", {"offset": "logn"}),
        ("cbind(hits, misses) ~ s(x1)", "I(hits / n) ~ s(x1)", "binomial", {"weights": "n"}),
        ("cbind(hits, n - hits) ~ s(x1)", "I(hits / n) ~ s(x1)", "quasibinomial", {"weights": "n"}),
        ("sick ~ s(x1)", "I(y > 1.3) ~ s(x1)", "binomial", {}),
        ("y ~ s(x1, by=k) + C(k)", "y ~ s(x1, by=C(k)) + C(k)", None, {}),
        ("y ~ t + C(t.dt.month)", "y ~ t + C(month)", None, {}),
    ],
)
def test_a_formula_means_what_it_does_in_r(rows, written, meant, family, options, tmp_path):
    first, second = (
        asm.smooth(written, rows, family=family).fit(),
        asm.smooth(meant, rows, family=family, **options).fit(),
    )
    first.save(tmp_path / "fit")
    for result in (first, asm.load(tmp_path / "fit")):
        assert_allclose(result.predict(rows), second.fittedvalues, atol=1e-6)


def test_trials_have_the_binomial_likelihood_and_none_drop_the_row(rows):
    rows.loc[0, ["hits", "misses"]] = 0
    result = asm.smooth("cbind(hits, misses) ~ s(x1)", rows, family="binomial").fit()
    assert result.llf == pytest.approx(
        stats.binom.logpmf(rows.hits[1:], rows.n[1:], result.fittedvalues).sum()
    )


@pytest.mark.parametrize(
    ("terms", "ours"),
    [
        ("te(x1, z)", r"lla\("),
        ("s(x1) + s(z) + ti(x1, z)", r"lla\("),
        ("s(x1, k=20)", "max_df="),
        ("s(g, bs='re')", r"re\(g\)"),
        ("x1:offset(z)", "stand by itself"),
    ],
)
def test_mgcvs_spellings_name_ours(rows, terms, ours):
    with pytest.raises(asm.SmoothError, match=ours):
        asm.smooth(f"y ~ {terms}", rows)


@pytest.mark.parametrize("terms", ["s(x1) + v", "s(x1, by=v)", "lla(x1, v)"])
@pytest.mark.parametrize(
    "spell", ["{} 000", "€{}", "{} kg", "{},5", "{}%", "2020-03-{:02}", "{}/3/2020", "{} Mar 2020"]
)
def test_numbers_and_dates_as_text_are_no_factor(rows, spell, terms):
    rows["v"] = (rows.age % 12 + 1).map(spell.format)
    with pytest.raises(asm.SmoothError, match=r"'v' .*as text, such as .*C\(v\)"):
        asm.smooth(f"y ~ {terms}", rows)
    assert len(asm.smooth("y ~ C(v)", rows).exog_names) == 12


def test_a_placeholder_among_numbers_is_quoted(rows):
    with pytest.raises(asm.SmoothError, match="such as 'n/a'"):
        asm.smooth("y ~ v", rows.assign(v=(rows.age % 4).astype(str).mask(rows.index == 7, "n/a")))


@pytest.mark.parametrize(
    "labels",
    [
        ["Q1", "Q2", "Q3"],
        ["18-24", "25-34", "65+"],
        ["1st", "2nd", "3rd"],
        ["1a", "1b", "2c"],
        ["1970s", "1980s", "1990s"],
        ["0", "1", "2+"],
    ],
)
def test_honest_labels_stay_factors(rows, labels):
    assert len(asm.smooth("y ~ v", rows.assign(v=np.take(labels, rows.k))).exog_names) == 3


def test_a_categorical_is_a_factor_whatever_its_labels(rows):
    assert (
        len(asm.smooth("y ~ v", rows.assign(v=rows.k.astype(str).astype("category"))).exog_names)
        == 3
    )


def test_levels_that_differ_in_spaces_are_one_and_in_case_are_named(rows):
    padded = asm.smooth("y ~ g", rows.assign(g=rows.g.mask(rows.index % 2 == 0, " " + rows.g)))
    pd.testing.assert_series_equal(padded.fit().params, asm.smooth("y ~ g", rows).fit().params)
    with pytest.warns(asm.SmoothWarning, match="only in case"):
        asm.smooth("y ~ g", rows.assign(g=rows.g.mask(rows.index == 0, "B")))


def test_an_unlisted_level_is_not_merged_with_the_reference(rows):
    with pytest.raises(asm.SmoothError, match="level 'a'"):
        asm.smooth("y ~ s(x1) + C(g, levels=['c', 'b'])", rows)


def test_an_empty_cell_has_no_coefficient(rows):
    rows = rows.query("g != 'c' or k != 2")
    result = asm.smooth("y ~ g * C(k)", rows).fit()
    assert_allclose(result.fittedvalues, rows.groupby(["g", "k"]).y.transform("mean"))
    assert (
        result.params.isna().sum() == 1 == result.bse.isna().sum()
        and result.df_model == pytest.approx(7)
    )
    with pytest.warns(asm.ExtrapolationWarning, match="had no data"):
        result.predict({"g": "c", "k": 2})


def test_polars_columns_are_converted_only_if_used_and_a_lazy_table_gets_a_hint(rows):
    table = pl.from_pandas(rows).with_columns(big=pl.lit(1, pl.Int128))
    assert_allclose(*(asm.smooth("y ~ s(x1)", own).fit().fittedvalues for own in (table, rows)))
    with pytest.raises(asm.SmoothError, match="collect"):
        asm.smooth("y ~ s(x1)", table.lazy())
