"""Seconds for every kind of fit, and for every call after a fit, at several sizes.

python -m tests.benchmarks.calls [ROWS ...]
"""

import io
import sys
import tempfile
import time
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import addsmooth as asm
from tests.benchmarks.problems import Simulated, additive, corner, lla
from tests.cases import CASES, surface


def seconds(call):
    start = time.perf_counter()
    try:
        outcome = call()
    except asm.LimitError:
        return np.nan
    if isinstance(outcome, plt.Figure):
        outcome.savefig(io.BytesIO())
        plt.close(outcome)
    return time.perf_counter() - start


def fits(n):
    data, rng = surface(n), np.random.default_rng(0)
    counts = data.assign(y=rng.poisson(np.exp(data.truth - 1)))
    calls = {name: lambda case=case: case.fit(data).aic for name, case in CASES.items()}
    calls |= {
        f"{name}, Poisson": lambda name=name: CASES[name].fit(counts, family="poisson").aic
        for name in ("s", "lla", "two_step")
    }
    calls |= {
        f"{name}, median": lambda name=name: CASES[name].fit(data, quantile=0.5).aic
        for name in ("s", "two_step")
    }
    clusters = {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(n) // 10}}
    calls["lla, clusters"] = lambda: CASES["lla"].fit(data, fit=clusters).aic
    return {name: seconds(call) for name, call in calls.items()}


def after_a_fit(formula, n, folder):
    """Each call runs on a fresh copy of the result, so that none gains from another's work."""
    data, _ = next(Simulated(corner, 3, n, 0.5).splits())
    times = {"fit": seconds(lambda: asm.smooth(formula, data).fit().aic)}
    for cov_type in ("nonrobust", "HC1"):
        asm.smooth(formula, data).fit(cov_type=cov_type).save(f"{folder}/{cov_type}")
    times["load"] = seconds(lambda: asm.load(f"{folder}/nonrobust"))
    calls = {
        "predict, one row": lambda r: r.predict(data.head(1)),
        "predict, all rows": lambda r: r.predict(data),
        "intervals, all rows": lambda r: r.get_prediction(data),
        "intervals, HC1, 100 rows": lambda r: r.get_prediction(data.head(100)),
        "partial_effect": lambda r: r.partial_effect("x1", simultaneous=True),
        "partial_effect, HC1": lambda r: r.partial_effect("x1"),
        "get_margeff": lambda r: r.get_margeff(),
        "local_additivity": lambda r: r.local_additivity(),
        "test_additivity": lambda r: r.test_additivity(),
        "test_linearity": lambda r: r.test_linearity("x3"),
        "summary": lambda r: str(r.summary()),
        "plot_partial": lambda r: r.plot_partial(cpr=True),
        "plot_surface": lambda r: r.plot_surface("x1", "x2"),
        "plot_diagnostics": lambda r: r.plot_diagnostics(),
        "report": lambda r: r.report(f"{folder}/report.html"),
    }
    for name, call in calls.items():
        result = asm.load(f"{folder}/{'HC1' if 'HC1' in name else 'nonrobust'}")
        times[name] = seconds(lambda call=call, result=result: call(result))
    return times


def main(sizes):
    warnings.simplefilter("ignore")
    plt.switch_backend("Agg")
    with tempfile.TemporaryDirectory() as folder:
        fits(60), after_a_fit(lla(3), 100, folder)  # compile and import
        print(
            pd.DataFrame({n: fits(n) for n in sizes}).round(2).to_string(na_rep="limit"), flush=True
        )
        models = {"lla": lla(3), "s": additive(3)}
        times = {
            (name, n): after_a_fit(formula, n, folder)
            for name, formula in models.items()
            for n in sizes
        }
        print(pd.DataFrame(times).round(2).to_string())


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [200, 10_000, 1_000_000])
