"""Slopes of the whole fit in one covariate or column."""

from typing import Any

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.design import Design
from addsmooth.data.observations import Observations
from addsmooth.fitting.fit import Fit
from addsmooth.inference.prediction import NewRows
from addsmooth.projection.points import Array, Points
from addsmooth.projection.smoother import Stencil
from addsmooth.terms.term import Smooth

JUMP = 50.0  # a change so many times that on the other side is a jump, and no slope


def smooth_arguments(design: Design) -> list[str]:
    """List the smooth covariates as they are written, without the factors."""
    each = ((term, j) for term in design.terms.smooth for j in range(len(term.covariates)))
    return list({term.covariates[j]: None for term, j in each if not term.levels_of(j)})


def stencil(fit: Fit, fitted: Observations, rows: NewRows, name: str) -> tuple[Stencil, Array]:
    """Say how to read the terms' slope in an argument or a column. Add the offset's own slope."""
    design, count, parts, moved = fitted.design, len(rows.points), list[Any](), []
    for term in design.terms:
        uses = [own for own in (*term.covariates, term.by) if name in design.columns_of(own or "")]
        if isinstance(term, Smooth) and name in term.covariates and uses in ([], [name]):
            j = term.covariates.index(name)
            parts += fit.smoother.stencil(rows.points, term.label, j)
        elif name in design.sources(term) and name in rows.columns:
            moved.append(term.label)
    offset = fitted.offset_following
    in_offset = name in fitted.offset_columns and name in rows.columns
    in_offset &= {*design.parsed.columns(design.parsed.offsets)} <= {*rows.columns}
    if not (count and (moved or in_offset)):
        return parts, np.zeros(count)
    (below, above), steps = _neighbours(design.columns[name], rows.columns[name], name)
    sides = [design.encode(rows.columns, count, (name, own)) for own in (below, above)]
    for label in moved:
        here, unit = rows.points.terms[label], design.points.terms[label].std(axis=0) + 1e-300
        changes = np.array([np.abs(side.terms[label] - here) @ (1 / unit) for side in sides])
        left, right = usable = smooth_sides(changes, steps)
        factor = 1 / np.sum(usable * steps, axis=0)
        for sign, side, own in zip((-1, 1), sides, (left, right), strict=True):
            at = np.where(own[:, None], side.terms[label], here)
            parts.append((sign * factor, Points({label: at})))
    if not in_offset:
        return parts, np.zeros(count)
    low, high = (offset({**rows.columns, name: own}, count) for own in (below, above))
    return parts, (high - low) / steps.sum(axis=0)


def smooth_sides(changes: Array, steps: Array) -> Array:
    """Mark the (2, points) sides, below and above, on which a difference crosses no jump."""
    rates = np.abs(changes) / np.maximum(steps, 1e-300)
    return np.asarray((steps > 0) & ((rates <= JUMP * rates[::-1]) | (steps[::-1] == 0)))


def _neighbours(seen: pd.Series, column: pd.Series, name: str) -> tuple[list[pd.Series], Array]:
    """Return values just below and just above a column's, and the (2, rows) steps to them."""
    known, x = table.numbers(seen, name), table.numbers(column, name)
    # Near 0 the step shrinks. At 0 and at the ends it is one-sided, as transforms may stop there.
    step = 1e-6 * np.where(x == 0, known.std(), np.minimum(known.std(), 10 * np.abs(x)))
    step = np.maximum(step, 1e-4 * (column.dtype.kind in "mM"))
    down, up = (x != known.min()) & ((x != 0) | (x == known.max())), x != known.max()
    ends = [pd.Series(table.in_kind_of(column, own)) for own in (x - step * down, x + step * up)]
    return ends, np.abs([table.numbers(own, name) - x for own in ends]) * [down, up]


def slope(fit: Fit, parts: Stencil, of_offset: Array) -> Array:
    """Return the slope of the linear predictor."""
    return sum((factor * fit.read(at) for factor, at in parts), of_offset)
