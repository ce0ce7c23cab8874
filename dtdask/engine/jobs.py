"""The tasks of a job: decode, describe, score, and hand the results to a sink as they come."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from dtdask.core import tasks
from dtdask.core.errors import ClipError
from dtdask.engine.collector import merge_summaries
from dtdask.engine.failures import Failures
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.plan import Job
from dtdask.engine.sweep import sweep
from dtdask.engine.work import Result, Share, Work
from dtdask.storage.samples import SAMPLE
from dtdask.storage.spans import END
from dtdask.video.reader import FrameIndex, Source
from dtdask.video.sources import fetching_ahead, index_or_cause

_HELD_BYTES = 32 << 20  # a task hands its results on when it has so many


class Table(NamedTuple):
    """Samples, and a row of values for each."""

    samples: np.ndarray
    values: Any


class Sink:
    """Where a task's results go. This one sends them to the client, as a table for each pipeline."""

    takes_shares = True  # whether the windows of one source may come to it in several tasks

    def for_job(self, job: Job) -> Self:
        """As much of the sink as one job needs."""
        return self

    def take(self, results: list[Result], pipelines: Sequence[Pipeline]) -> Any:
        """Keep finished results, and give what the client is told of them."""
        results, tables = sorted(results, key=lambda result: (result.clip, result.first)), []
        for number, pipeline in enumerate(pipelines):
            grids = [(result.clip, result.grid) for result in results if result.grid and result.pipeline == number]
            samples = np.concatenate([np.empty(0, SAMPLE), *(grid.samples(clip) for clip, grid in grids)], dtype=SAMPLE)
            values = np.concatenate([np.empty((0, pipeline.width), pipeline.dtype), *(grid.rows for _, grid in grids)])
            tables.append(Table(samples, values))
        return tables

    def missing(self, clip: int, first: int, until: int) -> list[tuple[int, int]]:
        """The parts of a span of frames whose results the sink wants, and does not have."""
        return [(first, until)]

    def checkpoint(self, summaries: list[Result]) -> list[Result]:
        """Keep a share's summaries, and give them with those that `missing` found."""
        return summaries


class Outcome(NamedTuple):
    """What a job gives: all that the sink said, in order, and the clips that failed."""

    receipts: list[Any]
    failures: Failures


class JobTasks:
    """Makes the task that runs a job. With `lazy`, nothing is sent to the cluster until that task is computed."""

    def __init__(self, pipelines: Sequence[Pipeline], sink: Sink, lazy: bool = False) -> None:
        self._pipelines, self._sink = pipelines if lazy else tasks.shared(pipelines), sink
        self._keep = (lambda task: task) if lazy else tasks.kept
        self._indexed: tuple[Source, Any] | None = None

    def __call__(self, job: Job) -> Any:
        sink, pipelines = self._sink.for_job(job), self._pipelines
        if job.shares == 1:
            return tasks.call(_run_batch, job.batch, pipelines, sink)
        (work,) = job.batch
        if job.share is not None:
            if self._indexed is None or self._indexed[0] != work.source:
                self._indexed = work.source, self._keep(tasks.call(_index_of, work))
            share = Share(job.share, job.shares)
            return tasks.call(_run_share, work._replace(known_index=None), pipelines, sink, share, self._indexed[1])
        index, sent = tasks.call(_index_of, work), tasks.call(tuple, (work, sink))
        shares = [tasks.call(_summarise_share, sent, pipelines, Share(n, job.shares), index) for n in range(job.shares)]
        return tasks.call(_deliver, tasks.tree(_merge_shares, shares, pipelines), pipelines, sink)


def _index_of(work: Work) -> FrameIndex | str:
    return work.known_index or index_or_cause(work.source)


def _run_batch(batch: Sequence[Work], pipelines: Sequence[Pipeline], sink: Sink) -> Outcome:
    fetches = zip(batch, fetching_ahead([work.source for work in batch]), strict=True)
    sweeps = (sweep(work, pipelines, sink.missing, Share(), work.known_index, fetch) for work, fetch in fetches)
    return _deliver((result for results in sweeps for result in results), pipelines, sink)


def _run_share(work: Work, pipelines: Sequence[Pipeline], sink: Sink, share: Share, index: FrameIndex | str) -> Outcome:
    return _deliver(sweep(work, pipelines, sink.missing, share, index), pipelines, sink)


def _summarise_share(
    sent: tuple[Work, Sink], pipelines: Sequence[Pipeline], share: Share, index: FrameIndex | str
) -> list[Result]:
    work, sink = sent
    sink = sink.for_job(Job([work], 0, share.total))  # each task notes for itself which summaries it finds
    return sink.checkpoint(list(sweep(work, pipelines, sink.missing, share, index)))


def _merge_shares(pipelines: Sequence[Pipeline], *shares: list[Result]) -> list[Result]:
    """Join the summaries of shares, which are given in order of time. None of them is changed."""
    summaries: dict[tuple[int, int], Result] = {}
    others = []
    for result in (result for share in shares for result in share):
        key = result.pipeline, result.clip
        if not result.is_summary:
            others.append(result)
        elif (earlier := summaries.setdefault(key, result)) is not result:
            grid = earlier.grid or result.grid
            if earlier.grid and result.grid:
                grid = merge_summaries(pipelines[result.pipeline].descriptor, earlier.grid, result.grid)
            summaries[key] = earlier._replace(until=result.until, grid=grid, failure=earlier.failure or result.failure)
    return [*others, *summaries.values()]


def _deliver(results: Iterable[Result], pipelines: Sequence[Pipeline], sink: Sink) -> Outcome:
    outcome = Outcome([], Failures())
    for batch in _in_batches(_finished(result, pipelines, outcome.failures) for result in results):
        outcome.receipts.append(sink.take(batch, pipelines))
    return outcome


def _finished(result: Result, pipelines: Sequence[Pipeline], failures: Failures) -> Result:
    """A whole clip's summary becomes its features, unless any of it is missing."""
    if result.failure:
        failures.add({result.clip: result.failure})
    if not result.is_summary:
        return result
    grid = None
    if result.grid and result.clip not in failures:
        try:
            values = pipelines[result.pipeline].finish(result.grid.values[0], int(result.grid.windows["frames"][0]))
            grid = result.grid._replace(values=values[None])
        except ClipError as error:
            failures.add({result.clip: str(error)})
    return Result(result.pipeline, result.clip, 0, END, grid, failures.get(result.clip, ""))


def _in_batches(results: Iterable[Result]) -> Iterator[list[Result]]:
    batch, size = [], 0
    for result in results:
        batch.append(result)
        size += sum(array.nbytes for array in result.grid or ())
        if size >= _HELD_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
