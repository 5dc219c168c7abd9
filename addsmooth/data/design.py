"""A parsed formula with what it learned from the training rows. It turns any rows into arrays."""

from __future__ import annotations

import ast
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic.parser.types import Term as FormulaicTerm

from addsmooth import limits
from addsmooth.data import labels, table
from addsmooth.data.evaluation import Evaluator, PlainColumns, Scope
from addsmooth.data.expansion import basis_size
from addsmooth.data.factors import learn_levels
from addsmooth.data.linear import LinearEncoder
from addsmooth.data.names import kept
from addsmooth.data.options import checked_options
from addsmooth.data.parse import Call, Parsed
from addsmooth.errors import SmoothError
from addsmooth.projection.points import Array, Points
from addsmooth.terms.linear import FactorTerm, LinearTerm
from addsmooth.terms.random import RandomTerm
from addsmooth.terms.smooth import SmoothTerm
from addsmooth.terms.term import Term, Terms

MANY_LEVELS = 30  # a main effect with more is kept as a column of codes, and not as dummies


class Design:
    """`context` holds the caller's functions and constants, and `options` those of each call.

    With what another design `learned`, nothing is learned again, and `columns` may be empty.
    """

    def __init__(
        self,
        parsed: Parsed,
        columns: PlainColumns,
        context: Mapping[str, Any],
        options: Sequence[Mapping[str, Any]],
        learned: Mapping[str, Any] | None = None,
    ) -> None:
        self.parsed, self.columns, self.context = parsed, columns, context
        self.evaluator = Evaluator(parsed, context, dict(learned["state"]) if learned else {})
        self.response_name = parsed.response_name
        self.predictors = parsed.columns(parsed.predictors)
        self.rows = len(next(iter(columns.values())))
        self.options = [
            checked_options(self._label(call), given, len(call.arguments))
            for call, given in zip(parsed.calls, options, strict=True)
        ]
        scope = self.evaluator.scope(columns)
        self.levels = dict(learned["levels"]) if learned else self._learned_levels(scope)
        self._coded = {t: t.factors[0].expr for t in parsed.linear if self._is_coded(t, learned)}
        dense = [term for term in parsed.linear if term not in self._coded]
        times = [alias for alias, values in scope.items() if values.dtype.kind in "mM"]
        known = learned and learned["linear"]
        computed = {code: own for code, own in self.levels.items() if self._is_computed(code)}
        width = self._width(dense)
        self._linear = LinearEncoder(self.evaluator, dense, times, computed, width, known)
        if learned:
            self.terms = Terms(learned["terms"])
            self._whole_column_codes = learned["whole_column_codes"]
        self.points = self.encode(columns, self.rows)
        self.columns = {**columns, **dict(self._shared())}
        if not learned:
            called = map(self._called_term, parsed.calls, self.options)
            self.terms = Terms([*self._linear_terms(), *called])

    @property
    def learned(self) -> dict[str, Any]:
        """All that encoding needs of the training rows, as plain data."""
        own = {"state": self.evaluator.state, "levels": self.levels, "linear": self._linear.learned}
        return own | {"terms": self.terms, "whole_column_codes": self._whole_column_codes}

    def without_rows(self) -> Design:
        empty = {name: values[:0].copy() for name, values in self.columns.items()}
        return Design(self.parsed, empty, self.context, self.options, self.learned)

    def taken(self, rows: Array) -> dict[str, pd.Series]:
        """Return the columns of the predictors and the offsets, in some of the training rows."""
        names = self.parsed.columns([*self.parsed.predictors, *self.parsed.offsets])
        return {name: self.columns[name].iloc[rows].reset_index(drop=True) for name in names}

    def conformed(self, columns: PlainColumns) -> dict[str, pd.Series]:
        """Return new columns in the kinds, and with the spellings, that they had in the fit."""
        new = {name: table.conform(x, self.columns[name], name) for name, x in columns.items()}
        return {name: labels.spelled_like(x, self.columns[name], name) for name, x in new.items()}

    def encode(
        self, columns: PlainColumns, rows: int, moved: tuple[str, pd.Series] | None = None
    ) -> Points:
        """`moved` gives a column other values, except where it serves as a factor.

        A random effect whose columns are absent is zero.
        """
        if not rows:
            return Points({term.label: np.zeros((0, term.width)) for term in self.terms})
        scope = self.evaluator.scope(columns)
        if moved:
            scope[self.parsed.names.alias(moved[0])] = moved[1]
        if moved or columns is not self.columns:
            self._check_row_wise({**columns, moved[0]: moved[1]} if moved else columns)
        as_before = self.evaluator.scope(columns) if moved else scope
        fixed = [code for code in self.levels if code in self._fixed]
        codes = {code: self._codes(code, as_before, rows) for code in fixed}
        terms = self._linear.arrays(scope, codes, rows)
        for term, code in self._coded.items():
            reference = float(self.parsed.has_intercept)
            terms[self._linear.label(term)] = codes[code][:, None] - reference
        for call in self.parsed.calls:
            data = np.zeros((len(call.data), rows))
            absent = not set(self.parsed.columns(call.data)) <= set(columns)
            data[0] = -float(absent)
            for k, code in enumerate(() if absent else call.data):
                if call.kind == "re" and not k:
                    data[k] = self._codes(code, as_before, rows, unseen=True)
                elif (factor := self._factor_code(call, k)) is not None:
                    data[k] = codes[factor]
                else:
                    clock = self._by_clock(call, k)
                    data[k] = self.evaluator.numbers(code, scope, rows, clock=clock)
            terms[self._label(call)] = data.T
        return Points(terms)

    def offset(self, columns: PlainColumns, rows: int, using: Collection[str] = ()) -> Array:
        """Sum the formula's offset() terms: all, or those `using` any of some columns."""
        uses = {code: set(self.parsed.columns([code])) for code in self.parsed.offsets}
        codes = [code for code in uses if not using or uses[code] & set(using)]
        scope = self.evaluator.scope({name: columns[name] for name in self.parsed.columns(codes)})
        return sum((self.evaluator.numbers(code, scope, rows) for code in codes), np.zeros(rows))

    def values(self, name: str) -> pd.Series:
        """A column, covariate or factor of the training rows, by its name in the formula."""
        if name in self.columns:
            return self.evaluator.scope({name: self.columns[name]})[self.parsed.names.alias(name)]  # type: ignore[no-any-return]
        code = next(code for code in self.parsed.predictors if self.evaluator.show(code) == name)
        return self.evaluator.column(code, self.evaluator.scope(self.columns), self.rows)

    def sources(self, term: Term) -> list[str]:
        """The columns that a term is computed from."""
        return self._sources[term.label]

    def terms_using(self, column: str | int) -> Terms:
        return Terms(term for term in self.terms if column in self.sources(term))

    def is_grouping(self, name: str | int) -> bool:
        """Say whether a name is that of a random effect, or of a column that only those use."""
        named = (name in (term.label, *self.sources(term)) for term in self.terms.random)
        return any(named) and not self.terms_using(name).fixed

    def columns_of(self, name: str) -> list[str]:
        """The columns that a covariate is computed from."""
        return self._columns_by_name.get(name, [])

    def factors_of(self, term: Term) -> list[str]:
        """The codes of a term's factors."""
        return [code for code in self._codes_of[term.label] if code in self.levels]

    def is_main_effect(self, term: Term) -> bool:
        """Whether a linear term is one factor, or one number."""
        first, *more = self._codes_of[term.label]
        return not more and first != "1" and (first in self.levels or len(term.covariates) == 1)

    def is_discrete(self, name: str) -> bool:
        """Whether a column or an expression serves as a factor."""
        alias = self.parsed.names.alias(name) if name in self.columns else None
        marked = (f"C({kept(alias)})", f"C({kept(alias)},") if alias else ()
        return any(name == self.evaluator.show(c) or c.startswith(marked) for c in self.levels)

    def is_numeric(self, name: str) -> bool:
        """Whether a column has a slope: somewhere it enters as a number that varies smoothly."""
        values, alias = self.columns[name], self.parsed.names.alias(name)
        each = ((call, k) for call in self.parsed.calls for k in range(len(call.data)))
        factors = {call.data[k] for call, k in each if self._factor_code(call, k)}
        plain = [c for c in self.parsed.predictors if c not in self.levels and alias in c]
        linear = {factor.expr for term in self.parsed.linear for factor in term.factors}
        number = values.dtype != bool and not table.is_text(values)
        return number and any(code in linear or code not in factors for code in plain)

    def held_at(self, statistic: str, weights: Array) -> dict[str, Any]:
        """Return each numeric predictor's weighted "mean" or "median"."""
        numeric = [k for k in self.predictors if self.is_numeric(k) and not self.is_discrete(k)]
        return {name: table.typical(self.columns[name], statistic, weights) for name in numeric}

    def in_empty_cells(self, columns: PlainColumns, rows: int) -> list[str]:
        """List the interactions of factors in which some rows have a cell that the fit lacked."""

        def cells(term: Term, own: PlainColumns, count: int) -> Array:
            factors, scope = self.factors_of(term), self.evaluator.scope(own)
            codes = [self._codes(code, scope, count) for code in factors]
            return np.ravel_multi_index(codes, [len(self.levels[code]) for code in factors])

        crossed = [term for term in self.terms.linear if self.factors_of(term)[1:] and self.rows]
        seen = {term: cells(term, self.columns, self.rows) for term in crossed}
        return [t.label for t in crossed if not np.isin(cells(t, columns, rows), seen[t]).all()]

    @cached_property
    def _codes_of(self) -> dict[str, tuple[str, ...]]:
        factors = {term: tuple(f.expr for f in term.factors) for term in self.parsed.linear}
        linear = {self._linear.label(term): codes for term, codes in factors.items()}
        return linear | {self._label(call): call.data for call in self.parsed.calls}

    @cached_property
    def _sources(self) -> dict[str, list[str]]:
        return {label: self.parsed.columns(codes) for label, codes in self._codes_of.items()}

    @cached_property
    def _columns_by_name(self) -> dict[str, list[str]]:
        show, columns = self.evaluator.show, self.parsed.columns
        return {show(code): columns([code]) for code in self.parsed.predictors}

    @cached_property
    def _fixed(self) -> set[str]:
        """The codes outside random effects."""
        each = self._codes_of.items()
        return {code for label, codes in each if not label.startswith("re(") for code in codes}

    def _shared(self) -> Iterator[tuple[str, pd.Series]]:
        """Yield the columns that a smooth term holds unchanged, as views of it, to save memory."""
        for call in self.parsed.calls:
            for code, x in zip(
                call.arguments, self.points.terms[self._label(call)].T, strict=False
            ):
                name = self.parsed.names.column(code)
                if name and code not in self.levels and self.columns[name].dtype == float:
                    yield name, pd.Series(x, copy=False)

    def _check_row_wise(self, columns: PlainColumns) -> None:
        """An expression such as x - x.mean() would mean something else on other rows."""
        for code in self._whole_column_codes:
            names = self.parsed.columns([code])
            if not all(np.array_equal(columns[name], self.columns[name]) for name in names):
                raise SmoothError(
                    f"{self.evaluator.show(code)} depends on other rows, so it cannot be computed "
                    "for new ones. Use center() or scale(), or make it a column of the table."
                )

    @cached_property
    def _whole_column_codes(self) -> list[str]:
        names, codes = self.parsed.names, [*self.parsed.predictors, *self.parsed.offsets]
        computed = [c for c in codes if names.columns(c) and not names.column(c) and " @ " not in c]
        return [code for code in computed if not self.evaluator.is_row_wise(code, self.columns)]

    def _learned_levels(self, scope: Scope) -> dict[str, pd.Index]:
        for code in self.parsed.predictors:  # finding the levels evaluates them all
            limits.LINEAR_COLUMNS.check(size := basis_size(code), self.evaluator.show(code))
            limits.LINEAR_CELLS.check(size * self.rows, self.evaluator.show(code))
        return learn_levels(self.evaluator, scope, self.rows)

    def _is_computed(self, code: str) -> bool:
        """Say whether formulaic would not know a factor as one: a boolean, or computed text."""
        plain = self.parsed.names.column(code) and self.levels[code].dtype != bool
        return self.parsed.by_dtype and not (plain or code.startswith("C("))

    def _by_clock(self, call: Call, k: int) -> bool:
        """Say whether a call's k-th column is cyclic, so that a time follows its local clock."""
        periods = self.options[self.parsed.calls.index(call)].get("period", ())
        return self.parsed.by_dtype and k < len(periods) and periods[k] < np.inf

    def _factor_code(self, call: Call, k: int) -> str | None:
        """The factor that a call's k-th column is. A `by` is one if C() makes it so anywhere."""
        code = call.data[k]
        if call.kind == "re" or (k < len(call.arguments) and code not in self.levels):
            return code if call.kind == "re" and not k else None
        if k < len(call.arguments):
            numbers = self.levels[code].dtype.kind in "biuf" and not code.startswith("C(")
            return code if call.kind in ("lla", "ladd") and not numbers else None
        marked = self.parsed.as_in_r and self.parsed.names.column(code) and f"C({kept(code)})"
        return next((own for own in (code, marked) if own and own in self.levels), None)

    def _is_coded(self, term: FormulaicTerm, learned: Mapping[str, Any] | None) -> bool:
        """Say whether it is a factor with many plain dummies, which no other linear term has."""
        code = term.factors[0].expr
        if learned:
            label = self.evaluator.show(code)
            coded = [own.label for own in learned["terms"] if own.coded]
            return not term.factors[1:] and label in coded
        if len(term.factors) > 1 or len(self.levels.get(code, ())) <= MANY_LEVELS:
            return False
        tree = ast.parse(code, mode="eval").body
        marked = isinstance(tree, ast.Call) and ast.unparse(tree.func) == "C"
        plain = not (marked and (tree.args[1:] or tree.keywords))  # type: ignore[attr-defined]
        others = [f.expr for other in self.parsed.linear if other != term for f in other.factors]
        referenced = self.parsed.has_intercept or not set(others) & set(self.levels)
        return plain and referenced and code not in others

    def _width(self, dense: Sequence[FormulaicTerm]) -> int:
        """Refuse too many columns before they are encoded."""
        codes = [f.expr for term in dense for f in term.factors if f.expr in self.levels]
        for code in codes:
            limits.LEVELS.check(len(self.levels[code]), self.evaluator.show(code))
        sizes = [[self._columns_in(f.expr) for f in term.factors] for term in dense]
        width = sum(map(math.prod, sizes))
        limits.LINEAR_COLUMNS.check(width, "The formula")
        limits.LINEAR_CELLS.check(width * self.rows, "The formula")
        return width

    def _columns_in(self, code: str) -> int:
        return len(self.levels[code]) if code in self.levels else basis_size(code)

    def _codes(self, code: str, scope: Scope, rows: int, unseen: bool = False) -> Array:
        """Each row's position among the levels seen in the fit. With `unseen`, -1 for another."""
        values = self.evaluator.factor(code, scope, rows)
        levels = self.levels[code]
        name = self.evaluator.show(code)
        if values.hasnans:
            raise SmoothError(f"{name} is missing in some rows. Give them a level.")
        own = values.cat.categories
        kind = own.dtype if own.dtype == levels.dtype else object
        position = levels.astype(kind).get_indexer(own.astype(kind))
        codes = position[values.cat.codes]
        if not unseen and (codes < 0).any():
            raise SmoothError(
                f"{name} has the level {values[codes < 0].tolist()[0]!r}, "
                f"which the fit did not see. Its levels are {', '.join(map(str, levels[:20]))}."
            )
        return np.asarray(codes)

    def _linear_terms(self) -> list[Term]:
        names, terms = self._linear.column_names(), list[Term]()
        for term in self.parsed.linear:
            label, treated = self._linear.label(term), self.parsed.has_intercept
            if term in self._coded:
                levels = self.levels[self._coded[term]][int(treated) :].tolist()
                dummies = tuple(f"{label}[{'T.' * treated}{level}]" for level in levels)
                terms.append(FactorTerm(label, "linear", dummies))
            else:
                terms.append(LinearTerm(label, "linear", names[label]))
        return terms

    def _called_term(self, call: Call, options: Mapping[str, Any]) -> Term:
        label, count = self._label(call), len(call.arguments)
        codes = [self._factor_code(call, k) for k in range(len(call.data))]
        levels = [tuple(map(str, self.levels[code].tolist())) if code else None for code in codes]
        names = tuple(self.evaluator.show(code).replace(" @ ", ":") for code in call.arguments)
        if call.kind == "re":
            return RandomTerm(label, "re", names, factors=tuple(levels), curved=call.curved)
        by = call.by and self.evaluator.show(call.by)
        factors = tuple(levels[:count]) if any(levels[:count]) else ()
        data = names, by, levels[-1] if by else None, factors
        return SmoothTerm(label, call.kind, *data, **options, additive=call.additive)

    def _label(self, call: Call) -> str:
        label = self.evaluator.show(call.code)
        return label.replace(" @ ", ":") if call.kind == "re" else label
