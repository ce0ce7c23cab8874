"""The latest frames of a clip, in memory that is allocated once: touching new memory can cost more than decoding."""

import math
from typing import Any

import numpy as np

from dtdask.core import limits, tasks
from dtdask.core.errors import InputError

_FIRST_ROOM = 64


class FrameRing:
    """One that is as long as the longest clip starts small instead, and grows."""

    def __init__(self, length: int, shape: tuple[int, ...], dtype: Any, first: int = 0) -> None:
        self._frames = _room_for(_FIRST_ROOM if length == limits.FRAMES else length, shape, np.dtype(dtype))
        self._length = length
        self._origin = first  # the number of a frame that belongs in the first place

    def place_for(self, number: int) -> np.ndarray:
        """Where to write the next frame."""
        place, held = (number - self._origin) % self._length, self._frames
        if place == len(held):
            self._frames = _room_for(2 * place, held.shape[1:], held.dtype)
            self._frames[:place] = held
        return self._frames[place]

    def run(self, start: int, stop: int) -> np.ndarray:
        """The frames from `start` to `stop`, in order. They are good until the next call."""
        first = (start - self._origin) % self._length
        if first + stop - start > self._length:
            self._turn(first)
            self._origin, first = start, 0
        return self._frames[first : first + stop - start]

    def _turn(self, steps: int) -> None:
        """Move every frame `steps` places towards the front, in place."""
        frames, cycles = self._frames, math.gcd(self._length, steps)
        for place in range(cycles):
            held = frames[place].copy()
            for _ in range(self._length // cycles - 1):
                frames[place] = frames[(place + steps) % self._length]
                place = (place + steps) % self._length
            frames[place] = held


def _room_for(frames: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    needed = 3 * frames * math.prod(shape) * dtype.itemsize  # the frames, their chroma, and a descriptor's copy
    if needed > 1 << 28 and needed > (allowed := tasks.task_memory()):
        raise InputError(
            f"{frames:,} frames of {shape[-1]}x{shape[-2]} at once need {needed / 1e9:.1f} GB, and a worker has "
            f"{allowed / 1e9:.1f} GB; use a shorter window, a smaller size (--resize) or fewer workers"
        )
    return np.empty((frames, *shape), dtype)
