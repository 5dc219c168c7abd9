"""Effects and differences, with bands, rugs and partial residuals."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

from addsmooth.data.names import gap_of
from addsmooth.errors import SmoothError
from addsmooth.inference.analysis import Analysis
from addsmooth.inference.effects.importance import shares
from addsmooth.inference.effects.lookup import (
    Effect,
    column_effect,
    effect_named,
    find_effects,
    linear_effects,
    shown_effect,
    smooth_effects,
)
from addsmooth.inference.effects.partial import Query
from addsmooth.reporting.drawing import (
    GREY,
    INK,
    PLAIN,
    as_text,
    axis_name,
    drawable,
    drawn_rows,
    label,
    panels,
    zero_line,
)

LABEL_ROOM = 32  # so many characters fit side by side below a panel
MOST_PANELS, SLIGHT = 12, 0.002  # of a wide term: so many covariates, each with this importance
GAP = "#b5482a"  # the colour of a missing value's effect
MOST_LEVELS = 40  # with more, a factor's labels are left off


def plot_partial(
    analysis: Analysis, name: Any, query: Query, by: Any, band: bool, cpr: bool, ax: Axes | None
) -> Figure:
    design, effects = analysis.design, _effects(analysis, name, by, ax)
    if cpr and (query.derivative or query.which == "mean" or by is not None):
        raise SmoothError(
            "Partial residuals belong to the plain effect, not its derivative, mean or slices. "
            "Drop cpr=True."
        )
    tables = [analysis.partial.table(e, query, by or _own_factor(analysis, e)) for e in effects]
    figure, axes = panels(len(effects), ax)
    for axis, effect, frame in zip(axes, effects, tables, strict=True):
        if not query.of_levels:
            zero_line(axis)
        discrete = effect.term.linear and design.is_discrete(effect.name)
        _draw_table(axis, frame, band, discrete)
        if not discrete:
            _draw_rows(axis, analysis, effect, frame, cpr)
        what = _what(analysis, query)
        if effect.term.by and not effect.term.levels and query.which == "linear" and by is None:
            what = f"Coefficient of {effect.term.by}"
        label(axis, axis_name(design, frame.columns[0]), what)
        if by is None and not query.derivative:
            _draw_gap(axis, analysis, effect, frame, query, band)
    curves = (k for k, effect in enumerate(effects) if effect.term.levels or not effect.term.by)
    alike = [] if query.derivative else list(curves)
    for own in [alike] * bool(alike) + [[k] for k in range(len(effects)) if k not in alike]:
        _share_limits([axes[k] for k in own], [tables[k] for k in own], band)
    return figure


def plot_difference(
    analysis: Analysis, frame: pd.DataFrame, by: str, levels: Any, which: str, ax: Axes | None
) -> Figure:
    figure, (ax,) = panels(1, ax)
    discrete = analysis.design.is_discrete(frame.columns[0])
    zero_line(ax)
    _draw_table(ax, frame, True, discrete)
    if not discrete:
        _, lower, upper = _columns(frame)
        clear = (lower > 0) | (upper < 0)
        x, foot = drawable(frame.iloc[:, 0]), ax.get_xaxis_transform()
        ax.fill_between(x, 0, 0.02, where=clear, color=INK, linewidth=0, transform=foot)
    both = analysis.partial.slices(by, levels, frame.columns[0])
    first, second = (as_text(value.iloc[0]) for held in both for value in held.values())
    scale = " (link scale)" * (which == "linear" and analysis.fit.family.link is not None)
    what = f"Difference in {analysis.design.response_name}{scale}"
    label(ax, axis_name(analysis.design, frame.columns[0]), what, f"{by}: {first} less {second}")
    return figure


def _effects(analysis: Analysis, name: str | int | None, by: Any, ax: Axes | None) -> list[Effect]:
    design = analysis.design
    if name is None:
        effects = smooth_effects(design) or [e for e in linear_effects(design) if not e.term.coded]
        effects = _that_matter(analysis, effects)
    elif ax is not None or by is not None or column_effect(analysis.observations, name):
        effects = [effect_named(analysis.observations, name)]
    else:
        effects = find_effects(design, name)
    sliced = next(iter(by)) if isinstance(by, dict) else by
    shown = [shown_effect(design, effect) for effect in effects]
    # A covariate with a curve for each level is drawn once, with all its terms.
    stacked = {e.name for e in shown if _own_factor(analysis, e)}
    shown = [effect for effect in shown if effect.term.levels or effect.name not in stacked]
    unique = {(effect.name, effect.name in stacked or effect.term): effect for effect in shown}
    effects = [effect for effect in unique.values() if effect.name != sliced]
    if not effects:
        raise SmoothError("The model has no effect to draw. plot_diagnostics() shows random ones.")
    if ax is not None and len(effects) > 1:
        raise SmoothError(f"The model has {len(effects)} effects to draw. With ax=, name one.")
    return effects


def _that_matter(analysis: Analysis, effects: list[Effect]) -> list[Effect]:
    """Leave out the marks of gaps, and of a wide term's covariates all but the largest."""
    design = analysis.design
    marks = {gap_of(name) for name in analysis.observations.request.cleaning.marked}
    effects = [effect for effect in effects if effect.name not in marks]
    own = [effect for effect in effects if effect.term.shrunk]
    if len(own) <= MOST_PANELS and not design.parsed.dotted:
        return effects
    totals = shares(analysis).total
    sizes = {effect: totals[design.columns_of(effect.name)].sum() for effect in own}
    largest = sorted(own, key=lambda effect: -sizes[effect])[:MOST_PANELS]
    chosen = [effect for effect in largest if sizes[effect] >= SLIGHT] or largest[:1]
    return [*chosen, *(effect for effect in effects if effect not in own)]


def _draw_gap(
    ax: Axes, analysis: Analysis, effect: Effect, frame: pd.DataFrame, query: Query, band: bool
) -> None:
    """Draw the effect of a missing value to the right of its covariate's curve."""
    if frame.shape[1] > 5 or (found := analysis.partial.of_gap(effect, query)) is None:
        return
    (value,), (lower,), (upper,) = _columns(found)
    low, high = ax.get_xlim()
    ticks = [tick for tick in ax.get_xticks() if low <= tick <= high]
    place, reach = high + 0.1 * (high - low), [[value - lower], [upper - value]]
    ax.errorbar(place, value, reach if band else None, fmt="o", color=GAP, capsize=3, zorder=4)
    ax.set(xticks=ticks, xlim=(low, 2 * place - high))
    foot: Any = {"transform": ax.get_xaxis_transform(), "ha": "center", "fontsize": "small"}
    ax.text(place, 0.02, "missing", color=GAP, **foot)


def _own_factor(analysis: Analysis, effect: Effect) -> str | None:
    """The column whose levels each have this curve."""
    columns = analysis.design.columns_of(str(effect.term.by)) if effect.term.levels else []
    plain = len(columns) == 1 and len(analysis.design.columns_of(effect.name)) == 1
    return columns[0] if plain and analysis.design.is_discrete(columns[0]) else None


def _what(analysis: Analysis, query: Query) -> str:
    name, linked = analysis.design.response_name, analysis.fit.family.link is not None
    scale = " (link scale)" * (linked and query.which == "linear")
    if query.derivative:
        return f"Slope{scale}"
    return f"Mean {name}" if query.of_levels else f"Effect on {name}{scale}"


def _columns(frame: pd.DataFrame) -> Any:
    """Effect, lower and upper, by position: a covariate may have one of these names."""
    return frame.iloc[:, [-4, -2, -1]].to_numpy().T


def _parts(frame: pd.DataFrame) -> list[tuple[Any, pd.DataFrame, Any]]:
    """Each curve's level, rows and colour. Values of a number get colours in their order."""
    if frame.shape[1] == 5:
        return [(None, frame, INK)]
    keys = frame.iloc[:, 1].drop_duplicates()
    graded = keys.dtype.kind in "fmM" or len(keys) > 10
    shades = matplotlib.colormaps["viridis"](np.linspace(0.05, 0.8, len(keys)))
    colours = shades if graded else [f"C{k}" for k in range(len(keys))]
    return [(key, frame[frame.iloc[:, 1] == key], colours[k]) for k, key in enumerate(keys)]


def _draw_table(ax: Axes, frame: pd.DataFrame, band: bool, discrete: bool) -> None:
    parts, handles = _parts(frame), list[Any]()
    for k, (_, part, colour) in enumerate(parts):
        value, lower, upper = _columns(part)
        if discrete:
            x = np.arange(len(part)) + 0.5 * ((k + 0.5) / len(parts) - 0.5)
            reach = [value - lower, upper - value] if band else None
            handles.append(ax.errorbar(x, value, reach, fmt="o", color=colour, capsize=3))
            if len(part) <= MOST_LEVELS:
                labels = part.iloc[:, 0].astype(str)
                turn = 90 * (len(part) * labels.str.len().max() > LABEL_ROOM)
                ax.set_xticks(np.arange(len(part)), labels, rotation=turn, **PLAIN)
            ax.set_xlim(-0.5, len(part) - 0.5)
            continue
        x = drawable(part.iloc[:, 0])
        handles.append(ax.plot(x, value, color=colour, linewidth=1.8, zorder=3)[0])
        if band:
            ax.fill_between(x, lower, upper, color=colour, alpha=0.18, linewidth=0)
    if 1 < len(parts) <= 10:
        names = [f" {as_text(key)}" for key, _, _ in parts]
        legend = ax.legend(handles, names, title=frame.columns[1], fontsize="small", frameon=False)
        for text in (legend.get_title(), *legend.get_texts()):
            text.set(**PLAIN)


def _draw_rows(
    ax: Axes, analysis: Analysis, effect: Effect, frame: pd.DataFrame, residuals: bool
) -> None:
    design, rows = analysis.design, drawn_rows(analysis.design)
    if first := analysis.observations.request.cleaning.gaps.get(frame.columns[0]):
        rows = rows[~design.columns[gap_of(first)].to_numpy()[rows]]
    x = drawable(design.values(frame.columns[0]).iloc[rows])
    alpha = float(np.clip(8 / np.sqrt(len(rows)), 0.15, 0.5))
    foot = ax.get_xaxis_transform()
    ax.vlines(x, 0, 0.025, transform=foot, color=GREY, alpha=alpha, linewidth=0.7)
    if not residuals or (effect.term.by and not effect.term.levels):
        return
    for key, part, colour in _parts(frame):
        own = np.ones(len(rows), bool)
        if key is not None:
            own = design.values(frame.columns[1]).iloc[rows].to_numpy() == key
        if key is not None and not own.any():  # the table names its levels as text
            level = (effect.term.levels or ()).index(key)
            own = design.points.terms[effect.term.label][rows, -1] == level
        curve = np.interp(_along(x[own]), _along(drawable(part.iloc[:, 0])), _columns(part)[0])
        y = curve + analysis.fit.residuals[rows[own]]
        ax.scatter(x[own], y, 7, color=GREY if key is None else colour, alpha=alpha, linewidths=0)


def _share_limits(axes: Sequence[Axes], tables: Sequence[pd.DataFrame], band: bool) -> None:
    """One scale for the curves, points and usual bands. A band that flares runs off its panel."""
    values, lower, upper = np.hstack([_columns(frame) for frame in tables])
    usual = np.median(upper - lower) / 2
    slack = band * max(0.5 * np.ptp(values), 2.5 * usual)
    drawn = [own for ax in axes for own in ax.collections if isinstance(own, PathCollection)]
    points = [y for own in drawn for y in np.asarray(own.get_offsets())[:, 1]]
    low = min([max(lower.min(), values.min() - slack), *points])
    high = max([min(upper.max(), values.max() + slack), *points])
    for other in axes[1:]:
        other.sharey(axes[0])
    if high - low > 1e-9 * abs(high):
        axes[0].set_ylim(low - 0.08 * (high - low), high + 0.05 * (high - low))


def _along(x: Any) -> Any:
    return x.astype("datetime64[ms]").astype(float) if x.dtype.kind == "M" else x
