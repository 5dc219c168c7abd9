"""Proposed parts, judged by their exact gain in likelihood beside the present fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from addsmooth.projection.blocks import Blocks
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Array, spans
from addsmooth.projection.solution import eliminate
from addsmooth.search.system import System
from addsmooth.search.variances import Piece
from addsmooth.terms.parts import Proposal

SIZES = np.exp(np.arange(-1, 22.0, 0.5))[:, None]  # variances tried, in units of their own noise
LOCAL_PER_ROUND = 3  # windows: each changes the residuals that the next is placed by
CHECKED = 10  # so many of the best windows are checked against the rows,
ROBUST_SCORE, FEWEST_ROWS = 4.0, 3.0  # for this squared score under their own noise, on so many


class Trials:
    """The proposals' pieces are the last columns of `moments`."""

    def __init__(
        self,
        system: System,
        moments: Moments,
        proposals: Sequence[Proposal],
        pieces: Sequence[Piece],
    ) -> None:
        self.system, self.proposals, self.pieces, self.rows = (
            system,
            proposals,
            pieces,
            moments.rows,
        )
        solution, size = system.trial.solution, len(moments.gram) - 1
        self.spans, count = spans([len(piece.positions) for piece in pieces]), len(solution.kept)
        self.moments = moments.select(np.r_[solution.kept, size - self.spans[-1].stop : size])
        gram = eliminate(self.moments, solution.group_inverse)[0]
        # What the fit leaves of the new columns and, in the last row, of the response.
        self.rest = (
            gram[count:, count:] - gram[count:, :count] @ solution.inverse @ gram[:count, count:]
        )
        self.shapes = [p.part.prior.log_variances({})[p.positions] for p in pieces if p.part.prior]
        self.roots = [
            np.exp((own - own.max()) / 2) / np.sqrt(moments.weight) for own in self.shapes
        ]

    def accepted(self) -> Iterator[tuple[int, float]]:
        """Forward selection. It gives each proposal that earns its price, and the rise in its
        level.

        Parts of few covariates go first, since they leak into those of more; windows go last.
        """
        profits = [self._profit(k)[0] for k in range(len(self.pieces))]
        left = sorted(
            (k for k, profit in enumerate(profits) if profit > 0), key=lambda k: -profits[k]
        )
        local = [k for k in left if self.proposals[k].local][:CHECKED]
        left = [k for k in left if not self.proposals[k].local] + self._sound(local)
        taken = 0
        while left := [k for k in left if taken < LOCAL_PER_ROUND or not self.proposals[k].local]:
            found = {k: self._profit(k) for k in left}
            if not (
                left := sorted(
                    (k for k in left if found[k][0] > 0),
                    key=lambda k: (self._turn(k), -found[k][0]),
                )
            ):
                return
            best = left.pop(0)
            taken += self.proposals[best].local
            self._absorb(best, size := found[best][1])
            yield best, float(np.log(size / self.rows) - self.shapes[best].max())

    def _turn(self, k: int) -> float:
        return np.inf if self.proposals[k].local else len(self.pieces[k].part.covariates)

    def _profit(self, k: int) -> tuple[float, float]:
        """The best gain less the price, and the variance that gives it."""
        own, root = self.spans[k], self.roots[k]
        values, vectors = np.linalg.eigh(self.rest[own, own] * np.outer(root, root))
        sizes, squares = (
            SIZES * np.maximum(values, 0),
            np.square((root * self.rest[own, -1]) @ vectors),
        )
        gains = (SIZES * squares / self.system.noise / (1 + sizes) - np.log1p(sizes)).sum(axis=1)
        return gains.max() - self.proposals[k].price, SIZES[gains.argmax(), 0]

    def _absorb(self, k: int, size: float) -> None:
        own, sds = self.spans[k], np.sqrt(size) * self.roots[k]
        scaled = self.rest[:, own] * sds
        self.rest = self.rest - scaled @ np.linalg.solve(
            scaled[own] * sds[:, None] + np.eye(len(sds)), scaled.T
        )

    def _sound(self, local: list[int]) -> list[int]:
        """The windows that stand out against the residuals where they lie, and on more than a few
        rows."""
        if not local:
            return local
        system, solution, batch = self.system, self.system.trial.solution, self.system.rows.local
        count, first = len(solution.kept), np.array([self.spans[k].start for k in local])
        link = self.moments.link[:, :, count + first].reshape(-1, len(local))
        sums = solution.expand(self.moments.gram[:count, count + first], link)
        response, sample = system.working(batch)
        residuals, weights, points = (
            response + system.shift - batch.predict(system.predictor),
            sample.weights,
            batch.points,
        )
        if stand_in := system.stand_in:
            residuals, weights, points = (
                residuals[stand_in.rows],
                weights[stand_in.rows],
                stand_in.points,
            )
        fits = system.variances.blocks.read(solution.divide(sums), points, readout=False)
        levels = Blocks(tuple(self.pieces[k].basis.select(np.arange(1)) for k in local))
        tapers: Array = levels.read(np.eye(len(local)), points)
        squares = weights * residuals**2
        mass, share = weights[:, None] * tapers**2, self.rows / len(points)
        rows = share * mass.sum(axis=0) ** 2 / (np.square(mass).sum(axis=0) + 1e-300)
        variances = (
            share * (squares * weights) @ (tapers - fits) ** 2 * system.noise / squares.mean()
        )
        sound = (rows > FEWEST_ROWS) & (self.rest[first, -1] ** 2 > ROBUST_SCORE * variances)
        return [k for k, holds in zip(local, sound, strict=True) if holds]
