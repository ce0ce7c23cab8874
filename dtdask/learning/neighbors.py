"""Nearest-neighbour classifiers on the signed chi-square distance."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from dtdask.kernels.distances import SparseChiSquare, chi_square
from dtdask.learning.classifier import Classifier
from dtdask.learning.estimator import prepared
from dtdask.learning.pretrial import Settings
from dtdask.learning.rows import balanced_sample, take

GALLERY_VALUES = 1 << 26
_TILE_PAIRS = 1 << 22


def gallery_of(x: Any, codes: np.ndarray, size: int, seed: int | None) -> tuple[np.ndarray, np.ndarray]:
    """A bounded sample of the rows, sorted by class, and the row at which each class starts."""
    rows = balanced_sample(codes, size, seed)
    order = np.argsort(codes[rows], kind="stable")
    return take(x, rows)[order], codes[rows][order].searchsorted(np.arange(codes.max() + 1))


def nearness(distances: Callable[..., np.ndarray], x: np.ndarray, starts: np.ndarray, gallery: int) -> np.ndarray:
    """Minus the logarithm of the distance to each class's nearest row, in tiles. Only ratios of distances count."""
    step = max(1, _TILE_PAIRS // gallery)
    tiles = (distances(x[first : first + step]) for first in range(0, len(x), step))
    nearest = np.concatenate([np.minimum.reduceat(tile, starts, axis=1) for tile in tiles], dtype=np.float64)
    return -np.log(nearest + 1e-3 * nearest.mean(axis=1, keepdims=True) + 1e-300)


class ChiSquareNeighbors(Classifier):
    """The nearest neighbour by the signed chi-square distance.

    The distance is Σ (x - y)² / (|x| + |y|), which is equation 6 of the paper. It suits histograms, and also their
    projections, which may be negative. X is (sample, feature) or (sample, patch, bin), and may be a dask array.

    Parameters
    ----------
    max_gallery : int, default=100000
        The most training rows to keep. Past that, or past 2²⁶ values, a class-balanced sample is kept.
    random_state : int or None, default=0
        The seed of every random choice.

    Attributes
    ----------
    classes_ : ndarray of shape (class,)
        The labels, in the order of the columns of `predict_proba`.
    gallery_ : ndarray of shape (row, feature)
        The rows that are kept, sorted by class.

    References
    ----------
    Ren, Jiang and Yuan, "Dynamic texture recognition using enhanced LBP features", 2013.

    Examples
    --------
    >>> model = dt.ChiSquareNeighbors().fit([[0.9, 0.1], [0.2, 0.8]], ["water", "fire"])
    >>> model.predict([[0.7, 0.3], [0.0, 1.0]]).tolist()
    ['water', 'fire']
    """

    def __init__(self, max_gallery: int = 100_000, random_state: int | None = 0) -> None:
        self.max_gallery = max_gallery
        self.random_state = random_state

    def learn(self, x: Any, codes: np.ndarray, settings: Settings) -> Self:
        size = min(self.max_gallery, GALLERY_VALUES // x.shape[1])
        gallery, self.starts_ = gallery_of(x, codes, size, self.random_state)
        self.gallery_ = np.asfortranarray(gallery)
        return self

    def class_scores(self, x: np.ndarray) -> np.ndarray:
        return nearness(self._distances, x, self.starts_, len(self.gallery_))

    def _distances(self, x: np.ndarray) -> np.ndarray:
        return chi_square(x, self.gallery_)


class FrameToFrameNeighbors(ChiSquareNeighbors):
    """The nearest neighbour, when each frame is compared with the same frame of the other clip.

    The distance is the mean over frames of that of `ChiSquareNeighbors`. The paper sets this against the super
    histogram. X is (sample, frame, bin), or (sample, feature) with the frames end to end. A frame of zeros, which lies
    past the end of a short clip, is left out.

    Parameters
    ----------
    n_frames : int, default=1
        The number of frames in a row.
    max_gallery : int, default=100000
        The most training rows to keep. Past that, or past 2²⁶ values, a class-balanced sample is kept.
    random_state : int or None, default=0
        The seed of every random choice.

    Attributes
    ----------
    classes_ : ndarray of shape (class,)
        The labels, in the order of the columns of `predict_proba`.

    References
    ----------
    Ren, Jiang and Yuan, "Dynamic texture recognition using enhanced LBP features", 2013.

    Examples
    --------
    These two clips have the same frames in another order, so their mean histograms would not tell them apart.

    >>> dark, light = [1.0, 0.0], [0.0, 1.0]
    >>> model = dt.FrameToFrameNeighbors(n_frames=2).fit([dark + light, light + dark], ["dawn", "dusk"])
    >>> model.predict([[0.1, 0.9, 0.8, 0.2]]).tolist()
    ['dusk']
    """

    def __init__(self, n_frames: int = 1, max_gallery: int = 100_000, random_state: int | None = 0) -> None:
        super().__init__(max_gallery, random_state)
        self.n_frames = n_frames

    def _distances(self, x: np.ndarray) -> np.ndarray:
        theirs, sparse = prepared(self, self.gallery_, self._prepare)
        ours = self._frame_masses(x)
        distances = sparse(x) if sparse and _are_sparse_shares(x) else chi_square(x, self.gallery_).astype(float)
        # Rows that have the same frames are corrected together, and there are few kinds of them.
        kinds, kind_of_row = np.unique(ours > 0, axis=0, return_inverse=True)
        for kind, has_frame in enumerate(kinds):
            rows = slice(None) if len(kinds) == 1 else kind_of_row == kind
            # A frame that only one side has adds just its own mass to the distance of the whole rows.
            lacking = np.flatnonzero((theirs[:, has_frame] == 0).any(axis=1))
            matched = distances[rows]
            matched -= theirs @ ~has_frame
            matched[:, lacking] -= ours[rows] @ (theirs[lacking] == 0).T
            matched /= np.maximum((theirs > 0) @ has_frame.astype(float), 1)
            distances[rows] = matched
        return distances.clip(min=0, out=distances)

    def _prepare(self) -> tuple[np.ndarray, SparseChiSquare | None]:
        sparse = SparseChiSquare(self.gallery_) if _are_sparse_shares(self.gallery_) else None
        return self._frame_masses(self.gallery_), sparse

    def _frame_masses(self, rows: np.ndarray) -> np.ndarray:
        return np.stack([np.abs(frame).sum(axis=1) for frame in np.hsplit(rows, self.n_frames)], axis=1, dtype=float)


def _are_sparse_shares(rows: np.ndarray) -> bool:
    """Whether most bins are empty, as they are for small blocks, and the rest are fit for single precision."""
    filled = np.count_nonzero(rows != 0)
    are_shares = rows.dtype == np.float32 and rows.max() <= 1 and np.count_nonzero(rows > 1e-6) == filled
    return bool(are_shares and filled < rows.size / 2)
