"""The classifier of blocks: a shrunk linear discriminant. It keeps its scatter statistics, so it can learn more."""

import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg

from dtdask.learning.classifier import Classifier
from dtdask.learning.feature_parts import Layout, Parts, has_colour, rooted
from dtdask.learning.folds import as_origins
from dtdask.learning.pretrial import Settings, decide
from dtdask.learning.rows import balanced_sample, take
from dtdask.learning.scatter import Scatter, class_means, merge_scatters, scatter_of

# In units of the usual variance within classes. Histograms of small blocks are far noisier than an embedding.
_HISTOGRAM_SHRINKAGE, _SHRINKAGE = 10.0, 0.3
_MOST_SCENES, _SAMPLED_VALUES = 256, 1 << 25
# A scene's own mean takes over from its class's mean at this share of the way from the one to the other.
_TRAINED_REACH, _TAUGHT_REACH = 0.85, 0.5


class SceneDiscriminant(Classifier):
    """A linear discriminant that also knows each camera. It is the default method's classifier of blocks.

    The classes are Gaussian, with one shrunk covariance Σ, so a row x scores -(x - m)ᵀ Σ⁻¹ (x - m) / 2 for a mean m.
    Beside its own mean, a class has the mean of each scene that showed it, and a row scores by whichever suits it best.
    The first kind carries over to new cameras, and the second is exact on known ones. The scenes are the `groups` that
    are given to `fit`. Classes weigh equally, however many rows they have.

    Parameters
    ----------
    parts : list of (str, int), optional
        The kind and the width of each run of features. The kind is "histogram", whose square roots are taken, "number"
        or "embedding". By default, each feature is a number of its own.
    colour_width : int, default=0
        The number of features, at the end of a row, that are zero for gray footage. Such rows are classified without
        them.
    random_state : int or None, default=0
        The seed of every random choice.

    Attributes
    ----------
    classes_ : ndarray of shape (class,)
        The labels, in the order of the columns of `predict_proba`.
    means_ : ndarray of shape (class, feature)
        The mean of each class, after the square roots of any histograms.
    scenes_ : ndarray of shape (scene, feature)
        The mean of each class in each scene.

    Examples
    --------
    >>> x = [[0.0, 0.1], [0.2, 0.0], [1.0, 0.9], [0.9, 1.1]]
    >>> model = dt.SceneDiscriminant().fit(x, ["smoke", "smoke", "fire", "fire"], groups=["gate", "roof"] * 2)
    >>> model.predict([[0.1, 0.2], [0.8, 0.8]]).tolist()
    ['smoke', 'fire']
    >>> model.scenes_.shape
    (4, 2)
    """

    pretrial_rows = 2500
    trial_rows = 1 << 14

    def __init__(self, parts: Parts = None, colour_width: int = 0, random_state: int | None = 0) -> None:
        self.parts = parts
        self.colour_width = colour_width
        self.random_state = random_state

    def candidates(self) -> list[Settings]:
        return [{"shrinkage": _HISTOGRAM_SHRINKAGE if self.parts and self.parts[0][0] == "histogram" else _SHRINKAGE}]

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        self._groups = groups
        try:
            return super().fit(X, y, groups)
        finally:
            del self._groups

    def learn(self, x: Any, codes: np.ndarray, settings: Settings) -> Self:
        self._gather(x, codes)
        groups = getattr(self, "_groups", None)
        self.cameras_ = np.ones(len(self.weights_))
        if groups is not None:
            cameras = as_origins(groups, len(codes)).groups
            self.cameras_ = _cameras_of_classes(codes, cameras, len(self.weights_))
            self._add_scenes(*self._sample(x, codes, cameras), _TRAINED_REACH, _MOST_SCENES)
        return self._solve(settings["shrinkage"])

    def taught(self, x: Any, codes: np.ndarray, cameras: np.ndarray, clips: np.ndarray) -> Self:
        """A copy that has also learnt these rows. Codes past the last known one are new classes.

        A new camera weighs as much as a known one of its class. Each clip becomes a scene, and so do those of its
        rows that were answered wrongly, so that a few corrections outweigh all that came before where they apply.
        """
        known, classes = len(self.weights_), max(len(self.weights_), codes.max() + 1)
        pupil, added = copy.copy(self), (0, classes - known)
        new_cameras, rows = _cameras_of_classes(codes, cameras, classes), np.bincount(codes, minlength=classes)
        for_a_camera = np.pad(self.weights_ / self.cameras_, added, "mean")
        row_weights = for_a_camera * new_cameras / np.maximum(rows, 1)
        new = scatter_of(rooted(self.is_histogram_, x), codes, class_weights=row_weights)
        old = Scatter(np.pad(self.weights_, added), np.pad(self.means_, (added, (0, 0)))[:, None], self._within[None])
        pupil._keep(merge_scatters(old, new))
        pupil.cameras_, pupil.classes_ = np.pad(self.cameras_, added) + new_cameras, np.arange(classes)

        sample, codes, clips = self._sample(x, codes, clips)
        is_wrong = decide(self.class_scores(sample)) != codes
        is_mixed = pd.Series(is_wrong).groupby(clips).transform("nunique").to_numpy() > 1
        pupil._add_scenes(sample, codes, clips, _TAUGHT_REACH)
        if (missed := is_wrong & is_mixed).any():
            pupil._add_scenes(sample[missed], codes[missed], clips[missed], _TAUGHT_REACH)
        pupil.in_colour_ = self.in_colour_ or bool(has_colour(sample, self.colour_width).any())
        return pupil._solve(self.settings_["shrinkage"])

    def class_scores(self, x: np.ndarray) -> np.ndarray:
        points, coloured = rooted(self.is_histogram_, x), has_colour(x, self.colour_width) & self.in_colour_
        points -= self.centre_
        scores = np.empty((len(x), self.gray_head_.shape[1]), np.float32)
        for head, rows in ((self.colour_head_, coloured), (self.gray_head_, ~coloured)):
            if rows.any():
                width = len(head) - 1
                scores[rows] = (points if rows.all() else points[rows])[:, :width] @ head[:-1] + head[-1]
        return np.maximum.reduceat(scores, self.starts_, axis=1)

    def _gather(self, x: Any, codes: np.ndarray) -> None:
        layout, counts = Layout.of(self.parts, x.shape[1]), np.bincount(codes)
        self.is_histogram_ = layout.kinds == "histogram"
        scatter = scatter_of(rooted(self.is_histogram_, x), codes, class_weights=1 / (counts * len(counts)))
        self._keep(scatter)
        self.scale_ = layout.scale(scatter.within[0].diagonal(), self.means_)
        self.in_colour_ = bool(has_colour(self.means_, self.colour_width).any())
        self.scenes_, self.scene_codes_, self.reaches_ = self.means_[:0], codes[:0], np.empty(0)

    def _keep(self, scatter: Scatter) -> None:
        self.weights_, self.means_ = scatter.counts, scatter.means[:, 0].astype(np.float32)
        self.scatter_ = scatter.within[0][np.tri(self.means_.shape[1], dtype=bool)].astype(np.float32)

    @property
    def _within(self) -> np.ndarray:
        """The scatter matrix, of which only one half is stored."""
        lower = np.tri(self.means_.shape[1], dtype=bool)
        within = np.empty(lower.shape, np.float32)
        within[lower] = within.T[lower] = self.scatter_
        return within

    def _sample(self, x: Any, codes: np.ndarray, scenes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = balanced_sample(codes, _SAMPLED_VALUES // x.shape[1], self.random_state)
        return take(x, rows), codes[rows], scenes[rows]

    def _add_scenes(
        self, x: np.ndarray, codes: np.ndarray, scenes: np.ndarray, reach: float, most: int | None = None
    ) -> None:
        keys = pd.factorize(scenes * (codes.max() + 1) + codes)[0]
        owners = codes[np.unique(keys, return_index=True)[1]]
        kept = balanced_sample(owners, most or len(owners), self.random_state)
        _, means = class_means(rooted(self.is_histogram_, x), keys, len(owners))
        self.scenes_ = np.vstack([self.scenes_, means[kept]], dtype=np.float32)
        self.scene_codes_ = np.append(self.scene_codes_, owners[kept])
        self.reaches_ = np.append(self.reaches_, np.full(len(kept), reach))

    def _solve(self, shrinkage: float) -> Self:
        """Set the heads. Each has a column for each mean, by class, and its last row is the bias."""
        shrunk, scale = self._within, (self.scale_ / np.sqrt(self.weights_.sum())).astype(np.float32)
        shrunk *= np.outer(scale, scale)
        shrunk.flat[:: len(shrunk) + 1] += shrinkage * Layout.of(self.parts, len(shrunk)).usual_variance
        factor = linalg.cholesky(shrunk.T, lower=True, overwrite_a=True, check_finite=False)
        owners = np.append(np.arange(len(self.means_)), self.scene_codes_)
        reaches, order = np.append(np.zeros(len(self.means_)), self.reaches_), np.argsort(owners, kind="stable")
        self.centre_, self.starts_ = self.means_.mean(axis=0), owners[order].searchsorted(np.arange(len(self.means_)))
        points = (np.vstack([self.means_, self.scenes_]) - self.centre_) * self.scale_.astype(np.float32)
        white = linalg.solve_triangular(factor, points.T, lower=True, check_finite=False)

        def head(width: int) -> np.ndarray:
            # The factor of the first columns is the corner of the whole one, so both heads share it.
            means = white[:width]
            gaps = np.square(means - means[:, owners]).sum(axis=0)
            axes = linalg.solve_triangular(factor[:width, :width], means, trans="T", lower=True, check_finite=False)
            biases = -np.square(means).sum(axis=0) / 2 - (reaches - 0.5) * gaps
            return np.vstack([axes * self.scale_[:width, None], biases], dtype=np.float32)[:, order].copy()

        self.gray_head_ = head(len(factor) - self.colour_width)
        self.colour_head_ = head(len(factor)) if self.in_colour_ else self.gray_head_[:0]
        return self


def _cameras_of_classes(codes: np.ndarray, cameras: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(np.unique(np.stack([codes, cameras]), axis=1)[0], minlength=classes).astype(float)
