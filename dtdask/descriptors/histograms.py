"""Descriptors made of LBP histograms: Ren, Jiang and Yuan's super histogram, its two foils, LBP-TOP and volume LBP."""

import dataclasses
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from dtdask.core import limits
from dtdask.core.caching import cached
from dtdask.core.errors import InputError
from dtdask.descriptors.descriptor import Additive, Cells, normalised
from dtdask.kernels.lbp import PLANE_AXES, Pattern, VolumePattern, count_codes
from dtdask.kernels.mappings import merge_bins


def parse_patches(patches: Any) -> tuple[int, int]:
    """Rows and columns, from `3x3`, `(3, 3)` or `3`."""
    given = patches
    if isinstance(patches, str) and (match := re.fullmatch(r"\s*(\d+)\s*(?:[xX×]\s*(\d+)\s*)?", patches)):
        given = (int(match[1]), int(match[2] or match[1]))
    elif isinstance(patches, int):
        given = (patches, patches)
    if isinstance(given, tuple | list) and len(given) == 2 and all(n == int(n) and n > 0 for n in given):
        return int(given[0]), int(given[1])
    raise InputError(f"patches must be ROWSxCOLUMNS, such as 3x3; not {patches!r}")


@dataclass(frozen=True)
class PatchHistograms(Additive):
    radius: float = 2
    neighbors: int = 8
    mapping: str = "plain"
    patches: tuple[int, int] = (3, 3)

    def __post_init__(self) -> None:
        object.__setattr__(self, "patches", parse_patches(self.patches))
        object.__setattr__(self, "radius", float(self.radius))
        if self.width > limits.FEATURES:
            raise InputError(f"these settings give {self.width:,} features, past the limit of {limits.FEATURES:,}")

    @cached
    def pattern(self) -> Pattern:
        return Pattern(self.radius, self.neighbors, self.mapping)

    @property
    def width(self) -> int:
        return math.prod(self.patches) * self.pattern.bins

    @property
    def smallest(self) -> tuple[int, int, int]:
        margin = 2 * math.ceil(self.radius)
        return 1, margin + self.patches[0], margin + self.patches[1]

    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        return normalised(summaries)

    def likeness(self, features: np.ndarray) -> np.ndarray | None:
        return np.sqrt(features)

    def histograms(self, query: np.ndarray, frames: int) -> np.ndarray | None:
        return np.arange(self.width)


@dataclass(frozen=True)
class SuperHistogram(PatchHistograms):
    """Each patch's histogram, averaged over the frames (equation 8)."""

    name = "lbp"

    @cached
    def summariser(self) -> "SuperHistogram":
        return dataclasses.replace(self, mapping="plain") if self.neighbors <= 8 else self

    def summarise(self, cells: Cells) -> np.ndarray:
        return count_codes(cells.gray, self.summariser.pattern, self.patches)

    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        unmapped = self.summariser != self
        return normalised(merge_bins(summaries, self.neighbors, self.mapping) if unmapped else summaries)


@dataclass(frozen=True)
class MeanImageHistogram(PatchHistograms):
    """The histograms of the mean of the frames: the paper's "super image"."""

    name = "lbp-mean-image"

    def summarise(self, cells: Cells) -> np.ndarray:
        return cells.gray.sum(axis=1, dtype=np.float64)

    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        return normalised(count_codes(summaries[:, None] / frames, self.pattern, self.patches))


@dataclass(frozen=True)
class FrameHistograms(PatchHistograms):
    """The histograms of each of the first `length` frames, in order. Those that a clip lacks are zero."""

    name = "lbp-frames"
    length: int = 50

    @property
    def width(self) -> int:
        return self.length * super().width

    def summarise(self, cells: Cells) -> np.ndarray:
        counts = np.zeros((len(cells.gray), self.length, math.prod(self.patches), self.pattern.bins), np.int32)
        for time in range(min(cells.gray.shape[1], self.length - cells.first)):
            counts[:, cells.first + time] = count_codes(cells.gray[:, time : time + 1], self.pattern, self.patches)
        return counts

    def pieces(self, area: int) -> Any:
        return super().pieces(area // 16 + 1)

    def likeness(self, features: np.ndarray) -> np.ndarray | None:
        frames = features.reshape(len(features), self.length, -1)
        return np.sqrt(frames.sum(axis=1) / np.maximum(frames.any(axis=2).sum(axis=1), 1)[:, None], dtype=np.float32)

    def histograms(self, query: np.ndarray, frames: int) -> np.ndarray | None:
        return np.arange(self.width // self.length * min(frames, self.length))


@dataclass(frozen=True)
class ThreePlanes(PatchHistograms):
    """Histograms on the XY, XT and YT planes, ordered (plane, patch, bin). Zhao and Pietikäinen (2007)."""

    name = "lbp-top"
    cost = 2.5
    radius: float = 1
    patches: tuple[int, int] = (1, 1)
    time_radius: float = 1

    @cached
    def patterns(self) -> list[Pattern]:
        return [Pattern(self.radius, self.neighbors, self.mapping, plane, self.time_radius) for plane in PLANE_AXES]

    @property
    def width(self) -> int:
        return len(self.patterns) * super().width

    @property
    def smallest(self) -> tuple[int, int, int]:
        return 2 * math.ceil(self.time_radius) + 1, *super().smallest[1:]

    def summarise(self, cells: Cells) -> np.ndarray:
        margins = (math.ceil(self.time_radius), math.ceil(self.radius), math.ceil(self.radius))
        return np.stack([count_codes(cells.gray, pattern, self.patches, margins) for pattern in self.patterns], axis=1)

    def histograms(self, query: np.ndarray, frames: int) -> np.ndarray | None:
        return np.arange(self.width if frames >= self.smallest[0] else self.width // 3)


@dataclass(frozen=True)
class VolumeHistogram(PatchHistograms):
    """The histogram of volume LBP codes. Zhao and Pietikäinen (2007)."""

    name = "vlbp"
    cost = 2
    radius: float = 1
    neighbors: int = 4
    patches: tuple[int, int] = (1, 1)
    time_radius: float = 1

    @cached
    def pattern(self) -> Pattern:
        return VolumePattern(self.radius, self.neighbors, time_radius=self.time_radius)

    @property
    def smallest(self) -> tuple[int, int, int]:
        return 2 * math.ceil(self.time_radius) + 1, *super().smallest[1:]

    def summarise(self, cells: Cells) -> np.ndarray:
        return count_codes(cells.gray, self.pattern, self.patches)
