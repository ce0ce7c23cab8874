"""Smoothing the answers of a test as `label` would, where blocks outside a rectangle have their say too."""

import itertools
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from dtdask.kernels.grid import window_keys
from dtdask.kernels.pixels import is_still
from dtdask.kernels.smoothing import smooth
from dtdask.learning.classifier import Classifier


class Tested(NamedTuple):
    """Features to test on. The rim is the blocks around the clips' rectangles, which a store does not have."""

    features: Any
    rim_samples: np.ndarray | None = None
    rim_features: Any = None

    @classmethod
    def with_rim(cls, features: Any, rim: Any) -> Self:
        return cls(features) if rim is None else cls(features, rim.samples, rim.features)


def smoothed(
    fitted: Classifier, tested: Tested, samples: np.ndarray, test: np.ndarray, chances: np.ndarray, step: int
) -> np.ndarray:
    """The probabilities of the `test` rows. Without a rim, the blocks along a rectangle's edge are judged alone."""
    own, rim = samples[test], tested.rim_samples
    if rim is None:
        return np.where(_is_on_edge(samples)[test, None], chances, _smoothed(own, chances, step))
    around = np.flatnonzero(np.isin(window_keys(rim), window_keys(own)) & ~is_still(rim["motion"]))
    if len(around):
        own = np.concatenate([own, rim[around]])
        chances = np.concatenate([chances, np.asarray(fitted.predict_proba(tested.rim_features[around]))])
    return _smoothed(own, chances, step)[: len(test)]


def _is_on_edge(samples: np.ndarray) -> np.ndarray:
    blocks = pd.DataFrame({name: samples[name] for name in ("top", "left")})
    first, last = (blocks.groupby(samples["clip"]).transform(end) for end in ("min", "max"))
    return (((blocks == first) | (blocks == last)).any(axis=1) & first.any(axis=1)).to_numpy()


def _smoothed(samples: np.ndarray, chances: np.ndarray, step: int) -> np.ndarray:
    """The probabilities of any set of blocks, smoothed clip by clip."""
    result, places = np.empty_like(chances), 1 + np.stack([samples["block_row"], samples["block_column"]])
    windows = pd.Series(samples["clip"]).groupby([samples["clip"], samples["offset"]]).indices
    for _, keys in itertools.groupby(sorted(windows), lambda key: key[0]):
        rows_at = {offset: windows[clip, offset] for clip, offset in keys}
        shape = places[:, np.concatenate(list(rows_at.values()))].max(axis=1) + 1
        grids = ((offset, _on_grid(chances[rows], places[:, rows], shape)) for offset, rows in rows_at.items())
        for rows, grid in zip(rows_at.values(), smooth(grids, step), strict=True):
            result[rows] = grid[*places[:, rows]]
    return result


def _on_grid(chances: np.ndarray, places: np.ndarray, shape: np.ndarray) -> np.ndarray:
    grid = np.full((*shape, chances.shape[1]), np.nan)
    grid[*places] = chances
    return grid
