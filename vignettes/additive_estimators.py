# %% [markdown]
# # The additive estimators side by side
#
# The estimators of Horowitz's lecture differ by one argument. Here the two covariates are
# correlated, which is where they part ways.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import addsmooth as asm

METHODS = {
    "smooth backfitting, default": {},
    "smooth backfitting, classic": {"classic": True},
    "backfitting": {"method": "backfit"},
    "marginal integration": {"method": "marginal_integration"},
    "marginal integration + step": {"method": "marginal_integration", "oracle_step": True},
    "Hengartner-Sperlich": {"method": "hengartner_sperlich"},
    "Hengartner-Sperlich, Dirac": {"method": "hengartner_sperlich", "method_kwds": {"dirac": True}},
    "two-step": {"method": "two_step"},
}


def sample(seed, n=400):
    """x2 copies x1 closely in 85% of the rows, and is independent of it in the others."""
    rng = np.random.default_rng(seed)
    x1, near = rng.uniform(size=n), rng.uniform(size=n) < 0.85
    x2 = np.where(near, (x1 + rng.uniform(-0.15, 0.15, n)) % 1, rng.uniform(size=n))
    data = pd.DataFrame({"x1": x1, "x2": x2, "first": np.sin(4 * x1), "second": x2**2})
    return data.assign(y=data["first"] + data.second + 0.5 * rng.standard_normal(n))


data = sample(0)
fits = {name: asm.smooth("y ~ s(x1) + s(x2)", data).fit(**how) for name, how in METHODS.items()}
print(asm.compare(**fits)[["edf", "rsquared_adj", "aicc"]].round(2))

axes = plt.subplots(2, 4, figsize=(12, 5.2), sharex=True, sharey=True, layout="constrained")[1]
x = np.linspace(0, 1, 100)
for ax, (name, fit) in zip(axes.flat, fits.items(), strict=True):
    fit.plot_partial("x1", ax=ax)
    ax.plot(x, np.sin(4 * x) - data["first"].mean(), "k--", linewidth=1)
    ax.set(title=name, ylabel="")

# %% [markdown]
# ## The oracle property
#
# An oracle knows the second component, and smooths y less that component on x1. An estimator has
# the oracle property if it is asymptotically as precise. We compare variances over repeated samples
# at one bandwidth. Marginal integration averages its pilot over regions with few rows, and pays for
# it at every sample size. One backfitting step removes about two thirds of that excess; the rest is
# the pilot's noise, which fades slowly. From a series pilot, the step comes close to the oracle.

# %%
small, ratios = os.environ.get("VIGNETTE_SIZE") == "small", {}
for n in (400,) if small else (500, 4000):
    h, estimates = 0.55 * n ** (-1 / 5), {}
    for seed in range(2 if small else 40):
        data = sample(seed, n)
        model = asm.smooth("y ~ s(x1, h=h) + s(x2, h=h)", data)
        fits = {"oracle": asm.smooth("I(y - second) ~ ll(x1, h=h)", data).fit()}
        fits |= {name: model.fit(**METHODS[name]) for name in [*list(METHODS)[1:5], "two-step"]}
        for name, fit in fits.items():
            contrasts = fit.partial_effect("x1", at=[0.2, 0.4, 0.8], reference=0.6)
            estimates.setdefault(name, []).append(contrasts.effect)
    variances = pd.Series({name: np.var(found, axis=0).mean() for name, found in estimates.items()})
    ratios[f"n = {n}"] = variances / variances["oracle"]
print(pd.DataFrame(ratios).round(2))
