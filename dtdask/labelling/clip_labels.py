"""From the class scores of one clip's blocks to their labels, window by window."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dtdask.core.errors import ClipError
from dtdask.kernels.pixels import still_blocks
from dtdask.kernels.smoothing import smooth
from dtdask.labelling.rules import Judge
from dtdask.storage.samples import Grid, stop_times
from dtdask.video.clocks import is_pause

if TYPE_CHECKING:  # `predict` uses this module, and has no need of zarr
    from dtdask.storage.label_map import LabelMap


class When(NamedTuple):
    start: int  # frames of the source
    stop: int
    start_time: float
    stop_time: float


WHEN = When._fields


class Window(NamedTuple):
    """The blocks of one time window. Arrays are (row, column)."""

    start: int
    stop: int
    start_time: float
    stop_time: float
    label: np.ndarray  # class numbers; larger numbers are dtdask's own answers
    confidence: np.ndarray


def is_paused_between(earlier: When | Window, later: When | Window) -> bool:
    """Whether more time passes from one window's start to a later one's than the frames between them explain."""
    interval = (earlier.stop_time - earlier.start_time) / (earlier.stop - earlier.start)
    gap = later.start_time - earlier.stop_time - (later.start - earlier.stop - 1) * interval
    return later.start >= earlier.stop and bool(is_pause(gap, interval * (1 + (later.start - earlier.stop) / 10)))


def as_rows_and_columns(blocks: np.ndarray) -> np.ndarray:
    return blocks.reshape(blocks["block_row"][-1] + 1, -1)


def block_ends(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The pixel row, or column, at which each block ends, counted from the clip's corner."""
    return starts + sizes - starts[0]


def block_ends_in(label_map: "LabelMap") -> list[np.ndarray]:
    """Those of its rows, and those of its columns."""
    return [block_ends(*map(label_map.read, names)) for names in (("top", "height"), ("left", "width"))]


def block_areas(row_ends: np.ndarray, column_ends: np.ndarray) -> np.ndarray:
    """Each block's share of the frame. An edge block overlaps its neighbour, and counts for the pixels that it adds."""
    areas = np.outer(np.diff(row_ends, prepend=0), np.diff(column_ends, prepend=0)).ravel()
    return areas / areas.sum()


def timeline_row(window: Window, areas: np.ndarray, names: int) -> np.ndarray:
    """When the window is, and then each label's share of the frame."""
    return np.concatenate([window[: len(WHEN)], np.bincount(window.label.ravel(), areas, names)])


def label_windows(grids: Iterable[Grid], masked: np.ndarray, judge: Judge) -> Iterator[Window]:
    """`grids` are a clip's scores in order, and `masked` says which blocks (row, column) are left out."""
    rules, step = judge.rules, judge.step
    windows, for_smoothing = itertools.tee(_scored_windows(grids, masked, rules.still, step))
    pairs = ((offset, chances) for offset, _, _, chances in for_smoothing)
    swayed = smooth(pairs, step) if rules.smooth else (chances for _, chances in pairs)
    for (_, when, still, _), chances in zip(windows, swayed, strict=True):
        labels, confidence = chances.argmax(axis=-1).astype(np.int16), chances.max(axis=-1)
        if rules.smooth:
            confidence = judge.detection.blocks(confidence).astype(np.float32)
        for code, applies in enumerate((np.isnan(confidence), still, masked), chances.shape[-1]):
            labels[applies] = code
        yield Window(*when, labels, confidence)


def _scored_windows(
    grids: Iterable[Grid], masked: np.ndarray, level: float, step: int
) -> Iterator[tuple[int, When, np.ndarray, np.ndarray]]:
    """Each window's offset, its time, its still blocks, and its probabilities, which are NaN where a block has no say.

    After a pause the offsets jump, so that the windows on its two sides do not sway each other.
    """
    last, jump = None, 0
    for grid in grids:
        if len(grid.blocks) != masked.size:
            raise ClipError(f"its frame size changes near frame {grid.windows['start'][0]}; give --resize a size")
        for window, motion, scores in zip(grid.windows, grid.motion, grid.values, strict=True):
            when = When(window["start"], window["stop"], window["start_time"], float(stop_times(window)))
            jump += step if last and is_paused_between(last, when) else 0
            still, chances = still_blocks(motion.reshape(masked.shape), level), scores.astype(np.float32)
            # Scores are stored in 16 bits. The small ones keep their precision, and restore that of the largest.
            chances = (chances / chances.sum(axis=1, keepdims=True)).reshape(*masked.shape, -1)
            chances[still | masked] = np.nan
            yield int(window["offset"]) + jump, (last := when), still, chances
