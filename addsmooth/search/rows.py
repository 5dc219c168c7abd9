"""The rows that a search works on. It sees them only through sums, so they may lie anywhere."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from addsmooth.projection.blocks import Blocks
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Array, Points, Sample, row_dots
from addsmooth.projection.series import Series
from addsmooth.search.ordering import canonical_order
from addsmooth.terms.term import Term

T = TypeVar("T")
Labels = tuple[tuple[str, ...], ...]  # the terms of each predictor; empty where there is just one
RECALLED = 5  # one step of a search reads so many things at the rows, some of them repeatedly
SETTLED = 0.005  # for each row of a stand-in, the promise of a step after which little is left
COPIES = "(copies)"  # a label among the points


def views(points: Points, labels: Labels) -> list[Points]:
    """Return the points as each predictor sees them."""
    return [points.only(*own) for own in labels] or [points]


@dataclass(frozen=True, eq=False)
class Predictor:
    """One or more linear predictors, each with a constant in `shifts`, and without the offset."""

    blocks: Blocks
    coefficients: Array
    shifts: Array
    labels: Labels = ()

    def __call__(self, at: Points) -> Array:
        """Return the (predictors, points) values."""
        if not self.coefficients.any():
            return self.shifts[:, None] + np.zeros(len(at))
        read = partial(self.blocks.read, self.coefficients[:, None], readout=False)
        return np.hstack([read(own) for own in views(at, self.labels)]).T + self.shifts[:, None]


@dataclass(frozen=True, eq=False)
class WorkingRows:
    """Gaussian rows that stand for a model near its present fit.

    They have (K, rows) `responses` with a (K, K, rows) `precision`, or else one serial response.
    """

    points: Points
    responses: Array
    precision: Array
    series: Series | None = None
    labels: Labels = ()

    def sample(self, predictor: int = 0) -> Sample:
        return Sample(self.points, self.precision[predictor, predictor], self.series)

    def weigh(self, values: Array) -> Array:
        """Multiply (K, rows) values by the precision."""
        if self.labels:
            return np.asarray(np.einsum("kli,li->ki", self.precision, values))
        return np.asarray(self.sample().weigh(values.T).T)

    def moments(self, blocks: Blocks, known: int = 0) -> Moments:
        if not self.labels:
            return Moments.of(blocks, self.sample(), self.responses[0], known)
        owner = {label: k for k, own in enumerate(self.labels) for label in own}
        owners = np.repeat([owner[b.term] for b in blocks.bases], [b.size for b in blocks.bases])
        return Moments.joint(blocks, self.points, self.responses, self.precision, owners)


class Lineariser(Protocol):
    """What turns a batch into working rows, and reads its own fit at them."""

    def __call__(self, batch: Batch) -> WorkingRows: ...

    def fitted(self, batch: Batch) -> Array: ...


class Rows(ABC):
    """A table of `count` rows, in one batch or in many. The `local` ones are at hand."""

    count: int
    local: Batch
    slack = 0.0  # the gain in deviance below which their moments cannot steer a step

    @abstractmethod
    def total(self, work: Callable[[Batch], Sequence[Any]]) -> list[Any]:
        """Make one pass, and add over the batches each of the things that `work` makes of one."""

    def mapped(self, change: Callable[[Batch], Batch]) -> Rows:
        """Return the rows that a function makes of each batch."""
        return change(self.local)

    def moments(self, working: Lineariser, blocks: Blocks, known: int = 0) -> Moments:
        """Sum the working rows' moments, but perhaps not those among the first `known` bases."""
        return self.total(partial(_moments, working, blocks, known))[0]  # type: ignore[no-any-return]

    def cheaper(self, size: int, terms: Sequence[Term], working: Lineariser) -> Rows:
        """Return these rows with a stand-in of this size, where they can have one."""
        return self

    def cached(self, most: int) -> Rows:
        """Return these rows such that they keep their columns, if they are at hand and few."""
        return self

    @property
    def exact(self) -> Rows:
        """The same rows without any stand-in."""
        return self


def _moments(working: Lineariser, blocks: Blocks, known: int, batch: Batch) -> list[Moments]:
    return [replace(working(batch).moments(blocks, known), rows=batch.independent)]


@dataclass(frozen=True, eq=False)
class Batch(Rows):
    """Rows in memory."""

    points: Points
    y: Array
    weights: Array
    offset: Array
    series: Series | None = None
    _recent: dict[object, Any] = field(default_factory=dict, init=False, repr=False)
    _order: list[Array] = field(default_factory=list, init=False, repr=False)

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.y)

    @property
    def local(self) -> Batch:  # type: ignore[override]
        return self

    def total(self, work: Callable[[Batch], Sequence[Any]]) -> list[Any]:
        return list(work(self))

    def cheaper(self, size: int, terms: Sequence[Term], working: Lineariser) -> Rows:
        return StandIn.of(self, size, terms, working(self).sample().weights) if size else self

    @property
    def copies(self) -> Array:
        """What each row's weight was divided by, so that its copies together count as one row."""
        return self.points.terms[COPIES][:, 0] if COPIES in self.points.terms else np.ones(1)

    @property
    def independent(self) -> int:
        return round(self.count * np.mean(1 / self.copies))

    def order(self, terms: Sequence[Term]) -> Array:
        """Return the rows' canonical order, from which even samples are taken."""
        if not self._order:
            self._order.append(canonical_order(self.points, self.y, terms))
        return self._order[0]

    def take(self, rows: Array) -> Batch:
        series = self.series and self.series.take(rows)
        own = self.y[rows], self.weights[rows], self.offset[rows]
        return Batch(self.points.take(rows), *own, series)

    def cached(self, most: int) -> Rows:
        return replace(self, points=self.points.remembering()) if self.count <= most else self

    def predict(self, predictor: Predictor) -> Array:
        return self.recall(predictor, lambda: predictor(self.points))

    def offset_added(self, predictors: Array) -> Array:
        """Add the offset to the first of the (K, rows) predictors."""
        return predictors + np.eye(len(predictors), 1) * self.offset

    def recall(self, key: object, make: Callable[[], T]) -> T:
        """Return what `make` gives, which is kept under the key while it is in use."""
        value = self._recent.pop(key) if key in self._recent else make()
        self._recent[key] = value
        while len(self._recent) > RECALLED:
            del self._recent[next(iter(self._recent))]
        return value  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class StandIn(Rows):
    """A batch whose Z'WZ comes from some `drawn` rows, each of which stands for `counts` of them.

    The gradient still comes from every row, so the fit converges to that of all the rows.
    """

    local: Batch
    drawn: Array
    points: Points
    counts: Array

    @classmethod
    def of(cls, batch: Batch, size: int, terms: Sequence[Term], weights: Array) -> StandIn:
        """Draw heavy and unusual rows more often, so that rare levels and thin tails have some."""
        unusual = np.ones(batch.count)
        for term in terms:
            for j, x in enumerate(batch.points.terms[term.label].T):
                if j in term.factor_columns:
                    codes = x.astype(int)
                    unusual += batch.count / np.bincount(codes)[codes]
                elif (spread := x.var()) > 0:
                    unusual += np.square(x - x.mean()) / spread
        unusual *= weights
        chances = np.minimum(size * (1 / batch.count + unusual / unusual.sum()) / 2, 1)
        order = batch.order(terms)
        drawn = np.sort(order[np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0) > 0])
        return cls(batch, drawn, batch.points.take(drawn), 1 / chances[drawn])

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.local.count

    @property
    def slack(self) -> float:  # type: ignore[override]
        return SETTLED * len(self.drawn)

    @property
    def exact(self) -> Rows:
        return self.local

    def total(self, work: Callable[[Batch], Sequence[Any]]) -> list[Any]:
        return self.local.total(work)

    def moments(self, working: Lineariser, blocks: Blocks, known: int = 0) -> Moments:
        """Add the present fit's moments on the drawn rows to the residuals' on all the rows."""
        rows, fit = working(self.local), working.fitted(self.local)
        precision = rows.precision[:, :, self.drawn] * self.counts
        drawn = replace(rows, points=self.points, responses=fit[:, self.drawn], precision=precision)
        own, fresh = drawn.moments(blocks, known), Blocks(blocks.bases[known:])
        scores = rows.weigh(rows.responses - fit)
        for score, points in zip(scores, views(rows.points, rows.labels), strict=True):
            sums = fresh.cross(score[:, None], points)[:, 0]
            own.gram[-1 - fresh.size : -1, -1] += sums
            own.gram[-1, -1 - fresh.size : -1] += sums
        own.gram[-1, -1] += row_dots(scores, rows.responses + fit).sum()
        weight = rows.precision.diagonal().sum(axis=0)
        return replace(own, rows=self.local.independent, weight=weight)
