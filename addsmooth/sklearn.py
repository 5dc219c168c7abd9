"""A scikit-learn regressor. It needs the extra: pip install ".[sklearn]"."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from addsmooth.errors import ExtrapolationWarning, check_choice
from addsmooth.fitting.copies import originals
from addsmooth.model import smooth
from addsmooth.projection.columns import independent
from addsmooth.projection.points import Array, Points
from addsmooth.terms import OPTIONS

# Repeats are written out as rows only within these bounds: among fewer, copies cannot be told.
FEWEST_REPEATED, MOST_REPEATED = 100, 5_000_000


class SmoothRegressor(RegressorMixin, BaseEstimator):
    """Smooth all columns of X with one kind of term.

    Columns that are constant or collinear are left out, and those with two values enter linearly,
    as a pipeline's encoders produce such columns. `result_` is the `SmoothResults`; in it the
    columns are named x0, x1, ...

    Parameters
    ----------
    term : str
        "lla" (the default), "s" for an additive model, or any other smooth term.
    criterion : {"aicc", "aic", "gcv", "cv"}, optional

    Examples
    --------
    >>> x = np.linspace(0, 1, 50)[:, None]
    >>> SmoothRegressor().fit(x, 3 * x[:, 0]).predict([[0.5]]).round(6)
    array([1.5])
    """

    def __init__(self, term: str = "lla", criterion: str | None = None) -> None:
        self.term = term
        self.criterion = criterion

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> SmoothRegressor:
        check_choice("term", self.term, set(OPTIONS) - {"re"})
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        weights = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        rows, weights = _counted(np.column_stack([X, y]), weights)
        data = _frame(rows[:, :-1]).assign(y=rows[:, -1])
        # Weights that count repeats say nothing of the noise, whose model would undo them.
        variance = "auto" if np.ptp(weights) == 0 else "constant"
        model = smooth(self._formula(rows[:, :-1]), data, weights=weights, variance=variance)
        self.result_ = model.fit(criterion=self.criterion, progress=False)
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=float, reset=False)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ExtrapolationWarning)  # held-out folds often trigger it
            return self.result_.predict(_frame(X)).to_numpy(copy=True)

    def _formula(self, X: Array) -> str:
        centred = (X - X.mean(axis=0)) * (np.ptp(X, axis=0) > 0)
        usable = np.flatnonzero(independent(centred.T @ centred, 1e-9))[: max(len(X) - 2, 0)]
        enough = len(X) >= len(usable) + 5
        curved = [f"x{j}" for j in usable if enough and len(np.unique(X[:, j])) > 2]
        terms = [f"x{j}" for j in usable if f"x{j}" not in curved]
        if self.term == "s":
            terms += [f"s({name})" for name in curved]
        elif curved:
            terms.append(f"{self.term}({', '.join(curved)})")
        return "y ~ " + (" + ".join(terms) or "1")


def _counted(rows: Array, weights: Array) -> tuple[Array, Array]:
    """scikit-learn's weights count repeats, so that weights and repeated rows must give one fit.

    Repeats are rows of their own where chance explains them, as in coarse data. Otherwise they
    are copies, which add to a row's weight and not to the sample's size.
    """
    rows, copy = np.unique(rows[weights > 0], axis=0, return_inverse=True)
    counts = np.bincount(copy.ravel(), weights[weights > 0])
    if np.array_equal(counts, counts.round()) and FEWEST_REPEATED <= counts.sum() <= max(
        len(weights), MOST_REPEATED
    ):
        repeated = np.repeat(rows, counts.astype(int), axis=0)
        if originals(Points.of(repeated[:, :-1]), repeated[:, -1]) is None:
            return repeated, np.ones(len(repeated))
    return rows, counts


def _frame(X: Array) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("x")
