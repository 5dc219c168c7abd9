"""What the search must find, and must not invent, in hard designs."""

import numpy as np
import pandas as pd
import pytest

import addsmooth as asm
from tests.cases import quietly, rmse


def error_of_lla(rows, count, truth, noise=0.3):
    rng = np.random.default_rng(rows)
    table = pd.DataFrame(x := rng.uniform(size=(rows, count))).add_prefix("x")
    formula, mean = f"y ~ lla({', '.join(table)})", truth(x.T)
    return rmse(
        asm.smooth(formula, table.assign(y=rng.normal(mean, noise))).fit().fittedvalues, mean
    )


@pytest.mark.parametrize("rows", [10_000, 20_000, 30_001])
def test_five_pairs_are_found_on_both_sides_of_a_threshold(rows):
    assert error_of_lla(rows, 10, lambda x: 5 * (x[::2] * x[1::2]).sum(axis=0)) < 0.02


def test_a_triple_is_found_where_no_pair_interacts():
    assert error_of_lla(2000, 6, lambda x: 20 * (x[:3] - 0.5).prod(axis=0), 0.2) < 0.06


@pytest.mark.parametrize("crowd", [np.zeros(4400), np.linspace(0, 1, 4400)], ids=["tied", "dense"])
def test_the_rows_beside_a_crowd_keep_their_curve(crowd):
    rng = np.random.default_rng(0)
    x = np.r_[crowd, rng.uniform(5, 15, 600)]
    fitted = asm.smooth("y ~ s(x)", {"x": x, "y": rng.normal(np.sin(x), 0.2)}).fit().fittedvalues
    assert rmse(fitted[x > 1], np.sin(x[x > 1])) < 0.06


def test_a_heap_of_ties_leaves_the_slope_alone():
    def slope(seed, heap):
        rng = np.random.default_rng(seed)
        x = np.r_[np.full(heap, 2.0), rng.normal(2, 0.5, 3000)]
        fit = asm.smooth("y ~ s(x)", {"x": x, "y": rng.normal(-0.1 * x**2, 0.35)}).fit()
        return fit.derivatives({"x": [2.0]}).x.item()

    tied, plain = (rmse([slope(seed, heap) for seed in range(8)], -0.4) for heap in (1000, 0))
    assert tied < 1.5 * plain


def test_one_high_reading_of_ozone_makes_no_peak():
    air, still = (
        asm.datasets.load("airquality"),
        {"Solar.R": 207, "Wind": 2.5, "Temp": range(76, 96)},
    )
    assert asm.smooth("Ozone ~ lla(Solar.R, Wind, Temp)", air).fit().predict(still).max() < 130


def test_errors_between_the_rows_stay_on_the_responses_scale():
    homes = asm.datasets.load("sacramento")
    result = asm.smooth("np.log(price) ~ lla(latitude, longitude)", homes).fit()
    assert result.partial_effect("longitude").se.max() < np.log(homes.price).std()


def test_a_patch_of_loud_noise_keeps_no_window():
    def windows(seed):
        x = (rng := np.random.default_rng(seed)).uniform(size=600)
        y = rng.normal(np.sin(6 * x), 0.15 * np.exp(2.5 * x))
        findings = asm.smooth("y ~ s(x)", {"x": x, "y": y}).fit().analysis.fit.selection.findings
        return any(finding.role == "window" for finding in findings)

    assert sum(map(windows, range(20))) <= 2


def test_a_precise_curve_follows_its_tangent_beyond_a_thin_tail():
    x = np.random.default_rng(0).lognormal(size=100)
    result = asm.smooth("y ~ s(x)", {"x": x, "y": np.log(x)}).fit()
    assert quietly(result.predict, {"x": [2 * x.max()]}).item() == pytest.approx(
        np.log(x.max()) + 1, abs=0.2
    )
