"""Class means and scatter matrices, computed chunk by chunk and merged in a tree."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from dtdask.core import tasks
from dtdask.learning.rows import is_lazy

_TILE_VALUES = 1 << 23


class Scatter(NamedTuple):
    """Statistics of rows shaped (row, patch, bin). `within` has one matrix for each patch, or their sum."""

    counts: np.ndarray  # (class,): the total weight of each
    means: np.ndarray  # (class, patch, bin)
    within: np.ndarray  # (patch or 1, bin, bin)

    @property
    def mean(self) -> np.ndarray:
        return np.tensordot(self.counts / self.counts.sum(), self.means, 1)

    @property
    def total(self) -> np.ndarray:
        return self.within + outer_sums(self.means - self.mean, self.counts, len(self.within) == 1)


def outer_sums(rows: np.ndarray, weights: np.ndarray | None, pooled: bool) -> np.ndarray:
    """Σ w r rᵀ over (row, patch, bin), for each patch or for all together."""
    rows = rows if weights is None else rows * np.sqrt(weights)[:, None, None]
    if pooled:
        flat = rows.reshape(-1, rows.shape[2])
        return (flat.T @ flat)[None]
    return np.stack([patch.T @ patch for patch in rows.swapaxes(0, 1)])


def class_means(rows: np.ndarray, codes: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    counts = np.bincount(codes, minlength=classes).astype(np.float64)
    averaging = scipy.sparse.csr_array((1 / counts[codes], (codes, np.arange(len(codes)))), shape=(classes, len(codes)))
    return counts, (averaging @ rows.reshape(len(rows), -1)).reshape(classes, *rows.shape[1:])


def scatter_of(
    x: Any, codes: np.ndarray, patches: int = 1, pooled: bool = True, class_weights: np.ndarray | None = None
) -> Scatter:
    """The scatter of (row, feature). For a dask array each chunk is one task, and only the result is fetched."""
    settings = (codes.max() + 1 if class_weights is None else len(class_weights), patches, pooled, class_weights)
    if not is_lazy(x):
        return _scatter_of_chunk(x, codes, *settings)
    edges = np.cumsum((0, *x.chunks[0]))
    chunks = zip(x.to_delayed().ravel(), edges, edges[1:], strict=False)
    leaves = [tasks.call(_scatter_of_chunk, chunk, codes[a:b], *settings) for chunk, a, b in chunks if b > a]
    return tasks.result(tasks.tree(merge_scatters, leaves, fan_in=2))


def _scatter_of_chunk(
    x: np.ndarray, codes: np.ndarray, classes: int, patches: int, pooled: bool, class_weights: np.ndarray | None
) -> Scatter:
    if x.size > _TILE_VALUES and len(x) > 1:  # halves, so that the float64 copy stays small
        halves = (slice(None, len(x) // 2), slice(len(x) // 2, None))
        return merge_scatters(
            *(_scatter_of_chunk(x[h], codes[h], classes, patches, pooled, class_weights) for h in halves)
        )
    rows = x.astype(np.float64).reshape(len(x), patches, -1)
    counts, means = class_means(rows, codes, classes)
    rows -= means[codes]
    if class_weights is None:
        return Scatter(counts, means, outer_sums(rows, None, pooled))
    return Scatter(counts * class_weights, means, outer_sums(rows, class_weights[codes], pooled))


def merge_scatters(first: Scatter, *others: Scatter) -> Scatter:
    """Chan, Golub and LeVeque's update, which never subtracts two large sums."""
    for other in others:
        counts = first.counts + other.counts
        share = other.counts / np.where(counts > 0, counts, 1)
        gaps = other.means - first.means
        within = first.within + other.within + outer_sums(gaps, first.counts * share, len(first.within) == 1)
        first = Scatter(counts, first.means + gaps * share[:, None, None], within)
    return first


def principal_axes(centred: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """The eigenpairs of XᵀX, largest first, from the smaller matrix XXᵀ. The vectors are columns."""
    values, vectors = leading(centred @ centred.T, tolerance)
    return values, centred.T @ (vectors / np.sqrt(values))


def leading(matrix: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """The eigenpairs of a symmetric matrix above `tolerance` times the largest, in descending order."""
    values, vectors = np.linalg.eigh(matrix)
    kept = np.flatnonzero(values > tolerance * max(values[-1], 0))[::-1]
    return values[kept], vectors[:, kept]
