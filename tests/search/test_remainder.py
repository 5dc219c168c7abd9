"""Shrinkage inside lla(), and the remainder."""

from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import addsmooth as asm
from addsmooth.projection.bases.remainder import JITTER, Remainder, distances, kernel
from addsmooth.search.metric import Metric, Residuals
from tests.cases import quietly, rmse


def ridge(n, seed=0, noise=0.1):
    """A wave along a diagonal of six covariates, which no product of a few can follow."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.random((n, 6))).add_prefix("x")
    truth = data.sum(axis=1) / 2 + np.sin(4 * data.sum(axis=1))
    return data.assign(y=truth + rng.normal(0, noise, n)), truth


def without_it(data, new, **options):
    """Predict by products and windows alone, as a term with `by` has no remainder."""
    fit = asm.smooth("y ~ lla(., by=one) - 1", data.assign(one=1.0), **options).fit()
    return quietly(fit.predict, new.assign(one=1.0), which="linear")


def remainder_of(result):
    bases = result.analysis.fit.selection.columns.blocks.bases
    return next((basis for basis in bases if isinstance(basis, Remainder)), None)


@pytest.fixture(scope="module")
def result():
    return asm.smooth("y ~ lla(.)", ridge(500)[0]).fit()


def test_it_fits_what_curves_and_products_cannot(result):
    new, truth = ridge(1000, 1)
    both = quietly(result.predict, new), without_it(ridge(500)[0], new)
    assert remainder_of(result) and rmse(both[0], truth) < rmse(both[1], truth) / 2


def test_intervals_cover_with_it():
    surfaces = [
        lambda x: 2 * np.sin(2 * x.sum(axis=1)),
        lambda x: 3 * np.exp(-4 * np.square(x - 0.5).sum(axis=1)),
        lambda x: 3 * x.max(axis=1) + 2 * np.abs(x.x0 - x.x1 + x.x2 - x.x3),
        lambda x: x.sum(axis=1) / 2 + np.sin(4 * x.sum(axis=1)),
    ]
    rng, covered = np.random.default_rng(0), []
    for surface in surfaces:
        x = pd.DataFrame(rng.random((1500, 6))).add_prefix("x")
        fit = asm.smooth("y ~ lla(.)", x.assign(y=rng.normal(surface(x), 0.1))[:500]).fit()
        frame = quietly(fit.get_prediction, x[500:]).summary_frame()
        covered.append(surface(x[500:]).between(frame.mean_ci_lower, frame.mean_ci_upper).mean())
        assert remainder_of(fit)
    assert 0.92 < np.mean(covered) < 0.99


def test_it_serves_other_families():
    (data, truth), rng = ridge(1200), np.random.default_rng(0)
    data["y"] = rng.random(1200) < special.expit(3 * (truth - 1.5))
    fit = asm.smooth("y ~ lla(.)", data, family="binomial").fit()
    both = fit.predict(which="linear"), without_it(data, data, family="binomial")
    with_it, without = (rmse(own, 3 * (truth - 1.5)) for own in both)
    assert remainder_of(fit) and with_it < 0.8 * without


def test_an_additive_truth_gets_none():
    data = ridge(400)[0].assign(y=lambda d: d.x0**2 + np.random.default_rng(1).normal(0, 0.1, 400))
    assert remainder_of(asm.smooth("y ~ lla(.)", data).fit()) is None


def test_its_columns_have_the_kernel_as_their_covariance(result):
    basis, points = remainder_of(result), result.analysis.design.points
    bumps = kernel(distances(basis.coordinates(points), basis.landmarks), basis.smooth)
    among = kernel(distances(basis.landmarks, basis.landmarks), basis.smooth)
    expected = bumps @ np.linalg.solve(among + JITTER * np.eye(basis.size), bumps.T)
    assert_allclose(basis.rows(points) @ basis.rows(points).T, expected, atol=1e-6)


def test_no_landmark_is_a_row(result):
    basis = remainder_of(result)
    rows = basis.coordinates(result.analysis.design.points)
    assert np.abs(rows[:, None] - basis.landmarks).max(axis=2).min() > 1e-4


@pytest.mark.parametrize("smooth", [False, True])
def test_the_metric_has_the_gain_and_the_gradient_of_dense_reml(smooth):
    rng = np.random.default_rng(0)
    x, roots = rng.random((60, 3)), rng.uniform(0.5, 1.5, 60)
    y, spent = roots * np.sin(5 * x[:, 0] * x[:, 1]), 0.9 * np.linalg.qr(x * roots[:, None])[0]
    precision = np.eye(60) - spent @ spent.T
    rows = Residuals(precision @ y, roots, spent, y @ precision @ y, 60, 0.05)
    metric = Metric(rows, x, np.array([0, 1, 1]), np.arange(20), np.array([0.5, 1.0]), smooth)

    def deviance(logs, variance):
        points = replace(metric, logs=logs).points
        bumps = kernel(distances(points, points[:20]), smooth)
        prior = bumps @ np.linalg.solve(bumps[:20] + JITTER * np.eye(20), bumps.T)
        total = np.linalg.inv(precision) + variance * prior * np.outer(roots, roots)
        return y @ np.linalg.solve(total, y) / 0.05 + np.linalg.slogdet(total)[1]

    logs, variance = metric.logs, metric.variance
    assert metric.gain == pytest.approx(deviance(logs, 0) - deviance(logs, variance), rel=1e-5)
    steps = [deviance(logs + h, variance) - deviance(logs - h, variance) for h in 1e-4 * np.eye(2)]
    assert_allclose(metric.gradient(), np.array(steps) / 2e-4, rtol=1e-3)


def test_effects_and_slopes_agree_with_predictions(result):
    data = ridge(500)[0]
    effect = result.partial_effect("x0", at=[0.8], reference=0.2).effect.item()
    high, low = (quietly(result.predict, data.assign(x0=x)).mean() for x in (0.8, 0.2))
    assert effect == pytest.approx(high - low)
    row = data[:1]
    ends = [quietly(result.predict, row.assign(x1=row.x1 + h)).item() for h in (1e-4, -1e-4)]
    assert result.derivatives(row).x1.item() == pytest.approx(np.subtract(*ends) / 2e-4, abs=0.02)


@pytest.mark.parametrize("rows", [True, False])
def test_it_is_saved(result, rows, tmp_path):
    result.save(tmp_path / "fit", data=rows)
    new = ridge(20, 2)[0]
    fits = asm.load(tmp_path / "fit"), result
    assert_allclose(*(quietly(own.get_prediction, new).summary_frame() for own in fits), rtol=1e-6)


def test_useless_columns_cost_little_and_are_seldom_significant():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((1600, 60))).add_prefix("x")
    truth = np.sin(6 * data.x0) + 2 * data.x1 + 6 * (data.x2 - 0.5) ** 2 + data.x3 * data.x1
    train = data.assign(y=truth + rng.normal(0, 0.5, 1600))[:600]
    wide, narrow = (asm.smooth(f"y ~ lla({own})", train).fit() for own in (".", "x0, x1, x2, x3"))
    errors = [rmse(quietly(fit.predict, data[600:]), truth[600:]) ** 2 for fit in (wide, narrow)]
    table = wide.importance()
    assert errors[0] < 2 * errors[1] and set(table.index[:4]) == {"x0", "x1", "x2", "x3"}
    assert (table.pvalue[4:] < 0.05).mean() < 0.13 and 0.35 < table.pvalue[4:].mean() < 0.65
    lines = str(wide.summary()).splitlines()
    assert max(map(len, lines)) <= 100 and any(line.startswith("45 more") for line in lines)
    assert 4 <= len(wide.plot_partial().axes) <= 12


def test_a_pair_that_acts_only_together_is_found_among_many_columns():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(500, 80))).add_prefix("x")
    result = asm.smooth(
        "y ~ lla(.)", data.assign(y=data.x7 * data.x50 + rng.normal(size=500))
    ).fit()
    assert result.interactions().index[0] == "x7:x50"


def test_a_dask_table_gets_one_too():
    data, truth = ridge(1500, noise=0.3)
    parts = dd.from_pandas(data, npartitions=3)
    fit = asm.smooth("y ~ lla(.)", parts).fit(budget=asm.Budget(partition_rows=1000))
    assert remainder_of(fit) and rmse(fit.predict(parts).compute(), truth) < 0.25
