"""Descriptors that let the engine answer a question about samples before the true features are made."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dtdask.descriptors.descriptor import WHOLE, Cells, Descriptor, Pieces

_EXCERPT_SIDE = 128


@dataclass(frozen=True)
class StandIn(Descriptor):
    """It has the samples that `true` would have, and one feature of 0 for each."""

    cost = 0.1
    true: Descriptor

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.true.name

    @property
    def uses_chroma(self) -> bool:  # type: ignore[override]
        return self.true.uses_chroma

    @property
    def width(self) -> int:
        return 1

    @property
    def smallest(self) -> tuple[int, int, int]:
        return self.true.smallest

    def summarise(self, cells: Cells) -> np.ndarray:
        return np.zeros((len(cells.gray), 1), np.float32)

    def merge(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        return earlier

    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        return summaries


@dataclass(frozen=True)
class Widths(StandIn):
    """Its one feature is the number of features that `true` gives."""

    def pieces(self, area: int) -> Pieces:
        return self.true.pieces(area)

    def summarise(self, cells: Cells) -> np.ndarray:
        return self.true.summarise(cells)

    def merge(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        return self.true.merge(earlier, later)

    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        return np.full((len(summaries), 1), self.true.finish(summaries, frames).shape[1], np.float32)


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


@dataclass(frozen=True)
class Precomputed(Descriptor):
    """It only finds each clip's extent and its copies. The features are put in afterwards."""

    name = "precomputed"
    cost = 0.1
    width = 1
    smallest = (1, 1, 1)
    summarise, merge, finish = StandIn.summarise, StandIn.merge, StandIn.finish
