"""A camera archive: a corpus in which each clip has a camera, and the instant at which its file began.

Its `clips` have more columns: `began`, `zone` and `day`; `is_newest`, for a camera's last file, which may still be
growing; and `is_context`, for the files just outside the time that was asked for.
"""

import math
import os
import posixpath
import time
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import files, urls
from dtdask.core.digests import digest
from dtdask.core.errors import ClipError, InputError
from dtdask.core.provenance import Notes, count, listed
from dtdask.corpus.corpus import Corpus, clip_name, complete
from dtdask.corpus.day_listing import list_days
from dtdask.corpus.listing import Entry, list_tree, local_entry, visible
from dtdask.corpus.names import NamePattern
from dtdask.corpus.opening import open_corpus
from dtdask.corpus.repeated_hour import Ambiguous, second_passes
from dtdask.corpus.wall_clock import as_iso, day_of, instant_of, parse_bound, parse_moment, zone_named
from dtdask.video.clocks import pauses_before
from dtdask.video.sources import CONTAINERS, KIND_OF_SUFFIX, header_or_none

_MARGIN = 3 * 3600  # seconds on each side of the time that is asked for, in which neighbours are looked for
_JUST_WRITTEN, _GROWTH_WAIT = 10, 1.0  # seconds


@dataclass(frozen=True)
class Clocks:
    """The options that give files their cameras and times, and choose among them."""

    names: str | None = None
    timezone: str | None = None
    since: Any = None
    until: Any = None

    @property
    def zone(self) -> str:
        return (self.timezone or "UTC").strip()

    def bounds(self) -> tuple[float, float]:
        zone_named(self.zone)
        since, until = (parse_bound(getattr(self, option), self.zone, option) for option in ("since", "until"))
        if until <= since:
            raise InputError("until must come after since. A day stands for its start, so give the day after the last")
        return since, until


@dataclass
class Archive:
    corpus: Corpus
    unnamed: list[dict[str, str]] = field(default_factory=list)  # footage that the pattern does not match
    unfinished: list[str] = field(default_factory=list)  # files that were seen to grow

    @property
    def without_context(self) -> Corpus:
        return self.corpus[~self.corpus.clips["is_context"].to_numpy(bool)] if self.corpus.is_dated else self.corpus


def open_archive(source: Any, clocks: Clocks, options: files.Options = None, snapshots: int = 2) -> Archive:
    """The corpus, dated if the names or the manifest give times. Each snapshot is a clip of so many, ending with it."""
    since, until = clocks.bounds()
    if clocks.names is None:
        archive = Archive(open_corpus(source, storage_options=options))
        if (moments := _recorded(archive.corpus)) is None:
            if clocks != Clocks():
                raise InputError(
                    f"{archive.corpus.name}: timezone, since and until need clock times. Give --names, or a column "
                    "`recorded` with dates and times such as 2026-10-25 14:30:00"
                )
            return archive
        clips = archive.corpus.clips
        clips = clips.assign(moment=moments, group=clips["group"].where(clips["group"] != "", "camera"))
    else:
        pattern = NamePattern(clocks.names)
        archive = Archive(_listed(source, pattern, (since, until), clocks.zone, options))
        clips = _named(archive, pattern)
    corpus, notes = archive.corpus, Notes(archive.corpus.notes)
    if clocks.timezone is None and any(moment.tzinfo is None for moment in clips["moment"]):
        notes.add("The times of the files are taken as UTC; --timezone names another zone.")
    clips = _dated(replace(corpus, clips=clips.reset_index(drop=True)), clocks, notes)
    clips = _without_growing(clips, archive.unfinished)
    clips, arrays = _with_snapshots(clips, snapshots, notes)
    archive.corpus = replace(corpus, clips=_within(clips, since, until), notes=notes, arrays=corpus.arrays | arrays)
    return archive


def _recorded(corpus: Corpus) -> list[datetime] | None:
    """A column named `recorded` that holds no time of day is the user's own."""
    cells, moments = corpus.clips["recorded"], {}
    if not cells.str.contains(r"\d:\d\d|\dT\d{4}").any():
        return None
    for number, cell in cells.drop_duplicates().items():
        try:
            moments[cell] = parse_moment(cell)
        except ValueError as error:
            raise InputError(
                f"{corpus.name}: {clip_name(corpus.clips, number)}: recorded is {cell!r}; {error}"
            ) from None
    return pd.Series([moments[cell] for cell in cells], dtype=object)


def _listed(
    source: Any, pattern: NamePattern, bounds: tuple[float, float], zone: str, options: files.Options
) -> Corpus:
    """A folder's files, with each image apart. Any other kind of corpus is listed as usual."""
    url = urls.absolute(source) if isinstance(source, str | os.PathLike) else None
    is_remote_folder = url and urls.is_url(url) and "*" not in url and not url.startswith(("http", "zip:"))
    if url is None or not (os.path.isdir(url) or (is_remote_folder and not files.is_file(url, options))):
        return open_corpus(source, storage_options=options)
    name = urls.redact(source)
    if bounds == (-math.inf, math.inf):
        tree = list_tree(url, options)
    else:
        margin = _MARGIN + 86400 * pattern.has_offset
        first = date.fromisoformat(day_of(bounds[0] - margin, zone)) if bounds[0] > 0 else date.min
        last = date.fromisoformat(day_of(bounds[1] + margin, zone)) if bounds[1] < math.inf else date.max
        tree = list_days(url, pattern, first, last, options)
    if not tree and not files.exists(url, options):
        raise ClipError(f"{name}: no such file or folder")
    found = [
        (path, KIND_OF_SUFFIX.get(posixpath.splitext(path)[1].lower()), entry) for path, entry in visible(tree).items()
    ]
    rows = [
        (urls.below(name, path), urls.below(url, path), kind, entry.size, entry.version, entry.modified)
        for path, kind, entry in sorted(found, key=lambda file: file[0])
        if kind
    ]
    table = pd.DataFrame(rows, columns=["path", "url", "kind", "size", "version", "modified"]).assign(root=url)
    return Corpus(complete(table.astype({"path": str, "url": str, "size": int})), name, options)


def _named(archive: Archive, pattern: NamePattern) -> pd.DataFrame:
    """The clips whose names match, with their `moment` and camera. Folders are not classes."""
    corpus, clips = archive.corpus, archive.corpus.clips
    addresses = [urls.split_chain(urls.redact(url))[0] if "?" in url or "::" in url else url for url in clips["url"]]
    found = [pattern.read(address) for address in addresses]
    is_named = np.array([named is not None for named in found], bool)
    if len(clips) and not is_named.any():
        raise InputError(f"{corpus.name}: no name ends like {pattern.text}; one of them is {clips['path'].iat[0]}")
    is_image = clips["kind"].isin(["image", "tiff"]).to_numpy()
    reason = f"its name does not end like {pattern.text}"
    archive.unnamed = [{"path": path, "reason": reason} for path in clips["path"][~is_named & ~is_image]]
    if len(images := clips["path"][~is_named & is_image]):
        notes = Notes(corpus.notes)
        notes.add(
            f"These images are passed over, since their names do not end like {pattern.text}: {listed(images, 3)}."
        )
        archive.corpus = replace(corpus, notes=notes)
    kept = [named for named in found if named]
    # With no camera in the pattern, each folder is one.
    cameras = [named.camera or posixpath.basename(named.lead.rpartition("/")[0]) or "camera" for named in kept]
    clips = clips[is_named].reset_index(drop=True)
    moments = pd.Series([named.moment for named in kept], dtype=object)
    return clips.assign(
        moment=moments, group=pd.Series(cameras, dtype=str), label=clips["label"].where(clips["row"] > 0, "")
    )


def _dated(corpus: Corpus, clocks: Clocks, notes: Notes) -> pd.DataFrame:
    """The clips in order of camera and time."""
    clips, moments = corpus.clips, corpus.clips["moment"].tolist()
    zones = [clocks.zone if clocks.timezone or not moment.utcoffset() else f"{moment:%z}" for moment in moments]
    began = np.array([instant_of(moment, clocks.zone) for moment in moments])
    later = np.array([instant_of(moment.replace(fold=1), clocks.zone) for moment in moments])
    repeated = clips[later > began].assign(day=[day_of(instant, clocks.zone) for instant in began[later > began]])
    for (camera, day), own in repeated.groupby(["group", "day"]):
        others = np.flatnonzero((clips["group"] == camera) & (later <= began))
        is_second, is_certain = _passes(corpus, own.index.to_numpy(), others, began, later)
        began[own.index[is_second]] = later[own.index[is_second]]
        if not is_certain:
            notes.add(
                f"The clocks went back on {day}, and nothing proves in which of the two hours each file of {camera} "
                "was recorded. None is lost, but some times may be an hour out. Names in UTC or with %z avoid that."
            )
    instants = list(zip(began.tolist(), zones, strict=True))
    texts = {"recorded": [as_iso(*pair) for pair in instants], "zone": zones}
    clips = clips.drop(columns="moment").assign(
        began=began, **{name: pd.Series(own, dtype=str) for name, own in texts.items()}
    )
    return clips.assign(day=clips["recorded"].str[:10]).sort_values(["group", "began", "url"], ignore_index=True)


def _passes(
    corpus: Corpus, own: np.ndarray, others: np.ndarray, began: np.ndarray, later: np.ndarray
) -> tuple[list[bool], bool]:
    earlier, after = others[began[others] < began[own].min()], began[others][began[others] > later[own].max()]
    probed = [*own, *earlier[np.argsort(began[earlier])[-1:]]]
    headers = files.concurrently(header_or_none, corpus.sources(probed), corpus.clips["url"].iat[own[0]])
    seconds = [header.seconds if header and header.rate else 0 for header in headers]
    modified = corpus.clips["modified"].take(own)
    ambiguous = list(map(Ambiguous, began[own], later[own], seconds, modified))
    return second_passes(
        ambiguous, began[probed[-1]] + seconds[-1] if len(earlier) else -math.inf, after.min(initial=math.inf)
    )


def _without_growing(clips: pd.DataFrame, unfinished: list[str]) -> pd.DataFrame:
    """An object in a bucket appears whole. A file on disk that was just written to is watched for a moment."""
    is_local = np.array([not urls.is_url(url) for url in clips["url"]], bool)
    fresh = clips[is_local & ((clips["modified"] - time.time()).abs() < _JUST_WRITTEN)].drop_duplicates(
        "group", keep="last"
    )
    if fresh.empty:
        return clips
    time.sleep(_GROWTH_WAIT)
    growing = fresh[
        [(local_entry(url) or Entry(0, "")).size != size for url, size in zip(fresh["url"], fresh["size"], strict=True)]
    ]
    unfinished += growing["path"].tolist()
    return clips[~clips["url"].isin(growing["url"])].reset_index(drop=True)


def _with_snapshots(clips: pd.DataFrame, length: int, notes: Notes) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Motion shows only between pictures, so the first few after a start or a pause have no clip of their own."""
    is_image, arrays = clips["kind"].isin(["image", "tiff"]), {}
    is_kept = ~is_image
    is_beside_video = is_image & clips["group"].isin(clips["group"][~is_image & ~clips["kind"].isin(CONTAINERS)])
    if is_beside_video.any():
        notes.add(f"{count(is_beside_video.sum(), 'image')} of cameras that record video are passed over.")
    versions = clips["version"].to_numpy(object, copy=True)
    for _, own in clips[is_image & ~is_beside_video].groupby("group"):
        pictures, sizes = list(zip(own["url"], own["began"].tolist(), strict=True)), own["size"].tolist()
        since_pause = pd.Series(pauses_before(own["began"].to_numpy()) > 0).cumsum()
        for last in np.flatnonzero(since_pause.groupby(since_pause).cumcount() >= length - 1).tolist():
            run, number = slice(last + 1 - length, last + 1), own.index[last]
            arrays[pictures[last][0]], is_kept[number] = pictures[run], True
            versions[number] = digest([[began for _, began in pictures[run]], sizes[run]])
    return clips.assign(kind=clips["kind"].where(~is_image, "snapshots"), version=versions)[is_kept], arrays


def _within(clips: pd.DataFrame, since: float, until: float) -> pd.DataFrame:
    """The clips that begin in this time, and each camera's nearest one on either side."""
    cameras = clips["group"]
    is_inside = (clips["began"] >= since) & (clips["began"] < until)
    is_beside = is_inside.groupby(cameras).shift(1, fill_value=False) | is_inside.groupby(cameras).shift(
        -1, fill_value=False
    )
    is_newest = clips["began"] == clips["began"].groupby(cameras).transform("max")
    return clips.assign(is_context=~is_inside, is_newest=is_newest)[is_inside | is_beside].reset_index(drop=True)
