"""The default fit on a Dask table. The search is the same; only its sums run on the partitions.

A first pass counts the rows and draws a bounded sample, which also holds each column's extremes and
a row of each level. The formula is checked and learned on that sample, and so is the search's
start.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import cloudpickle
import dask
import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.design import Design
from addsmooth.data.observations import Observations, Request
from addsmooth.errors import SmoothError
from addsmooth.fitting.default import Default
from addsmooth.fitting.dispatch import Options, check_pairing, estimator_for
from addsmooth.fitting.error_model import Errors
from addsmooth.fitting.pipeline import announced, base_problem
from addsmooth.fitting.run import run
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.predictor import Predictions
from addsmooth.inference.robust import CovarianceChoice
from addsmooth.inference.statistics import Fitted, Statistics, sums_of
from addsmooth.inference.uncertainty import OfCoefficients
from addsmooth.projection import Points
from addsmooth.projection.covariance import Covariance
from addsmooth.projection.points import Array, grouping
from addsmooth.runtime import single_threaded_blas, tick
from addsmooth.search.clusters import CLUSTER
from addsmooth.search.rows import Batch, Predictor, Rows
from addsmooth.search.working import Working
from addsmooth.storage import Contents, Pickled

SAMPLE_ROWS = 200_000
FAN_IN = 4  # of the tree in which partial results are added


def check_request(request: Request) -> None:
    """Refuse what needs all the rows in one place."""
    given = [
        name
        for own in request.options
        for name in ("h", "window", "local_h", "penalty", "degree")
        if name in own
        and (name, own[name]) not in (("degree", 1), ("penalty", np.inf))
        and not np.all(np.isinf(own[name]))
    ]
    kinds = [
        call.kind for call in request.parsed.calls if call.kind not in ("s", "lla", "ladd", "re")
    ]
    arrays = [
        name
        for name in ("weights", "offset")
        if np.ndim(getattr(request, name)) or hasattr(getattr(request, name), "dask")
    ]
    refused = [
        *(f"{kind}()" for kind in kinds),
        *(f"{name}=" for name in given),
        *(f"{name} as an array (name a column)" for name in arrays),
        *["quantile="] * (not request.family.of_mean),
        *["serial="] * bool(request.series_columns),
        *["a variance formula"] * bool(request.noise),
    ]
    if refused:
        raise SmoothError(
            f"On a Dask table, {refused[0]} is not available. Remove it, or compute() the table."
        )


def analyse_partitions(
    request: Request, data: Any, options: Options, cov_type: str, keywords: Mapping[str, Any]
) -> Analysis:
    groups = keywords.get("groups")
    if options.classic or options.additive_only or cov_type == "HAC":
        raise SmoothError(
            "On a Dask table, only the default fit is available, and not HAC errors. compute() "
            "the table."
        )
    if groups is not None:
        if not isinstance(groups, str):
            raise SmoothError("On a Dask table, the cluster groups must be a column's name.")
        table.column(table.as_frame(data._meta), groups)
    needed = list(dict.fromkeys([*request.used, *request.named.values(), *filter(None, [groups])]))
    data = data[[name for name in data.columns if str(name) in needed]]
    survey = _over(data, partial(_Survey.of, request, groups), _Survey.joined)
    rows, clusters = survey.observations(request, groups)
    check_pairing(rows.design.terms, options, request.family, survey.usable)
    choice = CovarianceChoice.of(cov_type, rows, clusters)
    levels = (
        None if clusters is None else pd.Index(pd.factorize(clusters, sort=True)[1].astype(object))
    )
    errors, unit = _independent_errors(rows, options, choice.clusters), rows.response.unit
    everything = Partitions(
        data,
        survey.usable,
        errors.batch(rows.design.points, rows.response),
        _Encoder(request, rows.design, unit, groups, levels),
    )
    estimator = estimator_for(rows.design.terms, options)
    assert isinstance(estimator, Default)
    fit = run(estimator, base_problem(rows, options), rows.response, errors, everything)
    analysis = Analysis(rows, options, fit, choice, table=data).knowing(rows=survey.usable)
    analysis.memo["groups"] = groups
    return announced(_totalled(analysis, everything))


def _independent_errors(rows: Observations, options: Options, clusters: Array | None) -> Errors:
    """Partitions cut a series apart, so one whose sample shows serial errors is refused."""
    errors = Errors.of(rows, clusters)
    if possible := errors.settings.possible_series:
        fit = run(Default(), base_problem(rows, options), rows.response, errors)
        if fit.problem.sample.series:
            raise SmoothError(
                f"The errors are serial along {possible[0][0]}, which a Dask table cannot allow "
                "for. compute() the table, or pass serial=False to take them as independent."
            )
    return replace(errors, settings=replace(errors.settings, possible_series=()))


@dataclass(frozen=True, eq=False)
class Partitions(Rows):
    data: Any
    count: int
    local: Batch
    encoder: _Encoder

    def total(self, work: Callable[[Batch], Sequence[Any]]) -> list[Any]:
        return _over(self.data, partial(_on_batch, self.encoder, work), _added)  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class _Encoder:
    """Turns a partition into a batch. It travels to the workers, and so holds no rows."""

    request: Request
    design: Design
    unit: float
    groups: str | None
    clusters: pd.Index | None

    def __post_init__(self) -> None:
        object.__setattr__(self, "design", self.design.without_rows())

    def __call__(self, frame: pd.DataFrame) -> Batch | None:
        frame = table.as_frame(frame)
        columns, weights, offset, keep = _usable_rows(self.request, frame, self.groups)
        if not keep.any():
            return None
        columns = {
            name: table.conform(values, self.design.columns[name], name)
            for name, values in columns.items()
        }
        response = self.request.response(self.design, columns, weights, offset)
        response.check_range(self.design.response_name)
        terms = dict(self.design.encode(columns, len(weights)).terms)
        if self.groups and self.clusters is not None:
            own = table.subset(table.row_values(frame, self.groups, self.groups), keep)
            terms[CLUSTER] = self.clusters.get_indexer(own.astype(object))[:, None].astype(float)
        return Batch(
            Points(terms),
            response.y,
            response.weights * (response.unit / self.unit),
            response.offset,
        )


@dataclass(frozen=True, eq=False)
class _Survey:
    """`sample` has the usable rows with the smallest hashes, and `landmarks` the extremes and
    levels."""

    rows: int
    usable: int
    weight: float
    sample: pd.DataFrame
    landmarks: pd.DataFrame
    factors: list[str]

    @classmethod
    def of(cls, request: Request, groups: str | None, frame: pd.DataFrame, number: int) -> _Survey:
        frame = table.as_frame(frame)
        _, weights, _, keep = _usable_rows(request, frame, groups)
        own = frame[keep] if not keep.all() else frame
        # A row's key is its place, hashed: equal rows must not be drawn together.
        keys = pd.util.hash_array(np.arange(len(own), dtype=np.uint64) + np.uint64(number << 40))
        own = own.set_axis(pd.Index(keys))
        factors = [
            name
            for name in own
            if name in request.possible_factors
            or name == groups
            or own[name].dtype.kind not in "fiumM"
        ]
        return cls(
            len(frame),
            len(own),
            float(weights.sum()),
            _smallest(own),
            _landmarks(own, factors),
            factors,
        )

    def joined(self, other: _Survey) -> _Survey:
        if not (self.usable and other.usable):
            return replace(self if self.usable else other, rows=self.rows + other.rows)
        sample, landmarks = (
            _stacked(getattr(self, name), getattr(other, name)) for name in ("sample", "landmarks")
        )
        totals = self.rows + other.rows, self.usable + other.usable, self.weight + other.weight
        return _Survey(
            *totals, _smallest(sample), _landmarks(landmarks, self.factors), self.factors
        )

    def observations(
        self, request: Request, groups: str | None
    ) -> tuple[Observations, pd.Series | None]:
        """On the sample, with weights in the unit of all the rows; and the sample's clusters."""
        if not self.usable:
            raise SmoothError(
                "No rows are left: all have missing values or no weight."
                if self.rows
                else "The table has no rows."
            )
        frame = _stacked(
            self.sample, self.landmarks[~self.landmarks.index.isin(self.sample.index)]
        ).reset_index(drop=True)
        rows = Observations.of(
            request, *request.rows(frame)[:3], frame.index, self.rows - self.usable
        )
        if not request.family.counts:
            unit = self.weight / self.usable
            rows = replace(
                rows, response=replace(rows.response, weights=rows.weights / unit, unit=unit)
            )
        clusters = table.row_values(frame, groups, groups) if groups else None
        return rows.checked(table.categoricals(frame, request.used)), clusters


def _usable_rows(
    request: Request, frame: pd.DataFrame, groups: str | None
) -> tuple[dict[str, pd.Series], Array, Array, Array]:
    return request.rows(
        frame, {"groups": table.row_values(frame, groups, groups)} if groups else {}
    )


def _smallest(frame: pd.DataFrame) -> pd.DataFrame:
    if len(frame) <= SAMPLE_ROWS:
        return frame
    return frame.iloc[np.argpartition(frame.index.to_numpy(), SAMPLE_ROWS)[:SAMPLE_ROWS]]


def _landmarks(frame: pd.DataFrame, factors: Sequence[str]) -> pd.DataFrame:
    keep = np.zeros(len(frame), bool)
    for name in frame if len(frame) else ():
        if name in factors:
            keep |= ~frame[name].duplicated().to_numpy()
        else:
            keep[[frame[name].argmin(), frame[name].argmax()]] = True
    return frame[keep]


def _stacked(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Partitions may each know other levels of a categorical."""
    both = pd.concat([first, second]) if len(second) else first
    lost = [
        name for name in first if table.is_factor(first[name]) and not table.is_factor(both[name])
    ]
    return both.astype(dict.fromkeys(lost, "category"))


def _over(
    data: Any, work: Callable[[pd.DataFrame, int], Any], join: Callable[[Any, Any], Any]
) -> Any:
    """One pass. Results are joined in a fixed tree, so the workers cannot change the answer."""
    task = dask.delayed(partial(_on_worker, work), pure=False, traverse=False)
    parts = [task(part, number) for number, part in enumerate(data.to_delayed())]
    while len(parts) > 1:
        parts = [
            dask.delayed(reduce)(join, parts[k : k + FAN_IN]) for k in range(0, len(parts), FAN_IN)
        ]
    total = parts[0].compute()
    tick("passes")
    return total


@single_threaded_blas
def _on_worker(work: Callable[[pd.DataFrame, int], Any], frame: pd.DataFrame, number: int) -> Any:
    return work(frame, number)


def _on_batch(
    encoder: _Encoder, work: Callable[[Batch], Sequence[Any]], frame: pd.DataFrame, _: int
) -> Any:
    batch = encoder(frame)
    return None if batch is None else list(work(batch))


def _added(first: list[Any] | None, second: list[Any] | None) -> list[Any] | None:
    if first is None or second is None:
        return second if first is None else first
    return [
        a.plus(b) if isinstance(a, Covariance) else operator.add(a, b)
        for a, b in zip(first, second, strict=True)
    ]


def _totalled(analysis: Analysis, rows: Partitions) -> Analysis:
    """One more pass for what a result needs of the rows: squares, means and sandwiches."""
    fit, choice = analysis.fit, analysis.choice
    assert fit.posterior is not None and fit.working is not None
    fitted = partial(
        _fitted, fit.working, Predictor(fit.posterior.blocks, fit.coefficients[:, 0], fit.shift)
    )
    statistics = Statistics(
        lambda work: rows.total(partial(_composed, work, fitted)),
        fit.family,
        fit.shift,
        analysis.has_constant,
    )
    labels = [term.label for term in analysis.design.terms if not term.random]
    inverse = fit.posterior.inverse
    last = partial(
        _last_sums,
        fitted,
        fit.working,
        inverse,
        labels,
        replace(choice, clusters=None),
        choice.cluster_count,
    )
    sums, means, *robust = rows.total(last)
    vars(statistics)["sums"] = sums
    analysis.knowing(statistics=statistics)
    owner = np.repeat(
        [b.term for b in fit.posterior.blocks.all], [b.size for b in fit.posterior.blocks.all]
    )
    analysis.effects.means.update(
        {label: means / sums[4] * (owner == label)[:, None] for label in labels}
    )
    if not robust:
        return analysis
    sampling = robust.pop() if inverse.blocks.grouped else fit.posterior.sampling
    sandwich = inverse.around(*robust) if choice.cluster_count else robust[0]
    sandwich = sandwich.plus(sandwich, choice.correction(analysis.rows, analysis.room) - 1)
    return analysis.knowing(
        uncertainty=OfCoefficients.of(
            fit, analysis.variance, sandwich, None if fit.problem.parametric else sampling
        )
    )


def _fitted(working: Working, predictor: Predictor, batch: Batch) -> Fitted:
    (response, sample), values = working(batch), batch.predict(predictor)
    return Fitted(
        batch.y,
        batch.weights,
        batch.offset,
        values + batch.offset,
        response + working.shift - values,
        sample,
    )


def _composed(
    work: Callable[[Fitted], Sequence[Any]], fitted: Callable[[Batch], Fitted], batch: Batch
) -> Sequence[Any]:
    return work(fitted(batch))


def _last_sums(
    fitted: Callable[[Batch], Fitted],
    working: Working,
    inverse: Covariance,
    labels: list[str],
    choice: CovarianceChoice,
    clusters: int,
    batch: Batch,
) -> list[Any]:
    own, points, n = fitted(batch), batch.points, batch.count
    found: list[Any] = [
        *sums_of(working.family, working.shift, own),
        inverse.blocks.cross(batch.weights[:, None], points.only(*labels)),
    ]
    if choice.name == "nonrobust":
        return found
    weights = own.sample.weights
    scores = weights * own.residuals
    if choice.name in ("HC2", "HC3"):
        scores = scores / choice.deflation(weights * inverse.variances(points))
    if clusters:
        found += inverse.unit_sums(
            points, grouping(points.terms[CLUSTER][:, 0].astype(int), scores, clusters)
        )
    else:
        found.append(inverse.sandwich(points, grouping(np.arange(n), scores, n)))
    return (
        found + [inverse.sandwich(points, own.sample.root.T.tocsr())]
        if inverse.blocks.grouped
        else found
    )


def lazy_predictions(analysis: Analysis, data: Any, offset: Any, which: str, random: bool) -> Any:
    """A Dask series. The workers get the model, and for a default fit none of its rows."""
    if np.ndim(offset):
        raise SmoothError("On a Dask table, the offset must be a column's name or a number.")
    return _mapped(analysis, data, partial(_predictions, offset, which, random))


def lazy_values(analysis: Analysis, name: str) -> Any:
    """The "fittedvalues" or "resid" of the rows that the fit used."""
    if name not in ("fittedvalues", "resid"):
        raise SmoothError(
            f"{name} is not kept for a Dask table. diagnostics() gives it on a sample."
        )
    return _mapped(
        analysis, analysis.table, partial(_own_values, name == "resid", analysis.memo.get("groups"))
    )


def _mapped(
    analysis: Analysis, data: Any, work: Callable[[Predictions, pd.DataFrame], pd.Series]
) -> Any:
    contents = Contents(None if analysis.fit.selection else analysis.observations, analysis)
    return data.map_partitions(
        partial(_with_model, cloudpickle.dumps(Pickled(contents)), work),
        meta=(None, float),
        enforce_metadata=False,
    )


@single_threaded_blas
def _with_model(
    model: bytes, work: Callable[[Predictions, pd.DataFrame], pd.Series], frame: pd.DataFrame
) -> pd.Series:
    analysis = cloudpickle.loads(model).analysis
    return work(Predictions(analysis, analysis.observations, warns=False), frame)


def _predictions(
    offset: Any, which: str, random: bool, model: Predictions, frame: pd.DataFrame
) -> pd.Series:
    return model.values(frame, offset, which, random)


def _own_values(
    residuals: bool, groups: str | None, model: Predictions, frame: pd.DataFrame
) -> pd.Series:
    rows = model.observations
    columns, weights, offset, keep = _usable_rows(rows.request, table.as_frame(frame), groups)
    mean = model.values(frame[keep], offset, "mean", True)
    return (
        rows.request.response(rows.design, columns, weights, offset).y - mean
        if residuals and keep.any()
        else mean
    )
