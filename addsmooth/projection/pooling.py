"""Rows pooled into the cells of a fine grid: sufficient statistics for large samples."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from addsmooth.projection.axis import Axis
from addsmooth.projection.columns import Block, Columns, Component
from addsmooth.projection.points import Array, Matrix, Points, Sample, dense, grouping, stacked


class Pool:
    """Each row's cell, and a `table` with the centroid and total weight of each occupied cell."""

    def __init__(self, sample: Sample, term: str, cell: Array) -> None:
        occupied = np.bincount(cell, sample.weights) > 0
        self.cell = (np.cumsum(occupied) - 1)[cell]
        self._weights = grouping(self.cell, sample.weights, int(occupied.sum()))
        self._block_totals: dict[Block | Component, Array] = {}
        x, mass = sample.points.terms[term], np.bincount(self.cell, sample.weights)
        centroids = x[0] + self.totals(x - x[0]) / mass[:, None]
        self.table = Sample(Points({term: centroids}), mass)

    @classmethod
    def on_grid(cls, sample: Sample, term: str, axes: Mapping[int, Axis], bins: int) -> Pool:
        x = sample.points.terms[term]

        def chunk(part: slice) -> Array:
            # The small shift keeps ties that sit on a bin's edge together, whatever the rounding.
            index = [(axis(x[part, j]) * bins + 1e-4).astype(np.intp) for j, axis in axes.items()]
            return np.asarray(np.ravel_multi_index(index, (bins,) * len(axes), mode="clip"))

        return cls(sample, term, stacked(chunk, len(x), len(axes)))

    def totals(self, y: Matrix) -> Array:
        """The weighted sum of y in each cell."""
        return dense(self._weights.T @ y)

    def column_totals(self, columns: Columns) -> Array:
        """`totals` of all the columns. The search and the final fit share one pass per block."""
        for block in columns.blocks:
            if block not in self._block_totals:
                self._block_totals[block] = self._basis_totals(block, columns.sample)
        parts = zip(columns.blocks, columns.transforms, strict=True)
        return np.hstack([self._block_totals[block] @ transform for block, transform in parts])

    def _basis_totals(self, block: Block | Component, sample: Sample) -> Array:
        def chunk(part: slice) -> Array:
            entries = sparse.coo_array(block.basis(sample.points.terms[block.term][part]))
            values = entries.data * sample.weights[part][entries.row]
            where = self.cell[part][entries.row], entries.col
            return sparse.coo_array((values, where), (len(self.table), block.size)).toarray()

        return np.sum(
            [chunk(slice(k, k + 250_000)) for k in range(0, len(sample), 250_000)], axis=0
        )
