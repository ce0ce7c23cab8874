"""Parts: the immutable files in which tasks leave their results.

A part is `NAME.npz`, which holds its arrays, and `NAME.json`, which says what they are and is written last.
"""

import json
import posixpath
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dtdask.core import files, urls
from dtdask.core.errors import InputError
from dtdask.core.npy import arrays_in
from dtdask.storage.lock import READ_ONLY, Lock


@dataclass(frozen=True)
class Parts:
    """A folder of parts, which only the holder of the lock may add to.

    The parts of a camera archive are in a folder for each day, and only those of the given `days` are listed.
    """

    url: str
    lock: Lock = READ_ONLY
    options: files.Options = field(default=None, repr=False)
    days: tuple[str, ...] = ("",)

    def below(self, name: str) -> "Parts":
        return replace(self, url=urls.join(self.url, name)) if name else self

    def write(self, name: str, header: Any, arrays: Mapping[str, Any], compress: bool = True) -> None:
        self.lock.check()
        with files.writing(self._file(name, ".npz"), self.options) as file:
            (np.savez_compressed if compress else np.savez)(file, allow_pickle=False, **arrays)
        files.write_bytes(self._file(name, ".json"), json.dumps(header).encode(), self.options)

    def names(self) -> list[str]:
        found = files.concurrently(
            lambda day: files.visible_names_in(self.below(day).url, self.options), self.days, self.url
        )
        present = {posixpath.join(day, name) for day, names in zip(self.days, found, strict=True) for name in names}
        return sorted(name[:-5] for name in present if name.endswith(".json") and name[:-5] + ".npz" in present)

    def headers(self) -> Iterator[tuple[str, Any]]:
        """Each part's name and header. One whose header is damaged counts as absent, and its work is done again."""
        names = self.names()
        for name, content in zip(names, files.concurrently(self._read_header, names, self.url), strict=True):
            try:
                yield name, json.loads(content)
            except json.JSONDecodeError:
                continue

    def _read_header(self, name: str) -> str:
        return files.read_bytes(self._file(name, ".json"), self.options).decode(errors="replace")

    def arrays(self, name: str, wanted: Iterable[str] | None = None) -> dict[str, np.ndarray]:
        """Only a part that is known to be damaged is given up. A failure of the storage proves nothing about it."""
        url = self._file(name, ".npz")
        try:
            content = files.read_bytes(url, self.options)
        except InputError:
            if files.exists(url, self.options):
                raise
            content = b""
        try:
            return arrays_in(content, wanted)
        except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, EOFError):
            files.remove_files([url] if self.lock != READ_ONLY else [], self.options)
            raise InputError(f"{urls.redact(url)}: it is damaged or gone; run the command again") from None

    def remove(self, names: Iterable[str]) -> None:
        names = list(names)
        for suffix in (".json", ".npz"):
            files.remove_files([self._file(name, suffix) for name in names], self.options)

    def all_days(self) -> "Parts":
        """The same folder, with every day that it has."""
        days = [name for name in files.visible_names_in(self.url, self.options) if "." not in name]
        return replace(self, days=("", *days))

    def _file(self, name: str, suffix: str) -> str:
        return urls.join(self.url, name + suffix)
