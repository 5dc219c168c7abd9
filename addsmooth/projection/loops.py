"""The few loops that NumPy cannot vectorise, for the blended fits. Compiled on first use."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from addsmooth.projection.points import Array

compiled: Callable[..., Any] = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"}
)
BAND = 6  # a row touches three nodes, each with a level and a slope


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
def line_rows(x: Array, u: Array, nodes: Array, rates: Array, columns: Array, out: Array) -> None:
    """The banded basis [k, k·z], z being a row's offset from a node times that node's rate."""
    for i in range(len(x)):
        first, a, b, c = spline_shares(u[i], len(nodes) - 1)
        out[i, 0], out[i, 1] = a, a * (x[i] - nodes[first]) * rates[first]
        out[i, 2], out[i, 3] = b, b * (x[i] - nodes[first + 1]) * rates[first + 1]
        out[i, 4], out[i, 5] = c, c * (x[i] - nodes[first + 2]) * rates[first + 2]
        for k in range(BAND):
            columns[i, k] = 2 * first + k


@compiled
def band_gram(
    columns: Array, left: Array, others: Array, right: Array, w: Array, out: Array
) -> None:
    """Add left'W right to `out`, for two banded bases given by their columns and values."""
    flat, stride = out.reshape(-1), np.uint64(out.shape[1])
    for i in range(len(w)):
        at = np.uint64(columns[i, 0]) * stride + np.uint64(others[i, 0])
        r0, r1, r2 = w[i] * right[i, 0], w[i] * right[i, 1], w[i] * right[i, 2]
        r3, r4, r5 = w[i] * right[i, 3], w[i] * right[i, 4], w[i] * right[i, 5]
        for k in range(BAND):
            value = left[i, k]
            flat[at] += value * r0
            flat[at + np.uint64(1)] += value * r1
            flat[at + np.uint64(2)] += value * r2
            flat[at + np.uint64(3)] += value * r3
            flat[at + np.uint64(4)] += value * r4
            flat[at + np.uint64(5)] += value * r5
            at += stride


@compiled
def band_form(
    columns: Array, left: Array, others: Array, right: Array, matrix: Array, out: Array
) -> None:
    """out_i = left_i' matrix right_i: the transpose of `band_gram`."""
    flat, stride = matrix.reshape(-1), np.uint64(matrix.shape[1])
    for i in range(len(out)):
        at, total = np.uint64(columns[i, 0]) * stride + np.uint64(others[i, 0]), 0.0
        for k in range(BAND):
            row = 0.0
            for m in range(BAND):
                row += flat[at + np.uint64(m)] * right[i, m]
            total += left[i, k] * row
            at += stride
        out[i] = total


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
