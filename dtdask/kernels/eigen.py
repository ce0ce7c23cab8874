"""The leading eigenpairs of a small Gram matrix, several times faster than a full decomposition."""

import numpy as np

from dtdask.kernels.jit import summing_kernel

_RESIDUAL = 1e-6  # a pair has converged when its residual is this fraction of its eigenvalue
_EXHAUSTED = 1e-13  # the fraction of the trace that is rounding error


@summing_kernel
def leading_eigenpairs(gram: np.ndarray, count: int, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` eigenvalues above `tolerance` times the largest, descending, and their vectors as rows.

    Lanczos steps with full reorthogonalisation go on until those pairs converge, or the whole trace is found.
    """
    size = len(gram)
    trace = np.trace(gram)
    basis = np.empty((size + 1, size))
    diagonal, beside = np.zeros(size), np.zeros(size)
    _fresh_direction(basis, 0)
    steps, next_check = 0, 3 * count + 6
    while trace > 0:
        diagonal[steps], beside[steps] = _lanczos_step(gram, basis, steps)
        steps += 1
        whole = steps == size or trace - diagonal.sum() < _EXHAUSTED * trace
        broke_down = beside[steps - 1] < _EXHAUSTED * trace
        if broke_down and not whole:
            beside[steps - 1] = 0
            _fresh_direction(basis, steps)
        elif whole or steps >= next_check:
            values, vectors = _tridiagonal_eigenpairs(diagonal[:steps].copy(), beside[:steps].copy())
            best = np.argsort(-values)[:count]
            best = best[values[best] > tolerance * values.max()]
            if whole or (np.abs(beside[steps - 1] * vectors[best, steps - 1]) <= _RESIDUAL * values[best]).all():
                return values[best], vectors[best] @ basis[:steps]
            next_check = steps + count + 2
    return np.empty(0), np.empty((0, size))


@summing_kernel
def _lanczos_step(gram: np.ndarray, basis: np.ndarray, step: int) -> tuple[float, float]:
    new = basis[step + 1]
    np.dot(gram, basis[step], new)
    along = _remove(new, basis[step])
    if step:
        _remove(new, basis[step - 1])
    return along, _orthonormalise(basis, step + 1)


@summing_kernel
def _fresh_direction(basis: np.ndarray, row: int) -> None:
    for i in range(basis.shape[1]):
        basis[row, i] = ((i + 1) * (i + 7 * row + 3) * 0.6180339887498949) % 1 - 0.5
    _orthonormalise(basis, row)
    _orthonormalise(basis, row)


@summing_kernel
def _orthonormalise(basis: np.ndarray, row: int) -> float:
    size = basis.shape[1]
    for earlier in range(row):
        along = 0.0
        for i in range(size):
            along += basis[row, i] * basis[earlier, i]
        for i in range(size):
            basis[row, i] -= along * basis[earlier, i]
    new = basis[row]
    norm = np.sqrt(new @ new)
    new *= 1 / max(norm, 1e-300)
    return norm


@summing_kernel
def _remove(vector: np.ndarray, direction: np.ndarray) -> float:
    along = vector @ direction
    for i in range(len(vector)):
        vector[i] -= along * direction[i]
    return along


@summing_kernel
def _tridiagonal_eigenpairs(diagonal: np.ndarray, beside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Implicit QR steps with Wilkinson's shift (Golub and Van Loan, section 8.3). Vectors are rows."""
    size = len(diagonal)
    vectors = np.zeros((size, (size + 7) // 8 * 8))  # whole SIMD registers, so rotations have no remainder loop
    for i in range(size):
        vectors[i, i] = 1
    negligible = 1e-15 * np.abs(diagonal).max()
    last = size - 1
    for _ in range(50 * size):
        while last > 0 and abs(beside[last - 1]) <= negligible:
            last -= 1
        if last == 0:
            break
        first = last - 1
        while first > 0 and abs(beside[first - 1]) > negligible:
            first -= 1
        half, link = (diagonal[last - 1] - diagonal[last]) / 2, beside[last - 1]
        shift = diagonal[last] - link * link / (half + np.copysign(np.sqrt(half * half + link * link), half))
        x, bulge = diagonal[first] - shift, beside[first]
        for k in range(first, last):
            length = np.sqrt(x * x + bulge * bulge)
            cos, sin = (x / length, bulge / length) if length > 0 else (1.0, 0.0)
            if k > first:
                beside[k - 1] = length
            mixed = (diagonal[k + 1] - diagonal[k]) * sin + 2 * cos * beside[k]
            diagonal[k] += sin * mixed
            diagonal[k + 1] -= sin * mixed
            x = beside[k] = cos * mixed - beside[k]
            if k + 1 < last:
                bulge = sin * beside[k + 1]
                beside[k + 1] *= cos
            for i in range(vectors.shape[1]):
                a, b = vectors[k, i], vectors[k + 1, i]
                vectors[k, i], vectors[k + 1, i] = cos * a + sin * b, cos * b - sin * a
    return diagonal, vectors[:, :size].copy()
