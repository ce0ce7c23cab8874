"""Cuts a corpus into jobs of about equal cost. The plan depends on the data alone, never on the cluster."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dtdask.core import tasks, urls
from dtdask.core.errors import ClipError
from dtdask.corpus.corpus import Corpus, source_numbers
from dtdask.engine.harvest import Harvest, Work, finish, harvest_batch, index_or_cause, merge_tallies, tally_share
from dtdask.engine.sampling import View
from dtdask.video.reader import Source
from dtdask.video.sources import reading

# Estimated seconds of work.
_PER_BYTE, _PER_RAW_BYTE, _PER_PIXEL, _PER_CLIP = 100e-9, 3e-9, 1e-9, 1.5e-3
_SHORTEST, _LONGEST, _JOBS_WANTED = 0.15, 2.0, 64
_SHORTEST_SHARE, _SHARES_WANTED = 0.25, 16
_WORTH_PROBING = 0.5
_MOST_SHARES = 2048  # past this, each task would spend longer on opening the file than on its share
_FEWEST_FRAMES = 32  # in a share, beyond one piece or window, which it may have to read past its end
_HARVEST_BYTES = 64 << 20
_PROBED_ANYWAY = 32  # in a local corpus this small, every file's header is read


class Job(NamedTuple):
    """A batch of short sources; or one long source, in `shares` tasks, all of them or only `share`."""

    batch: list[Work]
    cost: float
    shares: int = 1
    share: int | None = None

    def split(self) -> list["Job"]:
        return [self._replace(batch=[work], cost=self.cost / len(self.batch)) for work in self.batch]

    @property
    def clips(self) -> list[int]:
        return [clip.number for work in self.batch for clip in work.clips]


class Plan:
    """With `probe`, headers are read where sizes in bytes would be a poor guide. Without it, nothing is read."""

    def __init__(self, corpus: Corpus, views: Sequence[View], numbers: Any = None, probe: bool = True) -> None:
        self._corpus, self._views = corpus, views
        numbers = np.arange(len(corpus)) if numbers is None else np.asarray(numbers)
        clips = corpus.clips.iloc[numbers]
        sources = source_numbers(clips)
        order = np.argsort(sources, kind="stable")
        self._clips, self._counts = numbers[order], np.bincount(sources)
        self._edges = np.append(0, self._counts.cumsum())
        self._by_window = all(view.sampling.window for view in views)
        self._estimate(clips.iloc[order], probe)

    def _estimate(self, clips: Any, probe: bool) -> None:
        starts = self._edges[:-1]
        is_raw = ~clips["kind"].isin(["video", "frames", "image"]).to_numpy()[starts]
        costs = clips["size"].to_numpy()[starts] * np.where(is_raw, _PER_RAW_BYTE, _PER_BYTE)
        lengths = np.where(clips["stop"] < 0, np.inf, clips["stop"] - clips["start"])
        lengths = np.minimum(lengths, max((v.sampling.frames or (0, None))[1] or np.inf for v in self._views))
        wanted = np.add.reduceat(lengths, starts) if len(starts) else lengths
        output = self._counts * 4.0 * sum(view.descriptor.width for view in self._views)
        halos = np.zeros(len(starts))
        if probe:
            is_few_and_local = len(starts) <= _PROBED_ANYWAY and not any(map(urls.is_url, clips["url"].unique()))
            all_of_them = is_few_and_local or any(view.sampling.cuts for view in self._views)
            probed = np.flatnonzero(all_of_them | (costs > _WORTH_PROBING))
            frames, pixels = _probe(self._corpus.sources(self._clips[starts[probed]]))
            used = np.minimum(frames, wanted[probed])
            distinct = {view.descriptor.summariser: view.descriptor.cost for view in self._views}
            per_pixel = _PER_PIXEL * (1 + sum(distinct.values()))
            costs[probed] = costs[probed] * used / np.maximum(frames, 1) / 2 + used * pixels * per_pixel
            wanted[probed], halos[probed] = used, _longest_pieces(self._views, pixels)
            output[probed] += sum(_window_bytes(view, used, pixels) for view in self._views)
        costs += self._counts * _PER_CLIP
        self.total = float(costs.sum())
        # A job waits a round trip for its first remote file, so remote jobs are longer.
        is_remote = len(clips) > 0 and urls.is_url(clips["url"].iat[0])
        target = np.clip(self.total / _JOBS_WANTED, _SHORTEST * (3 if is_remote else 1), _LONGEST)
        self._costs, self._loads = costs, np.maximum(costs / target, output / _HARVEST_BYTES)
        # Sharing a source costs an index, so it pays only for one that would hold up the rest. The number of
        # shares depends on that source alone, so that a resumed run finds the same ones.
        shares = costs / np.clip(costs / _SHARES_WANTED, _SHORTEST_SHARE, _LONGEST) * (costs > 2 * target)
        shares = np.maximum(shares, output / _HARVEST_BYTES * self._by_window)
        self._shares = np.minimum(shares, np.minimum(wanted / (halos + _FEWEST_FRAMES), _MOST_SHARES)).astype(int)

    def __iter__(self) -> Iterator[Job]:
        first, load = 0, 0.0
        for source, (shares, extra) in enumerate(zip(self._shares.tolist(), self._loads.tolist(), strict=True)):
            if first < source and (shares > 1 or load >= 1):
                yield self._job(first, source)
                first, load = source, 0.0
            load += extra
            if shares > 1:
                whole = self._job(source, source + 1)._replace(shares=shares)
                each = (whole._replace(share=share, cost=whole.cost / shares) for share in range(shares))
                yield from each if self._by_window else [whole]
                first, load = source + 1, 0.0
        if first < len(self._costs):
            yield self._job(first, len(self._costs))

    def _job(self, first: int, last: int) -> Job:
        edges = self._edges[first : last + 1]
        sources = self._corpus.sources(self._clips[edges[:-1]])
        records, edges = self._corpus.records(self._clips[edges[0] : edges[-1]]), edges - edges[0]
        batch = [Work(source, records[a:b]) for source, a, b in zip(sources, edges, edges[1:], strict=False)]
        return Job(batch, float(self._costs[first:last].sum()))


def _longest_pieces(views: Sequence[View], pixels: np.ndarray) -> np.ndarray:
    areas, places = np.unique(pixels, return_inverse=True)
    return np.array([max(view.pieces(max(1, int(area))).length for view in views) for area in areas])[places]


def _window_bytes(view: View, frames: np.ndarray, pixels: np.ndarray) -> Any:
    sampling = view.sampling
    if not sampling.cuts or view.bounded:
        return 0
    windows = frames / (sampling.step or sampling.window) if sampling.window else 1
    return windows * (pixels / sampling.block**2 if sampling.block else 1) * (4 * view.descriptor.width + 80)


def _probe(sources: list[Source]) -> np.ndarray:
    if len(sources) == 1:
        return np.array(_estimates(sources)).T
    size = max(1, min(64, math.ceil(len(sources) / 4)))
    lots = (sources[first : first + size] for first in range(0, len(sources), size))
    results = tasks.run_in_order(lots, lambda lot: tasks.call(_estimates, lot), lambda lot: [[s] for s in lot])
    found = [pair for _, pairs in results for pair in ([(0, 0)] if pairs is tasks.CRASHED else pairs)]
    return np.array(found, float).reshape(-1, 2).T


def _estimates(sources: list[Source]) -> list[tuple[int, int]]:
    def estimate(source: Source) -> tuple[int, int]:
        try:
            with reading(source, whole=False) as reader:
                return reader.estimate()
        except ClipError:
            return 0, 0  # the job that reads it will name the cause

    return [estimate(source) for source in sources]


class Builder:
    """Makes the task that harvests a job. With `lazy`, nothing is sent to the cluster until the task is computed.

    `tally` may stand in for `tally_share`, to remember its results.
    """

    def __init__(self, views: Sequence[View], lazy: bool = False, tally: Callable[..., Any] = tally_share) -> None:
        self._views, self._tally = views if lazy else tasks.shared(views), tally
        self._indexed: tuple[Source, Any] | None = None

    def __call__(self, job: Job, then: Callable[[Harvest], Any] | None = None) -> Any:
        """`then` turns the harvest into the task's result, in the same task."""
        if job.shares == 1:
            return tasks.call(_harvest, then, harvest_batch, job.batch, self._views)
        (work,) = job.batch
        if job.share is not None:
            if self._indexed is None or self._indexed[0] != work.source:
                self._indexed = work.source, tasks.kept(tasks.call(index_or_cause, work.source))
            share = (job.share, job.shares)
            return tasks.call(_harvest, then, _harvest_share, work, self._views, share, self._indexed[1])
        index, sent = tasks.call(index_or_cause, work.source), tasks.call(Work, *work)
        tallies = [tasks.call(self._tally, sent, self._views, (n, job.shares), index) for n in range(job.shares)]
        return tasks.call(_harvest, then, finish, self._views, tasks.tree(merge_tallies, tallies, self._views))


def _harvest(then: Callable[[Harvest], Any] | None, gather: Callable[..., Harvest], *arguments: Any) -> Any:
    return then(gather(*arguments)) if then else gather(*arguments)


def _harvest_share(work: Work, views: Sequence[View], share: tuple[int, int], index: Any) -> Harvest:
    return finish(views, tally_share(work, views, share, index))
