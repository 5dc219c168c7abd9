"""From the parts' parameters to every column's penalty."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from addsmooth.projection.bases.basis import Basis
from addsmooth.projection.bases.groups import Grouped
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.columns import Columns
from addsmooth.projection.points import Array
from addsmooth.terms.parts import Parameter, Part

MOST_FACTORS = 4  # in a product

SUNK = 7.0  # a log variance so far below its start is as good as zero


@dataclass(frozen=True, eq=False)
class Piece:
    """The columns of a part that entered the system together: their `positions` in it."""

    part: Part
    positions: Array
    basis: Basis

    @classmethod
    def of(cls, part: Part, positions: Array | None = None) -> Piece:
        if positions is None:
            return cls(part, np.arange(part.basis.size), part.basis)
        return cls(part, positions, part.basis.select(positions))


class Variances:
    """The priors of all columns as arrays: those of the dense part, then those of one group.

    `slots` says where each column finds its level, decay and reaches among the parameters. A
    column without one points past the end, to a constant 0.
    """

    def __init__(self, pieces: Sequence[Piece], eliminated: Part | None) -> None:
        self.eliminated = eliminated
        grouped = eliminated.basis if eliminated else None
        assert grouped is None or isinstance(grouped, Grouped)
        self.blocks = Blocks(tuple(piece.basis for piece in pieces), grouped)
        listed = [(piece.part, piece.positions) for piece in pieces]
        listed += [(eliminated, np.arange(grouped.order))] if eliminated and grouped else []
        priors = [part.prior for part, _ in listed if part.prior]
        self.parameters = list({p.name: p for prior in priors for p in prior.parameters}.values())
        index = {parameter.name: k for k, parameter in enumerate(self.parameters)}

        size, start, tilts = sum(len(positions) for _, positions in listed), 0, []
        self.slots = np.full((size, 2 + MOST_FACTORS), len(index))
        self.frequencies, self.fixed = np.zeros((size, MOST_FACTORS)), np.zeros(size)
        self.budgeted = np.zeros(size, bool)
        for part, positions in listed:
            own, prior = slice(start, start := start + len(positions)), part.prior
            if prior is None:
                self.fixed[own] = part.penalty if np.ndim(part.penalty) < 2 else 0
                continue
            self.budgeted[own] = prior.budgeted
            local = positions % len(prior.frequencies)
            levels = np.array([index[level.name] for level in prior.levels])
            self.slots[own, 0] = levels[prior.level_of][local] if len(levels) > 1 else levels[0]
            if prior.decay:
                others = [index[p.name] for p in (prior.decay, *prior.reaches)]
                self.slots[own, 1 : 1 + len(others)] = others
                self.frequencies[own, : prior.frequencies.shape[1]] = prior.frequencies[local]
            if prior.tilt:
                firsts = np.arange(own.start, own.stop, 2)
                tilts.append(
                    np.column_stack([firsts, np.full(len(firsts), index[prior.tilt.name])])
                )
        self.tuned = self.slots[:, 0] < len(index)
        # The first column of each tilted pair, and the parameter that is its tilt.
        self.tilted, self.tilt_slots = np.vstack([np.zeros((0, 2), int), *tilts]).T

    def start(self, values: dict[Hashable, float]) -> Array:
        return np.array([values.get(p.name, p.start) for p in self.parameters], float)

    def revived(self, theta: Array) -> Array:
        """Variance components that have sunk start afresh: near zero, their gradient vanishes."""
        fresh = self.start({})
        levels = np.isin(np.arange(len(theta)), self.slots[:, 0])
        free = np.array([not parameter.spreads for parameter in self.parameters], bool)
        return np.where(levels & free & (theta < fresh - SUNK), fresh, theta)

    def log_variances(self, theta: Array) -> Array:
        level, decay, squares = self._parts(theta)
        return np.asarray(level - decay * np.log1p(squares.sum(axis=1)))

    def jacobian(self, theta: Array) -> Array:
        """Of `log_variances`."""
        _, decay, squares = self._parts(theta)
        total = 1 + squares.sum(axis=1)
        entries = np.column_stack(
            [total**0, -decay * np.log(total), (2 * decay / total)[:, None] * squares]
        )
        out = np.zeros((len(total), len(theta) + 1))
        np.put_along_axis(out, self.slots, entries, axis=1)
        return out[:, :-1]

    def columns(self, precisions: Array, theta: Array) -> Columns:
        """The system's penalty, from each column's precision and the tilts in `theta`."""
        diagonal, size = precisions.copy(), self.blocks.dense_size
        tilts, firsts = theta[self.tilt_slots], self.tilted
        diagonal[firsts] += tilts**2 * precisions[firsts + 1]
        couplings = np.column_stack([firsts, firsts + 1, -tilts * precisions[firsts + 1]])
        group = np.diag(diagonal[size:])
        for first, second, value in couplings[firsts >= size] - [size, size, 0]:
            group[int(first), int(second)] = group[int(second), int(first)] = value
        return Columns(self.blocks, diagonal[:size], group, couplings[firsts < size])

    @cached_property
    def hyperprior(self) -> tuple[Array, Array]:
        """The parameters' prior mean and precision."""
        return np.array([p.mean for p in self.parameters]), _precision(self.parameters)

    def _parts(self, theta: Array) -> tuple[Array, Array, Array]:
        padded = np.append(theta, 0.0)
        powers = np.exp(np.minimum(padded, 50))[self.slots[:, 1:]]
        return padded[self.slots[:, 0]], powers[:, 0], np.square(self.frequencies / powers[:, 1:])


def _precision(parameters: Sequence[Parameter]) -> Array:
    deviations: dict[Hashable, int] = {}
    entries = [
        (k, deviations.setdefault(name, len(deviations)), sd)
        for k, parameter in enumerate(parameters)
        for name, sd in parameter.spreads.items()
    ]
    loadings = np.zeros((len(parameters), len(deviations)))
    for row, column, sd in entries:
        loadings[row, column] = sd
    flat = np.diag(~loadings.any(axis=1))
    return np.asarray(np.linalg.inv(loadings @ loadings.T + flat) - flat)
