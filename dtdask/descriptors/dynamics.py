"""Descriptors made of block LDS fits. A clip's features are a bag of blocks, which later vote."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dtdask.core.errors import InputError
from dtdask.descriptors.descriptor import Cells, Descriptor, Pieces
from dtdask.kernels.grid import block_corners
from dtdask.kernels.lds import Fits, fit_blocks
from dtdask.kernels.pixels import cut_blocks, is_still, lottery, motion
from dtdask.kernels.responses import response_invariants

STEPS = 20
"""The points in an impulse response."""

_LONGEST_FIT, _CUBOID_FRAMES = 200, 25
_PIECE_PIXELS = 200 << 20
_EMPTY = 2.0  # the rank of a place with no block; a moving block ranks in [0, 1), and a still one in [1, 2)


@dataclass(frozen=True)
class BlockFits(Descriptor):
    """Features are `votes` places of equal width. Each starts with 1 for a moving block, -1 for a still one, or 0.

    The blocks are a fixed pseudo-random sample of the clip's, moving ones first.
    """

    order: int = 10
    block: int = 16
    votes: int = 16
    keeps_c: ClassVar[bool] = False
    cost = 8

    def __post_init__(self) -> None:
        if not 1 <= self.order <= min(self.block**2, _LONGEST_FIT - 2):
            most = min(self.block**2, _LONGEST_FIT - 2)
            raise InputError(f"with blocks of {self.block}, the order must be from 1 to {most}, not {self.order}")

    @property
    @abstractmethod
    def block_width(self) -> int: ...

    @abstractmethod
    def of_fits(self, fits: Fits) -> np.ndarray: ...

    @property
    def width(self) -> int:
        return self.votes * (1 + self.block_width)

    @property
    def smallest(self) -> tuple[int, int, int]:
        return self.order + 1, self.block, self.block

    def pieces(self, area: int) -> Pieces:
        length = max(2 * self.order, min(_LONGEST_FIT, _PIECE_PIXELS // area))
        return Pieces(length, length, keep_length=True)

    def summarise(self, cells: Cells) -> np.ndarray:
        count, frames, height, width = cells.gray.shape
        whole_blocks = (height - height % self.block, width - width % self.block)
        corners = block_corners(whole_blocks, (self.block, self.block)).reshape(-1, 2)
        draws = lottery(np.arange(len(corners)) + (cells.first << 24)) * 0.999
        if (height, width) == (self.block, self.block):
            blocks, ranks = cells.gray[:, None], draws + is_still(motion(cells.gray))[:, None]
        else:
            blocks, ranks = map(np.stack, zip(*(self._choose(c, corners, draws) for c in cells.gray), strict=True))
        used = ranks.shape[1]
        fits = fit_blocks(blocks.reshape(count * used, frames, -1), self.order, keep_c=self.keeps_c)
        bags = np.zeros((count, self.votes, 1 + self.block_width), np.float32)
        bags[:, :, 0] = _EMPTY
        bags[:, :used, 0], bags[:, :used, 1:] = ranks, self.of_fits(fits).reshape(count, used, -1)
        return bags

    def _choose(self, cell: np.ndarray, corners: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best-ranked blocks. Motion is measured, in the order of the draws, only until enough are found."""
        order, ranks = np.argsort(draws), np.full(len(draws), _EMPTY)
        for first in range(0, len(order), 2 * self.votes):
            tried = order[first : first + 2 * self.votes]
            ranks[tried] = draws[tried] + is_still(motion(cut_blocks(cell, corners[tried], self.block, self.block)))
            if (ranks < 1).sum() >= self.votes:
                break
        best = np.argsort(ranks)[: self.votes]
        return cut_blocks(cell, corners[best], self.block, self.block), ranks[best]

    def merge(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        both = np.concatenate([earlier, later], axis=1)
        best = np.argsort(both[:, :, 0], axis=1, kind="stable")[:, : self.votes]
        return both[np.arange(len(both))[:, None], best]

    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        bags, ranks = summaries.copy(), summaries[:, :, 0]
        bags[:, :, 0] = np.where(ranks < 1, 1, np.where(ranks < _EMPTY, -1, 0))
        return bags.reshape(len(bags), -1)


@dataclass(frozen=True)
class Transitions(BlockFits):
    """Each block's A, from which its impulse response follows."""

    name = "lds-transitions"

    @property
    def block_width(self) -> int:
        return self.order**2

    def of_fits(self, fits: Fits) -> np.ndarray:
        return fits.A


@dataclass(frozen=True)
class Systems(BlockFits):
    """Each block's A above its C, as one matrix of `order` columns."""

    name = "lds-systems"
    keeps_c = True

    @property
    def block_width(self) -> int:
        return (self.order + self.block**2) * self.order

    def of_fits(self, fits: Fits) -> np.ndarray:
        return np.concatenate([fits.A, fits.C], axis=1, dtype=np.float32)


@dataclass(frozen=True)
class SystemBags(Systems):
    """Many small systems of low order, for a codebook."""

    name = "lds-bags"
    order: int = 3
    block: int = 8
    votes: int = 128

    def pieces(self, area: int) -> Pieces:
        length = max(2 * self.order, _CUBOID_FRAMES)
        return Pieces(length, length, keep_length=True)


@dataclass(frozen=True)
class Invariants(BlockFits):
    """What each block's impulse responses have in common, whatever the basis of its states."""

    name = "lds-invariants"

    @property
    def block_width(self) -> int:
        return 2 * STEPS + self.order

    def of_fits(self, fits: Fits) -> np.ndarray:
        return response_invariants(fits.A, fits.singular_values, STEPS)
