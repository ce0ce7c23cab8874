"""Files at any fsspec URL: finding them, reading them, and writing them whole."""

import glob
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.zip import ZipFileSystem

from dtdask.core.errors import InputError
from dtdask.core.faults import cause_in_file, http_status, storage_errors
from dtdask.core.urls import is_url, redact, split_chain

Options = Mapping[str, Any] | None

MARKER = "dtdask.json"
"""A folder that holds this file was written by dtdask, and is never read as footage."""

# What S3, HTTP, ZIP, Google Cloud Storage, Azure, SFTP and FTP call a file's tag and its times.
_TAGS = ("ETag", "CRC", "md5Hash", "etag", "generation")
_TIMES = ("mtime", "created", "Last-Modified", "last_modified", "LastModified", "updated", "modify")
_READ_AHEAD, _SKIM_AHEAD = 1 << 20, 1 << 10
_S3_DEFAULTS = {
    "use_listings_cache": False,
    "config_kwargs": {
        "connect_timeout": 5,
        "read_timeout": 20,
        "max_pool_connections": 32,
        "retries": {"mode": "standard", "max_attempts": 2},  # s3fs adds five rounds, with back-off
    },
}


def locate(url: str, options: Options = None) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system of a URL, and the path on it."""
    if not is_url(url):
        return LocalFileSystem(), url
    inner, chain, archive = split_chain(url)
    if url.startswith("zip://") and chain:
        fs, path = locate(archive, options)
        return _open_archive(fs, path, version_of(fs.info(path))), inner.removeprefix("zip://").strip("/")
    settings = dict(options or {})
    if url.startswith(("s3://", "s3a://")):
        _retry_server_faults()
        settings = _S3_DEFAULTS | settings
    try:
        if chain or "::" not in url:
            return fsspec.core.url_to_fs(url, **settings)
        fs, path = fsspec.core.url_to_fs(url.replace("::", "\0"), **settings)  # fsspec would take it for a chain
        return fs, path.replace("\0", "::")
    except (ValueError, ImportError, TypeError) as error:
        raise InputError(redact(f"{url}: {error}")) from None


@lru_cache(maxsize=4)
def _open_archive(fs: fsspec.AbstractFileSystem, path: str, version: str) -> fsspec.AbstractFileSystem:
    return ZipFileSystem(open_ranged(fs, path))


@lru_cache(maxsize=1)
def _retry_server_faults() -> None:
    import s3fs
    from aiohttp import ClientConnectionError
    from botocore.exceptions import ConnectionError as NoConnection

    s3fs.set_custom_error_handler(
        lambda error: isinstance(error, NoConnection | ClientConnectionError) or http_status(error) >= 500
    )


def open_ranged(fs: fsspec.AbstractFileSystem, path: str, size: int = 0, skim: bool = False) -> IO[bytes]:
    """Open for reading, so that only the parts that are read get fetched. To `skim` is to fetch little beyond them."""
    if type(fs) is LocalFileSystem:  # fsspec's wrapper is slow to make, which tells on short clips
        return open(path, "rb")
    if not fs.async_impl:
        return fs.open(path, "rb")
    block, cache = (_SKIM_AHEAD, "readahead") if skim else (_READ_AHEAD, "blockcache")
    file = fs.open(path, "rb", block_size=block, cache_type=cache, size=size or None)
    if "http" in fs.protocol and not _serves_ranges(file):
        file.close()
        file = tempfile.TemporaryFile()  # noqa: SIM115 - the caller closes it
        with fs.open(path, "rb", block_size=0) as stream:
            shutil.copyfileobj(stream, file)
        file.seek(0)
    return file


def _serves_ranges(file: Any) -> bool:
    try:
        file.seek(-1, os.SEEK_END)
        file.read(1)
        file.seek(0)
    except ValueError:
        return False
    return True


def info_of(fs: fsspec.AbstractFileSystem, path: str) -> dict[str, Any]:
    """`fs.info`. S3 gives no reason for refusing that request, and does for refusing a read."""
    try:
        return fs.info(path)
    except OSError as error:
        if http_status(error.__cause__ or error) in (400, 403):
            fs.cat_file(path, start=0, end=1)
        raise


def version_of(info: Mapping[str, Any]) -> str:
    """The size and, after colons, whatever the storage gives that changes when the file is replaced."""
    tags = [info[key] for key in _TAGS if info.get(key)]
    times = [info[key] for key in _TIMES if info.get(key)]
    return ":".join(map(str, [info.get("size"), *(tags[:1] or times)]))


def exists(url: str, options: Options = None) -> bool:
    return _info(url, options) is not None


def is_file(url: str, options: Options = None) -> bool:
    info = _info(url, options)
    return info is not None and info["type"] != "directory"


def _info(url: str, options: Options) -> dict[str, Any] | None:
    with storage_errors(url):
        fs, path = locate(url, options)
        try:
            return info_of(fs, path)
        except (FileNotFoundError, NotADirectoryError) as error:
            cause_in_file(error, url)  # a missing bucket is more than a missing file
            return None


def read_bytes(url: str, options: Options = None, limit: int | None = None) -> bytes:
    with storage_errors(url):
        fs, path = locate(url, options)
        if limit and (size := fs.size(path) or 0) > limit:
            raise InputError(f"{redact(url)}: the file has {size:,} bytes, and the limit is {limit:,}")
        return fs.cat_file(path)


def read_text(url: str, options: Options = None, limit: int | None = None) -> str:
    return as_text(read_bytes(url, options, limit), redact(url))


def as_text(content: bytes, name: str) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}: line {line} is not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        raise InputError(f"{name}: this is not UTF-8 text; save the file as UTF-8")
    return text


def read_json(url: str, kind: Any, options: Options = None) -> Any:
    """A list or a dict, as `kind` says, that dtdask can do without. It is empty if the file is absent or damaged."""
    content = read_bytes(url, options) if is_file(url, options) else b""
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        return kind()
    return value if isinstance(value, kind) else kind()


@contextmanager
def writing(url: str, options: Options = None) -> Iterator[IO[bytes]]:
    """A file that takes the place of `url` when the block ends well, and leaves no trace when it does not."""
    with storage_errors(url):
        fs, path = locate(url, options)
        if is_url(url):
            with tempfile.TemporaryDirectory(prefix="dtdask-") as folder:
                with open(os.path.join(folder, "draft"), "w+b") as draft:
                    yield draft
                fs.put_file(draft.name, path)
            return
        os.makedirs(os.path.dirname(path), exist_ok=True)
        draft_path = os.path.join(os.path.dirname(path), f".{uuid.uuid4().hex}.draft")
        try:
            with open(draft_path, "w+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft_path, path)
        finally:
            with suppress(FileNotFoundError):
                os.remove(draft_path)


@contextmanager
def appending(url: str, options: Options = None) -> Iterator[IO[bytes]]:
    """A file whose content is added to `url` when the block ends well. S3 copies the old content within itself."""
    with storage_errors(url), tempfile.TemporaryFile() as draft:
        yield draft
        draft.seek(0)
        fs, path = locate(url, options)
        with fs.open(path, "ab") as file:
            shutil.copyfileobj(draft, file, 1 << 24)


def write_bytes(url: str, content: bytes, options: Options = None) -> None:
    with writing(url, options) as file:
        file.write(content)


def write_many(folder: str, contents: Mapping[str, bytes], options: Options = None) -> None:
    """Small files that mean nothing until a later one is written, and so need not appear whole."""
    with storage_errors(folder):
        fs, path = locate(folder, options)
        if is_url(folder):
            fs.pipe({f"{path}/{name}": content for name, content in contents.items()})
            return
        for parent in sorted({os.path.dirname(name) for name in contents}):
            os.makedirs(os.path.join(path, parent), exist_ok=True)
        for name, content in contents.items():
            with open(os.path.join(path, name), "wb") as file:
                file.write(content)


def size_of(url: str, options: Options = None) -> int | None:
    """None if there is no such file."""
    info = _info(url, options)
    return None if info is None or info["type"] == "directory" else info["size"]


def remove(url: str, options: Options = None) -> None:
    """Delete a file or a whole folder, if it is there."""
    with storage_errors(url), suppress(FileNotFoundError):
        fs, path = locate(url, options)
        if not is_url(url):
            (shutil.rmtree if os.path.isdir(path) else os.remove)(path)
        elif glob.has_magic(path):  # `rm` would read the name as a pattern
            for name in fs.find(path):
                fs.rm_file(name)
        else:
            fs.rm(path, recursive=True)


def remove_files(addresses: Sequence[str], options: Options = None) -> None:
    """Delete files, and never a folder. Those that are already gone are passed over."""

    def remove_one(url: str) -> None:
        with storage_errors(url), suppress(FileNotFoundError):
            fs, path = locate(url, options)
            fs.rm_file(path)

    concurrently(remove_one, addresses, addresses[0] if addresses else "")


def concurrently(function: Callable[[Any], Any], items: Iterable[Any], where: str) -> list[Any]:
    """`function` of each item. If the storage at `where` is remote, their requests overlap."""
    if not is_url(where):
        return [function(item) for item in items]
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(function, items))


def names_in(url: str, options: Options = None) -> list[str]:
    """The names directly inside a folder; none if it does not exist."""
    if not exists(url, options):
        return []
    with storage_errors(url):
        fs, path = locate(url, options)
        if not fs.isdir(path):
            raise InputError(f"{redact(url)}: this is a file, and a folder is needed")
        if not is_url(url):
            return sorted(os.listdir(path))
        found = (name.rstrip("/") for name in fs.ls(path, detail=False))
        return sorted(name.rpartition("/")[2] for name in found if name != path)


def visible_names_in(url: str, options: Options = None) -> list[str]:
    """The same without hidden ones, such as drafts and what a file manager leaves."""
    return [name for name in names_in(url, options) if not name.startswith(".")]
