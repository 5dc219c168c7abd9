"""Whether one model lies within another."""

import numpy as np

from addsmooth.data.design import Design
from addsmooth.terms.term import Smooth, Term


def beyond(small: Design, large: Design) -> str | None:
    """Name something that the first design can fit and the second cannot, on the same rows."""
    if extra := [name for name in small.predictors if name not in large.predictors]:
        return ", ".join(extra)
    labels = [term.label for term in large.terms]
    dense = [large.points.terms[term.label] for term in large.terms.linear if not term.coded]
    columns = np.column_stack([np.full(large.rows, 1.0 * bool(large.terms.smooth)), *dense])
    for term in (term for term in small.terms if term.label not in labels):
        if term.random:
            held = any(label.startswith(term.label[:-1] + ",") for label in labels)
        elif isinstance(term, Smooth) and term.h != (np.inf,):
            held = any(_holds(large, other, small, term) for other in large.terms.smooth)
        else:
            x = small.points.terms[term.label]
            rest = x - columns @ np.linalg.lstsq(columns, x)[0]
            held = not term.coded and np.abs(rest).max() <= 1e-6 * np.abs(x).max()
            held = held or any(_holds(large, other, small, term) for other in large.terms.smooth)
        if not held:
            return term.label
    return None


def _holds(large: Design, outer: Smooth, small: Design, inner: Term) -> bool:
    """Say whether a smooth term can be whatever another term is."""
    smooth, by = isinstance(inner, Smooth), set(large.columns_of(outer.by or ""))
    needed = [small.sources(inner)]
    if smooth:
        needed = [small.columns_of(name) for name in inner.covariates]
    if outer.h == (np.inf,):
        return not smooth and inner.covariates == outer.covariates and not outer.by
    if smooth and inner.by != outer.by and (inner.by or not outer.levels):
        return bool(inner.by) and _free(large, outer) >= {*small.sources(inner)}
    if not smooth and by and (set(needed[0]) <= by or not (outer.levels or by <= set(needed[0]))):
        return not outer.levels and set(needed[0]) == by  # curves by level hold no constants
    kinds = {(name, outer.is_cyclic(j)) for j, name in enumerate(outer.covariates)}
    for j, columns in enumerate(needed):
        same = smooth and (inner.covariates[j], inner.is_cyclic(j)) in kinds
        if not (same or set(columns) - by <= _free(large, outer)):
            return False
    joint = len(set().union(*needed) - by) > 1 and len(outer.covariates) > 1
    return not joint or min(outer.window or [0]) < np.inf


def _free(design: Design, term: Smooth) -> set[str]:
    """Return the columns of which a term can be any function: no cycle or rounding hides them."""
    x, found = design.points.terms[term.label], set()
    for j, name in enumerate(term.covariates):
        first, *more = design.columns_of(name)
        whole = len(np.unique(x[:, j])) == design.columns[first].nunique()
        found |= {first} if whole and not (more or term.is_cyclic(j)) else set()
    return found
