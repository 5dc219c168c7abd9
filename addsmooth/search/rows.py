"""The rows that a search works on. It sees them only through sums, so they may lie anywhere."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from addsmooth.projection.blocks import Blocks
from addsmooth.projection.points import Array, Points, Series

T = TypeVar("T")


class Rows(ABC):
    """A table of `count` rows, in one batch or in many. `local` are those at hand: all, or a
    sample."""

    count: int
    local: Batch

    @abstractmethod
    def total(self, work: Callable[[Batch], Sequence[Any]]) -> list[Any]:
        """One pass: each of the things that `work` makes of a batch, added over the batches."""

    @property
    def in_memory(self) -> bool:
        return self.local is self


@dataclass(frozen=True, eq=False)
class Predictor:
    """A linear predictor, without the offset."""

    blocks: Blocks
    coefficients: Array
    shift: float

    def __call__(self, at: Points) -> Array:
        return self.blocks.read(self.coefficients[:, None], at, readout=False)[:, 0] + self.shift


@dataclass(frozen=True, eq=False)
class Batch(Rows):
    """Rows in memory."""

    points: Points
    y: Array
    weights: Array
    offset: Array
    series: Series | None = None
    _recent: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.y)

    @property
    def local(self) -> Batch:  # type: ignore[override]
        return self

    def total(self, work: Callable[[Batch], Sequence[Any]]) -> list[Any]:
        return list(work(self))

    def take(self, rows: Array) -> Batch:
        series = self.series and self.series.take(rows)
        return Batch(
            self.points.take(rows), self.y[rows], self.weights[rows], self.offset[rows], series
        )

    def remembering(self) -> Batch:
        return replace(self, points=self.points.remembering())

    def predict(self, predictor: Predictor) -> Array:
        return self.recall(predictor, lambda: predictor(self.points))

    def recall(self, key: object, make: Callable[[], T]) -> T:
        """The last few values are kept, since one step of a search makes several passes."""
        value = self._recent.pop(key) if key in self._recent else make()
        self._recent[key] = value
        while len(self._recent) > 4:
            del self._recent[next(iter(self._recent))]
        return value  # type: ignore[no-any-return]
