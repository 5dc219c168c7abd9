"""A scikit-learn regressor. It needs the extra: pip install ".[sklearn]"."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from addsmooth.errors import CopiesWarning, ExtrapolationWarning, check_choice
from addsmooth.model import smooth
from addsmooth.projection.columns import independent
from addsmooth.projection.points import Array, dense
from addsmooth.terms import OPTIONS

# Repeats are written out as rows only within these bounds: among fewer, copies cannot be told.
MOST_REPEATS = 20  # whole weights are written out as rows, up to so many on average
_ACCEPTED: Any = {"dtype": float, "accept_sparse": "csr"}  # as one-hot encoders give it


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
        X, y = validate_data(self, X, y, **_ACCEPTED, y_numeric=True, ensure_min_samples=2)
        X = dense(X)
        weights = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        rows, weights = _repeated(np.column_stack([X, y])[weights > 0], weights[weights > 0])
        data = _frame(rows[:, :-1]).assign(y=rows[:, -1])
        # Weights that count repeats say nothing of the noise, whose model would undo them.
        variance = "auto" if np.ptp(weights) == 0 else "constant"
        model = smooth(self._formula(rows), data, weights=weights, variance=variance)
        with warnings.catch_warnings():
            if sample_weight is not None:
                warnings.simplefilter("ignore", CopiesWarning)  # they are the weights' repeats
            self.result_ = model.fit(criterion=self.criterion, progress=False)
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        X = dense(validate_data(self, X, **_ACCEPTED, reset=False))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ExtrapolationWarning)  # held-out folds often trigger it
            return self.result_.predict(_frame(X)).to_numpy(copy=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _formula(self, rows: Array) -> str:
        X = np.unique(rows, axis=0)[:, :-1]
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


def _repeated(rows: Array, weights: Array) -> tuple[Array, Array]:
    """Write whole weights out as rows, since in scikit-learn they must give the fit of repeats."""
    distinct, copy = np.unique(rows, axis=0, return_inverse=True)
    whole = weights if np.array_equal(weights, weights.round()) else weights / weights.min()
    if not np.allclose(whole, whole.round()) or whole.mean() > MOST_REPEATS * whole.min():
        return rows, weights
    counts = np.bincount(copy.ravel(), whole).round().astype(int)
    repeated = np.repeat(distinct, counts // np.gcd.reduce(counts), axis=0)
    return repeated, np.ones(len(repeated))


def _frame(X: Array) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("x")
