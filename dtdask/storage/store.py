"""The feature store: a zarr group of (sample, feature) with its coordinates, beside a marker that tells its state.

The group's own `zarr.json` exists only while the store is complete, so no reader can take part of one for the whole.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dtdask.core import faults, files, limits, urls
from dtdask.core.errors import DtdaskError, InputError
from dtdask.storage import lock, parts

FORMAT, VERSION = "dtdask-features", 1

COMPLETE = "complete"
ADDING = "adding"  # the arrays are those of the last complete run, and parts add to them
REWRITING = "rewriting"  # every row is in a part, and the arrays mean nothing

_CHUNK_BYTES = 32 << 20
_COLUMN_CHUNK = 1 << 16


def rows_in_chunk(width: int) -> int:
    return min(max(1, _CHUNK_BYTES // (4 * width)), _COLUMN_CHUNK)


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
        names = [name for name in files.names_in(self.url, self.options) if not name.startswith(".")]
        if files.MARKER not in names:
            if set(names) - {lock.FOLDER}:
                raise InputError(f"{self.name}: this folder is not a dtdask feature store, and is not empty")
            return None
        with self.reading():
            marker = json.loads(files.read_bytes(urls.join(self.url, files.MARKER), self.options, 1 << 24))
            if marker["format"] != FORMAT or not marker.keys() >= {"state", "descriptor", "sampling", "method"}:
                raise ValueError(f"{files.MARKER} does not describe one")
            if marker["version"] > VERSION:
                raise InputError(
                    f"{self.name}: a newer dtdask wrote this store (format {marker['version']}; this release reads "
                    f"up to {VERSION}); upgrade dtdask"
                )
        return marker

    def complete_marker(self) -> dict[str, Any]:
        marker = self.marker()
        if marker is None or marker["state"] != COMPLETE:
            raise InputError(f"{self.name}: this store is unfinished; run the same `dtdask extract` again to finish it")
        return marker

    def mark(self, description: Mapping[str, Any], state: str) -> None:
        marker = {**description, "format": FORMAT, "version": VERSION, "state": state}
        if state != COMPLETE:
            files.remove(urls.join(self.url, "zarr.json"), self.options)
        files.write_bytes(urls.join(self.url, files.MARKER), json.dumps(marker, indent=1).encode(), self.options)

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

    def array(self, name: str, mode: Any = "r") -> Any:
        import zarr

        from dtdask.core.zarr_access import EveryChunk, check_codecs, zarr_store

        with self.reading():
            store = zarr_store(urls.join(self.url, name), self.options, read_only=mode == "r")
            array = zarr.open_array(EveryChunk(store) if mode == "r" else store, mode=mode, zarr_format=3)
            array = array.with_config({"write_empty_chunks": True})
        check_codecs(array)
        width, in_chunk = max(array.shape[1:], default=0), np.prod(array.chunks, dtype=float)
        if array.shape[0] > limits.STORE_SAMPLES or width > limits.FEATURES or in_chunk > 1 << 28:
            raise InputError(
                f"{self.name}: its array {name} claims the shape {array.shape} in chunks of {array.chunks}, past the "
                f"limit of {limits.STORE_SAMPLES:,} samples of {limits.FEATURES:,} features"
            )
        return array

    def read(self, name: str, rows: Any = slice(None)) -> np.ndarray:
        with self.reading():
            return self.array(name).oindex[rows]

    def columns(self, names: Any, rows: Any = slice(None)) -> dict[str, np.ndarray]:
        return dict(zip(names, _each(lambda name: self.read(name, rows), names), strict=True))

    def create(self, name: str, dims: tuple[str, ...], shape: tuple[int, ...], dtype: Any, **attributes: Any) -> Any:
        import zarr
        from zarr.codecs import ZstdCodec

        from dtdask.core.zarr_access import zarr_store

        url = urls.join(self.url, name)
        files.remove(url, self.options)
        chunks = (rows_in_chunk(shape[1]), shape[1]) if len(shape) == 2 else (_COLUMN_CHUNK,)
        with faults.storage_errors(url):
            return zarr.create_array(
                zarr_store(url, self.options), shape=shape, dtype=dtype, dimension_names=dims, attributes=attributes,
                chunks=(max(1, min(chunks[0], shape[0])), *chunks[1:]), config={"write_empty_chunks": True},
                compressors=ZstdCodec(level=1, checksum=True),
            )  # fmt: skip

    def write_columns(self, columns: Mapping[str, tuple[str, Callable[[], np.ndarray]]]) -> None:
        """Each column is the name of its dimension and a function that makes its values."""

        def write(name: str) -> None:
            dimension, values = columns[name][0], columns[name][1]()
            array = self.create(name, (dimension,), values.shape, str if values.dtype == object else values.dtype)
            with faults.storage_errors(self.url):
                array[:] = values

        _each(write, columns)

    def seal(self, description: Mapping[str, Any], keep_parts: bool = False) -> None:
        """Make the arrays a group that xarray opens, mark the store complete, and drop the parts."""
        from dtdask.core.zarr_access import group_document

        names = ["features", *self.array("features").attrs["coordinates"].split(), "skipped_path", "skipped_reason"]
        documents = _each(lambda name: files.read_bytes(urls.join(self.url, f"{name}/zarr.json"), self.options), names)
        members = dict(zip(names, map(json.loads, documents), strict=True))
        shown = {key: value for key, value in description.items() if key not in ("contents", "state")}
        root = group_document({"format": FORMAT, "version": VERSION, **shown}, members)
        files.write_bytes(urls.join(self.url, "zarr.json"), root, self.options)
        self.mark(description, COMPLETE)
        if not keep_parts:
            self.drop_parts()

    def holds_nothing(self) -> bool:
        """Whether no features were ever written here."""
        has_parts = files.names_in(urls.join(self.url, parts.FOLDER), self.options)
        return not has_parts and not files.exists(urls.join(self.url, "features"), self.options)

    def drop_parts(self) -> None:
        files.remove(urls.join(self.url, parts.FOLDER), self.options)


def _each(function: Callable[[str], Any], names: Any) -> list[Any]:
    """Small arrays cost a few requests each, so they go together."""
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(function, names))
