"""Selection for rows that are not independent: repeated rows, and clusters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from addsmooth.estimators.problem import Estimator, Problem, Tuning
from addsmooth.projection.points import Array, Sample

FOLDS = 5


@dataclass(frozen=True, eq=False)
class Selector:
    """Tunes on the `distinct` rows (None: all), and with `groups` leaves clusters out.

    A `fixed` tuning is returned as it is.
    """

    distinct: Array | None = None
    groups: Array | None = None
    fixed: Tuning | None = None

    def rows(self, problem: Problem) -> Problem:
        return problem if self.distinct is None else problem.take(self.distinct)

    def __call__(self, estimator: Estimator, problem: Problem) -> Tuning:
        if self.fixed is not None:
            return self.fixed
        problem = self.rows(problem)
        if self.groups is None or problem.parametric:
            return estimator.tune(problem)
        groups = self.groups if self.distinct is None else self.groups[self.distinct]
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


def distinct_rows(sample: Sample, y: Array) -> Array | None:
    """The rows to tune on if some are copies, as after a bad merge or in a pairs bootstrap.

    Equal rows are copies where the covariates, or the response, nearly tell rows apart by
    themselves. In coarser data rows agree by chance, and only a common multiple is removed.
    """
    ordered = np.sort(y)
    responses = 1 + int(np.count_nonzero(np.diff(ordered)))
    if responses > 0.98 * len(y):
        return None
    hashed = np.zeros(len(y), np.uint64)
    for x in sample.points.terms.values():
        for column in x.T:
            hashed = hashed * np.uint64(1_000_003) + pd.util.hash_array(column + 0.0)
    row, values = pd.factorize(hashed * np.uint64(1_000_003) + pd.util.hash_array(y + 0.0))
    if len(values) > 0.98 * len(y):
        return None
    counts, order = np.bincount(row), np.argsort(row, kind="stable")
    copy = np.arange(len(y)) - np.repeat(np.cumsum(counts) - counts, counts)
    if len(values) >= 20 and len(values) <= 1.25 * max(len(pd.unique(hashed)), responses):
        return np.sort(order[copy == 0])
    multiple = np.gcd.reduce(counts) if len(values) >= 20 else 1
    return np.sort(order[copy % multiple == 0]) if multiple > 1 else None
