"""Residual checks."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from addsmooth.inference.analysis import Analysis
from addsmooth.inference.effects import structure
from addsmooth.inference.residuals import autocorrelations, series_of_rows
from addsmooth.projection.points import Array
from addsmooth.reporting.drawing import GREY, INK, drawn_rows, label, panels


def plot_diagnostics(analysis: Analysis, frame: pd.DataFrame) -> Figure:
    fitted, residuals, leverage = frame.to_numpy().T
    family = analysis.fit.family
    series = series_of_rows(analysis)
    groups = structure.random_effects(analysis)
    extreme = [np.argsort(-np.abs(values))[:20] for values in (residuals, leverage)]
    rows = np.union1d(drawn_rows(analysis.design), extreme)
    name = (
        "Quantile residual"
        if family.of_mean and not family.least_squares
        else "Standardised residual"
    )
    effects = [
        (f"{term}: {column}", values[column])
        for term, values in groups.items()
        for column in values
    ]
    figure, (level, quantiles, size, influence, *more) = panels(4 + bool(series) + len(effects))

    _scatter(level, fitted, residuals, rows)
    level.axhline(0, color=GREY, linewidth=0.6, linestyle=":")
    label(level, "Fitted value", name, "Any pattern left?")

    _against_normal(quantiles, residuals, 1.0)
    label(quantiles, "Normal quantile", name, "The right distribution?")

    _scatter(size, fitted, np.sqrt(np.abs(residuals)), rows)
    label(size, "Fitted value", f"√|{name.lower()}|", "The right variance?")

    influence.scatter(leverage[rows], residuals[rows], 8, GREY, alpha=0.5, linewidths=0)
    influence.axhline(0, color=GREY, linewidth=0.6, linestyle=":")
    label(influence, "Leverage", name, "Influential rows?")

    if series:
        ax = more.pop(0)
        found = autocorrelations(residuals, series)
        chance = 1.96 / np.sqrt(len(frame))
        ax.axhspan(-chance, chance, color=INK, alpha=0.15, linewidth=0)
        ax.vlines(found.index, 0, found, color=INK)
        ax.axhline(0, color=GREY, linewidth=0.6)
        label(ax, "Lag", "Autocorrelation", "Serial correlation left?")
    for ax, (title, values) in zip(more, effects, strict=True):
        _against_normal(ax, values.to_numpy(), float(values.std()))
        label(ax, "Normal quantile", title, "Normal group effects?")
    return figure


def _against_normal(ax: Axes, values: Array, sd: float) -> None:
    """Even in the normal quantile, so that the tails are drawn in full."""
    normal = special.ndtri((np.arange(len(values)) + 0.5) / len(values))
    ranks = np.unique(
        np.searchsorted(normal, np.linspace(normal[0], normal[-1], 2000)).clip(max=len(values) - 1)
    )
    ax.scatter(
        normal[ranks],
        np.sort(values)[ranks],
        8 if len(values) > 100 else 16,
        GREY,
        alpha=0.6,
        linewidths=0,
    )
    ax.axline((0, 0), slope=sd, color=INK, linewidth=1.2)


def _scatter(ax: Axes, x: Array, y: Array, rows: Array) -> None:
    """Some rows, and the means of all in bins of x."""
    ax.scatter(x[rows], y[rows], 8, GREY, alpha=0.5, linewidths=0)
    bins = np.array_split(np.argsort(x), int(np.clip(len(x) // 20, 1, 20)))
    ax.plot(
        [x[own].mean() for own in bins], [y[own].mean() for own in bins], color=INK, linewidth=1.5
    )
