"""Columns as they come: which are left out, how text is read, and what stands in for gaps.

This is for the columns of `lla(.)` and `s(.)`, and with missing="keep" for named ones too.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from addsmooth import limits
from addsmooth.data import labels, table
from addsmooth.data.evaluation import PlainColumns
from addsmooth.data.names import gap_of
from addsmooth.projection.points import Array

MISSING = "(missing)"  # the level of a factor's rows that have none
STAND_INS = 32  # a value that the fit cannot know is averaged over so many typical ones
FEW_LABELS = 20  # text with no more labels is a factor, even if they are numbers or dates
NEARLY_ALL = 0.9  # text that differs in this share of the rows only names them
ID = re.compile(r"(?i:(.*[\W_])?(id|key)|id[\W_].*|index|row\w*|unnamed\W+0)|.*[a-z]I[dD]")


@dataclass(frozen=True, eq=False)
class Cleaning:
    """What was learned of such columns in the rows of a fit.

    `left_out` gives reasons, and `typical` an even sample of each column that stays. The numbers or
    dates in `read` came as text. Those in `gaps` had missing values: each names the first column
    that was missing in the same rows, whose mark they share.
    """

    left_out: Mapping[str, str] = field(default_factory=dict)
    typical: Mapping[str, pd.Index] = field(default_factory=dict)
    gaps: Mapping[str, str] = field(default_factory=dict)
    read: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, columns: PlainColumns, y: Array, dotted: Collection[str], factors: Collection[str]
    ) -> Cleaning:
        """Learn from these columns. Only the `dotted` may be left out or read as numbers."""
        kept, left_out, read = {}, {}, list[str]()
        for name, values in columns.items():
            if name in dotted and name not in factors and (parsed := _read(values)) is not None:
                values, read = parsed, [*read, name]
            if name in dotted and (reason := _useless(name, values, name in factors)):
                left_out[name] = reason
            elif table.is_factor(values) or name in factors or _is_constant(values):
                kept[name] = _labelled(values)
            else:
                kept[name] = values
        left_out |= _repeats({name: values for name, values in kept.items() if name in dotted})
        kept = {name: values for name, values in kept.items() if name not in left_out}
        typical = {name: _typical(values, y) for name, values in kept.items()}
        first = dict[bytes, str]()
        masks = {name: own.isna().to_numpy().tobytes() for name, own in kept.items() if own.hasnans}
        gaps = {name: first.setdefault(mask, name) for name, mask in masks.items()}
        return cls(left_out, typical, gaps, tuple(read))

    @property
    def marked(self) -> list[str]:
        """The columns whose gaps have a mark, and so an effect, of their own."""
        return list(dict.fromkeys(self.gaps.values()))

    def filling(self, name: str) -> Any:
        """Return the value that a column's gaps are given: about its median."""
        return self.typical[name][STAND_INS // 2]

    def completed(self, columns: PlainColumns) -> tuple[dict[str, pd.Series], dict[str, Array]]:
        """Fill the gaps, and add the columns that mark them.

        Also mark, by column, the rows whose value the fit knows nothing of: a new level, or the
        first gap in that column.
        """
        done = {name: values for name, values in columns.items() if name not in self.left_out}
        unknown = {}
        for name in (name for name in self.typical if name in columns):
            values = self._in_kind(name, columns[name])
            absent = values.isna().to_numpy()
            if self.gaps.get(name) == name:
                done[gap_of(name)] = pd.Series(absent)
            done[name] = values.fillna(self.filling(name)) if absent.any() else values
            unknown[name] = absent & ~np.asarray(done.get(gap_of(self.gaps.get(name, "")), False))
        return done, {name: rows for name, rows in unknown.items() if rows.any()}

    def restored(self, columns: PlainColumns) -> dict[str, pd.Series]:
        """Undo `completed`: put the gaps back, and drop their marks."""
        marks = {name: gap_of(first) for name, first in self.gaps.items()}
        own = {name: values for name, values in columns.items() if name not in marks.values()}
        return own | {name: own[name].mask(columns[mark]) for name, mark in marks.items()}

    def spread(
        self, columns: PlainColumns, unknown: Mapping[str, Array], rows: Array
    ) -> dict[str, pd.Series]:
        """Repeat some rows, with each of the typical values in place of an unknown one."""
        repeated = np.repeat(rows, STAND_INS)
        spread = {name: own.iloc[repeated].reset_index(drop=True) for name, own in columns.items()}
        for name, marked in unknown.items():
            turns = np.random.default_rng([*self.typical].index(name)).permutation(STAND_INS)
            others = pd.Series(self.typical[name][np.tile(turns, len(rows))])
            spread[name] = others.where(marked[repeated], spread[name])
        return spread

    def _in_kind(self, name: str, values: pd.Series) -> pd.Series:
        """Read a column as in the fit. A level that the fit did not see becomes a gap."""
        example = pd.Series(self.typical[name])
        if table.is_factor(example):
            values = labels.spelled_like(_labelled(values), example, name)
            return values.cat.set_categories(example.cat.categories)
        if name in self.read and table.is_text(values):
            values = _from_labels(values, example.dtype.kind == "M")
        if not values.hasnans:
            return values
        present = values.dropna()
        own = table.conform(present, example, name).set_axis(present.index)
        return (own if example.dtype.kind in "mM" else own.astype(float)).reindex(values.index)


def _read(values: pd.Series) -> pd.Series | None:
    """Return text as the numbers or the ISO dates that it spells, but for a few placeholders."""
    if not table.is_text(values) or len(values.cat.categories) <= FEW_LABELS:
        return None
    text = pd.Series(values.cat.categories)
    digits = text.str.contains(r"\d")
    if (~digits).sum() > labels.PLACEHOLDERS or text.str.match(r"0\d+$").any():  # as in zip codes
        return None
    for dated in (False, True):
        if _from_labels(text[digits].astype("category"), dated).notna().all():
            return _from_labels(values, dated)
    return None


def _from_labels(values: pd.Series, dated: bool) -> pd.Series:
    text = pd.Series([*values.cat.categories, None], dtype=object)
    if dated:
        own = pd.to_datetime(text, errors="coerce", format="ISO8601", utc=True).dt.tz_localize(None)
    else:
        own = pd.to_numeric(text.str.replace(r"[$€£%]|,(?=\d{3}\b)", "", regex=True), "coerce")
    return own.iloc[values.cat.codes].reset_index(drop=True)


def _useless(name: str, values: pd.Series, factor: bool) -> str | None:
    """Say why a column can tell nothing about new rows, if so."""
    present = int(values.count())
    if not present:
        return "always missing"
    if present == len(values) and _is_constant(values):
        return "constant"
    if table.is_factor(values):
        levels = len(values.cat.categories)
        if levels > max(NEARLY_ALL * present, FEW_LABELS):
            return "an id, or free text"
        if levels > limits.SHRUNK_LEVELS.most:
            return f"more than {limits.SHRUNK_LEVELS.most:,} levels"
    elif ID.fullmatch(name) and values.dtype.kind in "if" and values.nunique() == present:
        return "an id" if (values.dropna() % 1 == 0).all() else None
    return None


def _is_constant(values: pd.Series) -> bool:
    if table.is_factor(values):
        return len(values.cat.categories) < 2
    x = table.numbers(values, "")
    return table.is_constant(x[~np.isnan(x)])


def _labelled(values: pd.Series) -> pd.Series:
    """Make a factor with text for levels, in which the gaps are one more level."""
    factor = values.astype("category").cat
    whole = factor.categories.dtype.kind == "f" and (factor.categories % 1 == 0).all()
    text = factor.categories.map("{:.0f}".format if whole else str).astype(object)
    named = factor.rename_categories(text)
    if named.hasnans and MISSING not in text:
        named = named.cat.add_categories(MISSING)
    return named.fillna(MISSING) if named.hasnans else named


def _repeats(columns: PlainColumns) -> dict[str, str]:
    """Find the columns that are an earlier one in other units, or under other labels."""
    seen, found = dict[int, str](), {}
    for name, values in columns.items():
        if table.is_factor(values):
            pattern = pd.factorize(values)[0] * 1.0
        else:  # the first value becomes 0, and the first that differs 1
            x = table.numbers(values, name)
            x = x - x[np.isfinite(x).argmax()]
            with np.errstate(invalid="ignore"):
                pattern = (x / x[(np.abs(x) > 0).argmax()]).astype(np.float32) + 0.0
        key = hash((np.nan_to_num(pattern).astype(float).tobytes(), _kind(values, pattern)))
        if seen.setdefault(key, name) != name:
            found[name] = f"repeats {seen[key]}"
    return found


def _kind(values: pd.Series, pattern: Array) -> tuple[bool, bytes]:
    """With more than two values, a factor and a number differ even where their codes agree."""
    return table.is_factor(values) and pattern.max() > 1, np.isnan(pattern).tobytes()


def _typical(values: pd.Series, y: Array) -> pd.Index:
    """Take an even sample: of levels ordered by their mean response, and of numbers by size."""
    middles = (np.arange(STAND_INS) + 0.5) / STAND_INS
    if table.is_factor(values):
        counts = np.bincount(values.cat.codes)
        order = np.lexsort([counts, np.bincount(values.cat.codes, y) / counts])
        codes = order[np.searchsorted(np.cumsum(counts[order]), middles * len(values))]
        return pd.CategoricalIndex(pd.Categorical.from_codes(codes, dtype=values.dtype))
    x = table.numbers(values, "")
    x = np.sort(x[np.isfinite(x)])
    shares = np.array_split(np.repeat(x, -(-STAND_INS // max(len(x), 1))), STAND_INS)
    # Means give no row's value away, but a column of few values has none between them.
    few = np.count_nonzero(np.diff(x)) < STAND_INS
    chosen = np.array([own[len(own) // 2] if few else own.mean() for own in shares])
    return pd.Index(table.in_kind_of(values, chosen))
