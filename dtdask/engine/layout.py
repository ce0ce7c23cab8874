"""Which samples a clip has, and which of them train. Both follow from its index, before anything is described."""

import itertools
import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.kernels.grid import block_corners
from dtdask.kernels.pixels import lottery
from dtdask.storage.samples import BLOCK, TIMING
from dtdask.video.framing import QUICK, SHARP, Clip, Crop
from dtdask.video.reader import FrameIndex, Header

_BLOCKS_OF_A_CORPUS, _FEWEST_OF_A_CLIP = 1 << 14, 64
_WINDOWS_OF_A_CLIP = 4096
_DRAWN_WINDOWS = 4  # blocks come from few windows, since each costs a decode, and perhaps a pass of a network
_PLACE, _BESIDE = ["block_row", "block_column"], (-1, 0, 1)
_CLOCK_SLACK = 1.002
_TILE = 2  # blocks are drawn in squares of this side, so that they keep some neighbours


def budget_of(sampling: Sampling, clips: int) -> int | None:
    """The most samples that one of so many clips gives for training and testing."""
    if sampling.block:
        return max(_FEWEST_OF_A_CLIP, _BLOCKS_OF_A_CORPUS // clips)
    return _WINDOWS_OF_A_CLIP if sampling.window else None


def zoom_of(clip: Clip, sampling: Sampling, source_shape: tuple[int, int]) -> float:
    """The factor that brings a clip to the sampling's `side`. A rectangle that is one sample stays as it is."""
    return sampling.side / max(source_shape) if sampling.side and (sampling.block or clip.is_whole_frame) else 1


def crop_of(clip: Clip, sampling: Sampling, source_shape: tuple[int, int]) -> Crop:
    zoom = zoom_of(clip, sampling, source_shape)
    if zoom == 1:
        return Crop(clip, sampling.resize, source_shape, keep_scale=bool(sampling.block))
    if sampling.block and not clip.is_whole_frame:
        clip = _grown(clip, math.ceil(sampling.block / zoom), source_shape)
    return Crop(clip, zoom, source_shape, method=QUICK if sampling.block else SHARP)


def _grown(clip: Clip, smallest: int, source_shape: tuple[int, int]) -> Clip:
    """A rectangle that would shrink to less than a block grows about its centre."""
    corner, size = np.reshape(Crop(clip, None, source_shape).box, (2, 2))
    grown = np.minimum(np.maximum(size, smallest), source_shape)
    top, left = np.clip(corner - (grown - size) // 2, 0, source_shape - grown).tolist()
    return clip._replace(top=top, left=left, height=int(grown[0]), width=int(grown[1]))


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


def rim_of(crop: Crop, sampling: Sampling, inner: np.ndarray) -> tuple[Crop, np.ndarray, np.ndarray]:
    """The blocks outside a clip's rectangle that touch its `inner` ones, as `blocks_of` gives them, and their crop.

    Their rows and columns go on from the rectangle's, and so may be -1.
    """
    _, own = blocks_of(crop, sampling)
    size = np.array([own["height"][0], own["width"][0]])
    lines = []  # along each axis, the start of each row or column that the frame has room for
    for axis, (start, number) in enumerate([("top", "block_row"), ("left", "block_column")]):
        starts = dict(zip(own[number].tolist(), own[start].tolist(), strict=True))
        near, far, last = crop.box[axis], crop.box[axis] + crop.box[axis + 2], crop.source_shape[axis] - size[axis]
        before = {-1: max(0, near - size[axis])} if near else {}
        lines.append(before | starts | ({len(starts): min(far, last)} if far < crop.source_shape[axis] else {}))
    places = {(r + down, c + across) for r, c in inner[_PLACE].tolist() for down in _BESIDE for across in _BESIDE}
    places = {(r, c) for r, c in places.difference(own[_PLACE].tolist()) if r in lines[0] and c in lines[1]}
    blocks = np.array([(r, c, lines[0][r], lines[1][c], *size) for r, c in sorted(places)], BLOCK)
    origin, end = np.array([[pick(line.values()) for line in lines] for pick in (min, max)])
    top, left, height, width = np.append(origin, end + size - origin).tolist()
    wide = crop_of(Clip(top=top, left=left, height=height, width=width), sampling, crop.source_shape)
    corners = (np.stack([blocks["top"], blocks["left"]], axis=1) - origin) * wide.shape / (height, width)
    return wide, np.minimum(corners.round().astype(int), np.subtract(wide.shape, sampling.block or 0)), blocks


def window_offsets(count: int, length: int, step: int, resumed: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Where the windows of so many frames start and end. The recording pauses before each of the `resumed` frames.

    No window spans a pause. One starts after it, and one ends before it, as at the clip's own ends.
    """
    offsets, ends = [], []
    for first, stop in itertools.pairwise([0, *resumed, count]):
        starts = np.append(first, np.arange(-(-first // step) * step, stop, step))
        offsets.append(np.unique(np.minimum(starts, max(first, stop - length))))
        ends.append(np.minimum(offsets[-1] + length, stop))
    return np.concatenate(offsets), np.concatenate(ends)


def windows_of(clip: Clip, pipeline: Pipeline, index: FrameIndex) -> np.ndarray:
    sampling = pipeline.sampling
    numbers = sampling.numbers(clip, index)
    pauses, count = np.append(0, index.pauses[numbers[1:]]), len(numbers)
    offsets, ends = np.array([0]), np.array([count])
    if sampling.window:
        offsets, ends = window_offsets(count, *pipeline.pieces(0)[:2], np.flatnonzero(pauses).tolist())
    is_enough = ends - offsets >= (pipeline.descriptor.smallest[0] if pauses.any() and sampling.window else 1)
    offsets, ends = offsets[is_enough], ends[is_enough]
    first, last = numbers[offsets], numbers[ends - 1]
    windows = np.zeros(len(offsets), TIMING)
    windows["offset"], windows["frames"], windows["start"], windows["stop"] = offsets, ends - offsets, first, last + 1
    windows["start_time"], windows["last_time"], windows["timed"] = index.times[first], index.times[last], index.timed
    windows["paused"] = 0 if sampling.window else pauses.sum()
    return windows


def glances(windows: np.ndarray, index: FrameIndex, every: float) -> np.ndarray:
    """Windows that are at most `every` seconds apart. Each starts at a keyframe, if one is near enough."""
    times = windows["start_time"]
    at_keyframes = np.unique(windows["start"].searchsorted(index.keyframes))
    at_keyframes = at_keyframes[at_keyframes < len(windows)]
    # A window may have to wait for the next frame that the sampling keeps, and clocks are not exact.
    reach = every * _CLOCK_SLACK + (float(np.median(np.diff(times))) if len(times) > 1 else 0)
    chosen, keyframe_times = [0], times[at_keyframes]
    while times[chosen[-1]] + every <= windows["last_time"][-1] and chosen[-1] < len(windows) - 1:
        last = chosen[-1]
        keyframe = at_keyframes[keyframe_times.searchsorted(times[last] + reach, "right") - 1]
        punctual = min(int(times.searchsorted(times[last] + every - 1e-6)), len(windows) - 1)
        chosen.append(int(keyframe) if keyframe > last else punctual)
    return windows[chosen]


def may_pass_budget(sampling: Sampling, budget: int, header: Header) -> bool:
    """Whether a source with this header needs an index, for a draw. A header can be wrong, so the test is generous."""
    frames, pixels = header.frames, sampling.side**2 if sampling.side else header.pixels
    windows = frames / (sampling.step or sampling.window) + 1 if sampling.window else 1
    if isinstance(sampling.resize, tuple):
        pixels = math.prod(sampling.resize)
    elif sampling.resize:
        pixels *= sampling.resize**2
    blocks = (math.sqrt(pixels) / sampling.block + 1) ** 2 if sampling.block else 1
    return not frames or 2 * windows * blocks > budget


def draw(
    clip: Clip, sampling: Sampling, budget: int, index: FrameIndex, windows: np.ndarray
) -> list[tuple[int, np.ndarray]] | None:
    """The first frame of each drawn window, with its drawn blocks; None if the clip is within the budget.

    Windows are spread evenly. The draw depends on the clip alone, and never on the methods or the plan.
    """
    # Whether a short run between pauses has a window depends on the method, so none is drawn.
    windows = windows[windows["frames"] == windows["frames"].max(initial=0)]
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
