"""One self-contained HTML page."""

import base64
import html
import io
from os import PathLike

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from addsmooth.inference.analysis import Analysis
from addsmooth.inference.effects.lookup import linear_effects, smooth_effects
from addsmooth.inference.effects.partial import Query
from addsmooth.reporting.diagnostics import plot_diagnostics
from addsmooth.reporting.importance import plot_importance
from addsmooth.reporting.interactions import plot_interactions
from addsmooth.reporting.maps import in_map_order, plot_additivity, plot_surface
from addsmooth.reporting.partial_plots import plot_partial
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


def write_report(analysis: Analysis, summary: Summary, path: str | PathLike[str]) -> None:
    design, sections = analysis.design, {"Summary": summary.as_html()}
    with plt.ioff():
        if smooth_effects(design) or [e for e in linear_effects(design) if not e.term.coded]:
            sections["Effects"] = _effects(analysis)
        if findings(analysis).get("covariates"):
            figure = plot_importance(analysis, None)
            sections["Importance"] = _image(figure, "How much each column matters")
        if findings(analysis)["interactions"]:
            figure = plot_interactions(analysis, None)
            sections["Interactions"] = _image(figure, "Which covariates interact")
        if pictures := _surfaces(analysis):
            note = "<p>Grey areas are far from the data.</p>"
            sections["Additivity and surfaces"] = note + pictures
        sections["Diagnostics"] = _image(plot_diagnostics(analysis), "Residual diagnostics")
    title = html.escape(analysis.observations.request.formula)
    body = "\n".join(f"<h2>{name}</h2>\n<section>{own}</section>" for name, own in sections.items())
    page = (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{STYLE}</style>\n</head>\n"
        f"<body>\n<h1>{title}</h1>\n{body}\n</body>\n</html>\n"
    )
    with write_atomically(path) as file:
        file.write(page.encode())


def _effects(analysis: Analysis) -> str:
    design, family = analysis.design, analysis.fit.family
    effects = smooth_effects(design) + linear_effects(design)
    means = family.link and all(len(design.columns_of(effect.name)) == 1 for effect in effects)
    query = Query(which="mean" if means else "linear")
    figure = plot_partial(analysis, None, query, None, True, family.least_squares, None)
    what = "the mean response, averaged over the rows" if means else "centred"
    residuals = " and partial residuals" * family.least_squares
    note = f"<p>Each effect is {what}, with a pointwise 95% band{residuals}.</p>"
    return note + _image(figure, "Partial effects")


def _surfaces(analysis: Analysis) -> str:
    """Draw the pairs that interact most, and any term that is one pair."""
    design, interacting, figures = analysis.design, findings(analysis)["pairs"], {}
    own = [term.covariates for term in design.terms.multivariate if len(term.covariates) == 2]
    for x, y in list(dict.fromkeys([*interacting, *own]))[:MOST_SURFACES]:
        x, y = sorted((x, y), key=design.is_discrete)
        if not design.is_discrete(y):
            x, y = in_map_order(x, y)
            surface = plot_surface(analysis, x, y, {}, "contour", None, True)
            figures[f"Surface over {x} and {y}"] = surface
            if {x, y} in map(set, interacting):
                figures[f"Additivity map of {x} and {y}"] = plot_additivity(analysis, x, y)
        elif len(design.columns_of(x)) == len(design.columns_of(y)) == 1:
            curves = plot_partial(analysis, x, Query(), y, True, False, None)
            figures[f"Effect of {x} by {y}"] = curves
    return "".join(map(_image, figures.values(), figures))


def _image(figure: Figure, description: str) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110)
    plt.close(figure)
    data = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/png;base64,{data}">'
