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
    pixels: bool = False,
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

    Run again, it reads only what is missing.

    Parameters
    ----------
    model
        A model, its file, or "builtin".
    corpus
        Anything that `open_corpus` takes.
    out
        A folder, on disk or in a bucket. It keeps the results of earlier runs.
    classes
        The classes that raise events. By default, all but `other`, `background` and `none`.
    every
        Glance at the video once in so many seconds, and look closely only around what is found.
    names, timezone
        How the end of a path gives its camera and time, such as "{camera}/%Y-%m-%d_%H-%M-%S", and the zone of those
        times. Events then cross the ends of files.
    since, until
        Take only the files that begin from one time, and before another.
    notify
        A URL to which each new event is posted.
    overlay
        Write a tinted video of each clip. That is the default, unless clips have times or are only glanced at.
    maps
        Write a label map of each clip. That is the default, unless clips have times.
    pixels
        Refine the blocks of each window to a mask of pixels. It is `pixel_label` in the label map, and the overlay
        shows it. Events still come from the blocks.
    prune
        Delete the results of clips that are no longer listed.
    dry_run
        Write nothing, and give an estimate of the work.
    smooth
        Let neighbouring blocks and windows sway each other.
    still
        Blocks that move by fewer gray levels than this are `static`.
    mask
        Rectangles to leave out, as (top, left, height, width), or an image whose black parts are left out. A
        dictionary gives each camera its own.
    min_area, min_duration, min_confidence
        The touching blocks that an event needs, the seconds that it must last, and the confidence that each of its
        blocks needs. The last is by default the model's threshold for the class.
    block, window, step
        The side of a block in pixels, the frames in a window, and the frames from one window to the next. By default
        they are the model's.
    frames, resize, fps
        As for `open_video`.
    side
        Scale each frame to so many pixels along its longer side.
    gray
        Leave colour out.
    levels
        (low, high), the values that are black and white in arrays and images of more than 8 bits.
    network
        A local folder that holds the model's network, to work offline.
    errors
        "raise" stops at a clip that cannot be read, and "record" lists it in `skipped`.
    storage_options
        For fsspec.

    Returns
    -------
    Labelling or Estimate
        The clips that were given, their `events` as a DataFrame, and the `names` that the numbers in a label map
        stand for. With `dry_run`, an estimate.

    Examples
    --------
    >>> model = dt.train("clips", block=16, window=12)
    >>> result = dt.label(model, "camera.mp4", "labels", pixels=True, overlay=False)
    >>> result.clips[0].label_map
    'camera.labels.zarr'
    >>> import xarray as xr
    >>> labels = xr.open_zarr("labels/camera.labels.zarr")
    >>> labels["label"].shape, labels["pixel_label"].shape
    ((4, 4, 6), (4, 64, 96))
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
    if pixels and maps is False:
        raise InputError("pixel masks are kept in the label maps, so --pixels cannot go with --no-maps")
    judge = Judge(model.classes, pipeline.sampling.smoothing_step, rules, model.detection)
    settings = {"model": model.name, "method": model.method, "sampling": pipeline.sampling.to_dict(), **rules._asdict()}
    settings |= {
        "thresholds": judge.thresholds,
        "every": interval,
        "maps": overlay or pixels or (not is_dated if maps is None else maps),
    }
    settings |= {"seed": model.training["seed"], "versions": versions()}
    masks, rates = Masks(mask, storage_options), model.training["frame_rates"]
    labeller = Labeller(url, judge, masks, bool(settings["maps"]), rates, settings, storage_options)
    run = Run(archive.corpus if interval else archive.without_context, [pipeline], errors)
    if is_dated:
        newest, context = (run.corpus.clips[name] for name in ("is_newest", "is_context"))
        run.may_be_unfinished = set(np.flatnonzero(newest | context).tolist())
    model.note_calibration(run.notes)
    return _update_folder(run, archive, labeller, overlay, pixels, prune, notify)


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
    run: Run, archive: Archive, labeller: Labeller, overlay: bool, pixels: bool, prune: bool, notify: str | None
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
        if pixels:
            update.add_pixels()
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
