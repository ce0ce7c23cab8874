"""When frames are shown, where the container does not say or is wrong; and where a recording pauses."""

import math
from typing import Any

import numpy as np

_SHORTEST_PAUSE, _PAUSE_INTERVALS = 1.0, 5  # a pause lasts over a second, and over so many of the usual intervals


def is_pause(gap: Any, usual: Any) -> Any:
    """Whether these seconds between two frames are a pause, in footage whose frames are usually so far apart."""
    return (gap > _SHORTEST_PAUSE) & (gap > _PAUSE_INTERVALS * usual)


def pauses_before(times: np.ndarray) -> np.ndarray:
    """For each frame, the seconds that the recording paused before it. It is what `Clock` gives, frame by frame."""
    gaps = np.concatenate([[math.inf] * 3, np.diff(times)])
    usual = np.minimum(gaps[:-2], gaps[1:-1])
    with np.errstate(invalid="ignore"):
        return np.where(is_pause(gaps[2:], usual), gaps[2:] - usual, 0)


class Clock:
    """Turns the timestamps of consecutive frames into seconds from the first, which only ever rise."""

    def __init__(self, time_base: float, interval: float) -> None:
        self._time_base, self._interval = time_base, interval
        self._origin: tuple[int, float] | None = None  # a timestamp, and its seconds
        self._gaps = math.inf, math.inf
        self.time = -math.inf

    def tick(self, stamp: int | None) -> tuple[float, float, float]:
        """The next frame's time, that of the frame before it, and the length of any pause between them."""
        previous, time = self.time, -math.inf
        if stamp is not None and self._origin:
            time = (stamp - self._origin[0]) * self._time_base + self._origin[1]
        if time <= previous:  # the first frame, a missing timestamp, or a clock that was set back
            time = max(0.0, previous + self._interval)
            is_set_back = stamp is not None and self._is_far_behind(stamp, previous)
            self._origin = (stamp, time) if stamp is not None and is_set_back else self._origin
        gap, usual = time - previous, min(self._gaps)
        self.time, self._gaps = time, (self._gaps[1], gap)
        return time, previous, gap - usual if is_pause(gap, usual) else 0.0

    def _is_far_behind(self, stamp: int, previous: float) -> bool:
        """A stray timestamp is only a frame or two out. One that is further back starts a new clock."""
        if self._origin is None:
            return True
        return previous - ((stamp - self._origin[0]) * self._time_base + self._origin[1]) > 4 * self._interval
