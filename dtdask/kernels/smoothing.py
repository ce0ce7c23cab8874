"""Lets neighbouring blocks and windows sway a block's class, as far as the block itself is unsure."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import scipy

_PULL = 6.0  # what unanimous neighbours add to a class's log-probability


def smooth(windows: Iterable[tuple[int, np.ndarray]], step: int) -> Iterator[np.ndarray]:
    """Each window's probabilities (row, column, class), times exp(pull × their mean over 3x3x3 blocks).

    Windows come in order, each after its offset in frames, and are neighbours if they are at most `step` apart.
    NaN marks a block with no answer, which stays so and has no say. Unlike a plain average, this keeps edges.
    """
    summed = ((offset, chances, _sums_around(chances)) for offset, chances in windows)
    before, present = None, next(summed, None)
    for after in itertools.chain(summed, [None]):
        if present is None:
            return
        offset, chances, _ = present
        near = [window for window in (before, present, after) if window and abs(window[0] - offset) <= step]
        sums = np.sum([window[2] for window in near], axis=0)
        swayed = chances * np.exp(_PULL * sums / np.maximum(sums.sum(axis=-1, keepdims=True), 1e-9))
        yield swayed / swayed.sum(axis=-1, keepdims=True)
        before, present = present, after


def _sums_around(chances: np.ndarray) -> np.ndarray:
    return scipy.ndimage.uniform_filter(np.where(np.isnan(chances), 0, chances), (3, 3, 1), mode="constant")
