"""Where and when: a label for each block of each time window, written as it is found."""

import dataclasses
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core.provenance import Notes, versions
from dtdask.core.spreadsheets import Rows, write_table
from dtdask.corpus.corpus import Corpus
from dtdask.engine.failures import Errors, Failures
from dtdask.engine.harvest import Harvest
from dtdask.engine.sampling import View
from dtdask.engine.table import harvests
from dtdask.labelling.clip_labels import OWN_ANSWERS, ClipLabeller, Destination, LabelledClip, Rules
from dtdask.labelling.events import Event
from dtdask.labelling.masks import Mask
from dtdask.learning.classifier import own_answer
from dtdask.methods.model import Model, RateCheck
from dtdask.workflows.predict import sampling_for

Draw = Callable[[Event, Path], None]

_BOX = ["top", "left", "height", "width"]
_TIMELINE_COLUMNS = ["path", "start", "stop", "start_time", "stop_time"]
_EVENT_COLUMNS = ["path", "label", "start_time", "stop_time", *_BOX, "confidence", "thumbnail"]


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
        return {
            "clips": [{"path": clip.path, "label_map": clip.label_map} for clip in self.clips],
            "events": self.events["label"].value_counts().to_dict(),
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
    folder: Path, model: Model, corpus: Corpus, view: View, rules: Rules, mask: Mask, errors: Errors, draw: Draw
) -> Labelling:
    """Write label maps, `timeline.csv` and `events.csv`. `draw` writes an event's thumbnail."""
    names = [*model.classes, *(own_answer(word, model.classes) for word in OWN_ANSWERS)]
    settings = {"method": model.method, "sampling": dataclasses.asdict(view.sampling), **rules._asdict()}
    settings |= {"seed": model.training["seed"], "versions": versions()}
    failures, rates, events = Failures(), RateCheck(model), _EventList(folder, names, draw)
    paths, is_cropped = corpus.clips["path"].tolist(), corpus.clips[_BOX].any(axis=1).to_numpy()
    stems = _stems(paths)
    active: dict[int, ClipLabeller] = {}
    done: list[LabelledClip] = []

    with (folder / "timeline.csv").open("wb") as file:
        shares = [f"share of {name}" if name in _TIMELINE_COLUMNS else name for name in names]
        destination = Destination(folder, Rows(file, _TIMELINE_COLUMNS + shares), names, rules, settings)
        for job, harvest in harvests(corpus, [view], errors, ahead=3):
            failures.add(harvest.failures)
            rates.add(harvest.samples[0][_window_starts(harvest)])
            for blocks, chances in _windows(harvest):
                number, offset = int(blocks["clip"][0, 0]), int(blocks["offset"][0, 0])
                if number not in active:
                    masked = mask.covers(blocks, paths[number], not is_cropped[number])
                    active[number] = ClipLabeller(number, paths[number], stems[number], blocks, masked, destination)
                events.add(active[number].clip, active[number].add(blocks, chances, harvest.glimpses[number, offset]))
            is_last = job.share in (None, job.shares - 1)
            for labeller in [active.pop(number) for number in job.clips if is_last and number in active]:
                events.add(labeller.clip, labeller.finish())
                done.append(labeller.clip)
    if not done:
        failures.explain_empty(corpus.clips, corpus.name)

    notes = Notes()
    rates.report(corpus.clips["path"], notes)
    model.note_calibration(notes)
    return Labelling(names, done, events.write(), failures.skipped(corpus.clips), notes, settings)


def _window_starts(harvest: Harvest) -> np.ndarray:
    (samples,) = harvest.samples
    return np.flatnonzero((samples["block_row"] == 0) & (samples["block_column"] == 0))


def _windows(harvest: Harvest) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The samples (row, column) of each window, and their probabilities (row, column, class)."""
    starts = _window_starts(harvest)
    for rows in map(slice, starts, [*starts[1:], None]):
        samples, chances = harvest.samples[0][rows], harvest.features[0][rows]
        shape = (samples["block_row"][-1] + 1, samples["block_column"][-1] + 1)
        yield samples.reshape(shape), chances.reshape(*shape, -1)


def _stems(paths: list[str]) -> list[str]:
    """A safe, distinct start for the names of each clip's files."""
    stems = [re.sub(r"[^\w-]+", "_", Path(path.partition("::")[0]).stem)[-80:].lstrip("-") or "clip" for path in paths]
    is_shared = pd.Series(stems).str.lower().duplicated(keep=False).tolist()
    return [f"{stem}.{number + 1}" if is_shared[number] else stem for number, stem in enumerate(stems)]


class _EventList:
    """The rows of `events.csv`. Each thumbnail is written as its event ends, so that no picture is kept."""

    def __init__(self, folder: Path, names: list[str], draw: Draw) -> None:
        self._folder, self._names, self._draw = folder, names, draw
        self._rows: list[tuple[Any, ...]] = []
        (folder / "events").mkdir()

    def add(self, clip: LabelledClip, events: list[Event]) -> None:
        for event in events:
            thumbnail = f"events/{clip.stem}-{len(self._rows) + 1}.event.jpg"
            self._draw(event, self._folder / thumbnail)
            when, box = (event.start_time, event.stop_time), (*event.box[:2], *(event.box[2:] - event.box[:2]))
            self._rows.append((clip.path, self._names[event.code], *when, *box, event.peak_confidence, thumbnail))

    def write(self) -> pd.DataFrame:
        table = pd.DataFrame(self._rows, columns=_EVENT_COLUMNS)
        table = table.sort_values(["path", "start_time", "top", "left"], ignore_index=True)
        with (self._folder / "events.csv").open("wb") as file:
            write_table(table, file)
        return table
