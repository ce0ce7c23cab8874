"""The Martin distance, -log Π cos² θ over the angles between two systems' observability subspaces."""

from typing import NamedTuple

import numpy as np

from dtdask.kernels.jit import summing_kernel
from dtdask.kernels.lds import stabilise
from dtdask.kernels.responses import LANES, multiply_lanes

LARGEST_POLE = 0.99
_DOUBLINGS = 10  # sums 2¹⁰ terms, after which the largest pole has decayed to 1e-9 of the sum
_RIGHT_ANGLE = 1e-12  # cos² for a direction that only one system has, so that distances stay finite
_QUERY_TILE = 64


class Observables(NamedTuple):
    """Stable systems, each in the basis that makes its own observability matrix orthonormal."""

    A: np.ndarray  # (system, state, state)
    C: np.ndarray  # (system, state, pixel): the transpose
    rank: np.ndarray


def observables(a: np.ndarray, c: np.ndarray) -> Observables:
    """Prepare systems A (system, state, state) and C (system, pixel, state) for `martin_distances`."""
    a, c = stabilise(a.astype(np.float64), LARGEST_POLE), c.astype(np.float64)
    gramian = c.mT @ c
    for power in _squarings(a):
        gramian = gramian + power.mT @ gramian @ power
    values, vectors = np.linalg.eigh(gramian)
    values, vectors = values[:, ::-1], vectors[:, :, ::-1]
    seen = values > 1e-12 * values[:, :1]
    scale = np.sqrt(np.where(seen, values, 1))[:, None, :]
    into, out_of = vectors / scale * seen[:, None, :], (vectors * scale * seen[:, None, :]).mT
    return Observables(out_of @ a @ into, (c @ into).mT.astype(np.float32, order="C"), seen.sum(axis=1))


def martin_distances(queries: Observables, gallery: Observables) -> np.ndarray:
    """Squared Martin distances, shaped (query, gallery)."""
    count, order, pixels = gallery.C.shape
    slots = np.arange(-(-count // LANES) * LANES).reshape(-1, LANES) % count
    gallery_powers = np.ascontiguousarray(_squarings(gallery.A)[:, slots].transpose(1, 0, 3, 4, 2))
    gallery_c = gallery.C[slots].transpose(0, 2, 1, 3).reshape(-1, pixels)
    distances = np.empty((len(queries.A), slots.size))
    for first in range(0, len(distances), _QUERY_TILE):
        tile = slice(first, first + _QUERY_TILE)
        overlaps = (queries.C[tile].reshape(-1, pixels) @ gallery_c.T).reshape(-1, order, len(slots), order, LANES)
        query_powers = np.ascontiguousarray(_squarings(queries.A[tile].mT).swapaxes(0, 1))
        _log_cosines(overlaps, query_powers, gallery_powers, distances[tile])
    absent_in_both = order - np.maximum(queries.rank[:, None], gallery.rank)
    return (distances[:, :count] + absent_in_both * np.log(_RIGHT_ANGLE)).clip(min=0)


def _squarings(a: np.ndarray) -> np.ndarray:
    powers = [a]
    for _ in range(_DOUBLINGS - 1):
        powers.append(powers[-1] @ powers[-1])
    return np.stack(powers)


@summing_kernel
def _log_cosines(overlaps: np.ndarray, query_powers: np.ndarray, gallery_powers: np.ndarray, out: np.ndarray) -> None:
    """Sum O = Σ A₁ᵀᵏ C₁ᵀC₂ A₂ᵏ by doubling. Its singular values are the cosines, so Π cos² is det(OOᵀ)."""
    order = overlaps.shape[1]
    shape = (order, order, LANES)
    cross, half, term = np.empty(shape), np.empty(shape), np.empty(shape)
    left = np.empty((_DOUBLINGS, *shape))
    for q in range(len(overlaps)):
        needed = _spread_over_lanes(query_powers[q], left)
        for group in range(len(gallery_powers)):
            for i in range(order):
                for j in range(order):
                    for lane in range(LANES):
                        cross[i, j, lane] = overlaps[q, i, group, j, lane]
            for level in range(needed):
                multiply_lanes(left[level], cross, half)
                multiply_lanes(half, gallery_powers[group, level], term)
                total, addend = cross.reshape(-1), term.reshape(-1)
                for i in range(total.size):
                    total[i] += addend[i]
            for i in range(order):
                for j in range(order):
                    for lane in range(LANES):
                        half[i, j, lane] = cross[j, i, lane]
            multiply_lanes(cross, half, term)
            for lane, logarithm in enumerate(_log_determinants(term)):
                out[q, group * LANES + lane] = -logarithm


@summing_kernel
def _spread_over_lanes(powers: np.ndarray, lanes: np.ndarray) -> int:
    """Copy each of (power, row, column) to every lane. Gives the number of powers before they vanish."""
    needed = 1
    for level in range(len(powers)):
        for i in range(powers.shape[1]):
            for j in range(powers.shape[2]):
                lanes[level, i, j] = powers[level, i, j]
                if abs(powers[level, i, j]) > 1e-9:
                    needed = level + 1
    return needed


@summing_kernel
def _log_determinants(matrices: np.ndarray) -> np.ndarray:
    """log det(M + _RIGHT_ANGLE · I) of positive semi-definite (row, column, lane), by elimination in place."""
    order = len(matrices)
    logs, pivots = np.zeros(LANES), np.empty(LANES)
    for k in range(order):
        for lane in range(LANES):
            pivots[lane] = max(matrices[k, k, lane], 0.0) + _RIGHT_ANGLE
            logs[lane] += np.log(pivots[lane])
        for i in range(k + 1, order):
            for j in range(i, order):
                for lane in range(LANES):
                    matrices[i, j, lane] -= matrices[k, i, lane] * matrices[k, j, lane] / pivots[lane]
    return logs
