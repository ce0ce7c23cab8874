"""Fits of the linear dynamical system x(k+1) = A x(k) + v(k), y(k) = C x(k) + mean, v ~ N(0, Q).

Equations 2 to 6 of Fujita and Nayar (2003). The SVD of the pixels is read from their Gram matrix.
"""

from typing import NamedTuple

import numpy as np

from dtdask.kernels.eigen import dot, leading_eigenpairs
from dtdask.kernels.jit import summing_kernel
from dtdask.kernels.lanes import LANES, aligned, load, total
from dtdask.kernels.pixels import as_pixels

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
    scratch = aligned((frames, pixels), np.float32 if narrow else np.float64)
    _fit_blocks(as_pixels(blocks), center, rank_tolerance(center) ** 2, scratch, *fits)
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
        for t in range(frames):
            for i in range(pixels):
                y[t, i] = number(blocks[b, t, i]) - number(blocks[b, 0, i]) * number(center)
        s, v = _right_singular_pairs(y, a.shape[1], center, tolerance)
        rank = ranks[b] = len(s)
        if rank == 0:
            continue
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
def _right_singular_pairs(y: np.ndarray, order: int, center: bool, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Of the pixels (time, pixel), from the smaller of their two Gram matrices. `y` may be centred in place."""
    frames, pixels = y.shape
    for i in range(pixels if center and frames > pixels else 0):
        mean = 0.0
        for t in range(frames):
            mean += y[t, i] / frames
        for t in range(frames):
            y[t, i] -= mean
    rows = y if frames <= pixels else y.T.copy()
    gram = _gram(rows) if rows.shape[1] % LANES == 0 else (rows @ rows.T).astype(np.float64)
    if center and frames <= pixels:
        centre_gram(gram)
    s, vectors = leading_eigenpairs(gram, order, tolerance)
    v = vectors if frames <= pixels else np.empty((len(s), frames))
    for k in range(len(s)):
        s[k] = np.sqrt(s[k])
        for t in range(frames if frames > pixels else 0):
            v[k, t] = dot(vectors[k], y[t]) / s[k]
    return s, v


@summing_kernel
def _gram(rows: np.ndarray) -> np.ndarray:
    """The products of all pairs of rows, two by two. It does half the work of a general product of matrices."""
    count, size = rows.shape
    gram = np.empty((count, count))
    for i in range(0, count, 2):
        next_i = min(i + 1, count - 1)
        for j in range(0, i + 1, 2):
            next_j = min(j + 1, count - 1)
            a, b = load(rows, i * size), load(rows, next_i * size)
            c, d = load(rows, j * size), load(rows, next_j * size)
            ac, ad, bc, bd = a * c, a * d, b * c, b * d
            for at in range(LANES, size, LANES):
                a, b = load(rows, i * size + at), load(rows, next_i * size + at)
                c, d = load(rows, j * size + at), load(rows, next_j * size + at)
                ac, ad, bc, bd = ac + a * c, ad + a * d, bc + b * c, bd + b * d
            gram[i, j] = gram[j, i] = total(ac)
            gram[i, next_j] = gram[next_j, i] = total(ad)
            gram[next_i, j] = gram[j, next_i] = total(bc)
            gram[next_i, next_j] = gram[next_j, next_i] = total(bd)
    return gram


@summing_kernel
def centre_gram(gram: np.ndarray) -> None:
    """Turn the Gram matrix of frames, in place, into that of the frames less their mean."""
    size = len(gram)
    means, half_mean = np.zeros(size), 0.0
    for i in range(size):
        for j in range(size):
            means[j] += gram[i, j]
    for i in range(size):
        means[i] /= size
        half_mean += means[i] / (2 * size)
    for i in range(size):
        for j in range(size):
            gram[i, j] -= (means[i] - half_mean) + (means[j] - half_mean)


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
    last, pull = v[:, -1].copy(), np.empty(rank)
    spare = 1 - dot(last, last)
    for j in range(rank):
        pull[j] = last[j] / spare if spare > 1e-9 else last[j] / s[j] ** 2
    # Where X₀ has lost a direction, the pseudo-inverse is blind to it.
    factor = 1.0 if spare > 1e-9 else -1 / dot(pull, last)
    step, noise = np.empty(rank), np.empty((rank, frames - 1))
    for i in range(rank):
        for j in range(rank):
            step[j] = dot(v[i][1:], v[j])
        correction = factor * dot(step, pull)
        for t in range(frames - 1):
            noise[i, t] = v[i, t + 1]
        for j in range(rank):
            step[j] += correction * last[j]
            a[i, j] = step[j] * s[i] / s[j]
            for t in range(frames - 1):
                noise[i, t] -= step[j] * v[j, t]
    for i in range(rank):
        for j in range(rank):
            q[i, j] = dot(noise[i], noise[j]) * s[i] * s[j] / (frames - 1)


def stabilise(a: np.ndarray, largest_pole: float) -> np.ndarray:
    """Scale each A of (..., state, state) whose poles reach past `largest_pole` until they do not."""
    radius = np.abs(np.linalg.eigvals(a)).max(axis=-1)
    return a * (largest_pole / np.maximum(radius, largest_pole))[..., None, None]
