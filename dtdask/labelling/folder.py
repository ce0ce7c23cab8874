"""A folder of labels: the clips that it has recorded, and the commit that puts them in its tables."""

import json
import math
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from dtdask.core import files, progress, tasks, urls
from dtdask.core.errors import InputError
from dtdask.labelling import tables
from dtdask.labelling.deriving import amend
from dtdask.labelling.records import LabelledClip, read_records, turn_of
from dtdask.labelling.verdicts import Verdicts
from dtdask.storage.label_map import is_label_map, remove_label_map
from dtdask.storage.results import is_signed
from dtdask.storage.scores import ScoreFolder
from dtdask.video.reader import Source

_APPENDED_BYTES = 1 << 20  # a smaller table is written again, in order
_BATCHES_WANTED, _MOST_CLIPS, _MOST_BYTES = 32, 256, 8 << 20


class LabelFolder:
    """`clips` holds the latest record of each clip, by name. Use it only while holding the folder's lock."""

    summaries: tuple[str, ...] = (tables.EVENTS, tables.TIMELINE, "results.json", "report.html")
    is_dated = False

    def __init__(self, url: str, state: ScoreFolder, may_lose: bool = False) -> None:
        self.url, self.state, self.options = url, state, state.root.options
        self.records, self._commit_url = state.root.below("records"), urls.join(state.root.url, "commit.json")
        self.is_new = not files.exists(self._commit_url, self.options)
        self._commit: dict[str, Any] = {"records": [], "sizes": {}, "columns": None, "changing": {}}
        self._commit |= files.read_json(self._commit_url, dict, self.options)  # if damaged, the tables are redone
        if self._commit.setdefault("is_dated", self.is_dated and self.is_new) != self.is_dated:
            holds, lack = (
                ("have", "need --names, or a column `recorded`") if not self.is_dated else ("have no", "have them")
            )
            raise InputError(
                f"{urls.redact(url)}: its clips {holds} clock times, and these {lack}; choose another folder"
            )
        self.clips: dict[str, LabelledClip] = {}
        self._names_in: dict[str, set[str]] = defaultdict(set)
        self._replaced: list[LabelledClip] = []
        self._add(read_records(self.records))
        if (lost := self._lost_parts()) and not may_lose:
            raise InputError(
                f"{urls.redact(self.records.url)}: the part {lost[0]} is damaged or gone, and {tables.EVENTS} would "
                "lose its clips; restore it, or give --prune to go on without them"
            )
        # A killed run may have replaced these clips' files, and not their records.
        for name, part in self._commit["changing"].items():
            if name in self.clips and self.clips[name].part == part:
                self.clips[name] = self.clips[name]._replace(recipe="")

    def _lost_parts(self) -> list[str]:
        return sorted(set(self._commit["records"]) - set(self._names_in))

    @property
    def verdicts(self) -> Verdicts:
        return Verdicts(self.url, self.options)

    @property
    def cameras(self) -> set[str]:
        return {clip.camera for clip in self.clips.values()}

    @property
    def clip_count(self) -> int:
        return len(self.clips)

    def events(self, among: Iterable[LabelledClip] | None = None) -> pd.DataFrame:
        """All of them, or those of some clips."""
        return tables.event_table(self.clips.values() if among is None else among, self.verdicts.read())

    def _add(self, clips: Iterable[LabelledClip]) -> None:
        for clip in clips:
            if clip.name in self.clips:
                self._replaced.append(self.clips[clip.name])
            self.clips[clip.name] = clip
            self._names_in[clip.part].add(clip.name)

    def record(
        self, stage: str, items: Sequence[Any], task: Callable[[int, list[Any]], Any], sizes: Any = None
    ) -> None:
        """Run tasks that each record a batch of the items. `task` is given their turn and the batch."""
        if items:
            turn = 1 + max((turn_of(part) for part in self._names_in), default=0)
            advance = progress.stage(stage, len(items))
            for batch, clips in tasks.run_in_order(in_batches(items, sizes), lambda batch: task(turn, batch)):
                self._add(clips)
                advance(len(batch))

    def amend(self, clips: Sequence[LabelledClip]) -> None:
        self.record(
            "Updating records", clips, lambda turn, batch: tasks.call(amend, self.url, self.records, turn, batch)
        )

    def files_beside(self, clips: Iterable[LabelledClip]) -> set[str]:
        """What there is in the folders of these clips' outputs."""
        names = (name for clip in clips for name in (clip.name, *clip.thumbnails))
        folders = sorted({posixpath.dirname(name) for name in names})
        found = files.concurrently(
            lambda name: files.names_in(urls.join(self.url, name), self.options), folders, self.url
        )
        return {posixpath.join(folder, name) for folder, own in zip(folders, found, strict=True) for name in own}

    def ours(self, names: Sequence[str]) -> list[str]:
        """Those of these label maps and overlays that dtdask wrote. Each says so itself."""

        def is_ours(name: str) -> bool:
            return (is_signed if name.endswith(".mp4") else is_label_map)(urls.join(self.url, name), self.options)

        return [name for name, own in zip(names, files.concurrently(is_ours, names, self.url), strict=True) if own]

    def check_replaceable(self, names: Sequence[str]) -> None:
        if others := sorted(set(names).difference(self.ours(names))):
            raise InputError(
                f"{urls.redact(self.url)}: it already holds {others[0]}, which dtdask did not write; "
                "move it, or choose another folder"
            )

    def remove_files(self, names: Iterable[str]) -> None:
        files.remove_files([urls.join(self.url, name) for name in names], self.options)

    def announce_changes(self, names: Iterable[str]) -> None:
        """Say which clips' files are about to be replaced."""
        for name in set(names).intersection(self.clips):
            self.clips[name] = self.clips[name]._replace(recipe="")
        self.write_commit()

    def prune(self, listed: set[str]) -> int:
        """Delete all that the folder has of any clip but these, and the scores that their labels do not come from."""
        gone = {name: clip for name, clip in self.clips.items() if name not in listed}
        parts = {part for part, names in self._names_in.items() if not names.isdisjoint(gone)}
        self.amend([clip for clip in self.clips.values() if clip.part in parts and clip.name not in gone])
        present = self.files_beside(gone.values())
        outputs = [name for clip in gone.values() for name in (clip.label_map, clip.overlay) if name in present]
        ours = self.ours(outputs)
        maps = [urls.join(self.url, name) for name in ours if not name.endswith(".mp4")]
        files.concurrently(lambda url: remove_label_map(url, self.options), maps, self.url)
        self.remove_files([name for name in ours if name.endswith(".mp4")])
        self.remove_files(name for clip in gone.values() for name in clip.thumbnails)
        if parts:
            self._forget(parts)
        self.records.remove(sorted(parts))
        self.clips = {name: clip for name, clip in self.clips.items() if name in listed}
        needed = defaultdict(set)
        for clip in self.clips.values():
            needed[clip.pipeline].add(clip.key)
            needed[clip.glances].add(clip.key)
        self.state.prune(needed)
        return len(gone)

    def _forget(self, parts: set[str]) -> None:
        """Say that these parts are about to be deleted."""
        self.write_commit(records=sorted(set(self._commit["records"]) - parts), sizes={})

    def commit(self, sources: Mapping[str, Source], on_new: Callable[[pd.DataFrame], None]) -> None:
        """Bring the tables into line with the records. The commit says which records they show, and their sizes.

        `sources` are those of the run's clips, by name. `on_new` is first given the events that are new.
        """
        clips, shown = list(self.clips.values()), set(self._commit["records"])
        parts, columns = {clip.part for clip in clips}, tables.timeline_columns(clips)
        fresh = [clip for clip in clips if clip.part not in shown]
        only_grew = shown <= parts and not any(clip.part in shown for clip in self._replaced)
        known = {event.id for clip in self._replaced if clip.part in shown for event in clip.events}
        events, verdicts, sizes = self.events(fresh), self.verdicts.read(), {}
        on_new(events[~events["id"].isin(known)])
        for name in (tables.EVENTS, tables.TIMELINE):
            url = urls.join(self.url, name)
            size = files.size_of(url, self.options)
            has_columns = [*columns, tables.EVENT_COLUMNS] == self._commit["columns"] or (
                name == tables.EVENTS and tables.EVENT_COLUMNS in (self._commit["columns"] or ())
            )
            is_sound = only_grew and has_columns and size is not None and size == self._commit["sizes"].get(name)
            is_sound &= name != tables.EVENTS or self._commit.get("verdicts", {}) == verdicts
            if fresh or not is_sound:
                append = is_sound and (size or 0) > _APPENDED_BYTES
                self._write_table(name, fresh if append else clips, columns, append)
            sizes[name] = files.size_of(url, self.options)
        in_use = {name for clip in clips for name in clip.thumbnails} if self._replaced else set()
        outdated = (clip for clip in self._replaced if clip.part in shown or clip.part not in parts)
        self.remove_files({name for clip in outdated for name in clip.thumbnails} - in_use)
        self.write_commit(
            records=sorted(parts), sizes=sizes, columns=[*columns, tables.EVENT_COLUMNS], verdicts=verdicts
        )
        self.records.remove(sorted(set(self._names_in) - parts))

    def _write_table(self, name: str, clips: list[LabelledClip], columns: tuple[list[str], bool], append: bool) -> None:
        url = urls.join(self.url, name)
        self.write_commit(sizes=self._commit["sizes"] | {name: None})  # if this is cut short, it is written again
        if name == tables.EVENTS:
            tables.write_events(url, self.events(clips), append, self.options)
        else:
            bare = [clip._replace(events=()) for clip in clips]
            tasks.result(tasks.call(tables.write_timeline, url, self.records, bare, columns, append))

    def write_commit(self, **changes: Any) -> None:
        elsewhere = {n: p for n, p in self._commit["changing"].items() if posixpath.dirname(p) not in self.records.days}
        changes["changing"] = elsewhere | {name: clip.part for name, clip in self.clips.items() if not clip.recipe}
        if self.is_new or self._commit | changes != self._commit:
            self.records.lock.check()
            self._commit, self.is_new = self._commit | changes, False
            files.write_bytes(self._commit_url, json.dumps(self._commit).encode(), self.options)


def in_batches(items: Sequence[Any], sizes: Sequence[int] | None = None) -> list[list[Any]]:
    """Runs of clips that each make a task. `sizes` are the bytes of their sources, so that long ones go alone."""
    most = min(_MOST_CLIPS, math.ceil(len(items) / _BATCHES_WANTED) + 3)
    batches: list[list[Any]] = []
    size = math.inf
    for item, own in zip(items, sizes or [0] * len(items), strict=True):
        if size + own > _MOST_BYTES or len(batches[-1]) == most:
            batches.append([])
            size = 0
        batches[-1].append(item)
        size += own
    return batches
