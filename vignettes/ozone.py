# %% [markdown]
# # Ozone: from an additive model to an interaction
#
# Daily ozone in New York in 1973 (Chambers, Cleveland, Kleiner and Tukey 1983). We go from a plane
# to curves to a surface, changing one word at a time.

# %%
import addsmooth as asm

air = asm.datasets.load("airquality")
plane = asm.smooth("Ozone ~ Solar.R + Wind + Temp", air).fit()
curves = asm.smooth("Ozone ~ s(Solar.R) + s(Wind) + s(Temp)", air).fit()
surface = asm.smooth("Ozone ~ lla(Solar.R, Wind, Temp)", air).fit()
table = asm.compare(plane=plane, curves=curves, surface=surface)
print(table[["edf", "rsquared_adj", "aicc"]].round(2))

# %% [markdown]
# A lower AICc is not a test, since each fit was tuned on these rows. These tests use no chosen
# part. The curves are clearly needed; the evidence for an interaction is weaker.

# %%
print(asm.anova(plane, curves))
print(surface.test_additivity())
print(surface.test_additivity("Wind", "Temp"))

# %% [markdown]
# Ozone is highest on warm, still days. The map shows how far the fit departs from a sum of effects.

# %%
surface.plot_surface("Wind", "Temp")
surface.plot_additivity("Wind", "Temp")

# %% [markdown]
# The noise grows with the level, and the fit's intervals allow for that. A Gamma family, with its
# log link, is another way to do so.

# %%
surface.plot_diagnostics()
relative = asm.smooth("Ozone ~ lla(Solar.R, Wind, Temp)", air, family="gamma").fit()
print(relative.test_additivity())
