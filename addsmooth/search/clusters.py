"""Tuning for clustered rows, through a working random intercept.

REML then sees how much of each term rests on differences between clusters. The final fit has no
such intercept, as with statsmodels' clustered errors, and each column's penalty is raised by its
own design effect: hardly for a curve that every cluster shows, and much for one between clusters.
"""

from __future__ import annotations

import numpy as np

from addsmooth.projection.bases.basis import Constant
from addsmooth.projection.bases.groups import Grouped, Groups
from addsmooth.projection.points import Array
from addsmooth.search.rows import Batch
from addsmooth.search.system import System
from addsmooth.terms.parts import Parameter, Part, Prior

CLUSTER = "(cluster)"  # its label among the points


def working_intercept(parts: list[Part], batch: Batch, count: int) -> list[Part]:
    """None is needed where the model's own groups are as fine, or where nothing is tuned."""
    own = max((part.basis.size for part in parts if isinstance(part.basis, Grouped)), default=0)
    if own >= count - 1 or not any(part.prior for part in parts) or batch.series:
        return []
    prior = Prior((Parameter(CLUSTER, -1.0),), np.zeros((1, 1)))
    return [Part(CLUSTER, Groups(CLUSTER, count, (Constant(CLUSTER),)), "random", prior=prior)]


def release(system: System) -> Array:
    """Take the working intercept out, and hold the penalties at their raised values.

    Returns each dense column's prior variance times its raised penalty squared, less what the
    noise of the final fit would suggest; both in units of that noise.
    """
    moments, trial, variances = system.moments, system.trial, system.variances
    between = 1 / trial.precisions[-1]  # the clusters' variance over the noise's
    size = variances.blocks.dense_size
    gram, sums = moments.gram[:size, :size], moments.link[:, 0, :size]
    free = np.flatnonzero(~variances.tuned[:size] & ~trial.reml.left_out)
    fits = np.linalg.lstsq(gram[np.ix_(free, free)], gram[free], rcond=1e-12)[0]
    squares = np.diag(gram) - np.einsum("ij,ij->j", gram[free], fits)
    shared = np.square(sums - sums[:, free] @ fits).sum(axis=0)
    effects = 1 + between * shared / np.maximum(squares, 1e-9 * np.diag(gram) + 1e-300)
    effects = np.where(variances.tuned[:size], effects, 1)
    del system.parts[CLUSTER]
    system.drop_eliminated()
    system.hold(effects)
    excess = np.maximum(effects / (1 + between * trial.reml.unit) - 1, 0)
    return np.asarray(excess * effects * trial.precisions[:size] * ~trial.reml.left_out)
