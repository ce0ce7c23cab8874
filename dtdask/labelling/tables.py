"""`events.csv` and `timeline.csv`. A large one is added to, and a small one is written again in order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from dtdask.core import files
from dtdask.core.spreadsheets import write_rows
from dtdask.corpus.folders import natural_order
from dtdask.labelling.clip_labels import WHEN
from dtdask.labelling.records import EventRow, LabelledClip, read_timelines
from dtdask.labelling.rules import OWN_ANSWERS
from dtdask.storage.parts import Parts

EVENTS, TIMELINE = "events.csv", "timeline.csv"
EVENT_COLUMNS = [
    "path", "label", "start_time", "stop_time", "top", "left", "height", "width", "confidence", "thumbnail", "id",
    "model", "camera", "begin", "end", "clip", "verdict",
]  # fmt: skip
_OWN_FIELDS = EventRow._fields.index("id") + 1


def event_table(clips: Iterable[LabelledClip], verdicts: Mapping[str, str]) -> pd.DataFrame:
    """The events of clips that have no clock."""
    rows = [
        (c.path, *event[:_OWN_FIELDS], c.model, c.camera, "", "", "", verdicts.get(event.id, ""))
        for c in clips
        for event in c.events
    ]
    return pd.DataFrame(rows, columns=EVENT_COLUMNS).sort_values(
        ["path", "start_time", "top", "left", "id"], ignore_index=True
    )


def all_names(clips: Iterable[LabelledClip]) -> list[str]:
    """The classes of all the clips' models, and then dtdask's own answers."""
    distinct, own = sorted({tuple(clip.names) for clip in clips}), len(OWN_ANSWERS)
    classes = (name for names in distinct for name in names[:-own])
    return list(dict.fromkeys([*classes, *(name for names in distinct for name in names[-own:])]))


def timeline_columns(clips: Sequence[LabelledClip]) -> tuple[list[str], bool]:
    """The names whose shares the timeline gives, and whether its rows come from more than one model."""
    clips = [clip for clip in clips if clip.rows[0] < clip.rows[1]]
    return all_names(clips), len({clip.model for clip in clips}) > 1


def write_events(url: str, events: pd.DataFrame, append: bool, options: files.Options) -> None:
    _write(url, list(events), events.round(6).itertuples(index=False), append, options)


def write_timeline(
    url: str, records: Parts, clips: Sequence[LabelledClip], columns: tuple[list[str], bool], append: bool
) -> None:
    """A class that a clip's model does not have is blank."""
    names, has_models = columns
    before, after = ["path", *WHEN], ["model"] if has_models else []
    shares = [f"share of {name}" if name in before + after else name for name in names]
    clips = sorted(clips, key=lambda clip: (natural_order(clip.path), clip.path, clip.name))

    def rows() -> Iterator[list[Any]]:
        for clip, timeline in zip(clips, read_timelines(records, clips), strict=True):
            places = [len(WHEN) + clip.names.index(name) if name in clip.names else None for name in names]
            model = [clip.model] if has_models else []
            for row in timeline.round(6).tolist():
                cells = ["" if place is None else row[place] for place in places]
                yield [clip.path, int(row[0]), int(row[1]), *row[2:4], *cells, *model]

    _write(url, [*before, *shares, *after], rows(), append, records.options)


def _write(url: str, header: list[str], rows: Iterable[Iterable[Any]], append: bool, options: files.Options) -> None:
    with (files.appending if append else files.writing)(url, options) as file:
        write_rows(file, [] if append else [header])
        write_rows(file, rows)
