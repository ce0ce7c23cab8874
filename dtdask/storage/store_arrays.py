"""Changing a store's arrays without disturbing its readers.

New rows go after the last, where no reader looks. An array that changes in any other way is written again beside
itself, under the next of zarr's ways of naming chunks. Either way nothing shows until the commit.
"""

import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from zarr.codecs import ZstdCodec

from dtdask.core import faults, files, urls
from dtdask.core.zarr_access import ROOT, array_at, array_metadata, group_files, zarr_store
from dtdask.corpus.listing import list_tree
from dtdask.storage.lock import Lock
from dtdask.storage.store import ADDING, COMPLETE, FORMAT, VERSION, Commit, Store

_NAMINGS = [
    ({"name": "default", "configuration": {"separator": "/"}}, re.compile(r"c(/\d+)+")),
    ({"name": "default", "configuration": {"separator": "."}}, re.compile(r"c(\.\d+)+")),
    ({"name": "v2", "configuration": {"separator": "."}}, re.compile(r"\d+(\.\d+)*")),
]
# Adding a row rewrites the last chunk of each array, so chunks are a small share of the whole.
_CHUNK_BYTES, _FEWEST_ROWS, _CHUNKS_WANTED = 4 << 20, 256, 512
_COLUMN_CHUNK = 8192

Column = Callable[[], np.ndarray]


def rows_in_chunk(rows: int, width: int) -> int:
    return max(1, min(max(_FEWEST_ROWS, rows // _CHUNKS_WANTED), _CHUNK_BYTES // (4 * width)))


class Draft:
    """The next commit. `arrays` holds the metadata of all that it will have."""

    def __init__(self, store: Store, marker: Mapping[str, Any], last: Commit | None, lock: Lock) -> None:
        self.store, self.last, self._lock = store, last, lock
        self._marker = {**marker, "rewrites": dict(marker.get("rewrites", {}))}
        self._old = last.arrays if last else {}
        self.arrays: dict[str, dict[str, Any]] = {}

    def plan_features(self, shape: tuple[int, int], unchanged_rows: int, coordinates: list[str]) -> int:
        """Gives the first row that is still to be written."""
        chunks, attributes = (rows_in_chunk(*shape), shape[1]), {"coordinates": " ".join(coordinates)}
        definition = {"dtype": "float32", "fill_value": np.nan, "dimension_names": ("sample", "feature")}
        smallest = rows_in_chunk(0, shape[1])
        first = self._plan(
            "features", shape, unchanged_rows, smallest, chunks=chunks, attributes=attributes, **definition
        )
        if first < shape[0]:
            self._begin(["features"] if first == 0 else [])
        return first

    def write_columns(self, dimension: str, columns: Mapping[str, Column]) -> None:
        """Each column is a function, so that few are in memory at once. Only what differs is written."""

        def plan(name: str) -> int | None:
            values = columns[name]()
            old = self.last.read(name) if self.last and name in self._old else values[:0]
            unchanged = len(old) if _are_equal(old, values[: len(old)]) else 0
            dtype = str if values.dtype == object else values.dtype
            definition = {"dtype": dtype, "chunks": (_COLUMN_CHUNK,), "dimension_names": (dimension,)}
            first = self._plan(name, values.shape, unchanged, _COLUMN_CHUNK, **definition)
            return first if first < len(values) else None

        def write(name: str) -> None:
            first = changed[name] - changed[name] % self.chunk_rows(name)
            write_rows(self.store, name, self.arrays[name], first, columns[name]()[first:])

        with ThreadPoolExecutor(8) as pool:
            changed = {
                name: first for name, first in zip(columns, pool.map(plan, columns), strict=True) if first is not None
            }
            if changed:
                self._begin([name for name, first in changed.items() if first == 0])
                list(pool.map(write, changed))

    def chunk_rows(self, name: str) -> int:
        return self.arrays[name]["chunk_grid"]["configuration"]["chunk_shape"][0]

    def _plan(self, name: str, shape: tuple[int, ...], unchanged: int, smallest_chunk: int, **definition: Any) -> int:
        self.arrays[name] = old = self._old.get(name, {})
        if old and unchanged == old["shape"][0] and (unchanged == shape[0] or self.chunk_rows(name) >= smallest_chunk):
            self.arrays[name] = old | {"shape": list(shape)}
            return unchanged
        naming = _NAMINGS[(_naming_of(old) + 1) % len(_NAMINGS) if old else 0][0]
        compressor = ZstdCodec(level=1, checksum=True)
        self.arrays[name] = array_metadata(shape=shape, chunk_key_encoding=naming, compressors=compressor, **definition)
        return 0

    def _begin(self, rewritten: list[str]) -> None:
        """Tell readers, before any chunk is written, which arrays are about to be rewritten."""
        self._lock.check()
        for name in set(rewritten).intersection(self._old):
            self._marker["rewrites"][name] = self._marker["rewrites"].get(name, 0) + 1
        if self._marker["state"] == COMPLETE:
            self._marker["state"] = ADDING
        self.store.mark(self._marker)

    def commit(self, description: Mapping[str, Any]) -> Commit:
        """Replace the root, unless nothing has changed. The arrays' own files and the marker follow it."""
        attributes, url, options = (
            {"format": FORMAT, "version": VERSION, **description},
            self.store.url,
            self.store.options,
        )
        is_same = self.last is not None and (self.last.attributes, self._old) == (attributes, self.arrays)
        commit = Commit(self.store, attributes, self.arrays, self._marker["rewrites"])
        if is_same and self._marker["state"] == COMPLETE:
            return commit
        self._begin([])
        written = group_files(attributes, self.arrays)
        files.write_bytes(urls.join(url, ROOT), written.pop(ROOT), options)
        files.concurrently(lambda name: files.write_bytes(urls.join(url, name), written[name], options), written, url)
        self.store.mark(attributes | {"state": COMPLETE, "rewrites": commit.rewrites})
        return commit


def _are_equal(stored: np.ndarray, values: np.ndarray) -> bool:
    return stored.tolist() == values.tolist() if values.dtype == object else stored.tobytes() == values.tobytes()


def _naming_of(metadata: Mapping[str, Any]) -> int:
    return [naming for naming, _ in _NAMINGS].index(metadata["chunk_key_encoding"])


def write_rows(store: Store, name: str, metadata: Mapping[str, Any], first: int, values: np.ndarray) -> None:
    """Write whole chunks, from the one that starts at `first`. Nothing that is there is read."""
    chunk = metadata["chunk_grid"]["configuration"]["chunk_shape"][0]
    padded = np.full((-(-len(values) // chunk) * chunk, *values.shape[1:]), metadata["fill_value"], values.dtype)
    padded[: len(values)] = values
    roomy = {**metadata, "shape": [first + len(padded), *values.shape[1:]]}
    with faults.storage_errors(store.url):
        array_at(zarr_store(store.url, store.options), name, roomy)[first:] = padded


def drop_old_chunks(commit: Commit) -> None:
    """Delete the chunks that earlier commits used, and this one does not."""
    store, old = commit.store, []
    for path in list_tree(store.url, store.options):
        name, _, chunk = path.partition("/")
        namings = [number for number, (_, pattern) in enumerate(_NAMINGS) if pattern.fullmatch(chunk)]
        if name in commit.arrays:
            is_old = bool(namings) and namings != [_naming_of(commit.arrays[name])]
        else:
            is_old = name in ("skipped_path", "skipped_reason") and (bool(namings) or chunk == ROOT)
        old += [urls.join(store.url, path)] if is_old else []
    files.remove_files(old, store.options)
