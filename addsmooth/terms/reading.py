"""A fitted smooth term, read in the paper's words: bandwidths, windows, λ, η(x) and W2(x)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from addsmooth.projection.bases.axis import REACH
from addsmooth.projection.bases.basis import Basis
from addsmooth.projection.bases.components import Component
from addsmooth.projection.bases.directions import Contrasts, Directions, Waves
from addsmooth.projection.bases.products import Product, Window
from addsmooth.projection.bases.remainder import Remainder
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.points import Array, Points
from addsmooth.terms.curves import Curve, curves_of
from addsmooth.terms.parts import Finding
from addsmooth.terms.term import Smooth, Term, Terms

SAY = 0.3  # the effective df below which a product or a window does not count
CELLS_PER_DF = 1.15  # of plain smooth backfitting, beyond the line


@dataclass(frozen=True, eq=False)
class Reading:
    """`chosen` has the term's rows of the tuning table.

    `blocks` and `coefficients` are the term's own, and `in_products` marks the products' columns.
    `reach` is each covariate's half-width of additivity far from any window, in ranges.
    """

    chosen: dict[tuple[str, str], dict[str, float]]
    blocks: Blocks
    coefficients: Array
    in_products: Array
    reach: Array
    windows: tuple[Window, ...]

    @classmethod
    def of_terms(
        cls, terms: Sequence[Term], selection: Any, coefficients: Array
    ) -> dict[str, Reading]:
        blocks = selection.columns.blocks
        firsts = {span.start: basis for basis, span in blocks.placed if basis.size}
        readings = {}
        for term in Terms(terms).smooth:
            found = [f for f in selection.findings if f.term == term.label and len(f.columns)]
            parts = [(f, firsts.get(int(f.columns[0]), blocks.grouped)) for f in found]
            readings[term.label] = cls._of(term, parts, blocks, coefficients)
        return readings

    @classmethod
    def _of(
        cls, term: Smooth, parts: list[tuple[Finding, Any]], blocks: Blocks, coefficients: Array
    ) -> Reading:
        chosen = {curve.key: _row(curve, parts) for curve in curves_of((term,))}
        own = [(b, span) for b, span in blocks.placed if b.term == term.label and term.multivariate]
        columns = np.array([k for _, span in own for k in range(span.start, span.stop)], int)
        products = [f for f, _ in parts if f.role in ("product", "remainder")]
        in_products = np.isin(columns, [k for f in products for k in f.columns])
        reach = np.ones(len(term.covariates))
        reach[[j for f in products if f.edf > SAY for j in f.covariates]] = 0.5
        for finding, basis in parts:
            for j in finding.covariates if finding.role == "lattice" and term.window else ():
                axis = basis.lattice.axes[j][0]
                reach[j] = min(term.window[j] / (axis.high - axis.low), 1)  # type: ignore[index]
        joint = [(f, basis) for f, basis in parts if f.edf > SAY and len(f.covariates) > 1]
        windows = tuple(basis for f, basis in joint if f.role == "window")
        bases = Blocks(tuple(basis for basis, _ in own))
        return cls(chosen, bases, coefficients[columns], in_products, reach, windows)

    def additivity(self, at: Points) -> tuple[Array, Array]:
        """η: the geometric mean of the half-widths, on covariates scaled to [-1, 1]. And W2."""
        logs = np.tile(np.log(self.reach), (len(at), 1))
        for window in sorted(self.windows, key=lambda window: -window.width):
            inside = np.sqrt(np.abs(np.asarray(window.select(np.arange(1)).rows(at)))).clip(max=1)
            own = [factor.covariate for factor in window.factors]
            logs[:, own] += inside * np.minimum(np.log(window.width) - logs[:, own], 0)
        squares = np.square(self.blocks.matrix(at) * self.coefficients)
        share = squares[:, self.in_products].sum(axis=1) / np.maximum(squares.sum(axis=1), 1e-300)
        return 2 * np.exp(logs.mean(axis=1)), 1 - share

    def narrowed(self, factor: float) -> Reading:
        rows = {key: {k: factor * v for k, v in row.items()} for key, row in self.chosen.items()}
        return replace(self, chosen=rows)


def _row(curve: Curve, parts: list[tuple[Finding, Any]]) -> dict[str, float]:
    term, j = curve.term, curve.covariate
    own = [(f, basis) for f, basis in parts if j in f.covariates and f.level == curve.level]
    shares = {basis: REACH / (CELLS_PER_DF * f.edf + 1e-12) for f, basis in own}
    curves = (_half_width(basis, j, shares[basis]) for f, basis in own if f.role == "curve")
    h = curve.given or next(curves, np.inf)
    if not term.multivariate:
        return {"h": h}
    joint = [(f, basis) for f, basis in own if len(f.covariates) > 1 and f.edf > SAY]
    shares = {b: b.width if f.role == "window" else 0.5 for f, b in joint if f.role != "lattice"}
    widths = [_half_width(basis, j, share) for basis, share in shares.items()]
    window = term.window[j] if term.window else min(widths, default=np.inf)
    row = {"window": window, "local_h": curve.given or min(h, window), "additive_h": h}
    penalties = [1 / f.variances.max() for f, _ in joint if f.role in ("product", "remainder")]
    mixed = {"h": term.h[j] if term.h else np.nan, **row, "penalty": min(penalties, default=np.inf)}
    return row if term.kind == "ladd" else mixed


def _half_width(basis: Basis, covariate: int, share: float) -> float:
    """A share of the covariate's axis in data units; infinite beyond five times the range."""
    if isinstance(basis, Component):
        axis = basis.lines.axis  # type: ignore[attr-defined]
    else:
        assert isinstance(basis, Product | Window | Remainder)
        factor: Directions = next(f for f in basis.factors if f.covariate == covariate)
        if isinstance(factor, Contrasts | Waves):
            return getattr(factor, "period", np.nan) * share if share < 5 else np.inf
        axis = factor.lines.axis  # type: ignore[attr-defined]
    return float(axis.half_width(REACH / share)) if share < 5 else np.inf
