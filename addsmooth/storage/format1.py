"""The upgrade from format 1, which stored a tuning and left the bases to be made again.

Its constants are spelled out here, and nowhere else.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from addsmooth.errors import check_choice
from addsmooth.fitting.dispatch import Options, estimator_for
from addsmooth.fitting.fit import Centred, Fit
from addsmooth.inference.robust import CovarianceChoice
from addsmooth.likelihoods.choice import FAMILIES
from addsmooth.likelihoods.gaussian import Gaussian
from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.likelihoods.quantile import Quantile
from addsmooth.pipeline import base_problem
from addsmooth.projection import Blocks, Columns, Component, Moments, Tiled
from addsmooth.projection.bases.axis import Axis
from addsmooth.projection.bases.basis import By, Constant
from addsmooth.projection.bases.lattice import Lattice
from addsmooth.projection.bases.lines import BlendedLines
from addsmooth.projection.columns import backfitting
from addsmooth.projection.points import Array
from addsmooth.published.curves import Block, blocks_at, columns_of
from addsmooth.published.joined import alone, rest
from addsmooth.published.oracle_step import OracleStep
from addsmooth.published.problem import Problem, Tuning
from addsmooth.published.quantiles import local_step
from addsmooth.search.selection import Selection
from addsmooth.storage.codec import Reader, link_named
from addsmooth.storage.gates import GatedLattices, GatedReading, PairProduct
from addsmooth.storage.record import Functions, Record, fit_record, observations_of
from addsmooth.terms.curves import Curve, curves_of, even_axis
from addsmooth.terms.term import Smooth

RANK_SHARE, GRACE = 0.7, 0.1
WINDOW_CELLS = (0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 26, 32, 40, 50, 64)
LOCAL_CELLS = (0, 0, 2, 3, 5, 8, 12, 18)  # absent, a line, and curves
GATE_CELLS = {1: 8, 2: 6, 3: 4, 4: 3}
SHRINK, SHRINK_STEP, SLOPE_SHARE = 0.3, 4.0, 0.5
STIFFEST = 1e4  # a column with a larger penalty was left out
FOREIGN = 1e30  # the penalty that keeps one lattice's windows off another's columns


def upgraded(header: Mapping[str, Any], read: Reader, functions: Functions) -> Record:
    """Return the record that gives the same fit."""
    arrays, family, options = read.arrays, _family(header), Options(**header["options"])
    request = {key: header[key] for key in ("formula", "dot", "constants", "numpy", "term_options")}
    request |= {"as_in_r": False, "own_functions": ["factor", "offset"], "sides": {}}
    request["weighted"] = bool(np.any(arrays["weights"] != 1))
    request["arguments"] = header["named"] | {"variance": "constant", "serial": False}
    columns = {name: read.column(_renamed(entry)) for name, entry in header["columns"].items()}
    index = {"levels": [read.column(_renamed(e)) for e in header["index"]]}
    index["names"] = header["index_names"]
    state: Record = {**request, "columns": columns, "index": index}
    state |= {"weights": arrays["weights"], "offset": arrays["offset"], "dropped": 0}
    state |= {"options": options, "family": family, "covariance": None, "learned": []}
    state["choice"] = CovarianceChoice(header["cov_type"], arrays.get("groups"))
    rows = observations_of(state, functions, False)
    z, weights = arrays.get("working", (rows.response.y - rows.response.offset, None))
    centred = Centred.of(base_problem(rows, options), z, weights, family.scale)
    problem = centred.problem
    tuning = _tuning(problem, options, header["tuning"])
    fit = Fit.of(estimator_for(problem.terms, options, mixed="penalty" in tuning), centred, tuning)
    if isinstance(family, Quantile) and isinstance(fit.estimator, OracleStep):
        y = rows.response.y - rows.response.offset - fit.shift
        fit = replace(fit, coefficients=local_step(fit.estimator, problem, tuning, y, family))
    fit = replace(fit, status=header["status"], family=family)
    return state | {"traces": fit.smoother.traces, "moments": None} | fit_record(fit, rows=True)


def _renamed(entry: Mapping[str, Any]) -> dict[str, Any]:
    if "values" in entry:
        return {"labels": entry["values"]}
    return {**entry, "levels": _renamed(entry["levels"])} if "levels" in entry else dict(entry)


def _family(header: Mapping[str, Any]) -> Likelihood:
    if header["quantile"] is not None:
        return Quantile(estimated=True, tau=header["quantile"])
    if not (saved := header["family"]):
        return Gaussian()
    check_choice("family", saved["name"].lower(), FAMILIES)
    link = None if saved["link"] == "Identity" else saved["link"]
    link = link_named(link, saved["power"]) if isinstance(link, str) else link
    return FAMILIES[saved["name"].lower()][0](link)


def _tuning(problem: Problem, options: Options, old: Tuning) -> Tuning:
    if "pilot" in old:
        return old | {"pilot": _tuning(problem, options, old["pilot"])}
    if "curves" in old and options.classic and not problem.parametric:
        entries = _entries(old["curves"])
        return {"h": [entries[curve.key]["width"]["h"] for curve in curves_of(problem.terms)]}
    if "curves" in old and old.get("penalty", np.inf) == np.inf:
        return _default(problem, old)
    if "others" not in old:
        return old
    others = rest(problem)
    widths = list(_bandwidths(others, old["others"]).values())
    columns = _columns(others, old["others"]) if problem.others else None
    joined = {"others": columns, "others_h": widths}
    if "curves" not in old:
        return old | joined | {"degree": 0}  # that of a single index, the only tuning with one
    return _default(alone(problem), old) | joined | {"h": old["h"], "penalty": old["penalty"]}


def _default(problem: Problem, old: Tuning) -> Tuning:
    columns = _columns(problem, old["curves"])
    widths = _bandwidths(problem, old["curves"])
    rows = {t: {c.key: {"h": widths[c]} for c in curves_of([t])} for t in problem.terms.smooth}
    readings = {term.label: GatedReading(own) for term, own in rows.items()}
    for term in problem.terms.multivariate:
        lattices = None
        if old["windows"]:
            lattices, penalty = _lattices(problem, term, old["windows"])
            columns = Columns(Blocks(columns.blocks.bases, lattices), columns.penalty, penalty)
        h = [widths[curve] for curve in curves_of([term])]
        readings[term.label] = _reading(problem, term, old, h, lattices)
    excess = (old.get("inflation", 1.0) - 1) * np.nan_to_num(columns.penalty, posinf=0)
    return {"selection": Selection(columns, prior_excess=excess), "readings": readings}


def _columns(problem: Problem, saved: list[Tuning]) -> Columns:
    """Linear terms, products and curves. A curve's penalty was (stiffness · roughness)^power."""
    blocks: list[Block] = []
    if problem.terms.smooth and not problem.terms.has_intercept:
        blocks.append((Constant(curves_of(problem.terms)[0].term.label), 0.0))
    for entry in (entry for entry in saved if "pair" in entry and problem.terms.multivariate):
        axes = {j: _axis(problem, problem.term, j) for j in entry["pair"]}
        product = PairProduct(problem.term.label, axes, 12 / np.sqrt(len(problem)))
        blocks.append((product, entry["stiffness"] ** entry["power"]))
    selected = []
    for curve in curves_of(problem.terms):
        entry = _entries(saved)[curve.key]
        own = _curve(problem, curve, **entry["width"])
        stiffness, power = entry["stiffness"], entry["power"]
        blocks += [(basis, (stiffness * np.asarray(rough)) ** power) for basis, rough in own]
        selected += [len(blocks) - 1] * (entry["width"]["h"] is None)
    columns = columns_of(problem, blocks)
    spans = columns.blocks.spans[len(columns.blocks.spans) - len(blocks) :]
    for k in selected:  # each kept its smoothest columns in any case
        rank = np.sum(columns.penalty[spans[k - 1]] < np.inf) + np.arange(blocks[k][0].size)
        stiff = (columns.penalty[spans[k]] >= STIFFEST) & (rank >= np.log(STIFFEST))
        columns = columns.without(spans[k].start + np.flatnonzero(stiff))
    return columns


def _curve(
    problem: Problem, curve: Curve, cells: int, h: float | None, nodes_per_h: float
) -> list[Block]:
    if h is not None and (h == np.inf or nodes_per_h):
        return blocks_at(problem, curve, h, nodes_per_h)
    sample, term = problem.unweighted.sample, curve.term
    axis, count = _axis(problem, term, curve.covariate), cells
    if h is not None:
        axis, count = even_axis(curve.x(sample), h, 2, term)
    by = By(curve.level) if term.by else None
    lines = Component(term.label, curve.covariate, BlendedLines.on(axis, count), by)
    whole, roughness = backfitting(lines, sample, cells + 2 if cells else None)
    assert isinstance(whole, Component) and whole.directions is not None
    bends, tails = roughness > 0, _tails(curve.x(sample)) if h is None else {}
    straight = replace(whole, directions=whole.directions[:, ~bends])
    curved = replace(whole, directions=whole.directions[:, bends], **tails)
    return [(straight, 0.0), (curved, roughness[bends])]


def _axis(problem: Problem, term: Smooth, covariate: int) -> Axis:
    return Axis.ranked(problem.x(term)[:, covariate], RANK_SHARE)


def _tails(x: Array) -> dict[str, Any]:
    """Return a curve's fences, beyond which it followed its tangents as far as a tail was thick."""
    least, most, span = x.min(), x.max(), np.ptp(x)
    below = np.searchsorted(np.sort(x), [least + 0.2001 * span, most - 0.2001 * span]) / len(x)
    trust = np.clip(20 * np.array([below[0], 1 - below[1]]) - 1, 0, 1)
    return {"fences": (least - GRACE * span, most + GRACE * span), "trust": tuple(trust)}


def _tiling(problem: Problem, term: Smooth, windows: list[int], local: list[int]) -> Tiled:
    x, straight, curved = problem.x(term), {}, {}
    axes = {j: (_axis(problem, term, j), WINDOW_CELLS[k]) for j, k in enumerate(windows) if k}
    if term.window:
        axes = {j: even_axis(x[:, j], term.window[j], 1, term) for j in axes}
    for j in (j for j, step in enumerate(local) if step or windows[j]):
        if term.local_h and term.local_h[j] < np.inf:
            curved[j] = BlendedLines.on(*even_axis(x[:, j], term.local_h[j], 2, term))
        elif term.local_h or local[j] == 1:
            straight[j] = _axis(problem, term, j)
        elif local[j]:
            curved[j] = BlendedLines.on(_axis(problem, term, j), LOCAL_CELLS[local[j]])
    return Tiled(term.label, Lattice(axes), straight, curved)


def _lattices(problem: Problem, term: Smooth, saved: Tuning) -> tuple[GatedLattices, Array]:
    """Return the lattices, and each window's penalty."""
    tilings = tuple(_tiling(problem, term, *layout[:2]) for layout in saved["layouts"])
    gate, (pooled, bins) = saved["gate"] or {"covariates": [], "shares": []}, saved["pool"]
    gated = gate["covariates"]
    regions = {j: (_axis(problem, term, j), GATE_CELLS[len(gated)]) for j in gated}
    axes = {j: _axis(problem, term, j) for j in pooled}
    gating = Lattice(regions) if regions else None, np.array(gate["shares"])
    lattices = GatedLattices(term.label, tilings, *gating, axes, bins)
    x, w = problem.x(term), problem.sample.weights
    if bins:
        cells, size = lattices.cells(x), bins ** len(pooled)
        sums = np.column_stack([np.bincount(cells, w * column, size) for column in (x - x[0]).T])
        mass = np.maximum(np.bincount(cells, w, size), 1e-300)
        lattices = replace(lattices, centroids=x[0] + sums / mass[:, None])
    grams, penalties, group, column = Moments.of(Blocks((), lattices), problem.sample).own, [], 0, 0
    for tiling, (*_, shrink) in zip(tilings, saved["layouts"], strict=True):
        rows = slice(group, group := group + tiling.count)
        own = slice(column, column := column + tiling.order)
        gram = grams[rows, own, own]
        pull = SHRINK * SHRINK_STEP**shrink * max(gram[:, 0, 0].sum() / w.sum(), 1e-3)
        penalties.append(np.tile(FOREIGN * np.eye(lattices.order), (tiling.count, 1, 1)))
        penalties[-1][:, own, own] = tiling.disagreement(gram) + pull * tiling.ridge(SLOPE_SHARE)
    return lattices, np.concatenate(penalties)


def _reading(
    problem: Problem, term: Smooth, old: Tuning, h: list[float], lattices: GatedLattices | None
) -> GatedReading:
    """A product counted as a window of half its covariates' ranges."""
    ranges, layouts = np.ptp(problem.x(term), axis=0), old["windows"]["layouts"] if lattices else []
    windows, local = np.full((1 + len(layouts), len(h)), np.inf), list(h)
    for row, (steps, inner, _) in zip(windows[1:], layouts, strict=True):
        for j, step in enumerate(steps):
            axis = _axis(problem, term, j)
            row[j] = term.window[j] if term.window else axis.half_width(WINDOW_CELLS[step])
            if steps is layouts[0][0] and (step or inner[j]):
                selected = axis.half_width(LOCAL_CELLS[inner[j]])
                local[j] = term.local_h[j] if term.local_h else selected
    paired = [j for entry in old["curves"] for j in entry.get("pair", ())]
    windows[:, paired] = np.minimum(windows[:, paired], ranges[paired] / 2)
    chosen = {}
    for j, name in enumerate(term.covariates):
        own = {"window": windows[bool(layouts) * 1, j], "local_h": local[j], "additive_h": h[j]}
        if "penalty" in old:
            own |= {"h": old["h"][j] if old["h"] else np.nan, "penalty": old["penalty"]}
        chosen[term.label, name] = own
    return GatedReading(chosen, lattices, np.log(np.minimum(windows / ranges, 1)).mean(axis=1))


def _bandwidths(problem: Problem, saved: list[Tuning]) -> dict[Curve, float]:
    found = {}
    for curve in curves_of(problem.terms):
        entry = _entries(saved)[curve.key]
        cells = entry["width"]["cells"] / entry["stiffness"] ** 0.25
        axis = _axis(problem, curve.term, curve.covariate)
        found[curve] = entry["width"]["h"] or axis.half_width(cells if cells > 0.3 else 0)
    return found


def _entries(saved: list[Tuning]) -> dict[tuple[str, str], Tuning]:
    return {(entry["term"], entry["curve"]): entry for entry in saved if "curve" in entry}
