"""A clip as a lazy (time, y, x) array. Each chunk is one task, which seeks and decodes for itself."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from dtdask.core import digests, tasks
from dtdask.core.errors import ClipError, InputError
from dtdask.video.framing import Clip, Crop, Framing
from dtdask.video.pictures import ArrayPicture
from dtdask.video.reader import Frame, FrameIndex, Source
from dtdask.video.sources import index_of, reading

DIMS = ("time", "y", "x", "channel")

_CHUNK_BYTES = 32 << 20
_BATCH_BYTES = 4 << 20  # clips that are smaller than this share a task
_LARGEST_CHUNK_BYTES = 256 << 20  # past this, a chunk ends without waiting for a keyframe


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

    def time_chunks(self) -> tuple[int, ...]:
        """Chunk lengths that end at keyframes where they can, so that little is decoded twice."""
        frame_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        usual, most = (max(1, size // frame_bytes) for size in (_CHUNK_BYTES, _LARGEST_CHUNK_BYTES))
        cuts = self.index.cuts(int(self.numbers[0]), int(self.numbers[-1]) + 1, math.ceil(len(self.numbers) / usual))
        lengths = np.diff(self.numbers.searchsorted(cuts)).tolist()
        return tuple(min(most, length - done) for length in lengths for done in range(0, length, most))

    def labelled(self, data: Any) -> xr.DataArray:
        times = self.index.times[self.numbers]
        coords: dict[str, Any] = {"time": ("time", times, {"long_name": "seconds from the source's first frame"})}
        coords |= {"frame": ("time", self.numbers), "timestamp": ("time", times + self.index.first_timestamp)}
        return xr.DataArray(data, coords, DIMS[: self.ndim], "video", {"path": self.name})

    def lazy(self, chunks: Any = None) -> xr.DataArray:
        if isinstance(chunks, dict):
            if set(chunks) - {"time"}:
                raise InputError("video is decoded in chunks of time only; rechunk the array to cut it in space")
            chunks = chunks.get("time")
        token = digests.digest(
            repr((self.source.url, self.source, self.source.levels, self.clip, self.framing, self.color, chunks))
        )
        meta = np.empty((0,) * self.ndim, self.dtype)
        sizes = (chunks or self.time_chunks(), *self.shape[1:])
        return self.labelled(da.from_array(self, sizes, name=f"decode-{token}", meta=meta, fancy=False))


def stacked(clips: list[ClipPixels]) -> Any:
    """Clips of one shape, as a dask array with a leading axis of clips."""
    shape, dtype = clips[0].shape, np.result_type(*{clip.dtype for clip in clips})
    size = _BATCH_BYTES // (math.prod(shape) * dtype.itemsize)
    if size < 2:
        return da.stack([clip.lazy().data for clip in clips])
    batches = (clips[first : first + size] for first in range(0, len(clips), size))
    return da.concatenate(
        [da.from_delayed(tasks.call(_read_whole, b, dtype), (len(b), *shape), dtype) for b in batches]
    )


def _read_whole(clips: list[ClipPixels], dtype: np.dtype) -> np.ndarray:
    return np.array([clip[:] for clip in clips], dtype)


def as_video(video: Any) -> xr.DataArray:
    """Any NumPy, dask or xarray array of (time, y, x) or (y, x), with those names. RGB becomes gray."""
    array = video if isinstance(video, xr.DataArray) else xr.DataArray(video)
    if array.ndim == 4 and array.shape[3] == 3:

        def gray(rgb: np.ndarray) -> np.ndarray:
            return ArrayPicture(rgb.reshape(-1, *rgb.shape[2:])).gray.reshape(rgb.shape[:3])

        dtype = np.uint8 if array.dtype == np.uint8 else np.float32
        array = xr.apply_ufunc(
            gray, array, input_core_dims=[array.dims[3:]], dask="parallelized", output_dtypes=[dtype],
            dask_gufunc_kwargs={"allow_rechunk": True},
        )  # fmt: skip
    if array.ndim == 2:
        array = array.expand_dims("time")
    if array.ndim != 3 or array.dtype.kind not in "buif":
        raise InputError(f"a video is real numbers shaped (time, y, x), not {array.dtype} shaped {array.shape}")
    if "time" in array.dims:
        array = array.transpose("time", *(("y", "x") if {"y", "x"} < set(array.dims) else (...,)))
    return array.rename({old: new for old, new in zip(array.dims, ("time", "y", "x"), strict=True) if old != new})
