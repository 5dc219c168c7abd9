"""What all plots share: figures, labels and which rows are drawn."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator

from addsmooth.data import table
from addsmooth.data.design import Design
from addsmooth.projection.points import Array

INK, GREY = "#1f5fa8", "#555555"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # users' text stays text


class ShownOnce(Figure):
    """A notebook shows a cell's value, and then all open figures. This closes when shown."""

    def _repr_mimebundle_(self, **_: Any) -> None:
        if "inline" in plt.get_backend():
            plt.close(self)


def new_figure(size: tuple[float, float]) -> Figure:
    return plt.figure(figsize=size, layout="constrained", FigureClass=ShownOnce)


def panels(
    count: int, ax: Axes | None = None, size: tuple[float, float] = (3.6, 3.0)
) -> tuple[Figure, list[Axes]]:
    if ax is not None:
        figure = ax.get_figure(root=True)
        assert figure is not None
        return figure, [ax]
    columns = 2 if count == 4 else min(count, 3 if count < 10 else 4)
    rows = -(-count // columns)
    scale = 1.4 if count == 1 else 1
    figure = new_figure((scale * size[0] * columns, scale * size[1] * rows))
    return figure, [figure.add_subplot(rows, columns, k + 1) for k in range(count)]


def label(ax: Axes, x: str, y: str, title: str = "") -> None:
    if isinstance(ticks := ax.xaxis.get_major_locator(), AutoDateLocator):
        ticks = AutoDateLocator(ticks.tz, 3, 6)  # dates are wide, and panels narrow
        ax.xaxis.set(major_locator=ticks, major_formatter=ConciseDateFormatter(ticks, ticks.tz))
    elif isinstance(ticks, AutoLocator):
        ticks.set_params(nbins=5)
    ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)
    ax.set_title(title, fontsize="medium", **PLAIN)
    ax.spines[["top", "right"]].set_visible(False)
    numbered = isinstance(ax.xaxis.get_major_locator(), AutoLocator)
    if numbered and max(len(f"{tick:g}") for tick in ax.get_xticks()) > 4:
        ax.locator_params("x", nbins=4)  # long labels, such as longitudes, would touch
    if isinstance(ticks := ax.yaxis.get_major_locator(), AutoDateLocator):
        ax.yaxis.set_major_formatter(ConciseDateFormatter(ticks))


def zero_line(ax: Axes) -> None:
    ax.axhline(0, color=GREY, linewidth=0.6, linestyle=":")


def drawn_rows(design: Design, most: int = 2000) -> Array:
    """Pick the rows to draw, since more would only blot a plot."""
    return np.linspace(0, design.rows - 1, min(design.rows, most)).astype(int)


def drawable(values: Any) -> Any:
    """Dates stay dates. Durations, which matplotlib cannot draw, become days."""
    values = pd.Series(values)
    if values.dtype.kind == "M":
        return values.dt.tz_localize(None).to_numpy()
    return table.numbers(values, "")


def axis_name(design: Design, name: str) -> str:
    return f"{name} (days)" if design.values(name).dtype.kind == "m" else name


def as_text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
