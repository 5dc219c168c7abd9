"""A formula's complete rows, checked and encoded: all that a fit is made from."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from addsmooth import limits
from addsmooth.data import table
from addsmooth.data.checks import check_design
from addsmooth.data.cleaning import Cleaning
from addsmooth.data.design import Design
from addsmooth.data.evaluation import Evaluator, PlainColumns
from addsmooth.data.labels import without_twins
from addsmooth.data.names import gap_of
from addsmooth.data.parse import Parsed, check_names, parse
from addsmooth.data.response import Response
from addsmooth.data.scope import Scope, captured, outside_columns, term_options
from addsmooth.errors import SmoothError, check_choice
from addsmooth.likelihoods.choice import family_for
from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.projection.points import Array, Points
from addsmooth.terms.term import Term

NOISE = "noise"  # the name of the predictor that a `variance` formula gives
FEWEST_RARE = 15  # rows of the rarer outcome, to tell sampling weights from counts,
MANY_TRIALS = 20, 3  # and their mean weight: in a linear model, and where a curve could follow it


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of `smooth`, with the formulas parsed. `outside` holds the caller's arrays."""

    formula: str
    parsed: Parsed
    context: Mapping[str, Any]
    options: list[dict[str, Any]]
    family: Likelihood
    weights: Any = None
    offset: Any = None
    missing: str = "drop"
    variance: str = "auto"
    sides: Mapping[str, Request] = field(default_factory=dict)  # formulas of further predictors
    serial: Any = "auto"
    outside: Mapping[str, Any] = field(default_factory=dict)
    cleaning: Cleaning = field(default_factory=Cleaning)

    @classmethod
    def of(
        cls,
        formula: str,
        frame: pd.DataFrame,
        scope: Scope,
        family: Any = None,
        quantile: float | None = None,
        predictors: Mapping[str, str] | None = None,
        **given: Any,
    ) -> Request:
        if not isinstance(formula, str):
            raise SmoothError(f"The formula must be a string, not {type(formula).__name__}.")
        serial = given.get("serial") if isinstance(given.get("serial"), tuple | list) else ()
        roles = given.get("weights"), given.get("offset"), *serial[1:]  # type: ignore[index]
        roles = tuple(name for name in roles if isinstance(name, str))
        outside = outside_columns(formula, frame, scope)
        functions = [name for name in ("factor", "offset") if callable(scope.get(name))]
        dot = [name for name in frame.columns if name not in roles]
        parsed = parse(formula, [*frame.columns, *outside], dot, functions)
        check_names(parsed, scope)
        limits.SHRUNK_COVARIATES.check(len(parsed.dotted), "The dot")
        chosen = family_for(family, quantile)
        context, options = captured(parsed, scope), term_options(parsed, scope)
        request = cls(formula, parsed, context, options, chosen, outside=outside, **given)
        request._check()
        formulas = dict.fromkeys(chosen.predictors[1:], "~ 1")
        for name in predictors or {}:
            check_choice(f"further predictor of the {chosen.name} family", name, formulas)
        formulas |= predictors or {}
        if request.variance not in ("auto", "constant"):
            formulas[NOISE] = request.variance
        lhs = f"Q({parsed.columns(parsed.codes)[0]!r})" if formulas else ""  # any column will do
        sides = {name: cls.of(f"{lhs} {text}", frame, scope) for name, text in formulas.items()}
        for name, side in sides.items():
            kinds = {call.kind for call in side.parsed.calls}
            if side.parsed.offsets or not side.parsed.has_intercept or kinds - {"s", "lla", "ladd"}:
                raise SmoothError(
                    f"{'variance' if name == NOISE else name}={formulas[name]!r} must keep its "
                    "intercept, and hold only linear terms, s() and lla()."
                )
            outside = outside | dict(side.outside)
        return replace(request, sides=sides, outside=outside)

    @property
    def named(self) -> dict[str, str]:
        """The columns that give the "weights" and the "offset", if any do."""
        given = {"weights": self.weights, "offset": self.offset}
        return {role: name for role, name in given.items() if isinstance(name, str)}

    @property
    def series_columns(self) -> tuple[str, ...]:
        """The time column and perhaps the unit, if `serial` names them."""
        if self.serial in ("auto", False, None):
            return ()
        return (self.serial,) if isinstance(self.serial, str) else tuple(self.serial)

    @property
    def used(self) -> list[str]:
        """The table's columns that the model reads."""
        sides = [name for side in self.sides.values() for name in side.used]
        own = self.parsed.columns(self.parsed.codes)
        return self.sources([*own, *sides, *self.series_columns])

    def sources(self, names: Iterable[str]) -> list[str]:
        """Return the table's columns that give these, some of which may mark gaps."""
        marked = {gap_of(name): name for name in self.cleaning.gaps}
        return list(dict.fromkeys(marked.get(name, name) for name in names))

    @property
    def dotted(self) -> list[str]:
        """The columns that only a smooth term's dot stands for."""
        formulas = [own.parsed for own in (self, *self.sides.values())]
        named = {k for own in formulas for k in own.columns(own.codes) if k not in own.dotted}
        each = (name for own in formulas for name in own.dotted)
        return [k for k in dict.fromkeys(each) if k not in named and k not in self.series_columns]

    @property
    def as_they_come(self) -> list[str]:
        """The columns in which a missing value does not cost its row."""
        if self.missing != "keep":
            return self.dotted
        parsed = self.parsed
        needed = [parsed.response, parsed.failures or "", *parsed.offsets, *self.groupings]
        closed = {*parsed.columns(needed), *self.series_columns, *self.named.values()}
        return [name for name in self.used if name not in closed]

    def cleaned(self, columns: PlainColumns, marked: Collection[str]) -> Request:
        """Learn from their rows how to take columns as they come. `marked` ones are factors."""
        if not (names := self.as_they_come):
            return self
        y = columns[self.parsed.columns([self.parsed.response])[0]]
        y = y.cat.codes if table.is_factor(y) else y
        factors = [*marked, *self.possible_factors]
        own = {name: columns[name] for name in names}
        cleaning = Cleaning.of(own, table.numbers(y, ""), self.dotted, factors)
        sides = {name: side._under(cleaning) for name, side in self.sides.items()}
        return replace(self._under(cleaning), sides=sides)

    @property
    def groupings(self) -> list[str]:
        """The code of each re() term's groups."""
        return [call.arguments[0] for call in self.parsed.calls if call.kind == "re"]

    @property
    def possible_factors(self) -> list[str]:
        """The columns that may be factors although they hold numbers."""
        marked = [code for code in self.parsed.predictors if code.startswith("C(")]
        groups = [code for code in self.groupings if " @ " not in code]
        return self.parsed.columns([*marked, *groups])

    def rows(
        self, frame: pd.DataFrame, also: Mapping[str, pd.Series] | None = None
    ) -> tuple[dict[str, pd.Series], Array, Array, Array]:
        """The plain columns, weights and offsets of the usable rows, and which rows those are.

        A row must have its values in `also` too.
        """
        columns = {k: table.row_values(frame, self.outside.get(k, k), k) for k in self.used}
        w = table.row_weights(frame, self.weights)
        shift = table.row_numbers(frame, "offset", self.offset, default=0)
        uncopied = partial(pd.Series, copy=False)
        numbers = {"the weights": uncopied(w), "the offset": uncopied(shift)}
        per_row = {**columns, **(also or {}), **numbers}
        for name in self.as_they_come * (self.missing != "raise"):
            del per_row[name]
        keep = usable(per_row, self.missing) & (w > 0)
        if self.parsed.failures and keep.any():  # a row without trials says nothing
            evaluator = Evaluator(self.parsed, self.context)
            keep[keep] = sum(_counts(evaluator, _subset(columns, keep))) > 0
        columns = {k: without_twins(values) for k, values in _subset(columns, keep).items()}
        return self.cleaning.completed(columns)[0], w[keep], shift[keep], keep

    def response(
        self, design: Design, columns: PlainColumns, weights: Array, offset: Array
    ) -> Response:
        """Compute the response in rows of the design's kind, whether or not it has seen them."""
        evaluator, rows, parsed = design.evaluator, len(weights), self.parsed
        if parsed.failures:
            hits, misses = _counts(evaluator, columns)
            y, weights = hits / (hits + misses), weights * (hits + misses)
        else:
            scope = evaluator.scope({k: columns[k] for k in parsed.columns([parsed.response])})
            values = evaluator.column(parsed.response, scope, rows)
            if self.family.binary and table.is_text(values):
                y = _second_level(values, design)
            else:
                y = evaluator.numbers(parsed.response, scope, rows, table.AS_RESPONSE)
        single = self.family.binary and not parsed.failures and np.array_equal(y, y * y)
        sampled = single and parsed.by_dtype and _are_sampling_weights(weights, y, design, columns)
        return Response.of(y, weights, offset + design.offset(columns, rows), self.family, sampled)

    def _under(self, cleaning: Cleaning) -> Request:
        """Read the formula again, without the columns that are left out and with those of gaps."""
        old, used = self.parsed, self.parsed.columns(self.parsed.codes)
        out = [name for name in cleaning.left_out if name in old.dotted]
        dot = [name for name in used if name in old.dot and name not in out]
        functions = [name for name in ("factor", "offset") if name in self.context]
        parsed = parse(self.formula, old.names.available, dot, functions, gaps=cleaning.marked)
        given = dict(zip((call.code for call in old.calls), self.options, strict=True))
        options = [given[call.code] for call in parsed.calls]
        return replace(self, parsed=parsed, options=options, cleaning=cleaning)

    def _check(self) -> None:
        check_choice("value of missing", self.missing, ("drop", "keep", "raise"))
        if not isinstance(self.variance, str) or not self.variance.lstrip().startswith("~"):
            if self.variance not in ("auto", "constant"):
                raise SmoothError(
                    "variance must be 'auto', 'constant' or a formula such as '~ s(age)', not "
                    f"{self.variance!r}."
                )
        elif not self.family.least_squares:
            raise SmoothError(
                "A variance formula is for the Gaussian family, with the identity link and no "
                "quantile."
            )
        pair = isinstance(self.serial, tuple | list) and len(self.serial) == 2
        named = all(isinstance(name, str) for name in (self.serial if pair else [self.serial]))
        if not (named or self.serial is False or self.serial is None):
            raise SmoothError(
                "serial must be 'auto', False, the time column's name, or (time, unit), not "
                f"{self.serial!r}."
            )
        if self.series_columns and self.family.predictors[1:]:
            raise SmoothError("serial= is for families with one predictor.")
        if self.series_columns and not self.family.of_mean:
            raise SmoothError("serial= is not for quantiles. Use cov_type='HAC' for their errors.")
        if self.parsed.failures and not self.family.binary:
            raise SmoothError(
                "A response cbind(successes, failures) needs family='binomial' or 'quasibinomial'."
            )


@dataclass(frozen=True, eq=False)
class Observations:
    """`weights` and `offset` are as the user gave them, and `dropped` counts the rows left out."""

    request: Request
    design: Design
    response: Response
    sides: Mapping[str, Design]
    weights: Array
    offset: Array
    index: pd.Index
    dropped: int = 0

    @classmethod
    def of(
        cls,
        request: Request,
        columns: PlainColumns,
        weights: Array,
        offset: Array,
        index: pd.Index,
        dropped: int = 0,
        learned: Sequence[Mapping[str, Any]] = (),
    ) -> Observations:
        """Encode the rows, with what the designs learn from them or have `learned` before."""
        design, *sides = (
            Design(own.parsed, columns, own.context, own.options, known)
            for own, known in zip_longest([request, *request.sides.values()], learned)
        )
        response = Response(weights, weights, offset, request.family)
        if len(index):
            response = request.response(design, columns, weights, offset)
        named = dict(zip(request.sides, sides, strict=True))
        return cls(request, design, response, named, weights, offset, index, dropped)

    @property
    def learned(self) -> list[dict[str, Any]]:
        return [design.learned for design in (self.design, *self.sides.values())]

    @property
    def offset_columns(self) -> list[str]:
        """The columns that the offset is made from, in either spelling."""
        parsed, given = self.request.parsed, self.request.named.get("offset")
        return [*parsed.columns(parsed.offsets), *filter(None, [given])]

    def offset_following(self, columns: PlainColumns, rows: int) -> Array:
        """Return the part of the offset that follows the predictors, at these values of theirs."""
        names, given = self.design.predictors, self.request.named.get("offset", "")
        own = table.numbers(columns[given], given) if given in names else 0
        return np.asarray(own + self.design.offset(columns, rows, [*names, ""]))

    @cached_property
    def offset_apart(self) -> Array:
        """The rest of the offset, which each row keeps when its predictors are changed."""
        design = self.design
        return self.response.offset - self.offset_following(design.columns, design.rows)

    @property
    def success(self) -> str | None:
        """The label that counts as 1, if the response has labels."""
        values = self.design.columns.get(self.design.response_name)
        return values.cat.categories[-1] if values is not None and table.is_text(values) else None

    def side_terms(self, name: str) -> list[Term]:
        """Return a further predictor's terms, under labels that the mean's cannot have."""
        return [replace(term, label=f"({name}) {term.label}") for term in self.sides[name].terms]

    def side_points(self, name: str, columns: PlainColumns | None = None, rows: int = 0) -> Points:
        """Return the data of those terms: in the rows of the fit, or in so many new ones."""
        side = self.sides[name]
        points = side.points if columns is None else side.encode(columns, rows)
        return Points({f"({name}) {label}": x for label, x in points.terms.items()})

    def take(self, rows: Array) -> Observations:
        """Keep the rows of a mask."""
        columns, dropped = _subset(self.design.columns, rows), self.dropped + int((~rows).sum())
        own = self.weights[rows], self.offset[rows], self.index[rows]
        return self.of(self.request, columns, *own, dropped)

    def checked(self, marked: list[str], rows: int = 0) -> Observations:
        """Check them. `marked` columns came as categoricals; a sample is from so many `rows`."""
        marked = [*marked, *self.request.dotted]
        for design in (self.design, *self.sides.values()):
            check_design(design, marked, bool(self.response.family.scale), rows or design.rows)
        self.response.check_range(self.design.response_name)
        self.response.family.check(self.response.y, self.design.response_name)
        return self


def usable(columns: Mapping[str, pd.Series], missing: str) -> Array:
    """One mask for all that belongs to a row."""
    complete = table.complete_rows(columns.values(), len(next(iter(columns.values()))))
    if missing == "raise" and not complete.all():
        raise SmoothError(
            f"Values are missing in {missing_counts(columns)}. Fill them, or use missing='drop'."
        )
    return complete


def missing_counts(columns: Mapping[str, pd.Series]) -> str:
    counts = {name: int(values.isna().sum()) for name, values in columns.items()}
    return ", ".join(f"{name} ({count})" for name, count in counts.items() if count)


def _subset(columns: PlainColumns, keep: Array) -> dict[str, pd.Series]:
    return {name: table.subset(values, keep) for name, values in columns.items()}


def _counts(evaluator: Evaluator, columns: PlainColumns) -> list[Array]:
    """Return the counts of the successes and of the failures."""
    parsed = evaluator.parsed
    scope = evaluator.scope(columns)
    rows = len(next(iter(columns.values())))
    codes = parsed.response, str(parsed.failures)
    counts = [evaluator.numbers(code, scope, rows, "") for code in codes]
    for name, values in zip(map(evaluator.show, codes), counts, strict=True):
        if (values < 0).any():
            raise SmoothError(f"{name} counts trials in cbind(), but has {values.min():g}.")
    return counts


def _are_sampling_weights(weights: Array, y: Array, design: Design, columns: PlainColumns) -> bool:
    """Say whether the weights of 0/1 rows cannot count trials.

    Whole ones cannot if the rarer outcome has many trials in a row, and yet the other outcome
    seldom has a row with the same covariates.
    """
    if not np.allclose(weights, weights.round()):
        return True
    rare = y == (y.mean() < 0.5)
    if rare.sum() < FEWEST_RARE or weights[rare].mean() < MANY_TRIALS[bool(design.terms.smooth)]:
        return False
    covariates = pd.DataFrame({name: columns[name] for name in design.predictors} or {"": 0 * y})
    patterns = pd.util.hash_pandas_object(covariates, index=False).to_numpy()
    return bool(np.isin(patterns[rare], patterns[~rare]).mean() < 0.5)


def _second_level(values: pd.Series, design: Design) -> Array:
    """As in R, the first of two levels is failure."""
    own = design.columns.get(design.response_name)  # even without rows, it knows all its levels
    levels = (values if own is None else own).cat.categories
    if len(levels) != 2:
        raise SmoothError(
            f"A binomial response of text must have two levels, but {design.response_name} has "
            f"{len(levels)}: {', '.join(map(repr, levels[:6]))}. Merge levels, or code two "
            "classes as 0 and 1."
        )
    return np.asarray(values.astype(object) == levels[1], float)
