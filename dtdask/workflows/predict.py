"""`predict`: a label and a confidence for each clip, or for each window of a long one."""

import dataclasses
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from typing import Any

import pandas as pd

from dtdask.core import files, progress, tasks, urls
from dtdask.core.errors import InputError
from dtdask.core.provenance import Notes, versions
from dtdask.core.spreadsheets import write_table
from dtdask.corpus.own_tables import parts_beside
from dtdask.engine.failures import Errors
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.resuming import fill, note_kept, start
from dtdask.engine.runner import Run
from dtdask.methods.inputs import StoreInput, open_input
from dtdask.methods.model import Model, load_model
from dtdask.methods.predictions import Totals, predictions
from dtdask.storage.results import replaceable_file
from dtdask.storage.scores import ScoreFolder, writing_scores
from dtdask.storage.spans import Span


def predict(
    model: urls.Location | Model,
    corpus: Any,
    *,
    out: urls.Location | None = None,
    prune: bool = False,
    window: int | None = None,
    step: int | None = None,
    frames: Any = None,
    resize: Any = None,
    fps: float | None = None,
    gray: bool = False,
    levels: Any = None,
    network: str | None = None,
    errors: Errors = "raise",
    storage_options: files.Options = None,
) -> pd.DataFrame:
    """A row for each clip of a corpus or store or, with `window`, for every `step` frames of each.

    Clips are sampled as in training, unless an option says otherwise. A model of blocks or windows gives the
    mean of their probabilities, over the moving ones if there are any.

    `out` is a CSV file to write. The scores are then kept beside it, in NAME.parts, so that another run reads only
    what is missing; `prune` deletes those that this run did not use. `attrs` holds `described`, `reused`, `skipped`
    and `notes`.
    """
    if prune and out is None:
        raise InputError("prune deletes the scores that are kept beside an output, so it needs --out")
    url = None if out is None else replaceable_file(out, ".csv", corpus, storage_options)
    model, source = load_model(model, storage_options), open_input(corpus, storage_options)
    given = {"window": window, "step": step, "frames": frames, "resize": resize, "fps": fps, "gray": gray}
    pipeline, totals = (
        model.pipeline(network, levels=levels, **given),
        Totals(bool(window), model.training["frame_rates"]),
    )
    with ExitStack() as stack:
        if isinstance(source, StoreInput):
            if network is not None:
                raise InputError(f"{source.name}: a store holds features already, so no network is run on it")
            sums = _from_store(model, source, pipeline, [name for name in given if given[name]], totals, errors)
            described, skipped, failed, notes = 0, source.commit.skipped(), set(), Notes()
        else:
            run = Run(source.corpus, [pipeline], errors)
            if url is None:
                sums = list(run.receipts(totals))
                described = len(source.corpus) - len(run.failures)
            else:
                folder = stack.enter_context(writing_scores(parts_beside(url), storage_options))
                sums, described = _from_parts(run, folder, totals, prune)
            run.require_results(any(map(len, sums)))
            skipped, failed, notes = run.skipped, set(run.failures), run.notes
        table = predictions(model, source.clips, sums, notes)
        if url is not None:
            with files.writing(url, storage_options) as file:
                write_table(table, file)
    settings = {"model": model.name, "method": model.method, "sampling": pipeline.sampling.to_dict()}
    settings |= {"seed": model.training["seed"], "versions": versions()}
    counts = {"described": described, "reused": len(source.clips) - len(failed) - described}
    table.attrs = counts | {"skipped": skipped, "notes": list(notes), "settings": settings}
    return table


def _from_parts(run: Run, folder: ScoreFolder, totals: Totals, prune: bool) -> tuple[list[pd.DataFrame], int]:
    keys, _, _, unreachable = start(run, folder)
    catalogue = folder.catalogue(run.pipelines[0].digest)
    described = fill(run, catalogue, keys, range(len(keys)))
    note_kept(run, [number for number in unreachable if catalogue.cover(keys[number])])
    by_part: dict[str, dict[Span, int]] = defaultdict(dict)
    for number, key in enumerate(keys):
        for span in catalogue.with_samples(key):
            by_part[span.part][span] = number
    sums = tasks.map_in_batches(partial(totals.of_parts, catalogue.parts), list(by_part.values()), 16)
    if prune and sums:
        folder.prune({run.pipelines[0].digest: keys})
    return sums, len(described)


def _from_store(
    model: Model, source: StoreInput, pipeline: Pipeline, given: list[str], totals: Totals, errors: Errors
) -> list[pd.DataFrame]:
    # Which frames were described is the store's choice, unless the caller names some.
    free = {name: getattr(source.stored.sampling, name) for name in ("frames", "window", "step") if name not in given}
    source.check(dataclasses.replace(pipeline, sampling=dataclasses.replace(pipeline.sampling, **free)))
    source.raise_if_asked(errors)
    batches, sent, samples = source.batches(), tasks.shared(model), source.samples

    def task(batch: slice) -> Any:
        return tasks.call(totals.of_features, sent, samples[batch], source.reader(batch))

    return [sums for _, sums in progress.counted("Classifying", tasks.run_in_order(batches, task), len(batches))]
