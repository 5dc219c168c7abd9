"""Moments: all that a penalised solve needs of the rows. Those of two sets of rows add."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from addsmooth.projection import loops
from addsmooth.projection.bases.groups import Members
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.points import Array, Sample, accumulated, slices


@dataclass(frozen=True, eq=False)
class Moments:
    """The seminorm as a matrix: Z'WZ, with the response as the dense part's last column.

    `gram` is that of the dense part. For a grouped block, `own` holds each group's square, and
    `link` its (groups, order, columns) products with the dense part.
    """

    gram: Array
    own: Array
    link: Array
    rows: int
    weight: float
    _cut: dict[bytes, Moments] = field(default_factory=dict, repr=False, init=False)

    @classmethod
    def of(cls, blocks: Blocks, sample: Sample, y: Array | None = None, known: int = 0) -> Moments:
        """One pass. Products among the first `known` bases may be left 0, for `completed`."""
        y = np.zeros(len(sample)) if y is None else y
        grouped, size = blocks.grouped, blocks.dense_size + 1
        count, order = (grouped.count, grouped.order) if grouped else (0, 0)
        own, link = np.zeros((count, order, order)), np.zeros((count, order, size))
        if sample.series:
            gram = np.zeros((size, size))
        else:
            gram = _independent_gram(blocks, sample, y, known)
        for rows in slices(len(sample), size) if grouped or sample.series else ():
            matrix, members = whitened(blocks, sample, rows, y)
            if sample.series:
                gram += matrix.T @ matrix
            if members:
                members.collect(members.columns, own)
                members.collect(matrix, link)
        return cls(gram, own, link, len(sample), float(sample.weights.sum()))

    @classmethod
    def of_matrix(cls, gram: Array, sums: Array, y: Array) -> Moments:
        """From X'X and X'y, for rows of weight 1."""
        whole = np.block([[gram, sums[:, None]], [sums, y @ y]])
        return cls(whole, np.zeros((0, 0, 0)), np.zeros((0, 0, len(whole))), len(y), float(len(y)))

    def __add__(self, other: Moments) -> Moments:
        arrays = self.gram + other.gram, self.own + other.own, self.link + other.link
        return Moments(*arrays, self.rows + other.rows, self.weight + other.weight)

    def completed(self, earlier: Moments, same_response: bool = False) -> Moments:
        """With the products among the leading columns taken from `earlier` moments."""
        gram, known = self.gram.copy(), np.arange(len(earlier.gram) - 1)
        known = np.append(known, -1) if same_response else known
        gram[np.ix_(known, known)] = earlier.gram[: len(known), : len(known)]
        return replace(self, gram=gram)

    def select(self, columns: Array) -> Moments:
        """Of some dense columns. The last choice is kept, since selection repeats it."""
        if (key := columns.tobytes()) not in self._cut:
            keep = np.append(columns, len(self.gram) - 1)
            gram, link = self.gram.take(keep, 0).take(keep, 1), self.link.take(keep, 2)
            self._cut.clear()
            self._cut[key] = replace(self, gram=gram, link=link)
        return self._cut[key]


def whitened(
    blocks: Blocks, sample: Sample, rows: slice, y: Array | None = None
) -> tuple[Array, Members | None]:
    """Some rows of `sample.root` times the dense part (and y), and times the grouped block."""

    def weighted(which: slice | Array) -> tuple[Array, Members | None]:
        at = sample.points.chunk(which) if isinstance(which, slice) else sample.points.take(which)
        root = np.sqrt(sample.weights[which])[:, None]
        matrix, members = blocks.matrix(at, readout=False), blocks.members(at, readout=False)
        matrix = matrix if y is None else np.column_stack([matrix, y[which]])
        matrix *= root
        return matrix, members and replace(members, columns=root * members.columns)

    matrix, members = weighted(rows)
    if sample.series is None:
        return matrix, members
    phi = sample.series.correlation[rows, None]
    before, earlier = weighted(sample.series.previous[rows])
    if members and earlier:  # a series stays within one group of the eliminated block
        columns = (members.columns - phi * earlier.columns) / np.sqrt(1 - phi**2)
        members = replace(members, columns=columns)
    return (matrix - phi * before) / np.sqrt(1 - phi**2), members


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
    square, mixed, bands = accumulated(add, shapes, slices(len(sample)))
    square[first:, :first] = square[:first, first:].T
    gram, banded = np.zeros((blocks.dense_size + 1,) * 2), blocks.banded_columns
    gram[np.ix_(plain, plain)] = square
    gram[np.ix_(banded, crossed)] = mixed = blocks.from_raw(mixed)
    gram[np.ix_(crossed, banded)] = mixed.T
    if not all_bands_old:
        half = blocks.from_raw(blocks.from_raw(bands).T)
        gram[np.ix_(banded, banded)] = half + half.T
    return gram
