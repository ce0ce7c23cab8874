"""One pass over a source, or over a share of a long one, for all of its clips and pipelines."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace

import numpy as np

from dtdask.core import urls
from dtdask.core.errors import ClipError, InputError
from dtdask.engine.assignments import Assignment, Missing, assign
from dtdask.engine.layout import may_pass_budget
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.work import Result, Share, Work, failed
from dtdask.storage.spans import END
from dtdask.video.reader import FrameIndex, Reader, Source
from dtdask.video.sources import cause_of, reading

_FAR = 500  # frames that are cheaper to seek past than to decode, in a file of this size or more:
_LARGE = 4 << 20


def sweep(
    work: Work,
    pipelines: Sequence[Pipeline],
    missing: Missing,
    share: Share,
    index: FrameIndex | str | None = None,
    fetch: Future[bytes] | None = None,
) -> Iterator[Result]:
    """Results as they are made. Those of a clip follow on from each other, up to the end of the share or a failure."""
    try:
        if isinstance(index, str):
            raise ClipError(index)
        is_skimmed = any(pipeline.every for pipeline in pipelines)
        with reading(replace(work.source, is_skimmed=is_skimmed), fetch) as reader:
            pipelines = _within_budget(pipelines, reader)
            drops_frames = _drop_frames(pipelines)
            is_sparse = (
                is_skimmed or any(each.budget for each in pipelines) or (drops_frames and work.source.size > _LARGE)
            )
            if index is None and (is_sparse or _needs_index(work, missing)):
                index = reader.index()
            if index is not None and drops_frames:
                reader.wanted = _kept_frames(pipelines, index)
            assignments, settled = assign(work.clips, pipelines, share, missing, index, reader.timed)
            yield from settled
            yield from _feed(reader, index, assignments)
    except ClipError as error:
        check_visible(work.source)
        yield from failed(work.clips, len(pipelines), str(error))


def check_visible(source: Source) -> None:
    if source.version and os.path.isabs(source.url) and not os.path.isdir(urls.parent(source.url)):
        raise InputError(f"{source.url}: a worker cannot see this file's folder; workers need the same paths")


def _within_budget(pipelines: Sequence[Pipeline], reader: Reader) -> Sequence[Pipeline]:
    """The pipelines, less any budget that the source cannot pass, so that a short one is spared its index."""
    if not any(pipeline.budget for pipeline in pipelines):
        return pipelines
    header = reader.header()
    return [
        pipeline if may_pass_budget(pipeline.sampling, pipeline.budget or 0, header) else replace(pipeline, budget=None)
        for pipeline in pipelines
    ]


def _drop_frames(pipelines: Sequence[Pipeline]) -> bool:
    """A lenient rate is seldom below that of the footage."""
    return all(pipeline.sampling.fps and not pipeline.sampling.lenient for pipeline in pipelines)


def _kept_frames(pipelines: Sequence[Pipeline], index: FrameIndex) -> np.ndarray:
    previous = np.append(-np.inf, index.times[:-1])
    return np.logical_or.reduce([pipeline.sampling.keeps(index.times, previous) for pipeline in pipelines])


def _needs_index(work: Work, missing: Missing) -> bool:
    is_far = work.source.size > _LARGE and max(clip.start for clip in work.clips) > _FAR
    return is_far or any(clip.has_times or missing(clip.number, 0, END) != [(0, END)] for clip in work.clips)


def _feed(reader: Reader, index: FrameIndex | None, assignments: list[Assignment]) -> Iterator[Result]:
    """Hand each frame to the assignments that want it, and seek past the frames that none does."""
    waiting = sorted(assignments, key=lambda assignment: assignment.start, reverse=True)
    assignments.clear()  # so that each one's frames are freed as it ends
    active: list[Assignment] = []
    count = 0
    try:
        while waiting:
            reader.expect(waiting[-1].start, waiting[-1].stop)
            for frame in reader.frames(waiting[-1].start, index):
                count = frame.number + 1
                while waiting and waiting[-1].start < count:
                    active.append(waiting.pop())
                for assignment in active:
                    if results := assignment.add(frame):  # it cannot close without any
                        yield from results
                        active = [other for other in active if not other.is_closed]
                if not active and (not waiting or _is_worth_seeking(index, count, waiting[-1].start)):
                    break
            else:
                count = count or reader.header().frames
                yield from (result for assignment in active + waiting for result in assignment.end(count))
                return
    except Exception as error:
        cause = cause_of(error, reader.source)
        check_visible(reader.source)
        # The source broke off. The windows before the break still count.
        yield from (result for assignment in active + waiting for result in assignment.close(cause))


def _is_worth_seeking(index: FrameIndex | None, reached: int, wanted: int) -> bool:
    return index is not None and index.keyframe_before(wanted) > reached + 16
