"""Slopes of the whole fit in one covariate or column."""

from __future__ import annotations

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.design import Design
from addsmooth.fitting.fit import Fit
from addsmooth.inference.prediction import NewRows
from addsmooth.projection.points import Array
from addsmooth.projection.smoother import Stencil


def smooth_arguments(design: Design) -> list[str]:
    """As written, and without factors."""
    terms = [term for term in design.terms if term.smooth]
    return list(
        {name: None for t in terms for j, name in enumerate(t.covariates) if not t.levels_of(j)}
    )


def stencil(fit: Fit, design: Design, rows: NewRows, name: str) -> Stencil:
    """Over the smooth terms that have this argument; for a column, over all that use it."""
    parts: Stencil = []
    moved = []
    for term in design.terms:
        uses = [
            own for own in (*term.covariates, term.by) if own and name in design.columns_of(own)
        ]
        if term.smooth and name in term.covariates and uses in ([], [name]):
            parts += fit.smoother.stencil(rows.points, term.label, term.covariates.index(name))
        elif name in design.sources(term) and name in rows.columns:
            moved.append(term.label)
    if moved and len(rows.points):
        seen, x = (
            table.numbers(values, name) for values in (design.columns[name], rows.columns[name])
        )
        spread = seen.std() if len(seen) else np.abs(x).mean() + 1
        # Near 0 the step shrinks, and at 0 it is one-sided, so that logs and roots stay defined.
        step = 1e-6 * np.where(x == 0, spread, np.minimum(spread, 10 * np.abs(x)))
        ends = [
            pd.Series(
                table.in_kind_of(
                    rows.columns[name], x + np.maximum(step, 1e-4 * _is_time(rows, name)) * side
                )
            )
            for side in (1, -1 * (x != 0))
        ]
        factor = 1 / (table.numbers(ends[0], name) - table.numbers(ends[1], name))
        for sign, values in zip((1, -1), ends, strict=True):
            parts.append(
                (sign * factor, design.encode(rows.columns, len(x), (name, values)).only(*moved))
            )
    return parts


def slope(fit: Fit, parts: Stencil, rows: int) -> Array:
    """Return the slope of the linear predictor."""
    return sum((factor * fit.read(at) for factor, at in parts), np.zeros(rows))


def _is_time(rows: NewRows, name: str) -> bool:
    return rows.columns[name].dtype.kind in "mM"
