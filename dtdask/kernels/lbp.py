"""Local binary patterns on any plane of a (time, y, x) volume.

The volume is flattened, so each neighbour is the same array at a fixed offset, whatever the plane.
The loops then hold no index arithmetic and vectorise. Codes that wrap round an edge are never read.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from dtdask.core.errors import InputError
from dtdask.kernels.byte_codes import code_bytes
from dtdask.kernels.counting import TABLES, TALLY_TYPE, collect, tally_box
from dtdask.kernels.jit import kernel
from dtdask.kernels.lanes import LANES
from dtdask.kernels.mappings import bin_count, bin_of_code, check_mapping, merge_bins
from dtdask.kernels.pixels import as_pixels
from dtdask.kernels.rings import Ring, ring

Margins = tuple[int, int, int]
PLANE_AXES = {"xy": (1, 2), "xt": (0, 2), "yt": (0, 1)}

_TILE = 4096  # codes that stay in the first-level cache while each neighbour adds its bit
_RUN = 1 << 15  # small frames are coded together, and large ones in bands, of up to this many pixels
_TALLIED = 1 << 24  # pixels that are counted before the tallies are emptied, so that none can overflow
_NO_MAPPING = np.empty(0, np.uint16)


@dataclass(frozen=True)
class Pattern:
    """One LBP operator. On the planes through time, time takes the place of rows."""

    radius: float = 1
    neighbors: int = 8
    mapping: str = "plain"
    plane: str = "xy"
    time_radius: float = 1
    threshold: int = 0

    def __post_init__(self) -> None:
        check_mapping(self.neighbors, self.mapping)
        for radius in (self.radius, self.time_radius):
            if not 0 < radius < math.inf:
                raise InputError(f"a radius must be a positive number, not {radius}")

    @property
    def radii(self) -> tuple[float, float]:
        return (self.radius if self.plane == "xy" else self.time_radius, self.radius)

    @property
    def margins(self) -> Margins:
        """The frames, rows and columns at each edge that have no whole neighbourhood."""
        reach = dict(zip(PLANE_AXES[self.plane], map(math.ceil, self.radii), strict=True))
        return (reach.get(0, 0), reach.get(1, 0), reach.get(2, 0))

    @property
    def bins(self) -> int:
        return bin_count(self.neighbors, self.mapping)

    @property
    def code_type(self) -> np.dtype:
        return np.min_scalar_type((1 << self.bits) - 1)

    @property
    def bits(self) -> int:
        return self.neighbors

    def taps(self, height: int, width: int, eight_bit: bool) -> Ring:
        """Its ring, with each step as a distance in the flattened volume."""
        steps, weights, floors = ring(self.neighbors, *self.radii, eight_bit, self.threshold)
        return Ring(steps @ self.strides(height, width), weights, floors)

    def strides(self, height: int, width: int) -> np.ndarray:
        """The distances in the flattened volume of a step down its plane, and of a step across."""
        return np.array([height * width, width, 1])[list(PLANE_AXES[self.plane])]


@dataclass(frozen=True)
class VolumePattern(Pattern):
    """The volume LBP of Zhao and Pietikäinen (2007), whose code has 3P + 2 bits.

    From the lowest, they are the pixel itself L frames earlier, the rings of that frame, of its own and of the frame
    L later, and then the pixel itself in that frame.
    """

    def __post_init__(self) -> None:
        if self.neighbors not in (2, 3, 4):
            raise InputError(f"volume LBP takes 2 to 4 neighbors in each frame, not {self.neighbors}")
        if self.time_radius != int(self.time_radius):
            raise InputError(f"volume LBP takes a whole number of frames as its time-radius, not {self.time_radius}")

    @property
    def margins(self) -> Margins:
        return int(self.time_radius), math.ceil(self.radius), math.ceil(self.radius)

    @property
    def bits(self) -> int:
        return 3 * self.neighbors + 2

    @property
    def bins(self) -> int:
        return 1 << self.bits

    def taps(self, height: int, width: int, eight_bit: bool) -> Ring:
        around, lag = super().taps(height, width, eight_bit), int(self.time_radius) * height * width
        itself = Ring(np.zeros((1, 4), np.int64), np.eye(1, 4, dtype=around.weights.dtype), around.floors[:1])
        rings = [(itself, -lag), (around, -lag), (around, 0), (around, lag), (itself, lag)]
        return Ring(
            *map(np.concatenate, zip(*(each._replace(steps=each.steps + by) for each, by in rings), strict=True))
        )


def code_volume(video: np.ndarray, pattern: Pattern) -> np.ndarray:
    """The bin of each pixel of (time, y, x) whose whole neighbourhood is inside the volume."""
    video = as_pixels(video)
    t, y, x = pattern.margins
    frames, height, width = video.shape
    codes = np.empty(video.shape, pattern.code_type)
    first = (t * height + y) * width + x
    run = codes.reshape(-1)[first : video.size - first]
    coder: Any = _coder(pattern, height, width, video.dtype == np.uint8, run.size >= LANES)
    (_code_by_taps if isinstance(coder, Ring) else code_bytes)(video.reshape(-1), first, run.size, coder, run)
    inner = codes[t : frames - t, y : height - y, x : width - x]
    if pattern.mapping == "plain":
        return inner
    return bin_of_code(pattern.neighbors, pattern.mapping)[inner].astype(pattern.code_type)


def count_codes(
    clips: np.ndarray,
    pattern: Pattern,
    patches: tuple[int, int] | tuple[np.ndarray, np.ndarray] = (1, 1),
    margins: Margins | None = None,
) -> np.ndarray:
    """Histograms (clip, patch, bin), summed over time, of clips shaped (clip, time, y, x).

    `patches` gives, for rows and for columns, a number of patches or their edges among the coded pixels.
    `margins` may exceed the pattern's own, so that several patterns code the same pixels.
    """
    clips = as_pixels(clips)
    margins = margins or pattern.margins
    _, _, height, width = clips.shape
    rows, columns = (
        patch_edges(size - 2 * margin, split) if isinstance(split, int) else np.asarray(split)
        for size, margin, split in zip((height, width), margins[1:], patches, strict=True)
    )
    # Few codes are cheaper to map after counting; many would overflow the cache unless mapped first.
    map_first = pattern.neighbors > 8 and pattern.mapping != "plain"
    table = bin_of_code(pattern.neighbors, pattern.mapping) if map_first else _NO_MAPPING
    bins = pattern.bins if map_first else 1 << pattern.bits
    counts = np.zeros((len(clips), (len(rows) - 1) * (len(columns) - 1), bins), np.int64)
    scratch = np.empty((2, max(_RUN, width) + 2 * LANES), pattern.code_type)
    frames_coded = clips.shape[1] - 2 * margins[0]
    fills_lanes = (frames_coded * height - 2 * margins[1]) * width - 2 * margins[2] >= LANES
    coder = _coder(pattern, height, width, clips.dtype == np.uint8, fills_lanes)
    _count_clips(clips, margins, coder, table, rows, columns, scratch, counts)
    return counts if bins == pattern.bins else merge_bins(counts, pattern.neighbors, pattern.mapping)


@lru_cache(maxsize=256)
def patch_edges(size: int, parts: int) -> np.ndarray:
    """The edges at which `numpy.array_split` cuts."""
    steps = np.arange(parts + 1)
    return steps * (size // parts) + np.minimum(steps, size % parts)


@lru_cache(maxsize=256)
def _coder(pattern: Pattern, height: int, width: int, eight_bit: bool, fills_lanes: bool) -> Ring | np.ndarray:
    """The shape that `code_bytes` takes, if it can code the pattern; otherwise the pattern's taps."""
    radius, is_round = int(pattern.radius), pattern.radii == (pattern.radius,) * 2
    is_usual = pattern.radius == 1 or (pattern.radius == 2 and not pattern.threshold)
    if not (eight_bit and fills_lanes and is_round and is_usual and pattern.bits == pattern.neighbors == 8):
        return pattern.taps(height, width, eight_bit)
    return np.array([*pattern.strides(height, width), radius, pattern.threshold])


def _code_run(flat: np.ndarray, first: int, size: int, coder: Any, codes: np.ndarray) -> None:
    """Within a kernel, this is whichever of the two suits the coder, so that the other is never compiled."""


@overload(_code_run)
def _chosen_by_type(flat, first, size, coder, codes):  # type: ignore[no-untyped-def]
    chosen = code_bytes if isinstance(coder, types.Array) else _code_by_taps
    return lambda flat, first, size, coder, codes: chosen(flat, first, size, coder, codes)


@kernel
def _code_by_taps(flat: np.ndarray, first: int, size: int, taps: Ring, codes: np.ndarray) -> None:
    """Code `flat[first : first + size]`."""
    offsets, weights, floors = taps
    # Numba widens every operation to 64 bits; these casts let LLVM narrow them again.
    number, code = weights.dtype.type, codes.dtype.type
    for done in range(0, size, _TILE):
        out = codes[done : min(done + _TILE, size)]
        out[:] = 0
        at = first + done
        centre = flat[at:]
        for p in range(len(offsets)):
            bit, floor = code(1 << p), floors[p]
            a = flat[at + offsets[p, 0] :]
            if offsets[p, 0] == offsets[p, 3] and floor == 0:
                for i in range(out.size):
                    out[i] |= bit if a[i] >= centre[i] else code(0)
            elif offsets[p, 0] == offsets[p, 3]:
                for i in range(out.size):
                    out[i] |= bit if number(number(a[i]) - number(centre[i])) >= floor else code(0)
            else:
                b, c, d = flat[at + offsets[p, 1] :], flat[at + offsets[p, 2] :], flat[at + offsets[p, 3] :]
                wa, wb, wc, wd = weights[p, 0], weights[p, 1], weights[p, 2], weights[p, 3]
                for i in range(out.size):
                    middle = number(centre[i])
                    upper = wa * (number(a[i]) - middle) + wb * (number(b[i]) - middle)
                    lower = wc * (number(c[i]) - middle) + wd * (number(d[i]) - middle)
                    out[i] |= bit if number(upper + lower) >= floor else code(0)


@kernel
def _count_clips(
    clips: np.ndarray,
    margins: Margins,
    coder: Any,
    table: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    scratch: np.ndarray,
    counts: np.ndarray,
) -> None:
    _, frames, height, width = clips.shape
    area, corner, codes, packed = height * width, margins[1] * width + margins[2], scratch[0], scratch[1]
    together, band = max(1, _RUN // area), height if area <= _RUN else max(1, _RUN // width)
    lowest = margins[0] * area + corner  # the first pixel that can be coded
    between_collections = max(1, _TALLIED // area)
    tallies = np.zeros((counts.shape[1], TABLES, counts.shape[2]), TALLY_TYPE)
    for clip in range(len(clips)):
        flat = clips[clip].reshape(-1)
        for start in range(margins[0], frames - margins[0], together):
            length = min(together, frames - margins[0] - start)
            for top in range(0, height - 2 * margins[1], band):
                bottom = min(top + band, height - 2 * margins[1])
                wanted = start * area + corner + top * width
                end = wanted + (length - 1) * area + (bottom - top) * width - 2 * margins[2]
                first = max(lowest, min(wanted, end - LANES))  # a short run takes in its neighbours, to fill the lanes
                size = min(max(end - first, LANES), flat.size - lowest - first)
                _code_run(flat, first, size, coder, codes)
                for i in range(size if table.size else 0):
                    codes[i] = table[codes[i]]
                for row in range(len(rows) - 1):
                    upper, lower = max(rows[row], top), min(rows[row + 1], bottom)
                    for column in range(len(columns) - 1 if upper < lower else 0):
                        patch = codes[wanted - first + (upper - top) * width + columns[column] :]
                        shape = (length, lower - upper, columns[column + 1] - columns[column])
                        tally_box(patch, shape, area, width, packed, tallies[row * (len(columns) - 1) + column])
            if start + length == frames - margins[0] or (start + length) % between_collections < together:
                for place in range(len(tallies)):
                    collect(tallies[place], counts[clip, place])
