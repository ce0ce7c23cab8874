"""Multiscale BSIF on three orthogonal planes: Arashloo and Kittler (2014)."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from dtdask.core.caching import cached
from dtdask.core.errors import InputError
from dtdask.descriptors.bsif_filters import Bank, learn_filters
from dtdask.descriptors.descriptor import Additive, Cells, Descriptor, normalised
from dtdask.kernels.bsif import BITS, count_filter_codes
from dtdask.kernels.lbp import PLANE_AXES

_LARGEST_SCALE = 17
_CODED_PIXELS, _LONGEST_ROW_STEP = 128 * 128, 8  # a larger frame has pixels enough for only some rows to be coded


@dataclass(frozen=True)
class BsifPlanes(Additive):
    """A histogram of learnt codes for each plane and each side of filter, ordered (plane, scale, code)."""

    name = "bsif-top"
    learns = True
    cost = 30
    scales: Any = (3, 5, 7)
    filters: tuple[float, ...] = field(default=(), repr=False)  # those of all banks, end to end

    def __post_init__(self) -> None:
        object.__setattr__(self, "scales", _parse_scales(self.scales))
        is_whole = len(self.filters) == sum(BITS * side**2 for _, side in self.banks)
        object.__setattr__(self, "filters", tuple(self.filters) if is_whole else ())

    @property
    def banks(self) -> list[Bank]:
        return [(plane, side) for plane in PLANE_AXES for side in self.scales]

    @cached
    def bank_filters(self) -> list[np.ndarray]:
        parts = np.split(np.array(self.filters), np.cumsum([BITS * side**2 for _, side in self.banks])[:-1])
        return [part.reshape(BITS, side, side) for part, (_, side) in zip(parts, self.banks, strict=True)]

    @property
    def width(self) -> int:
        return len(self.banks) << BITS

    @property
    def smallest(self) -> tuple[int, int, int]:
        return (max(self.scales),) * 3

    @property
    def is_ready(self) -> bool:
        return bool(self.filters)

    def fitted(self, videos: Sequence[np.ndarray], labels: np.ndarray, seed: int) -> Self:
        filters = np.concatenate([bank.ravel() for bank in learn_filters(videos, self.banks, seed)])
        return replace(self, filters=tuple(filters.tolist()))

    def continuing(self, earlier: Descriptor) -> Self:
        is_alike = isinstance(earlier, BsifPlanes) and earlier.scales == self.scales
        return replace(super().continuing(earlier), filters=earlier.filters) if is_alike else self  # type: ignore[attr-defined]

    def differences(self, asked: Descriptor) -> list[str]:
        changed = [change for change in super().differences(asked) if not change.startswith("filters")]
        return ["other filters, which were learnt from other clips"] if self != asked and not changed else changed

    def summarise(self, cells: Cells) -> np.ndarray:
        step = min(math.ceil(math.prod(cells.gray.shape[2:]) / _CODED_PIXELS), _LONGEST_ROW_STEP)
        margin, banks = max(self.scales) // 2, zip(self.bank_filters, self.banks, strict=True)
        return np.stack([count_filter_codes(cells.gray, own, plane, margin, step) for own, (plane, _) in banks], axis=1)

    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        return normalised(summaries)

    def likeness(self, features: np.ndarray) -> np.ndarray | None:
        return np.sqrt(features)

    def histograms(self, query: np.ndarray, frames: int) -> np.ndarray | None:
        return np.arange(self.width if frames >= self.smallest[0] else self.width // 3)


def _parse_scales(scales: Any) -> tuple[int, ...]:
    sides = re.split(r"\s*[,+\s]\s*", scales.strip()) if isinstance(scales, str) else np.ravel(scales).tolist()
    if sides and all(str(side) in map(str, range(3, _LARGEST_SCALE + 1, 2)) for side in sides):
        return tuple(sorted(set(map(int, sides))))
    raise InputError(f"scales must be odd numbers from 3 to {_LARGEST_SCALE}, such as 3,5,7; not {scales!r}")
