"""How a fit goes on far beyond the data: with the slopes of its own linear approximation."""

from dataclasses import dataclass

import numpy as np

from addsmooth.projection.bases.basis import Linear
from addsmooth.projection.points import Array, Points


@dataclass(frozen=True, eq=False)
class Extension:
    """Past its `fences`, each of some `lines` also carries the other columns' slopes along it.

    Those columns are held there, and `slopes` (lines, columns) are their least-squares slopes over
    the rows. So the fit goes on as a linear model of it would, and not as a row or two suggest.
    """

    lines: tuple[Linear, ...]
    fences: Array
    slopes: Array

    def overshoots(self, at: Points) -> Array | None:
        """How far each line has gone past its fences at each point; None if none has."""
        out = None
        for k, (line, (low, high)) in enumerate(zip(self.lines, self.fences, strict=True)):
            if line.term not in at.terms or not len(at):
                continue
            data = at.terms[line.term]
            x = data[:, line.first]
            if x.min() < low or x.max() > high:
                out = np.zeros((len(at), len(self.lines))) if out is None else out
                beyond = (x - np.clip(x, low, high)) / line.scale[0]
                out[:, k] = beyond * line.by(data) if line.by else beyond
        return out
