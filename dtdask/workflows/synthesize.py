"""New frames of a texture, from a linear dynamical system fitted to it."""

import dataclasses
import math
import os
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from dtdask.core import files, limits, progress, tasks
from dtdask.core.errors import InputError
from dtdask.core.provenance import Notes
from dtdask.corpus.opening import open_pixels
from dtdask.descriptors.lds import fit_lds
from dtdask.kernels.lds import stabilise
from dtdask.methods.checks import check_seed
from dtdask.methods.inputs import open_footage
from dtdask.video.clip_pixels import ClipPixels
from dtdask.video.framing import Framing
from dtdask.video.lazy import DIMS, lazy_pixels
from dtdask.video.pictures import NEUTRAL, to_bytes
from dtdask.video.reader import NOMINAL_RATE
from dtdask.video.writer import write_mp4

_ORDER = 50
_LARGEST_POLE = 0.999
_FURTHEST = 3  # standard deviations that a state may stray from where the footage kept it
_FITTED_FRAMES, _FITTED_VALUES = 300, 1 << 29
_CHUNK_VALUES = 1 << 26  # each chunk reads all of C, so it should have many frames
_TILE_VALUES = 1 << 18
_FITTED_AT_ONCE = 1 << 21  # for so few values, tasks would cost more than the work


def synthesize(
    video: Any,
    length: int | None = None,
    *,
    order: int | None = None,
    seed: int = 0,
    frames: Any = None,
    resize: Any = None,
    fps: float | None = None,
    gray: bool = False,
    storage_options: files.Options = None,
) -> xr.DataArray:
    """Make new frames of a texture, by driving a linear dynamical system with noise.

    The system is that of `fit_lds`, fitted to whole frames. So that a long run stays like the footage, its poles are
    brought within 0.999, and its states are held within three standard deviations.

    Parameters
    ----------
    video : str, path, array of shape (time, y, x), or xarray.Dataset
        The clip to learn from, or the result of `fit_lds(video, block=None)`.
    length : int, optional
        The number of frames to make. By default, it is the number that were fitted.
    order : int, optional
        The number of states. By default it is 50, or fewer if the clip is too short for that.
    seed : int, default=0
        The seed of the noise.
    frames : str or tuple of (int, int), optional
        The frames to fit, as "START:STOP" or (start, stop), counted from 0. By default, at most the first 300 are.
    resize : str, tuple of (int, int) or float, optional
        A new size in pixels, or a factor up to 4. A string is WIDTHxHEIGHT and a tuple is (height, width), so "320x240"
        and (240, 320) are the same size.
    fps : float, optional
        Frames are dropped, by their timestamps, down to this many a second. They are never repeated.
    gray : bool, default=False
        Whether to leave colour out.
    storage_options : dict, optional
        Settings for fsspec, such as {"anon": True} for a public bucket.

    Returns
    -------
    xarray.DataArray of shape (time, y, x), or (time, y, x, channel) if the source is in colour
        Lazy uint8 frames.

    Examples
    --------
    >>> new = dt.synthesize("camera.mp4", length=100, order=10, gray=True)
    >>> new.shape, new.dtype
    ((100, 64, 96), dtype('uint8'))
    """
    check_seed(seed)
    if length is not None and not 0 < length <= limits.FRAMES:
        raise InputError(f"length must be from 1 to {limits.FRAMES:,}, not {length}")
    if isinstance(video, xr.Dataset):
        if video["A"].ndim != 2:
            raise InputError("synthesis needs one fit of whole frames: fit_lds(video, block=None)")
        fit, shape, rate = video, video["mean"].shape, NOMINAL_RATE
    else:
        pixels, rate = _footage(video, Framing(frames, resize, fps), gray, storage_options)
        shape, side_by_side = pixels.shape[1:], pixels.reshape(*pixels.shape[:2], -1)
        usual_order = max(1, min(_ORDER, len(pixels) - 2, math.prod(shape)))
        fit = fit_lds(side_by_side, usual_order if order is None else order, block=None)
    length = length or fit.attrs["frames"]
    if fit.chunks:
        fit = fit[["A", "Q", "singular_values", "C", "mean"]].persist()  # C is large, and stays on the workers
    a, q, deviations = (fit[name].values for name in ("A", "Q", "singular_values"))
    with tasks.one_blas_thread():
        states = _states(a, q, deviations, length, seed)
    look, step = _in_bands(fit["mean"].data, fit["C"].data), max(1, _CHUNK_VALUES // math.prod(shape))
    chunks = (states[first : first + step] for first in range(0, length, step))
    new = tasks.stacked_rows(((tasks.call(_render, own, shape, *look), (len(own), *shape)) for own in chunks), np.uint8)
    return xr.DataArray(new, {"time": np.arange(length) / rate}, DIMS[: new.ndim], "video")


def write_video(video: xr.DataArray, url: str, storage_options: files.Options = None) -> None:
    """Encode a lazy video as an MP4, a few chunks at a time."""
    chunks = tasks.run_in_order(video.data.to_delayed(optimize_graph=False).ravel(), lambda chunk: chunk, ahead=1)
    frames = (frame for _, chunk in chunks for frame in chunk)
    with files.writing(url, storage_options) as file:
        write_mp4(file, zip(video["time"].values, progress.counted("Encoding", frames, len(video)), strict=True))


def _footage(video: Any, framing: Framing, gray: bool, options: files.Options) -> tuple[Any, float]:
    is_file = isinstance(video, str | os.PathLike) and os.path.isfile(video)
    clip = open_pixels(video if is_file else open_footage(video, options), framing, False, options)
    tints = (np.abs(frame.picture.chroma.astype(int) - NEUTRAL).max() for frame in clip.frames(clip.numbers[:1]))
    if not gray and max(tints) > 1:
        clip = ClipPixels(clip.source, clip.clip, clip.name, framing, True, clip.index)
    most = _FITTED_VALUES // math.prod(clip.shape[1:])
    if (framing.frames and clip.shape[0] > most) or most < 3:
        raise InputError(
            f"{clip.name}: at most {most:,} frames of the shape {clip.shape[1:]} can be fitted; give --resize"
        )
    count = clip.shape[0] if framing.frames else min(clip.shape[0], _FITTED_FRAMES, most)
    if count < clip.shape[0]:
        Notes().add(f"The first {count} frames of {clip.name} were fitted; --frames chooses others.")
        first_frames = dataclasses.replace(framing, frames=(0, clip.numbers[count - 1] + 1 - clip.clip.start))
        clip = ClipPixels(clip.source, clip.clip, clip.name, first_frames, clip.color, clip.index)
    times = clip.index.times[clip.numbers]
    pixels = clip[:] if math.prod(clip.shape) <= _FITTED_AT_ONCE else lazy_pixels(clip)
    return pixels, (count - 1) / (times[-1] - times[0]) if count > 1 else NOMINAL_RATE


def _states(a: np.ndarray, q: np.ndarray, deviations: np.ndarray, length: int, seed: int) -> np.ndarray:
    values, vectors = np.linalg.eigh(q)
    a, shaping = stabilise(a, _LARGEST_POLE), (vectors * np.sqrt(values.clip(min=0))) @ vectors.T
    random = np.random.default_rng(seed)
    state, states = random.standard_normal(len(a)) * deviations, np.empty((length, len(a)), np.float32)
    lowest, highest = -_FURTHEST * deviations, _FURTHEST * deviations
    for time, noise in enumerate(random.standard_normal((length, len(a))) @ shaping.T):
        state = states[time] = np.minimum(np.maximum(state, lowest), highest)
        state = a @ state + noise
    return states


def _in_bands(mean: Any, c: Any) -> list[Any]:
    """The mean image and then each band of rows of C, or tasks that give them."""
    if isinstance(c, np.ndarray):
        return [np.asarray(mean), c] if c.size <= _FITTED_AT_ONCE else [tasks.shared(np.asarray(mean)), tasks.shared(c)]
    arrays = da.asarray(mean).rechunk(-1), c.rechunk({1: -1, 2: -1})
    return [part for array in arrays for part in array.to_delayed(optimize_graph=False).flat]


def _render(states: np.ndarray, shape: tuple[int, ...], mean: np.ndarray, *bands: np.ndarray) -> np.ndarray:
    frames, step, done = np.empty((len(states), mean.size), np.uint8), max(256, _TILE_VALUES // len(states)), 0
    for band in bands:
        columns = band.reshape(-1, band.shape[-1])
        for tile in np.split(columns, range(step, len(columns), step)):
            pixels = slice(done, done + len(tile))
            frames[:, pixels], done = to_bytes(states @ tile.T + mean.ravel()[pixels]), pixels.stop
    return frames.reshape(-1, *shape)
