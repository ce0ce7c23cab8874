"""Which frames of each clip a task describes: those of its share that are not stored already, or a draw of them."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dtdask.core.errors import ClipError
from dtdask.engine.collector import Collector, Offsets
from dtdask.engine.last_look import LastLook
from dtdask.engine.layout import draw, glances, windows_of
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.work import Result, Share, checked_clip, failed
from dtdask.storage.samples import Grid
from dtdask.storage.spans import END
from dtdask.video.framing import Clip
from dtdask.video.reader import Frame, FrameIndex

Missing = Callable[[int, int, int], list[tuple[int, int]]]
"""Given a clip and a span of frames, those parts of the span whose results are wanted, and not stored already."""


class _Run(NamedTuple):
    """Frames to describe. All that follows `offsets` is known only from an index."""

    span: tuple[int, int]
    offsets: Offsets = Offsets()
    blocks: np.ndarray | None = None  # those that were drawn
    ending: tuple[int, float] = (0, 0)
    stop: int = 0  # for a glance, the frame after its last
    damage: str = ""  # why frames are missing at the end, which a glance never reaches


class Assignment:
    """One span of one clip, for pipelines that share their summaries. They are given by their numbers in the run."""

    def __init__(self, clip: Clip, pipelines: dict[int, Pipeline], run: "_Run", collector: Collector) -> None:
        self._clip, self._pipelines, self._collector = clip, pipelines, collector
        self._reported, self._until = run.span
        self._ending, self._damage, self.stop = run.ending, run.damage, run.stop
        self._sampling = next(iter(pipelines.values())).sampling
        self.start = max(self._reported, self._sampling.bounds(clip)[0])  # the first frame that it needs
        self.is_closed = False
        self._latest: tuple[int, float, float] | None = None  # the number and times of the last frame that it took

    def add(self, frame: Frame) -> list[Result]:
        """Take the source's next frame, and give the results that it completes."""
        self._latest = frame[:3]
        try:
            wants_more = self._collector.add(frame)
        except ClipError as error:
            return self.close(str(error))
        if not wants_more:
            return self.close()
        return self._finished_windows() if self._collector.finished else []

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
        return self._finished_windows() + self._report(self._until, summaries, failure or self._damage)

    def _finished_windows(self) -> list[Result]:
        results = []
        while self._collector.finished:
            grids = self._collector.finished.pop(0)
            results += self._report(int(grids[0].windows["start"][0]) + 1, grids)
        return results

    def _report(self, until: int, grids: Sequence[Grid | None], failure: str = "") -> list[Result]:
        first, self._reported, failure = self._reported, until, self._collector.damage or failure
        if self._latest and self._latest[0] >= self._ending[0]:
            self._ending = _ending(*self._latest)
        ending = self._ending if until == END else (0, 0)
        return [
            Result(number, self._clip.number, first, until, grid, failure, not self._sampling.window, ending)
            for number, grid in zip(self._pipelines, grids, strict=True)
        ]


def assign(
    clips: list[Clip],
    pipelines: Sequence[Pipeline],
    share: Share,
    missing: Missing,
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
            try:
                spans = missing(clip.number, 0 if begin <= start else begin, until)
                runs = _runs(clip, pipeline, spans, index) if spans else []
            except ClipError as error:
                settled += failed([clip], len(pipelines), str(error))
                continue
            last_look = LastLook() if pipeline.every and not pipeline.descriptor.uses_motion else None
            for run in runs:
                collector = Collector(clip, list(group.values()), run.offsets, timed, run.blocks, last_look)
                assignment = Assignment(clip, group, run, collector)
                if run.offsets.first < run.offsets.until:
                    assignments.append(assignment)
                else:  # no sample starts in the span, which is done all the same
                    settled += assignment.close()
            if pipeline.budget and index is not None and index.damage and stop > len(index):
                settled += failed([clip], len(pipelines), index.damage)  # a draw may never reach the damage
    return assignments, settled


def _runs(clip: Clip, pipeline: Pipeline, spans: list[tuple[int, int]], index: FrameIndex | None) -> list[_Run]:
    if index is None or (spans == [(0, END)] and not (pipeline.budget or pipeline.every)):
        return list(map(_Run, spans))
    sampling, frames = pipeline.sampling, pipeline.sampling.numbers(clip, index)
    limit = math.inf if sampling.window else pipeline.first_frames or math.inf
    windows, last = windows_of(clip, pipeline, index), int(min(sampling.bounds(clip)[1], len(index))) - 1
    ending = _ending(last, index.times[last], index.times[last - 1] if last else -math.inf)

    def offsets(first: int, until: int) -> Offsets:
        begin, end = int(frames.searchsorted(first)), math.inf if until == END else int(frames.searchsorted(until))
        if not sampling.window or until == END:
            return Offsets(begin, min(end, limit), len(frames))
        own = windows[slice(*windows["offset"].searchsorted([begin, end]))]
        return Offsets(begin, end, needed=int(own["offset"][-1] + own["frames"][-1])) if len(own) else Offsets(0, 0)

    if pipeline.every:
        if not len(windows):
            raise ClipError(index.damage or f"it has too few frames for {pipeline.descriptor.name}")
        chosen, runs = glances(windows, index, pipeline.every), []
        damage = index.damage if sampling.bounds(clip)[1] > len(index) else ""
        for first, until in spans:
            own = chosen[slice(*chosen["start"].searchsorted([first, until]))]
            edges = [*own["start"].tolist(), until]
            if first < edges[0]:
                runs.append(_Run((first, edges[0]), Offsets(0, 0), ending=ending))
            for at, following, stop in zip(edges, edges[1:], own["stop"].tolist(), strict=False):
                runs.append(_Run((at, following), offsets(at, at + 1), ending=ending, stop=stop))
        return [run._replace(damage=damage) if run.span[1] == END else run for run in runs]
    drawn = draw(clip, sampling, pipeline.budget, index, windows) if pipeline.budget else None
    if drawn and sampling.window:
        inside = ((at, blocks) for at, blocks in drawn for first, until in spans if first <= at < until)
        return [_Run((at, at + 1), offsets(at, at + 1), blocks) for at, blocks in inside]
    return [_Run(span, offsets(*span), drawn[0][1] if drawn else None, ending) for span in spans]


def _ending(last: int, time: float, previous_time: float) -> tuple[int, float]:
    """The frame and the second that would follow the last."""
    return last + 1, round(float(time + (time - previous_time if last else 0)), 6)
