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
