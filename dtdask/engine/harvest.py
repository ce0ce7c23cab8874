"""What one task does: decode a source, or a share of a long one, once for all its clips and views."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dtdask.core import urls
from dtdask.core.errors import ClipError, InputError
from dtdask.engine.collector import Collector, Owned, Summed
from dtdask.engine.failures import Failures
from dtdask.engine.sampling import SAMPLE, View
from dtdask.video.framing import Clip
from dtdask.video.pictures import Glimpse
from dtdask.video.reader import Frame, FrameIndex, Reader, Source
from dtdask.video.sources import fetching_ahead, reading

_FAR = 500  # frames that are cheaper to seek past than to decode, in a file of this size or more:
_LARGE = 4 << 20


class Work(NamedTuple):
    """A source and the clips that are cut from it."""

    source: Source
    clips: list[Clip]


class Harvest(NamedTuple):
    """For each view, samples and their features."""

    samples: list[np.ndarray]
    features: list[np.ndarray]
    failures: Failures
    glimpses: dict[tuple[int, int], Glimpse]  # by clip, then the window's offset


@dataclass
class Tally:
    """A harvest in the making. Both tables are by view; a whole clip is `summed` until all its shares are in."""

    rows: dict[int, list[tuple[np.ndarray, np.ndarray]]] = field(default_factory=lambda: defaultdict(list))
    summed: dict[tuple[int, int], Summed] = field(default_factory=dict)  # by view, then clip
    failures: Failures = field(default_factory=Failures)
    glimpses: dict[tuple[int, int], Glimpse] = field(default_factory=dict)


def harvest_batch(batch: Sequence[Work], views: Sequence[View]) -> Harvest:
    fetches = fetching_ahead([work.source for work in batch])
    tallies = (tally_share(work, views, fetch=fetch) for work, fetch in zip(batch, fetches, strict=True))
    return finish(views, merge_tallies(views, *(_finish_clips(views, tally) for tally in tallies)))


def index_or_cause(source: Source) -> FrameIndex | str:
    try:
        with reading(source) as reader:
            return reader.index()
    except ClipError as error:
        return str(error)


def tally_share(
    work: Work,
    views: Sequence[View],
    share: tuple[int, int] = (0, 1),
    index: FrameIndex | str | None = None,
    fetch: Future[bytes] | None = None,
) -> Tally:
    """Describe what starts in share i of n of the frames that the clips span."""
    tally, sweep = Tally(), None
    try:
        if isinstance(index, str):
            raise ClipError(index)
        with reading(work.source, fetch) as reader:
            far = work.source.size > _LARGE and max(clip.start for clip in work.clips) > _FAR
            if index is None and (far or any(clip.has_times for clip in work.clips)):
                index = reader.index()
            sweep = _Sweep(work.clips, views, share, index, reader, tally)
            sweep.run()
    except ClipError as error:
        _check_visible(work.source)
        for number in sweep.unfinished() if sweep else (clip.number for clip in work.clips):
            tally.failures.setdefault(number, str(error))
    return tally


def _check_visible(source: Source) -> None:
    if source.version and os.path.isabs(source.url) and not os.path.isdir(urls.parent(source.url)):
        raise InputError(f"{source.url}: a worker cannot see this file's folder; workers need the same paths")


class _Sweep:
    """One pass over a source, which hands each frame to the collectors that want it."""

    def __init__(
        self,
        clips: list[Clip],
        views: Sequence[View],
        share: tuple[int, int],
        index: FrameIndex | None,
        reader: Reader,
        tally: Tally,
    ) -> None:
        self._index, self._reader, self._tally = index, reader, tally
        self._members: dict[View, list[int]] = defaultdict(list)
        for number, view in enumerate(views):
            self._members[view._replace(descriptor=view.descriptor.summariser)].append(number)
        if index is not None:
            clips = [resolved for clip in clips for resolved in self._checked(clip, index)]
        waiting = [
            (start, Collector(clip, view, [views[n].descriptor for n in members], owned, reader.timed))
            for view, members in self._members.items()
            for clip, start, owned in _owned_parts(clips, view, share, index)
        ]
        self._waiting = sorted(waiting, key=lambda item: item[0], reverse=True)
        self._active: list[Collector] = []

    def _checked(self, clip: Clip, index: FrameIndex) -> Iterator[Clip]:
        try:
            clip = clip.in_frames(index)
            if not index.damage or clip.start >= len(index):
                clip.check_length(len(index))
            yield clip
        except ClipError as error:
            self._tally.failures[clip.number] = index.damage or str(error)

    def run(self) -> None:
        count = 0
        try:
            while self._waiting:
                for frame in self._reader.frames(self._waiting[-1][0], self._index):
                    count = frame.number + 1
                    while self._waiting and self._waiting[-1][0] < count:
                        self._active.append(self._waiting.pop()[1])
                    self._active = [collector for collector in self._active if self._feed(collector, frame)]
                    if not self._active and (not self._waiting or self._is_worth_seeking(count)):
                        break
                else:
                    count = count or self._reader.estimate()[0]
                    self._active += [collector for _, collector in self._waiting]
                    self._waiting = []
                    self._active = [collector for collector in self._active if self._feed(collector, None, count)]
        finally:
            for collector in self._active:  # the windows before a break in the file still count
                self._keep_windows(collector)

    def _is_worth_seeking(self, count: int) -> bool:
        if self._index is None:
            return False
        keyframes = self._index.keyframes
        return keyframes[keyframes.searchsorted(self._waiting[-1][0], "right") - 1] > count + 16

    def _feed(self, collector: Collector, frame: Frame | None, count: int = 0) -> bool:
        """Give a collector a frame, or tell it that the source ended after `count`. Says if it wants more."""
        clip = collector.clip
        try:
            if frame is None:
                clip.check_length(count)
                collector.end()
            elif collector.add(frame):
                return True
        except ClipError as error:
            self._tally.failures.setdefault(clip.number, str(error))
        self._keep_windows(collector)
        if collector.summed:
            self._tally.summed |= {(view, clip.number): collector.summed for view in self._members[collector.view]}
        return False

    def _keep_windows(self, collector: Collector) -> None:
        if collector.damage:
            self._tally.failures.setdefault(collector.clip.number, collector.damage)
        self._tally.glimpses |= collector.glimpses
        for samples, features in collector.rows:
            for view, table in zip(self._members[collector.view], features, strict=True):
                self._tally.rows[view].append((samples, table))

    def unfinished(self) -> list[int]:
        return [collector.clip.number for collector in self._active + [item[1] for item in self._waiting]]


def _owned_parts(
    clips: list[Clip], view: View, share: tuple[int, int], index: FrameIndex | None
) -> Iterator[tuple[Clip, int, Owned]]:
    """For each clip with frames in the share: the first, and the range of them as the clip counts its own."""
    bounds = [view.sampling.bounds(clip) for clip in clips]
    if index is None or share[1] == 1 or not clips:
        yield from ((clip, start, Owned()) for clip, (start, _) in zip(clips, bounds, strict=True))
        return
    first, last = min(start for start, _ in bounds), min(max(stop for _, stop in bounds), len(index))
    marks = [first + (last - first) * number / share[1] for number in (share[0], share[0] + 1)]
    begin, end = index.keyframes[index.keyframes.searchsorted(marks, "right") - 1].tolist()
    begin, end = begin if share[0] else 0, end if share[0] + 1 < share[1] else math.inf
    for clip, (start, stop) in zip(clips, bounds, strict=True):
        if max(start, begin) < min(stop, end):
            numbers = view.sampling.numbers(clip, index) if view.sampling.fps else None
            edges = (begin, end, min(stop, len(index)))
            owned = Owned._make(max(0, e - start) if numbers is None else int(numbers.searchsorted(e)) for e in edges)
            is_past_limit = not view.sampling.window and owned.first >= (view.first_frames or math.inf)
            if not is_past_limit and (owned.first < owned.until or end >= stop):
                yield clip, max(start, begin), owned if end < stop else owned._replace(until=math.inf)


def merge_tallies(views: Sequence[View], *tallies: Tally) -> Tally:
    """Join tallies, given in order of time. None of them is changed."""
    merged = Tally()
    for tally in tallies:
        merged.failures.add(tally.failures)
        merged.glimpses |= tally.glimpses
        for view, rows in tally.rows.items():
            merged.rows[view] += rows
        for key, summed in tally.summed.items():
            earlier = merged.summed.get(key)
            merged.summed[key] = earlier.joined(summed, views[key[0]].descriptor) if earlier else summed
    return merged


def _finish_clips(views: Sequence[View], tally: Tally) -> Tally:
    done = merge_tallies(views, Tally(tally.rows, {}, tally.failures, tally.glimpses))
    for (view, clip), (samples, summaries) in tally.summed.items():
        if clip not in tally.failures:
            done.rows[view].append((samples, views[view].descriptor.finish(summaries, int(samples["frames"][0]))))
    return done


def finish(views: Sequence[View], tally: Tally) -> Harvest:
    tally = _finish_clips(views, tally)
    harvest = Harvest([], [], tally.failures, tally.glimpses)
    for number, view in enumerate(views):
        rows = sorted(tally.rows[number], key=lambda row: (row[0]["clip"][0], row[0]["offset"][0]))
        empty = (np.empty(0, SAMPLE), np.empty((0, view.descriptor.width), np.float32))
        samples, features = zip(*itertools.chain([empty], rows), strict=True)
        harvest.samples.append(np.concatenate(samples, dtype=SAMPLE))
        harvest.features.append(np.concatenate(features))
    return harvest
