# %% [markdown]
# # The examples of Lin, Song and Liu (2014)
#
# The paper's six estimators as published, and our default `lla`, on its Examples 1-5. Each error is
# a mean squared distance to the truth at new points, averaged over repeated samples.

# %%
import os
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import addsmooth as asm

SMALL = os.environ.get("VIGNETTE_SIZE") == "small"
warnings.simplefilter("ignore", asm.ExtrapolationWarning)
TERMS = {"LLE": "ll", "AE": "s", "LADE": "ladd", "GPE": "gpe", "LNWADE": "nwa", "LLADE": "lla"}
NAMES = [*TERMS, "default"]


def fit(name, data, options=""):
    x, term = list(data.filter(like="x")), TERMS.get(name, "lla")
    terms = " + ".join(f"s({v})" for v in x) if term == "s" else f"{term}({', '.join(x)}{options})"
    return asm.smooth(f"y ~ {terms}", data).fit(classic=name != "default")


def error(name, example, seed, n=None, options=""):
    data, new = example.sample(n, seed), example.sample(200, seed + 1000)
    return np.mean((fit(name, data, options).predict(new) - new.truth) ** 2)


# %% [markdown]
# ## Examples 1-4, beside Tables 1-4

# %%
PRINTED = {
    "example1": [8.4, 17.2, 6.7, 6.4, 6.3, 6.1],
    "example2": [11.2, 6.4, 9.6, 8.1, 7.3, 6.9],
    "example3": [8.3, 15, 6.4, 7.2, 6.1, 5.8],
    "example4": [9.1, 16, 7.2, 7.9, 6.5, 5.3],
}
rows, runs, n = {}, range(1 if SMALL else 8), 60 if SMALL else None
for key, printed in PRINTED.items():
    example = asm.datasets.EXAMPLES[key]
    rows[key, "measured"] = [np.mean([error(m, example, s, n) for s in runs]) for m in NAMES]
    rows[key, "printed"] = [*printed, np.nan]
print(pd.DataFrame(rows, NAMES).T.to_string(float_format="{:.3g}".format, na_rep=""))

# %% [markdown]
# Where we differ, and why:
#
# - Examples 1, 2 and 4 print σ = 0.5, but their tables fit σ = 5, which we use. Example 2 prints a
#   third rate of 128; we use 2, as in Example 1.
# - Tables 1, 2 and 4 are single samples, and one sample can order the estimators either way.
# - Table 3 is on an unstated scale. Our raw errors are near 0.01.
# - Table 4's additive error of 16 cannot come from the printed function, whose non-additive part
#   has an integrated square of 0.0008. The additive estimator is in fact among the best there.
# - The published tuning chooses a window from about 50 rows in each region, which is noisy. So the
#   classic local estimators gain less than the tables suggest.
#
# ## The surfaces of Example 1 (Figures 1 and 2)
#
# Only about five of the 200 rows fall on the sharp peak, and a sample can miss it altogether.

# %%
example = asm.datasets.EXAMPLES["example1"]
data, mesh = example.sample(n, seed=1), np.meshgrid(*[np.linspace(0, 1, 30)] * 2)
grid = pd.DataFrame({"x1": mesh[0].ravel(), "x2": mesh[1].ravel()})
surfaces = {"truth": example.truth(grid.to_numpy())}
surfaces |= {name: fit(name, data).predict(grid).to_numpy() for name in NAMES}
options = {"subplot_kw": {"projection": "3d"}, "layout": "constrained"}
for ax, name in zip(
    plt.subplots(2, 4, figsize=(11, 5.4), **options)[1].flat, surfaces, strict=True
):
    ax.plot_surface(*mesh, surfaces[name].reshape(30, 30), cmap="viridis", vmin=5, vmax=55)
    ax.set(title=name, zlim=(0, 55), xticks=[0, 1], yticks=[0, 1])

# %% [markdown]
# ## Examples 2-4 (Figures 3-7), as contours

# %%
axes = plt.subplots(3, 8, figsize=(12, 4.9), layout="constrained")[1]
for row, key in zip(axes, list(PRINTED)[1:], strict=True):
    example = asm.datasets.EXAMPLES[key]
    data, points = example.sample(n, seed=0), example.low + (1 - example.low) * grid
    truth = example.truth(points.to_numpy())
    for ax, name in zip(row, surfaces, strict=True):
        values = truth if name == "truth" else fit(name, data).predict(points).to_numpy()
        ax.contourf(
            values.reshape(30, 30), np.linspace(truth.min(), truth.max(), 11), extend="both"
        )
        ax.set(title=name if key == "example2" else "", xticks=[], yticks=[])
    row[0].set_ylabel(key)

# %% [markdown]
# ## Example 5 and Figure 8
#
# Ten covariates and 2,000 rows; α is the strength of the interactions. The paper has no table here.
# The classic local fits are slow, so these are means of two samples. `gpe` is absent: its grid
# would have more than a million cells.

# %%
ALPHAS, n = {"1": 1, "half": 0.5, "0": 0}, 60 if SMALL else None
names, rows = ["AE", "default"] if SMALL else [name for name in NAMES if name != "GPE"], {}
for key, alpha in ALPHAS.items():
    example = asm.datasets.EXAMPLES[f"example5_{key}"]
    rows[f"α = {alpha}"] = [np.mean([error(m, example, s, n) for s in runs[:2]]) for m in names]
tuned = pd.DataFrame(rows, names).T
print(tuned.to_string(float_format="{:.3g}".format))

# %% [markdown]
# Figure 8 plots the error against h for the local linear estimator, and against the window η for
# the local additive ones, whose other widths are held fixed. η = 2 is the additive estimator. Each
# curve is one sample.

# %%
widths = [2.0] if SMALL else [0.9, 1.2, 1.5, 2.0]
GIVEN = {
    "LLE": ", h={}",
    "LADE": ", window={}, local_h=0.3",
    "LNWADE": ", window={}, local_h=0.3, h=1.2, penalty=1",
    "LLADE": ", window={}, local_h=0.3, h=1.2, penalty=1",
}
axes = plt.subplots(1, 3, figsize=(10.5, 3.3), sharey=True, layout="constrained")[1]
for ax, (key, alpha) in zip(axes, ALPHAS.items(), strict=True):
    example = asm.datasets.EXAMPLES[f"example5_{key}"]
    for (name, given), style in zip(GIVEN.items(), ["--", "-", "-.", ":"], strict=True):
        errors = [error(name, example, 0, n, given.format(width)) for width in widths]
        ax.semilogy(widths, errors, style, label=name)
    ax.axhline(tuned.default[f"α = {alpha}"], color="black", label="default lla, tuned")
    ax.set(title=f"α = {alpha}", xlabel="h or η")
axes[0].set_ylabel("Mean squared error")
axes[0].legend(fontsize="small")

# %% [markdown]
# The paper's estimators put one window on all ten axes, which leaves few rows in it. The default
# keeps one global additive fit, and adds only the interactions that the data ask for.
