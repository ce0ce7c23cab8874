"""The feature store: a zarr group of (sample, feature) with its coordinates, and a marker that says what it is.

The group's own `zarr.json` holds every array's shape, so replacing that one file is a commit.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dtdask.core import faults, files, limits, urls
from dtdask.core.errors import DtdaskError, InputError, OutageError
from dtdask.storage import lock
from dtdask.storage.samples import SAMPLE

FORMAT, VERSION = "dtdask-features", 2
COMPLETE, ADDING = "complete", "adding"

CLIP_COLUMNS = ("path", "label", "group", "fold", "split", "row", "url", "kind", "member")
"""The columns of a corpus that a store keeps, for each sample."""

_BATCH_BYTES = 32 << 20


def is_store(source: Any, options: files.Options = None) -> bool:
    if not isinstance(source, str) and not hasattr(source, "__fspath__"):
        return False
    url = urls.absolute(source)
    try:
        return not url.startswith("http") and "*" not in url and files.exists(urls.join(url, files.MARKER), options)
    except InputError:
        return False  # opening it as a corpus tells the cause better


@dataclass(frozen=True)
class Store:
    url: str
    options: files.Options = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return urls.redact(self.url)

    def marker(self) -> dict[str, Any] | None:
        """What the store says of itself; None for an empty or absent folder. Anything else is refused."""
        names = files.visible_names_in(self.url, self.options)
        if files.MARKER not in names:
            if set(names) - {lock.FOLDER}:
                raise InputError(f"{self.name}: this folder is not a dtdask feature store, and is not empty")
            return None
        with self.reading():
            marker = self.read_json(files.MARKER)
            if marker["format"] != FORMAT or not marker.keys() >= {"state", "descriptor", "sampling", "method"}:
                raise ValueError(f"{files.MARKER} does not describe one")
            if not all(type(count) is int for count in marker.get("rewrites", {}).values()):
                raise ValueError(f"the rewrites in {files.MARKER} are not counts")
            limits.check_version(self.name, "store", marker["version"], VERSION)
        return marker

    def mark(self, marker: Mapping[str, Any]) -> None:
        files.write_bytes(urls.join(self.url, files.MARKER), json.dumps(marker, indent=1).encode(), self.options)

    def read_json(self, name: str) -> Any:
        with self.reading():
            return json.loads(files.read_bytes(urls.join(self.url, name), self.options, 1 << 24))

    def last_commit(self, marker: Mapping[str, Any]) -> "Commit | None":
        from dtdask.core.zarr_access import ROOT, parse_group

        if not files.exists(urls.join(self.url, ROOT), self.options):
            return None
        with self.reading():
            root = files.read_bytes(urls.join(self.url, ROOT), self.options, 1 << 24)
            return Commit(self, *parse_group(root), marker.get("rewrites", {}))

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except DtdaskError:
            raise
        except Exception as error:
            if faults.is_storage_error(error) and not isinstance(error, FileNotFoundError):
                raise faults.explained(error, self.url) from None
            raise InputError(urls.redact(f"{self.name}: this feature store is damaged ({error!r})")) from None


@dataclass(frozen=True)
class Commit:
    """The store's table as it was at one commit. It gives those rows or an error, whatever a writer does meanwhile."""

    store: Store
    attributes: dict[str, Any]
    arrays: dict[str, dict[str, Any]]  # their metadata
    rewrites: dict[str, int]  # how many times a writer had begun to rewrite each array

    def only(self, *names: str) -> "Commit":
        """Enough of it to read these arrays, for a task."""
        return replace(self, attributes={}, arrays={name: self.arrays[name] for name in names})

    def array(self, name: str) -> Any:
        from dtdask.core.zarr_access import EveryChunk, array_at, check_codecs, zarr_store

        with self.store.reading():
            store = EveryChunk(zarr_store(self.store.url, self.store.options, read_only=True))
            array = array_at(store, name, self.arrays[name])
        check_codecs(array)
        width, in_chunk = max(array.shape[1:], default=0), np.prod(array.chunks, dtype=float)
        if array.shape[0] > limits.STORE_SAMPLES or width > limits.FEATURES or in_chunk > 1 << 28:
            raise InputError(
                f"{self.store.name}: its array {name} claims the shape {array.shape} in chunks of {array.chunks}, "
                f"past the limit of {limits.STORE_SAMPLES:,} samples of {limits.FEATURES:,} features"
            )
        return array

    def read(self, name: str, rows: Any = slice(None)) -> np.ndarray:
        return self.columns([name], rows)[name]

    def columns(self, names: Iterable[str], rows: Any = slice(None)) -> dict[str, np.ndarray]:
        names = list(names)
        if isinstance(rows, np.ndarray) and len(rows) and (np.diff(rows) == 1).all():
            rows = slice(int(rows[0]), int(rows[-1]) + 1)
        try:
            with self.store.reading(), ThreadPoolExecutor(8) as pool:
                values = list(pool.map(lambda name: self.array(name).oindex[rows], names))
        except InputError:
            latest = self.store.last_commit({})
            if latest and any(latest.arrays.get(name) != self.arrays.get(name) for name in names):
                raise self._overtaken() from None
            raise
        # A rewritten array takes the next of three ways of naming chunks, so only a later rewrite can reuse ours.
        begun = self.store.read_json(files.MARKER).get("rewrites", {})
        if any(begun.get(name, 0) > self.rewrites.get(name, 0) + 1 for name in names):
            raise self._overtaken()
        return dict(zip(names, values, strict=True))

    def _overtaken(self) -> OutageError:
        return OutageError(f"{self.store.name}: it was rewritten while it was being read; run the command again")

    def samples(self, rows: Any = slice(None)) -> np.ndarray:
        later = {"paused", "sketch_0", "sketch_1"}.difference(self.arrays)  # format 1 lacks them
        columns = self.columns((name for name in SAMPLE.names or () if name not in later), rows)
        samples = np.zeros(len(columns["clip"]), SAMPLE)
        with self.store.reading():
            for name, values in columns.items():
                samples[name] = values
        return samples

    def skipped(self) -> list[dict[str, str]]:
        if "skipped_path" not in self.arrays:
            return []
        paths, reasons = self.columns(("skipped_path", "skipped_reason")).values()
        return [{"path": path, "reason": reason} for path, reason in zip(paths.tolist(), reasons.tolist(), strict=True)]


def batch_rows(width: int, chunk: int) -> int:
    """The rows of features, in whole chunks, that are enough for a task."""
    return max(1, _BATCH_BYTES // (4 * width * chunk)) * chunk


def batches(start: int, stop: int, width: int, chunk: int) -> list[slice]:
    size = batch_rows(width, chunk)
    return [slice(first, min(first + size, stop)) for first in range(start - start % chunk, stop, size)]
