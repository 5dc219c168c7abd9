"""The linear terms' columns, which formulaic encodes."""

import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec
from formulaic.parser.types import Factor
from formulaic.parser.types import Term as FormulaicTerm

from addsmooth.data import table
from addsmooth.data.evaluation import Evaluator, Scope, finite
from addsmooth.errors import SmoothError
from addsmooth.projection.points import Array
from addsmooth.terms.term import INTERCEPT

SPARSE_CELLS = 10_000_000  # beyond so many, formulaic's dense matrices would be copied too often


class LinearEncoder:
    """`times` are the aliases of dates and durations, which stand for days where they are bare.

    `computed` holds the levels of factors that come as codes, and `learned` is what an earlier
    encoder learned from the training rows.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        terms: Sequence[FormulaicTerm],
        times: Collection[str],
        computed: Mapping[str, pd.Index],
        width: int,
        learned: Mapping[str, Any] | None = None,
    ) -> None:
        self.evaluator, self.terms, self.times, self.width = evaluator, terms, times, width
        self._codes = [factor.expr for term in terms for factor in term.factors]
        own = [code for code in computed if code in self._codes]
        self._computed = {f"_f{k}_": (code, computed[code]) for k, code in enumerate(own)}
        self._spec: ModelSpec | None = None
        self._learned = learned

    @property
    def learned(self) -> Mapping[str, Any]:
        """The transforms' states and the factors' levels, as plain data."""
        if self._spec is None:
            return self._learned or {"transforms": {}, "levels": {}}
        states = self._spec.encoder_state.items()
        levels = {k: list(state["categories"]) for k, (_, state) in states if "categories" in state}
        return {"transforms": self._spec.transform_state, "levels": levels}

    def arrays(self, scope: Scope, codes: Mapping[str, Array], rows: int) -> dict[str, Array]:
        if self._codes in ([], ["1"]):
            return {INTERCEPT: np.ones((rows, 1))} if self._codes else {}
        used = {k: values for k, values in scope.items() if any(k in code for code in self._codes)}
        for alias, values in used.items():
            if alias in self._codes and values.dtype.kind == "f":
                finite(values.to_numpy(), self.evaluator.show(alias))
        days = {_in_days(a): table.numbers(scope[a], a) for a in self.times if a in self._codes}
        for name, (code, levels) in self._computed.items():
            used[name] = pd.Categorical.from_codes(codes[code], levels.astype(str))
        frame = pd.DataFrame(used | days, index=range(rows), copy=False)
        output = "sparse" if rows * self.width > SPARSE_CELLS else "numpy"
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # unseen levels were refused already
                spec, context = self._spec or self._first_spec(), self.evaluator.functions
                options = {"context": context, "output": output, "na_action": "ignore"}
                matrix = spec.get_model_matrix(frame, **options)
            values = matrix.astype(float) if output == "sparse" else np.asarray(matrix, float)
        except Exception as error:
            reason = self.evaluator.show(str(error))
            raise SmoothError(f"Cannot encode the linear terms: {reason}") from error
        self._spec, arrays = self._spec or matrix.model_spec, {}
        for term, at in zip(self.terms, matrix.model_spec.term_indices.values(), strict=True):
            own: Any = values[:, list(at)]
            label = self.label(term)
            finite(own.data if output == "sparse" else own, label)
            arrays[label] = own.toarray() if output == "sparse" else own
        return arrays

    def column_names(self) -> dict[str, tuple[str, ...]]:
        """Return each term's column names, which are known once rows were encoded."""
        if self._spec is None:
            return {INTERCEPT: (INTERCEPT,)} if self._codes else {}
        found, names = {}, self._spec.column_names
        for term, at in zip(self.terms, self._spec.term_indices.values(), strict=True):
            if not at:
                raise SmoothError(f"{self.label(term)} has a single level. Remove it.")
            columns = [re.sub(r"\b_d(\d+_)\b", r"_v\1", names[k]) for k in at]
            for name, (code, levels) in self._computed.items():
                dummy = f"{name}[T.True]" if levels.dtype == bool else name  # as a 0/1 column
                columns = [own.replace(dummy, code).replace(name, code) for own in columns]
            for factor in term.factors:
                if column := self.evaluator.parsed.names.column(factor.expr):
                    columns = [_outside_calls(name, factor.expr, column) for name in columns]
            found[self.label(term)] = tuple(map(self.evaluator.show, columns))
        return found

    def label(self, term: FormulaicTerm) -> str:
        label = ":".join(self.evaluator.show(factor.expr) for factor in term.factors)
        return INTERCEPT if label == "1" else label

    def _first_spec(self) -> ModelSpec:
        names = {code: _in_days(code) for code in self.times}
        names |= {code: name for name, (code, _) in self._computed.items()}

        def recoded(factor: Factor) -> Factor:
            name = names.get(factor.expr)
            return Factor(name, eval_method="lookup") if name else factor

        terms = [FormulaicTerm(map(recoded, term.factors)) for term in self.terms]
        formula, kind = Formula(terms, _ordering="none"), Factor.Kind.CATEGORICAL
        transforms = dict(self.learned["transforms"])
        levels = {code: (kind, {"categories": own}) for code, own in self.learned["levels"].items()}
        return ModelSpec(formula=formula, transform_state=transforms, encoder_state=levels)


def _in_days(alias: str) -> str:
    return alias.replace("_v", "_d")


def _outside_calls(name: str, alias: str, column: str) -> str:
    """A design column's name, with a factor that is a bare column written without backticks."""
    parts = name.split(":")
    return ":".join(column + p[len(alias) :] if p.partition("[")[0] == alias else p for p in parts)
