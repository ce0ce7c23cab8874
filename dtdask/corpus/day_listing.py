"""Listing only some days of an archive, at a cost that does not grow with the others."""

import os
import re
from collections.abc import Iterator
from datetime import date
from typing import Any

from dtdask.core import faults, files, urls
from dtdask.corpus.listing import Entry, entry_of, is_hidden, list_tree, local_entry
from dtdask.corpus.names import NamePattern

_FIRST_PAGE, _FULL_PAGE = 50, 1000  # keys; after a jump, most of a full page would be wasted


def list_days(
    root: str, pattern: NamePattern, first: date, last: date, options: files.Options = None
) -> dict[str, Entry]:
    """As `list_tree`, but without the files and folders whose names put them on other days."""
    lister, tree = _DayLister(root, pattern, first, last, options), dict[str, Entry]()
    folders = [""]
    with faults.storage_errors(root):
        while folders:
            levels = files.concurrently(lister.look_into, folders, root)
            tree.update(pair for found, _ in levels for pair in found.items())
            folders = [folder for _, below in levels for folder in below]
    return tree


class _DayLister:
    def __init__(self, root: str, pattern: NamePattern, first: date, last: date, options: files.Options) -> None:
        self._root, self._pattern, self._first, self._last, self._options = root, pattern, first, last, options
        self._fs, self._path = files.locate(root, options)
        self._linked = {os.path.realpath(root)}

    def look_into(self, folder: str) -> tuple[dict[str, Entry], list[str]]:
        """The files that are found, and the folders that are still to be looked into. Both are below the root."""
        tree, folders = {}, []
        base = f"{self._path.rstrip('/')}/{folder}"
        for name, entry in self._children(base):
            if not entry.is_folder:
                tree[folder + name] = entry
            elif self._pattern.day_match(base + name):
                below = list_tree(urls.below(self._root, folder + name), self._options)
                tree |= {f"{folder}{name}/{path}": own for path, own in below.items()}
            elif not is_hidden(name):
                folders.append(f"{folder}{name}/")
        return tree, folders

    def _is_wanted(self, path: str) -> bool:
        found = self._pattern.day_match(path)
        return found is None or self._first <= found[0] <= self._last

    def _children(self, base: str) -> Iterator[tuple[str, Entry]]:
        if not urls.is_url(self._root):
            yield from self._on_disk(base)
            return
        for info in self._in_bucket(base) if "s3" in self._fs.protocol else self._fs.ls(base, detail=True):
            path = info["name"].rstrip("/")
            if len(path) > len(base) and self._is_wanted(path):
                yield path[len(base) :], entry_of(info)

    def _on_disk(self, base: str) -> Iterator[tuple[str, Entry]]:
        """A disk gives every name of a folder, but those of other days are not looked up."""
        with os.scandir(base) as items:
            for item in items:
                if self._is_wanted(item.path):
                    if item.is_symlink() and item.is_dir():
                        if (target := os.path.realpath(item)) in self._linked:
                            continue
                        self._linked.add(target)
                    yield item.name, local_entry(item.path) or Entry(0, "")

    def _in_bucket(self, base: str) -> Iterator[dict[str, Any]]:
        """Keys come in order, so the listing jumps over the runs of them that are too early or too late."""
        bucket, _, prefix = base.partition("/")
        place: dict[str, Any] = {"MaxKeys": 4 * _FIRST_PAGE}
        while True:
            page = self._fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, Delimiter="/", **place)
            found = [
                {**item, "name": f"{bucket}/{item['Key']}", "size": item["Size"], "type": "file"}
                for item in page.get("Contents", ())
            ]
            found += [
                {"name": f"{bucket}/{item['Prefix']}", "type": "directory"} for item in page.get("CommonPrefixes", ())
            ]
            yield from found
            if not page.get("IsTruncated"):
                return
            if jump := self._jump_from(max((info["name"] for info in found), default="").rstrip("/")):
                if not jump.startswith(base):  # the whole folder is of another year
                    return
                place = {"MaxKeys": _FIRST_PAGE, "StartAfter": jump.partition("/")[2]}
            else:
                place = {"MaxKeys": _FULL_PAGE, "ContinuationToken": page["NextContinuationToken"]}

    def _jump_from(self, path: str) -> str | None:
        """A later key, such that all between are named like this one and are not wanted either."""
        day, match = self._pattern.day_match(path) or (self._first, None)
        if match is None or self._first <= day <= self._last or "Y" not in match.re.groupindex:
            return None
        lead, written = path[: match.start("Y")], path[match.start("Y") : match.end("d")]
        marks = re.fullmatch(r"\d{4}([^\d/]?)\d\d([^\d/]?)\d\d", written)
        if not marks or not match.start("Y") < match.start("m") < match.start("d"):
            return None
        if day.year == self._first.year and day < self._first:
            return f"{lead}{day.year}{marks[1]}{self._first.month:02}{marks[2]}{self._first.day:02}"
        return f"{lead}{day.year}{marks[1]}13"  # past the year's last month
