"""Events: patches of one class that are large enough and last long enough. Found window by window."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from dtdask.video.pictures import Glimpse

_TOUCHING = np.ones((3, 3), bool)
_BRIDGED_WINDOWS = 1  # an event survives this many windows without its class, as a flickering flame needs


class Window(NamedTuple):
    """The blocks of one time window. Arrays are (row, column)."""

    samples: np.ndarray
    labels: np.ndarray  # class numbers; larger numbers are dtdask's own answers
    confidence: np.ndarray
    start_time: float
    stop_time: float
    glimpse: Glimpse


@dataclass
class Event:
    code: int
    start_time: float
    stop_time: float
    box: np.ndarray  # top, left, bottom, right, in pixels of the source
    peak_confidence: float
    largest_area: int  # in blocks
    glimpse: Glimpse  # of the window in which it was largest, with the box that it had then
    glimpse_box: np.ndarray
    blocks: np.ndarray  # where it was last seen, or is being seen
    reach: np.ndarray  # where a patch of the present window must touch to belong to it
    missed: int = 0

    def absorb(self, other: "Event") -> None:
        self.start_time, self.stop_time = min(self.start_time, other.start_time), max(self.stop_time, other.stop_time)
        self.box = np.r_[np.minimum(self.box, other.box)[:2], np.maximum(self.box, other.box)[2:]]
        self.peak_confidence = max(self.peak_confidence, other.peak_confidence)
        if other.largest_area > self.largest_area:
            self.largest_area, self.glimpse, self.glimpse_box = other.largest_area, other.glimpse, other.glimpse_box
        self.reach = self.reach | other.reach
        if other.missed == 0:  # another patch of the same window
            self.blocks = self.blocks | other.blocks


class EventFinder:
    """A patch counts if it has `min_area` touching blocks, each at least `min_confidence` sure of its class."""

    def __init__(self, classes: int, min_area: int, min_duration: float, min_confidence: float) -> None:
        self._classes, self._area, self._duration, self._confidence = classes, min_area, min_duration, min_confidence
        self._open: list[Event] = []
        self._began: float | None = None
        self._ended = 0.0

    def add(self, window: Window) -> list[Event]:
        """The events that ended before this window."""
        self._began = window.start_time if self._began is None else self._began
        self._ended = window.stop_time
        for event in self._open:
            event.missed, event.reach = event.missed + 1, ndimage.binary_dilation(event.blocks, _TOUCHING)
        sure = (window.confidence >= self._confidence) & (window.labels < self._classes)
        for code in np.unique(window.labels[sure]).tolist():
            patches, _ = ndimage.label(sure & (window.labels == code), _TOUCHING)
            areas = np.bincount(patches.ravel())
            for patch in 1 + np.flatnonzero(areas[1:] >= min(self._area, patches.size)):
                self._extend(_event(code, patches == patch, window))
        ended = [event for event in self._open if event.missed > _BRIDGED_WINDOWS]
        self._open = [event for event in self._open if event.missed <= _BRIDGED_WINDOWS]
        return self._long_enough(ended, self._duration)

    def finish(self) -> list[Event]:
        """The events that last to the end. In a clip shorter than the minimum, one that fills it counts."""
        return self._long_enough(self._open, min(self._duration, self._ended - (self._began or 0)))

    def _extend(self, new: Event) -> None:
        patch, others = new.blocks, []
        for event in self._open:
            if event.code == new.code and (event.reach & patch).any():
                new.absorb(event)
            else:
                others.append(event)
        self._open = [*others, new]

    @staticmethod
    def _long_enough(events: list[Event], duration: float) -> list[Event]:
        return [event for event in events if event.stop_time - event.start_time >= duration - 1e-6]


def _event(code: int, blocks: np.ndarray, window: Window) -> Event:
    inside = window.samples[blocks]
    far = [(inside[start] + inside[size]).max() for start, size in (("top", "height"), ("left", "width"))]
    box = np.array([inside["top"].min(), inside["left"].min(), *far])
    peak = float(window.confidence[blocks].max())
    when = window.start_time, window.stop_time
    return Event(code, *when, box, peak, len(inside), window.glimpse, box, blocks, np.zeros_like(blocks))
