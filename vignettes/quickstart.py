# %% [markdown]
# # Quickstart
#
# Write one formula. `lla` chooses the smoothness, and finds where the covariates interact.

# %%
import addsmooth as asm

air = asm.datasets.load("airquality")
result = asm.smooth("Ozone ~ lla(Solar.R, Wind, Temp)", air).fit()
print(result.summary())

# %% [markdown]
# Each partial effect is averaged over the other covariates, and centred.

# %%
result.plot_partial(cpr=True)

# %% [markdown]
# New rows get intervals for the mean and for a new observation.

# %%
days = {"Solar.R": [150, 250], "Wind": [12, 6], "Temp": [70, 90]}
print(result.get_prediction(days).summary_frame().round(1))

# %% [markdown]
# A contrast and the average slopes, with standard errors:

# %%
print(result.partial_effect("Temp", at=[90], reference=70).round(1))
print(result.get_margeff().summary_frame().round(3))

# %% [markdown]
# Nobody needs to say which covariates interact, or where. Here five act additively, but for one
# corner of two of them.

# %%
import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
d = pd.DataFrame(rng.uniform(size=(3000, 5)), columns=list("abcde"))
corner = 2 * np.exp(-60 * ((d.b - 0.8) ** 2 + (d.d - 0.75) ** 2))
d["y"] = rng.normal(np.sin(6 * d.a) + d.b**2 + np.cos(4 * d.d) + d.e + corner, 0.3)
found = asm.smooth("y ~ lla(a, b, c, d, e)", d).fit()
print(found.interactions().round(3))
found.plot_additivity("b", "d")
