"""Events: patches of one class that are large enough and last long enough. Found window by window."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from dtdask.labelling.clip_labels import Window, is_paused_between
from dtdask.labelling.rules import Rules

BRIDGED_WINDOWS = 1
"""An event survives this many windows without its class, as a flickering flame needs."""

_TOUCHING = np.ones((3, 3), bool)


class Box(NamedTuple):
    """Pixels of the source."""

    top: int
    left: int
    bottom: int
    right: int

    def joined(self, other: "Box") -> "Box":
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def touches(self, other: "Box") -> bool:
        is_apart = self.bottom < other.top or other.bottom < self.top
        return not (is_apart or self.right < other.left or other.right < self.left)


class LooseEnd(NamedTuple):
    """Where an event was at one end of its clip, and by how many windows it missed that end."""

    missed: int
    box: Box


@dataclass
class Event:
    code: int
    start: int  # frames of the source
    stop: int
    start_time: float
    stop_time: float
    box: Box
    peak_confidence: float
    strengths: dict[int, float]  # for its two best windows, by first frame: the confidence that enough blocks had
    largest_area: int  # in blocks
    largest_at: int  # the first frame at which it was so large
    blocks: np.ndarray  # where it was last seen, or is being seen
    reach: np.ndarray  # where a patch of the present window must touch to belong to it
    missed: int = 0
    head: LooseEnd | None = None
    tail: LooseEnd | None = None

    @property
    def strength(self) -> float:
        """The confidence that it kept up. One lucky block or window does not raise it."""
        return min(self.strengths.values())

    def absorb(self, other: "Event") -> None:
        self.start_time, self.stop_time = min(self.start_time, other.start_time), max(self.stop_time, other.stop_time)
        self.start, self.stop = min(self.start, other.start), max(self.stop, other.stop)
        self.box, self.peak_confidence = self.box.joined(other.box), max(self.peak_confidence, other.peak_confidence)
        weakest_first = sorted([*self.strengths.items(), *other.strengths.items()], key=lambda pair: pair[1])
        self.strengths = dict(sorted(dict(weakest_first).items(), key=lambda pair: pair[1])[-2:])
        if other.largest_area >= self.largest_area:
            self.largest_area, self.largest_at = other.largest_area, other.largest_at
        self.reach = self.reach | other.reach
        if other.missed == 0:  # another patch of the same window
            self.blocks = self.blocks | other.blocks
        if self.head and other.head:
            self.head = LooseEnd(min(self.head.missed, other.head.missed), self.head.box.joined(other.head.box))
        self.head = self.head or other.head


def patches_in(window: Window, thresholds: np.ndarray, area: int) -> list[tuple[int, np.ndarray]]:
    """The class and the blocks of each set of so many touching blocks, all of which reach their class's threshold."""
    sure, area = window.confidence >= thresholds[window.label], min(area, window.label.size)
    found = []
    if np.count_nonzero(sure) >= area:
        for code in np.flatnonzero(np.bincount(window.label[sure]) >= area).tolist():
            patches, _ = scipy.ndimage.label(sure & (window.label == code), _TOUCHING)
            large = 1 + np.flatnonzero(np.bincount(patches.ravel())[1:] >= area)
            found += [(code, patches == patch) for patch in large]
    return found


def strength_of(patch: np.ndarray, window: Window, area: int) -> float:
    return float(np.sort(window.confidence[patch])[-area:][0])


class EventFinder:
    """Finds the events in consecutive windows. `thresholds` has one for each label.

    In a `stream` of files, an event at either end of its clip is given however short it is, to be joined to others.
    """

    def __init__(self, blocks: np.ndarray, thresholds: np.ndarray, rules: Rules, stream: bool = False) -> None:
        self._blocks, self._thresholds, self._is_stream = blocks, thresholds, stream
        self._area, self._duration = rules.min_area, rules.min_duration
        self._open: list[Event] = []
        self._began: float | None = None
        self._last: Window | None = None
        self._windows_in: float = 0  # from the start of the clip

    def add(self, window: Window) -> list[Event]:
        """The events that ended before this window."""
        self._began = window.start_time if self._began is None else self._began
        cut_off = self.interrupt() if self._last and is_paused_between(self._last, window) else []
        self._last = window
        for event in self._open:
            event.missed, event.reach = event.missed + 1, scipy.ndimage.maximum_filter(event.blocks, 3)
        for code, patch in patches_in(window, self._thresholds, self._area):
            self._extend(self._event(code, patch, window))
        self._windows_in += 1
        ended = [event for event in self._open if event.missed > BRIDGED_WINDOWS]
        self._open = [event for event in self._open if event.missed <= BRIDGED_WINDOWS]
        return cut_off + self._kept(ended, self._duration)

    def interrupt(self) -> list[Event]:
        """The footage that comes next was not recorded, or not looked at. Gives the events that this ends."""
        ended, self._open, self._windows_in = self._open, [], np.inf
        self._began = -np.inf if self._began is None else self._began
        return self._kept(ended, self._duration)

    def finish(self) -> list[Event]:
        """The events that last to the end. In a lone clip shorter than the minimum, one that fills it counts."""
        if self._is_stream:
            for event in self._open:
                event.tail = LooseEnd(event.missed, self._box_of(event.blocks))
            return self._open
        length = self._last.stop_time - (self._began or 0) if self._last else 0
        return self._kept(self._open, min(self._duration, length))

    def _extend(self, new: Event) -> None:
        patch, others = new.blocks, []
        for event in self._open:
            if event.code == new.code and (event.reach & patch).any():
                new.absorb(event)
            else:
                others.append(event)
        self._open = [*others, new]

    @staticmethod
    def _kept(events: list[Event], duration: float) -> list[Event]:
        return [event for event in events if event.head or is_long_enough(event.start_time, event.stop_time, duration)]

    def _event(self, code: int, patch: np.ndarray, window: Window) -> Event:
        when, box = (int(window.start), int(window.stop), *map(float, window[2:4])), self._box_of(patch)
        sure = float(window.confidence[patch].max()), {when[0]: strength_of(patch, window, self._area)}
        head = LooseEnd(int(self._windows_in), box) if self._is_stream and self._windows_in <= BRIDGED_WINDOWS else None
        area = int(np.count_nonzero(patch))
        return Event(code, *when, box, *sure, area, when[0], patch, np.zeros_like(patch), head=head)  # type: ignore

    def _box_of(self, patch: np.ndarray) -> Box:
        rows, columns = np.flatnonzero(patch.any(axis=1)), np.flatnonzero(patch.any(axis=0))
        near, far = self._blocks[rows[0], columns[0]], self._blocks[rows[-1], columns[-1]]
        return Box(
            int(near["top"]), int(near["left"]), int(far["top"] + far["height"]), int(far["left"] + far["width"])
        )


def is_long_enough(start: float, stop: float, duration: float) -> bool:
    return stop - start >= duration - 1e-3
