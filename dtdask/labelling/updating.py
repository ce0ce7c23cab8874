"""Bringing a label folder into line with a corpus and a model: only what is missing is scored or derived."""

from collections.abc import Iterable
from functools import partial
from operator import attrgetter

import numpy as np

from dtdask.core import tasks
from dtdask.core.digests import digest
from dtdask.engine.resuming import fill, note_kept, start
from dtdask.engine.runner import Run
from dtdask.labelling.clip_scores import ClipScores, ScoreParts
from dtdask.labelling.closer_looks import CloserLook
from dtdask.labelling.deriving import Labeller, Scored
from dtdask.labelling.folder import LabelFolder
from dtdask.labelling.naming import name_clips
from dtdask.labelling.pixel_masks import lacking_pixels, write_pixel_masks
from dtdask.labelling.records import LabelledClip
from dtdask.labelling.version_1 import import_records, unchanged_clips
from dtdask.storage.spans import Catalogue
from dtdask.video.reader import Source

_FROM_THIS_RUN = (
    "path", "usual_name", "place", "signature", "key", "camera", "began", "zone", "recipe", "judge", "pipeline", "model"
)  # fmt: skip


class LabelUpdate:
    """One run of `label`, which glances once in `every` seconds if that is given. Clips are known by their numbers."""

    def __init__(self, run: Run, folder: LabelFolder, labeller: Labeller, every: float | None = None) -> None:
        self._run, self._folder, self._labeller = run, folder, labeller
        if folder.is_new:
            import_records(folder)
            folder.write_commit()
        self._keys, self._pipeline = start(run, folder.state), run.pipelines[0].digest
        self._glancing = run.pipelines[0].glancing(every) if every else None
        self._wanted = self._wanted_records()
        self._known = {n: folder.clips[clip.name] for n, clip in self._wanted.items() if clip.name in folder.clips}
        self._reachable = {n: clip for n, clip in self._wanted.items() if n not in self._keys.unreachable}
        self._present = folder.files_beside([*self._wanted.values(), *self._known.values()])
        clips = run.corpus.clips
        self._context = set(np.flatnonzero(clips["is_context"]).tolist()) if run.corpus.is_dated else set()
        self.described: set[int] = set()
        note_kept(run, self._known.keys() - self._reachable.keys())

    def _wanted_records(self) -> dict[int, LabelledClip]:
        judge, model = self._labeller.judge.to_dict(), self._labeller.settings["model"]
        self._folder.state.remember("judges.json", [[digest(judge), judge]])
        common = {
            "judge": digest(judge),
            "pipeline": self._pipeline,
            "model": model,
            "names": self._labeller.judge.names,
        }
        common["glances"] = self._glancing.digest if self._glancing else ""
        listed, kinds = (
            name_clips(self._run.corpus, self._keys, self._folder.clips),
            self._run.corpus.clips["kind"].tolist(),
        )
        cameras = {clip.camera for clip in listed.values()}
        recipes = {camera: digest([common, self._labeller.masks.of(camera).digest]) for camera in cameras}
        return {
            number: clip._replace(recipe=recipes[clip.camera], is_snapshot=kinds[number] == "snapshots", **common)
            for number, clip in listed.items()
        }

    def apply(self, overlay: bool) -> None:
        """Score what has no scores, and derive what is out of date. Overlays are left to be drawn."""
        current = self._up_to_date()
        due = [n for n in self._reachable if n not in self._context and (n not in current or self._known[n].failure)]
        outputs = [self._wanted[n].label_map for n in due if self._labeller.writes_maps]
        outputs += [self._wanted[n].overlay for n in due if overlay]
        self._folder.check_replaceable([name for name in outputs if name in self._present])
        scored: dict[int, Scored] = {}
        if due:
            dense = self._folder.state.catalogue(self._pipeline)
            glances = self._folder.state.catalogue(self._glancing.digest) if self._glancing else None
            due = self._score(due, current, dense, glances)
            # A damaged clip is tried again in each run, and keeps its labels if it is still damaged.
            unchanged = current.intersection(self._run.failures) | self._run.unfinished
            scored = self._scored([number for number in due if number not in unchanged], dense, glances)
        self._run.require_results(bool(scored or self._known or self._folder.is_dated))
        self._folder.announce_changes(each.clip.name for each in scored.values())
        # An earlier overlay would contradict new labels.
        self._remove_overlays(scored if overlay or self._folder.is_dated else self._reachable)
        if scored:
            sent, batch = tasks.shared(self._labeller), list(scored.values())
            parts = ScoreParts(dense.parts, glances.parts if glances else None)
            task = partial(tasks.call, Labeller.derive, sent, parts, self._folder.records)
            self._folder.record("Finding events", batch, task, [each.source.size for each in batch])
        self._renew(sorted(current - scored.keys()))

    def _score(self, due: list[int], current: set[int], dense: Catalogue, glances: Catalogue | None) -> list[int]:
        """Gives the clips that are to be derived, which may now include the neighbours of those that were due."""
        keys = self._keys.keys
        if self._glancing is None or glances is None:
            self.described = fill(self._run, dense, keys, due)
            return due
        unseen = [number for number in due if not dense.cover(keys[number])]
        self.described = fill(self._run.with_pipeline(self._glancing), glances, keys, unseen)
        clips = {n: self._wanted[n] for n in current.union(due) - self._run.unfinished}
        spills = {n: (self._known[n].spills[0], self._known[n].spills[1]) for n in current}
        closer = CloserLook(self._run, self._labeller, clips, dense, glances, spills)
        read = closer.around(clips.keys() & set(due))
        self.described |= read.intersection(due).difference(self._run.failures)
        self._wanted |= {
            number: clips[number]._replace(spills=own) for number, own in spills.items() if number in clips
        }
        return sorted(read.union(due))

    @property
    def clips(self) -> dict[int, LabelledClip]:
        """The clips that were asked for, and that the folder has labels for."""
        recorded, asked = self._folder.clips, self._wanted.keys() - self._context
        return {n: recorded[clip.name] for n, clip in self._wanted.items() if n in asked and clip.name in recorded}

    @property
    def sources(self) -> dict[str, Source]:
        """By name, those of the clips that have events."""
        recorded = self._folder.clips
        names = {n: c.name for n, c in self._reachable.items() if c.name in recorded and recorded[c.name].events}
        return dict(zip(names.values(), self._run.corpus.sources(list(names)), strict=True))

    def add_pixels(self) -> None:
        """Give pixel masks to the label maps that lack them. An overlay of their blocks would then be out of date."""
        clips = lacking_pixels({n: clip for n, clip in self.clips.items() if n in self._reachable}, self._folder)
        self._remove_overlays(clips)
        write_pixel_masks(self._run, clips, self._folder)

    def lacking_overlays(self) -> dict[int, LabelledClip]:
        return {n: clip for n, clip in self.clips.items() if n in self._reachable and clip.overlay not in self._present}

    def with_unusual_names(self) -> list[LabelledClip]:
        """The new clips whose usual names were taken."""
        return [clip for n, clip in self.clips.items() if n not in self._known and clip.name != clip.usual_name]

    def _up_to_date(self) -> set[int]:
        """The clips whose labels are those that this run would give them, and whose files are all there."""
        known = {number: clip for number, clip in self._known.items() if number in self._reachable}
        same = {
            n for n, clip in known.items() if (clip.key, clip.recipe) == (self._wanted[n].key, self._wanted[n].recipe)
        }
        same |= unchanged_clips(self._run, self._folder, self._labeller, known)
        maps = self._labeller.writes_maps
        return {n for n in same if self._present.issuperset([*[known[n].label_map] * maps, *known[n].thumbnails])}

    def _scored(self, numbers: list[int], dense: Catalogue, glances: Catalogue | None) -> dict[int, Scored]:
        corpus, scored = self._run.corpus, {}
        old_maps = {self._wanted[number].label_map for number in numbers} & self._present
        old_maps = old_maps if self._labeller.writes_maps else set(self._folder.ours(sorted(old_maps)))
        for number, source, region in zip(numbers, corpus.sources(numbers), corpus.records(numbers), strict=True):
            clip = self._wanted[number]._replace(failure=self._run.failures.get(number, ""))
            if scores := ClipScores.find(clip.key, dense, glances, clip.is_snapshot):
                scored[number] = Scored(clip, source, scores, region.is_whole_frame, clip.label_map in old_maps)
        return scored

    def _remove_overlays(self, numbers: Iterable[int]) -> None:
        ours = self._folder.ours(sorted(self._present.intersection(self._wanted[number].overlay for number in numbers)))
        self._folder.remove_files(ours)
        self._present.difference_update(ours)

    def _renew(self, numbers: list[int]) -> None:
        """Record the new places and times of clips that have moved, or were labelled by the first release."""
        origin = attrgetter(*_FROM_THIS_RUN)
        moved = [n for n in numbers if origin(self._known[n]) != origin(self._wanted[n])]
        changes = (dict(zip(_FROM_THIS_RUN, origin(self._wanted[number]), strict=True)) for number in moved)
        self._folder.amend([self._known[n]._replace(**change) for n, change in zip(moved, changes, strict=True)])
