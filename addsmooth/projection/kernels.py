"""The textbook kernels."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from addsmooth.projection.loops import compiled
from addsmooth.projection.points import Array

EPANECHNIKOV, BIWEIGHT, TRICUBE, GAUSSIAN = range(4)


@dataclass(frozen=True)
class Kernel:
    """A symmetric density: `height` at 0 times a shape that is 1 there."""

    code: int
    height: float
    sd: float

    def reach(self, bandwidth: Any) -> Any:
        """The half-width of the Epanechnikov kernel that has the same spread."""
        return bandwidth * self.sd * math.sqrt(5)

    def product(self, at: Array, x: Array, rates: Array) -> Array:
        """Π_j shape((x_ij - at_kj) · rates_kj), as an (at, x) matrix."""
        out = np.empty((len(at), len(x)))
        rates = np.array(np.broadcast_to(rates, at.shape), order="C")
        _product(np.array(at, order="C"), np.array(x.T, order="C"), rates, self.code, out)
        return np.exp(out, out=out) if self.code == GAUSSIAN else out

    def log_slope(self, z: Array) -> Array:
        """K'(z) / K(z), and 0 where K vanishes."""
        if self.code == GAUSSIAN:
            return -z
        power, times = {EPANECHNIKOV: (2, 1), BIWEIGHT: (2, 2), TRICUBE: (3, 3)}[self.code]
        inner = 1 - np.abs(z) ** power
        slope = -times * power * np.sign(z) * np.abs(z) ** (power - 1)
        return np.divide(slope, inner, out=np.zeros_like(z), where=inner > 0)


KERNELS = {
    "epanechnikov": Kernel(EPANECHNIKOV, 3 / 4, math.sqrt(1 / 5)),
    "biweight": Kernel(BIWEIGHT, 15 / 16, math.sqrt(1 / 7)),
    "tricube": Kernel(TRICUBE, 70 / 81, math.sqrt(35 / 243)),
    "gaussian": Kernel(GAUSSIAN, 1 / math.sqrt(2 * math.pi), 1.0),
}


@compiled
def shape(z: float, code: int) -> float:
    return math.exp(-0.5 * z * z) if code == GAUSSIAN else _compact_shape(z, code)


@compiled
def _compact_shape(z: float, code: int) -> float:
    inner = 1 - z * z * (abs(z) if code == TRICUBE else 1.0)
    inner = inner if inner > 0 else 0.0
    return inner * (inner if code >= BIWEIGHT else 1.0) * (inner if code == TRICUBE else 1.0)


@compiled
def _product(at: Array, x: Array, rates: Array, code: int, out: Array) -> None:
    """The product kernel; for the Gaussian its logarithm, since NumPy's exp is the faster."""
    for k in range(len(at)):
        for i in range(x.shape[1]):
            out[k, i] = 0.0 if code == GAUSSIAN else 1.0
        for j in range(len(x)):
            centre, rate = at[k, j], rates[k, j]
            if code == GAUSSIAN:
                for i in range(x.shape[1]):
                    z = (x[j, i] - centre) * rate
                    out[k, i] -= 0.5 * z * z
            else:
                for i in range(x.shape[1]):
                    out[k, i] *= _compact_shape((x[j, i] - centre) * rate, code)
