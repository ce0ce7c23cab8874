"""Which frames of each clip a task describes: those of its share that are not stored already, or a draw of them."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dtdask.core.errors import ClipError
from dtdask.engine.collector import Collector, Offsets
from dtdask.engine.layout import draw, windows_of
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.work import Result, Share, checked_clip, failed
from dtdask.storage.samples import Grid
from dtdask.storage.spans import END
from dtdask.video.framing import Clip
from dtdask.video.reader import Frame, FrameIndex

Resume = Callable[[int, int, int], int]
"""Given a clip and a span of frames, the first of them whose results are not stored already."""


class Assignment:
    """One span of one clip, for pipelines that share their summaries. They are given by their numbers in the run."""

    def __init__(self, clip: Clip, pipelines: dict[int, Pipeline], span: tuple[int, int], collector: Collector) -> None:
        self._clip, self._pipelines, self._collector = clip, pipelines, collector
        self._reported, self._until = span
        self._sampling = next(iter(pipelines.values())).sampling
        self.start = max(self._reported, self._sampling.bounds(clip)[0])  # the first frame that it needs
        self.is_closed = False

    def add(self, frame: Frame) -> list[Result]:
        """Take the source's next frame, and give the results that it completes."""
        try:
            wants_more = self._collector.add(frame)
        except ClipError as error:
            return self.close(str(error))
        return self._finished_windows() if wants_more else self.close()

    def end(self, count: int) -> list[Result]:
        """The source has ended, after so many frames."""
        try:
            self._clip.check_length(count)
            self._collector.end()
        except ClipError as error:
            return self.close(str(error))
        return self.close()

    def close(self, failure: str = "") -> list[Result]:
        """The results for all that is left of the span."""
        self.is_closed = True
        summaries = [None if failure else self._collector.summary] * len(self._pipelines)
        return self._finished_windows() + self._report(self._until, summaries, failure)

    def _finished_windows(self) -> list[Result]:
        results = []
        while self._collector.finished:
            grids = self._collector.finished.pop(0)
            results += self._report(int(grids[0].windows["start"][0]) + 1, grids)
        return results

    def _report(self, until: int, grids: Sequence[Grid | None], failure: str = "") -> list[Result]:
        first, self._reported, failure = self._reported, until, self._collector.damage or failure
        return [
            Result(number, self._clip.number, first, until, grid, failure, is_summary=not self._sampling.window)
            for number, grid in zip(self._pipelines, grids, strict=True)
        ]


def assign(
    clips: list[Clip],
    pipelines: Sequence[Pipeline],
    share: Share,
    resume: Resume,
    index: FrameIndex | None,
    timed: bool,
) -> tuple[list[Assignment], list[Result]]:
    """The work to do on one source, and the results that are known without reading it."""
    assignments: list[Assignment] = []
    sound, settled = [], []
    for clip in clips:
        try:
            sound.append(clip if index is None else checked_clip(clip, index))
        except ClipError as error:
            settled += failed([clip], len(pipelines), str(error))
    alike: dict[Pipeline, dict[int, Pipeline]] = defaultdict(dict)
    for number, pipeline in enumerate(pipelines if sound else ()):
        alike[replace(pipeline, descriptor=pipeline.descriptor.summariser)][number] = pipeline

    for pipeline, group in alike.items():
        begin, end = share.span(sound, pipeline.sampling, index)
        for clip in sound:
            start, stop = pipeline.sampling.bounds(clip)
            if start >= stop:
                settled += failed([clip], len(pipelines), "none of its frames is selected")
            if max(begin, start) >= min(end, stop):
                continue
            until = END if end >= stop else end
            first = resume(clip.number, 0 if begin <= start else begin, until)
            try:
                runs = _runs(clip, pipeline, (first, until), index) if first < until else []
            except ClipError as error:
                settled += failed([clip], len(pipelines), str(error))
                continue
            for span, offsets, blocks in runs:
                if offsets.first < offsets.until:
                    collector = Collector(clip, list(group.values()), offsets, timed, blocks)
                    assignments.append(Assignment(clip, group, span, collector))
                else:  # no sample starts in the span, which is done all the same
                    settled += (Result(n, clip.number, *span, is_summary=not pipeline.sampling.window) for n in group)
            if pipeline.budget and index is not None and index.damage and stop > len(index):
                settled += failed([clip], len(pipelines), index.damage)  # a draw may never reach the damage
    return assignments, settled


def _runs(
    clip: Clip, pipeline: Pipeline, span: tuple[int, int], index: FrameIndex | None
) -> list[tuple[tuple[int, int], Offsets, np.ndarray | None]]:
    """The runs of frames to describe in a span. Each is a span, its offsets in the clip, and any drawn blocks."""
    if index is None or (span == (0, END) and not pipeline.budget):
        return [(span, Offsets(), None)]
    sampling, frames = pipeline.sampling, pipeline.sampling.numbers(clip, index)
    limit = math.inf if sampling.window else pipeline.first_frames or math.inf

    windows = windows_of(clip, pipeline, index)

    def offsets(first: int, until: int) -> Offsets:
        begin, end = int(frames.searchsorted(first)), math.inf if until == END else int(frames.searchsorted(until))
        if not sampling.window or until == END:
            return Offsets(begin, min(end, limit), len(frames))
        own = windows[slice(*windows["offset"].searchsorted([begin, end]))]
        return Offsets(begin, end, needed=int(own["offset"][-1] + own["frames"][-1])) if len(own) else Offsets(0, 0)

    drawn = draw(clip, sampling, pipeline.budget, index, windows) if pipeline.budget else None
    if drawn and sampling.window:
        return [((at, at + 1), offsets(at, at + 1), blocks) for at, blocks in drawn if span[0] <= at < span[1]]
    return [(span, offsets(*span), drawn[0][1] if drawn else None)]
