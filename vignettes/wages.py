# %% [markdown]
# # The wage equation
#
# Horowitz's lecture ends with log wages as an additive function of experience and education. We use
# the same population in the March 1988 Current Population Survey (Bierens and Ginther 2001).

# %%
import addsmooth as asm

men = asm.datasets.load("cps1988").query(
    "ethnicity == 'cauc' and education <= 14 and parttime == 'no' "
    "and smsa == 'yes' and region == 'midwest'"
)
result = asm.smooth("np.log(wage) ~ s(experience) + s(education)", men).fit()
print(result.summary())
result.plot_partial(simultaneous=True)

# %% [markdown]
# mgcv gives an adjusted R² of 0.321, a peak near 37 years of experience, and 0.165 ± 0.022 for 14
# against 12 years of education.

# %%
experience = result.partial_effect("experience", at=range(55))
print("Peak at", experience.experience[experience.effect.idxmax()], "years")
print(result.partial_effect("education", at=[14], reference=12).round(3))

# %% [markdown]
# Experience is clearly nonlinear. The lecture, on its own sample, also rejects a straight line in
# education. On this sample we do not at the 5% level, and nor does mgcv (p = 0.22).

# %%
print(result.test_linearity("experience"))
print(result.test_linearity("education"))

# %% [markdown]
# Is Mincer's quadratic in experience enough, and is the model additive?

# %%
mincer = asm.smooth("np.log(wage) ~ experience + I(experience**2) + s(education)", men).fit()
print(asm.anova(mincer, result))
print(result.test_additivity())
