"""Slow, dense statements of each estimator's defining criterion. They share no code with the
package.
"""

import itertools

import numpy as np

SHAPES = {
    "epanechnikov": lambda z: 0.75 * np.maximum(1 - z**2, 0),
    "biweight": lambda z: 15 / 16 * np.maximum(1 - z**2, 0) ** 2,
    "tricube": lambda z: 70 / 81 * np.maximum(1 - np.abs(z) ** 3, 0) ** 3,
    "gaussian": lambda z: np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi),
}
EPANECHNIKOV = SHAPES["epanechnikov"]


def local_linear(x, at, h, kernel=EPANECHNIKOV, w=1.0):
    """The weights of (2.1): a row for each point."""
    rows = []
    for point in at:
        design = np.column_stack([np.ones(len(x)), x - point])
        weighted = design.T * (w * kernel((x - point) / h).prod(axis=1))
        rows.append(np.linalg.solve(weighted @ design, weighted)[0])
    return np.array(rows)


def trapezoid_shares(x, nodes, h, kernel):
    gaps = np.diff(nodes, prepend=nodes[0], append=nodes[-1])
    k = kernel((x[:, None] - nodes) / h) * (gaps[1:] + gaps[:-1])
    return k / k.sum(axis=1, keepdims=True)


def grid_problem(x, grids, h, kernel):
    """(4.1) on a product grid: each node's moments and gain from y, for planes in units of h."""
    shares = [trapezoid_shares(x[:, j], grid, h[j], kernel) for j, grid in enumerate(grids)]
    for node in itertools.product(*(range(len(grid)) for grid in grids)):
        k = np.prod([share[:, g] for share, g in zip(shares, node, strict=True)], axis=0)
        centre = np.array([grid[g] for grid, g in zip(grids, node, strict=True)])
        design = np.column_stack([np.ones(len(x)), (x - centre) / h])
        additive = [np.zeros((len(grids) + 1, len(grid), 2)) for grid in grids]
        for j, g in enumerate(node):
            additive[j][0, g, 0] = additive[j][j + 1, g, 1] = 1
        yield (
            (design.T * k) @ design,
            design.T * k,
            np.hstack([a.reshape(len(a), -1) for a in additive]),
        )


def smooth_backfit(x, grids, h, kernel=EPANECHNIKOV):
    """Minimise (4.1), summed over the whole product grid, on the additive space.

    Returns for each axis the (nodes, level and slope, rows) weights.
    """
    normal = right = 0
    for moments, gain, additive in grid_problem(x, grids, h, kernel):
        normal, right = normal + additive.T @ moments @ additive, right + additive.T @ gain
    solved = (np.linalg.pinv(normal, 1e-13) @ right).reshape(-1, 2, len(x))
    parts = np.split(solved, np.cumsum([len(grid) for grid in grids])[:-1])
    return [part / np.array([1, width])[:, None] for part, width in zip(parts, h, strict=True)]


def box_plane(x, point, window, h, kernel=EPANECHNIKOV, per_h=3):
    """(2.4) and (4.2): the weights of the level and the slopes at the centre of one box."""
    inside, grids, centres = np.all(np.abs(x - point) <= window, axis=1), [], []
    for j, centre in enumerate(point):
        low, high = max(centre - window[j], x[:, j].min()), min(centre + window[j], x[:, j].max())
        spacing = min(h[j] / per_h, (high - low) / 4)
        below, above = (
            int(np.ceil(side / spacing - 1e-6)) for side in (centre - low, high - centre)
        )
        grids.append(
            np.r_[np.linspace(low, centre, below + 1)[:-1], np.linspace(centre, high, above + 1)]
        )
        centres.append(below)
    parts = [
        part[g]
        for part, g in zip(smooth_backfit(x[inside], grids, h, kernel), centres, strict=True)
    ]
    plane = np.zeros((len(point) + 1, len(x)))
    plane[:, inside] = [sum(part[0] for part in parts), *(part[1] for part in parts)]
    return plane


def connected_terms(x, point, h, window, local_h):
    """The row weights of the two sums in (2.7), on covariates scaled to [-1, 1], and η."""
    half, offsets = np.ptp(x, axis=0) / 2, x - point
    inside = np.all(np.abs(offsets) <= window, axis=1)
    full = (EPANECHNIKOV(offsets / h) / (h / half)).prod(axis=1) / len(x)
    local = (
        inside * (EPANECHNIKOV(offsets / local_h) / (local_h / window)).prod(axis=1) / inside.sum()
    )
    return full, local, np.exp(np.mean(np.log(window / half)))


def globally_penalised(x, grids, h, penalty):
    """Levels at the nodes, from the full normal matrix with the penalty R(I - P)."""
    moments, gains, additive = zip(*grid_problem(x, grids, h, EPANECHNIKOV), strict=True)
    density, order = np.prod([(len(grid) - 1) / 2 for grid in grids]) / len(x), len(grids) + 1
    additive = np.vstack(additive)
    normal = penalty * (np.eye(len(additive)) - additive @ np.linalg.pinv(additive))
    for k, block in enumerate(moments):
        normal[k * order : (k + 1) * order, k * order : (k + 1) * order] += density * block
    return np.linalg.solve(normal, density * np.vstack(gains))[::order]


class Spline:
    """The default mode's nodes on an unwarped axis, for a given half-width."""

    def __init__(self, x, half_width, fewest):
        self.low, self.high, self.spacing = x.min(), x.max(), half_width / 1.5
        cells = max(int(np.ceil(np.ptp(x) / self.spacing)), fewest)
        self.nodes = (x.min() + x.max()) / 2 + self.spacing * (np.arange(cells + 1) - cells / 2)
        reach = np.minimum(self.nodes + half_width, self.nodes[-1])
        self.scales = (reach - np.maximum(self.nodes - half_width, self.nodes[0])) / 2

    def shares(self, x):
        d = np.abs(np.clip(x, self.low, self.high)[:, None] - self.nodes) / self.spacing
        k = np.where(d < 0.5, 0.75 - d**2, 0.5 * np.maximum(1.5 - d, 0) ** 2)
        return k / k.sum(axis=1, keepdims=True)

    def lines(self, x):
        """Each node's line at each x, as (rows, nodes, coefficients)."""
        lines = np.zeros((len(x), len(self.nodes), 2 * len(self.nodes)))
        for g, (node, scale) in enumerate(zip(self.nodes, self.scales, strict=True)):
            lines[:, g, 2 * g], lines[:, g, 2 * g + 1] = 1, (x - node) / scale
        return lines

    def basis(self, x):
        return np.einsum("ig,igc->ic", self.shares(x), self.lines(x))

    def penalty(self, x, w):
        """The variance of the nodes' lines at each row, and the bridge between neighbours."""
        spread = self.lines(x) - self.basis(x)[:, None]
        total = np.einsum("i,ig,igc,igd->cd", w, self.shares(x), spread, spread)
        for g, end in itertools.product(range(len(self.nodes) - 1), (0, 1)):
            gap = np.diff(self.lines(self.nodes[[g + end]])[0, g : g + 2], axis=0)
            total += 0.02 * gap.T @ gap
        return total


def blended(x, at, w, window, local_h, linear, linear_at, shrink=0.3):
    """The default mode's joint criterion, as one least-squares problem in all coefficients.

    Returns the weights at `at`, and d'A⁻¹d there.
    """
    from scipy.linalg import block_diag

    curves = [Spline(column, h, 2) for column, h in zip(x.T, local_h, strict=True)]
    tapers = {j: Spline(x[:, j], width, 1) for j, width in enumerate(window) if width < np.inf}

    def shares(points):
        parts = (taper.shares(points[:, j]).T for j, taper in tapers.items())
        return [np.prod(each, axis=0) for each in itertools.product(*parts)] if tapers else []

    def bases(points, extra):
        local = np.hstack(
            [np.ones((len(points), 1)), *(c.basis(points[:, j]) for j, c in enumerate(curves))]
        )
        return np.hstack([local, extra]), local

    def penalty(weights):
        return block_diag(0, *(c.penalty(x[:, j], weights) for j, c in enumerate(curves)))

    whole, local = bases(x, linear)
    count, size = len(shares(x)), local.shape[1]
    blocks = [penalty(w * share) + shrink * np.eye(size) for share in shares(x)]
    normal, right = block_diag(penalty(w), np.zeros((linear.shape[1],) * 2), *blocks), 0
    for c, share in enumerate(shares(x) or [np.ones(len(x))]):
        design = np.hstack([whole, np.kron(np.eye(1, count, c), local)])
        normal, right = normal + (design.T * w * share) @ design, right + design.T * w * share
    whole, local = bases(at, linear_at)
    read = np.hstack([whole, *(share[:, None] * local for share in shares(at))])
    inverse = np.linalg.pinv(normal, 1e-13, hermitian=True)
    return read @ inverse @ right, np.einsum("ij,jk,ik->i", read, inverse, read)
