"""A picture of which covariates interact."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from addsmooth.inference.analysis import Analysis
from addsmooth.inference.effects import structure
from addsmooth.reporting.drawing import GREY, INK, PLAIN, label, panels

MOST_SETS, MOST_COVARIATES = 15, 14


def plot_interactions(analysis: Analysis, ax: Axes | None) -> Figure:
    """A row for each set: dots on its covariates, joined by a line that shows its strength."""
    found = structure.interacting_sets(analysis)[:MOST_SETS]
    sets, shares = [row[0] for row in found], [row[-1] for row in found]
    names = list({k: None for term in analysis.design.terms.smooth for k in term.covariates})
    if len(names) > MOST_COVARIATES:
        names = [name for name in names if any(name in own for own in sets)]
    size = max(3.0, 0.9 + 0.45 * len(names)), max(1.5, 0.9 + 0.27 * len(sets))
    figure, (ax,) = panels(1, ax, size)
    for row, (own, share) in enumerate(zip(sets, shares, strict=True)):
        places = [names.index(name) for name in own]
        ax.scatter(range(len(names)), [row] * len(names), 25, "#d9d9d9", linewidths=0)
        width = 1 + 6 * (share / max(*shares, 1e-300)) ** 0.5
        ax.plot(places, [row] * len(places), "o-", color=INK, linewidth=width, markersize=10)
    if not sets:
        ax.text(0.5, 0.5, "None found", c=GREY, ha="center", va="center", transform=ax.transAxes)
    label(ax, "", "Share of the fit" * bool(sets), "Which covariates interact")
    turned: Any = {"rotation": 40, "ha": "right"} if any(len(name) > 7 for name in names) else {}
    ax.set_xticks(range(len(names)), names, **turned, **PLAIN)
    ax.set_yticks(range(len(sets)), [f"{share:.1%}" for share in shares])
    ax.set(xlim=(-0.5, max(len(names), 1) - 0.5), ylim=(max(len(sets), 1) - 0.4, -0.6))
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return figure
