"""Moments: all that a penalised solve needs of the rows. Those of two sets of rows add."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from addsmooth.projection import loops
from addsmooth.projection.bases.groups import Members
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.points import Array, Points, Sample, accumulated, row_dots, slices

WIDE = 500  # with more columns, rows that keep none are summed in shorter chunks


@dataclass(frozen=True, eq=False)
class Moments:
    """The seminorm as a matrix: Z'WZ, with the response as the dense part's last column.

    `gram` is that of the dense part. For a grouped block, `own` holds each group's square, and
    `link` its (groups, order, columns) products with the dense part. `weight` totals the rows'
    weights, for each predictor.
    """

    gram: Array
    own: Array
    link: Array
    rows: int
    weight: Array
    _cut: dict[bytes, Moments] = field(default_factory=dict, repr=False, init=False)

    @classmethod
    def of(cls, blocks: Blocks, sample: Sample, y: Array | None = None, known: int = 0) -> Moments:
        """Sum them in one pass. Products among the first `known` bases may be left 0."""
        y = np.zeros(len(sample)) if y is None else y
        needed = blocks.grouped or sample.series
        parts = slices(len(sample), blocks.dense_size + 1) if needed else []
        chunks = (whitened(blocks, sample, rows, y) for rows in parts)
        gram = None if sample.series else _independent_gram(blocks, sample, y, known)
        return cls._of_whitened(blocks, chunks, sample.weights[None], gram)

    @classmethod
    def joint(
        cls, blocks: Blocks, points: Points, responses: Array, precision: Array, owners: Array
    ) -> Moments:
        """Sum them for K responses, whose (K, K, rows) precision makes K whitened rows of each.

        `owners` gives each dense column's response. The grouped block belongs to the first.
        """
        roots = np.linalg.cholesky(precision.T)

        def chunks() -> Iterator[tuple[Array, Members | None]]:
            for rows in slices(len(points), blocks.dense_size + 1):
                at = points.chunk(rows)
                matrix, members = blocks.matrix(at, False), blocks.members(at, False)
                for root in roots[rows].transpose(2, 0, 1):
                    y = row_dots(root, responses[:, rows].T)
                    own = members and replace(members, columns=root[:, :1] * members.columns)
                    yield np.column_stack([matrix * root[:, owners], y]), own

        return cls._of_whitened(blocks, chunks(), precision.diagonal().T)

    @classmethod
    def _of_whitened(
        cls,
        blocks: Blocks,
        chunks: Iterable[tuple[Array, Members | None]],
        weights: Array,
        gram: Array | None = None,
    ) -> Moments:
        grouped, size = blocks.grouped, blocks.dense_size + 1
        count, order = (grouped.count, grouped.order) if grouped else (0, 0)
        own, link = np.zeros((count, order, order)), np.zeros((count, order, size))
        total = np.zeros((size, size)) if gram is None else gram
        for matrix, members in chunks:
            if gram is None:
                total += matrix.T @ matrix
            if members:
                members.collect(members.columns, own)
                members.collect(matrix, link)
        return cls(total, own, link, weights.shape[1], weights.sum(axis=1))

    def __add__(self, other: Moments) -> Moments:
        arrays = self.gram + other.gram, self.own + other.own, self.link + other.link
        return Moments(*arrays, self.rows + other.rows, self.weight + other.weight)

    def __sub__(self, other: Moments) -> Moments:
        arrays = self.gram - other.gram, self.own - other.own, self.link - other.link
        return Moments(*arrays, self.rows, self.weight)

    def beyond(self, absorbed: Array) -> Array:
        """Return the Gram matrix of the dense columns, less the groups' fits to them."""
        link = self.link[:, :, :-1].reshape(absorbed.shape)
        return self.gram[:-1, :-1] - absorbed.T @ self.link_beyond(absorbed) - link.T @ absorbed

    def link_beyond(self, absorbed: Array) -> Array:
        """Return the grouped block's products with those columns."""
        own = self.own @ absorbed.reshape(*self.own.shape[:2], absorbed.shape[1])
        return np.asarray((self.link[:, :, :-1] - own).reshape(absorbed.shape))

    def completed(self, earlier: Moments) -> Moments:
        """Take the products among the leading columns and the response from `earlier` moments."""
        gram, known = self.gram.copy(), np.append(np.arange(len(earlier.gram) - 1), -1)
        gram[np.ix_(known, known)] = earlier.gram
        return replace(self, gram=gram)

    def select(self, columns: Array) -> Moments:
        """Keep some dense columns. The last choice is kept, since selection repeats it."""
        if (key := columns.tobytes()) not in self._cut:
            keep = np.append(columns, len(self.gram) - 1)
            gram, link = self.gram.take(keep, 0).take(keep, 1), self.link.take(keep, 2)
            self._cut.clear()
            self._cut[key] = replace(self, gram=gram, link=link)
        return self._cut[key]


def whitened(
    blocks: Blocks, sample: Sample, rows: slice | Array, y: Array | None = None
) -> tuple[Array, Members | None]:
    """Return some rows of `sample.root` times the dense part and y, and times the groups."""
    needed, root = rows, sample.root[rows] if sample.series else None
    if root is not None:
        needed = np.union1d(root.indices, own := np.arange(len(sample))[rows])
        root = root[:, needed]
    at = sample.points.chunk(needed) if isinstance(needed, slice) else sample.points.take(needed)
    matrix, members = blocks.matrix(at, readout=False), blocks.members(at, readout=False)
    matrix = matrix if y is None else np.column_stack([matrix, y[needed]])
    if root is None:
        sds = np.sqrt(sample.weights[rows])[:, None]
        matrix *= sds
        return matrix, members and replace(members, columns=sds * members.columns)
    if members:  # a series stays within one group of the eliminated block
        places = np.searchsorted(np.asarray(needed), own)
        shared = members.groups[places], members.shares[places]
        members = Members(*shared, root @ members.columns, members.count)
    return root @ matrix, members


def _independent_gram(blocks: Blocks, sample: Sample, y: Array, known: int) -> Array:
    """Bands meet in compiled loops, and the other columns in BLAS."""
    plain = np.append(blocks.plain_columns, blocks.dense_size)
    old = blocks.bases[:known]
    first = sum(basis.size for basis in old if not basis.band_size)
    all_bands_old = sum(basis.band_size > 0 for basis in old) == len(blocks.banded)
    signed = sample.weights.min(initial=0) < 0  # as Newton's weights can be

    def add(rows: slice, totals: list[Array]) -> None:
        (square, mixed, bands), at = totals, sample.points.chunk(rows)
        w = np.require(sample.weights[rows], float, ["C", "W"])
        root = np.sqrt(np.abs(w))
        matrix = blocks.plain_matrix(at, root, spare=1)
        matrix[:, -1] = root * y[rows]
        fresh = np.sign(w)[:, None] * matrix[:, first:] if signed else matrix[:, first:]
        square[:, first:] += matrix.T @ fresh
        starts, values = blocks.bands(at)
        against = matrix[:, first * all_bands_old :] * (np.sign(w) * root)[:, None]
        loops.band_cross(starts, values, against, mixed)
        loops.band_gram(starts, values, w, len(starts) * all_bands_old, bands)

    raw, crossed = blocks.raw_size, plain[first * all_bands_old :]
    shapes = [(len(plain),) * 2, (raw, len(crossed)), (raw, raw)]
    wide = sample.points.memo is None and len(plain) > WIDE
    square, mixed, bands = accumulated(add, shapes, slices(len(sample), wide * len(plain) // 2))
    square[first:, :first] = square[:first, first:].T
    gram, banded = np.zeros((blocks.dense_size + 1,) * 2), blocks.banded_columns
    gram[np.ix_(plain, plain)] = square
    gram[np.ix_(banded, crossed)] = mixed = blocks.from_raw(mixed)
    gram[np.ix_(crossed, banded)] = mixed.T
    if not all_bands_old:
        half = blocks.from_raw(blocks.from_raw(bands).T)
        gram[np.ix_(banded, banded)] = half + half.T
    return gram
