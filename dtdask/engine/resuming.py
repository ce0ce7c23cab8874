"""Runs whose results are parts, and which read only the frames that no part has."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dtdask.corpus.own_tables import BASES, path_bases
from dtdask.engine.jobs import Sink
from dtdask.engine.keys import Keys, clip_keys
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.plan import Job
from dtdask.engine.runner import Run
from dtdask.engine.work import Result
from dtdask.storage.parts import Parts
from dtdask.storage.samples import Grid
from dtdask.storage.scores import ScoreFolder
from dtdask.storage.spans import END, Catalogue, Span, chain, gaps, read_spans, write_spans
from dtdask.video.levels import parse_levels

_KEPT = "; its earlier results were kept"


def fill(run: Run, catalogue: Catalogue, keys: Sequence[str], numbers: Iterable[int]) -> set[int]:
    """Add to the catalogue whatever these clips lack. Gives those that were read, and read whole."""
    missing = [n for n in numbers if n not in run.failures and not catalogue.cover(keys[n])]
    fill_spans(run, catalogue, keys, {number: [(0, END)] for number in missing})
    return set(missing).difference(run.failures)


def fill_spans(
    run: Run, catalogue: Catalogue, keys: Sequence[str], wanted: Mapping[int, list[tuple[int, int]]]
) -> None:
    """The same for only these spans of frames of each clip."""
    if wanted:
        days = run.corpus.days
        orders = {n: _Order(keys[n], days[n], spans, list(catalogue.spans(keys[n]))) for n, spans in wanted.items()}
        for spans in run.receipts(PartSink(catalogue.parts, orders), list(wanted)):
            catalogue.add(spans)


def start(run: Run, folder: ScoreFolder) -> Keys:
    """The keys of a run whose scores are kept. The folder remembers its scale, and where its paths start from."""
    run.earlier_levels = parse_levels(folder.recall("levels.json")) or ()
    own = run.pipelines[0].sampling.levels or ()
    folder.remember("levels.json", (row for row in run.corpus.levels or () if row not in own))
    folder.remember(BASES, path_bases(run.corpus.clips))
    keys = clip_keys(run.corpus, folder.signatures)
    run.add_failures(keys.unreachable)
    return keys


def note_kept(run: Run, numbers: Iterable[int]) -> None:
    """Say of unreachable clips that nothing of theirs was lost."""
    for number in numbers:
        run.failures[number] += _KEPT


class _Order(NamedTuple):
    """What is wanted of one clip."""

    key: str
    day: str
    wanted: list[tuple[int, int]]
    stored: list[Span]  # what earlier runs left


@dataclass
class PartSink(Sink):
    """Writes results as parts, and tells the client only their spans. The run has one pipeline."""

    parts: Parts
    orders: Mapping[int, _Order]  # by clip
    wants_summaries: bool = False
    found: dict[Span, int] = field(default_factory=dict)  # the summaries that `missing` met, with their clips

    def for_job(self, job: Job) -> "PartSink":
        is_merged = job.shares > 1 and job.share is None
        return PartSink(self.parts, {clip: self.orders[clip] for clip in job.clips}, is_merged)

    def missing(self, clip: int, first: int, until: int) -> list[tuple[int, int]]:
        order = self.orders[clip]
        for span in order.stored if self.wants_summaries else ():
            if span.is_summary and (span.first, span.until) == (first, until):
                self.found[span] = clip
                return []
        stored = chain(order.stored)
        return [gap for start, stop in order.wanted for gap in gaps(stored, max(first, start), min(until, stop))]

    def checkpoint(self, summaries: list[Result]) -> list[Result]:
        if sound := [result for result in summaries if not result.failure]:
            self._write(sound, compress=False)
        grids = dict(read_spans(self.parts, self.found))
        found = (Result(0, clip, s.first, s.until, grids.get(s), is_summary=True) for s, clip in self.found.items())
        return [*summaries, *found]

    def take(self, results: list[Result], pipelines: Sequence[Pipeline]) -> list[Span]:
        # Features barely shrink, and are soon moved to the table of a store.
        return self._write(results, compress=bool(pipelines[0].model))

    def _write(self, results: list[Result], compress: bool) -> list[Span]:
        by_day: dict[str, list[tuple[Span, Grid | None]]] = defaultdict(list)
        for own in _consecutive(results):
            is_sound, grids = not any(result.failure for result in own), [result.grid for result in own if result.grid]
            order, last = self.orders[own[0].clip], own[-1]
            until = max(result.until for result in own)
            span = Span(order.key, own[0].first, until, is_sound, last.is_summary, -1, *last.ending)
            by_day[order.day].append((span, Grid.concatenated(grids) if grids else None))
        written = []
        for day, joined in by_day.items():
            is_worth_keeping = any(grid or span.is_sound for span, grid in joined)
            written += write_spans(self.parts, joined, compress, day) if is_worth_keeping else [s for s, _ in joined]
        return written


def _consecutive(results: list[Result]) -> list[list[Result]]:
    """The results in runs, each of one clip and with no frames missing."""
    runs: list[list[Result]] = []
    for result in sorted(results, key=lambda result: (result.clip, result.first, result.until)):
        if runs and runs[-1][-1].clip == result.clip and result.first <= runs[-1][-1].until:
            runs[-1].append(result)
        else:
            runs.append([result])
    return runs
