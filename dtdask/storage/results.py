"""Outputs that replace only what dtdask wrote. A lone file says so itself, and a folder of results has a ledger."""

import json
import os
import posixpath
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from dtdask.core import faults, files, urls
from dtdask.core.errors import InputError
from dtdask.core.spreadsheets import write_table
from dtdask.storage.parquet import is_our_parquet, write_parquet

_LEDGER = ".dtdask-results.json"
_HEADERS = {  # a CSV file has no room for a mark, so it is known by its columns
    "predict": b"path,label,confidence,calibrated,",
    "events": b"path,label,start_time,stop_time,top,left,height,width,confidence,thumbnail,id,",
    "export": b"path,label,group,fold,split,start,stop,start_time,stop_time,top,left,height,width,motion,f0",
}
_SIGNED_BYTES = 4096


def replaceable_table(out: urls.Location, command: str, source: Any, options: files.Options = None) -> str:
    """The same as `replaceable_file`, for a table that may be CSV or Parquet."""
    url = urls.absolute(out)
    if urls.suffix(url) not in (".csv", ".parquet"):
        raise InputError(f"{urls.redact(out)}: the name of this output must end in .csv or .parquet")
    if posixpath.basename(url) in read_ledger(urls.parent(url), options):
        raise InputError(f"{urls.redact(out)}: it is one of the folder's own results, so it was left alone")
    return replaceable_file(out, urls.suffix(url), source, options, command)


def write_whole_table(url: str, tables: Iterable[pd.DataFrame], options: files.Options = None) -> None:
    """The tables, of which there is at least one, end to end, as CSV or Parquet."""
    if urls.suffix(url) == ".parquet":
        write_parquet(url, tables, options)
        return
    with files.writing(url, options) as file:
        for number, table in enumerate(tables):
            write_table(table, file, header=number == 0)


def replaceable_file(
    out: urls.Location, suffix: str, source: Any, options: files.Options = None, command: str = ""
) -> str:
    """The URL of a file to write. If there is one already, dtdask must have written it, and not be reading it."""
    url, name = urls.absolute(out), urls.redact(out)
    if urls.suffix(url) != suffix:
        raise InputError(f"{name}: the name of this output must end in {suffix}")
    if isinstance(source, str | os.PathLike) and os.path.realpath(url) == os.path.realpath(urls.absolute(source)):
        raise InputError(f"{name}: it is the input, so it was left alone")
    if files.exists(url, options) and files.size_of(url, options) != 0 and not is_signed(url, options, command):
        raise InputError(f"{name}: it exists and is not an earlier result of this kind, so it was left alone")
    return url


def is_signed(url: str, options: files.Options, command: str = "") -> bool:
    """Whether this is a file with dtdask's mark near one of its ends."""
    if not (size := files.size_of(url, options)):
        return False
    if urls.suffix(url) == ".parquet":
        return is_our_parquet(url, options)
    with faults.storage_errors(url):
        fs, path = files.locate(url, options)
        ends = fs.cat_file(path, start=0, end=_SIGNED_BYTES) + fs.cat_file(path, start=max(0, size - _SIGNED_BYTES))
    return (_HEADERS[command] if urls.suffix(url) == ".csv" else b"made by dtdask") in ends


def read_ledger(url: str, options: files.Options) -> dict[str, str]:
    """For each name in the folder that dtdask wrote, the command that wrote it."""
    address = urls.join(url, _LEDGER)
    if ledger := files.read_json(address, dict, options):
        return ledger
    ledger = [name for name in files.read_json(address, list, options) if isinstance(name, str)]
    if not ledger:
        return {}
    # The first release listed only the names. The command that wrote last shows in results.json.
    summary = read_summary(url, options)
    last = "label" if "clips" in summary else "evaluate" if "skipped" in summary else "search"
    commands = {"results.json": last, "report.html": last, "predictions.csv": "evaluate", "matches.csv": "search"}
    is_demo = "blocks.model" in ledger
    return {name: commands.get(name, "demo" if is_demo else "label") for name in ledger}


def read_summary(url: str, options: files.Options) -> dict[str, Any]:
    return files.read_json(urls.join(url, "results.json"), dict, options)


def check_folder(url: str, names: Collection[str], command: str, options: files.Options = None) -> dict[str, str]:
    """Refuse a folder in which one of `names` is a user's, or another command's. Gives its ledger."""
    if files.is_file(url, options):
        raise InputError(f"{urls.redact(url)}: this is a file, and a folder is needed")
    ledger = read_ledger(url, options)
    for name in names:
        if ledger.get(name) != command and files.exists(urls.join(url, name), options):
            whose = f"is a result of `dtdask {ledger[name]}`" if name in ledger else "dtdask did not write"
            raise InputError(f"{urls.redact(url)}: it already holds {name}, which {whose}; choose another folder")
    return ledger


def claim(url: str, names: Collection[str], command: str, options: files.Options = None) -> None:
    """Enter names in the ledger, before their files are written."""
    ledger = check_folder(url, names, command, options)
    if any(ledger.get(name) != command for name in names):
        files.write_bytes(urls.join(url, _LEDGER), json.dumps(ledger | dict.fromkeys(names, command)).encode(), options)


@contextmanager
def publishing(url: str, names: Collection[str], command: str, options: files.Options = None) -> Iterator[Path]:
    """A local folder to fill with `names`. If the block ends well, its files go to `url`. Nothing is deleted there."""
    check_folder(url, names, command, options)
    with faults.storage_errors(url), TemporaryDirectory(prefix="dtdask-") as draft:
        yield Path(draft)
        claim(url, names, command, options)
        for made in filter(Path.is_file, sorted(Path(draft).rglob("*"))):
            with (
                made.open("rb") as source,
                files.writing(urls.join(url, made.relative_to(draft).as_posix()), options) as target,
            ):
                shutil.copyfileobj(source, target)
