"""How clips become samples."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from dtdask.core.errors import InputError
from dtdask.video.framing import Framing
from dtdask.video.levels import parse_levels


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

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "levels", parse_levels(self.levels))
        for name in ("block", "window", "step"):
            value = getattr(self, name)
            if value is not None and (not isinstance(value, int | np.integer) or value < 1):
                raise InputError(f"{name} must be a whole number from 1, not {value!r}")
            object.__setattr__(self, name, value and int(value))
        if self.step and not self.window:
            raise InputError("step is the distance between windows, so it needs a window")

    def to_dict(self) -> dict[str, Any]:
        """Footage that states its own levels needs none, and then none are recorded."""
        return {name: value for name, value in asdict(self).items() if name != "levels" or value}

    @property
    def cuts(self) -> bool:
        return bool(self.block or self.window)

    @property
    def smoothing_step(self) -> int:
        """The frames between neighbouring blocks in time, or 0 if the samples are not blocks."""
        return (self.step or self.window or 1) if self.block else 0
