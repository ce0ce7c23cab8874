"""The latest frames of a clip, in memory that is allocated once: touching new memory can cost more than decoding."""

import math
from typing import Any

import numpy as np


class FrameRing:
    def __init__(self, length: int, shape: tuple[int, ...], dtype: Any, first: int = 0) -> None:
        self._frames, self._length = np.empty((length, *shape), dtype), length
        self._origin = first  # the number of a frame that belongs in the first place

    def put(self, number: int, frame: np.ndarray) -> None:
        self._frames[(number - self._origin) % self._length] = frame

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
