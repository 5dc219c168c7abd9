"""Estimators for scikit-learn. They need the extra: pip install ".[sklearn]"."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    _check_sample_weight,
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from addsmooth.data import table
from addsmooth.data.checks import FEWEST_ROWS
from addsmooth.errors import (
    CopiesWarning,
    ExtrapolationWarning,
    SeparationWarning,
    SmoothError,
    check_choice,
)
from addsmooth.model import smooth
from addsmooth.projection.columns import independent
from addsmooth.projection.points import Array, dense
from addsmooth.results import SmoothResults
from addsmooth.terms import OPTIONS

MOST_REPEATS = 20  # whole weights are written out as rows, up to so many on average
_ACCEPTED: Any = {"dtype": float, "accept_sparse": "csr", "ensure_all_finite": "allow-nan"}


class _Smoother(BaseEstimator):
    """What the two estimators share: tables and weights as scikit-learn gives them."""

    def __init__(self, term: str = "lla", criterion: str | None = None) -> None:
        self.term = term
        self.criterion = criterion

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.term in ("lla", "s")
        return tags

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        """Keep a table's columns as they are. Those of an array are named x0, x1, ..."""
        if not hasattr(X, "columns"):
            X = validate_data(self, X, **_ACCEPTED, reset=reset, ensure_min_samples=1 + reset)
            return pd.DataFrame(dense(X)).add_prefix("x")
        frame = table.as_frame(validate_data(self, X, reset=reset, skip_check_array=True))
        each = (table.plain(table.column(frame, name), name) for name in frame.columns)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        return pd.DataFrame(dict(zip(names, each, strict=True)))

    def _fitted(self, X: pd.DataFrame, y: Array, sample_weight: Any, family: str) -> SmoothResults:
        check_choice("term", self.term, set(OPTIONS) - {"re"})
        check_consistent_length(X, y)
        weights = _check_sample_weight(sample_weight, y, ensure_non_negative=True)
        response = next(
            name for name in ("y" + "_" * k for k in range(X.shape[1] + 1)) if name not in X
        )
        data, weights = _repeated(X.assign(**{response: y})[weights > 0], weights[weights > 0])
        # Weights that count repeats say nothing of the noise, whose model would undo them.
        variance = "auto" if np.ptp(weights) == 0 else "constant"
        formula = f"{response} ~ {self._terms(data.drop(columns=response))}"
        model = smooth(formula, data, weights=weights, variance=variance, family=family)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SeparationWarning)  # it does predictions no harm
            if sample_weight is not None:
                warnings.simplefilter("ignore", CopiesWarning)  # they are the weights' repeats
            return model.fit(criterion=self.criterion, progress=False)

    def _terms(self, data: pd.DataFrame) -> str:
        """Write the terms. The published ones need numbers, of which none repeat the others."""
        if self.term in ("lla", "s") and len(data) >= FEWEST_ROWS:
            return f"{self.term}(.)"
        X = np.unique(np.transpose([table.numbers(data[name], name, "") for name in data]), axis=0)
        centred = (X - X.mean(axis=0)) * (np.ptp(X, axis=0) > 0)
        usable = np.flatnonzero(independent(centred.T @ centred, 1e-9))[: max(len(X) - 2, 0)]
        enough = len(X) >= len(usable) + FEWEST_ROWS
        curved = [j for j in usable if enough and len(np.unique(X[:, j])) > 2]
        terms = [f"`{data.columns[j]}`" for j in usable if j not in curved]
        if curved:
            terms.append(f"{self.term}({', '.join(f'`{data.columns[j]}`' for j in curved)})")
        return " + ".join(terms) or "1"

    @staticmethod
    def _predicted(result: SmoothResults, X: pd.DataFrame) -> Array:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ExtrapolationWarning)  # held-out folds often trigger it
            return result.predict(X).to_numpy(copy=True)


class SmoothRegressor(RegressorMixin, _Smoother):
    """Fit `y ~ lla(.)` to all columns of X, which may hold text, dates and missing values.

    `result_` is the `SmoothResults`. In it a table's columns keep their names, and an array's are
    x0, x1, ...

    Parameters
    ----------
    term : str
        "lla" (the default), "s" for an additive model, or any other smooth term. The others take
        only numbers.
    criterion : {"aicc", "aic", "gcv", "cv"}, optional

    Examples
    --------
    >>> x = np.linspace(0, 1, 50)[:, None]
    >>> SmoothRegressor().fit(x, 3 * x[:, 0]).predict([[0.5]]).round(6)
    array([1.5])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = validate_data(self, y=y, y_numeric=True)
        self.result_ = self._fitted(self._table(X, True), y, sample_weight, "gaussian")
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        return self._predicted(self.result_, self._table(X, False))


class SmoothClassifier(ClassifierMixin, _Smoother):
    """Fit a logistic `lla(.)` to two or more classes. X and the parameters are the regressor's.

    `results_` holds one `SmoothResults` for two classes, that of the second. With more it holds one
    for each class against the rest, and the chances are scaled to sum to 1.

    Examples
    --------
    >>> x = np.linspace(0, 1, 50)[:, None]
    >>> SmoothClassifier().fit(x, np.where(x[:, 0] > 0.5, "high", "low")).predict([[0.9]]).tolist()
    ['high']
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = validate_data(self, y=y)
        check_classification_targets(y)
        X, weights = self._table(X, True), _check_sample_weight(sample_weight, y)
        self.classes_ = np.unique(y)
        if len(present := np.unique(y[weights > 0])) < 2:
            raise SmoothError("A classifier needs rows of two classes, but y has only one class.")
        self._present = np.isin(self.classes_, present)
        each = (1.0 * (y == own) for own in present[int(len(present) == 2) :])
        self.results_ = [self._fitted(X, own, sample_weight, "binomial") for own in each]
        return self

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self)
        X = self._table(X, False)
        each = [self._predicted(result, X) for result in self.results_]
        chances = np.zeros((len(X), len(self.classes_)))
        chances[:, self._present] = np.transpose(each if each[1:] else [1 - each[0], each[0]])
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> Array:
        chances = self.predict_proba(X)
        return np.asarray(self.classes_[chances.argmax(axis=1)])


def _repeated(rows: pd.DataFrame, weights: Array) -> tuple[pd.DataFrame, Array]:
    """Write whole weights out as rows, since in scikit-learn they must give the fit of repeats."""
    whole = weights if np.array_equal(weights, weights.round()) else weights / weights.min()
    if not np.allclose(whole, whole.round()) or whole.mean() > MOST_REPEATS * whole.min():
        return rows, weights
    hashes = pd.util.hash_pandas_object(rows, index=False)
    _, firsts, copy = np.unique(hashes, return_index=True, return_inverse=True)
    counts = np.bincount(copy, whole).round().astype(int)
    repeated = rows.iloc[np.repeat(firsts, counts // np.gcd.reduce(counts))]
    return repeated, np.ones(len(repeated))
