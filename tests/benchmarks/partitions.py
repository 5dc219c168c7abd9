"""Seconds, passes and peak memory of fits to Parquet files, each in a fresh process.

python -m tests.benchmarks.partitions [MILLIONS ...]        50 million rows take 2.5 GB of disk
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
from dask.callbacks import Callback

import addsmooth as asm
from tests.benchmarks.problems import additive, corner, lla, table, waves

PARTITION = 250_000
MODELS = {"ten curves": additive(10), "lla, p = 3": lla(3).replace("y ~", "z ~")}


def write(folder, number):
    rng = np.random.default_rng(number)
    x = rng.uniform(size=(PARTITION, 10))
    rows = table(x, rng.normal(waves(x), 0.5)).assign(z=rng.normal(corner(x[:, :3]), 0.5))
    rows.astype("float32").to_parquet(folder / f"{number:04}.parquet", use_dictionary=False)


def measure(formula, files):
    asm.smooth(formula, dd.read_parquet(files[0]).head(500)).fit()
    passes, start = [], time.perf_counter()
    with Callback(start=lambda _: passes.append(1)):
        result = asm.smooth(formula, dd.read_parquet(files)).fit()
        assert np.isfinite([result.aic, result.edf.sum(), result.bse.sum()]).all()
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return time.perf_counter() - start, len(passes), memory, result.scale


def main(millions):
    fresh = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with tempfile.TemporaryDirectory() as folder, fresh as pool:
        for number in range(max(millions) * 10**6 // PARTITION):
            write(Path(folder), number)
        files = sorted(map(str, Path(folder).iterdir()))
        for name, formula in MODELS.items():
            for size in millions:
                found = pool.apply(measure, (formula, files[: size * 10**6 // PARTITION]))
                line = "{:11}{:4} million rows {:6.1f} s {:2} passes {:5.2f} GiB, scale {:.4f}"
                print(line.format(name, size, *found), flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [5, 50])
