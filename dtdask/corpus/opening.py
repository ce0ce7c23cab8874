"""From what users name (a file, folder, glob, archive, manifest or array) to a corpus."""

import glob
import os
import posixpath
import re
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import xarray as xr
from fsspec.utils import glob_translate

from dtdask.core import files, urls
from dtdask.core.errors import ClipError, InputError
from dtdask.core.provenance import Notes, listed
from dtdask.corpus import manifest, published
from dtdask.corpus.corpus import Corpus, complete
from dtdask.corpus.folders import Found, clips_in_file, find_clips, labels_and_splits, passed_over
from dtdask.corpus.listing import Entry, folder_entry, list_tree, look_up, visible
from dtdask.corpus.own_tables import bases_of
from dtdask.video.framing import Frames, Resize
from dtdask.video.sources import KIND_OF_SUFFIX


def open_video(
    source: urls.Location,
    *,
    frames: Frames = None,
    resize: Resize = None,
    fps: float | None = None,
    color: bool = False,
    chunks: int | dict[str, int] | None = None,
    storage_options: files.Options = None,
) -> xr.DataArray:
    """One clip, at any fsspec URL, as a lazy (time, y, x) array of upright gray frames from 0 to 255.

    Pixels are uint8, or float32 for deeper sources; with `color`, they are (time, y, x, channel) RGB.
    `frames` is (start, stop); `resize` is (height, width) or a factor; `fps` drops frames down to that rate;
    `chunks` is a number of frames. Any slice or chunking equals a plain sequential decode.
    """
    corpus = open_one(source, storage_options)
    return corpus.video(0, frames=frames, resize=resize, fps=fps, color=color, chunks=chunks)


def open_one(source: Any, storage_options: files.Options = None) -> Corpus:
    """A corpus that must be a single clip."""
    corpus = open_corpus(source, storage_options=storage_options)
    if len(corpus) != 1:
        example = corpus.clips["path"].iat[0]
        raise InputError(f"{corpus.name}: it holds {len(corpus):,} clips, and one is needed, such as {example}")
    return corpus


def open_corpus(
    source: Any,
    *,
    labels: Sequence[Any] | None = None,
    ucla_classes: int | None = None,
    storage_options: files.Options = None,
) -> Corpus:
    """List the clips of a file, folder, glob, ZIP archive or CSV manifest, at any fsspec URL. No video is read.

    `source` may also be a DataFrame with a manifest's columns, an array, or a list of paths or arrays, with one of
    `labels` for each. `ucla_classes` picks the 50, 9 or 8 classes of the UCLA database.
    """
    notes = Notes()
    if isinstance(source, Corpus):
        corpus, notes = source, Notes(source.notes)
    elif isinstance(source, str | os.PathLike):
        typed = os.fspath(source)
        found = _list_clips(typed, storage_options)
        if passed := found.attrs.pop("passed_over", None):
            notes.add(f"{urls.redact(typed)}: these files are not read as footage, and were passed over: {passed}.")
        corpus = Corpus(complete(found), urls.redact(typed), storage_options)
    elif isinstance(source, pd.DataFrame):
        rows = manifest.parse_cells(manifest.cells_of_table(source, "the table"), "the table")
        corpus = Corpus(
            complete(_with_sources(rows, urls.absolute("."), storage_options)), "the table", storage_options
        )
    else:
        corpus = _corpus_of_items([source] if hasattr(source, "shape") else list(source), storage_options)
    clips = corpus.clips
    if clips.empty:
        raise InputError(f"{corpus.name}: it holds no clips")
    if labels is not None:
        if len(labels) != len(clips):
            raise InputError(f"there are {len(labels):,} labels for {len(clips):,} clips")
        clips = clips.assign(label=[str(label) for label in labels])
    if ucla_classes is not None:
        clips = published.regroup_ucla(clips, ucla_classes, corpus.name)
    spellings = pd.Series(clips["label"].unique(), dtype=object)
    for _, alike in spellings.groupby(spellings.str.casefold()):
        if len(alike) > 1:
            notes.add(f"The labels {listed(alike)} differ only in their capitals, and count as different classes.")
    return replace(corpus, clips=clips, notes=notes)


def _corpus_of_items(items: list[Any], options: files.Options) -> Corpus:
    arrays = {f"array {number}": item for number, item in enumerate(items) if hasattr(item, "shape")}
    paths = [f"array {number}" if hasattr(item, "shape") else os.fspath(item) for number, item in enumerate(items)]
    clips = complete(_with_sources(pd.DataFrame({"path": paths}, dtype=str), urls.absolute("."), options))
    for row in clips.index[clips["path"].isin(list(arrays))]:
        name = paths[row]
        clips.loc[row, ["url", "kind", "size", "version"]] = name, "memory", arrays[name].nbytes, uuid.uuid4().hex
    folders = [urls.parent(url) + "/" for url in clips["url"]]
    clips["root"] = os.path.commonprefix(folders).rpartition("/")[0]  # noqa: RUF071
    return Corpus(clips, "the list of clips", options, arrays)


def _list_clips(typed: str, options: files.Options) -> pd.DataFrame:
    url, name = urls.absolute(typed), urls.redact(typed)
    suffix = urls.suffix(url)
    if suffix == ".zip" and not url.startswith("zip://") and files.is_file(url, options):
        return _list_tree(f"zip://::{url}", name, options)
    if posixpath.basename(url).lower() in published.LAYOUTS:
        return _list_tree(urls.parent(url), posixpath.dirname(name), options)
    # A name that looks like a file's is asked for first; any other is listed first, which tells more of bad keys.
    if not (suffix and files.is_file(url, options)) and not os.path.isfile(url):
        if (clips := _list_folder(url, name, options)) is not None:
            return clips
        if not files.is_file(url, options):
            return _list_pattern(url, name, options)
    if suffix in manifest.SUFFIXES:
        return _list_manifest(url, name, options)
    return _list_file(url, name, look_up([url], options)[url][1], options)


def _list_manifest(url: str, name: str, options: files.Options) -> pd.DataFrame:
    cells = manifest.read_cells(url, options)
    rows, (first, *others) = manifest.parse_cells(cells, name), bases_of(url, cells.columns, options)
    clips = _with_sources(rows, first, options)
    for base in others:
        if (is_lost := clips["version"] == "").any():
            clips[is_lost] = _with_sources(rows[is_lost], base, options)
    return clips


def _list_folder(url: str, name: str, options: files.Options) -> pd.DataFrame | None:
    if url.startswith("http") or not (urls.is_url(url) or os.path.isdir(url)):
        return None
    tree = list_tree(url, options)
    if files.MARKER in tree:
        raise InputError(f"{name}: dtdask wrote this, and it holds no footage; pixels are needed here")
    if tree.keys() & {"zarr.json", ".zarray", ".zgroup"}:
        return _list_file(url, name, folder_entry(tree.items()), options, "zarr")
    return _list_tree(url, name, options, tree) if tree or os.path.isdir(url) else None


def _list_file(url: str, name: str, entry: Entry, options: files.Options, kind: str = "") -> pd.DataFrame:
    found = clips_in_file("", url, kind or KIND_OF_SUFFIX.get(urls.suffix(url), "video"), entry, options)
    if not found:
        raise ClipError(f"{name}: it holds no array that could be a video")
    return _table(found, [name] * len(found), [url] * len(found)).assign(root=urls.parent(url))


def _list_pattern(url: str, name: str, options: files.Options) -> pd.DataFrame:
    """What is left when nothing has the name itself: a glob, or one member of a container."""
    head, chain, tail = urls.split_chain(url)
    if "#" in head and (member := _with_sources(pd.DataFrame({"path": [url]}), "", options))["version"].iat[0]:
        return member.assign(path=name, root=urls.parent(url.rpartition("#")[0]))
    if glob.has_magic(head) and not url.startswith("http"):
        fixed = re.split(r"[*?]", head)[0] if re.search(r"[*?]", head) else head.partition("[")[0]
        root = urls.parent(fixed + chain + tail)
        if not files.exists(root, options):  # a bracket before the first star was part of the pattern
            fixed = fixed.partition("[")[0]
            root = urls.parent(fixed + chain + tail)
        pattern = head[fixed.rfind("/") + 1 :]
        matches = re.compile(glob_translate(pattern) + "|" + glob_translate(pattern + "/**")).match
        tree = {path: entry for path, entry in list_tree(root, options).items() if matches(path)}
        if tree:
            return _list_tree(root, name.removesuffix(pattern), options, tree)
        raise InputError(f"{name}: no file matches this pattern")
    raise ClipError(f"{name}: no such file or folder")


def _list_tree(root: str, name: str, options: files.Options, tree: dict[str, Entry] | None = None) -> pd.DataFrame:
    tree = visible(list_tree(root, options) if tree is None else tree)
    if (rows := published.published_layout(root, tree, options)) is not None:
        return _with_sources(rows, root, options)
    found = find_clips(root, tree, options)
    shown = [urls.below(name, clip.name) if urls.is_url(name) else posixpath.join(name, clip.name) for clip in found]
    labels, splits = labels_and_splits(found)
    if all(scenes := [published.ucla_scene(clip.name) for clip in found]):
        labels = scenes
    clips = _table(found, shown, [urls.below(root, clip.name) for clip in found])
    clips = clips.assign(label=labels, split=splits, root=root)
    clips.attrs["passed_over"] = passed_over(tree, found)
    return clips


def _table(found: list[Found], paths: list[str], addresses: list[str]) -> pd.DataFrame:
    paths = [f"{path}#{clip.member}" if clip.shared else path for clip, path in zip(found, paths, strict=True)]
    return pd.DataFrame(found, columns=Found._fields).assign(path=paths, url=addresses)


def _with_sources(clips: pd.DataFrame, folder: str, options: files.Options) -> pd.DataFrame:
    """Add where each `path` leads. One that leads nowhere is kept, to be named when it is read."""
    codes, distinct = pd.factorize(clips["path"])
    paths = distinct.tolist()
    addresses = [urls.join(folder, path) for path in paths]
    known = look_up(addresses, options)
    containers = {url: _split_member(url) for url in addresses if "#" in url and url not in known}
    known |= look_up({container for container, _ in containers.values()}, options)
    rows = []
    for path, url in zip(paths, addresses, strict=True):
        container, member = containers.get(url, (url, ""))
        spelling, entry = known.get(container, (url, Entry(0, "")))
        kind = KIND_OF_SUFFIX.get(urls.suffix(spelling), "frames" if entry.is_folder else "video")
        shown = urls.redact(path) if "://" in path else path
        rows.append((shown, spelling, kind, member, entry.size, entry.version, entry.modified))
    sources = pd.DataFrame(rows, columns=["path", "url", "kind", "member", "size", "version", "modified"]).take(codes)
    found = {name: sources[name].array for name in sources if name == "path" or name not in clips}
    return clips.assign(**found, root=folder)


def _split_member(url: str) -> tuple[str, str]:
    head, chain, tail = urls.split_chain(url)
    container, mark, member = head.rpartition("#")
    holds_members = KIND_OF_SUFFIX.get(urls.suffix(container)) != "video" and ("*" in member or urls.suffix(container))
    return (container + chain + tail, member) if mark and holds_members else (url, "")
