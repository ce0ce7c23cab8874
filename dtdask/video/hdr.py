"""HDR signals as ordinary gray levels. The curves are those of ITU-R BT.2100, and white is that of BT.2408."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

_WHITE_NITS, _HLG_PEAK_NITS, _DISPLAY_GAMMA = 203, 1000, 2.4


def _pq_nits(signal: np.ndarray) -> np.ndarray:
    root = signal ** (1 / 78.84375)
    return 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)


def _hlg_nits(signal: np.ndarray) -> np.ndarray:
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return _HLG_PEAK_NITS * scene**1.2


HDR_CURVES: dict[int, Any] = {16: _pq_nits, 18: _hlg_nits}
"""By FFmpeg's number for a transfer characteristic."""


@cache
def standard_levels(curve: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The gray, from 0 to 255, of evenly spaced signals. Whatever is brighter than white is white."""
    light = curve(np.linspace(0, 1, 1 << 12)) / _WHITE_NITS
    return (255 * np.minimum(light, 1) ** (1 / _DISPLAY_GAMMA)).astype(np.float32)
