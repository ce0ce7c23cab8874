"""The geometry of a timeline: its axis, the marks of events and the bands of shares. Places are in percent."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dtdask.labelling.clip_labels import WHEN

_COLUMNS, _MOST_BANDS, _THINNEST_BAND = 256, 12, 0.03
_MARKS_IN_LANE, _MOST_TICKS = 200, 5
_TICK_STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, *(60 * n for n in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720))]
_HOUR, _DAY = 3600, 86400


class Axis(NamedTuple):
    """Seconds of a video, or on a clock, seconds since midnight."""

    start: float
    stop: float
    is_clock: bool = False

    def places(self, times: np.ndarray) -> np.ndarray:
        return 100 * (times - self.start) / max(self.stop - self.start, 1e-3)

    def ticks(self) -> list[tuple[float, str]]:
        least = (self.stop - self.start) / _MOST_TICKS
        step = next((step for step in _TICK_STEPS if step >= least), _DAY * math.ceil(least / _DAY))
        times = step * np.arange(math.ceil(self.start / step - 1e-6), math.floor(self.stop / step + 1e-6) + 1)
        texts = [self.text(time, tenths=step < 1) for time in times.tolist()]
        texts = [text[:-3] if self.is_clock and step >= 60 else text for text in texts]
        return list(zip(self.places(times).tolist(), texts, strict=True))

    def text(self, time: float, tenths: bool = True) -> str:
        return as_time(time, tenths, self.is_clock)


class Mark(NamedTuple):
    left: float
    width: float
    event: int  # the most confident of those that it stands for
    events: int


def as_time(seconds: float, tenths: bool = True, is_clock: bool = False) -> str:
    """As a player shows it, such as 1:05.2, or as a clock does."""
    whole, tenth = divmod(round(10 * max(seconds, 0)), 10)
    hours, minutes = whole // _HOUR, whole // 60 % 60
    lead = f"{hours % 24:02d}:{minutes:02d}" if is_clock else f"{hours}:{minutes:02d}" if hours else str(minutes)
    return f"{lead}:{whole % 60:02d}" + f".{tenth}" * tenths


def marks(axis: Axis, events: pd.DataFrame) -> list[Mark]:
    """A mark for each event, from its `since` to its `until`. Those that begin at one spot share theirs."""
    lefts, rights = (axis.places(events[name].to_numpy(float)) for name in ("since", "until"))
    confidences, spots = events["confidence"].to_numpy(), (lefts * _MARKS_IN_LANE // 100).tolist()
    found = []
    for _, group in itertools.groupby(np.argsort(lefts, kind="stable").tolist(), spots.__getitem__):
        rows = list(group)
        left, surest = lefts[rows[0]], events.index[rows[confidences[rows].argmax()]]
        found.append(Mark(left, rights[rows].max() - left, surest, len(rows)))
    return sorted(found, key=lambda mark: -mark.width)  # so that a long one does not cover a short one


def bands(axis: Axis, timeline: np.ndarray, names: Sequence[str]) -> tuple[Mapping[str, str], int]:
    """A stacked chart of shares, as SVG paths to be painted in order, and the number of classes left out of it.

    Every window counts, and a class that is there at all is thick enough to see.
    """
    shares = timeline[:, len(WHEN) :]
    present = np.argsort(-shares.sum(axis=0), kind="stable")[: np.count_nonzero(shares.any(axis=0))]
    shown = np.sort(present[:_MOST_BANDS])
    starts, stops = (
        axis.places(timeline[:, WHEN.index(name)]) * _COLUMNS / 100 for name in ("start_time", "stop_time")
    )
    firsts = np.floor(starts + 1e-6).clip(0, _COLUMNS - 1).astype(int)
    ends = np.ceil(stops - 1e-6).clip(firsts + 1, _COLUMNS).astype(int)

    def in_columns(values: np.ndarray) -> np.ndarray:
        changes = np.bincount(firsts, values, _COLUMNS + 1) - np.bincount(ends, values, _COLUMNS + 1)
        return changes.cumsum()[:-1]

    windows, heights = np.maximum(in_columns(np.ones(len(shares))), 1), np.zeros((len(shown), _COLUMNS))
    for height, code in zip(heights, shown, strict=True):
        is_there = in_columns(shares[:, code] > 0) > 0
        height[is_there] = np.maximum(in_columns(shares[:, code]) / windows, _THINNEST_BAND)[is_there]
    tops = 100 - 100 * heights.cumsum(axis=0) / np.maximum(heights.sum(axis=0), 1)
    paths = {names[code]: _outline(top) for code, top in zip(shown[::-1], tops[::-1], strict=True)}
    return paths, len(present) - len(shown)


def _outline(tops: np.ndarray) -> str:
    tops = tops.round().astype(int)
    ends = [*np.flatnonzero(np.diff(tops)) + 1, _COLUMNS]
    return "M0 100" + "".join(f"V{tops[end - 1]}H{100 * end / _COLUMNS:.1f}" for end in ends) + "V100Z"
