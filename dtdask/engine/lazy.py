"""A run as dask arrays. Its jobs are the runner's own, and none starts until the arrays are computed."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.recfunctions import require_fields

from dtdask.core import files, tasks
from dtdask.core.errors import ClipError
from dtdask.corpus.corpus import Corpus
from dtdask.engine.collector import check_size
from dtdask.engine.failures import Errors, Failures
from dtdask.engine.jobs import JobTasks, Outcome, Sink
from dtdask.engine.layout import blocks_of, crop_of, windows_of
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.plan import Job, Plan
from dtdask.engine.runner import Run
from dtdask.engine.work import Share, checked_clip
from dtdask.kernels.grid import window_keys
from dtdask.storage.samples import SAMPLE, WINDOW, Grid
from dtdask.video.framing import Clip
from dtdask.video.reader import FrameIndex, Source
from dtdask.video.sources import index_or_cause


class LazyTable(NamedTuple):
    """A row for each sample that a clip should have. One that cannot be described is NaN, and has an error."""

    expected: np.ndarray  # what is known beforehand: each sample's clip and, if clips are cut, its window and block
    samples: Any
    values: Any
    errors: Any
    skipped: list[dict[str, str]]  # clips that have no rows, as not even their index could be read


def lazy_table(corpus: Corpus, pipeline: Pipeline, errors: Errors) -> LazyTable:
    """Whole clips have one row each, so nothing is read. To count windows and blocks, each source is indexed."""
    run, build = Run(corpus, [pipeline], errors), JobTasks([pipeline], Sink(), lazy=True)
    plan, expected, placed = Plan(run.corpus, [pipeline], probe=False), [], []
    names = corpus.clips[["path", "row"]]
    for job in _indexed(plan) if pipeline.sampling.cuts else plan:
        rows = _cut_clips(job, run) if pipeline.sampling.cuts else _whole_clips(job)
        if len(rows):
            to_blame = names.take(job.clips) if errors == "raise" else None
            placed.append(tasks.call(_placed, build(job), rows, pipeline.width, to_blame))
            expected.append(rows)
    run.require_results(bool(expected))
    known = np.concatenate(expected, dtype=SAMPLE)
    order: Any = np.argsort(known["clip"], kind="stable")
    order = slice(None) if (np.diff(order) == 1).all() else order

    def column(item: int, dtype: Any, *width: int) -> Any:
        shapes = ((len(rows), *width) for rows in expected)
        return tasks.stacked_rows(zip(placed, shapes, strict=True), dtype, item)[order]

    samples, values, causes = column(0, SAMPLE), column(1, np.float32, pipeline.width), column(2, object)
    return LazyTable(known[order], samples, values, causes, run.skipped)


def _whole_clips(job: Job) -> np.ndarray:
    rows = np.zeros(len(job.clips), SAMPLE)
    rows["clip"], rows["motion"] = sorted(job.clips), np.nan
    return rows


def _indexed(plan: Plan) -> Iterator[Job]:
    """The jobs, with the index of each source. The shares of one source come together, and use the same."""
    indexes: dict[Source, FrameIndex | str] = {}
    for job in plan:
        sources = [work.source for work in job.batch]
        if sources != list(indexes):
            indexes = dict(zip(sources, files.concurrently(index_or_cause, sources, sources[0].url), strict=True))
        yield job._replace(batch=[work._replace(known_index=indexes[work.source]) for work in job.batch])


def _cut_clips(job: Job, run: Run) -> np.ndarray:
    pipeline, rows = run.pipelines[0], [np.empty(0, SAMPLE)]
    share = Share() if job.share is None else Share(job.share, job.shares)
    for _, clips, index in job.batch:
        if not isinstance(index, FrameIndex):
            run.add_failures({clip.number: str(index) for clip in clips})
            continue
        sound, found = [], []
        for clip in clips:
            try:
                sound.append(checked_clip(clip, index))
                found.append(_samples_of(sound[-1], pipeline, index))
            except ClipError as error:
                run.add_failures({clip.number: str(error)})
        first, until = share.span(sound, pipeline.sampling, index) if sound else (0, 0)
        rows += [samples[(first <= samples["start"]) & (samples["start"] < until)] for samples in found]
    samples = np.concatenate(rows, dtype=SAMPLE)
    return samples[np.argsort(samples["clip"], kind="stable")]


def _samples_of(clip: Clip, pipeline: Pipeline, index: FrameIndex) -> np.ndarray:
    crop = crop_of(clip, pipeline.sampling, index.shape)
    check_size(crop, pipeline)
    windows, (_, blocks) = windows_of(clip, pipeline, index), blocks_of(crop, pipeline.sampling)
    if not len(windows):
        raise ClipError(f"none of its {len(index)} frames is selected")
    unknown = np.zeros((len(windows), len(blocks)))
    return Grid(require_fields(windows, WINDOW), blocks, unknown + np.nan, unknown, unknown).samples(clip.number)


def _placed(outcome: Outcome, expected: np.ndarray, width: int, names: pd.DataFrame | None) -> tuple[Any, ...]:
    """The job's samples, values and errors, in the rows that were set aside for them."""
    if names is not None:
        Failures({names.index.get_loc(clip): cause for clip, cause in outcome.failures.items()}).raise_first(names)
    samples, values = expected.copy(), np.full((len(expected), width), np.nan, np.float32)
    is_missing, windows = np.ones(len(expected), bool), window_keys(expected)
    for (table,) in outcome.receipts:
        found = window_keys(table.samples)
        rows = windows.searchsorted(found) + np.arange(len(found)) - found.searchsorted(found)
        samples[rows], values[rows], is_missing[rows] = table.samples, table.values, False
    causes = np.full(len(expected), "", object)
    causes[is_missing] = [outcome.failures.get(clip, "") for clip in expected["clip"][is_missing].tolist()]
    return samples, values, causes
