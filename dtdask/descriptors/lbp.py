"""LBP codes and histograms of lazy arrays. Lazy in, lazy out; no chunking leaves a seam."""

import itertools
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from dtdask.core.errors import ClipError, InputError
from dtdask.descriptors.histograms import MeanImageHistogram, PatchHistograms, SuperHistogram
from dtdask.kernels.lbp import PLANE_AXES, Pattern, code_volume, count_codes, patch_edges
from dtdask.video.lazy import as_video, is_plain_video


def lbp_codes(
    video: Any, radius: float = 2, neighbors: int = 8, mapping: str = "plain", plane: str = "xy", time_radius: float = 1
) -> xr.DataArray:
    """Give each pixel its local binary pattern (LBP).

    The code of a pixel c is Σ 2ᵖ [g(p) ≥ g(c)] over its P neighbours. Neighbour p lies at row -R sin(2πp/P) and column
    R cos(2πp/P), and its gray level g(p) is interpolated bilinearly. A difference under 1e-9 is a tie.

    Parameters
    ----------
    video : array of shape (time, y, x)
        A NumPy, dask or xarray array, with any chunks. RGB frames are turned to gray.
    radius : float, default=2
        The radius R of the ring of neighbours, in pixels.
    neighbors : int, default=8
        The number P of neighbours, from 4 to 16, or to 24 with a uniform mapping.
    mapping : {"plain", "uniform", "rotation-invariant", "rotation-invariant-uniform"}, default="plain"
        How codes are put in bins. With 8 neighbours, these give 256, 59, 36 and 10 bins.
    plane : {"xy", "xt", "yt"}, default="xy"
        The plane in which the ring lies. The last two run through time.
    time_radius : float, default=1
        The radius along time, in frames, for the planes "xt" and "yt".

    Returns
    -------
    xarray.DataArray of shape (time, y, x)
        The bin of each pixel whose whole ring is in the video, so each edge of the plane loses its radius, rounded up.
        It is lazy if the video is.

    References
    ----------
    Ren, Jiang and Yuan, "Dynamic texture recognition using enhanced LBP features", 2013.

    Examples
    --------
    Only the neighbour on the right, which is number 0, is as bright as this centre.

    >>> frame = np.array([[0, 0, 0], [0, 5, 9], [0, 0, 0]], np.uint8)
    >>> dt.lbp_codes(frame[None], radius=1).item()
    1
    >>> dt.lbp_codes(dt.open_video("camera.mp4"), radius=2).shape
    (48, 60, 92)
    """
    if plane not in PLANE_AXES:
        raise InputError(f"plane must be xy, xt or yt, not {plane!r}")
    video, pattern = as_video(video), Pattern(radius, neighbors, mapping, plane, time_radius)
    _check_size(video.shape, [2 * margin + 1 for margin in pattern.margins], video)
    inner = video[
        tuple(slice(margin, size - margin) for margin, size in zip(pattern.margins, video.shape, strict=True))
    ]
    if video.chunks is None:
        codes = code_volume(video.data, pattern)
    else:
        haloed, chunks = _with_halos(video.data, pattern.margins)
        codes = haloed.map_blocks(code_volume, pattern, chunks=chunks, meta=np.empty((0, 0, 0), pattern.code_type))
    return xr.DataArray(codes, inner.coords, inner.dims, "lbp")


def lbp_histograms(
    video: Any, radius: float = 2, patches: Any = (3, 3), neighbors: int = 8, mapping: str = "plain"
) -> xr.DataArray:
    """Count the codes of `lbp_codes` in each patch of each frame.

    Parameters
    ----------
    video : array of shape (time, y, x)
        A NumPy, dask or xarray array, with any chunks. RGB frames are turned to gray.
    radius : float, default=2
        The radius R of the ring of neighbours, in pixels.
    patches : tuple of (int, int), str or int, default=(3, 3)
        The rows and columns of patches, each of which has a histogram of its own. A string is ROWSxCOLUMNS.
    neighbors : int, default=8
        The number P of neighbours, from 4 to 16, or to 24 with a uniform mapping.
    mapping : {"plain", "uniform", "rotation-invariant", "rotation-invariant-uniform"}, default="plain"
        How codes are put in bins. With 8 neighbours, these give 256, 59, 36 and 10 bins.

    Returns
    -------
    xarray.DataArray of shape (time, patch, bin)
        Whole counts, which are lazy if the video is. The patches split the coded pixels as `numpy.array_split` does,
        and are numbered row by row.

    References
    ----------
    Ren, Jiang and Yuan, "Dynamic texture recognition using enhanced LBP features", 2013.

    Examples
    --------
    >>> counts = dt.lbp_histograms(dt.open_video("camera.mp4"), patches=(2, 2), mapping="uniform")
    >>> counts.shape
    (48, 4, 59)
    >>> int(counts[0].sum()) == 60 * 92
    True
    """
    video, descriptor = as_video(video), SuperHistogram(radius, neighbors, mapping, patches)
    _check_size(video.shape, descriptor.smallest, video)
    counts = _count(video.data, descriptor, each_frame=True)
    coords = {name: coord for name, coord in video.coords.items() if coord.dims == ("time",)}
    return xr.DataArray(counts, coords, ("time", "patch", "bin"), "lbp_histograms")


def pooled_histograms(video: Any, descriptor: PatchHistograms) -> xr.DataArray:
    """Each patch's histogram over all frames, or that of the mean frame, shaped (patch, bin)."""
    pixels = video if is_plain_video(video) else as_video(video).data
    _check_size(pixels.shape, descriptor.smallest, video)
    if isinstance(descriptor, MeanImageHistogram):
        pixels = pixels.mean(axis=0, dtype=np.float64, keepdims=True)
    counts = _count(pixels, descriptor, each_frame=False).sum(axis=0)
    return xr.DataArray(counts / counts.sum(axis=1, keepdims=True), dims=("patch", "bin"), name=descriptor.name)


def _check_size(shape: tuple[int, ...], smallest: Any, video: Any) -> None:
    if any(size < needed for size, needed in zip(shape, smallest, strict=True)):
        name = getattr(video, "attrs", {}).get("path", "the video")
        raise ClipError(f"{name} has the shape {shape}, and these settings need at least {tuple(smallest)}")


def _count(pixels: Any, descriptor: PatchHistograms, each_frame: bool) -> Any:
    """Counts (time, patch, bin), for each frame or for each chunk of frames."""
    pattern = descriptor.pattern
    sizes = zip(pixels.shape[1:], pattern.margins[1:], descriptor.patches, strict=True)
    edges = tuple(patch_edges(size - 2 * margin, parts) for size, margin, parts in sizes)
    if not isinstance(pixels, da.Array):
        return _count_chunk(pixels, pattern, edges, each_frame)
    haloed, chunks = _with_halos(pixels, pattern.margins)
    shape = (descriptor.width // pattern.bins, pattern.bins)
    time = chunks[0] if each_frame else (1,) * len(chunks[0])
    tiles = []
    for (row, rows), (column, columns) in itertools.product(*map(enumerate, chunks[1:])):
        corner = (sum(chunks[1][:row]), sum(chunks[2][:column]))
        local = tuple((e - at).clip(0, size) for e, at, size in zip(edges, corner, (rows, columns), strict=True))
        tile = haloed.blocks[:, row, column]
        meta = np.empty((0, 0, 0), np.int64)
        tiles.append(tile.map_blocks(_count_chunk, pattern, local, each_frame, chunks=(time, *shape), meta=meta))
    return tiles[0] if len(tiles) == 1 else da.stack(tiles).sum(axis=0)


def _count_chunk(pixels: np.ndarray, pattern: Pattern, edges: Any, each_frame: bool) -> np.ndarray:
    return count_codes(pixels[:, None] if each_frame else pixels[None], pattern, edges)


def _with_halos(pixels: Any, margins: tuple[int, int, int]) -> tuple[Any, tuple[tuple[int, ...], ...]]:
    """Chunks that overlap by their margins, and the chunks of the pixels that they code."""
    if not any(margin and blocks > 1 for margin, blocks in zip(margins, pixels.numblocks, strict=True)):
        haloed = pixels
    else:
        roomy = [
            da.overlap.ensure_minimum_chunksize(m + 1, sizes) for m, sizes in zip(margins, pixels.chunks, strict=True)
        ]
        haloed = da.overlap.overlap(pixels.rechunk(roomy), dict(enumerate(margins)), "none")
    inner = zip(margins, haloed.chunks, strict=True)
    return haloed, tuple(tuple(size - 2 * margin for size in sizes) for margin, sizes in inner)
