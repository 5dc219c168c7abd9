"""Dask tables: the fit is that of the table in memory."""

import os
from unittest.mock import patch

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import addsmooth as asm
from tests.cases import surface

MODELS = {
    "curves": ("y ~ s(x1) + s(x2) + x1:x2 + g", {}, {}),
    "surface": ("y ~ lla(x1, x2, z) + offset(z)", {"weights": "w"}, {"cov_type": "HC3"}),
    "groups": ("y ~ lla(x1, x2) + re(unit)", {}, {"cov_type": "HC1"}),
    "clusters": (
        "y ~ lla(x1, x2) + g",
        {},
        {"cov_type": "cluster", "cov_kwds": {"groups": "unit"}},
    ),
    "counts": ("count ~ lla(x1, x2) + C(unit % 5)", {"family": "negativebinomial"}, {}),
    "linear": ("y ~ x1 * g + C(unit)", {}, {"cov_type": "cluster", "cov_kwds": {"groups": "unit"}}),
}


@pytest.fixture(scope="module")
def table():
    """Sorted, so that partitions lack levels, and with missing values."""
    data, rng = (
        surface(20_000).sort_values(["g", "x1"], ignore_index=True),
        np.random.default_rng(0),
    )
    data["unit"], data["count"] = rng.integers(200, size=len(data)), rng.poisson(np.exp(data.y))
    return data.assign(y=data.y + 0.2 * np.sin(data.unit), x2=data.x2.mask(data.index % 97 == 0))


def assert_agree(found, expected, new, within=0.25):
    ours, theirs = found.get_prediction(new), expected.get_prediction(new)
    assert found.nobs == expected.nobs
    assert (
        np.sqrt(np.mean(((ours.predicted_mean - theirs.predicted_mean) / theirs.se_mean) ** 2))
        < within
    )
    assert np.median(ours.se_mean / theirs.se_mean) == pytest.approx(1, abs=0.06)
    assert ((found.params - expected.params).abs() <= within * expected.bse + 1e-9).all()
    assert_allclose([found.scale, found.rsquared], [expected.scale, expected.rsquared], rtol=2e-3)
    assert found.aic == pytest.approx(expected.aic, abs=8)


@pytest.mark.parametrize(("count", "sample"), [(1, 200_000), (7, 200_000), (7, 5000)])
@pytest.mark.parametrize("name", MODELS)
def test_partitions_give_the_fit_in_memory(table, name, count, sample):
    formula, model, options = MODELS[name]
    found, expected = (
        asm.smooth(formula, own, **model).fit(**options, budget=asm.Budget(partition_rows=sample))
        for own in (dd.from_pandas(table, count), table)
    )
    assert_agree(found, expected, table.dropna()[::50])


def test_results_are_lazy_and_every_report_works(table, tmp_path):
    data = dd.from_pandas(table, 6)
    data = data[(data.g != "b") | (data.x1 > 0.95)].assign(unused="text")  # one partition is empty
    result = asm.smooth("y ~ lla(x1, x2) + g", data).fit(budget=asm.Budget(partition_rows=5000))
    rows = data.compute()
    assert result.analysis.design.rows < 5100 and result.nobs == len(rows.dropna())
    lazy = result.predict(data), result.fittedvalues, result.resid
    assert all(map(dask.is_dask_collection, lazy))
    predicted, fitted, resid = dask.compute(*lazy)
    assert_allclose(predicted, result.predict(rows))
    assert_allclose(fitted + resid, rows.dropna().y)
    assert resid @ resid == pytest.approx(result.deviance) and "use a sample" in str(
        result.summary()
    )
    result.report(tmp_path / "report.html")
    result.save(tmp_path / "fit")
    assert_allclose(
        asm.load(tmp_path / "fit").get_prediction(rows[1:9]).se_mean,
        result.get_prediction(rows[1:9]).se_mean,
    )


def counted(table, reads):
    def read(part):
        reads.append(len(part))
        return part

    return dd.from_delayed([dask.delayed(read)(table[k::2]) for k in range(2)], meta=table[:0])


def test_a_gaussian_fit_takes_five_passes_at_most_and_shows_them(table, capsys):
    reads = []
    result = asm.smooth("y ~ lla(x1, x2, z)", counted(table, reads)).fit(
        cov_type="HC1", progress=True
    )
    result.summary()
    assert len(reads) <= 2 * 5 and "passes" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("terms", "model", "options"),
    [
        ("ll(x1, x2)", {}, {}),
        ("s(x1, h=0.2)", {}, {}),
        ("s(x1)", {"quantile": 0.5}, {}),
        ("s(x1)", {"serial": "z"}, {}),
        ("s(x1)", {"weights": np.ones(5)}, {}),
        ("s(x1)", {}, {"classic": True}),
        ("s(x1)", {}, {"cov_type": "HAC"}),
    ],
)
def test_what_needs_all_rows_is_refused_before_any_pass(table, terms, model, options):
    reads = []
    with pytest.raises(asm.SmoothError, match="On a Dask table"):
        asm.smooth(f"y ~ {terms}", counted(table, reads), **model).fit(**options)
    assert not reads


@pytest.mark.parametrize(
    ("change", "model", "message"),
    [
        ({"x1": np.inf}, {}, "x1 is not finite"),
        ({"w": -1.0}, {"weights": "w"}, "must not be negative"),
        ({"count": -1}, {"family": "poisson"}, "needs count to be 0 or more"),
        ({"x1": np.nan}, {"missing": "raise"}, "missing in x1"),
    ],
)
def test_one_bad_row_gets_what_it_gets_in_memory(table, change, model, message):
    bad = table.copy()
    bad.loc[12_345, list(change)] = list(change.values())
    with pytest.raises(asm.SmoothError, match=message):
        asm.smooth("count ~ s(x1)", dd.from_pandas(bad, 4), **model).fit(
            budget=asm.Budget(partition_rows=500)
        )


def exit_once(part, folder):
    """Stop the worker on the seventh read, which is in the second pass."""
    count = len(os.listdir(folder))
    open(os.path.join(folder, f"{count}-{os.getpid()}"), "w").close()
    if count >= 6 and not any(name == "lost" for name in os.listdir(folder)):
        open(os.path.join(folder, "lost"), "w").close()
        os._exit(1)
    return part


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_cluster_of_two_processes_gives_the_same_fit_even_if_it_loses_one(table, tmp_path):
    data, formula = dd.from_pandas(table, 4), "y ~ lla(x1, x2) + g"
    expected = asm.smooth(formula, data).fit()
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
    }
    # A cluster sets thread limits in this process's environment too.
    with patch.dict(os.environ), LocalCluster(**settings) as cluster, Client(cluster):
        whole = asm.smooth(formula, data).fit()
        shaky = asm.smooth(
            formula, data.map_partitions(exit_once, str(tmp_path), meta=data._meta)
        ).fit()
    assert (tmp_path / "lost").exists()
    for result in (whole, shaky):
        pd.testing.assert_series_equal(result.predict(table), expected.predict(table), rtol=1e-9)


def test_serial_errors_are_refused_and_not_fitted_as_signal():
    walk = pd.DataFrame(
        {"t": range(600), "y": lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=600))}
    )
    with pytest.raises(asm.SmoothError, match="serial along s\\(t\\)"):
        asm.smooth("y ~ s(t)", dd.from_pandas(walk, 3)).fit()


def test_robust_errors_under_a_log_link_are_those_in_memory(table):
    data = table.assign(y=np.exp(3 * table.y - 3 * table.truth + table.x1**2))
    found, expected = (
        asm.smooth("y ~ x1 + z", own, family="gamma").fit(cov_type="HC0")
        for own in (dd.from_pandas(data, npartitions=3), data)
    )
    assert_allclose(found.bse, expected.bse, rtol=1e-5)
