"""What a column is: booleans, labels, ids and times, from any kind of table."""

import tracemalloc
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import addsmooth as asm
from tests.cases import surface


@pytest.fixture
def data():
    with dask.config.set(scheduler="synchronous"):
        yield surface(240).assign(flag=lambda d: d.z > 0.6, k=np.arange(240) % 8)


def fit(formula, data, **options):
    return asm.smooth(formula, data).fit(**options)


@pytest.mark.parametrize("terms", ["flag:x1", "flag:g", "0 + flag", "flag * x1", "I(z > 0.5):x1"])
def test_booleans_span_what_they_do_in_statsmodels(data, terms, tmp_path):
    result = fit(f"y ~ {terms}", data)
    assert_allclose(result.fittedvalues, smf.ols(f"y ~ {terms}", data).fit().fittedvalues)
    result.save(tmp_path / "fit", data=False)
    assert_allclose(asm.load(tmp_path / "fit").predict(data[:1]), result.fittedvalues[:1])


def test_a_boolean_keeps_its_coefficients_name(data):
    assert list(fit("y ~ flag * x1", data).params.index) == ["Intercept", "flag", "x1", "flag:x1"]
    assert list(fit("y ~ s(x1, by=flag) + flag", data).params.index) == ["Intercept", "flag"]
    assert list(fit("y ~ 0 + flag", data).params.index) == ["flag[False]", "flag[True]"]


@pytest.mark.parametrize("dtype", [bool, "boolean", object, "bool[pyarrow]"])
def test_a_boolean_by_is_a_factor_with_or_without_gaps(data, dtype):
    messy = data.assign(flag=data.flag.astype(dtype))
    if dtype is not bool:
        messy.loc[0, "flag"] = None
    expected = fit("y ~ s(x1, by=flag) + C(flag)", data[int(dtype is not bool) :])
    assert_allclose(fit("y ~ s(x1, by=flag) + flag", messy).fittedvalues, expected.fittedvalues)


def test_computed_text_is_a_factor(data):
    result = fit("y ~ ifelse(z > 0.6, 'high', 'low')", data)
    assert_allclose(result.predict(data[:1]), fit("y ~ flag", data).fittedvalues[:1])


@pytest.mark.parametrize("kind", ["polars", "arrow"])
def test_levels_in_the_order_of_the_rows_are_sorted(data, kind):
    columns = data.sort_values("g", ascending=False)[["y", "g"]].to_dict("list")
    table = pl.DataFrame(columns).with_columns(pl.col("g").cast(pl.Categorical))
    if kind == "arrow":
        table = pa.table({"y": columns["y"], "g": pa.array(columns["g"]).dictionary_encode()})
    pd.testing.assert_series_equal(fit("y ~ g", table).params, fit("y ~ g", data).params)


@pytest.mark.parametrize("kind", ["polars", "Int128", "arrow", "batch", "ArrowDtype", "unsigned"])
def test_large_ids_beside_a_null_stay_apart(data, kind):
    columns = {"y": data.y.tolist(), "id": [None, *(2**61 + k for k in data.k[1:])]}
    tables = {
        "polars": pl.DataFrame(columns),
        "Int128": pl.DataFrame(columns).with_columns(pl.col("id").cast(pl.Int128) * 1000),
        "arrow": pa.table(columns),
        "batch": pa.RecordBatch.from_pydict(columns),
        "ArrowDtype": pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
        "unsigned": data.assign(id=data.k.astype("uint64") + np.uint64(2**63))[1:],
    }
    expected = fit("y ~ re(k)", data[1:]).fittedvalues
    assert_allclose(fit("y ~ re(id)", tables[kind]).fittedvalues, expected, rtol=1e-6)


def test_spaces_split_neither_groups_nor_clusters(data):
    data["site"] = "site " + data.k.astype(str)
    padded = data.assign(site=data.site.mask(data.flag, data.site + " "))
    result = fit("y ~ x1 + re(site)", data)
    assert_allclose(fit("y ~ x1 + re(site)", padded).fittedvalues, result.fittedvalues)
    assert_allclose(result.predict(padded.assign(site=" " + data.site)), result.fittedvalues)
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}
    for table in (padded, dd.from_pandas(padded, 3)):
        assert_allclose(fit("y ~ x1", table, **clustered).bse, fit("y ~ x1", data, **clustered).bse)


def test_case_that_splits_groups_or_clusters_is_named(data):
    shouted = data.assign(g=data.g.mask(data.flag, data.g.str.upper()))
    for call in (
        lambda: fit("y ~ re(g)", shouted),
        lambda: fit("y ~ x1", shouted, cov_type="cluster", cov_kwds={"groups": "g"}),
        lambda: fit("y ~ re(g)", data).predict(shouted),
    ):
        with pytest.warns(asm.SmoothWarning, match="case"):
            call()


def test_a_trailing_minus_makes_no_factor(data):
    with pytest.raises(asm.SmoothError, match="numbers as text"):
        asm.smooth("y ~ v", data.assign(v=data.k.astype(str) + np.where(data.k > 3, "-", "")))


def test_a_daily_cycle_follows_the_local_clock():
    t = pd.Series(pd.date_range("2024-01-01", "2024-09-01", freq="437min", tz="Europe/Paris"))
    y = np.random.default_rng(0).normal(np.cos(np.pi * (t.dt.hour + t.dt.minute / 60) / 12), 0.2)
    zoned, naive = (
        fit("y ~ s(t, period=1)", {"t": own, "y": y}) for own in (t, t.dt.tz_localize(None))
    )
    assert_allclose(zoned.fittedvalues, naive.fittedvalues)
    assert_allclose(zoned.predict({"t": t.dt.tz_convert("UTC")}), naive.fittedvalues)
    effect = zoned.partial_effect("t")
    assert_allclose(np.diff(effect.effect), np.diff(zoned.predict(effect)), atol=1e-6)
    with pytest.raises(asm.SmoothError, match="time zone"):
        naive.predict({"t": t})


@pytest.mark.parametrize(("bars", "plain"), [("1 | k", "k"), ("1 + x1 | k", "k, x1")])
def test_a_bar_in_re_means_what_it_does_in_lme4(data, bars, plain):
    ours, theirs = (fit(f"y ~ x1 + re({own})", data) for own in (bars, plain))
    assert_allclose(ours.fittedvalues, theirs.fittedvalues)


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ("re(k) + re(name)", "same groups"),
        ("C(k) + re(name)", "same groups"),
        ("flag + re(pair, x1)", "as many effects"),
    ],
)
def test_variances_that_cannot_be_told_apart_are_named(data, terms, said):
    with pytest.warns(asm.SmoothWarning, match=said):
        asm.smooth(f"y ~ {terms}", data.assign(name=-data.k, pair=np.arange(240) // 2))


@pytest.mark.parametrize(
    "terms", ["*".join(f"I(x1**{k})" for k in range(25)), "(.)**12", "bs(x1, df=10000000)"]
)
def test_what_is_too_large_is_refused_before_it_is_built(data, terms):
    tracemalloc.start()
    with pytest.raises(asm.LimitError):
        asm.smooth(f"y ~ {terms}", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


def test_too_many_lags_or_draws_are_refused(data):
    with pytest.raises(asm.SmoothError, match="maxlags must be below"):
        fit("y ~ x1", data, cov_type="HAC", cov_kwds={"maxlags": 10**9})
    with pytest.raises(asm.LimitError, match="draws"):
        fit("y ~ x1", data).sample(draws=10**8)


def test_dask_keeps_nested_groups_and_bounds_its_sample_beside_decimals():
    data = surface(3000).assign(a=np.arange(3000) % 30, b=np.arange(3000) // 150)
    data["price"] = [Decimal(f"{value:.5f}") for value in data.x1]
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        table, budget = dd.from_pandas(data, 3), asm.Budget(partition_rows=200)
        result = fit("y ~ price + re(a:b)", table, budget=budget)
    assert len(result.random_effects["re(a:b)"]) == 600 and len(result.model.endog) <= 810
    assert_allclose(result.params, fit("y ~ price + re(a:b)", data).params, rtol=1e-5)


@pytest.mark.parametrize("change", ["rows", "values"])
def test_a_dask_table_that_changes_is_refused(data, change):
    def unsteady(part):
        rng = np.random.default_rng()
        return part.sample(200) if change == "rows" else part.assign(y=rng.normal(part.y))

    with pytest.raises(asm.SmoothError, match="other rows on a second pass"):
        fit("y ~ x1", dd.from_pandas(data, 1).map_partitions(unsteady, meta=data[:0]))


@pytest.mark.parametrize("groups", ["a + b", "a * b"])
def test_arithmetic_on_groups_is_refused(groups):
    data = {"a": np.arange(60) % 5, "b": np.arange(60) % 7, "y": np.sin(np.arange(60))}
    with pytest.raises(asm.SmoothError, match="crossed groups"):
        asm.smooth(f"y ~ re({groups})", data)
