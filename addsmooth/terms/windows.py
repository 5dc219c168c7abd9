"""Windows: places where the residuals stand out. Together they are the paper's η(x)."""

import math
from collections.abc import Hashable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from addsmooth import limits
from addsmooth.projection.bases.axis import Axis
from addsmooth.projection.bases.directions import Contrasts, Directions
from addsmooth.projection.bases.lattice import Lattice, Tiled
from addsmooth.projection.bases.lines import BlendedLines
from addsmooth.projection.bases.products import Window, taper
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Array, Matrix, Sample
from addsmooth.terms.curves import even_axis
from addsmooth.terms.parts import Part, Proposal
from addsmooth.terms.priors.prior import Fixed
from addsmooth.terms.priors.spectrum import window_prior
from addsmooth.terms.scans import Grid
from addsmooth.terms.term import Progress, Smooth

WIDTHS = (0.7, 0.5, 0.35, 0.25, 0.18, 0.12, 0.08, 0.05, 0.03, 0.02, 0.012)  # half-widths
FEWEST_BINS = 2.4  # in a half-width: a grid cannot see narrower windows
FEWEST_ROWS = (15, 1.5)  # expected in a window: on a curve, and on several covariates
FILLED = 0.7  # the share of its half-width that a taper's weight would fill
SCORE = (5.0, 4.0)  # the squared score that each must pass, plus twice the log of the places tried,
SURCHARGE = 6.0  # and this more where products could do its job
WORTH_A_TRIAL = 0.4  # the share of that which a rough look must find
PLACES = 8  # at each width: or else the second-best bump would get a width that suits it less
MOST_ABSORBED = 200.0  # a window of which the fit leaves less than one part in so many is no use
LATTICE_PULL = 0.3  # of given windows towards the global fit, in rows
SLOPE_SHARE = 0.5  # of that pull on their slopes


class Tapers(NamedTuple):
    """Windows along one covariate: their weights and squared weights in each bin, by row."""

    centres: Array
    widths: Array
    weights: Matrix
    squares: Matrix


_tapers: dict[Hashable, Tapers] = {}


def window_proposals(
    grid: Grid, which: int, sums: Array, progress: Progress, surcharged: bool
) -> list[Proposal]:
    """For one set of a grid, propose the best places at each width.

    If `surcharged`, a window costs more unless a product shows that its covariates interact.
    """
    factors = [grid.factors[j] for j in grid.sets[which]]
    graded = sum(not isinstance(factor, Contrasts) for factor in factors)
    fewest = FEWEST_ROWS[len(factors) > 1]
    widths = [w for w in WIDTHS if w * grid.bins >= FEWEST_BINS]
    widths = [w for w in widths if progress.rows * (FILLED * w) ** graded >= fewest]
    if not graded or not widths:
        return []
    # Along one covariate, all widths are scanned at once.
    scales = [tuple(widths)] if len(factors) == 1 else [(width,) for width in widths]
    tapers = [[_tapers_of(factor, grid.bins, scale) for factor in factors] for scale in scales]
    covariates = tuple(factor.covariate for factor in factors)
    alike = [p for p in progress.parts if (p.level, p.covariates) == (grid.level, covariates)]
    edf = sum(progress.edf[part.name] for part in alike if part.role != "window")
    looks = sum(math.prod(len(along.centres) / 2 for along in each) for each in tapers)
    looks *= max(progress.training.curves, len(grid.sets))
    needed = SCORE[len(factors) > 1] + 2 * math.log(looks)
    needed += SURCHARGE * (surcharged and (len(factors) == 1 or edf < 1.5))
    price, proposals = needed - 1 - math.log(needed), []  # that squared score, as a gain
    for each in tapers:
        totals = _tapered(sums[which, 0], [along.weights for along in each])
        mass = _tapered(sums[which, 1], [along.squares for along in each])
        # The fit already follows most of a window that is wide for its resolution.
        width = each[0].widths if len(each) == 1 else each[0].widths[0]
        absorbed = np.square(1 + 2 / graded * np.square(width * (1 + edf) ** (1 / graded)))
        variances = progress.noise * np.maximum(mass, progress.weight / progress.rows)
        scores = totals**2 * absorbed / variances
        scores *= absorbed < MOST_ABSORBED
        if scores.max() <= WORTH_A_TRIAL * needed:
            continue
        shape = [len(along.centres) for along in each]
        for one in np.unique(width):
            own, bar = scores * (width == one), WORTH_A_TRIAL * needed
            for _ in range(PLACES):
                if not (score := own[best := own.argmax()]) > bar:
                    break
                place = zip(each, np.unravel_index(best, shape), strict=True)
                centre = tuple(float(along.centres[k]) for along, k in place)
                part = _window_part(grid, factors, centre, float(one))
                proposals.append(Proposal(part, 1, price, score - 1 - math.log(score), local=True))
                own, bar = own * _apart(factors, each, centre, one), needed
    return proposals


def _apart(
    factors: Sequence[Directions], tapers: Sequence[Tapers], centre: tuple[float, ...], width: float
) -> Array:
    """Mark the places on a grid of windows that lie outside the window with this centre."""
    each = zip(factors, tapers, centre, strict=True)
    inside = [np.abs(factor.offsets(own.centres, c, width)) < 1 for factor, own, c in each]
    return ~reduce(np.logical_and.outer, inside).ravel()


def lattice_part(term: Smooth, sample: Sample) -> list[Part]:
    """A given `window`: a lattice of them, each with a line or a curve in every covariate."""
    x, local = sample.points.terms[term.label], term.local_h or (np.inf,) * len(term.covariates)
    widths = {j: width for j, width in enumerate(term.window or ()) if width < np.inf}
    if not widths:
        return []
    lattice = Lattice({j: even_axis(x[:, j], width, 1, term) for j, width in widths.items()})
    straight = {j: Axis.ranked(x[:, j]) for j, h in enumerate(local) if h == np.inf}
    axes = {j: even_axis(x[:, j], h, 2, term) for j, h in enumerate(local) if h < np.inf}
    curved = {j: BlendedLines.on(*axis) for j, axis in axes.items()}
    tiled = Tiled(term.label, lattice, straight, curved)
    limits.OVERLAP.check(tiled.overlap, term.label)
    limits.WINDOWS.check(tiled.count, term.label)
    limits.WINDOW_SYSTEMS.check(tiled.count * tiled.order**2, term.label)
    grams = Moments.of(Blocks((), tiled), Sample(sample.points, sample.weights)).own
    penalty = tiled.disagreement(grams) + LATTICE_PULL * tiled.ridge(SLOPE_SHARE)
    return [Part((term.label, "lattice"), tiled, "lattice", tuple(widths), prior=Fixed(penalty))]


def _window_part(
    grid: Grid, factors: Sequence[Directions], centre: tuple[float, ...], width: float
) -> Part:
    label, covariates = factors[0].term, tuple(factor.covariate for factor in factors)
    degrees = np.r_[0, np.tile([1, 2, 3], len(factors))]
    graded = np.r_[True, np.repeat([not isinstance(factor, Contrasts) for factor in factors], 3)]
    basis = Window(label, tuple(factors), centre, width, np.flatnonzero(graded), grid.by)
    name = label, covariates, grid.level, centre, width
    prior = window_prior(name, degrees[graded])
    return Part(name, basis, "window", covariates, grid.level, prior, first=basis.size)


def _tapers_of(factor: Directions, bins: int, widths: tuple[float, ...]) -> Tapers:
    if (key := (factor.geometry, bins, widths)) not in _tapers:
        centres = [factor.centres(width) for width in widths]
        middles = (np.arange(bins) + 0.5) / bins
        pairs = zip(centres, widths, strict=True)
        offsets = [factor.offsets(middles, own[:, None], width) for own, width in pairs]
        weights, form = taper(np.vstack(offsets)), sparse.csr_array if len(widths) > 1 else np.array
        each = np.repeat(widths, [len(own) for own in centres])
        _tapers[key] = Tapers(np.concatenate(centres), each, form(weights), form(weights**2))
    return _tapers[key]


def _tapered(cells: Array, tapers: Sequence[Matrix]) -> Array:
    """The cells' sum under every product of tapers."""
    for matrix in tapers:  # each step turns the leading axis of bins into a last one of windows
        cells = (matrix @ cells.reshape(matrix.shape[1], -1)).T
    return cells.ravel()
