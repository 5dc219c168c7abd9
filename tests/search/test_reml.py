"""The one solve and the one criterion, against dense algebra, at tunings that were selected."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import addsmooth as asm
from addsmooth.fitting.error_model import Errors
from addsmooth.search.finish import converged
from addsmooth.search.selection import smoothness_error
from addsmooth.search.stages import Search
from tests.cases import quietly, surface

FORMULAS = {
    "curves": "s(x1) + s(x2, by=g) + s(z, by=w) + g",
    "products and windows": "lla(x1, x2) + z",
    "factor and cycle": "lla(x1, g) + s(x2, period=1)",
    "slopes, eliminated and dense": "s(x1) + re(unit, x1) + re(site, x2)",
    "group curves": "s(x1) + re(site, s(x1))",
    "fixed effects": "s(x1) + C(unit) + re(site)",
}


@pytest.fixture(scope="module")
def table():
    data, rng = surface(320), np.random.default_rng(1)
    data["unit"], data["site"] = np.arange(320) // 8, rng.integers(9, size=320)
    data["y"] += 4 * np.exp(-150 * ((data.x1 - 0.7) ** 2 + (data.x2 - 0.3) ** 2))
    return data.assign(
        y=data.y
        + 0.3 * np.sin(data.unit) * (1 + 2 * data.x1)
        + np.cos(3 * data.unit) * data.x1
        + 0.4 * np.cos(data.site) * data.x2
    )


def written_out(columns, points):
    """The design matrix and the penalty, on the columns that are kept."""
    blocks = columns.blocks
    kept = np.r_[columns.kept, blocks.dense_size : blocks.size]
    groups = [columns.group_penalty] * (blocks.grouped.count if blocks.grouped else 0)
    return blocks.read(np.eye(blocks.size), points)[:, kept], linalg.block_diag(
        columns.penalty_matrix(), *groups
    )


def serial_precision(first, nugget, rows):
    """Regress each row on the 12 before it, which is exact without a nugget."""
    apart = np.abs(np.subtract.outer(range(rows), range(rows)))
    correlation = (1 - nugget) * (first / (1 - nugget)) ** apart + nugget * np.eye(rows)
    root = np.zeros((rows, rows))
    for i in range(rows):
        near = slice(max(i - 12, 0), i + 1)
        last = np.linalg.inv(correlation[near, near])[-1]
        root[i, near] = last / np.sqrt(last[-1])
    return root.T @ root


@pytest.mark.parametrize("serial", [False, "order"])
@pytest.mark.parametrize("terms", FORMULAS.values(), ids=FORMULAS)
def test_fit_leverages_and_variances_equal_the_dense_solve(table, terms, serial):
    table = table.assign(order=range(320))
    model = asm.smooth(f"y ~ {terms}", table, weights="w", variance="constant", serial=serial)
    result, w = model.fit(), table.w.to_numpy() / table.w.mean()
    selection = result.analysis.fit.selection
    z, penalty = written_out(selection.columns, result.analysis.design.points)
    precision = serial_precision(result.rho, result.nugget, 320) * np.sqrt(np.outer(w, w))
    inverse = np.linalg.inv(z.T @ precision @ z + penalty)
    hat = z @ inverse @ z.T @ precision
    assert_allclose(result.fittedvalues, hat @ table.y, atol=1e-7)
    assert result.hat_matrix_trace == pytest.approx(np.trace(hat), abs=1e-6)
    if serial:
        return
    assert_allclose(result.hat_matrix_diag, np.diag(hat), atol=1e-8)
    # What the penalties' uncertainty adds is the same under every cov_type.
    added = quietly(result.get_prediction).var_pred_mean - result.scale * np.diag(hat) / w
    assert added.min() + 1e-9 >= 0 and added.mean() < 0.5 * result.scale * np.diag(hat).mean()
    allowance = result.scale * (np.diag(hat) / w - hat**2 @ (1 / w))
    robust = model.fit(cov_type="HC0").get_prediction().var_pred_mean
    assert_allclose(robust, hat**2 @ result.resid**2 + allowance + added, rtol=1e-5)


def test_the_table_brings_in_every_kind_of_part(table):
    result = asm.smooth(
        "y ~ " + FORMULAS["products and windows"], table, weights="w", variance="constant"
    ).fit()
    assert {f.role for f in result.analysis.fit.selection.findings} == {
        "line",
        "curve",
        "product",
        "window",
    }


def state_of(terms, table):
    rows = asm.smooth(f"y ~ {terms}", table, weights="w", variance="constant").observations
    errors = Errors.of(rows, None)
    batch = errors.batch(rows.design.points, rows.response)
    return converged(Search(rows.design.terms, batch, rows.response.family, errors.settings).run())


@pytest.mark.parametrize("terms", FORMULAS.values(), ids=FORMULAS)
def test_the_gradient_equals_finite_differences(table, terms):
    trial = state_of(terms, table).trial
    theta = trial.theta + np.random.default_rng(0).normal(0, 0.2, len(trial.theta))
    steps = 1e-5 * np.eye(len(theta))
    expected = [
        (trial.reml.at(theta + step).deviance - trial.reml.at(theta - step).deviance) / 2e-5
        for step in steps
    ]
    gradient, information = trial.reml.at(theta).derivatives
    assert_allclose(gradient, expected, atol=1e-4)
    assert np.linalg.eigvalsh(information).min() > 0


@pytest.mark.parametrize("terms", FORMULAS.values(), ids=FORMULAS)
def test_the_criterion_is_the_restricted_likelihood(table, terms):
    state = state_of(terms, table)
    w, y = state.rows.local.weights, state.rows.local.y
    mean, precision = state.layout.hyperprior

    def dense(trial):
        z, penalty = written_out(trial.solution.columns, state.rows.local.points)
        free = np.diag(penalty) == 0
        v = np.diag(1 / w) + z[:, ~free] @ np.linalg.solve(
            penalty[np.ix_(~free, ~free)], z[:, ~free].T
        )
        contrasts = linalg.null_space(z[:, free].T)
        inner, seen = contrasts.T @ v @ contrasts, contrasts.T @ y
        prior = (trial.theta - mean) @ precision @ (trial.theta - mean)
        layout = state.layout
        products = [layout.spans[name] for name, p in layout.parts.items() if p.role == "product"]
        prior += trial.reml.product_price * np.sum(
            1 / trial.solution.columns.penalty[layout.marked(products)]
        )
        return (
            len(seen) * np.log(seen @ np.linalg.solve(inner, seen))
            + np.linalg.slogdet(inner)[1]
            + prior
        )

    first, second = state.trial, state.trial.reml.at(state.trial.theta - 0.3)
    assert first.deviance - second.deviance == pytest.approx(dense(first) - dense(second), abs=1e-5)


def test_the_smoothness_error_follows_the_slopes_of_the_coefficients(table):
    state = state_of("s(x1) + s(x2)", table)
    trial, root = state.trial, smoothness_error(state)
    steps = 1e-5 * np.eye(len(trial.theta))
    slopes = (
        np.array(
            [
                trial.reml.at(trial.theta + step).solution.coefficients
                - trial.solution.coefficients
                for step in steps
            ]
        )
        / 1e-5
    )
    expected = slopes.T @ np.linalg.solve(trial.derivatives[1] / 2, slopes)
    assert_allclose(root @ root.T, expected, atol=1e-3 * expected.max())


@pytest.mark.parametrize("terms", FORMULAS.values(), ids=FORMULAS)
def test_moments_add(table, terms):
    state = state_of(terms, table)
    parts = [state.rows.local.take(rows) for rows in (np.arange(100), np.arange(100, 320))]
    first, second = (state.working(part).moments(state.layout.blocks) for part in parts)
    for name in ("gram", "own", "link", "rows"):
        assert_allclose(
            getattr(first + second, name), getattr(state.system.moments, name), atol=1e-8
        )
