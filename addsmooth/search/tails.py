"""How a finished fit goes on beyond its data: along its tangents for a while, then its trend."""

from dataclasses import replace
from typing import Any

import numpy as np

from addsmooth.projection.bases.basis import Linear
from addsmooth.projection.bases.extension import Extension
from addsmooth.projection.blocks import Blocks
from addsmooth.projection.columns import Columns
from addsmooth.projection.points import Array, Points, Sample

TRUSTED = 1e-5  # a fit that leaves this share of the variance follows its tangents for one range,
LONGEST = 100.0  # and a closer one for longer, up to so many
GENTLE = 4.0  # a curve with more df turns sooner: its tangent is that of its last wiggle


def extended(
    columns: Columns, shares: Array, noise_share: float, sample: Sample, points: Points
) -> Columns:
    """Set each curve's fences, and the slopes beyond them, which come from the `sample`.

    `shares` are the columns' df. No fence lies within the `points`, which were fitted.
    """
    blocks, penalty = columns.blocks, columns.penalty
    least = min(TRUSTED / max(noise_share, 1e-300), LONGEST)
    gentle = [min(GENTLE / (shares[span].sum() + 1), 1) ** 2 for span in blocks.spans]
    bases = tuple(b.turning(share, least) for b, share in zip(blocks.bases, gentle, strict=True))
    fences = {basis.along: basis.fences for basis in bases if basis.fences[1] < np.inf}
    lines: dict[int, Any] = {
        span.start: basis
        for basis, span in blocks.placed
        if isinstance(basis, Linear) and basis.along in fences and penalty[span.start] < np.inf
    }
    blocks = replace(blocks, bases=bases)
    if lines:
        fitted = [points.terms[line.term][:, line.first] for line in lines.values()]
        ends = np.array([fences[line.along] for line in lines.values()])
        ends[:, 0] = np.minimum(ends[:, 0], [x.min() for x in fitted])
        ends[:, 1] = np.maximum(ends[:, 1], [x.max() for x in fitted])
        straight = blocks.by_column([isinstance(basis, Linear) for basis in bases])
        free = np.flatnonzero((penalty == 0) | (straight & (penalty < np.inf)))
        own = Blocks(bases).read(np.eye(blocks.dense_size)[:, free], sample.points)
        sums = Blocks(bases).cross(sample.weigh(own), sample.points).T
        # The lines' penalties count only where the rows are too few to tell the lines apart.
        normal = sums[:, free] + np.diag(penalty[free] * min(len(free) / len(sample), 1) ** 2)
        slopes = np.linalg.lstsq(normal, sums, rcond=1e-13)[0]
        slopes[:, free] = 0
        fixed = blocks.by_column([not basis.group_count for basis in bases])
        slopes = slopes[np.searchsorted(free, list(lines))] * fixed
        blocks = replace(blocks, extension=Extension(tuple(lines.values()), ends, slopes))
    return replace(columns, blocks=blocks)
