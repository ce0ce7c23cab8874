"""Telling footage that is unlike all that a model was trained on."""

import copy
from typing import Self

import numpy as np

from dtdask.learning.estimator import Estimator
from dtdask.learning.rows import balanced_sample
from dtdask.learning.scatter import class_means
from dtdask.learning.svm import squared_distances

_GALLERY_VALUES, _GALLERY_OF_BLOCKS, _FEWEST_CLIPS = 1 << 22, 256, 6
_FEWEST_BLOCKS = 16  # the mean of fewer is too noisy to judge
_FIRST_TRIED = 32


class Novelty(Estimator):
    """Measures the Euclidean distance to the nearest training clip, each of which is the mean of its points.

    A sample is foreign if it lies well beyond what held-out clips do. A lone block is too noisy for that test, so
    blocks are foreign if their mean is, and if each is also further out than three in four.
    """

    def __init__(self, of_blocks: bool = False) -> None:
        self.of_blocks = of_blocks

    def learn(self, points: np.ndarray, clips: np.ndarray, codes: np.ndarray, groups: np.ndarray) -> Self | None:
        """Each argument has a row for each sample. Gives None if there are too few clips to tell."""
        firsts, means = _means_of_clips(points, clips)
        size = min(_GALLERY_VALUES // points.shape[1], _GALLERY_OF_BLOCKS if self.of_blocks else len(means))
        if min(size, len(means)) < _FEWEST_CLIPS:
            return None
        kept = np.random.default_rng(0).permutation(balanced_sample(codes[firsts], size, 0))
        self.gallery_ = means[kept]
        apart = groups if len(np.unique(groups[firsts[kept]])) > 1 else clips

        def held_out(tested: np.ndarray, owners: np.ndarray) -> np.ndarray:
            distances = squared_distances(tested, self.gallery_)
            distances[owners[:, None] == apart[firsts[kept]]] = np.inf
            return np.sqrt(distances.min(axis=1))

        of_samples = held_out(points, apart)
        if self.of_blocks:
            self.mean_limit_ = 1.2 * float(np.quantile(held_out(means, apart[firsts]), 0.95))
            self.limit_ = float(np.quantile(of_samples, 0.75))
        else:
            self.limit_ = 1.4 * float(np.quantile(of_samples, 0.99))
        return self

    def extended(self, points: np.ndarray, clips: np.ndarray) -> Self:
        """A copy that knows these clips too."""
        wider = copy.copy(self)
        wider.gallery_ = np.vstack([self.gallery_, _means_of_clips(points, clips)[1]])
        return wider

    def is_foreign(self, points: np.ndarray) -> np.ndarray:
        """For each sample. Blocks must all be of one window."""
        if self.of_blocks:
            mean = points.mean(axis=0, keepdims=True)
            if len(points) < _FEWEST_BLOCKS or not self._is_beyond(mean, self.mean_limit_)[0]:
                return np.zeros(len(points), bool)
        return self._is_beyond(points, self.limit_)

    def _is_beyond(self, points: np.ndarray, limit: float) -> np.ndarray:
        """Most points are within the limit of one of the first few clips, and are spared the rest."""
        is_beyond = np.ones(len(points), bool)
        for clips in np.split(self.gallery_, [_FIRST_TRIED, 8 * _FIRST_TRIED]):
            if len(clips) and is_beyond.any():
                is_beyond[is_beyond] = squared_distances(points[is_beyond], clips).min(axis=1) > limit**2
        return is_beyond


def _means_of_clips(points: np.ndarray, clips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each clip, and the mean of its points."""
    _, firsts, numbers = np.unique(clips, return_index=True, return_inverse=True)
    return firsts, class_means(points, numbers, len(firsts))[1].astype(np.float32)
