"""Maps over two covariates: the fitted surface, and where it is additive."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from addsmooth.errors import SmoothError, check_choice
from addsmooth.estimators.problem import even_rows
from addsmooth.formula import table
from addsmooth.inference.lookup import Effect, find_effect
from addsmooth.inference.prediction import Rows
from addsmooth.inference.support import Support
from addsmooth.projection import Points
from addsmooth.projection.points import Array
from addsmooth.reporting.drawing import PLAIN, axis_name, drawable, drawn_rows, label, panels
from addsmooth.reporting.summary import said

if TYPE_CHECKING:
    from addsmooth.results import SmoothResults

CAPTIONS = {  # of the colour bar, and of the panel
    "eta": ("η: window half-width (2: global)", "How far additivity reaches (dark: not far)"),
    "W2": ("W2", "Weight of the local additive fit"),
}


@dataclass(frozen=True, eq=False)
class Plane:
    """A grid over two smooth covariates. `far` marks its points that are far from the data."""

    result: SmoothResults
    effects: tuple[Effect, Effect]
    mesh: tuple[Array, ...]
    far: Array

    @classmethod
    def of(cls, result: SmoothResults, x: str, y: str, size: int) -> Plane:
        design = result.model.design
        first, second = effects = find_effect(design, x), find_effect(design, y)
        if first.name == second.name or first.term.linear or second.term.linear:
            raise SmoothError(f"A map needs two different smooth covariates, not {x!r} and {y!r}.")
        problem = result.analysis.fit.problem
        covariates = tuple((effect.term, effect.covariate) for effect in effects)
        ends = [(axis.low, axis.high) for axis in (problem.axis(*each) for each in covariates)]
        mesh = tuple(np.meshgrid(*(np.linspace(low, high, size) for low, high in ends)))
        far = Support(problem).far(covariates, [values.ravel() for values in mesh], slack=0.55)
        return cls(result, effects, mesh, far.reshape(size, size))

    def fill(self, row: Points) -> Points:
        """One row of data, repeated with the two covariates set to the grid."""
        terms = {}
        for term in (term for term in self.result.model.design.terms if term.label in row.terms):
            terms[term.label] = x = np.repeat(row.terms[term.label], self.far.size, axis=0)
            for effect, values in zip(self.effects, self.mesh, strict=True):
                if not term.linear and effect.name in term.covariates:
                    x[:, term.covariates.index(effect.name)] = values.ravel()
        return Points(terms)

    def masked(self, values: Array) -> Array:
        return np.ma.masked_array(values.reshape(self.far.shape), self.far)

    def draw(
        self, ax: Axes, values: Array, levels: Any, colours: str, name: str, title: str
    ) -> None:
        design, rows = self.result.model.design, drawn_rows(self.result, 1500)
        data = [design.values(effect.name) for effect in self.effects]
        x, y = (
            drawable(table.in_kind_of(example, line))
            for example, line in zip(data, (self.mesh[0][0], self.mesh[1][:, 0]), strict=True)
        )
        filled = ax.contourf(x, y, self.masked(values), levels, cmap=colours)
        if np.ptp(self.masked(values)) > 1e-9 * np.abs(values).max():
            ax.contour(filled, colors="white", linewidths=0.4, linestyles="solid", alpha=0.7)
        across, up = (drawable(values.iloc[rows]) for values in data)
        ax.scatter(across, up, 3, "black", alpha=0.3, linewidths=0)
        ax.set(xlim=x[[0, -1]], ylim=y[[0, -1]], facecolor="#dcdcdc")
        ax.figure.colorbar(filled, ax=ax, ticks=MaxNLocator(6)).set_label(name, **PLAIN)
        x_name, y_name = (axis_name(self.result, effect.name) for effect in self.effects)
        label(ax, x_name, y_name, title)


def plot_surface(
    result: SmoothResults, x: str, y: str, at: Mapping[str, Any], kind: str, ax: Any
) -> Figure:
    check_choice("kind", kind, ("contour", "3d"))
    design, plane = result.model.design, Plane.of(result, x, y, 60)
    held = {name: values.iloc[0] for name, values in design.held_at("median", factors=True).items()}
    for name in at:
        check_choice("column in at", name, design.predictors)
    frame = pd.DataFrame([held | dict(at)])
    points = plane.fill(Rows.of(design, frame).points)
    # Terms such as x:z depend on a plotted column too.
    plotted = {
        e.name: table.in_kind_of(design.values(e.name), v.ravel())
        for e, v in zip(plane.effects, plane.mesh, strict=True)
    }
    if all(name in design.columns for name in plotted):
        points = Rows.of(design, frame.loc[[0] * plane.far.size].assign(**plotted)).points
    values = result.model.response.mean(
        result.analysis.fit.read(points) + result.analysis.fit.shift
    )

    shown = {column for effect in plane.effects for column in design.columns_of(effect.name)}
    others = [
        f"{name} = {frame[name][0]:.4g}"
        if frame[name].dtype.kind == "f"
        else f"{name} = {frame[name][0]}"
        for name in design.predictors
        if name not in shown
    ]
    title = "at " + ", ".join(others) if 0 < len(others) <= 3 else ""
    if kind == "contour":
        figure, (ax,) = panels(1, ax, (4.2, 3.3))
        plane.draw(ax, values, 14, "viridis", design.response_name, title)
        return figure
    if ax is None:
        ax = plt.figure(figsize=(6, 5), layout="constrained").add_subplot(projection="3d")
    elif ax.name != "3d":
        raise SmoothError("kind='3d' needs axes made with projection='3d'.")
    heights = np.ma.filled(plane.masked(values), np.nan)
    ax.plot_surface(*plane.mesh, heights, cmap="viridis", rstride=1, cstride=1)
    label(ax, plane.effects[0].name, plane.effects[1].name, title)
    ax.set_zlabel(design.response_name, **PLAIN)
    ax.set_box_aspect(None, zoom=0.88)
    return panels(1, ax)[0]


def plot_additivity(result: SmoothResults, x: str, y: str) -> Figure:
    problem, cheap = result.analysis.fit.problem, result.analysis.effects.cheap
    plane, term = Plane.of(result, x, y, 50 if cheap else 30), problem.multivariate
    if term is None or any(effect.term != term for effect in plane.effects):
        raise SmoothError(
            f"The model is additive in {x} and {y} as written. Fit lla({x}, {y}) to map them."
        )
    count = 1 if len(term.covariates) == 2 else 24 if cheap else 6
    own = problem.sample.points.only(term.label)
    others = [
        j for j in range(len(term.covariates)) if j not in (e.covariate for e in plane.effects)
    ]
    rows = even_rows(problem.sample, own.terms[term.label][:, (others or [0])[0]], count)
    grid = np.vstack([plane.fill(own.take(np.array([row]))).terms[term.label] for row in rows])
    maps = {
        name: values.reshape(len(rows), -1).mean(axis=0)
        for name, values in result.analysis.additivity(grid).items()
    }

    varies = [name for name in CAPTIONS if np.ptp(maps[name]) > 1e-3]
    figure, axes = panels(1 + len(varies), size=(4.6, 3.8) if varies else (4.2, 3.3))
    # Departures far below the noise should look like none.
    top = max(
        np.abs(plane.masked(maps["nonadditive"])).max(),
        0.5 * np.sqrt(result.analysis.variance),
        1e-12,
    )
    unit = result.model.endog_names if result.model.response.loss != "link" else "link scale"
    title = "Departure from additivity (white: none)"
    plane.draw(axes[0], maps["nonadditive"], np.linspace(-top, top, 16), "RdBu_r", unit, title)
    for ax, name in zip(axes[1:], varies, strict=True):
        plane.draw(ax, maps[name], 12, "YlGnBu_r", *CAPTIONS[name])
    verdict = said(result.test_additivity(x, y).pvalue)
    averaged = ", averaged over the other covariates" * bool(others)
    figure.suptitle(
        f"Interaction of {plane.effects[0].name} and {plane.effects[1].name} ({verdict}){averaged}",
        fontsize="medium",
        wrap=False,
        **PLAIN,
    )
    return figure
