"""Saving, loading and pickling."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.genmod import families

import addsmooth as asm
from tests.cases import every_fit, quietly, surface

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.asm"


def check_copies(result, data, path, **functions):
    result.save(path)
    for copy in (asm.load(path, functions), pickle.loads(pickle.dumps(result))):
        pd.testing.assert_series_equal(
            copy.fittedvalues, result.fittedvalues, check_index_type=False
        )
        assert_allclose(
            *(r.get_prediction(data.head()).summary_frame() for r in (copy, result)), rtol=1e-7
        )
        pd.testing.assert_frame_equal(copy.tuning, result.tuning)
        assert str(copy.summary()) == str(result.summary())


@every_fit
def test_every_fit_survives(case, path):
    data = surface(60)
    check_copies(case.fit(data, " + C(g)", weights="w"), data, path)


@pytest.mark.parametrize("method", ["smooth_backfit", "two_step"])
@pytest.mark.parametrize(
    "model",
    [{"family": families.Gamma(families.links.Log())}, {"family": "poisson"}, {"quantile": 0.3}],
)
def test_reweighted_and_clustered_fits_survive(data, path, model, method):
    data["y"] = np.ceil(3 * np.exp(data.y))
    options = {"cov_type": "cluster", "cov_kwds": {"groups": data.index // 2}, "method": method}
    check_copies(
        asm.smooth("y ~ s(x1) + s(x2)", data, offset="z", **model).fit(**options), data, path
    )


def double(x):
    return 2 * x


@pytest.mark.parametrize(
    "index",
    [
        pd.MultiIndex.from_product([list("abc"), range(40)], names=["unit", "t"]),
        pd.date_range("2020", periods=120, tz="Europe/Paris", name="day")._with_freq(None),
        pd.period_range("2020-01", periods=120, freq="M"),
    ],
)
def test_types_indexes_and_the_callers_names_survive(data, path, index):
    sqrt, power, bw = np.sqrt, 3, {"x": 0.5}  # noqa: F841
    data = data.assign(
        when=pd.date_range("2020", periods=120, tz="Asia/Tokyo"),
        band=pd.cut(data.w, 3),
        k=data.index % 2,
    )
    data = data.drop(columns=["truth", "w"]).set_axis(index)
    formula = (
        "y ~ s(sqrt(x1), h=bw['x']) + s(when) + s(double(center(x2))) + C(k) + I(z**power) + . - k"
    )
    check_copies(asm.smooth(formula, data).fit(), data, path, double=double)
    with pytest.raises(asm.SmoothError, match="pass functions="):
        asm.load(path)


def test_a_fresh_process_predicts_the_same(data, path):
    result = asm.smooth("y ~ lla(x1, x2) + g", data).fit()
    result.save(path)
    code = (
        "import addsmooth, sys; result = addsmooth.load(sys.argv[1]); "
        "print(result.predict(dict(x1=.5, x2=.5, g='b')).item())"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert float(printed) == pytest.approx(result.predict({"x1": 0.5, "x2": 0.5, "g": "b"}).item())


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("*.asm")), ids=lambda file: file.stem)
def test_files_of_each_released_format_open(file):
    result, expected = asm.load(file), json.loads(file.with_suffix(".json").read_text())
    if "new" in expected:
        assert_allclose(quietly(result.predict, expected["new"]), expected["predicted"], atol=1e-7)
        assert result.params.to_dict() == pytest.approx(expected["params"], abs=1e-7)
        if "se" in expected:
            errors = quietly(result.get_prediction, expected["new"]).se_mean
            assert_allclose(errors, expected["se"], rtol=1e-6)
    else:
        assert_allclose(result.fittedvalues.head(), expected["fitted"], rtol=1e-7)
        assert_allclose(result.bse, expected["bse"], rtol=1e-6)
    assert result.hat_matrix_trace == pytest.approx(expected["edf"])


def rewrite(path, **changes):
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes()) | changes
    with path.open("wb") as file:
        np.savez(file, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@pytest.mark.parametrize(
    "changes",
    [
        {"formula": "y ~ I(open(MARK, 'w'))"},
        {"formula": "y ~ s(__import__('pathlib').Path(MARK).touch())"},
        {"formula": "y ~ I(np.save(MARK, x1))"},
        {"formula": "y ~ I(x1.to_csv(MARK))"},
        {"formula": "y ~ s(x1, by=x1.to_csv(MARK))"},
        {"formula": "I([x1.to_csv(MARK) for _ in 'a']) ~ s(x1)"},
        {"formula": "y ~ I(save(MARK, x1))", "numpy": {"save": "save"}},
        {"formula": "y ~ I(m.save(MARK, x1))", "numpy": {"m": ""}},
    ],
)
def test_a_file_cannot_run_code(data, path, changes):
    asm.smooth("y ~ s(x1)", data).fit().save(path)
    mark = repr(str(path.with_name("mark")))
    rewrite(path, **changes | {"formula": changes["formula"].replace("MARK", mark)})
    with pytest.raises(asm.SmoothError, match="may not|Unknown NumPy"):
        asm.load(path)
    assert list(path.parent.iterdir()) == [path]


def test_options_in_a_file_are_not_evaluated(data, path):
    result = asm.smooth("y ~ s(x1, h=0.3)", data).fit()
    result.save(path)
    rewrite(path, **json.loads(np.load(path)["header"].tobytes().replace(b"h=0.3", b"h=1 / 0")))
    assert_allclose(asm.load(path).fittedvalues, result.fittedvalues)


def test_newer_and_damaged_files_are_refused(data, path):
    asm.smooth("y ~ s(x1)", data).fit().save(path)
    whole = path.read_bytes()
    rewrite(path, version=99)
    with pytest.raises(asm.SmoothError, match="Upgrade"):
        asm.load(path)
    for content in (whole[:-100], b"", pickle.dumps(1)):
        path.write_bytes(content)
        with pytest.raises(asm.SmoothError, match="damaged"):
            asm.load(path)


def test_a_failed_save_keeps_the_old_file(data, path, monkeypatch):
    path.write_text("old")
    with pytest.raises(asm.SmoothError, match="may not contain"):
        asm.smooth("y ~ s(x1.clip(0, 0.9))", data).fit().save(path)
    monkeypatch.setattr(np, "savez", lambda file, **_: file.write(b"half") / 0)
    with pytest.raises(ZeroDivisionError):
        asm.smooth("y ~ s(x1)", data).fit().save(path)
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]
