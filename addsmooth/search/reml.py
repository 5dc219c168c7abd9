"""The one criterion: restricted likelihood (REML) with a normal prior on the parameters.

It needs the moments alone. The derivatives are those of Harville (1977), written for coefficients
divided by their prior sds, where the hat matrix H holds all that they need.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addsmooth.projection.moments import Moments
from addsmooth.projection.points import Array
from addsmooth.projection.project import project
from addsmooth.projection.solution import Solution
from addsmooth.runtime import tick
from addsmooth.search.variances import Variances

LOG_SIZES = (-30.0, 25.0)  # bounds on a variance times the rows, within which a solve is precise
LONGEST_STEP = 3.0
STEPS = 50


@dataclass(frozen=True, eq=False)
class Reml:
    """The criterion for one set of columns. `left_out` marks dense columns that stay out.

    The noise is estimated unless its `scale` is known, and never taken to be below `floor`.
    """

    variances: Variances
    moments: Moments
    left_out: Array
    scale: float | None = None
    floor: float = 0.0
    factors: Array | None = None  # on the dense part's penalties
    thrift: float = 0.0  # the price of a unit of the budgeted columns' variance

    def at(self, theta: Array) -> Trial:
        tick()
        return Trial(self, theta)

    def maximise(self, theta: Array, tolerance: float) -> Trial:
        """Scoring, until a step promises less than `tolerance`. Steps shrink until they gain."""
        best = self.at(theta)
        for _ in range(STEPS if len(theta) and tolerance < np.inf else 0):
            gradient, information = best.derivatives
            # The added diagonal keeps a parameter that runs to a bound from stalling the others.
            damping = np.diag(np.abs(gradient) / (3 * LONGEST_STEP) + 1e-10)
            step = -np.linalg.solve(information + damping, gradient)
            step /= max(1, np.abs(step).max() / LONGEST_STEP)
            while -gradient @ step > tolerance:
                if (trial := self.at(best.theta + step)).deviance < best.deviance:
                    break
                step /= 3
            else:
                break
            best = trial
        return best

    @property
    def unit(self) -> float:
        """The weight of an average row."""
        return self.moments.weight / self.moments.rows

    @cached_property
    def df(self) -> float:
        """The rows less the unpenalised columns."""
        variances, size = self.variances, len(self.left_out)
        free = ~variances.tuned & (variances.fixed == 0)
        count = np.sum(free[:size] & ~self.left_out)
        if variances.eliminated and np.ndim(variances.eliminated.penalty) < 2 and free[size:].all():
            count += np.count_nonzero(self.moments.own)
        return float(max(self.moments.rows - count, 1))


class Trial:
    """The solution and the criterion at one value of the parameters."""

    def __init__(self, reml: Reml, theta: Array) -> None:
        self.reml, self.theta, variances = reml, theta, reml.variances
        log_rows, size = np.log(reml.moments.rows), len(reml.left_out)
        wanted = variances.log_variances(theta) + log_rows
        self.log_sizes = np.clip(wanted, *LOG_SIZES)
        self._bounded = wanted != self.log_sizes
        self.precisions = reml.unit * np.where(
            variances.tuned, np.exp(log_rows - self.log_sizes), variances.fixed
        )
        if reml.factors is not None:
            self.precisions[:size] *= reml.factors
        self._used = np.r_[~reml.left_out, np.ones(len(wanted) - size, bool)]
        columns = variances.columns(np.where(self._used, self.precisions, np.inf), theta)
        if variances.eliminated and np.ndim(variances.eliminated.penalty) > 1:
            columns = replace(
                columns, group_penalty=reml.unit * np.asarray(variances.eliminated.penalty)
            )
        self.solution: Solution = project(columns, reml.moments)

    @cached_property
    def noise(self) -> float:
        """The variance at weight 1."""
        return self.reml.scale or max(self.solution.misfit / self.reml.df, self.reml.floor)

    @cached_property
    def deviance(self) -> float:
        """-2 log restricted likelihood, plus the prior's."""
        reml, size = self.reml, len(self.reml.left_out)
        logs = np.log(
            self.precisions, where=self._used & (self.precisions > 0), out=np.zeros(len(self._used))
        )
        determinants = (
            self.solution.log_determinant
            - logs[:size].sum()
            - len(reml.moments.own) * logs[size:].sum()
        )
        misfit = reml.df * np.log(self.noise) + max(self.solution.misfit, 0) / self.noise
        mean, precision = reml.variances.hyperprior
        prior = (self.theta - mean) @ precision @ (self.theta - mean) + self._spending.sum()
        return float(misfit + determinants + prior)

    @cached_property
    def _spending(self) -> Array:
        """An exponential prior on the products' variances. Without it they can be far larger than
        the response's, cancel one another at the rows, and swing wildly between them."""
        budgeted = self.reml.variances.budgeted & self._used
        return np.asarray(
            budgeted * self.reml.thrift * np.exp(self.log_sizes) / self.reml.moments.rows
        )

    @cached_property
    def _jacobian(self) -> Array:
        return self.reml.variances.jacobian(self.theta) * ~self._bounded[:, None]

    @cached_property
    def derivatives(self) -> tuple[Array, Array]:
        """The gradient of the deviance, and the mean of its expected and average information."""
        mean, precision = self.reml.variances.hyperprior
        gradient, information = 2 * precision @ (self.theta - mean), 2 * precision
        if self._spending.any():
            gradient += self._spending @ self._jacobian
            information = information + (self._jacobian.T * self._spending) @ self._jacobian
        for hat, scaled, jacobian, pairs, _ in self._sections:
            gradient += jacobian.T @ (
                np.einsum("gaa->a", hat) - (scaled**2).sum(axis=0) / self.noise
            )
            information = (
                information + jacobian.T @ np.einsum("gab,gab->ab", hat, hat) @ jacobian / 2
            )
            first, slots, ratio = pairs
            if len(first):
                mixed = hat[:, first, first + 1]
                slopes = mixed - scaled[:, first] * scaled[:, first + 1] / self.noise
                expected = hat[:, first, first] * hat[:, first + 1, first + 1] + mixed**2
                gradient += np.bincount(slots, 2 * ratio * slopes.sum(axis=0), len(gradient))
                information += np.diag(
                    np.bincount(slots, ratio**2 * expected.sum(axis=0), len(gradient))
                )
        return gradient, information + self._average_information / 2

    @cached_property
    def drift(self) -> Array:
        """A root of the covariance that the parameters' uncertainty adds to the dense coefficients.

        It is the first-order term of Wood, Pya and Säfken (2016). Variance components add none.
        """
        own = np.array(
            [bool(parameter.spreads) for parameter in self.reml.variances.parameters], bool
        )
        slopes = self._pulled[2][: len(self.reml.left_out), own]
        values, vectors = np.linalg.eigh(self.derivatives[1][np.ix_(own, own)] / 2)
        return np.asarray(slopes @ (vectors / np.sqrt(values)))

    @cached_property
    def _sections(self) -> list[tuple[Array, Array, Array, tuple[Array, Array, Array], Array]]:
        """For the dense part (as one group) and the grouped block, in units of the prior sds.

        Each has its squares of H, its coefficients, the Jacobian of its log variances, its tilted
        pairs, and the roots of its precisions.
        """
        variances, solution, size = self.reml.variances, self.solution, len(self.reml.left_out)
        jacobian = self._jacobian
        each = [(solution.kept, solution.inverse[None], solution.dense_coefficients[None])]
        if variances.tuned[size:].any():
            local = np.arange(size, len(self._used))
            each.append(
                (
                    local,
                    solution.group_variances,
                    solution.coefficients[size:].reshape(-1, len(local)),
                )
            )
        sections = []
        for columns, inverse, coefficients in each:
            root = np.sqrt(self.precisions[columns])
            inside = np.isin(variances.tilted, columns) if len(variances.tilted) else slice(None)
            first, slots = (
                np.searchsorted(columns, variances.tilted[inside]),
                variances.tilt_slots[inside],
            )
            tilts = self.theta[slots]
            hat = _untilted(_untilted(inverse, first, tilts).mT, first, tilts) * -root
            hat *= root[:, None]
            hat[:, np.arange(len(root)), np.arange(len(root))] += 1
            scaled = _untilted(coefficients, first, tilts) * root
            sections.append(
                (
                    hat,
                    scaled,
                    jacobian[columns],
                    (first, slots, root[first + 1] / root[first]),
                    root,
                )
            )
        return sections

    @cached_property
    def _pulled(self) -> tuple[Array, Array, Array]:
        """Each parameter's pull on the coefficients: its squares, its sums, and the move."""
        squares, parts = np.zeros((len(self.theta),) * 2), []
        for _, scaled, jacobian, (first, slots, ratio), root in self._sections:
            pulls = scaled[:, :, None] * jacobian
            pulls[:, first, slots] = ratio * scaled[:, first + 1]
            pulls[:, first + 1, slots] = ratio * scaled[:, first]
            flat = pulls.reshape(len(scaled) * len(root), len(self.theta))
            squares += flat.T @ flat
            pulls *= root[:, None]
            pulls[:, first] -= self.theta[slots, None] * pulls[:, first + 1]
            parts.append(flat)
        grouped = parts[1] if len(parts) > 1 else 0.0
        sums = self.solution.expand(parts[0], grouped)
        return squares, sums, self.solution.divide(sums)

    @property
    def _average_information(self) -> Array:
        squares, sums, moves = self._pulled
        return np.asarray((squares - sums.T @ moves) / self.noise)


def _untilted(values: Array, first: Array, tilts: Array) -> Array:
    """Along the last axis, each pair's second entry less its tilt times the first."""
    if not len(first):
        return values
    values = values.copy()
    values[..., first + 1] -= tilts * values[..., first]
    return values
