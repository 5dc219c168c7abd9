"""The default mode of s() and ladd(): global curves and blended windows in one seminorm."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addsmooth.estimators.additive import AdditivePart
from addsmooth.estimators.curves import Curve, Width, curves_of
from addsmooth.estimators.fit import partial_residuals, term_values
from addsmooth.estimators.layouts import Layout, Tiler
from addsmooth.estimators.problem import UNDERSMOOTH, Chosen, Estimator, Problem, Tuning
from addsmooth.estimators.regions import gate_of
from addsmooth.estimators.tables import pool_of
from addsmooth.estimators.textbook import LocalPolynomial
from addsmooth.estimators.window_search import search_windows
from addsmooth.projection import Blended, Smoother, Tiled, profile, project
from addsmooth.projection.lines import FINE_GRID
from addsmooth.projection.points import Array, Points, Sample
from addsmooth.terms import Term

DF_COST = 1.2  # selecting among many fits costs more than their edf shows


class BlendedAdditive(Estimator):
    """Smooth backfitting, and for a multivariate term, windows where it is not additive."""

    def tune(self, problem: Problem) -> Tuning:
        problem = problem.judged(df_cost=DF_COST)
        part, windows = AdditivePart.select(problem, _constant_curves(problem)), None
        if problem.multivariate:
            part, windows = search_windows(part, problem.term)
        return {"curves": part.saved, "windows": windows}

    def build(self, problem: Problem, tuning: Tuning) -> Smoother:
        part = AdditivePart.restore(problem, tuning["curves"])
        space, norm = Tiled([]), Blended(problem.sample)
        if windows := tuning["windows"]:
            tiler, (covariates, bins) = Tiler(problem, problem.term), windows["pool"]
            pool = pool_of(problem, problem.term, covariates, bins) if bins else None
            space = Tiled([tiler(layout) for layout in _layouts(tuning)])
            norm = Blended(
                problem.sample, problem.term.label, gate_of(tiler, windows["gate"]), pool
            )
        return profile(project(space, norm), part.trimmed, part.penalty)

    def chosen(self, problem: Problem, tuning: Tuning) -> Chosen:
        found: Chosen = {}
        for curve, h in AdditivePart.restore(problem, tuning["curves"]).bandwidths().items():
            unwindowed = {"window": np.inf, "local_h": h, "additive_h": h}
            found[curve.key] = unwindowed if curve.term.multivariate else {"h": h}
        if term := problem.multivariate:
            tiler, additive = Tiler(problem, term), Layout.additive(len(term.covariates))
            best = next(iter(_layouts(tuning)), additive)
            for j, window in enumerate(_windows(tiler, tuning, best)):
                found[term.label, term.covariates[j]]["window"] = window
            for j in best.active:
                found[term.label, term.covariates[j]]["local_h"] = tiler.half_widths(best, j)[1]
        return found

    def additivity(self, problem: Problem, tuning: Tuning, x: Array) -> tuple[Array, Array]:
        """η is the geometric mean of the window's half-widths, over covariates and mixed sizes."""
        tiler, ranges = Tiler(problem, problem.term), np.ptp(problem.x(problem.term), axis=0)
        layouts = [Layout.additive(len(ranges)), *_layouts(tuning)]
        windows = [_windows(tiler, tuning, layout) for layout in layouts]
        log_eta = np.log(np.minimum(windows / ranges, 1)).mean(axis=1)
        gate = gate_of(tiler, tuning["windows"] and tuning["windows"]["gate"])
        shares = gate(x) if gate else np.ones((len(x), len(log_eta) - 1))
        return 2 * np.exp(log_eta[0] + shares @ (log_eta[1:] - log_eta[0])), np.ones(len(x))

    def undersmoothed(self, tuning: Tuning) -> Tuning:
        def finer(curve: Tuning) -> Tuning:
            if h := curve["width"]["h"]:
                return curve | {"width": curve["width"] | {"h": UNDERSMOOTH * h}}
            return curve | {"stiffness": UNDERSMOOTH**4 * curve["stiffness"]}

        return tuning | {"curves": [finer(curve) for curve in tuning["curves"]]}


def pilot_fit(problem: Problem) -> tuple[Tuning, dict[str, Array]]:
    """The default fit with no options, and its terms at the data: a start for other estimators."""
    terms = [
        Term(t.label, "ladd", t.covariates) if t.multivariate else replace(t, h=None, degree=1)
        for t in problem.terms
    ]
    plain = problem.with_terms(terms)
    tuning = BlendedAdditive().tune(plain)
    return tuning, term_values(BlendedAdditive().build(plain, tuning), problem.y)


def curve_bandwidth(problem: Problem, curve: Curve, values: dict[str, Array]) -> float:
    """The textbook bandwidth for one curve, from a 1-D fit to its partial residuals."""
    if curve.given:
        return curve.given
    term, label = curve.term, curve.term.label
    residuals = partial_residuals(problem.y, values, label)
    by = curve.multiplier(problem.x(term))
    rows = np.flatnonzero(by)
    x = curve.x(problem)[rows, None]
    if len(rows) < 5 or np.ptp(x) == 0:
        return np.inf
    sample = Sample.of(Points({label: x}), (problem.sample.weights * by**2)[rows])
    alone = Term(label, "ll", term.covariates, kernel=term.kernel)
    single = Problem((alone,), sample, residuals[rows] / by[rows], problem.criterion, problem.tick)
    return float(LocalPolynomial(term.degree).tune(single)["h"][0])


def textbook_widths(problem: Problem, curves: list[Curve]) -> dict[Curve, Width]:
    values = pilot_fit(problem)[1] if any(curve.given is None for curve in curves) else {}
    return {c: Width(h=curve_bandwidth(problem, c, values), nodes_per_h=FINE_GRID) for c in curves}


def _constant_curves(problem: Problem) -> dict[Curve, Width]:
    """Blending doubles the bias of local constants, so they are always textbook curves."""
    return textbook_widths(problem, [c for c in curves_of(problem.terms) if c.term.degree == 0])


def _windows(tiler: Tiler, tuning: Tuning, layout: Layout) -> Array:
    """Half-widths in data units. A product counts as a window of half its covariates' ranges."""
    ranges = np.ptp(tiler.problem.x(tiler.term), axis=0)
    widths = np.full(len(ranges), np.inf)
    for j in layout.windowed:
        widths[j] = tiler.half_widths(layout, j)[0]
    for j in (j for entry in tuning["curves"] for j in entry.get("pair", ())):
        widths[j] = min(widths[j], ranges[j] / 2)
    return widths


def _layouts(tuning: Tuning) -> list[Layout]:
    saved = tuning["windows"]["layouts"] if tuning["windows"] else []
    return [Layout(tuple(windows), tuple(local), shrink) for windows, local, shrink in saved]
