"""The prior of group effects: every group's coefficients have the same covariance matrix."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from addsmooth.projection.bases.groups import Groups, GroupVariances
from addsmooth.projection.columns import Columns
from addsmooth.projection.points import Array, spans
from addsmooth.projection.solution import Solution
from addsmooth.terms.priors.prior import (
    Derivatives,
    Index,
    Parameter,
    Penalty,
    Place,
    Prior,
    Scales,
    Values,
)
from addsmooth.terms.priors.spectrum import Spectra, Spectrum

LOG_VARIANCES = (-20.0, 28.5)  # beyond these, rounding hides the noise or the groups
AS_ZERO = 7.0  # a log variance so far below its start is as good as zero, and has no gradient


def component(name: Hashable, start: float) -> Spectrum:
    """Make a variance component. Its log has a flat prior, so a linear model's is lme4's."""
    return Spectrum.flat(Parameter(name, start, lowest=start - AS_ZERO))


@dataclass(frozen=True, eq=False)
class GroupCovariance(Prior):
    """The covariance is M·D·M', with the variances of the `spectra` on the diagonal of D.

    M has ones on its diagonal. The `regressions` of later effects on earlier ones fill the
    triangle below it, row by row, so that any values give a valid covariance (Pourahmadi 1999).
    """

    spectra: tuple[Spectrum, ...]
    regressions: tuple[Parameter, ...] = ()

    @property
    def parameters(self) -> list[Parameter]:
        return [*(p for own in self.spectra for p in own.parameters), *self.regressions]

    @property
    def order(self) -> int:
        return sum(len(own.frequencies) for own in self.spectra)

    @property
    def triangle(self) -> tuple[Array, Array]:
        """The rows and the columns of the regressions in M."""
        rows, columns = np.tril_indices(self.order, -1)
        return rows[: len(self.regressions)], columns[: len(self.regressions)]

    @classmethod
    def penalties(cls, places: Sequence[Place], index: Index) -> list[Penalty]:
        return [_Repeated(place, index) for place in places]

    def log_variances(self, values: Values) -> Array:
        logs = np.concatenate([own.log_variances(values) for own in self.spectra])
        return np.clip(logs, *LOG_VARIANCES)

    def mixing(self, values: Values) -> Array:
        matrix = np.eye(self.order)
        matrix[self.triangle] = [parameter.among(values) for parameter in self.regressions]
        return matrix

    def group_variances(
        self, basis: Groups, span: slice, solution: Solution, noise: float
    ) -> list[GroupVariances]:
        own, penalty = solution.group_normals(span, self.order)
        return [GroupVariances(basis, noise * np.linalg.inv(own), noise * np.linalg.inv(penalty))]


class ManyLevels(GroupCovariance):
    """The prior of a factor's levels inside a smooth term. Like a curve's, their mode is fitted."""

    def group_variances(
        self, basis: Groups, span: slice, solution: Solution, noise: float
    ) -> list[GroupVariances]:
        return []


class _Repeated(Penalty):
    def __init__(self, place: Place, index: Index) -> None:
        self.prior, _, self.span, self.predictor = place
        self.index, sizes = index, [len(own.frequencies) for own in self.prior.spectra]
        each = zip(self.prior.spectra, sizes, spans(sizes), strict=True)
        self.spectra = Spectra([Place(own, np.arange(n), span, 0) for own, n, span in each], index)

    def apply(self, columns: Columns, theta: Array, scales: Scales) -> tuple[Columns, float]:
        root = self._root(theta, scales)
        count = (self.span.stop - self.span.start) // len(root)
        penalised = columns.with_groups(self.span, root.T @ root)
        return penalised, -2 * count * float(np.log(root.diagonal()).sum())

    def derivatives(
        self, solution: Solution, noise: float, theta: Array, scales: Scales
    ) -> Derivatives:
        """The information leaves out what groups share through the other columns."""
        root, order = self._root(theta, scales), self.prior.order
        # How each parameter changes the covariance of effects that the root has made standard.
        logs = self.spectra.log_variances(theta)
        free = self.spectra.jacobian(theta).T * (np.clip(logs, *LOG_VARIANCES) == logs)
        changes = free[:, :, None] * np.eye(order)
        for parameter, j, i in zip(self.prior.regressions, *self.prior.triangle, strict=True):
            half = np.outer(root[:, j], np.eye(order)[i]) / root[i, i]
            changes[self.index[parameter.name]] = half + half.T
        variances = solution.group_squares(self.span, order).reshape(-1, order**2)
        hat = np.eye(order).ravel() - variances @ np.kron(root, root).T
        scaled = solution.coefficients[self.span].reshape(-1, order) @ root.T
        products, fourth = scaled.T @ scaled, (hat.T @ hat).reshape((order,) * 4)
        flat = changes.reshape(len(theta), -1)
        pulls = scaled @ (changes @ root).transpose(1, 2, 0).reshape(order, -1)
        return Derivatives(
            flat @ (hat.sum(axis=0) - products.ravel() / noise),
            flat @ fourth.transpose(1, 2, 3, 0).reshape(order**2, -1) @ flat.T,
            self.span,
            pulls.reshape(-1, len(theta)),
            (changes @ products).reshape(len(theta), -1) @ flat.T,
        )

    def _root(self, theta: Array, scales: Scales) -> Array:
        """Return the lower triangular R for which R'R is one group's precision."""
        values = {p.name: theta[self.index[p.name]] for p in self.prior.parameters}
        sds = np.sqrt(np.exp(self.prior.log_variances(values)) / scales.units[self.predictor])
        return np.asarray(np.linalg.inv(self.prior.mixing(values)) / sds[:, None])
