"""Cross-validation: the whole fit again on each fold's other rows, scored on the fold."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.observations import Observations
from addsmooth.errors import SmoothError, SmoothWarning
from addsmooth.fitting.error_model import renumbered
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.prediction import NewRows
from addsmooth.inference.robust import CovarianceChoice
from addsmooth.pipeline import analyse
from addsmooth.projection.points import Array


def cross_validate(
    analysis: Analysis, folds: int, groups: pd.Series | None, seed: int | None
) -> pd.DataFrame:
    """Return a row of held-out scores for each fold."""
    if analysis.sampled:
        raise SmoothError(
            "cross_validate needs the table in memory. compute() it, or a part of it."
        )
    if not (isinstance(folds, int | np.integer) and folds >= 2):
        raise SmoothError(f"folds must be a whole number from 2, not {folds!r}.")
    if groups is not None and groups.hasnans:
        raise SmoothError("Some rows have no group, so they belong to no fold. Give them one.")
    own, scores = analysis.observations, []
    frame = pd.DataFrame(own.request.cleaning.restored(own.design.columns))
    for number, (train, test) in enumerate(_splits(analysis, folds, groups, seed), 1):
        try:
            fitted = _refitted(analysis, frame, train)
        except SmoothError as error:
            raise SmoothError(f"Without the rows of fold {number}: {error}") from error
        scores.append(_scores(fitted, own, frame, test))
    return pd.DataFrame(scores, pd.RangeIndex(1, folds + 1, name="fold"))


def _splits(
    analysis: Analysis, folds: int, groups: pd.Series | None, seed: int | None
) -> Iterator[tuple[Array, Array]]:
    """Yield masks of the training and the held-out rows. A series is predicted from its past."""
    series = analysis.fit.errors.series or analysis.choice.series
    if series and groups is None:
        times, units = np.unique(series.time, return_inverse=True)
        _check_enough(len(times) - 1, "times after the first", folds)
        block = units * (folds + 1) // len(times)
        yield from ((block < k, block == k) for k in range(1, folds + 1))
        return
    units = _units(analysis, folds) if groups is None else groups.to_numpy()
    order = analysis.fit.problem.unweighted.order
    codes = np.empty(len(order), int)
    codes[order] = pd.factorize(units[order])[0]  # so the table's order and labels do not matter
    sizes = np.bincount(codes)
    _check_enough(len(sizes), "rows" if sizes.max() == 1 else "groups", folds)
    # Units are dealt out in turn: the largest first, and like responses to different folds.
    draws = np.random.default_rng(seed).random(len(sizes))
    dealt = np.lexsort([draws, np.arange(len(sizes)) // folds, -sizes])
    fold = (np.argsort(dealt) % folds)[codes]
    yield from ((fold != k, fold == k) for k in range(folds))


def _units(analysis: Analysis, folds: int) -> Array:
    """Return what stays together: clusters or copies, else the coarsest groups, else each row."""
    design = analysis.design
    if analysis.choice.clusters is not None:
        return analysis.choice.clusters
    each = (design.points.terms[term.label][:, 0] for term in design.terms.random)
    enough = [codes for codes in each if codes.max() + 1 >= folds]
    return min(enough, key=np.max, default=np.arange(design.rows))


def _check_enough(count: int, what: str, folds: int) -> None:
    if count < folds:
        raise SmoothError(f"{folds} folds need as many {what}, and there are {count}.")


def _refitted(analysis: Analysis, frame: pd.DataFrame, train: Array) -> Analysis:
    own, named = analysis.observations, analysis.choice.name == "cluster"
    columns = {name: table.subset(frame[name], train) for name in frame}
    request = own.request.cleaned(columns, marked := table.categoricals(frame, frame.columns))
    data = request.cleaning.completed(columns)[0], own.weights[train], own.offset[train]
    choice = CovarianceChoice()
    if named:
        choice = replace(analysis.choice, clusters=renumbered(analysis.choice.clusters, train))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SmoothWarning)  # the fit to all the rows gave them
        rows = Observations.of(request, *data, own.index[train]).checked(marked)
        return analyse(rows, analysis.options, choice)


def _scores(
    fitted: Analysis, own: Observations, frame: pd.DataFrame, test: Array
) -> dict[str, float]:
    """Score the held-out rows, but for those with a level that the fit cannot predict."""
    design, family, cleaning = (
        fitted.design,
        fitted.fit.family,
        fitted.observations.request.cleaning,
    )
    fixed = {name for term in design.terms.fixed for name in design.sources(term)}
    for name in (name for name in fixed - {*cleaning.typical} if design.is_discrete(name)):
        test = test & frame[name].isin(design.columns[name].unique()).to_numpy()
    if not test.any():
        raise SmoothError(
            "Every row of a fold has a level that the other folds lack. Let that factor be random, "
            "in re(), or pass missing='keep'."
        )
    rows = NewRows.of(fitted.observations, frame[test], own.offset[test])
    y, weights = own.response.y[test], own.response.weights[test]
    mean, base = family.mean(fitted.predictor(rows)), fitted.response
    level = family.start(base.y, base.weights, base.offset)[0]
    losses = [
        family.deviances(y, family.inside(m)) for m in (mean, family.mean(level + rows.offset))
    ]
    deviance, null = np.average(losses, axis=1, weights=weights)
    return {
        "rows": len(y),
        "rmse": float(np.sqrt(np.average((y - mean) ** 2, weights=weights))),
        "mae": float(np.average(np.abs(y - mean), weights=weights)),
        "deviance": deviance,
        "explained": 1 - deviance / max(null, 1e-300),
    }
