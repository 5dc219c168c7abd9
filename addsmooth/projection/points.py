"""Rows of data as the engine sees them, and passes over them in chunks."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a 2-D array, dense or sparse
T = TypeVar("T")

UNNAMED = "x"
CHUNK_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class Points:
    """The covariates of each term, as one (rows, covariates) array per term label.

    A smoother reads only the terms that are present, so the same call gives the whole fit or one
    term of it. With `slope=j` a pointwise smoother reads its local slope in covariate j.
    """

    terms: Mapping[str, Array]
    slope: int | None = None

    @classmethod
    def of(cls, x: Points | ArrayLike) -> Points:
        """Take a plain array as the covariates of a single term."""
        return x if isinstance(x, Points) else cls({UNNAMED: as_columns(x)})

    def __len__(self) -> int:
        return len(next(iter(self.terms.values())))

    def take(self, rows: slice | Array) -> Points:
        return Points({label: x[rows] for label, x in self.terms.items()}, self.slope)

    def only(self, *labels: str) -> Points:
        return Points({label: self.terms[label] for label in labels}, self.slope)


@dataclass(frozen=True, eq=False)
class Sample:
    """Training rows and their weights: the plain weighted seminorm Σ w_i e_i²."""

    points: Points
    weights: Array

    @classmethod
    def of(cls, x: Points | ArrayLike, weights: ArrayLike | None = None) -> Sample:
        """Scale the weights to mean 1, the unit in which penalties count observations."""
        points = Points.of(x)
        w = np.ones(len(points)) if weights is None else np.asarray(weights, float)
        return cls(points, w / w.mean())

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: slice | Array) -> Sample:
        return Sample.of(self.points.take(rows), self.weights[rows])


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


def row_dots(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->i", left, right)


def row_products(factors: Sequence[Array]) -> Array:
    """The tensor product of several matrices' rows, the last varying fastest."""
    out = factors[0]
    for factor in factors[1:]:
        out = (out[:, :, None] * factor[:, None, :]).reshape(
            len(out), out.shape[1] * factor.shape[1]
        )
    return out


def in_chunks(work: Callable[[slice], T], rows: int, width: int) -> Iterator[T]:
    """Run `work` on equal slices, sized for `width` numbers a row, on several threads."""
    count = math.ceil(rows / np.clip(CHUNK_CELLS // max(width, 1), 16, 32_768))
    if count <= 1:
        yield work(slice(0, rows))
        return
    step = math.ceil(rows / (count + count % 2))  # an even count leaves no thread idle
    parts = [slice(start, start + step) for start in range(0, rows, step)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        yield from pool.map(work, parts)


def stacked(work: Callable[[slice], Array], rows: int, width: int) -> Array:
    return np.concatenate(list(in_chunks(work, rows, width)))


def summed(work: Callable[[slice], Array], rows: int, width: int) -> Array:
    parts = in_chunks(work, rows, width)
    total = next(parts)
    for part in parts:
        total += part
    return total
