"""One pass over a source, or over a share of a long one, for all of its clips and pipelines."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dtdask.core import urls
from dtdask.core.errors import ClipError, InputError
from dtdask.engine.collector import Collector, Offsets
from dtdask.engine.layout import draw, may_pass_budget
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.storage.samples import Grid
from dtdask.storage.spans import END
from dtdask.video.framing import Clip
from dtdask.video.reader import Frame, FrameIndex, Reader, Source
from dtdask.video.sources import reading

_FAR = 500  # frames that are cheaper to seek past than to decode, in a file of this size or more:
_LARGE = 4 << 20

Resume = Callable[[int, int, int], int]
"""Given a clip and a span of frames, the first of them whose results are not stored already."""


class Work(NamedTuple):
    """A source and the clips that are cut from it."""

    source: Source
    clips: list[Clip]
    index: FrameIndex | str | None = None  # if it has been made already; or why it cannot be


class Share(NamedTuple):
    """One of `count` runs of a source's frames, each of which starts at a keyframe."""

    number: int = 0
    count: int = 1  # type: ignore[assignment]

    def span(self, clips: Sequence[Clip], sampling: Sampling, index: FrameIndex | None) -> tuple[int, int]:
        if self.count == 1 or index is None:
            return 0, END
        starts, stops = zip(*map(sampling.bounds, clips), strict=True)
        inner_edges = index.cuts(min(starts), int(min(max(stops), len(index))), self.count)[1:-1]
        edges = [0, *inner_edges, END]
        return edges[self.number], edges[self.number + 1]


class Result(NamedTuple):
    """The samples of a clip that start in a span of frames, from one of the run's pipelines."""

    pipeline: int
    clip: int
    first: int = 0
    until: int = END
    grid: Grid | None = None
    failure: str = ""
    is_summary: bool = False  # of a whole clip, whose features come when all of its summaries are merged


def sweep(
    work: Work,
    pipelines: Sequence[Pipeline],
    resume: Resume,
    share: Share,
    index: FrameIndex | str | None = None,
    fetch: Future[bytes] | None = None,
) -> Iterator[Result]:
    """Results as they are made. Those of a clip follow on from each other, up to the end of the share or a failure."""
    passing = None
    try:
        if isinstance(index, str):
            raise ClipError(index)
        with reading(work.source, fetch) as reader:
            pipelines = _within_budget(pipelines, reader)
            if index is None and (any(pipeline.budget for pipeline in pipelines) or _needs_index(work, resume)):
                index = reader.index()
            passing = _Pass(reader, index, pipelines)
            yield from passing.assign(work.clips, share, resume)
            yield from passing.run()
    except ClipError as error:
        check_visible(work.source)
        if passing:
            yield from passing.abandon(str(error))
        else:
            yield from failed(work.clips, len(pipelines), str(error))


def failed(clips: Sequence[Clip], pipelines: int, cause: str) -> list[Result]:
    return [Result(pipeline, clip.number, failure=cause) for clip in clips for pipeline in range(pipelines)]


def check_visible(source: Source) -> None:
    if source.version and os.path.isabs(source.url) and not os.path.isdir(urls.parent(source.url)):
        raise InputError(f"{source.url}: a worker cannot see this file's folder; workers need the same paths")


def checked_clip(clip: Clip, index: FrameIndex) -> Clip:
    """The clip in frames, if the source holds it. In a damaged source, the frames before the damage may be enough."""
    try:
        clip = clip.in_frames(index)
        if not index.damage or clip.start >= len(index):
            clip.check_length(len(index))
    except ClipError as error:
        raise ClipError(index.damage or str(error)) from None
    return clip


def _within_budget(pipelines: Sequence[Pipeline], reader: Reader) -> Sequence[Pipeline]:
    """The pipelines, less any budget that the source cannot pass, so that a short one is spared its index."""
    if not any(pipeline.budget for pipeline in pipelines):
        return pipelines
    header = reader.estimate()
    return [
        pipeline
        if may_pass_budget(pipeline.sampling, pipeline.budget or 0, *header)
        else replace(pipeline, budget=None)
        for pipeline in pipelines
    ]


def _needs_index(work: Work, resume: Resume) -> bool:
    is_far = work.source.size > _LARGE and max(clip.start for clip in work.clips) > _FAR
    return is_far or any(clip.has_times or resume(clip.number, 0, END) for clip in work.clips)


@dataclass
class _Assignment:
    """A collector, the frame at which it starts, and the span that it has yet to report."""

    collector: Collector
    clip: Clip
    pipelines: list[int]
    start: int
    first: int
    until: int

    def report(
        self, until: int, grids: Sequence[Grid | None], failure: str = "", summary: bool = False
    ) -> list[Result]:
        first, self.first, failure = self.first, until, self.collector.damage or failure
        pairs = zip(self.pipelines, grids, strict=True)
        return [Result(pipeline, self.clip.number, first, until, grid, failure, summary) for pipeline, grid in pairs]

    def windows(self) -> Iterator[Result]:
        while self.collector.finished:
            grids = self.collector.finished.pop(0)
            yield from self.report(int(grids[0].windows["start"][0]) + 1, grids)

    def close(self, is_whole_clip: bool, failure: str = "") -> Iterator[Result]:
        yield from self.windows()
        summary = None if failure else self.collector.summary
        yield from self.report(self.until, [summary] * len(self.pipelines), failure, is_whole_clip)


class _Pass:
    """Hands each frame to the collectors that want it."""

    def __init__(self, reader: Reader, index: FrameIndex | None, pipelines: Sequence[Pipeline]) -> None:
        self._reader, self._index, self._pipelines = reader, index, pipelines
        self._waiting: list[_Assignment] = []
        self._active: list[_Assignment] = []

    def assign(self, clips: list[Clip], share: Share, resume: Resume) -> Iterator[Result]:
        """Make the collectors, and report at once the clips and spans that need none."""
        sound = []
        for clip in clips:
            try:
                sound.append(clip if self._index is None else checked_clip(clip, self._index))
            except ClipError as error:
                yield from failed([clip], len(self._pipelines), str(error))
        alike: dict[Pipeline, list[int]] = defaultdict(list)
        for number, pipeline in enumerate(self._pipelines if sound else ()):
            alike[replace(pipeline, descriptor=pipeline.descriptor.summariser)].append(number)
        for pipeline, numbers in alike.items():
            begin, end = share.span(sound, pipeline.sampling, self._index)
            for clip in sound:
                start, stop = pipeline.sampling.bounds(clip)
                if begin < min(end, stop) and start < end:
                    until = END if end >= stop else end
                    first = resume(clip.number, 0 if begin <= start else begin, until)
                    yield from self._assign(clip, numbers, first, until) if first < until else ()
        self._waiting.sort(key=lambda assignment: assignment.start, reverse=True)

    def _assign(self, clip: Clip, numbers: list[int], first: int, until: int) -> Iterator[Result]:
        pipelines, index = [self._pipelines[number] for number in numbers], self._index
        pipeline, sampling = pipelines[0], pipelines[0].sampling
        start = sampling.bounds(clip)[0]

        def wait(offsets: Offsets, first: int, until: int, blocks: np.ndarray | None = None) -> None:
            collector = Collector(clip, pipelines, offsets, self._reader.timed, blocks)
            self._waiting.append(_Assignment(collector, clip, numbers, max(start, first), first, until))

        if index is None or (not pipeline.budget and (first, until) == (0, END)):
            wait(Offsets(), first, until)
            return
        frames = sampling.numbers(clip, index)

        def offsets(first: int, until: int) -> Offsets:
            end = math.inf if until == END else int(frames.searchsorted(until))
            return Offsets(int(frames.searchsorted(first)), end, len(frames))

        try:
            drawn = draw(clip, sampling, pipeline.budget, index) if pipeline.budget else None
        except ClipError as error:
            yield from failed([clip], len(self._pipelines), str(error))
            return
        wanted = offsets(first, until)
        is_past_limit = not sampling.window and wanted.first >= (pipeline.first_frames or math.inf)
        if drawn and sampling.window:
            for frame, blocks in drawn:
                if first <= frame < until:
                    wait(offsets(frame, frame + 1), frame, frame + 1, blocks)
            if index.damage and sampling.bounds(clip)[1] > len(index):
                yield from failed([clip], len(self._pipelines), index.damage)
        elif wanted.first < wanted.until and not is_past_limit:
            wait(wanted, first, until, drawn[0][1] if drawn else None)
        else:
            yield from (Result(number, clip.number, first, until, is_summary=not sampling.window) for number in numbers)

    def run(self) -> Iterator[Result]:
        count = 0
        while self._waiting:
            for frame in self._reader.frames(self._waiting[-1].start, self._index):
                count = frame.number + 1
                while self._waiting and self._waiting[-1].start < count:
                    self._active.append(self._waiting.pop())
                if results := self._feed(frame, count):
                    yield from results
                if not self._active and (not self._waiting or self._is_worth_seeking(count)):
                    break
            else:
                self._active, self._waiting = self._active + self._waiting, []
                yield from self._feed(None, count or self._reader.estimate()[0])

    def _is_worth_seeking(self, count: int) -> bool:
        return self._index is not None and self._index.keyframe_before(self._waiting[-1].start) > count + 16

    def _feed(self, frame: Frame | None, count: int) -> list[Result]:
        """Give the collectors a frame, or tell them that the source ended after `count` frames."""
        results: list[Result] = []
        wanting = []
        for assignment in self._active:
            collector, failure = assignment.collector, ""
            try:
                if frame is None:
                    assignment.clip.check_length(count)
                    collector.end()
                elif collector.add(frame):
                    wanting.append(assignment)
                    results += assignment.windows() if collector.finished else ()
                    continue
            except ClipError as error:
                failure = str(error)
            results += self._close(assignment, failure)
        self._active = wanting
        return results

    def abandon(self, cause: str) -> Iterator[Result]:
        """The source broke off. The windows before the break still count."""
        for assignment in self._active + self._waiting:
            yield from self._close(assignment, cause)

    def _close(self, assignment: _Assignment, failure: str) -> Iterator[Result]:
        return assignment.close(not self._pipelines[assignment.pipelines[0]].sampling.window, failure)
