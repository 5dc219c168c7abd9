"""Slopes of the whole fit in one covariate or column."""

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.design import Design
from addsmooth.fitting.fit import Fit
from addsmooth.inference.prediction import NewRows
from addsmooth.projection.points import Array
from addsmooth.projection.smoother import Stencil
from addsmooth.terms.term import Smooth


def smooth_arguments(design: Design) -> list[str]:
    """List the smooth covariates as they are written, without the factors."""
    each = ((term, j) for term in design.terms.smooth for j in range(len(term.covariates)))
    return list({term.covariates[j]: None for term, j in each if not term.levels_of(j)})


def stencil(fit: Fit, design: Design, rows: NewRows, name: str) -> Stencil:
    """Say how to read the slope of the terms that have this argument, or use this column."""
    parts: Stencil = []
    moved = []
    for term in design.terms:
        uses = [own for own in (*term.covariates, term.by) if name in design.columns_of(own or "")]
        if isinstance(term, Smooth) and name in term.covariates and uses in ([], [name]):
            parts += fit.smoother.stencil(rows.points, term.label, term.covariates.index(name))
        elif name in design.sources(term) and name in rows.columns:
            moved.append(term.label)
    if moved and len(rows.points):
        column = rows.columns[name]
        seen, x = table.numbers(design.columns[name], name), table.numbers(column, name)
        spread = seen.std() if len(seen) else np.abs(x).mean() + 1
        # Near 0 the step shrinks, and at 0 it is one-sided, so that logs and roots stay defined.
        step = 1e-6 * np.where(x == 0, spread, np.minimum(spread, 10 * np.abs(x)))
        step = np.maximum(step, 1e-4 * (column.dtype.kind in "mM"))
        ends = [pd.Series(table.in_kind_of(column, x + step * k)) for k in (1, -1 * (x != 0))]
        factor = 1 / (table.numbers(ends[0], name) - table.numbers(ends[1], name))
        for sign, values in zip((1, -1), ends, strict=True):
            points = design.encode(rows.columns, len(x), (name, values))
            parts.append((sign * factor, points.only(*moved)))
    return parts


def slope(fit: Fit, parts: Stencil, rows: int) -> Array:
    """Return the slope of the linear predictor."""
    return sum((factor * fit.read(at) for factor, at in parts), np.zeros(rows))
