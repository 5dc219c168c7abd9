"""The columns of a penalised system: which of each part's are in, and the penalties on them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from addsmooth import limits
from addsmooth.projection.bases.basis import Basis
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.points import Array, spans
from addsmooth.search.rows import Batch, Labels
from addsmooth.terms.parts import Part
from addsmooth.terms.priors.prior import Parameter, Penalty, Place, Values

NEGLIGIBLE = 0.15  # a column stays out if its variance is below this share of its own noise,
SPARE = 2.0  # and one that is in leaves at so many times less
MOST_COLUMNS = 400  # of the parts that grow, together
GROWTH = 3  # a part's columns are at most multiplied by this in one round


@dataclass(frozen=True, eq=False)
class Piece:
    """Some columns of a part: their `positions` in it, and the basis that gives just those."""

    part: Part
    positions: Array
    basis: Basis

    @classmethod
    def of(cls, part: Part, positions: Array | None = None) -> Piece:
        if positions is None or len(positions) == part.basis.size:
            return cls(part, np.arange(part.basis.size), part.basis)
        return cls(part, positions, part.basis.select(positions))


@dataclass(frozen=True, eq=False)
class Layout:
    """A piece of each part: the `dense` ones, and the grouped one that a solve eliminates."""

    dense: tuple[Piece, ...]
    eliminated: tuple[Piece, ...] = ()  # one at most
    labels: Labels = ()

    @classmethod
    def of(cls, parts: Sequence[Part], batch: Batch, rows: int, labels: Labels = ()) -> Layout:
        """Lay out parts for a start on so many rows, of the batch's kind.

        The largest grouped block is eliminated, or one whose groups overlap and so cannot be dense.
        """

        def can_be_eliminated(basis: Any) -> bool:
            codes = basis.members(batch.points).groups if batch.series else np.zeros(0)
            within = not batch.series or np.array_equal(codes, codes[batch.series.previous])
            return within and (not labels or basis.term in labels[0])

        grouped = [part for part in parts if part.basis.group_count]
        able = [part for part in grouped if can_be_eliminated(part.basis)]
        chosen = sorted(able, key=lambda part: (-part.basis.overlap, -part.basis.size))[:1]
        limits.CROSSED.check(sum(p.basis.size for p in grouped if p not in chosen), "The formula")
        dense = [Piece(p, np.zeros(0, int), p.basis) for p in parts if p not in chosen]
        return cls(tuple(dense), tuple(map(Piece.of, chosen)), labels).refitted({}, rows)

    @property
    def pieces(self) -> tuple[Piece, ...]:
        return self.dense + self.eliminated

    @cached_property
    def parts(self) -> dict[Hashable, Part]:
        return {piece.part.name: piece.part for piece in self.pieces}

    @cached_property
    def spans(self) -> dict[Hashable, slice]:
        """Where each part's columns lie among all."""
        return dict(zip(self.parts, spans([len(p.positions) for p in self.pieces]), strict=True))

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(tuple(p.basis for p in self.dense), *(p.basis for p in self.eliminated))  # type: ignore[arg-type]

    def predictor_of(self, label: str) -> int:
        return next((k for k, own in enumerate(self.labels) if label in own), 0)

    @cached_property
    def parameters(self) -> list[Parameter]:
        """The entries of θ, which REML chooses."""
        each = (p for part in self.parts.values() for p in part.prior.parameters)
        return list({parameter.name: parameter for parameter in each}.values())

    @cached_property
    def penalties(self) -> list[Penalty]:
        index = {parameter.name: k for k, parameter in enumerate(self.parameters)}
        places: dict[type, list[Place]] = {}
        for piece, span in zip(self.pieces, self.spans.values(), strict=True):
            prior, predictor = piece.part.prior, self.predictor_of(piece.basis.term)
            place = Place(prior, piece.positions, span, predictor)
            places.setdefault(type(prior), []).append(place)
        return [each for own in places.values() for each in own[0].prior.penalties(own, index)]

    @cached_property
    def free(self) -> Array:
        """Which of all the columns are not penalised."""
        free = np.zeros(self.blocks.size, bool)
        for name, part in self.parts.items():
            free[self.spans[name]] = part.prior.unpenalised()
        return free

    @cached_property
    def smooth(self) -> Array:
        """Which of the dense columns belong to curves, products and windows that REML tunes."""
        return self.marked([penalty.smooth_columns for penalty in self.penalties])

    @cached_property
    def of_others(self) -> Array:
        """Which of the dense columns belong to any predictor but the first."""
        parts = self.parts.values()
        return self.marked([self.spans[p.name] for p in parts if self.predictor_of(p.basis.term)])

    def marked(self, columns: Sequence[Array | slice]) -> Array:
        """Turn some sets of dense columns into one mask."""
        mask = np.zeros(self.blocks.dense_size, bool)
        for own in columns:
            mask[own] = True
        return mask

    @cached_property
    def hyperprior(self) -> tuple[Array, Array]:
        """The mean and the precision of the normal prior on θ."""
        deviations = list(dict.fromkeys(name for p in self.parameters for name in p.spreads))
        loadings = np.zeros((len(self.parameters), len(deviations)))
        column = {name: k for k, name in enumerate(deviations)}
        for row, parameter in zip(loadings, self.parameters, strict=True):
            row[[column[name] for name in parameter.spreads]] = list(parameter.spreads.values())
        flat = np.diag(~loadings.any(axis=1))
        precision = np.linalg.inv(loadings @ loadings.T + flat) - flat
        return np.array([parameter.mean for parameter in self.parameters]), precision

    # Changing the columns

    def with_parts(self, changes: Mapping[Hashable, Part | None]) -> Layout:
        """Replace or remove dense parts by name. The result is to be `refitted`."""
        each = ((piece, changes.get(piece.part.name, piece.part)) for piece in self.dense)
        return replace(self, dense=tuple(replace(old, part=part) for old, part in each if part))

    def refitted(self, values: Values, rows: int) -> Layout:
        """Give each part the columns that are worth having on so many rows."""
        wanted = _wanted(self.dense, values, rows)
        dense = tuple(Piece.of(piece.part, wanted.get(piece.part.name)) for piece in self.dense)
        return replace(self, dense=dense)

    def missing(self, values: Values, rows: int) -> tuple[list[Piece], float]:
        """Return the columns that growing parts now want, and about how many df those would add."""
        pieces, df, wanted = [], 0.0, _wanted(self.dense, values, rows)
        for piece in (piece for piece in self.dense if piece.part.name in wanted):
            taken = np.bincount(piece.positions, minlength=piece.part.basis.size) > 0
            own = wanted[piece.part.name]
            if len(fresh := own[~taken[own]]):
                pieces.append(Piece.of(piece.part, fresh))
                sizes = np.exp(piece.part.prior.log_variances(values)[fresh]) * rows
                df += float(np.sum(sizes / (1 + sizes)))
        return pieces, df

    def joined(self, more: Sequence[Piece], values: Values, rows: int) -> tuple[Layout, Array]:
        """Add pieces, and drop the columns that their parts no longer need.

        Also return where the new layout's dense columns lie among the old ones and then the added.
        """
        pieces = [*self.dense, *more]
        places = {piece.part: np.full(piece.part.basis.size, -1) for piece in pieces}
        for piece, span in zip(pieces, spans([len(p.positions) for p in pieces]), strict=True):
            places[piece.part][piece.positions] = np.arange(span.start, span.stop)
        known = {(piece.part, piece.positions.tobytes()): piece for piece in pieces}
        wanted, merged, columns = _wanted(pieces, values, rows, SPARE), [], []
        for part, own in places.items():
            kept = np.flatnonzero(own >= 0)
            if part.name in wanted and (present := own[wanted[part.name]] >= 0).any():
                kept = wanted[part.name][present]
            merged.append(known.get((part, kept.tobytes())) or Piece.of(part, kept))
            columns.append(own[kept])
        return replace(self, dense=tuple(merged)), np.concatenate(columns)

    def carried(self, coefficients: Array, earlier: Layout) -> Array:
        """Move an earlier layout's coefficients to these columns, as far as they can hold them."""
        before = {piece.part.name: piece for piece in earlier.pieces}
        moved = np.zeros(self.blocks.size)
        for piece in self.pieces:
            if old := before.get(name := piece.part.name):
                whole = np.zeros(max(old.part.basis.size, piece.part.basis.size))
                whole[old.positions] = coefficients[earlier.spans[name]]
                moved[self.spans[name]] = whole[piece.positions]
        return moved


def likeliest(log_variances: Array, count: int) -> Array:
    """Return the columns with the `count` largest variances, and any that tie with them."""
    count = min(max(count, 1), len(log_variances))
    return np.flatnonzero(log_variances >= np.partition(log_variances, -count)[-count] - 1e-9)


def _wanted(
    pieces: Sequence[Piece], values: Values, rows: int, leeway: float = 1.0
) -> dict[Hashable, Array]:
    """Choose the columns that are worth having, for each part that offers more than it needs."""
    have: dict[Part, int] = {}
    for piece in (piece for piece in pieces if piece.part.first):
        have[piece.part] = have.get(piece.part, 0) + len(piece.positions)
    sizes = [part.prior.log_variances(values) + np.log(rows) for part in have]
    cut = np.log(NEGLIGIBLE)
    if sum(map(len, sizes)) > MOST_COLUMNS:
        cut = max(cut, np.partition(np.concatenate(sizes), -MOST_COLUMNS)[-MOST_COLUMNS])
    wanted = {}
    for (part, count), own in zip(have.items(), sizes, strict=True):
        worthy = int(np.sum(own >= cut - np.log(leeway)))
        wanted[part.name] = likeliest(own, min(worthy, max(GROWTH * count, part.first)))
    return wanted
