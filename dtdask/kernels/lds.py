"""Fits of the linear dynamical system x(k+1) = A x(k) + v(k), y(k) = C x(k) + mean, v ~ N(0, Q).

Equations 2 to 6 of Fujita and Nayar (2003). The SVD of the pixels is read from their Gram matrix.
"""

from typing import NamedTuple

import numpy as np

from dtdask.kernels.eigen import leading_eigenpairs
from dtdask.kernels.jit import summing_kernel

_EXACT_IN_FLOAT32 = 256  # products of 8-bit differences sum without rounding over this many pixels


class Fits(NamedTuple):
    """One fit for each block. The rows and columns of states past a block's rank are zero."""

    A: np.ndarray  # (block, state, state)
    Q: np.ndarray  # (block, state, state)
    singular_values: np.ndarray  # (block, state), divided by the root of the number of frames
    rank: np.ndarray  # (block,)
    C: np.ndarray  # (block, pixel, state), with no blocks unless asked for


def rank_tolerance(center: bool) -> float:
    """States whose singular value is under this fraction of the largest are dropped."""
    return 1e-3 if center else 1e-5  # uncentred, the largest is the mean image, which dwarfs all motion


def fit_blocks(blocks: np.ndarray, order: int, center: bool = True, keep_c: bool = False) -> Fits:
    """Fit each block of (block, time, pixel)."""
    count, frames, pixels = blocks.shape
    narrow = blocks.dtype == np.uint8 and frames <= pixels <= _EXACT_IN_FLOAT32
    fits = Fits(
        np.zeros((count, order, order)),
        np.zeros((count, order, order)),
        np.zeros((count, order)),
        np.zeros(count, np.int64),
        np.zeros((count if keep_c else 0, pixels, order), np.float32),
    )
    blocks = np.ascontiguousarray(blocks, np.uint8 if narrow else np.float64)
    scratch = np.empty((frames, pixels), np.float32 if narrow else np.float64)
    _fit_blocks(blocks, center, rank_tolerance(center) ** 2, scratch, *fits)
    return fits


@summing_kernel
def _fit_blocks(
    blocks: np.ndarray,
    center: bool,
    tolerance: float,
    y: np.ndarray,
    a: np.ndarray,
    q: np.ndarray,
    singular_values: np.ndarray,
    ranks: np.ndarray,
    c: np.ndarray,
) -> None:
    frames, pixels = y.shape
    number = y.dtype.type
    for b in range(len(blocks)):
        # Measuring from the first frame keeps whole numbers whole, and a still block exactly zero.
        origin = blocks[b, 0].astype(y.dtype) * number(center)
        for t in range(frames):
            for i in range(pixels):
                y[t, i] = number(blocks[b, t, i]) - origin[i]
        if frames <= pixels:
            gram = (y @ y.T).astype(np.float64)
            if center:
                centre_gram(gram)
            values, v = leading_eigenpairs(gram, a.shape[1], tolerance)
        else:
            wide = y.astype(np.float64)
            wide -= wide.sum(axis=0) / frames * center
            values, u = leading_eigenpairs(wide.T @ wide, a.shape[1], tolerance)
            v = u @ wide.T / np.sqrt(values).reshape(-1, 1)
        rank = ranks[b] = len(values)
        if rank == 0:
            continue
        s = np.sqrt(values)
        columns = v.astype(y.dtype) @ y
        for k in range(rank):
            sign = sign_of_largest(columns[k])
            for t in range(frames):
                v[k, t] *= sign
            if len(c):
                for i in range(pixels):
                    c[b, i, k] = columns[k, i] * (sign / s[k])
            singular_values[b, k] = s[k] / np.sqrt(frames)
        fit_dynamics(s, v, a[b], q[b])


@summing_kernel
def centre_gram(gram: np.ndarray) -> None:
    """Turn the Gram matrix of frames, in place, into that of the frames less their mean."""
    size = len(gram)
    means = np.zeros(size)
    for i in range(size):
        for j in range(size):
            means[j] += gram[i, j]
    means /= size
    means -= means.mean() / 2
    for i in range(size):
        for j in range(size):
            gram[i, j] -= means[i] + means[j]


@summing_kernel
def sign_of_largest(column: np.ndarray) -> float:
    """The sign of the first entry that is, within rounding, the largest in size."""
    largest = abs(column[0])
    for value in column:
        largest = max(largest, abs(value))
    for value in column:
        if abs(value) >= largest * (1 - 1e-5):
            return 1.0 if value > 0 else -1.0
    return 1.0


@summing_kernel
def fit_dynamics(s: np.ndarray, v: np.ndarray, a: np.ndarray, q: np.ndarray) -> None:
    """Write A = X₁ X₀⁺ and Q, for the states X = diag(s) V, into the corners of `a` and `q`.

    V has orthonormal rows, so V₀V₀ᵀ is the identity less one outer product, and inverts in closed form.
    """
    rank, frames = v.shape
    past, future, last = v[:, :-1].copy(), v[:, 1:].copy(), v[:, -1].copy()
    step = future @ past.T
    spare = 1 - last @ last
    if spare > 1e-9:
        step += np.outer(step @ last, last / spare)
    else:  # X₀ has lost a direction; the pseudo-inverse is blind to it
        step -= np.outer(step @ (last / s**2), last) / ((last / s) @ (last / s))
    noise = future - step @ past
    covariance = noise @ noise.T
    for i in range(rank):
        for j in range(rank):
            a[i, j] = step[i, j] * s[i] / s[j]
            q[i, j] = covariance[i, j] * s[i] * s[j] / (frames - 1)


def stabilise(a: np.ndarray, largest_pole: float) -> np.ndarray:
    """Scale each A of (..., state, state) whose poles reach past `largest_pole` until they do not."""
    radius = np.abs(np.linalg.eigvals(a)).max(axis=-1)
    return a * (largest_pole / np.maximum(radius, largest_pole))[..., None, None]
