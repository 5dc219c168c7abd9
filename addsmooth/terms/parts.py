"""What terms hand to the default fit: parts with their priors, and proposals of further parts.

A *part* is a block of columns that is there for one reason: a line, a curve, a product, a window
or a random effect.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from addsmooth.projection.bases.basis import Basis
from addsmooth.projection.points import Array
from addsmooth.terms.priors.prior import Fixed, Prior


@dataclass(frozen=True, eq=False)
class Part:
    """A basis and the prior on its coefficients.

    A part with `first` columns offers more than a fit needs: it starts with so many, and takes
    more as their variances ask. `role`, `covariates` and `level` say what the part stands for.
    """

    name: Hashable
    basis: Basis
    role: str
    covariates: tuple[int, ...] = ()
    level: int | None = None
    prior: Prior = Fixed()
    first: int = 0
    most_df: float = np.inf


@dataclass(frozen=True, eq=False)
class Proposal:
    """A part that the residuals point to.

    It is tried on its `trial` likeliest columns, and must gain `price` in -2 log-likelihood.
    Without a trial it is taken as it is. `promise` is the gain that a rough look suggests.
    """

    part: Part
    trial: int = 0
    price: float = 0.0
    promise: float = np.inf
    local: bool = False  # whether it lies in one place, where a few wild rows could pass for it
    restart: bool = False  # whether it replaces a part, and the parameters that that part had


@dataclass(frozen=True, eq=False)
class Finding:
    """A part as it was fitted: its columns among all, its effective df, and its prior.

    The covariance of one group's effects is mixing · diag(variances) · mixing'.
    """

    term: str
    role: str
    covariates: tuple[int, ...]
    level: int | None
    columns: Array
    edf: float
    variances: Array
    mixing: Array
