"""How clips become samples."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from dtdask.core import limits
from dtdask.core.errors import InputError
from dtdask.video.framing import Framing
from dtdask.video.levels import parse_levels

SAME_RATE = 1.08
"""Frame rates within this ratio are alike: 24 and 25 frames a second are, and 25 and 30 are not."""

_LATER_SETTINGS = ("levels", "side", "lenient")


@dataclass(frozen=True)
class Sampling(Framing):
    """A sample is a clip, or each window of it, or each block of those.

    The last window and the last row and column of blocks overlap their neighbours, so that edges are covered.
    """

    gray: bool = False
    block: int | None = None
    window: int | None = None
    step: int | None = None
    levels: Any = None  # kept as `Levels`
    side: int | None = None  # frames are scaled to so many pixels along their longer side
    lenient: bool = False  # footage that is only a little faster than `fps` keeps all of its frames

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "levels", parse_levels(self.levels))
        for name in ("block", "window", "step", "side"):
            value = getattr(self, name)
            if value is not None and (not isinstance(value, int | np.integer) or value < 1):
                raise InputError(f"{name} must be a whole number from 1, not {value!r}")
            object.__setattr__(self, name, value and int(value))
        if self.step and not self.window:
            raise InputError("step is the distance between windows, so it needs a window")
        if self.side and self.resize:
            raise InputError("side and resize both set the size of the frames; give only one")
        if self.side and self.side**2 > limits.FRAME_PIXELS:
            raise InputError(f"a side of {self.side:,} is past the limit of {limits.FRAME_PIXELS:,} pixels")

    def keeps(self, time: Any, previous_time: Any) -> Any:
        assert self.fps
        is_slow_enough = self.lenient & ((time - previous_time) * self.fps * SAME_RATE >= 1)
        return super().keeps(time, previous_time) | is_slow_enough

    def to_dict(self) -> dict[str, Any]:
        """The settings that the first release did not have are recorded only if they are used."""
        return {name: value for name, value in asdict(self).items() if value or name not in _LATER_SETTINGS}

    @property
    def cuts(self) -> bool:
        return bool(self.block or self.window)

    @property
    def smoothing_step(self) -> int:
        """The frames between neighbouring blocks in time, or 0 if the samples are not blocks."""
        return (self.step or self.window or 1) if self.block else 0
