"""Blocks side by side: the design matrix Z, used chunk by chunk and never written out whole."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from addsmooth.projection import loops
from addsmooth.projection.bases.basis import Absent, Band, Basis
from addsmooth.projection.bases.extension import Extension
from addsmooth.projection.bases.groups import Grouped, Members
from addsmooth.projection.loops import BAND
from addsmooth.projection.points import (
    CHUNK_ROWS,
    Array,
    Matrix,
    Points,
    accumulated,
    in_threads,
    slices,
    spans,
)


@dataclass(frozen=True, eq=False)
class Blocks:
    """The dense part, `bases`, and then the one `grouped` block that a solve eliminates.

    Within the dense part, banded blocks stay bands in passes over the rows. Their *raw*
    coordinates are those of the bands, before any transform.
    """

    bases: tuple[Basis, ...]
    grouped: Grouped | None = None
    extension: Extension | None = None

    @cached_property
    def spans(self) -> list[slice]:
        return spans([basis.size for basis in self.bases])

    @cached_property
    def placed(self) -> list[tuple[Basis, slice]]:
        """Each dense block, with where its columns lie."""
        return list(zip(self.bases, self.spans, strict=True))

    def by_column(self, values: Sequence[Any]) -> Array:
        """Repeat one value for each dense block, to give one for each of its columns."""
        return np.repeat(values, np.array([basis.size for basis in self.bases], int))

    @cached_property
    def dense_size(self) -> int:
        return sum(basis.size for basis in self.bases)

    @property
    def size(self) -> int:
        return self.dense_size + (self.grouped.size if self.grouped else 0)

    @property
    def all(self) -> tuple[Basis, ...]:
        return (*self.bases, self.grouped) if self.grouped else self.bases

    @property
    def blended(self) -> bool:
        return all(basis.blended for basis in self.bases)

    @property
    def disjoint(self) -> bool:
        """Whether no two groups share a row, so that the moments hold all of Z'WZ."""
        return not self.grouped or self.grouped.overlap == 1

    def only(self, columns: Array) -> Blocks:
        """Keep the blocks that have some of these columns. The others are read as zeros."""
        marked = np.zeros(self.size + 1, bool)
        marked[columns] = True
        whole = [*self.placed, *[(self.grouped, slice(self.dense_size, -1))] * bool(self.grouped)]
        bases = [b if b and marked[span].any() else Absent(b.size) for b, span in whole]  # type: ignore[union-attr]
        if self.grouped and bases[-1] is self.grouped:
            return Blocks(tuple(bases[:-1]), self.grouped)
        return Blocks(tuple(bases))

    def read(self, coefficients: Array, at: Points, readout: bool = True) -> Array:
        """Z coefficients."""
        raw, own = self.to_raw(coefficients), np.array(coefficients[self.dense_size :])

        def chunk(rows: slice) -> Array:
            part = at.chunk(rows)
            out = np.zeros((len(part), coefficients.shape[1]))
            for basis, span in self.plain:
                if basis.term in part.terms:
                    out += basis.read(part, coefficients[span], readout)
            for starts, values, first in self.band_pieces(part):
                loops.band_read(starts[None], values[None], raw[first:], out)
            if (beyond := self.beyond(part)) is not None:
                out += beyond @ coefficients[: self.dense_size]
            members = self.members(part, readout)
            return out + members.spread(own) if members else out

        return np.concatenate(list(in_threads(chunk, self._slices(at, coefficients.shape[1]))))

    def cross(self, v: Matrix, at: Points, readout: bool = True) -> Array:
        """Z'v."""
        q, grouped = v.shape[1], self.grouped

        def add(rows: slice, totals: list[Array]) -> None:
            (out, raw), part, own = totals, at.chunk(rows), v[rows]
            for basis, span in self.plain:
                if basis.term in part.terms:
                    out[span] += basis.cross(part, own, readout)
            if (beyond := self.beyond(part)) is not None:
                out[: self.dense_size] += (own.T @ beyond).T
            members = self.members(part, readout)
            if sparse.issparse(own):
                _add_sparse(raw, _sparse_bands(*self.bands(part), self.raw_size).T @ own)
                if members:
                    _add_sparse(out[self.dense_size :], members.tosparse().T @ own)
                return
            own = np.require(own, float, ["C", "W"])
            for starts, values, first in self.band_pieces(part):
                loops.band_cross(starts[None], values[None], own, raw[first:])
            if members and grouped:
                members.collect(own, out[self.dense_size :].reshape(grouped.count, -1, q))

        out, raw = accumulated(add, [(self.size, q), (self.raw_size, q)], self._slices(at, q))
        out[self.banded_columns] += self.from_raw(raw)
        return out

    def matrix(self, at: Points, readout: bool = True) -> Array:
        """The dense part written out, for a chunk or a small table."""
        out = np.zeros((len(at), self.dense_size))
        for basis, span in self.placed:
            if basis.term in at.terms:
                rows = _rows(basis, at, readout)
                if basis.transform is not None:
                    rows = rows @ basis.transform
                out[:, span] = rows.toarray() if isinstance(rows, Band) else rows
        beyond = self.beyond(at)
        return out if beyond is None else out + beyond

    def beyond(self, at: Points) -> Array | None:
        """What the `extension` adds to the dense part, if some points lie that far out."""
        if self.extension and (overshoots := self.extension.overshoots(at)) is not None:
            return np.asarray(overshoots @ self.extension.slopes)
        return None

    def members(self, at: Points, readout: bool = True) -> Members | None:
        present = self.grouped and self.grouped.term in at.terms
        return self.grouped.members(at, readout) if self.grouped and present else None

    def plain_matrix(
        self, at: Points, factors: Array, spare: int = 0, readout: bool = False
    ) -> Array:
        """The blocks that are no bands, rows scaled by `factors`, and `spare` empty columns."""
        out, start = np.empty((len(at), len(self.plain_columns) + spare)), 0
        for basis, _ in self.plain:
            if basis.term in at.terms:
                loops.place(np.ascontiguousarray(_rows(basis, at, readout)), factors, start, out)
            else:
                out[:, start : start + basis.size] = 0
            start += basis.size
        return out

    def band_pieces(self, at: Points) -> Iterator[tuple[Array, Array, int]]:
        """Each band's starts, values and first raw coordinate, at the loops' width."""
        for basis, _, raw in self.banded:
            if basis.term in at.terms:
                band = basis.rows(at)
                assert isinstance(band, Band)
                for k in range(0, band.values.shape[1], BAND):
                    values = band.values[:, k : k + BAND]
                    if values.shape[1] < BAND:
                        values = np.pad(values, ((0, 0), (0, BAND - values.shape[1])))
                    yield band.starts, np.ascontiguousarray(values), raw.start + k

    def bands(self, at: Points) -> tuple[Array, Array]:
        """The starts and values of all bands, stacked."""
        pieces = list(self.band_pieces(at))
        starts = np.array([own + first for own, _, first in pieces], np.int32)
        values, shape = np.array([own for _, own, _ in pieces]), (len(pieces), len(at))
        return starts.reshape(shape), values.reshape(*shape, BAND)

    def _slices(self, at: Points, q: int) -> list[slice]:
        """Cut the rows into chunks: longer ones for one vector, which needs no wide matrices."""
        return slices(len(at), 64 if q == 1 and at.memo is None and len(at) > 4 * CHUNK_ROWS else 0)

    def to_raw(self, coefficients: Array) -> Array:
        out = np.zeros((self.raw_size, coefficients.shape[1]))
        for basis, span, raw in self.banded:
            own = coefficients[span]
            out[raw] = own if basis.transform is None else basis.transform @ own
        return out

    def from_raw(self, sums: Array) -> Array:
        """The transpose of `to_raw`, with a row for each of the `banded_columns`."""
        parts = (
            sums[raw] if basis.transform is None else basis.transform.T @ sums[raw]
            for basis, _, raw in self.banded
        )
        return np.vstack([sums[:0], *parts])

    @cached_property
    def plain(self) -> list[tuple[Basis, slice]]:
        return [(b, span) for b, span in self.placed if not b.band_size]

    @cached_property
    def banded(self) -> list[tuple[Basis, slice, slice]]:
        """Each banded block, its columns and its raw coordinates."""
        own = [(b, span) for b, span in self.placed if b.band_size]
        raw = spans([basis.band_size for basis, _ in own])
        return [(*pair, span) for pair, span in zip(own, raw, strict=True)]

    @cached_property
    def raw_size(self) -> int:
        return sum(basis.band_size for basis in self.bases) + BAND  # padding may reach past the end

    @cached_property
    def plain_columns(self) -> Array:
        return np.flatnonzero(self.by_column([not basis.band_size for basis in self.bases]))

    @cached_property
    def banded_columns(self) -> Array:
        return np.flatnonzero(self.by_column([basis.band_size for basis in self.bases]))


def _rows(basis: Basis, at: Points, readout: bool) -> Matrix:
    return basis.readout(at) if readout else basis.rows(at)


def _sparse_bands(starts: Array, values: Array, size: int) -> Matrix:
    count, rows = starts.shape
    columns = starts.T[:, :, None] + np.arange(BAND)
    entries = values.transpose(1, 0, 2).ravel(), columns.ravel(), np.arange(rows + 1) * count * BAND
    return sparse.csr_array(entries, (rows, size))


def _add_sparse(out: Array, matrix: Matrix) -> None:
    entries = matrix.tocoo()
    out[entries.row, entries.col] += entries.data
