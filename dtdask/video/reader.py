"""What every kind of source gives: numbered frames in order, and an index of them."""

import io
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

import numpy as np

from dtdask.core import faults, files, urls
from dtdask.core.caching import cached
from dtdask.core.errors import ClipError, DtdaskError
from dtdask.video.clocks import pauses_before
from dtdask.video.levels import Extent, Levels
from dtdask.video.pictures import Picture

NOMINAL_RATE = 25.0
"""Frames a second at which a source that has no clock, such as an array, is timed and shown."""


@dataclass(frozen=True, repr=False)
class Source:
    """Where one sequence of frames is kept."""

    url: str
    kind: str = "video"
    member: str = ""  # which array of a container, or which sequence of a folder
    size: int = 0
    version: str = ""
    options: files.Options = field(default=None, compare=False, kw_only=True)
    array: Any = field(default=None, compare=False, kw_only=True)
    levels: Levels | None = field(default=None, kw_only=True)
    is_skimmed: bool = field(default=False, compare=False, kw_only=True)  # little of it will be read

    def __repr__(self) -> str:  # dask logs the arguments of a task that fails
        return f"<Source {urls.redact(self.url)} {self.member} {self.version}>"


class Frame(NamedTuple):
    number: int
    time: float  # seconds from the first frame
    previous_time: float
    picture: Picture
    damage: str = ""
    pause: float = 0  # the seconds for which the recording paused just before it


class Header(NamedTuple):
    """What a source says of itself. It is good for planning, and may be wrong."""

    frames: int
    shape: tuple[int, int]
    rate: float | None  # frames a second, if it has a clock

    @property
    def side(self) -> int:
        return max(self.shape)

    @property
    def pixels(self) -> int:
        return math.prod(self.shape)

    @property
    def seconds(self) -> float:
        return self.frames / (self.rate or NOMINAL_RATE)


@dataclass(frozen=True)
class FrameIndex:
    times: np.ndarray
    keyframes: np.ndarray  # numbers of the frames at which reading can start
    shape: tuple[int, int]
    dtype: np.dtype
    timed: bool = True
    first_timestamp: float = 0.0
    packets: np.ndarray | None = None  # (2, frame): timestamps as stored, and sizes; if they can guide a seek
    damage: str = ""  # why frames are missing at the end

    def __len__(self) -> int:
        return len(self.times)

    @cached
    def pauses(self) -> np.ndarray:
        return pauses_before(self.times)

    def frame(self, number: int, picture: Picture, damage: str = "") -> Frame:
        previous = self.times[number - 1] if number else -math.inf
        return Frame(number, self.times[number], previous, picture, damage, self.pauses[number])

    def keyframe_before(self, frames: Any) -> Any:
        """The keyframe from which each of these frames is decoded."""
        return self.keyframes[self.keyframes.searchsorted(frames, "right") - 1]

    def cuts(self, first: int, stop: int, parts: int) -> list[int]:
        """The `parts` + 1 edges that cut frames at keyframes, about evenly. With few keyframes some parts are empty."""
        marks = np.linspace(first, max(first, stop), parts + 1)[1:-1]
        return [first, *np.maximum(self.keyframe_before(marks), first).tolist(), stop]


class Reader(ABC):
    """An open source. Its errors give the cause alone; the caller knows what to call the clip."""

    timed = False
    wanted: np.ndarray | None = None  # for each frame of the index, whether its picture is needed; by default, all are

    def __init__(self, source: Source, stack: ExitStack, content: bytes | None = None) -> None:
        self.source, self._stack, self._content = source, stack, content

    @abstractmethod
    def frames(self, start: int = 0, index: FrameIndex | None = None) -> Iterator[Frame]:
        """Frames from `start`, or from earlier. Raises `ClipError` after the last if the source is cut short."""

    @abstractmethod
    def index(self) -> FrameIndex: ...

    @abstractmethod
    def header(self) -> Header: ...

    def expect(self, start: int, stop: int) -> None:  # noqa: B027
        """Say that the next call of `frames` will take only these, so that they can be fetched together."""

    def extent(self) -> Extent | None:
        """The values that its pictures span, if it does not say which are black and white."""
        return None

    def member_names(self) -> list[str]:
        """The names of the clips in the source."""
        return [""]

    def open_file(self) -> IO[bytes]:
        if self._content is not None:
            return io.BytesIO(self._content)
        whole_size = 0 if self.source.member else self.source.size  # a member's size is its share of the file
        return self._stack.enter_context(files.open_ranged(*self.locate(), whole_size, self.source.is_skimmed))

    def locate(self) -> tuple[Any, str]:
        return files.locate(self.source.url, self.source.options)


@contextmanager
def parsing(source: Source, what: str) -> Iterator[None]:
    """Blame the file for whatever its format's library raises, unless the storage is at fault."""
    try:
        yield
    except DtdaskError:
        raise
    except Exception as error:
        # Parsers raise bare OSErrors too; those of a failing disk or network carry a number or a narrower type.
        from_parser = type(error) is OSError and error.errno in (None, 22) and error.__cause__ is None
        if faults.is_storage_error(error) and not from_parser and not type(error).__module__.startswith("PIL"):
            raise ClipError(faults.cause_in_file(error, source.url)) from None
        raise ClipError(urls.redact(f"it is damaged, or is not {what} ({error or type(error).__name__})")) from None
