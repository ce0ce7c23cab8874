"""CSV cells that a spreadsheet shows as text, whatever users typed."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import pandas as pd

from dtdask.core import files

_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
GUARD = r"^'(?='*\s*[=+\-@]|'*[\t\r])"
"""Matches the apostrophe that `as_text` adds."""


def as_text(cell: Any) -> Any:
    """The cell, behind an apostrophe if a spreadsheet would run it as a formula."""
    if isinstance(cell, str):
        return "'" + cell if _FORMULA.match(cell) else cell
    return "" if cell != cell else cell


class Rows:
    """Writes rows to a binary file as they come."""

    def __init__(self, file: IO[bytes], header: Sequence[str]) -> None:
        self._file = file
        self.add([header])

    def add(self, rows: Iterable[Iterable[Any]]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(as_text, row) for row in rows)
        self._file.write(text.getvalue().encode(errors="backslashreplace"))


@contextmanager
def writing_rows(url: str, header: Sequence[str], options: files.Options = None) -> Iterator[Rows]:
    with files.writing(url, options) as file:
        yield Rows(file, header)


def write_table(table: pd.DataFrame, file: IO[bytes]) -> None:
    Rows(file, list(table.columns)).add(table.round(6).itertuples(index=False))
