"""How much pixels change, in space and in time: what LBP codes, which keep only signs, leave out."""

import numpy as np

from dtdask.kernels.counting import TABLES, TALLY_TYPE, collect, tally_box, tally_run
from dtdask.kernels.jit import kernel
from dtdask.kernels.lanes import LANES

CHANGE_BINS = 64
COLOUR_BINS = 49


@kernel
def halve(clips: np.ndarray) -> np.ndarray:
    """The mean of each 2x2 square of (clip, time, y, x), rounded if the pixels are bytes."""
    count, frames, height, width = clips.shape
    halved = np.empty((count, frames, height // 2, width // 2), clips.dtype)
    source, target = clips.reshape(-1), halved.reshape(-1)
    rounding = np.float32(0.5 if clips.itemsize == 1 else 0)
    one, two, below, write = np.uint64(1), np.uint64(2), np.uint64(width), np.uint64(0)
    for frame in range(count * frames):
        for y in range(height // 2):
            row = np.uint64((frame * height + 2 * y) * width)
            for x in range(np.uint64(width // 2)):
                at = row + two * x
                upper = np.float32(source[at]) + np.float32(source[at + one])
                lower = np.float32(source[at + below]) + np.float32(source[at + below + one])
                target[write + x] = (upper + lower) * np.float32(0.25) + rounding
            write += np.uint64(width // 2)
    return halved


@kernel
def _gap(a: np.uint8, b: np.uint8) -> np.uint8:
    return np.uint8(max(a, b) - min(a, b))


@kernel
def _size_class(d: np.uint8) -> np.uint8:
    """0 to 7, by the size of a difference on a roughly logarithmic scale."""
    return np.uint8((d >= 1) + (d >= 2) + (d >= 3) + (d >= 5) + (d >= 8) + (d >= 14) + (d >= 28))


@kernel
def change_counts(clips: np.ndarray, lag: int, margin: int) -> np.ndarray:
    """The joint histogram (clip, 64) of the local contrast and the change over `lag` frames, of 8-bit clips.

    The `margin` frames at each end are used only as neighbours.
    """
    count, frames, height, width = clips.shape
    area = height * width
    counts, tally = np.zeros((count, CHANGE_BINS)), np.zeros((TABLES, CHANGE_BINS), TALLY_TYPE)
    size = (frames - 2 * margin) * area - width
    codes, packed = np.empty(size + LANES, np.uint8), np.empty(size + LANES, np.uint8)
    for clip in range(count):
        flat = clips[clip].reshape(-1)
        here, right, below = flat[margin * area :], flat[margin * area + 1 :], flat[margin * area + width :]
        before, after = flat[(margin - lag // 2) * area :], flat[(margin + lag - lag // 2) * area :]
        for i in range(size):
            contrast = _size_class(max(_gap(here[i], right[i]), _gap(here[i], below[i])))
            codes[i] = contrast * 8 + _size_class(_gap(before[i], after[i]))
        tally_box(codes, (frames - 2 * margin, height - 1, width - 1), area, width, packed, tally)
        collect(tally, counts[clip])
    return counts


@kernel
def level_sums(planes: np.ndarray, margin: int) -> np.ndarray:
    """Sums over 8-bit (clip, time, plane, pixel), less `margin` frames at each end, shaped (clip, plane, 6).

    They are of: 1, the level, its square, the squared change to the next frame, the squared change across the
    margins, and the size of that change in the frame as a whole.
    """
    count, frames, depth, area = planes.shape
    sums = np.zeros((count, depth, 6))
    for clip in range(count):
        for t in range(margin, frames - margin):
            for p in range(depth):
                total = squares = short = long = drift = np.int64(0)
                for i in range(area):
                    level = np.int32(planes[clip, t, p, i])
                    step = np.int32(planes[clip, t + 1, p, i] - level)
                    stride = np.int32(np.int32(planes[clip, t + margin, p, i]) - planes[clip, t - margin, p, i])
                    total += level
                    squares += np.int32(level * level)
                    short += np.int32(step * step)
                    long += np.int32(stride * stride)
                    drift += stride
                for place, value in enumerate((area, total, squares, short, long, abs(drift))):
                    sums[clip, p, place] += value
    return sums


@kernel
def _tint_class(level: np.uint8) -> np.uint8:
    return np.uint8((level >= 104) + (level >= 118) + (level >= 125) + (level >= 131) + (level >= 138) + (level >= 152))


@kernel
def colour_counts(chroma: np.ndarray, margin: int) -> np.ndarray:
    """The joint histogram (clip, 49) of Cb and Cr in (clip, time, 2, pixel), less `margin` frames at each end."""
    count, frames, _, area = chroma.shape
    counts, tally = np.zeros((count, COLOUR_BINS)), np.zeros((TABLES, COLOUR_BINS), TALLY_TYPE)
    codes = np.empty(area, np.uint8)
    for clip in range(count):
        for t in range(margin, frames - margin):
            for i in range(area):
                codes[i] = _tint_class(chroma[clip, t, 0, i]) * 7 + _tint_class(chroma[clip, t, 1, i])
            tally_run(codes, area, tally)
        collect(tally, counts[clip])
    return counts
