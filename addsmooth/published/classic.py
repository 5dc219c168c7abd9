"""s() and ladd() as published: node values, boxes, and Steps 1-2 with (3.1) and (3.2)."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from addsmooth import limits
from addsmooth.projection import Additive, Smoother, project
from addsmooth.projection.bases.lines import FINE_GRID
from addsmooth.projection.points import Array, stacked
from addsmooth.published.bandwidths import strongest_first
from addsmooth.published.curves import bandwidth_rows, blocks_at, columns_of, curve_bandwidths
from addsmooth.published.full import SEARCH_ROWS, search_bandwidths, seminorm
from addsmooth.published.problem import (
    UNDERSMOOTH,
    Chosen,
    Estimator,
    Problem,
    Tuning,
    by_covariate,
)
from addsmooth.runtime import tick
from addsmooth.terms.curves import curves_of, kernel_of

# Candidate half-widths, on covariates scaled to [-1, 1].
WINDOWS = (0.3, 0.5, 0.8, 1.3)
BANDWIDTHS = (0.12, 0.2, 0.33, 0.55, 0.9, 2.0)
REGION_ROWS = 50


class SmoothBackfit(Estimator):
    """The additive space under (4.1) (Mammen, Linton and Nielsen 1999)."""

    search_rows = SEARCH_ROWS
    widening = 1.0  # the start of the search, relative to one-dimensional bandwidths

    def tune(self, problem: Problem) -> Tuning:
        """Start from 1-D bandwidths, and adjust them under the whole fit's score."""
        curves = curves_of(problem.terms)
        start = np.array(curve_bandwidths(problem, curves))
        free = np.array([curve.given is None for curve in curves]) & (start < np.inf)
        if not free.any():
            return {"h": start.tolist()}
        start = np.where(free, self.widening * start, start)

        def score(rows: Problem, h: Array) -> float:
            return rows.score(self.build(rows, {"h": h}, nodes_per_h=3))

        def rescaled(n: int) -> Array:
            return np.where(free, start * (len(problem) / n) ** (1 / 5), start)

        order = strongest_first(problem, curves)
        moved = order[free[order]], self.search_rows, free.sum() < 4
        return {"h": search_bandwidths(problem, score, rescaled, 8 * start, 1, *moved).tolist()}

    def build(self, problem: Problem, tuning: Tuning, nodes_per_h: float = FINE_GRID) -> Smoother:
        each = zip(curves_of(problem.terms), tuning["h"], strict=True)
        blocks = [block for curve, h in each for block in blocks_at(problem, curve, h, nodes_per_h)]
        return project(columns_of(problem, blocks), problem.sample)

    def chosen(self, problem: Problem, tuning: Tuning) -> Chosen:
        return bandwidth_rows(problem, tuning["h"])

    def undersmoothed(self, tuning: Tuning) -> Tuning:
        return {"h": [UNDERSMOOTH * h for h in tuning["h"]]}


class LocalAdditive(Estimator):
    """The additive space under (4.2), in a box around each point (Park and Seifert 2010)."""

    def tune(self, problem: Problem) -> Tuning:
        """Step 1: in each region, the window and bandwidth that minimise (3.1)."""
        term, (centre, half) = problem.term, _scale(problem)
        if term.window and term.local_h:
            limits.BOX_BANDWIDTHS.check(_across(problem), term.label)
            return {"regions": []}
        rows = problem.thinned(SEARCH_ROWS)
        u = (rows.x(term) - centre) / half
        boxes = _split(u, np.full((2, u.shape[1]), np.inf) * [[-1], [1]])
        members = [_inside(u, box) for box in boxes]
        candidates, scores = self._candidates(rows, u), []
        for window, h in candidates:
            tick()
            region = {"box": None, "window": window, "h": h}
            fitted, leverage = self._project(rows, [region]).assess(rows.y)
            parts = (rows.y - fitted, leverage, rows.sample.weights)
            scores.append([rows.criterion.from_rows(*(v[m] for v in parts)) for m in members])
        shrink = (len(rows) / len(problem)) ** (1 / 5)
        best = [candidates[k] for k in np.argmin(scores, axis=0)]
        each = zip(np.array(boxes).tolist(), best, strict=True)
        return {"regions": [{"box": b, "window": w, "h": h * shrink} for b, (w, h) in each]}

    def build(self, problem: Problem, tuning: Tuning) -> Smoother:
        """A pilot needs the boxes' own slopes, even where one box holds all the rows."""
        boxed = problem.term.kind != "ladd" and problem.term.penalty != np.inf
        return self._project(problem, tuning["regions"], boxed)

    def _project(self, problem: Problem, regions: list[Tuning], boxed: bool = False) -> Smoother:
        x = problem.x(problem.term)
        window, h = (partial(self._widths, problem, regions, key) for key in ("window", "h"))
        norm = seminorm(problem, problem.term, h(x[:1])[0])
        if len(regions) < 2 and not boxed and np.all(window(x[:1]) >= np.ptp(x, axis=0)):
            return project(Additive(), norm)
        return project(Additive(), replace(norm, bandwidth=h).within(window))

    def chosen(self, problem: Problem, tuning: Tuning) -> Chosen:
        x = problem.thinned(SEARCH_ROWS).x(problem.term)
        window, h = (self._widths(problem, tuning["regions"], key, x) for key in ("window", "h"))
        return by_covariate(problem.term, window=np.median(window, 0), local_h=np.median(h, 0))

    def additivity(
        self, problem: Problem, tuning: Tuning, label: str, x: Array
    ) -> tuple[Array, Array]:
        scaled = self._widths(problem, tuning["regions"], "window", x) / _scale(problem)[1]
        return np.exp(np.log(np.minimum(scaled, 2)).mean(axis=1)), np.ones(len(x))

    def _candidates(self, problem: Problem, u: Array) -> list[tuple[float, float]]:
        """List the candidates from smooth to rough, without boxes that hold too few rows."""
        term, reach = problem.term, kernel_of(problem.term).reach(1.0)
        distances = np.abs(u[:: 1 + len(u) // 50, None] - u).max(axis=2)
        roomy = [w for w in WINDOWS if np.mean(distances <= w) * len(u) >= 6 * u.shape[1]]
        if term.window:
            widest = min(np.max(term.window / _scale(problem)[1]), 2)
            inside = [h for h in BANDWIDTHS[::-1] if 8 * h >= widest]
            return [(2.0, h / reach) for h in [*inside, widest / 2]]
        if term.local_h:
            return [(w, 1.0) for w in (2.0, *roomy[::-1])]
        local = [(w, h) for w in roomy[::-1] for h in BANDWIDTHS[::-1] if w / 4 <= h <= 1.6 * w]
        return [(w, h / reach) for w, h in [*((2.0, h) for h in BANDWIDTHS[::-1]), *local]]

    def _widths(self, problem: Problem, regions: list[Tuning], key: str, x: Array) -> Array:
        """Step 2: the regions' choices, averaged over nearby rows by (3.2), in data units."""
        term, (centre, half) = problem.term, _scale(problem)
        if given := (term.window if key == "window" else term.local_h):
            return np.broadcast_to(given, x.shape)
        if len(regions) == 1:
            return np.broadcast_to(regions[0][key] * half, x.shape)
        name = "steps", key, repr(regions)
        u, values, sd = problem.remember(name, lambda: _steps(problem, regions, key))

        def chunk(part: slice) -> Array:
            at = (x[part] - centre) / half / sd
            return np.asarray(special.softmax(at @ u.T - (u**2).sum(axis=1) / 2, axis=1) @ values)

        return stacked(chunk, len(x), len(u))[:, None] * half


def _steps(problem: Problem, regions: list[Tuning], key: str) -> tuple[Array, Array, Array]:
    """The rows in units of the kernel's sd (a third of a box), their regions' values, the sd."""
    centre, half = _scale(problem)
    u = (problem.thinned(SEARCH_ROWS).x(problem.term) - centre) / half
    boxes = np.array([region["box"] for region in regions])
    values = np.sum([_inside(u, np.array(own["box"])) * own[key] for own in regions], axis=0)
    sd = np.ptp(np.clip(boxes, -1, 1), axis=1).mean(axis=0) / 3
    return u / sd, values, sd


def _scale(problem: Problem) -> tuple[Array, Array]:
    """The centre and half-range that take each covariate, without far outliers, to [-1, 1]."""
    axes = [problem.axis(problem.term, j) for j in range(len(problem.term.covariates))]
    low, high = np.array([(axis.low, axis.high) for axis in axes]).T
    return (low + high) / 2, (high - low) / 2


def _across(problem: Problem) -> float:
    window, half = np.array(problem.term.window), _scale(problem)[1]
    widths = 2 * np.minimum(window, half) / np.array(problem.term.local_h)
    return float(widths.max()) if np.any(window < 2 * half) else 0.0


def _split(u: Array, box: Array) -> list[Array]:
    """Cut the widest side again and again, into boxes of at least REGION_ROWS rows."""
    rows = u[_inside(u, box)]
    pieces = len(rows) // REGION_ROWS
    for j in np.argsort(-rows.std(axis=0)) if pieces > 1 else ():
        ordered, at = np.sort(rows[:, j]), len(rows) * (pieces // 2) // pieces
        below = np.searchsorted(ordered, ordered[at - 1], side="right")
        if min(below, len(rows) - below) >= REGION_ROWS:
            left, right = box.copy(), box.copy()
            left[1, j] = right[0, j] = (ordered[below - 1] + ordered[below]) / 2
            return _split(u, left) + _split(u, right)
    return [box]


def _inside(u: Array, box: Array) -> Array:
    return np.asarray(np.all((u > box[0]) & (u <= box[1]), axis=1))
