"""`project`: the linear smoother that minimises a seminorm over a space."""

from collections.abc import Callable
from functools import partial
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from addsmooth.errors import SmoothError, check_choice
from addsmooth.projection.bases.basis import Constant
from addsmooth.projection.bases.components import Component
from addsmooth.projection.bases.lines import GridLines
from addsmooth.projection.columns import Columns
from addsmooth.projection.kernels import KERNELS, Kernel
from addsmooth.projection.local.boxes import Boxes, Connected, Widths
from addsmooth.projection.local.grid import grid_axes, penalise_nonadditivity
from addsmooth.projection.local.pointwise import Local
from addsmooth.projection.mix import mix
from addsmooth.projection.moments import Moments
from addsmooth.projection.penalised import Penalised
from addsmooth.projection.points import Array, Sample
from addsmooth.projection.seminorms import (
    Additive,
    Distance,
    Full,
    Nonadditivity,
    Seminorm,
    Summand,
)
from addsmooth.projection.smoother import Smoother
from addsmooth.projection.solution import Solution


@overload
def project(space: Columns, seminorm: Moments) -> Solution: ...
@overload
def project(space: Columns, seminorm: Sample) -> Penalised: ...
@overload
def project(space: Full | Additive, seminorm: Summand) -> Smoother: ...
def project(space: Any, seminorm: Any) -> Smoother | Solution:
    """The smoother that takes a response to its nearest function in `space`.

    `Moments` hold a response and no rows, so their projection is that response's `Solution`.

    Examples
    --------
    >>> from addsmooth.projection import Full, Sample, Seminorm, project
    >>> x = np.linspace(0, 1, 50)
    >>> local_linear = project(Full(degree=1), Seminorm(Sample.of(x), bandwidth=0.2))
    >>> local_linear.apply(2 * x + 1, at=[0.25]).round(6)
    array([1.5])
    """
    match space, *(seminorm.parts if isinstance(seminorm, Summand) else [seminorm]):
        case Columns(), Moments() as moments:
            return Solution(space, moments)
        case Columns(), Sample() as sample:
            return Penalised(space, sample)
        case Full(), Seminorm(window=None) as fit:
            return local_fit(space, fit)
        case Additive(), Seminorm(window=None) as fit:
            return _smooth_backfit(space, fit)
        case Additive(degree=1), Seminorm() as fit:
            return boxed_fit(fit)
        case Full(), Seminorm(window=None) as fit, Distance() as distance:
            return _connected(space, fit, distance)
        case Full(degree=1), Seminorm(window=None) as fit, Nonadditivity() as rest:
            axes = grid_axes(_x(fit), _widths(fit.bandwidth, _x(fit)[0]), _kernel(fit), rest.cells)
            return penalise_nonadditivity(fit.sample, fit.term, axes, rest.scale / fit.scale)
    raise SmoothError(
        f"There is no projection on {type(space).__name__} under this {type(seminorm).__name__}. "
        "The manual's page on the engine lists the pairs."
    )


def local_fit(space: Full, norm: Seminorm) -> Local:
    x = _x(norm)
    sloped = range(x.shape[1] * space.degree) if space.sloped is None else space.sloped
    bandwidth = _widths(norm.bandwidth, x[0])
    return Local(norm.sample, norm.term, bandwidth, _kernel(norm), sloped, norm.tolerated)


def boxed_fit(norm: Seminorm) -> Boxes:
    window = partial(_widths, np.inf if norm.window is None else norm.window)
    bandwidth = partial(_widths, norm.bandwidth)
    return Boxes(norm.sample, norm.term, (window, bandwidth), _kernel(norm), norm.tolerated)


def _smooth_backfit(space: Additive, norm: Seminorm) -> Smoother:
    x = _x(norm)
    widths, kernel = enumerate(_widths(norm.bandwidth, x[0])), _kernel(norm)
    lines = {j: GridLines.over(x[:, j], h, kernel, space.degree) for j, h in widths}
    components = [Component(norm.term, j, own) for j, own in lines.items()]
    return project(Columns.of([Constant(norm.term), *components], norm.sample), norm.sample)


def _connected(space: Full, norm: Seminorm, distance: Distance) -> Smoother:
    """(2.10) where the pilot has slopes of its own; otherwise the penalty is on the level alone."""
    local, factor = local_fit(space, norm), distance.scale / norm.scale
    if factor in (0, np.inf):
        return distance.pilot if factor else local
    penalty = partial(_penalty, factor, distance.eta)
    if space.degree == 1 and isinstance(distance.pilot, Boxes):
        return Connected(local, distance.pilot, penalty)
    return mix([local, distance.pilot], partial(_level_shares, local, penalty))


def _level_shares(local: Local, penalty: Callable[[Array], Array], x: Array) -> Array:
    """W1 and W2 of (2.12). Beyond the data they stay as at its edge."""
    x = np.clip(x, local.low, local.high)
    precision, pull = local.precision(x), penalty(x)
    return np.column_stack([precision, pull]) / (precision + pull)[:, None]


def _penalty(factor: float, eta: Callable[[Array], Array] | float, x: Array) -> Array:
    return factor * (eta(x) if callable(eta) else np.full(len(x), eta))


def _widths(widths: ArrayLike | Widths, at: Array) -> Array:
    return widths(at) if callable(widths) else np.broadcast_to(np.asarray(widths, float), at.shape)


def _x(norm: Seminorm) -> Array:
    return norm.sample.points.terms[norm.term]


def _kernel(norm: Seminorm) -> Kernel:
    check_choice("kernel", norm.kernel, KERNELS)
    return KERNELS[norm.kernel]
