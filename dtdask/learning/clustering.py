"""Clusters of unlabelled rows: learnt from a bounded sample, and then given to every row by tasks.

Most of the spread of texture features lies within each texture: contrast, lighting, and what happens to be in view.
With labels, whitening by the scatter within classes removes that. Without them, a row's nearest neighbours stand in
for its class. Ward's method then merges the whitened rows by their direction from the mean.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.utils.extmath import randomized_svd

from dtdask.core import tasks
from dtdask.core.errors import InputError
from dtdask.core.provenance import count
from dtdask.kernels.pixels import lottery
from dtdask.learning.feature_parts import Layout, Parts, rooted
from dtdask.learning.rows import is_lazy, take
from dtdask.learning.scatter import class_means
from dtdask.learning.svm import squared_distances

MOST_CLUSTERS, MOST_CHOSEN = 1000, 50
"""The most clusters that may be asked for, and the most that are tried when their number is not given."""

SAMPLE_ROWS, _SAMPLE_VALUES = 4000, 1 << 25  # the bounds of the sample from which clusters are learnt
_AXES = 96  # the principal axes that are kept
_NEIGHBOURS, _ROWS_FOR_A_NEIGHBOUR = 10, 15  # in a small sample, fewer neighbours stand in for a row's class
_AS_GOOD = 0.01  # silhouettes that differ by less count as equal, and the fewest clusters win
_TILE_VALUES = 1 << 21

Prepare = Callable[[np.ndarray], Any]


class Clustering(NamedTuple):
    """Clusters are numbered from 0, largest first, and none is empty."""

    codes: np.ndarray  # for each row, its cluster
    distances: np.ndarray  # for each row, from the centre of its cluster: from 0 to 2
    silhouette: float  # of the sample, from -1 to 1
    silhouettes: dict[int, float]  # for each number of clusters that was tried
    learnt_from: int  # the rows in the sample


class Embedding(NamedTuple):
    """A map from features to points on the unit sphere."""

    is_histogram: np.ndarray
    mean: np.ndarray
    axes: np.ndarray  # (feature, axis): scaling, projection and whitening, to a mean square length of 1

    def points(self, rows: np.ndarray) -> np.ndarray:
        white = (rooted(self.is_histogram, rows.astype(np.float64)) - self.mean) @ self.axes
        # Rows near the mean have no direction of their own. One more axis keeps them together, at the pole.
        lifted = np.column_stack([white, np.ones(len(white))])
        return lifted / np.linalg.norm(lifted, axis=1, keepdims=True)


def find_clusters(
    features: Any,
    fingerprints: np.ndarray,
    clusters: int | None = None,
    *,
    parts: Parts = None,
    prepare: Prepare = np.asarray,
    seed: int = 0,
) -> Clustering:
    """Cluster (row, feature), in memory or in a dask array. `parts` describes the rows that `prepare` gives.

    `fingerprints` are digests of the rows' content. They decide the sample, so the order of the rows does not.
    """
    size = min(SAMPLE_ROWS, max(_SAMPLE_VALUES // features.shape[1], clusters or 2))
    sample = _distinct(_finite(prepare(take(features, _drawn(fingerprints, size, seed)))))
    if len(sample) < (clusters or 2):
        raise InputError(f"{clusters or 'two'} clusters cannot be made of {count(len(sample), 'distinct sample')}")
    with tasks.one_blas_thread():
        embedding = _learn_embedding(sample, parts, seed)
        points = embedding.points(sample)
        tried = [clusters] if clusters else range(2, max(2, min(MOST_CHOSEN, len(sample) // 3)) + 1)
        partitions, scores = _ward(points, tried)
        chosen = int(np.argmax(scores >= scores.max() - _AS_GOOD))
        assign = partial(_nearest, prepare, embedding, class_means(points, partitions[chosen], tried[chosen])[1])
        nearest = np.asarray(tasks.map_chunks(assign, features, 2, float) if is_lazy(features) else assign(features))
    _, codes, sizes = np.unique(nearest[:, 0], return_inverse=True, return_counts=True)
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    silhouettes = dict(zip(tried, scores.round(4).tolist(), strict=True))
    # The last digits of a matrix product depend on how its rows were cut into chunks.
    return Clustering(ranks[codes], nearest[:, 1].round(4), silhouettes[tried[chosen]], silhouettes, len(sample))


def _drawn(fingerprints: np.ndarray, size: int, seed: int) -> np.ndarray:
    """The ascending numbers of at most so many rows. Repeats, such as black blocks, only fill what room is left."""
    is_repeat = np.ones(len(fingerprints), bool)
    is_repeat[np.unique(fingerprints, return_index=True)[1]] = False
    draws = lottery(fingerprints.astype(np.int64) ^ seed)
    return np.sort(np.argsort(draws + is_repeat, kind="stable")[:size])


def _finite(rows: np.ndarray) -> np.ndarray:
    if not np.isfinite(rows).all():
        raise InputError("some of its features are not finite numbers, so they cannot be clustered")
    return rows


def _distinct(rows: np.ndarray) -> np.ndarray:
    """Each row once, in an order that their values decide. A copy would be its original's nearest neighbour."""
    rows = np.ascontiguousarray(rows + 0)  # adding turns -0 into 0
    return rows[np.unique(rows.view(f"V{rows[0].nbytes}"), return_index=True)[1]]


def _learn_embedding(sample: np.ndarray, parts: Parts, seed: int) -> Embedding:
    layout = Layout.of(parts, sample.shape[1])
    is_histogram = layout.kinds == "histogram"
    rows = rooted(is_histogram, sample.astype(np.float64))
    mean = rows.mean(axis=0)
    # Each part gets the same spread, times its weight, whatever its units.
    varies = np.ptp(rows, axis=0) > 0
    spreads = np.sqrt(np.bincount(layout.part, rows.var(axis=0) * varies))[layout.part]
    scale = np.divide(layout.weights, spreads, out=np.zeros(len(mean)), where=varies)
    rows -= mean
    rows *= scale
    axes = randomized_svd(rows, min(_AXES, *rows.shape), n_iter=3, transpose=False, random_state=seed)[2].T
    points = rows @ axes
    whitening = _whitening(points)
    radius = np.sqrt(np.square(points @ whitening).sum(axis=1).mean())
    return Embedding(is_histogram, mean, scale[:, None] * axes @ whitening / radius)


def _whitening(points: np.ndarray) -> np.ndarray:
    """The matrix that shrinks the directions in which near neighbours differ."""
    neighbours = int(np.clip(len(points) // _ROWS_FOR_A_NEIGHBOUR, 1, _NEIGHBOURS))
    distances = squared_distances(points, points)
    np.fill_diagonal(distances, np.inf)
    nearest = np.argpartition(distances, neighbours, axis=1)[:, :neighbours]
    gaps = (points[:, None] - points[nearest]).reshape(-1, points.shape[1])
    scatter = gaps.T @ gaps
    # Shrinking it halfway to a sphere stops directions with hardly any spread from taking over.
    shrunk = scatter + scatter.diagonal().mean() * np.eye(len(scatter))
    return linalg.inv(linalg.cholesky(shrunk))


def _ward(points: np.ndarray, counts: Sequence[int]) -> tuple[list[np.ndarray], np.ndarray]:
    """Ward's partition into each of these ascending numbers of clusters, and the silhouette of each."""
    distances = squared_distances(points, points)
    np.fill_diagonal(np.sqrt(distances, out=distances), 0)
    merges = hierarchy.linkage(squareform(distances, checks=False), "ward")
    merges[:, 2] = np.arange(len(merges))  # with no ties among the heights, each cut has exactly its number
    partitions = [hierarchy.fcluster(merges, number, "maxclust") - 1 for number in counts]
    return partitions, silhouettes_of(distances, partitions)


def silhouettes_of(distances: np.ndarray, partitions: Sequence[np.ndarray]) -> np.ndarray:
    """Rousseeuw's mean silhouette of nested partitions, the finest last. The distances are summed only once."""
    finest, rows = partitions[-1], np.arange(len(distances))
    firsts = np.unique(finest, return_index=True)[1]
    finest_sums = distances @ np.eye(len(firsts))[finest]
    scores = []
    for codes in partitions:
        sizes = np.bincount(codes)
        means = finest_sums @ np.eye(len(sizes))[codes[firsts]] / sizes
        own = means[rows, codes] * sizes[codes] / np.maximum(sizes[codes] - 1, 1)
        means[rows, codes] = np.inf
        other = means.min(axis=1)
        scores.append(np.mean((sizes[codes] > 1) * (other - own) / np.maximum(np.maximum(own, other), 1e-12)))
    return np.array(scores)


def _nearest(prepare: Prepare, embedding: Embedding, centres: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(row, 2): the number of the nearest centre, and the distance from it."""
    found, step = np.empty((len(rows), 2)), max(1, _TILE_VALUES // rows.shape[1])
    for first in range(0, len(rows), step):
        distances = squared_distances(embedding.points(_finite(prepare(rows[first : first + step]))), centres)
        found[first : first + step] = np.column_stack([distances.argmin(axis=1), np.sqrt(distances.min(axis=1))])
    return found
