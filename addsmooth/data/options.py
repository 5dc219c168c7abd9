"""The options of smooth terms, checked."""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from addsmooth.data.table import DAY
from addsmooth.errors import SmoothError, check_choice
from addsmooth.projection.kernels import KERNELS


def checked_options(label: str, given: Mapping[str, Any], count: int) -> dict[str, Any]:
    """Return the options as fields of a `Term` with `count` covariates."""
    options = {name: value for name, value in given.items() if value is not None}
    for name, value in options.items():
        if name == "kernel":
            check_choice(f"kernel in {label}", value, KERNELS)
        elif name == "degree":
            check_choice(f"degree in {label}", value, (0, 1))
            options[name] = int(value)
        elif name == "penalty":
            (penalty,) = _numbers(label, name, value, [1], "one number")
            if not penalty >= 0:
                raise SmoothError(f"penalty in {label} must be from 0 to np.inf, not {value!r}.")
            options[name] = penalty
        elif name == "max_df":
            (options[name],) = _numbers(label, name, value, [1], "one number")
            if not options[name] >= 1:
                raise SmoothError(f"max_df in {label} must be at least 1, not {value!r}.")
        elif name == "bounds":
            options[name] = low, high = _numbers(label, name, value, [2], "(low, high)")
            if not -np.inf < low < high < np.inf:
                raise SmoothError(f"bounds in {label} must be finite and increase, not {value!r}.")
        else:
            if name == "period" and isinstance(value, list | tuple):  # None: not cyclic
                value = [np.inf if item is None else item for item in value]
            form = f"one number, or {count}: one per covariate"
            widths = _numbers(label, name, value, [1, count], form)
            if not all(width > 0 for width in widths):
                raise SmoothError(f"{name} in {label} must be positive (or np.inf), not {value!r}.")
            options[name] = widths * (count // len(widths))
    return options


def _numbers(label: str, name: str, value: Any, lengths: list[int], form: str) -> tuple[float, ...]:
    items = list(value) if pd.api.types.is_list_like(value) else [value]
    durations = datetime.timedelta | np.timedelta64
    items = [pd.Timedelta(item) / DAY if isinstance(item, durations) else item for item in items]
    numeric = all(np.ndim(item) == 0 and np.asarray(item).dtype.kind in "iuf" for item in items)
    if len(items) not in lengths or not numeric or isinstance(value, Mapping | set):
        hint = "Give time in days" if name == "period" else "Leave it out to select it"
        raise SmoothError(f"{name} in {label} must be {form}, not {value!r}. {hint}.")
    return tuple(map(float, items))
