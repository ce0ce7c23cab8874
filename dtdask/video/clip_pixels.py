"""The frames of one clip, decoded when they are asked for."""

import math
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dtdask.core.errors import ClipError
from dtdask.video.decoder import VideoReader
from dtdask.video.framing import Clip, Crop, Framing
from dtdask.video.reader import Frame, FrameIndex, Source
from dtdask.video.sources import reading

_TINY_BYTES, _TINY_PIXELS = 1 << 17, 1 << 19
_recently_opened: deque[np.ndarray] = deque(maxlen=64)  # the pixels of tiny clips, which nothing else keeps alive


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put a clip's name before the cause in any `ClipError`."""
    try:
        yield
    except ClipError as error:
        raise ClipError(f"{name}: {error}") from None


class ClipPixels:
    """The frames of one clip, behind NumPy's basic indexing.

    Indexing a tiny video costs as much as decoding it, so its pixels are kept from that, until many others are opened.
    """

    def __init__(
        self, source: Source, clip: Clip, name: str, framing: Framing, color: bool, index: FrameIndex | None = None
    ) -> None:
        self.source, self.name, self.framing, self.color = source, name, framing, color
        with naming(name):
            self.index, decoded = _index_and_frames(source) if index is None else (index, [])
            self.clip = clip.in_frames(self.index)
            if self.index.damage and framing.bounds(self.clip)[1] > len(self.index):
                raise ClipError(self.index.damage)
            self.clip.check_length(len(self.index))
            self.numbers = framing.numbers(self.clip, self.index)
            if not len(self.numbers):
                raise ClipError(f"none of its {len(self.index)} frames is selected")
            self.shape = (len(self.numbers), *self._crop().shape, *(3,) * color)
        self.dtype, self.ndim = np.dtype(np.uint8) if color else self.index.dtype, len(self.shape)
        self._kept: Callable[[], np.ndarray | None] | None = None
        if decoded and math.prod(self.shape[:3]) <= _TINY_PIXELS and len({f.picture.shape for f in decoded}) == 1:
            _recently_opened.append(pixels := self._pixels_of([decoded[n] for n in self.numbers.tolist()], self.shape))
            self._kept = weakref.ref(pixels)

    @property
    def is_kept(self) -> bool:
        return self._kept is not None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": None}

    def _crop(self) -> Crop:
        return Crop(self.clip, self.framing.resize, self.index.shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        if self._kept and (kept := self._kept()) is not None:
            return kept[key].copy()
        time, *space = key if isinstance(key, tuple) else (key,)
        wanted, order = np.unique(self.numbers[time], return_inverse=True)
        shape = np.broadcast_to(0, self.shape[1:])[tuple(space)].shape
        pixels = self._pixels_of(self.frames(wanted), (len(wanted), *shape), tuple(space))
        return pixels if order.ndim and (np.diff(order) == 1).all() else pixels[order]

    def _pixels_of(self, frames: Iterable[Frame], shape: tuple[int, ...], part: tuple[Any, ...] = ()) -> np.ndarray:
        pixels, crop = np.empty(shape, self.dtype), self._crop()
        with naming(self.name):
            for place, frame in enumerate(frames):
                if frame.damage:
                    raise ClipError(f"it is damaged at frame {frame.number}: {frame.damage}")
                if self.color or part:
                    pixels[place] = (crop.rgb(frame) if self.color else crop.gray(frame))[part]
                else:
                    crop.write_gray(frame, pixels[place])
        return pixels

    def frames(self, numbers: np.ndarray) -> Iterator[Frame]:
        """The source's frames with these ascending numbers."""
        if not len(numbers):
            return
        place = 0
        with reading(self.source) as reader:
            for frame in reader.frames(int(numbers[0]), self.index):
                if frame.number == numbers[place]:
                    yield frame
                    place += 1
                    if place == len(numbers):
                        return
        raise ClipError(f"it ends before frame {numbers[place]}; was it replaced since it was opened?")


def _index_and_frames(source: Source) -> tuple[FrameIndex, list[Frame]]:
    """The frames too, if the source is a tiny video."""
    with reading(source) as reader:
        is_tiny = isinstance(reader, VideoReader) and 0 < source.size <= _TINY_BYTES
        return (is_tiny and reader.index_and_frames(_TINY_PIXELS)) or (reader.index(), [])  # type: ignore[attr-defined]
