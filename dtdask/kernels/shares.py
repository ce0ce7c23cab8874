"""From counts to shares, and from shares to their square roots. NumPy takes several passes over memory for each."""

import numpy as np

from dtdask.kernels.jit import summing_kernel


@summing_kernel
def write_shares(counts: np.ndarray, edges: np.ndarray, out: np.ndarray) -> None:
    """Each row of `counts` has a histogram between each two `edges`. Write it to `out`, so that it sums to 1."""
    for row in range(len(counts)):
        for run in range(len(edges) - 1):
            first, stop, total = np.uint64(edges[run]), np.uint64(edges[run + 1]), 0.0
            for at in range(first, stop):
                total += counts[row, at]
            for at in range(first, stop):
                out[row, at] = np.float32(counts[row, at]) / np.float32(max(total, 1))


@summing_kernel
def roots(rows: np.ndarray, is_rooted: np.ndarray) -> np.ndarray:
    """The first columns, one for each of `is_rooted`, with a square root in place of each value where that is true."""
    out = np.empty((len(rows), len(is_rooted)), rows.dtype)
    for row in range(len(rows)):
        for at in range(len(is_rooted)):
            value = rows[row, at]
            root = np.sqrt(value)
            out[row, at] = root if is_rooted[at] else value
    return out
