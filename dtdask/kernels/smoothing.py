"""Lets neighbouring blocks and windows sway a block's class, as far as the block itself is unsure."""

import numpy as np
import pandas as pd
from scipy import ndimage

_PULL = 6.0  # what unanimous neighbours add to a class's log-probability


def smooth(chances: np.ndarray) -> np.ndarray:
    """Probabilities (window, row, column, class), each times exp(pull × the mean over its 3x3x3 neighbourhood).

    NaN marks a block with no answer, which stays so and has no say. Unlike a plain average, this keeps edges.
    """
    known = ~np.isnan(chances[..., :1])
    sums = ndimage.uniform_filter(np.where(known, chances, 0), (3, 3, 3, 1), mode="constant")
    swayed = chances * np.exp(_PULL * sums / np.maximum(sums.sum(axis=-1, keepdims=True), 1e-9))
    return swayed / swayed.sum(axis=-1, keepdims=True)


def smooth_samples(samples: np.ndarray, chances: np.ndarray, step: int) -> np.ndarray:
    """`smooth` for any set of block samples, whose windows are `step` frames apart. Clips do not sway each other."""
    result = np.empty_like(chances)
    for rows in pd.Series(samples["clip"]).groupby(samples["clip"]).indices.values():
        windows, window = np.unique(-(-samples["offset"][rows] // step), return_inverse=True)
        packed = np.minimum(np.diff(windows, prepend=windows[0]), 2).cumsum()  # long gaps need not be stored
        places = (packed[window], samples["block_row"][rows], samples["block_column"][rows])
        grid = np.full((*(place.max() + 1 for place in places), chances.shape[1]), np.nan)
        grid[places] = chances[rows]
        result[rows] = smooth(grid)[places]
    return result
