"""The summary: a few tables and plain-words notes, as text, HTML or LaTeX."""

from __future__ import annotations

import html
import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from statsmodels.iolib import summary
from statsmodels.iolib.table import SimpleTable

from addsmooth.inference.coefficients import smooth_pvalue
from addsmooth.terms import WINDOWED

if TYPE_CHECKING:
    from addsmooth.results import SmoothResults

TITLE, WIDTH = "Smooth Regression Results", 78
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
            return "".join(
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for cell, side in pairs
            )

        rows = [row(self.header, "th")] if self.header else []
        rows += [row(cells, "td") for cells in self.rows]
        return (
            '<table class="simpletable">\n'
            + "".join(f"<tr>{cells}</tr>\n" for cells in rows)
            + "</table>"
        )

    def as_latex(self) -> str:
        lines = [
            " & ".join(cell.translate(_LATEX) for cell in line) + r" \\" for line in self.lines
        ]
        body = [lines[0], r"\hline", *lines[1:]] if self.header else lines
        return "\n".join(
            [rf"\begin{{tabular}}{{{self.align}}}", r"\hline", *body, r"\hline", r"\end{tabular}"]
        )


class Summary(summary.Summary):
    """statsmodels' summary, rendered so that users' names and levels stay text."""

    def __init__(self, formula: str, parts: list[Table], notes: list[str]) -> None:
        super().__init__()
        self.formula, self.parts, self.notes = formula, parts, notes
        self.tables = [SimpleTable(part.rows, part.header) for part in parts]

    def as_text(self) -> str:
        width = max(WIDTH, *(sum(part.widths) + 2 * len(part.align) - 2 for part in self.parts))
        blocks = [
            TITLE.center(width).rstrip(),
            textwrap.fill(self.formula, width, subsequent_indent="    "),
        ]
        blocks += [part.as_text(width) for part in self.parts]
        notes = [textwrap.fill(note, width, break_on_hyphens=False) for note in self.notes]
        return f"\n{'=' * width}\n".join([*blocks, "\n".join(notes)]).rstrip()

    def as_html(self) -> str:
        head = f"<p><b>{TITLE}</b><br><code>{html.escape(self.formula)}</code></p>"
        notes = [f"<p>{html.escape(note)}</p>" for note in self.notes]
        return "\n".join([head, *(part.as_html() for part in self.parts), *notes])

    def as_latex(self) -> str:
        head = [rf"\textbf{{{TITLE}}}", rf"\texttt{{{self.formula.translate(_LATEX)}}}"]
        body = "\n\n\\medskip\n".join([*head, *(part.as_latex() for part in self.parts)])
        notes = [note.translate(_LATEX) for note in self.notes]
        return "\n\n".join([f"\\begin{{center}}\n{body}\n\\end{{center}}", *notes])


def summarise(result: SmoothResults, alpha: float) -> Summary:
    parts = [_overview(result), _linear(result, alpha), _smooth(result), _tuning(result)]
    return Summary(result.model.formula, [part for part in parts if part.rows], _notes(result))


def _number(value: float, digits: int = 3) -> str:
    if np.isnan(value):
        return "-"
    return f"{value:.{digits}f}" if 1e-3 <= abs(value) < 1e7 or value == 0 else f"{value:.3g}"


def _overview(result: SmoothResults) -> Table:
    options = result.options
    method = options.method + ", classic" * options.classic + ", oracle step" * options.oracle_step
    if term := result.analysis.fit.problem.multivariate:
        method = term.kind + ", classic" * (options.classic and term.kind in WINDOWED)
    explained = "R-squared" if result.model.response.loss == "squared" else "Dev. explained"
    left = {
        "Dep. Variable": result.model.endog_names,
        "Family": result.model.response.description,
        "Method": method,
        "No. Observations": str(result.nobs),
        "Effective df": f"{result.hat_matrix_trace:.2f}",
        "Df Residuals": f"{result.df_resid:.2f}",
        "Covariance Type": result.cov_type,
    }
    right = {
        explained: f"{result.rsquared:.3f}",
        f"Adj. {explained}": f"{result.rsquared_adj:.3f}",
        "Scale": f"{result.scale:.5g}",
        "Log-Likelihood": f"{result.llf:.2f}",
        "AIC": f"{result.aic:.2f}",
        "BIC": f"{result.bic:.2f}",
        "Criterion": options.criterion,
    }
    rows = [
        [f"{a}:", b, f"{c}:", d] for (a, b), (c, d) in zip(left.items(), right.items(), strict=True)
    ]
    return Table(None, rows, "lrlr")


def _linear(result: SmoothResults, alpha: float) -> Table:
    letter, interval = "t" if result.use_t else "z", [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    header = ["", "coef", "std err", letter, f"P>|{letter}|", *interval]
    columns = result.params, result.bse, result.tvalues, result.pvalues, result.conf_int(alpha)
    rows = [
        [name, _number(b, 4), _number(se), _number(t), _pvalue(p), _number(low), _number(high)]
        for name, b, se, t, p, low, high in pd.concat(columns, axis=1).itertuples()
    ]
    return Table(header, rows, "lrrrrrr")


def _pvalue(p: float) -> str:
    return "-" if np.isnan(p) else f"{p:.3f}"


def _smooth(result: SmoothResults) -> Table:
    rows, edf = [], result.edf
    for term in (term for term in result.model.design.terms if not term.linear):
        pvalue = smooth_pvalue(
            result.analysis.effects, result.analysis.uncertainty, term, edf[term.label]
        )
        rows.append([term.label, f"{edf[term.label]:.2f}", _pvalue(pvalue)])
    return Table(["Smooth term", "edf", "approx. p-value"], rows, "lrr")


def _tuning(result: SmoothResults) -> Table:
    tuning = result.tuning.dropna(axis=1, how="all")
    names = tuning.index.get_level_values("covariate")
    labels = np.where(names.duplicated(keep=False), tuning.index.get_level_values("term"), names)
    rows = [
        [str(label), *("-" if np.isnan(value) else f"{value:.4g}" for value in values)]
        for label, values in zip(labels, tuning.to_numpy(), strict=True)
    ]
    return Table(["Tuning", *tuning.columns], rows, "l" + "r" * tuning.shape[1])


def _notes(result: SmoothResults) -> list[str]:
    notes, term = [], result.analysis.fit.problem.multivariate
    if term and len(term.covariates) > 1:
        notes.append(_interactions(result))
    if widened := result.analysis.fit.smoother.widened:
        notes.append(
            f"The bandwidth was widened at {widened} of {result.nobs} rows, where the "
            "local design was singular."
        )
    if result.analysis.fit.status == "separated":
        notes.append(
            "Perfect separation: some effects are infinite, and their errors mean nothing."
        )
    elif not result.converged:
        notes.append("The fit did not converge.")
    return notes


def said(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def _interactions(result: SmoothResults) -> str:
    term, hypotheses = result.analysis.fit.problem.term, result.analysis.hypotheses()
    overall = hypotheses.additivity(term.covariates).pvalue
    if overall >= 0.05:
        return (
            f"No evidence that the covariates of {term.label} interact (test of additivity: "
            f"{said(overall)}). Do not read a finite window as a finding."
        )
    pairs = hypotheses.interacting(term.covariates)
    opening = f"Additivity is rejected ({said(overall)})."
    if len(pairs) == 1:
        return f"{opening} That is, {' and '.join(term.covariates)} interact."
    clear = [f"{x} and {y} interact ({said(p)})" for (x, y), p in pairs.items() if p < 0.05]
    if not clear:
        (x, y), p = next(iter(pairs.items()))
        return (
            f"{opening} No single pair clearly interacts; the likeliest is {x} and {y} "
            f"({said(p)}, adjusted for {len(pairs)} pairs)."
        )
    more = f"; so do {len(clear) - 12} more pairs" * (len(clear) > 12)
    return (
        f"{opening} With p-values adjusted for {len(pairs)} pairs: {'; '.join(clear[:12])}{more}."
    )
