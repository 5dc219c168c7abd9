"""The priors of curves, products and windows.

They share strength: a covariate that is smooth in its curve is smooth in its products. The means
and sds were chosen on the benchmark problems, and are wide enough for data to overrule them.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from addsmooth.K import K
from addsmooth.projection.points import Array
from addsmooth.terms.parts import Parameter, Prior


def spectrum(
    name: Hashable,
    covariates: Sequence[Hashable],
    frequencies: Array,
    level: float | None = None,
    reach: float | None = None,
) -> Prior:
    """Of a curve or a product. `level` and `reach` are where REML starts: by default, flexible."""
    order, mean = len(covariates), K.lev0 - K.lev1 * len(covariates)
    shared = {("order", order): K.lev_order} | {("level", j): K.lev_cov for j in covariates}
    start = mean + 5 if level is None else level
    decay = np.log(K.decay)
    reaches = (
        Parameter(
            (name, "reach", j),
            K.reach if reach is None else reach,
            K.reach,
            {"reach": K.reach_all, ("reach", j): K.reach_cov, (name, "reach", j): K.reach_own},
        )
        for j in covariates
    )
    return Prior(
        (Parameter((name, "level"), start, mean, shared | {(name, "level"): K.lev_own}),),
        frequencies,
        Parameter(
            (name, "decay"), decay, decay, {"decay": K.decay_shared, (name, "decay"): K.decay_own}
        ),
        tuple(reaches),
    )


def window_prior(name: Hashable, degrees: Array) -> Prior:
    """The variance falls by a constant factor with each degree of the local polynomials."""
    level = Parameter((name, "level"), K.wlevel, K.wlevel, {"windows": 2.0, (name, "level"): 2.5})
    fall = np.log(K.wdecay)
    decay = Parameter((name, "decay"), fall, fall, {"degrees": 0.33, (name, "decay"): 0.33})
    return Prior((level,), np.sqrt(np.expm1(degrees))[:, None], decay)
