"""Bringing a label folder into line with a corpus and a model: only what is missing is scored or derived."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from dtdask.core import tasks
from dtdask.core.digests import digest
from dtdask.engine.keys import clip_keys
from dtdask.engine.resuming import fill, note_kept
from dtdask.engine.runner import Run
from dtdask.labelling.deriving import Labeller, Scored
from dtdask.labelling.folder import LabelFolder
from dtdask.labelling.naming import name_clips
from dtdask.labelling.records import LabelledClip
from dtdask.labelling.version_1 import import_records, unchanged_clips

_FROM_THIS_RUN = ("path", "usual_name", "place", "signature", "key", "recipe", "pipeline", "model")


@dataclass(eq=False, repr=False)
class Labelling:
    """The clips that `label` was given, and their events. A label map holds numbers that count `names`.

    The `described` clips were read in this run, and the `reused` were not. The folder also has `kept` clips that
    were not given, unless they were `pruned`.
    """

    names: list[str]
    clips: list[LabelledClip]
    events: pd.DataFrame
    described: int
    reused: int
    kept: int
    pruned: int
    skipped: list[dict[str, str]]
    notes: list[str]
    settings: dict[str, Any]

    def to_pandas(self) -> pd.DataFrame:
        return self.events

    def to_dict(self) -> dict[str, Any]:
        others = ("described", "reused", "kept", "pruned", "skipped", "notes", "settings")
        return summary(self.clips, self.events) | {name: getattr(self, name) for name in others}

    def __repr__(self) -> str:
        return f"<Labelling: {len(self.clips):,} clips, {len(self.events):,} events>"

    def _repr_html_(self) -> str:
        return self.events.to_html(index=False, max_rows=20)


def summary(clips: list[LabelledClip], events: pd.DataFrame) -> dict[str, Any]:
    listed = [{"path": clip.path, "label_map": clip.label_map, "model": clip.model} for clip in clips]
    return {"clips": listed, "events": events["label"].value_counts().to_dict()}


class Update(NamedTuple):
    """Clips are given by their numbers in the corpus."""

    names: dict[int, str]  # of those that the folder has labels for
    described: set[int]
    without_overlay: list[int]
    renamed: list[str]  # the label maps of new clips whose usual names were taken


def update_labels(run: Run, folder: LabelFolder, labeller: Labeller, overlay: bool) -> Update:
    if folder.is_new:
        import_records(folder)
        folder.write_commit()
    keys, pipeline = clip_keys(run.corpus, folder.state.signatures), run.pipelines[0].digest
    run.add_failures(keys.unreachable)
    model = labeller.settings["model"]
    recipe = digest([pipeline, [float(rule) for rule in labeller.rules], labeller.mask.digest, model])
    wanted = {
        number: clip._replace(recipe=recipe, pipeline=pipeline, model=model, names=labeller.names)
        for number, clip in name_clips(run.corpus, keys, folder.clips).items()
    }
    known = {number: folder.clips[clip.name] for number, clip in wanted.items() if clip.name in folder.clips}
    note_kept(run, known.keys() & keys.unreachable.keys())
    reachable = {number: clip for number, clip in wanted.items() if number not in keys.unreachable}

    present = folder.files_beside([*wanted.values(), *known.values()])
    same = {n for n, clip in known.items() if (clip.key, clip.recipe) == (wanted[n].key, recipe)}
    same |= unchanged_clips(run, folder, labeller, reachable)
    same = {n for n in same if n in reachable and present.issuperset([known[n].label_map, *known[n].thumbnails])}
    changing = [number for number in reachable if number not in same or known[number].failure]
    outputs = [wanted[n].label_map for n in changing] + [wanted[n].overlay for n in changing if overlay]
    folder.check_replaceable([name for name in outputs if name in present])

    described: set[int] = set()
    scored: list[Scored] = []
    if changing:
        catalogue = folder.state.catalogue(pipeline)
        described = fill(run, catalogue, keys.keys, changing)
        same -= {number for number in changing if number not in run.failures}  # damage that was only passing
        is_cropped = run.corpus.clips[["top", "left", "height", "width"]].any(axis=1).tolist()
        for number, source in zip(changing, run.corpus.sources(changing), strict=True):
            spans = [span for span in catalogue.cover(keys.keys[number]) or () if span.slot >= 0]
            if spans and number not in same:
                clip = wanted[number]._replace(failure=run.failures.get(number, ""))
                scored.append(Scored(clip, source, spans, not is_cropped[number], clip.label_map in present))
    run.require_results(bool(scored or known))

    # An earlier overlay would contradict a new map.
    outdated = [each.clip for each in scored] if overlay else reachable.values()
    removed = folder.ours([clip.overlay for clip in outdated if clip.overlay in present])
    folder.announce_changes(each.clip.name for each in scored)
    folder.remove_files(removed)
    if scored:
        sent, sizes = tasks.shared(labeller), [each.source.size for each in scored]

        def task(turn: int, batch: list[Scored]) -> Any:
            return tasks.call(Labeller.derive, sent, catalogue.parts, folder.records, turn, batch)

        folder.record("Finding events", scored, task, sizes)
    renewed = {
        n: known[n]._replace(**{name: getattr(wanted[n], name) for name in _FROM_THIS_RUN}) for n in sorted(same)
    }
    folder.amend([clip for number, clip in renewed.items() if clip != known[number]])
    names = {number: clip.name for number, clip in wanted.items() if clip.name in folder.clips}
    present.difference_update(removed)
    undrawn = [number for number in names if number in reachable and wanted[number].overlay not in present]
    new = (wanted[number] for number in names if number not in known)
    return Update(names, described, undrawn, [clip.label_map for clip in new if clip.name != clip.usual_name])
