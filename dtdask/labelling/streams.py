"""A camera's consecutive files are one stream, so events that touch across the end of a file are one event.

Joining is a merge: joining each day, and then the days, gives what joining all of the files would.
"""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from dtdask.corpus.coverage import LONGEST_GAP
from dtdask.corpus.wall_clock import as_iso
from dtdask.labelling.events import BRIDGED_WINDOWS, Box, is_long_enough
from dtdask.labelling.records import EventRow, LabelledClip
from dtdask.labelling.tables import EVENT_COLUMNS
from dtdask.learning.copies import components

_LONGEST_OVERLAP = 10
_ENOUGH_TO_SHOW = 4  # seconds
_KEPT_IDS = 8


class Border(NamedTuple):
    """An event's loose end, and the instants at which its file begins and ends."""

    file_begin: float
    file_end: float
    missed: int
    box: Box
    longest_gap: float

    def leads_to(self, head: "Border") -> bool:
        follows = (
            self.file_begin < head.file_begin
            and -_LONGEST_OVERLAP <= head.file_begin - self.file_end <= head.longest_gap
        )
        return follows and self.missed + head.missed <= BRIDGED_WINDOWS and self.box.touches(head.box)


class Showing(NamedTuple):
    """The part of an event, within one file, from which its thumbnail and its clip are made."""

    name: str
    path: str
    start: int  # frames of the source
    stop: int
    seconds: float
    box: Box


class StreamEvent(NamedTuple):
    """Its `path` and `start_time` are those of its first file, and so is the first of its `ids`."""

    camera: str
    label: str
    begin: float
    end: float
    ids: list[str]  # of its first few parts, any of which was its own id before an earlier file came
    path: str
    start_time: float
    zone: str
    model: str
    min_duration: float
    confidence: float
    box: Box
    showing: Showing
    heads: list[Border]
    tails: list[Border]

    @classmethod
    def of_row(cls, clip: LabelledClip, row: EventRow, min_duration: float) -> Self:
        assert clip.began is not None
        file = clip.began + clip.start_time, clip.began + clip.stop_time
        # A snapshot is one window, so bridging a missed window means passing over a file.
        gap = LONGEST_GAP + (file[1] - file[0]) * BRIDGED_WINDOWS * clip.is_snapshot
        heads, tails = ([Border(*file, end[0], Box(*end[1]), gap)] if end else [] for end in (row.head, row.tail))
        showing = Showing(clip.name, clip.path, row.start, row.stop, row.stop_time - row.start_time, row.box)
        return cls(
            clip.camera, row.label, clip.began + row.start_time, clip.began + row.stop_time, [row.id], clip.path,
            row.start_time, clip.zone, clip.model, min_duration, row.confidence, row.box, showing, heads, tails,
        )  # fmt: skip

    @classmethod
    def of_json(cls, values: Sequence[Any]) -> Self:
        event = cls(*values)
        heads, tails = (
            [Border(*end)._replace(box=Box(*end[3])) for end in ends] for ends in (event.heads, event.tails)
        )
        showing = Showing(*event.showing)._replace(box=Box(*event.showing[-1]))
        return event._replace(box=Box(*event.box), showing=showing, heads=heads, tails=tails)

    @property
    def id(self) -> str:
        return self.ids[0]

    @property
    def is_long_enough(self) -> bool:
        return is_long_enough(self.begin, self.end, self.min_duration)


def joined(events: Iterable[StreamEvent]) -> list[StreamEvent]:
    """In order of camera and time."""
    ordered = sorted(events, key=lambda event: (event.camera, event.begin, event.box, event.label, event.id))
    tails: dict[tuple[str, str], list[tuple[float, int, Border]]] = defaultdict(list)
    for number, event in enumerate(ordered):
        tails[event.camera, event.label] += [(tail.file_end, number, tail) for tail in event.tails]
    for own in tails.values():
        own.sort()
    links = []
    for number, event in enumerate(ordered):
        for head in event.heads:
            own, earliest = tails[event.camera, event.label], head.file_begin - head.longest_gap
            near = own[
                bisect.bisect_left(own, (earliest,)) : bisect.bisect_left(
                    own, (head.file_begin + _LONGEST_OVERLAP + 1,)
                )
            ]
            links += [(other, number) for _, other, tail in near if tail.leads_to(head)]
    if not links:
        return ordered
    groups, (earlier, later) = defaultdict(list), np.transpose(links)
    for event, group in zip(ordered, components(earlier, later, len(ordered)).tolist(), strict=True):
        groups[group].append(event)
    return [_merged(group) for group in groups.values()]


def _merged(parts: list[StreamEvent]) -> StreamEvent:
    first, box = parts[0], parts[0].box
    for part in parts:
        box = box.joined(part.box)
    long_enough = (part.showing for part in parts if part.showing.seconds >= _ENOUGH_TO_SHOW)
    return first._replace(
        end=max(part.end for part in parts),
        ids=[each for part in parts[:_KEPT_IDS] for each in part.ids][:_KEPT_IDS],
        confidence=max(part.confidence for part in parts),
        box=box,
        showing=next(long_enough, first.showing),
        heads=[head for part in parts for head in part.heads],
        tails=[tail for part in parts for tail in part.tails],
    )


def events_of_day(clips: Sequence[LabelledClip], min_durations: dict[str, float]) -> list[StreamEvent]:
    """Those of one camera's day that count already, or may once they are joined to another day's.

    `min_durations` is by the name of each clip's judge.
    """
    begins = sorted((clip.began or 0) + clip.start_time for clip in clips)
    first, last = begins[: 1 + BRIDGED_WINDOWS][-1], begins[-1 - BRIDGED_WINDOWS :][0]
    kept = []
    for event in joined(StreamEvent.of_row(c, row, min_durations[c.judge]) for c in clips for row in c.events):
        heads = [head for head in event.heads if head.file_begin <= first]
        tails = [tail for tail in event.tails if tail.file_begin >= last]
        if heads or tails or event.is_long_enough:
            kept.append(event._replace(heads=heads, tails=tails))
    return kept


def whole_events(parts: Iterable[StreamEvent]) -> list[StreamEvent]:
    return [event for event in joined(parts) if event.is_long_enough]


def stored_events(days: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> list[StreamEvent]:
    """The whole events of a commit's days."""
    stored = (event for cameras in days.values() for own in cameras.values() for event in own["events"])
    return whole_events(map(StreamEvent.of_json, stored))


def stream_table(events: Iterable[StreamEvent], media: dict[str, Any], verdicts: Mapping[str, str]) -> pd.DataFrame:
    """The rows of `events.csv`. `media` has the thumbnail and the clip of each id, if it has any."""
    rows = []
    for event in events:
        (top, left, bottom, right), (thumbnail, clip, *_) = event.box, media.get(event.id, ("", ""))
        seconds = round(event.start_time, 3), round(event.start_time + event.end - event.begin, 3)
        rows.append((
            event.path, event.label, *seconds, top, left, bottom - top, right - left, event.confidence, thumbnail,
            event.id, event.model, event.camera, as_iso(event.begin, event.zone), as_iso(event.end, event.zone), clip,
            next((verdicts[each] for each in event.ids if each in verdicts), ""),
        ))  # fmt: skip
    return pd.DataFrame(rows, columns=EVENT_COLUMNS)
