"""What the encoded rows must satisfy before any estimator sees them."""

from __future__ import annotations

import numpy as np

from addsmooth.errors import SmoothError
from addsmooth.formula.design import Design
from addsmooth.projection.columns import independent
from addsmooth.projection.points import Array, summed
from addsmooth.runtime import single_threaded_blas
from addsmooth.terms import INTERCEPT, Term

FEWEST_ROWS = 5  # for a model with a smooth term


@single_threaded_blas
def check_design(design: Design) -> None:
    smooth = [term for term in design.terms if not term.linear]
    if design.response_name in [name for term in design.terms for name in term.covariates]:
        raise SmoothError(
            f"The response {design.response_name} is also a covariate. Remove it there."
        )
    lines = sum(
        len(t.covariates) * (2 * len(t.levels) - 1 if t.levels else 1) for t in design.terms
    )
    needed = max(lines + 3, FEWEST_ROWS) if smooth else lines + 1
    if design.rows < needed:
        raise SmoothError(
            f"Too few rows: the formula needs at least {needed}, and {design.rows} are usable. "
            "Use fewer terms."
        )
    for term in smooth:
        _check_smooth(term, design.points.terms[term.label])
    _check_collinear(design)


def _check_smooth(term: Term, x: Array) -> None:
    for name, values in zip(term.covariates, x.T, strict=False):
        if _constant(values):
            raise SmoothError(f"{name} is constant, so {term.label} cannot smooth it. Remove it.")
    if term.bounds and not term.bounds[0] <= x[:, 0].min() <= x[:, 0].max() <= term.bounds[1]:
        raise SmoothError(f"The data of {term.label} reach beyond its bounds. Widen them.")
    if term.by and not term.levels and not x[:, 1].any():
        raise SmoothError(
            f"{term.by} is zero in every row, so {term.label} has no effect. Remove it."
        )


def _constant(values: Array) -> bool:
    """Up to rounding."""
    low, high = values.min(), values.max()
    return bool(high - low <= 4e-16 * max(abs(low), abs(high)))


def _check_collinear(design: Design) -> None:
    """The linear columns and the smooth terms' own lines must be independent."""
    names, columns, means = [], [], []
    centred = any(term.label == INTERCEPT for term in design.terms)
    for term in design.terms:
        for name, values in zip(term.covariates, design.points.terms[term.label].T, strict=False):
            if term.by or term.label == INTERCEPT:
                continue
            if (centred and _constant(values)) or not values.any():
                raise SmoothError(
                    f"{name} is constant in the rows used. Remove it from the formula."
                )
            names.append(name if term.linear else f"{name} in {term.label}")
            columns.append(values)
            means.append(values.mean() if centred or not term.linear else 0.0)
    if not columns:
        return

    def chunk(part: slice) -> Array:
        matrix = np.array([values[part] for values in columns]).T - means
        return np.asarray(matrix.T @ matrix)

    gram = summed(chunk, design.rows, len(columns))
    gram /= np.outer(np.sqrt(np.diag(gram)), np.sqrt(np.diag(gram)))
    keep = independent(gram)
    if not keep.all():
        k = int(np.argmin(keep))
        shares = np.abs(np.linalg.solve(gram[:k, :k], gram[:k, k]))
        involved = [names[j] for j in np.flatnonzero(shares > 1e-4 * shares.max())]
        raise SmoothError(
            f"{names[k]} is collinear with {', '.join(involved[:10])}. Remove one of them; "
            "a smooth term already holds the straight line in its covariates."
        )
