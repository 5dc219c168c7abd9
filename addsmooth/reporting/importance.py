"""A picture of how much each column matters, and which ones the other plots show."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from addsmooth.inference.analysis import Analysis
from addsmooth.inference.effects.importance import shares
from addsmooth.reporting.drawing import INK, PLAIN, label, panels

MOST_BARS = 20


def plot_importance(analysis: Analysis, ax: Axes | None) -> Figure:
    """Draw a bar for each column, dark as far as its effect needs no interaction."""
    frame = shares(analysis)
    shown, rest = frame[:MOST_BARS], frame[MOST_BARS:]
    figure, (ax,) = panels(1, ax, (4.6, max(0.9 + 0.17 * len(shown), 1.6)))
    places = range(len(shown))
    ax.barh(places, shown.main, color=INK, label="alone")
    if (joint := shown.total - shown.main).any():
        ax.barh(places, joint, left=shown.main, color=INK, alpha=0.35, label="in interactions")
        ax.legend(loc="lower right", fontsize="small", frameon=False)
    more = f"{len(rest)} more columns have {rest.total.sum():.1%} together" * len(rest[:1])
    label(ax, "Share of the predictor's variance", "", more)
    ax.set_yticks(places, shown.index, **PLAIN)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return figure
