"""Column names, swapped for plain identifiers before formulaic or Python sees them."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"""`(?P<ticked>[^`]*)`
      | (?<![\w.])Q\(\s*(?P<quote>['"])(?P<quoted>.*?)(?P=quote)\s*\)
      | '(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*"
      | (?<![\w.])(?P<name>[^\W\d][\w.]*)(?P<after>\s*(?:\(|=(?!=)))?""",
    re.VERBOSE,
)
_ALIAS = re.compile(r"\b_[vk](\d+)_\b")
_RESERVED = {"and", "or", "not", "in", "is", "if", "else", "True", "False", "None"}
_MODULES = ("np", "contr")


@dataclass
class Names:
    """Column k is `_vk_` as a number, and `_kk_` where it is kept as it came, as in C(year)."""

    available: Collection[str]
    used: list[str] = field(default_factory=list)

    def alias(self, column: str) -> str:
        if column not in self.used:
            self.used.append(column)
        return f"_v{self.used.index(column)}_"

    def hide(self, formula: str) -> str:
        return _TOKEN.sub(self._hide_token, formula)

    def column(self, alias: str) -> str | None:
        found = _ALIAS.fullmatch(alias)
        return self.used[int(found[1])] if found else None

    def columns(self, code: str) -> list[str]:
        return list(dict.fromkeys(self.used[int(k)] for k in _ALIAS.findall(code)))

    def show(self, code: str) -> str:
        """The text as the user would write it."""
        return self.column(code) or _ALIAS.sub(lambda m: _quoted(self.used[int(m[1])]), code)

    def _hide_token(self, token: re.Match[str]) -> str:
        quoted = token["ticked"] if token["quoted"] is None else token["quoted"]
        if quoted is not None:
            return self.alias(quoted)
        name, after = token["name"], token["after"] or ""
        if name is None or name in _RESERVED or after.endswith("="):
            return token[0]
        # The longest dotted prefix that is a column: Solar.R, or x in x.clip(0).
        parts = name.split(".")
        for count in range(len(parts) - bool(after), 0, -1):
            prefix = ".".join(parts[:count])
            if prefix in self.available and (count == len(parts) or prefix not in _MODULES):
                return self.alias(prefix) + name[len(prefix) :] + after
        return token[0]


def kept(alias: str) -> str:
    return alias.replace("_v", "_k", 1)


def gap_of(column: str) -> str:
    """Name the column that marks the rows in which another is missing."""
    return f"missing({column})"


def _quoted(column: str) -> str:
    return column if re.fullmatch(r"[^\W\d][\w.]*", column) else f"`{column}`"
