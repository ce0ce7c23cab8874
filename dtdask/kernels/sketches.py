"""Sketches: 128 bits that are nearly the same for two copies of some footage, and unrelated for any other two.

Each frame's change on a coarse grid is projected on 128 fixed directions, and the sines of the projections are summed
over time. The sums wander at random, so their signs tell what happened, and not what the scene looks like. Dropping a
few frames, encoding again or resizing moves them little.
"""

from functools import cache

import numpy as np

from dtdask.kernels.jit import kernel, summing_kernel
from dtdask.kernels.pixels import lottery

BITS = 128
_NEAR_BITS = 26  # random sketches come so close in 3 pairs of 10^12
_FEWEST_ONES = 36  # with fewer, most sums are 0: hardly anything changed
_PITCH = 3.0  # higher tells more clips apart, and forgives less noise
_CELLS, _LINES_READ = 8, 128  # along a side of a frame
TALLY = BITS + 2 * _CELLS**2


def tally(frames: np.ndarray) -> np.ndarray:
    """The sums of (time, y, x), and then the cells of its first and last frames, with which tallies are joined."""
    means = _cell_means(frames)
    return np.concatenate([_sums(means), means[0], means[-1]])


def joined_tallies(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    (first, before), (after, last) = (each[BITS:].reshape(2, -1) for each in (earlier, later))
    return np.concatenate([earlier[:BITS] + _sums(np.stack([before, after])) + later[:BITS], first, last])


def _sums(means: np.ndarray) -> np.ndarray:
    """Each frame adds whole numbers, so that it does not matter how a clip was cut into pieces."""
    changes = np.diff(means.astype(np.float64), axis=0)
    changes -= changes.mean(axis=1, keepdims=True)  # a flicker of the light is not particular to a clip
    projections = changes / (np.sqrt((changes**2).sum(axis=1, keepdims=True)) + 1e-3) @ _directions()
    return np.rint(8 * np.sin(projections.astype(np.float32))).sum(axis=0)


@kernel
def _cell_means(frames: np.ndarray) -> np.ndarray:
    count, height, width = frames.shape
    rows, columns = np.linspace(0, height, _CELLS + 1), np.linspace(0, width, _CELLS + 1)
    step = max(1, height // _LINES_READ)
    means, strip = np.zeros((count, _CELLS, _CELLS), np.float32), np.empty(width, np.float32)
    for t in range(count):
        for row in range(_CELLS):
            for x in range(width):
                strip[x] = 0
            lines = range(int(rows[row]), int(rows[row + 1]), step)
            for y in lines:
                line = frames[t, y]
                for x in range(width):
                    strip[x] += np.float32(line[x])
            for column in range(_CELLS):
                first, stop = int(columns[column]), int(columns[column + 1])
                means[t, row, column] = _sum(strip[first:stop]) / max(1, len(lines) * (stop - first))
    return means.reshape(count, -1)


@summing_kernel
def _sum(values: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(len(values)):
        total += values[i]
    return float(total)


@cache
def _directions() -> np.ndarray:
    return np.where(lottery(np.arange(_CELLS**2 * BITS)) < 0.5, -_PITCH, _PITCH).reshape(-1, BITS)


def sketches(tallies: np.ndarray) -> np.ndarray:
    """Two words for each tally. Both are 0 where nothing changed, and such a sketch is near no other."""
    return np.packbits(tallies[:, :BITS] > 0, axis=-1).view(np.uint64)


def sketches_of(samples: np.ndarray) -> np.ndarray:
    return np.stack([samples["sketch_0"], samples["sketch_1"]], axis=1)


def tallies_of(words: np.ndarray) -> np.ndarray:
    """Tallies that have these sketches."""
    return np.unpackbits(words.view(np.uint8), axis=1, count=TALLY)


@kernel
def first_near(words: np.ndarray) -> np.ndarray:
    """For each of the sketches, (word, sketch), the number of the first that is near it. That may be its own."""
    high, low = words[0], words[1]
    firsts = np.arange(len(high))
    for i in range(len(high)):
        if _ones(high[i]) + _ones(low[i]) >= _FEWEST_ONES:
            first = i
            for j in range(i):
                first = min(first, j if _ones(high[i] ^ high[j]) + _ones(low[i] ^ low[j]) <= _NEAR_BITS else i)
            firsts[i] = first
    return firsts


@kernel
def _ones(word: np.uint64) -> np.uint64:
    """The compiler knows this idiom, and makes it one instruction."""
    word = word - ((word >> np.uint64(1)) & np.uint64(0x5555555555555555))
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)
