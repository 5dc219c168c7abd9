"""Likelihoods with several predictors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import addsmooth as asm


class Gumbel(asm.Likelihood):
    predictors = ("mean", "log_scale")

    def variance(self, mean):
        return np.exp(2 * self.shape[0]) * np.pi**2 / 6

    def loglikes(self, y, mean, weights, scale):
        size = np.exp(self.shape[0])
        return weights * stats.gumbel_r.logpdf(y, mean - np.euler_gamma * size, size)

    def derivatives(self, y, predictors):
        mean, rate = predictors[0], np.exp(-predictors[1])
        pull = 1 - np.exp(-(y - mean) * rate - np.euler_gamma)
        information = [[rate**2, -rate], [-rate, np.full(len(y), 1 + np.pi**2 / 6)]]
        return np.array([pull * rate, pull * (y - mean) * rate - 1]), np.array(information)


def draw(n, mean, log_scale):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((n, 2)), columns=["x", "z"])
    data = data.assign(mean=mean, log_scale=log_scale)
    return data.assign(y=data["mean"] + np.exp(data.log_scale) * (rng.gumbel(size=n) - 0.5772))


def test_linear_predictors_give_the_maximum_likelihood():
    data = draw(500, lambda d: 1 + 2 * d.x, lambda d: d.z - 1)
    result = asm.smooth("y ~ x", data, family=Gumbel(), predictors={"log_scale": "~ z"}).fit()

    def loss(b):
        size = np.exp(b[2] + b[3] * data.z)
        mode = b[0] + b[1] * data.x - np.euler_gamma * size
        return -stats.gumbel_r.logpdf(data.y, mode, size).sum()

    best = optimize.minimize(loss, [1, 2, -1, 1], tol=1e-9)
    assert_allclose(result.params, best.x[:2], atol=1e-4)
    found = result.predict({"x": [0, 0], "z": [0.1, 0.9]}, which="log_scale")
    assert_allclose(found, best.x[2] + best.x[3] * np.array([0.1, 0.9]), atol=1e-4)
    assert result.llf == pytest.approx(-best.fun, abs=1e-4)
    assert f"{-best.fun:.2f}" in str(result.summary())
    assert result.aic == pytest.approx(2 * best.fun + 8, abs=1e-3)


@pytest.mark.parametrize("n", [2000, 90_000])
def test_each_predictor_finds_its_own_curve(n):
    data = draw(n, lambda d: np.sin(6 * d.x), lambda d: np.cos(5 * d.z) - 1)
    model = asm.smooth("y ~ s(x) + s(z)", data, family=Gumbel(), predictors={"log_scale": "~ s(z)"})
    result = model.fit()
    assert result.converged
    assert np.mean((result.fittedvalues - data["mean"]) ** 2) < 2 / n
    assert np.mean((result.predict(data, which="log_scale") - data.log_scale) ** 2) < 12 / n
