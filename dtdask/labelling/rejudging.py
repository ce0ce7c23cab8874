"""The events that other rules would find in a folder's stored scores. No video is read, and nothing is written."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import files, progress, tasks, urls
from dtdask.core.errors import InputError
from dtdask.core.provenance import Notes, count
from dtdask.corpus.archive import Clocks
from dtdask.corpus.own_tables import LABEL_STATE
from dtdask.kernels.pixels import STILL
from dtdask.labelling import tables
from dtdask.labelling.clip_scores import ClipScores, ScoreParts, ScoreReader, find_events
from dtdask.labelling.events import EventFinder
from dtdask.labelling.folder import in_batches
from dtdask.labelling.masks import Masks
from dtdask.labelling.records import EventRow, LabelledClip, event_rows, read_records
from dtdask.labelling.rules import Judge, chosen_classes
from dtdask.labelling.streams import Showing, StreamEvent, stored_events, stream_table, whole_events
from dtdask.labelling.verdicts import Verdicts
from dtdask.storage.scores import ScoreFolder, reading_scores

Threshold = float | None
"""One for every class, or None for those of the rules."""


class StoredLabels:
    """A label folder, open for reading. `clips` are those that begin between `since` and `until`."""

    def __init__(self, url: str, options: files.Options, since: Any = None, until: Any = None) -> None:
        self.name, state = urls.redact(url), reading_scores(urls.join(url, LABEL_STATE), options)
        self._commit = files.read_json(urls.join(state.root.url, "commit.json"), dict, options)
        if not self._commit:
            has_events = not files.is_file(url, options) and files.exists(urls.join(url, tables.EVENTS), options)
            cause = (
                "it keeps no scores; run `dtdask label` on it again"
                if has_events
                else "`dtdask label` did not write it"
            )
            raise InputError(f"{self.name}: this is not a folder of labels with scores, since {cause}")
        days, bounds = sorted(self._commit.get("days", [""])), (-np.inf, np.inf)
        if since is not None or until is not None:
            if not self._commit.get("is_dated"):
                raise InputError(f"{self.name}: its clips have no clock times, so since and until do not apply")
            bounds = Clocks(None, self._commit.get("zone"), since, until).bounds()
            near = pd.to_datetime(days, utc=True).map(pd.Timestamp.timestamp)
            days = [day for day, at in zip(days, near, strict=True) if bounds[0] - 2 * 86400 < at < bounds[1] + 86400]
        self.state = ScoreFolder(replace(state.root, days=tuple(days)))
        self._bounds, self.verdicts = bounds, Verdicts(url, options)
        self.judges = {name: Judge.from_dict(judge) for name, judge in self.state.recall("judges.json")}

    @cached_property
    def clips(self) -> list[LabelledClip]:
        latest = {clip.name: clip for clip in read_records(self.state.root.below("records"))}
        first, last = self._bounds
        return [clip for clip in latest.values() if clip.began is None or first <= clip.began < last]

    @cached_property
    def _verdict_of(self) -> dict[str, str]:
        """Read once, since a curve needs a table for each of its thresholds."""
        return self.verdicts.read()

    def showings(self) -> dict[str, Showing]:
        """By id, the part of each event of a camera archive that its clip shows."""
        return {event.id: event.showing for event in stored_events(self._commit.get("days", {}))}

    def with_rules(self, changes: Mapping[str, Any], notes: Notes) -> dict[str, Judge]:
        """The judges of the clips, by name, with these rules in place of their own."""
        judges = {name: self.judges[name] for name in {clip.judge for clip in self.clips} if name in self.judges}
        if "classes" in changes:
            known = list(dict.fromkeys(name for judge in judges.values() for name in judge.classes))
            changes = {**changes, "classes": chosen_classes(changes["classes"], known)}
        for name, judge in judges.items():
            if changes.get("still", STILL) < min(STILL, judge.rules.still):
                raise InputError(
                    f"{self.name}: blocks that move by under {STILL} have no scores; label with this --still"
                )
            judges[name] = replace(judge, rules=judge.rules._replace(**changes))
            judges[name].rules.check()
        if changes and any(clip.glances for clip in self.clips):
            notes.add("These clips were labelled with --every, so events are found only where that looked closely.")
        return judges

    def events(
        self, judges: Mapping[str, Judge], masks: Masks, thresholds: Sequence[Threshold], notes: Notes
    ) -> dict[Threshold, list[LabelledClip]]:
        """For each threshold, the clips with the events that it gives."""
        jobs, unscored = self._jobs(judges)
        if unscored:
            notes.add(
                f"The earlier events are kept for {count(len(unscored), 'clip')} whose scores are missing or damaged."
            )
        found = {threshold: list(unscored) for threshold in thresholds}
        sent, advance = tasks.shared((judges, masks, thresholds)), progress.stage("Finding events", len(self.clips))
        for (_, batch), answers in tasks.run_in_order(jobs, lambda job: tasks.call(_find, sent, *job)):
            advance(len(batch))
            for (clip, _), by_threshold in zip(batch, answers, strict=True):
                for threshold, rows in zip(thresholds, by_threshold, strict=True):
                    if rows:
                        found[threshold].append(clip._replace(events=rows))
        return found

    def _jobs(self, judges: Mapping[str, Judge]) -> tuple[list[Any], list[LabelledClip]]:
        by_pipeline: dict[tuple[str, str], list[LabelledClip]] = defaultdict(list)
        unscored, jobs = list[LabelledClip](), []
        for clip in self.clips:
            (by_pipeline[clip.pipeline, clip.glances] if clip.judge in judges else unscored).append(clip)
        for (pipeline, glancing), clips in by_pipeline.items():
            dense, glances = self.state.catalogue(pipeline), self.state.catalogue(glancing) if glancing else None
            found = [(clip, ClipScores.find(clip.key, dense, glances, clip.is_snapshot)) for clip in clips]
            unscored += [clip for clip, scores in found if not scores]
            # Where nothing was looked at closely there are no events. Clips that share a part are read together.
            scored = [(clip._replace(events=()), scores) for clip, scores in found if scores and scores.dense]
            scored.sort(key=lambda pair: pair[1].dense[0].part)
            jobs += [(ScoreParts(dense.parts, None), batch) for batch in in_batches(scored)]
        return jobs, unscored

    def table(self, clips: Sequence[LabelledClip], judges: Mapping[str, Judge]) -> pd.DataFrame:
        """The rows of `events.csv` for these clips. An event that the folder has too keeps its pictures."""
        if not self._commit.get("is_dated"):
            thumbnails = {event.id: event.thumbnail for clip in self.clips for event in clip.events}
            table = tables.event_table(clips, self._verdict_of)
            return table.assign(thumbnail=[thumbnails.get(each, "") for each in table["id"]])
        parts = (StreamEvent.of_row(c, row, judges[c.judge].rules.min_duration) for c in clips for row in c.events)
        return stream_table(whole_events(parts), self._commit.get("media", {}), self._verdict_of)


def _find(
    sent: tuple[Mapping[str, Judge], Masks, Sequence[Threshold]],
    parts: ScoreParts,
    batch: Sequence[tuple[LabelledClip, ClipScores]],
) -> list[list[list[EventRow]]]:
    (judges, masks, thresholds), reader = sent, ScoreReader(parts)
    answers: list[list[list[EventRow]]] = []
    for clip, scores in batch:
        judge, scores = judges[clip.judge], scores._replace(glances=[])
        if not any(span.slot >= 0 for span in scores.dense):
            answers.append([[] for _ in thresholds])
            continue
        blocks = reader.blocks(scores)
        masked = np.searchsorted(clip.masked, np.arange(blocks.size), "right").reshape(blocks.shape) % 2 == 1
        masked |= masks.covers(blocks, clip, is_whole_frame=False)
        is_stream = clip.began is not None
        finders = [EventFinder(blocks, judge.thresholds_by_code(each), judge.rules, is_stream) for each in thresholds]
        found = find_events(scores, reader.windows(scores, masked, judge), finders)
        answers.append([event_rows(clip.name, events, judge) for events in found])
    return answers
