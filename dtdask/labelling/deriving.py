"""The task that derives label maps, timelines, events and thumbnails from stored scores."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dtdask.core import files, urls
from dtdask.core.errors import ClipError
from dtdask.labelling.clip_labels import (
    OWN_ANSWERS,
    WHEN,
    Rules,
    as_rows_and_columns,
    block_areas,
    block_ends,
    label_windows,
    timeline_row,
)
from dtdask.labelling.events import Event, EventFinder
from dtdask.labelling.masks import Mask
from dtdask.labelling.records import EventRow, LabelledClip, read_timelines, with_ids, write_record
from dtdask.labelling.thumbnails import draw_thumbnails
from dtdask.methods.frame_rates import odd_rate
from dtdask.storage.label_map import LabelMap, LabelMapWriter, remove_label_map
from dtdask.storage.parts import Parts
from dtdask.storage.samples import WINDOW, Grid
from dtdask.storage.spans import Span, read_spans
from dtdask.video.reader import Source


class Scored(NamedTuple):
    """A clip whose scores are stored, with its record still blank."""

    clip: LabelledClip
    source: Source
    spans: list[Span]
    is_whole_frame: bool
    has_old_map: bool


@dataclass(frozen=True)
class Labeller:
    """What the clips of one run share."""

    folder: str
    names: list[str]
    rules: Rules
    mask: Mask
    step: int  # frames from one window to the next
    trained_rates: list[float] | None
    settings: dict[str, Any]
    options: files.Options = field(repr=False)

    def derive(self, scores: Parts, records: Parts, turn: int, batch: Sequence[Scored]) -> list[LabelledClip]:
        records.lock.check()
        by_key = {scored.spans[0].key: scored for scored in batch}
        spans = read_spans(scores, (span for scored in batch for span in scored.spans))
        by_clip = itertools.groupby(spans, lambda pair: pair[0].key)
        done = [self._derive_clip(by_key[key], (grid for _, grid in own)) for key, own in by_clip]
        return write_record(records, turn, done)

    def _derive_clip(self, scored: Scored, grids: Iterator[Grid]) -> tuple[LabelledClip, np.ndarray]:
        clip, first = scored.clip, next(grids)
        blocks, url = as_rows_and_columns(first.blocks), urls.join(self.folder, clip.label_map)
        masked = self.mask.covers(blocks, clip.path, scored.is_whole_frame)
        fixed = {name: blocks[name][:, 0] for name in ("top", "height")} | {n: blocks[n][0] for n in ("left", "width")}
        ends = block_ends(fixed["top"], fixed["height"]), block_ends(fixed["left"], fixed["width"])
        if scored.has_old_map:
            remove_label_map(url, self.options)
        writer = LabelMapWriter(url, fixed | {"name": np.array(self.names)}, self.options)
        finder = EventFinder(blocks, len(self.names) - len(OWN_ANSWERS), self.rules)
        areas, timeline, events, seen = block_areas(*ends), [], [], []

        def noting_windows(grid: Grid) -> Grid:
            seen.append(grid.windows)
            return grid

        try:
            for window in label_windows(
                map(noting_windows, itertools.chain([first], grids)), masked, self.rules, self.step
            ):
                writer.add(window._asdict())
                timeline.append(timeline_row(window, areas, len(self.names)))
                events += finder.add(window)
        except ClipError as error:
            raise ClipError(f"{clip.path}: {error}") from None
        writer.close({"path": clip.path, "settings": self.settings})
        clip = clip._replace(
            shape=[int(end[-1]) for end in ends],
            odd_rate=odd_rate(np.concatenate(seen, dtype=WINDOW), self.trained_rates),
            events=self._event_rows(scored, events + finder.finish()),
        )
        rows = np.array(timeline)
        return with_span(clip, rows), rows

    def _event_rows(self, scored: Scored, events: list[Event]) -> list[EventRow]:
        """The rows of a clip's events, whose thumbnails this writes."""
        events.sort(key=lambda event: (event.start_time, *event.box.tolist(), event.code))
        rows = []
        for event in events:
            top, left, bottom, right = event.box.tolist()
            place = event.start_time, event.stop_time, top, left, bottom - top, right - left
            rows.append(EventRow(self.names[event.code], *place, event.peak_confidence))
        rows, pictures = with_ids(scored.clip.name, rows), {}
        for number, picture in draw_thumbnails(scored.source, events).items():
            rows[number] = rows[number]._replace(thumbnail=f"events/{scored.clip.name}.{rows[number].id}.event.jpg")
            pictures[rows[number].thumbnail] = picture
        files.write_many(self.folder, pictures, self.options)
        return rows


def with_span(clip: LabelledClip, timeline: np.ndarray) -> LabelledClip:
    (start, _, start_time, _), (_, stop, _, stop_time) = timeline[[0, -1], : len(WHEN)].tolist()
    return clip._replace(start=int(start), stop=int(stop), start_time=start_time, stop_time=stop_time)


def amend(folder: str, records: Parts, turn: int, clips: Sequence[LabelledClip]) -> list[LabelledClip]:
    """Record clips again, with the labels that they have. Their paths may be new."""
    for clip in clips:
        url = urls.join(folder, clip.label_map)
        label_map = (
            LabelMap(url, records.options) if files.exists(urls.join(url, "zarr.json"), records.options) else None
        )
        if label_map and label_map.attributes["path"] != clip.path:
            label_map.update_attributes(path=clip.path)
    return write_record(records, turn, list(zip(clips, read_timelines(records, clips), strict=True)))
