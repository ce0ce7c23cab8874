"""A label map: a zarr group of (window, block_y, block_x) that grows as windows come, and opens in xarray.

Zarr makes its files in memory. Most are the same for clips of one size, and are made only once.
"""

import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from zarr.storage import MemoryStore

from dtdask.core import faults, files, limits, urls
from dtdask.core.errors import DtdaskError, InputError
from dtdask.core.zarr_access import (
    ROOT,
    EveryChunk,
    array_at,
    array_metadata,
    check_codecs,
    group_files,
    parse_group,
    with_attributes,
    zarr_store,
)
from dtdask.corpus.listing import list_tree

FORMAT, VERSION = "dtdask-labels", 1
PIXELS = "pixel_label"
"""The one array that a map may lack. It is added later, and has a chunk for each window."""

_BLOCKS = ("window", "block_y", "block_x")
_DIMENSIONS = {
    **dict.fromkeys(("label", "confidence"), _BLOCKS),
    **dict.fromkeys(("start", "stop", "start_time", "stop_time"), ("window",)),
    **dict.fromkeys(("top", "height"), ("block_y",)),
    **dict.fromkeys(("left", "width"), ("block_x",)),
    "name": ("name",),
    PIXELS: ("window", "y", "x"),
}
_CHUNK_BLOCKS, _CHUNK_WINDOWS = 1 << 20, 1024

Layout = tuple[str, str, tuple[int, ...], tuple[int, ...]]
"""An array's name, type, shape and chunk shape."""


class LabelMapWriter:
    """`fixed` are the coordinates that do not grow. The map does not open until it is closed."""

    def __init__(self, url: str, fixed: Mapping[str, np.ndarray], options: files.Options = None) -> None:
        self._url, self._options = url, options
        self._layouts = {name: _layout(name, values, len(values)) for name, values in fixed.items()}
        self._files = {k: v for name, values in fixed.items() for k, v in _chunk(self._layouts[name], values).items()}
        self._buffer: list[Mapping[str, Any]] = []
        self._written = self._chunk_windows = 0

    def add(self, window: Mapping[str, Any]) -> None:
        """One window's variables: each a (block_y, block_x) array, or a number."""
        self._buffer.append(window)
        if len(self._buffer) >= min(_CHUNK_WINDOWS, _CHUNK_BLOCKS // window["label"].size):
            self._encode()
            self._write()

    def close(self, attributes: Mapping[str, Any]) -> None:
        self._encode()
        self._files |= _metadata_files(tuple(self._layouts.values()))
        root = with_attributes(self._files.pop(ROOT), {"format": FORMAT, "version": VERSION, **attributes})
        self._write()
        files.write_many(self._url, {ROOT: root}, self._options)

    def _encode(self) -> None:
        self._chunk_windows = self._chunk_windows or len(self._buffer)
        self._written += len(self._buffer)
        for name in self._buffer[0] if self._buffer else ():
            values = np.array([window[name] for window in self._buffer])
            self._layouts[name] = _layout(name, values, self._chunk_windows, self._written)
            self._files |= _chunk(self._layouts[name], values)
        self._buffer = []

    def _write(self) -> None:
        files.write_many(self._url, self._files, self._options)
        self._files = {}


def _layout(name: str, values: np.ndarray, in_chunk: int, length: int = 0) -> Layout:
    dtype = "str" if values.dtype.kind == "U" else values.dtype.name
    return name, dtype, (length or len(values), *values.shape[1:]), (in_chunk, *values.shape[1:])


@lru_cache(maxsize=256)
def _metadata(layout: Layout) -> dict[str, Any]:
    name, dtype, shape, chunks = layout
    coordinates = " ".join(other for other, dimensions in _DIMENSIONS.items() if len(dimensions) == 1)
    return array_metadata(
        shape=shape, chunks=chunks, dtype=dtype, dimension_names=_DIMENSIONS[name],
        attributes={"coordinates": coordinates} if len(shape) > 1 else {},
        chunk_key_encoding={"name": "default", "separator": "."},
    )  # fmt: skip


@lru_cache(maxsize=16)
def _metadata_files(layouts: tuple[Layout, ...]) -> dict[str, bytes]:
    return group_files({}, {layout[0]: _metadata(layout) for layout in layouts})


def _chunk(layout: Layout, values: np.ndarray) -> dict[str, bytes]:
    """The file of an array's last chunk."""
    return _small_chunk(layout, tuple(values.tolist())) if values.ndim == 1 else _last_chunk(layout, values)


@lru_cache(maxsize=256)
def _small_chunk(layout: Layout, values: tuple[Any, ...]) -> dict[str, bytes]:
    return _last_chunk(layout, np.array(values))


def _last_chunk(layout: Layout, values: np.ndarray) -> dict[str, bytes]:
    array, written = _array_in_memory(layout, threading.get_ident())
    array[-len(values) :] = values
    return {name: written.pop(name).to_bytes() for name in list(written)}


@lru_cache(maxsize=64)
def _array_in_memory(layout: Layout, thread: int) -> tuple[Any, dict[str, Any]]:
    """An array for one thread's use, and the dictionary into which it writes."""
    written: dict[str, Any] = {}
    return array_at(MemoryStore(written), layout[0], _metadata(layout)), written


class LabelMap:
    """A label map, open for reading."""

    def __init__(self, url: str, options: files.Options) -> None:
        self._url, self._options = url, options
        self._root = files.read_bytes(urls.join(url, ROOT), options, 1 << 24)
        try:
            self.attributes, self._arrays = parse_group(self._root)
            if self.attributes["format"] != FORMAT:
                raise ValueError(f"its format is {self.attributes['format']}")
            newest = self.attributes["version"]
        except (ValueError, KeyError, TypeError) as error:
            raise self._damaged(error) from None
        limits.check_version(urls.redact(url), "label map", newest, VERSION)

    def read(self, name: str, rows: slice = slice(None)) -> np.ndarray:
        try:
            with faults.storage_errors(self._url):
                store = EveryChunk(zarr_store(self._url, self._options, read_only=True))
                check_codecs(array := array_at(store, name, self._arrays[name]))
                return np.asarray(array[rows])
        except DtdaskError:
            raise
        except Exception as error:
            raise self._damaged(error) from None

    def windows(self, *names: str, first: int = 0) -> Iterator[tuple[Any, ...]]:
        """These variables of each window, from the `first`. One chunk is in memory at a time."""
        label = self._arrays["label"]
        step = label["chunk_grid"]["configuration"]["chunk_shape"][0]
        for start in range(first - first % step, label["shape"][0], step):
            yield from zip(*(self.read(name, slice(max(start, first), start + step)) for name in names), strict=True)

    @property
    def has_pixels(self) -> bool:
        return PIXELS in self._arrays

    @property
    def window_count(self) -> int:
        return self._arrays["label"]["shape"][0]

    def windows_lacking_pixels(self) -> list[int]:
        present = set(files.names_in(urls.join(self._url, PIXELS), self._options))
        return [window for window in range(self.window_count) if _pixel_chunk(window) not in present]

    def write_pixels(self, window: int, labels: np.ndarray) -> None:
        """One window's mask (y, x). It appears whole, so a later run can trust it. Readers wait for `commit_pixels`."""
        (content,) = _last_chunk(_layout(PIXELS, labels[None], 1), labels[None]).values()
        files.write_bytes(urls.join(self._url, f"{PIXELS}/{_pixel_chunk(window)}"), content, self._options)

    def commit_pixels(self, shape: Sequence[int]) -> None:
        layout = PIXELS, "int16", (self.window_count, *shape), (1, *shape)
        made = group_files(self.attributes, self._arrays | {PIXELS: _metadata(layout)})
        for name in (f"{PIXELS}/{ROOT}", ROOT):
            files.write_bytes(urls.join(self._url, name), made[name], self._options)

    def update_attributes(self, **changes: Any) -> None:
        root = with_attributes(self._root, self.attributes | changes)
        files.write_bytes(urls.join(self._url, ROOT), root, self._options)

    def _damaged(self, error: Exception) -> InputError:
        return InputError(urls.redact(f"{self._url}: it is damaged, or is not a dtdask label map ({error!r})"))


def _pixel_chunk(window: int) -> str:
    return f"c.{window}.0.0"


def is_label_map(url: str, options: files.Options) -> bool:
    """Whether dtdask wrote this. A map whose writer was killed has some of its arrays and no more."""
    if files.is_file(url, options):
        return False
    names = set(files.names_in(url, options))
    if ROOT in names and (root := files.read_bytes(urls.join(url, ROOT), options)):
        return f'"{FORMAT}"'.encode() in root
    return names <= {ROOT, *_DIMENSIONS}


def remove_label_map(url: str, options: files.Options) -> None:
    """Delete the map's own files, and leave any that a user has put among them."""
    own = re.compile(rf"(({'|'.join(_DIMENSIONS)})/)?(zarr\.json|c(\.\d+)+)")
    names = [name for name in list_tree(url, options) if own.fullmatch(name) and name != ROOT]
    for batch in ([ROOT], names):
        files.remove_files([urls.join(url, name) for name in batch], options)
    if not urls.is_url(url):
        for folder in (*_DIMENSIONS, ""):
            with suppress(OSError):
                os.rmdir(os.path.join(url, folder))
