"""Which files there are, with their sizes and versions."""

import errno
import os
import re
import unicodedata
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any, NamedTuple

from dtdask.core import digests, faults, files, urls
from dtdask.core.errors import InputError

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
_RESULT = re.compile(r"\.labels\.zarr/|\.overlay\.mp4$|\.event\.(jpg|mp4)$")
_ASKED_ONE_BY_ONE = 32  # for more remote files than this, one listing of their common folder is cheaper


class Entry(NamedTuple):
    size: int
    version: str
    is_folder: bool = False
    modified: float = 0  # seconds since 1970, if the storage says


def list_tree(url: str, options: files.Options = None, depth: int | None = None) -> dict[str, Entry]:
    """Every file under a folder, by its relative name."""
    with faults.storage_errors(url):
        if not urls.is_url(url):
            return dict(_walk(url, "", {os.path.realpath(url)}, depth or 1000))
        fs, root = files.locate(url, options)
        found = fs.find(root, detail=True)
    prefix = f"{root.rstrip('/')}/" if root else ""
    return {
        name.removeprefix(prefix): entry_of(info)
        for name, info in found.items()
        if name.startswith(prefix) and not name.endswith("/") and info["type"] == "file"
    }


def _walk(folder: str, prefix: str, above: set[str], depth: int) -> Iterator[tuple[str, Entry]]:
    """Follows links, which fsspec does not: corpora are often put together from them."""
    with os.scandir(folder) as found:
        items = list(found)
    for item in items:
        if not os.path.isdir(item):
            yield prefix + item.name, local_entry(item.path) or Entry(0, "")
        elif depth > 1 and not is_hidden(item.name) and (real := os.path.realpath(item)) not in above:
            yield from _walk(item.path, f"{prefix}{item.name}/", above | {real}, depth - 1)


def local_entry(path: str) -> Entry | None:
    try:
        status = os.stat(path)
    except OSError as error:
        if error.errno in (errno.EIO, errno.ESTALE):
            raise
        return None
    version = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    return Entry(status.st_size, version, status.st_mode & 0o170000 == 0o040000, status.st_mtime)


def entry_of(info: dict[str, Any]) -> Entry:
    version = files.version_of(info)
    if ":" not in version:  # a size alone does not show that a file is unchanged
        version += f":{uuid.uuid4().hex}"
    changed = info.get("LastModified") or info.get("mtime")
    modified = changed.timestamp() if isinstance(changed, datetime) else 0
    return Entry(info.get("size") or 0, version, info["type"] == "directory", modified)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def visible(tree: dict[str, Entry]) -> dict[str, Entry]:
    """Without hidden files, system folders, and what dtdask itself wrote."""
    ours = tuple(name.removesuffix(files.MARKER) for name in tree if name.endswith("/" + files.MARKER))
    return {
        name: entry
        for name, entry in tree.items()
        if not name.startswith(ours) and not _RESULT.search(name) and not any(map(is_hidden, name.split("/")))
    }


def folder_entry(entries: Iterable[tuple[str, Entry]]) -> Entry:
    """One entry for many files, whose version changes when any of them does."""
    ordered = sorted(entries)
    return Entry(
        sum(entry.size for _, entry in ordered), digests.digest([(name, entry[:3]) for name, entry in ordered]), True
    )


def look_up(addresses: Iterable[str], options: files.Options = None) -> dict[str, tuple[str, Entry]]:
    """For each URL that exists, its spelling on the storage and its entry. Folders are measured by their files."""
    found: dict[str, tuple[str, Entry]] = {}
    remote: dict[tuple[str, str], list[str]] = defaultdict(list)
    for url in addresses:
        if urls.is_url(url):
            head, _, tail = urls.split_chain(url)
            remote["zip://" if head.startswith("zip://") else "/".join(head.split("/")[:3]), tail].append(url)
            continue
        with faults.storage_errors(url):
            for spelling in _spellings(url):
                if entry := local_entry(spelling):
                    found[url] = spelling, folder_entry(list_tree(spelling).items()) if entry.is_folder else entry
                    break
    for (bucket, _), group in remote.items():
        few = len(group) <= _ASKED_ONE_BY_ONE or bucket.startswith("http")
        found |= _ask_each(group, options) if few else _ask_together(group, options)
    return found


def _spellings(url: str) -> Iterator[str]:
    """An accent can be stored as one character or as two, and macOS and keyboards differ. Two slashes may be a slip."""
    yield url
    if "//" in (path := url.partition("://")[2]) and "://" not in path:
        yield url.removesuffix(path) + re.sub("/+", "/", path)
    if not url.isascii():
        yield from (unicodedata.normalize(form, url) for form in ("NFC", "NFD"))


def _ask_each(addresses: list[str], options: files.Options) -> dict[str, tuple[str, Entry]]:
    def ask(url: str) -> tuple[str, Entry] | None:
        for spelling in _spellings(url):
            try:
                fs, path = files.locate(spelling, options)
                entry = entry_of(files.info_of(fs, path))
            except Exception as error:
                if not faults.is_storage_error(error):
                    raise
                faults.cause_in_file(error, url)
            else:
                return spelling, folder_entry(list_tree(spelling, options).items()) if entry.is_folder else entry
        return None

    with ThreadPoolExecutor(_ASKED_ONE_BY_ONE) as pool:
        return {url: answer for url, answer in zip(addresses, pool.map(ask, addresses), strict=True) if answer}


def _ask_together(addresses: list[str], options: files.Options) -> dict[str, tuple[str, Entry]]:
    _, chain, tail = urls.split_chain(addresses[0])
    common = os.path.commonprefix([urls.split_chain(url)[0] for url in addresses])  # noqa: RUF071
    root = urls.parent(common + chain + tail)
    listed: dict[str, Entry] = {}
    folders: dict[str, list[tuple[str, Entry]]] = defaultdict(list)
    try:
        tree = list_tree(root, options)
    except InputError:  # the right to read files need not come with the right to list them
        return _ask_each(addresses, options)
    for name, entry in tree.items():
        listed[urls.below(root, name)] = entry
    wanted = {spelling for url in addresses for spelling in _spellings(url)} - listed.keys()
    for url, entry in listed.items() if wanted else ():
        above = url
        while len(above := urls.parent(above)) > len(root):
            if above in wanted:
                folders[above].append((urls.split_chain(url)[0][len(urls.split_chain(above)[0]) + 1 :], entry))
    listed |= {folder: folder_entry(entries) for folder, entries in folders.items()}
    return {url: (name, listed[name]) for url in addresses for name in _spellings(url) if name in listed}
