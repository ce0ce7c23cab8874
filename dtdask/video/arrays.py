"""Sources that hold plain pixels: arrays in memory, `.npy`, zarr and HDF5."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

import numpy as np

from dtdask.core import limits
from dtdask.core.caching import cached
from dtdask.core.errors import ClipError
from dtdask.video.pictures import ArrayPicture, exact_gain
from dtdask.video.reader import NOMINAL_RATE, Frame, FrameIndex, Reader, parsing

_READ_BYTES = 8 << 20
_TIME_NAMES = ("time", "t", "frame", "frames")


class Stack:
    """An array of any layout, read as frames of (y, x) or (y, x, 3).

    `axes` names each axis by a letter: t, y, x, and c for colour. `clip` picks along a leading axis of clips.
    """

    def __init__(self, array: Any, axes: str = "", clip: int | None = None) -> None:
        self._array, self._lead = array, () if clip is None else (clip,)
        shape = tuple(array.shape[len(self._lead) :])
        self._axes = axes or usual_axes(shape, getattr(array, "dims", None))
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
            along = chunk[len(self._lead) + self._axes.find("t")]  # whole chunks, so that none is unpacked twice
            self.stride = min(max(1, self.stride // along) * along, 32 * self.stride)

    def read(self, start: int, stop: int) -> np.ndarray:
        picked = self._array[(*self._lead, *(slice(start, stop) if a == "t" else slice(None) for a in self._axes))]
        pixels: Any = np.asarray(picked.compute(scheduler="sync") if hasattr(picked, "compute") else picked)
        missing = [axis for axis in "tc" if axis not in self._axes]
        axes = [*self._axes, *missing]
        pixels = pixels.reshape(pixels.shape + (1,) * len(missing)).transpose([axes.index(axis) for axis in "tyxc"])
        return pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., 0]


def _plain_chunks(array: Any) -> list[int] | None:
    chunks = getattr(array, "chunks", None)
    return [int(np.max(sizes)) for sizes in chunks] if chunks else None


def usual_axes(shape: tuple[int, ...], names: Sequence[Any] | None = None) -> str:
    """Time first, unless another axis is named for it; colour last, or else second, as PyTorch keeps it."""
    if len(shape) not in (2, 3, 4):
        raise ClipError(f"an array of shape {shape} is not a video: (time, y, x) or (time, y, x, colour) is needed")
    if len(shape) == 2:
        return "yx"
    lowered = [str(name).lower() for name in names[-len(shape) :]] if isinstance(names, tuple | list) else []
    time = next((place for place, name in enumerate(lowered) if name in _TIME_NAMES), 0)
    rest = shape[:time] + shape[time + 1 :]
    picture = "yx" if len(rest) == 2 else "cyx" if rest[0] <= 4 < rest[2] else "yxc"
    return picture[:time] + "t" + picture[time:]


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

    def estimate(self) -> tuple[int, int]:
        return self.pixels.count, math.prod(self.pixels.shape)

    def index(self) -> FrameIndex:
        picture, numbers = next(self.frames()).picture, np.arange(self.pixels.count)
        keyframes = numbers[:: min(self.pixels.stride, 16)]
        return FrameIndex(numbers / NOMINAL_RATE, keyframes, picture.shape, picture.gray.dtype, timed=False)

    def frames(self, start: int = 0, index: FrameIndex | None = None) -> Iterator[Frame]:
        count, stride = self.pixels.count, self.pixels.stride
        for first in range(start - start % stride, count, stride):
            begin = max(first, start)
            for number, pixels in enumerate(self._read(begin, min(first + stride, count)), begin):
                picture = ArrayPicture(pixels, 1 if pixels.dtype == np.uint8 else self._gain)
                yield Frame(number, number / NOMINAL_RATE, (number - 1) / NOMINAL_RATE, picture)

    def _read(self, start: int, stop: int) -> np.ndarray:
        with parsing(self.source, self.what):
            return self.pixels.read(start, stop)

    @cached
    def _gain(self) -> float:
        """Such files do not say what white is. It is 1, or the top of the fewest bits that hold five spread frames."""
        samples = [self._read(n, n + 1)[0] for n in np.unique(np.linspace(0, self.pixels.count - 1, 5).astype(int))]
        brightest = max(float(np.abs(np.nan_to_num(sample.astype(np.float64), posinf=0)).max()) for sample in samples)
        if brightest <= 2 and samples[0].dtype.kind in "fb":
            return 255.0
        bits = max(8, 2 * math.ceil(math.log2(brightest + 1) / 2 - 0.01))
        return exact_gain(2**bits - 1, bits)


def clips_of(name: str, array: Any) -> dict[str, Any]:
    """The clips in one stored array. With five axes, or four and none for colour, the first axis counts clips."""
    shape = tuple(array.shape)
    if len(shape) == 5 or (len(shape) == 4 and min(shape[1], shape[3]) > 4):
        if shape[0] > limits.MANIFEST_ROWS:
            raise ClipError(f"it claims {shape[0]:,} clips, past the limit of {limits.MANIFEST_ROWS:,}")
        return {f"{name}/{n}".lstrip("/"): lambda n=n: Stack(array, clip=n) for n in range(shape[0])}
    return {name: lambda: Stack(array)}


class MemoryReader(StackReader):
    def members(self) -> Mapping[str, Any]:
        array = self.source.array
        is_colour_image = array.ndim == 3 and array.shape[2] == 3
        return {"": lambda: Stack(array, "yxc" if is_colour_image else "")}


class NpyReader(StackReader):
    what = "a NumPy file"

    def members(self) -> Mapping[str, Any]:
        return clips_of("", _NpyArray(self.open_file()))


class _NpyArray:
    """Reads ranges of frames from a `.npy` file object, which NumPy can only load whole."""

    def __init__(self, file: IO[bytes]) -> None:
        old = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        self.shape, self._fortran, self.dtype = read_header(file)
        self._file, self._start = file, file.tell()
        if self.dtype.hasobject:
            raise ClipError("it holds pickled objects, which are never loaded")
        needed, size = math.prod(self.shape) * self.dtype.itemsize, file.seek(0, 2) - self._start
        if size < needed:
            raise ClipError(f"it is cut short: its shape {self.shape} needs {needed:,} bytes, and it has {size:,}")
        if self._fortran and needed > limits.LOADED_BYTES:
            raise ClipError(f"it has {needed:,} bytes in Fortran order, past the limit of {limits.LOADED_BYTES:,}")

    @cached
    def _whole(self) -> np.ndarray:
        self._file.seek(0)
        return np.lib.format.read_array(self._file, allow_pickle=False)

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        if self._fortran:
            return self._whole[key]
        clip, time = (key[0], 1) if isinstance(key[0], int) else (0, 0)
        start, stop, _ = key[time].indices(self.shape[time])
        frame_bytes = math.prod(self.shape[time + 1 :]) * self.dtype.itemsize
        self._file.seek(self._start + (clip * self.shape[time] + start) * frame_bytes)
        data = self._file.read((stop - start) * frame_bytes)
        return np.frombuffer(data, self.dtype).reshape(-1, *self.shape[time + 1 :])


class Hdf5Reader(StackReader):
    what = "an HDF5 file"

    def members(self) -> Mapping[str, Any]:
        import h5py

        found: dict[str, Any] = {}

        def visit(name: str, node: Any) -> None:
            if isinstance(node, h5py.Dataset) and node.ndim >= 3:
                found.update(clips_of(name, self_contained(node)))

        self._stack.enter_context(h5py.File(self.open_file(), "r")).visititems(visit)
        return found


def self_contained(dataset: Any) -> Any:
    if dataset.external or dataset.is_virtual:
        raise ClipError(f"its array {dataset.name} is kept in other files, which were not opened")
    return dataset


class ZarrReader(StackReader):
    what = "a zarr store"

    def members(self) -> Mapping[str, Any]:
        import zarr

        from dtdask.core.zarr_access import zarr_store

        root = zarr.open(zarr_store(self.source.url, self.source.options, read_only=True), mode="r")
        nodes = [("", root)] if isinstance(root, zarr.Array) else sorted(root.members(max_depth=None))
        found: dict[str, Any] = {}
        for name, node in nodes:
            if isinstance(node, zarr.Array) and node.ndim >= 3:
                found.update(clips_of(name, _NamedZarr(node)))
        return found


class _NamedZarr:
    """A zarr array with the names of its axes, where xarray wrote them."""

    def __init__(self, array: Any) -> None:
        from dtdask.core.zarr_access import check_codecs

        check_codecs(array)
        self._array, self.shape, self.dtype, self.chunks = array, array.shape, array.dtype, array.chunks
        self.dims = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        return self._array[key]
