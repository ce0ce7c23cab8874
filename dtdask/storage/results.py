"""Folders of results. They are made aside and put in place at the end, and replace only what dtdask wrote."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dtdask.core import faults, files, urls
from dtdask.core.errors import InputError

_LEDGER = ".dtdask-results.json"
_SIGNATURES = {".csv": b"path,label,confidence,calibrated,", ".mp4": b"made by dtdask", ".png": b"made by dtdask"}
_SIGNED_BYTES = 4096


def replaceable_file(out: urls.Location, suffix: str, source: urls.Location, options: files.Options = None) -> str:
    """The URL of a file to write. If there is one already, dtdask must have written it, and not be reading it."""
    url, name = urls.absolute(out), urls.redact(out)
    if urls.suffix(url) != suffix:
        raise InputError(f"{name}: the name of this output must end in {suffix}")
    if os.path.realpath(url) == os.path.realpath(urls.absolute(source)):
        raise InputError(f"{name}: it is the input, so it was left alone")
    if files.exists(url, options) and not files.is_empty_file(url, options):
        with faults.storage_errors(url):
            fs, path = files.locate(url, options)
            ends = fs.cat_file(path, 0, _SIGNED_BYTES) + fs.cat_file(path, max(0, fs.size(path) - _SIGNED_BYTES))
        if _SIGNATURES[suffix] not in ends:
            raise InputError(f"{name}: it exists and is not an earlier result of this kind, so it was left alone")
    return url


def check_folder(url: str, names: Sequence[str], options: files.Options = None) -> list[str]:
    """Refuse a folder in which one of `names` is somebody else's. Gives the names that dtdask wrote there."""
    present = files.names_in(url, options)
    ours = json.loads(files.read_text(urls.join(url, _LEDGER), options)) if _LEDGER in present else []
    for name in sorted(set(names).intersection(present).difference(ours)):
        raise InputError(
            f"{urls.redact(url)}: it already holds {name}, which dtdask did not write; choose another folder"
        )
    return sorted(set(present).intersection(ours))


@contextmanager
def publishing(
    url: str, names: Sequence[str], options: files.Options = None, outdated: Sequence[str] = ()
) -> Iterator[Path]:
    """A local folder to fill. If the block ends well, what it holds is moved into the folder at `url`.

    `names` are those that are known in advance, so that a clash is found before any work is done.
    Earlier results that are in `outdated` by the end are removed, even if nothing replaces them.
    """
    check_folder(url, names, options)
    nearest = None if urls.is_url(url) else next(path for path in (Path(url), *Path(url).parents) if path.exists())
    with faults.storage_errors(url), tempfile.TemporaryDirectory(prefix=".dtdask-", dir=nearest) as draft:
        yield Path(draft)
        made = sorted(os.listdir(draft))
        earlier = check_folder(url, made, options)
        replaced = {*made, *outdated}.intersection(earlier)
        for name in replaced:
            files.remove(urls.join(url, name), options)
        ledger = sorted({*made, *set(earlier) - replaced})
        files.write_bytes(urls.join(url, _LEDGER), json.dumps(ledger).encode(), options)
        for name in made:
            _move(Path(draft, name), urls.join(url, name), options)


def _move(source: Path, url: str, options: files.Options) -> None:
    if not urls.is_url(url):
        shutil.move(source, url)
        return
    fs, path = files.locate(url, options)
    for file in [source] if source.is_file() else filter(Path.is_file, source.rglob("*")):
        fs.put_file(str(file), path + file.as_posix().removeprefix(source.as_posix()))
