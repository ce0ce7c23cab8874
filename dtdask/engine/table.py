"""The table of features, (sample, feature), and the engine that fills it from a corpus."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd

from dtdask.core import progress, tasks
from dtdask.corpus.corpus import Corpus, source_numbers
from dtdask.engine.failures import CRASH, Errors, Failures, check_errors
from dtdask.engine.harvest import Harvest, Tally, finish
from dtdask.engine.plan import Builder, Job, Plan
from dtdask.engine.sampling import SAMPLE, View

IN_MEMORY_BYTES = 256 << 20
"""A table up to this size is a NumPy array. A larger one is a dask array, and no process holds all of it."""


@dataclass
class FeatureTable:
    """`samples["clip"]` counts rows of `clips`. `failures` gives the cause for each clip that was not read whole."""

    view: View
    clips: pd.DataFrame
    samples: np.ndarray
    features: Any
    failures: Failures = field(default_factory=Failures)

    def where(self, chosen: np.ndarray) -> "FeatureTable":
        if chosen.all():
            return self
        return FeatureTable(self.view, self.clips, self.samples[chosen], self.features[chosen], self.failures)

    def column(self, name: str) -> np.ndarray:
        """For each sample, a column of its clip."""
        return self.clips[name].to_numpy(object)[self.samples["clip"]]


def crashed_harvest(job: Job, views: Sequence[View]) -> Harvest:
    return finish(views, Tally(failures=Failures(dict.fromkeys(job.clips, CRASH))))


def harvests(
    corpus: Corpus, views: Sequence[View], errors: Errors, ahead: int = 1000, hold: bool = False
) -> Iterator[tuple[Job, Harvest]]:
    """Each job with its harvest, in the order of the plan, which keeps the clips of one source together.

    With `hold`, features past `IN_MEMORY_BYTES` stay on the workers, and come as dask arrays.
    """
    check_errors(errors)
    for view in views:
        view.check()
    plan, build = Plan(corpus, views), Builder(views)
    advance = progress.stage("Reading video", plan.total)
    may_hold, gathered = hold and tasks.current_client() is not None, 0
    on_workers: dict[int, Any] = {}

    def task(job: Job) -> Any:
        if not may_hold or gathered < IN_MEMORY_BYTES:
            return build(job)
        on_workers[id(job)] = tasks.kept(build(job))
        return tasks.call(_without_features, on_workers[id(job)])

    for job, harvest in tasks.run_in_order(plan, task, Job.split, ahead):
        whole = on_workers.pop(id(job), None)
        if harvest is tasks.CRASHED:
            harvest = crashed_harvest(job, views)
        elif whole is not None:
            shapes = [(len(samples), v.descriptor.width) for samples, v in zip(harvest.samples, views, strict=True)]
            harvest = harvest._replace(features=[lazy_features(whole, n, shape) for n, shape in enumerate(shapes)])
        if errors == "raise":
            harvest.failures.raise_first(corpus.clips)
        gathered += sum(features.nbytes for features in harvest.features)
        advance(job.cost)
        yield job, harvest


def _without_features(harvest: Harvest) -> Harvest:
    return harvest._replace(features=[])


def _features_of(harvest: Harvest, view: int) -> np.ndarray:
    return harvest.features[view]


def lazy_features(harvest: Any, view: int, shape: tuple[int, int]) -> Any:
    return da.from_delayed(tasks.call(_features_of, harvest, view), shape, np.float32)


def describe(corpus: Corpus, views: Sequence[View], errors: Errors = "raise") -> list[FeatureTable]:
    """One table for each view, from one decode."""
    crop = [harvest for _, harvest in harvests(corpus, views, errors, hold=True)]
    failures = Failures.joined(harvest.failures for harvest in crop)
    tables = []
    for number, view in enumerate(views):
        parts = [harvest.features[number] for harvest in crop]
        is_lazy = any(isinstance(part, da.Array) for part in parts)
        features = da.concatenate([_on_cluster(part) for part in parts]) if is_lazy else np.concatenate(parts)
        samples = np.concatenate([harvest.samples[number] for harvest in crop], dtype=SAMPLE)
        order = table_order(corpus.clips, samples)
        if (np.diff(order) != 1).any():
            samples, features = samples[order], features[order]
        tables.append(FeatureTable(view, corpus.clips, samples, features, failures))
    if not len(tables[0].samples):
        failures.explain_empty(corpus.clips, corpus.name)
    return tables


def _on_cluster(part: Any) -> Any:
    """Rows that were gathered before the table grew large go back once, instead of with every graph."""
    return part if isinstance(part, da.Array) else da.from_delayed(tasks.shared(part), part.shape, part.dtype)


def table_order(clips: pd.DataFrame, samples: np.ndarray) -> np.ndarray:
    """Rows go by source, then clip, then time, whatever the plan was."""
    return np.lexsort((samples["offset"], samples["clip"], source_numbers(clips)[samples["clip"]]))
