"""The package's errors and warnings."""

import difflib
import inspect
import warnings
from collections.abc import Iterable
from typing import Any


class SmoothError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class LimitError(SmoothError):
    """Work beyond one of the limits in `addsmooth.limits`."""


class SmoothWarning(UserWarning):
    """The root of the package's warnings."""


class ExtrapolationWarning(SmoothWarning):
    """New points lie outside the data, or far from every row."""


class DispersionWarning(SmoothWarning):
    """Counts vary more than their family allows, so that its errors are too small."""


class CopiesWarning(SmoothWarning):
    """Some rows are copies of others, and count as one cluster with them."""


class ConvergenceWarning(SmoothWarning):
    """Reweighting stopped before it converged."""


class SeparationWarning(ConvergenceWarning):
    """Fitted means reach the edge of the family's range, so that some effects are infinite."""


_MODELS = ("family", "term or function")  # choices that name a model


def unknown(what: str, name: object, known: Iterable[object]) -> SmoothError:
    """An error for a name that is not among `known`, with its near matches."""
    names = {str(item).lower(): str(item) for item in known}
    # A name with more or less in it, as quasipoisson has, is another thing and no misspelling.
    alike = [key for key in names if len(key) > 2 and abs(len(key) - len(str(name))) <= 2]
    among: Any = (alike, 3, 0.8) if what in _MODELS else (names,)
    near = [names[match] for match in difflib.get_close_matches(str(name).lower(), *among)]
    listed = ", ".join(map(repr, near or list(names.values())[:20]))
    hint = f"Did you mean {listed}?" if near else f"Choose from: {listed or '(none)'}."
    return SmoothError(f"Unknown {what} {name!r}. {hint}")


def check_choice(what: str, name: object, known: Iterable[object]) -> None:
    known = list(known)
    if name not in known:
        raise unknown(what, name, known)


def warn(message: str, category: type[SmoothWarning] = SmoothWarning) -> None:
    """Warn at the first line outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "addsmooth":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
