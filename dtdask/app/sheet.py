"""A manifest as the text that it is, so that a change to one cell leaves every other byte alone."""

import io
import re
from collections import Counter
from collections.abc import Mapping
from typing import Self

import pandas as pd

from dtdask.core import digests, files
from dtdask.core.errors import InputError
from dtdask.core.spreadsheets import as_text
from dtdask.corpus import manifest
from dtdask.corpus.corpus import complete

_NEW_HEADER = "path,label,group,start,stop,top,left,height,width\n"
_BOM = b"\xef\xbb\xbf"
_FAR_EDGES = {"height": ("top", "bottom"), "width": ("left", "right")}


class StaleError(InputError):
    """The page asked to change a row that has changed since it was shown."""


class Sheet:
    """`records` are the file's rows with their line ends, the title and the header included."""

    def __init__(self, content: bytes, name: str) -> None:
        self._name, self._bom = name, _BOM * content.startswith(_BOM)
        text = files.as_text(content, name)
        self._is_new, text = not text, text or _NEW_HEADER
        if (found := manifest.find_header(io.StringIO(text, newline=None), name)) is None:
            raise InputError(f"{name}: a manifest that is to be added to needs a header row with a column named path")
        self._header_row, self._delimiter = found[0] - 1, found[1]
        self._cell = rf'[ ]*"(?:[^"]|"")*"[^{self._delimiter}\r\n]*|[^{self._delimiter}\r\n]*'
        title = re.match(rf"(?:[^\r\n]*(?:\r\n|\n|\r)){{{self._header_row}}}", text)
        assert title
        record = rf"(?:{self._cell})(?:[{self._delimiter}](?:{self._cell}))*(?:\r\n|\n|\r|\Z)"
        self.records = re.findall(r"[^\r\n]*(?:\r\n|\n|\r)", title[0]) + re.findall(record, text[title.end() :])
        self.records = list(filter(None, self.records))

    @property
    def content(self) -> bytes:
        return self._bom + "".join(self.records).encode()

    def rows(self) -> pd.DataFrame:
        """The parsed rows, each with an `id` that changes whenever the row does, and the `event` that it came from."""
        cells = manifest.cells_of_text("".join(self.records), self._name)
        rows, ids = complete(manifest.parse_cells(cells, self._name)), self._ids()
        return rows.assign(
            id=[ids[row - 1] for row in rows["row"]], event=cells["event"].array if "event" in cells else ""
        )

    def add(self, values: Mapping[str, object]) -> None:
        self._insert(len(self.records), self._delimiter * (len(self._cells(self._header_row)) - 1))
        self._write(len(self.records) - 1, values)

    def change(self, row_id: str, values: Mapping[str, object]) -> None:
        self._write(self._place(row_id), values)

    def remove(self, row_id: str) -> None:
        del self.records[self._place(row_id)]

    def revert(self, before: Self, after: Self) -> bytes:
        """The content without the change from `before` to `after`, and with any that was made since."""
        if self.records == after.records:
            return b"" if before._is_new and before.records == [_NEW_HEADER] else before.content
        old, new = (Counter(map(_bare, sheet.records[sheet._header_row + 1 :])) for sheet in (before, after))
        places = [self._last_place(record) for record in (new - old).elements()]
        restored, earlier = list((old - new).elements()), list(map(_bare, before.records))
        for place, record in zip(places, restored, strict=False):
            self.records[place] = record + self._ending(place)
        for place in sorted(places[len(restored) :], reverse=True):
            del self.records[place]
        for record in restored[len(places) :]:
            present, previous = list(map(_bare, self.records)), earlier[earlier.index(record) - 1]
            self._insert(present.index(previous) + 1 if previous in present else len(present), record)
        return self.content

    def _last_place(self, record: str) -> int:
        places = [place for place, own in enumerate(self.records) if _bare(own) == record]
        if not places:
            raise StaleError(f"{self._name}: that row was changed elsewhere, so this cannot be undone")
        return places[-1]

    def _ids(self) -> list[str]:
        """A hash of each record, and of how many like it come before."""
        seen: Counter[str] = Counter()
        ids = []
        for digest in digests.digest_rows(map(_bare, self.records)):
            ids.append(f"{digest}-{seen[digest]}")
            seen[digest] += 1
        return ids

    def _place(self, row_id: str) -> int:
        if row_id not in (ids := self._ids())[self._header_row + 1 :]:
            raise StaleError(f"{self._name}: that row was changed elsewhere, so nothing was saved")
        return ids.index(row_id)

    def _ending(self, place: int) -> str:
        return self.records[place].removeprefix(_bare(self.records[place]))

    def _insert(self, place: int, record: str) -> None:
        ending = self._ending(self._header_row) or "\n"
        self.records[place - 1] += "" if self._ending(place - 1) else ending
        self.records.insert(place, record + ending)

    def _cells(self, place: int) -> list[str]:
        return re.findall(rf"({self._cell})[{self._delimiter}]", _bare(self.records[place]) + self._delimiter)

    def _write(self, place: int, values: Mapping[str, object]) -> None:
        """Each value goes to the column that has its meaning, by whatever name. A column is added only if need be."""
        header, cells = self._cells(self._header_row), self._cells(place)
        meanings = [manifest.meaning_of(cell.strip(' \t"')) for cell in header]
        for meaning, value in _in_these_columns(values, meanings).items():
            if meaning not in meanings:
                header.append(meaning)
                meanings.append(meaning)
            cells += [""] * (len(header) - len(cells)) if meanings.index(meaning) >= len(cells) else []
            cells[meanings.index(meaning)] = self._quoted(as_text(str(value)))
        for number, own in ((self._header_row, header), (place, cells)):
            self.records[number] = self._delimiter.join(own) + self._ending(number)

    def _quoted(self, text: str) -> str:
        return '"' + text.replace('"', '""') + '"' if set(text) & set(f'{self._delimiter}"\r\n') else text


def _bare(record: str) -> str:
    return record.rstrip("\r\n")


def _in_these_columns(values: Mapping[str, object], meanings: list[str]) -> dict[str, object]:
    """Frames take the place of any times, and a size that of any far edge."""
    written = dict(values)
    for bound in written.keys() & {"start", "stop"}:
        written |= {f"{bound}_time": ""} if f"{bound}_time" in meanings else {}
    for size, (near, far) in _FAR_EDGES.items():
        if size in written and far in meanings:
            written[far] = int(str(written[near])) + int(str(written[size] if size in meanings else written.pop(size)))
    return {meaning: value for meaning, value in written.items() if value != "" or meaning in meanings}
