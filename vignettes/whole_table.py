# %% [markdown]
# # A whole table
#
# Which of 4,454 loans go bad? The table, from R's modeldata package, is used as it comes: with
# text, skewed amounts and missing values. The dot stands for all its other columns.

# %%
from importlib.resources import files

import pandas as pd

import addsmooth as asm

loans = pd.read_csv(files("addsmooth.datasets") / "credit.csv.gz")
loans["bad"] = loans.pop("Status") == "bad"
result = asm.smooth("bad ~ lla(.)", loans, family="binomial").fit()
print(result.importance().round(3))
result.plot_importance()
result.plot_partial()
print(result.partial_effect("Income", at=[75, 150], which="mean").round(3))
print(result.cross_validate().round(3))

# %% [markdown]
# `total` is the share of the log odds' variance that is lost without a column, and `main` the part
# of it that needs no interaction. The red points are the effects of a missing value: a loan with no
# income on record is about as risky as one with the lowest. `explained` is the share of the
# deviance that the fit explains in rows that it has not seen.
