"""The leading eigenpairs of a small Gram matrix, several times faster than a full decomposition."""

from typing import Any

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
    trace = found = 0.0
    for i in range(size):
        trace += gram[i, i]
    basis = np.empty((size + 1, size))
    diagonal, beside = np.zeros(size), np.zeros(size)
    steps: Any = np.int64(0)  # for a literal 0, Numba would compile each helper a second time
    next_check = 3 * count + 6
    _fresh_direction(basis, steps)
    while trace > 0:
        diagonal[steps], beside[steps] = _lanczos_step(gram, basis, steps)
        found += diagonal[steps]
        steps += 1
        whole = steps == size or trace - found < _EXHAUSTED * trace
        broke_down = beside[steps - 1] < _EXHAUSTED * trace
        if broke_down and not whole:
            beside[steps - 1] = 0
            _fresh_direction(basis, steps)
        elif whole or steps >= next_check:
            values, vectors = _tridiagonal_eigenpairs(diagonal[:steps].copy(), beside[:steps].copy())
            best = _largest(values, count, tolerance)
            converged = True
            for k in best:
                converged &= abs(beside[steps - 1] * vectors[k, steps - 1]) <= _RESIDUAL * values[k]
            if whole or converged:
                return _ritz_pairs(values, vectors, best, basis)
            next_check = steps + count + 2
    return np.empty(0), np.empty((0, size))


@summing_kernel
def _largest(values: np.ndarray, count: int, tolerance: float) -> np.ndarray:
    """The places of up to `count` values above `tolerance` times the largest, in descending order."""
    places = np.empty(len(values), np.int64)
    for new in range(len(values)):
        at = new
        while at > 0 and values[places[at - 1]] < values[new]:
            places[at], at = places[at - 1], at - 1
        places[at] = new
    kept = min(count, len(values))
    while kept > 0 and values[places[kept - 1]] <= tolerance * values[places[0]]:
        kept -= 1
    return places[:kept]


@summing_kernel
def _ritz_pairs(
    values: np.ndarray, vectors: np.ndarray, best: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `best` eigenpairs of the tridiagonal matrix, as eigenpairs of the Gram matrix."""
    kept, rows = np.empty(len(best)), np.zeros((len(best), basis.shape[1]))
    for k in range(len(best)):
        kept[k] = values[best[k]]
        for step in range(len(values)):
            _add(rows[k], vectors[best[k], step], basis[step])
    return kept, rows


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
    for _ in range(2):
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
    norm = np.sqrt(dot(basis[row], basis[row]))
    for i in range(size):
        basis[row, i] *= 1 / max(norm, 1e-300)
    return norm


@summing_kernel
def _remove(vector: np.ndarray, direction: np.ndarray) -> float:
    along = dot(vector, direction)
    _add(vector, -along, direction)
    return along


@summing_kernel
def dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@summing_kernel
def _add(vector: np.ndarray, times: float, direction: np.ndarray) -> None:
    for i in range(len(vector)):
        vector[i] += times * direction[i]


@summing_kernel
def _tridiagonal_eigenpairs(diagonal: np.ndarray, beside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Implicit QR steps with Wilkinson's shift (Golub and Van Loan, section 8.3). Vectors are padded rows."""
    size = len(diagonal)
    vectors = np.zeros((size, (size + 7) // 8 * 8))  # whole SIMD registers, so rotations have no remainder loop
    negligible = 0.0
    for i in range(size):
        vectors[i, i], negligible = 1, max(negligible, 1e-15 * abs(diagonal[i]))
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
    return diagonal, vectors
