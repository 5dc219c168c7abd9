"""Runs R's mgcv and lme4 (conda-forge: r-mgcv and r-lme4)."""

import os
import subprocess
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np


def pairs(names, extra=""):
    return "".join(f" + ti({a}, {b}{extra})" for a, b in combinations(names, 2))


def gam(arguments):
    return f"gam({arguments}, data=d, method='REML')"


def run(call, splits, what="fit"):
    """A row for each (train, test): seconds and test error, or with what="p" a p-value."""
    with tempfile.TemporaryDirectory() as folder:
        for k, split in enumerate(splits):
            Path(folder, "columns").write_text("\n".join(split[0].columns) + "\n")
            for name, rows in zip(("train", "test"), split, strict=False):
                rows.to_numpy(float).tofile(f"{folder}/{name}{k:05}.f64")
        command = ["Rscript", Path(__file__).with_suffix(".R"), folder, call, what]
        # bam has threads of its own, and threaded BLAS under them slows it severely.
        output = subprocess.check_output(
            command, text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        )
    return np.loadtxt(output.splitlines(), ndmin=2)
