"""Curves: the additive parts of a smooth term, and more nodes where the residuals ask for them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from addsmooth import limits
from addsmooth.projection.bases.axis import Axis
from addsmooth.projection.bases.basis import By, Constant, Linear
from addsmooth.projection.bases.components import Component
from addsmooth.projection.bases.directions import Bends, Contrasts, Directions, Waves
from addsmooth.projection.bases.lines import BlendedLines, GridLines, Lines
from addsmooth.projection.bases.products import Product
from addsmooth.projection.columns import backfitting
from addsmooth.projection.kernels import KERNELS, Kernel
from addsmooth.projection.points import Array, Sample
from addsmooth.terms.axes import default_axis
from addsmooth.terms.parts import Part, Proposal
from addsmooth.terms.priors.prior import Fixed
from addsmooth.terms.priors.spectrum import Spectrum, smooth_prior
from addsmooth.terms.term import Progress, Smooth, Term, Terms, Training

CELLS, MOST_CELLS = 9, 256  # times the eighth root of the rows, at the start; and at most
ALL_CELLS = 600  # of a formula's curves together, at the start
CROWDED = 0.35  # an eighth of the values may take so little of their share of the axis
RANKED_PRICE = 8.0  # what a second curve on ranks must gain in -2 log-likelihood
FIRST_COLUMNS = 12  # a curve that offers many columns starts with so many
USED_UP = 0.6  # the share of its directions that a curve may spend before it gets more nodes
FEW_CURVES = {1: 3.0, 2: 1.3, 3: 1.3}  # so few curves can afford so many times the cells
MOST_IN_ALL = 2000  # cells of a formula's curves together, once they have grown
RANKED_CELLS, RANKED_SHARE, RANKED_REACH = 24, 0.9, 1.3  # of a second curve on ranks
WAVE_SDS, WAVE_MARGIN = 5, 10  # by which an octave's power must exceed that of noise


@dataclass(frozen=True)
class Curve:
    """One smooth component: a covariate of a term, within one level of a factor `by`."""

    term: Smooth
    covariate: int
    level: int | None = None

    @property
    def given(self) -> float | None:
        """The bandwidth that the formula gives."""
        widths = self.term.local_h if self.term.multivariate else self.term.h
        return widths and widths[self.covariate]  # type: ignore[return-value]

    @property
    def key(self) -> tuple[str, str]:
        """Its row in the tuning table."""
        name = self.term.covariates[self.covariate]
        if self.level is not None and self.term.levels:
            name += f"[{self.term.levels[self.level]}]"
        return self.term.label, name

    def x(self, sample: Sample) -> Array:
        return sample.points.terms[self.term.label][:, self.covariate]

    def by(self, sample: Sample) -> By | None:
        """A numeric multiplier is scaled to unit size, so that priors do not depend on its unit."""
        if self.level is not None or not self.term.by:
            return None if self.level is None else By(self.level)
        values = sample.points.terms[self.term.label][:, -1]
        return By(unit=float(np.sqrt(np.mean(values**2))))

    def multiplier(self, sample: Sample) -> Array:
        by = self.by(sample)
        return by(sample.points.terms[self.term.label]) if by else np.ones(len(sample))

    def straight_parts(self, sample: Sample, sloped: bool = True) -> list[Part]:
        """Return what is never penalised: the line, and with a multiplier also a constant."""
        label, by, parts = self.term.label, self.by(sample), []
        if by and not self.covariate:
            parts.append(Part((label, self.level), Constant(label, by), "level", (), self.level))
        if sloped:
            x = self.x(sample)[:, None]
            line = replace(Linear.of(label, x, sample.weights, first=self.covariate), by=by)
            parts.append(Part((*self.key, "line"), line, "line", (self.covariate,), self.level))
        return parts

    def given_parts(self, sample: Sample, h: float, nodes_per_h: float = 0) -> list[Part]:
        """Smooth backfitting at a bandwidth: blended, or with `nodes_per_h` the textbook curve."""
        term, x = self.term, self.x(sample)
        if h == np.inf:
            return self.straight_parts(sample, sloped=term.degree > 0)
        if nodes_per_h:
            shape = kernel_of(term), term.degree, nodes_per_h
            lines: Lines = GridLines.over(x, h, *shape, term.bounds)
        else:
            lines = BlendedLines.on(*even_axis(x, h, 2, term))
        by = By(self.level) if term.by and nodes_per_h else self.by(sample)
        basis, penalty = backfitting(Component(term.label, self.covariate, lines, by), sample)
        return [Part(self.key, basis, "curve", (self.covariate,), self.level, Fixed(penalty))]

    def selected_part(self, directions: Directions, by: By | None, *start: float) -> Part:
        """The penalised directions, with a prior whose parameters REML chooses."""
        label, frequencies = self.term.label, directions.frequencies[:, None]
        basis: Component | Product
        if isinstance(directions, Bends):
            # Far outliers set the overall line, so then the other rows get a line of their own.
            skip = int(not directions.lines.axis.outliers)
            bends, frequencies = directions.directions[:, skip:], frequencies[skip:]
            fences = directions.lines.axis.fences
            basis, first = Component(label, self.covariate, directions.lines, by, bends, fences), 0
        else:
            basis = Product(label, (directions,), np.arange(directions.size)[:, None], by)
            first = FIRST_COLUMNS
        prior = smooth_prior(self.key, [(label, self.covariate)], frequencies, *start)
        most = (self.term.max_df or np.inf) - isinstance(directions, Bends)
        return Part(self.key, basis, "curve", (self.covariate,), self.level, prior, first, most)

    def ranked(self, directions: Directions, progress: Progress) -> list[Proposal]:
        """A second curve on an axis of ranks, for detail where rows crowd. REML weighs both."""
        x, label = self.x(progress.training.typical), self.term.label
        if not isinstance(directions, Bends) or np.ptp(x) == 0:
            return []
        values, counts = np.unique(x, return_counts=True)
        ordered = np.repeat(
            values, np.ceil(np.sqrt(counts)).astype(int)
        )  # ties count by their root
        crowded = np.diff(directions.position(np.quantile(ordered, np.linspace(0, 1, 9))))
        if len(values) < 5 or crowded[crowded > 0].min(initial=1) > CROWDED / 8:
            return []
        bends = Bends.on(label, self.covariate, Axis.ranked(ordered, RANKED_SHARE), RANKED_CELLS)
        name, by = (*self.key, "ranked"), self.by(progress.training.sample)
        basis = Product(label, (bends,), np.arange(bends.size)[:, None], by)
        prior = smooth_prior(name, [(label, self.covariate)], basis.frequencies, 0.0, RANKED_REACH)
        part = Part(name, basis, "ranked", (self.covariate,), self.level, prior, FIRST_COLUMNS)
        return [Proposal(part, FIRST_COLUMNS, RANKED_PRICE, 2 * RANKED_PRICE)]

    def finer(
        self, part: Part, directions: Directions, sums: Array, progress: Progress
    ) -> list[Proposal]:
        """Propose more nodes if the curve uses its own up, or a fresh start if it misses waves."""
        assert isinstance(part.prior, Spectrum)
        room = _room(progress.training)
        edf = progress.edf[part.name]
        have = len(part.prior.frequencies)
        tried = np.exp(part.prior.reaches[0].start)  # REML has set out from this frequency before
        start: tuple[float, ...] = ()
        if waves := _missed_waves(sums, int(max(1.5 * edf, tried + 1, 6)), room, progress):
            cells, start = min(2 * waves[0], room), (waves[1], np.log(waves[0]))
        elif edf > USED_UP * have and 1.5 * have <= room:
            cells = min(2 * have, room)
        else:
            return []
        if isinstance(directions, Bends):
            axis = directions.lines.axis
            directions = Bends.on(self.term.label, self.covariate, axis, max(cells, have))
        by = self.by(progress.training.sample)
        return [Proposal(self.selected_part(directions, by, *start), restart=bool(start))]


def curves_of(terms: Iterable[Term]) -> list[Curve]:
    """List the curves, those with `by` last, so that they give way where terms overlap."""
    return [
        Curve(term, covariate, level)
        for term in sorted(Terms(terms).smooth, key=lambda term: term.by is not None)
        for level in (range(len(term.levels)) if term.levels else [None])
        for covariate in range(len(term.covariates))
    ]


def directions_of(term: Smooth, covariate: int, training: Training) -> Directions:
    if levels := term.levels_of(covariate):
        return contrasts_of(term.label, covariate, len(levels), training)
    if term.period and term.is_cyclic(covariate):
        return Waves(term.label, covariate, term.period[covariate], MOST_CELLS // 2)
    curve = Curve(term, covariate)
    ample = CELLS * training.rows ** (1 / 8) * FEW_CURVES.get(training.curves, 1)
    cells = max(min(round(ample), training.rows // 3, max(ALL_CELLS // training.curves, 10)), 4)
    if term.shrunk:  # more cells than values would tell no more
        cells = min(cells, max(2 * len(np.unique(curve.x(training.typical))), 4))
    axis = default_axis(curve.x(training.sample), curve.x(training.typical))
    return Bends.on(term.label, covariate, axis, cells)


def contrasts_of(label: str, column: int, levels: int, training: Training) -> Contrasts:
    """Rank a factor's levels by their rows, so that neither their names nor their order matter.

    The commonest come first, and among equals those whose responses are most unusual.
    """
    codes = training.sample.points.terms[label][:, column].astype(int)
    counts = np.bincount(codes, minlength=levels)
    gaps = np.bincount(codes, training.y - training.y.mean(), levels)
    return Contrasts(label, column, np.argsort(np.lexsort([-np.abs(gaps), -counts])))


def even_axis(x: Array, half_width: float, fewest: int, term: Smooth) -> tuple[Axis, int]:
    axis, cells = Axis.even(x, half_width, fewest)
    limits.NODES.check(cells + 1, term.label)
    return axis, cells


def kernel_name(term: Smooth) -> str:
    return term.kernel or "epanechnikov"


def kernel_of(term: Smooth) -> Kernel:
    return KERNELS[kernel_name(term)]


def _room(training: Training) -> int:
    """The most cells that one curve may have."""
    by_rows = training.rows // min(3 * training.curves, 8)
    return min(MOST_CELLS, by_rows, MOST_IN_ALL // training.curves)


def _missed_waves(sums: Array, low: int, room: int, progress: Progress) -> tuple[int, float] | None:
    """Find the highest octave above `low` in which residuals stand out: its top and log variance.

    Each cell's sum is divided by its own size, so that a few noisy rows cannot pass for waves.
    """
    totals, mass, squares = sums
    own = totals / np.sqrt(np.maximum(squares, progress.noise * mass) + 1e-300)
    occupied = np.count_nonzero(mass)
    power = np.square(fft.dct(own, norm="ortho")) * len(own) / max(occupied, 1)
    found, top = None, min(room, int(occupied))
    while low < 0.75 * top:
        high = min(2 * low, top)
        excess = power[low:high].sum() - (high - low)
        if excess > WAVE_SDS * np.sqrt(2 * (high - low)) + WAVE_MARGIN:
            found = high, float(np.log(excess / (high - low) / progress.rows)) + 3
        low = high
    return found
