"""Test error of the default `lla` fit, beside the peers' recorded errors on the same splits.

python -m tests.benchmarks.accuracy [--mgcv]      --mgcv refits mgcv on the further problems
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import addsmooth as asm
from tests.benchmarks import mgcv
from tests.benchmarks.problems import MAIN, MORE, covariates, lla

PEERS = Path(__file__).with_name("peer_errors.csv")


def our_error(problem):
    fits = ((asm.smooth(lla(problem.p), train).fit(), test) for train, test in problem.splits())
    return np.mean([np.mean((fit.predict(test) - test.y) ** 2) for fit, test in fits])


def mgcv_errors(problem):
    """With as large a basis for the pairs as the rows allow, up to mgcv's default."""
    names, splits = covariates(problem.p), list(problem.splits())
    main = "y ~ " + " + ".join(f"s({name})" for name in names)
    size = int(
        np.clip(
            1 + np.sqrt((len(splits[0][0]) - 10 * problem.p) / (problem.p * (problem.p - 1) / 2)),
            3,
            5,
        )
    )
    size = min(size, 4) if problem.p > 5 else size
    return [
        mgcv.run(mgcv.gam(formula), splits)[:, 1].mean()
        for formula in (main, main + mgcv.pairs(names, f", k={size}"))
    ]


def geometric_mean(ratios):
    return np.exp(np.log(ratios).mean())


def main():
    warnings.simplefilter("ignore", asm.SmoothWarning)
    peers = pd.read_csv(PEERS, index_col="case")
    if "--mgcv" in sys.argv:
        for name, problem in MORE.items():
            peers.loc[name, ["mgcv_additive", "mgcv_pairs"]] = mgcv_errors(problem)
            peers.to_csv(PEERS, float_format="%.5g")
    for problems in (MAIN, MORE):
        ours = pd.Series({name: our_error(problem) for name, problem in problems.items()})
        recorded = peers.loc[ours.index].dropna(axis=1, how="all")
        ratios = recorded.assign(best=recorded.min(axis=1)).rdiv(ours, axis=0)
        ratios.loc["geometric mean"], ratios.loc["worst"] = geometric_mean(ratios), ratios.max()
        print(
            ratios.round(2).assign(error=ours.map("{:.4g}".format)).to_string(na_rep="-"),
            end="\n\n",
        )


if __name__ == "__main__":
    main()
