"""The rows of a label folder's timeline: one for each video, or in a camera archive, for each camera and day."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dtdask.corpus.folders import natural_order
from dtdask.corpus.wall_clock import as_iso
from dtdask.labelling.records import LabelledClip
from dtdask.report.timeline import Axis


class Track(NamedTuple):
    name: str
    day: str
    axis: Axis
    events: Sequence[int]  # rows of the table of events
    clip: LabelledClip | None = None


def with_places(events: pd.DataFrame, is_dated: bool) -> pd.DataFrame:
    """Adds each event's `day`, and the seconds on its track's axis `since` and `until` which it lasts."""
    begins = events["begin"].tolist()
    since = np.array([_since_midnight(begin) for begin in begins] if is_dated else events["start_time"], float)
    until = since + (events["stop_time"] - events["start_time"]).to_numpy(float)
    return events.reset_index(drop=True).assign(day=[begin[:10] for begin in begins], since=since, until=until)


def video_tracks(clips: Sequence[LabelledClip], events: pd.DataFrame) -> list[Track]:
    """Those with events come first."""
    row_of = {event_id: row for row, event_id in enumerate(events["id"].tolist())}
    tracks = [
        Track(clip.path, "", Axis(clip.start_time, clip.stop_time), [row_of[e.id] for e in clip.events], clip)
        for clip in clips
    ]
    return sorted(tracks, key=lambda track: not track.events)


def camera_tracks(clips: Sequence[LabelledClip], events: pd.DataFrame) -> list[Track]:
    """Those with events come first, and then the latest days. Each spans its events and the footage that is open."""
    spans: dict[tuple[str, str], tuple[float, float]] = {}
    rows: dict[tuple[str, str], list[int]] = {}

    def widen(key: tuple[str, str], since: float, until: float) -> None:
        start, stop = spans.get(key, (since, until))
        spans[key] = min(start, since), max(stop, until)

    for clip in (clip for clip in clips if not clip.failure):
        begin = as_iso((clip.began or 0) + clip.start_time, clip.zone)
        since = _since_midnight(begin)
        widen((clip.camera, begin[:10]), since, since + clip.stop_time - clip.start_time)
    for row, camera, day, since, until in events[["camera", "day", "since", "until"]].itertuples():
        widen((camera, day), since, until)
        rows.setdefault((camera, day), []).append(row)
    tracks = [Track(*key, Axis(*span, is_clock=True), rows.get(key, [])) for key, span in spans.items()]
    tracks.sort(key=lambda track: (natural_order(track.name), track.name))
    return sorted(tracks, key=lambda track: (bool(track.events), track.day), reverse=True)


def _since_midnight(iso: str) -> float:
    return 3600 * int(iso[11:13]) + 60 * int(iso[14:16]) + float(iso[17:23])
