"""Between a store's parts and its arrays. Each task writes whole files, so any may run twice."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import digests, faults, limits, progress, tasks, urls
from dtdask.core.errors import InputError
from dtdask.engine.failures import Failures
from dtdask.engine.sampling import SAMPLE
from dtdask.engine.table import table_order
from dtdask.methods.inputs import CLIP_COLUMNS, read_samples
from dtdask.storage import parts
from dtdask.storage.parts import Part
from dtdask.storage.store import Store

Chosen = list[tuple[Part, np.ndarray]]
"""Parts, each with the keys of the clips for which it is used."""

_IN_ARRAYS = "rows "  # starts the name of a part that is still a run of rows in the arrays


def stored_parts(store: Store) -> list[Part]:
    """The rows of the arrays, as parts of about a chunk each. A clip of many chunks is in as many shares."""
    samples, columns = read_samples(store), store.columns(("key", "whole"))
    keys, step = np.array(columns["key"].tolist(), "S32"), store.array("features").chunks[0]
    starts = np.flatnonzero(np.diff(samples["clip"], prepend=-1))
    found = []

    def add(first: int, last: int, share: tuple[int, int]) -> None:
        rows = samples[first:last].copy()
        _, firsts, rows["clip"] = np.unique(rows["clip"], return_index=True, return_inverse=True)
        name = f"{_IN_ARRAYS}{first} {last}"
        found.append(Part(name, keys[first + firsts], columns["whole"][first + firsts], rows, share))

    first = 0
    for start, stop in zip(starts.tolist(), [*starts[1:].tolist(), len(samples)], strict=True):
        if stop - first > step and first < start:
            add(first, start, (0, 1))
            first = start
        if stop - start > step:
            edges = range(start, stop, step)
            for share, edge in enumerate(edges):
                add(edge, min(edge + step, stop), (share, len(edges)))
            first = stop
    if first < len(samples):
        add(first, len(samples), (0, 1))
    return found


def spill(store: Store, chosen: Chosen) -> Chosen:
    """Copy the rows that are only in the arrays into parts, so that the arrays can be written afresh."""
    inside = [part for part, _ in chosen if part.name.startswith(_IN_ARRAYS)]
    copies = tasks.run_in_order(inside, lambda part: tasks.call(_copy_to_part, store, part))
    names = {part.name: name for part, name in progress.counted("Keeping earlier features", copies, len(inside))}
    return [(part._replace(name=names.get(part.name, part.name)), keys) for part, keys in chosen]


def _copy_to_part(store: Store, part: Part) -> str:
    rows = slice(*map(int, part.name.removeprefix(_IN_ARRAYS).split()))
    name = digests.digest([part.name, part.keys.astype(str).tolist(), part.share]) + ".part"
    return parts.write_part(store.url, part._replace(name=name), store.read("features", rows), store.options).name


def compact(
    store: Store, chosen: Chosen, clips: pd.DataFrame, keys: np.ndarray, failures: Failures, width: int
) -> None:
    """Write the arrays from the parts. Workers write the features, a chunk each."""
    number_of = dict(zip(keys.tolist(), range(len(keys)), strict=True))
    pieces, places = [], []
    for index, (part, used) in enumerate(chosen):
        wanted = set(used.tolist())
        numbers = np.array([number_of[key] if key in wanted else -1 for key in part.keys.tolist()])
        rows = np.flatnonzero(numbers[part.samples["clip"]] >= 0)
        pieces.append(part.samples[rows])
        pieces[-1]["clip"] = numbers[pieces[-1]["clip"]]
        places.append(np.stack([np.full(len(rows), index), rows], axis=1))
    samples = np.concatenate(pieces, dtype=SAMPLE)
    if len(samples) > limits.STORE_SAMPLES:
        raise InputError(f"{store.name}: {len(samples):,} samples are past the limit of {limits.STORE_SAMPLES:,}")
    order = table_order(clips, samples)
    samples, origins = samples[order], np.concatenate(places)[order]
    owners = samples["clip"].copy()
    samples["clip"] = pd.factorize(owners)[0]

    def of_clips(name: str) -> np.ndarray:
        may_hold_secrets = name == "url" and clips[name].str.contains("://").any()
        column = clips[name].map(urls.redact) if may_hold_secrets else clips[name]
        return column.to_numpy(np.int64 if name == "row" else object)[owners]

    left_out = pd.DataFrame(failures.skipped(clips), columns=["path", "reason"])
    columns: dict[str, Any] = {name: partial(samples.__getitem__, name) for name in SAMPLE.names or ()}
    columns |= {name: partial(of_clips, name) for name in CLIP_COLUMNS}
    columns |= {
        "key": lambda: keys.astype(str).astype(object)[owners],
        "whole": lambda: ~np.isin(owners, list(failures)),
    }
    shape = (len(samples), width)
    step = store.create("features", ("sample", "feature"), shape, np.float32, coordinates=" ".join(columns)).chunks[0]

    def task(first: int) -> object:
        sources = origins[first : first + step]
        names = {int(index): chosen[index][0].name for index in np.unique(sources[:, 0])}
        return tasks.call(_write_chunk, store, first, width, sources, names)

    chunks = range(0, len(samples), step)
    list(progress.counted("Writing the store", tasks.run_in_order(chunks, task), len(chunks)))
    store.write_columns(
        {name: ("sample", values) for name, values in columns.items()}
        | {f"skipped_{name}": ("skipped", partial(left_out[name].to_numpy, object)) for name in left_out}
    )


def _write_chunk(store: Store, first: int, width: int, sources: np.ndarray, names: dict[int, str]) -> None:
    chunk = np.empty((len(sources), width), np.float32)
    for index, name in names.items():
        here = sources[:, 0] == index
        chunk[here] = parts.read_features(store.url, name, store.options)[sources[here, 1]]
    with faults.storage_errors(store.url):
        store.array("features", "r+")[first : first + len(chunk)] = chunk
