"""Histograms of boxes of small whole numbers."""

import numpy as np

from dtdask.kernels.jit import kernel
from dtdask.kernels.lanes import LANES, every, load, store

TABLES = 4
"""Codes are counted into so many tables in turn, so that a run of one code does not wait on one counter."""

TALLY_TYPE = np.uint32
"""Narrow counters keep the tables of a row of patches in the first-level cache."""


@kernel
def tally_box(
    codes: np.ndarray, shape: tuple[int, int, int], area: int, width: int, packed: np.ndarray, tally: np.ndarray
) -> None:
    """Add a box of codes to `tally` (table, code). Its rows are first put end to end in `packed`.

    `codes` and `packed` must both have room for `LANES` more than the box needs.
    """
    size = 0
    for t in range(shape[0]):
        for y in range(shape[1]):
            for x in range(0, shape[2], LANES):
                store(packed, size + x, load(codes, t * area + y * width + x))
            size += shape[2]
    tally_run(packed, size, tally)


@kernel
def tally_run(codes: np.ndarray, size: int, tally: np.ndarray) -> None:
    whole = size - size % LANES
    for first in range(0, whole, LANES):
        at = np.uint64(first)  # an unsigned index needs no check for wrapping
        if every(load(codes, first) == codes[at]):  # as it often is in still or dark footage
            tally[0, codes[at]] += LANES
        else:
            for lane in range(LANES):
                tally[lane % TABLES, codes[at + np.uint64(lane)]] += 1
    for last in range(whole, size):
        tally[last & (TABLES - 1), codes[np.uint64(last)]] += 1


@kernel
def collect(tally: np.ndarray, counts: np.ndarray) -> None:
    """Add the sum of the tables to `counts`, and empty them."""
    for code in range(counts.size):
        counts[code] += tally[0, code] + tally[1, code] + tally[2, code] + tally[3, code]
    for table in tally:
        for code in range(table.size):
            table[code] = 0
