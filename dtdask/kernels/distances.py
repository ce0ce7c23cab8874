"""Distances between feature vectors."""

import numpy as np

from dtdask.kernels.jit import summing_kernel

_CACHED_VALUES = 1 << 15  # gallery rows are compared in tiles of this many values, which stay in cache


def chi_square(queries: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """The signed chi-square distance Σ (x - y)² / (|x| + |y|), shaped (query, gallery).

    Equation 6 of Ren, Jiang and Yuan (2013). A bin that is zero on both sides adds nothing.
    """
    if queries.shape[1] != gallery.shape[1]:
        raise ValueError(f"cannot compare rows of shapes {queries.shape} and {gallery.shape}")
    dtype = np.result_type(queries, gallery, np.float32)
    distances = np.empty((len(queries), len(gallery)), dtype)
    rows = np.ascontiguousarray(queries, dtype), np.ascontiguousarray(gallery, dtype)
    _chi_square(*rows, np.sqrt(np.finfo(dtype).tiny), distances)
    return distances


@summing_kernel
def _chi_square(queries: np.ndarray, gallery: np.ndarray, tiny: float, distances: np.ndarray) -> None:
    width = queries.shape[1]
    tile = max(1, _CACHED_VALUES // max(1, width))
    half = np.uint64(width // 2)
    for first in range(0, len(gallery), tile):
        for q in range(len(queries)):
            for g in range(first, min(first + tile, len(gallery))):
                total = distances.dtype.type(0)
                for i in range(half):  # two terms share each division, which is the slow step
                    a, b = _fraction(queries[q, i], gallery[g, i], tiny)
                    c, d = _fraction(queries[q, i + half], gallery[g, i + half], tiny)
                    total += (a * d + c * b) / (b * d)
                if width % 2:
                    a, b = _fraction(queries[q, -1], gallery[g, -1], tiny)
                    total += a / b
                distances[q, g] = total


@summing_kernel
def _fraction(x: float, y: float, tiny: float) -> tuple[float, float]:
    return (x - y) * (x - y), max(abs(x) + abs(y), tiny)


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
