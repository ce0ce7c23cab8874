"""Sources whose frames can be read in any order, and the arrays that hold them, in whatever layout."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from dtdask.core import limits
from dtdask.core.caching import cached
from dtdask.core.errors import ClipError
from dtdask.video.levels import ANY, Extent, chosen_levels, extent_of, gain_between, levels_for, motion_gain
from dtdask.video.pictures import ArrayPicture
from dtdask.video.reader import NOMINAL_RATE, Frame, FrameIndex, Header, Reader, parsing

_READ_BYTES = 8 << 20
_TIME_NAMES = ("time", "t", "frame", "frames")
_COLOUR_NAMES = ("c", "s", "channel", "channels", "band", "bands", "rgb", "rgba", "color", "colour")
_ROW_NAMES, _COLUMN_NAMES = ("y", "row", "rows", "height", "h"), ("x", "col", "column", "columns", "width", "w")


class Stack:
    """An array of any layout, read as frames of (y, x) or (y, x, 3).

    `axes` names each axis by a letter: t, y, x, and c for colour. `picks` has an entry for each of the array's
    own axes: a number drops that axis, and a slice keeps it.
    """

    declared: tuple[float, float] | None = None  # black and white, if the file says
    times: np.ndarray | None = None  # seconds, if the frames have a clock

    def __init__(self, array: Any, axes: str = "", picks: Sequence[int | slice] = ()) -> None:
        self._array, self._picks = array, (*picks, *[slice(None)] * (len(array.shape) - len(picks)))
        self._kept = [axis for axis, pick in enumerate(self._picks) if isinstance(pick, slice)]
        shape, names = tuple(array.shape[axis] for axis in self._kept), getattr(array, "dims", None)
        self._axes = axes or usual_axes(shape, [names[axis] for axis in self._kept] if names else ())
        self.dtype, self.declared = np.dtype(array.dtype), getattr(array, "declared", None)
        sizes = dict(zip(self._axes, shape, strict=True))
        if np.dtype(array.dtype).kind not in "buif":
            raise ClipError(f"its values are {array.dtype}, not real numbers")
        if sizes.get("c", 1) > 4 or 0 in shape:
            raise ClipError(f"an array of shape {shape} is not a video")
        self.count, self.shape = sizes.get("t", 1), (sizes["y"], sizes["x"])
        limits.check_frame_size(*self.shape)
        if self.count > limits.FRAMES:
            raise ClipError(f"it claims {self.count:,} frames, past the limit of {limits.FRAMES:,}")
        self.stride = max(1, _READ_BYTES // (math.prod(shape) // self.count * np.dtype(array.dtype).itemsize))
        if chunk := _plain_chunks(array):
            if (size := math.prod(chunk) * np.dtype(array.dtype).itemsize) > limits.LOADED_BYTES:
                raise ClipError(f"one chunk of it has {size:,} bytes, past the limit of {limits.LOADED_BYTES:,}")
            along = chunk[self._kept[self._axes.find("t")]]  # whole chunks, so that none is unpacked twice
            self.stride = min(max(1, self.stride // along) * along, 32 * self.stride)

    def read(self, start: int, stop: int) -> np.ndarray:
        time = self._kept[self._axes.index("t")] if "t" in self._axes else None
        picked = self._array[tuple(slice(start, stop) if n == time else pick for n, pick in enumerate(self._picks))]
        pixels: Any = np.asarray(picked.compute(scheduler="sync") if hasattr(picked, "compute") else picked)
        missing = [axis for axis in "tc" if axis not in self._axes]
        axes = [*self._axes, *missing]
        pixels = pixels.reshape(pixels.shape + (1,) * len(missing)).transpose([axes.index(axis) for axis in "tyxc"])
        return pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., 0]


class Pictures(Stack):
    """Pictures that are stored one by one, and so may differ in size."""

    def _measure(self, count: int, stride: int = 1) -> None:
        self.count, self.stride = count, stride
        first = self.read(0, 1)[0]
        self.shape, self.dtype = first.shape[:2], first.dtype


def _plain_chunks(array: Any) -> list[int] | None:
    chunks = getattr(array, "chunks", None)
    return [int(np.max(sizes)) for sizes in chunks] if chunks else None


def usual_axes(shape: tuple[int, ...], names: Sequence[Any] = ()) -> str:
    """Time first, unless another axis is named for it; colour last, or else second, as PyTorch keeps it."""
    if len(shape) not in (2, 3, 4):
        raise ClipError(f"an array of shape {shape} is not a video: (time, y, x) or (time, y, x, colour) is needed")
    if len(shape) == 2:
        return "yx"
    letters = "".join(map(_letter_of, names))
    if sorted(letters) in (sorted("tyx"), sorted("tyxc")):
        return letters
    time = max(0, letters.find("t"))
    rest = shape[:time] + shape[time + 1 :]
    picture = "yx" if len(rest) == 2 else "cyx" if rest[0] <= 4 < rest[2] else "yxc"
    return picture[:time] + "t" + picture[time:]


def _letter_of(name: Any) -> str:
    kinds = {"t": _TIME_NAMES, "c": _COLOUR_NAMES, "y": _ROW_NAMES, "x": _COLUMN_NAMES}
    return next((letter for letter, names in kinds.items() if str(name).lower() in names), "?")


def split_axes(shape: Sequence[int], names: Sequence[str], kept: Sequence[int] = ()) -> dict[str, tuple[Any, ...]]:
    """The clips along axes that are neither time nor `kept`: the name of each, such as `c1`, and its picks.

    Without a named axis of time, the longest of the others stands for it.
    """
    others = [axis for axis in range(len(shape)) if axis not in kept]
    named = [axis for axis in others if _letter_of(names[axis]) == "t" and shape[axis] > 1]
    # Writers that are told no axes call a plain stack's frames its channels.
    unnamed = [axis for axis in others if _letter_of(names[axis]) != "c" or shape[axis] > 4]
    frames = named or sorted(unnamed, key=lambda axis: (shape[axis] == 1, _letter_of(names[axis]) == "c", -shape[axis]))
    split = [axis for axis in others if axis not in frames[:1]]
    if math.prod(shape[axis] for axis in split) > limits.MANIFEST_ROWS:
        raise ClipError(f"it claims more than {limits.MANIFEST_ROWS:,} clips, which is past the limit")
    found = {}
    for place in itertools.product(*(range(shape[axis]) for axis in split)):
        picked = dict(zip(split, place, strict=True))
        numbers = {axis: number for axis, number in picked.items() if shape[axis] > 1}
        # A lone first axis counts clips as an unnamed one does.
        name = "-".join(f"{names[axis] * (list(numbers) != [0])}{number}" for axis, number in numbers.items())
        found[name] = tuple(picked.get(axis, slice(None)) for axis in range(len(shape)))
    return found


class StackReader(Reader):
    """A source whose frames can be read in any order."""

    what = "an array"

    @abstractmethod
    def members(self) -> Mapping[str, Any]:
        """The clips in the source, by name, each as a function that opens it."""

    def member_names(self) -> list[str]:
        with parsing(self.source, self.what):
            return list(self.members())

    @cached
    def pixels(self) -> Stack:
        with parsing(self.source, self.what):
            members = self.members()
            wanted = self.source.member or (next(iter(members)) if len(members) == 1 else "")
            if wanted in members:
                return members[wanted]()
        if not members:
            raise ClipError("it holds no array that could be a video")
        names = ", ".join(f"#{name}" for name in list(members)[:5]) + ", ..." * (len(members) > 5)
        if wanted:
            raise ClipError(f"it holds no clip #{wanted}, only {names}")
        raise ClipError(f"it holds {len(members)} clips; put the name of one after the path: {names}")

    def header(self) -> Header:
        count, times = self.pixels.count, self.pixels.times
        return Header(count, self.pixels.shape, None if times is None or not times[-1] else (count - 1) / times[-1])

    @property
    def timed(self) -> bool:  # type: ignore[override]
        return self.pixels.times is not None

    def index(self) -> FrameIndex:
        picture, numbers = next(self.frames()).picture, np.arange(self.pixels.count)
        keyframes, times = numbers[:: min(self.pixels.stride, 16)], self.pixels.times
        times = numbers / NOMINAL_RATE if times is None else times
        return FrameIndex(times, keyframes, picture.shape, picture.gray.dtype, self.timed)

    def frames(self, start: int = 0, index: FrameIndex | None = None) -> Iterator[Frame]:
        count, stride, times = self.pixels.count, self.pixels.stride, self.pixels.times
        clock = None if times is None else FrameIndex(times, np.zeros(1, int), self.pixels.shape, self.pixels.dtype)
        for first in range(start - start % stride, count, stride):
            begin = max(first, start)
            for number, pixels in enumerate(self._read(begin, min(first + stride, count)), begin):
                picture = ArrayPicture(pixels) if pixels.dtype == np.uint8 else ArrayPicture(pixels, *self._scale)
                if clock is None:
                    yield Frame(number, number / NOMINAL_RATE, (number - 1) / NOMINAL_RATE, picture)
                else:
                    yield clock.frame(number, picture)

    def _read(self, start: int, stop: int) -> np.ndarray:
        with parsing(self.source, self.what):
            return self.pixels.read(start, stop)

    def extent(self) -> Extent | None:
        return None if self.pixels.dtype in (np.uint8, bool) or self.pixels.declared else self._extent

    @cached
    def _extent(self) -> Extent:
        spread = np.unique(np.linspace(0, self.pixels.count - 1, 5).astype(int))
        return extent_of([self._read(number, number + 1)[0] for number in spread])

    @cached
    def _scale(self) -> tuple[float, ...]:
        """As `ArrayPicture` takes it: the user's, the file's, the corpus's, or else what suits this source alone."""
        if self.pixels.dtype == bool:
            return 255, 0
        levels = levels_for(ANY, self.source.levels) or self.pixels.declared
        if levels:
            return gain_between(*levels), levels[0]
        levels = levels_for(self._extent.kind, self.source.levels) or chosen_levels([self._extent])[0][1:]
        return gain_between(*levels), levels[0], motion_gain(self._extent, *levels)


def clips_of(name: str, array: Any) -> dict[str, Any]:
    """The clips in one stored array. Where its axes are named, each but time, the picture and colour counts clips.

    Otherwise the first axis does so if there are five, or four and none for colour.
    """
    shape, names = tuple(array.shape), [str(axis or "") for axis in getattr(array, "dims", None) or ()]
    letters = "".join(map(_letter_of, names))
    if len(shape) > 3 and letters.count("y") == letters.count("x") == 1:
        is_rgb = [letter == "c" and size in (3, 4) for letter, size in zip(letters, shape, strict=True)]
        clips = split_axes(shape, names, [n for n, letter in enumerate(letters) if letter in "yx" or is_rgb[n]])

        def stack(picks: tuple[Any, ...]) -> Stack:
            kept = (letter for letter, pick in zip(letters, picks, strict=True) if isinstance(pick, slice))
            return Stack(array, "".join(kept).replace("?", "t"), picks)

        return {f"{name}/{clip}".strip("/"): partial(stack, picks) for clip, picks in clips.items()}
    if len(shape) == 5 or (len(shape) == 4 and min(shape[1], shape[3]) > 4):
        if shape[0] > limits.MANIFEST_ROWS:
            raise ClipError(f"it claims {shape[0]:,} clips, past the limit of {limits.MANIFEST_ROWS:,}")
        return {f"{name}/{n}".lstrip("/"): partial(Stack, array, picks=[n]) for n in range(shape[0])}
    return {name: partial(Stack, array)}
