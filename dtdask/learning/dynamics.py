"""Classifiers of block LDS fits. A row is a bag of blocks, which vote."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from dtdask.kernels.martin import MartinGallery, Observables, observables
from dtdask.kernels.responses import impulse_responses, trajectory_votes
from dtdask.learning.classifier import Classifier
from dtdask.learning.estimator import clone, prepared
from dtdask.learning.neighbors import gallery_of, nearness
from dtdask.learning.pretrial import Settings
from dtdask.learning.rows import balanced_sample, places_within, take
from dtdask.learning.svm import RbfSvm

_STEPS = 20  # the points of a trajectory
_THRESHOLD = 16  # the paper's z̄: a stored trajectory votes only if more points than this lie near it
_FEWEST_PER_CLASS = 30
_EPSILONS = (1.0, 0.15, 0.25, 0.35, 0.5, 0.7, 1.4, 2.0, 2.8, 4.0)


def observables_of(blocks: np.ndarray, order: int) -> Observables:
    """Prepare blocks for `martin_distances`. Each is its A above its C, as one flattened matrix of `order` columns."""
    stacked = blocks.reshape(len(blocks), -1, order)
    return observables(stacked[:, :order], stacked[:, order:])


class BagClassifier(Classifier):
    """A row is `votes` places of equal width. Each starts with 1 for a moving block, -1 for a still one, or 0.

    Still blocks count only where there are no moving ones. A row's scores are the mean of its blocks'.
    """

    votes: int
    max_gallery: int

    @abstractmethod
    def learn_blocks(self, blocks: np.ndarray, codes: np.ndarray, settings: Settings) -> Self: ...

    @abstractmethod
    def block_scores(self, blocks: np.ndarray) -> np.ndarray: ...

    def try_candidates_blocks(
        self, blocks: np.ndarray, codes: np.ndarray, unseen: np.ndarray
    ) -> Iterator[tuple[Settings, np.ndarray]]:
        for settings in self.candidates():
            yield settings, clone(self).learn_blocks(blocks, codes, settings).block_scores(unseen)

    def learn(self, x: Any, codes: np.ndarray, settings: Settings) -> Self:
        return self.learn_blocks(*self._gallery(x, codes), settings)

    def class_scores(self, x: np.ndarray) -> np.ndarray:
        blocks, rows = self._voters(x, np.arange(len(x)))
        return self._tally(self.block_scores(blocks), rows)

    def try_candidates(
        self, x: np.ndarray, codes: np.ndarray, unseen: np.ndarray
    ) -> Iterator[tuple[Settings, np.ndarray]]:
        blocks, rows = self._voters(unseen, np.arange(len(unseen)))
        for settings, scores in self.try_candidates_blocks(*self._gallery(x, codes), blocks):
            yield settings, self._tally(scores, rows)

    def _pretrial_size(self, x: Any) -> int:
        voters, _ = self._voters(take(x, np.arange(min(len(x), 16))), np.arange(min(len(x), 16)))
        return self.pretrial_rows * min(len(x), 16) // len(voters)

    def _tally(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        counts = np.bincount(rows)
        return np.add.reduceat(scores, counts.cumsum() - counts) / counts[:, None]

    def _voters(self, x: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The blocks that count for each owner, be it a row or a class, and the row of each."""
        if x.shape[1] % self.votes or x.shape[1] < 2 * self.votes:
            raise ValueError(f"a row of {x.shape[1]} features cannot hold {self.votes} blocks; check `votes`")
        bags = x.reshape(len(x), self.votes, -1)
        if not np.isin(bags[:, :, 0], (1, -1, 0)).all():
            raise ValueError("each block of a row must start with 1, -1 or 0; check `votes`")
        moving = bags[:, :, 0] > 0
        has_moving = np.bincount(owners, moving.any(axis=1))[owners] > 0
        counted = np.where(has_moving[:, None], moving, (bags[:, :, 0] < 0) | (np.arange(self.votes) == 0))
        return bags[counted][:, 1:], np.nonzero(counted)[0]

    def _gallery(self, x: Any, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size = max(self.max_gallery, _FEWEST_PER_CLASS * (codes.max() + 1))
        rows = balanced_sample(codes, 2 * size, self.random_state)
        blocks, owners = self._voters(take(x, rows), codes[rows])
        kept = balanced_sample(codes[rows][owners], size, self.random_state)
        return blocks[kept], codes[rows][owners][kept]


class MartinNeighbors(BagClassifier):
    """The nearest neighbour by the Martin distance between linear dynamical systems; see `martin_distance`.

    X is (sample, feature), as `dt.features(corpus, "martin")` gives it. A row holds `votes` blocks, whose scores are
    averaged. Each block is a flag (1 if it moves, -1 if it is still, and 0 if it is absent), and then its A above its
    C, as one flattened matrix of `order` columns.

    Parameters
    ----------
    order : int, default=10
        The number of states of each system. It must be that of the features.
    votes : int, default=1
        The number of blocks in a row. The features of a whole clip have 16, and those made with `block` have 1.
    max_gallery : int, default=600
        The most training blocks to keep, as a class-balanced sample. It grows to allow 30 for each class.
    random_state : int or None, default=0
        The seed of every random choice.

    Attributes
    ----------
    classes_ : ndarray of shape (class,)
        The labels, in the order of the columns of `predict_proba`.

    References
    ----------
    Fujita and Nayar, "Recognition of dynamic textures using impulse responses of state variables", 2003.

    Examples
    --------
    >>> corpus = dt.open_corpus("clips/[fs]*/*")
    >>> x = dt.features(corpus, "martin", order=5)["features"].values
    >>> model = dt.MartinNeighbors(order=5, votes=16).fit(x[::2], corpus.labels[::2])
    >>> model.predict(x[[1, 11]]).tolist()
    ['flicker', 'stream']
    """

    pretrial_rows = 600

    def __init__(self, order: int = 10, votes: int = 1, max_gallery: int = 600, random_state: int | None = 0) -> None:
        self.order = order
        self.votes = votes
        self.max_gallery = max_gallery
        self.random_state = random_state

    def learn_blocks(self, blocks: np.ndarray, codes: np.ndarray, settings: Settings) -> Self:
        gallery, self.starts_ = gallery_of(blocks, codes, len(blocks), self.random_state)
        self.a_, self.c_, self.rank_ = self._observables(gallery)
        return self

    def block_scores(self, blocks: np.ndarray) -> np.ndarray:
        gallery = prepared(self, self.a_, lambda: MartinGallery(Observables(self.a_, self.c_, self.rank_), np.float32))
        return nearness(lambda x: gallery.distances(self._observables(x)), blocks, self.starts_, len(self.a_))

    def _observables(self, blocks: np.ndarray) -> Observables:
        if (width := blocks.shape[1]) % self.order or width <= self.order**2:
            raise ValueError(f"a block has {width} values, which is no A above a C of order {self.order}")
        return observables_of(blocks, self.order)


class InvariantClassifier(BagClassifier):
    """An `RbfSvm` on what impulse responses have in common, whatever the basis of their states.

    X is (sample, feature), as `dt.features(corpus, "impulse-invariant")` gives it. A row holds `votes` blocks, whose
    scores are averaged. Each block is a flag (1 if it moves, -1 if it is still, and 0 if it is absent), and then the
    traces and norms of A¹ to A²⁰ and the singular values of its fit, on logarithmic scales.

    Parameters
    ----------
    votes : int, default=1
        The number of blocks in a row. The features of a whole clip have 16, and those made with `block` have 1.
    max_gallery : int, default=3000
        The most training blocks to use, as a class-balanced sample. It grows to allow 30 for each class.
    random_state : int or None, default=0
        The seed of every random choice.

    Attributes
    ----------
    classes_ : ndarray of shape (class,)
        The labels, in the order of the columns of `predict_proba`.
    settings_ : dict
        The `C` and `gamma` that cross-validation within the training rows chose.

    Examples
    --------
    >>> corpus = dt.open_corpus("clips/[fs]*/*")
    >>> x = dt.features(corpus, "impulse-invariant")["features"].values
    >>> model = dt.InvariantClassifier(votes=16).fit(x[::2], corpus.labels[::2])
    >>> model.predict(x[[1, 11]]).tolist()
    ['flicker', 'stream']
    """

    def __init__(self, votes: int = 1, max_gallery: int = 3000, random_state: int | None = 0) -> None:
        self.votes = votes
        self.max_gallery = max_gallery
        self.random_state = random_state

    def _svm(self) -> RbfSvm:
        return RbfSvm(standardize=True, random_state=self.random_state)

    def candidates(self) -> list[Settings]:
        return self._svm().candidates()

    def try_candidates_blocks(
        self, blocks: np.ndarray, codes: np.ndarray, unseen: np.ndarray
    ) -> Iterator[tuple[Settings, np.ndarray]]:
        return self._svm().try_candidates(blocks, codes, unseen)

    def learn_blocks(self, blocks: np.ndarray, codes: np.ndarray, settings: Settings) -> Self:
        self.svm_ = self._svm().learn(blocks, codes, settings)
        return self

    def block_scores(self, blocks: np.ndarray) -> np.ndarray:
        return self.svm_.class_scores(blocks)


class ImpulseVote(BagClassifier):
    """The vote of impulse responses, as in the paper.

    Each class has a PCA space for its impulse responses. A new response scores J = Σ max(z - 16, 0) for a class, where
    the sum is over the class's stored responses, and z of the new one's 20 points lie within `epsilon` of the stored
    one. If no class scores, the answer is `unknown`, and its probabilities are NaN.

    X is (sample, feature), as `dt.features(corpus, "impulse")` gives it. A row holds `votes` blocks, whose scores are
    averaged. Each block is a flag (1 if it moves, -1 if it is still, and 0 if it is absent), and then its flattened A.

    Parameters
    ----------
    order : int, default=10
        The number of states of each system. It must be that of the features.
    epsilon : float, optional
        How close two points must be. By default, cross-validation within the training rows chooses it.
    dimensions : int, optional
        The number of axes of each PCA space, which is chosen in the same way by default.
    votes : int, default=1
        The number of blocks in a row. The features of a whole clip have 16, and those made with `block` have 1.
    max_gallery : int, default=600
        The most training blocks to keep, as a class-balanced sample. It grows to allow 30 for each class.
    random_state : int or None, default=0
        The seed of every random choice.

    Attributes
    ----------
    classes_ : ndarray of shape (class,)
        The labels, in the order of the columns of `predict_proba`.
    settings_ : dict
        The `dimensions` and `epsilon` that are used.

    References
    ----------
    Fujita and Nayar, "Recognition of dynamic textures using impulse responses of state variables", 2003.

    Examples
    --------
    Each of these rows is one moving block with one state. The response of the last is like none that is stored.

    >>> vote = dt.ImpulseVote(order=1, epsilon=0.1).fit([[1, 0.95], [1, -0.95]], ["drift", "flicker"])
    >>> vote.predict([[1, 0.94], [1, -0.96], [1, 2.0]]).tolist()
    ['drift', 'flicker', 'unknown']
    """

    pretrial_rows = 600

    def __init__(
        self,
        order: int = 10,
        epsilon: float | None = None,
        dimensions: int | None = None,
        votes: int = 1,
        max_gallery: int = 600,
        random_state: int | None = 0,
    ) -> None:
        self.order = order
        self.epsilon = epsilon
        self.dimensions = dimensions
        self.votes = votes
        self.max_gallery = max_gallery
        self.random_state = random_state

    def _grid(self) -> tuple[list[int], tuple[float, ...]]:
        dimensions = (self.order, 2, 3, 5, 7) if self.dimensions is None else (self.dimensions,)
        epsilons = _EPSILONS if self.epsilon is None else (self.epsilon,)
        return list(dict.fromkeys(min(d, self.order) for d in dimensions)), epsilons

    def candidates(self) -> list[Settings]:
        dimensions, epsilons = self._grid()
        return [{"dimensions": d, "epsilon": epsilon} for d in dimensions for epsilon in epsilons]

    def learn_blocks(self, blocks: np.ndarray, codes: np.ndarray, settings: Settings) -> Self:
        # J is a sum over a class's blocks, so each class gets as many as the smallest has.
        rows = np.flatnonzero(places_within(codes, self.random_state) < np.bincount(codes).min())
        gallery, classes = blocks[rows[np.argsort(codes[rows], kind="stable")]], codes.max() + 1
        responses = self._responses(gallery).reshape(classes, -1, _STEPS, self.order)
        points = responses.reshape(classes, -1, self.order)
        centred = points - points.mean(axis=1, keepdims=True)
        self.spaces_ = np.linalg.eigh(centred.mT @ centred)[1][:, :, ::-1][:, :, : settings["dimensions"]].copy()
        self.trajectories_ = (responses @ self.spaces_[:, None]).transpose(0, 2, 3, 1).astype(np.float32, order="C")
        self.epsilon_ = settings["epsilon"]
        return self

    def block_scores(self, blocks: np.ndarray) -> np.ndarray:
        return self._shares(self._responses(blocks), (self.epsilon_,))[0]

    def try_candidates_blocks(
        self, blocks: np.ndarray, codes: np.ndarray, unseen: np.ndarray
    ) -> Iterator[tuple[Settings, np.ndarray]]:
        (dimensions, epsilons), responses = self._grid(), self._responses(unseen)
        for d in dimensions:
            trial = clone(self).learn_blocks(blocks, codes, {"dimensions": d, "epsilon": 0})
            shares = trial._shares(responses, epsilons)
            yield from (({"dimensions": d, "epsilon": e}, share) for e, share in zip(epsilons, shares, strict=True))

    def _responses(self, blocks: np.ndarray) -> np.ndarray:
        if (width := blocks.shape[1]) != self.order**2:
            raise ValueError(f"a block has {width} values, which is no A of order {self.order}")
        return impulse_responses(blocks.reshape(len(blocks), self.order, self.order), _STEPS)

    def _shares(self, responses: np.ndarray, epsilons: tuple[float, ...]) -> np.ndarray:
        """Each class's share of J, shaped (epsilon, block, class)."""
        votes = np.stack([
            trajectory_votes((responses @ space).astype(np.float32), stored, np.array(epsilons, np.float32), _THRESHOLD)
            for space, stored in zip(self.spaces_, self.trajectories_, strict=True)
        ], axis=2)  # fmt: skip
        return votes / np.maximum(votes.sum(axis=2, keepdims=True), 1)

    def _tally(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        shares = super()._tally(scores, rows)
        return np.where(shares.any(axis=1, keepdims=True), shares, np.nan)
