"""The one criterion: restricted likelihood (REML), with a normal prior on the parameters θ.

It needs the working model's moments alone.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from addsmooth.projection.columns import Columns
from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Array
from addsmooth.projection.project import project
from addsmooth.runtime import tick
from addsmooth.search.layout import Layout
from addsmooth.terms.priors.prior import Derivatives, Scales

LONGEST_STEP = 3.0  # in any parameter: they are logarithms, and the deviance is flat far out
STEPS = 50
SHORTER = 3.0  # a step that does not gain is divided by this


@dataclass(frozen=True, eq=False)
class Reml:
    """The criterion for one set of columns. `left_out` marks dense columns that stay out.

    The noise is estimated unless its `scale` is known, and never taken to be below `floor`.
    """

    layout: Layout
    moments: Moments
    left_out: Array
    scale: float | None = None
    floor: float = 0.0
    settled: Array | bool = False  # the parameters that stay as they are
    product_price: float = 0.0  # the price of a unit of the products' prior variance

    def at(self, theta: Array) -> Trial:
        tick()
        return Trial(self, theta)

    def minimise(self, theta: Array, tolerance: float) -> Trial:
        """Take scoring steps, shortened until they gain, until one promises under `tolerance`."""
        best = self.at(theta)
        for _ in range(STEPS if len(theta) and tolerance < np.inf else 0):
            gradient, information = best.derivatives
            # The added diagonal keeps a parameter that runs to a bound from stalling the others.
            damping = np.diag(np.abs(gradient) / (SHORTER * LONGEST_STEP) + 1e-10)
            free, step = ~np.broadcast_to(self.settled, len(theta)), np.zeros(len(theta))
            step[free] = -np.linalg.solve((information + damping)[free][:, free], gradient[free])
            step /= max(1, np.abs(step).max() / LONGEST_STEP)
            while -gradient @ step > tolerance:
                if (trial := self.at(best.theta + step)).deviance < best.deviance:
                    break
                step /= SHORTER
            else:
                break
            best = trial
        return best

    @cached_property
    def scales(self) -> Scales:
        rows = self.moments.rows
        return Scales(rows, self.moments.weight / rows, self.product_price)

    @cached_property
    def df(self) -> float:
        """The number of rows, less that of the unpenalised columns."""
        dense, grouped = np.split(self.layout.free, [len(self.left_out)])
        count = np.sum(dense & ~self.left_out) + grouped.any() * np.count_nonzero(self.moments.own)
        return float(max(self.moments.rows - count, 1))


class Trial:
    """The solution and the criterion at one value of θ."""

    def __init__(self, reml: Reml, theta: Array) -> None:
        self.reml, self.theta, self._priors = reml, theta, 0.0
        columns = Columns(reml.layout.blocks, np.where(reml.left_out, np.inf, 0.0))
        for penalty in reml.layout.penalties:
            columns, cost = penalty.apply(columns, theta, reml.scales)
            self._priors += cost
        self.solution = project(columns, reml.moments)

    @cached_property
    def noise(self) -> float:
        """The variance of a working row of weight 1."""
        return self.reml.scale or max(self.solution.misfit / self.reml.df, self.reml.floor)

    @cached_property
    def deviance(self) -> float:
        """Minus twice the log of the restricted likelihood and of the prior on θ."""
        misfit = self.reml.df * np.log(self.noise) + max(self.solution.misfit, 0) / self.noise
        mean, precision = self.reml.layout.hyperprior
        hyperprior = (self.theta - mean) @ precision @ (self.theta - mean)
        return float(misfit + self.solution.log_determinant + self._priors + hyperprior)

    @cached_property
    def derivatives(self) -> tuple[Array, Array]:
        """The gradient of the deviance, and the mean of its expected and average information."""
        mean, precision = self.reml.layout.hyperprior
        gradient, information = 2 * precision @ (self.theta - mean), 2 * precision
        for own in self._shares:
            gradient = gradient + own.gradient
            information = information + (own.information + own.squares / self.noise) / 2
        return gradient, information - self._pulls.T @ self.slopes / self.noise / 2

    @cached_property
    def slopes(self) -> Array:
        """The derivatives of the coefficients, with a column for each parameter."""
        return self.solution.divide(self._pulls)

    @cached_property
    def _shares(self) -> list[Derivatives]:
        at = self.solution, self.noise, self.theta, self.reml.scales
        return [own for p in self.reml.layout.penalties if (own := p.derivatives(*at))]

    @cached_property
    def _pulls(self) -> Array:
        pulls = np.zeros((self.reml.layout.blocks.size, len(self.theta)))
        for own in self._shares:
            pulls[own.columns] = own.pulls
        return pulls
