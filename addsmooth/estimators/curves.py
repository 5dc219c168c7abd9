"""The additive part of a model: linear terms, and a curve for every smooth covariate."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from addsmooth import limits
from addsmooth.estimators.problem import Problem
from addsmooth.estimators.products import Pair, product_block
from addsmooth.projection.axis import Axis
from addsmooth.projection.columns import Block, Columns, Component
from addsmooth.projection.kernels import KERNELS, Kernel
from addsmooth.projection.lines import BlendedLines, GridLines, Lines
from addsmooth.projection.points import Array
from addsmooth.terms import INTERCEPT, Term


@dataclass(frozen=True)
class Curve:
    """One smooth component: a covariate of a term, within one level of a factor `by`."""

    term: Term
    covariate: int
    level: int | None = None

    @property
    def given(self) -> float | None:
        """The bandwidth that the formula gives."""
        widths = self.term.local_h if self.term.multivariate else self.term.h
        return widths and widths[self.covariate]  # type: ignore[return-value]

    @property
    def key(self) -> tuple[str, str]:
        name = self.term.covariates[self.covariate]
        if self.level is not None and self.term.levels:
            name += f"[{self.term.levels[self.level]}]"
        return self.term.label, name

    def x(self, problem: Problem) -> Array:
        return problem.x(self.term)[:, self.covariate]

    def multiplier(self, x: Array) -> Array:
        """What `by` multiplies the curve with, from the term's data."""
        if self.level is not None:
            return (x[:, -1] == self.level).astype(float)
        return x[:, -1] if self.term.by else np.ones(len(x))

    def default_width(self, cells: int) -> Width:
        return Width(cells) if self.given is None else Width(h=self.given)

    def block(self, problem: Problem, width: Width) -> Block | Component:
        by = self.multiplier if self.term.by else None
        if width.h == np.inf:
            centre, scale = _location(self.x(problem), problem.sample.weights)
            powers = np.arange(0 if by else 1, self.term.degree + 1)
            line = partial(_line, self.covariate, centre, scale, powers, by)
            return Block(self.term.label, len(powers), line)
        most = width.cells + 2 if width.cells else None
        return Component(self.term.label, self.covariate, self.lines(problem, width), by, most)

    def lines(self, problem: Problem, width: Width) -> Lines:
        if width.h is None:
            return BlendedLines(problem.axis(self.term, self.covariate), width.cells)
        if not width.nodes_per_h:
            return BlendedLines(*even_axis(self.x(problem), width.h, 2, self.term))
        term = self.term
        return GridLines.over(
            self.x(problem), width.h, kernel_of(term), term.degree, width.nodes_per_h, term.bounds
        )


@dataclass(frozen=True)
class Width:
    """A curve's resolution: `cells` on a warped axis, or a bandwidth `h`.

    With `nodes_per_h` the curve is the textbook one, on a grid at least that fine.
    """

    cells: int = 0
    h: float | None = None
    nodes_per_h: float = 0


def curves_of(terms: tuple[Term, ...]) -> list[Curve]:
    """Curves with `by` come last, so that they give way where they overlap other terms."""
    return [
        Curve(term, covariate, level)
        for term in sorted(terms, key=lambda term: term.by is not None)
        if not term.linear
        for covariate in range(len(term.covariates))
        for level in (range(len(term.levels)) if term.levels else [None])
    ]


def additive_columns(
    problem: Problem, widths: dict[Curve, Width], products: tuple[Pair, ...] = ()
) -> Columns:
    """The linear terms, a constant if the formula has no intercept, the products and the curves."""

    def make() -> Columns:
        if problem.origin:
            return additive_columns(problem.origin, widths, products).reweighted(problem.sample)
        blocks: list[Block | Component] = [*linear_blocks(problem)]
        if widths and all(term.label != INTERCEPT for term in problem.terms):
            blocks.append(Block.constant(next(iter(widths)).term.label))
        blocks += [product_block(problem, pair) for pair in products]
        blocks += [curve.block(problem, width) for curve, width in widths.items()]
        return Columns.of(blocks, problem.sample)

    return problem.remember((*widths.items(), *products), make)


def linear_blocks(problem: Problem) -> list[Block]:
    """Standardised, so that the normal equations keep their precision."""
    centred, blocks = any(term.label == INTERCEPT for term in problem.terms), []
    for term in problem.terms:
        if term.linear:
            x, w = problem.x(term), problem.sample.weights
            centre, scale = _location(x, w, centred and term.label != INTERCEPT)
            blocks.append(Block(term.label, x.shape[1], partial(_standard, centre, scale)))
    return blocks


def even_axis(x: Array, half_width: float, fewest: int, term: Term) -> tuple[Axis, int]:
    axis, cells = Axis.even(x, half_width, fewest)
    limits.NODES.check(cells + 1, term.label)
    return axis, cells


def kernel_name(term: Term) -> str:
    return term.kernel or "epanechnikov"


def kernel_of(term: Term) -> Kernel:
    return KERNELS[kernel_name(term)]


def _location(x: Array, w: Array, centred: bool = True) -> tuple[Array, Array]:
    centre = x[0] + w @ (x - x[0]) / w.sum() if centred else np.zeros(x.shape[1:])
    scale = np.sqrt(w @ np.square(x - centre) / w.sum())
    return centre, np.where(scale > 0, scale, 1.0)


def _standard(centre: Array, scale: Array, x: Array) -> Array:
    return (x - centre) / scale


def _line(
    covariate: int,
    centre: Array,
    scale: Array,
    powers: Array,
    by: Callable[[Array], Array] | None,
    x: Array,
) -> Array:
    columns = _standard(centre, scale, x[:, [covariate]]) ** powers
    return by(x)[:, None] * columns if by else columns
