"""How clips become samples, and what is recorded of each sample beside its features."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dtdask.core.errors import InputError
from dtdask.descriptors.descriptor import Descriptor, Pieces
from dtdask.video.framing import Framing

SAMPLE = np.dtype([
    ("clip", np.int32),
    ("offset", np.int32), ("frames", np.int32),  # the frames of the clip before the sample and in it, after `fps`
    ("start", np.int32), ("stop", np.int32),  # frames of the source
    ("start_time", np.float64), ("last_time", np.float64),  # seconds at its first and last frames
    ("timed", np.bool_),
    ("block_row", np.int16), ("block_column", np.int16),
    ("top", np.int32), ("left", np.int32), ("height", np.int32), ("width", np.int32),  # pixels of the source
    ("motion", np.float32),  # of a window; NaN for a whole clip
    ("fingerprint", np.uint64),  # equal for equal pixels
])  # fmt: skip


def frame_rates(samples: np.ndarray) -> np.ndarray:
    """Frames a second, or NaN for a single frame or a source with no clock."""
    span = samples["last_time"] - samples["start_time"]
    return (samples["frames"] - 1) / np.where(samples["timed"] & (span > 0), span, np.nan)


def stop_times(samples: np.ndarray) -> np.ndarray:
    """The seconds at which each sample's last frame is no longer shown."""
    return samples["last_time"] + (samples["last_time"] - samples["start_time"]) / np.maximum(samples["frames"] - 1, 1)


@dataclass(frozen=True)
class Sampling(Framing):
    """A sample is a clip, or each window of it, or each block of those.

    The last window and the last row and column of blocks overlap their neighbours, so that edges are covered.
    """

    gray: bool = False
    block: int | None = None
    window: int | None = None
    step: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("block", "window", "step"):
            value = getattr(self, name)
            if value is not None and (not isinstance(value, int | np.integer) or value < 1):
                raise InputError(f"{name} must be a whole number from 1, not {value!r}")
        if self.step and not self.window:
            raise InputError("step is the distance between windows, so it needs a window")

    @property
    def cuts(self) -> bool:
        return bool(self.block or self.window)

    @property
    def smoothing_step(self) -> int:
        """The frames between neighbouring blocks in time, or 0 if the samples are not blocks."""
        return (self.step or self.window or 1) if self.block else 0


class View(NamedTuple):
    """One table of features to be made. Several views of a corpus share one decode."""

    descriptor: Descriptor
    sampling: Sampling
    first_frames: int | None = None  # describe only so many frames of each sample
    bounded: bool = False  # a long clip may give a sample of its windows
    still: float = 0  # windows with less motion are not described, and their features are NaN
    glimpses: bool = False  # keep a small picture of each window

    def pieces(self, area: int) -> Pieces:
        """The stretches of time that are described at once, for frames of so many pixels."""
        window = self.sampling.window
        return Pieces(window, self.sampling.step or window, True) if window else self.descriptor.pieces(area)

    def check(self) -> None:
        self.descriptor.check_installed()
        frames, height, width = self.descriptor.smallest
        name, sampling = self.descriptor.name, self.sampling
        for option, value in (("a window", sampling.window), ("a test", self.first_frames)):
            if value is not None and value < frames:
                raise InputError(f"{option} of {value} frames is too short: {name} needs {frames}")
        if sampling.block and sampling.block < max(height, width):
            raise InputError(f"a block of {sampling.block} pixels is too small: {name} needs {max(height, width)}")
