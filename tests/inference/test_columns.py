"""A column that is transformed, or in several terms, is followed through all of them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import addsmooth as asm
from tests.cases import quietly, surface

FORMULAS = [
    "s(x2) + x1 + I(x1**2)",
    "s(x2) + x1 * g",
    "s(np.log(x1)) + z",
    "lla(np.sqrt(x1), x2) + x1:z",
    "s(x2) + bs(x1, df=4)",
    "s(x2, by=x1) + s(z)",
]


@pytest.mark.parametrize("terms", FORMULAS)
def test_an_effect_averages_predictions_in_the_columns_units(data, terms):
    result, at = asm.smooth(f"y ~ {terms}", data).fit(), np.array([0.2, 0.5, 0.9])

    def averaged(values):
        return np.array([quietly(result.predict, data.assign(x1=v)).mean() for v in values])

    contrast = result.partial_effect("x1", at=at, reference=0.5)
    assert_allclose(contrast.effect, averaged(at) - averaged([0.5]), atol=1e-9)
    slopes = (averaged(at + 1e-5) - averaged(at - 1e-5)) / 2e-5
    assert_allclose(result.partial_effect("x1", at, derivative=True).effect, slopes, atol=1e-5)
    assert result.partial_effect("x1", at=data.x1).effect.mean() == pytest.approx(0, abs=2e-3)
    assert result.plot_partial("x1", cpr=True).axes[0].get_xlabel() == "x1"


@pytest.mark.parametrize("terms", ["s(x2) + x1 * g", "s(x1, by=g) + C(g)"])
def test_a_factors_effect_averages_over_its_interactions(data, terms):
    result = asm.smooth(f"y ~ {terms}", data).fit()
    averages = np.array([result.predict(data.assign(g=level)).mean() for level in "abc"])
    assert_allclose(
        result.partial_effect("g", reference="a").effect, averages - averages[0], atol=1e-9
    )
    assert len(result.plot_partial("g").axes[0].get_xticks()) == 3


def test_an_effect_outside_the_data_warns(data):
    with pytest.warns(asm.ExtrapolationWarning):
        asm.smooth("y ~ s(x1)", data).fit().partial_effect("x1", at=[3])


@pytest.mark.parametrize(
    ("terms", "name", "signal"),
    [
        ("s(x1) + z + I(z**2)", "z", lambda d: 6 * (d.z - 0.5) ** 2),
        ("s(x1) + s(z) + z:w + w", "z", lambda d: 4 * (d.z - 0.5) * (d.w - 1.25)),
        ("s(x1, by=g) + g", "g", lambda d: np.sin(6 * d.x1) * np.where(d.g == "a", 1, -0.5)),
        ("s(x1) + s(x2, by=z)", "z", lambda d: 2 * d.z * np.sin(6 * d.x2)),
    ],
)
def test_significance_covers_every_term_of_a_column(terms, name, signal):
    data = surface(400)
    null = data.y - data.truth + np.sin(4 * data.x1)
    absent, present = (
        asm.smooth(f"y ~ {terms}", data.assign(y=y)).fit().test_significance(name).pvalue
        for y in (null, null + signal(data))
    )
    assert present < 1e-4 and absent > 0.02


@pytest.mark.parametrize(
    "term", ["s((z - z.mean()) / z.std())", "I(z - np.mean(z))", "s(z.rank())", "C(z > z.median())"]
)
def test_an_expression_of_the_whole_column_is_not_recomputed_on_new_rows(data, term):
    result = asm.smooth(f"y ~ s(x1) + {term}", data).fit()
    assert_allclose(result.predict(data), result.fittedvalues)
    with pytest.raises(asm.SmoothError, match="depends on other rows"):
        result.predict(data.head(3))


def test_dummies_without_an_intercept_hold_the_level(data):
    ours, theirs = (fit("y ~ x1 + g - 1", data).fit() for fit in (asm.smooth, smf.ols))
    for name in ("rsquared", "rsquared_adj", "df_model"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name))
    pd.testing.assert_series_equal(ours.bse.sort_index(), theirs.bse.sort_index())
    pd.testing.assert_series_equal(ours.params.sort_index(), theirs.params.sort_index())
    cells, contrasts = (asm.smooth(f"y ~ s(x1) + g{end}", data).fit() for end in (" - 1", ""))
    assert_allclose(cells.params, contrasts.params * [0, 1, 1] + contrasts.params.Intercept, 1e-4)
