"""The label folder of a camera archive. A run opens only the days that it was given.

The commit keeps each day's events, which are few, so that those of all days can be joined and listed without the rest.
"""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import files, progress, tasks, urls
from dtdask.core.digests import digest
from dtdask.corpus.wall_clock import day_of
from dtdask.labelling import tables
from dtdask.labelling.clip_labels import WHEN
from dtdask.labelling.event_clips import write_event_clips
from dtdask.labelling.folder import LabelFolder, in_batches
from dtdask.labelling.naming import safe_name
from dtdask.labelling.records import LabelledClip, read_timelines
from dtdask.labelling.streams import StreamEvent, events_of_day, stored_events, stream_table
from dtdask.storage.parquet import partition, write_parquet
from dtdask.storage.parts import Parts
from dtdask.video.reader import Source

EVENTS_BY_DAY, TIMELINE_BY_DAY = "events.parquet", "timeline.parquet"


class DatedFolder(LabelFolder):
    """`days` in its commit gives, for each day and camera, a digest of its records, their number, and its events."""

    summaries = (tables.EVENTS, EVENTS_BY_DAY, TIMELINE_BY_DAY, "results.json", "report.html")
    is_dated = True

    @property
    def _days(self) -> dict[str, dict[str, dict[str, Any]]]:
        return self._commit.get("days", {})

    @property
    def cameras(self) -> set[str]:
        return {camera for cameras in self._days.values() for camera in cameras}

    @property
    def clip_count(self) -> int:
        return sum(own["clips"] for cameras in self._days.values() for own in cameras.values())

    def _lost_parts(self) -> list[str]:
        found = pd.Series(
            [posixpath.dirname(part) for part, names in self._names_in.items() for _ in names]
        ).value_counts()
        counts = {day: sum(own["clips"] for own in self._days.get(day, {}).values()) for day in self.records.days}
        return [f"of some clips of {day}" for day, count in counts.items() if count > found.get(day, 0)]

    def _forget(self, parts: set[str]) -> None:
        touched = {posixpath.dirname(part) for part in parts}
        emptied = {
            day: {c: own | {"clips": 0} for c, own in self._days[day].items()} for day in touched & self._days.keys()
        }
        self.write_commit(days=self._days | emptied)

    def events(self, among: Iterable[LabelledClip] | None = None) -> pd.DataFrame:
        events = stored_events(self._days)
        if among is not None:
            spans: dict[str, tuple[float, float]] = defaultdict(lambda: (np.inf, -np.inf))
            for clip in among:
                (first, last), began = spans[clip.camera], clip.began or 0
                spans[clip.camera] = min(first, began + clip.start_time), max(last, began + clip.stop_time)
            events = [
                each for each in events if spans[each.camera][0] < each.end and each.begin <= spans[each.camera][1]
            ]
        return stream_table(events, self._commit.get("media", {}), self.verdicts.read())

    def commit(self, sources: Mapping[str, Source], on_new: Callable[[pd.DataFrame], None]) -> None:
        days, old_media = self._with_open_days(), self._commit.get("media", {})
        before, events = stored_events(self._days), stored_events(days)
        media = self._with_media(events, sources)
        verdicts = self.verdicts.read()
        old, new = stream_table(before, old_media, verdicts), stream_table(events, media, verdicts)
        on_new(new[~new["id"].isin(old["id"])])
        url = urls.join(self.url, tables.EVENTS)
        is_stale = self._commit["sizes"].get(tables.EVENTS, -1) != files.size_of(url, self.options)
        is_stale |= self._commit.get("verdicts", {}) != verdicts
        if is_stale or not new.equals(old):
            self.write_commit(sizes={})  # if this is cut short, all is written again
            is_gone = not files.exists(urls.join(self.url, EVENTS_BY_DAY), self.options)
            self._write_events_by_day(old, new, everything=is_stale or is_gone)
            tables.write_events(url, new, False, self.options)
        in_use = {name for names in media.values() for name in names[:2]}
        self.remove_files({name for names in old_media.values() for name in names[:2]} - in_use)
        zone = next((clip.zone for clip in reversed(self.clips.values())), self._commit.get("zone"))
        sizes = {tables.EVENTS: files.size_of(url, self.options)}
        self.write_commit(days=days, media=media, zone=zone, sizes=sizes, verdicts=verdicts)
        self.records.remove(sorted(set(self._names_in) - {clip.part for clip in self.clips.values()}))

    def _with_open_days(self) -> dict[str, dict[str, dict[str, Any]]]:
        """`days`, brought into line with the records. The timeline of each that changed is written."""
        by_day: dict[tuple[str, str], list[LabelledClip]] = defaultdict(list)
        for clip in self.clips.values():
            by_day[posixpath.dirname(clip.part), clip.camera].append(clip)
        durations = {name: judge["rules"]["min_duration"] for name, judge in self.state.recall("judges.json")}
        days = {day: cameras for day, cameras in self._days.items() if day not in self.records.days}
        changed = []
        for (day, camera), clips in sorted(by_day.items()):
            own, stamp = self._days.get(day, {}).get(camera, {}), digest(sorted({clip.part for clip in clips}))
            if (own.get("records"), own.get("clips")) != (stamp, len(clips)):
                own = {"records": stamp, "clips": len(clips), "events": _as_json(events_of_day(clips, durations))}
                changed.append((self._partition(TIMELINE_BY_DAY, camera, day), [c._replace(events=()) for c in clips]))
            days.setdefault(day, {})[camera] = own
        jobs = tasks.run_in_order(changed, lambda job: tasks.call(_write_timeline, self.records, *job))
        list(progress.counted("Writing timelines", jobs, len(changed)))
        gone = [
            (camera, day)
            for day, cameras in self._days.items()
            for camera in cameras
            if camera not in days.get(day, {})
        ]
        files.remove_files([self._partition(TIMELINE_BY_DAY, *place) for place in gone], self.options)
        return days

    def _with_media(self, events: Sequence[StreamEvent], sources: Mapping[str, Source]) -> dict[str, list[str]]:
        """For each id: its thumbnail, its clip, and a digest of what they show. Those that are lacking are made."""
        old = self._commit.get("media", {})
        media, wanted = {event.id: old[event.id] for event in events if event.id in old}, []
        for event in (event for event in events if event.showing.name in sources):
            stamp = digest([event.showing, self.clips[event.showing.name].key])[:16]
            if media.get(event.id, [""])[-1] != stamp:
                stem = f"events/{safe_name(event.camera)}/{day_of(event.begin, event.zone)}/{event.id}.event"
                wanted.append((event.id, stamp, (stem, sources[event.showing.name], event.showing)))

        def task(batch: list[Any]) -> Any:
            return tasks.call(write_event_clips, self.url, self.records.lock, self.options, [job for *_, job in batch])

        advance = progress.stage("Making clips of events", len(wanted))
        for batch, written in tasks.run_in_order(in_batches(wanted, [job[1].size for *_, job in wanted]), task):
            advance(len(batch))
            for (event_id, stamp, (stem, *_)), is_written in zip(batch, written, strict=True):
                media |= {event_id: [f"{stem}.jpg", f"{stem}.mp4", stamp]} if is_written else {}
        return media

    def _write_events_by_day(self, old: pd.DataFrame, new: pd.DataFrame, everything: bool) -> None:
        before, after = (
            dict(iter(table.groupby(["camera", table["begin"].astype(str).str[:10]]))) for table in (old, new)
        )
        changed = [
            p
            for p, rows in after.items()
            if everything or p not in before or rows.values.tolist() != before[p].values.tolist()
        ]

        def write(place: Any) -> None:
            write_parquet(self._partition(EVENTS_BY_DAY, *place), [after[place].drop(columns="camera")], self.options)

        files.concurrently(write, changed, self.url)
        files.remove_files(
            [self._partition(EVENTS_BY_DAY, *place) for place in before.keys() - after.keys()], self.options
        )

    def _partition(self, table: str, camera: str, day: str) -> str:
        return partition(urls.join(self.url, table), camera, day)


def _as_json(value: Any) -> Any:
    """Lists in place of tuples, as the commit has them once it is read again."""
    return [_as_json(item) for item in value] if isinstance(value, list | tuple) else value


def _write_timeline(records: Parts, url: str, clips: list[LabelledClip]) -> None:
    """A row for each label that has a share of a window. Models then need not have the same classes."""
    clips = sorted(clips, key=lambda clip: (clip.began, clip.name))
    numbers, labels, rows = [], [], []
    for number, (clip, timeline) in enumerate(zip(clips, read_timelines(records, clips), strict=True)):
        windows, codes = np.nonzero(timeline[:, len(WHEN) :])
        numbers.append(np.full(len(windows), number))
        labels.append(np.array(clip.names, object)[codes])
        rows.append(np.column_stack([timeline[windows, 2:4], timeline[windows, len(WHEN) + codes]]))
    owners = pd.DataFrame([(c.path, c.model, c.began) for c in clips], columns=["path", "model", "began"])
    owners, (start, stop, share) = owners.take(np.concatenate(numbers)).reset_index(drop=True), np.concatenate(rows).T
    begin, end = (
        pd.to_datetime((1000 * (owners["began"] + time)).round(), unit="ms", utc=True) for time in (start, stop)
    )
    table = owners[["path"]].assign(
        begin=begin,
        end=end,
        start_time=start,
        stop_time=stop,
        label=np.concatenate(labels),
        share=share,
        model=owners["model"],
    )
    records.lock.check()
    write_parquet(url, [table], records.options)
