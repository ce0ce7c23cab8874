"""Taking over a feature store of format 1, whose keys came from each file's address and times."""

import zipfile
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.recfunctions import require_fields

from dtdask.core import files, tasks, urls
from dtdask.core.digests import digest, digest_rows
from dtdask.core.npy import arrays_in
from dtdask.storage.parts import Parts
from dtdask.storage.samples import SAMPLE, Grid
from dtdask.storage.spans import END, Catalogue, Span, write_spans
from dtdask.storage.store import ADDING, Commit, Store
from dtdask.video.framing import Clip


def under_present_keys(
    clips: pd.DataFrame, keys: list[str], held: pd.DataFrame, catalogue: Catalogue, marker: Mapping[str, Any]
) -> pd.DataFrame:
    """Find the features that format 1 stored under its own keys. An unreachable clip's key is filled in, if blank."""
    held_keys = set(held.index)
    lost = [number for number, key in enumerate(keys) if key not in held_keys and not catalogue.spans(key)]
    unclaimed = (held_keys | catalogue.keys()).difference(keys)
    if not lost or not unclaimed:
        return held
    earlier, renamed = _old_keys(clips, marker), {}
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


def _old_keys(clips: pd.DataFrame, description: Mapping[str, Any]) -> list[str]:
    """The keys that format 1 gave these clips. `description` has the store's descriptor and sampling."""
    decisive = clips[["url", "member", "version", *Clip._fields[1:]]]
    repeats = decisive.groupby(list(decisive), sort=False, dropna=False).cumcount()
    descriptor, sampling = description["descriptor"], description["sampling"]
    salt = digest({"descriptor": descriptor, "sampling": sampling})
    return digest_rows(*(decisive[name].tolist() for name in decisive), repeats.tolist(), salt=salt)


def unsealed_commit(store: Store, marker: Mapping[str, Any]) -> Commit | None:
    """A run of format 1 that was stopped left the arrays of its last table without their root."""
    if (marker["version"], marker["state"]) != (1, ADDING):
        return None
    features = store.read_json("features/zarr.json")
    names = [*features["attributes"]["coordinates"].split(), "skipped_path", "skipped_reason"]
    return Commit(
        store, {}, {"features": features} | {name: store.read_json(f"{name}/zarr.json") for name in names}, {}
    )


def convert_parts(parts: Parts) -> None:
    """Turn the parts that a stopped run of format 1 left into spans."""
    names = [name for name in files.names_in(parts.url, parts.options) if name.endswith((".part", ".share"))]
    old = [name for name in names if name.endswith(".part")]
    starts = [starts for _, starts in tasks.run_in_order(old, lambda name: tasks.call(_first_frames, parts, name))]
    shares: dict[tuple[str, int], dict[int, int]] = defaultdict(dict)
    for found in starts:
        for (key, count, share), first in found.items():
            shares[key, count][share] = first
    # Format 1 numbered a clip's shares, and did not say which frames they span. Each reaches to the next.
    spans = {}
    for (key, count), firsts in shares.items():
        filled = sorted(share for share, first in firsts.items() if first < END)
        for share in filled:
            following = next((s for s in range(share + 1, count) if s not in firsts or s in filled), None)
            is_first = all(firsts.get(earlier) == END for earlier in range(share))
            until = END if following is None else firsts.get(following)
            spans[key, count, share] = 0 if is_first else firsts[share], until
    jobs = [
        (name, {place: spans[place] for place in found if place in spans})
        for name, found in zip(old, starts, strict=True)
    ]
    list(tasks.run_in_order(jobs, lambda job: tasks.call(_convert, parts, *job)))
    files.remove_files([urls.join(parts.url, name) for name in names], parts.options)


def _read(parts: Parts, name: str) -> list[tuple[tuple[str, int, int], np.ndarray, np.ndarray]]:
    """The key, share, samples and features of each clip that was read whole. A damaged part has none."""
    content = files.read_bytes(urls.join(parts.url, name), parts.options)
    try:
        wanted = ("keys", "whole", "samples", "share", "features")
        keys, whole, samples, share, features = arrays_in(content, wanted).values()
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError):
        return []
    number, count = share.tolist()
    samples = require_fields(samples, SAMPLE)
    rows = {clip: samples["clip"] == clip for clip in np.flatnonzero(whole)}
    return [((keys[clip].decode(), count, number), samples[own], features[own]) for clip, own in rows.items()]


def _first_frames(parts: Parts, name: str) -> dict[tuple[str, int, int], int]:
    return {
        place: int(samples["start"].min(initial=END - 1)) + (not len(samples))
        for place, samples, _ in _read(parts, name)
    }


def _convert(parts: Parts, name: str, spans: Mapping[tuple[str, int, int], tuple[int, int | None]]) -> None:
    results = []
    for place, samples, features in _read(parts, name):
        if place in spans:
            first, until = spans[place]
            span = Span(place[0], first, until or int(samples["start"].max()) + 1)
            results.append((span, Grid.of_rows(samples, features)))
    if results:
        write_spans(parts, results, compress=False)
