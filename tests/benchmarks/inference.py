"""Coverage of intervals and bands, and size and power of tests. Every sample is tuned afresh.

python -m tests.benchmarks.inference [coverage] [effects] [tests]
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from scipy.special import expit

import addsmooth as asm
from tests.benchmarks import mgcv
from tests.benchmarks.problems import MAIN, Simulated, covariates, lla, table

NOISES = {"plain": "nonrobust", "heteroskedastic": "nonrobust", "clustered": "cluster"}
SIMULATED = {name: problem for name, problem in MAIN.items() if isinstance(problem, Simulated)}
COVERAGE_RUNS, TEST_RUNS, CLUSTER = 60, 400, 5


def sample(problem, noise, seed):
    """Clusters of five rows share half of the noise variance, and lie close together in x1."""
    rng = np.random.default_rng([seed, problem.n, 1])
    x, errors = problem.draw(rng, problem.n), rng.standard_normal(problem.n)
    u, groups = (x[:, 0] - problem.low) / (1 - problem.low), np.arange(problem.n) // CLUSTER
    if noise == "heteroskedastic":
        errors *= (0.3 + 1.4 * u) / 1.08
    elif noise == "clustered":
        x = x[np.argsort(u + 0.1 * rng.standard_normal(problem.n))]
        errors = (errors + rng.standard_normal(groups[-1] + 1)[groups]) / np.sqrt(2)
    options = {
        "cov_type": NOISES[noise],
        "cov_kwds": {"groups": groups} if noise == "clustered" else None,
    }
    return table(x, problem.truth(x) + problem.sigma * errors), options


def true_effect(problem, x, j, grid):
    """Averaged over the rows' other covariates, and centred over the rows."""
    held = np.arange(problem.p) == j
    curve = np.array([problem.truth(np.where(held, value, x)).mean() for value in grid])
    return curve - CubicSpline(grid, curve)(x[:, j]).mean()


def covered(name, noise, seed):
    """The share of rows whose mean is covered, and whether a band covers its whole effect."""
    problem = SIMULATED[name]
    data, options = sample(problem, noise, seed)
    x = data[covariates(problem.p)].to_numpy()
    result = asm.smooth(lla(problem.p), data).fit(**options)
    lower, upper = result.get_prediction().conf_int().T
    whole = []
    for j in range(2):
        band = result.partial_effect(f"x{j + 1}", simultaneous=True)
        truth = true_effect(problem, x, j, band.iloc[:, 0])
        whole.append(np.all((band.lower <= truth) & (truth <= band.upper)))
    return np.mean((lower <= problem.truth(x)) & (problem.truth(x) <= upper)), np.mean(whole)


def null_truth(x):
    """Additive, quadratic in x2, linear in x3 and free of x4."""
    return np.sin(2 * np.pi * x[:, 0]) + 4 * (x[:, 1] - 0.5) ** 2 + x[:, 2]


def pvalues(noise, seed):
    data, options = sample(Simulated(null_truth, 4, 300, 0.5), noise, seed)
    curves = asm.smooth("y ~ s(x1) + s(x2) + s(x3) + s(x4)", data).fit(**options)
    quadratic = asm.smooth("y ~ s(x1) + x2 + I(x2**2) + s(x3) + s(x4)", data).fit(**options)
    joint = asm.smooth("y ~ lla(x1, x2, x3) + x4", data).fit(**options)
    line = next(line for line in str(curves.summary()).splitlines() if line.startswith("s(x4) "))
    return {
        "test_additivity": joint.test_additivity().pvalue,
        "test_additivity, one pair": joint.test_additivity("x1", "x2").pvalue,
        "test_linearity, s": curves.test_linearity("x3").pvalue,
        "test_linearity, lla": joint.test_linearity("x3").pvalue,
        "test_significance": curves.test_significance("x4").pvalue,
        "anova": asm.anova(quadratic, curves).pvalue,
        "f_test": float(joint.f_test("x4 = 0").pvalue),
        "summary, smooth term": float(line.split()[-1]),
    }


def product_sample(strength, seed):
    def truth(x):
        return np.sin(2 * np.pi * x[:, 0]) + x[:, 1] ** 2 + strength * x[:, 0] * x[:, 1]

    return sample(Simulated(truth, 2, 300, 0.5), "plain", seed)[0]


def product_pvalue(strength, seed):
    result = asm.smooth("y ~ s(x1) + s(x2)", product_sample(strength, seed)).fit()
    return result.test_additivity().pvalue


def coverage(pool):
    rows = {}
    for name, problem in SIMULATED.items():
        runs = range(COVERAGE_RUNS // (4 if problem.p > 5 else 1))
        means = [
            np.mean(list(pool.map(partial(covered, name, noise), runs)), axis=0) for noise in NOISES
        ]
        rows[name] = np.transpose(means).ravel()
    found = pd.DataFrame(
        rows, pd.MultiIndex.from_product([["pointwise", "simultaneous"], NOISES])
    ).T
    found.loc["mean"] = found.mean()
    print(found.round(3).to_string(), flush=True)


def effects_covered(family, seed):
    """On the response's scale: an effect, the gap between two levels, and a factor's contrast."""
    rng, link = np.random.default_rng([seed, 2]), expit if family == "binomial" else np.exp
    x1, x2, treated = *rng.uniform(size=(2, 1000)), rng.integers(2, size=1000)

    def mean(x1=x1, treated=treated):
        return link(np.sin(5 * x1) + x2**2 + treated * (1.5 * x1 - 0.5) - 0.3)

    y = rng.binomial(1, mean()) if family == "binomial" else rng.poisson(mean())
    data = pd.DataFrame({"y": y, "x1": x1, "x2": x2, "g": np.array(["a", "b"])[treated]})
    result = asm.smooth("y ~ s(x1, by=g) + g + s(x2)", data, family=family).fit()
    at = np.linspace(0.05, 0.95, 10)
    gap = result.difference("x1", "g", levels=("b", "a"), at=at, which="mean")
    effect = result.partial_effect("x2", at=at, which="mean")
    means = [link(np.sin(5 * x1) + v**2 + treated * (1.5 * x1 - 0.5) - 0.3).mean() for v in at]
    gaps = [(mean(v, 1) - mean(v, 0)).mean() for v in at]
    low, high = result.get_margeff().summary_frame().iloc[-1, -2:]
    return {
        "effect": np.mean((effect.lower < means) & (means < effect.upper)),
        "difference": np.mean((gap.lower < gaps) & (gaps < gap.upper)),
        "contrast": low < (mean(treated=1) - mean(treated=0)).mean() < high,
    }


def effects(pool):
    found = {
        family: pd.DataFrame(pool.map(partial(effects_covered, family), range(200))).mean()
        for family in ("binomial", "poisson")
    }
    print(pd.DataFrame(found).round(3).to_string(), flush=True)


def tests(pool):
    sizes = {
        noise: pd.DataFrame(pool.map(partial(pvalues, noise), range(TEST_RUNS))) for noise in NOISES
    }
    print(
        pd.DataFrame({noise: (found < 0.05).mean() for noise, found in sizes.items()})
        .round(3)
        .to_string()
    )
    for strength in (0.6, 1.0, 1.4):
        runs = range(TEST_RUNS // 2)
        ours = np.array(list(pool.map(partial(product_pvalue, strength), runs)))
        samples = [(product_sample(strength, seed),) for seed in runs]
        theirs = mgcv.run(mgcv.gam("y ~ s(x1) + s(x2) + ti(x1, x2)"), samples, what="p")
        print(
            f"power at {strength} x1 x2: {np.mean(ours < 0.05):.3f}; mgcv's ti(): "
            f"{np.mean(theirs < 0.05):.3f}"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with ProcessPoolExecutor() as processes:
        for part in sys.argv[1:] or ["coverage", "effects", "tests"]:
            {"coverage": coverage, "effects": effects, "tests": tests}[part](processes)
