"""Seconds and peak memory of a fit with its edf and errors, each in a fresh process under a cap.

python -m tests.benchmarks.scaling
"""

import multiprocessing
import resource
import time

import addsmooth as asm
from tests.benchmarks.problems import Simulated, additive, corner, lla, waves

MODELS = {"lla, p = 3": (lla(3), corner, 3), "additive, p = 10": (additive(10), waves, 10)}
CAP = 2 * 2**30


def measure(name, n):
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    formula, truth, p = MODELS[name]
    data, _ = next(Simulated(truth, p, n, 0.5).splits())
    asm.smooth(formula, data.head(300)).fit()
    start = time.perf_counter()
    result = asm.smooth(formula, data).fit()
    assert min(result.edf.sum(), result.bse.min(), result.get_prediction().se_mean.min()) > 0
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in MODELS:
            for n in (100_000, 1_000_000):
                seconds, memory = pool.apply(measure, (name, n))
                print(f"{name:17}{n:10,} rows {seconds:6.2f} s {memory:5.2f} GiB")
