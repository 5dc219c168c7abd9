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
# mgcv's `gamm` with `corAR1` finds -0.199 ± 0.002 for Saturdays and -0.243 ± 0.003 for Sundays. Its
# correlation is 0.38: with 20 knots for the cycle, it leaves the holidays in the errors.

# %%
result.plot_diagnostics()
