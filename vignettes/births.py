# %% [markdown]
# # A daily series: trend, cycle and serial errors
#
# Births in the United States on each day from 1983 to 1988 (National Center for Health Statistics).

# %%
import pandas as pd

import addsmooth as asm

days = asm.datasets.load("births")
days["date"] = pd.to_datetime(days.date)
days["season"], days["weekday"] = days.date.dt.day_of_year, days.date.dt.day_name()
formula = "np.log(births) ~ s(date) + s(season, period=365.25) + weekday"
result = asm.smooth(formula, days, serial="date", variance="constant").fit()
print(result.summary())
result.plot_partial()

# %% [markdown]
# MGCV

# %%
result.plot_diagnostics()
