"""The default classifier: shrunk within-class whitening, then kernel ridge and the nearest class mean together."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg

from dtdask.learning.classifier import Classifier
from dtdask.learning.estimator import Estimator, clone
from dtdask.learning.feature_parts import Layout, Parts, has_colour, rooted
from dtdask.learning.pretrial import Settings
from dtdask.learning.rows import balanced_sample, take
from dtdask.learning.scatter import class_means, outer_sums, scatter_of
from dtdask.learning.svm import squared_distances

# For each shrinkage, in units of the usual within-class variance, the weights to try for the class means beside the
# kernel. More of both suits a new camera, and less suits more of the same scenes.
_CANDIDATES = {6.0: (0.5, 0.1, 2.0), 60.0: (0.5, 2.0)}
_RIDGE = 0.01
_AXES = 128  # principal axes kept, beside those through the class means
_TILE_ROWS = 1024
_FEW_ROWS = 0.55  # for each feature. So few are fitted within their own span: the same result, for less work


class _Statistics(NamedTuple):
    """What every shrinkage shares. `within` and `points` are centred, scaled, and in the `basis`, if any."""

    centre: np.ndarray
    scale: np.ndarray
    basis: np.ndarray | None
    within: np.ndarray
    usual_variance: float
    points: np.ndarray  # the class means, then a sample of the rows
    codes: np.ndarray  # of that sample
    has_colour: bool


class FusedClassifier(Classifier):
    """The default method's classifier of whole clips. It needs no tuning.

    It gives each part of the features the same variance within classes, and whitens them by the shrunk within-class
    scatter. It then adds the scores of a kernel ridge and of the nearest class mean. Classes weigh equally, however
    many rows they have. X is (sample, feature), and may be a dask array, whose means and scatter are merged in a tree.

    Parameters
    ----------
    parts : list of (str, int), optional
        The kind and the width of each run of features. The kind is "histogram", whose square roots are taken, "number"
        or "embedding". By default, each feature is a number of its own.
    colour_width : int, default=0
        The number of features, at the end of a row, that are zero for gray footage. Such rows are classified without
        them.
    max_rows : int, default=2500
        The most rows that the kernel ridge keeps, as a class-balanced sample. Means and scatter come from all rows.
    random_state : int or None, default=0
        The seed of every random choice.

    Attributes
    ----------
    classes_ : ndarray of shape (class,)
        The labels, in the order of the columns of `predict_proba`.
    settings_ : dict
        The `shrinkage` and the `mean_weight` that cross-validation within the training rows chose.

    Examples
    --------
    >>> corpus = dt.open_corpus("clips/[fs]*/*")
    >>> x = dt.features(corpus, "lbp-top")["features"].values
    >>> model = dt.FusedClassifier([("histogram", 256)] * 3).fit(x[::2], corpus.labels[::2])
    >>> model.predict(x[[1, 11]]).tolist()
    ['flicker', 'stream']
    """

    def __init__(
        self,
        parts: Parts = None,
        colour_width: int = 0,
        max_rows: int = 2500,
        random_state: int | None = 0,
    ) -> None:
        self.parts = parts
        self.colour_width = colour_width
        self.max_rows = max_rows
        self.random_state = random_state

    def candidates(self) -> list[Settings]:
        return [{"shrinkage": s, "mean_weight": w} for s, weights in _CANDIDATES.items() for w in weights]

    def learn(self, x: Any, codes: np.ndarray, settings: Settings) -> Self:
        self.mean_weight_ = settings["mean_weight"]
        return self._learn_heads(self._statistics(x, codes), settings["shrinkage"], gray=True)

    def try_candidates(
        self, x: np.ndarray, codes: np.ndarray, unseen: np.ndarray
    ) -> Iterator[tuple[Settings, np.ndarray]]:
        trial = clone(self)
        statistics, gray = trial._statistics(x, codes), not has_colour(unseen, self.colour_width).all()
        for shrinkage, weights in _CANDIDATES.items():
            by_kernel, by_means = trial._learn_heads(statistics, shrinkage, gray)._both_scores(unseen)
            yield from (({"shrinkage": shrinkage, "mean_weight": w}, by_kernel + w * by_means) for w in weights)

    def class_scores(self, x: np.ndarray) -> np.ndarray:
        by_kernel, by_means = self._both_scores(x)
        return by_kernel + self.mean_weight_ * by_means

    def _statistics(self, x: Any, codes: np.ndarray) -> _Statistics:
        layout = Layout.of(self.parts, x.shape[1])
        self.is_histogram_ = layout.kinds == "histogram"
        roots = rooted(self.is_histogram_, x)
        counts, rows = np.bincount(codes), balanced_sample(codes, self.max_rows, self.random_state)
        sample, class_weights = take(roots, rows), 1 / (counts * len(counts))
        are_few = len(rows) == len(codes) < _FEW_ROWS * x.shape[1]
        if are_few:
            _, means = class_means(sample.astype(np.float64), codes, len(counts))
            variances = class_weights[codes] @ np.square(sample - means[codes])
        else:
            _, means, (within,) = scatter_of(roots, codes, class_weights=class_weights)
            means, variances = means[:, 0], within.diagonal()

        scale = layout.scale(variances, means)
        # With few features the scatter is well known, and needs far less shrinking.
        usual_variance = layout.usual_variance * min(1, x.shape[1] / 1000)
        centre, basis = means.mean(axis=0), None
        points = (np.vstack([means, sample]) - centre) * scale
        if are_few:
            basis = self._span(points[len(means) :])
            points = points @ basis
            (within,) = outer_sums((points[len(means) :] - points[codes])[:, None], class_weights[codes], True)
        else:
            within *= np.outer(scale, scale)
        in_colour = any(has_colour(sample, self.colour_width))
        return _Statistics(centre, scale, basis, within, usual_variance, points, codes[rows], in_colour)

    def _span(self, rows: np.ndarray) -> np.ndarray:
        """Orthonormal columns that span the rows. The colour features stay as they are, and last."""
        gray = rows[:, : rows.shape[1] - self.colour_width]
        return linalg.block_diag(linalg.qr(gray.T, mode="economic", check_finite=False)[0], np.eye(self.colour_width))

    def _learn_heads(self, known: _Statistics, shrinkage: float, gray: bool) -> Self:
        shrunk, classes = known.within.copy(), known.codes.max() + 1
        shrunk.flat[:: len(shrunk) + 1] += shrinkage * known.usual_variance
        factor = linalg.cholesky(shrunk.T, lower=True, overwrite_a=True, check_finite=False).astype(np.float32)
        solve = partial(linalg.solve_triangular, lower=True, check_finite=False)
        white = solve(factor, known.points.astype(np.float32).T).T

        def head(left_out: int) -> FusedHead:
            # The factor of the first columns is the corner of the whole one, so both heads share it.
            width, features = len(factor) - left_out, len(known.centre) - left_out
            learnt = FusedHead().learn(white[:classes, :width], white[classes:, :width], known.codes, self.random_state)
            axes = solve(factor[:width, :width], learnt.axes_, trans="T")
            axes = axes if known.basis is None else known.basis[:features, :width] @ axes
            learnt.centre_ = known.centre[:features].astype(np.float32)
            learnt.axes_ = (axes * known.scale[:features, None]).astype(np.float32)
            return learnt

        self.colour_head_ = head(0) if known.has_colour else None
        self.gray_head_ = head(self.colour_width) if gray or not known.has_colour else None
        return self

    def _both_scores(self, x: np.ndarray) -> np.ndarray:
        coloured = has_colour(x, self.colour_width) & (self.colour_head_ is not None)
        heads = [(head, rows) for head, rows in ((self.colour_head_, coloured), (self.gray_head_, ~coloured)) if head]
        scores = np.empty((2, len(x), len(heads[0][0].means_)))
        for head, chosen in heads:
            rows = np.flatnonzero(chosen)
            for first in range(0, len(rows), _TILE_ROWS):
                tile = rows[first : first + _TILE_ROWS]
                scores[:, tile] = head.scores(rooted(self.is_histogram_, x[tile]))
        return scores


class FusedHead(Estimator):
    """Kernel ridge and class means, in the span of the means and the leading axes of the whitened rows."""

    centre_: np.ndarray

    def learn(self, means: np.ndarray, rows: np.ndarray, codes: np.ndarray, seed: int | None) -> Self:
        sketch = np.random.default_rng(seed).standard_normal((len(rows), min(_AXES, len(rows))), rows.dtype)
        axes = rows.T @ sketch
        for _ in range(2):  # power iterations turn the random directions towards the leading ones
            axes = rows.T @ (rows @ linalg.qr(axes, mode="economic", check_finite=False)[0])
        spanning = np.hstack([means.T, axes], dtype=np.float64)
        spanning /= np.maximum(np.linalg.norm(spanning, axis=0), 1e-300)
        self.axes_ = linalg.orth(spanning, rcond=1e-4) if spanning.any() else spanning[:, :1]
        means, rows = means @ self.axes_, rows @ self.axes_

        distances = squared_distances(rows, rows)
        self.gamma_ = 1 / max(distances.mean(), 1e-12)
        self.mean_scale_ = 1 / max(squared_distances(means, means).mean(), 1e-12)
        distances *= -self.gamma_
        kernel, counts = np.exp(distances, out=distances), np.bincount(codes)
        kernel.flat[:: len(rows) + 1] += _RIDGE * counts[codes] / counts.mean()
        targets = np.eye(len(means))[codes] - 1 / len(means)
        factor = linalg.cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
        self.weights_ = linalg.cho_solve(factor, targets, check_finite=False).astype(np.float32)
        self.means_, self.support_ = means.astype(np.float32), rows.astype(np.float32)
        return self

    def scores(self, roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = (roots[:, : len(self.centre_)] - self.centre_) @ self.axes_
        kernel = squared_distances(points, self.support_)
        kernel *= -float(self.gamma_)
        return np.exp(kernel, out=kernel) @ self.weights_, -self.mean_scale_ * squared_distances(points, self.means_)
