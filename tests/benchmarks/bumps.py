"""The error on a surface with nine small bumps, as the rows double. It should fall at each step.

python -m tests.benchmarks.bumps
"""

from itertools import product

import numpy as np

import addsmooth as asm

SIZES, SEEDS = 20_000 * 2 ** np.arange(7), range(3)


def error(n, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.random((n, 2)).T
    centres = product((0.2, 0.5, 0.8), repeat=2)
    bumps = sum(np.exp(-((a - u) ** 2 + (b - v) ** 2) / (2 * 0.03**2)) for u, v in centres)
    truth = np.sin(3 * a) + b + bumps / 2
    result = asm.smooth("y ~ lla(a, b)", {"a": a, "b": b, "y": truth + rng.normal(size=n)}).fit()
    return np.sqrt(np.mean((result.fittedvalues - truth) ** 2))


if __name__ == "__main__":
    print("| Seed |", *(f"{n:,} |" for n in SIZES))
    print("|---|" + "--:|" * len(SIZES))
    for seed in SEEDS:
        print(f"| {seed} |", *(f"{error(n, seed):.3f} |" for n in SIZES))
