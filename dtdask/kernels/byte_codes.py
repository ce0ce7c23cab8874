"""The usual LBP, in 16-bit lanes: eight neighbours of 8-bit pixels, at a radius of 1 or 2.

A diagonal neighbour's difference from the centre is a multiple of A + B√2, where A and B are whole. So its sign is
that of A + ⌊B√2⌋, and the codes are exact.
"""

from typing import Any

import numpy as np

from dtdask.kernels.jit import kernel
from dtdask.kernels.lanes import LANES, cast, load, store

_ROOT_2_LESS_1 = 27146  # in units of 2⁻¹⁶, which gives the right floor for every sum of two differences


@kernel
def code_bytes(flat: np.ndarray, first: int, size: int, shape: np.ndarray, codes: np.ndarray) -> None:
    """Code `size` pixels from `first`, and at least `LANES` of them.

    `shape` holds the steps down and across the plane, the radius, and the threshold, which must be 0 at radius 2.
    """
    down, right, radius, threshold = shape[0], shape[1], shape[2], shape[3]
    for done in range(0, size, LANES):
        place = min(done, size - LANES)
        at = first + place
        # Each bit says that a neighbour is below the centre. The last neighbour goes in first, so it ends highest.
        below = _quarter(cast(_levels(flat, at) & 0, np.uint16), flat, at, down, right, radius, threshold)
        below = _quarter(below, flat, at, -right, down, radius, threshold)
        below = _quarter(below, flat, at, -down, -right, radius, threshold)
        below = _quarter(below, flat, at, right, -down, radius, threshold)
        store(codes, place, cast(below, np.uint8) ^ 255)


@kernel
def _levels(flat: np.ndarray, at: int) -> Any:
    return cast(load(flat, at), np.int16)


@kernel
def _quarter(below: Any, flat: np.ndarray, at: int, ahead: int, aside: int, radius: int, threshold: int) -> Any:
    """Shift in two signs: of the neighbour between `ahead` and `aside`, and then of the one straight ahead."""
    centre = _levels(flat, at)
    straight, near = _levels(flat, at + radius * ahead), _levels(flat, at + ahead + aside)
    if radius == 1:
        sides = straight + _levels(flat, at + aside) - centre * 2
        whole = near - (centre + 2 * threshold)
    else:
        sides = _levels(flat, at + 2 * ahead + aside) + _levels(flat, at + ahead + 2 * aside) - centre * 2
        whole = near + near + sides + _levels(flat, at + 2 * (ahead + aside)) - centre * 3
    diagonal = whole + cast(cast(sides, np.int32) * _ROOT_2_LESS_1 >> 16, np.int16)
    below = below * 2 | cast(diagonal, np.uint16) >> 15
    return below * 2 | cast(straight - (centre + threshold), np.uint16) >> 15
