"""CSV cells that a spreadsheet shows as text, whatever users typed."""

import csv
import io
import itertools
import re
from collections.abc import Iterable
from typing import IO, Any

import pandas as pd

_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
GUARD = r"^'(?='*\s*[=+\-@]|'*[\t\r])"
"""Matches the apostrophe that `as_text` adds."""


def as_text(cell: Any) -> Any:
    """The cell, behind an apostrophe if a spreadsheet would run it as a formula."""
    if isinstance(cell, str):
        return "'" + cell if _FORMULA.match(cell) else cell
    return "" if cell != cell else cell


def write_rows(file: IO[bytes], rows: Iterable[Iterable[Any]]) -> None:
    remaining = iter(rows)
    while batch := list(itertools.islice(remaining, 4096)):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(as_text, row) for row in batch)
        file.write(text.getvalue().encode(errors="backslashreplace"))


def write_table(table: pd.DataFrame, file: IO[bytes], header: bool = True) -> None:
    """Doubles are rounded to six places. Features, which are single, keep all of their digits."""
    rounded = table.round(dict.fromkeys(table.select_dtypes("float64"), 6))
    singles = {name: rounded[name].to_numpy().astype(str).astype(float) for name in table.select_dtypes("float32")}
    columns = (singles[name].tolist() if name in singles else rounded[name].tolist() for name in table)
    write_rows(file, itertools.chain([table.columns] * header, zip(*columns, strict=True)))
