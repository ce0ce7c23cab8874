"""The default descriptor: signs and sizes of change at three scales, with brightness and colour."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dtdask.descriptors.descriptor import Additive, Cells, Pieces, normalised
from dtdask.kernels.changes import CHANGE_BINS, COLOUR_BINS, change_counts, colour_counts, halve, level_sums
from dtdask.kernels.lbp import PLANE_AXES, Pattern, count_codes
from dtdask.kernels.shares import roots, write_shares
from dtdask.video.pictures import NEUTRAL, to_bytes

_REACH = 2  # frames on each side of a coded one
_BURST = 2 * _REACH + 1
_LARGE = 128 * 128  # a larger cell has pixels enough to be coded in bursts, which costs a quarter as much
_CODES = 3 * 256
# At full size, differences under 3 levels are mostly noise and the codec's doing.
_FINE = [Pattern(plane=plane, threshold=3) for plane in PLANE_AXES]
_COARSE = [Pattern(plane=plane) for plane in PLANE_AXES]
_GRAY_EDGES = np.cumsum([0, *[256] * 6, *[CHANGE_BINS] * 3])  # of the histograms of gray levels
_GRAY_BINS = int(_GRAY_EDGES[-1])
_GRAY_NUMBERS, _COLOUR_NUMBERS = 5, 6


@dataclass(frozen=True)
class Fused(Additive):
    """Three-plane LBP at full and half size, histograms of change at three sizes, brightness, then colour.

    The colour features are all zero for a gray source.
    """

    name = "fused"
    uses_chroma = True
    cost = 2

    parts: ClassVar[tuple[tuple[str, int], ...]] = (
        *[("histogram", _CODES)] * 2,
        *[("histogram", CHANGE_BINS)] * 3,
        *[("number", 1)] * _GRAY_NUMBERS,
        ("histogram", COLOUR_BINS),
        *[("number", 1)] * _COLOUR_NUMBERS,
    )
    """The kind and width of each run of features."""

    colour_width: ClassVar[int] = COLOUR_BINS + _COLOUR_NUMBERS

    @property
    def width(self) -> int:
        return sum(width for _, width in self.parts)

    @property
    def smallest(self) -> tuple[int, int, int]:
        return _BURST, 8, 8

    def pieces(self, area: int) -> Pieces:
        if area <= _LARGE:
            return super().pieces(area)
        length = _BURST * max(1, (1 << 20) // (_BURST * area))
        return Pieces(length, length)

    def summarise(self, cells: Cells) -> np.ndarray:
        count, frames, height, width = cells.gray.shape
        length = frames if height * width <= _LARGE else _BURST
        bursts = frames // length
        if bursts == 0:
            return np.zeros((count, _GRAY_BINS + COLOUR_BINS + 3 * 6))

        def in_bursts(pixels: np.ndarray) -> np.ndarray:
            return pixels[:, : bursts * length].reshape(count * bursts, length, *pixels.shape[2:])

        full = np.ascontiguousarray(in_bursts(cells.gray))
        half = halve(full)
        reach = _REACH if height * width <= _LARGE else 1  # bursts do not overlap, so more of their frames can count
        columns = [count_codes(full, pattern, margins=(_REACH, 1, 1)) for pattern in _FINE]
        columns += [count_codes(half, pattern, margins=(reach, 1, 1)) for pattern in _COARSE]
        half = to_bytes(half)
        columns += [change_counts(to_bytes(full), 1, _REACH), change_counts(half, 4, _REACH)]
        columns += [change_counts(halve(half), 2, reach)]
        levels = level_sums(half.reshape(len(half), length, 1, -1), _REACH)
        if cells.chroma is None:
            columns += [np.zeros((len(full), COLOUR_BINS)), levels, np.zeros((len(full), 2 * 6))]
        else:
            chroma = np.ascontiguousarray(in_bursts(cells.chroma)).reshape(len(full), length, 2, -1)
            columns += [colour_counts(chroma, _REACH), levels, level_sums(chroma, _REACH)]
        summaries = np.concatenate([column.reshape(len(full), -1) for column in columns], axis=1, dtype=np.float64)
        return summaries if bursts == 1 else summaries.reshape(count, bursts, -1).sum(axis=1)

    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        colours, sums = np.hsplit(summaries[:, _GRAY_BINS:], [COLOUR_BINS])
        sums = sums.reshape(-1, 3, 6)
        _, mean, square, short, long, drift = np.moveaxis(sums / np.maximum(sums[:, :, :1], 1), 2, 0)
        spread, short, long = (np.log(np.sqrt(np.maximum(v, 0)) + 0.5) for v in (square - mean**2, short, long))
        gray = np.stack([mean[:, 0] / 64, spread[:, 0], short[:, 0], long[:, 0], np.log(drift[:, 0] + 0.1)], axis=1)
        colour = np.hstack([normalised(colours), np.arcsinh((mean[:, 1:] - NEUTRAL) / 4), spread[:, 1:], long[:, 1:]])
        tint = square - 2 * NEUTRAL * mean + NEUTRAL**2
        colour[(sums[:, 1, 0] == 0) | (tint[:, 1:].sum(axis=1) < 1e-6)] = 0
        features = np.empty((len(summaries), self.width), np.float32)
        write_shares(summaries, _GRAY_EDGES, features)
        features[:, _GRAY_BINS:] = np.hstack([gray, colour])
        return features

    def likeness(self, features: np.ndarray) -> np.ndarray | None:
        return roots(features, np.ones(_GRAY_BINS, bool))

    def histograms(self, query: np.ndarray, frames: int) -> np.ndarray | None:
        over_time = np.arange(_GRAY_BINS)
        one_frame = np.r_[0:256, _CODES : _CODES + 256]
        colours = self.width - self.colour_width + np.arange(COLOUR_BINS)
        return np.append(over_time if frames >= _BURST else one_frame, colours[: COLOUR_BINS * query[colours].any()])
