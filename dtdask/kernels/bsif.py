"""Binarised statistical image features: each bit of a pixel's code is the sign of one filter's response."""

import numpy as np

from dtdask.kernels.jit import kernel
from dtdask.kernels.lbp import PLANE_AXES
from dtdask.kernels.pixels import as_pixels

BITS = 8
_TILE = 1024  # pixels whose patches stay in cache while the filters run


def count_filter_codes(clips: np.ndarray, filters: np.ndarray, plane: str, margin: int, row_step: int) -> np.ndarray:
    """Histograms (clip, 256) of (clip, time, y, x), by `filters` (bit, row, column) that each sum to 0.

    Pixels within `margin` of an edge are not coded, and of the other rows only one in `row_step` is.
    """
    _, _, height, width = clips.shape
    strides = np.array([height * width, width, 1])[list(PLANE_AXES[plane])]
    offsets = (np.indices(filters.shape[1:]).reshape(2, -1).T - filters.shape[1] // 2) @ strides
    counts = np.zeros((len(clips), 1 << BITS), np.int64)
    weights = np.ascontiguousarray(filters.reshape(BITS, -1), np.float32)
    _count(as_pixels(clips), offsets, weights, margin, row_step, counts)
    return counts


@kernel
def _count(
    clips: np.ndarray, offsets: np.ndarray, weights: np.ndarray, margin: int, row_step: int, counts: np.ndarray
) -> None:
    _, frames, height, width = clips.shape
    span, rows = width - 2 * margin, np.arange(margin, height - margin, row_step)
    together = max(1, min(len(rows), _TILE // span))
    patches = np.zeros((len(offsets), together * span), np.float32)
    responses, codes = np.empty((BITS, together * span), np.float32), np.empty(together * span, np.uint8)
    for clip in range(len(clips)):
        flat = clips[clip].reshape(-1)
        for t in range(margin, frames - margin):
            for first in range(0, len(rows), together):
                tile = rows[first : first + together]
                for row in range(len(tile)):
                    at = (t * height + tile[row]) * width + margin
                    for tap in range(len(offsets)):
                        # Measuring from the centre changes no response, and makes that of a flat patch exactly 0.
                        centre, other, out = flat[at:], flat[at + offsets[tap] :], patches[tap, row * span :]
                        for x in range(span):
                            out[x] = np.float32(other[x]) - np.float32(centre[x])
                np.dot(weights, patches, responses)
                codes[:] = 0
                for bit in range(BITS):
                    for i in range(codes.size):
                        codes[i] |= np.uint8(1 << bit) if responses[bit, i] > 0 else np.uint8(0)
                for i in range(len(tile) * span):
                    counts[clip, codes[i]] += 1
