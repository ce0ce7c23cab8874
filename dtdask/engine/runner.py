"""The one runner. Every command that reads video is a run of some pipelines over a corpus, into a sink."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from dtdask.core import progress, tasks
from dtdask.core.caching import cached
from dtdask.core.errors import ClipError
from dtdask.core.provenance import Notes
from dtdask.corpus.corpus import Corpus
from dtdask.engine.failures import CRASH, Errors, Failures, check_errors
from dtdask.engine.jobs import JobTasks, Outcome, Sink
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.plan import Job, Plan
from dtdask.video.levels import Levels, levels_for


class Run:
    """`failures` gathers the clips that could not be read. With `errors="raise"`, the first of them ends the run."""

    def __init__(self, corpus: Corpus, pipelines: Sequence[Pipeline], errors: Errors) -> None:
        check_errors(errors)
        for pipeline in pipelines:
            pipeline.check()
        self.pipelines, self._errors, self._listed = pipelines, errors, corpus
        self.failures, self.notes = Failures(), Notes(corpus.notes)
        self.earlier_levels: Levels = ()  # those that earlier runs chose for the same output
        self.may_be_unfinished: set[int] = set()  # clips whose failure is no error, since they may still be growing

    def with_pipeline(self, pipeline: Pipeline) -> Self:
        """The same run, which shares its corpus and its failures with this one."""
        other = copy.copy(self)
        other.pipelines, other.corpus = [pipeline], self.corpus
        return other

    @cached
    def corpus(self) -> Corpus:
        """The corpus, with its black and white fixed: the pipelines', or else earlier runs', or else its own."""
        levels = self.pipelines[0].sampling.levels or ()
        earlier = tuple(row for row in self.earlier_levels if not levels_for(row[0], levels))
        return self._listed.with_levels(levels + earlier, self.notes)

    def receipts(self, sink: Sink, numbers: Any = None, wrap: Callable[[Any], Any] | None = None) -> Iterator[Any]:
        """Read these clips, or all, and give what the sink says of their results, in the order of the plan.

        `wrap` may put another task in the place of each job's.
        """
        plan = Plan(self.corpus, self.pipelines, numbers, cut=sink.takes_shares)
        build = JobTasks(self.pipelines, sink)
        advance = progress.stage("Reading video", plan.total)
        for job, outcome in tasks.run_in_order(plan, lambda job: wrap(build(job)) if wrap else build(job), Job.split):
            if outcome is tasks.CRASHED:
                outcome = Outcome([], Failures.fromkeys(job.clips, CRASH))  # type: ignore[arg-type]
            self.add_failures(outcome.failures)
            advance(job.cost)
            yield from outcome.receipts

    def add_failures(self, failures: dict[int, str]) -> None:
        self.failures.add(failures)
        if self._errors == "raise" and failures:
            self._errors_among_failures.raise_first(self.corpus.clips)

    @property
    def unfinished(self) -> set[int]:
        return self.may_be_unfinished.intersection(self.failures)

    @property
    def _errors_among_failures(self) -> Failures:
        return Failures({clip: cause for clip, cause in self.failures.items() if clip not in self.may_be_unfinished})

    def require_results(self, has_results: bool) -> None:
        """Refuse a corpus that gave no samples at all."""
        if not has_results:
            opening = f"{self.corpus.name}: no clip could be read. " if len(self.corpus) > 1 else ""
            self.failures.raise_first(self.corpus.clips, opening)
            raise ClipError(f"{self.corpus.name}: it pauses too often for any window to have enough frames")

    @property
    def skipped(self) -> list[dict[str, str]]:
        return self._errors_among_failures.skipped(self.corpus.clips)
