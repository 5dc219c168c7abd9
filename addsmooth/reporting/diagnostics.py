"""Residual checks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from addsmooth.projection.points import Array
from addsmooth.reporting.drawing import GREY, INK, drawn_rows, label, panels

if TYPE_CHECKING:
    from addsmooth.results import SmoothResults


def plot_diagnostics(result: SmoothResults) -> Figure:
    fitted, leverage = result.fittedvalues.to_numpy(), result.hat_matrix_diag
    residuals = result.resid_pearson.to_numpy() / np.sqrt(np.maximum(1 - leverage, 1e-6))
    extreme = [np.argsort(-np.abs(values))[:20] for values in (residuals, leverage)]
    rows, name = np.union1d(drawn_rows(result), extreme), "Standardised residual"
    figure, (level, quantiles, size, influence) = panels(4)

    _scatter(level, fitted, residuals, rows)
    level.axhline(0, color=GREY, linewidth=0.6, linestyle=":")
    label(level, "Fitted value", name, "Any pattern left?")

    # Even in the normal quantile, so that the tails are drawn in full.
    normal = special.ndtri((np.arange(result.nobs) + 0.5) / result.nobs)
    ranks = np.unique(
        np.searchsorted(normal, np.linspace(normal[0], normal[-1], 2000)).clip(max=result.nobs - 1)
    )
    quantiles.scatter(normal[ranks], np.sort(residuals)[ranks], 8, GREY, alpha=0.6, linewidths=0)
    quantiles.axline((0, 0), slope=1, color=INK, linewidth=1.2)
    label(quantiles, "Normal quantile", name, "Normal errors?")

    _scatter(size, fitted, np.sqrt(np.abs(residuals)), rows)
    label(size, "Fitted value", "√|standardised residual|", "Constant variance?")

    influence.scatter(leverage[rows], residuals[rows], 8, GREY, alpha=0.5, linewidths=0)
    influence.axhline(0, color=GREY, linewidth=0.6, linestyle=":")
    label(influence, "Leverage", name, "Influential rows?")
    return figure


def _scatter(ax: Axes, x: Array, y: Array, rows: Array) -> None:
    """Some rows, and the means of all in bins of x."""
    ax.scatter(x[rows], y[rows], 8, GREY, alpha=0.5, linewidths=0)
    bins = np.array_split(np.argsort(x), int(np.clip(len(x) // 20, 1, 20)))
    ax.plot(
        [x[own].mean() for own in bins], [y[own].mean() for own in bins], color=INK, linewidth=1.5
    )
