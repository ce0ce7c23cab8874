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
    """Give each clip, or each window of it, a label and a confidence.

    Clips are sampled as they were in training, unless an option says otherwise. A model of blocks or windows gives the
    mean of their probabilities, over the moving ones if there are any. If it has a background class, it gives instead
    the class of which it would raise an event, if there is one. Footage that is unlike all that trained the model is
    `unknown`.

    Parameters
    ----------
    model : Model, str or path
        A model, its file, or "builtin".
    corpus : str, path or Corpus
        Anything that `open_corpus` takes, or a feature store.
    out : str or path, optional
        A CSV or Parquet file to write. The scores are then kept beside it, in NAME.parts, so that another run reads
        only what is missing. With clock times, a Parquet output is a folder, by camera and day.
    prune : bool, default=False
        Whether to delete the kept scores that this run does not use. It needs `out`.
    dry_run : bool, default=False
        Whether to estimate the work, and do none of it.
    names : str, optional
        How the end of each path gives its camera and its start, such as "{camera}/%Y-%m-%d_%H-%M-%S".
    timezone : str, optional
        The time zone of the names, such as "Europe/Paris". By default it is UTC.
    since, until : str or datetime, optional
        Only the files that begin at `since` or later, and before `until`, are used. Each is a date, a time, "today" or
        "yesterday".
    window : int, optional
        Each run of so many frames gets a row of its own.
    step : int, optional
        The number of frames from the start of one window to the next. By default, it is `window`.
    frames : str or tuple of (int, int), optional
        The frames of each clip to use, as "START:STOP" or (start, stop). They count from 0, and the stop is left out.
    resize : str, tuple of (int, int) or float, optional
        A new size in pixels, or a factor up to 4. A string is WIDTHxHEIGHT and a tuple is (height, width). For a model
        of blocks, a size is that of the whole frame, and a rectangle scales with it.
    side : int, optional
        Each frame is scaled to so many pixels along its longer side. It cannot go with `resize`.
    fps : float, optional
        Frames are dropped, by their timestamps, down to this many a second. They are never repeated.
    gray : bool, default=False
        Whether to leave colour out.
    levels : str or tuple of (float, float), optional
        The values that are black and white in arrays and images of more than 8 bits, as "LOW:HIGH" or (low, high).
    network : str, optional
        For a model that runs a network, a local folder that holds it, to work offline.
    errors : {"raise", "record"}, default="raise"
        With "record", a clip that cannot be read is listed in `attrs["skipped"]`, and the others finish.
    storage_options : dict, optional
        Settings for fsspec, such as {"anon": True} for a public bucket.

    Returns
    -------
    pandas.DataFrame
        The columns are `path`, `label`, `confidence`, `calibrated`, the frames, seconds and pixels of the row, and
        `true_label` if the corpus has labels. `attrs` holds `described` and `reused`, which count the clips that were
        and were not read, and `skipped`, `notes` and `settings`. With `dry_run`, an estimate is returned instead.

    Examples
    --------
    >>> model = dt.train("clips/[fs]*/*", "lbp-top")
    >>> dt.predict(model, "camera.mp4", window=24)[["start", "stop", "label"]]
       start  stop   label
    0      0    24  stream
    1     24    48  stream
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
