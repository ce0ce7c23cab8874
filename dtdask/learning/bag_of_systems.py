"""The bag of dynamical systems: Ravichandran, Chaudhry and Vidal (2013)."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from dtdask.core import tasks
from dtdask.kernels.martin import MartinGallery, Observables, martin_distances
from dtdask.learning.classifier import Classifier
from dtdask.learning.dynamics import observables_of
from dtdask.learning.estimator import clone
from dtdask.learning.pretrial import Settings
from dtdask.learning.rows import balanced_sample, is_lazy, take
from dtdask.learning.svm import RbfSvm

_CLUSTERED_SYSTEMS, _CLUSTERED_VALUES = 1500, 1 << 25
_NEAREST_WORDS, _ROUNDS, _TILE_SYSTEMS = 4, 30, 8192


class BagOfSystems(Classifier):
    """A codebook of LDS fits by k-medoids under the Martin distance, then an SVM on each row's histogram of words.

    A row is `votes` places, as for `MartinNeighbors`. A system gives its i-th nearest word the weight 1 / 2ⁱ⁻¹,
    for i up to 4. The SVM has an RBF kernel on the square roots of the histograms.
    """

    pretrial_rows = 600

    def __init__(self, order: int = 3, votes: int = 1, words: int = 96, random_state: int | None = 0) -> None:
        self.order = order
        self.votes = votes
        self.words = words
        self.random_state = random_state

    def candidates(self) -> list[Settings]:
        return self._svm().candidates()

    def learn(self, x: Any, codes: np.ndarray, settings: Settings) -> Self:
        self._learn_codebook(x, codes)
        roots = (
            tasks.map_chunks(self._root_histograms, x, len(self.a_), np.float64)
            if is_lazy(x)
            else self._root_histograms(x)
        )
        self.svm_ = self._svm().learn(roots, codes, settings)
        return self

    def try_candidates(
        self, x: np.ndarray, codes: np.ndarray, unseen: np.ndarray
    ) -> Iterator[tuple[Settings, np.ndarray]]:
        trial = clone(self)._learn_codebook(x, codes)
        return self._svm().try_candidates(trial._root_histograms(x), codes, trial._root_histograms(unseen))

    def class_scores(self, x: np.ndarray) -> np.ndarray:
        return self.svm_.class_scores(self._root_histograms(x))

    def histograms(self, x: np.ndarray) -> np.ndarray:
        """The share of each word in each row."""
        codebook = MartinGallery(Observables(self.a_, self.c_, self.rank_), np.float32)
        counts, step = np.zeros((len(x), len(self.a_))), max(1, _TILE_SYSTEMS // self.votes)
        for first in range(0, len(x), step):
            systems, rows = self._systems(x[first : first + step])
            distances = codebook.distances(observables_of(systems, self.order))
            nearest = np.argsort(distances, axis=1, kind="stable")[:, :_NEAREST_WORDS]
            np.add.at(counts, (first + rows[:, None], nearest), 0.5 ** np.arange(nearest.shape[1]))
        return counts / counts.sum(axis=1, keepdims=True)

    def _root_histograms(self, x: np.ndarray) -> np.ndarray:
        return np.sqrt(self.histograms(x))

    def _svm(self) -> RbfSvm:
        return RbfSvm(random_state=self.random_state)

    def _systems(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The systems that the rows have, still ones too, and the row of each."""
        bags = x.reshape(len(x), self.votes, -1)
        is_there = (bags[:, :, 0] != 0) | (np.arange(self.votes) == 0)
        return bags[is_there][:, 1:], np.nonzero(is_there)[0]

    def _learn_codebook(self, x: Any, codes: np.ndarray) -> Self:
        rows = balanced_sample(codes, min(_CLUSTERED_SYSTEMS, _CLUSTERED_VALUES // x.shape[1]), self.random_state)
        systems, owners = self._systems(take(x, rows))
        drawn = balanced_sample(codes[rows][owners], max(_CLUSTERED_SYSTEMS, 2 * self.words), self.random_state)
        sample = observables_of(systems[drawn], self.order)
        medoids = k_medoids(martin_distances(sample, sample, np.float32), self.words, self.random_state)
        self.a_, self.c_, self.rank_ = (part[medoids] for part in sample)
        return self


def k_medoids(distances: np.ndarray, count: int, seed: int | None) -> np.ndarray:
    """Up to `count` points, each of which has the least total distance to the points that are nearest to it."""
    random = np.random.default_rng(seed)
    medoids = [int(random.integers(len(distances)))]
    gaps = distances[medoids[0]].copy()
    while len(medoids) < count:  # as in k-means++
        gaps[medoids] = 0
        if not gaps.any():
            break
        medoids.append(int(random.choice(len(gaps), p=gaps / gaps.sum())))
        gaps = np.minimum(gaps, distances[medoids[-1]])
    for _ in range(_ROUNDS):
        nearest = distances[medoids].argmin(axis=0)
        nearest[medoids] = np.arange(len(medoids))
        clusters = (np.flatnonzero(nearest == number) for number in range(len(medoids)))
        better = [int(members[distances[np.ix_(members, members)].sum(axis=1).argmin()]) for members in clusters]
        if better == medoids:
            break
        medoids = better
    return np.array(medoids)
