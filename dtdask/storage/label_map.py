"""A label map: a zarr group of (window, block_y, block_x) that grows as windows come, and opens in xarray.

Its files are written directly. Through zarr, a map costs 60 ms, which is twenty times a short clip's labelling.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numcodecs import VLenUTF8, Zstd

from dtdask.core.zarr_access import group_document

FORMAT, VERSION = "dtdask-labels", 1

_DIMENSIONS = ("window", "block_y", "block_x")
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
_CHUNK_BLOCKS, _CHUNK_WINDOWS = 1 << 20, 1024


class LabelMapWriter:
    """`fixed` are the coordinates that do not grow, each with the name of its dimension."""

    def __init__(self, path: Path, fixed: Mapping[str, tuple[str, np.ndarray]], attributes: Mapping[str, Any]) -> None:
        self._path, self._fixed, self._attributes = path, fixed, attributes
        self._buffer: list[Mapping[str, Any]] = []
        self._chunks: dict[str, tuple[int, ...]] = {}
        self._first: Mapping[str, Any] = {}
        self._written = 0

    def add(self, window: Mapping[str, Any]) -> None:
        """One window's variables: each a (block_y, block_x) array, or a number that becomes a coordinate."""
        self._first = self._first or window
        self._buffer.append(window)
        if len(self._buffer) >= min(_CHUNK_WINDOWS, _CHUNK_BLOCKS // max(map(np.size, window.values()))):
            self._flush()

    def close(self) -> None:
        self._flush()
        coordinates = " ".join([*(name for name, value in self._first.items() if not np.ndim(value)), *self._fixed])
        members = {}
        for name, chunks in self._chunks.items():
            shape, dtype = (self._written, *chunks[1:]), np.asarray(self._first[name]).dtype
            members[name] = _array_document(shape, chunks, dtype, _DIMENSIONS[: len(shape)])
            members[name]["attributes"] = {"coordinates": coordinates} if len(shape) > 1 else {}
        for name, (dimension, values) in self._fixed.items():
            members[name] = _array_document(values.shape, values.shape, values.dtype, [dimension])
            _write_chunk(self._path / name, 0, values)
        for name, document in members.items():
            (self._path / name / "zarr.json").write_text(json.dumps(document))
        attributes = {"format": FORMAT, "version": VERSION, **self._attributes}
        (self._path / "zarr.json").write_bytes(group_document(attributes, members))

    def _flush(self) -> None:
        for name in self._first if self._buffer else ():
            values = np.array([window[name] for window in self._buffer])
            chunk = np.zeros(self._chunks.setdefault(name, values.shape), values.dtype)
            chunk[: len(values)] = values
            _write_chunk(self._path / name, self._written // len(chunk), chunk)
        self._written, self._buffer = self._written + len(self._buffer), []


def read_windows(path: Path) -> Iterator[tuple[int, int, np.ndarray]]:
    """The first frame, the stop and the labels of each window. One chunk is in memory at a time."""
    arrays = [zarr.open_array(path / name, mode="r", zarr_format=3) for name in ("start", "stop", "label")]
    step = arrays[0].chunks[0]
    for first in range(0, arrays[0].shape[0], step):
        yield from zip(*(np.asarray(array[first : first + step]) for array in arrays), strict=True)


def _array_document(
    shape: Sequence[int], chunks: Sequence[int], dtype: np.dtype, dimensions: Sequence[str]
) -> dict[str, Any]:
    is_text = dtype.kind == "U"
    layout = {"name": "vlen-utf8", "configuration": {}} if is_text else _LITTLE_ENDIAN
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": "string" if is_text else dtype.name,
        "fill_value": "" if is_text else 0,
        "dimension_names": dimensions,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "codecs": [layout, {"name": "zstd", "configuration": {"level": 0, "checksum": False}}],
    }


def _write_chunk(folder: Path, number: int, values: np.ndarray) -> None:
    is_text = values.dtype.kind == "U"
    plain = VLenUTF8().encode(values.astype(object)) if is_text else values.astype(values.dtype.newbyteorder("<"))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"c.{number}{'.0' * (values.ndim - 1)}").write_bytes(Zstd().encode(plain))
