"""Passes over the partitions of a Dask table, as the rows that a search sums over."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import dask
import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.design import Design
from addsmooth.data.labels import spelled_like
from addsmooth.data.observations import Request
from addsmooth.errors import SmoothError
from addsmooth.projection import Points
from addsmooth.projection.points import Array
from addsmooth.runtime import single_threaded_blas, tick
from addsmooth.search.clusters import CLUSTER
from addsmooth.search.rows import Batch, Rows

FAN_IN = 4  # of the tree in which partial results are added


@dataclass(frozen=True, eq=False)
class Partitions(Rows):
    data: Any
    count: int
    local: Batch
    encoder: Encoder
    checksum: Array
    changes: tuple[Callable[[Batch], Batch], ...] = ()

    def total(self, work: Callable[[Batch], Sequence[Any]]) -> list[Any]:
        steps = *self.changes, work
        check, *totals = over(self.data, partial(_on_batch, self.encoder, steps), _added) or [0]
        if not np.array_equal(check, self.checksum):
            raise SmoothError(
                "The Dask table gave other rows on a second pass. If it is random, or its files "
                "are being written, call .persist() on it first."
            )
        return totals

    def mapped(self, change: Callable[[Batch], Batch]) -> Partitions:
        return replace(self, local=change(self.local), changes=(*self.changes, change))


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns a partition into a batch. It travels to the workers, and so holds no rows."""

    request: Request
    design: Design
    unit: float
    groups: str | None
    clusters: pd.Index | None

    def __call__(self, frame: pd.DataFrame) -> tuple[Array, Batch] | None:
        """Return the checksum of a partition's usable rows, and their batch."""
        frame = table.as_frame(frame)
        columns, weights, offset, keep = usable_rows(self.request, frame, self.groups)
        if not keep.any():
            return None
        check, columns = (
            checksum(frame[keep] if not keep.all() else frame),
            self.design.conformed(columns),
        )
        response = self.request.response(self.design, columns, weights, offset)
        response.check_range(self.design.response_name)
        terms = dict(self.design.encode(columns, len(weights)).terms)
        if self.groups and self.clusters is not None:
            own = table.subset(table.row_values(frame, self.groups, self.groups), keep)
            if table.is_text(own):
                known = pd.Series(pd.Categorical([], self.clusters))
                own = spelled_like(own, known, self.groups)
            terms[CLUSTER] = self.clusters.get_indexer(own.astype(object))[:, None].astype(float)
        weights = response.weights * (response.unit / self.unit)
        return check, Batch(Points(terms), response.y, weights, response.offset)


def checksum(frame: pd.DataFrame) -> Array:
    """Count the rows, and add up their hashes. Neither depends on their order."""
    hashes = pd.util.hash_pandas_object(frame, index=False)
    return np.array([len(hashes), hashes.to_numpy().sum()], np.uint64)


def usable_rows(
    request: Request, frame: pd.DataFrame, groups: str | None
) -> tuple[dict[str, pd.Series], Array, Array, Array]:
    also = {"groups": table.row_values(frame, groups, groups)} if groups else {}
    return request.rows(frame, also)


def over(
    data: Any, work: Callable[[pd.DataFrame, int], Any], join: Callable[[Any, Any], Any]
) -> Any:
    """One pass. Results are joined in a fixed tree, so the workers cannot change the answer."""
    task = dask.delayed(partial(_on_worker, work), pure=False, traverse=False)
    parts = [task(part, number) for number, part in enumerate(data.to_delayed())]
    while len(parts) > 1:
        few = (parts[k : k + FAN_IN] for k in range(0, len(parts), FAN_IN))
        parts = [dask.delayed(reduce)(join, own) for own in few]
    total = parts[0].compute()
    tick("passes")
    return total


@single_threaded_blas
def _on_worker(work: Callable[[pd.DataFrame, int], Any], frame: pd.DataFrame, number: int) -> Any:
    return work(frame, number)


def _on_batch(
    encoder: Encoder, steps: Sequence[Callable[[Batch], Any]], frame: pd.DataFrame, _: int
) -> Any:
    if (encoded := encoder(frame)) is None:
        return None
    return [encoded[0], *reduce(lambda own, step: step(own), steps, encoded[1])]  # type: ignore[misc]


def _added(first: list[Any] | None, second: list[Any] | None) -> list[Any] | None:
    if first is None or second is None:
        return second if first is None else first
    return [a + b for a, b in zip(first, second, strict=True)]
