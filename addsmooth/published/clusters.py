"""Bandwidths for clustered rows, by leaving clusters out, and for copied rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from addsmooth.projection.columns import Columns
from addsmooth.projection.points import Array
from addsmooth.published.problem import Estimator, Problem, Tuning
from addsmooth.search.selection import Selection

FOLDS = 5


def one_of_each(copies: Array) -> Array:
    """Pick a row from each set of copies: not always the first, as a merged column may differ."""
    counts = np.bincount(copies)
    turn = np.cumsum(counts) - counts + np.arange(len(counts)) % counts
    return np.sort(np.argsort(copies, kind="stable")[turn])


def stiffer(tuning: Any, factor: float) -> Any:
    """Multiply all the penalties in a tuning, for a fit to so many times the rows."""
    if isinstance(tuning, dict):
        return {key: stiffer(value, factor) for key, value in tuning.items()}
    if isinstance(tuning, Selection):
        return replace(tuning, columns=tuning.columns.scaled(factor))
    return tuning.scaled(factor) if isinstance(tuning, Columns) else tuning


def tune(estimator: Estimator, problem: Problem, groups: Array | None) -> Tuning:
    """With `groups`, compare tunings that count a cluster as anything from all its rows to one."""
    if groups is None or problem.parametric:
        return estimator.tune(problem)
    # From "rows are independent" to "a cluster is one row".
    sizes = np.bincount(groups)
    most = max(min(float(sizes @ sizes) / len(groups), len(groups) / 15), 1.0)
    inflations = np.geomspace(1, most, min(int(np.ceil(np.log(most) / np.log(3))), 3) + 1)
    tunings = [estimator.tune(problem.judged(inflation=value)) for value in inflations]
    if all(tuning == tunings[0] for tuning in tunings):
        return tunings[0]
    fold = np.unique(groups, return_inverse=True)[1] % FOLDS
    splits = [(problem.take(fold != k), fold == k) for k in np.unique(fold)]

    def errors(tuning: Tuning) -> Array:
        """Each cluster's squared error when it is left out."""
        predicted, points = np.zeros(len(problem)), problem.sample.points
        for kept, left in splits:
            predicted[left] = estimator.build(kept, tuning).apply(kept.y, points.take(left))
        return np.bincount(groups, problem.sample.weights * (problem.y - predicted) ** 2)

    # The smoothest fit that is within half a standard error of the best.
    losses = np.array([errors(tuning) for tuning in tunings])
    excess = losses - losses[losses.sum(axis=1).argmin()]
    close = excess.mean(axis=1) <= 0.5 * excess.std(axis=1) / np.sqrt(excess.shape[1])
    best = np.flatnonzero(close)[-1]
    return tunings[best] | {"inflation": float(inflations[best])}
