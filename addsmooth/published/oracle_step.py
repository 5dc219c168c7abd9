"""One local linear backfitting step from an undersmoothed pilot, and the series pilot for it."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy.interpolate import BSpline

from addsmooth.projection import Block, Columns, Points, Smoother, project
from addsmooth.projection.bases.axis import Axis
from addsmooth.projection.local.expansion import Expansion, Piece
from addsmooth.projection.points import Array
from addsmooth.published.bandwidths import strongest_first
from addsmooth.published.curves import bandwidth_rows, columns_of, curve_bandwidth, term_values
from addsmooth.published.lecture import NODES_PER_H, curve_fit, tabulate
from addsmooth.published.problem import UNDERSMOOTH, Chosen, Estimator, Problem, Tuning
from addsmooth.search.criteria import descend
from addsmooth.terms.curves import curves_of
from addsmooth.terms.term import Term


@dataclass(frozen=True)
class OracleStep(Estimator):
    """Each component is refitted to its partial residuals, as if the others were known."""

    pilot: Estimator

    def tune(self, problem: Problem) -> Tuning:
        return self.complete(problem, self.pilot.undersmoothed(self.pilot.tune(problem)))

    def complete(self, problem: Problem, pilot: Tuning) -> Tuning:
        """Add the step's bandwidths to the undersmoothed pilot's tuning."""
        curves = curves_of(problem.terms)
        given = all(curve.given for curve in curves)
        values = {} if given else term_values(self._built(problem, pilot), problem.y)
        return {"pilot": pilot, "h": [curve_bandwidth(problem, c, values) for c in curves]}

    def build(self, problem: Problem, tuning: Tuning) -> Expansion:
        pilot, points = self._built(problem, tuning["pilot"]), problem.sample.points
        pieces = {term.label: _kept(problem, term, pilot) for term in problem.terms.linear}
        for term, h in zip(problem.terms.smooth, tuning["h"], strict=True):
            curve = tabulate(problem, term, h, curve_fit(problem, term, h).weights, NODES_PER_H)
            others = points.only(*(label for label in points.terms if label != term.label))
            gain = curve.gain - pilot.transpose(curve.gain.T, others).T
            pieces[term.label] = Piece(curve.design, gain)
        return Expansion(problem.sample, pieces)

    def _built(self, problem: Problem, pilot: Tuning) -> Smoother:
        """Build the pilot once. Its tuning is kept too, so that no other takes its id."""
        key = "pilot of the step", id(pilot)
        return problem.remember(key, lambda: (pilot, self.pilot.build(problem, pilot)))[1]

    def chosen(self, problem: Problem, tuning: Tuning) -> Chosen:
        pilot = self.pilot.chosen(problem, tuning["pilot"])
        named = {key: {f"pilot_{k}": v for k, v in row.items()} for key, row in pilot.items()}
        return {key: row | named[key] for key, row in bandwidth_rows(problem, tuning["h"]).items()}


def _kept(problem: Problem, term: Term, pilot: Smoother) -> Piece:
    """A linear term stays as the pilot fitted it: its value at the mean, and its slopes."""
    x = problem.x(term)
    if term.coded:  # a value for each level
        codes = np.arange(-1.0, len(term.covariates))[:, None]
        gain = pilot.transpose(np.eye(len(codes)), Points({term.label: codes})).T
        return Piece(lambda x: 1.0 * (x == codes.T), gain)
    centre, scale = x.mean(axis=0), np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
    at = np.vstack([centre, centre + np.diag(scale)])
    gain = pilot.transpose(np.eye(len(at)), Points({term.label: at})).T
    gain[1:] = (gain[1:] - gain[0]) / (np.diag(at[1:]) - centre)[:, None]
    return Piece(lambda x: np.column_stack([np.ones(len(x)), x - centre]), gain)


class Splines(Estimator):
    """Least squares on cubic B-splines: the first of Horowitz and Mammen's two steps."""

    PIECES = (1, 2, 3, 5, 8, 12, 18, 27, 40)

    def tune(self, problem: Problem) -> Tuning:
        count = len(problem.terms.smooth)

        @cache
        def score(steps: tuple[int, ...]) -> float:
            rows = problem.thinned(5000)
            return rows.score(self.build(rows, {"pieces": [self.PIECES[step] for step in steps]}))

        def moves(j: int, steps: tuple[int, ...]) -> list[tuple[int, ...]]:
            near = [to for to in steps[j] + np.array([1, -1, 2]) if 0 <= to < len(self.PIECES)]
            return [(*steps[:j], to, *steps[j + 1 :]) for to in near]

        order = strongest_first(problem, curves_of(problem.terms))
        start = min([(step,) * count for step in (0, 2, 4, 6)], key=score)
        best = descend(score, start, [partial(moves, j) for j in order])
        return {"pieces": [self.PIECES[step] for step in best]}

    def build(self, problem: Problem, tuning: Tuning) -> Smoother:
        return project(self.columns(problem, tuning), problem.sample)

    def columns(self, problem: Problem, tuning: Tuning) -> Columns:
        blocks = []
        for term, pieces in zip(problem.terms.smooth, tuning["pieces"], strict=True):
            axis = problem.axis(term, 0)
            blocks.append((Block(term.label, 1, partial(_line, axis)), 0.0))
            # The slight ridge settles splines over no rows, or over only zeros of a binary y.
            splines = partial(_splines, axis, pieces)
            blocks.append((Block(term.label, pieces + 3, splines), 0.01))
        return columns_of(problem, blocks)

    def chosen(self, problem: Problem, tuning: Tuning) -> Chosen:
        curves = zip(curves_of(problem.terms), tuning["pieces"], strict=True)
        return {curve.key: {"splines": pieces + 3} for curve, pieces in curves}

    def undersmoothed(self, tuning: Tuning) -> Tuning:
        return {"pieces": [int(np.ceil(pieces / UNDERSMOOTH)) for pieces in tuning["pieces"]]}


def _line(axis: Axis, x: Array) -> Array:
    return (x - axis.low) / (axis.high - axis.low) - 0.5


def _splines(axis: Axis, pieces: int, x: Array) -> Array:
    knots = np.pad(axis.inverse(np.linspace(0, 1, pieces + 1)), 3, mode="edge")
    return np.asarray(BSpline(knots, np.eye(pieces + 3), 3)(np.clip(x[:, 0], knots[0], knots[-1])))
