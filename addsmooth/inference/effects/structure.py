"""What a fit found: interactions, how far terms mimic one another, and group effects."""

from __future__ import annotations

import numpy as np
import pandas as pd

from addsmooth.errors import SmoothError
from addsmooth.inference.analysis import Analysis
from addsmooth.projection.points import Array, row_products
from addsmooth.published.problem import Problem
from addsmooth.terms import INTERCEPT, Term
from addsmooth.terms.parts import Finding

EVIDENT = 3.0  # what a set's columns must gain in -2 log-likelihood to be listed
DEGREE = 8  # of the polynomials that stand for a curve


def interactions(analysis: Analysis) -> pd.DataFrame:
    """A set's share is that of its part of the fit, less what curves could have made of it."""
    fit, selection, found = analysis.fit, analysis.fit.selection, {}
    joint = [
        term for term in analysis.design.terms if term.multivariate and len(term.covariates) > 1
    ]
    if joint and not (selection and selection.findings and fit.posterior):
        raise SmoothError(
            "interactions() needs a default fit of this release. Use test_additivity(x, y) for "
            "this one."
        )
    problem = fit.problem.unweighted.thinned(analysis.options.budget.share_rows)
    for term in joint:
        assert selection is not None
        own = [
            f
            for f in selection.findings
            if f.term == term.label and len(f.covariates) + (f.role == "lattice") > 1
        ]
        for covariates in dict.fromkeys(f.covariates for f in own):
            parts = [f for f in own if f.covariates == covariates]
            if parts[0].role == "lattice":
                covariates = tuple(range(len(term.covariates)))
            elif _gain(analysis, parts) < EVIDENT:
                continue
            coefficients = np.zeros_like(fit.coefficients)
            columns = np.concatenate([f.columns for f in parts])
            coefficients[columns] = fit.coefficients[columns]
            values = fit.smoother.read(coefficients, problem.sample.points.only(term.label))
            rest = _residuals(_with_constant(_curves(problem, term, covariates)), values)
            share = float(
                np.var(rest) / max(float(np.var(fit.read(problem.sample.points))), 1e-300)
            )
            names = tuple(term.covariates[j] for j in covariates)
            found[term.label, names] = (
                ":".join(names),
                term.label,
                sum(f.edf for f in parts),
                min(share, 1.0),
            )
    frame = pd.DataFrame(list(found.values()), columns=["covariates", "term", "edf", "share"])
    analysis.memo["sets"] = {row[0]: key for key, row in found.items()}
    return (
        frame.astype({"edf": float, "share": float})
        .set_index("covariates")
        .sort_values("share", ascending=False)
    )


def concurvity(analysis: Analysis) -> pd.DataFrame:
    """Return the share of each term that the other fixed terms could reproduce.

    `observed` is that of the fitted term, and `worst` the largest of any function it might be.
    """
    fit = analysis.fit
    problem = analysis.fit.problem.unweighted.thinned(analysis.options.budget.share_rows)
    terms = [term for term in problem.terms if term.label != INTERCEPT and not term.random]
    points, found = problem.sample.points, {}
    spaces = {term: _space(problem, term) for term in terms if not term.coded}
    for term in spaces:
        groups = [points.terms[t.label][:, 0].astype(int) + 1 for t in terms if t.coded]
        others = _with_constant(
            np.hstack(
                [np.zeros((len(points), 0)), *(x for t, x in spaces.items() if t is not term)]
            )
        )
        own = np.column_stack(
            [
                fit.read(points.only(term.label)),
                _orthonormal(spaces[term] - spaces[term].mean(axis=0)),
            ]
        )
        own[:, 0] -= own[:, 0].mean()
        rest = _residuals(_within(others, groups), _within(own, groups))
        observed = 1 - rest[:, 0] @ rest[:, 0] / max(own[:, 0] @ own[:, 0], 1e-300)
        worst = 1 - np.linalg.eigvalsh(rest[:, 1:].T @ rest[:, 1:]).min(initial=1)
        found[term.label] = np.clip([max(worst, observed), observed], 0, 1)
    return pd.DataFrame.from_dict(found, orient="index", columns=["worst", "observed"])


def variance_components(analysis: Analysis) -> pd.DataFrame:
    rows = {}
    for term, basis, finding in analysis.random_parts:
        for name, row in term.components(basis, finding, analysis.variance).items():
            rows[term.label if name == "Intercept" else f"{term.label}: {name}"] = row | {
                "groups": basis.count
            }
    family = analysis.fit.family
    if family.of_mean and family.link is None and not family.predictors[1:]:
        rows["Residual"] = {"sd": float(np.sqrt(analysis.scale * family.variance(np.ones(1))[0]))}
    frame = pd.DataFrame.from_dict(rows, orient="index", columns=["sd", "correlation", "groups"])
    return frame.astype(float).astype({"groups": "Int64"})


def random_effects(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """The groups' intercepts and slopes. A group's curve shows in predictions."""
    found = {}
    for term, basis, finding in analysis.random_parts:
        values = (
            analysis.fit.coefficients[finding.columns].reshape(basis.count, -1)
            @ term.in_data_units(basis).T
        )
        index = analysis.design.levels[analysis.design.factors_of(term)[0]].rename(
            term.covariates[0]
        )
        found[term.label] = pd.DataFrame(values, index, term.effect_names)
    return found


def _gain(analysis: Analysis, parts: list[Finding]) -> float:
    assert analysis.fit.posterior is not None
    solution = analysis.fit.posterior.solution
    own = np.flatnonzero(np.isin(solution.kept, np.concatenate([f.columns for f in parts])))
    root = np.sqrt(solution.penalty.diagonal()[own])
    posterior = solution.inverse[np.ix_(own, own)] * np.outer(root, root)
    beta = analysis.fit.coefficients[solution.kept[own], 0] * root
    return float(
        beta @ np.linalg.solve(posterior, beta) / max(analysis.variance, 1e-300)
        + np.linalg.slogdet(posterior)[1]
    )


def _shapes(problem: Problem, term: Term, covariate: int, degree: int) -> Array:
    if levels := term.levels_of(covariate):
        return 1.0 * (problem.x(term)[:, [covariate]] == np.arange(1, len(levels)))
    return problem.shapes(term, covariate, degree)


def _curves(problem: Problem, term: Term, covariates: tuple[int, ...]) -> Array:
    degree = int(np.clip(len(problem) // (10 * len(covariates)), 1, DEGREE))
    return _times_by(
        problem, term, np.hstack([_shapes(problem, term, j, degree) for j in covariates])
    )


def _space(problem: Problem, term: Term) -> Array:
    """Columns that span about what the term can be."""
    if term.linear:
        return problem.x(term)
    p = len(term.covariates)
    degree = 3 if p < 4 else 1
    pairs = [
        row_products([_shapes(problem, term, j, degree) for j in (a, b)])
        for b in range(min(p, 12))
        for a in range(b)
    ]
    return np.hstack(
        [_curves(problem, term, tuple(range(p))), *(_times_by(problem, term, x) for x in pairs)]
    )


def _times_by(problem: Problem, term: Term, columns: Array) -> Array:
    by = problem.x(term)[:, -1:]
    if not term.levels:
        return by * columns if term.by else columns
    member = by == np.arange(len(term.levels))
    means = member.T @ columns / np.maximum(member.sum(axis=0), 1)[:, None]
    return row_products([1.0 * member, columns - member @ means])


def _with_constant(columns: Array) -> Array:
    return np.column_stack([np.ones(len(columns)), columns])


def _within(columns: Array, groups: list[Array]) -> Array:
    for codes in groups:
        columns = columns - pd.DataFrame(columns).groupby(codes).transform("mean").to_numpy()
    return columns


def _orthonormal(columns: Array) -> Array:
    columns = columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-9)
    values, vectors = np.linalg.eigh(columns.T @ columns)
    keep = values > 1e-9
    return np.asarray(columns @ (vectors[:, keep] / np.sqrt(values[keep])))


def _residuals(columns: Array, targets: Array) -> Array:
    basis = _orthonormal(columns)
    return np.asarray(targets - basis @ (basis.T @ targets))
