"""Examples 1-5 of Lin, Song and Liu (2014), Section 5."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from addsmooth.projection.points import Array


@dataclass(frozen=True)
class Example:
    """y = truth(x) + sigma · noise, with x uniform on [low, 1]^p.

    Examples
    --------
    >>> list(EXAMPLES["example1"].sample(seed=0))
    ['x1', 'x2', 'truth', 'y']
    """

    truth: Callable[[Array], Array]
    p: int
    n: int
    sigma: float
    low: float = 0.0

    def sample(self, n: int | None = None, seed: int | None = None) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        x = rng.uniform(self.low, 1, (n or self.n, self.p))
        table = pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(self.p)]).assign(
            truth=self.truth(x)
        )
        return table.assign(y=table.truth + self.sigma * rng.standard_normal(len(x)))


def _peak(x: Array, centre: float, rate: float) -> Array:
    return np.asarray(np.exp(-rate * np.square(x - centre).sum(axis=1)))


def example1(x: Array) -> Array:
    """Three peaks: not additive."""
    return 15 * _peak(x, 1 / 4, 32) + 35 * _peak(x, 3 / 4, 128) + 25 * _peak(x, 1 / 2, 2)


def example2(x: Array) -> Array:
    """Additive. The third rate is 2, as in Example 1; the paper prints 128."""
    return np.asarray(np.mean([example1(column[:, None]) for column in x.T], axis=0))


def example3(x: Array, alpha: float = 0.4) -> Array:
    """Nearly additive close to the axes."""
    return np.asarray(np.square(x).sum(axis=1) + alpha / (1 - alpha) * np.square(x).prod(axis=1))


def example4(x: Array) -> Array:
    """Nearly additive, with sharp components."""
    ridges = sum(_peak(column[:, None], 1 / 2, 32) for column in x.T)
    return np.asarray(25 / 2 * (ridges + np.prod((x - 1 / 2) ** 3, axis=1)))


def example5(x: Array, alpha: float) -> Array:
    """The first covariate interacts with all the others, with strength alpha."""
    return np.asarray(np.square(x).sum(axis=1) + alpha * x[:, 0] * x[:, 1:].sum(axis=1))


# The paper prints sigma = 0.5 for Examples 1, 2 and 4, but its tables fit sigma = 5.
EXAMPLES = {
    "example1": Example(example1, 2, 200, 5.0),
    "example2": Example(example2, 2, 200, 5.0),
    "example3": Example(example3, 2, 400, 0.5, low=-1),
    "example4": Example(example4, 2, 200, 5.0),
    "example5_0": Example(partial(example5, alpha=0), 10, 2000, 0.2, low=-1),
    "example5_half": Example(partial(example5, alpha=0.5), 10, 2000, 0.2, low=-1),
    "example5_1": Example(partial(example5, alpha=1), 10, 2000, 0.2, low=-1),
}
