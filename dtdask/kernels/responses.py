"""What is computed from the powers of A: impulse responses, their vote, and their invariants."""

import numpy as np

from dtdask.kernels.jit import summing_kernel
from dtdask.kernels.lanes import LANES, load, store

_LARGEST_RESPONSE = 1e12  # an unstable response is held here, so that its square stays finite


def impulse_responses(a: np.ndarray, steps: int) -> np.ndarray:
    """x(k) = Aᵏ [1, ..., 1]ᵀ for k below `steps`, shaped (..., step, state). Equation 7 of Fujita and Nayar."""
    responses = np.ones((*a.shape[:-2], steps, a.shape[-1]))
    for k in range(1, steps):
        moved = np.einsum("...ij,...j->...i", a, responses[..., k - 1, :])
        responses[..., k, :] = moved.clip(-_LARGEST_RESPONSE, _LARGEST_RESPONSE)
    return responses


@summing_kernel
def trajectory_votes(novel: np.ndarray, stored: np.ndarray, epsilons: np.ndarray, threshold: int) -> np.ndarray:
    """J = Σ max(z - threshold, 0) over one class's trajectories, shaped (epsilon, novel). Equation 8.

    z counts the points of a novel trajectory (novel, step, dimension) that lie within ε of some point of a stored
    one. `stored` is (step, dimension, trajectory).
    """
    steps, dimensions, count = stored.shape
    votes = np.zeros((len(epsilons), len(novel)))
    nearest, squared = np.empty(count, np.float32), np.empty(count, np.float32)
    close = np.empty((len(epsilons), count), np.int32)
    for n in range(len(novel)):
        close[:] = -threshold
        for point in range(novel.shape[1]):
            nearest[:] = np.inf
            for step in range(steps):
                squared[:] = 0
                for d in range(dimensions):
                    here = novel[n, point, d]
                    for j in range(count):
                        squared[j] += (stored[step, d, j] - here) * (stored[step, d, j] - here)
                for j in range(count):
                    nearest[j] = min(nearest[j], squared[j])
            for e in range(len(epsilons)):
                for j in range(count):
                    close[e, j] += nearest[j] <= epsilons[e] ** 2
        for e in range(len(epsilons)):
            for j in range(count):
                votes[e, n] += max(close[e, j], 0)
    return votes


def response_invariants(a: np.ndarray, singular_values: np.ndarray, steps: int) -> np.ndarray:
    """For each block, the traces and norms of A¹ ... Aˢᵗᵉᵖˢ and the singular values, on logarithmic scales.

    None depends on the signs of the states, or on their order where singular values are close.
    """
    traces, squares = _power_traces(np.ascontiguousarray(a, np.float64), steps).astype(np.float32)
    sizes = np.log(singular_values.astype(np.float32) + np.float32(0.1))
    return np.hstack([np.arcsinh(traces), np.log(squares + np.float32(1e-4)) / 2, sizes])


@summing_kernel
def _power_traces(a: np.ndarray, steps: int) -> np.ndarray:
    count, order, _ = a.shape
    results = np.empty((2, count, steps))
    shape = (order, order, LANES)
    base, power, spare = np.empty(shape), np.empty(shape), np.empty(shape)
    sums = np.empty((2, LANES))
    for first in range(0, count, LANES):
        used = min(LANES, count - first)
        for i in range(order):
            for j in range(order):
                for lane in range(LANES):
                    base[i, j, lane] = power[i, j, lane] = a[first + min(lane, used - 1), i, j]
        for k in range(steps):
            if k:
                multiply_lanes(power, base, spare)
                power, spare = spare, power
            sums[:] = 0
            for i in range(order):
                for lane in range(LANES):
                    sums[0, lane] += power[i, i, lane]
                for j in range(order):
                    for lane in range(LANES):
                        sums[1, lane] += power[i, j, lane] * power[i, j, lane]
            for lane in range(used):
                results[0, first + lane, k] = min(max(sums[0, lane], -_LARGEST_RESPONSE), _LARGEST_RESPONSE)
                results[1, first + lane, k] = min(sums[1, lane], _LARGEST_RESPONSE**2)
    return results


@summing_kernel
def multiply_lanes(left: np.ndarray, right: np.ndarray, product: np.ndarray) -> None:
    """Multiply `LANES` pairs of square matrices, each stack shaped (row, column, lane)."""
    order = len(left)
    for i in range(order):
        for j in range(order):
            entry = load(left, i * order * LANES) * load(right, j * LANES)
            for k in range(1, order):
                entry = entry + load(left, (i * order + k) * LANES) * load(right, (k * order + j) * LANES)
            store(product, (i * order + j) * LANES, entry)
