"""The public engine, on arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import addsmooth as asm
from addsmooth.projection import (
    Additive,
    Block,
    Columns,
    Distance,
    Full,
    Nonadditivity,
    Points,
    Sample,
    Seminorm,
    mix,
    profile,
    project,
)
from tests.cases import every_fit
from tests.oracles import dense

RNG = np.random.default_rng(0)
X, Y = RNG.uniform(size=(80, 2)), RNG.standard_normal(80)
NORM = Seminorm(Sample.of(X), bandwidth=0.5)


@every_fit
def test_transpose_and_leverage_agree_with_the_hat_matrix(case, data):
    smoother = case.fit(data.head(60), " + z", weights="w").analysis.fit.smoother
    identity, new = np.eye(60), smoother.sample.points.take(slice(0, 60, 7))
    hat = smoother.apply(identity)
    assert_allclose(smoother.transpose(identity), hat.T, atol=1e-8)
    assert_allclose(smoother.transpose(np.eye(len(new)), new), hat[::7].T, atol=1e-8)
    assert_allclose(smoother.leverage, np.diag(hat), atol=1e-8)
    assert sum(smoother.traces.values()) == pytest.approx(np.trace(hat))


@pytest.mark.parametrize(
    ("space", "norm"),
    [
        (Full(), NORM),
        (Additive(), NORM),
        (Additive(), NORM.within(0.6)),
        (Full(), NORM + 2 * Nonadditivity()),
        (Full(), NORM + 2 * Distance(project(Additive(), NORM.within(0.6)))),
        (Full(), NORM + 2 * Distance(project(Additive(), NORM))),
    ],
)
def test_projections_reproduce_planes(space, norm):
    at = np.array([[0.3, 0.4], [2.0, -1.0]])
    assert_allclose(project(space, norm).apply(1 + X @ [2, -3], at), 1 + at @ [2, -3], atol=1e-5)


def test_only_the_ratio_of_scales_matters():
    penalty = Distance(project(Additive(), NORM))
    first, second = (project(Full(), norm) for norm in (NORM + 2 * penalty, 3 * NORM + 6 * penalty))
    assert_allclose(first.apply(Y), second.apply(Y))


def test_mix_weighs_smoothers_by_position():
    parts = [project(Full(degree), NORM) for degree in (0, 1)]
    mixed = mix(parts, lambda x: np.column_stack([x[:, 0], 1 - x[:, 0]]))
    assert_allclose(mixed.apply(Y), X[:, 0] * parts[0].apply(Y) + (1 - X[:, 0]) * parts[1].apply(Y))
    assert_allclose(mix(parts, [0, 1]).apply(Y), dense.local_linear(X, X, 0.5) @ Y)


def test_profile_recovers_a_linear_column():
    sample = Sample.of(Points({"x": X, "z": Y[:, None]}))
    columns = Columns.of([Block("z", 1, np.asarray)], sample)
    smoother = profile(project(Full(), Seminorm(sample, 0.5)), columns)
    assert_allclose(smoother.apply(X[:, 0] + 4 * Y, Points({"z": np.ones((1, 1))})), 4)


def test_a_pair_without_a_projection_is_refused():
    with pytest.raises(asm.SmoothError, match="no projection"):
        project(Additive(), NORM + Nonadditivity())
