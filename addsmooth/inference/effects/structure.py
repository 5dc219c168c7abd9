"""What a fit found: interactions, how far terms mimic one another, and group effects."""

from itertools import combinations

import numpy as np
import pandas as pd

from addsmooth.errors import SmoothError
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.effects import importance
from addsmooth.projection.points import Array, row_products
from addsmooth.published.problem import Problem
from addsmooth.terms.parts import Finding
from addsmooth.terms.term import INTERCEPT, Smooth, Term

EVIDENT = 3.0  # what a set's columns must gain in -2 log-likelihood to be listed
DEGREE, PAIR_DEGREE = 8, 5  # of the polynomials that stand for a curve, and for a pair's surface
PAIRED = 8  # the remainder is split among the pairs of so many covariates,
SLIGHT = 0.02  # as long as a pair holds this share of it


def interactions(analysis: Analysis) -> pd.DataFrame:
    """Tabulate the sets of covariates that interact, the largest share first."""
    rows = [(":".join(names), *row) for names, *row in interacting_sets(analysis)]
    frame = pd.DataFrame(rows, columns=["covariates", "term", "edf", "share"])
    return frame.astype({"edf": float, "share": float}).set_index("covariates")


def interacting_sets(analysis: Analysis) -> list[tuple[tuple[str, ...], str, float, float]]:
    """List each set with its term, edf and share: of the fit, less what curves could make of it."""
    fit, found = analysis.fit, []
    joint = [term for term in analysis.design.terms.multivariate if term.covariates[1:]]
    if joint and not (fit.findings and fit.posterior):
        raise SmoothError(
            "interactions() needs a default fit of this release. Use test_additivity(x, y) for "
            "this one."
        )
    problem = fit.problem.unweighted.thinned(analysis.options.budget.share_rows)
    points = problem.sample.points
    whole = max(float(np.var(fit.read(points))), 1e-300)
    for term in joint:
        own = [f for f in fit.findings if f.term == term.label]
        own = [f for f in own if f.covariates[1:] or f.role == "lattice"]
        sets = dict[tuple[int, ...], tuple[Array, float]]()
        for key in dict.fromkeys((f.covariates, f.role == "remainder") for f in own):
            parts = [f for f in own if (f.covariates, f.role == "remainder") == key]
            lattice, edf = parts[0].role == "lattice", sum(f.edf for f in parts)
            if not (lattice or key[1]) and _gain(analysis, parts) < EVIDENT:
                continue
            covariates = tuple(range(len(term.covariates))) if lattice else key[0]
            values = fit.blocks_of(parts).read(fit.coefficients, points.only(term.label))[:, 0]
            rest = _residuals(_with_constant(_curves(problem, term, covariates)), values)
            each = (
                _by_pairs(analysis, problem, term, covariates, rest)
                if key[1]
                else {covariates: rest}
            )
            for some, piece in each.items():
                before, spent = sets.get(some, (0 * piece, 0.0))
                sets[some] = before + piece, spent + edf * piece.var() / (rest.var() + 1e-300)
        for some, (piece, spent) in sets.items():
            names = tuple(term.covariates[j] for j in some)
            found.append((names, term.label, spent, min(float(piece.var()) / whole, 1.0)))
    return sorted(found, key=lambda row: -row[-1])


def _by_pairs(
    analysis: Analysis, problem: Problem, term: Smooth, covariates: tuple[int, ...], rest: Array
) -> dict[tuple[int, ...], Array]:
    """Split the remainder's interactions by their functional ANOVA, as far as pairs hold them.

    The pair that explains most goes first, so that correlated ones do not both claim it.
    """
    if len(covariates) == 2:
        return {covariates: rest}
    frame, design = importance.shares(analysis), analysis.design
    joint, sources = frame.total - frame.main, analysis.observations.request.sources
    sizes = {j: joint[sources(design.columns_of(term.covariates[j]))].sum() for j in covariates}
    leading = sorted(sorted(covariates, key=lambda j: -sizes[j])[:PAIRED])
    curves = _orthonormal(_with_constant(_curves(problem, term, tuple(leading))))
    degree, spaces = int(np.clip(np.sqrt(len(problem) / 30), 1, PAIR_DEGREE)), {}
    for pair in combinations(leading, 2):
        products = row_products([problem.shapes(term, j, degree) for j in pair])
        spaces[pair] = _orthonormal(products - curves @ (curves.T @ products))
    found, least = dict[tuple[int, ...], Array](), SLIGHT * (rest @ rest)
    while spaces:
        chance = 2 * np.mean(rest**2)
        gains = {k: np.sum((rest @ own) ** 2) - chance * own.shape[1] for k, own in spaces.items()}
        if gains[best := max(gains, key=gains.__getitem__)] < least:
            break
        space = spaces.pop(best)
        found[best] = space @ (rest @ space)
        rest = rest - found[best]
    return found


def concurvity(analysis: Analysis) -> pd.DataFrame:
    """Return the share of each term that the other fixed terms could reproduce.

    `observed` is that of the fitted term, and `worst` the largest of any function it might be.
    """
    fit = analysis.fit
    problem = analysis.fit.problem.unweighted.thinned(analysis.options.budget.share_rows)
    terms = [term for term in problem.terms.fixed if term.label != INTERCEPT]
    points, found = problem.sample.points, {}
    spaces = {term: _space(problem, term) for term in terms if not term.coded}
    for term in spaces:
        groups = [points.terms[t.label][:, 0].astype(int) + 1 for t in terms if t.coded]
        others = [np.ones(len(points)), *(x for t, x in spaces.items() if t is not term)]
        space = _orthonormal(spaces[term] - spaces[term].mean(axis=0))
        own = np.column_stack([fit.read(points.only(term.label)), space])
        own[:, 0] -= own[:, 0].mean()
        rest = _residuals(_within(np.column_stack(others), groups), _within(own, groups))
        observed = 1 - rest[:, 0] @ rest[:, 0] / max(own[:, 0] @ own[:, 0], 1e-300)
        worst = 1 - np.linalg.eigvalsh(rest[:, 1:].T @ rest[:, 1:]).min(initial=1)
        found[term.label] = np.clip([max(worst, observed), observed], 0, 1)
    return pd.DataFrame.from_dict(found, orient="index", columns=["worst", "observed"])


def variance_components(analysis: Analysis) -> pd.DataFrame:
    rows = {}
    for term, basis, finding in analysis.random_parts:
        for name, row in term.components(basis, finding, analysis.variance).items():
            label = term.label if name == "Intercept" else f"{term.label}: {name}"
            rows[label] = row | {"groups": basis.count}
    family = analysis.fit.family
    if family.of_mean and family.link is None and not family.predictors[1:]:
        rows["Residual"] = {"sd": float(np.sqrt(analysis.scale * family.variance(np.ones(1))[0]))}
    frame = pd.DataFrame.from_dict(rows, orient="index", columns=["sd", "correlation", "groups"])
    return frame.astype(float).astype({"groups": "Int64"})


def random_effects(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """The groups' intercepts and slopes. A group's curve shows in predictions."""
    found = {}
    for term, basis, finding in analysis.random_parts:
        values = analysis.fit.coefficients[finding.columns].reshape(basis.count, -1)
        index = analysis.design.levels[analysis.design.factors_of(term)[0]]
        own = values @ term.in_data_units(basis).T
        found[term.label] = pd.DataFrame(own, index.rename(term.covariates[0]), term.effect_names)
    return found


def _gain(analysis: Analysis, parts: list[Finding]) -> float:
    assert analysis.fit.posterior is not None
    solution = analysis.fit.posterior.solution
    own = np.flatnonzero(np.isin(solution.kept, np.concatenate([f.columns for f in parts])))
    root = np.sqrt(solution.penalty.diagonal()[own])
    posterior = solution.inverse[np.ix_(own, own)] * np.outer(root, root)
    beta = analysis.fit.coefficients[solution.kept[own], 0] * root
    wald = beta @ np.linalg.solve(posterior, beta) / max(analysis.variance, 1e-300)
    return float(wald + np.linalg.slogdet(posterior)[1])


def _curves(problem: Problem, term: Smooth, covariates: tuple[int, ...]) -> Array:
    degree = int(np.clip(len(problem) // (10 * len(covariates)), 1, DEGREE))
    columns = np.hstack([problem.shapes(term, j, degree) for j in covariates])
    return _times_by(problem, term, columns)


def _space(problem: Problem, term: Term) -> Array:
    """Return columns that span about what the term can be."""
    if not isinstance(term, Smooth):
        return problem.x(term)
    p = len(term.covariates)
    degree = 3 if p < 4 else 1
    shapes = [problem.shapes(term, j, degree) for j in range(min(p, 12))]
    pairs = [_times_by(problem, term, row_products(pair)) for pair in combinations(shapes, 2)]
    return np.hstack([_curves(problem, term, tuple(range(p))), *pairs])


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
