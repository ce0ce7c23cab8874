"""CSV manifests, as people type them and as spreadsheets save them."""

import csv
import io
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from dtdask.core import files, limits, urls
from dtdask.core.errors import InputError, closest
from dtdask.core.spreadsheets import GUARD
from dtdask.video.framing import OR_THE_END
from dtdask.video.sources import KIND_OF_SUFFIX

COLUMNS = ("path", "label", "group", "fold", "split", "start", "stop", "top", "left", "height", "width")
SUFFIXES = (".csv", ".tsv", ".txt")

# Other tools' names for what a manifest gives, less their capitals and punctuation.
_SYNONYMS = {
    "group": "camera",
    "recorded": "",
    "start_time": "starttime timestart startsec startsecs startseconds starts tstart begintime timebegin",
    "stop_time": "stoptime endtime timeend timestop endsec endsecs endseconds ends tend stopseconds",
    "start": "startframe framestart firstframe beginframe",
    "stop": "stopframe framestop",
    "left": "xmin minx x1",
    "top": "ymin miny y1",
    "right": "xmax maxx x2",
    "bottom": "ymax maxy y2",
}
_READ_AS = {synonym: column for column, synonyms in _SYNONYMS.items() for synonym in (column, *synonyms.split())}
# These may mean a column, or something else, such as a box's centre or a frame that is still included.
_UNSURE = {
    "label": "class category classname classid",
    "start": "begin from onset startms starttimestamp startindex startidx",
    "stop": "end to offset until endframe frameend lastframe endms endtimestamp stoptimestamp endindex endidx",
    "left": "x x0 bboxx bboxleft xtl xcenter centerx cx bbox box roi",
    "top": "y y0 bboxy bboxtop ytl ycenter centery cy",
    "width": "w bboxw bboxwidth xbr",
    "height": "h bboxh bboxheight ybr",
}
_MAY_MEAN = {name: column for column, names in _UNSURE.items() for name in names.split()}
_OTHER_WORDS = "folder folders field weight state status stars step shop top1 top5 labeler labeller labeled labelled"
_LISTED_CLIP = re.compile(r"(.+\.\w{1,5})(?:(?:\s*[,;\t]\s*|\s+)([^,;\s]+))?|(\S+)\s+\d+\s+(\S+)")
_TITLE_LINES = 30
_SPARE_COLUMNS = 16
_WHOLE = re.compile(r"\+?(\d{1,10})(?:[.,](?:0{1,2}|0{4,})?)?")
_SCIENTIFIC = re.compile(r"\d(\.\d+)?[eE]\+?\d{1,2}")  # as `numpy.savetxt` writes
_SECONDS = re.compile(r"(\d*[.,]?\d+)\s*(?:s|sec)", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)")


def read_cells(url: str, options: files.Options = None, keys: Sequence[str] = ("path",)) -> pd.DataFrame:
    """Every column as trimmed text, indexed by row as a spreadsheet numbers them. Known names are in lower case.

    The header is the first row that has one of the `keys`. Only one that has `path` is a manifest's.
    """
    return cells_of_text(files.read_text(url, options, limits.MANIFEST_BYTES), urls.redact(url), keys)


def cells_of_table(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """The same, of a DataFrame. It may be a corpus's own, in which a stop of -1 or a size of 0 is a blank."""
    blanks = {"stop": -1, "height": 0, "width": 0}
    table = table.assign(
        **{key: table[key].where(table[key] != blank) for key, blank in blanks.items() if key in table}
    )
    if "path" not in [str(column).strip().lower() for column in table]:
        raise InputError(f"{name}: it needs a column named path")
    return cells_of_text(table.to_csv(index=False).replace("\0", ""), name)


def cells_of_text(text: str, name: str, keys: Sequence[str] = ("path",)) -> pd.DataFrame:
    if (rows := text.count("\n")) > limits.MANIFEST_ROWS + _TITLE_LINES:
        raise InputError(f"{name}: it has {rows:,} rows, past the limit of {limits.MANIFEST_ROWS:,}")
    lines = io.StringIO(text, newline=None)
    if (found := find_header(lines, name, keys)) is None:
        if len(keys) > 1:
            raise InputError(f"{name}: it needs a header row with a column named {' or '.join(keys)}")
        return _cells_of_list(text, name)
    header_row, delimiter, header = found
    try:
        cells = pd.read_csv(
            lines, sep=delimiter, names=range(len(header) + _SPARE_COLUMNS), index_col=False, dtype=str,
            na_filter=False, skip_blank_lines=False, skipinitialspace=True,
        )  # fmt: skip
    except pd.errors.EmptyDataError:
        return pd.DataFrame(columns=list(filter(None, header)), dtype=str)
    except pd.errors.ParserError as error:
        raise InputError(f"{name}: below the header, {str(error).rpartition('C error: ')[2].strip()}") from None
    cells.index += header_row + 1
    used = [n for n in cells if n < len(header) or (cells[n] != "").any()]
    cells = pd.DataFrame({n: _each_distinct(cells[n], _clean) for n in used}, index=cells.index)
    for number in used[len(header) :]:
        if (is_filled := cells[number] != "").any():
            row = is_filled.idxmax()
            raise InputError(f"{name}, row {row}: more cells than the header has; quote any that holds {delimiter!r}")
    _check_quotes(cells, header, name)
    cells = cells.iloc[:, : len(header)].set_axis(header, axis=1)
    cells = cells.loc[:, [bool(column) for column in header]]
    key = next(key for key in keys if key in header)
    is_header = (cells[key].str.lower() == key).to_numpy()  # files joined end to end repeat it
    is_comment = cells.iloc[:, 0].str.startswith(("# ", "```")) & (cells.iloc[:, 1:] == "").all(axis=1)
    return cells[(cells != "").any(axis=1) & ~is_header & ~is_comment]


def _clean(cell: str) -> str:
    return re.sub(GUARD, "", cell.strip())


def find_header(lines: io.StringIO, name: str, keys: Sequence[str] = ("path",)) -> tuple[int, str, list[str]] | None:
    for row in range(1, _TITLE_LINES + 1):
        line = lines.readline()[:100_000]
        for delimiter in sorted(",;\t|", key=line.count, reverse=True):
            typed = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
            header = [cell.lower() if cell.lower() in (*COLUMNS, *keys) else cell for cell in typed]
            if "path" in header:
                _check_header(header, name)
            if set(keys).intersection(header):
                return row, delimiter, header
    return None


def _cells_of_list(text: str, name: str) -> pd.DataFrame:
    """The lists of video-classification tools: `path label`, `folder frames label`, or a path alone on each line."""
    lines = {row: line.strip() for row, line in enumerate(text.splitlines(), 1) if line.strip()}
    first = next(iter(lines), 0)
    if lines.get(first, "").lower().split() == ["path", "label"]:
        del lines[first]
    rows: dict[int, tuple[str, str]] = {}
    for row, line in lines.items():
        match = _LISTED_CLIP.fullmatch(line[:4096])
        path = match and (match[1] or match[3])
        if not match or not path or (urls.suffix(path) in KIND_OF_SUFFIX) != bool(match[1]):
            if not rows:
                raise InputError(f"{name}: a manifest needs a header row with a column named path")
            raise InputError(f"{name}, row {row}: a list with no header has a path and at most one label on each line")
        rows[row] = path, match[2] or match[4] or ""
    return pd.DataFrame(list(rows.values()), list(rows), ["path", "label"], dtype=str)


def _check_quotes(cells: pd.DataFrame, header: list[str], name: str) -> None:
    """Two stray quotes make one cell of the rows between them. A true note of several lines names no file."""
    for number, column in enumerate(header):
        for row, cell in cells[number][cells[number].str.contains("\n", regex=False)].items():
            words = re.split(r"[,;\t|\n]", cell.partition("\n")[2])
            if column in COLUMNS or any(urls.suffix(word.strip()) in KIND_OF_SUFFIX for word in words):
                raise InputError(
                    f"{name}, row {row}: a quote opens here and closes on a later line; is it a stray one?"
                )


def _bare(column: str) -> str:
    return re.sub(r"[\W_]", "", column.lower())


def meaning_of(column: str) -> str:
    """The name under which a column is read."""
    return _READ_AS.get(_bare(column), column.lower() if column.lower() in COLUMNS else column)


def _check_header(header: list[str], name: str) -> None:
    read = [meaning_of(column) for column in header]
    given = {*read, *(column.removesuffix("_time") for column in read)}
    given |= {size for size, edge in (("width", "right"), ("height", "bottom")) if edge in read}
    absent = [column for column in COLUMNS if column not in given]
    for column, meaning in zip(header, read, strict=True):
        if column and header.count(column) > 1:
            raise InputError(f"{name}: the column {column} appears twice")
        if column and meaning not in (*COLUMNS, *_SYNONYMS) and column.lower() not in _OTHER_WORDS.split():
            meant = _MAY_MEAN.get(_bare(column)) or closest(column.lower(), absent, 0.75)
            if meant in absent:
                raise InputError(
                    f"{name}: the column {column!r} would be ignored; name it {meant!r}, or something unlike"
                )


def parse_cells(cells: pd.DataFrame, name: str) -> pd.DataFrame:
    """The clips that the cells describe, with the columns of `Corpus.clips` that a manifest can give."""
    typed_as: dict[str, list[str]] = defaultdict(list)
    for column in sorted(cells.columns, key=lambda column: column not in COLUMNS):
        typed_as[meaning_of(column)].append(column)

    def parsed(meaning: str, parse: Callable[[str], object]) -> pd.Series:
        """Of two columns with one meaning, the second fills the blanks of the first."""
        column, *others = typed_as[meaning]
        text = cells[column]
        for other in others:
            text = text.where(text != "", cells[other])

        def checked(cell: str) -> object:
            try:
                return parse(cell)
            except ValueError as error:
                row = cells.index[text == cell][0]
                raise InputError(urls.redact(f"{name}, row {row}: {column} is {cell!r}; {error}")) from None

        return _each_distinct(text, checked)

    def refuse_first(is_wrong: pd.Series, complaint: str) -> None:
        if is_wrong.any():
            raise InputError(f"{name}, row {cells.index[is_wrong][0]}: {complaint}")

    parsers: dict[str, Callable[[str], object]] = {"path": _path, "label": str, "group": str, "fold": _fold}
    parsers |= {"recorded": str}
    parsers |= {"split": _split, "top": _whole, "left": _whole, "height": _positive, "width": _positive}
    clips = pd.DataFrame({column: parsed(column, parse) for column, parse in parsers.items() if column in typed_as})
    for size, near, far in (("height", "top", "bottom"), ("width", "left", "right")):
        if far in typed_as:
            edges, sizes = parsed(far, _whole), clips.get(size, pd.Series(0, cells.index))
            refuse_first((sizes == 0) & edges.between(1, clips.get(near, 0)), f"{typed_as[far][0]} must be past {near}")
            clips[size] = sizes.where((sizes > 0) | (edges == 0), edges - clips.get(near, 0))
    for column, blank in (("start", 0), ("stop", -1)):
        frames, times = pd.Series(blank, cells.index), pd.Series(np.nan, cells.index)
        if column in typed_as:
            frames, times = parsed(column, partial(_frame, blank=blank)), parsed(column, seconds).astype(float)
        if f"{column}_time" in typed_as:  # where a row has both, its frames are the more exact
            stated = parsed(f"{column}_time", _time).astype(float)
            times = times.fillna(stated.where((frames == blank) & (stated != blank)))
        clips[column], clips[f"{column}_time"] = frames, times
    is_backwards = clips["stop"].between(0, clips["start"]) | (clips["stop_time"] <= clips["start_time"].fillna(0))
    refuse_first(is_backwards, "stop must come after start")
    if {"id", "begin", "end", "thumbnail"} <= set(cells):  # an event may go on into its camera's next file
        clips["stop"] = clips["stop"].mask((cells["end"] != "") & clips["stop_time"].notna(), OR_THE_END)
    return clips.assign(row=cells.index).reset_index(drop=True)


def _each_distinct(column: pd.Series, function: Callable[[str], object]) -> pd.Series:
    codes, distinct = pd.factorize(column)
    return pd.Series([function(cell) for cell in distinct.tolist()]).take(codes).set_axis(column.index)


def _path(cell: str) -> str:
    if not cell:
        raise ValueError("every row needs one")
    return cell if urls.is_url(cell) else cell.replace("\\", "/")


def path_from(folder: str, url: str, member: str = "") -> str:
    """How a manifest in this folder names a source: by a relative path, if they are on the same storage."""
    path = urls.redact(url)
    if not urls.is_url(folder) and not urls.is_url(path):
        path = os.path.relpath(path, folder).replace(os.sep, "/")
    head, chain, tail = urls.split_chain(path.removeprefix(folder + "/"))
    return head + (f"#{member}" if member else "") + chain + tail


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


def _time(cell: str) -> float:
    """In a column of times, a bare number is seconds."""
    time = float(cell) if _SCIENTIFIC.fullmatch(cell.lower().replace("e-", "e")) else seconds(cell)
    if cell and np.isnan(time) and np.isnan(time := seconds(f"{cell}s")):
        raise ValueError("it must be seconds from the first frame, such as 12.5 or 1:05; otherwise rename the column")
    return time


def seconds(cell: str) -> float:
    """The time that a cell such as `12.5s` or `1:05` names, or NaN."""
    if match := _SECONDS.fullmatch(cell):
        return float(match[1].replace(",", "."))
    if match := _CLOCK.fullmatch(cell):
        return 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3].replace(",", "."))
    return np.nan
