# %% [markdown]
# # Overdispersed counts at many sites
#
# Ticks on 403 red grouse chicks (Elston and others, 2001). Chicks come in broods, and broods from
# locations. Does the count fall with altitude?

# %%
import addsmooth as asm

chicks = asm.datasets.load("grouseticks")
formula = "ticks ~ s(height) + C(year) + re(location) + re(location:brood)"
result = asm.smooth(formula, chicks, family="negativebinomial").fit()
print(result.summary())

# %% [markdown]
# | | mgcv 1.9-4, `family=nb` with `bs="re"` | lme4's `glmer.nb`, linear in height |
# |---|--:|--:|
# | 1996 | 1.120 ± 0.232 | 1.163 |
# | 1997 | -0.945 ± 0.256 | -0.980 |
# | alpha | 0.305 | 0.303 |
# | sd of locations, of broods | 0.629, 0.706 | 0.578, 0.708 |
# | edf of height | 1.00 | |
#
# mgcv's coefficients are those at the groups' modes, which shrinks them a little.
#
# On the response's scale, the effect is a mean count.

# %%
result.plot_partial("height", which="mean")

# %% [markdown]
# Quantile residuals are normal if the family is right. The group effects should be normal too.

# %%
result.plot_diagnostics()
