"""One self-contained HTML page."""

from __future__ import annotations

import base64
import html
import io
from os import PathLike
from typing import Any, Protocol

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from addsmooth.inference.analysis import Analysis
from addsmooth.inference.effects.lookup import linear_effects, smooth_effects
from addsmooth.reporting.maps import in_map_order
from addsmooth.reporting.summary import findings
from addsmooth.reporting.tables import Summary
from addsmooth.runtime import write_atomically

MOST_SURFACES = 3
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; overflow-wrap: anywhere; }
h2 { font-size: 1.15rem; margin-top: 2rem; border-bottom: 1px solid #ccc; }
section { overflow-x: auto; }
table { border-collapse: collapse; margin: 1rem 0; min-width: 60%;
        border-block: 1px solid #888; font-variant-numeric: tabular-nums; }
th { border-bottom: 1px solid #ccc; }
td, th { padding: 0.15rem 0.7rem; }
img { max-width: 100%; }
"""


class Plotted(Protocol):
    """A result, as far as the report needs it."""

    @property
    def analysis(self) -> Analysis: ...

    def plot_partial(
        self, name: Any = ..., *, cpr: bool = ..., which: str = ..., by: Any = ...
    ) -> Figure: ...
    def plot_surface(self, x: str, y: str, *, se: bool = ...) -> Figure: ...
    def plot_additivity(self, x: str, y: str) -> Figure: ...
    def plot_interactions(self) -> Figure: ...
    def plot_diagnostics(self) -> Figure: ...


def write_report(result: Plotted, summary: Summary, path: str | PathLike[str]) -> None:
    analysis, design = result.analysis, result.analysis.design
    sections = {"Summary": summary.as_html()}
    with plt.ioff():
        if smooth_effects(design) or [e for e in linear_effects(design) if not e.term.coded]:
            sections["Effects"] = _effects(result)
        if findings(analysis)["interactions"]:
            sections["Interactions"] = _image(
                result.plot_interactions(), "Which covariates interact"
            )
        if pictures := _surfaces(result):
            sections["Additivity and surfaces"] = (
                "<p>Grey areas are far from the data.</p>" + pictures
            )
        sections["Diagnostics"] = _image(result.plot_diagnostics(), "Residual diagnostics")
    title = html.escape(analysis.observations.request.formula)
    body = "\n".join(
        f"<h2>{name}</h2>\n<section>{content}</section>" for name, content in sections.items()
    )
    page = (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{STYLE}</style>\n</head>\n"
        f"<body>\n<h1>{title}</h1>\n{body}\n</body>\n</html>\n"
    )
    with write_atomically(path) as file:
        file.write(page.encode())


def _effects(result: Plotted) -> str:
    family = result.analysis.fit.family
    if family.link is None:
        residuals = " and partial residuals" * family.least_squares
        note = f"Each effect is centred, with a pointwise 95% band{residuals}."
        return f"<p>{note}</p>" + _image(
            result.plot_partial(cpr=family.least_squares), "Partial effects"
        )
    design = result.analysis.design
    single = all(
        len(design.columns_of(effect.name)) == 1
        for effect in smooth_effects(design) + linear_effects(design)
    )
    note = (
        "Each curve is the mean response, averaged over the rows"
        if single
        else "Each effect is centred"
    )
    return f"<p>{note}, with a pointwise 95% band.</p>" + _image(
        result.plot_partial(which="mean" if single else "linear"), "Partial effects"
    )


def _surfaces(result: Plotted) -> str:
    """The pairs that interact most, and any term that is one pair. With a factor, a curve for each
    level."""
    design, pictures = result.analysis.design, []
    interacting = findings(result.analysis)["pairs"]
    own = [
        term.covariates for term in design.terms if term.multivariate and len(term.covariates) == 2
    ]
    for x, y in list(dict.fromkeys([*interacting, *own]))[:MOST_SURFACES]:
        x, y = sorted((x, y), key=design.is_discrete)
        if not design.is_discrete(y):
            x, y = in_map_order(x, y)
            pictures.append(_image(result.plot_surface(x, y, se=True), f"Surface over {x} and {y}"))
            if {x, y} in map(set, interacting):
                pictures.append(
                    _image(result.plot_additivity(x, y), f"Additivity map of {x} and {y}")
                )
        elif len(design.columns_of(x)) == len(design.columns_of(y)) == 1:
            pictures.append(_image(result.plot_partial(x, by=y), f"Effect of {x} by {y}"))
    return "".join(pictures)


def _image(figure: Figure, description: str) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110)
    plt.close(figure)
    data = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/png;base64,{data}">'
