"""The usual LBP, in 16-bit lanes: eight neighbours of 8-bit pixels, at a radius of 1 or 2.

A diagonal neighbour's difference from the centre is a multiple of A + B√2, where A and B are whole. So its sign is
that of A + ⌊B√2⌋, and the codes are exact.
"""

from typing import Any

import numpy as np

from dtdask.kernels.jit import kernel
from dtdask.kernels.lanes import LANES, cast, load, store, where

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
        code = _quarter(_levels(flat, at) & 0, 1, flat, at, right, -down, radius, threshold)
        code = _quarter(code, 4, flat, at, -down, -right, radius, threshold)
        code = _quarter(code, 16, flat, at, -right, down, radius, threshold)
        code = _quarter(code, 64, flat, at, down, right, radius, threshold)
        store(codes, place, cast(code, np.uint8))


@kernel
def _levels(flat: np.ndarray, at: int) -> Any:
    return cast(load(flat, at), np.int16)


@kernel
def _quarter(
    code: Any, bit: int, flat: np.ndarray, at: int, ahead: int, aside: int, radius: int, threshold: int
) -> Any:
    """The code with the `bit` of the neighbour straight `ahead`, and the next of that between it and `aside`."""
    centre = _levels(flat, at)
    straight, near = _levels(flat, at + radius * ahead), _levels(flat, at + ahead + aside)
    if radius == 1:
        sides = straight + _levels(flat, at + aside) - centre * 2
        whole, floor = near, centre + 2 * threshold
    else:
        sides = _levels(flat, at + 2 * ahead + aside) + _levels(flat, at + ahead + 2 * aside) - centre * 2
        whole, floor = near + near + sides + _levels(flat, at + 2 * (ahead + aside)), centre * 3
    diagonal = whole + cast(cast(sides, np.int32) * _ROOT_2_LESS_1 >> 16, np.int16)
    code = where(straight >= centre + threshold, code | bit, code)
    return where(diagonal >= floor, code | 2 * bit, code)
