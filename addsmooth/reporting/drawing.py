"""What all plots share: figures, labels and which rows are drawn."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import matplotlib.dates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator

from addsmooth.formula import table
from addsmooth.projection.points import Array

if TYPE_CHECKING:
    from addsmooth.results import SmoothResults

INK, GREY = "#1f5fa8", "#555555"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # users' text stays text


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
    figure = plt.figure(
        figsize=(scale * size[0] * columns, scale * size[1] * rows), layout="constrained"
    )
    return figure, [figure.add_subplot(rows, columns, k + 1) for k in range(count)]


def label(ax: Axes, x: str, y: str, title: str = "") -> None:
    ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)
    ax.set_title(title, fontsize="medium", **PLAIN)
    ax.spines[["top", "right"]].set_visible(False)
    numbered = isinstance(ax.xaxis.get_major_locator(), AutoLocator)
    if numbered and max(len(f"{tick:g}") for tick in ax.get_xticks()) > 4:
        ax.locator_params("x", nbins=4)  # long labels, such as longitudes, would touch
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(locator := axis.get_major_locator(), matplotlib.dates.AutoDateLocator):
            axis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(locator))


def drawn_rows(result: SmoothResults, most: int = 2000) -> Array:
    """More points than this only blot a plot."""
    return np.linspace(0, result.nobs - 1, min(result.nobs, most)).astype(int)


def drawable(values: Any) -> Any:
    """Dates stay dates. Durations, which matplotlib cannot draw, become days."""
    values = pd.Series(values)
    if values.dtype.kind == "M":
        return values.dt.tz_localize(None).to_numpy()
    return table.numbers(values, "")


def axis_name(result: SmoothResults, name: str) -> str:
    return f"{name} (days)" if result.model.design.values(name).dtype.kind == "m" else name
