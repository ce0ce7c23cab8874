"""Where and when: a label for each block of each time window, written as it is found."""

import dataclasses
import re
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dtdask.errors import InputError
from dtdask.features.sampling import View, stop_times
from dtdask.features.table import Errors, harvests, raise_first, skipped
from dtdask.learning.classifier import own_answer
from dtdask.spreadsheets import Rows, write_table
from dtdask.storage.label_map import LabelMapWriter
from dtdask.video.corpus import Corpus
from dtdask.video.pictures import Glimpse
from dtdask.workflows.events import Event, EventFinder, Window
from dtdask.workflows.masks import Mask
from dtdask.workflows.model import Model, RateCheck
from dtdask.workflows.predict import sampling_for
from dtdask.workflows.provenance import Notes, versions
from dtdask.workflows.smoothing import smooth

OWN_ANSWERS = ("unknown", "static", "masked")
"""The labels that follow the classes, in this order."""

_TIMELINE_COLUMNS = ("path", "start", "stop", "start_time", "stop_time")
_EVENT_COLUMNS = [
    "path",
    "label",
    "start_time",
    "stop_time",
    "top",
    "left",
    "height",
    "width",
    "confidence",
    "thumbnail",
]
_OUTLINE_POINTS = 256


class Rules(NamedTuple):
    """How probabilities become labels and events."""

    smooth: bool
    still: float
    min_area: int
    min_duration: float
    min_confidence: float

    def check(self) -> None:
        if not (self.still >= 0 and self.min_area >= 1 and self.min_duration >= 0 and 0 <= self.min_confidence <= 1):
            raise InputError("still and min-duration must be from 0, min-area from 1, and min-confidence from 0 to 1")


@dataclass
class LabelledClip:
    number: int
    path: str
    stem: str  # starts the names of its files
    stop_time: float = 0
    outline: list[tuple[float, np.ndarray]] = field(default_factory=list)  # a bounded sample of its timeline

    @property
    def label_map(self) -> str:
        return f"{self.stem}.labels.zarr"


@dataclass(eq=False, repr=False)
class Labelling:
    """What `label` wrote. `names` are the classes and then dtdask's own answers; a label map holds their numbers."""

    names: list[str]
    clips: list[LabelledClip]
    events: pd.DataFrame
    skipped: list[dict[str, str]]
    notes: list[str]
    settings: dict[str, Any]

    def to_pandas(self) -> pd.DataFrame:
        return self.events

    def to_dict(self) -> dict[str, Any]:
        clips = [{"path": clip.path, "label_map": clip.label_map} for clip in self.clips]
        counts = self.events["label"].value_counts().to_dict()
        return {
            "clips": clips,
            "events": counts,
            "skipped": self.skipped,
            "notes": self.notes,
            "settings": self.settings,
        }

    def __repr__(self) -> str:
        return f"<Labelling: {len(self.clips):,} clips, {len(self.events):,} events>"

    def _repr_html_(self) -> str:
        return self.events.to_html(index=False, max_rows=20)


def labelling_view(model: Model, still: float, network: str | None, **given: Any) -> View:
    """Blocks and windows as in training; for a model of whole clips, the size of its usual clip."""
    block = given.pop("block") or model.sampling.block or model.training["usual_side"]
    window = given.pop("window") or model.sampling.window or min(model.training["usual_frames"], 100)
    sampling = sampling_for(model, block=block, window=window, **given)
    return View(model.scorer(network), sampling, still=still, glimpses=True)


def label_into(
    folder: Path, model: Model, corpus: Corpus, view: View, rules: Rules, mask: Mask, errors: Errors, draw: Any
) -> Labelling:
    """Write label maps, `timeline.csv` and `events.csv`. `draw(event, path)` writes an event's thumbnail."""
    names = [*model.classes, *(own_answer(word, model.classes) for word in OWN_ANSWERS)]
    settings = {"method": model.method, "sampling": dataclasses.asdict(view.sampling), **rules._asdict()}
    settings |= {"seed": model.training["seed"], "versions": versions()}
    failures: dict[int, str] = {}
    rates, stems = RateCheck(model), _stems(corpus)
    events: list[tuple[Any, ...]] = []
    active: dict[int, _ClipLabeller] = {}
    done: list[LabelledClip] = []
    (folder / "events").mkdir()

    def report(clip: LabelledClip, found: list[Event]) -> None:
        for event in found:
            thumbnail = f"events/{clip.stem}-{len(events) + 1}.event.jpg"
            draw(event, folder / thumbnail)
            box = (*event.box[:2], *(event.box[2:] - event.box[:2]))
            events.append(
                (
                    clip.path,
                    names[event.code],
                    event.start_time,
                    event.stop_time,
                    *box,
                    event.peak_confidence,
                    thumbnail,
                )
            )

    with (folder / "timeline.csv").open("wb") as file:
        shares = [f"share of {name}" if name in _TIMELINE_COLUMNS else name for name in names]
        timeline = Rows(file, [*_TIMELINE_COLUMNS, *shares])
        for job, harvest in harvests(corpus, [view], errors, ahead=3):
            failures |= harvest.failures | failures
            (samples,), (chances,) = harvest.samples, harvest.features
            starts = np.flatnonzero((samples["block_row"] == 0) & (samples["block_column"] == 0))
            rates.add(samples[starts])
            for rows in map(slice, starts, [*starts[1:], len(samples)]):
                number, offset = samples[rows.start][["clip", "offset"]].tolist()
                shape = (samples[rows]["block_row"][-1] + 1, samples[rows]["block_column"][-1] + 1)
                blocks = samples[rows].reshape(shape)
                if number not in active:
                    clip = LabelledClip(number, corpus.clips["path"].iat[number], stems[number])
                    is_whole = not corpus.clips[["top", "left", "height", "width"]].iloc[number].any()
                    masked = mask.covers(blocks, clip.path, is_whole)
                    active[number] = _ClipLabeller(clip, blocks, masked, folder, names, rules, timeline, settings)
                found = active[number].add(blocks, chances[rows].reshape(*shape, -1), harvest.glimpses[number, offset])
                report(active[number].clip, found)
            is_last = job.share in (None, job.shares - 1)
            for labeller in [active.pop(number) for number in job.clips if is_last and number in active]:
                report(labeller.clip, labeller.finish())
                done.append(labeller.clip)
    if not done:
        raise_first(corpus.clips, failures, f"{corpus.name}: no clip could be read. " * (len(corpus) > 1))

    table = pd.DataFrame(events, columns=_EVENT_COLUMNS).sort_values(
        ["path", "start_time", "top", "left"], ignore_index=True
    )
    with (folder / "events.csv").open("wb") as file:
        write_table(table, file)
    notes = Notes()
    rates.report(corpus.clips["path"], notes)
    model.note_calibration(notes)
    return Labelling(names, done, table, skipped(corpus.clips, failures), notes, settings)


def _stems(corpus: Corpus) -> list[str]:
    """A safe, distinct start for the names of each clip's files."""
    stems = [
        re.sub(r"[^\w-]+", "_", Path(path.partition("::")[0]).stem)[-80:].lstrip("-") or "clip"
        for path in corpus.clips["path"]
    ]
    is_shared = pd.Series(stems).str.lower().duplicated(keep=False)
    return [
        f"{stem}.{number + 1}" if shared else stem
        for number, (stem, shared) in enumerate(zip(stems, is_shared, strict=True))
    ]


class _ClipLabeller:
    """Takes a clip's windows in order. Each is written once the next has come, since that one sways it."""

    def __init__(
        self,
        clip: LabelledClip,
        blocks: np.ndarray,
        masked: np.ndarray,
        folder: Path,
        names: list[str],
        rules: Rules,
        timeline: Rows,
        settings: dict[str, Any],
    ) -> None:
        self.clip, self._masked, self._rules, self._timeline = clip, masked, rules, timeline
        self._classes = len(names) - len(OWN_ANSWERS)
        self._finder = EventFinder(self._classes, rules.min_area, rules.min_duration, rules.min_confidence)
        self._recent: deque[tuple[np.ndarray, np.ndarray, Glimpse]] = deque(maxlen=3)
        self._written, self._outline_step = 0, 1
        rows, columns = blocks[:, 0], blocks[0]
        fixed = {name: ("block_y", rows[name]) for name in ("top", "height")}
        fixed |= {name: ("block_x", columns[name]) for name in ("left", "width")} | {"name": ("name", np.array(names))}
        self._map = LabelMapWriter(folder / clip.label_map, fixed, {"path": clip.path, "settings": settings})
        # An edge block overlaps its neighbour, and counts only for the pixels that it adds.
        heights = np.diff(rows["top"] + rows["height"], prepend=rows["top"][0])
        widths = np.diff(columns["left"] + columns["width"], prepend=columns["left"][0])
        self._areas = np.outer(heights, widths).ravel() / (heights.sum() * widths.sum())

    def add(self, blocks: np.ndarray, chances: np.ndarray, glimpse: Glimpse) -> list[Event]:
        self._recent.append((blocks, np.where(self._masked[..., None], np.nan, chances), glimpse))
        return self._write(-2) if len(self._recent) > 1 else []

    def finish(self) -> list[Event]:
        events = self._write(-1) + self._finder.finish()
        self._map.close()
        return events

    def _write(self, place: int) -> list[Event]:
        blocks, chances, glimpse = self._recent[place]
        if self._rules.smooth:
            chances = smooth(np.stack([recent[1] for recent in self._recent]))[place]
        reasons = [self._masked, blocks["motion"] < self._rules.still, np.isnan(chances[..., 0])]
        labels = np.select(reasons, self._classes + np.array([2, 1, 0]), chances.argmax(axis=-1)).astype(np.int16)
        first, confidence = blocks[0, 0], chances.max(axis=-1).astype(np.float32)
        when = {
            "start": first["start"],
            "stop": first["stop"],
            "start_time": first["start_time"],
            "stop_time": stop_times(first),
        }
        self._map.add({"label": labels, "confidence": confidence} | when)
        shares = np.bincount(labels.ravel(), self._areas, self._classes + len(OWN_ANSWERS))
        self._timeline.add([[self.clip.path, *(round(value.item(), 6) for value in (*when.values(), *shares))]])
        if self._written % self._outline_step == 0:
            self.clip.outline.append((float(when["start_time"]), shares))
            if len(self.clip.outline) == _OUTLINE_POINTS:
                self.clip.outline, self._outline_step = self.clip.outline[::2], 2 * self._outline_step
        self._written, self.clip.stop_time = self._written + 1, float(when["stop_time"])
        return self._finder.add(
            Window(blocks, labels, confidence, float(when["start_time"]), float(when["stop_time"]), glimpse)
        )
