"""A parsed formula with what it learned from the training rows. It turns any rows into arrays."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec
from formulaic.materializers import FactorValues
from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_eval

from addsmooth import limits
from addsmooth.errors import SmoothError
from addsmooth.formula import table
from addsmooth.formula.names import kept
from addsmooth.formula.options import checked_options
from addsmooth.formula.parse import Call, Parsed
from addsmooth.projection.points import Array, Points
from addsmooth.terms import INTERCEPT, Term

Columns = Mapping[str, pd.Series]  # plain columns of equal length, with nothing missing


class Design:
    """`context` holds the caller's functions and constants, and `options` those of each call."""

    def __init__(
        self,
        parsed: Parsed,
        columns: Columns,
        context: Mapping[str, Any],
        options: Sequence[Mapping[str, Any]],
    ) -> None:
        self.parsed, self.columns, self.context = parsed, columns, context
        self.response_name = parsed.names.show(parsed.response)
        self.predictors = parsed.columns(parsed.predictors)
        self._linear_columns = parsed.columns(
            [f.expr for t in parsed.linear for f in t.factors if parsed.names.column(f.expr)]
        )
        self.rows = len(next(iter(columns.values())))
        self._state: dict[str, Any] = {}  # of transforms such as center()
        self._levels: dict[str, pd.Index] = {}
        self._spec: ModelSpec | None = None

        self.y = self._numbers(parsed.response, self._scope(columns), self.rows, table.AS_RESPONSE)
        self._learn_levels()
        self.points = self.encode(columns, self.rows)
        self.options = [
            checked_options(self._show(call.code), given, len(call.arguments))
            for call, given in zip(parsed.calls, options, strict=True)
        ]
        self.terms = (*self._linear_terms(), *map(self._smooth_term, parsed.calls, self.options))

    def encode(self, columns: Columns, rows: int) -> Points:
        if columns is not self.columns:
            self._check_row_wise(columns)
        scope = self._scope(columns)
        codes = {code: self._codes(code, scope, rows) for code in self._levels}
        terms = self._linear_arrays(scope, rows)
        for call in self.parsed.calls:
            data = [self._numbers(code, scope, rows) for code in call.arguments]
            if call.by:
                data.append(
                    codes[call.by] if call.by in codes else self._numbers(call.by, scope, rows)
                )
            terms[self._show(call.code)] = np.array(data, float).T
        return Points(terms)

    def values(self, name: str) -> pd.Series:
        """A column, covariate or factor of the training rows, by its name in the formula."""
        if name in self.columns:
            return self._scope({name: self.columns[name]})[self.parsed.names.alias(name)]
        code = next(code for code in self.parsed.predictors if self._show(code) == name)
        return self._evaluate(code, self._scope(self.columns), self.rows)

    def sources(self, term: Term) -> list[str]:
        """The columns that a term is computed from."""
        codes = {self._show(call.code): call.data for call in self.parsed.calls}
        for linear in self.parsed.linear:
            codes[self._label(linear)] = tuple(factor.expr for factor in linear.factors)
        return self.parsed.columns(codes[term.label])

    def terms_using(self, column: str | int) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if column in self.sources(term))

    def columns_of(self, name: str) -> list[str]:
        """The columns that a covariate is computed from."""
        return self.parsed.columns(
            [code for code in self.parsed.predictors if self._show(code) == name]
        )

    def is_main_effect(self, term: Term) -> bool:
        """Whether a linear term is one factor, or one number."""
        codes = [code for code in self.parsed.predictors if self._show(code) == term.label]
        return bool(codes) and (codes[0] in self._levels or len(term.covariates) == 1)

    def is_discrete(self, name: str) -> bool:
        """Whether a column or an expression serves as a factor."""
        marked = (f"C({kept(self.parsed.names.alias(name))}",) if name in self.columns else ()
        return any(name == self._show(code) or code.startswith(marked) for code in self._levels)

    def encode_linear(self, columns: Columns, name: str, values: pd.Series) -> Points:
        """The linear terms with one numeric column changed, except where it serves as a factor."""
        self._check_row_wise({**columns, name: values})
        scope = self._scope(columns) | {self.parsed.names.alias(name): values}
        return Points(self._linear_arrays(scope, len(values)))

    def held_at(self, statistic: str, factors: bool = False) -> dict[str, pd.Series]:
        """The predictors at their "mean" or "median". Factors stay, or take their mode."""
        discrete, held = self.parsed.columns(self._levels), {}
        for name in self.predictors:
            values = self.columns[name]
            if name not in discrete and not table.is_factor(values) and values.dtype != bool:
                values = pd.Series(values.agg(statistic), values.index)
            elif factors:
                values = pd.Series(values.mode()[0], values.index, values.dtype)
            held[name] = values
        return held

    def _check_row_wise(self, columns: Columns) -> None:
        """An expression such as x - x.mean() would mean something else on other rows."""
        for code in self._whole_column_codes:
            names = self.parsed.columns([code])
            if not all(np.array_equal(columns[name], self.columns[name]) for name in names):
                raise SmoothError(
                    f"{self._show(code)} depends on other rows, so it cannot be computed for new "
                    "ones. Use center() or scale(), or make it a column of the table."
                )

    @cached_property
    def _whole_column_codes(self) -> list[str]:
        names = self.parsed.names
        computed = [c for c in self.parsed.predictors if names.columns(c) and not names.column(c)]
        return [code for code in computed if not self._is_row_wise(code)]

    def _is_row_wise(self, code: str) -> bool:
        """Whether its values stay the same when the lowest, or the highest, rows stand alone."""
        whole = {name: self.columns[name] for name in self.parsed.columns([code])}
        expected = _as_array(self._run(code, self._scope(whole)))
        order = np.argsort(next(iter(whole.values()))[:1000].to_numpy())
        for rows in np.split(order, [len(order) // 2]):
            part = {name: values[rows].reset_index(drop=True) for name, values in whole.items()}
            try:
                found = _as_array(self._run(code, self._scope(part)))
            except SmoothError:
                return False
            if expected.dtype.kind == "f":
                same = np.allclose(found, expected[rows], 1e-9, 1e-12 * np.abs(expected).max())
            else:
                same = np.array_equal(found, expected[rows])
            if not same:
                return False
        return True

    def _scope(self, columns: Columns) -> dict[str, Any]:
        scope: dict[str, Any] = {}
        for name, values in columns.items():
            alias = self.parsed.names.alias(name)
            if values.dtype.kind == "f" and name in self._linear_columns:
                _finite(values.to_numpy(), name)
            scope[kept(alias)] = values
            scope[alias] = values.astype(float) if values.dtype.kind in "bi" else values
        return scope

    def _evaluate(self, code: str, scope: Mapping[str, Any], rows: int) -> pd.Series:
        """One value for each row."""
        if code in scope:
            return scope[code]  # type: ignore[no-any-return]
        values = self._run(code, scope)
        if isinstance(values, FactorValues):
            factor = values.__formulaic_metadata__.kind is Factor.Kind.CATEGORICAL
            values = values.__wrapped__
            if factor:
                return pd.Series(values).astype("category")
        if isinstance(values, Mapping) or np.shape(values) != (rows,):
            raise SmoothError(f"{self._show(code)} must give one value for each row.")
        return table.plain(pd.Series(values), self._show(code))

    def _run(self, code: str, scope: Mapping[str, Any]) -> Any:
        try:
            with np.errstate(all="ignore"):
                return stateful_eval(
                    code, {**TRANSFORMS, **self.context, **scope}, {}, self._state, None
                )
        except Exception as error:
            for name in self.parsed.columns([code]):
                table.numbers(scope[self.parsed.names.alias(name)], name)  # text is the usual cause
            raise SmoothError(
                f"Cannot evaluate {self._show(code)}: {self._show(str(error))}"
            ) from error

    def _numbers(
        self, code: str, scope: Mapping[str, Any], rows: int, remedy: str = table.AS_FACTOR
    ) -> Array:
        name = self._show(code)
        return _finite(table.numbers(self._evaluate(code, scope, rows), name, remedy), name)

    def _learn_levels(self) -> None:
        """Find the factors, and refuse those that are likely mistakes before they are encoded."""
        scope = self._scope(self.columns)
        smoothed_only = {code for call in self.parsed.calls for code in call.arguments}
        smoothed_only -= {factor.expr for term in self.parsed.linear for factor in term.factors}
        for code in self.parsed.predictors:
            if code in smoothed_only or not self.parsed.columns([code]):
                continue
            values = scope[code] if code in scope else self._run(code, scope)
            marked = getattr(getattr(values, "__formulaic_metadata__", None), "kind", None)
            text = np.ndim(values) == 1 and pd.Series(values[:0]).dtype.kind in "OUT"
            if marked is Factor.Kind.CATEGORICAL or text:
                values, name = self._evaluate(code, scope, self.rows), self._show(code)
                self._levels[code] = levels = values.cat.remove_unused_categories().cat.categories
                if marked is None and _looks_numeric(levels):
                    table.numbers(values, name)  # raises, naming a value
                limits.LEVELS.check(len(levels), name)
        sizes = [
            math.prod(len(self._levels.get(f.expr, "1")) for f in term.factors)
            for term in self.parsed.linear
        ]
        limits.LINEAR_COLUMNS.check(sum(sizes), "The formula")
        limits.LINEAR_CELLS.check(sum(sizes) * self.rows, "The formula")

    def _codes(self, code: str, scope: Mapping[str, Any], rows: int) -> Array:
        """Each row's position among the levels seen in the fit."""
        values, levels = self._evaluate(code, scope, rows).astype("category"), self._levels[code]
        if values.hasnans:
            raise SmoothError(f"{self._show(code)} is missing in some rows. Give them a level.")
        position = levels.astype(object).get_indexer(values.cat.categories.astype(object))
        codes = position[values.cat.codes]
        if (codes < 0).any():
            raise SmoothError(
                f"{self._show(code)} has the level {values[codes < 0].tolist()[0]!r}, "
                f"which the fit did not see. Its levels are {', '.join(map(str, levels[:20]))}."
            )
        return np.asarray(codes)

    def _linear_arrays(self, scope: dict[str, Any], rows: int) -> dict[str, Array]:
        terms = self.parsed.linear
        codes = [factor.expr for term in terms for factor in term.factors]
        if codes in ([], ["1"]):
            return {INTERCEPT: np.ones((rows, 1))} if codes else {}
        frame = pd.DataFrame(index=range(rows))
        for alias, values in scope.items():
            if any(alias in code for code in codes):
                bare_time = values.dtype.kind in "mM" and alias in codes
                frame[alias] = table.numbers(values, alias) if bare_time else values
        settings = {"context": self.context, "output": "numpy", "na_action": "ignore"}
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # unseen levels were refused already
                spec = self._spec or Formula(list(terms), _ordering="none")
                matrix = spec.get_model_matrix(frame, **settings)
            values = np.asarray(matrix, float)
        except Exception as error:
            raise SmoothError(
                f"Cannot encode the linear terms: {self._show(str(error))}"
            ) from error
        self._spec = matrix.model_spec
        slices = zip(terms, matrix.model_spec.term_indices.values(), strict=True)
        return {self._label(t): _finite(values[:, list(at)], self._label(t)) for t, at in slices}

    def _linear_terms(self) -> list[Term]:
        if self._spec is None:
            return [Term(INTERCEPT, "linear", (INTERCEPT,))] * len(self.parsed.linear)
        terms, names = [], self._spec.column_names
        for term, at in zip(self.parsed.linear, self._spec.term_indices.values(), strict=True):
            if not at:
                raise SmoothError(
                    f"{self._label(term)} has a single level. Remove it from the formula."
                )
            columns = [names[k] for k in at]
            for factor in term.factors:
                if column := self.parsed.names.column(factor.expr):
                    columns = [_outside_calls(name, factor.expr, column) for name in columns]
            terms.append(Term(self._label(term), "linear", tuple(map(self._show, columns))))
        return terms

    def _smooth_term(self, call: Call, options: Mapping[str, Any]) -> Term:
        levels = tuple(map(str, self._levels[call.by])) if call.by in self._levels else None
        names, by = tuple(map(self._show, call.arguments)), call.by and self._show(call.by)
        return Term(self._show(call.code), call.kind, names, by=by, levels=levels, **options)

    def _label(self, term: Any) -> str:
        label = ":".join(self._show(factor.expr) for factor in term.factors)
        return INTERCEPT if label == "1" else label

    def _show(self, code: str) -> str:
        return self.parsed.names.show(code)


def _as_array(values: Any) -> Array:
    """A transform with several columns, such as bs(), returns a mapping."""
    if isinstance(values, Mapping):
        return np.column_stack([v for key, v in values.items() if not str(key).startswith("__")])
    return np.asarray(values)


def _looks_numeric(levels: pd.Index) -> bool:
    """Many levels, nearly all of them numbers written as text."""
    if len(levels) <= 20 or levels.dtype.kind in "biuf":
        return False
    return bool(levels.str.fullmatch(r"\s*[-+$]?[\d.,]+\s*%?\s*").mean() > 0.8)


def _outside_calls(name: str, alias: str, column: str) -> str:
    """A design column's name, with a factor that is a bare column written without backticks."""
    parts = name.split(":")
    return ":".join(column + p[len(alias) :] if p.partition("[")[0] == alias else p for p in parts)


def _finite(values: Array, name: str) -> Array:
    if not np.isfinite(values).all():
        bad = ~np.isfinite(values)
        raise SmoothError(
            f"{name} is not finite in {bad.reshape(len(bad), -1).any(axis=1).sum()} of the rows "
            f"(it is {values[bad][0]}). Drop those rows, or change the expression."
        )
    return values
