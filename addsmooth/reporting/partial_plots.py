"""Partial effects, with bands, rugs and partial residuals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from addsmooth.errors import SmoothError
from addsmooth.inference.lookup import (
    Effect,
    column_effect,
    find_effect,
    find_effects,
    linear_effects,
    smooth_effects,
)
from addsmooth.reporting.drawing import (
    GREY,
    INK,
    PLAIN,
    axis_name,
    drawable,
    drawn_rows,
    label,
    panels,
)

if TYPE_CHECKING:
    from addsmooth.results import SmoothResults


def plot_partial(
    result: SmoothResults,
    name: str | int | None,
    plot_se: bool,
    cpr: bool,
    derivative: bool,
    ax: Axes | None,
    simultaneous: bool,
) -> Figure:
    design = result.model.design
    if name is None:
        effects = smooth_effects(design) or linear_effects(design)
    elif column := column_effect(design, name):
        effects = [column]
    else:
        effects = find_effects(design, name) if ax is None else [find_effect(design, name)]
    if not effects or (ax is not None and len(effects) > 1):
        raise SmoothError(
            f"The model has {len(effects)} effects to draw. With ax=, name one of them."
        )
    if cpr and derivative:
        raise SmoothError(
            "Partial residuals belong to the effect, not its derivative. Drop cpr=True."
        )
    tables = [
        result.analysis.partial.table(e, derivative=derivative, simultaneous=simultaneous)
        for e in effects
    ]
    figure, axes = panels(len(effects), ax)
    comparable = [a for a, e in zip(axes, effects, strict=True) if e.term.levels or not e.term.by]
    for other in comparable[1:] if not derivative else ():
        other.sharey(comparable[0])
    for axis, effect, frame in zip(axes, effects, tables, strict=True):
        axis.axhline(0, color=GREY, linewidth=0.6, linestyle=":")
        values = design.values(effect.name)
        if effect.term.linear and design.is_discrete(effect.name):
            _draw_levels(axis, frame, plot_se)
        else:
            _draw_curves(axis, effect, frame, plot_se)
            _draw_rows(axis, result, effect, values, cpr)
        scale = "" if result.model.response.loss != "link" else " (link scale)"
        what = f"Effect on {design.response_name}{scale}"
        if effect.term.by and not effect.term.levels:
            what = f"Coefficient of {effect.term.by}"
        label(axis, axis_name(result, effect.name), f"Slope{scale}" if derivative else what)
    return figure


def _columns(frame: pd.DataFrame) -> Any:
    """Effect, lower and upper, by position: a covariate may have one of these names."""
    return frame.iloc[:, [-4, -2, -1]].to_numpy().T


def _draw_curves(ax: Axes, effect: Effect, frame: pd.DataFrame, band: bool) -> None:
    levels, lines = effect.term.levels, []
    parts = [frame[frame.iloc[:, 1] == level] for level in levels] if levels else [frame]
    for k, part in enumerate(parts):
        x, colour = drawable(part.iloc[:, 0]), f"C{k}" if levels else INK
        value, lower, upper = _columns(part)
        lines += ax.plot(x, value, color=colour, linewidth=1.8, zorder=3)
        if band:
            ax.fill_between(x, lower, upper, color=colour, alpha=0.18, linewidth=0)
    if levels and len(levels) <= 10:
        legend = ax.legend(
            lines,
            [f" {level}" for level in levels],
            title=effect.term.by,
            fontsize="small",
            frameon=False,
        )
        for text in (legend.get_title(), *legend.get_texts()):
            text.set(**PLAIN)


def _draw_rows(
    ax: Axes, result: SmoothResults, effect: Effect, values: pd.Series, residuals: bool
) -> None:
    rows = drawn_rows(result)
    x, alpha = drawable(values.iloc[rows]), float(np.clip(8 / np.sqrt(len(rows)), 0.15, 0.5))
    ax.vlines(
        x, 0, 0.025, transform=ax.get_xaxis_transform(), color=GREY, alpha=alpha, linewidth=0.7
    )
    if residuals and (effect.term.levels or not effect.term.by):
        y = result.analysis.partial.at_data(effect, rows) + result.analysis.fit.residuals[rows]
        colours: Any = GREY
        if effect.term.levels:
            codes = result.model.design.points.terms[effect.term.label][rows, -1]
            colours = [f"C{code:.0f}" for code in codes]
        ax.scatter(x, y, 7, colours, alpha=alpha, linewidths=0)


def _draw_levels(ax: Axes, frame: pd.DataFrame, band: bool) -> None:
    (value, lower, upper), positions = _columns(frame), np.arange(len(frame))
    ax.errorbar(
        positions, value, (upper - lower) / 2 if band else None, fmt="o", color=INK, capsize=3
    )
    ax.set_xticks(positions, frame.iloc[:, 0].astype(str), rotation=90 * (len(frame) > 5), **PLAIN)
    ax.set_xlim(-0.5, len(frame) - 0.5)
