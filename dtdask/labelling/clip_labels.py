"""From the class probabilities of one clip's blocks to its label map, its rows of the timeline and its events."""

from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dtdask.core.errors import InputError
from dtdask.core.spreadsheets import Rows
from dtdask.engine.sampling import stop_times
from dtdask.kernels.smoothing import smooth
from dtdask.labelling.events import Event, EventFinder, Window
from dtdask.storage.label_map import LabelMapWriter
from dtdask.video.pictures import Glimpse

OWN_ANSWERS = ("unknown", "static", "masked")
"""The labels that follow the classes, in this order."""

_OUTLINE_POINTS = 256


class Rules(NamedTuple):
    """How probabilities become labels and events."""

    smooth: bool
    still: float
    min_area: int
    min_duration: float
    min_confidence: float

    def check(self) -> None:
        if not (self.still >= 0 and self.min_area >= 1 and self.min_duration >= 0 and 0 <= self.min_confidence <= 1):
            raise InputError("still and min-duration must be from 0, min-area from 1, and min-confidence from 0 to 1")


@dataclass
class LabelledClip:
    number: int
    path: str
    stem: str  # starts the names of its files
    block_ends: tuple[np.ndarray, ...]  # the pixel row, and column, at which each block ends, from the clip's corner
    start: int  # frames of the source
    start_time: float
    stop: int = 0
    stop_time: float = 0
    outline: list[tuple[float, np.ndarray]] = field(default_factory=list)  # a bounded sample of its timeline

    @property
    def label_map(self) -> str:
        return f"{self.stem}.labels.zarr"

    @property
    def overlay(self) -> str:
        return f"{self.stem}.overlay.mp4"


class Destination(NamedTuple):
    """What the clips of one run share."""

    folder: Path
    timeline: Rows
    names: list[str]
    rules: Rules
    settings: dict[str, Any]


class ClipLabeller:
    """Takes a clip's windows in order. Each is written once the next has come, since that one sways it."""

    def __init__(
        self, number: int, path: str, stem: str, blocks: np.ndarray, masked: np.ndarray, to: Destination
    ) -> None:
        """`blocks` are the samples (row, column) of its first window."""
        rows, columns = blocks[:, 0], blocks[0]
        ends = (rows["top"] + rows["height"] - rows["top"][0], columns["left"] + columns["width"] - columns["left"][0])
        self.clip = LabelledClip(number, path, stem, ends, int(rows["start"][0]), float(rows["start_time"][0]))
        self._masked, self._rules, self._timeline = masked, to.rules, to.timeline
        self._classes = len(to.names) - len(OWN_ANSWERS)
        self._finder = EventFinder(self._classes, to.rules.min_area, to.rules.min_duration, to.rules.min_confidence)
        self._recent: deque[tuple[np.ndarray, np.ndarray, Glimpse]] = deque(maxlen=3)
        self._written, self._outline_step = 0, 1
        fixed = {name: ("block_y", rows[name]) for name in ("top", "height")}
        fixed |= {name: ("block_x", columns[name]) for name in ("left", "width")}
        fixed |= {"name": ("name", np.array(to.names))}
        self._map = LabelMapWriter(to.folder / self.clip.label_map, fixed, {"path": path, "settings": to.settings})
        # An edge block overlaps its neighbour, and counts only for the pixels that it adds.
        areas = np.outer(*(np.diff(end, prepend=0) for end in ends)).ravel()
        self._areas = areas / areas.sum()

    def add(self, blocks: np.ndarray, chances: np.ndarray, glimpse: Glimpse) -> list[Event]:
        """The events that have ended."""
        self._recent.append((blocks, np.where(self._masked[..., None], np.nan, chances), glimpse))
        return self._write(-2) if len(self._recent) > 1 else []

    def finish(self) -> list[Event]:
        events = self._write(-1) + self._finder.finish()
        self._map.close()
        return events

    def _write(self, place: int) -> list[Event]:
        blocks, chances, glimpse = self._recent[place]
        if self._rules.smooth:
            chances = smooth(np.stack([recent[1] for recent in self._recent]))[place]
        labels, confidence = chances.argmax(axis=-1).astype(np.int16), chances.max(axis=-1).astype(np.float32)
        own_answers = (np.isnan(confidence), blocks["motion"] < self._rules.still, self._masked)
        for code, applies in enumerate(own_answers, self._classes):
            labels[applies] = code
        first = blocks[0, 0]
        when = {name: first[name] for name in ("start", "stop", "start_time")} | {"stop_time": stop_times(first)}
        self._map.add({"label": labels, "confidence": confidence} | when)

        shares = np.bincount(labels.ravel(), self._areas, self._classes + len(OWN_ANSWERS))
        self._timeline.add([[self.clip.path, *(round(value.item(), 6) for value in (*when.values(), *shares))]])
        start_time, stop_time = float(when["start_time"]), float(when["stop_time"])
        self._add_to_outline(start_time, shares)
        self.clip.stop, self.clip.stop_time = int(first["stop"]), stop_time
        return self._finder.add(Window(blocks, labels, confidence, start_time, stop_time, glimpse))

    def _add_to_outline(self, time: float, shares: np.ndarray) -> None:
        if self._written % self._outline_step == 0:
            self.clip.outline.append((time, shares))
            if len(self.clip.outline) == _OUTLINE_POINTS:
                self.clip.outline, self._outline_step = self.clip.outline[::2], 2 * self._outline_step
        self._written += 1
