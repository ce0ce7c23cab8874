"""What a label folder records of each clip. The clips of one task share a part, which also holds their timelines."""

import itertools
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from dtdask.core.digests import digest
from dtdask.corpus.wall_clock import day_of
from dtdask.labelling.clip_labels import WHEN
from dtdask.labelling.events import Box, Event
from dtdask.labelling.rules import Judge
from dtdask.storage.parts import Parts


class EventRow(NamedTuple):
    """An event within one clip. `events.csv` gives the fields up to its `id`."""

    label: str
    start_time: float
    stop_time: float
    top: int
    left: int
    height: int
    width: int
    confidence: float
    thumbnail: str = ""
    id: str = ""
    start: int = 0  # frames of the source
    stop: int = 0
    head: Any = None  # in a stream of files: its `LooseEnd` at the clip's start, and at its end
    tail: Any = None

    @property
    def box(self) -> Box:
        return Box(self.top, self.left, self.top + self.height, self.left + self.width)


class LabelledClip(NamedTuple):
    name: str  # starts the names of its files
    path: str
    usual_name: str = ""  # the name that it would have if no other source wanted it
    place: str = ""  # these three are those of `Keys`
    signature: str = ""
    key: str = ""
    camera: str = ""
    began: float | None = None  # in a camera archive: the instant of its file's first frame, and its time zone
    zone: str = ""
    recipe: str = ""  # a digest of the model, the sampling, the rules and the mask
    judge: str = ""  # names its `Judge` among the folder's
    pipeline: str = ""  # where its scores are, and those of any glances
    glances: str = ""
    spills: Sequence[bool] = (False, False)  # see `CloserLook`
    masked: Sequence[int] = ()  # the numbers of the blocks at which its masked runs start and stop
    is_snapshot: bool = False
    model: str = ""
    names: Sequence[str] = ()  # the model's classes, and then dtdask's own answers
    failure: str = ""
    start: int = 0  # frames of the source
    stop: int = 0
    start_time: float = 0
    stop_time: float = 0
    shape: Sequence[int] = (0, 0)  # pixels of the source
    odd_rate: float | None = None  # a frame rate that the model was not trained on
    events: Sequence[EventRow] = ()
    rows: Sequence[int] = (0, 0)  # the start and stop of its timeline in its part
    part: str = ""

    @property
    def day(self) -> str:
        return "" if self.began is None else day_of(self.began, self.zone)

    @property
    def label_map(self) -> str:
        return f"{self.name}.labels.zarr"

    @property
    def overlay(self) -> str:
        return f"{self.name}.overlay.mp4"

    @property
    def thumbnails(self) -> list[str]:
        return [event.thumbnail for event in self.events if event.thumbnail]


def event_rows(name: str, events: list[Event], judge: Judge) -> list[EventRow]:
    """The rows of a clip's events, which this puts in the same order."""
    events.sort(key=lambda event: (event.start_time, *event.box, event.code))
    rows = []
    for event in events:
        label, (top, left, bottom, right) = judge.classes[event.code], event.box
        place = event.start_time, event.stop_time, top, left, bottom - top, right - left
        confidence = (
            judge.detection.confidence(label, event.strength) if judge.detection.events else event.peak_confidence
        )
        rows.append(EventRow(label, *place, confidence, "", "", event.start, event.stop, event.head, event.tail))
    return with_ids(name, rows)


def with_ids(name: str, events: Iterable[EventRow]) -> list[EventRow]:
    """A clip's events, each with an id from the clip's name and the event's own class, start and corner."""
    seen: Counter[Any] = Counter()
    named = []
    for event in events:
        identity = name, event.label, round(event.start_time * 1000), event.top, event.left
        # The letter keeps a spreadsheet from reading it as a number.
        named.append(event._replace(id="e" + digest([identity, seen[identity]])[:15]))
        seen[identity] += 1
    return named


def write_record(parts: Parts, turn: int, clips: Sequence[tuple[LabelledClip, np.ndarray]]) -> list[LabelledClip]:
    """Record clips with their timelines, once their files are written. A later `turn` overrules an earlier."""
    by_day = itertools.groupby(sorted(clips, key=lambda pair: pair[0].day), lambda pair: pair[0].day)
    return [clip for day, own in by_day for clip in _write_day(parts, posixpath.join(day, f"{turn:08d}"), list(own))]


def turn_of(part: str) -> int:
    return int(posixpath.basename(part).partition("-")[0])


def _write_day(parts: Parts, lead: str, clips: Sequence[tuple[LabelledClip, np.ndarray]]) -> list[LabelledClip]:
    name, edges = f"{lead}-{digest([clip.name for clip, _ in clips])}", [0]
    edges += itertools.accumulate(timeline.size for _, timeline in clips)
    recorded = [
        clip._replace(rows=rows, part=name) for (clip, _), rows in zip(clips, itertools.pairwise(edges), strict=True)
    ]
    header = {"columns": LabelledClip._fields[:-1], "clips": [clip[:-1] for clip in recorded]}
    parts.write(name, header, {"timelines": np.concatenate([timeline.ravel() for _, timeline in clips])})
    return recorded


def read_records(parts: Parts) -> Iterator[LabelledClip]:
    """Every clip of every part, oldest first."""
    for name, header in sorted(parts.headers(), key=lambda pair: turn_of(pair[0])):
        for values in header["clips"]:
            fields = dict(zip(header["columns"], values, strict=True))
            fields |= {"events": [EventRow(*event) for event in fields["events"]], "part": name}
            yield LabelledClip(**fields)


def read_timelines(parts: Parts, clips: Iterable[LabelledClip]) -> Iterator[np.ndarray]:
    """For each clip, a row for each window: its start and stop in frames and seconds, then each name's share."""
    timelines_in = lru_cache(maxsize=16)(lambda name: parts.arrays(name)["timelines"])
    for clip in clips:
        yield timelines_in(clip.part)[slice(*clip.rows)].reshape(-1, len(WHEN) + len(clip.names))
