"""The parts on which the size of the noise is regressed, unless a formula gives them."""

import numpy as np

from addsmooth.projection.bases.basis import Basis
from addsmooth.projection.bases.directions import Bends, Directions
from addsmooth.projection.bases.products import Product
from addsmooth.projection.points import Array
from addsmooth.terms.axes import default_axis
from addsmooth.terms.parts import Part
from addsmooth.terms.priors.prior import Parameter
from addsmooth.terms.priors.spectrum import Spectrum

HALF_WAVES = 3  # the noise follows each covariate's directions below this frequency,
CELLS = 4  # which need so many cells on its axis
LEVEL = Parameter("noise", -6.0)  # the covariates share one variance, and its fall with frequency
FALL = Parameter("fall", -1.0, -1.0, {"fall": 0.3})


def noise_along(directions: Directions) -> Part:
    """Let the noise follow the smoothest directions of a covariate."""
    index = np.flatnonzero(directions.frequencies < HALF_WAVES)[:, None]
    basis = Product(directions.term, (directions,), index)
    if not basis.frequencies.any():
        return noise_among(basis, directions.covariate)
    name = directions.term, directions.covariate
    return Part(name, basis, "curve", prior=Spectrum(LEVEL, basis.frequencies, FALL))


def noise_along_column(label: str, x: Array, typical: Array) -> Part:
    """Let the noise follow the only column of a term, whose values are x."""
    return noise_along(Bends.on(label, 0, default_axis(x, typical), CELLS))


def noise_among(contrasts: Basis, covariate: int = 0) -> Part:
    """Let the noise differ between levels. Several contrasts get a variance of their own."""
    name = contrasts.term, covariate
    level = LEVEL if contrasts.size == 1 else Parameter(name, LEVEL.start)
    return Part(name, contrasts, "levels", prior=Spectrum.flat(level, contrasts.size))
