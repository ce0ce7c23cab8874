"""The manifest behind the page. Each change reads the file afresh, and each can be undone."""

from collections.abc import Callable
from functools import lru_cache

import pandas as pd

from dtdask.app.sheet import Sheet
from dtdask.core import files, urls
from dtdask.core.errors import InputError
from dtdask.core.shared_files import content_of, update_file
from dtdask.corpus.manifest import path_from


class Regions:
    """A change is known by a key that the page chose. One that is sent twice is made once."""

    def __init__(self, out: str, options: files.Options) -> None:
        self.url, self.name, self._options = urls.absolute(out), urls.redact(out), options
        if urls.suffix(self.url) != ".csv":
            raise InputError(f"{self.name}: the name of a manifest must end in .csv")
        self._changes: dict[str, tuple[Sheet, Sheet]] = {}
        self._rows_of = lru_cache(1)(self._parsed)
        self.rows()

    def path_to(self, source_url: str, member: str = "") -> str:
        """How a row names a source: relative to the manifest, if they are on the same storage."""
        return path_from(urls.parent(self.url), source_url, member)

    def address_of(self, path: str) -> str:
        return urls.join(urls.parent(self.url), path)

    def rows(self) -> pd.DataFrame:
        """As `Sheet.rows`, with the `url` of each. Do not change them."""
        return self._rows_of(content_of(self.url, self._options))

    def _parsed(self, content: bytes) -> pd.DataFrame:
        rows = Sheet(content, self.name).rows()
        return rows.assign(url=[self.address_of(path) for path in rows["path"]])

    def edit(self, key: str, change: Callable[[Sheet], None]) -> None:
        def changed(content: bytes) -> bytes:
            sheet = Sheet(content, self.name)
            records = sheet.records[:]
            change(sheet)
            return content if sheet.records == records else sheet.content

        self._save(key, changed)

    def revert(self, key: str, reverted: str) -> None:
        """Undo a change. That is a change too, so reverting it redoes the first."""
        if reverted not in self._changes:
            raise InputError("that change was made before the server was started again, so it cannot be undone")
        self._save(key, lambda content: Sheet(content, self.name).revert(*self._changes[reverted]))

    def has_made(self, key: str) -> bool:
        return key in self._changes

    def _save(self, key: str, changed: Callable[[bytes], bytes]) -> None:
        sheets: list[Sheet] = []

        def checked(before: bytes) -> bytes:
            self._rows_of(after := changed(before))
            sheets[:] = Sheet(before, self.name), Sheet(after, self.name)
            return after

        if not self.has_made(key):
            update_file(self.url, checked, self._options)
            self._changes[key] = sheets[0], sheets[1]
