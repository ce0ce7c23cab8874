"""Which frames of a clip are segmented, and at what size. These bounds keep memory and time the same for any clip."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dtdask.core.errors import ClipError
from dtdask.segmenting.pixel_features import Burst
from dtdask.video.clip_pixels import ClipPixels, naming
from dtdask.video.framing import QUICK, Clip, Crop
from dtdask.video.reader import Frame

SMALLEST_SIDE = 8
_MOST_BURSTS, _LONGEST_BURST, _LONGEST_SIDE = 4, 64, 384


def working_shape(shape: Sequence[int]) -> tuple[int, int]:
    """The size at which frames of this shape are studied."""
    scale = min(1, _LONGEST_SIDE / max(shape))
    height, width = (max(SMALLEST_SIDE, round(side * scale)) for side in shape)
    return height, width


def spread_bursts(numbers: np.ndarray) -> list[np.ndarray]:
    """All the frames of a short clip; of a long one, a run from the middle of each of its quarters."""
    parts = np.array_split(numbers, min(_MOST_BURSTS, -(-len(numbers) // _LONGEST_BURST)))
    return [middle_burst(part) for part in parts]


def middle_burst(numbers: np.ndarray) -> np.ndarray:
    return numbers[max(0, len(numbers) - _LONGEST_BURST) // 2 :][:_LONGEST_BURST]


class Shrinker(NamedTuple):
    """Turns the frames of a clip into bursts."""

    crop: Crop
    gray: bool

    @classmethod
    def of(cls, region: Clip, shape: Sequence[int], source_shape: tuple[int, int], gray: bool) -> "Shrinker":
        return cls(Crop(region, working_shape(shape), source_shape, method=QUICK), gray)

    def planes(self, frame: Frame) -> tuple[np.ndarray, ...]:
        """The frame's gray and any chroma. They are copies, so that the whole frame is not kept alive."""
        gray = self.crop.gray(frame).copy()
        return (gray,) if self.gray else (gray, self.crop.chroma(frame).copy())


def as_burst(planes: Iterable[tuple[np.ndarray, ...]]) -> Burst:
    return Burst(*map(np.array, zip(*planes, strict=True)))


def _sound_frames(clip: ClipPixels, numbers: np.ndarray) -> Iterator[Frame]:
    for frame in clip.frames(numbers):
        if frame.damage:
            raise ClipError(f"it is damaged at frame {frame.number}: {frame.damage}")
        yield frame


def read_burst(clip: ClipPixels, numbers: np.ndarray, gray: bool) -> Burst:
    shrinker = Shrinker.of(clip.clip, clip.shape[1:], clip.index.shape, gray)
    with naming(clip.name):
        return as_burst(map(shrinker.planes, _sound_frames(clip, numbers)))
