"""Curves and linear terms as columns, and the simple additive fit that starts every search."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import cast

import numpy as np

from addsmooth.projection import Blocks, Columns, Component, Moments, Smoother, project
from addsmooth.projection.bases.basis import Basis
from addsmooth.projection.bases.lines import BlendedLines
from addsmooth.projection.columns import backfitting
from addsmooth.projection.points import Array, Points, Sample
from addsmooth.published.bandwidths import strongest_first
from addsmooth.published.full import LocalPolynomial
from addsmooth.published.problem import Chosen, Problem
from addsmooth.search.criteria import descend
from addsmooth.terms.curves import Curve, curves_of
from addsmooth.terms.priors.prior import Fixed
from addsmooth.terms.smooth import SmoothTerm
from addsmooth.terms.term import Terms, Training

PILOT_CELLS = 24
STIFFER = 2.5  # the ratio between neighbouring stiffnesses of a pilot's curve
Block = tuple[Basis, Array | float]  # with its penalty


def columns_of(problem: Problem, smooth: Sequence[Block]) -> Columns:
    """The linear terms, and then these blocks. Bases come from the user's weights."""
    sample = problem.unweighted.sample
    training = Training(sample, sample, problem.y, len(sample), 1, problem.terms.has_intercept)
    linear = [(p.basis, 0.0) for term in problem.terms.linear for p in term.parts(training)]
    blocks = [*linear, *smooth]
    penalty = np.concatenate([np.broadcast_to(own, basis.size) for basis, own in blocks])
    return Columns(Blocks(tuple(basis for basis, _ in blocks)), penalty).identified(sample)


def blocks_at(problem: Problem, curve: Curve, h: float, nodes_per_h: float) -> list[Block]:
    """Smooth backfitting at a bandwidth: as published, or with `nodes_per_h` 0, blended."""
    parts = curve.given_parts(problem.unweighted.sample, h, nodes_per_h)
    return [(part.basis, cast(Fixed, part.prior).penalty) for part in parts]


def pilot_blocks(problem: Problem) -> dict[Curve, tuple[Block, float]]:
    """Return curves as stiff as the criterion likes, and their equivalent bandwidths.

    Multiplying a curve's penalty by s acts like multiplying its bandwidth by s^(1/4).
    """
    curves, sample = curves_of(problem.terms), problem.unweighted.sample
    most = PILOT_CELLS * (1 + (len(curves) < 3))
    cells = int(np.clip(len(problem) // (3 * len(curves)), 3, most))
    axes = [problem.axis(curve.term, curve.covariate) for curve in curves]
    lines = {c: BlendedLines.on(axis, cells) for c, axis in zip(curves, axes, strict=True)}
    bases = [Component(c.term.label, c.covariate, lines[c], c.by(sample)) for c in curves]
    blocks = [backfitting(basis, sample, cells) for basis in bases]
    columns = columns_of(problem, blocks)
    moments = Moments.of(columns.blocks, problem.sample, problem.y)

    @cache
    def score(steps: tuple[int, ...]) -> float:
        linear = [0] * (len(columns.blocks.bases) - len(steps))
        factors = columns.blocks.by_column([STIFFER**step for step in (*linear, *steps)])
        return problem.criterion.of_solution(project(columns.scaled(factors), moments))

    def moves(j: int, steps: tuple[int, ...]) -> list[tuple[int, ...]]:
        near = (steps[j] + step for step in (2, -2, 1, -1))
        return [(*steps[:j], to, *steps[j + 1 :]) for to in near if -2 <= to <= 24]

    even = [(step,) * len(curves) for step in (24, 12, 9, 6, 3, 0)]
    start = min(even, key=lambda steps: round(score(steps), 3))
    order = strongest_first(problem, curves)
    best = descend(score, start, [partial(moves, j) for j in order], 0.05)
    return {
        curve: ((basis, STIFFER**step * penalty), axis.half_width(cells / STIFFER ** (step / 4)))
        for curve, (basis, penalty), axis, step in zip(curves, blocks, axes, best, strict=True)
    }


def pilot_values(problem: Problem) -> dict[str, Array]:
    """Each term of the pilot, at the data."""
    pilot = problem.remember("pilot", lambda: pilot_blocks(problem))
    columns = columns_of(problem, [block for block, _ in pilot.values()])
    return term_values(project(columns, problem.sample), problem.y)


def curve_bandwidth(problem: Problem, curve: Curve, values: Mapping[str, Array]) -> float:
    """The bandwidth for one curve, from a one-dimensional fit to its partial residuals."""
    if curve.given:
        return curve.given
    term, label = curve.term, curve.term.label
    residuals, by = partial_residuals(problem.y, values, label), curve.multiplier(problem.sample)
    rows = np.flatnonzero(by)
    x = curve.x(problem.sample)[rows, None]
    if len(rows) < 5 or np.ptp(x) == 0:
        return np.inf
    sample = Sample.of(Points({label: x}), (problem.sample.weights * by**2)[rows])
    alone = SmoothTerm(label, "ll", term.covariates, kernel=term.kernel)
    single = Problem(Terms([alone]), sample, residuals[rows] / by[rows], problem.criterion)
    return float(LocalPolynomial(term.degree).tune(single)["h"][0])


def curve_bandwidths(problem: Problem, curves: Sequence[Curve]) -> list[float]:
    values = pilot_values(problem) if any(curve.given is None for curve in curves) else {}
    return [curve_bandwidth(problem, curve, values) for curve in curves]


def bandwidth_rows(problem: Problem, h: Sequence[float]) -> Chosen:
    return {c.key: {"h": value} for c, value in zip(curves_of(problem.terms), h, strict=True)}


def term_values(smoother: Smoother, y: Array) -> dict[str, Array]:
    """Each term of the fit to y, at the data."""
    coefficients, points = smoother.solve(y[:, None]), smoother.sample.points
    return {term: smoother.read(coefficients, points.only(term))[:, 0] for term in points.terms}


def partial_residuals(y: Array, values: Mapping[str, Array], *kept: str) -> Array:
    """y less all terms but the `kept`."""
    return np.asarray(y - sum(value for term, value in values.items() if term not in kept))
