"""Text that should not pass for a factor's labels: numbers, dates, and misspelt levels."""

import numpy as np
import pandas as pd

from addsmooth.data import table
from addsmooth.errors import SmoothError, warn

_NUMBER = r"[-+−(]?\s*[$€£¥₹]?\s*[-+−]?(?:\d[\d\s.,'’]*|[.,]\d+)(?:[eE][-+]?\d+)?[-−]?"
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
PLACEHOLDERS = 2  # so many labels without a digit may stand for "missing" among numbers
FEWEST = 3  # with two levels, a factor and a number give the same fit


def check_labels(name: str, levels: pd.Index) -> None:
    """Check text that serves as a factor without C()."""
    text = pd.Series(levels.astype(str))
    if len(text) >= FEWEST and text.str.contains(r"\d").any():
        _refuse_values(name, text)
    check_case(name, levels)


def check_case(name: str, levels: pd.Index) -> None:
    """Warn of labels that differ only in case. Ids may do so on purpose, so they stay apart."""
    text = pd.Series(levels if levels.dtype.kind in "OUT" else [], dtype=str)
    if (twins := text[text.str.casefold().duplicated(keep=False)]).size:
        warn(
            f"{name!r} has levels that differ only in case: {_listed(twins)}. They are kept apart. "
            "If they are the same, mend them with .str.lower()."
        )


def without_twins(values: pd.Series) -> pd.Series:
    """Merge the labels that differ only in spaces, under their tidy spelling."""
    if not table.is_text(values):
        return values
    levels, tidy = values.cat.categories, _tidy(values.cat.categories)
    return _relabelled(values, levels.where(~tidy.duplicated(keep=False), tidy))


def spelled_like(values: pd.Series, example: pd.Series, name: str) -> pd.Series:
    """Give new labels the spelling of the example's, where only spaces differ."""
    if not (table.is_text(values) and table.is_text(example)):
        return values
    levels, known = values.cat.categories, example.cat.categories
    if (seen := levels.isin(known)).all():
        return values
    spellings = dict(zip(_tidy(known), known, strict=True))
    labels = levels.where(seen, [spellings.get(own, own) for own in _tidy(levels)])
    new = labels[~labels.isin(known)]
    if len(twins := new[new.str.casefold().isin(known.str.casefold())]):
        warn(f"{name!r} has the new level {twins[0]!r}, which differs from a known one in case.")
    return _relabelled(values, labels)


def _tidy(labels: pd.Index) -> pd.Index:
    return pd.Index([" ".join(label.split()) for label in labels], dtype=labels.dtype)


def _relabelled(values: pd.Series, labels: pd.Index) -> pd.Series:
    """Give each level its new label. Levels that share one are merged."""
    if labels.equals(values.cat.categories):
        return values
    in_order = values.cat.categories.is_monotonic_increasing
    codes, merged = pd.factorize(labels, sort=in_order)
    return pd.Series(pd.Categorical.from_codes(np.append(codes, -1)[values.cat.codes], merged))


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
        placeholders = len(others) <= PLACEHOLDERS and not others.str.contains(r"\d").any()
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
