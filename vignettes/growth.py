# %% [markdown]
# # Growth curves and centiles
#
# Fifty chicks on four diets, weighed from hatching to day 21 (Crowder and Hand, 1990). Each diet
# has a curve, and each chick its own level and rate of growth.

# %%
import numpy as np
import pandas as pd
from scipy.stats import norm

import addsmooth as asm

chicks = asm.datasets.load("chickweight")
formula = "np.log(weight) ~ C(diet) + s(time, by=C(diet)) + re(chick, time)"
result = asm.smooth(formula, chicks).fit()
print(result.variance_components.round(3))
print(result.difference("time", "diet", levels=(3, 1), at=[20]).round(3))
result.plot_difference("time", "diet", levels=(3, 1))

# %% [markdown]
# mgcv's `gamm` puts that gap at 0.545 ± 0.145. Its sds are 0.073, 0.020 and 0.068, and its
# correlation -0.58.
#
# Centiles describe chicks at large, so they need the spread at each age and no chick effects.

# %%
spread = asm.smooth("np.log(weight) ~ s(time)", chicks, variance="~ s(time)").fit()
days = pd.DataFrame({"time": [2, 10, 20]}, index=[2, 10, 20])
mean, sd = spread.predict(days), spread.predict(days, which="sd")
centiles = {f"{q:.0%}": np.exp(mean + norm.ppf(q) * sd) for q in (0.1, 0.5, 0.9)}
print(pd.DataFrame(centiles).round(0))

# %% [markdown]
# mgcv's `gaulss` gives 45, 49 and 54 g on day 2; 78, 105 and 143 g on day 10; and 128, 200 and
# 311 g on day 20.
