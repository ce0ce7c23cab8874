"""Files at any fsspec URL: finding them, telling a bad file from an outage, and writing them whole."""

import errno
import glob
import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import IO, Any
from urllib.parse import urljoin

import fsspec
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.zip import ZipFileSystem

from dtdask.errors import InputError, OutageError

Options = Mapping[str, Any] | None
Location = str | os.PathLike[str]

MARKER = "dtdask.json"
"""A folder that holds this file was written by dtdask, and is never read as footage."""

_URL = re.compile(r"[A-Za-z][\w+.-]+(://|::)")
_READ_AHEAD = 1 << 20
_S3_DEFAULTS = {
    "use_listings_cache": False,
    "config_kwargs": {
        "connect_timeout": 5,
        "read_timeout": 20,
        "max_pool_connections": 32,
        "retries": {"mode": "standard", "max_attempts": 2},  # s3fs adds five rounds, with back-off
    },
}
_FILE_FAULTS = (PermissionError, IsADirectoryError, NotADirectoryError, FileExistsError, zipfile.BadZipFile)
_NOT_THE_FILES_FAULT = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "NoSuchBucket"}


def is_url(location: str) -> bool:
    return _URL.match(location) is not None and not location.startswith("file://")


def absolute(location: Location) -> str:
    """A URL without its last slash, or a local path that means the same in every process."""
    text = os.fspath(location)
    if is_url(text):
        return text.rstrip("/")
    return os.path.abspath(os.path.expanduser(text.removeprefix("file://"))).replace(os.sep, "/")


def redact(text: object) -> str:
    """The text with no password or signed query in any URL that it holds."""
    without_users = re.sub(r"(?<=://)[^/\s]*:[^\s]*@(?=[^@\s]*(?:/|\s|$))|(?<=://)[^/\s@]+@(?=[^/\s]*/)", "", str(text))
    return re.sub(r"(https?://[^\s?]*)\?[^\s'\"]*?(?=::|:?\s|['\"]|$)", r"\1", without_users)


def suffix(url: str) -> str:
    """The lower-case extension of the file that a URL names."""
    return os.path.splitext(redact(url).partition("::")[0] if is_url(url) else url)[1].lower()


def join(base: str, name: str) -> str:
    """`name`, unless it is absolute, inside the folder `base`. The folder may be in an archive."""
    if is_url(name) or name.startswith(("/", "file://")) or os.path.isabs(name):
        return absolute(name)
    if not is_url(base):
        return os.path.normpath(f"{base}/{name}").replace(os.sep, "/")
    if base.startswith(("http://", "https://")):
        return urljoin(base + "/", name)
    head, chain, tail = base.partition("::")
    scheme, _, folder = head.partition("://")
    path = os.path.normpath(f"{folder}/{name}" if folder else name).replace(os.sep, "/")
    return f"{scheme}://{'' if path == '.' else path}{chain}{tail}"


def parent(url: str) -> str:
    if not is_url(url):
        return os.path.dirname(url)
    head, chain, tail = url.partition("::")
    scheme, _, path = (head.partition("?")[0] if head.startswith("http") else head).partition("://")
    return f"{scheme}://{path.rpartition('/')[0]}{chain}{tail}"


def locate(url: str, options: Options = None) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system of a URL, and the path on it."""
    if not is_url(url):
        return LocalFileSystem(), url
    if url.startswith("zip://") and "::" in url:
        inner, _, archive = url.removeprefix("zip://").partition("::")
        fs, path = locate(archive, options)
        return _open_archive(fs, path, version_of(fs.info(path))), inner.strip("/")
    settings = dict(options or {})
    if url.startswith(("s3://", "s3a://")):
        _retry_server_faults()
        settings = _S3_DEFAULTS | settings
    try:
        return fsspec.core.url_to_fs(url, **settings)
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
        lambda error: isinstance(error, NoConnection | ClientConnectionError) or _http_status(error) >= 500
    )


def _http_status(error: BaseException) -> int:
    return _s3_response(error).get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def _s3_response(error: BaseException | None) -> dict[str, Any]:
    response = getattr(error, "response", None)
    return response if isinstance(response, dict) else {}


def open_ranged(fs: fsspec.AbstractFileSystem, path: str, size: int = 0) -> IO[bytes]:
    """Open for reading, so that only the parts that are read get fetched."""
    if not fs.async_impl:
        return fs.open(path, "rb")
    return fs.open(path, "rb", block_size=_READ_AHEAD, cache_type="blockcache", size=size or None)


def version_of(info: Mapping[str, Any]) -> str:
    """Text that changes whenever the file is replaced."""
    tags = [info[key] for key in ("ETag", "CRC", "md5Hash") if info.get(key)]
    stamps = tags[:1] or [info[key] for key in ("mtime", "created", "Last-Modified") if info.get(key)]
    return ":".join(map(str, [info.get("size"), *stamps]))


def digest(value: object) -> str:
    """A short name for plain data, the same in every process."""
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=16).hexdigest()


@contextmanager
def storage_errors(url: str) -> Iterator[None]:
    """Turn what storage raises into an `InputError` if the file is to blame, and an `OutageError` if not."""
    try:
        yield
    except Exception as error:
        if not is_storage_error(error):
            raise
        raise explained(error, url) from None


def explained(error: Exception, url: str) -> InputError:
    return InputError(f"{redact(url)}: {cause_in_file(error, url)}")


def is_storage_error(error: Exception) -> bool:
    library = type(error).__module__.partition(".")[0]
    return isinstance(error, OSError | zipfile.BadZipFile) or library in ("botocore", "aiobotocore", "aiohttp")


def cause_in_file(error: Exception, url: str) -> str:
    """What a storage error says is wrong with one file. Raises if the fault is not that file's."""
    origin = error.__cause__ or error
    cause = redact(getattr(error, "strerror", None) or str(error) or type(error).__name__)
    if type(origin).__name__ in ("NoCredentialsError", "PartialCredentialsError"):
        raise InputError(
            f"{redact(url)}: no AWS credentials were found; a public bucket needs the storage option anon=true"
        )
    if _s3_response(origin).get("Error", {}).get("Code") in _NOT_THE_FILES_FAULT:
        raise InputError(f"{redact(url)}: {cause}") from None
    if type(origin).__module__.startswith("aiohttp"):
        status = getattr(origin, "status", 0)
        cause = f"the server answered {status}" if status else redact(origin)
        if 400 <= status < 500 and status not in (408, 429):
            return cause
    elif isinstance(error, FileNotFoundError):
        return "no such file or folder"
    elif _http_status(origin) == 403:
        return f"{cause}; check the AWS credentials and the bucket's policy"
    elif isinstance(error, _FILE_FAULTS) or getattr(error, "errno", 0) in (errno.ELOOP, errno.ENAMETOOLONG):
        return cause
    raise OutageError(f"{redact(url)}: {cause}") from None


def exists(url: str, options: Options = None) -> bool:
    return _kind(url, options) is not None


def is_file(url: str, options: Options = None) -> bool:
    return _kind(url, options) not in (None, "directory")


def is_empty_file(url: str, options: Options = None) -> bool:
    with storage_errors(url):
        fs, path = locate(url, options)
        return fs.isfile(path) and fs.size(path) == 0


def _kind(url: str, options: Options) -> str | None:
    with storage_errors(url):
        fs, path = locate(url, options)
        try:
            return fs.info(path)["type"]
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
    try:
        text = read_bytes(url, options, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{redact(url)}: line {line} is not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        raise InputError(f"{redact(url)}: this is not UTF-8 text; save the file as UTF-8")
    return text


@contextmanager
def writing(url: str, options: Options = None) -> Iterator[IO[bytes]]:
    """A file that takes the place of `url` when the block ends well, and leaves no trace when it does not."""
    with storage_errors(url):
        fs, path = locate(url, options)
        if is_url(url):
            with tempfile.NamedTemporaryFile() as draft:
                yield draft
                draft.flush()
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


def write_bytes(url: str, content: bytes, options: Options = None) -> None:
    with writing(url, options) as file:
        file.write(content)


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


def names_in(url: str, options: Options = None) -> list[str]:
    """The names directly inside a folder; none if it does not exist."""
    if not exists(url, options):
        return []
    with storage_errors(url):
        fs, path = locate(url, options)
        if not fs.isdir(path):
            raise InputError(f"{redact(url)}: this is a file, and a folder is needed")
        found = (name.rstrip("/") for name in fs.ls(path, detail=False))
        return sorted(name.rpartition("/")[2] for name in found if name != path)
