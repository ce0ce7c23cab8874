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
from dtdask.corpus.archive import Archive, Clocks
from dtdask.corpus.own_tables import parts_beside
from dtdask.engine.estimates import Estimate, estimate
from dtdask.engine.failures import Errors
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.resuming import fill, note_kept, start
from dtdask.engine.runner import Run
from dtdask.kernels.pixels import STILL
from dtdask.labelling.rules import Judge
from dtdask.labelling.sightings import Sightings
from dtdask.methods.dated_predictions import check_by_day, write_by_day
from dtdask.methods.detection import is_background
from dtdask.methods.inputs import StoreInput, open_dated_footage
from dtdask.methods.model import Model, load_model
from dtdask.methods.predictions import Totals, predictions
from dtdask.storage.results import replaceable_table, write_whole_table
from dtdask.storage.scores import ScoreFolder, reading_scores, writing_scores
from dtdask.storage.spans import Span
from dtdask.storage.store import Store, is_store


def predict(
    model: urls.Location | Model,
    corpus: Any,
    *,
    out: urls.Location | None = None,
    prune: bool = False,
    dry_run: bool = False,
    names: str | None = None,
    timezone: str | None = None,
    since: Any = None,
    until: Any = None,
    window: int | None = None,
    step: int | None = None,
    frames: Any = None,
    resize: Any = None,
    side: int | None = None,
    fps: float | None = None,
    gray: bool = False,
    levels: Any = None,
    network: str | None = None,
    errors: Errors = "raise",
    storage_options: files.Options = None,
) -> pd.DataFrame | Estimate:
    """A row for each clip of a corpus or store or, with `window`, for every `step` frames of each.

    Clips are sampled as in training, unless an option says otherwise. A model of blocks or windows gives the
    mean of their probabilities, over the moving ones if there are any. If it has a background class, it gives
    instead the class of which it would raise an event, if there is one. Footage unlike all that trained is `unknown`.

    `out` is a CSV or Parquet file to write. The scores are then kept beside it, in NAME.parts, so that another run
    reads only what is missing; `prune` deletes those that this run did not use. `names`, `timezone`, `since` and
    `until` are as for `label`, and make a Parquet output a folder, by camera and day. `attrs` holds `described`,
    `reused`, `skipped` and `notes`. With `dry_run` nothing is written, and the result is an estimate of the work.
    """
    if prune and out is None:
        raise InputError("prune deletes the scores that are kept beside an output, so it needs --out")
    model, clocks = load_model(model, storage_options), Clocks(names, timezone, since, until)
    given = {"window": window, "step": step, "frames": frames, "resize": resize, "side": side, "fps": fps, "gray": gray}
    pipeline = model.pipeline(network, levels=levels, **given)
    totals = _adder(model, pipeline, by_window=bool(window))
    if is_store(corpus, storage_options):
        if network is not None or dry_run or clocks != Clocks():
            raise InputError(
                f"{urls.redact(corpus)}: a store holds features already, so options for video do not apply"
            )
        url = None if out is None else replaceable_table(out, "predict", corpus, storage_options)
        source = StoreInput(Store(urls.absolute(corpus), storage_options))
        sums = _from_store(model, source, pipeline, [name for name in given if given[name]], totals, errors)
        table = predictions(model, totals, source.clips, sums, notes := Notes())
        _write(table, url, storage_options)
        attrs = {"described": 0, "reused": len(source.clips), "skipped": source.commit.skipped(), "notes": list(notes)}
    else:
        pipeline = dataclasses.replace(model.for_video(pipeline), still=STILL if totals.ignores_still else 0)
        archive = open_dated_footage(corpus, clocks, pipeline, storage_options)
        run, url = Run(archive.without_context, [pipeline], errors), _target(out, corpus, archive, storage_options)
        if dry_run:
            return _estimate(run, url, storage_options)
        table, attrs = _from_video(model, run, totals, url, prune)
        attrs["skipped"] = archive.unnamed + run.skipped
    settings = {"model": model.name, "method": model.method, "sampling": pipeline.sampling.to_dict()}
    table.attrs = attrs | {"settings": settings | {"seed": model.training["seed"], "versions": versions()}}
    return table


def _target(out: urls.Location | None, corpus: Any, archive: Archive, options: files.Options) -> str | None:
    if out is not None and archive.corpus.is_dated and urls.suffix(url := urls.absolute(out)) == ".parquet":
        check_by_day(url, options)
        return url
    return None if out is None else replaceable_table(out, "predict", corpus, options)


def _write(table: pd.DataFrame, url: str | None, options: files.Options) -> None:
    if url is not None and "camera" in table and urls.suffix(url) == ".parquet":
        write_by_day(url, table, options)
    elif url is not None:
        write_whole_table(url, [table], options)


def _estimate(run: Run, url: str | None, options: files.Options) -> Estimate:
    if url is None:
        return estimate(run.corpus, run.pipelines[0], None, lambda key: False)
    state = reading_scores(parts_beside(url), options, run.corpus.days)
    return estimate(run.corpus, run.pipelines[0], state.root, state.catalogue(run.pipelines[0].digest).cover)


def _from_video(
    model: Model, run: Run, totals: Totals, url: str | None, prune: bool
) -> tuple[pd.DataFrame, dict[str, Any]]:
    corpus, options = run.corpus, run.corpus.storage_options
    if not len(corpus):
        return pd.DataFrame(columns=["path", "label", "confidence"]), {"described": 0, "reused": 0, "notes": run.notes}
    with ExitStack() as stack:
        if url is None:
            sums = list(run.receipts(totals))
            described = len(corpus) - len(run.failures)
        else:
            folder = stack.enter_context(writing_scores(parts_beside(url), options, corpus.days))
            sums, described = _from_parts(run, folder, totals, prune)
        run.require_results(any(map(len, sums)))
        table = predictions(model, totals, corpus.clips, sums, run.notes)
        _write(table, url, options)
    reused = len(corpus) - len(run.failures) - described
    return table, {"described": described, "reused": reused, "notes": list(run.notes)}


def _adder(model: Model, pipeline: Pipeline, by_window: bool) -> Totals:
    settings = by_window, model.training, model.classes, model.novelty is not None
    if model.detection.thresholds and any(map(is_background, model.classes)):
        return Sightings(*settings, Judge(model.classes, pipeline.sampling.smoothing_step, detection=model.detection))
    return Totals(*settings)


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
    batches, sent, samples = source.batches_of_windows(), tasks.shared(model), source.samples

    def task(batch: slice) -> Any:
        return tasks.call(totals.of_features, sent, samples[batch], source.reader(batch))

    return [sums for _, sums in progress.counted("Classifying", tasks.run_in_order(batches, task), len(batches))]
