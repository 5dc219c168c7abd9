# %% [markdown]
# # A new estimator in twenty lines
#
# The engine is public. Here is an estimator that is in neither paper: local linear where rows are
# dense, and smooth backfitting where they are scarce. It is two projections and one mix. As the
# result is a linear smoother, its leverages give AICc with no further work.

# %%
import numpy as np

from addsmooth.datasets import EXAMPLES
from addsmooth.projection import Additive, Full, Sample, Seminorm, mix, project


def density_adaptive(x, h, enough):
    seminorm = Seminorm(Sample.of(x), bandwidth=h)

    def weights(at):
        neighbours = np.all(np.abs(at[:, None] - x) < h, axis=2).sum(axis=1)
        return (
            np.column_stack([neighbours, np.full(len(at), enough)]) / (neighbours + enough)[:, None]
        )

    return mix([project(Full(degree=1), seminorm), project(Additive(), seminorm)], weights)


def aicc(smoother, y):
    fitted, leverage = smoother.assess(y)
    df = leverage.sum()
    return np.log(np.mean((y - fitted) ** 2)) + 2 * (df + 1) / (len(y) - df - 2)


# %% [markdown]
# Tune it on the paper's Example 1, and compare it with its two parts.

# %%
example = EXAMPLES["example1"]
data, new = example.sample(seed=0), example.sample(2000, seed=1)
x, y, at = data[["x1", "x2"]].to_numpy(), data.y.to_numpy(), new[["x1", "x2"]].to_numpy()
widths = (0.12, 0.16, 0.2, 0.3)
families = {
    "local linear": [project(Full(), Seminorm(Sample.of(x), h)) for h in widths],
    "additive": [project(Additive(), Seminorm(Sample.of(x), h)) for h in widths],
    "new": [density_adaptive(x, h, enough) for h in widths for enough in (2, 5, 15)],
}
for name, candidates in families.items():
    best = min(candidates, key=lambda smoother: aicc(smoother, y))
    error = np.mean((best.apply(y, at) - new.truth) ** 2)
    print(f"{name:13} edf {best.leverage.sum():5.1f}   error {error:5.1f}")
