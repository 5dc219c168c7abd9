"""The formula's expressions, evaluated on plain columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from formulaic.materializers import FactorValues
from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_eval

from addsmooth.data import dialect, table
from addsmooth.data.names import kept
from addsmooth.data.parse import Parsed
from addsmooth.errors import SmoothError
from addsmooth.projection.points import Array

PlainColumns = Mapping[str, pd.Series]  # of equal length, with nothing missing
Scope = dict[str, Any]  # the columns under their aliases


@dataclass(frozen=True, eq=False)
class Evaluator:
    """`context` holds the caller's functions and constants, `state` what transforms learned."""

    parsed: Parsed
    context: Mapping[str, Any]
    state: dict[str, Any] = field(default_factory=dict)

    @property
    def functions(self) -> dict[str, Any]:
        return {**dialect.FUNCTIONS, **self.context}

    def show(self, code: str) -> str:
        return self.parsed.names.show(code)

    def scope(self, columns: PlainColumns) -> Scope:
        scope: Scope = {}
        for name, values in columns.items():
            alias = self.parsed.names.alias(name)
            scope[kept(alias)] = values
            scope[alias] = values.astype(float) if values.dtype.kind in "bi" else values
        return scope

    def run(self, code: str, scope: Scope) -> Any:
        if code in scope:
            return scope[code]
        try:
            with np.errstate(all="ignore"):
                names = {**TRANSFORMS, **self.functions, **scope}
                return stateful_eval(code, names, {}, self.state, None)
        except Exception as error:
            for name in self.parsed.columns([code]):
                table.numbers(scope[self.parsed.names.alias(name)], name)  # text is the usual cause
            raise SmoothError(self.show(f"Cannot evaluate {self.show(code)}: {error}")) from error

    def column(self, code: str, scope: Scope, rows: int) -> pd.Series:
        """One value for each row."""
        values = self.run(code, scope)
        if code in scope:
            return values  # type: ignore[no-any-return]
        if isinstance(values, FactorValues):
            if is_marked(values):
                return pd.Series(values.__wrapped__).astype("category")
            values = values.__wrapped__
        if isinstance(values, Mapping) or np.shape(values) != (rows,):
            raise SmoothError(f"{self.show(code)} must give one value for each row.")
        return table.plain(pd.Series(values), self.show(code))

    def numbers(
        self, code: str, scope: Scope, rows: int, remedy: str = table.AS_FACTOR, clock: bool = False
    ) -> Array:
        name = self.show(code)
        return finite(table.numbers(self.column(code, scope, rows), name, remedy, clock), name)

    def factor(self, code: str, scope: Scope, rows: int) -> pd.Series:
        """Return a factor as a Categorical. Nested groups, a @ b, have the labels "a:b"."""
        parts = [self._as_given(own, scope) for own in code.split(" @ ")]
        each = [self.column(own, scope, rows).astype("category") for own in parts]
        factor = each[0]
        for inner in (own.cat for own in each[1:]):
            outer, count = factor.cat, len(inner.categories)
            pairs = outer.codes.astype(np.int64) * count + inner.codes
            codes, pairs = pd.factorize(pairs, sort=True)
            sides = outer.categories[pairs // count], inner.categories[pairs % count]
            labels = [f"{a}:" + str(b).replace(":", "\\:") for a, b in zip(*sides, strict=True)]
            factor = pd.Series(pd.Categorical.from_codes(codes, labels))
        return factor

    def is_row_wise(self, code: str, columns: PlainColumns) -> bool:
        """Whether its values stay the same when the lowest, or the highest, rows stand alone."""
        whole = {name: columns[name] for name in self.parsed.columns([code])}
        expected = _as_array(self.run(code, self.scope(whole)))
        order = np.argsort(next(iter(whole.values()))[:1000].to_numpy())
        for rows in np.split(order, [len(order) // 2]):
            part = {name: values[rows].reset_index(drop=True) for name, values in whole.items()}
            try:
                found = _as_array(self.run(code, self.scope(part)))
            except SmoothError:
                return False
            if expected.dtype.kind == "f":
                same = np.allclose(found, expected[rows], 1e-9, 1e-12 * np.abs(expected).max())
            else:
                same = np.array_equal(found, expected[rows])
            if not same:
                return False
        return True

    def _as_given(self, code: str, scope: Scope) -> str:
        """Name a boolean column by its own values, and not by 0 and 1."""
        boolean = code in scope and scope[kept(code)].dtype == bool
        return kept(code) if boolean and self.parsed.by_dtype else code


def is_marked(values: Any) -> bool:
    """Whether C() made them."""
    metadata = getattr(values, "__formulaic_metadata__", None)
    return metadata is not None and metadata.kind is Factor.Kind.CATEGORICAL


def finite(values: Array, name: str) -> Array:
    if not np.isfinite(values).all():
        bad = ~np.isfinite(values)
        raise SmoothError(
            f"{name} is not finite in {bad.reshape(len(bad), -1).any(axis=1).sum()} of the rows "
            f"(it is {values[bad][0]}). Drop those rows, or change the expression."
        )
    return values


def _as_array(values: Any) -> Array:
    """A transform with several columns, such as bs(), returns a mapping."""
    if isinstance(values, Mapping):
        return np.column_stack([v for key, v in values.items() if not str(key).startswith("__")])
    return np.asarray(values)
