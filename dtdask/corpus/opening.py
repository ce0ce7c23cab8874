"""From what users name (a file, folder, glob, archive, manifest or array) to a corpus."""

import glob
import os
import posixpath
import re
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd
from fsspec.utils import glob_translate

from dtdask.core import files, urls
from dtdask.core.errors import ClipError, InputError
from dtdask.core.provenance import Notes, listed
from dtdask.corpus import manifest, published
from dtdask.corpus.corpus import Corpus, complete
from dtdask.corpus.folders import Found, clips_in_file, find_clips, labels_and_splits, passed_over
from dtdask.corpus.listing import Entry, folder_entry, list_tree, local_entry, look_up, visible
from dtdask.corpus.own_tables import bases_of
from dtdask.video.clip_pixels import ClipPixels
from dtdask.video.framing import Clip, Frames, Framing, Resize
from dtdask.video.reader import Source
from dtdask.video.sources import KIND_OF_SUFFIX

if TYPE_CHECKING:
    import xarray as xr


def open_video(
    source: urls.Location,
    *,
    frames: Frames = None,
    resize: Resize = None,
    fps: float | None = None,
    color: bool = False,
    chunks: int | dict[str, int] | None = None,
    storage_options: files.Options = None,
) -> "xr.DataArray":
    """Open one clip as a lazy array of upright frames.

    The file is indexed now, and its frames are decoded when they are needed. Any slice or chunking gives the same
    pixels as a plain decode from the start.

    Parameters
    ----------
    source : str or path
        A video, a folder of numbered images or an array file, on disk or at any fsspec URL.
    frames : str or tuple of (int, int), optional
        The frames of each clip to use, as "START:STOP" or (start, stop). They count from 0, and the stop is left out.
    resize : str, tuple of (int, int) or float, optional
        A new size in pixels, or a factor up to 4. A string is WIDTHxHEIGHT and a tuple is (height, width), so "320x240"
        and (240, 320) are the same size.
    fps : float, optional
        Frames are dropped, by their timestamps, down to this many a second. They are never repeated.
    color : bool, default=False
        Whether to give RGB in place of gray, along a last axis named `channel`.
    chunks : int or dict, optional
        The number of frames in each dask chunk, or that number under the key "time".
    storage_options : dict, optional
        Settings for fsspec, such as {"anon": True} for a public bucket.

    Returns
    -------
    xarray.DataArray of shape (time, y, x), or (time, y, x, channel)
        Pixels from 0 to 255. They are uint8, or float32 if the source has more than 8 bits. Along `time`, the
        coordinates are `time` (seconds from the source's first frame), `timestamp` (as stored) and `frame`.

    Examples
    --------
    >>> dt.open_video("camera.mp4").shape
    (48, 64, 96)
    >>> dt.open_video("camera.mp4", frames="10:20", resize="48x32", color=True).shape
    (10, 32, 48, 3)
    >>> dt.open_video("camera.mp4", resize=(32, 48)).shape
    (48, 32, 48)
    """
    from dtdask.video.lazy import labelled, lazy_pixels

    clip = open_pixels(source, Framing(frames, resize, fps), color, storage_options)
    return labelled(clip, lazy_pixels(clip, chunks))


def open_pixels(source: Any, framing: Framing, color: bool, storage_options: files.Options) -> ClipPixels:
    """A single clip. A local video needs no corpus, which takes longer to make than a tiny clip does to decode."""
    url = urls.absolute(source) if isinstance(source, str | os.PathLike) else ""
    if os.path.isfile(url) and KIND_OF_SUFFIX.get(urls.suffix(url)) == "video" and (entry := local_entry(url)):
        video = Source(url, size=entry.size, version=entry.version)
        return ClipPixels(video, Clip(), urls.redact(source), framing, color)
    return open_one(source, storage_options).pixels(0, framing, color)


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
    """List clips with their labels. No video is read.

    Parameters
    ----------
    source : str, path, DataFrame, array, list or Corpus
        A file, a folder, a glob, a ZIP archive or a CSV manifest, on disk or at any fsspec URL. In a folder, each
        clip's class is the first folder above it. It may also be a DataFrame with a manifest's columns, one (time, y,
        x) array, or a list of paths or arrays.
    labels : sequence of str, optional
        The class of each clip, in place of any that the source gives.
    ucla_classes : {50, 9, 8}, optional
        For the UCLA database, whether the classes are its 50 scenes or their 9 or 8 kinds.
    storage_options : dict, optional
        Settings for fsspec, such as {"anon": True} for a public bucket.

    Returns
    -------
    Corpus
        The clips. Every function that takes a corpus takes this too.

    Examples
    --------
    >>> dt.open_corpus("clips")
    <Corpus clips: 30 clips, 5 classes>
    >>> arrays = [np.zeros((10, 16, 16), np.uint8), np.ones((10, 16, 16), np.uint8)]
    >>> dt.open_corpus(arrays, labels=["wall", "floor"]).labels.tolist()
    ['wall', 'floor']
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
