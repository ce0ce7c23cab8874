"""MATLAB files, v5 and v7.3: arrays of (y, x, time), cells of them, and movie structs with `cdata`."""

import math
import threading
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from dtdask.core import limits
from dtdask.core.errors import ClipError
from dtdask.video.arrays import self_contained
from dtdask.video.stacks import Stack, StackReader

_DEEPEST = 8
_last_loaded = threading.local()  # the clips of one cell are read one after another


class MatlabReader(StackReader):
    what = "a MATLAB file"

    def members(self) -> Mapping[str, Any]:
        found: dict[str, Any] = {}
        for name, value in self.variables().items():
            _collect(name, value, found)
        return found

    def variables(self) -> dict[str, Any]:
        """Each variable as plain data: a cell or struct array is a list, a struct is a dict, text is a str."""
        import scipy.io

        key = (self.source.url, self.source.version)
        if self.source.version and getattr(_last_loaded, "key", None) == key:
            return _last_loaded.variables
        file = self.open_file()
        if scipy.io.matlab.matfile_version(file)[0] == 2:
            import h5py

            root = self._stack.enter_context(h5py.File(file, "r"))
            return {name: _from_hdf5(node, 0) for name, node in _children(root) if not name.startswith("#")}
        _last_loaded.key, _last_loaded.variables = None, _load_v5(file)
        _last_loaded.key = key
        return _last_loaded.variables


def _load_v5(file: IO[bytes]) -> dict[str, Any]:
    import scipy.io

    listed = scipy.io.whosmat(file)
    has_logicals = any(kind in ("logical", "cell", "struct") for _, _, kind in listed)
    for name, shape, _ in listed:
        if math.prod(shape) > limits.LOADED_BYTES:
            raise ClipError(f"its variable {name} claims the shape {shape}, past {limits.LOADED_BYTES:,} values")
    variables = scipy.io.loadmat(file, mat_dtype=has_logicals)  # otherwise they come as bytes of 0 and 1
    return {name: _from_v5(value) for name, value in variables.items() if not name.startswith("__")}


def _from_v5(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return None
    if value.dtype.names:
        structs = [{name: _from_v5(item[name]) for name in value.dtype.names} for item in value.ravel("F")]
        return structs[0] if len(structs) == 1 else structs
    if value.dtype == object:
        return [_from_v5(item) for item in value.ravel("F")]
    return "".join(value.ravel()) if value.dtype.kind == "U" else value


class _Transposed:
    """An HDF5 dataset with MATLAB's order of axes, which is the reverse of the stored one."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self.shape, self.dtype = self_contained(dataset), dataset.shape[::-1], dataset.dtype
        if dataset.attrs.get("MATLAB_class") in (b"logical", "logical"):
            self.dtype = np.dtype(bool)
        self.ndim, self.chunks = dataset.ndim, dataset.chunks and dataset.chunks[::-1]

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        return self._dataset[key[::-1]].T.astype(self.dtype, copy=False)


def _children(group: Any) -> list[tuple[str, Any]]:
    import h5py

    return [(name, group[name]) for name in group if isinstance(group.get(name, getlink=True), h5py.HardLink)]


def _from_hdf5(node: Any, depth: int) -> Any:
    if depth > _DEEPEST:
        return None
    kind = node.attrs.get("MATLAB_class", b"")
    if not hasattr(node, "dtype"):
        children = _children(node)
        fields = {name: _from_hdf5(child, depth + 1) for name, child in children}
        # A struct array keeps each field as references that have no class of their own.
        if children and all(getattr(c, "dtype", 0) == object and "MATLAB_class" not in c.attrs for _, c in children):  # noqa: E721
            return [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)]
        return fields
    is_text = kind in (b"char", "char")
    if node.attrs.get("MATLAB_empty") or ((is_text or node.dtype == object) and node.size > limits.MANIFEST_ROWS):
        return "" if is_text else None
    if node.dtype == object:
        return [_from_hdf5(node.file[reference], depth + 1) for reference in self_contained(node)[...].ravel()]
    return "".join(map(chr, self_contained(node)[...].ravel())) if is_text else _Transposed(node)


def _collect(name: str, value: Any, found: dict[str, Any]) -> None:
    """Add the clips in `value`. The cells of `name` are called `name/1`, `name/2`, ..., as MATLAB counts."""
    if isinstance(value, dict):
        for field, inner in value.items():
            _collect(f"{name}/{field}", inner, found)
    elif isinstance(value, list) and value and all(isinstance(item, dict) and "cdata" in item for item in value):
        found[name] = lambda: _movie(value)
    elif isinstance(value, list):
        for number, item in enumerate(value, start=1):
            _collect(f"{name}/{number}", item, found)
    elif getattr(value, "ndim", 0) in (3, 4):
        axes = "yxt" if value.ndim == 3 else "yxtc" if value.shape[3] == 3 < value.shape[2] else "yxct"
        found[name] = lambda: Stack(value, axes)


def _movie(frames: list[dict[str, Any]]) -> Stack:
    pictures: list[np.ndarray] = []
    for number, frame in enumerate(frames):
        pixels, palette = (whole(frame.get(field)) for field in ("cdata", "colormap"))
        if pixels.ndim == 2 and palette.ndim == 2 and palette.shape[1] == 3:
            pixels = (palette * 255 + 0.5).astype(np.uint8)[pixels.astype(int) - (pixels.dtype.kind == "f")]
        if pictures and pixels.shape != pictures[0].shape:
            raise ClipError(f"frame {number} has the shape {pixels.shape}, and those before it {pictures[0].shape}")
        pictures.append(pixels)
    return Stack(np.stack(pictures), "tyxc"[: 1 + pictures[0].ndim])


def whole(value: Any) -> np.ndarray:
    """A small variable as an array."""
    if isinstance(value, _Transposed):
        limits.check_frame_size(math.prod(value.shape) // 4, 1)
        return value[(slice(None),) * value.ndim]
    return np.asarray(value)
