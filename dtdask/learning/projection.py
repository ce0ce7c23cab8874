"""Principal Histogram Analysis: PI-LBP, PD-LBP and PCA-cLBP. Equations are those of Ren, Jiang and Yuan (2013)."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from dtdask.core import tasks
from dtdask.learning.classifier import Classifier
from dtdask.learning.estimator import Estimator, clone
from dtdask.learning.neighbors import GALLERY_VALUES, ChiSquareNeighbors
from dtdask.learning.pretrial import Settings, pretrial
from dtdask.learning.rows import balanced_sample, is_lazy, map_rows, take, training_rows, unwrapped
from dtdask.learning.scatter import class_means, leading, outer_sums, principal_axes, scatter_of

KINDS = ("independent", "dependent", "concatenated")

_DIMENSIONS = (50, 10, 20, 30, 80, 120, 200)
_RANK_TOLERANCE = 1e-10  # of the largest eigenvalue; float32 histograms carry noise near 1e-13
_LARGEST_SCATTER = 1 << 26  # values; past this, a bounded sample stands for the rows


class _Basis(NamedTuple):
    """The principal axes for one patch, or for all, with the class statistics in their coordinates."""

    axes: np.ndarray  # (bin, axis): Φ
    within: np.ndarray  # (axis, axis): Σw
    means: np.ndarray  # (class, patch, axis)
    rank: int  # of Σw
    floor: float

    def projection(self, dimensions: int, whiten: bool, discriminants: int | None) -> np.ndarray:
        m = min(dimensions, self.rank if whiten and self.rank else len(self.within))
        if m == 0:
            return np.zeros((len(self.axes), 1))
        turn = np.eye(m)
        if whiten and self.rank:  # equation 3
            values, vectors = np.linalg.eigh(self.within[:m, :m])
            turn = (vectors / np.sqrt(np.maximum(values, self.floor)))[:, ::-1]
        if discriminants:  # equations 4 and 5
            means = self.means[:, :, :m] @ turn
            _, directions = leading(outer_sums(means - means.mean(axis=0), None, True)[0], _RANK_TOLERANCE)
            turn = turn @ directions[:, :discriminants] if directions.size else turn
        matrix = self.axes[:, :m] @ turn
        return matrix * np.sign(matrix[np.abs(matrix).argmax(axis=0), np.arange(matrix.shape[1])])


class PrincipalHistogramAnalysis(Estimator):
    """Keep the reliable directions of patch histograms, and whiten them within classes.

    The histograms are centred, and projected on the leading eigenvectors of their total scatter (equations 1 and 7 of
    the paper). They are then whitened by their within-class scatter (equations 2 and 3), so `fit` needs labels. X is
    (sample, patch, bin), or (sample, feature) with `n_patches` histograms end to end, and may be a dask array.
    `transform` gives (sample, patch × component).

    Parameters
    ----------
    n_components : int, optional
        The number of directions to keep for each patch. By default, cross-validation of the nearest neighbour within
        the training rows chooses it. With `whiten`, it is capped at the rank of the within-class scatter.
    kind : {"independent", "dependent", "concatenated"}, default="independent"
        Whether all patches share one projection (PI-LBP), each has its own (PD-LBP), or they are joined into one
        histogram first (PCA-cLBP).
    n_patches : int, optional
        The number of histograms in a row of a two-dimensional X. By default, a row is one histogram.
    whiten : bool, default=True
        Whether to whiten within classes.
    n_discriminants : int, optional
        If it is given, only so many directions that best part the class means are then kept (equations 4 and 5).
    random_state : int or None, default=0
        The seed of every random choice.

    Attributes
    ----------
    mean_ : ndarray of shape (patch, bin)
        The mean histogram of each patch.
    components_ : ndarray of shape (patch, bin, component)
        The projections. The first axis has length 1 unless `kind` is "dependent".
    n_components_ : int
        The number of directions that were kept for each patch.

    References
    ----------
    Ren, Jiang and Yuan, "Dynamic texture recognition using enhanced LBP features", 2013.

    Examples
    --------
    >>> corpus = dt.open_corpus("clips")
    >>> histograms = dt.super_histogram(corpus, patches=(2, 2)).values
    >>> histograms.shape
    (30, 4, 256)
    >>> dt.PrincipalHistogramAnalysis(n_components=10).fit_transform(histograms, corpus.labels).shape
    (30, 40)
    """

    def __init__(
        self,
        n_components: int | None = None,
        kind: str = "independent",
        n_patches: int | None = None,
        whiten: bool = True,
        n_discriminants: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.kind = kind
        self.n_patches = n_patches
        self.whiten = whiten
        self.n_discriminants = n_discriminants
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """For a dask array, the scatter is merged in a tree, and no process holds all the rows."""
        shape: Any = getattr(unwrapped(X), "shape", ())
        x, _, codes = training_rows(self, X, y)
        patches, dimensions = shape[1] if len(shape) == 3 else self.n_patches, self.n_components
        if dimensions is None:
            judge = ProjectedClassifier(clone(self).set_params(n_patches=patches), ChiSquareNeighbors())
            chosen = pretrial(judge.try_candidates, x, codes, groups, judge.pretrial_rows, self.random_state).settings
            dimensions = (chosen or judge.candidates()[0])["dimensions"]
        return self.keep(self.decompose(x, codes, patches), dimensions)

    def decompose(self, x: Any, codes: np.ndarray, patches: int | None) -> list[_Basis]:
        """The work that all numbers of dimensions share. Sets `mean_`."""
        if self.kind not in KINDS:
            raise ValueError(f"kind must be one of {', '.join(KINDS)}, not {self.kind!r}")
        patches, pooled = 1 if self.kind == "concatenated" else patches or 1, self.kind != "dependent"
        if x.shape[1] % patches:
            raise ValueError(f"rows of {x.shape[1]} features cannot hold {patches} histograms of equal length")
        bins = x.shape[1] // patches
        if len(x) * (patches if pooled else 1) >= bins and bins**2 * (1 if pooled else patches) <= _LARGEST_SCATTER:
            scatter = scatter_of(x, codes, patches, pooled)
            counts, means, self.mean_ = scatter.counts, scatter.means, scatter.mean
            spectra = [leading(total, _RANK_TOLERANCE) for total in scatter.total]  # equations 1 and 7
        else:
            rows = balanced_sample(codes, min(GALLERY_VALUES // x.shape[1], 4096), self.random_state)
            sample = take(x, rows).astype(np.float64).reshape(len(rows), patches, bins)
            (counts, means), self.mean_ = class_means(sample, codes[rows], codes.max() + 1), sample.mean(axis=0)
            sample -= self.mean_
            parts = [sample.reshape(-1, bins)] if pooled else sample.swapaxes(0, 1)
            spectra = [principal_axes(part, _RANK_TOLERANCE) for part in parts]
        offsets = np.split(means - self.mean_, len(spectra), axis=1)
        return [_basis(*spectrum, part, counts) for spectrum, part in zip(spectra, offsets, strict=True)]

    def keep(self, bases: list[_Basis], dimensions: int) -> Self:
        """Set `components_`, shaped (patch or 1, bin, component). A patch of lower rank is padded with zeros."""
        if dimensions < 1:
            raise ValueError(f"n_components must be at least 1, not {dimensions}")
        matrices = [basis.projection(dimensions, self.whiten, self.n_discriminants) for basis in bases]
        self.n_components_ = max(matrix.shape[1] for matrix in matrices)
        self.components_ = np.zeros((len(bases), self.mean_.shape[1], self.n_components_))
        for padded, matrix in zip(self.components_, matrices, strict=True):
            padded[:, : matrix.shape[1]] = matrix
        return self

    def transform(self, X: Any) -> Any:
        """(sample, patch × component). Lazy in, lazy out."""
        return map_rows(self, self.project, X, lambda: self._n_features_out)

    def project(self, x: np.ndarray) -> np.ndarray:
        centred = x.reshape(len(x), *self.mean_.shape) - self.mean_.astype(x.dtype)
        return (centred.swapaxes(0, 1) @ self.components_.astype(x.dtype)).swapaxes(0, 1).reshape(len(x), -1)

    @property
    def _n_features_out(self) -> int:
        return len(self.mean_) * self.n_components_

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float64", "float32"])
        return tags


def _basis(values: np.ndarray, axes: np.ndarray, offsets: np.ndarray, counts: np.ndarray) -> _Basis:
    """In these axes the total scatter is diagonal, and Σw (equation 2) is what the class means leave of it."""
    if not len(values):
        return _Basis(axes, np.empty((0, 0)), offsets[:, :, :0], 0, 0)
    means, floor = offsets @ axes, _RANK_TOLERANCE * values[0]
    # Σw loses a dimension for each direction in which the class means explain all of the scatter.
    explained = np.linalg.svd(
        (means * np.sqrt(counts)[:, None, None] / np.sqrt(values)).reshape(-1, len(values)), compute_uv=False
    )
    rank = len(values) - int((1 - explained**2 < 1e-7).sum())
    return _Basis(axes, np.diag(values) - outer_sums(means, counts, True)[0], means, rank, floor)


class ProjectedClassifier(Classifier):
    """A projection and a classifier, whose settings one pretrial chooses with one decomposition a fold."""

    def __init__(
        self, projection: PrincipalHistogramAnalysis, classifier: Classifier, random_state: int | None = 0
    ) -> None:
        self.projection = projection
        self.classifier = classifier
        self.random_state = random_state

    def _dimensions(self) -> tuple[int, ...]:
        return _DIMENSIONS if self.projection.n_components is None else (self.projection.n_components,)

    def candidates(self) -> list[Settings]:
        return [{"dimensions": m} | settings for m in self._dimensions() for settings in self.classifier.candidates()]

    def try_candidates(
        self, x: np.ndarray, codes: np.ndarray, unseen: np.ndarray
    ) -> Iterator[tuple[Settings, np.ndarray]]:
        projection = clone(self.projection)
        bases = projection.decompose(x, codes, projection.n_patches)
        # The smallest candidate is always tried. Others must fit the rank, or the final fit would differ.
        most = max(*(basis.rank for basis in bases), min(self._dimensions()))
        for dimensions in (m for m in self._dimensions() if m <= most):
            project = projection.keep(bases, dimensions).project
            for settings, scores in self.classifier.try_candidates(project(x), codes, project(unseen)):
                yield {"dimensions": dimensions} | settings, scores

    def learn(self, x: Any, codes: np.ndarray, settings: Settings) -> Self:
        projection = self.projection_ = clone(self.projection)
        projection.keep(projection.decompose(x, codes, projection.n_patches), settings.pop("dimensions"))
        project = partial(tasks.map_chunks, projection.project, width=projection._n_features_out, dtype=x.dtype)
        self.classifier_ = clone(self.classifier).learn(
            project(x) if is_lazy(x) else projection.project(x), codes, settings
        )
        return self

    def class_scores(self, x: np.ndarray) -> np.ndarray:
        return self.classifier_.class_scores(self.projection_.project(x))
