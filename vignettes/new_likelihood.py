# %% [markdown]
# # A new likelihood in one class
#
# The fit asks a distribution only for its log-likelihood, scores and information. Here is Gumbel's,
# which suits skewed extremes. It has two predictors: the mean, and the logarithm of its scale.

# %%
import numpy as np

import addsmooth as asm


class Gumbel(asm.Likelihood):
    name = "Gumbel"
    predictors = ("mean", "log_scale")

    def started(self, y, weights):
        return self.given([np.log(y.std())])

    def variance(self, mean):
        return np.exp(2 * self.shape[0]) * np.pi**2 / 6

    def loglikes(self, y, mean, weights, scale):
        z = (y - mean) / np.exp(self.shape[0]) + np.euler_gamma
        return -weights * (self.shape[0] + z + np.exp(-z))

    def derivatives(self, y, predictors):
        mean, rate = predictors[0], np.exp(-predictors[1])
        pull = 1 - np.exp(-(y - mean) * rate - np.euler_gamma)
        scores = [pull * rate, pull * (y - mean) * rate - 1]
        information = [[rate**2, -rate], [-rate, np.full(len(y), 1 + np.pi**2 / 6)]]
        return np.array(scores), np.array(information)


# %% [markdown]
# Each predictor has its own formula, and all their smoothness is chosen together.

# %%
air = asm.datasets.load("airquality")
formula = "Ozone ~ s(Temp) + s(Wind)"
result = asm.smooth(formula, air, family=Gumbel(), predictors={"log_scale": "~ s(Temp)"}).fit()
print(result.edf.round(1))
result.plot_partial()

# %% [markdown]
# Hot days have more ozone, and are also less predictable.

# %%
days = {"Temp": [65, 90], "Wind": [10, 10]}
print(result.get_prediction(days).summary_frame().round(1))
print(np.exp(result.predict(days, which="log_scale")).round(1).tolist())
