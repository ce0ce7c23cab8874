"""Making a descriptor ready: fitting one that learns, and finding how many features a user's own gives."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dtdask.corpus.corpus import Corpus
from dtdask.descriptors.stand_ins import Excerpts, StandIn, Widths
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.runner import Run
from dtdask.engine.table import FeatureTable, describe, gather
from dtdask.learning.rows import places_within

_EXCERPTS, _EXCERPTS_OF_BLOCKS, _EXCERPT_FRAMES = 64, 512, 50
_PROBED_SAMPLES = 4


def standing_in(pipeline: Pipeline) -> Pipeline:
    """The pipeline if it can run; otherwise one that finds its samples."""
    return pipeline if pipeline.descriptor.is_ready else replace(pipeline, descriptor=StandIn(pipeline.descriptor))


def made_ready(corpus: Corpus, pipeline: Pipeline, seed: int = 0) -> Pipeline:
    """For work with no trials. A descriptor that learns does so from any clips but those whose split is `test`."""
    if pipeline.descriptor.is_ready:
        return with_width(corpus, pipeline)
    is_test = (corpus.clips["split"] == "test").to_numpy()
    corpus = corpus if is_test.all() else corpus[~is_test]
    some = corpus[np.sort(_shuffled_by_turns(corpus.labels, seed)[:_EXCERPTS])]
    (table,) = describe(some, [replace(standing_in(pipeline), budget=_EXCERPTS_OF_BLOCKS)], "record")
    return fitted_to_each(some, pipeline, table, [np.arange(len(table.samples))], seed)[0]


def fitted_to_each(
    corpus: Corpus, pipeline: Pipeline, table: FeatureTable, trains: Sequence[np.ndarray], seed: int
) -> list[Pipeline]:
    """The pipeline as it is when it has learnt from each of these sets of the table's rows, and from no other row."""
    labels = table.column("label").astype(str)
    # All sets take their rows in one order, so they share most of their excerpts.
    order, most = _shuffled_by_turns(labels, seed), _EXCERPTS_OF_BLOCKS if pipeline.sampling.block else _EXCERPTS
    chosen = [order[np.isin(order, rows)][:most] for rows in trains]
    wanted = np.unique(np.concatenate(chosen))
    excerpts = dict(zip(wanted.tolist(), _excerpts(corpus, pipeline, table.samples[wanted]), strict=True))
    pipelines = []
    for rows in chosen:
        descriptor = pipeline.descriptor.fitted([excerpts[row] for row in rows.tolist()], labels[rows], seed)
        pipelines.append(with_width(corpus[table.samples["clip"][rows]], replace(pipeline, descriptor=descriptor)))
    return pipelines


def with_width(corpus: Corpus, pipeline: Pipeline) -> Pipeline:
    """A user's function is tried on the first clip that it can describe, which shows its number of features."""
    if pipeline.descriptor.width or not pipeline.descriptor.is_ready:
        return pipeline
    budget = _PROBED_SAMPLES if pipeline.sampling.cuts else None
    probe = Pipeline(Widths(pipeline.descriptor), pipeline.sampling, budget=budget)
    for count in (1, 8, 64):
        run = Run(corpus[:count], [probe], "record")
        if len(widths := gather(run)[0].features):
            break
    if not len(widths):
        run.failures.raise_first(run.corpus.clips)
    run.require_results(bool(len(widths)))
    size: dict[str, Any] = {"size": int(widths[0, 0])}
    return replace(pipeline, descriptor=replace(pipeline.descriptor, **size))


def _shuffled_by_turns(labels: np.ndarray, seed: int) -> np.ndarray:
    """The rows in a seeded shuffle in which the classes take turns."""
    return np.argsort(places_within(pd.factorize(labels)[0], seed), kind="stable")


def _excerpts(corpus: Corpus, pipeline: Pipeline, samples: np.ndarray) -> list[np.ndarray]:
    """Each sample becomes a clip of its own, so that no pixel outside it is read into its excerpt."""
    part, block = corpus[samples["clip"]], pipeline.sampling.block
    bounds = ("start", "stop", *(("top", "left", "height", "width") if block else ()))
    clips = part.clips.assign(start_time=np.nan, stop_time=np.nan, **{name: samples[name] for name in bounds})
    sampling = replace(pipeline.sampling, frames=None, window=None, step=None, block=None)
    if block:
        sampling = replace(sampling, resize=(block, block), side=None)
    frames = max(_EXCERPT_FRAMES, pipeline.descriptor.smallest[0])
    reading = Pipeline(Excerpts(pipeline.descriptor), sampling, first_frames=frames, dtype="object")
    (table,) = describe(replace(part, clips=clips), [reading])
    return list(table.features[np.argsort(table.samples["clip"]), 0])
