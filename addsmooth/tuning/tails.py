"""The extension of a finished fit beyond its data."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addsmooth.projection.bases import Linear
from addsmooth.projection.columns import Columns
from addsmooth.projection.components import Component
from addsmooth.projection.extension import Extension
from addsmooth.projection.lines import BlendedLines
from addsmooth.projection.points import Array, Points, Sample


def extended(columns: Columns, sample: Sample, points: Points) -> Columns:
    """The slopes come from the `sample`. No fence lies within the `points`, which were fitted."""
    blocks, penalty = columns.blocks, columns.penalty
    axes = {
        (basis.term, basis.covariate): basis.lines.axis
        for basis in blocks.bases
        if isinstance(basis, Component) and basis.tempered and isinstance(basis.lines, BlendedLines)
    }
    lines = {
        span.start: basis
        for basis, span in blocks.plain
        if isinstance(basis, Linear)
        and (basis.term, basis.first) in axes
        and penalty[span.start] == 0
    }
    if not lines:
        return columns

    def fences(line: Linear) -> Array:
        axis = axes[line.term, line.first]
        x = points.terms[line.term][: None if axis.outliers else 1, line.first]
        return np.array([min(axis.fences[0], x.min()), max(axis.fences[1], x.max())])

    free, matrix = np.flatnonzero(penalty == 0), blocks.matrix(sample.points)
    weighted = sample.weigh(matrix[:, free]).T
    slopes = np.linalg.lstsq(weighted @ matrix[:, free], weighted @ matrix, rcond=1e-13)[0]
    slopes = slopes[np.searchsorted(free, list(lines))] * (penalty > 0)
    extension = Extension(
        tuple(lines.values()), np.array([fences(line) for line in lines.values()]), slopes
    )
    return replace(columns, blocks=replace(blocks, extension=extension))
