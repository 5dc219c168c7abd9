"""The additive parts of lla() and s(.), all of them penalised: lines, levels and curves.

In a wide term, the lines start with one variance between them, and so do the factors. A covariate
must show evidence to get a variance of its own, or a curve. So useless columns cost almost nothing,
and there may be more columns than rows.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from addsmooth.projection.bases.basis import Constant
from addsmooth.projection.bases.directions import Bends, Contrasts, Directions, Dummies
from addsmooth.projection.bases.groups import Groups
from addsmooth.projection.bases.products import Product
from addsmooth.projection.points import Array
from addsmooth.terms.curves import Curve
from addsmooth.terms.parts import Part, Proposal
from addsmooth.terms.priors.groups import ManyLevels
from addsmooth.terms.priors.spectrum import Spectrum, own_level, pooled_level
from addsmooth.terms.scans import Grid
from addsmooth.terms.term import Progress, Smooth, Training

WIDE = 12  # a term with more covariates is wide
OWN_PRICE, CURVE_PRICE = 3.0, 1.0  # in -2 log-likelihood, where most covariates show evidence
TRIAL_SHARE = 0.3  # of a curve's price, which its exact trial must confirm
CURVE_START = 0.0, 1.0  # the level and the reach at which such a curve is tried
LOOKED_AT = 6  # directions of a curve, in the rough look at it
GROUPED_LEVELS = 300  # a factor with more is solved as the groups of re() are,
CROSSED_LEVELS = 3000  # but one with more than this beside a larger keeps only its commonest levels


def is_wide(term: Smooth) -> bool:
    return term.shrunk and len(term.covariates) > WIDE


def shrunk_parts(curve: Curve, directions: Directions, training: Training) -> list[Part]:
    """Return the parts that a covariate starts with."""
    term, sloped = curve.term, isinstance(directions, Bends)
    parts = curve.straight_parts(training.sample if term.by else training.typical, sloped)
    if sloped:
        line, level = parts.pop(), pooled_level(term.label, "line")
        parts.append(replace(line, prior=Spectrum.flat(level)))
    if isinstance(directions, Contrasts):
        parts.append(_levels(curve, directions, training))
    elif not (is_wide(term) and sloped) and _can_bend(curve, training):
        parts.append(curve.selected_part(directions, curve.by(training.sample)))
    return [part if is_wide(term) else _with_own_variance(part) for part in parts]


def shrunk_proposals(
    term: Smooth, grid: Grid, sums: Array, progress: Progress
) -> Iterator[Proposal]:
    """Propose a variance of their own for pooled parts, and curves for covariates without one."""
    parts = [part for part in progress.parts if part.level == grid.level]
    flat = [part for part in parts if part.role in ("line", "levels")]
    pooled = {part: progress.evidence(part) for part in flat if _is_pooled(part)}
    for part, _ in _evident(pooled, len(flat), OWN_PRICE):
        size = progress.sizes[part.name] * progress.weight / progress.noise
        yield Proposal(_with_own_variance(part, np.log(max(size, 10) / progress.rows)))
    lines = [part for part in flat if part.role == "line"]
    curved = {part.covariates for part in parts if part.role == "curve"}
    straight = {part.covariates[0]: part for part in lines if part.covariates not in curved}
    bends = {part: _bend(grid.factors[j], sums[j], progress.noise) for j, part in straight.items()}
    for line, price in _evident(bends, len(lines), CURVE_PRICE):
        curve, directions = (
            Curve(term, line.covariates[0], grid.level),
            grid.factors[line.covariates[0]],
        )
        if _can_bend(curve, progress.training):
            part = curve.selected_part(directions, grid.by, *CURVE_START)
            yield Proposal(part, part.basis.size, TRIAL_SHARE * price, bends[line])
    for j in straight if progress.turn == 0 else ():
        yield from Curve(term, j, grid.level).ranked(grid.factors[j], progress)


def _evident(gains: Mapping[Part, float], count: int, least: float) -> list[tuple[Part, float]]:
    """Return the parts whose gains pass their price, with that price. There are `count` in all.

    The price is the `least` plus twice the log odds against a part, going by how many of them
    pass. So it is high among useless columns, and low where most of them matter.
    """
    ranked = sorted(gains, key=lambda part: -gains[part])
    passed = count - len(ranked) + 1 + np.arange(len(ranked))
    prices = least + 2 * np.log(np.maximum((count + 1 - passed) / passed, 1))
    last = max((k for k, part in enumerate(ranked) if gains[part] > prices[k]), default=-1)
    return [(part, float(prices[last])) for part in ranked[: last + 1]]


def _bend(directions: Directions, sums: Array, noise: float) -> float:
    """Return about what a curve's first few directions would gain in -2 log-likelihood."""
    totals, weights, _ = sums
    shapes = np.column_stack([np.ones(len(totals)), directions.at_middles(len(totals), LOOKED_AT)])
    gram = (shapes.T * weights) @ shapes
    root = np.linalg.cholesky(gram + (1e-4 * gram[0, 0] + 1e-300) * np.eye(len(gram)))
    squares = np.linalg.solve(root, totals @ shapes)[2:] ** 2 / noise  # beyond the line
    counts = np.arange(1, len(squares) + 1)
    excess = np.maximum(np.cumsum(squares) / counts, 1)
    return float(np.max(counts * (excess - 1 - np.log(excess)), initial=0))


def _can_bend(curve: Curve, training: Training) -> bool:
    x = curve.x(training.sample)
    return bool(np.any((x > x.min()) & (x < x.max())))


def _is_pooled(part: Part) -> bool:
    return [own.name for own in part.prior.parameters] == [(part.basis.term, part.role)]


def _with_own_variance(part: Part, *start: float) -> Part:
    if not (_is_pooled(part) and isinstance(part.prior, Spectrum)):
        return part
    level = own_level(part.name, part.role, (part.basis.term, *part.covariates), *start)
    return replace(part, prior=replace(part.prior, level=level))


def _levels(curve: Curve, contrasts: Contrasts, training: Training) -> Part:
    """Give every level's effect the same prior variance."""
    term, j, by = curve.term, curve.covariate, curve.by(training.sample)
    meaning, sizes = ("levels", (j,), curve.level), [len(own or ()) for own in term.factors]
    if (
        sizes[j] > GROUPED_LEVELS
        and (sizes[j] <= CROSSED_LEVELS or j == np.argmax(sizes))
        and not by
    ):
        basis = Groups(term.label, sizes[j], (Constant(term.label),), covariate=j)
        level = own_level(curve.key, "levels", (term.label, j))
        return Part(curve.key, basis, *meaning, ManyLevels((Spectrum.flat(level),)))
    counts = np.sort(np.bincount(curve.x(training.sample).astype(int), minlength=sizes[j]))[::-1]
    dummies = Dummies(term.label, j, contrasts.ranks, np.maximum(counts, 1) / counts.sum())
    product = Product(term.label, (dummies,), np.arange(sizes[j])[:, None], by)
    prior = Spectrum(pooled_level(term.label, "levels"), product.frequencies)
    return Part(curve.key, product, *meaning, prior, GROUPED_LEVELS * (sizes[j] > GROUPED_LEVELS))
