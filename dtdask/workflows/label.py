"""`label`: where and when each class appears."""

import dataclasses
from typing import Any

from dtdask.core import files, urls
from dtdask.core.provenance import listed, versions
from dtdask.corpus.own_tables import LABEL_STATE
from dtdask.engine.failures import Errors
from dtdask.engine.runner import Run
from dtdask.kernels.pixels import STILL
from dtdask.labelling.clip_labels import OWN_ANSWERS, Rules
from dtdask.labelling.deriving import Labeller
from dtdask.labelling.folder import SUMMARIES, LabelFolder
from dtdask.labelling.masks import Mask
from dtdask.labelling.result import Labelling
from dtdask.labelling.tables import event_table
from dtdask.labelling.updating import LabelUpdate
from dtdask.learning.classifier import own_answer
from dtdask.methods.frame_rates import note_odd_rates
from dtdask.methods.inputs import open_footage
from dtdask.methods.model import Model, load_model
from dtdask.report.label_page import write_summaries
from dtdask.report.overlay import write_overlays
from dtdask.storage.results import check_folder, claim
from dtdask.storage.scores import writing_scores


def label(
    model: urls.Location | Model,
    corpus: Any,
    out: urls.Location,
    *,
    overlay: bool = True,
    prune: bool = False,
    smooth: bool = True,
    still: float = STILL,
    mask: Any = None,
    min_area: int = 4,
    min_duration: float = 2.0,
    min_confidence: float = 0.6,
    block: int | None = None,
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
) -> Labelling:
    """Label each block of each time window, and add the results to the folder `out`.

    Each clip gets NAME.labels.zarr and NAME.overlay.mp4, where NAME is its path below the corpus. All share
    timeline.csv, events.csv, results.json and report.html. Run again, it reads only what is missing, and clips
    that are no longer listed stay unless `prune` is given.

    Blocks whose motion is under `still` gray levels are `static`. `mask` leaves out rectangles,
    (top, left, height, width), or the black parts of an image. An event needs `min_area` touching blocks, each
    with `min_confidence`, for `min_duration` seconds.
    """
    rules = Rules(smooth, still, min_area, min_duration, min_confidence)
    rules.check()
    model, corpus = load_model(model, storage_options), open_footage(corpus, storage_options)
    # A model of whole clips labels blocks and windows of the size of its usual clip.
    block = block or model.sampling.block or model.training["usual_side"]
    window = window or model.sampling.window or min(model.training["usual_frames"], 100)
    given = {"block": block, "window": window, "step": step, "frames": frames, "resize": resize, "fps": fps}
    # Every block that moves by the default rule is scored, so that a stricter rule needs no video.
    pipeline = dataclasses.replace(
        model.pipeline(network, gray=gray, levels=levels, **given), still=min(still, STILL), dtype="float16"
    )
    run, url = Run(corpus, [pipeline], errors), urls.absolute(out)

    names = [*model.classes, *(own_answer(word, model.classes) for word in OWN_ANSWERS)]
    settings = {"model": model.name, "method": model.method, "sampling": pipeline.sampling.to_dict()}
    settings |= {**rules._asdict(), "seed": model.training["seed"], "versions": versions()}
    excluded, rates = Mask(mask, storage_options), model.training["frame_rates"]
    labeller = Labeller(url, names, rules, excluded, step or window, rates, settings, storage_options)

    check_folder(url, SUMMARIES, "label", storage_options)
    with writing_scores(urls.join(url, LABEL_STATE), storage_options) as state:
        folder = LabelFolder(url, state, may_lose=prune)
        update = LabelUpdate(run, folder, labeller)
        update.apply(overlay)
        pruned = folder.prune({clip.name for clip in update.clips.values()}) if prune else 0
        claim(url, SUMMARIES, "label", storage_options)
        folder.commit()
        clips = update.clips
        if overlay:
            write_overlays(run.corpus, update.lacking_overlays(), folder)

        notes = run.notes
        note_odd_rates(((c.path, c.odd_rate) for c in clips.values() if c.odd_rate is not None), rates, notes)
        model.note_calibration(notes)
        if renamed := [clip.label_map for clip in update.with_unusual_names()]:
            notes.add(f"Other sources have the usual names of some clips, which are filed as {listed(renamed)}.")
        write_summaries(folder, run.skipped, notes, settings)
    reused = len(clips.keys() - update.described - run.failures.keys())
    counts = len(update.described), reused, len(folder.clips) - len(clips), pruned
    return Labelling(names, list(clips.values()), event_table(clips.values()), *counts, run.skipped, notes, settings)
