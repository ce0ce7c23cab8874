"""The task that derives label maps, timelines, events and thumbnails from stored scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dtdask.core import files, urls
from dtdask.core.errors import ClipError
from dtdask.labelling.clip_labels import WHEN, Window, block_areas, block_ends, timeline_row
from dtdask.labelling.clip_scores import ClipScores, ScoreParts, ScoreReader, find_events
from dtdask.labelling.events import Event, EventFinder
from dtdask.labelling.masks import Masks
from dtdask.labelling.records import EventRow, LabelledClip, event_rows, read_timelines, write_record
from dtdask.labelling.rules import Judge
from dtdask.labelling.thumbnails import draw_thumbnails
from dtdask.methods.frame_rates import odd_rate
from dtdask.storage.label_map import LabelMap, LabelMapWriter, remove_label_map
from dtdask.storage.parts import Parts
from dtdask.video.reader import Source


class Scored(NamedTuple):
    """A clip whose scores are stored, with its record still blank."""

    clip: LabelledClip
    source: Source
    scores: ClipScores
    is_whole_frame: bool
    has_old_map: bool


@dataclass(frozen=True)
class Labeller:
    """What the clips of one run share."""

    folder: str
    judge: Judge
    masks: Masks
    writes_maps: bool
    trained_rates: list[float] | None
    settings: dict[str, Any]
    options: files.Options = field(repr=False)

    def derive(self, scores: ScoreParts, records: Parts, turn: int, batch: Sequence[Scored]) -> list[LabelledClip]:
        records.lock.check()
        reader = ScoreReader(scores)
        return write_record(records, turn, [self._derive_clip(scored, reader) for scored in batch])

    def _derive_clip(self, scored: Scored, reader: ScoreReader) -> tuple[LabelledClip, np.ndarray]:
        clip, scores, judge = scored.clip, scored.scores, self.judge
        blocks, url = reader.blocks(scores), urls.join(self.folder, clip.label_map)
        rate = odd_rate(reader.timing(scores), self.trained_rates)
        masked, names = self.masks.covers(blocks, clip, scored.is_whole_frame), judge.names
        fixed = {name: blocks[name][:, 0] for name in ("top", "height")} | {n: blocks[n][0] for n in ("left", "width")}
        ends = block_ends(fixed["top"], fixed["height"]), block_ends(fixed["left"], fixed["width"])
        if scored.has_old_map:
            remove_label_map(url, self.options)
        writer = LabelMapWriter(url, fixed | {"name": np.array(names)}, self.options) if self.writes_maps else None
        finder = EventFinder(blocks, judge.thresholds_by_code(), judge.rules, stream=clip.began is not None)
        areas, timeline = block_areas(*ends), []

        def keep(window: Window) -> None:
            timeline.append(timeline_row(window, areas, len(names)))
            if writer:
                writer.add(window._asdict())

        try:
            (events,) = find_events(scores, reader.windows(scores, masked, judge), [finder], keep)
        except ClipError as error:
            raise ClipError(f"{clip.path}: {error}") from None
        if writer:
            writer.close({"path": clip.path, "settings": self.settings})
        rows = np.array(timeline)
        clip = _with_ending(with_span(clip, rows), scored)._replace(
            shape=[int(end[-1]) for end in ends],
            odd_rate=rate,
            masked=np.flatnonzero(np.diff(masked.ravel(), prepend=False, append=False)).tolist(),
            events=self._event_rows(scored, events),
        )
        return clip, rows

    def _event_rows(self, scored: Scored, events: list[Event]) -> list[EventRow]:
        """The rows of a clip's events, whose thumbnails this writes. In a stream, those wait until they are joined."""
        rows, pictures = event_rows(scored.clip.name, events, self.judge), {}
        for number, picture in draw_thumbnails(scored.source, events if scored.clip.began is None else []).items():
            rows[number] = rows[number]._replace(thumbnail=f"events/{scored.clip.name}.{rows[number].id}.event.jpg")
            pictures[rows[number].thumbnail] = picture
        if pictures:
            files.write_many(self.folder, pictures, self.options)
        return rows


def _with_ending(clip: LabelledClip, scored: Scored) -> LabelledClip:
    """A clip may go on past its last window. A snapshot stands for the time since the one before."""
    if clip.is_snapshot:
        (_, previous), (_, own) = scored.source.array[-2:]
        return clip._replace(start_time=previous - own)
    stop, stop_time = scored.scores.ending
    return clip._replace(stop=stop or clip.stop, stop_time=stop_time or clip.stop_time)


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
