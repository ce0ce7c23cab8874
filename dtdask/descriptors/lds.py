"""LDS fits of lazy arrays. Lazy in, lazy out."""

from typing import Any

import numpy as np
import xarray as xr

from dtdask.core.errors import ClipError, InputError
from dtdask.descriptors.lds_fits import DIMS, block_fits, frame_fit
from dtdask.kernels.grid import covering
from dtdask.kernels.martin import martin_distances, observables
from dtdask.kernels.responses import impulse_responses
from dtdask.video.lazy import as_video

_LONGEST_GRAM = 8192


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
    windows = [video.data[start : start + length] for start in starts] if window else [video.data]
    fits = [block_fits(w, order, block, center) if block else frame_fit(w, order, center) for w in windows]
    lead, coords = ("window",) * bool(window), {"start": ("window", starts)} if window else {}
    if block:
        lead, coords = (*lead, "block_y", "block_x"), coords | {"top": ("block_y", tops), "left": ("block_x", lefts)}
    variables = {
        name: (lead + dims, np.stack([fit[name] for fit in fits]) if window else fits[0][name])
        for name, dims in DIMS.items()
    }
    return xr.Dataset(variables, coords, {"order": order, "frames": length, "center": int(center)})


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
        The responses. They are lazy if the fit is.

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
    a = a.rename(dict(zip(a.dims[-2:], DIMS["A"], strict=True)))
    return xr.apply_ufunc(
        impulse_responses, a, kwargs={"steps": steps}, dask="parallelized", output_dtypes=[float],
        input_core_dims=[DIMS["A"]], output_core_dims=[("step", "state")],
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
