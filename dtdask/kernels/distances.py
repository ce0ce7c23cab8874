"""Distances between feature vectors."""

from typing import Any

import numpy as np

from dtdask.kernels.jit import summing_kernel
from dtdask.kernels.lanes import LANES, aligned, load, store

_CACHED_VALUES = 1 << 16  # the gallery is compared in tiles of this many values, which stay in cache


def chi_square(queries: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """The signed chi-square distance Σ (x - y)² / (|x| + |y|), shaped (query, gallery).

    Equation 6 of Ren, Jiang and Yuan (2013). A bin that is zero on both sides adds nothing.
    A gallery in Fortran order is not copied.
    """
    if queries.shape[1] != gallery.shape[1]:
        raise ValueError(f"cannot compare rows of shapes {queries.shape} and {gallery.shape}")
    dtype = np.result_type(queries, gallery, np.float32)
    distances = np.zeros((len(queries), len(gallery)), dtype)
    rows = np.ascontiguousarray(queries, dtype), np.ascontiguousarray(gallery.T, dtype)
    _chi_square(*rows, np.sqrt(np.finfo(dtype).tiny), distances)
    return distances


@summing_kernel
def _chi_square(queries: np.ndarray, bins: np.ndarray, tiny: float, distances: np.ndarray) -> None:
    """`bins` is (bin, gallery). SIMD lanes run along the gallery, so short rows are as efficient as long ones."""
    width, count = bins.shape
    tile = max(256, _CACHED_VALUES // width // 64 * 64)
    for first in range(0, count, tile):
        start, stop = np.uint64(first), np.uint64(min(first + tile, count))
        for q in range(len(queries)):
            for i in range(0, width - 1, 2):  # two terms share each division, which is the slow step
                x, y = queries[q, i], queries[q, i + 1]
                for g in range(start, stop):
                    a, b = _fraction(x, bins[i, g], tiny)
                    c, d = _fraction(y, bins[i + 1, g], tiny)
                    distances[q, g] += (a * d + c * b) / (b * d)
            for g in range(start, stop if width % 2 else start):
                a, b = _fraction(queries[q, -1], bins[width - 1, g], tiny)
                distances[q, g] += a / b


@summing_kernel
def _fraction(x: float, y: float, tiny: float) -> tuple[float, float]:
    return (x - y) * (x - y), max(abs(x) + abs(y), tiny)


class SparseChiSquare:
    """The same distance from rows of mostly empty bins to a gallery. No value may be negative.

    It is Σ y - 3 Σ x + 4 Σ x² / (x + y), and the last sum needs only the bins that a query has.
    """

    def __init__(self, gallery: np.ndarray) -> None:
        self._masses, groups = gallery.sum(axis=1, dtype=np.float64), -(-len(gallery) // LANES)
        self._tiles = aligned((groups, gallery.shape[1], LANES), np.float32)
        for tile, first in zip(self._tiles, range(0, len(gallery), LANES), strict=True):
            tile[:, : len(gallery) - first] = gallery[first : first + LANES].T

    def __call__(self, queries: np.ndarray) -> np.ndarray:
        if queries.shape[1] != self._tiles.shape[1]:
            raise ValueError(f"cannot compare rows of {queries.shape[1]} and {self._tiles.shape[1]} bins")
        rows, bins = np.divmod(np.flatnonzero(queries != 0), queries.shape[1])
        starts, values = rows.searchsorted(np.arange(len(queries) + 1)), queries[rows, bins].astype(np.float32)
        quotients = _quotient_sums(starts, bins * LANES, values, self._tiles)[:, : len(self._masses)]
        distances = np.multiply(quotients, 4, dtype=np.float64)
        distances += self._masses
        distances -= 3 * np.bincount(rows, values, len(queries))[:, None]
        return distances.clip(min=0, out=distances)


@summing_kernel
def _quotient_sums(starts: np.ndarray, places: np.ndarray, values: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    """Σ x² / (x + y) over each query's `values`, for each row of the gallery."""
    sums = np.zeros((len(starts) - 1, len(tiles) * LANES), np.float32)
    for group in range(len(tiles)):
        tile = tiles[group]
        for q in range(len(sums)):
            at, stop = (q * len(tiles) + group) * LANES, starts[q + 1]
            total, in_fours = load(sums, at), stop - (stop - starts[q]) % 4
            for i in range(starts[q], in_fours, 4):  # four terms share each division, which is the slow step
                above, below = _two_quotients(tile, places, values, np.uint64(i))
                other_above, other_below = _two_quotients(tile, places, values, np.uint64(i + 2))
                total = total + (above * other_below + other_above * below) / (below * other_below)
            for i in range(in_fours, stop):
                below = load(tile, places[i]) + values[i]
                total = total + (below * 0 + values[i] ** 2) / below
            store(sums, at, total)
    return sums


@summing_kernel
def _two_quotients(tile: np.ndarray, places: np.ndarray, values: np.ndarray, i: np.uint64) -> tuple[Any, Any]:
    """The sum of two terms, as one fraction."""
    x, other_x = values[i], values[i + np.uint64(1)]
    below, other_below = load(tile, places[i]) + x, load(tile, places[i + np.uint64(1)]) + other_x
    return other_below * (x * x) + below * (other_x * other_x), below * other_below


@summing_kernel
def hellinger(query: np.ndarray, rows: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """The distance from 0 to 1 between a query and each row, over the histograms in the (start, stop) `runs`."""
    roots, mass = np.sqrt(np.abs(query)), sum([query[start:stop].sum() for start, stop in runs])
    distances = np.empty(len(rows))
    for r in range(len(rows)):
        total = rows.dtype.type(0)
        for run in range(len(runs)):
            for i in range(np.uint64(runs[run, 0]), np.uint64(runs[run, 1])):
                gap = np.sqrt(rows[r, i]) - roots[i]
                total += gap * gap
        distances[r] = np.sqrt(total / (2 * mass))
    return distances


def chord(query: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Half the distance between a query and each row once both have length 1: √((1 - cosine) / 2), from 0 to 1."""
    gaps = _of_unit_length(rows) - _of_unit_length(query[None])
    return np.sqrt(np.einsum("ij,ij->i", gaps, gaps), dtype=np.float64) / 2


def _of_unit_length(rows: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return rows / np.where(lengths > 0, lengths, 1)[:, None]
