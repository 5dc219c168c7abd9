"""The penalised system as a search changes it: its parts, their columns, moments and parameters."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from addsmooth import limits
from addsmooth.likelihoods.likelihood import Family
from addsmooth.projection.bases.groups import Grouped
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.columns import independent
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Array, spans
from addsmooth.projection.solution import eliminate, invert_groups
from addsmooth.search.reml import Reml, Trial
from addsmooth.search.rows import Predictor, Rows
from addsmooth.search.stand_in import StandIn
from addsmooth.search.variances import Piece, Variances
from addsmooth.search.working import Working
from addsmooth.terms.parts import Part

NEGLIGIBLE = 0.15  # a column stays out if its variance is below this share of its own noise,
SPARE = 2.0  # and one that is in leaves at so many times less
MOST_COLUMNS = 400  # of the parts that grow, together
THRIFT = 12.0  # the price in deviance of products whose prior variance is the response's
ROUGHLY = 0.1  # a gain in -2 log-likelihood that is not worth a step of REML


class System:
    """`pieces` hold the dense columns, in the order of the `moments`; `trial` is their solution.

    `predictor` is the present fit. It is the trial's, unless reweighting has shortened a step.
    """

    trial: Trial
    _moments: Moments | None

    def __init__(self, parts: Sequence[Part], rows: Rows, family: Family, shift: float) -> None:
        self.parts = {part.name: part for part in parts}
        self.eliminated = _to_eliminate(parts, rows)
        self.values: dict[Hashable, float] = {}
        self.prices: dict[Hashable, float] = {}  # of the parts that growth has added
        self.pieces: list[Piece] = []
        self.predictor = Predictor(Blocks(()), np.zeros(0), shift)
        self.working = Working(family, self.predictor, shift)
        self.shift = shift
        self.held: Array | None = None  # factors on the penalties, once REML has had its say
        self.tolerance, self.noise_share = ROUGHLY, 0.0
        self._placed: list[Piece] = []  # the pieces that the predictor's coefficients belong to
        self.rows = rows
        self.runaway = False  # whether means still move towards the edge of their range
        self.stand_in: StandIn | None = None
        self.move_to(rows)

    def move_to(self, rows: Rows) -> None:
        """Start afresh on these rows, with the columns that they can afford."""
        self.stand_in = self.stand_in if rows is self.rows else None
        self.rows, wanted = rows, self._wanted(rows.count)
        dense = [part for part in self.parts.values() if part is not self.eliminated]
        self.pieces = [Piece.of(part, wanted.get(part.name)) for part in dense]
        self.variances, self._moments = Variances(self.pieces, self.eliminated), None
        if self._placed:
            self.accept(self.carried)
        self.reweigh()

    def start_from(self, level: float) -> None:
        """A constant to linearise around, for a model that holds none."""
        self.predictor = replace(self.predictor, shift=level)
        self.reweigh()

    def drop_eliminated(self) -> None:
        self.eliminated, self.variances = None, Variances(self.pieces, None)
        if self.working.family.least_squares:
            self._moments = replace(
                self.moments, own=np.zeros((0, 0, 0)), link=self.moments.link[:0, :0]
            )
        else:
            self.accept(self.carried)
            self.reweigh()

    def hold(self, factors: Array) -> None:
        """Keep the parameters from now on, with these factors on the dense part's penalties."""
        self.held = factors if self.held is None else self.held * factors

    def reweigh(self, **changes: object) -> None:
        """Linearise around the present fit, and with these changes to the working problem."""
        self.working = replace(self.working, around=self.predictor, **changes)  # type: ignore[arg-type]
        self._moments = None

    @property
    def moments(self) -> Moments:
        if self._moments is None:
            self._moments = self._summed(self.variances.blocks, 0)
        return self._moments

    def extended(self, pieces: Sequence[Piece]) -> Moments:
        """The moments with further columns. Those among the present ones are not summed again."""
        bases = tuple(piece.basis for piece in (*self.pieces, *pieces))
        fresh = self._summed(Blocks(bases, self.variances.blocks.grouped), len(self.pieces))
        return fresh.completed(self.moments, same_response=True)

    def append(self, pieces: Sequence[Piece], moments: Moments) -> None:
        """Each growing part then becomes one piece, without the columns that it no longer needs."""
        self.parts |= {piece.part.name: piece.part for piece in pieces}
        self.pieces, wanted = [*self.pieces, *pieces], self._wanted(self.rows.count, SPARE)
        places = {
            name: np.full(part.basis.size, -1)
            for name, part in self.parts.items()
            if part is not self.eliminated
        }
        for piece, span in zip(
            self.pieces, spans([len(p.positions) for p in self.pieces]), strict=True
        ):
            places[piece.part.name][piece.positions] = np.arange(span.start, span.stop)
        same, merged, columns = (
            {(p.part.name, p.positions.tobytes()): p for p in self.pieces},
            [],
            [],
        )
        for name, own in places.items():
            kept = np.flatnonzero(own >= 0)
            if name in wanted and (own[wanted[name]] >= 0).any():
                kept = wanted[name][own[wanted[name]] >= 0]
            merged.append(same.get((name, kept.tobytes())) or Piece.of(self.parts[name], kept))
            columns.append(own[kept])
        self.pieces, self._moments = merged, moments.select(np.concatenate(columns))
        self.variances = Variances(self.pieces, self.eliminated)

    def _summed(self, blocks: Blocks, known: int) -> Moments:
        work = (
            partial(self.stand_in.moments, self.working) if self.stand_in else self.working.moments
        )
        return self.rows.total(partial(work, blocks, known))[0]  # type: ignore[no-any-return]

    def missing(self) -> tuple[list[Piece], float]:
        """The columns that growing parts now want, and about how many df those would add."""
        pieces, df = [], 0.0
        for name, positions in self._wanted(self.rows.count).items():
            part, taken = self.parts[name], np.zeros(self.parts[name].basis.size, bool)
            for piece in self.pieces:
                if piece.part is part:
                    taken[piece.positions] = True
            if len(fresh := positions[~taken[positions]]) and part.prior:
                pieces.append(Piece.of(part, fresh))
                sizes = np.exp(part.prior.log_variances(self.values)[fresh]) * self.rows.count
                df += float(np.sum(sizes / (1 + sizes)))
        return pieces, df

    def tune(self, tolerance: float | None = None) -> Trial:
        """Choose the parameters by REML, on the columns whose variances give them a say."""
        variances, moments, family = self.variances, self.moments, self.working.family
        theta, dependent = variances.start(self.values), self._dependent()
        # Below this variance, rounding would steer the selection.
        unit, shift = moments.weight / moments.rows, self.shift
        floor = max(
            1e-12 * moments.gram[-1, -1] / moments.rows, unit * (1e-15 * shift) ** 2, 1e-250
        )
        if self.held is None and tolerance is None:
            theta = variances.revived(theta)
        left_out = dependent | self._negligible(theta, NEGLIGIBLE / 10)
        if self.held is not None:
            left_out, tolerance = self.trial.reml.left_out, np.inf
        for _ in range(3):
            reml = Reml(
                variances,
                moments,
                left_out,
                1.0 if family.known_scale else None,
                floor,
                self.held,
                self._thrift,
            )
            self.trial = reml.maximise(theta, tolerance or self.tolerance)
            theta = self.trial.theta
            if (
                self.held is not None
                or not (left_out & ~dependent & ~self._negligible(theta, NEGLIGIBLE)).any()
            ):
                break
            left_out = dependent | self._negligible(theta, NEGLIGIBLE / 10)
        self.values |= {
            p.name: v for p, v in zip(variances.parameters, theta.tolist(), strict=True)
        }
        total = moments.gram[-1, -1] / moments.rows
        self.noise_share = min(self.trial.noise / max(total, 1e-300), 1.0)
        return self.trial

    @property
    def noise(self) -> float:
        """The variance that a proposal is measured by. It keeps rounding from being fitted."""
        return max(self.trial.noise, 1e3 * self.trial.reml.floor)

    @property
    def _thrift(self) -> float:
        """From the noise's share of the response's variance, as the last solution had it."""
        return THRIFT * self.noise_share

    def accept(self, predictor: Predictor) -> None:
        self.predictor, self._placed = predictor, [*self.pieces, *self._eliminated_piece]

    @property
    def solved(self) -> Predictor:
        return Predictor(self.variances.blocks, self.trial.solution.coefficients, self.shift)

    @property
    def carried(self) -> Predictor:
        """The present fit in the present columns, as far as they can hold it."""
        known: dict[Hashable, Array] = {}
        for piece, own in zip(
            self._placed, _split(self.predictor.coefficients, self._placed), strict=True
        ):
            size = max(
                piece.part.basis.size, self.parts.get(piece.part.name, piece.part).basis.size
            )
            known.setdefault(piece.part.name, np.zeros(size))[piece.positions] = own
        each = [
            known[p.part.name][p.positions] if p.part.name in known else np.zeros(len(p.positions))
            for p in (*self.pieces, *self._eliminated_piece)
        ]
        coefficients = np.concatenate([np.zeros(0), *each])
        blocks = self.variances.blocks
        same = blocks is self.predictor.blocks and np.array_equal(
            coefficients, self.predictor.coefficients
        )
        return self.predictor if same else Predictor(blocks, coefficients, self.predictor.shift)

    def edf(self) -> dict[Hashable, float]:
        """Of each part."""
        shares, found = self.trial.solution.shares, dict.fromkeys(self.parts, 0.0)
        for piece, span in zip(self.pieces, self.variances.blocks.spans, strict=True):
            found[piece.part.name] += float(shares[span].sum())
        return found | {piece.part.name: float(shares[-1]) for piece in self._eliminated_piece}

    @property
    def _eliminated_piece(self) -> list[Piece]:
        return [Piece.of(self.eliminated)] if self.eliminated else []

    def _wanted(self, rows: int, leeway: float = 1.0) -> dict[Hashable, Array]:
        """Each growing part's columns that are worth having. They at most triple at a time."""
        growing = [part for part in self.parts.values() if part.first and part.prior]
        sizes = [
            part.prior.log_variances(self.values) + np.log(rows) for part in growing if part.prior
        ]
        cut = np.log(NEGLIGIBLE)
        if sum(map(len, sizes)) > MOST_COLUMNS:
            cut = max(cut, np.partition(np.concatenate(sizes), -MOST_COLUMNS)[-MOST_COLUMNS])
        have = dict.fromkeys(self.parts, 0)
        for piece in self.pieces:
            have[piece.part.name] = have.get(piece.part.name, 0) + len(piece.positions)
        return {
            part.name: likeliest(
                size,
                min(np.sum(size >= cut - np.log(leeway)), max(3 * have[part.name], part.first)),
            )
            for part, size in zip(growing, sizes, strict=True)
        }

    def _negligible(self, theta: Array, share: float) -> Array:
        """Dense columns without a say. Each part keeps its strongest, so that it can recover."""
        variances, size = self.variances, self.variances.blocks.dense_size
        sizes = variances.log_variances(theta)[:size]
        slots = variances.slots[:size, 0]
        strongest = np.full(len(theta) + 1, -np.inf)
        np.maximum.at(strongest, slots, sizes)
        weak = sizes + np.log(self.rows.count) < np.log(share)
        return np.asarray(variances.tuned[:size] & weak & (sizes < strongest[slots] - 4))

    def _dependent(self) -> Array:
        """Unpenalised dense columns that earlier ones, or fixed effects, span in these rows."""
        variances, size = self.variances, self.variances.blocks.dense_size
        free = ~variances.tuned & (variances.fixed == 0)
        columns = np.flatnonzero(free[:size])
        cut = self.moments.select(columns)
        gram = cut.gram
        if (
            self.eliminated
            and self.eliminated.prior is None
            and np.ndim(self.eliminated.penalty) < 2
        ):
            gram = eliminate(cut, invert_groups(cut.own, np.zeros(1))[0])[0]
        dependent = variances.fixed[:size] == np.inf
        dependent[columns] = ~independent(gram[:-1, :-1], sizes=np.diag(cut.gram))
        return np.asarray(dependent)


def likeliest(log_variances: Array, count: int) -> Array:
    """The columns with the `count` largest variances, and any that tie with them."""
    count = min(max(count, 1), len(log_variances))
    return np.flatnonzero(log_variances >= np.partition(log_variances, -count)[-count] - 1e-9)


def _split(coefficients: Array, pieces: Sequence[Piece]) -> list[Array]:
    ends = np.cumsum([len(piece.positions) for piece in pieces], dtype=int)
    return np.split(coefficients, ends)[:-1]


def _to_eliminate(parts: Sequence[Part], rows: Rows) -> Part | None:
    """The largest grouped block. One whose groups overlap cannot join the dense part."""

    def stays_grouped(basis: Grouped) -> bool:
        if not (series := rows.local.series):
            return True
        codes = rows.local.points.terms[basis.term][:, 0]
        return bool(np.array_equal(codes, codes[series.previous]))

    grouped = [(part, part.basis) for part in parts if isinstance(part.basis, Grouped)]
    able = [
        (basis.overlap > 1, basis.size, part) for part, basis in grouped if stays_grouped(basis)
    ]
    chosen = max(able, key=lambda entry: entry[:2])[2] if able else None
    others = sum(basis.size for part, basis in grouped if part is not chosen)
    limits.CROSSED.check(others, "The formula")
    return chosen
