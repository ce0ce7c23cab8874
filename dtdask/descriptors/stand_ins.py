"""Descriptors that let the engine answer a question about samples before the true features are made."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dtdask.descriptors.descriptor import WHOLE, Cells, Descriptor, Pieces

_EXCERPT_SIDE = 128


@dataclass(frozen=True)
class Blank(Descriptor):
    """One feature of 0. A run with it finds each sample's extent and its copies."""

    cost = 0.1
    width = 1

    def summarise(self, cells: Cells) -> np.ndarray:
        return np.zeros((len(cells.gray), 1), np.float32)

    def merge(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        return earlier

    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        return summaries


@dataclass(frozen=True)
class Precomputed(Blank):
    """Its features are put in afterwards."""

    name = "precomputed"
    smallest = (1, 1, 1)


@dataclass(frozen=True)
class StandIn(Blank):
    """It has the samples that `actual` would have."""

    actual: Descriptor

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.actual.name

    @property
    def uses_chroma(self) -> bool:  # type: ignore[override]
        return self.actual.uses_chroma

    @property
    def smallest(self) -> tuple[int, int, int]:
        return self.actual.smallest


@dataclass(frozen=True)
class Widths(StandIn):
    """Its one feature is the number of features that `actual` gives."""

    def pieces(self, area: int) -> Pieces:
        return self.actual.pieces(area)

    def summarise(self, cells: Cells) -> np.ndarray:
        return self.actual.summarise(cells)

    def merge(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        return self.actual.merge(earlier, later)

    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        return np.full((len(summaries), 1), self.actual.finish(summaries, frames).shape[1], np.float32)


@dataclass(frozen=True)
class Excerpts(StandIn):
    """Its one feature is an object: the middle of the sample's pixels."""

    def pieces(self, area: int) -> Pieces:
        return WHOLE

    def summarise(self, cells: Cells) -> np.ndarray:
        top, left = (max(0, side - _EXCERPT_SIDE) // 2 for side in cells.gray.shape[2:])
        excerpts: Any = np.empty((len(cells.gray), 1), object)
        for number, video in enumerate(cells.videos(self.uses_chroma)):
            excerpts[number, 0] = video[:, top : top + _EXCERPT_SIDE, left : left + _EXCERPT_SIDE].copy()
        return excerpts
