"""What the encoded rows must satisfy before any estimator sees them."""

import ast
from collections.abc import Collection

import numpy as np
import pandas as pd

from addsmooth import limits
from addsmooth.data import table
from addsmooth.data.design import Design
from addsmooth.data.labels import check_case, check_labels
from addsmooth.data.names import gap_of
from addsmooth.errors import SmoothError, warn
from addsmooth.projection.columns import independent
from addsmooth.projection.points import Array, summed
from addsmooth.runtime import single_threaded_blas
from addsmooth.terms import WINDOWED
from addsmooth.terms.term import INTERCEPT, Smooth, Term, Terms

FEWEST_ROWS = 5  # for a model with a smooth term


@single_threaded_blas
def check_design(design: Design, marked: Collection[str], known_scale: bool, rows: int) -> None:
    """Check a design on a table of so many `rows`. `marked` columns came as categoricals."""
    smooth, response = design.terms.smooth, design.response_name
    _check_factors(design, marked)
    for term in (term for term in smooth if term.multivariate and term.kind not in WINDOWED):
        check_alone(design.terms, term.label)
    if response in [name for term in design.terms for name in term.covariates]:
        raise SmoothError(f"The response {response} is also a covariate. Remove it there.")
    free = [term for term in design.terms.fixed if not term.shrunk]
    lines = sum(len(term.covariates) * (2 * len(term.levels or " ") - 1) for term in free)
    needed = max(lines + 3, FEWEST_ROWS) if smooth else lines + (not known_scale)
    if design.rows < needed:
        raise SmoothError(
            f"Too few rows: the formula needs at least {needed}, and {design.rows} are usable. "
            "Use fewer terms."
        )
    for term in smooth:
        _check_smooth(term, design.points.terms[term.label])
    for grouped in design.terms.random:
        _check_random(grouped, design.points.terms[grouped.label], known_scale, rows)
    _check_identified(design, known_scale, rows)
    _check_collinear(design)


def check_alone(terms: Terms, published: str) -> None:
    if len(several := [term.label for term in terms.multivariate]) > 1:
        raise SmoothError(
            f"With a published estimator, as for {published}, a formula may have one multivariate "
            f"term, but has {' and '.join(several)}. Put their covariates in one term, or write "
            "some as s()."
        )


def _check_factors(design: Design, marked: Collection[str]) -> None:
    groups = {call.arguments[0] for call in design.parsed.calls if call.kind == "re"}
    for code, levels in design.levels.items():
        name, tree = design.evaluator.show(code), ast.parse(code, mode="eval").body
        if design.parsed.names.column(code) and code not in groups and name not in marked:
            check_labels(name, levels)
        elif code in groups:
            check_case(name, levels)
        for keyword in tree.keywords if isinstance(tree, ast.Call) else ():
            if keyword.arg == "levels":
                listed = list(design.evaluator.run(ast.unparse(keyword.value), {}))
                if unlisted := [level for level in levels if level not in listed]:
                    raise SmoothError(
                        f"The data have the level {unlisted[0]!r}, which {name} does not list. "
                        "Add it, or drop its rows."
                    )


def _check_random(term: Term, x: Array, known_scale: bool, rows: int) -> None:
    groups = len(term.levels_of(0) or ())
    if groups < 2:
        raise SmoothError(f"{term.label} has a single group. Remove it from the formula.")
    if groups == rows and not known_scale:
        raise SmoothError(
            f"{term.label} has a group for each of the {groups} rows, so it cannot be told from "
            "the noise."
        )
    if x.shape[1] > 1 and table.is_constant(x[:, 1]):
        raise SmoothError(f"{term.covariates[1]} is constant, so {term.label} has no slope in it.")


def _check_identified(design: Design, known_scale: bool, rows: int) -> None:
    """Warn of variances that the data cannot tell apart. The fit itself is still defined."""
    seen, points = dict[bytes, str](), design.points.terms
    for term in (term for term in design.terms.linear if design.terms.random):
        if design.is_main_effect(term) and design.factors_of(term):
            seen[_partition(points[term.label] @ (1 + np.arange(term.width)) ** 0.5)] = term.label
    for term in design.terms.random:
        key, count = _partition(points[term.label][:, 0]), len(term.levels_of(0) or ())
        if (other := seen.setdefault(key, term.label)) != term.label:
            warn(
                f"{other} and {term.label} have the same groups, so the data cannot tell their "
                "intercepts apart. Remove one of them."
            )
        if count * len(term.covariates) >= rows and not known_scale:
            warn(
                f"{term.label} has as many effects as there are rows, so its variances cannot be "
                "told from the noise. Remove the slope."
            )


def _partition(codes: Array) -> bytes:
    """Return a key that is equal for two codings of the same groups."""
    return pd.factorize(codes)[0].tobytes()  # type: ignore[no-any-return]


def _check_smooth(term: Smooth, x: Array) -> None:
    limits.COVARIATES.check(len(term.covariates) * (not term.shrunk), f"{term.kind}()")
    for name, values in zip(term.covariates, x.T, strict=False):
        if table.is_constant(values):
            raise SmoothError(f"{name} is constant, so {term.label} cannot smooth it. Remove it.")
    for name, levels in zip(term.covariates, term.factors, strict=False):
        (limits.SHRUNK_LEVELS if term.shrunk else limits.INNER_LEVELS).check(
            len(levels or ()), name
        )
    for name, levels, period in zip(term.covariates, term.factors, term.period or (), strict=False):
        if levels and period < np.inf:
            raise SmoothError(f"{name} is a factor, and has no period. Give None in {term.label}.")
    if term.bounds and not term.bounds[0] <= x[:, 0].min() <= x[:, 0].max() <= term.bounds[1]:
        raise SmoothError(f"The data of {term.label} reach beyond its bounds. Widen them.")
    if term.by and not term.levels and not x[:, -1].any():
        raise SmoothError(f"{term.by} is zero in every row, so {term.label} has no effect.")


def _check_collinear(design: Design) -> None:
    """The linear columns and the smooth terms' own lines must be independent."""
    names, columns, means = [], [], []
    centred = design.terms.has_intercept
    as_they_come = {*design.parsed.dotted, *map(gap_of, design.columns)}
    for term in design.terms:
        # Where factors interact, an empty cell leaves a column without a coefficient, as in R.
        cells = term.linear and len(design.factors_of(term)) > 1
        if cells or term.by or term.coded or term.label == INTERCEPT:
            continue
        others = [other for other in design.terms.multivariate if other is not term]
        for j, name in enumerate(term.covariates):
            values = design.points.terms[term.label][:, j]
            shared = not term.linear and any(name in other.covariates for other in others)
            # A whole table may repeat itself, and more columns than rows must.
            free = term.shrunk and (name in as_they_come or len(term.covariates) + 2 > design.rows)
            if term.levels_of(j) or term.is_cyclic(j) or shared or free:
                continue
            if (centred and table.is_constant(values)) or not values.any():
                raise SmoothError(f"{name} is constant in the rows used. Remove it.")
            names.append(name if term.linear else f"{name} in {term.label}")
            columns.append(values)
            means.append(values.mean() if centred or not term.linear else 0.0)
    if not columns:
        return

    def chunk(part: slice) -> Array:
        matrix = np.array([values[part] for values in columns])
        matrix -= np.array(means)[:, None]
        return np.asarray(matrix @ matrix.T)

    gram = summed(chunk, design.rows, len(columns))
    for term in (term for term in design.terms.linear if term.coded):
        codes = design.points.terms[term.label][:, 0].astype(int) + 1
        for name, values, mean, total in zip(names, columns, means, np.diag(gram), strict=True):
            own = np.bincount(codes, values - mean) / np.maximum(np.bincount(codes), 1)
            if np.sum(np.square(values - mean - own[codes])) <= 1e-11 * total:
                raise SmoothError(
                    f"{name} is collinear with {term.label}: it is constant within each level. "
                    "Remove one of them, or let the levels be random, in re()."
                )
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
