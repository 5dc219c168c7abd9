"""Maps over two covariates: the fitted surface, its standard error, and where it is additive."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from addsmooth.data import table
from addsmooth.errors import SmoothError, check_choice
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.effects.planes import Plane
from addsmooth.reporting.drawing import (
    PLAIN,
    as_text,
    axis_name,
    drawable,
    drawn_rows,
    label,
    new_figure,
    panels,
)
from addsmooth.reporting.notes import said

FAR = "#e6e6e6"
PANEL = (4.6, 3.7)
CAPTIONS = {  # of the colour bar, and of the panel
    "eta": ("η: window half-width (2: global)", "How far additivity reaches (dark: not far)"),
    "W2": ("W2", "Weight of the local additive fit"),
}
# Pairs of names that are coordinates in one unit.
COORDINATES = (("lon", "lat"), ("lng", "lat"), ("east", "north"))


def plot_surface(
    analysis: Analysis, x: str, y: str, at: Mapping[str, Any], kind: str, ax: Any, se: bool
) -> Figure:
    check_choice("kind", kind, ("contour", "3d"))
    plane, name = Plane.of(analysis, x, y), analysis.design.response_name
    frame, held = plane.predictions(at)
    others = [f"{column} = {as_text(value)}" for column, value in held.items()]
    title = "at " + ", ".join(others) if 0 < len(others) <= 3 else ""
    mean, error = frame.iloc[:, 2], frame.iloc[:, 3]
    if se and (ax is not None or kind == "3d"):
        raise SmoothError("se=True draws a second map. Use it without ax= and kind='3d'.")
    if kind == "contour":
        figure, axes = panels(1 + se, ax, PANEL if se else (4.2, 3.3))
        _draw(plane, axes[0], mean, "viridis", name, title)
        if se:
            _draw(plane, axes[1], error, "magma_r", "Standard error", "")
        return figure
    if ax is None:
        ax = new_figure((6, 5)).add_subplot(projection="3d")
    elif ax.name != "3d":
        raise SmoothError("kind='3d' needs axes made with projection='3d'.")
    heights = mean.where(frame.iloc[:, 4]).to_numpy().reshape(plane.remoteness.shape)
    ax.plot_surface(*plane.mesh, heights, cmap="viridis", rstride=1, cstride=1)
    label(ax, plane.effects[0].name, plane.effects[1].name, title)
    ax.set_zlabel(name, **PLAIN)
    ax.set_box_aspect(None, zoom=0.88)
    return panels(1, ax)[0]


def plot_additivity(analysis: Analysis, x: str, y: str) -> Figure:
    plane = Plane.of(analysis, x, y)
    maps = plane.additivity().iloc[:, 2:]
    # The default fit's W2 is a share of variance, which says little on a map.
    shown = ["eta"] if analysis.fit.selection else CAPTIONS
    varies = [name for name in shown if np.ptp(maps[name]) > 1e-3]
    figure, axes = panels(1 + len(varies), size=PANEL if varies else (4.2, 3.3))
    # Departures far below the noise should look like none.
    noise = np.sqrt(analysis.variance / analysis.fit.problem.sample.weights.mean())
    top = max(maps.nonadditive[maps.near].abs().max(), 0.3 * noise, 1e-12)
    unit = "link scale" if analysis.fit.family.link else analysis.design.response_name
    title, levels = "Departure from additivity (white: none)", np.linspace(-top, top, 16)
    _draw(plane, axes[0], maps.nonadditive, "RdBu_r", unit, title, levels)
    for ax, name in zip(axes[1:], varies, strict=True):
        _draw(plane, ax, maps[name], "YlGnBu_r", *CAPTIONS[name])
    first, second = plane.effects
    averaged = ", averaged over the other covariates" * (first.term.width > 2)
    names = first.name, second.name
    verdict = f" ({said(analysis.hypotheses().pair(*names).pvalue)})" if analysis.testable else ""
    title = f"Interaction of {first.name} and {second.name}{verdict}{averaged}"
    figure.suptitle(title, fontsize="medium", **PLAIN)
    return figure


def _draw(
    plane: Plane, ax: Axes, column: Any, colours: str, name: str, title: str, levels: Any = None
) -> None:
    """The colours span the values near the data. What is far from them is covered."""
    design, near = plane.analysis.design, plane.remoteness <= 1
    values = column.to_numpy().reshape(near.shape)
    data = [design.values(effect.name) for effect in plane.effects]
    lines = plane.mesh[0][0], plane.mesh[1][:, 0]
    x, y = map(drawable, map(table.in_kind_of, data, lines))
    low, high = values[near].min(), values[near].max()
    varies = high - low > 1e-9 * np.abs(values).max()
    if levels is None:
        flat = low + np.array([-0.5, 0.5]) * (abs(low) or 1)
        levels = MaxNLocator(14).tick_values(low, high) if varies else flat
    margin = 1e-9 * np.ptp(levels)
    # The mask's jagged edge lies under the smooth cover.
    clipped = values.clip(levels[0] + margin, levels[-1] - margin)
    shown = np.ma.masked_array(clipped, plane.remoteness > 1.5)
    filled = ax.contourf(x, y, shown, levels, cmap=colours)
    if varies:
        ax.contour(filled, colors="white", linewidths=0.4, linestyles="solid", alpha=0.7)
    if not near.all():
        far = [1, plane.remoteness.max() + 1]
        ax.contourf(x, y, plane.remoteness, far, colors=[FAR], zorder=2.1)
    across, up = (drawable(own.iloc[drawn_rows(design, 1500)]) for own in data)
    ax.scatter(across, up, 3, "black", alpha=0.3, linewidths=0, zorder=2.2)
    ax.set(xlim=x[[0, -1]], ylim=y[[0, -1]], facecolor=FAR)
    if aspect := _aspect(plane):
        ax.set_aspect(aspect)
    ax.figure.colorbar(filled, ax=ax, ticks=MaxNLocator(6)).set_label(name, **PLAIN)
    first, second = (axis_name(design, effect.name) for effect in plane.effects)
    label(ax, first, second, title)


def _aspect(plane: Plane) -> float | None:
    """Return the aspect of a map whose covariates' names show one unit, as coordinates do."""
    names = ["".join(filter(str.isalnum, effect.name.lower())) for effect in plane.effects]
    if not 1 / 5 < np.ptp(plane.mesh[0]) / np.ptp(plane.mesh[1]) < 5:
        return None
    for across, up in (names, names[::-1]):
        words = any(across.startswith(a) and up.startswith(b) for a, b in COORDINATES)
        if words or ("x" in across and across.replace("x", "y") == up):
            latitude = plane.mesh[names.index(up)].mean()
            # A degree of longitude is shorter than one of latitude.
            degrees = up.startswith("lat") and abs(latitude) < 80
            stretch = 1 / np.cos(np.radians(latitude)) if degrees else 1.0
            return float(stretch if up == names[1] else 1 / stretch)
    return None


def in_map_order(x: str, y: str) -> tuple[str, str]:
    """Order two covariates so that a map has north upwards."""
    return (y, x) if x.lower().startswith(tuple(up for _, up in COORDINATES)) else (x, y)
