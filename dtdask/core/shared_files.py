"""Changing a small file that another process may be changing too, so that neither change is lost."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dtdask.core import faults, files, urls
from dtdask.core.errors import InputError, OutageError

_TRIES = 20
_PRECONDITION_FAILED = (409, 412)


def update_file(url: str, change: Callable[[bytes], bytes], options: files.Options = None) -> None:
    """Replace the content, which is empty if there is no file, by `change` of it. That may be called more than once."""
    for _ in range(_TRIES):
        if _try_in_bucket(url, change, options) if urls.is_url(url) else _try_on_disk(url, change):
            return
    raise OutageError(f"{urls.redact(url)}: another program keeps changing it; try again")


def content_of(url: str, options: files.Options = None) -> bytes:
    return files.read_bytes(url, options) if files.exists(url, options) else b""


def _try_on_disk(url: str, change: Callable[[bytes], bytes]) -> bool:
    path = os.path.realpath(url)  # a link stays a link
    with faults.storage_errors(url), _taking_turns(os.path.dirname(path)):
        before = content_of(path)
        if (after := change(before)) == before:
            return True
        if os.path.exists(path) and not (os.stat(path).st_mode & 0o222 and os.access(path, os.W_OK)):
            raise InputError(f"{url}: it is read-only, so nothing was saved")
        if content_of(path) != before:  # by a program that takes no turns, such as a spreadsheet
            return False
        with files.writing(path) as file:
            file.write(after)
            if os.path.exists(path):
                shutil.copymode(path, file.name)
    return True


@contextmanager
def _taking_turns(folder: str) -> Iterator[None]:
    """The lock is on the folder, since each save makes a new file."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    os.makedirs(folder, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def _try_in_bucket(url: str, change: Callable[[bytes], bytes], options: files.Options) -> bool:
    """S3 refuses the write if the object has changed since it was read."""
    with faults.storage_errors(url):
        fs, path = files.locate(url, options)
        tag = fs.info(path).get("ETag") if fs.exists(path) else None
        before = content_of(url, options)
        if (after := change(before)) == before:
            return True
        if "s3" not in fs.protocol:
            files.write_bytes(url, after, options)
            return True
        bucket, _, key = path.partition("/")
        condition = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        try:
            fs.call_s3("put_object", Bucket=bucket, Key=key, Body=after, **condition)
        except OSError as error:
            if (
                isinstance(error, FileExistsError)
                or faults.http_status(error.__cause__ or error) in _PRECONDITION_FAILED
            ):
                return False
            raise
    return True
