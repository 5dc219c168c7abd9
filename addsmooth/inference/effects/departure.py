"""How far a multivariate term departs from its nearest additive function."""

from functools import partial

import numpy as np

from addsmooth.inference.effects.functionals import Effects
from addsmooth.projection.bases.basis import Basis, Constant
from addsmooth.projection.bases.components import Component
from addsmooth.projection.bases.directions import Contrasts
from addsmooth.projection.bases.lines import BlendedLines, Interpolation
from addsmooth.projection.bases.products import Product
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.columns import Columns
from addsmooth.projection.points import Array, Points, Sample
from addsmooth.projection.project import project
from addsmooth.terms.curves import curves_of
from addsmooth.terms.term import Smooth

FITTED_ROWS, ROUNDS = 2000, 25  # of the reweighting that minimises absolute deviations


def nonadditive(effects: Effects, term: Smooth, x: Array) -> Array:
    """Return the term less its nearest additive function, in least absolute deviations.

    Least squares would smear an interaction in one corner over the whole surface.
    """
    nearest = partial(_additive_part, effects, term)
    blocks, coefficients = effects.fit.problem.remember(("additive part", term.label), nearest)
    return _rest(effects, term, x) - blocks.read(coefficients, Points({term.label: x}))[:, 0]


def _rest(effects: Effects, term: Smooth, x: Array) -> Array:
    """Take the term's own curves off first, since they are finer than the additive fit."""
    rest = effects.fit.read(Points({term.label: x}))
    for j in (j for j in range(len(term.covariates)) if not (term.levels_of(j) or term.by)):
        rows = effects.partial_rows(term, j, grid := effects.grid(term, j))
        rest -= Interpolation(grid, effects.estimate(rows)[:, None])(x[:, j])[:, 0]
    return rest


def _additive_part(effects: Effects, term: Smooth) -> tuple[Blocks, Array]:
    problem = effects.fit.problem.unweighted.with_terms([term]).thinned(FITTED_ROWS)
    sample, curves, label = problem.sample, curves_of([term]), term.label
    cells = int(np.clip(len(problem) / len(curves) / 20, 2, 10))
    bases: list[Basis] = [Constant(label)]
    for j, by in ((curve.covariate, curve.by(sample)) for curve in curves):
        if levels := term.levels_of(j):
            factor = Contrasts(label, j, np.arange(len(levels)))
            bases.append(Product(label, (factor,), np.arange(factor.size)[:, None], by))
        else:
            bases.append(Component(label, j, BlendedLines.on(problem.axis(term, j), cells), by))
    columns, target = Columns.of(bases, sample).scaled(0.1), _rest(effects, term, problem.x(term))
    weights, points = sample.weights, sample.points.remembering()
    for _ in range(ROUNDS):
        coefficients = project(columns, Sample.of(points, weights)).solve(target[:, None])
        sizes = np.abs(target - columns.blocks.read(coefficients, points)[:, 0])
        weights = sample.weights / np.maximum(sizes, 0.02 * target.std() + 1e-100)
    return columns.blocks, coefficients
