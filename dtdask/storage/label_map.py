"""A label map: a zarr group of (window, block_y, block_x) that grows as windows come, and opens in xarray."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr

FORMAT, VERSION = "dtdask-labels", 1

_BUFFERED_BLOCKS, _BUFFERED_WINDOWS = 1 << 20, 1024


class LabelMapWriter:
    """`fixed` are the coordinates that do not grow, each with the name of its dimension."""

    def __init__(self, path: Path, fixed: Mapping[str, tuple[str, np.ndarray]], attributes: Mapping[str, Any]) -> None:
        self._group = zarr.create_group(path, attributes={"format": FORMAT, "version": VERSION, **attributes})
        self._coordinates = [*fixed]
        self._buffer: list[Mapping[str, Any]] = []
        self._arrays: dict[str, Any] = {}
        for name, (dimension, values) in fixed.items():
            dtype = str if values.dtype.kind == "U" else values.dtype
            self._group.create_array(name, shape=values.shape, dtype=dtype, dimension_names=[dimension])[:] = values

    def add(self, window: Mapping[str, Any]) -> None:
        """One window's variables: each a (block_y, block_x) array, or a number that becomes a coordinate."""
        self._buffer.append(window)
        if len(self._buffer) >= self._chunk_length(window):
            self._flush()

    def close(self) -> None:
        self._flush()
        with warnings.catch_warnings(
            action="ignore"
        ):  # zarr says that this is not yet in its standard; xarray wants it
            zarr.consolidate_metadata(self._group.store)

    @staticmethod
    def _chunk_length(window: Mapping[str, Any]) -> int:
        return min(_BUFFERED_WINDOWS, max(1, _BUFFERED_BLOCKS // max(np.size(value) for value in window.values())))

    def _flush(self) -> None:
        for name in self._buffer[0] if self._buffer else ():
            values = np.stack([window[name] for window in self._buffer])
            if name not in self._arrays:
                scalars = [key for key, value in self._buffer[0].items() if np.ndim(value) == 0]
                self._arrays[name] = self._group.create_array(
                    name, shape=(0, *values.shape[1:]), dtype=values.dtype,
                    chunks=(self._chunk_length(self._buffer[0]), *values.shape[1:]),
                    dimension_names=("window", "block_y", "block_x")[: values.ndim],
                    attributes={"coordinates": " ".join(scalars + self._coordinates)} if values.ndim > 1 else {},
                )  # fmt: skip
            self._arrays[name].append(values)
        self._buffer = []
