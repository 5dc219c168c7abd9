"""The few loops that NumPy cannot vectorise. They are compiled on first use.

A *band* is a basis whose rows have `BAND` neighbouring entries: `starts` holds the first one's
column, and `values` the entries. Several bands are stacked along a first axis.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from addsmooth.projection.points import Array

BAND = 6  # a row touches three nodes, each with a level and a slope
_OPTIONS: Any = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc"}}


def compiled(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # numba refuses to cache where no folder is writable
        return numba.njit(function, **_OPTIONS)


@compiled
def warp(x: Array, knots: Array, cubics: Array, low: float, high: float, out: Array) -> None:
    """A piecewise cubic in x, held constant outside [low, high]."""
    for i in range(len(x)):
        value = low if x[i] < low else high if x[i] > high else x[i]
        piece = 0
        for k in range(1, len(knots) - 1):
            piece += value >= knots[k]
        t = value - knots[piece]
        out[i] = ((cubics[piece, 0] * t + cubics[piece, 1]) * t + cubics[piece, 2]) * t
        out[i] += cubics[piece, 3]


@compiled
def spline_shares(u: float, cells: int) -> tuple[int, float, float, float]:
    """The first of three neighbouring nodes, and their quadratic B-spline shares of a row at u."""
    nearest = int(u * cells + 0.5)
    d = u * cells - nearest
    left, middle, right = 0.5 * (0.5 - d) * (0.5 - d), 0.75 - d * d, 0.5 * (0.5 + d) * (0.5 + d)
    if nearest == 0:
        return 0, middle / (1 - left), right / (1 - left), 0.0
    if nearest < cells:
        return nearest - 1, left, middle, right
    if cells == 1:
        return 0, left / (1 - right), middle / (1 - right), 0.0
    return cells - 2, 0.0, left / (1 - right), middle / (1 - right)


@compiled
def line_rows(x: Array, u: Array, nodes: Array, rates: Array, starts: Array, out: Array) -> None:
    """The band [k, k·z], z being a row's offset from a node times that node's rate."""
    for i in range(len(x)):
        first, a, b, c = spline_shares(u[i], len(nodes) - 1)
        at, one, two = np.uint64(first), np.uint64(first + 1), np.uint64(first + 2)
        out[i, 0], out[i, 1] = a, a * (x[i] - nodes[at]) * rates[at]
        out[i, 2], out[i, 3] = b, b * (x[i] - nodes[one]) * rates[one]
        out[i, 4], out[i, 5] = c, c * (x[i] - nodes[two]) * rates[two]
        starts[i] = 2 * first


@compiled
def band_gram(starts: Array, values: Array, w: Array, first: int, out: Array) -> None:
    """Add to `out` a half of B'WB, which out + out' completes. Pairs before `first` are skipped."""
    flat, stride = out.reshape(-1), np.uint64(out.shape[1])
    for b in range(first, len(starts)):
        for a in range(b + 1):
            share = 0.5 if a == b else 1.0
            for i in range(len(w)):
                at = np.uint64(starts[a, i]) * stride + np.uint64(starts[b, i])
                weight = share * w[i]
                r0, r1 = weight * values[b, i, 0], weight * values[b, i, 1]
                r2, r3 = weight * values[b, i, 2], weight * values[b, i, 3]
                r4, r5 = weight * values[b, i, 4], weight * values[b, i, 5]
                for k in range(BAND):
                    value = values[a, i, k]
                    flat[at] += value * r0
                    flat[at + np.uint64(1)] += value * r1
                    flat[at + np.uint64(2)] += value * r2
                    flat[at + np.uint64(3)] += value * r3
                    flat[at + np.uint64(4)] += value * r4
                    flat[at + np.uint64(5)] += value * r5
                    at += stride


@compiled
def band_form(starts: Array, values: Array, matrix: Array, out: Array) -> None:
    """out_i += b_i' matrix b_i, for a symmetric matrix."""
    flat, stride = matrix.reshape(-1), np.uint64(matrix.shape[1])
    for b in range(len(starts)):
        for a in range(b + 1):
            for i in range(len(out)):
                at, total = np.uint64(starts[a, i]) * stride + np.uint64(starts[b, i]), 0.0
                for k in range(BAND):
                    row = 0.0
                    for m in range(BAND):
                        row += flat[at + np.uint64(m)] * values[b, i, m]
                    total += values[a, i, k] * row
                    at += stride
                out[i] += total if a == b else 2 * total


@compiled
def band_cross(starts: Array, values: Array, v: Array, out: Array) -> None:
    """out += B'v."""
    for b in range(len(starts)):
        for i in range(len(v)):
            at = np.uint64(starts[b, i])
            if v.shape[1] == 1:
                for k in range(BAND):
                    out[at + np.uint64(k), 0] += values[b, i, k] * v[i, 0]
                continue
            for k in range(BAND):
                value, row = values[b, i, k], at + np.uint64(k)
                for c in range(v.shape[1]):
                    out[row, c] += value * v[i, c]


@compiled
def band_read(starts: Array, values: Array, coefficients: Array, out: Array) -> None:
    """out += B coefficients."""
    for b in range(len(starts)):
        for i in range(len(out)):
            a0 = np.uint64(starts[b, i])
            a1, a2, a3 = a0 + np.uint64(1), a0 + np.uint64(2), a0 + np.uint64(3)
            a4, a5 = a0 + np.uint64(4), a0 + np.uint64(5)
            v0, v1, v2 = values[b, i, 0], values[b, i, 1], values[b, i, 2]
            v3, v4, v5 = values[b, i, 3], values[b, i, 4], values[b, i, 5]
            for c in range(out.shape[1]):
                left = v0 * coefficients[a0, c] + v1 * coefficients[a1, c]
                right = v3 * coefficients[a3, c] + v4 * coefficients[a4, c]
                out[i, c] += left + v2 * coefficients[a2, c] + right + v5 * coefficients[a5, c]


@compiled
def place(block: Array, factors: Array, start: int, out: Array) -> None:
    """Write a block, its rows scaled, into the columns of `out` from `start` on."""
    first = np.uint64(start)
    for i in range(len(block)):
        for c in range(block.shape[1]):
            out[i, first + np.uint64(c)] = factors[i] * block[i, c]


@compiled
def multiply_columns(left: Array, which: Array, right: Array, others: Array, out: Array) -> None:
    """out = left[:, which] * right[:, others]."""
    for i in range(len(out)):
        for c in range(len(which)):
            out[i, c] = left[i, np.uint64(which[c])] * right[i, np.uint64(others[c])]


@compiled
def window_rows(offsets: Array, rate: float, out: Array) -> None:
    """A product of tapers, times 1 and three Hermite polynomials of each offset times `rate`."""
    for i in range(len(out)):
        taper = 1.0
        for j in range(len(offsets)):
            inner = max(1 - offsets[j, i] ** 2, 0.0)
            taper *= inner * inner * inner * inner
        out[i, 0] = taper
        for j in range(len(offsets) if taper > 0 and out.shape[1] > 1 else 0):
            t = rate * offsets[j, i]
            out[i, 3 * j + 1] = taper * t
            out[i, 3 * j + 2] = taper * (t * t - 1) / 2**0.5
            out[i, 3 * j + 3] = taper * (t * t - 3) * t / 6**0.5


@compiled
def add_to_bins(u: Array, sets: Array, bins: int, v: Array, out: Array) -> None:
    """For each set of covariates, add each row's values v to its cell in the grid on them."""
    cells, place = np.empty(u.shape, np.uint32), np.empty(u.shape[1], np.uint32)
    for j in range(len(u)):
        for i in range(len(place)):  # the shift keeps ties on an edge together, whatever the units
            cells[j, i] = min(int(u[j, i] * bins + 1e-6), bins - 1)
    for s in range(len(sets)):
        for i in range(len(place)):
            place[i] = 0
        for j in sets[s]:
            for i in range(len(place)):
                place[i] = place[i] * np.uint32(bins) + cells[j, i]
        for c in range(len(v)):
            for i in range(len(place)):
                out[s, c, place[i]] += v[c, i]


@compiled
def lattice_rows(u: Array, cells: Array, windows: Array, shares: Array) -> None:
    """The windows that hold each row, and their shares: products of the axes' spline shares."""
    for i in range(len(windows)):
        windows[i, 0], shares[i, 0], filled = 0, 1.0, 1
        for j in range(len(cells)):
            first, a, b, c = spline_shares(u[j, i], cells[j])
            for k in range(filled):
                window, share = windows[i, k] * (cells[j] + 1) + first, shares[i, k]
                windows[i, k], shares[i, k] = window, share * a
                windows[i, filled + k], shares[i, filled + k] = window + 1, share * b
                if cells[j] > 1:
                    windows[i, 2 * filled + k], shares[i, 2 * filled + k] = window + 2, share * c
            filled *= 3 if cells[j] > 1 else 2


@compiled
def collect(windows: Array, shares: Array, basis: Array, v: Array, work: Array, out: Array) -> None:
    """out[window] += share · (basis_i ⊗ v_i), over rows and their windows."""
    size, q = basis.shape[1], v.shape[1]
    for i in range(len(windows)):
        only, count = 0, 0
        for c in range(q):
            if v[i, c] != 0:
                only, count = c, count + 1
        if count == 1:  # averages and noise roots have one entry a row
            for k in range(windows.shape[1]):
                for a in range(size):
                    out[windows[i, k], a * q + only] += shares[i, k] * basis[i, a] * v[i, only]
            continue
        for a in range(size):
            value, start = basis[i, a], np.uint64(a * q)
            for c in range(q):
                work[start + np.uint64(c)] = value * v[i, c]
        for k in range(windows.shape[1]):
            share, window = shares[i, k], windows[i, k]
            if share != 0:
                for c in range(size * q):
                    out[window, c] += share * work[c]


@compiled
def spread(windows: Array, shares: Array, basis: Array, v: Array, work: Array, out: Array) -> None:
    """out_i += Σ share · basis_i @ v[window]: the transpose of `collect`."""
    size, q = basis.shape[1], out.shape[1]
    for i in range(len(windows)):
        if q == 1:
            total = 0.0
            for a in range(size):
                part = 0.0
                for k in range(windows.shape[1]):
                    part += shares[i, k] * v[np.uint32(windows[i, k]), a]
                total += part * basis[i, a]
            out[i, 0] += total
            continue
        for c in range(size * q):
            work[c] = 0.0
        for k in range(windows.shape[1]):
            share, window = shares[i, k], windows[i, k]
            if share != 0:
                for c in range(size * q):
                    work[c] += share * v[window, c]
        for a in range(size):
            value, start = basis[i, a], np.uint64(a * q)
            for c in range(q):
                out[i, c] += value * work[start + np.uint64(c)]
