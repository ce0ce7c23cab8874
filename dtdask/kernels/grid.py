"""Where the windows of a clip and the blocks of a frame start."""

from functools import lru_cache

import numpy as np


def covering(size: int, length: int, step: int | None = None) -> np.ndarray:
    """The starts of runs of `length`, one at every `step`. The last starts early, so that it is whole."""
    return np.unique(np.minimum(np.arange(0, size, step or length), max(size - length, 0)))


@lru_cache(maxsize=32)
def block_corners(shape: tuple[int, ...], block: tuple[int, ...]) -> np.ndarray:
    """The top and left, (row, column, 2), of blocks that cover a frame. Those at the edges overlap their neighbours."""
    return np.stack(np.meshgrid(*map(covering, shape, block), indexing="ij"), axis=-1)
