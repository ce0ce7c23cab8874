"""A descriptor for looking over a corpus: it counts the frames that repeat the one before."""

from dataclasses import dataclass

import numpy as np

from dtdask.descriptors.descriptor import Additive, Cells, Pieces


@dataclass(frozen=True)
class Census(Additive):
    """One feature: the share of frames that barely differ from the last, just before one that plainly does."""

    name = "census"
    cost = 0.1

    @property
    def width(self) -> int:
        return 1

    @property
    def smallest(self) -> tuple[int, int, int]:
        return 1, 1, 1

    def pieces(self, area: int) -> Pieces:
        step = max(4, super().pieces(area).step)
        return Pieces(step + 2, step)

    def summarise(self, cells: Cells) -> np.ndarray:
        stride = 1 + min(cells.gray.shape[2:]) // 48
        changes = np.abs(np.diff(cells.gray[:, :, ::stride, ::stride].astype(np.float32), axis=1)).mean(axis=(2, 3))
        return ((changes[:, 1:] > 0.5) & (changes[:, :-1] < 0.15 * changes[:, 1:])).sum(axis=1, keepdims=True)

    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        return (summaries / frames).astype(np.float32)
