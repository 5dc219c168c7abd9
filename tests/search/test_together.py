"""What the default fit must not depend on, and what it must get right where features meet."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import addsmooth as asm
from tests.cases import quietly, surface

PAIRS = np.arange(1000) // 2


@pytest.mark.parametrize(
    ("family", "sd", "draw"),
    [
        ("binomial", 2.0, lambda rng, eta: rng.binomial(1, special.expit(eta))),
        ("poisson", 1.5, lambda rng, eta: rng.poisson(np.exp(eta - 1))),
        ("negativebinomial", 1.0, lambda rng, eta: rng.poisson(rng.gamma(2, np.exp(eta - 1) / 2))),
    ],
)
def test_groups_of_two_rows_shrink_no_slope(family, sd, draw):
    found = []
    for rng in map(np.random.default_rng, range(40)):
        x = rng.normal(size=1000)
        data = {"x": x, "g": PAIRS, "y": draw(rng, x + rng.normal(0, sd, 500)[PAIRS])}
        result = asm.smooth("y ~ x + re(g)", data, family=family).fit()
        found.append([result.params.x, result.variance_components.sd.iloc[0] / sd])
    assert_allclose(np.mean(found, axis=0), 1, atol=0.1)


def test_nested_groups_agree_with_lme4():
    chicks = asm.datasets.load("grouseticks")
    formula = "ticks ~ height + C(year) + re(location) + re(location:brood)"
    result = asm.smooth(formula, chicks, family="negativebinomial").fit()
    assert_allclose(result.params.iloc[-2:], [1.163, -0.980], atol=0.01)  # glmer.nb
    assert result.family_params["alpha"] == pytest.approx(0.303, abs=0.01)


def test_uneven_noise_does_not_move_an_average_effect():
    rng = np.random.default_rng(0)
    x, treated = rng.random(8000), rng.integers(2, size=8000)
    y = np.sin(4 * x) + 4 * x * treated + (0.1 + 3 * x) * rng.normal(size=8000)
    result = asm.smooth("y ~ s(x) + treated", {"x": x, "treated": treated, "y": y}).fit()
    assert abs(result.params.treated - 2) < 3 * result.bse.treated < 0.2
    quiet, loud = result.predict({"x": [0.1, 0.9], "treated": [0, 0]}, which="sd")
    assert loud > 2 * quiet


@pytest.mark.parametrize("n", [4000, 45_000])
def test_the_noise_follows_a_factor_of_many_levels(n):
    rng = np.random.default_rng(0)
    x, g, sds = rng.random(n), rng.integers(40, size=n), np.exp(rng.normal(0, 0.6, 40))
    data = pd.DataFrame({"x": x, "g": g, "y": np.sin(4 * x) + sds[g] * rng.normal(size=n)})
    found = asm.smooth("y ~ s(x) + C(g)", data).fit().predict(data, which="sd")
    assert np.abs(np.log(found / sds[g])).mean() < 0.12


def test_the_names_of_levels_do_not_matter():
    data = surface(600)
    data["y"] += (data.g == "b") * np.sin(5 * data.x2)
    renamed = data.assign(g=data.g.map({"a": "z", "b": "k", "c": "m"}))
    first, second = (asm.smooth("y ~ lla(x1, x2, g)", own).fit() for own in (data, renamed))
    assert_allclose(first.fittedvalues, second.fittedvalues, atol=1e-4)


@pytest.mark.parametrize("digits", [1, 2, 12])
def test_the_sign_of_a_covariate_does_not_matter(digits):
    data = surface(1500).round({"x1": digits, "x2": digits})
    data["y"] += 2 * np.exp(-60 * ((data.x1 - 0.3) ** 2 + (data.x2 - 0.7) ** 2))
    flipped = data.assign(x1=-data.x1)
    first, second = (asm.smooth("y ~ lla(x1, x2)", own).fit() for own in (data, flipped))
    assert_allclose(first.fittedvalues, second.fittedvalues, atol=1e-4)


def test_a_forecast_follows_the_trend_and_not_the_last_wiggle():
    t = np.arange(2000.0)
    y = t / 1000 + 0.3 * np.sin(t / 20) + 0.05 * np.random.default_rng(0).normal(size=2000)
    result = asm.smooth("y ~ s(t)", {"t": t, "y": y}, serial=False).fit()
    assert quietly(result.predict, {"t": [2400.0]}).item() == pytest.approx(2.4, abs=0.5)


def test_a_file_without_rows_gives_away_no_lone_row(tmp_path):
    data = surface(600).assign(unit=np.r_[0, 1 + np.arange(599) % 50])
    data.loc[0, "z"] = 0.31415926
    asm.smooth("y ~ s(x1) + z + C(unit)", data).fit().save(tmp_path / "fit", data=False)
    for values in np.load(tmp_path / "fit").values():
        assert not np.isclose(values.astype(float), 0.31415926, rtol=1e-7).any()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ s(x1)", {"variance": "~ s(zero)"}, "zero is constant"),
        ("y ~ lla(x1, x2, by=zero)", {}, "zero is zero in every row"),
    ],
)
def test_a_useless_column_is_named(data, formula, options, message):
    with pytest.raises(asm.SmoothError, match=message):
        asm.smooth(formula, data.assign(zero=0.0), **options).fit()


def test_given_windows_refuse_serial_errors_and_do_not_look_for_them():
    data = surface(500).assign(t=np.arange(500.0))
    data["y"] += np.random.default_rng(0).normal(size=50).repeat(10)
    formula = "y ~ s(t) + ladd(x1, x2, window=0.5)"
    assert asm.smooth(formula, data).fit().rho == 0
    with pytest.raises(asm.SmoothError, match="Remove window="):
        asm.smooth(formula, data, serial="t").fit()
