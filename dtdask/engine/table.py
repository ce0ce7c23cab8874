"""Tables of features, (sample, feature), for work that keeps no results on storage."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import tasks
from dtdask.corpus.corpus import Corpus, source_numbers
from dtdask.engine.failures import Errors, Failures
from dtdask.engine.jobs import Outcome, Sink, Table
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.runner import Run
from dtdask.storage.samples import SAMPLE

IN_MEMORY_BYTES = 256 << 20
"""A table up to this size is a NumPy array. A larger one is a dask array, and no process holds all of it."""


@dataclass
class FeatureTable:
    """`samples["clip"]` counts rows of `clips`. `failures` gives the cause for each clip that was not read whole."""

    pipeline: Pipeline
    clips: pd.DataFrame
    samples: np.ndarray
    features: Any
    failures: Failures = field(default_factory=Failures)
    notes: Sequence[str] = ()
    rim: "FeatureTable | None" = None  # the blocks around the clips' rectangles, if they are known

    def where(self, chosen: np.ndarray) -> "FeatureTable":
        if chosen.all():
            return self
        return replace(self, samples=self.samples[chosen], features=self.features[chosen])

    def column(self, name: str) -> np.ndarray:
        """For each sample, a column of its clip."""
        return self.clips[name].to_numpy(object)[self.samples["clip"]]


def describe(corpus: Corpus, pipelines: Sequence[Pipeline], errors: Errors = "raise") -> list[FeatureTable]:
    """One table for each pipeline, from one decode."""
    run = Run(corpus, pipelines, errors)
    tables = gather(run)
    run.require_results(len(tables[0].samples) > 0)
    return tables


def gather(run: Run) -> list[FeatureTable]:
    """The run's tables, which may be empty. Features past `IN_MEMORY_BYTES` stay on the workers."""
    held: list[Any] = []
    batches: list[list[Table]] = []
    size, has_workers = 0, tasks.current_client() is not None

    def hold_if_large(task: Any) -> Any:
        if not has_workers or size < IN_MEMORY_BYTES:
            return task
        held.append(tasks.kept(task))
        return tasks.call(_without_values, held[-1], len(held) - 1)

    def lazily(table: Table, width: int) -> Table:
        job, *place = table.values
        values = tasks.call(_values_at, held[job], *place)
        return Table(table.samples, tasks.stacked_rows([(values, (len(table.samples), width))], np.float32))

    for batch in run.receipts(Sink(), wrap=hold_if_large):
        if isinstance(batch[0].values, tuple):
            batch = [lazily(table, pipeline.width) for table, pipeline in zip(batch, run.pipelines, strict=True)]
        batches.append(batch)
        size += sum(table.values.nbytes for table in batch)
    by_pipeline = zip(Sink().take([], run.pipelines), *batches, strict=True)
    return [_joined(run, pipeline, tables) for pipeline, tables in zip(run.pipelines, by_pipeline, strict=True)]


def _without_values(outcome: Outcome, job: int) -> Outcome:
    """Each table's values are replaced by where to find them."""
    receipts = [
        [Table(table.samples, (job, batch, pipeline)) for pipeline, table in enumerate(tables)]
        for batch, tables in enumerate(outcome.receipts)
    ]
    return outcome._replace(receipts=receipts)


def _values_at(outcome: Outcome, batch: int, pipeline: int) -> np.ndarray:
    return outcome.receipts[batch][pipeline].values


def _joined(run: Run, pipeline: Pipeline, tables: Sequence[Table]) -> FeatureTable:
    samples, parts = np.concatenate([table.samples for table in tables], dtype=SAMPLE), [t.values for t in tables]
    if not all(isinstance(part, np.ndarray) for part in parts):
        parts = [_on_cluster(part) for part in parts if len(part)]
    features = np.concatenate(parts)  # of dask arrays, it gives a dask array
    # Rows go by source, then clip, then time, whatever the plan was.
    order = np.lexsort((samples["offset"], samples["clip"], source_numbers(run.corpus.clips)[samples["clip"]]))
    if (np.diff(order) != 1).any():
        samples, features = samples[order], features[order]
    return FeatureTable(
        pipeline.with_levels(run.corpus.levels), run.corpus.clips, samples, features, run.failures, run.notes
    )


def _on_cluster(part: Any) -> Any:
    """Rows that were gathered before the table grew large go back once, instead of with every graph."""
    return tasks.stacked_rows([(tasks.shared(part), part.shape)], part.dtype) if isinstance(part, np.ndarray) else part
