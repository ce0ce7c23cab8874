"""From the labels of a window's blocks to those of its pixels."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from dtdask.segmenting.borders import likeliest, refined
from dtdask.segmenting.pixel_features import Burst, describe_pixels

_ROUNDS = 3


def refined_blocks(burst: Burst, labels: np.ndarray, ends: Sequence[np.ndarray], fixed: int) -> np.ndarray:
    """A label for each pixel: that of its own block, or of one that touches it. The label `fixed` does not move.

    `labels` are (row, column), and `ends` are the pixel rows and columns at which they end. `burst` may be smaller.
    """
    present, blocks = np.unique(labels, return_inverse=True)
    blocks = blocks.reshape(labels.shape)
    own = blocks[..., None] == np.arange(len(present))
    is_fixed = (labels == fixed)[..., None] | (present == fixed)
    allowed = np.where(is_fixed, own, ndimage.maximum_filter(own, (3, 3, 1)))
    shape = burst.gray.shape[1:]
    chances = refined(describe_pixels(burst), painted(blocks, ends, shape), _ROUNDS, painted(allowed, ends, shape))
    rough = painted(labels, ends)
    fine = present[likeliest(chances, rough.shape)]
    return np.where((rough == fixed) | (fine == fixed), rough, fine)


def painted(blocks: np.ndarray, ends: Sequence[np.ndarray], shape: Sequence[int] | None = None) -> np.ndarray:
    """For each pixel of a picture of this shape, or of the full size, the value of the block that holds its centre."""
    for axis, own in enumerate(ends):
        side = own[-1] if shape is None else shape[axis]
        blocks = blocks.take(own.searchsorted((np.arange(side) + 0.5) * own[-1] / side, "right"), axis)
    return blocks
