# %% [markdown]
# # House prices, with a map
#
# Sales around Sacramento (Sacramento Bee, through SpatialKey). Location is a surface, size a curve
# and the type of home a factor.

# %%
import addsmooth as asm

homes = asm.datasets.load("sacramento")
formula = "np.log(price) ~ lla(latitude, longitude) + s(np.log(sqft)) + C(type)"
result = asm.smooth(formula, homes).fit()
print(result.summary())

# %% [markdown]
# mgcv gives an adjusted R² of 0.714, and 0.205 ± 0.049 for residential homes. The map holds size
# and type at their typical values. Grey areas are far from any sale.

# %%
result.plot_surface("longitude", "latitude")
result.plot_additivity("longitude", "latitude")

# %% [markdown]
# With both sides in logs, the slope in size is an elasticity.

# %%
result.plot_partial("np.log(sqft)", derivative=True)

# %% [markdown]
# Clustering by zip code changes the errors, and smooths what rests on differences between them.

# %%
from statsmodels.iolib.summary2 import summary_col

by_zip = asm.smooth(formula, homes).fit(cov_type="cluster", cov_kwds={"groups": "zip"})
print(summary_col([result, by_zip], model_names=["plain", "by zip"]))
