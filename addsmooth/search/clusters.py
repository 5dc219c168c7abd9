"""Tuning for clustered rows, through a working random intercept, and for copied rows.

REML then sees how much of each term rests on differences between clusters. The final fit has no
such intercept, as with statsmodels' clustered errors, and each column's penalty is raised by its
own design effect: hardly for a curve that every cluster shows, and much for one between clusters.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from addsmooth.projection.bases.basis import Constant
from addsmooth.projection.bases.groups import Groups
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.columns import Columns
from addsmooth.projection.points import Array, Points
from addsmooth.search.mode import CLOSELY, mode
from addsmooth.search.rows import COPIES, Batch
from addsmooth.search.state import State
from addsmooth.terms.parts import Part
from addsmooth.terms.priors.groups import GroupCovariance, component

CLUSTER = "(cluster)"  # its label among the points


def working_intercept(parts: Sequence[Part], batch: Batch, count: int) -> list[Part]:
    """Make it, unless the model's own groups are as fine or nothing is tuned."""
    own = max((part.basis.size for part in parts if part.basis.group_count), default=0)
    lattice = any(part.basis.overlap > 1 for part in parts)  # it must be the eliminated block
    if own >= count - 1 or lattice or batch.series or not any(p.prior.parameters for p in parts):
        return []
    basis = Groups(CLUSTER, count, (Constant(CLUSTER),))
    return [Part(CLUSTER, basis, "random", prior=GroupCovariance((component(CLUSTER, -1.0),)))]


def released(state: State) -> tuple[State, Array]:
    """Take the working intercept out, and hold the penalties at their raised values.

    Also return the prior variance that this leaves unaccounted for; see `Selection.prior_excess`.
    """
    if CLUSTER not in state.layout.parts:
        return state, np.zeros(state.layout.blocks.dense_size)
    layout, moments, columns = state.layout, state.system.moments, state.solution.columns
    between = 1 / columns.group_penalty.item()  # the clusters' variance over the noise's
    gram, sums = moments.gram[:-1, :-1], moments.link[:, 0, :-1]
    free = np.flatnonzero(columns.penalty == 0)
    fits = np.linalg.lstsq(gram[np.ix_(free, free)], gram[free], rcond=1e-12)[0]
    squares = np.diag(gram) - np.einsum("ij,ij->j", gram[free], fits)
    shared = np.square(sums - sums[:, free] @ fits).sum(axis=0)
    squares = np.maximum(squares, 1e-9 * np.diag(gram) + 1e-300)
    effects = 1 + layout.smooth * between * shared / squares
    raised, layout = columns.scaled(effects), replace(layout, eliminated=())
    held = Columns(Blocks(columns.blocks.bases), raised.penalty, couplings=raised.couplings)
    excess = np.maximum(effects / (1 + between * state.trial.reml.scales.units[0]) - 1, 0)
    state = state.with_layout(layout).relinearised(groups=()).holding(held)
    return mode(state, CLOSELY), excess * np.nan_to_num(held.penalty, posinf=0)


def with_every_copy(state: State) -> State:
    """Weigh all rows alike again, after a tuning in which each row's copies counted as one."""
    batch = state.rows.local
    if COPIES not in batch.points.terms:
        return state
    even = np.full((batch.count, 1), batch.count / batch.independent)
    points = Points({**batch.points.terms, COPIES: even})
    rows = replace(batch, points=points, weights=batch.weights * batch.copies / even[:, 0])
    return mode(state.relinearised(rows).holding(state.solution.columns), CLOSELY)
