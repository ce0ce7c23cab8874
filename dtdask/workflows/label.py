"""`label`: where and when each class appears."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from dtdask.core import files, urls
from dtdask.core.errors import InputError
from dtdask.core.provenance import Notes, count, listed, versions
from dtdask.corpus.archive import Archive, Clocks
from dtdask.corpus.own_tables import LABEL_STATE
from dtdask.corpus.wall_clock import parse_seconds
from dtdask.engine.estimates import Estimate, estimate
from dtdask.engine.failures import Errors
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.runner import Run
from dtdask.kernels.pixels import STILL
from dtdask.labelling.dated_folder import DatedFolder
from dtdask.labelling.deriving import Labeller
from dtdask.labelling.folder import LabelFolder
from dtdask.labelling.masks import Masks
from dtdask.labelling.outbox import Outbox, check_address
from dtdask.labelling.result import Labelling
from dtdask.labelling.rules import Judge, Rules, chosen_classes
from dtdask.labelling.updating import LabelUpdate
from dtdask.methods.frame_rates import note_odd_rates
from dtdask.methods.inputs import open_dated_footage
from dtdask.methods.model import Model, load_model
from dtdask.report.label_page import write_summaries
from dtdask.report.overlay import write_overlays
from dtdask.storage.results import check_folder, claim
from dtdask.storage.scores import reading_scores, writing_scores


def label(
    model: urls.Location | Model,
    corpus: Any,
    out: urls.Location,
    *,
    classes: str | Sequence[str] | None = None,
    every: float | str | None = None,
    names: str | None = None,
    timezone: str | None = None,
    since: Any = None,
    until: Any = None,
    notify: str | None = None,
    overlay: bool | None = None,
    maps: bool | None = None,
    prune: bool = False,
    dry_run: bool = False,
    smooth: bool = True,
    still: float = STILL,
    mask: Any = None,
    min_area: int = 4,
    min_duration: float = 2.0,
    min_confidence: float | None = None,
    block: int | None = None,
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
) -> Labelling | Estimate:
    """Label each block of each time window, find the events, and add the results to the folder `out`.

    `model` is a model, its file, or "builtin". Run again, it reads only what is missing, and clips that are no longer
    listed stay unless `prune` is given. With `dry_run` it writes nothing, and gives an estimate of the work.

    An event is of one of `classes`, by default any but `other`, `background` and `none`. It needs `min_area` touching
    blocks for `min_duration` seconds, each with `min_confidence` or else the model's threshold for its class. Blocks
    whose motion is under `still` gray levels are `static`. `mask` leaves out rectangles, (top, left, height, width),
    or the black parts of an image; a dictionary gives each camera its own.

    `names`, such as "{camera}/%Y-%m-%d_%H-%M-%S", gives each file a camera and a time in the `timezone`. Events then
    cross the ends of files, and `since` and `until` choose the files. With `every`, it glances at the video once in so
    many seconds, and looks closely only around what it finds. Each new event is posted to the URL `notify`.

    Each clip gets a label map, unless it has a time, and an overlay video, unless it has a time or is only glanced
    at. `maps` and `overlay` say otherwise.
    """
    model, clocks = load_model(model, storage_options), Clocks(names, timezone, since, until)
    rules = Rules(smooth, still, min_area, min_duration, min_confidence, chosen_classes(classes, model.classes))
    rules.check()
    interval = None if every is None else parse_seconds(every, "every")
    if notify is not None:
        check_address(notify)
    if prune and (since is not None or until is not None):
        raise InputError("prune deletes all that is not listed, so it cannot go with since or until")
    sampling = {
        "step": step,
        "frames": frames,
        "resize": resize,
        "side": side,
        "fps": fps,
        "gray": gray,
        "levels": levels,
    }
    pipeline = _pipeline(model, network, still, block, window, sampling)
    archive, url = open_dated_footage(corpus, clocks, pipeline, storage_options), urls.absolute(out)
    if dry_run:
        return _estimate(archive, pipeline, interval, url, storage_options)

    is_dated = archive.corpus.is_dated
    overlay = not (is_dated or interval) if overlay is None else overlay
    if overlay and maps is False:
        raise InputError(
            "an overlay is drawn from its label map, so it cannot go with --no-maps; give --no-overlay too"
        )
    judge = Judge(model.classes, pipeline.sampling.smoothing_step, rules, model.detection)
    settings = {"model": model.name, "method": model.method, "sampling": pipeline.sampling.to_dict(), **rules._asdict()}
    settings |= {
        "thresholds": judge.thresholds,
        "every": interval,
        "maps": overlay or (not is_dated if maps is None else maps),
    }
    settings |= {"seed": model.training["seed"], "versions": versions()}
    masks, rates = Masks(mask, storage_options), model.training["frame_rates"]
    labeller = Labeller(url, judge, masks, bool(settings["maps"]), rates, settings, storage_options)
    run = Run(archive.corpus if interval else archive.without_context, [pipeline], errors)
    if is_dated:
        newest, context = (run.corpus.clips[name] for name in ("is_newest", "is_context"))
        run.may_be_unfinished = set(np.flatnonzero(newest | context).tolist())
    model.note_calibration(run.notes)
    return _update_folder(run, archive, labeller, overlay, prune, notify)


def _pipeline(
    model: Model, network: str | None, still: float, block: int | None, window: int | None, sampling: dict[str, Any]
) -> Pipeline:
    # A model of whole clips labels blocks and windows of the size of its usual clip.
    block = block or model.sampling.block or model.training["usual_side"]
    if not window and (sampling["step"] or not model.sampling.window):
        window = model.usual_window
    pipeline = model.for_video(model.pipeline(network, block=block, window=window, **sampling))
    # Every block that moves by the default rule is scored, so that a stricter rule needs no video.
    return dataclasses.replace(pipeline, still=min(still, STILL), dtype="float16")


def _estimate(archive: Archive, pipeline: Pipeline, every: float | None, url: str, options: files.Options) -> Estimate:
    corpus, first = archive.without_context, pipeline.glancing(every) if every else pipeline
    state = reading_scores(urls.join(url, LABEL_STATE), options, corpus.days)
    catalogues = [state.catalogue(name) for name in {first.digest, pipeline.digest}]
    found = estimate(corpus, first, state.root, lambda key: any(each.cover(key) for each in catalogues))
    return dataclasses.replace(found, skipped=archive.unnamed + found.skipped)


def _update_folder(
    run: Run, archive: Archive, labeller: Labeller, overlay: bool, prune: bool, notify: str | None
) -> Labelling:
    url, options, settings, notes = labeller.folder, labeller.options, labeller.settings, run.notes
    kind = DatedFolder if run.corpus.is_dated else LabelFolder
    check_folder(url, kind.summaries, "label", options)
    with writing_scores(urls.join(url, LABEL_STATE), options, run.corpus.days, every_day=prune) as state:
        folder, outbox = kind(url, state, may_lose=prune), Outbox(state)
        labeller.masks.check_cameras(folder.cameras.union(run.corpus.clips["group"]))
        update = LabelUpdate(run, folder, labeller, settings["every"])
        update.apply(overlay)
        pruned = folder.prune({clip.name for clip in update.clips.values()}) if prune else 0
        claim(url, kind.summaries, "label", options)
        folder.commit(update.sources, outbox.add if notify else lambda events: None)
        notified, clips = outbox.deliver(notify) if notify else 0, update.clips
        if overlay:
            write_overlays(run.corpus, update.lacking_overlays(), folder)
        unfinished = _note_unfinished(run, archive, notes)
        note_odd_rates(
            ((c.path, c.odd_rate) for c in clips.values() if c.odd_rate is not None), labeller.trained_rates, notes
        )
        if settings["maps"] and (renamed := [clip.label_map for clip in update.with_unusual_names()]):
            notes.add(f"Other sources have the usual names of some clips, which are filed as {listed(renamed)}.")
        if outbox.failure:
            notes.add(
                f"{count(len(outbox), 'event')} could not be posted, and wait for the next run: {outbox.failure}."
            )
        skipped = archive.unnamed + run.skipped
        write_summaries(folder, run.corpus, skipped, notes, settings)
    return Labelling(
        labeller.judge.names, list(clips.values()), folder.events(clips.values()), described=len(update.described),
        reused=len(clips.keys() - update.described - run.failures.keys()), kept=folder.clip_count - len(clips),
        pruned=pruned, skipped=skipped, notes=notes, settings=settings, unfinished=unfinished, notified=notified,
        undelivered=len(outbox) if notify else 0,
    )  # fmt: skip


def _note_unfinished(run: Run, archive: Archive, notes: Notes) -> list[str]:
    clips = run.corpus.clips
    causes = dict.fromkeys(archive.unfinished, "it is growing")
    causes |= {clips["path"].iat[n]: run.failures[n] for n in sorted(run.unfinished) if not clips["is_context"].iat[n]}
    for path, cause in causes.items():
        notes.add(f"{path} is its camera's newest file, and is left for the next run as still being written ({cause}).")
    return list(causes)
