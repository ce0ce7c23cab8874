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
        centre = _levels(flat, at)
        code = _quarter(flat, at, centre, right, -down, radius, threshold)
        code = code | _quarter(flat, at, centre, -down, -right, radius, threshold) * 4
        code = code | _quarter(flat, at, centre, -right, down, radius, threshold) * 16
        code = code | _quarter(flat, at, centre, down, right, radius, threshold) * 64
        store(codes, place, cast(code, np.uint8))


@kernel
def _levels(flat: np.ndarray, at: int) -> Any:
    return cast(load(flat, at), np.int16)


@kernel
def _quarter(flat: np.ndarray, at: int, centre: Any, ahead: int, aside: int, radius: int, threshold: int) -> Any:
    """Two bits: that of the neighbour straight `ahead`, and that of the diagonal one between it and `aside`."""
    straight, near = _levels(flat, at + radius * ahead) - centre, _levels(flat, at + ahead + aside) - centre
    if radius == 1:
        sides = straight + _levels(flat, at + aside) - centre
        whole = near
    else:
        sides = _levels(flat, at + 2 * ahead + aside) + _levels(flat, at + ahead + 2 * aside) - centre - centre
        whole = near + near + sides + _levels(flat, at + 2 * (ahead + aside)) - centre
    diagonal = whole + cast(cast(sides, np.int32) * _ROOT_2_LESS_1 >> 16, np.int16)
    bit = cast(straight >= threshold, np.int16)
    return where(diagonal >= 2 * threshold, bit | 2, bit)
