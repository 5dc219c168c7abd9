"""Tables and notes as text, HTML or LaTeX, in which users' names and levels stay text."""

from __future__ import annotations

import html
import textwrap
from dataclasses import dataclass, replace

import numpy as np
from statsmodels.iolib import summary
from statsmodels.iolib.table import SimpleTable

TITLE, WIDTH, WIDEST = "Smooth Regression Results", 78, 100
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\\": r"\textbackslash{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
    | {"`": r"\textasciigrave{}", "*": "{*}", "\n": " "}
)


@dataclass(frozen=True)
class Table:
    """`align` has an "l" or "r" for each column."""

    header: list[str] | None
    rows: list[list[str]]
    align: str

    @property
    def lines(self) -> list[list[str]]:
        return [self.header, *self.rows] if self.header else self.rows

    @property
    def widths(self) -> list[int]:
        return [max(map(len, column)) for column in zip(*self.lines, strict=True)]

    @property
    def width(self) -> int:
        return sum(self.widths) + 2 * len(self.align) - 2

    def within(self, most: int) -> Table:
        """Wrap the cells of the widest column, so that the text has at most so many characters."""
        if self.width <= most:
            return self
        k, rows = int(np.argmax(self.widths)), []
        for row in self.rows:
            first, *more = textwrap.wrap(row[k], max(self.widths[k] + most - self.width, 12)) or [
                ""
            ]
            rows += [[*row[:k], first, *row[k + 1 :]]]
            rows += [[line * (j == k) for j in range(len(row))] for line in more]
        return replace(self, rows=rows)

    def as_text(self, width: int) -> str:
        gaps = np.diff(np.linspace(0, width - sum(self.widths), len(self.align)).round(), prepend=0)
        if not self.header:  # two blocks of names and values
            gaps = np.array([0, (gaps.sum() - 3) // 2, 3, (gaps.sum() - 2) // 2])
        lines = [
            "".join(
                " " * int(gap) + (cell.ljust(size) if side == "l" else cell.rjust(size))
                for cell, size, side, gap in zip(line, self.widths, self.align, gaps, strict=True)
            ).rstrip()
            for line in self.lines
        ]
        return "\n".join([lines[0], "-" * width, *lines[1:]] if self.header else lines)

    def as_html(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            sides = ("left" if side == "l" else "right" for side in self.align)
            pairs = zip(cells, sides, strict=True)
            each = (f'<{tag} style="text-align:{side}">{html.escape(cell)}' for cell, side in pairs)
            return "".join(f"{cell}</{tag}>" for cell in each)

        rows = [row(self.header, "th")] if self.header else []
        rows += [row(cells, "td") for cells in self.rows]
        body = "".join(f"<tr>{cells}</tr>\n" for cells in rows)
        return f'<table class="simpletable">\n{body}</table>'

    def as_latex(self) -> str:
        lines = [" & ".join(c.translate(_LATEX) for c in line) + r" \\" for line in self.lines]
        body = [lines[0], r"\hline", *lines[1:]] if self.header else lines
        opening = rf"\begin{{tabular}}{{{self.align}}}"
        return "\n".join([opening, r"\hline", *body, r"\hline", r"\end{tabular}"])


class Summary(summary.Summary):
    """statsmodels' summary, rendered so that users' names and levels stay text."""

    def __init__(self, formula: str, parts: list[Table], notes: list[str]) -> None:
        super().__init__()
        self.formula, self.parts, self.notes = formula, parts, notes
        self.tables = [SimpleTable(part.rows, part.header) for part in parts]

    @property
    def _notes(self) -> list[str]:
        """The notes, and any that statsmodels' `add_extra_txt` added."""
        return [*self.notes, *(self.extra_txt or "").splitlines()]

    def as_text(self) -> str:
        parts = [part.within(WIDEST) for part in self.parts]
        width = max(WIDTH, *(part.width for part in parts))
        formula = textwrap.fill(self.formula, width, subsequent_indent="    ")
        blocks = [TITLE.center(width).rstrip(), formula]
        blocks += [part.as_text(width) for part in parts]
        notes = [textwrap.fill(note, width, break_on_hyphens=False) for note in self._notes]
        return f"\n{'=' * width}\n".join([*blocks, "\n".join(notes)]).rstrip()

    def as_html(self) -> str:
        head = f"<p><b>{TITLE}</b><br><code>{html.escape(self.formula)}</code></p>"
        notes = [f"<p>{html.escape(note)}</p>" for note in self._notes]
        return "\n".join([head, *(part.as_html() for part in self.parts), *notes])

    def as_latex(self) -> str:
        head = [rf"\textbf{{{TITLE}}}", rf"\texttt{{{self.formula.translate(_LATEX)}}}"]
        body = "\n\n\\medskip\n".join([*head, *(part.as_latex() for part in self.parts)])
        notes = [note.translate(_LATEX) for note in self._notes]
        return "\n\n".join([f"\\begin{{center}}\n{body}\n\\end{{center}}", *notes])
