"""A clip as a lazy (time, y, x) array. Each chunk is one task, which seeks and decodes for itself."""

import math
import operator
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.task_spec import DataNode, Task

from dtdask.core import digests, tasks
from dtdask.core.errors import InputError
from dtdask.video.clip_pixels import ClipPixels
from dtdask.video.pictures import ArrayPicture

DIMS = ("time", "y", "x", "channel")

_CHUNK_BYTES = 32 << 20
_BATCH_BYTES = 4 << 20  # clips that are smaller than this share a task
_LARGEST_CHUNK_BYTES = 256 << 20  # past this, a chunk ends without waiting for a keyframe


def labelled(clip: ClipPixels, pixels: Any) -> xr.DataArray:
    times = clip.index.times[clip.numbers]
    coords: dict[str, Any] = {"time": ("time", times, {"long_name": "seconds from the source's first frame"})}
    coords |= {"frame": ("time", clip.numbers), "timestamp": ("time", times + clip.index.first_timestamp)}
    return xr.DataArray(pixels, coords, DIMS[: clip.ndim], "video", {"path": clip.name})


def lazy_pixels(clip: ClipPixels, chunks: Any = None) -> Any:
    if isinstance(chunks, dict):
        if set(chunks) - {"time"}:
            raise InputError("video is decoded in chunks of time only; rechunk the array to cut it in space")
        chunks = chunks.get("time")
    source = clip.source
    token = digests.digest(repr((source.url, source, source.levels, clip.clip, clip.framing, clip.color, chunks)))
    meta, sizes = np.empty((0,) * clip.ndim, clip.dtype), (chunks or time_chunks(clip), *clip.shape[1:])
    if sizes[0] == clip.shape[:1] and clip.is_kept:  # `from_array` would take longer than the decoding did
        key = (f"decode-{token}", *(0,) * clip.ndim)
        return da.Array(
            {key: Task(key, operator.getitem, DataNode(None, clip), slice(None))},
            key[0],
            sizes,
            meta=meta,
            shape=clip.shape,
        )
    return da.from_array(clip, sizes, name=f"decode-{token}", meta=meta, fancy=False)


def time_chunks(clip: ClipPixels) -> tuple[int, ...]:
    """Chunk lengths that end at keyframes where they can, so that little is decoded twice."""
    frame_bytes = math.prod(clip.shape[1:]) * clip.dtype.itemsize
    usual, most = (max(1, size // frame_bytes) for size in (_CHUNK_BYTES, _LARGEST_CHUNK_BYTES))
    cuts = clip.index.cuts(int(clip.numbers[0]), int(clip.numbers[-1]) + 1, math.ceil(len(clip.numbers) / usual))
    lengths = np.diff(clip.numbers.searchsorted(cuts)).tolist()
    return tuple(min(most, length - done) for length in lengths for done in range(0, length, most))


def stacked(clips: list[ClipPixels], coordinates: dict[str, Any]) -> xr.DataArray:
    """Clips of one shape, along a leading axis."""
    shape, dtype = clips[0].shape, np.result_type(*{clip.dtype for clip in clips})
    size = _BATCH_BYTES // (math.prod(shape) * dtype.itemsize)
    if size < 2:
        pixels = da.stack(list(map(lazy_pixels, clips)))
    else:
        batches = (clips[first : first + size] for first in range(0, len(clips), size))
        reads = ((tasks.call(_read_whole, batch, dtype), (len(batch), *shape)) for batch in batches)
        pixels = tasks.stacked_rows(reads, dtype)
    return xr.DataArray(pixels, coordinates, ("clip", *DIMS[: len(shape)]), "video")


def _read_whole(clips: list[ClipPixels], dtype: np.dtype) -> np.ndarray:
    return np.array([clip[:] for clip in clips], dtype)


def is_plain_video(video: Any) -> bool:
    return isinstance(video, np.ndarray) and video.ndim == 3 and video.dtype.kind in "buif"


def as_video(video: Any) -> xr.DataArray:
    """Any NumPy, dask or xarray array of (time, y, x) or (y, x), with those names. RGB becomes gray."""
    array = (
        video
        if isinstance(video, xr.DataArray)
        else xr.DataArray(video, dims=DIMS[:3] if is_plain_video(video) else None)
    )
    if array.dims == DIMS[:3] and array.dtype.kind in "buif":
        return array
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
