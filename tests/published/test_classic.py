"""The estimators as published, against dense solves of their defining criteria."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import addsmooth as asm
from tests.cases import quietly, surface
from tests.oracles import dense

X, H, WINDOW, LOCAL_H = (
    ["x1", "x2"],
    np.array([0.35, 0.45]),
    np.array([0.4, 0.45]),
    np.array([0.3, 0.35]),
)
POINTS = np.array([[0.5, 0.5], [0.2, 0.7], [0.9, 0.15], [0.05, 0.4]])
GIVEN = "h=H, window=WINDOW, local_h=LOCAL_H, penalty=0.4"


def predict(formula, data, at=POINTS, **options):
    result = asm.smooth(f"y ~ {formula}", data).fit(classic=True, **options)
    return quietly(result.predict, pd.DataFrame(at, columns=X)).to_numpy()


def grids(x, count):
    return [np.linspace(column.min(), column.max(), count) for column in x.T]


@pytest.mark.parametrize("kernel", dense.SHAPES)
def test_local_linear_with_each_kernel_and_weights(data, kernel):
    result = asm.smooth("y ~ ll(x1, x2, h=H, kernel=kernel)", data, weights="w").fit()
    x, w = data[X].to_numpy(), data.w.to_numpy() / data.w.mean()
    hat = dense.local_linear(x, x, H, dense.SHAPES[kernel], w)
    assert_allclose(result.fittedvalues, hat @ data.y, atol=1e-10)
    assert_allclose(result.get_prediction().var_pred_mean, result.scale * hat**2 @ (1 / w))


def test_other_terms_join_by_the_profile_formula(data):
    result, x = asm.smooth("y ~ ll(x1, x2, h=H) + z + g", data).fit(), data[X].to_numpy()
    local = dense.local_linear(x, x, H)
    rest, columns = np.eye(len(x)) - local, np.column_stack([data.z, data.g == "b", data.g == "c"])
    columns = columns - columns.mean(axis=0)
    gain = np.linalg.solve(columns.T @ rest @ columns, columns.T @ rest)
    hat = local + rest @ columns @ gain
    assert_allclose(result.fittedvalues, hat @ data.y, atol=1e-9)
    assert_allclose(result.hat_matrix_diag, np.diag(hat), atol=1e-9)
    assert_allclose(result.params.iloc[1:], gain @ data.y, atol=1e-9)
    assert_allclose(result.cov_params().iloc[1:, 1:], result.scale * gain @ gain.T, atol=1e-10)


@pytest.mark.parametrize("kernel", dense.SHAPES)
def test_smooth_backfitting_minimises_the_seminorm(data, kernel):
    x, nodes = data[X].to_numpy(), grids(data[X].to_numpy(), 26)
    first, second = dense.smooth_backfit(x, nodes, H, dense.SHAPES[kernel])
    found = predict(
        "s(x1, h=H[0], kernel=k) + s(x2, h=H[1], kernel=k)".replace("=k", f"={kernel!r}"),
        data,
        np.column_stack(nodes),
    )
    assert_allclose(found, (first + second)[:, 0] @ data.y, atol=1e-5)


def test_the_lectures_iteration_converges_to_the_local_constant_solve(data):
    x, y = data[X].to_numpy(), data.y.to_numpy()
    nodes = grids(x, 26)
    shares = [dense.trapezoid_shares(x[:, j], nodes[j], H[j], dense.EPANECHNIKOV) for j in (0, 1)]
    parts = np.zeros((2, 26))
    for _ in range(100):
        for j in (0, 1):
            parts[j] = (
                shares[j].T @ (y - y.mean() - shares[1 - j] @ parts[1 - j]) / shares[j].sum(axis=0)
            )
    found = predict(
        "s(x1, h=H[0], degree=0) + s(x2, h=H[1], degree=0)", data, np.column_stack(nodes)
    )
    assert_allclose(found, y.mean() + parts.sum(axis=0), atol=1e-5)


def test_local_additive_is_smooth_backfitting_in_a_box(data):
    x, found = data[X].to_numpy(), predict("ladd(x1, x2, window=WINDOW, local_h=LOCAL_H)", data)
    same_grid = [dense.box_plane(x, point, WINDOW, LOCAL_H)[0] @ data.y for point in POINTS]
    fine_grid = [
        dense.box_plane(x, point, WINDOW, LOCAL_H, per_h=15)[0] @ data.y for point in POINTS
    ]
    assert_allclose(found, same_grid, atol=1e-7)
    assert_allclose(found, fine_grid, atol=0.01)


def test_theorem_2_lla_minimises_the_connected_seminorm(data):
    x, y = data[X].to_numpy(), data.y.to_numpy()
    for point, found in zip(POINTS, predict(f"lla(x1, x2, {GIVEN})", data), strict=True):
        full, local, eta = dense.connected_terms(x, point, H, WINDOW, LOCAL_H)
        design = np.column_stack([np.ones(len(x)), x - point])
        pilot = dense.box_plane(x, point, WINDOW, LOCAL_H) @ y

        def errors(beta, full=full, pull=0.4 * eta * local, design=design, pilot=pilot):
            return np.r_[
                np.sqrt(full) * (y - design @ beta), np.sqrt(pull) * (design @ (beta - pilot))
            ]

        assert found == pytest.approx(optimize.least_squares(errors, np.zeros(3)).x[0], abs=1e-6)


def test_nwa_is_equation_2_12(data):
    x, y = data[X].to_numpy(), data.y.to_numpy()
    result = asm.smooth(f"y ~ nwa(x1, x2, {GIVEN})", data).fit(classic=True)
    at = pd.DataFrame(POINTS, columns=X)
    table = quietly(result.local_additivity, at).assign(fit=quietly(result.predict, at))
    for point, row in zip(POINTS, table.itertuples(), strict=True):
        full, _, eta = dense.connected_terms(x, point, H, WINDOW, LOCAL_H)
        pilot, pull = dense.box_plane(x, point, WINDOW, LOCAL_H)[0] @ y, 0.4 * eta
        expected = (full @ y + pull * pilot) / (full.sum() + pull), eta, pull / (full.sum() + pull)
        assert_allclose([row.fit, row.eta, row.W2], expected, atol=1e-7)


def test_the_penalty_holds_where_its_kernel_sum_is_empty():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(size=(150, 8))).add_prefix("x")
    truth = (table**2).sum(axis=1)
    table["y"] = truth + 0.1 * rng.standard_normal(150)
    term = f"lla({', '.join(table.columns[:8])}, h=0.3, window=2, local_h=0.4, penalty=1e4)"
    result = asm.smooth(f"y ~ {term}", table).fit(classic=True)
    pilot = asm.smooth("y ~ " + " + ".join(f"s(x{j}, h=0.4)" for j in range(8)), table)
    assert_allclose(result.fittedvalues, pilot.fit(classic=True).fittedvalues, atol=0.02)


def test_gpe_equals_the_dense_solve():
    data, h = surface(80), np.array([0.6, 0.7])
    nodes = grids(data[X].to_numpy(), 25)
    at = np.array(np.meshgrid(*nodes, indexing="ij")).reshape(2, -1).T
    expected = dense.globally_penalised(data[X].to_numpy(), nodes, h, 0.05) @ data.y
    assert_allclose(
        predict("gpe(x1, x2, h=[0.6, 0.7], penalty=0.05)", data, at), expected, atol=1e-6
    )


def test_gpe_runs_from_local_linear_to_smooth_backfitting():
    data, inner = surface(400), [[0.5, 0.5], [0.45, 0.55]]
    path = {r: predict(f"gpe(x1, x2, h=0.2, penalty={r})", data, inner) for r in (1e-8, 1e5)}
    assert_allclose(path[1e-8], predict("ll(x1, x2, h=0.2)", data, inner), atol=0.005)
    assert_allclose(path[1e5], predict("s(x1, h=0.2) + s(x2, h=0.2)", data, inner), atol=0.005)
    formulas = [f"y ~ gpe(x1, x2, h=0.2, penalty={r})" for r in (0, 0.01, 0.1, 1, "np.inf")]
    assert np.all(np.diff([asm.smooth(f, data).fit().hat_matrix_trace for f in formulas]) < 0)


def test_regions_choose_smaller_windows_where_the_surface_interacts():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(size=(400, 2)), columns=X)
    table["y"] = 4 * np.exp(-40 * ((table - 0.8) ** 2).sum(axis=1)) + 0.2 * rng.standard_normal(400)
    result = asm.smooth("y ~ ladd(x1, x2)", table).fit(classic=True)
    far, near = result.local_additivity(pd.DataFrame([[0.2, 0.2], [0.8, 0.8]], columns=X)).eta
    assert near < 0.6 * far


def test_singular_designs_are_widened_and_counted(data):
    result = asm.smooth("y ~ ll(x1, x2, h=0.06)", data).fit()
    assert np.abs(result.resid).max() < 1.5
    assert "The bandwidth was widened at" in str(result.summary())
