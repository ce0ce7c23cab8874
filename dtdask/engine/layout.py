"""Which samples a clip has, and which of them train. Both follow from its index, before anything is described."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from dtdask.engine.sampling import Sampling
from dtdask.kernels.grid import block_corners, covering
from dtdask.kernels.pixels import lottery
from dtdask.storage.samples import BLOCK, WINDOW
from dtdask.video.framing import Clip, Crop
from dtdask.video.reader import FrameIndex

_BLOCKS_OF_A_CORPUS, _FEWEST_OF_A_CLIP = 1 << 14, 64
_WINDOWS_OF_A_CLIP = 4096
_DRAWN_WINDOWS = 4  # blocks come from few windows, since each costs a decode, and perhaps a pass of a network
_TILE = 2  # blocks are drawn in squares of this side, so that they keep some neighbours


def budget_of(sampling: Sampling, clips: int) -> int | None:
    """The most samples that one of so many clips gives for training and testing."""
    if sampling.block:
        return max(_FEWEST_OF_A_CLIP, _BLOCKS_OF_A_CORPUS // clips)
    return _WINDOWS_OF_A_CLIP if sampling.window else None


def crop_of(clip: Clip, sampling: Sampling, source_shape: tuple[int, int]) -> Crop:
    return Crop(clip, sampling.resize, source_shape, keep_scale=bool(sampling.block))


def blocks_of(crop: Crop, sampling: Sampling) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the blocks in the clip's own pixels, and their places in the source. Do not change them."""
    return _blocks(crop.shape, crop.box, (sampling.block, sampling.block) if sampling.block else crop.shape)


@lru_cache(maxsize=32)
def _blocks(shape: tuple[int, int], box: tuple[int, ...], size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    grid = block_corners(shape, size)
    corners, scale = grid.reshape(-1, 2), np.divide(box[2:], shape)
    near, far = np.round(corners * scale), np.round((corners + size) * scale)
    blocks = np.empty(len(corners), BLOCK)
    blocks["block_row"], blocks["block_column"] = np.indices(grid.shape[:2]).reshape(2, -1)
    blocks["top"], blocks["left"] = (near + box[:2]).T
    blocks["height"], blocks["width"] = (far - near).T
    return corners, blocks


def windows_of(clip: Clip, sampling: Sampling, index: FrameIndex) -> np.ndarray:
    numbers = sampling.numbers(clip, index)
    length = min(sampling.window or len(numbers), len(numbers))
    offsets = covering(len(numbers), length, sampling.step) if length else numbers
    first, last = numbers[offsets], numbers[offsets + length - 1]
    windows = np.empty(len(offsets), WINDOW)
    windows["offset"], windows["frames"], windows["start"], windows["stop"] = offsets, length, first, last + 1
    windows["start_time"], windows["last_time"], windows["timed"] = index.times[first], index.times[last], index.timed
    return windows


def may_pass_budget(sampling: Sampling, budget: int, frames: int, pixels: int) -> bool:
    """Whether a source with this header needs an index, for a draw. A header can be wrong, so the test is generous."""
    windows = frames / (sampling.step or sampling.window) + 1 if sampling.window else 1
    if isinstance(sampling.resize, tuple):
        pixels = math.prod(sampling.resize)
    elif sampling.resize:
        pixels *= sampling.resize**2
    blocks = (math.sqrt(pixels) / sampling.block + 1) ** 2 if sampling.block else 1
    return not frames or 2 * windows * blocks > budget


def draw(clip: Clip, sampling: Sampling, budget: int, index: FrameIndex) -> list[tuple[int, np.ndarray]] | None:
    """The first frame of each drawn window, with its drawn blocks; None if the clip is within the budget.

    Windows are spread evenly. The draw depends on the clip alone, and never on the methods or the plan.
    """
    windows = windows_of(clip, sampling, index)
    _, blocks = blocks_of(crop_of(clip, sampling, index.shape), sampling)
    if len(windows) * len(blocks) <= budget:
        return None
    count = min(len(windows), max(_DRAWN_WINDOWS, budget // len(blocks)))
    starts = windows["start"][(2 * np.arange(count) + 1) * len(windows) // (2 * count)].tolist()
    tiles = (blocks["block_row"].astype(np.int64) // _TILE << 16) + blocks["block_column"] // _TILE
    salt = (len(index) * 7919 + clip.top * 31 + clip.left) % (1 << 20)
    orders: Iterator[np.ndarray] = (
        np.argsort(lottery(tiles + (start + salt << 32)), kind="stable") for start in starts
    )
    return [(start, np.sort(order[: budget // count])) for start, order in zip(starts, orders, strict=True)]
