"""Rows of data as the engine sees them, and passes over them in chunks."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from addsmooth.projection.series import Series
from addsmooth.runtime import thread_count

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a 2-D array, dense or sparse
T = TypeVar("T")

UNNAMED = "x"
CHUNK_CELLS = 1_000_000  # numbers that one chunk of rows may hold
CHUNK_ROWS = 4096  # so that a chunk of a few hundred columns stays in the processor's cache


@dataclass(frozen=True, eq=False)
class Points:
    """The covariates of each term, as one (rows, covariates) array per term label.

    A smoother reads only the terms that are present, so the same call gives the whole fit or one
    term of it. With `slope=j` a pointwise smoother reads its local slope in covariate j.
    """

    terms: Mapping[str, Array]
    slope: int | None = None
    memo: dict[Hashable, Any] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, x: Points | ArrayLike) -> Points:
        """Take a plain array as the covariates of a single term."""
        return x if isinstance(x, Points) else cls({UNNAMED: as_columns(x)})

    def __len__(self) -> int:
        return len(next(iter(self.terms.values())))

    def take(self, rows: slice | Array) -> Points:
        return Points({label: _rows_of(x, rows) for label, x in self.terms.items()}, self.slope)

    def only(self, *labels: str) -> Points:
        return Points({label: self.terms[label] for label in labels}, self.slope)

    def remembering(self) -> Points:
        """The same points, which now keep whatever bases compute from them."""
        return replace(self, memo={})

    def remember(self, key: Hashable, make: Callable[[], T]) -> T:
        if self.memo is None:
            return make()
        if key not in self.memo:
            self.memo[key] = make()
        return self.memo[key]  # type: ignore[no-any-return]

    def chunk(self, rows: slice) -> Points:
        """Return some rows, within which bases share their work."""
        return self.remember((rows.start, rows.stop), lambda: self.take(rows).remembering())


@dataclass(frozen=True, eq=False)
class Sample:
    """Training rows and their seminorm e'We: Σ w_i e_i², or that of AR(1) errors in a `series`."""

    points: Points
    weights: Array
    series: Series | None = None

    @classmethod
    def of(cls, x: Points | ArrayLike, weights: ArrayLike | None = None) -> Sample:
        """Scale the weights to mean 1, the unit in which penalties count observations."""
        points = Points.of(x)
        w = np.ones(len(points)) if weights is None else np.asarray(weights, float)
        return cls(points, w / w.mean() if len(w) else w)

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: slice | Array) -> Sample:
        part = Sample.of(self.points.take(rows), self.weights[rows])
        return replace(part, series=self.series and self.series.take(rows))

    @cached_property
    def root(self) -> Matrix:
        """The sparse R with R'R = W. It turns the errors into independent ones of equal size."""
        root = sparse.diags_array(np.sqrt(self.weights), format="csr")
        return root if self.series is None else self.series.root @ root

    def weigh(self, v: Matrix) -> Matrix:
        """W v."""
        return self.root.T @ (self.root @ v) if self.series else scale_rows(self.weights, v)

    def unweigh(self, v: Array) -> Array:
        """Return W⁻¹v: the errors' covariance times v."""
        return np.asarray(self._solver.solve(self._solver.solve(v, "T")))

    @cached_property
    def _solver(self) -> Any:
        return sparse.linalg.splu(self.root.tocsc())


def _rows_of(x: Array, rows: slice | Array) -> Array:
    """Each covariate stays in one piece of memory, as bases read them one by one."""
    if isinstance(rows, slice) or np.asarray(rows).dtype == bool or not x.flags.f_contiguous:
        return x[rows]
    return x.T.take(rows, axis=1).T


def as_columns(values: ArrayLike) -> Array:
    array = np.asarray(values, float)
    return array[:, None] if array.ndim == 1 else array


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def scale_rows(factors: Array, matrix: Matrix) -> Matrix:
    if sparse.issparse(matrix):
        return sparse.diags_array(factors, format="csr") @ matrix
    return factors[:, None] * matrix


def grouping(groups: Array, values: Array, size: int) -> Matrix:
    """The sparse (rows, size) matrix that holds each row's value in its group's column."""
    return sparse.csr_array((values, groups, np.arange(len(groups) + 1)), (len(groups), size))


def block_diagonal(squares: Array) -> Matrix:
    count, order, _ = squares.shape
    entries = squares, np.arange(count), np.arange(count + 1)
    return sparse.csr_array(sparse.bsr_array(entries, (count * order,) * 2) if count else (0, 0))


def each_row(values: Array) -> Matrix:
    """Return the sparse diagonal matrix that gives each row a column of its own."""
    return grouping(np.arange(len(values)), values, len(values))


def row_dots(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->i", left, right)


def row_products(factors: Sequence[Array]) -> Array:
    """The tensor product of several matrices' rows, the last varying fastest."""
    out = factors[0]
    for factor in factors[1:]:
        width = out.shape[1] * factor.shape[1]
        out = (out[:, :, None] * factor[:, None, :]).reshape(len(out), width)
    return out


def spans(sizes: Sequence[int]) -> list[slice]:
    """Where blocks of these sizes lie, side by side."""
    found, start = [], 0
    for size in sizes:
        found.append(slice(start, start := start + size))
    return found


def slices(rows: int, width: int = 0) -> list[slice]:
    """Cut rows of `width` numbers into an even count of slices, so no thread is idle."""
    most = min(max(CHUNK_CELLS // width, 16), 32_768) if width else CHUNK_ROWS
    count = math.ceil(rows / most)
    step = math.ceil(rows / (count + count % 2)) if count > 1 else max(rows, 1)
    return [slice(start, min(start + step, rows)) for start in range(0, max(rows, 1), step)]


def in_threads(work: Callable[[Any], T], tasks: Sequence[Any]) -> Iterator[T]:
    if len(tasks) == 1:
        yield work(tasks[0])
        return
    with ThreadPoolExecutor(thread_count()) as pool:
        yield from pool.map(work, tasks)


def stacked(work: Callable[[slice], Array], rows: int, width: int = 0) -> Array:
    """The results of `work` on slices of the rows, one below the other."""
    return np.concatenate(list(in_threads(work, slices(rows, width))))


def summed(work: Callable[[slice], Array], rows: int, width: int = 0) -> Array:
    parts = in_threads(work, slices(rows, width))
    total = next(parts)
    for part in parts:
        total += part
    return total


def accumulated(
    add: Callable[[slice, list[Array]], None], shapes: Sequence[tuple[int, ...]], parts: list[slice]
) -> list[Array]:
    """Sum totals that are too large to make afresh: `add` works in place on a thread's own."""
    threads = min(thread_count(), len(parts)) if len(parts) > 1 else 1
    free = [[np.zeros(shape) for shape in shapes] for _ in range(threads)]

    def work(task: tuple[list[Array], list[slice]]) -> None:
        for part in task[1]:
            add(part, task[0])

    list(in_threads(work, [(own, parts[k :: len(free)]) for k, own in enumerate(free)]))
    for other in free[1:]:
        for total, part in zip(free[0], other, strict=True):
            total += part
    return free[0]
