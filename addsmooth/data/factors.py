"""Which of a formula's columns and expressions are factors, and what their levels are."""

import numpy as np
import pandas as pd

from addsmooth import limits
from addsmooth.data import table
from addsmooth.data.evaluation import Evaluator, Scope, is_marked
from addsmooth.data.names import kept
from addsmooth.data.parse import Parsed


def learn_levels(evaluator: Evaluator, scope: Scope, rows: int) -> dict[str, pd.Index]:
    """Find the factors. In s() nothing is one, and in lla() only text and C() are."""
    parsed, levels = evaluator.parsed, {}
    groups = {call.arguments[0] for call in parsed.calls if call.kind == "re"}
    either = {factor.expr for term in parsed.linear for factor in term.factors}
    either |= {call.by for call in parsed.calls}
    inner = {code for c in parsed.calls if c.kind in ("lla", "ladd") for code in c.arguments}
    for code in parsed.predictors:
        if code not in groups:
            if code not in either | inner or not parsed.columns([code]):
                continue
            values = evaluator.run(kept(code) if parsed.names.column(code) else code, scope)
            if not is_marked(values):
                start = pd.Series(values[:0] if np.ndim(values) == 1 else np.zeros(0))
                text = start.dtype.kind in "OUT" and (code in either or table.is_text(start))
                if not (text or (start.dtype == bool and _needs_both_values(parsed, code))):
                    continue
        factor = evaluator.factor(code, scope, rows)
        levels[code] = factor.cat.remove_unused_categories().cat.categories
        limits.GROUPS.check(len(levels[code]), evaluator.show(code))
    return levels


def _needs_both_values(parsed: Parsed, code: str) -> bool:
    """Say whether a boolean must be a factor, because one 0/1 column would leave False out."""
    terms = [{factor.expr for factor in term.factors} - {"1"} for term in parsed.linear]
    lone = any(code in term and term - {code} not in terms for term in terms)
    return parsed.by_dtype and (lone or any(call.by == code for call in parsed.calls))
