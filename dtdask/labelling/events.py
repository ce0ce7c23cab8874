"""Events: patches of one class that are large enough and last long enough. Found window by window."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from dtdask.labelling.clip_labels import Rules, Window, is_paused_between

_TOUCHING = np.ones((3, 3), bool)
_BRIDGED_WINDOWS = 1  # an event survives this many windows without its class, as a flickering flame needs


@dataclass
class Event:
    code: int
    start: int  # frames of the source
    stop: int
    start_time: float
    stop_time: float
    box: np.ndarray  # top, left, bottom, right, in pixels of the source
    peak_confidence: float
    largest_area: int  # in blocks
    largest_at: int  # the first frame at which it was so large
    blocks: np.ndarray  # where it was last seen, or is being seen
    reach: np.ndarray  # where a patch of the present window must touch to belong to it
    missed: int = 0

    def absorb(self, other: "Event") -> None:
        self.start_time, self.stop_time = min(self.start_time, other.start_time), max(self.stop_time, other.stop_time)
        self.box = np.r_[np.minimum(self.box, other.box)[:2], np.maximum(self.box, other.box)[2:]]
        self.peak_confidence = max(self.peak_confidence, other.peak_confidence)
        self.start, self.stop = min(self.start, other.start), max(self.stop, other.stop)
        if other.largest_area >= self.largest_area:
            self.largest_area, self.largest_at = other.largest_area, other.largest_at
        self.reach = self.reach | other.reach
        if other.missed == 0:  # another patch of the same window
            self.blocks = self.blocks | other.blocks


class EventFinder:
    """A patch counts if it has `min_area` touching blocks, each at least `min_confidence` sure of its class."""

    def __init__(self, blocks: np.ndarray, classes: int, rules: Rules) -> None:
        self._blocks, self._classes = blocks, classes
        self._area, self._duration, self._confidence = rules.min_area, rules.min_duration, rules.min_confidence
        self._open: list[Event] = []
        self._began: float | None = None
        self._last: Window | None = None

    def add(self, window: Window) -> list[Event]:
        """The events that ended before this window."""
        self._began = window.start_time if self._began is None else self._began
        cut_off = []
        if self._last and is_paused_between(self._last, window):
            cut_off, self._open = self._open, []
        self._last = window
        for event in self._open:
            event.missed, event.reach = event.missed + 1, ndimage.binary_dilation(event.blocks, _TOUCHING)
        sure = (window.confidence >= self._confidence) & (window.label < self._classes)
        for code in np.unique(window.label[sure]).tolist():
            patches, _ = ndimage.label(sure & (window.label == code), _TOUCHING)
            areas = np.bincount(patches.ravel())
            for patch in 1 + np.flatnonzero(areas[1:] >= min(self._area, patches.size)):
                self._extend(_event(code, patches == patch, self._blocks, window))
        ended = [event for event in self._open if event.missed > _BRIDGED_WINDOWS]
        self._open = [event for event in self._open if event.missed <= _BRIDGED_WINDOWS]
        return self._long_enough(cut_off + ended, self._duration)

    def finish(self) -> list[Event]:
        """The events that last to the end. In a clip shorter than the minimum, one that fills it counts."""
        length = self._last.stop_time - (self._began or 0) if self._last else 0
        return self._long_enough(self._open, min(self._duration, length))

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


def _event(code: int, patch: np.ndarray, blocks: np.ndarray, window: Window) -> Event:
    inside = blocks[patch]
    far = [(inside[start] + inside[size]).max() for start, size in (("top", "height"), ("left", "width"))]
    box = np.array([inside["top"].min(), inside["left"].min(), *far])
    when = int(window.start), int(window.stop), float(window.start_time), float(window.stop_time)
    peak = float(window.confidence[patch].max())
    return Event(code, *when, box, peak, len(inside), int(window.start), patch, np.zeros_like(patch))
