"""The extension of a finished fit beyond its data."""

from __future__ import annotations

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from addsmooth.projection.bases.axis import Axis
from addsmooth.projection.bases.basis import Linear
from addsmooth.projection.bases.components import Component
from addsmooth.projection.bases.extension import Extension
from addsmooth.projection.bases.lines import BlendedLines
from addsmooth.projection.columns import Columns
from addsmooth.projection.points import Array, Points, Sample

TRUSTED = 1e-5  # a fit that leaves this share of the variance follows its tangents for one range,
LONGEST = 100.0  # and a closer one for longer, up to so many


def trusting(columns: Columns, noise_share: float) -> Columns:
    """With little noise even a row or two fix the tangent, so the fences move out."""
    grace, moved = min(TRUSTED / max(noise_share, 1e-300), LONGEST), dict[int, Any]()

    def move(item: Any) -> Any:
        if isinstance(item, Axis):
            far = grace * (item.high - item.low)
            fences = min(item.fences[0], item.low - far), max(item.fences[1], item.high + far)
            # Outliers lie beyond the axis, and their fitted values must stay as they are.
            return item if item.outliers or fences == item.fences else replace(item, fences=fences)
        if type(item) is tuple:
            each = tuple(map(once, item))
            return item if all(a is b for a, b in zip(each, item, strict=True)) else each
        if is_dataclass(item) and not isinstance(item, type):
            own = {field.name: getattr(item, field.name) for field in fields(item)}
            changes = {name: once(old) for name, old in own.items() if once(old) is not old}
            return replace(item, **changes) if changes else item
        return item

    def once(item: Any) -> Any:
        """Bases that shared an axis still do."""
        if id(item) not in moved:
            moved[id(item)] = move(item)
        return moved[id(item)]

    return replace(columns, blocks=once(columns.blocks))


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
