"""lla(.) and s(.) on tables as they come: gaps, text, ids, repeats and many levels."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import addsmooth as asm
from addsmooth.sklearn import SmoothClassifier, SmoothRegressor
from tests.cases import quietly, rmse

EFFECTS = {"a": -1.0, "b": 0.0, "c": 2.0}


def whole(n=400, seed=0):
    """y has a curve in x, levels of g, and a step of 2 where z is missing."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.random((n, 3)), columns=["x", "z", "u"])
    data["g"] = rng.choice(list(EFFECTS), n, p=[0.6, 0.3, 0.1])
    gaps = rng.random(n) < 0.2
    y = np.sin(6 * data.x) + data.g.map(EFFECTS) + np.where(gaps, 2, data.z - 0.5)
    return data.assign(z=data.z.mask(gaps), y=y + rng.normal(0, 0.2, n))


@pytest.fixture(scope="module")
def result():
    return asm.smooth("y ~ lla(.)", whole()).fit()


def test_the_dot_is_the_columns_that_nothing_else_uses():
    data = whole().dropna().assign(w=1.0, o=0.0)
    dotted = asm.smooth("y ~ u + lla(.)", data, weights="w", offset="o").fit()
    named = asm.smooth("y ~ u + lla(x, z, g)", data).fit()
    assert_allclose(dotted.fittedvalues, named.fittedvalues, atol=1e-8)


@pytest.mark.parametrize(
    ("formula", "missing"),
    [("lla(.)", "drop"), ("s(.)", "drop"), ("lla(x, z, g)", "keep"), ("s(x) + z + g", "keep")],
)
def test_a_missing_value_keeps_its_row_and_has_its_own_effect(formula, missing):
    fit = asm.smooth(f"y ~ {formula}", whole(), missing=missing).fit()
    there, gone = fit.predict({"x": [0.5] * 2, "z": [0.5, None], "u": [0.5] * 2, "g": ["a"] * 2})
    assert fit.nobs == 400 and gone - there == pytest.approx(2, abs=0.15)


def test_named_columns_follow_the_option():
    data = whole()
    assert asm.smooth("y ~ s(z) + lla(.)", data).fit().nobs == data.z.count()
    with pytest.raises(asm.SmoothError, match="missing in z"):
        asm.smooth("y ~ lla(x, z)", data, missing="raise")


def test_columns_that_are_missing_together_share_their_effect():
    data = whole().assign(v=lambda d: d.u.where(d.z.notna()))
    fit = asm.smooth("y ~ s(x) + z + v + g", data, missing="keep").fit()
    assert [name for name in fit.params.index if "missing" in name] == ["missing(z)"]


@pytest.mark.parametrize("change", [{"g": "new"}, {"g": None}, {"x": np.nan}])
def test_an_unknown_value_gets_the_average_effect_and_a_wider_interval(result, change):
    data, (name,) = whole(), change
    row = data.dropna()[:1]
    each = quietly(
        result.get_prediction, row.loc[row.index.repeat(400)].assign(**{name: data[name].values})
    )
    unknown = result.get_prediction(row.assign(**change))
    assert unknown.predicted_mean[0] == pytest.approx(each.predicted_mean.mean(), abs=0.05)
    assert unknown.se_mean[0] == pytest.approx(each.predicted_mean.std(), rel=0.15)
    assert result.predict_terms(row.assign(**change)).sum(axis=1).item() == pytest.approx(
        unknown.predicted_mean[0]
    )
    assert result.sample(row.assign(**change)).std(axis=1).item() > 0.8 * unknown.se_mean[0]


def test_a_prediction_does_not_depend_on_the_other_new_rows(result):
    new = (
        whole(30, 1).assign(g=lambda d: d.g.mask(d.index % 7 == 0, "new")).astype({"z": "Float64"})
    )
    alone = [quietly(result.predict, new[k : k + 1]).item() for k in range(len(new))]
    assert_allclose(quietly(result.predict, new), alone)


def test_useless_columns_are_left_out_and_listed(result):
    data = whole()
    extra = {
        "one": (1.0, "constant"),
        "none": (np.nan, "always missing"),
        "name": ([f"p{k}" for k in range(400)], "an id, or free text"),
        "customer_id": (np.arange(400), "an id"),
        "inches": (3 - 2.54 * data.z, "repeats z"),
        "G": (data.g.map({"a": "Z", "b": "Y", "c": "X"}), "repeats g"),
    }
    fit = asm.smooth("y ~ lla(.)", data.assign(**{k: own[0] for k, own in extra.items()})).fit()
    text = " ".join(str(fit.summary()).split())
    assert all(f"{name} ({reason})" in text for name, (_, reason) in extra.items())
    assert_allclose(fit.predict(data), result.fittedvalues, atol=1e-8)


def test_a_counter_that_is_no_id_stays():
    data = pd.DataFrame({"day": range(60), "y": np.sin(np.arange(60) / 9)})
    assert asm.smooth("y ~ lla(.)", data).fit().rsquared > 0.99


def test_a_table_from_text_gives_the_fit_of_the_typed_one():
    data = whole().assign(
        u=lambda d: pd.Timestamp("2020") + pd.to_timedelta((900 * d.u).round(), "D")
    )
    data["z"] = (5000 * data.z).round()
    text = data.assign(z=data.z.map("${:,.0f}".format).replace("$nan", "unknown")).to_csv(
        index=False
    )
    read = pd.read_csv(io.StringIO(text))
    fit, typed = (asm.smooth("y ~ lla(.)", own).fit() for own in (read, data))
    assert_allclose(fit.predict(read), typed.fittedvalues, atol=1e-6)
    assert "read as numbers or dates: z, u" in str(fit.summary())


def test_a_lone_value_among_gaps_is_a_factor():
    data = whole().assign(z=lambda d: d.z * 0 + 1)
    fit = asm.smooth("y ~ lla(.)", data).fit()
    there, gone = fit.predict({"x": [0.5] * 2, "z": [1, None], "u": [0.5] * 2, "g": ["a"] * 2})
    assert gone - there == pytest.approx(2, abs=0.15)


def test_row_order_units_and_labels_do_not_matter(result):
    data = whole().sample(frac=1, random_state=0)
    data = data.assign(z=100 * data.z + 7, g=data.g.map({"a": "q", "b": "p", "c": "o"}))
    fit = asm.smooth("y ~ lla(.)", data).fit()
    assert_allclose(fit.fittedvalues.sort_index(), result.fittedvalues, atol=1e-5)


def test_there_may_be_more_columns_than_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(480, 150))).add_prefix("x")
    truth = 2 * data.x0 - data.x1
    fit = asm.smooth("y ~ lla(.)", data.assign(y=truth + rng.normal(0, 0.5, 480))[:80]).fit()
    assert rmse(quietly(fit.predict, data[80:]), truth[80:]) < 0.5  # the noise's sd


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_factor_may_have_thousands_of_levels(family):
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(1500, size=9000), rng.normal(0, 0.6, 1500)
    data = pd.DataFrame({"x": rng.random(9000), "g": [f"g{k}" for k in codes]})
    truth = 1.5 + data.x + effects[codes]
    data["y"] = rng.poisson(np.exp(truth)) if family == "poisson" else rng.normal(truth, 0.5)
    fit = asm.smooth("y ~ lla(.)", data, family=family).fit()
    assert rmse(fit.predict(which="linear"), truth) < 0.25
    assert list(fit.importance().index) == ["g", "x"] and (fit.importance().pvalue < 0.001).all()


@pytest.mark.parametrize("rows", [True, False])
def test_a_saved_fit_takes_tables_as_they_come(result, rows, tmp_path):
    new = whole(40, 1).assign(g=lambda d: d.g.mask(d.index < 3, "new"))
    result.save(tmp_path / "fit", data=rows)
    loaded = asm.load(tmp_path / "fit")
    frames = (quietly(own.get_prediction, new).summary_frame() for own in (loaded, result))
    assert_allclose(*frames, rtol=1e-7)
    assert str(loaded.summary()) == str(result.summary())


def test_a_file_without_rows_does_not_link_a_lone_level_to_the_other_columns(tmp_path):
    data = whole().assign(g=lambda d: d.g.mask(d.index == 5, "lone"))
    asm.smooth("y ~ lla(.)", data).fit().save(tmp_path / "fit", data=False)
    analysis = asm.load(tmp_path / "fit").analysis
    (levels,) = (part for part in analysis.fit.findings if part.role == "levels")
    links = np.count_nonzero(analysis.uncertainty.matrix.dense[levels.columns], axis=1)
    assert links[-1] == 1 < links[:-1].min()


def test_a_dask_table_gives_the_fit_of_pandas():
    data = whole(1200).assign(name=[f"p{k}" for k in range(1200)])
    parts = dd.from_pandas(data, npartitions=3)
    fit = asm.smooth("y ~ lla(.)", parts).fit(budget=asm.Budget(partition_rows=500))
    expected = asm.smooth("y ~ lla(.)", data).fit()
    assert fit.nobs == 1200 and rmse(fit.predict(parts).compute(), expected.fittedvalues) < 0.02


@pytest.mark.parametrize(
    ("formula", "message"),
    [("lla(.) + s(.)", "more than one dot"), ("lla(., h=1)", "no option but by=")],
)
def test_a_dot_that_makes_no_sense_is_refused(formula, message):
    with pytest.raises(asm.SmoothError, match=message):
        asm.smooth(f"y ~ {formula}", whole())


def test_scikit_learn_takes_text_and_gaps(result):
    data = whole()
    x, classes = data.drop(columns="y"), pd.cut(data.y, [-9, -1, 1, 9], labels=list("lmh"))
    assert_allclose(SmoothRegressor().fit(x, data.y).predict(x), result.fittedvalues, atol=1e-4)
    classifier = SmoothClassifier().fit(x[:300], classes[:300])
    assert classifier.score(x[300:], classes[300:]) > 0.8
    assert_allclose(classifier.predict_proba(x.assign(g="new")).sum(axis=1), 1)
