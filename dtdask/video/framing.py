"""Which frames and pixels of a source make a clip, and how they are resampled."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from dtdask.core import limits
from dtdask.core.errors import ClipError, InputError
from dtdask.video.pictures import half_size
from dtdask.video.reader import Frame, FrameIndex

_CLOCK_ERROR = 0.0015  # many containers round timestamps to a millisecond

OR_THE_END = -2
"""As a clip's `stop`: its `stop_time` may lie past the end of the file."""

Frames = str | int | slice | Sequence[int | None] | None
Resize = str | float | Sequence[int] | None


class Resampling(NamedTuple):
    kernel: Image.Resampling
    reducing_gap: float | None = None


PLAIN = Resampling(Image.Resampling.BILINEAR)
QUICK = Resampling(Image.Resampling.BILINEAR, 1.0)  # first averages whole squares of pixels
SHARP = Resampling(Image.Resampling.BICUBIC)  # keeps the fine detail on which a model of unscaled footage relies


class Clip(NamedTuple):
    """A row of a corpus. A stop of -1 and a size of 0 reach to the end; a time, if given, replaces its frame."""

    number: int = 0
    start: int = 0
    stop: int = -1
    start_time: float = math.nan
    stop_time: float = math.nan
    top: int = 0
    left: int = 0
    height: int = 0
    width: int = 0

    @property
    def has_times(self) -> bool:
        return not (math.isnan(self.start_time) and math.isnan(self.stop_time))

    @property
    def is_whole_frame(self) -> bool:
        return not (self.top or self.left or self.height or self.width)

    def in_frames(self, index: FrameIndex) -> "Clip":
        """The clip, with its times turned into frame numbers."""
        if not self.has_times:
            return self
        if not index.timed:
            raise ClipError("it has no clock, so start and stop must be frame numbers")
        duration = index.times[-1] * len(index) / max(1, len(index) - 1)
        stop_time = 0 if self.stop == OR_THE_END else self.stop_time
        if (latest := np.nanmax([self.start_time, stop_time])) > duration + 0.05:
            raise ClipError(f"{latest:g}s is past its end, at {duration:.2f}s")
        start, stop = (
            frame if math.isnan(time) else int(index.times.searchsorted(time - _CLOCK_ERROR))
            for frame, time in ((self.start, self.start_time), (self.stop, self.stop_time))
        )
        return self._replace(start=start, stop=stop, start_time=math.nan, stop_time=math.nan)

    def check_length(self, count: int) -> None:
        """Raise unless a source of `count` frames holds the clip."""
        if self.stop > count or self.start >= count:
            bound = f"stop ({self.stop})" if self.stop > count else f"start ({self.start})"
            raise ClipError(f"{bound} is past its end: it has {count} frames")


@dataclass(frozen=True)
class Framing:
    """What is done to every clip of a corpus before it is described. It takes any `Frames` and `Resize`."""

    frames: Any = None  # kept as (start, stop or None), counted from the clip's start; cut to fit, as a slice is
    resize: Any = None  # kept as (height, width), or a factor
    fps: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "frames", _parse_frames(self.frames))
        object.__setattr__(self, "resize", _parse_resize(self.resize))
        if self.fps is not None and (isinstance(self.fps, str) or not 0 < self.fps < math.inf):
            raise InputError(f"fps must be a positive number, not {self.fps}")
        object.__setattr__(self, "fps", self.fps and float(self.fps))

    def bounds(self, clip: Clip) -> tuple[int, float]:
        """The first frame of the source that is wanted, and the one after the last, which may be infinite."""
        first, last = self.frames or (0, None)
        stop = math.inf if clip.stop < 0 else clip.stop
        return clip.start + first, stop if last is None else min(stop, clip.start + last)

    def keeps(self, time: Any, previous_time: Any) -> Any:
        """Whether a frame is the first in its tick of the `fps` clock. Frames are dropped, and never repeated."""
        assert self.fps
        return np.floor((time + _CLOCK_ERROR) * self.fps) > np.floor((previous_time + _CLOCK_ERROR) * self.fps)

    def numbers(self, clip: Clip, index: FrameIndex) -> np.ndarray:
        """The source's numbers for the frames of the clip."""
        start, stop = self.bounds(clip)
        numbers = np.arange(start, min(stop, len(index)), dtype=np.int64)
        if self.fps and index.timed:
            return numbers[self.keeps(index.times[numbers], np.where(numbers > 0, index.times[numbers - 1], -np.inf))]
        return numbers


def _parse_frames(frames: Frames) -> tuple[int, int | None] | None:
    if frames is None:
        return None
    given: Any = frames
    if isinstance(frames, str) and (match := re.fullmatch(r"\s*(?:(\d{,10})\s*:)?\s*(\d{,10})\s*", frames)):
        given = [int(bound) if bound else None for bound in match.groups()]
    elif isinstance(frames, slice) and frames.step in (None, 1):
        given = (frames.start, frames.stop)
    elif isinstance(frames, int):
        given = (0, frames)
    if isinstance(given, tuple | list) and len(given) == 2:
        start, stop = int(given[0] or 0), None if given[1] is None else int(given[1])
        if start >= 0 and (stop is None or stop > start):
            return start, stop
    raise InputError(f"frames must be START:STOP, from 0 and with STOP after START, such as 1:50; not {frames!r}")


def _parse_resize(resize: Resize) -> tuple[int, int] | float | None:
    given: Any = resize
    if isinstance(resize, str):
        if match := re.fullmatch(r"\s*(\d{1,10})\s*[xX]\s*(\d{1,10})\s*", resize):
            given = (int(match[2]), int(match[1]))
        elif re.fullmatch(r"\d*\.?\d+", resize):
            given = float(resize)
    if given is None or (isinstance(given, int | float) and 0 < given <= 4):
        return given and float(given)
    if isinstance(given, tuple | list) and len(given) == 2 and min(given) > 0:
        if given[0] * given[1] > limits.FRAME_PIXELS:
            raise InputError(f"resize to {given[1]}x{given[0]} is past the limit of {limits.FRAME_PIXELS:,} pixels")
        return int(given[0]), int(given[1])
    raise InputError(f"resize must be WIDTHxHEIGHT, such as 320x240, or a factor up to 4, such as 0.5; not {resize!r}")


class Crop:
    """Crops and resizes the pictures of one clip, whose source starts with frames of `source_shape`.

    A size to resize to is the clip's. With `keep_scale` it is the whole frame's, and a region scales with it.
    """

    def __init__(
        self,
        clip: Clip,
        resize: tuple[int, int] | float | None,
        source_shape: tuple[int, int],
        keep_scale: bool = False,
        method: Resampling = PLAIN,
    ) -> None:
        self._clip, self._resize, self._method = clip, resize, method
        self._place(source_shape)
        height, width = self.box[2:]
        if isinstance(resize, tuple):
            whole = source_shape if keep_scale else (height, width)
            height, width = round(height * resize[0] / whole[0]), round(width * resize[1] / whole[1])
        elif resize:
            height, width = round(height * resize), round(width * resize)
        self.shape = (max(1, height), max(1, width))

    def _place(self, source_shape: tuple[int, int]) -> None:
        clip, (rows, columns) = self._clip, source_shape
        height, width = clip.height or rows - clip.top, clip.width or columns - clip.left
        if min(height, width) < 1 or clip.top + height > rows or clip.left + width > columns:
            raise ClipError(
                f"the region (top {clip.top}, left {clip.left}, height {height}, width {width}) "
                f"is outside the frame, which is {rows} high and {columns} wide"
            )
        self.source_shape, self.box = source_shape, (clip.top, clip.left, height, width)
        self._rows, self._columns = slice(clip.top, clip.top + height), slice(clip.left, clip.left + width)
        halves = zip((clip.top // 2, clip.left // 2), half_size((height, width)), strict=True)
        self._halves = (slice(None), *(slice(start, start + size) for start, size in halves))

    def _follow(self, frame: Frame) -> None:
        if frame.picture.shape != self.source_shape:
            if self._resize is None:
                (rows, columns), (new_rows, new_columns) = self.source_shape, frame.picture.shape
                raise ClipError(
                    f"the frame size changes from {columns}x{rows} to {new_columns}x{new_rows} "
                    f"at frame {frame.number}; give --resize to read it"
                )
            self._place(frame.picture.shape)

    def write_gray(self, frame: Frame, out: np.ndarray) -> None:
        if frame.picture.shape == self.shape == self.source_shape == self.box[2:]:
            frame.picture.write_gray(out)
        else:
            out[...] = self.gray(frame)

    def gray(self, frame: Frame) -> np.ndarray:
        self._follow(frame)
        return resized(frame.picture.gray[self._rows, self._columns], self.shape, self._method)

    def rgb(self, frame: Frame) -> np.ndarray:
        self._follow(frame)
        return resized(frame.picture.rgb[self._rows, self._columns], self.shape, self._method)

    def chroma(self, frame: Frame) -> np.ndarray:
        self._follow(frame)
        planes = frame.picture.chroma[self._halves]
        shape = half_size(self.shape)
        return planes if planes.shape[1:] == shape else np.stack([resized(p, shape, self._method) for p in planes])


def resized(pixels: np.ndarray, shape: tuple[int, ...], method: Resampling = PLAIN) -> np.ndarray:
    """With anti-aliasing when the picture shrinks."""
    if pixels.shape[:2] == shape:
        return pixels
    image, size = Image.fromarray(pixels), (shape[1], shape[0])
    return np.asarray(image.resize(size, method.kernel, reducing_gap=method.reducing_gap))
