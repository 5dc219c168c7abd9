"""η(x): the share of each window size, chosen by region as in (3.1) and smoothed as in (3.2)."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from addsmooth.estimators.layouts import Tiler
from addsmooth.estimators.problem import Tuning
from addsmooth.estimators.tables import Table
from addsmooth.projection.points import Array, row_products
from addsmooth.projection.windows import Lattice

OWN_WEIGHT, WHOLE_WEIGHT = 2.0, 0.15  # of a region's own loss, and of the overall criterion
LEAST_SHARE = 0.03
KERNEL_SD = {1: 0.068, 2: 0.136, 3: 0.184, 4: 0.224}  # on the warped axes, by their number
CELLS = {1: 8, 2: 6, 3: 4, 4: 3}  # of the regions' lattice, by its number of axes


def regional_shares(
    tiler: Tiler, covariates: list[int], table: Table, loss: Array, scores: Array
) -> tuple[list[int], Tuning]:
    """Weigh candidates by their loss near each region's centre, and by their overall score.

    `loss` has a row for each row of the table, and its last column is the additive fit. Returns
    the other candidates that keep a share, and their shares at the centres.
    """
    lattice, x = _regions(tiler, covariates), table.sample.points.terms[tiler.term.label]
    sd = KERNEL_SD[len(covariates)]
    offsets = (
        axis(x[:, j])[:, None] - np.linspace(0, 1, cells + 1)
        for j, (axis, cells) in lattice.axes.items()
    )
    near = row_products([np.exp(-0.5 * (along / sd) ** 2) for along in offsets])
    mass = table.sample.weights @ near / table.sample.weights.sum()
    # Every region counts the same number of rows, wherever it lies.
    near *= np.minimum(2 / 3 / (len(covariates) + 2) / (mass + 1e-12), 3)
    regional = OWN_WEIGHT * near.T @ loss + WHOLE_WEIGHT * np.minimum(scores - scores.min(), 1e12)
    shares = special.softmax(-regional / 2, axis=1)
    kept = np.flatnonzero(mass @ shares[:, :-1] > LEAST_SHARE * mass.sum())
    shares = special.softmax(-regional[:, [*kept, -1]] / 2, axis=1)
    return kept.tolist(), {"covariates": covariates, "shares": shares[:, :-1].tolist()}


def gate_of(tiler: Tiler, gate: Tuning | None) -> Callable[[Array], Array] | None:
    """Each kept size's share at any points."""
    if gate is None:
        return None
    return partial(_regions(tiler, gate["covariates"]).blend, np.array(gate["shares"]))


def _regions(tiler: Tiler, covariates: list[int]) -> Lattice:
    cells = CELLS[len(covariates)]
    return Lattice({j: (tiler.problem.axis(tiler.term, j), cells) for j in covariates})
