"""Names, types and missing values: what formulaic alone would get wrong in silence."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import addsmooth as asm
from tests.cases import quietly

FORMULA = "y ~ lla(x1, x2) + s(z) + g"


def fitted(formula, data, **model):
    return asm.smooth(formula, data, **model).fit().fittedvalues.to_numpy()


def test_rows_are_dropped_by_position_under_repeated_labels(data):
    messy = data.set_axis(np.arange(len(data)) // 2)
    messy.iloc[3, 0] = np.nan
    result = asm.smooth(FORMULA, messy).fit()
    assert_allclose(result.fittedvalues, fitted(FORMULA, data.drop(3)))
    assert list(result.resid.index) == list(np.delete(messy.index, 3))


@pytest.mark.parametrize("terms", ["center(x1) + s(x2)", "s(scale(x1))", "bs(x1, df=4) + s(x2)"])
def test_stateful_transforms_drop_one_row_and_keep_their_state(data, terms):
    result = asm.smooth(f"y ~ {terms}", data.assign(x1=data.x1.mask(data.index == 3))).fit()
    assert_allclose(result.fittedvalues, fitted(f"y ~ {terms}", data.drop(3)))
    assert_allclose(result.predict(data.head(2)), result.fittedvalues.head(2))


def test_one_mask_serves_data_weights_offset_and_groups(data):
    data["cluster"] = np.arange(len(data)) // 3
    messy = data.astype({"cluster": float})
    for row, name in enumerate(["y", "x1", "w", "z", "cluster"]):
        messy.loc[row, name] = np.nan
    messy.loc[5, "w"] = 0

    def fit(table, pick):
        model = asm.smooth("y ~ s(x1) + g", table, weights=pick("w"), offset=pick("z"))
        return model.fit(cov_type="cluster", cov_kwds={"groups": pick("cluster")})

    clean = fit(data.iloc[6:], str)
    for pick in (str, lambda name: messy[name].to_numpy(), lambda name: messy[name].iloc[::-1]):
        result = fit(messy, pick)
        pd.testing.assert_series_equal(result.fittedvalues, clean.fittedvalues)
        assert_allclose(result.bse, clean.bse)
    with pytest.raises(asm.SmoothError, match=r"y \(1\), x1 \(1\)"):
        asm.smooth("y ~ s(x1)", messy, missing="raise")


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.convert_dtypes(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.astype(object),
        lambda d: d.astype({"g": "string"}),
        lambda d: d.astype({"g": "string[pyarrow]"}),
        lambda d: d.astype({"g": pd.CategoricalDtype(["a", "unused", "b", "c"])}),
        lambda d: d.assign(y=d.y.map(lambda v: decimal.Decimal(repr(v)))),
        lambda d: d.assign(junk=np.nan, text="x", lists=[[1]] * len(d)),
        lambda d: pl.from_pandas(d, nan_to_null=False),
        lambda d: pl.from_pandas(d).with_columns(pl.col("g").cast(pl.Categorical)),
        pa.Table.from_pandas,
        lambda d: pa.Table.from_pandas(d).to_pandas(types_mapper=pd.ArrowDtype),
        lambda d: d.to_dict("list"),
    ],
)
def test_a_table_as_users_have_it_gives_the_clean_result(data, convert):
    data.loc[4, "x1"], data.loc[7, "g"] = np.nan, None
    clean, result = (asm.smooth(FORMULA, table).fit() for table in (data.dropna(), convert(data)))
    assert_allclose(result.fittedvalues, clean.fittedvalues)
    assert len(result.params) == 3
    assert_allclose(result.predict(convert(data)), clean.predict(data))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32", "Int64", "Float32"])
def test_small_number_types_are_float64(data, dtype):
    data = data.assign(x1=(100 * data.x1).round(), flag=(data.z > 0.5).astype(float))
    formula = "y ~ s(x1) + I(x1 * x1 * x1 * flag) + flag"
    assert_allclose(
        fitted(formula, data.astype({"x1": dtype, "flag": bool})), fitted(formula, data)
    )


def test_integer_and_boolean_factors_keep_their_labels(data):
    data = data.assign(year=2000 + data.index % 3, flag=data.z > 0.5, other=data.w > 1)
    result = asm.smooth(
        "y ~ C(year, contr.treatment(2001)) + C(flag) + I(flag & ~other) + s(x1)", data
    ).fit()
    assert {"C(year, contr.treatment(2001))[T.2000]", "C(flag)[T.True]"} < set(result.params.index)
    assert_allclose(result.predict(data.astype({"year": float})), result.fittedvalues)
    with pytest.raises(asm.SmoothError, match="year.* 1999"):
        result.predict(data.assign(year=1999))


@pytest.mark.parametrize(
    "as_time",
    [
        lambda d: pd.Timestamp("2020-01-01") + d,
        lambda d: (pd.Timestamp("2020-01-01", tz="UTC") + d).dt.tz_convert("Asia/Tokyo"),
        lambda d: (pd.Timestamp("2020-01-01") + d).dt.as_unit("s"),
        lambda d: (pd.Timestamp("2020-01-01") + d).dt.date,
        lambda d: (pd.Timestamp("2020-01-01") + d).dt.to_period("D"),
        lambda d: d,
    ],
)
def test_time_is_smoothed_as_days(data, as_time):
    data["x1"] = (1000 * data.x1).round().mask(data.index == 0)
    timed = data.assign(x1=as_time(pd.to_timedelta(data.x1, unit="D")))
    for terms in ("lla(x1, x2)", "s(x1, h=300)", "x1"):
        assert_allclose(fitted(f"y ~ {terms}", timed), fitted(f"y ~ {terms}", data), atol=1e-7)
    month = datetime.timedelta(days=300)  # noqa: F841
    result = asm.smooth("y ~ s(x1, h=month) + s(x2)", timed).fit()
    assert_allclose(result.predict(timed)[1:], result.fittedvalues)
    effect = result.partial_effect("x1", at=timed.x1[1:4])
    assert effect.x1.dtype.kind in "mM"
    assert_allclose(effect.effect, result.predict_terms().iloc[:3, 1], atol=1e-9)
    assert result.plot_partial(cpr=True).axes and result.plot_surface("x1", "x2").axes


@pytest.mark.parametrize(
    ("names", "terms"),
    [
        (("Solar.R", "my x", "a-b"), "lla(Solar.R, `my x`) + `a-b`"),
        (("s", "ll", "C"), "lla(s, ll) + C"),
        (("a b", "a-b", "a_b"), "lla(center(`a b`), center(`a-b`)) + center(a_b)"),
        (("class", "1st", "größe"), "lla(`class`, Q('1st')) + größe"),
        (("np", "h", "scale"), "lla(np, h) + np.negative(scale)"),
        ((0, 1, "x ~ y"), "lla(`0`, `1`) + `x ~ y`"),
    ],
)
def test_any_column_name_works_and_is_shown(data, names, terms):
    C = scale = 1  # noqa: F841
    renamed = data.rename(columns=dict(zip(["x1", "x2", "z"], names, strict=True)))
    result = asm.smooth(f"y ~ {terms} + C(g)", renamed).fit()
    assert_allclose(
        result.predict(renamed.head()), fitted("y ~ lla(x1, x2) + z + g", data)[:5], atol=1e-7
    )
    assert all(str(name) in str(result.summary()) for name in names)
    assert len(result.partial_effect(str(names[1]))) == 100


def test_the_dot_leaves_out_smoothed_columns_and_weights(data):
    result = asm.smooth("y ~ s(np.log(x1)) + . - x2", data.drop(columns="truth"), weights="w").fit()
    assert list(result.params.index) == ["Intercept", "z", "g[T.b]", "g[T.c]"]


def test_the_callers_functions_constants_and_arrays(data):
    def half(x):
        return x / 2

    power, bw, extra = 2, [0.3, 0.4], data.z.to_numpy(copy=True)  # noqa: F841
    result = asm.smooth("y ~ ll(half(x1), x2**power, h=bw) + extra", data).fit()
    expected = fitted("y ~ ll(a, b, h=[0.3, 0.4]) + z", data.assign(a=data.x1 / 2, b=data.x2**2))
    extra[:] = 0
    assert_allclose(result.predict(data.assign(extra=data.z)), expected)
    with pytest.raises(asm.SmoothError, match="lacks the column 'extra'"):
        result.predict(data)


def test_new_data_of_any_shape_gives_the_bulk_values(data):
    result = asm.smooth(FORMULA, data).fit()
    new = data.drop(columns="y").head(6).set_axis(list("uvwxyz"))
    new.loc["v", "x1"], new.loc["x", "g"] = np.nan, None
    bulk = result.predict(new)
    assert list(bulk.isna()) == [False, True, False, True, False, False] and list(
        bulk.index
    ) == list("uvwxyz")
    reordered = new.astype({"g": pd.CategoricalDtype(["c", "zzz", "b", "a"])}).iloc[:, ::-1]
    assert_allclose(result.predict(reordered), bulk)
    for one in (new.iloc[[2]], new.iloc[2], new.iloc[2].to_dict()):
        assert result.predict(one).item() == pytest.approx(bulk["w"])
    calls = result.predict, result.predict_terms, result.derivatives, result.local_additivity
    for call in (*calls, lambda rows: result.get_prediction(rows).summary_frame()):
        assert len(call(new.iloc[:0])) == 0
        assert np.isnan(call(new.loc[["v"]]).to_numpy()).all()
        assert_allclose(call(new).iloc[[2]], call(new.iloc[[2]]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(g="new"), r"g\)? has the level 'new'"),
        (lambda d: d.assign(g=1.0), "'g' held text"),
        (lambda d: d.assign(x1="high"), "'x1' must be numeric.*'high'"),
        (lambda d: d.assign(x1=np.inf), "x1 is not finite"),
        (lambda d: d.assign(z=-1.0), r"np.log\(z\) is not finite"),
        (lambda d: d.drop(columns="x1"), "lacks the column 'x1'"),
        (lambda d: d.to_numpy(), "must be a pandas"),
    ],
)
@pytest.mark.parametrize(
    "terms", ["s(x1) + np.log(z) + C(g)", "s(x1, by=g) + s(np.log(z))", "x1:g + np.log(z)"]
)
def test_bad_new_data_is_refused(data, terms, change, message):
    x1 = data.x1  # noqa: F841  (a variable must not stand in for the missing column)
    with pytest.raises(asm.SmoothError, match=message):
        quietly(asm.smooth(f"y ~ {terms}", data).fit().predict, change(data.head()))


def test_the_callers_table_and_the_result_are_independent(data):
    original = data.copy(deep=True)
    result = asm.smooth(FORMULA, data, weights="w").fit()
    pd.testing.assert_frame_equal(data, original)
    data.loc[:, ["x1", "y", "w"]] = 0.0
    data.index.name = "changed"
    fresh = asm.smooth(FORMULA, original, weights="w").fit()
    assert str(result.summary()) == str(fresh.summary())
    pd.testing.assert_series_equal(result.predict(), fresh.predict())
