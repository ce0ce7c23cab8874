"""The frames of one clip, decoded when they are asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dtdask.core.errors import ClipError
from dtdask.video.framing import Clip, Crop, Framing
from dtdask.video.reader import Frame, FrameIndex, Source
from dtdask.video.sources import index_of, reading


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put a clip's name before the cause in any `ClipError`."""
    try:
        yield
    except ClipError as error:
        raise ClipError(f"{name}: {error}") from None


class ClipPixels:
    """The frames of one clip, behind NumPy's basic indexing."""

    def __init__(
        self, source: Source, clip: Clip, name: str, framing: Framing, color: bool, index: FrameIndex | None = None
    ) -> None:
        self.source, self.name, self.framing, self.color = source, name, framing, color
        with naming(name):
            self.index = index_of(source) if index is None else index
            self.clip = clip.in_frames(self.index)
            if self.index.damage and framing.bounds(self.clip)[1] > len(self.index):
                raise ClipError(self.index.damage)
            self.clip.check_length(len(self.index))
            self.numbers = framing.numbers(self.clip, self.index)
            if not len(self.numbers):
                raise ClipError(f"none of its {len(self.index)} frames is selected")
            self.shape = (len(self.numbers), *self._crop().shape, *(3,) * color)
        self.dtype, self.ndim = np.dtype(np.uint8) if color else self.index.dtype, len(self.shape)

    def _crop(self) -> Crop:
        return Crop(self.clip, self.framing.resize, self.index.shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        time, *space = key if isinstance(key, tuple) else (key,)
        wanted, order = np.unique(self.numbers[time], return_inverse=True)
        shape = np.broadcast_to(0, self.shape[1:])[tuple(space)].shape
        pixels, crop = np.empty((len(wanted), *shape), self.dtype), self._crop()
        with naming(self.name):
            for place, frame in enumerate(self.frames(wanted)):
                if frame.damage:
                    raise ClipError(f"it is damaged at frame {frame.number}: {frame.damage}")
                pixels[place] = (crop.rgb(frame) if self.color else crop.gray(frame))[tuple(space)]
        return pixels if order.ndim and (np.diff(order) == 1).all() else pixels[order]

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
