"""The priors of curves, products and windows.

They share strength: a covariate that is smooth in its curve is smooth in its products. The means
and sds were chosen on the benchmark problems, and are wide enough for data to overrule them.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from addsmooth.projection.points import Array
from addsmooth.terms.parts import Parameter, Prior

DECAY = 3.2  # variances fall like the frequency to twice this power: smoother than a cubic spline's
LOG_REACH = 0.3  # and begin to fall at about one half-wave
LEVEL_PER_COVARIATE = -3.0  # each further covariate makes a part less likely to be large
FLEXIBLE = 5.0  # REML sets out so far above the mean level, where it sees what there is
WINDOW_LEVEL, WINDOW_FALL = -2.0, 1.5  # a window's log variance, and its fall with each degree


def spectrum(
    name: Hashable,
    covariates: Sequence[Hashable],
    frequencies: Array,
    level: float | None = None,
    reach: float = LOG_REACH,
) -> Prior:
    """Of a curve or a product. `level` and `reach` are where REML starts."""

    def parameter(
        what: Hashable, start: float, mean: float, own: float, shared: dict[Hashable, float]
    ) -> Parameter:
        return Parameter((name, what), start, mean, shared | {(name, what): own})

    mean = 1 + LEVEL_PER_COVARIATE * len(covariates)
    alike: dict[Hashable, float] = {
        ("order", len(covariates)): 3.0,
        **{("level", j): 1.0 for j in covariates},
    }
    return Prior(
        (parameter("level", mean + FLEXIBLE if level is None else level, mean, 2.5, alike),),
        frequencies,
        parameter("decay", np.log(DECAY), np.log(DECAY), 0.15, {"decay": 0.15}),
        tuple(
            parameter(j, reach, LOG_REACH, 0.35, {"reach": 0.7, ("reach", j): 0.7})
            for j in covariates
        ),
        budgeted=len(covariates) > 1,
    )


def window_prior(name: Hashable, degrees: Array) -> Prior:
    """The variance falls by a constant factor with each degree of the local polynomials."""
    level = Parameter(
        (name, "level"), WINDOW_LEVEL, WINDOW_LEVEL, {"windows": 2.0, (name, "level"): 2.5}
    )
    fall = float(np.log(WINDOW_FALL))
    decay = Parameter((name, "decay"), fall, fall, {"degrees": 0.33, (name, "decay"): 0.33})
    return Prior((level,), np.sqrt(np.expm1(degrees))[:, None], decay)
