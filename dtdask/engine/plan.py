"""Cuts a corpus into jobs of about equal cost. The plan depends on the data alone, never on the cluster."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dtdask.core import urls
from dtdask.corpus.corpus import Corpus, source_numbers
from dtdask.descriptors.descriptor import WHOLE
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.work import Work
from dtdask.video.reader import NOMINAL_RATE, Header
from dtdask.video.sources import header_or_none

# Estimated seconds of work.
_PER_BYTE, _PER_RAW_BYTE, _PER_PIXEL, _PER_CLIP = 100e-9, 3e-9, 1e-9, 1.5e-3
_SHORTEST, _LONGEST, _JOBS_WANTED = 0.15, 2.0, 64
_SHORTEST_SHARE, _SHARES_WANTED = 0.25, 16
_WORTH_PROBING = 0.5
_MOST_SHARES = 2048  # past this, each task would spend longer on opening the file than on its share
_FEWEST_FRAMES = 32  # in a share, beyond its pieces or windows
_FEWEST_PIECES = 5  # in a share, since the next share decodes part of the last one again
_FEWEST_GLANCES = 20  # in a share, since each opens the file, and shows the network its first
_KEYFRAME_COST = 8  # in other frames
_OUTPUT_BYTES = 64 << 20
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
    """With `probe`, headers are read where sizes in bytes would be a poor guide. Without it, nothing is read.

    Without `cut`, a long source stays in one task.
    """

    def __init__(
        self,
        corpus: Corpus,
        pipelines: Sequence[Pipeline],
        numbers: Any = None,
        probe: bool = True,
        cut: bool = True,
        probe_all: bool = False,
    ) -> None:
        self._corpus, self._pipelines = corpus, pipelines
        numbers = np.arange(len(corpus)) if numbers is None else np.asarray(numbers)
        clips = corpus.clips.iloc[numbers]
        sources = source_numbers(clips)
        order = np.argsort(sources, kind="stable")
        self._clips, self._counts = numbers[order], np.bincount(sources)
        self._edges = np.append(0, self._counts.cumsum())
        self._by_window = all(pipeline.sampling.window for pipeline in pipelines)
        self._estimate(clips.iloc[order], probe, probe_all)
        self._shares *= cut and all(pipeline.pieces(1) != WHOLE for pipeline in pipelines)

    def _estimate(self, clips: Any, probe: bool, probe_all: bool) -> None:
        starts = self._edges[:-1]
        is_raw = ~clips["kind"].isin(["video", "frames", "image", "snapshots"]).to_numpy()[starts]
        costs = clips["size"].to_numpy()[starts] * np.where(is_raw, _PER_RAW_BYTE, _PER_BYTE)
        lengths = np.where(clips["stop"] < 0, np.inf, clips["stop"] - clips["start"])
        lengths = np.minimum(lengths, max((v.sampling.frames or (0, None))[1] or np.inf for v in self._pipelines))
        wanted = np.add.reduceat(lengths, starts) if len(starts) else lengths
        output = self._counts * 4.0 * sum(pipeline.width for pipeline in self._pipelines)
        halos = np.zeros(len(starts))
        if probe:
            is_few_and_local = len(starts) <= _PROBED_ANYWAY and not any(map(urls.is_url, clips["url"].unique()))
            all_of_them = probe_all or is_few_and_local or any(pipeline.sampling.cuts for pipeline in self._pipelines)
            probed = np.flatnonzero(all_of_them | (costs > _WORTH_PROBING))
            frames, pixels, rates = _probe(self._corpus, self._clips[starts[probed]])
            used = np.minimum(frames, wanted[probed])
            distinct = {pipeline.descriptor.summariser: pipeline for pipeline in self._pipelines}
            per_pixel = _PER_PIXEL * (1 + sum(p.cost * _described(p, pixels, rates) for p in distinct.values()))
            costs[probed] = costs[probed] * used / np.maximum(frames, 1) / 2 + used * pixels * per_pixel
            slowest = min(pipeline.sampling.fps or np.inf for pipeline in self._pipelines)
            wanted[probed] = used
            halos[probed] = _longest_pieces(self._pipelines, pixels) * np.maximum(1, rates / slowest)
            output[probed] += sum(_window_bytes(pipeline, used, pixels) for pipeline in self._pipelines)
            if every := self._pipelines[0].every:
                costs[probed] *= np.minimum(1, (halos[probed] + _KEYFRAME_COST) / (every * rates))
                output[probed] /= every * rates
                halos[probed] = _FEWEST_GLANCES * every * rates
            else:
                halos[probed] *= _FEWEST_PIECES
        costs += self._counts * _PER_CLIP
        self.total = float(costs.sum())
        # A job waits a round trip for its first remote file, so remote jobs are longer.
        is_remote = len(clips) > 0 and urls.is_url(clips["url"].iat[0])
        target = np.clip(self.total / _JOBS_WANTED, _SHORTEST * (3 if is_remote else 1), _LONGEST)
        self._costs, self._loads = costs, np.maximum(costs / target, output / _OUTPUT_BYTES)
        # Sharing a source costs an index, so it pays only for one that would hold up the rest. The number of
        # shares depends on that source alone, so that a resumed run finds the same ones.
        shares = costs / np.clip(costs / _SHARES_WANTED, _SHORTEST_SHARE, _LONGEST) * (costs > 2 * target)
        shares = np.maximum(shares, output / _OUTPUT_BYTES * self._by_window)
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


def _described(pipeline: Pipeline, pixels: np.ndarray, rates: np.ndarray) -> Any:
    """The pixels that the descriptor sees, for each that is decoded."""
    side, fps = pipeline.sampling.side, pipeline.sampling.fps
    return (side**2 / np.maximum(pixels, 1) if side else 1) * (np.minimum(1, fps / rates) if fps else 1)


def _longest_pieces(pipelines: Sequence[Pipeline], pixels: np.ndarray) -> np.ndarray:
    areas, places = np.unique(pixels, return_inverse=True)
    return np.array([max(pipeline.pieces(max(1, int(area))).length for pipeline in pipelines) for area in areas])[
        places
    ]


def _window_bytes(pipeline: Pipeline, frames: np.ndarray, pixels: np.ndarray) -> Any:
    sampling = pipeline.sampling
    if not sampling.cuts or pipeline.budget:
        return 0
    windows = frames / (sampling.step or sampling.window) if sampling.window else 1
    return (
        windows
        * ((sampling.side**2 if sampling.side else pixels) / sampling.block**2 if sampling.block else 1)
        * (4 * pipeline.width + 80)
    )


def _probe(corpus: Corpus, numbers: np.ndarray) -> np.ndarray:
    """The frames, pixels and rate of each of these clips' sources, from its header."""
    found = [header_or_none(corpus.sources(numbers)[0])] if len(numbers) == 1 else corpus.headers(numbers)
    headers = (Header(0, (0, 0), None) if header is None else header for header in found)
    return np.array([(h.frames, h.pixels, h.rate or NOMINAL_RATE) for h in headers], float).reshape(-1, 3).T
