"""Text that should not pass for a factor's labels: numbers, dates, and misspelt levels."""

import pandas as pd

from addsmooth.errors import SmoothError, warn

_NUMBER = r"[-+−(]?\s*[$€£¥₹]?\s*[-+−]?(?:\d[\d\s.,'’]*|[.,]\d+)(?:[eE][-+]?\d+)?"
_AMOUNT = (
    rf"\s*(?:[A-Z]{{3}}\s)?{_NUMBER}\s*"
    rf"(?P<unit>[%$€£¥°]?[^\W\d]{{0,10}}(?:/[^\W\d]+)?[23²³]?\.?)\)?\s*"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"(?i)\s*(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}(?:[ T].*)?|\d{4}[-/](?:0[1-9]|1[0-2])"
    rf"|\d{{1,2}}:\d\d(?::\d\d)?\s*(?:[ap]m)?"
    rf"|(?:\d{{1,2}}[- ]?)?{_MONTH}[- ]?(?:\d{{1,2}},? )?\d{{2,4}})\s*"
)
FEWEST = 3  # with two levels, a factor and a number give the same fit


def check_labels(name: str, levels: pd.Index) -> None:
    """Check text that serves as a factor without C()."""
    text = pd.Series(levels.astype(str))
    if len(text) >= FEWEST and text.str.contains(r"\d").any():
        _refuse_values(name, text)
    stripped = text.str.split().str.join(" ")
    if (twins := text[stripped.duplicated(keep=False)]).size:
        raise SmoothError(
            f"{name!r} has levels that differ only in spaces: {_listed(twins)}. "
            f"Mend them with .str.strip(), or write C({name}) to keep them apart."
        )
    if (twins := text[text.str.casefold().duplicated(keep=False)]).size:
        warn(
            f"{name!r} has levels that differ only in case: {_listed(twins)}. They are kept apart. "
            f"If that is meant, write C({name})."
        )


def _refuse_values(name: str, text: pd.Series) -> None:
    units = text.str.extract(rf"^{_AMOUNT}$")["unit"]
    # Ordinals and codes such as 1a end in letters too, but differ in them, and have no space.
    spaced = text.str.contains(r"\d\s+\D")
    commonest = units.mode().iloc[0] if units.notna().any() else None
    alike = (units == commonest) | (units == "") | (spaced & (units.str.len() <= 3))
    amounts = units.notna() & alike
    amounts &= ~units.str.lower().isin(["st", "nd", "rd", "th", "s"]) | spaced
    dates = text.str.fullmatch(_DATE)
    for kind, found, call in (("dates", dates, "to_datetime"), ("numbers", amounts, "to_numeric")):
        others = text[~found]
        placeholders = len(others) <= 2 and not others.str.contains(r"\d").any()
        if found.sum() >= FEWEST and (placeholders or found.mean() > 0.8):
            unreadable = text[pd.to_numeric(text, errors="coerce").isna()]
            example = next(iter([*others, *unreadable, *text]))
            raise SmoothError(
                f"{name!r} must be numeric, but holds {kind} as text, such as {example!r}. "
                f"Convert it with pd.{call}, or write C({name}) if it is a factor."
            )


def _listed(levels: pd.Series) -> str:
    ordered = levels.sort_values(key=lambda text: text.str.strip().str.casefold())
    return ", ".join(map(repr, ordered[:6]))
