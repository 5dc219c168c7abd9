"""The time of a tuned fit as a ratio to a peer's, on the same data in one run.

python -m tests.benchmarks.speed [ROW ...]

Timed: from the formula to fitted values, edf and AIC, after a warm-up fit; the best of three runs
where a run is short. The rows after the first nine have other shapes than those tuned on.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
from statsmodels.nonparametric.kernel_regression import KernelReg

import addsmooth as asm
from tests.benchmarks import mgcv
from tests.benchmarks.problems import Simulated, additive, corner, covariates, friedman1, lla, waves


def ours(formula, train, test):
    asm.smooth(formula, train.head(300)).fit()
    start = time.perf_counter()
    result = asm.smooth(formula, train).fit()
    assert np.isfinite([result.aic, result.edf.sum(), result.fittedvalues.sum()]).all()
    return time.perf_counter() - start, np.mean((result.predict(test) - test.y) ** 2)


def with_mgcv(fitter, interactions, train, test):
    names = covariates(train.shape[1] - 1)
    formula = "y ~ " + " + ".join(f"s({name}, bs='cr', k=20)" for name in names)
    if interactions:
        formula += mgcv.pairs(names) + " + ti(x1, x2, x3)" * (len(names) == 3)
    return tuple(mgcv.run(formula, [(train, test)], fitter)[0])


def kernelreg(train, test):
    start = time.perf_counter()
    model = KernelReg(train.y, train.drop(columns="y"), "c" * (train.shape[1] - 1))
    seconds = time.perf_counter() - start
    return seconds, np.mean((model.fit(test.drop(columns="y"))[0] - test.y) ** 2)


PEERS = {
    "bam": partial(with_mgcv, "bam", False),
    "bam+ti": partial(with_mgcv, "bam", True),
    "gam+ti": partial(with_mgcv, "gam", True),
    "KernelReg": kernelreg,
}
ROWS = {  # formula, problem, peer
    "additive_1e3": (additive(10), Simulated(waves, 10, 1_000, 0.5), "bam"),
    "additive_1e5": (additive(10), Simulated(waves, 10, 100_000, 0.5), "bam"),
    "additive_1e6": (additive(10), Simulated(waves, 10, 1_000_000, 0.5), "bam"),
    "ll_1e3": ("y ~ ll(x1, x2, x3)", Simulated(corner, 3, 1_000, 0.5), "KernelReg"),
    "lla_1e3": (lla(3), Simulated(corner, 3, 1_000, 0.5), "gam+ti"),
    "lla_1e4": (lla(3), Simulated(corner, 3, 10_000, 0.5), "gam+ti"),
    "lla5_1e4": (lla(5), Simulated(friedman1, 5, 10_000, 0.5), "bam+ti"),
    "lla_1e5": (lla(3), Simulated(corner, 3, 100_000, 0.5), "bam+ti"),
    "lla_1e6": (lla(3), Simulated(corner, 3, 1_000_000, 0.5), "bam+ti"),
    "additive2_3e5": (additive(2), Simulated(waves, 2, 300_000, 0.5), "bam"),
    "additive25_3e4": (additive(25), Simulated(waves, 25, 30_000, 0.5), "bam"),
    "tied_2e5": (additive(6), Simulated(waves, 6, 200_000, 0.5, shape=lambda u: u.round(2)), "bam"),
    "skewed_5e4": (lla(3), Simulated(corner, 3, 50_000, 0.5, shape=lambda u: u**2), "bam+ti"),
    "lla8_3e5": (lla(8), Simulated(friedman1, 8, 300_000, 0.5), "bam+ti"),
}


def best(run):
    first = run()
    return first if first[0] > 2 else min(first, run(), run())


def main(names):
    warnings.simplefilter("ignore")
    print(f"{'row':15}{'peer':10}{'ours (s)':>9}{'peer (s)':>9}{'time':>7}{'error':>7}")
    for name in names:
        formula, problem, peer = ROWS[name]
        split = next(problem.splits())
        (seconds, error), (peer_seconds, peer_error) = (
            best(partial(run, *split)) for run in (partial(ours, formula), PEERS[peer])
        )
        ratios = f"{seconds / peer_seconds:7.2f}{error / peer_error:7.2f}"
        print(f"{name:15}{peer:10}{seconds:9.3f}{peer_seconds:9.3f}{ratios}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ROWS)
