"""The model file: a ZIP archive of `model.json` and the `.npy` arrays that it names. It holds no pickle."""

import hashlib
import io
import json
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from dtdask.core import faults, files, limits, urls
from dtdask.core.digests import digest
from dtdask.core.errors import InputError
from dtdask.core.npy import parsing_header

FORMAT, VERSION = "dtdask-model", 2


def write_model(url: str, contents: Mapping[str, Any], options: files.Options = None) -> None:
    """`contents` is plain data, arrays and estimators. The file appears whole or not at all."""
    arrays: list[np.ndarray] = []
    header = {"format": FORMAT, "version": VERSION} | _encode(contents, arrays)
    with files.writing(url, options) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(header, indent=1))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def contents_digest(contents: Mapping[str, Any]) -> str:
    """A name for the contents that is the same before they are written and after they are read."""
    arrays: list[np.ndarray] = []
    header = _encode(contents, arrays)
    return digest([header, [hashlib.blake2b(array.tobytes()).hexdigest() for array in arrays]])


def is_model(url: str, options: files.Options = None) -> bool:
    with faults.storage_errors(url):
        fs, path = files.locate(url, options)
        return fs.isfile(path) and fs.size(path) > 40 and fs.cat_file(path, start=0, end=40)[30:] == b"model.json"


def read_model(url: str, estimators: Mapping[str, type], options: files.Options = None) -> dict[str, Any]:
    """What `write_model` wrote. Only the classes in `estimators` are ever built."""
    name, content = urls.redact(url), files.read_bytes(url, options, limits.LOADED_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if (size := sum(member.file_size for member in archive.infolist())) > limits.LOADED_BYTES:
                raise InputError(f"{name}: it claims {size:,} bytes, past the limit of {limits.LOADED_BYTES:,}")
            header = json.loads(archive.read("model.json"))
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']}")
            limits.check_version(name, "model", header["version"], VERSION)
            return _decode(header, archive, estimators)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{name}: it is damaged, or is not a dtdask model ({error})") from None


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append(value.astype(str) if value.dtype == object else value)
        return {"array": f"{len(arrays) - 1}.npy", "shape": list(value.shape)}
    if hasattr(value, "get_params"):
        fitted = {name: item for name, item in vars(value).items() if name.endswith("_")}
        parts = {"settings": value.get_params(deep=False), "fitted": fitted}
        return {"estimator": type(value).__name__} | _encode(parts, arrays)
    if isinstance(value, Mapping):
        return {key: _encode(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, archive: zipfile.ZipFile, estimators: Mapping[str, type]) -> Any:
    if isinstance(value, list):
        return [_decode(item, archive, estimators) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"array", "shape"}:
        with parsing_header:
            return _read_array(archive.read(value["array"]), value["shape"])
    decoded = {key: _decode(item, archive, estimators) for key, item in value.items()}
    if value.keys() != {"estimator", "settings", "fitted"}:
        return decoded
    estimator = estimators[decoded["estimator"]](**decoded["settings"])
    vars(estimator).update({name: item for name, item in decoded["fitted"].items() if name.endswith("_")})
    return estimator


def _read_array(content: bytes, listed: list[int]) -> np.ndarray:
    file = io.BytesIO(content)
    np.lib.format.read_magic(file)
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    if list(shape) != listed or np.prod(shape, dtype=float) * dtype.itemsize > len(content):
        raise ValueError(f"an array claims the shape {shape}, and has {len(content):,} bytes")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)
