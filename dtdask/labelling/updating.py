"""Bringing a label folder into line with a corpus and a model: only what is missing is scored or derived."""

from collections.abc import Iterable
from functools import partial
from operator import attrgetter

from dtdask.core import tasks
from dtdask.core.digests import digest
from dtdask.engine.resuming import fill, note_kept, start
from dtdask.engine.runner import Run
from dtdask.labelling.deriving import Labeller, Scored
from dtdask.labelling.folder import LabelFolder
from dtdask.labelling.naming import name_clips
from dtdask.labelling.records import LabelledClip
from dtdask.labelling.version_1 import import_records, unchanged_clips
from dtdask.storage.spans import Catalogue

_FROM_THIS_RUN = ("path", "usual_name", "place", "signature", "key", "recipe", "pipeline", "model")


class LabelUpdate:
    """One run of `label`. Clips are known by their numbers in the corpus."""

    def __init__(self, run: Run, folder: LabelFolder, labeller: Labeller) -> None:
        self._run, self._folder, self._labeller = run, folder, labeller
        if folder.is_new:
            import_records(folder)
            folder.write_commit()
        self._keys, self._pipeline = start(run, folder.state), run.pipelines[0].digest
        model, rules = labeller.settings["model"], [float(rule) for rule in labeller.rules]
        recipe, names = digest([self._pipeline, rules, labeller.mask.digest, model]), labeller.names
        listed = name_clips(run.corpus, self._keys, folder.clips)
        self._wanted = {
            number: clip._replace(recipe=recipe, pipeline=self._pipeline, model=model, names=names)
            for number, clip in listed.items()
        }
        self._known = {n: folder.clips[clip.name] for n, clip in listed.items() if clip.name in folder.clips}
        self._reachable = {n: clip for n, clip in self._wanted.items() if n not in self._keys.unreachable}
        self._present = folder.files_beside([*listed.values(), *self._known.values()])
        self.described: set[int] = set()
        note_kept(run, self._known.keys() - self._reachable.keys())

    def apply(self, overlay: bool) -> None:
        """Score what has no scores, and derive what is out of date. Overlays are left to be drawn."""
        current = self._up_to_date()
        due = [number for number in self._reachable if number not in current or self._known[number].failure]
        outputs = [self._wanted[n].label_map for n in due] + [self._wanted[n].overlay for n in due if overlay]
        self._folder.check_replaceable([name for name in outputs if name in self._present])

        scored: dict[int, Scored] = {}
        if due:
            catalogue = self._folder.state.catalogue(self._pipeline)
            self.described = fill(self._run, catalogue, self._keys.keys, due)
            # A damaged clip is tried again in each run, and keeps its labels if it is still damaged.
            scored = self._scored([n for n in due if not (n in current and n in self._run.failures)], catalogue)
        self._run.require_results(bool(scored or self._known))
        self._folder.announce_changes(each.clip.name for each in scored.values())
        self._remove_overlays(scored if overlay else self._reachable)  # an earlier one would contradict a new map
        if scored:
            sent, batch = tasks.shared(self._labeller), list(scored.values())
            task = partial(tasks.call, Labeller.derive, sent, catalogue.parts, self._folder.records)
            self._folder.record("Finding events", batch, task, [each.source.size for each in batch])
        self._renew(sorted(current - scored.keys()))

    @property
    def clips(self) -> dict[int, LabelledClip]:
        """The listed clips that the folder has labels for."""
        recorded = self._folder.clips
        return {number: recorded[clip.name] for number, clip in self._wanted.items() if clip.name in recorded}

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
        return {n for n in same if self._present.issuperset([known[n].label_map, *known[n].thumbnails])}

    def _scored(self, numbers: list[int], catalogue: Catalogue) -> dict[int, Scored]:
        corpus, scored = self._run.corpus, {}
        for number, source, region in zip(numbers, corpus.sources(numbers), corpus.records(numbers), strict=True):
            if spans := catalogue.with_samples(self._keys.keys[number]):
                clip = self._wanted[number]._replace(failure=self._run.failures.get(number, ""))
                scored[number] = Scored(clip, source, spans, region.is_whole_frame, clip.label_map in self._present)
        return scored

    def _remove_overlays(self, numbers: Iterable[int]) -> None:
        ours = self._folder.ours(sorted(self._present.intersection(self._wanted[number].overlay for number in numbers)))
        self._folder.remove_files(ours)
        self._present.difference_update(ours)

    def _renew(self, numbers: list[int]) -> None:
        """Record the new places of clips that have moved, or were labelled by the first release."""
        origin = attrgetter(*_FROM_THIS_RUN)
        moved = [n for n in numbers if origin(self._known[n]) != origin(self._wanted[n])]
        changes = (dict(zip(_FROM_THIS_RUN, origin(self._wanted[number]), strict=True)) for number in moved)
        self._folder.amend([self._known[n]._replace(**change) for n, change in zip(moved, changes, strict=True)])
