"""CSV manifests, as people type them and as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from dtdask.core import files, limits, urls
from dtdask.core.errors import InputError, closest
from dtdask.core.spreadsheets import GUARD

COLUMNS = ("path", "label", "group", "fold", "split", "start", "stop", "top", "left", "height", "width")
SUFFIXES = (".csv", ".tsv", ".txt")

_OTHER_NAMES = {"class": "label", "category": "label", "begin": "start", "end": "stop", "x": "left", "y": "top"}
_OTHER_NAMES |= {"w": "width", "h": "height"}
_TITLE_LINES = 30
_SPARE_COLUMNS = 16
_WHOLE = re.compile(r"\+?(\d{1,10})(?:[.,](?:0{1,2}|0{4,})?)?")
_SCIENTIFIC = re.compile(r"\d(\.\d+)?[eE]\+?\d{1,2}")  # as `numpy.savetxt` writes
_SECONDS = re.compile(r"(\d*[.,]?\d+)\s*(?:s|sec)", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)")


def read_cells(url: str, options: files.Options = None) -> pd.DataFrame:
    """Every column as trimmed text, indexed by row as a spreadsheet numbers them. Known names are in lower case."""
    name = urls.redact(url)
    text = files.read_text(url, options, limits.MANIFEST_BYTES)
    if (rows := text.count("\n")) > limits.MANIFEST_ROWS + _TITLE_LINES:
        raise InputError(f"{name}: it has {rows:,} rows, past the limit of {limits.MANIFEST_ROWS:,}")
    lines = io.StringIO(text, newline=None)
    header_row, delimiter, header = _find_header(lines, name)
    try:
        cells = pd.read_csv(
            lines, sep=delimiter, names=range(len(header) + _SPARE_COLUMNS), index_col=False, dtype=str,
            na_filter=False, skip_blank_lines=False, skipinitialspace=True,
        )  # fmt: skip
    except pd.errors.ParserError as error:
        raise InputError(f"{name}: below the header, {str(error).rpartition('C error: ')[2].strip()}") from None
    cells.index += header_row + 1
    used = [n for n in cells if n < len(header) or (cells[n] != "").any()]
    cells = pd.DataFrame({n: _each_distinct(cells[n], _clean) for n in used}, index=cells.index)
    for number in used[len(header) :]:
        for row in cells.index[cells[number] != ""][:1]:
            raise InputError(f"{name}, row {row}: more cells than the header has; quote any that holds {delimiter!r}")
    cells = cells.iloc[:, : len(header)].set_axis(header, axis=1)
    cells = cells.loc[:, [bool(column) for column in header]]
    is_header = (cells["path"].str.lower() == "path").to_numpy()  # files joined end to end repeat it
    is_comment = cells.iloc[:, 0].str.startswith(("# ", "```")) & (cells.iloc[:, 1:] == "").all(axis=1)
    return cells[(cells != "").any(axis=1) & ~is_header & ~is_comment]


def _clean(cell: str) -> str:
    return re.sub(GUARD, "", cell.strip())


def _find_header(lines: io.StringIO, name: str) -> tuple[int, str, list[str]]:
    for row in range(1, _TITLE_LINES + 1):
        line = lines.readline()[:100_000]
        for delimiter in sorted(",;\t|", key=line.count, reverse=True):
            typed = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
            header = [cell.lower() if cell.lower() in COLUMNS else cell for cell in typed]
            if "path" in header:
                _check_header(header, name)
                return row, delimiter, header
    raise InputError(f"{name}: a manifest needs a header row with a column named path")


def _check_header(header: list[str], name: str) -> None:
    absent = [column for column in COLUMNS if column not in header]
    for column in filter(None, header):
        if header.count(column) > 1:
            raise InputError(f"{name}: the column {column} appears twice")
        meant = _OTHER_NAMES.get(column.lower()) or closest(column.lower(), absent, 0.75)
        if column not in COLUMNS and meant in absent:
            raise InputError(f"{name}: the column {column!r} would be ignored; name it {meant!r}, or something unlike")


def parse_cells(cells: pd.DataFrame, name: str) -> pd.DataFrame:
    """The clips that the cells describe, with the columns of `Corpus.clips` that a manifest can give."""

    def parsed(column: str, parse: Callable[[str], object]) -> pd.Series:
        def checked(cell: str) -> object:
            try:
                return parse(cell)
            except ValueError as error:
                row = cells.index[cells[column] == cell][0]
                raise InputError(urls.redact(f"{name}, row {row}: {column} is {cell!r}; {error}")) from None

        return _each_distinct(cells[column], checked)

    parsers: dict[str, Callable[[str], object]] = {"path": _path, "label": str, "group": str, "fold": _fold}
    parsers |= {"split": _split, "top": _whole, "left": _whole, "height": _positive, "width": _positive}
    clips = pd.DataFrame({column: parsed(column, parse) for column, parse in parsers.items() if column in cells})
    for column, blank in (("start", 0), ("stop", -1)):
        if column in cells:
            clips[f"{column}_time"] = parsed(column, seconds).astype(float)
            clips[column] = parsed(column, partial(_frame, blank=blank))
    if "stop" in clips:
        backwards = clips["stop"].between(0, clips.get("start", 0)) | (clips["stop_time"] <= clips.get("start_time", 0))
        for row in cells.index[backwards][:1]:
            raise InputError(f"{name}, row {row}: stop ({cells.at[row, 'stop']}) must come after start")
    return clips.assign(row=cells.index).reset_index(drop=True)


def _each_distinct(column: pd.Series, function: Callable[[str], object]) -> pd.Series:
    codes, distinct = pd.factorize(column)
    return pd.Series([function(cell) for cell in distinct.tolist()]).take(codes).set_axis(column.index)


def _path(cell: str) -> str:
    if not cell:
        raise ValueError("every row needs one")
    return cell if urls.is_url(cell) else cell.replace("\\", "/")


def _fold(cell: str) -> str:
    return str(int(number[1])) if (number := _WHOLE.fullmatch(cell)) else cell


def _split(cell: str) -> str:
    if cell.lower() not in ("train", "test", ""):
        raise ValueError("it must be train or test")
    return cell.lower()


def _whole(cell: str, hint: str = "") -> int:
    number = _WHOLE.fullmatch(f"{float(cell):.12g}" if _SCIENTIFIC.fullmatch(cell) else cell or "0")
    if number is None or int(number[1]) >= 1 << 31:
        raise ValueError(f"it must be a whole number from 0, with no thousands separator{hint}")
    return int(number[1])


def _positive(cell: str) -> int:
    if cell and _whole(cell) == 0:
        raise ValueError("it must be at least 1")
    return _whole(cell)


def _frame(cell: str, blank: int) -> int:
    return _whole(cell, ", or a time such as 12.5s or 1:05") if cell and np.isnan(seconds(cell)) else blank


def seconds(cell: str) -> float:
    """The time that a cell such as `12.5s` or `1:05` names, or NaN."""
    if match := _SECONDS.fullmatch(cell):
        return float(match[1].replace(",", "."))
    if match := _CLOCK.fullmatch(cell):
        return 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3].replace(",", "."))
    return np.nan
