"""Bringing a feature store into line with a corpus: what is missing is read, and what leaves is set aside."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core.provenance import count
from dtdask.corpus.corpus import Corpus, source_numbers
from dtdask.engine.estimates import Estimate, estimate
from dtdask.engine.failures import Failures
from dtdask.engine.keys import clip_keys
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.resuming import fill, note_kept
from dtdask.engine.runner import Run
from dtdask.storage.lock import Lock
from dtdask.storage.parts import Parts
from dtdask.storage.spans import Catalogue
from dtdask.storage.store import Store
from dtdask.storage.store_arrays import Draft, drop_old_chunks
from dtdask.storage.store_update import Source, clips_in, set_aside, write_table
from dtdask.storage.store_version_1 import convert_parts, under_present_keys, unsealed_commit


@dataclass
class Extraction:
    """What a run of `extract` did. Of the table's `clips`, the `described` were read in this run.

    `kept` clips are not in the table, and their features wait in the store. `pruned` ones were deleted.
    """

    store: str
    clips: int
    samples: int
    described: int
    reused: int
    kept: int
    pruned: int
    skipped: list[dict[str, str]]
    notes: list[str]
    settings: dict[str, Any]


def update_store(run: Run, store: Store, lock: Lock, description: dict[str, Any], prune: bool) -> Extraction:
    marker, folder = store.marker() or {}, Parts(store.url, lock, store.options)
    last = store.last_commit(marker) or unsealed_commit(store, marker)
    convert_parts(folder.below("parts"))
    catalogue = Catalogue(folder.below("parts"))
    keys, _, _, unreachable = clip_keys(run.corpus, folder.below("signatures"))
    run.add_failures(unreachable)
    held = under_present_keys(run.corpus.clips, keys, clips_in(last), catalogue, marker)
    rows, whole = held["rows"].to_dict(), set(held.index[held["whole"].astype(bool)])

    described = fill(run, catalogue, keys, [number for number, key in enumerate(keys) if key not in whole])
    sources = _sources(run, keys, rows, whole, catalogue)
    run.require_results(bool(sources))
    # An unreachable clip whose features are all here is no gap in the table.
    spared = {number for number in unreachable if keys[number] in whole or catalogue.cover(keys[number])}
    gaps = Failures({number: cause for number, cause in run.failures.items() if number not in spared})
    note_kept(run, spared)

    listed = [keys[number] for number in sources]
    leaving = {key: rows[key] for key in whole.difference(listed)}
    aside = len((catalogue.complete_keys() | leaving.keys()).difference(listed))
    if last:
        drop_old_chunks(last)
    if last and not prune:
        set_aside(last, {key: own for key, own in leaving.items() if not catalogue.cover(key)}, catalogue)
    clips = run.corpus.clips.iloc[list(sources)].assign(key=listed, whole=[number not in gaps for number in sources])
    draft = Draft(store, marker, last, lock)
    samples = write_table(draft, catalogue.parts, clips, list(sources.values()), run.pipelines[0].width)
    skipped = pd.DataFrame(gaps.skipped(run.corpus.clips), dtype=object)
    draft.write_columns("skipped", {f"skipped_{name}": skipped[name].to_numpy for name in skipped})
    commit = draft.commit(description)
    catalogue.keep_only(() if prune else catalogue.keys().difference(listed))
    if prune:
        drop_old_chunks(commit)

    if leaving and not prune:
        run.notes.add(
            f"{count(len(leaving), 'clip')} left the table of {store.name}, being changed or no longer listed. "
            "The features are kept, and come back without being read; --prune deletes them."
        )
    sound = len(sources.keys() - gaps.keys())
    return Extraction(
        store.name, sound, samples, len(described), reused=sound - len(described), kept=0 if prune else aside,
        pruned=aside if prune else 0, skipped=run.skipped, notes=run.notes, settings=description,
    )  # fmt: skip


def estimate_update(corpus: Corpus, pipeline: Pipeline, store: Store) -> Estimate:
    marker, folder = store.marker(), Parts(store.url, options=store.options)
    held, catalogue = clips_in(store.last_commit(marker) if marker else None), Catalogue(folder.below("parts"))
    whole = set(held.index[held["whole"].astype(bool)])
    return estimate(corpus, pipeline, folder, lambda key: key in whole or catalogue.cover(key))


def _sources(
    run: Run, keys: list[str], rows: dict[str, range], whole: set[str], catalogue: Catalogue
) -> dict[int, Source]:
    """Where the features of each clip that has any are, by its number. The clips of one file come together."""
    sources: dict[int, Source] = {}
    for number in np.argsort(source_numbers(run.corpus.clips), kind="stable").tolist():
        key = keys[number]
        if key in whole or (key in rows and number in run.failures):
            sources[number] = rows[key]
        elif spans := catalogue.with_samples(key):
            sources[number] = spans
    return sources
