"""The globally penalised estimator of Studer, Seifert and Gasser (2005), on a grid."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import linalg

from addsmooth import limits
from addsmooth.projection.bases.axis import Axis
from addsmooth.projection.bases.lines import GridLines
from addsmooth.projection.kernels import Kernel
from addsmooth.projection.local.expansion import Expansion, Piece
from addsmooth.projection.local.pointwise import Designs
from addsmooth.projection.points import Array, Sample, row_products


def grid_axes(x: Array, bandwidth: Array, kernel: Kernel, ample: int) -> list[GridLines]:
    """Give each axis as many nodes as `ample` cells allow, from 1.5 to 12 a bandwidth."""
    spans = np.array([Axis.span(column, 30 * h) for column, h in zip(x.T, bandwidth, strict=True)])
    reaches = np.maximum(np.ptp(spans, axis=1) / kernel.reach(bandwidth), 2)
    for density in (12, 7, 5, 4, 3, 2.5, 2, 1.5):
        counts = [math.ceil(density * reach - 1e-6) + 1 for reach in reaches]
        if math.prod(counts) <= ample and max(counts) <= 201:
            break
    limits.NODES.check(max(counts), "gpe()")
    limits.GRID_CELLS.check(math.prod(counts), "gpe()")
    limits.GRID_WORK.check(math.prod(counts) * len(x), "gpe()")
    parts = zip(x.T, spans, counts, bandwidth, strict=True)
    return [GridLines.at(c, np.linspace(a, b, n), h, kernel) for c, (a, b), n, h in parts]


def penalise_nonadditivity(
    sample: Sample, term: str, axes: Sequence[GridLines], penalty: float
) -> Expansion:
    """Minimise (4.1) + R‖β - Zγ‖² over planes β at the nodes and additive coefficients γ.

    Given γ each node is a small ridge regression, so the only dense system is that of γ.
    """
    x, w = sample.points.terms[term], sample.weights
    p, shape = len(axes), [len(lines.nodes) for lines in axes]
    position = np.indices(shape).reshape(p, -1)
    nodes = np.column_stack([lines.nodes[at] for lines, at in zip(axes, position, strict=True)])
    density = math.prod((count - 1) / 2 for count in shape) / len(x)
    kernel = (density * w) * row_products([a.shares(c) for c, a in zip(x.T, axes, strict=True)]).T

    designs, unit = Designs(x), np.r_[1, [1 / lines.scales[0] for lines in axes]]
    moments = designs.moments(kernel, nodes)[0] * np.outer(unit, unit)
    ridge = np.linalg.inv(moments + penalty * np.eye(p + 1))

    additive, start = np.zeros((len(nodes), p + 1, 2 * sum(shape))), 0
    for j, at in enumerate(position):
        additive[np.arange(len(nodes)), 0, start + 2 * at] = 1
        additive[np.arange(len(nodes)), j + 1, start + 2 * at + 1] = 1
        start += 2 * shape[j]
    pulled = penalty * ridge @ additive
    normal = pulled.reshape(-1, start).T @ (moments @ additive).reshape(-1, start)
    bases = [lines.basis(column) for lines, column in zip(axes, x.T, strict=True)]
    bridges = [a.bridge(b.T @ (w[:, None] * b)) for a, b in zip(axes, bases, strict=True)]
    normal += density * min(penalty, 1) * linalg.block_diag(*bridges)
    for j in range(1, p):  # each component holds a constant, and only one is needed
        constant = np.zeros(start)
        constant[2 * sum(shape[:j]) : 2 * sum(shape[: j + 1]) : 2] = 1
        normal += np.trace(normal) / start**2 * np.outer(constant, constant)

    raw = designs.raw_gains(nodes, pulled.mT * unit)
    sums = sum((raw[:, :, c].T @ kernel) * designs.rows[:, c] for c in range(p + 1))
    gain = designs.weights(kernel, nodes, ridge[:, 0] * unit)
    gain += np.linalg.solve(normal.T, pulled[:, 0].T).T @ sums
    return Expansion(sample, {term: Piece(partial(_interpolation, axes), gain)})


def _interpolation(axes: Sequence[GridLines], x: Array) -> Array:
    return row_products([lines.levels(column) for lines, column in zip(axes, x.T, strict=True)])
