"""The Martin distance, -log Π cos² θ over the angles between two systems' observability subspaces."""

from typing import Any, NamedTuple

import numpy as np

from dtdask.kernels.jit import summing_kernel
from dtdask.kernels.lanes import LANES, aligned, cast, load, store, where
from dtdask.kernels.lds import stabilise

LARGEST_POLE = 0.99
_DOUBLINGS = 10  # sums 2¹⁰ terms, after which the largest pole has decayed to 1e-9 of the sum
_RIGHT_ANGLE = 1e-12  # cos² for a direction that only one system has, so that distances stay finite
_NEGLIGIBLE = {"float32": 1e-7, "float64": 1e-12}
_PIVOTS_A_LOG = 20  # so many pivots multiply without underflow, and share one logarithm
_QUERY_TILE = 256


class Observables(NamedTuple):
    """Stable systems, each in the basis that makes its own observability matrix orthonormal."""

    A: np.ndarray  # (system, state, state)
    C: np.ndarray  # (system, state, pixel): the transpose
    rank: np.ndarray


def observables(a: np.ndarray, c: np.ndarray) -> Observables:
    """Prepare systems A (system, state, state) and C (system, pixel, state) for `martin_distances`."""
    a, c = stabilise(a.astype(np.float64), LARGEST_POLE), c.astype(np.float64)
    gramian = c.mT @ c
    for power in _squarings(a, np.float64).swapaxes(0, 1):
        gramian = gramian + power.mT @ gramian @ power
    values, vectors = np.linalg.eigh(gramian)
    values, vectors = values[:, ::-1], vectors[:, :, ::-1]
    seen = values > 1e-12 * values[:, :1]
    scale = np.sqrt(np.where(seen, values, 1))[:, None, :]
    into, out_of = vectors / scale * seen[:, None, :], (vectors * scale * seen[:, None, :]).mT
    return Observables(out_of @ a @ into, (c @ into).mT.astype(np.float32, order="C"), seen.sum(axis=1))


def martin_distances(queries: Observables, gallery: Observables, dtype: Any = np.float64) -> np.ndarray:
    """Squared Martin distances, shaped (query, gallery). In float32 they take half the time, and are good to 1e-3."""
    return MartinGallery(gallery, dtype).distances(queries)


class MartinGallery:
    """Systems in groups, with one in each lane, so that many queries can share the work of laying them out."""

    def __init__(self, systems: Observables, dtype: Any) -> None:
        count, order, pixels = systems.C.shape
        slots = np.arange(-(-count // LANES) * LANES).reshape(-1, LANES) % count
        self._powers = aligned((len(slots), _DOUBLINGS, order, order, LANES), dtype)
        self._powers[:] = _squarings(systems.A, dtype)[slots].transpose(0, 2, 3, 4, 1)
        self._c, self._ranks = systems.C[slots].transpose(0, 2, 1, 3).reshape(len(slots), -1, pixels), systems.rank

    def distances(self, queries: Observables) -> np.ndarray:
        (count, order, pixels), dtype = queries.C.shape, self._powers.dtype
        distances, stacks = np.empty((count, len(self._c) * LANES)), aligned((2, order, order, LANES), dtype)
        for first in range(0, count, _QUERY_TILE):
            tile = slice(first, first + _QUERY_TILE)
            query_c, query_powers = queries.C[tile].reshape(-1, pixels), _squarings(queries.A[tile].mT, dtype)
            levels = np.maximum(query_powers.any(axis=(2, 3)).sum(axis=1), 1)
            for group, (c, powers) in enumerate(zip(self._c, self._powers, strict=True)):
                overlaps = (query_c @ c.T).reshape(-1, order, order, LANES).astype(dtype, copy=False)
                logs = _log_cosines(overlaps, query_powers, levels, powers, *stacks)
                distances[tile, group * LANES : (group + 1) * LANES] = -logs
        absent_in_both = order - np.maximum(queries.rank[:, None], self._ranks)
        return (distances[:, : len(self._ranks)] + absent_in_both * np.log(_RIGHT_ANGLE)).clip(min=0)


def _squarings(a: np.ndarray, dtype: Any) -> np.ndarray:
    """A, A², A⁴ and so on, shaped (system, power, row, column). Entries too small to matter are 0."""
    powers = [a]
    for _ in range(_DOUBLINGS - 1):
        powers.append(powers[-1] @ powers[-1])
    stacked = np.stack(powers, axis=1)
    return np.ascontiguousarray(np.where(np.abs(stacked) > _NEGLIGIBLE[np.dtype(dtype).name], stacked, 0), dtype)


@summing_kernel
def _log_cosines(
    overlaps: np.ndarray,
    query_powers: np.ndarray,
    levels: np.ndarray,
    gallery_powers: np.ndarray,
    cross: np.ndarray,
    half: np.ndarray,
) -> np.ndarray:
    """Sum O = Σ A₁ᵀᵏ C₁ᵀC₂ A₂ᵏ by doubling. Its singular values are the cosines, so Π cos² is det(OOᵀ).

    Each lane has one system of the gallery, and every stack is (row, column, lane).
    """
    order, logs = overlaps.shape[1], np.empty((len(overlaps), LANES))
    square = np.empty((order, order, LANES))
    for q in range(len(overlaps)):
        for at in range(0, cross.size, LANES):
            store(cross, at, load(overlaps, q * cross.size + at))
        for level in range(levels[q]):
            _double(query_powers[q, level], gallery_powers[level], cross, half)
        _log_determinants(cross, square, logs[q])
    return logs


@summing_kernel
def _double(left: np.ndarray, right: np.ndarray, cross: np.ndarray, half: np.ndarray) -> None:
    """Add left @ cross @ right to `cross`. Rows go in pairs, which share their loads."""
    order = len(left)
    row = order * LANES
    for i in range(0, order, 2):
        other = min(i + 1, order - 1)
        for column in range(0, row, LANES):
            upper, lower = load(cross, column) * left[i, 0], load(cross, column) * left[other, 0]
            for k in range(1, order):
                entry = load(cross, k * row + column)
                upper, lower = upper + entry * left[i, k], lower + entry * left[other, k]
            store(half, i * row + column, upper)
            store(half, other * row + column, lower)
    for i in range(0, order, 2):
        other = min(i + 1, order - 1)
        for column in range(0, row, LANES):
            upper, lower = load(cross, i * row + column), load(cross, other * row + column)
            for k in range(order):
                entry = load(right, k * row + column)
                upper = upper + load(half, i * row + k * LANES) * entry
                lower = lower + load(half, other * row + k * LANES) * entry
            store(cross, i * row + column, upper)
            store(cross, other * row + column, lower)


@summing_kernel
def _log_determinants(cross: np.ndarray, square: np.ndarray, logs: np.ndarray) -> None:
    """log det(OOᵀ + _RIGHT_ANGLE · I), by elimination in the upper half of `square`, in double precision."""
    order = len(cross)
    row = order * LANES
    for i in range(order):
        for j in range(i, order):
            entry = _in_doubles(cross, i * row) * _in_doubles(cross, j * row)
            for at in range(LANES, row, LANES):
                entry = entry + _in_doubles(cross, i * row + at) * _in_doubles(cross, j * row + at)
            store(square, i * row + j * LANES, entry)
    for k in range(order):
        pivot = load(square, k * row + k * LANES)
        pivot = where(pivot >= 0, pivot, 0) + _RIGHT_ANGLE
        store(square, k * row + k * LANES, pivot)
        for i in range(k + 1, order):
            factor = load(square, k * row + i * LANES) / pivot
            for at in range(i * LANES, row, LANES):
                store(square, i * row + at, load(square, i * row + at) - factor * load(square, k * row + at))
    for lane in range(LANES):
        logs[lane] = 0
        for first in range(0, order, _PIVOTS_A_LOG):
            product = 1.0
            for k in range(first, min(first + _PIVOTS_A_LOG, order)):
                product *= square[k, k, lane]
            logs[lane] += np.log(product)


@summing_kernel
def _in_doubles(stack: np.ndarray, at: int) -> Any:
    return cast(load(stack, at), np.float64)
