"""From a model and the options of `fit` to a `Fit`: which estimator runs, and in which loop."""
