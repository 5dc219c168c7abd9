"""The global additive fit of the default mode, with each curve's smoothness selected."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addsmooth.estimators.curves import Curve, Width, additive_columns, curves_of
from addsmooth.estimators.problem import Problem, Tuning
from addsmooth.estimators.products import Pair, evident_pairs
from addsmooth.estimators.stiffness import MarginalLikelihood, Moments, penalty_of
from addsmooth.projection.columns import Columns
from addsmooth.projection.points import Array, Points

MOST_CELLS = 256
Saved = list[Tuning]


@dataclass(frozen=True, eq=False)
class AdditivePart:
    """Linear terms, products and curves. `stiffness` has a row for each block, in that order."""

    problem: Problem
    widths: dict[Curve, Width]
    stiffness: Array
    products: tuple[Pair, ...] = ()

    @classmethod
    def of(
        cls, problem: Problem, widths: dict[Curve, Width], products: tuple[Pair, ...] = ()
    ) -> AdditivePart:
        """Plain smooth backfitting at these widths."""
        blocks = additive_columns(problem, widths, products).blocks
        return cls(problem, widths, np.ones((len(blocks), 2)), products)

    @classmethod
    def select(cls, problem: Problem, settled: dict[Curve, Width] | None = None) -> AdditivePart:
        """Start from nodes that grow slowly with n, and double them where a curve uses them up."""
        curves = curves_of(problem.terms)
        cells = min(round(9 * len(problem) ** (1 / 8)), max(600 // max(len(curves), 1), 10))
        widths = {curve: curve.default_width(cells) for curve in curves}
        part = cls.of(problem, widths | (settled or {}))
        while part.free.any():
            part = part.restiffened()
            if (finer := part._finer()) == part.widths:
                break
            part = replace(part, widths=finer)
        return part

    @classmethod
    def restore(cls, problem: Problem, saved: Saved) -> AdditivePart:
        """From `saved`, which may hold further curves than the problem has."""
        entries = {(entry["term"], entry["curve"]): entry for entry in saved if "curve" in entry}
        curves = {curve: entries[curve.key] for curve in curves_of(problem.terms)}
        products = [entry for entry in saved if "pair" in entry and problem.multivariate]
        widths = {curve: Width(**entry["width"]) for curve, entry in curves.items()}
        part = cls.of(problem, widths, tuple(tuple(entry["pair"]) for entry in products))
        for row, entry in zip(part._smooth_rows, [*products, *curves.values()], strict=True):
            row[:] = entry["stiffness"], entry["power"]
        return part

    @property
    def saved(self) -> Saved:
        entries: Saved = [{"term": self.problem.term.label, "pair": list(p)} for p in self.products]
        for curve, width in self.widths.items():
            entries.append({"term": curve.key[0], "curve": curve.key[1], "width": vars(width)})
        rows = zip(entries, self._smooth_rows.tolist(), strict=True)
        return [entry | {"stiffness": s, "power": power} for entry, (s, power) in rows]

    def restiffened(self) -> AdditivePart:
        self.problem.tick()
        moments, criterion = self.moments(self.columns), self.problem.criterion
        likelihood = MarginalLikelihood(self.columns, self.free, moments, criterion)
        return replace(self, stiffness=likelihood.choose())

    def with_evident_products(self) -> AdditivePart:
        problem = self.problem
        pairs = evident_pairs(problem, problem.y - self.read(problem.sample.points))
        return self.of(problem, self.widths, pairs).restiffened() if pairs else self

    @property
    def columns(self) -> Columns:
        return additive_columns(self.problem, self.widths, self.products)

    @property
    def free(self) -> Array:
        """The blocks whose stiffness is selected."""
        smooth = [True] * len(self.products) + [width.h is None for width in self.widths.values()]
        return np.array([False] * (len(self.stiffness) - len(smooth)) + smooth)

    def needed(self, below: float = 1e4) -> Array:
        """The columns whose penalty leaves them a say, and each curve's smoothest in any case."""
        columns = self.columns
        rank = np.arange(columns.size) - np.searchsorted(columns.owner, columns.owner)
        slack = penalty_of(columns, self.stiffness) < below
        return np.asarray(slack | (rank < np.log(below)) | ~self.free[columns.owner])

    @cached_property
    def trimmed(self) -> Columns:
        return self.columns.select(self.needed())

    @property
    def penalty(self) -> Array:
        """On the trimmed columns."""
        return penalty_of(self.trimmed, self.stiffness)

    def moments(self, columns: Columns) -> Moments:
        return self.problem.remember(columns, lambda: Moments.of(columns, self.problem.y))

    def read(self, at: Points) -> Array:
        """The additive fit alone."""
        beta = self.moments(self.columns).solve(penalty_of(self.columns, self.stiffness))[0]
        return self.columns.read(beta[:, None], at)[:, 0]

    def bandwidths(self) -> dict[Curve, float]:
        """Half-widths in data units; for a selected curve, that of the equivalent kernel."""
        found, rows = {}, self._smooth_rows[len(self.products) :]
        for (curve, width), (stiffness, _) in zip(self.widths.items(), rows, strict=True):
            cells = width.cells / stiffness**0.25
            axis = self.problem.axis(curve.term, curve.covariate)
            found[curve] = width.h or axis.half_width(cells if cells > 0.3 else 0)
        return found

    @property
    def _smooth_rows(self) -> Array:
        return self.stiffness[len(self.stiffness) - len(self.products) - len(self.widths) :]

    def _finer(self) -> dict[Curve, Width]:
        """More nodes for each curve that uses them up, or whose residuals show finer detail."""
        columns, finer = self.columns, dict(self.widths)
        room = min(MOST_CELLS, len(self.problem) // min(3 * len(finer), 8), 2000 // len(finer))
        if not any(0 < 2 * width.cells <= room for width in finer.values()):
            return finer
        penalty, rows = penalty_of(columns, self.stiffness), self.problem.thinned(20_000)
        residuals = rows.y - self.read(rows.sample.points)
        for curve, span in zip(reversed(self.widths), reversed(columns.spans), strict=False):
            cells = finer[curve].cells
            if 0 < 2 * cells <= room and (
                np.sum(1 / (1 + penalty[span])) > 0.7 * cells
                or any(_misses_detail(rows, curve, residuals, bins) for bins in (room // 3, room))
            ):
                finer[curve] = Width(2 * cells)
        return finer


def _misses_detail(problem: Problem, curve: Curve, residuals: Array, bins: int) -> bool:
    """Whether the residuals' means in narrow bins vary far more than their noise explains."""
    u = problem.axis(curve.term, curve.covariate)(curve.x(problem))
    cell = (u * bins + 1e-4).astype(np.intp)
    scores = problem.sample.weights * curve.multiplier(problem.x(curve.term)) * residuals
    if np.mean(scores**2) <= problem.criterion.floor:
        return False
    squares = np.bincount(cell, scores**2)
    z = (
        np.bincount(cell, scores)[squares > 0] ** 2
        / squares[squares > 0]
        / problem.criterion.inflation
    )
    return bool(z.sum() - len(z) > 5 * np.sqrt(2 * len(z)))
