"""The last pass over a Dask table, for what a result needs of the rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from addsmooth.fitting.fit import Fit
from addsmooth.inference.clusters import restoration, within_variance
from addsmooth.inference.recorded import Known
from addsmooth.inference.robust import CovarianceChoice, bread
from addsmooth.inference.statistics import Fitted, sums_of
from addsmooth.projection.covariance import Covariance
from addsmooth.projection.points import Array, Sample, each_row, grouping, scale_rows
from addsmooth.search.clusters import CLUSTER
from addsmooth.search.rows import Batch, Predictor, Rows
from addsmooth.search.working import Working


def totals_of(fit: Fit, choice: CovarianceChoice, rows: Rows) -> Known:
    """Sum the squares, the terms' means and any sandwich."""
    assert fit.outcome is not None
    outcome, labels = fit.outcome, [term.label for term in fit.problem.terms.fixed]
    inverse = bread(fit, partial(Fitted.total, rows, fit)) if choice.robust else None
    weighing = outcome.state.working, outcome.errors, outcome.state.predictor
    meat = partial(_meat, inverse, replace(choice, clusters=None), choice.cluster_count)
    sums, means, *robust = rows.total(partial(_sums, *weighing, labels, meat))
    bases = outcome.state.layout.blocks.all
    owner = np.repeat([basis.term for basis in bases], [basis.size for basis in bases])
    means = {label: means / sums[4] * (owner == label)[:, None] for label in labels}
    sandwich = inverse and robust[0]
    if inverse and choice.cluster_count:
        sandwich = _of_clusters(inverse, robust, rows.count, not fit.problem.parametric)
    return {"rows": rows.count, "sums": sums, "means": means, "sandwich": sandwich}


def _of_clusters(inverse: Covariance, totals: list[Any], rows: int, restored: bool) -> Covariance:
    """Make the sandwich, and give back what the fit took from the clusters' means."""
    *scores, dense, grouped, (sums, mass), squares = totals
    leverage = inverse.of_sums(dense, grouped) / mass
    noise = within_variance(squares, sums, mass, rows)
    shifts, lacking = restored * np.array(restoration(sums, mass, leverage, noise))
    each = list(zip(scores, (dense, grouped), strict=True))
    own = inverse.around(*(score + scale_rows(shifts, members) for score, members in each))
    return own + inverse.around(*(scale_rows(np.sqrt(lacking), members) for _, members in each))


def _sums(
    solved: Working, errors: Working, fit: Predictor, labels: list[str], meat: Any, batch: Batch
) -> list[Any]:
    rows = Fitted.of(errors, fit, batch)
    means = fit.blocks.cross(batch.weights[:, None], batch.points.only(*labels))
    robust = meat(solved(batch).sample(), rows.residuals)
    return [*sums_of(solved.likelihood, solved.shifts[0], rows), means, *robust]


def _meat(
    inverse: Covariance | None, choice: CovarianceChoice, clusters: int, rows: Sample, errors: Array
) -> Sequence[Any]:
    if inverse is None:
        return []
    points, scores = rows.points, rows.weights * errors
    if clusters:
        codes = points.terms[CLUSTER][:, 0].astype(int)
        members = grouping(codes, rows.weights, clusters)
        sums = np.array([members.T @ errors, members.sum(axis=0)]), scores @ errors
        of_scores = inverse.unit_sums(points, grouping(codes, scores, clusters))
        return [*of_scores, *inverse.unit_sums(points, members), *sums]
    if choice.name in ("HC2", "HC3"):
        scores = scores / choice.deflation(rows.weights * inverse.variances(points))
    return [inverse.sandwich(points, each_row(scores))]
