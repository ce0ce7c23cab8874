"""Moving features between a store's table and its parts. Each task writes whole files, so any may run twice."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import limits, progress, tasks, urls
from dtdask.core.errors import InputError
from dtdask.storage.parts import Parts
from dtdask.storage.samples import SAMPLE, Grid
from dtdask.storage.spans import END, Catalogue, Span, read_spans, write_spans
from dtdask.storage.store import CLIP_COLUMNS, Commit, Store, batch_rows, batches
from dtdask.storage.store_arrays import Draft, rows_in_chunk, write_rows

Source = range | list[Span]
"""Where a clip's features are: in rows of the last commit, or in parts."""

_PARTS_A_TASK = 16


def clips_in(commit: Commit | None) -> pd.DataFrame:
    """For each clip of the table, by key: its `rows`, whether it is `whole`, and where it was listed."""
    names = ["whole", "url", "member", "row"]
    if commit is None:
        return pd.DataFrame(columns=[*names, "rows"])
    numbers = commit.read("clip")
    edges = np.flatnonzero(np.diff(numbers, prepend=-1, append=-1))
    columns = {name: values.tolist() for name, values in commit.columns(["key", *names], edges[:-1]).items()}
    rows = pd.Series([range(*pair) for pair in itertools.pairwise(edges.tolist())], dtype=object)
    return pd.DataFrame(columns, dtype=object).assign(rows=rows).set_index("key")


def set_aside(commit: Commit, leaving: Mapping[str, range], catalogue: Catalogue) -> None:
    """Copy clips from the table to parts, from which they can come back."""
    if not leaving:
        return
    features = commit.array("features")
    size, samples = batch_rows(features.shape[1], features.chunks[0]), commit.samples()
    by_batch: dict[int, list[tuple[Span, range]]] = defaultdict(list)
    for key, rows in leaving.items():
        windows = rows.start + np.flatnonzero(np.diff(samples["offset"][rows.start : rows.stop], prepend=-1))
        firsts = windows[np.flatnonzero(np.diff(windows // size, prepend=-1))].tolist()
        frames = [0, *samples["start"][firsts[1:]].tolist(), END]
        for number, first in enumerate(firsts):
            last = firsts[number + 1] if number + 1 < len(firsts) else rows.stop
            by_batch[first // size].append((Span(key, frames[number], frames[number + 1]), range(first, last)))

    def task(pieces: list[tuple[Span, range]]) -> Any:
        rows = np.concatenate([rows for _, rows in pieces])
        return tasks.call(_copy_to_part, commit.only("features"), catalogue.parts, pieces, samples[rows])

    for _, spans in progress.counted("Keeping features", tasks.run_in_order(by_batch.values(), task), len(by_batch)):
        catalogue.add(spans)


def _copy_to_part(commit: Commit, parts: Parts, pieces: list[tuple[Span, range]], samples: np.ndarray) -> list[Span]:
    features = commit.read("features", np.concatenate([rows for _, rows in pieces]))
    edges = np.cumsum([len(rows) for _, rows in pieces])[:-1]
    grids = map(Grid.of_rows, np.split(samples, edges), np.split(features, edges))
    return write_spans(parts, [(span, grid) for (span, _), grid in zip(pieces, grids, strict=True)])


def write_table(draft: Draft, parts: Parts, clips: pd.DataFrame, sources: list[Source], width: int) -> int:
    """Put these clips in the draft, each from its source, and give the number of samples.

    `clips` has their columns with `key` and `whole`, in the order of the corpus.
    """
    store, last = draft.store, draft.last
    order, unchanged = _arrangement(sources, last, width)
    pieces = [(clip, piece) for clip in order for piece in _pieces(sources[clip])]
    in_parts = _samples_in(parts, [piece for _, piece in pieces if isinstance(piece, Span)])
    in_table = last.samples() if last else np.empty(0, SAMPLE)
    found = [in_parts[p] if isinstance(p, Span) else in_table[p.start : p.stop].tobytes() for _, p in pieces]
    counts = np.array([len(each) for each in found]) // SAMPLE.itemsize
    if counts.sum() > limits.STORE_SAMPLES:
        raise InputError(f"{store.name}: {counts.sum():,} samples are past the limit of {limits.STORE_SAMPLES:,}")
    samples = np.frombuffer(bytearray().join(found), SAMPLE)
    samples["clip"] = np.repeat([clip for clip, _ in pieces], counts)

    def of_clips(name: str) -> np.ndarray:
        may_hold_secrets = name == "url" and clips[name].str.contains("://").any()
        column = clips[name].map(urls.redact) if may_hold_secrets else clips[name]
        return column.to_numpy({"row": np.int64, "whole": bool}.get(name, object))[samples["clip"]]

    columns = {name: partial(samples.__getitem__, name) for name in SAMPLE.names or ()}
    columns |= {name: partial(of_clips, name) for name in (*CLIP_COLUMNS, "key", "whole")}
    first = draft.plan_features((len(samples), width), unchanged, list(columns))
    edges, earlier = np.append(0, counts.cumsum()), last and last.only("features")

    def task(rows: slice) -> Any:
        begin, end = edges.searchsorted(rows.start, "right") - 1, edges.searchsorted(rows.stop)
        wanted = [
            (pieces[n][1], slice(max(0, rows.start - edges[n]), min(counts[n], rows.stop - edges[n])))
            for n in range(begin, end)
        ]
        return tasks.call(_write_features, store, earlier, parts, draft.arrays["features"], rows, wanted)

    jobs = batches(first, len(samples), width, draft.chunk_rows("features")) if first < len(samples) else []
    list(progress.counted("Writing the store", tasks.run_in_order(jobs, task), len(jobs)))
    draft.write_columns("sample", columns)
    return len(samples)


def _arrangement(sources: list[Source], last: Commit | None, width: int) -> tuple[list[int], int]:
    """The order of the clips in the table, and how many of its rows stay as they are.

    New clips go last. The table takes the corpus's order if it is to be rewritten anyway, or is one chunk.
    """
    old_rows = last.array("features").shape[0] if last else 0
    staying = sorted((rows.start, clip) for clip, rows in enumerate(sources) if isinstance(rows, range))
    order = [clip for _, clip in staying] + [clip for clip, each in enumerate(sources) if not isinstance(each, range)]
    is_all_kept = sum(len(sources[clip]) for _, clip in staying) == old_rows
    if is_all_kept and (old_rows > rows_in_chunk(0, width) or order == sorted(order)):
        return order, old_rows
    return sorted(order), 0


def _pieces(source: Source) -> Sequence[range | Span]:
    return [source] if isinstance(source, range) else source


def _samples_in(parts: Parts, spans: list[Span]) -> dict[Span, bytes]:
    """As bytes, since each small array that came from a worker would bring its own large dtype."""
    by_part = [list(own) for _, own in itertools.groupby(sorted(spans, key=lambda s: s.part), lambda s: s.part)]
    found: dict[Span, bytes] = defaultdict(bytes)
    for samples in tasks.map_in_batches(partial(_read_samples, parts), by_part, _PARTS_A_TASK):
        found |= samples
    return found


def _read_samples(parts: Parts, spans: list[Span]) -> dict[Span, bytes]:
    return {span: grid.samples(0).tobytes() for span, grid in read_spans(parts, spans, with_values=False)}


def _write_features(
    store: Store,
    last: Commit | None,
    parts: Parts,
    metadata: dict[str, Any],
    rows: slice,
    wanted: list[tuple[range | Span, slice]],
) -> None:
    features = np.empty((rows.stop - rows.start, metadata["shape"][1]), np.float32)
    targets: list[int] = []
    origins: list[int] = []
    from_parts, done = {}, 0
    for piece, chosen in wanted:
        target, done = slice(done, done + chosen.stop - chosen.start), done + chosen.stop - chosen.start
        if isinstance(piece, Span):
            from_parts[piece] = target, chosen
        else:
            targets += range(target.start, target.stop)
            origins += piece[chosen]
    if last and origins:
        features[targets] = last.read("features", np.array(origins))
    for span, grid in read_spans(parts, sorted(from_parts, key=lambda span: span.part)):
        target, chosen = from_parts[span]
        features[target] = grid.rows[chosen]
    parts.lock.check()
    write_rows(store, "features", metadata, rows.start, features)
