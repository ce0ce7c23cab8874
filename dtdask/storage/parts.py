"""The immutable files in which tasks leave their rows until the store is compacted."""

import zipfile
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dtdask.core import faults, files, urls
from dtdask.core.errors import InputError

FOLDER = "parts"


class Part(NamedTuple):
    """What a part holds, less the features. It may be share i of n of its clips' frames."""

    name: str
    keys: np.ndarray  # of its clips
    whole: np.ndarray  # for each of them, whether nothing went wrong
    samples: np.ndarray  # whose `clip` counts the keys
    share: tuple[int, int] = (0, 1)


def write_arrays(store: str, name: str, arrays: Mapping[str, np.ndarray], options: files.Options) -> None:
    with files.writing(urls.join(store, f"{FOLDER}/{name}"), options) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_arrays(
    store: str, name: str, options: files.Options, wanted: tuple[str, ...] | None = None
) -> dict[str, np.ndarray] | None:
    """None if the file is absent or damaged: its work is simply done again."""
    url = urls.join(store, f"{FOLDER}/{name}")
    try:
        with faults.storage_errors(url), files.open_ranged(*files.locate(url, options)) as file:
            if not zipfile.is_zipfile(file):
                return None
            file.seek(0)
            with np.load(file, allow_pickle=False) as arrays:
                return {key: arrays[key] for key in wanted or arrays}
    except (InputError, ValueError, KeyError, EOFError):
        return None


def write_part(store: str, part: Part, features: np.ndarray, options: files.Options) -> Part:
    arrays = {field: np.asarray(getattr(part, field)) for field in Part._fields[1:]}
    write_arrays(store, part.name, arrays | {"features": features}, options)
    return part


def read_parts(store: str, names: list[str], options: files.Options) -> list[Part]:
    found = ((name, read_arrays(store, name, options, Part._fields[1:])) for name in names)
    return [Part(name, a["keys"], a["whole"], a["samples"], tuple(a["share"].tolist())) for name, a in found if a]


def read_features(store: str, name: str, options: files.Options) -> np.ndarray:
    arrays = read_arrays(store, name, options, ("features",))
    if arrays is None:
        files.remove(urls.join(store, f"{FOLDER}/{name}"), options)
        raise InputError(f"{urls.redact(store)}: its part {name} is damaged or gone; run the command again to redo it")
    return arrays["features"]
