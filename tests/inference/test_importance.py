"""Importance, and cross-validation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import addsmooth as asm
from addsmooth import validation
from tests.cases import quietly, surface


def shares(n=1500):
    """a adds the variance 1, b and c together 1, b alone 0.25, and d nothing."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(-1, 1, (n, 4)) * np.sqrt(3), columns=list("abcd"))
    return data.assign(y=data.a + data.b * data.c + data.b / 2 + rng.normal(0, 0.3, n))


@pytest.mark.parametrize("formula", ["lla(.)", "a + b * c + d", "s(a) + lla(b, c) + s(d)"])
def test_shares_are_sobols_whichever_term_holds_the_effect(formula):
    result = asm.smooth(f"y ~ {formula}", shares()).fit()
    table = result.importance()
    assert table.total.is_monotonic_decreasing and table.index[0] == "b"
    assert_allclose(table.total[list("abcd")], np.array([1, 1.25, 1, 0]) / 2.25, atol=0.04)
    assert_allclose(table.main[list("abcd")], np.array([1, 0.25, 0, 0]) / 2.25, atol=0.04)
    assert table.edf.sum() == pytest.approx(result.hat_matrix_trace - 1)
    assert (table.pvalue[:3] < 0.001).all() and table.pvalue["d"] > 0.01


def test_the_plot_has_a_bar_for_each_column():
    result = asm.smooth("y ~ lla(.)", shares(300)).fit()
    (ax,) = result.plot_importance().axes
    assert [text.get_text() for text in ax.get_yticklabels()] == list(result.importance().index)


def test_leaving_single_rows_out_gives_the_press_residuals():
    result = asm.smooth("y ~ x1 + x2", surface(20)).fit()
    expected = np.abs(result.resid / (1 - result.diagnostics().leverage))
    assert_allclose(np.sort(result.cross_validate(20).rmse), np.sort(expected))


def test_scores_are_those_of_refitting_without_each_group():
    data = surface(150).assign(site=np.arange(150) % 3, x2=lambda d: d.x2.mask(d.index < 20))
    formula, options = "y ~ lla(x1, x2)", {"missing": "keep"}
    scores = asm.smooth(formula, data, **options).fit().cross_validate(3, groups="site")
    expected = []
    for _, test in data.groupby("site"):
        fit = asm.smooth(formula, data.drop(test.index), **options).fit()
        expected.append(np.mean((test.y - quietly(fit.predict, test)) ** 2))
    assert_allclose(np.sort(scores.deviance), np.sort(expected), rtol=1e-6)


def test_groups_stay_together_and_a_series_is_predicted_from_its_past():
    data = surface(120).assign(unit=np.arange(120) // 10, t=np.arange(120))
    grouped = asm.smooth("y ~ x1 + re(unit)", data).fit().analysis
    for train, test in validation._splits(grouped, 4, None, 0):
        assert test.sum() == 30 and not set(data.unit[train]) & set(data.unit[test])
    serial = asm.smooth("y ~ x1", data, serial="t").fit().analysis
    for train, test in validation._splits(serial, 3, None, 0):
        assert test.sum() == 30 and data.t[train].max() < data.t[test].min()


@pytest.mark.parametrize(
    ("options", "message"), [({"folds": 1}, "from 2"), ({"groups": "g"}, "groups")]
)
def test_impossible_folds_are_refused(options, message):
    with pytest.raises(asm.SmoothError, match=message):
        asm.smooth("y ~ x1", surface()).fit().cross_validate(**options)
