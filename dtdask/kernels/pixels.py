"""Passes over raw pixels: gray levels, motion and fingerprints."""

import numpy as np
import scipy

from dtdask.kernels.jit import kernel
from dtdask.kernels.lanes import LANES, load, store

STILL = 1.5
"""A block is still when its `motion` is under this many gray levels."""

_FAINT, _NEAR_BLOCKS = 1 / 3, 2
_ORIGIN = np.zeros((1, 2), np.int64)


def is_still(motions: np.ndarray, level: float = STILL) -> np.ndarray:
    """Which samples move by less than `level`. A whole clip's motion is NaN, so it is never still."""
    return motions < level


def still_blocks(motions: np.ndarray, level: float = STILL) -> np.ndarray:
    """The same for the (row, column) blocks of a frame, where fainter motion counts too if it is near plain motion.

    Thin smoke moves by less than a camera's noise does, but seldom all of it.
    """
    still = is_still(motions, level)
    if still.all() or not still.any():
        return still
    return is_still(motions, level * _FAINT) | scipy.ndimage.minimum_filter(still, 2 * _NEAR_BLOCKS + 1)


def as_pixels(array: np.ndarray) -> np.ndarray:
    """Contiguous, and of one of the three types that kernels are compiled for, without loss."""
    if array.dtype != np.uint8:
        array = array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64, copy=False)
    return np.ascontiguousarray(array)


@kernel
def rescale(plane: np.ndarray, black: float, gain: float, level: float, out: np.ndarray) -> None:
    """Write clip((plane - black) * gain + level) to `out`, rounding down if it holds integers.

    `plane` may be wider than `out`, as a decoder's padded rows are.
    """
    zero, step, base = np.float32(black), np.float32(gain), np.float32(level)
    for y in range(out.shape[0]):
        source, target = plane[y], out[y]
        for x in range(target.size):
            target[x] = min(max((np.float32(source[x]) - zero) * step + base, np.float32(0)), np.float32(255))


@kernel
def widen_range(plane: np.ndarray, out: np.ndarray) -> None:
    """The usual case of `rescale`, in whole numbers: bytes from 16 to 235 are spread from 0 to 255, and rounded."""
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            level = np.uint8(min(max(plane[y, x], np.uint8(16)), np.uint8(235)) - 16)
            # This is round(level * 255 / 219) for each of the 220 levels, and it fits lanes of 16 bits.
            out[y, x] = level + np.uint16(np.uint32(np.uint16(level + 3)) * np.uint32(10776) >> 16)


@kernel
def blend(
    plane: np.ndarray, zoom: int, rows: np.ndarray, gains: np.ndarray, levels: np.ndarray, out: np.ndarray
) -> None:
    """Write clip(plane * gain + level) to the corner of `out`, each row of `plane` making `zoom` of its rows.

    Row y of the result takes the gains and levels of `rows[y]`.
    """
    for y in range(len(rows)):
        source, gain, level, target = plane[y // zoom], gains[rows[y]], levels[rows[y]], out[y]
        for x in range(gain.size):
            target[x] = min(max(np.float32(source[x]) * gain[x] + level[x], np.float32(0)), np.float32(255))


@kernel
def luma_of_rgb(rgb: np.ndarray, out: np.ndarray) -> None:
    """BT.601 luma of 8-bit (y, x, 3), rounded."""
    colours, grays = rgb.reshape(-1), out.reshape(-1)
    for i in range(grays.size):
        thousandths = np.uint32(299 * colours[3 * i] + 587 * colours[3 * i + 1] + 114 * colours[3 * i + 2] + 500)
        grays[i] = np.uint32(thousandths // np.uint32(1000))


@kernel
def is_flat_tint(chroma: np.ndarray, neutral: int) -> bool:
    """Whether each of (plane, y, x) is all but constant and all but neutral, as a camera's night mode leaves it."""
    for plane in chroma:
        lowest = highest = plane[0, 0]
        for row in plane:
            for x in range(row.size):
                lowest, highest = min(lowest, row[x]), max(highest, row[x])
            if highest - lowest > 2 or lowest < neutral - 4 or highest > neutral + 4:
                return False
    return True


@kernel
def cut_blocks(planes: np.ndarray, corners: np.ndarray, height: int, width: int) -> np.ndarray:
    """Blocks (block, plane, y, x) of (plane, y, x), one at each (top, left) of `corners`."""
    _, rows, columns = planes.shape
    size = len(corners) * len(planes) * height * width
    source, target, write = planes.reshape(-1), np.empty(size + LANES, planes.dtype), 0
    for block in range(len(corners)):
        for plane in range(len(planes)):
            read = (plane * rows + corners[block, 0]) * columns + corners[block, 1]
            has_room = read + (height - 1) * columns + width + LANES <= source.size
            for _ in range(height):
                # Whole lanes run past the end of a row, and the next row then overwrites what they brought.
                for x in range(0, width if has_room else 0, LANES):
                    store(target, write + x, load(source, read + x))
                for x in range(0 if has_room else width):
                    target[write + x] = source[read + x]
                read, write = read + columns, write + width
    return target[:size].reshape(len(corners), len(planes), height, width)


def motion(clips: np.ndarray) -> np.ndarray:
    """For each of (clip, time, y, x), the temporal standard deviation after 4x4 averaging, as a root mean square."""
    return np.concatenate([block_motion(clip, _ORIGIN, *clips.shape[2:]) for clip in np.ascontiguousarray(clips)])


@kernel
def block_motion(frames: np.ndarray, corners: np.ndarray, height: int, width: int) -> np.ndarray:
    """The `motion` of blocks of (time, y, x), one at each (top, left) of `corners`. None is copied out."""
    tall, wide = min(4, height), min(4, width)
    rows, columns = height // tall, width // wide
    result, strip = np.empty(len(corners), np.float32), np.empty(frames.shape[2], np.float32)
    sums, squares = np.empty((len(corners), columns)), np.empty((len(corners), columns))
    variances, first = np.zeros(len(corners)), 0
    while first < len(corners):
        stop = first + 1  # blocks that lie side by side share each strip of rows
        while stop < len(corners) and corners[stop, 0] == corners[first, 0] and corners[stop, 1] > corners[stop - 1, 1]:
            stop += 1
        left, right = np.uint64(corners[first, 1]), np.uint64(corners[stop - 1, 1] + width)
        for row in range(rows):
            sums[first:stop], squares[first:stop] = 0, 0
            for frame in frames:
                for x in range(left, right):
                    strip[x] = 0
                for y in range(corners[first, 0] + row * tall, corners[first, 0] + (row + 1) * tall):
                    line = frame[y]
                    for x in range(left, right):
                        strip[x] += np.float32(line[x])
                for block in range(first, stop):
                    for column in range(columns):
                        at, cell = np.uint64(corners[block, 1] + column * wide), 0.0
                        for x in range(4):
                            cell += strip[at + np.uint64(x)] if x < wide else 0
                        sums[block, column] += cell
                        squares[block, column] += cell * cell
            for block in range(first, stop):
                for column in range(columns):
                    spread = squares[block, column] - sums[block, column] ** 2 / len(frames)
                    variances[block] += spread / (len(frames) * rows * columns)
        first = stop
    for block in range(len(corners)):
        result[block] = np.sqrt(max(variances[block], 0.0)) / (tall * wide)
    return result


@kernel
def fingerprints(clips: np.ndarray, first: int) -> np.ndarray:
    """A 64-bit hash of a grid of pixels from each of (clip, time, y, x), whose frames are numbered from `first`.

    The hashes of consecutive pieces add up to the hash of the whole.
    """
    count, frames, height, width = clips.shape
    result = np.zeros(count, np.uint64)
    for clip in range(count):
        for t in range(frames):
            state = np.uint64(first + t + 1)
            for y in range(0, height, height // 16 + 1):
                for x in range(0, width, width // 16 + 1):
                    state = state * np.uint64(1000003) + np.uint64(np.int64(clips[clip, t, y, x] * 256))
            result[clip] += scramble(state)
    return result


@kernel
def scramble(number: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser: a seeded order that needs no state, so every task agrees on it."""
    number = (number ^ (number >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    number = (number ^ (number >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return number ^ (number >> np.uint64(31))


@kernel
def lottery(keys: np.ndarray) -> np.ndarray:
    """A number in [0, 1) for each whole-number key. Keeping the smallest draws is a sample that merges."""
    draws = np.empty(len(keys))
    for i in range(len(keys)):
        draws[i] = (scramble(np.uint64(keys[i] + 1) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(11)) / 2.0**53
    return draws
