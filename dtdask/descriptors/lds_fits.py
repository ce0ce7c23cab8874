"""The fit of one window, in bands of rows. A NumPy array is fitted at once, and a dask array by tasks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dtdask.core import tasks
from dtdask.kernels.eigen import leading_eigenpairs
from dtdask.kernels.grid import block_corners
from dtdask.kernels.lds import centre_gram, fit_blocks, fit_dynamics, rank_tolerance, sign_of_largest
from dtdask.kernels.pixels import as_pixels, cut_blocks

DIMS = {
    "A": ("state", "from_state"),
    "Q": ("state", "from_state"),
    "singular_values": ("state",),
    "rank": (),
    "C": ("y", "x", "state"),
    "mean": ("y", "x"),
}

_TILE_VALUES = 1 << 23


def block_fits(pixels: Any, order: int, block: int, center: bool) -> dict[str, Any]:
    """Each variable, with the leading axes (block_y, block_x)."""
    grid, height = block_corners(pixels.shape[1:], (block, block)), _band_height(pixels, 8 * _TILE_VALUES)
    rows = len(grid) if height == pixels.shape[1] else max(1, height // block)
    grids = [grid[first : first + rows] for first in range(0, len(grid), rows)]
    bands, call = [], _call_for(pixels)
    for corners in grids:
        top, bottom = corners[0, 0, 0], corners[-1, 0, 0] + block
        bands.append(call(_fit_band, _rows(pixels, top, bottom), corners - (top, 0), block, order, center))
    sizes, heights = {"state": order, "from_state": order, "y": block, "x": block}, tuple(map(len, grids))
    return {name: _joined(bands, name, (heights, grid.shape[1], *map(sizes.get, dims))) for name, dims in DIMS.items()}


def frame_fit(pixels: Any, order: int, center: bool) -> dict[str, Any]:
    """The bands' Gram matrices add up to that of the whole frames, from which each band then gets its rows of C."""
    (_, height, width), rows, call = pixels.shape, _band_height(pixels, _TILE_VALUES), _call_for(pixels)
    tops = range(0, height, rows)
    parts = [_rows(pixels, top, top + rows) for top in tops]
    grams = (call(_gram, part, center) for part in parts)
    states = call(_states, sum(grams) if call is _call_now else tasks.tree(_add, list(grams)), order, center)
    columns = [call(_columns, part, states, order, center) for part in parts]
    signs = call(np.sign, call(_extremes, *(call(_extremes, column) for column in columns)))
    small = [call(_dynamics, states, signs, order)]
    bands = [call(_appearance, part, column, signs, center) for part, column in zip(parts, columns, strict=True)]
    sizes = {"state": order, "from_state": order, "y": tuple(min(rows, height - top) for top in tops), "x": width}
    return {
        name: _joined(bands if "y" in dims else small, name, tuple(map(sizes.get, dims))) for name, dims in DIMS.items()
    }


def _call_for(pixels: Any) -> Callable[..., Any]:
    """How to call a function on these pixels: at once if they are in memory, and otherwise as a task."""
    return _call_now if isinstance(pixels, np.ndarray) else tasks.call


def _call_now(function: Callable[..., Any], *arguments: Any) -> Any:
    with tasks.one_blas_thread():
        return function(*arguments)


def _band_height(pixels: Any, values: int) -> int:
    """Whole chunks of rows are fitted together, in bands small enough that a long window fits in memory."""
    chunk = pixels.shape[1] if isinstance(pixels, np.ndarray) else max(pixels.chunks[1])
    return max(1, min(chunk, values // (len(pixels) * pixels.shape[2])))


def _rows(pixels: Any, top: int, bottom: int) -> Any:
    """A band, or a task that gives it."""
    band = pixels if bottom - top >= pixels.shape[1] else pixels[:, top:bottom]
    if isinstance(band, np.ndarray):
        return band
    return (band if band.npartitions == 1 else band.rechunk(-1)).to_delayed(optimize_graph=False).item()


def _joined(bands: Sequence[Any], name: str, shape: tuple[Any, ...]) -> Any:
    """One variable, with the bands joined along its first axis. `shape[0]` may be a tuple of the bands' heights."""
    if isinstance(bands[0], dict):
        return bands[0][name] if len(bands) == 1 else np.concatenate([band[name] for band in bands])
    dtype = np.int64 if name == "rank" else np.float32 if "y" in DIMS[name] else np.float64
    shapes = [(height, *shape[1:]) for height in shape[0]] if shape and isinstance(shape[0], tuple) else [shape]
    return tasks.stacked_rows(zip(bands, shapes, strict=True), dtype, name)


def _fit_band(pixels: np.ndarray, corners: np.ndarray, block: int, order: int, center: bool) -> dict[str, np.ndarray]:
    blocks = cut_blocks(as_pixels(pixels), corners.reshape(-1, 2), block, block)
    fits = fit_blocks(blocks.reshape(*blocks.shape[:2], -1), order, center, keep_c=True)._asdict()
    fits |= {"C": fits["C"].reshape(-1, block, block, order), "mean": _mean(blocks.swapaxes(0, 1), center)}
    return {name: value.reshape(*corners.shape[:2], *value.shape[1:]) for name, value in fits.items()}


def _mean(pixels: np.ndarray, center: bool) -> np.ndarray:
    """Each pixel's mean over time, or zeros if the fit is not centred."""
    sums = pixels.sum(axis=0, dtype=np.min_scalar_type(255 * len(pixels)) if pixels.dtype == np.uint8 else np.float64)
    return (sums * (center / len(pixels))).astype(np.float32)


def _appearance(pixels: np.ndarray, columns: np.ndarray, signs: np.ndarray, center: bool) -> dict[str, np.ndarray]:
    """The variables of a band that lie along its pixels."""
    return {"C": columns * signs, "mean": _mean(pixels, center)}


def _add(*grams: np.ndarray) -> np.ndarray:
    return np.sum(grams, axis=0)


def _from_first_frame(pixels: np.ndarray, center: bool) -> np.ndarray:
    """As in `fit_blocks`, a still pixel is then exactly zero, and the mean is taken out of the Gram matrix."""
    y = pixels.reshape(len(pixels), -1).astype(np.float64)
    if center:
        y -= y[0].copy()
    return y


def _gram(pixels: np.ndarray, center: bool) -> np.ndarray:
    y = _from_first_frame(pixels, center)
    return y @ y.T


def _states(gram: np.ndarray, order: int, center: bool) -> tuple[np.ndarray, np.ndarray]:
    """The singular values of the frames, and their right singular vectors (state, time)."""
    gram = gram.copy()
    if center:
        centre_gram(gram)
    values, vectors = leading_eigenpairs(gram, order, rank_tolerance(center) ** 2)
    return np.sqrt(values), vectors


def _columns(pixels: np.ndarray, states: tuple[np.ndarray, np.ndarray], order: int, center: bool) -> np.ndarray:
    """The band's rows of C, shaped (y, x, state), before their signs are chosen."""
    s, v = states
    columns = np.zeros((pixels[0].size, order), np.float32)
    columns[:, : len(s)] = _from_first_frame(pixels, center).T @ (v.T / s)
    return columns.reshape(*pixels.shape[1:], order)


def _extremes(*bands: np.ndarray) -> np.ndarray:
    """For each state, the entry of C that is largest in size. The extremes of bands merge in the same way."""
    states = np.hstack([band.reshape(-1, band.shape[-1]).T for band in bands])
    return np.array([sign_of_largest(state) * np.abs(state).max() for state in np.ascontiguousarray(states)], "f4")


def _dynamics(states: tuple[np.ndarray, np.ndarray], signs: np.ndarray, order: int) -> dict[str, np.ndarray]:
    s, v = states
    a, q = np.zeros((2, order, order))
    if len(s):
        fit_dynamics(s, v * signs[: len(s), None], a, q)
    singular_values = np.pad(s, (0, order - len(s))) / np.sqrt(v.shape[1])
    return {"A": a, "Q": q, "singular_values": singular_values, "rank": np.array(len(s))}
