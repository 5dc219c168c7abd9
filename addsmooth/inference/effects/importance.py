"""How much each column matters to a fit, by Sobol's (2001) shares of the predictor's variance."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.data.names import gap_of
from addsmooth.errors import SmoothError
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.tests.significance import column_pvalues
from addsmooth.projection.points import Array, Points
from addsmooth.search.ordering import evenly
from addsmooth.terms.parts import Finding
from addsmooth.terms.term import Term

SWAPS = 2000  # pairs of rows that exchange a column's values
MAIN_BINS = 12  # a main effect inside an interaction is a broken line with so many pieces


def importance(analysis: Analysis) -> pd.DataFrame:
    """Tabulate each column's `total` and `main` share, `edf` and `pvalue`, the largest first."""
    frame = shares(analysis)
    return frame.assign(pvalue=pd.Series(column_pvalues(analysis, list(frame.index)), dtype=float))


def shares(analysis: Analysis) -> pd.DataFrame:
    """Tabulate all but the p-values."""
    return analysis.fit.problem.remember("importance", lambda: _Swaps(analysis).table()).copy()


@dataclass(frozen=True, eq=False)
class _Swaps:
    """Some rows, each with a donor among them from which it takes one column at a time.

    Half the mean squared change of the predictor is the column's total effect (Jansen 1999).
    """

    analysis: Analysis

    def table(self) -> pd.DataFrame:
        analysis, design = self.analysis, self.analysis.design
        used = [name for term in design.terms.fixed for name in design.sources(term)]
        if not (names := analysis.observations.request.sources(used)):
            raise SmoothError("The model has no covariate.")
        whole = max(self._variance(analysis.fit.read(self._points)), 1e-300)
        found = pd.DataFrame([self._effects(name) for name in names], names, ["total", "main"])
        frame = (found / whole).clip(0, 1)
        frame["edf"] = self._edf(found.total - found.main)
        return frame.sort_values("total", ascending=False, kind="stable").rename_axis("covariate")

    def _effects(self, name: str) -> tuple[float, float]:
        """Return a column's total effect and its main one. They are equal where it is additive."""
        own, donors, fit = {name, gap_of(name)}, self._donors, self.analysis.fit
        if fit.by_parts:
            parts = [part for part, columns in self._parts if columns & own]
            alone = [part for part, columns in self._parts if columns and columns <= own]
            joint = [part for part in parts if part not in alone]
            curve, read = self._reader(alone)(self._points), self._reader(joint) if joint else None
        else:
            curve, read = np.zeros(len(donors)), fit.read
        if read is None:
            return self._variance(curve), self._variance(curve)
        change = curve[donors] - curve + read(self._swapped(own)) - read(self._points)
        shapes = np.column_stack([curve, self._shapes(name)])
        roots = np.sqrt(self._weights * self._weights[donors])
        steps = (shapes[donors] - shapes) * roots[:, None]
        slopes = np.linalg.lstsq(steps, roots * change, rcond=1e-9)[0]
        rest = np.sum(np.square(roots * change - steps @ slopes)) / np.sum(roots**2) / 2
        main = self._variance(shapes @ slopes)
        return main + rest, main

    def _edf(self, joint: pd.Series) -> pd.Series:
        """Share each part's df among its columns, by how much each interacts in all."""
        analysis, edf = self.analysis, Counter[str]()
        sources = analysis.observations.request.sources
        each = [(part.edf, columns) for part, columns in self._parts]
        if not analysis.fit.by_parts:
            terms, design = analysis.design.terms.fixed, analysis.design
            each = [(analysis.edf_by_term[term.label], {*design.sources(term)}) for term in terms]
        for spent, columns in each:
            weights = np.sqrt(joint[sources(columns)] + 1e-300)
            edf.update((spent * weights / weights.sum()).to_dict())
        return pd.Series(edf, dtype=float).reindex(joint.index, fill_value=0.0)

    def _shapes(self, name: str) -> Array:
        """Return columns that span the main effects of a column, roughly."""
        columns, rows = self.analysis.design.columns, self._rows
        values = columns[name].iloc[rows]
        if table.is_factor(values):
            codes = values.cat.codes.to_numpy()
            shapes = codes[:, None] == np.argsort(-np.bincount(codes))[: 4 * MAIN_BINS]
        else:
            x = table.numbers(values, name)
            knots = np.unique(np.quantile(x, np.linspace(0, 1, MAIN_BINS + 1)))
            shapes = np.transpose([np.interp(x, knots, hat) for hat in np.eye(len(knots))])
        marks = [columns[gap_of(name)].iloc[rows]] if gap_of(name) in columns else []
        return np.column_stack([shapes, *marks]).astype(float)

    def _swapped(self, names: set[str]) -> Points:
        """Return the points with some columns taken from the donors."""
        design, terms = self.analysis.design, dict(self._points.terms)
        for term in (term for term in design.terms.fixed if names & {*design.sources(term)}):
            each = [self._sources(term, j) for j in range(term.width)]
            if any(own & names and own - names for own in each):  # as in x:z, or in s(x / z)
                columns = design.taken(self._rows)
                given = {
                    k: columns[k].iloc[self._donors].reset_index(drop=True)
                    for k in names & {*columns}
                }
                return self.analysis.averages.fixed(design.encode(columns | given, len(self._rows)))
            x, moved = terms[term.label], [bool(own & names) for own in each]
            terms[term.label] = np.where(moved, x[self._donors], x)
        return Points(terms)

    def _sources(self, term: Term, j: int) -> set[str]:
        """Return the table's columns that make one column of a term's data."""
        design = self.analysis.design
        written = (*term.covariates, term.by or "")
        return {*(design.sources(term) if term.linear else design.columns_of(written[j]))}

    def _reader(self, parts: Sequence[Finding]) -> Callable[[Points], Array]:
        fit = self.analysis.fit
        blocks = fit.blocks_of(parts)
        return lambda at: blocks.read(fit.coefficients, at)[:, 0]

    def _variance(self, values: Array) -> float:
        return float(np.cov(values, aweights=self._weights, ddof=0))

    @cached_property
    def _parts(self) -> list[tuple[Finding, set[str]]]:
        """Each part of the fixed terms, with the table's columns that it depends on."""
        terms, found = {term.label: term for term in self.analysis.design.terms.fixed}, []
        for part in (part for part in self.analysis.fit.findings if part.term in terms):
            term = terms[part.term]
            places = [0] if term.linear else [*part.covariates, *[-1] * bool(term.by)]
            found.append((part, set[str]().union(*(self._sources(term, j) for j in places))))
        return found

    @cached_property
    def _rows(self) -> Array:
        """An even sample of the rows. Few rows are all taken several times, to meet more donors."""
        order = self.analysis.fit.problem.unweighted.order
        repeats = max(SWAPS // len(order), 1) if self.analysis.effects.cheap else 1
        return np.tile(evenly(order, SWAPS), repeats)

    @cached_property
    def _donors(self) -> Array:
        return np.random.default_rng(0).permutation(len(self._rows))

    @cached_property
    def _weights(self) -> Array:
        return np.asarray(self.analysis.response.weights[self._rows])

    @cached_property
    def _points(self) -> Points:
        analysis = self.analysis
        return analysis.averages.fixed(analysis.design.points).take(self._rows)
