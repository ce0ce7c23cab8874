"""The key of each clip: a name for its pixels that survives a move, a change of owner, or a new signing of its link.

A source's signature comes from its content. It is taken only when the storage says that the source may have changed.
"""

import hashlib
import posixpath
import re
from collections import defaultdict
from dataclasses import replace
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from dtdask.core import files, tasks, urls
from dtdask.core.digests import digest, digest_rows
from dtdask.core.errors import ClipError
from dtdask.corpus.corpus import Corpus
from dtdask.corpus.listing import list_tree
from dtdask.engine.failures import CRASH, Failures
from dtdask.engine.sweep import check_visible
from dtdask.storage.lock import READ_ONLY
from dtdask.storage.parts import Parts
from dtdask.video.framing import Clip
from dtdask.video.reader import Source
from dtdask.video.sources import cause_of

_HASHED_WHOLE, _SAMPLED = 1 << 20, 1 << 16  # bytes
_TAGGED_BY_CONTENT = ("s3://", "s3a://", "gs://", "gcs://", "zip://")
_MOST_PARTS = 16
_COLUMNS = ("location", "version", "signature")


class Keys(NamedTuple):
    """A value for each clip of a corpus. A clip that was never reached has a blank signature and key."""

    keys: list[str]
    places: list[str]  # where the clip is, and which frames and pixels of its source it has
    signatures: list[str]  # the first half is from the content alone, and the second may be from its time too
    unreachable: Failures  # these have the key that they had when they were last seen


def clip_keys(corpus: Corpus, parts: Parts) -> Keys:
    """`parts` remembers the signatures from run to run. Equal clips get different keys, so each has its own results."""
    clips = corpus.clips
    addresses, members = [urls.unsigned(url) for url in clips["url"].tolist()], clips["member"].tolist()
    locations, versions = digest_rows(addresses, members), digest_rows(clips["version"].tolist())
    known = _read_signatures(parts)
    last_seen = {location: signature for (location, _), signature in known.items()}
    pairs = list(zip(locations, versions, strict=True))
    unknown = {pair: number for number, pair in enumerate(pairs) if pair not in known}
    signed = dict(zip(unknown, _sign(corpus.sources(list(unknown.values()))), strict=True))
    fresh = {pair: signature for pair, signature in signed.items() if isinstance(signature, str)}
    days = corpus.days
    by_day: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
    for pair, signature in fresh.items() if parts.lock != READ_ONLY else ():
        by_day[days[unknown[pair]]][pair] = signature
    for day, own in by_day.items():
        _write_signatures(replace(parts.below(day), days=("",)), own)
    known |= fresh

    signatures = [known.get(pair) or last_seen.get(pair[0], "") for pair in pairs]
    unreachable = Failures({number: str(signed[pair]) for number, pair in enumerate(pairs) if pair not in known})
    regions = [clips[name].tolist() for name in Clip._fields[1:]]
    cameras = [days, clips["group"].tolist()] if corpus.is_dated else []  # each day keeps its own results
    names = [posixpath.basename(urls.split_chain(address)[0].partition("?")[0]) for address in addresses]
    contents = pd.Series(digest_rows(signatures, names, members, *regions, *cameras), dtype=object)
    # Among copies, the one that was seen first keeps its key.
    seniority = {pair: rank for rank, pair in enumerate(known)}
    by_age = contents.take(np.argsort([seniority.get(pair, -1) for pair in pairs], kind="stable"))
    keys = digest_rows(contents.tolist(), by_age.groupby(by_age, sort=False).cumcount().sort_index().tolist())
    keys = [signature and key for signature, key in zip(signatures, keys, strict=True)]
    return Keys(keys, digest_rows(locations, *regions), signatures, unreachable)


def _read_signatures(parts: Parts, names: list[str] | None = None) -> dict[tuple[str, str], str]:
    known: dict[tuple[str, str], str] = {}
    for name in parts.names() if names is None else names:
        locations, versions, signatures = (
            array.astype(str).tolist() for array in parts.arrays(name, _COLUMNS).values()
        )
        known.update(zip(zip(locations, versions, strict=True), signatures, strict=True))
    return known


def _write_signatures(parts: Parts, fresh: dict[tuple[str, str], str]) -> None:
    """Each run adds a part. Now and then all but the first, which is usually most of them, are joined."""
    names = parts.names()
    joined = names[1:] if len(names) >= _MOST_PARTS else []
    rows = np.array([(*pair, value) for pair, value in (_read_signatures(parts, joined) | fresh).items()], "S32")
    parts.write(f"{int(names[-1]) + 1 if names else 0:08d}", {}, dict(zip(_COLUMNS, rows.T, strict=True)))
    parts.remove(joined)


def _sign(sources: list[Source]) -> list[str | ClipError]:
    signatures: list[str | ClipError] = [_signature_from_tag(source) for source in sources]
    untagged = [number for number, signature in enumerate(signatures) if not signature]
    found = tasks.map_in_batches(_signature_from_content, [sources[n] for n in untagged], 1024, may_crash=True)
    for number, signature in zip(untagged, found, strict=True):
        signatures[number] = ClipError(CRASH) if signature is tasks.CRASHED else signature
    return signatures


def _signature_from_tag(source: Source) -> str:
    if not source.version or not (source.kind in ("memory", "snapshots") or source.url.startswith(_TAGGED_BY_CONTENT)):
        return ""
    md5 = re.fullmatch(r'\d+:"([0-9a-f]{32})"', source.version)
    return md5[1] if md5 else digest(source.version)


def _signature_from_content(source: Source) -> str | ClipError:
    """The MD5 of a small file. For a large one or a folder, that of a sample, and the time of its last change."""
    try:
        url, changed = source.url, _unless_moved(source.url, source.version)
        if source.kind in ("frames", "zarr") and (tree := list_tree(url, source.options)):
            changed = digest(sorted((name, _unless_moved(url, entry.version)) for name, entry in tree.items()))
            url = urls.below(url, max(tree, key=lambda name: (tree[name].size, name)))
        fs, path = files.locate(url, source.options)
        size = source.size if url == source.url and source.size and not source.member else fs.size(path) or 0
        if size <= _HASHED_WHOLE:
            sample = fs.cat_file(path)
        else:
            with files.open_ranged(fs, path, size) as file:
                sample = b"".join(_read_at(file, at) for at in (0, size // 2, size - _SAMPLED))
    except Exception as error:
        cause = cause_of(error, source)
        check_visible(source)
        return ClipError(cause)
    md5 = hashlib.md5(sample, usedforsecurity=False).hexdigest()
    return md5 if size <= _HASHED_WHOLE and url == source.url else md5[:16] + digest([size, changed])[:16]


def _read_at(file: IO[bytes], place: int) -> bytes:
    file.seek(place)
    return file.read(_SAMPLED)


def _unless_moved(url: str, version: str) -> str:
    """A local file's version ends with the time of its last move or change of owner, which says nothing of pixels."""
    return version if urls.is_url(url) else version.rpartition(":")[0]
