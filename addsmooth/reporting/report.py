"""One self-contained HTML page."""

from __future__ import annotations

import base64
import html
import io
from os import PathLike
from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from addsmooth.inference.lookup import linear_effects, smooth_effects
from addsmooth.runtime import write_atomically

if TYPE_CHECKING:
    from addsmooth.results import SmoothResults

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


def write_report(result: SmoothResults, path: str | PathLike[str]) -> None:
    design, term = result.model.design, result.analysis.fit.problem.multivariate
    sections = {"Summary": result.summary().as_html()}
    with plt.ioff():
        if smooth_effects(design) or linear_effects(design):
            cpr = result.model.response.loss == "squared"
            residuals = " and partial residuals" * cpr
            note = f"<p>Each effect is centred, with a pointwise 95% band{residuals}.</p>"
            plot = result.plot_partial(cpr=cpr)
            sections["Effects"] = note + _image(plot, "Partial effects")
        if term and len(term.covariates) > 1:
            pairs = result.analysis.hypotheses().interacting(term.covariates)
            shown = [pair for pair, p in pairs.items() if p < 0.05][:3] or list(pairs)[:1]
            maps = [
                _image(result.plot_additivity(*pair), f"Additivity map of {' and '.join(pair)}")
                for pair in shown
            ]
            sections["Additivity"] = "<p>Grey areas are far from the data.</p>" + "".join(maps)
        sections["Diagnostics"] = _image(result.plot_diagnostics(), "Residual diagnostics")
    title = html.escape(result.model.formula)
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


def _image(figure: Figure, description: str) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110)
    plt.close(figure)
    data = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/png;base64,{data}">'
