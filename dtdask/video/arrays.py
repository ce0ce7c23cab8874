"""Sources that hold plain pixels: arrays in memory, `.npy`, zarr and HDF5."""

import math
from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np

from dtdask.core import limits
from dtdask.core.caching import cached
from dtdask.core.errors import ClipError
from dtdask.core.npy import parsing_header
from dtdask.video.stacks import Stack, StackReader, clips_of


class MemoryReader(StackReader):
    def members(self) -> Mapping[str, Any]:
        return {"": self._stack_of_array}

    def _stack_of_array(self) -> Stack:
        array = self.source.array
        stack = Stack(array, "yxc" if array.ndim == 3 and array.shape[2] == 3 else "")
        if "time" in getattr(array, "indexes", ()) and array.sizes["time"] == stack.count:
            stack.times = _seconds(array["time"].values)
        return stack


def _seconds(times: np.ndarray) -> np.ndarray | None:
    """An xarray's `time` as a clock. Whole numbers only count the frames."""
    if times.dtype.kind in "Mm":
        times = (times - times[0]) / np.timedelta64(1, "s")
    return times.astype(float) if times.dtype.kind == "f" and (np.diff(times) > 0).all() else None


class NpyReader(StackReader):
    what = "a NumPy file"

    def members(self) -> Mapping[str, Any]:
        return clips_of("", _NpyArray(self.open_file()))


class _NpyArray:
    """Reads ranges of frames from a `.npy` file object, which NumPy can only load whole."""

    def __init__(self, file: IO[bytes]) -> None:
        old = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        with parsing_header:
            self.shape, self._fortran, self.dtype = read_header(file)
        self._file, self._start = file, file.tell()
        if self.dtype.hasobject:
            raise ClipError("it holds pickled objects, which are never loaded")
        needed, size = math.prod(self.shape) * self.dtype.itemsize, file.seek(0, 2) - self._start
        if size < needed:
            raise ClipError(f"it is cut short: its shape {self.shape} needs {needed:,} bytes, and it has {size:,}")
        if self._fortran and needed > limits.LOADED_BYTES:
            raise ClipError(f"it has {needed:,} bytes in Fortran order, past the limit of {limits.LOADED_BYTES:,}")

    @cached
    def _whole(self) -> np.ndarray:
        self._file.seek(0)
        with parsing_header:
            return np.lib.format.read_array(self._file, allow_pickle=False)

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        if self._fortran:
            return self._whole[key]
        clip, time = (key[0], 1) if isinstance(key[0], int) else (0, 0)
        start, stop, _ = key[time].indices(self.shape[time])
        frame_bytes = math.prod(self.shape[time + 1 :]) * self.dtype.itemsize
        self._file.seek(self._start + (clip * self.shape[time] + start) * frame_bytes)
        data = self._file.read((stop - start) * frame_bytes)
        return np.frombuffer(data, self.dtype).reshape(-1, *self.shape[time + 1 :])


class Hdf5Reader(StackReader):
    what = "an HDF5 file"

    def members(self) -> Mapping[str, Any]:
        import h5py

        found: dict[str, Any] = {}

        def visit(name: str, node: Any) -> None:
            if isinstance(node, h5py.Dataset) and node.ndim >= 3:
                names = [axis.label or (axis[0].name.rpartition("/")[2] if len(axis) else "") for axis in node.dims]
                found.update(clips_of(name, _Described(self_contained(node), names)))

        self._stack.enter_context(h5py.File(self.open_file(), "r")).visititems(visit)
        return found


def self_contained(dataset: Any) -> Any:
    if dataset.external or dataset.is_virtual:
        raise ClipError(f"its array {dataset.name} is kept in other files, which were not opened")
    return dataset


class ZarrReader(StackReader):
    what = "a zarr store"

    def members(self) -> Mapping[str, Any]:
        import zarr

        from dtdask.core.zarr_access import check_codecs, zarr_store

        root = zarr.open(zarr_store(self.source.url, self.source.options, read_only=True), mode="r")
        nodes = [("", root)] if isinstance(root, zarr.Array) else sorted(root.members(max_depth=None))
        pyramids = _pyramids([("", root), *nodes])
        found: dict[str, Any] = {}
        for name, node in nodes:
            if isinstance(node, zarr.Array) and node.ndim >= 3 and pyramids.get(name, ()) is not None:
                check_codecs(node)
                names: Any = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")
                found.update(clips_of(name, _Described(node, pyramids.get(name) or names)))
        return found


def _pyramids(nodes: list[tuple[str, Any]]) -> dict[str, list[str] | None]:
    """The axes of each full-size array of OME-Zarr; None for each of its smaller copies."""
    found: dict[str, list[str] | None] = {}
    for name, node in nodes:
        for pyramid in node.attrs.get("ome", node.attrs).get("multiscales", ()):
            paths = [f"{name}/{level['path']}".lstrip("/") for level in pyramid["datasets"]]
            axes = [axis["name"] if isinstance(axis, dict) else axis for axis in pyramid.get("axes", "tczyx")]
            found |= dict.fromkeys(paths) | {paths[0]: axes}
    return found


class _Described:
    """A zarr or HDF5 array with the names of its axes, unpacked as the CF conventions of netCDF say."""

    def __init__(self, array: Any, names: Sequence[str] | None) -> None:
        def number(key: str, place: int = 0) -> float | None:
            return float(np.ravel(array.attrs[key])[place]) if key in array.attrs else None

        self._array, self.shape, self.chunks = array, array.shape, array.chunks
        self.dims = list(names) if names and any(names) and len(names) == array.ndim else None
        self._is_packed = "scale_factor" in array.attrs or "add_offset" in array.attrs
        self._factor, self._offset = number("scale_factor") or 1.0, number("add_offset") or 0.0
        # xarray writes booleans as bytes, and says so.
        self.dtype = np.dtype(float if self._is_packed else bool if array.attrs.get("dtype") == "bool" else array.dtype)
        fill = array.attrs.get("_FillValue")
        self._missing = (
            None if fill is None or isinstance(fill, str) or self.dtype == np.uint8 else number("_FillValue")
        )
        low, high = number("valid_range") or number("valid_min") or 0, number("valid_range", -1) or number("valid_max")
        is_declared = high is not None and low < high and self._factor > 0
        self.declared = tuple(self._factor * end + self._offset for end in (low, high or 0)) if is_declared else None

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        stored = self._array[key]
        if self._missing and (stored == self._missing).any():
            raise ClipError("some pixels are marked as missing")
        return stored * self._factor + self._offset if self._is_packed else stored.astype(self.dtype, copy=False)
