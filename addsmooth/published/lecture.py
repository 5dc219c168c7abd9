"""The additive estimators of Horowitz's lecture, as compositions of local fits."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from addsmooth.projection import Full, Sample, Seminorm, Smoother
from addsmooth.projection.bases.axis import Axis
from addsmooth.projection.bases.lines import Interpolation
from addsmooth.projection.local.expansion import Expansion, Piece
from addsmooth.projection.local.pointwise import STEADY, WILD, Local
from addsmooth.projection.points import Array, stacked
from addsmooth.projection.project import local_fit
from addsmooth.published.classic import SmoothBackfit
from addsmooth.published.curves import columns_of
from addsmooth.published.full import seminorm
from addsmooth.published.joined import join
from addsmooth.published.problem import Problem, Tuning
from addsmooth.search.ordering import canonical_order, evenly
from addsmooth.terms.curves import kernel_name, kernel_of
from addsmooth.terms.term import INTERCEPT, Smooth

EXACT_ROWS, NODES_PER_H = 300, 12  # beyond so many rows, curves are interpolated between nodes
Weights = Callable[[Array], Array]  # (points, 1) values of a covariate -> (points, rows) weights


def curve_fit(problem: Problem, term: Smooth, h: float) -> Local:
    return local_fit(Full(term.degree), seminorm(problem, term, np.array([h])))


def curve_nodes(x: Array, reach: float, per_h: float) -> Array:
    """Return even nodes and some at far outliers, or the distinct values if no more."""
    low, high = Axis.span(x, 10 * reach)
    count = int(np.clip(np.ceil(per_h * (high - low) / reach - 1e-6), 2 * per_h, 400)) + 1
    distinct = np.unique(x)
    outliers = distinct[(distinct < low) | (distinct > high)]
    outliers = outliers[np.linspace(0, len(outliers) - 1, min(len(outliers), 30)).astype(int)]
    even = np.linspace(low, high, count)
    return distinct if len(distinct) <= count else np.union1d(even, outliers)


def tabulate(
    problem: Problem, term: Smooth, h: float, weights: Weights, per_h: float | None
) -> Piece:
    """A curve from its weights: exact (`per_h` None) on small data, else through nodes."""
    if per_h is None and len(problem) <= EXACT_ROWS:
        return Piece(weights, np.eye(len(problem)))
    nodes = curve_nodes(problem.x(term)[:, 0], kernel_of(term).reach(h), per_h or NODES_PER_H)
    return Piece(Interpolation(nodes), weights(nodes[:, None]))


def mean_piece(weights: Array) -> Piece:
    return Piece(np.asarray, weights[None])


class LectureMethod(SmoothBackfit):
    """A bandwidth for each s() term. Linear terms join by `profile`."""

    @abstractmethod
    def pieces(self, problem: Problem, h: Array, per_h: float | None) -> dict[str, Piece]:
        """The intercept and the curves, for a problem without linear terms."""

    def build(self, problem: Problem, tuning: Tuning, nodes_per_h: float | None = None) -> Smoother:
        base = Expansion(problem.sample, self.pieces(problem, np.array(tuning["h"]), nodes_per_h))
        linear = problem.with_terms(problem.terms.linear)
        columns = problem.remember("linear", lambda: columns_of(linear, []))
        return join(base, columns, problem)


def centred(problem: Problem, term: Smooth, piece: Piece) -> Piece:
    mean = problem.sample.weights @ piece.design(problem.x(term)) / len(problem)
    return Piece(lambda x: piece.design(x) - mean, piece.gain)


class Backfit(LectureMethod):
    """The fixed point of centred one-dimensional fits to partial residuals, by one solve."""

    def pieces(self, problem: Problem, h: Array, per_h: float | None) -> dict[str, Piece]:
        terms, mean = problem.terms.smooth, problem.sample.weights / len(problem)
        per_h = per_h or (None if len(terms) * len(problem) <= 2000 else NODES_PER_H)
        fits = [(t, h_j, curve_fit(problem, t, h_j)) for t, h_j in zip(terms, h, strict=True)]
        pieces = [(t, tabulate(problem, t, h_j, fit.weights, per_h)) for t, h_j, fit in fits]
        curves = [centred(problem, term, piece) for term, piece in pieces]
        gains = np.vstack([curve.gain for curve in curves])
        designs = np.hstack([c.design(problem.x(t)) for c, t in zip(curves, terms, strict=True)])
        owner = np.repeat(np.arange(len(terms)), [len(curve.gain) for curve in curves])
        system = np.eye(len(owner)) + (owner[:, None] != owner) * (gains @ designs)
        solved = np.linalg.solve(system, gains - np.outer(gains.sum(axis=1), mean))
        return {INTERCEPT: mean_piece(mean)} | {
            term.label: Piece(curve.design, solved[owner == j])
            for j, (term, curve) in enumerate(zip(terms, curves, strict=True))
        }


@dataclass(frozen=True)
class MarginalIntegration(LectureMethod):
    """A full local linear pilot, averaged over the rows' other covariates.

    With `nuisance_degree=0` the pilot is constant in those other covariates.
    """

    nuisance_degree: int = 1
    search_rows = 500
    widening = 1.3

    def pieces(self, problem: Problem, h: Array, per_h: float | None) -> dict[str, Piece]:
        terms = problem.terms.smooth
        sample = Sample.of(np.hstack([problem.x(term) for term in terms]), problem.sample.weights)
        (x,), tolerated = sample.points.terms.values(), WILD if terms[0].h else STEADY
        norm = Seminorm(sample, h, kernel_name(terms[0]), tolerated=tolerated)
        most = 60 if per_h else max(4_000_000 // len(x), 100)
        rows = evenly(canonical_order(sample.points, x[:, 0]), most)
        others, shares = x[rows], sample.weights[rows] / sample.weights[rows].sum()

        def average(pilot: Local, at: Array) -> Array:
            parts = stacked(lambda k: shares[None, k] @ pilot.weights(at[k]), len(at), pilot.work)
            return np.asarray(parts.sum(axis=0))

        def partial_mean(pilot: Local, j: int, t: Array) -> Array:
            held = np.arange(len(terms)) == j
            means = [average(pilot, np.where(held, value, others)) for value in t[:, 0]]
            return np.reshape(means, (len(t), len(x))) - mean

        spaces = [Full(sloped=None if self.nuisance_degree else [j]) for j in range(len(terms))]
        pilots = [local_fit(space, norm) for space in spaces]
        mean = np.mean([average(pilot, others) for pilot in pilots], axis=0)
        pieces = {INTERCEPT: mean_piece(mean)}
        for j, term in enumerate(terms):
            weights = _Remembered(partial(partial_mean, pilots[j], j), len(x))
            pieces[term.label] = tabulate(problem, term, h[j], weights, per_h)
        return pieces


@dataclass(frozen=True)
class HengartnerSperlich(LectureMethod):
    """A kernel pilot weighted by 1/p̂(X_i), integrated against the marginal kernel densities.

    `dirac` holds the other covariates at one point instead: their medians, or a mapping from name
    to value. Weights are normalised to sum to 1, so that a constant is reproduced at the edges too.
    """

    dirac: bool | Mapping[str, float] = False
    search_rows = 1000

    def pieces(self, problem: Problem, h: Array, per_h: float | None) -> dict[str, Piece]:
        terms, w = problem.terms.smooth, problem.sample.weights
        x, kernel = np.hstack([problem.x(term) for term in terms]), kernel_of(terms[0])
        density = stacked(lambda k: kernel.product(x[k], x, 1 / h) @ w, len(x), len(x))
        integrals = [self._integral(problem, t, h_j) for t, h_j in zip(terms, h, strict=True)]
        pieces = {INTERCEPT: mean_piece(w / len(w))}
        for j, term in enumerate(terms):
            shares = w * np.delete(integrals, j, axis=0).prod(axis=0) / density
            sample = Sample.of(problem.sample.points, shares + 1e-9 * shares.mean() + 1e-300)
            fit = local_fit(Full(0), replace(seminorm(problem, term, h[[j]]), sample=sample))
            curve = tabulate(problem, term, h[j], fit.weights, per_h)
            pieces[term.label] = centred(problem, term, curve)
        return pieces

    def _integral(self, problem: Problem, term: Smooth, h: float) -> Array:
        """∫ K((t - X_i) / h) q(t) dt for each row, up to a constant."""
        x, kernel, rate = problem.x(term), kernel_of(term), np.array(1 / h)
        if self.dirac:
            given = self.dirac if isinstance(self.dirac, Mapping) else {}
            point = np.array([[given.get(term.covariates[0], np.median(x))]], float)
            return kernel.product(point, x, rate)[0]
        nodes = curve_nodes(x[:, 0], kernel.reach(h), 8)
        weights = kernel.product(nodes[:, None], x, rate)
        mass = (weights @ problem.sample.weights) * np.minimum(np.gradient(nodes), kernel.reach(h))
        return np.asarray(mass @ weights / mass.sum())


class _Remembered:
    """Weights that cost a pass over all rows for each point: those of the data are kept."""

    def __init__(self, weights: Weights, rows: int) -> None:
        self.weights, self.rows = weights, rows
        self.known: dict[float, Array] = {}

    def __call__(self, t: Array) -> Array:
        new = np.array([value for value in np.unique(t) if value not in self.known])
        found = self.known | dict(zip(new, self.weights(new[:, None]), strict=True))
        if len(found) <= 4 * EXACT_ROWS:
            self.known = found
        return np.reshape([found[value] for value in t[:, 0]], (len(t), self.rows))
