"""Residual checks."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from addsmooth.inference.analysis import Analysis
from addsmooth.inference.effects import structure
from addsmooth.inference.residuals import autocorrelations, diagnostics, series_of_rows
from addsmooth.projection.points import Array
from addsmooth.reporting.drawing import GREY, INK, drawn_rows, label, panels, zero_line


def plot_diagnostics(analysis: Analysis) -> Figure:
    fitted, errors, leverage = diagnostics(analysis).to_numpy().T
    family, series = analysis.fit.family, series_of_rows(analysis)
    extreme = [np.argsort(-np.abs(values))[:20] for values in (errors, leverage)]
    rows = np.union1d(drawn_rows(analysis.design), extreme)
    name = "Quantile" if family.of_mean and not family.least_squares else "Standardised"
    name, groups = f"{name} residual", structure.random_effects(analysis)
    effects = [(f"{term}: {k}", values[k]) for term, values in groups.items() for k in values]
    figure, (level, quantiles, size, influence, *more) = panels(4 + bool(series) + len(effects))
    _scatter(level, fitted, errors, rows)
    zero_line(level)
    label(level, "Fitted value", name, "Any pattern left?")
    _against_normal(quantiles, errors, 1.0)
    label(quantiles, "Normal quantile", name, "The right distribution?")
    _scatter(size, fitted, np.sqrt(np.abs(errors)), rows)
    label(size, "Fitted value", f"√|{name.lower()}|", "The right variance?")
    influence.scatter(leverage[rows], errors[rows], 8, GREY, alpha=0.5, linewidths=0)
    zero_line(influence)
    label(influence, "Leverage", name, "Influential rows?")
    if series:
        ax, found, chance = more.pop(0), autocorrelations(errors, series), 1.96 / len(errors) ** 0.5
        ax.axhspan(-chance, chance, color=INK, alpha=0.15, linewidth=0)
        ax.vlines(found.index, 0, found, color=INK)
        zero_line(ax)
        label(ax, "Lag", "Autocorrelation", "Serial correlation left?")
    for ax, (title, values) in zip(more, effects, strict=True):
        _against_normal(ax, values.to_numpy(), float(values.std()))
        label(ax, "Normal quantile", title, "Normal group effects?")
    return figure


def _against_normal(ax: Axes, values: Array, sd: float) -> None:
    """Draw points that are even in the normal quantile, so that the tails show in full."""
    normal = special.ndtri((np.arange(len(values)) + 0.5) / len(values))
    ranks = np.searchsorted(normal, np.linspace(normal[0], normal[-1], 2000))
    ranks, size = np.unique(ranks.clip(max=len(values) - 1)), 8 if len(values) > 100 else 16
    ax.scatter(normal[ranks], np.sort(values)[ranks], size, GREY, alpha=0.6, linewidths=0)
    ax.axline((0, 0), slope=sd, color=INK, linewidth=1.2)


def _scatter(ax: Axes, x: Array, y: Array, rows: Array) -> None:
    """Draw some rows, and the means of all in bins of x."""
    ax.scatter(x[rows], y[rows], 8, GREY, alpha=0.5, linewidths=0)
    bins = np.array_split(np.argsort(x), int(np.clip(len(x) // 20, 1, 20)))
    ax.plot(*([own[k].mean() for k in bins] for own in (x, y)), color=INK, linewidth=1.5)
