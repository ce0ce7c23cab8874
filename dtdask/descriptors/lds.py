"""LDS fits of lazy arrays. Lazy in, lazy out."""

from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from dtdask.core import tasks
from dtdask.core.errors import ClipError, InputError
from dtdask.kernels.eigen import leading_eigenpairs
from dtdask.kernels.grid import block_corners, covering
from dtdask.kernels.lds import centre_gram, fit_blocks, fit_dynamics, rank_tolerance, sign_of_largest
from dtdask.kernels.martin import martin_distances, observables
from dtdask.kernels.pixels import as_pixels, cut_blocks
from dtdask.kernels.responses import impulse_responses
from dtdask.video.lazy import as_video

_DIMS = {
    "A": ("state", "from_state"),
    "Q": ("state", "from_state"),
    "singular_values": ("state",),
    "rank": (),
    "C": ("y", "x", "state"),
    "mean": ("y", "x"),
}
_LONGEST_GRAM = 8192
_TILE_VALUES = 1 << 23


def fit_lds(
    video: Any, order: int = 10, block: int | None = 16, window: int | None = None, center: bool = True
) -> xr.Dataset:
    """Fit a linear dynamical system (LDS) to each block of a video.

    The pixels y(k) of frame k follow from a few hidden states x(k):

        x(k+1) = A x(k) + v(k),    y(k) = C x(k) + mean,    v ~ N(0, Q).

    C and the states come from the singular value decomposition of the frames, and A from least squares. These are
    equations 2 to 6 of the paper.

    Parameters
    ----------
    video : array of shape (time, y, x)
        A NumPy, dask or xarray array, with any chunks. RGB frames are turned to gray.
    order : int, default=10
        The number of states. A fit needs more frames than that.
    block : int or None, default=16
        The side of a square block, in pixels. Blocks at the edges overlap their neighbours. None fits whole frames.
    window : int, optional
        Each run of so many frames gets a fit of its own. The last one starts early, so that it is whole.
    center : bool, default=True
        Whether to remove each pixel's mean over time. The paper leaves it in.

    Returns
    -------
    xarray.Dataset
        The variables are `A` and `Q` (state, from_state), `C` (y, x, state), `mean` (y, x), `singular_values` (state)
        and `rank`. Before those axes come `window`, if one is given, and `block_y` and `block_x`, unless `block` is
        None. It is lazy if the video is.

        States past a fit's rank are zero. The largest entry of each column of C is positive, and the singular values
        are divided by the square root of the number of frames.

    References
    ----------
    Fujita and Nayar, "Recognition of dynamic textures using impulse responses of state variables", 2003.

    Examples
    --------
    >>> fit = dt.fit_lds(dt.open_video("camera.mp4"), order=5, block=16)
    >>> fit["A"].dims, fit["A"].shape
    (('block_y', 'block_x', 'state', 'from_state'), (4, 6, 5, 5))
    """
    video = as_video(video)
    frames, height, width = video.shape
    length, cell = window or frames, (block, block) if block else (height, width)
    if min(order, length, *cell) < 1 or order > cell[0] * cell[1]:
        raise InputError(f"order, block and window must be positive, and the order at most {cell[0] * cell[1]}")
    if not order < length <= frames or cell[0] > height or cell[1] > width:
        name, needed = video.attrs.get("path", "the video"), (max(length, order + 1), *cell)
        raise ClipError(f"{name} has the shape {video.shape}; a fit of order {order} needs windows of {needed}")
    if min(length, cell[0] * cell[1]) > _LONGEST_GRAM or (block is None and length > _LONGEST_GRAM):
        raise InputError(f"a fit of {length:,} large frames is past the limit of {_LONGEST_GRAM:,}; give a window")

    starts, tops, lefts = map(covering, video.shape, (length, *cell))
    pixels = da.asarray(video.data)
    windows = [pixels[start : start + length] for start in starts]
    fits = [_fit_blocks(w, order, block, center) if block else _fit_frames(w, order, center) for w in windows]
    lead = ("window", "block_y", "block_x") if block else ("window",)
    fit = xr.Dataset({name: (lead + dims, da.stack([f[name] for f in fits])) for name, dims in _DIMS.items()})
    fit = fit.assign_coords(start=("window", starts)).assign_attrs(order=order, frames=length, center=int(center))
    if block:
        fit = fit.assign_coords(top=("block_y", tops), left=("block_x", lefts))
    fit = fit if window else fit.squeeze("window", drop=True)
    return fit if video.chunks else fit.compute()


def _fit_blocks(pixels: Any, order: int, block: int, center: bool) -> dict[str, Any]:
    # Whole chunks of rows are fitted together, in bands small enough that a long window fits in memory.
    rows = max(1, min(max(pixels.chunks[1]), 8 * _TILE_VALUES // (len(pixels) * pixels.shape[2])) // block)
    grid, bands = block_corners(pixels.shape[1:], (block, block)), []
    for first in range(0, len(grid), rows):
        tops = grid[first : first + rows, 0, 0]
        (band,) = pixels[:, tops[0] : tops[-1] + block].rechunk(-1).to_delayed(optimize_graph=False).flat
        corners = grid[first : first + rows] - (tops[0], 0)
        # C and the mean have a task of their own, so that they cost nothing unless they are used.
        small, large = (tasks.call(_fit_band, band, corners, block, order, center, keep) for keep in (False, True))
        sizes = {"state": order, "from_state": order, "y": block, "x": block}
        bands.append({
            name: da.from_delayed(
                tasks.call(dict.get, large if "y" in dims else small, name),
                (*corners.shape[:2], *(sizes[dim] for dim in dims)),
                np.int64 if name == "rank" else np.float32 if "y" in dims else np.float64,
            )
            for name, dims in _DIMS.items()
        })  # fmt: skip
    return {name: da.concatenate([band[name] for band in bands]) for name in _DIMS}


def _fit_band(
    pixels: np.ndarray, corners: np.ndarray, block: int, order: int, center: bool, keep_c: bool
) -> dict[str, np.ndarray]:
    blocks = cut_blocks(as_pixels(pixels), corners.reshape(-1, 2), block, block)
    fits = fit_blocks(blocks.reshape(*blocks.shape[:2], -1), order, center, keep_c)._asdict()
    if keep_c:
        mean = (blocks.mean(axis=1, dtype=np.float64) * center).astype(np.float32)
        fits = {"C": fits["C"].reshape(-1, block, block, order), "mean": mean}
    return {name: value.reshape(*corners.shape[:2], *value.shape[1:]) for name, value in fits.items() if len(value)}


def _fit_frames(pixels: Any, order: int, center: bool) -> dict[str, Any]:
    frames, _, width = pixels.shape
    bands = pixels.rechunk((-1, max(1, min(max(pixels.chunks[1]), _TILE_VALUES // (frames * width))), -1))
    parts = list(bands.to_delayed(optimize_graph=False).flat)
    gram = tasks.tree(_add, [tasks.call(_gram, part, center) for part in parts])
    states = tasks.call(_states, gram, order, center)
    columns = [tasks.call(_columns, part, states, order, center) for part in parts]
    signs = tasks.call(np.sign, tasks.call(_extremes, *(tasks.call(_extremes, column) for column in columns)))
    small = tasks.call(_dynamics, states, signs, order)
    fit = {
        name: da.from_delayed(tasks.call(dict.get, small, name), (order,) * len(dims), int if name == "rank" else float)
        for name, dims in _DIMS.items()
        if "y" not in dims
    }
    signed = zip((tasks.call(np.multiply, column, signs) for column in columns), bands.chunks[1], strict=True)
    fit["C"] = da.concatenate([da.from_delayed(column, (rows, width, order), np.float32) for column, rows in signed])
    return fit | {"mean": (bands.mean(axis=0) * center).astype(np.float32)}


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
    gram = gram.copy()
    if center:
        centre_gram(gram)
    values, vectors = leading_eigenpairs(gram, order, rank_tolerance(center) ** 2)
    return np.sqrt(values), vectors


def _columns(pixels: np.ndarray, states: tuple[np.ndarray, np.ndarray], order: int, center: bool) -> np.ndarray:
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


def impulse_response(fit: Any, steps: int = 20) -> xr.DataArray:
    """Follow the states of each system after an impulse.

    The response is x(k) = Aᵏ [1, ..., 1]ᵀ for k from 0, which is equation 7 of the paper.

    Parameters
    ----------
    fit : xarray.Dataset, or array of shape (..., state, state)
        The result of `fit_lds`, or the matrices A alone.
    steps : int, default=20
        The number of points in each response.

    Returns
    -------
    xarray.DataArray of shape (..., step, state)
        The responses. They are lazy if the fit is, and its C is never computed for them.

    References
    ----------
    Fujita and Nayar, "Recognition of dynamic textures using impulse responses of state variables", 2003.

    Examples
    --------
    >>> dt.impulse_response(np.diag([0.5, -1.0]), steps=3).values.tolist()
    [[1.0, 1.0], [0.5, -1.0], [0.25, 1.0]]
    """
    if steps < 1:
        raise InputError(f"steps must be at least 1, not {steps}")
    a = fit["A"] if isinstance(fit, xr.Dataset) else xr.DataArray(fit)
    a = a.rename(dict(zip(a.dims[-2:], _DIMS["A"], strict=True)))
    return xr.apply_ufunc(
        impulse_responses, a, kwargs={"steps": steps}, dask="parallelized", output_dtypes=[float],
        input_core_dims=[_DIMS["A"]], output_core_dims=[("step", "state")],
        dask_gufunc_kwargs={"output_sizes": {"step": steps}},
    ).rename("impulse_response")  # fmt: skip


def martin_distance(first: Any, second: Any) -> np.ndarray:
    """Give the squared Martin distance from each system of one set to each system of another.

    It is -log Π cos² θ, over the principal angles θ between the ranges of the two observability matrices [C; CA; CA²;
    ...]. So it does not depend on the basis of the states. Each A is first scaled until its poles lie within a circle
    of radius 0.99.

    Parameters
    ----------
    first, second : xarray.Dataset, or tuple of (A, C)
        Results of `fit_lds`, or pairs of arrays shaped (..., state, state) and (..., pixel, state). Both must have the
        same numbers of states and pixels.

    Returns
    -------
    ndarray
        The distances, with the leading axes of `first` and then those of `second`. They are computed at once.

    References
    ----------
    Fujita and Nayar, "Recognition of dynamic textures using impulse responses of state variables", 2003.

    Examples
    --------
    For one state with the poles a and b, cos² θ is (1 - a²)(1 - b²) / (1 - ab)². Here that is 0.64.

    >>> slow, quick = ([[0.6]], [[1.0]]), ([[0.0]], [[1.0]])
    >>> round(float(np.exp(-dt.martin_distance(slow, quick))), 4)
    0.64
    >>> fit = dt.fit_lds(dt.open_video("camera.mp4"), order=5)
    >>> dt.martin_distance(fit.isel(block_y=0), fit).shape
    (6, 4, 6)
    """
    systems, shapes = [], []
    for fit in (first, second):
        a, c = map(np.asarray, fit[["A", "C"]].compute().values() if isinstance(fit, xr.Dataset) else fit)
        shapes.append(a.shape[:-2])
        a = a.reshape(-1, *a.shape[-2:])
        systems.append(observables(a, c.reshape(len(a), -1, a.shape[-1])))
    if systems[0].C.shape[1:] != systems[1].C.shape[1:]:
        raise InputError(f"the fits differ in (order, pixels): {systems[0].C.shape[1:]} and {systems[1].C.shape[1:]}")
    return martin_distances(*systems).reshape(shapes[0] + shapes[1])
