"""Taking over a label folder of the first release, which kept no scores and did not say which model it used."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dtdask.core import faults, files, tasks, urls
from dtdask.core.digests import digest
from dtdask.core.errors import InputError
from dtdask.core.spreadsheets import GUARD
from dtdask.corpus.own_tables import LABEL_STATE
from dtdask.engine.jobs import Sink
from dtdask.engine.runner import Run
from dtdask.labelling import tables
from dtdask.labelling.clip_labels import (
    WHEN,
    Window,
    block_areas,
    block_ends,
    label_windows,
    timeline_row,
)
from dtdask.labelling.deriving import Labeller, with_span
from dtdask.labelling.folder import LabelFolder
from dtdask.labelling.records import EventRow, LabelledClip, read_timelines, with_ids, write_record
from dtdask.labelling.rules import OWN_ANSWERS
from dtdask.storage.label_map import LabelMap
from dtdask.storage.parts import Parts
from dtdask.storage.results import read_ledger, read_summary
from dtdask.storage.samples import BLOCK, Grid
from dtdask.video.framing import Clip
from dtdask.video.reader import Source

_MAP = ".labels.zarr"
_THUMBNAIL = re.compile(r"events/([\w.-]+)-\d+\.event\.jpg")
_INCOMPLETE = "incomplete"  # a recipe that no run has: the clip was damaged, or a later run dropped its events


def import_records(folder: LabelFolder) -> None:
    """Record the maps and events that the folder has, so that they stay."""
    present = set(files.names_in(folder.url, folder.options)).intersection(read_ledger(folder.url, folder.options))
    stems = [name.removesuffix(_MAP) for name in folder.ours(sorted(name for name in present if name.endswith(_MAP)))]
    events: dict[str, list[EventRow]] = {stem: [] for stem in stems}
    try:
        for row in _rows(folder, tables.EVENTS):
            numbers: list[Any] = [float(row["start_time"]), float(row["stop_time"])]
            numbers += [*(int(row[name]) for name in ("top", "left", "height", "width")), float(row["confidence"])]
            stem = _THUMBNAIL.sub(r"\1", row["thumbnail"])
            events[stem].append(EventRow(row["label"], *numbers)._replace(thumbnail=row["thumbnail"]))
    except (KeyError, ValueError):
        raise InputError(
            f"{urls.redact(folder.url)}: its {tables.EVENTS} cannot be added to, since it was edited, or "
            f"{LABEL_STATE} or a label map is gone; move it away, or choose another folder"
        ) from None
    if stems:
        skipped = {clip["path"] for clip in read_summary(folder.url, folder.options).get("skipped", ())}
        whole = tasks.shared({row.get("path") for row in _rows(folder, tables.TIMELINE)} - skipped)
        clips = [LabelledClip(stem, "", events=with_ids(stem, events[stem])) for stem in stems]
        folder.record("Reading earlier labels", clips, partial(tasks.call, _import, folder.url, folder.records, whole))


def _rows(folder: LabelFolder, name: str) -> list[dict[str, str]]:
    url = urls.join(folder.url, name)
    text = files.read_text(url, folder.options) if files.exists(url, folder.options) else ""
    return [
        {key: re.sub(GUARD, "", cell or "") for key, cell in row.items() if key}
        for row in csv.DictReader(io.StringIO(text))
    ]


def _import(url: str, records: Parts, whole: set[str], turn: int, clips: Sequence[LabelledClip]) -> list[LabelledClip]:
    done = []
    for clip in clips:
        label_map = LabelMap(urls.join(url, clip.label_map), records.options)
        path, settings = (label_map.attributes[key] for key in ("path", "settings"))
        names, (top, height, left, width) = label_map.read("name").tolist(), _block_coordinates(label_map)
        ends = block_ends(top, height), block_ends(left, width)
        areas, windows = block_areas(*ends), map(Window._make, label_map.windows(*Window._fields))
        timeline = np.array([timeline_row(window, areas, len(names)) for window in windows])
        recipe = _recipe(settings, names) if path in whole else _INCOMPLETE
        clip = clip._replace(
            path=path, recipe=recipe, model=settings["method"], names=names, shape=[int(e[-1]) for e in ends]
        )
        done.append((with_span(clip, timeline), timeline))
    return write_record(records, turn, done)


def _block_coordinates(label_map: LabelMap) -> list[np.ndarray]:
    return [label_map.read(name) for name in ("top", "height", "left", "width")]


def _recipe(settings: Mapping[str, Any], names: Sequence[str]) -> str:
    numbers = {key: float(settings[key]) for key in ("smooth", "still", "min_area", "min_duration", "min_confidence")}
    sampling = {**settings["sampling"], "fps": float(settings["sampling"]["fps"] or 0)}
    return digest([settings["method"], settings["seed"], sampling, numbers, list(names)])


def unchanged_clips(
    run: Run, folder: LabelFolder, labeller: Labeller, recorded: Mapping[int, LabelledClip]
) -> set[int]:
    """The clips whose labels from the first release are those that this run would give them.

    Their settings and mask must be the same, and their sources no newer than their maps. The model must give the
    same labels again on the first windows of one clip.
    """
    judge = labeller.judge
    if len(judge.thresholds) < len(judge.classes) or len(thresholds := set(judge.thresholds.values())) != 1:
        return set()  # the first release had one threshold, for every class
    recipe = _recipe(labeller.settings | {"min_confidence": thresholds.pop()}, judge.names)
    known = {number: clip for number, clip in recorded.items() if clip.recipe == recipe}
    listed = zip(known.values(), run.corpus.sources(list(known)), run.corpus.records(list(known)), strict=True)
    fits = tasks.map_in_batches(partial(_is_still_true, labeller), list(listed))
    known = {number: clip for (number, clip), fit in zip(known.items(), fits, strict=True) if fit}
    # A window in which nothing has a class would be the same under any model.
    classes, trials = slice(len(WHEN), -len(OWN_ANSWERS)), []
    for number, timeline in zip(known, read_timelines(folder.records, known.values()), strict=True):
        trials += [(window, number, timeline) for window in np.flatnonzero(timeline[:, classes].any(axis=1))[:1]]
    if trials:
        window, number, timeline = min(trials, key=lambda trial: trial[:2])
        if not _labels_agree(run, labeller, number, known[number], timeline, window):
            return set()
    return set(known)


def _masked(labeller: Labeller, label_map: LabelMap, path: str, region: Clip) -> np.ndarray:
    top, height, left, width = _block_coordinates(label_map)
    blocks = np.zeros((len(top), len(left)), BLOCK)
    blocks["top"], blocks["height"], blocks["left"], blocks["width"] = top[:, None], height[:, None], left, width
    return labeller.masks.of("").covers(blocks, path, region.is_whole_frame)


def _is_still_true(labeller: Labeller, listed: tuple[LabelledClip, Source, Clip]) -> bool:
    clip, source, region = listed
    url = urls.join(labeller.folder, clip.label_map)
    if not files.exists(url, labeller.options) or _modified(source.url, labeller.options) > _modified(
        urls.join(url, "zarr.json"), labeller.options
    ):
        return False
    label_map = LabelMap(url, labeller.options)
    was_masked = label_map.read("label", slice(1))[0] == len(clip.names) - 1
    return bool((was_masked == _masked(labeller, label_map, clip.path, region)).all())


def _modified(url: str, options: files.Options) -> float:
    """Seconds since 1970; 0 where the storage does not say."""
    with faults.storage_errors(url):
        fs, path = files.locate(url, options)
        try:
            return fs.modified(path).timestamp()
        except (NotImplementedError, FileNotFoundError, IsADirectoryError):
            return 0


def _labels_agree(
    run: Run, labeller: Labeller, number: int, clip: LabelledClip, timeline: np.ndarray, window: int
) -> bool:
    corpus = run.corpus[[number]]
    if window + 2 < len(timeline):  # the next window sways this one, and no later one does
        corpus = replace(corpus, clips=corpus.clips.assign(stop=int(timeline[window + 1, 1]), stop_time=np.nan))
    scored = [table for (table,) in Run(corpus, run.pipelines, "record").receipts(Sink()) if len(table.samples)]
    label_map = LabelMap(urls.join(labeller.folder, clip.label_map), labeller.options)
    masked = _masked(labeller, label_map, clip.path, corpus.records([0])[0])
    if any(len(table.samples) % masked.size for table in scored):
        return False
    again = list(label_windows((Grid.of_rows(*table) for table in scored), masked, labeller.judge))
    before = label_map.read("confidence", slice(window, window + 1))[0]
    if len(again) <= window:
        return False
    # Where a model is sure, only the logarithm of its doubt tells it from another.
    doubts = [np.log(np.maximum(1 - confidence, 1e-5)) for confidence in (again[window].confidence, before)]
    is_close = np.allclose(doubts[0], doubts[1], atol=0.1, equal_nan=True)
    return is_close and (again[window].label == label_map.read("label", slice(window, window + 1))[0]).mean() > 0.98
