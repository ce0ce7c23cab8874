"""Bringing a feature store into line with a corpus: what is missing is read, and what leaves is set aside."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import urls
from dtdask.core.provenance import Notes, count
from dtdask.corpus.corpus import source_numbers
from dtdask.engine.keys import clip_keys
from dtdask.engine.resuming import fill, note_kept
from dtdask.engine.runner import Run
from dtdask.storage.lock import Lock
from dtdask.storage.parts import Parts
from dtdask.storage.spans import Catalogue
from dtdask.storage.store import Store
from dtdask.storage.store_arrays import Draft, drop_old_chunks
from dtdask.storage.store_update import Source, clips_in, set_aside, write_table
from dtdask.storage.store_version_1 import convert_parts, old_keys, unsealed_commit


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
    held, catalogue = clips_in(last), Catalogue(folder.below("parts"))
    keys, _, _, unreachable = clip_keys(run.corpus, folder.below("signatures"))
    run.add_failures(unreachable)
    held = _under_present_keys(run, keys, held, catalogue, marker)

    rows, whole = held["rows"].to_dict(), set(held.index[held["whole"].astype(bool)])
    described = fill(run, catalogue, keys, [number for number, key in enumerate(keys) if key not in whole])
    sources: dict[int, Source] = {}
    for number in np.argsort(source_numbers(run.corpus.clips), kind="stable").tolist():
        key = keys[number]
        if key in whole or (key in rows and number in run.failures):
            sources[number] = rows[key]
        elif (spans := catalogue.cover(key)) and any(span.slot >= 0 for span in spans):
            sources[number] = spans
    run.require_results(bool(sources))
    spared = [n for n in unreachable if n in sources and (keys[n] in whole or not isinstance(sources[n], range))]
    lacking = set(run.failures).difference(spared)
    skipped = [clip for number, clip in zip(sorted(run.failures), run.skipped, strict=True) if number in lacking]
    note_kept(run, spared)

    listed = [keys[number] for number in sources]
    leaving = {key: rows[key] for key in whole.difference(listed)}
    aside = (catalogue.complete_keys() | set(leaving)).difference(listed)
    if last:
        drop_old_chunks(last)
        set_aside(last, {} if prune else {k: v for k, v in leaving.items() if not catalogue.cover(k)}, catalogue)
    clips = run.corpus.clips.iloc[list(sources)].assign(key=listed, whole=[n not in lacking for n in sources])
    draft = Draft(store, marker, last, lock)
    samples = write_table(draft, store, last, catalogue.parts, clips, list(sources.values()), run.pipelines[0].width)
    if skipped:
        table = pd.DataFrame(skipped, dtype=object)
        draft.write_columns("skipped", {f"skipped_{name}": table[name].to_numpy for name in table})
    draft.commit(description)
    catalogue.keep_only(() if prune else catalogue.keys().difference(listed))
    if prune and (commit := store.last_commit(marker)):
        drop_old_chunks(commit)

    notes = Notes()
    if leaving and not prune:
        notes.add(
            f"{count(len(leaving), 'clip')} left the table of {store.name}, being changed or no longer listed. "
            "The features are kept, and come back without being read; --prune deletes them."
        )
    reused = len(sources) - len(described) - len(lacking.intersection(sources))
    counts = len(described) + reused, samples, len(described), reused, *((0, len(aside)) if prune else (len(aside), 0))
    return Extraction(store.name, *counts, run.skipped, notes, description)


def _under_present_keys(
    run: Run, keys: list[str], held: pd.DataFrame, catalogue: Catalogue, marker: dict[str, Any]
) -> pd.DataFrame:
    """Find the features that format 1 stored under its own keys. An unreachable clip's key is filled in, if blank."""
    clips, held_keys = run.corpus.clips, set(held.index)
    lost = [number for number, key in enumerate(keys) if key not in held_keys and not catalogue.spans(key)]
    unclaimed = (held_keys | catalogue.keys()).difference(keys)
    if not lost or not unclaimed:
        return held
    earlier, renamed = old_keys(clips, marker), {}
    spare = held[held.index.isin(unclaimed)]
    by_place = dict(zip(zip(spare["url"], spare["member"], spare["row"], strict=True), spare.index, strict=True))
    for number in lost:
        if not keys[number]:
            url, member, row = (clips[name].iat[number] for name in ("url", "member", "row"))
            keys[number] = by_place.pop((urls.redact(url), member, row), "")
        elif earlier[number] in held_keys:
            renamed[earlier[number]] = keys[number]
        elif catalogue.spans(earlier[number]):
            catalogue.rename(earlier[number], keys[number])
    return held.rename(index=renamed)
