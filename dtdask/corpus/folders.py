"""The clips in a tree of files, and the classes and splits that its folders name."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from dtdask.core import files, urls
from dtdask.core.errors import ClipError
from dtdask.core.provenance import listed
from dtdask.corpus.listing import Entry, folder_entry
from dtdask.video.reader import Source
from dtdask.video.sequences import IMAGE_SUFFIXES, sequences
from dtdask.video.sources import CONTAINERS, KIND_OF_SUFFIX, reading

_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_DOCUMENT = re.compile(r"\.(txt|md|[ct]sv|json|xml|ya?ml|toml|html|pdf|log|db|ini|model|py|ipynb|srt)", re.IGNORECASE)
_VALIDATION = ("val", "valid", "validation")


class Found(NamedTuple):
    name: str  # relative to the root
    kind: str
    member: str
    size: int
    version: str
    shared: bool = False  # the file or folder holds other clips too


def find_clips(root: str, tree: dict[str, Entry], options: files.Options) -> list[Found]:
    """Every video, array and sequence of numbered images in the tree, in natural order."""
    clips: list[Found] = []
    images: dict[str, list[str]] = defaultdict(list)
    stores: dict[str, list[tuple[str, Entry]]] = defaultdict(list)
    for name, entry in tree.items():
        kind = KIND_OF_SUFFIX.get(posixpath.splitext(name)[1].lower())
        if ".zarr/" in name:
            stores[name.partition(".zarr/")[0] + ".zarr"].append((name, entry))
        elif kind in ("image", "tiff"):
            images[posixpath.dirname(name)].append(posixpath.basename(name))
        elif kind:
            clips += clips_in_file(root, name, kind, entry, options)
    for name, entries in stores.items():
        clips += clips_in_file(root, name, "zarr", folder_entry(entries), options)
    stems = {posixpath.splitext(clip.name)[0] for clip in clips} | {clip.name for clip in clips} if images else set()
    for folder, names in images.items():
        not_thumbnails = [name for name in names if posixpath.splitext(posixpath.join(folder, name))[0] not in stems]
        clips += _clips_of_images(root, folder, not_thumbnails, tree, options)
    return sorted(clips, key=lambda clip: (natural_order(clip.name), clip.name))


def clips_in_file(root: str, name: str, kind: str, entry: Entry, options: files.Options) -> list[Found]:
    if kind in CONTAINERS:
        source = Source(urls.below(root, name), kind, "", entry.size, entry.version, options=options)
        with suppress(ClipError), reading(source) as reader:  # a damaged file is listed, and named when it is read
            members = reader.member_names()
            if len(members) != 1:
                return [Found(name, kind, m, entry.size // len(members), entry.version, True) for m in members]
    return [Found(name, kind, "", entry.size, entry.version)]


def _clips_of_images(
    root: str, folder: str, names: list[str], tree: dict[str, Entry], options: files.Options
) -> Iterator[Found]:
    def has_pages(name: str) -> bool:
        if KIND_OF_SUFFIX[urls.suffix(name)] != "tiff":
            return False
        with suppress(ClipError), reading(Source(urls.below(root, name), "tiff", options=options)) as reader:
            return len(reader.member_names()) > 1 or reader.header().frames > 1
        return True

    numbered = sequences(names).items()
    runs = {pattern: frames for pattern, frames in numbered if not has_pages(posixpath.join(folder, frames[0]))}
    for pattern, frames in runs.items():
        entry = folder_entry((frame, tree[posixpath.join(folder, frame)]) for frame in frames)
        yield Found(folder, "frames", pattern, entry.size, entry.version, len(runs) > 1)
    for name in set(names).difference(*runs.values()):
        path = posixpath.join(folder, name)
        if KIND_OF_SUFFIX[urls.suffix(name)] == "tiff":
            yield from clips_in_file(root, path, "tiff", tree[path], options)


def passed_over(tree: dict[str, Entry], clips: list[Found]) -> str:
    """Such as `2 .braw, 1 .jpg`: the files that belong to no clip, less documents and the thumbnails of videos."""
    used = {clip.name for clip in clips}
    if len(used) == len(tree):
        return ""
    stems, left = used | {posixpath.splitext(name)[0] for name in used}, defaultdict(list)
    for name in tree.keys() - used:
        stem, extension = posixpath.splitext(name)
        is_thumbnail = stem in stems and extension.lower() in IMAGE_SUFFIXES
        if not (is_thumbnail or _DOCUMENT.fullmatch(extension) or ".zarr/" in name):
            left[posixpath.dirname(name)].append(posixpath.basename(name))
    counts: Counter[str] = Counter()
    for folder, names in left.items():
        frames = sequences(names).values() if folder in used else ()
        counts.update(urls.suffix(name) or "without an extension" for name in set(names).difference(*frames))
    return listed((f"{count:,} {extension}" for extension, count in sorted(counts.items())), 12)


def natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def labels_and_splits(clips: list[Found]) -> tuple[list[str], list[str]]:
    """A clip's class is its first folder, not counting `train` and `test` or one folder that wraps all the others."""
    folders = [clip.name if clip.kind == "frames" else posixpath.dirname(clip.name) for clip in clips]
    parts = {folder: [name for name in folder.split("/") if name] for folder in folders}
    split_of = dict.fromkeys(parts, "")
    is_clip = {clip.name for clip in clips if clip.kind == "frames"}
    while len({tuple(names[:1]) for names in parts.values()}) == 1 and all(
        len(names) > 1 + (folder in is_clip) for folder, names in parts.items()
    ):
        parts = {folder: names[1:] for folder, names in parts.items()}
    for level in (0, 1):
        named = {folder: names[level].lower() if len(names) > level else "" for folder, names in parts.items()}
        has_test = "test" in map(_SPLITS.get, named.values())
        meanings = _SPLITS | dict.fromkeys(_VALIDATION, "train" if has_test else "test")
        present = {meanings.get(name) for name in named.values()}
        # A folder beside both sides of a split belongs to neither. One named `train` alone may be a class.
        if None not in present or present >= {"train", "test"}:
            split_of = {folder: meanings.get(name, "") for folder, name in named.items()}
            parts = {folder: names[:level] + names[level + 1 :] for folder, names in parts.items()}
            break
    return [(parts[folder] or [""])[0] for folder in folders], [split_of[folder] for folder in folders]
