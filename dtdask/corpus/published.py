"""The public benchmarks, in the layouts in which they are downloaded."""

import posixpath
import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from dtdask.core import files, urls
from dtdask.core.errors import ClipError, InputError
from dtdask.corpus.listing import Entry
from dtdask.video.matlab import MatlabReader, whole
from dtdask.video.reader import Source, parsing
from dtdask.video.sources import reading

_UCLA_NAME = re.compile(r"ucladb_(.+?)_\d+s\d+")
_LABEL_FIELDS = ("class", "label", "classname", "class_name", "classlabel", "category", "classid")


def published_layout(root: str, tree: dict[str, Entry], options: files.Options) -> pd.DataFrame | None:
    """The rows of a manifest, relative to `root`, if the tree holds exactly one known benchmark."""
    keys = [name for name in tree if name.count("/") <= 2 and posixpath.basename(name).lower() in LAYOUTS]
    if len(keys) == 1:
        folder = posixpath.dirname(keys[0])
        beside = {name.lower(): name for name in tree if posixpath.dirname(name) == folder}

        def sibling(name: str) -> str:
            found = beside.get(posixpath.join(folder, name).lower())
            if found is None:
                raise InputError(f"{urls.redact(urls.join(root, keys[0]))}: {name} must be beside it")
            return urls.join(root, found)

        rows = LAYOUTS[posixpath.basename(keys[0]).lower()](sibling, options)
        return rows.assign(path=[_as_stored(posixpath.join(folder, path), tree) for path in rows["path"]])
    return None


def _as_stored(path: str, tree: dict[str, Entry]) -> str:
    return path + ".mat" if path not in tree and path + ".mat" in tree else path


def _ucla_patches(sibling: Callable[[str], str], options: files.Options) -> pd.DataFrame:
    url = sibling("ImageMaster.mat")
    records = _image_master(url, options)
    roots, classes = _field(records, ("root",), url), _field(records, ("class",), url)
    return pd.DataFrame({
        "path": [f"ucla_patches.mat#imgdb/{number}" for number in range(1, len(records) + 1)],
        "label": [ucla_scene(root) or label for root, label in zip(roots, classes, strict=True)],
    })  # fmt: skip


def _dyntex_plus_plus(sibling: Callable[[str], str], options: files.Options) -> pd.DataFrame:
    url = sibling("dyntex++_info.mat")
    records = _image_master(url, options)
    paths = [path.replace("\\", "/").removeprefix("./").lstrip("/") for path in _field(records, ("filepath",), url)]
    return pd.DataFrame({"path": paths, "member": "subv", "label": _field(records, _LABEL_FIELDS, url)})


def _ucsd_traffic(sibling: Callable[[str], str], options: files.Options) -> pd.DataFrame:
    master, tests = sibling("ImageMaster"), sibling("EvalSet_test")
    records = _text_rows(master, r"\s+", options)
    for record in records:
        if len(record) != 3:
            raise InputError(f"{urls.redact(master)}: {' '.join(record)!r} is not an index, a name and a class")
    folds = [""] * len(records)
    for fold, numbers in enumerate(_text_rows(tests, r"[,\s]+", options)):
        for number in filter(None, numbers):
            if not number.isdecimal() or int(number) >= len(records):
                raise InputError(f"{urls.redact(tests)}: {number!r} is not the index of one of {len(records)} clips")
            folds[int(number)] = str(fold)
    paths = [f"video/{name.removesuffix('.avi')}.avi" for _, name, _ in records]
    # The first frame of every clip is damaged at the source.
    return pd.DataFrame({"path": paths, "label": [label for *_, label in records], "fold": folds, "start": 1})


LAYOUTS = {"ucla_patches.mat": _ucla_patches, "dyntex++_info.mat": _dyntex_plus_plus, "evalset_test": _ucsd_traffic}
"""The file that marks each layout."""


def ucla_scene(name: str) -> str:
    """The 50-class label in the name of a UCLA file, or nothing."""
    match = _UCLA_NAME.match(posixpath.basename(name))
    return match[1] if match else ""


def regroup_ucla(clips: pd.DataFrame, classes: int, name: str) -> pd.DataFrame:
    """From UCLA's 50 scenes to its 9 kinds of texture, or to the 8 without plants."""
    if classes not in (50, 9, 8):
        raise InputError(f"UCLA has 50, 9 or 8 classes, not {classes}")
    if not all(ucla_scene(path) or "ucla_patches.mat" in path.lower() for path in clips["path"]):
        raise InputError(f"{name}: this is not the UCLA database, so a number of UCLA classes does not apply")
    if classes == 50:
        return clips
    kinds = clips["label"].str.partition("-")[0].replace("candle", "fire")
    return clips.assign(label=kinds)[(kinds != "plant") | (classes == 9)].reset_index(drop=True)


def _text_rows(url: str, separator: str, options: files.Options) -> list[list[str]]:
    lines = (line.strip() for line in files.read_text(url, options, 1 << 24).splitlines())
    return [re.split(separator, line) for line in lines if line and not line.startswith("#")]


def _image_master(url: str, options: files.Options) -> list[dict[str, str]]:
    source = Source(url, "matlab", options=options)
    try:
        with reading(source) as reader, parsing(source, MatlabReader.what):
            assert isinstance(reader, MatlabReader)
            variables = reader.variables()
            records = variables.get("imagemaster")
            if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
                raise ClipError(f"it has no cell of structs named imagemaster; it holds {', '.join(variables)}")
            return [{field.lower(): _as_text(value) for field, value in record.items()} for record in records]
    except ClipError as error:
        raise InputError(f"{urls.redact(url)}: {error}") from None


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    is_number = getattr(value, "shape", None) in ((1, 1), (1,), ())
    return f"{whole(value).item():g}" if is_number else ""


def _field(records: list[dict[str, str]], names: tuple[str, ...], url: str) -> list[str]:
    for name in names:
        if all(record.get(name) for record in records):
            return [record[name] for record in records]
    wanted, present = " or ".join(names), ", ".join(records[0])
    raise InputError(f"{urls.redact(url)}: imagemaster has no field {wanted}; its fields are {present}")
