"""Where the windows of a clip and the blocks of a frame start."""

from functools import lru_cache

import numpy as np


def covering(size: int, length: int) -> np.ndarray:
    """The starts of runs of `length` that cover `size`. The last starts early, so that it is whole."""
    return np.minimum(np.arange(0, size, length), size - length)


@lru_cache(maxsize=32)
def block_corners(shape: tuple[int, ...], block: tuple[int, ...]) -> np.ndarray:
    """The top and left, (row, column, 2), of blocks that cover a frame. Those at the edges overlap their neighbours."""
    return np.stack(np.meshgrid(*map(covering, shape, block), indexing="ij"), axis=-1)


def window_keys(samples: np.ndarray) -> np.ndarray:
    """A number for each sample that is the same for the blocks of one window, and rises with clip and time."""
    return (samples["clip"].astype(np.int64) << 32) + samples["offset"]
