"""Runs whose results are parts, and which read only the frames that no part has."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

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
from dtdask.storage.spans import Catalogue, Span, chain, read_spans, write_spans
from dtdask.video.levels import parse_levels

_KEPT = "; its earlier results were kept"


def fill(run: Run, catalogue: Catalogue, keys: Sequence[str], numbers: Iterable[int]) -> set[int]:
    """Add to the catalogue whatever these clips lack. Gives those that were read, and read whole."""
    missing = [n for n in numbers if n not in run.failures and not catalogue.cover(keys[n])]
    if missing:
        stored = {number: spans for number in missing if (spans := catalogue.spans(keys[number]))}
        sink = PartSink(catalogue.parts, {number: keys[number] for number in missing}, stored)
        for spans in run.receipts(sink, missing):
            catalogue.add(spans)
    return set(missing).difference(run.failures)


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


@dataclass
class PartSink(Sink):
    """Writes results as parts, and tells the client only their spans. The run has one pipeline."""

    parts: Parts
    keys: Mapping[int, str]  # by clip
    stored: Mapping[int, list[Span]]  # what earlier runs left of these clips
    wants_summaries: bool = False
    found: dict[Span, int] = field(default_factory=dict)  # the summaries that `resume` met, with their clips

    def for_job(self, job: Job) -> "PartSink":
        stored = {clip: list(self.stored[clip]) for clip in job.clips if clip in self.stored}
        is_merged = job.shares > 1 and job.share is None
        return PartSink(self.parts, {clip: self.keys[clip] for clip in job.clips}, stored, is_merged)

    def resume(self, clip: int, first: int, until: int) -> int:
        spans = self.stored.get(clip, [])
        for span in spans if self.wants_summaries else ():
            if span.is_summary and (span.first, span.until) == (first, until):
                self.found[span] = clip
                return until
        return max([first, *(span.until for span in chain(spans, first))])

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
        by_clip: dict[int, list[Result]] = defaultdict(list)
        for result in results:
            by_clip[result.clip].append(result)
        joined = []
        for clip, own in by_clip.items():
            is_sound, grids = not any(result.failure for result in own), [result.grid for result in own if result.grid]
            span = Span(self.keys[clip], own[0].first, own[-1].until, is_sound, own[0].is_summary)
            joined.append((span, Grid.concatenated(grids) if grids else None))
        if not any(grid or span.is_sound for span, grid in joined):
            return [span for span, _ in joined]
        return write_spans(self.parts, joined, compress)
