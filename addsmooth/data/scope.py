"""The caller's variables that a formula names: arrays, functions, constants and options."""

import builtins
import copy
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.context import capture_context

from addsmooth.data import dialect
from addsmooth.data.options import checked_options
from addsmooth.data.parse import Parsed
from addsmooth.errors import SmoothError

Scope = Mapping[str, Any]


def callers_scope(context: int | Scope) -> Scope:
    """A mapping as it is, or the variables so many frames above the caller's caller."""
    return capture_context(context + 2 if isinstance(context, int) else context) or {}


def outside_columns(formula: str, frame: pd.DataFrame, scope: Scope) -> dict[str, Any]:
    """The caller's arrays that the formula names, and that have a value for each row."""
    named = {name for name in re.findall(r"[^\W\d]\w*", formula) if name not in frame.columns}
    arrays = {name: scope[name] for name in sorted(named) if name in scope}
    arrays = {k: own for k, own in arrays.items() if isinstance(own, np.ndarray | pd.Series)}
    return {name: values for name, values in arrays.items() if values.shape == (len(frame),)}


def captured(parsed: Parsed, scope: Scope) -> dict[str, Any]:
    """The caller's functions and constants that the formula uses, as they are now.

    A caller's `C = 1` or `scale = 2` does not hide the function of that name.
    """
    code = " ".join(parsed.codes)
    found = {}
    for name in parsed.outside_names & set(scope):
        value, called = scope[name], re.search(rf"\b{name}[(.]", code)
        hides = name in TRANSFORMS or name in dialect.FUNCTIONS or hasattr(builtins, name)
        if not (called and hides and (name in ("C", "I", "np") or not callable(value))):
            found[name] = copy.copy(value) if pd.api.types.is_list_like(value) else value
    return found


def term_options(parsed: Parsed, scope: Scope) -> list[dict[str, Any]]:
    """Evaluate and check each call's options, as plain numbers."""
    found = []
    for call in parsed.calls:
        given = {name: _option(parsed, code, scope) for name, code in call.options.items()}
        found.append(checked_options(parsed.names.show(call.code), given, len(call.arguments)))
    return found


def _option(parsed: Parsed, code: str, scope: Scope) -> Any:
    """Options name the caller's variables, even where a column has the same name."""
    text = parsed.names.show(code)
    try:
        return eval(text, {"np": np, "inf": np.inf, **scope})
    except Exception as error:
        raise SmoothError(f"Cannot evaluate the option {text}: {error}") from error
