"""An RBF support vector machine that keeps only plain arrays, so that it outlives any version of scikit-learn."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from dtdask.learning.classifier import Classifier
from dtdask.learning.estimator import clone
from dtdask.learning.neighbors import GALLERY_VALUES
from dtdask.learning.pretrial import Settings
from dtdask.learning.rows import balanced_sample, take

_TILE_VALUES = 1 << 22


def squared_distances(x: np.ndarray, others: np.ndarray) -> np.ndarray:
    distances = (-2 * x) @ others.T
    distances += np.einsum("ij,ij->i", x, x)[:, None]
    distances += np.einsum("ij,ij->i", others, others)
    return np.maximum(distances, 0, out=distances)


class RbfSvm(Classifier):
    """A support vector machine with a Gaussian kernel, which chooses its own settings.

    The kernel is exp(-gamma · |x - y|² / v), where v is the total variance of the rows. There is a machine for each
    pair of classes, and a class scores its worst margin against any other. Classes weigh equally, however many rows
    they have. X is (sample, feature) or (sample, patch, bin), and may be a dask array.

    Parameters
    ----------
    C : float, optional
        The penalty on errors. By default, cross-validation within the training rows chooses 10 or 100.
    gamma : float, optional
        The sharpness of the kernel. By default, it is chosen in the same way from 0.125, 0.5 and 2.
    standardize : bool, default=False
        Whether to give every feature the same variance first.
    max_rows : int, default=6000
        The most rows to train on. Past that, or past 2²⁶ values, a class-balanced sample is used.
    random_state : int or None, default=0
        The seed of every random choice.

    Attributes
    ----------
    classes_ : ndarray of shape (class,)
        The labels, in the order of the columns of `predict_proba`.
    settings_ : dict
        The `C` and `gamma` that are used.

    Examples
    --------
    No straight line parts these two classes.

    >>> corners = [[0, 0], [1, 1], [0, 1], [1, 0]]
    >>> model = dt.RbfSvm(C=10, gamma=2).fit(corners, ["same", "same", "differ", "differ"])
    >>> model.predict([[0.9, 0.9], [0.1, 0.9]]).tolist()
    ['same', 'differ']
    """

    pretrial_rows = 1000

    def __init__(
        self,
        C: float | None = None,
        gamma: float | None = None,
        standardize: bool = False,
        max_rows: int = 6000,
        random_state: int | None = 0,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.standardize = standardize
        self.max_rows = max_rows
        self.random_state = random_state

    def candidates(self) -> list[Settings]:
        gammas = (0.5, 0.125, 2.0) if self.gamma is None else (self.gamma,)
        return [{"C": c, "gamma": gamma} for gamma in gammas for c in ((10.0, 100.0) if self.C is None else (self.C,))]

    def learn(self, x: Any, codes: np.ndarray, settings: Settings) -> Self:
        scaled, codes = self._scale(x, codes)
        return self._solve(scaled, squared_distances(scaled, scaled), codes, settings)

    def try_candidates(
        self, x: np.ndarray, codes: np.ndarray, unseen: np.ndarray
    ) -> Iterator[tuple[Settings, np.ndarray]]:
        trial = clone(self)
        scaled, codes = trial._scale(x, codes)
        distances = squared_distances(scaled, scaled)
        for settings in self.candidates():
            yield settings, trial._solve(scaled, distances, codes, settings).class_scores(unseen)

    def _scale(self, x: Any, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = balanced_sample(codes, min(self.max_rows, GALLERY_VALUES // x.shape[1]), self.random_state)
        sample = take(x, rows).astype(np.float64)
        self.mean_, variances = sample.mean(axis=0), sample.var(axis=0)
        spread = np.sqrt(variances * len(variances) if self.standardize else np.full_like(variances, variances.sum()))
        self.scale_ = 1 / np.where(spread > 1e-12, spread, 1)
        return (sample - self.mean_) * self.scale_, codes[rows]

    def _solve(self, scaled: np.ndarray, distances: np.ndarray, codes: np.ndarray, settings: Settings) -> Self:
        from sklearn.svm import SVC

        if codes.max() == 0:
            raise ValueError("an SVM needs two classes, and the data has only one class")
        self.gamma_ = settings["gamma"]
        machine = SVC(C=settings["C"], kernel="precomputed", class_weight="balanced")
        machine.fit(np.exp(-self.gamma_ * distances), codes)
        sign = -1 if codes.max() == 1 else 1  # scikit-learn flips a two-class machine
        self.support_, self.edges_ = scaled[machine.support_], np.append(0, machine.n_support_.cumsum())
        self.coefficients_, self.intercepts_ = sign * machine.dual_coef_, sign * machine.intercept_
        return self

    def class_scores(self, x: np.ndarray) -> np.ndarray:
        step = max(1, _TILE_VALUES // max(len(self.support_), len(self.edges_) ** 2))
        return np.concatenate([self._worst_margins(x[first : first + step]) for first in range(0, len(x), step)])

    def _worst_margins(self, x: np.ndarray) -> np.ndarray:
        kernel = np.exp(-self.gamma_ * squared_distances((x - self.mean_) * self.scale_, self.support_))
        spans = map(slice, self.edges_, self.edges_[1:])
        pulls = np.stack([self.coefficients_[:, span] @ kernel[:, span].T for span in spans])  # (class, rival, row)
        first, second = np.triu_indices(len(pulls), 1)
        margins = np.full((len(pulls), len(pulls), len(x)), np.inf)
        margins[first, second] = pulls[first, second - 1] + pulls[second, first] + self.intercepts_[:, None]
        margins[second, first] = -margins[first, second]
        return margins.min(axis=1).T
