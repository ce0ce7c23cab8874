"""Telling a bad file from an outage, by what the storage raised."""

import errno
import traceback
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dtdask.core.errors import InputError, OutageError
from dtdask.core.urls import redact

_FILE_FAULTS = (PermissionError, IsADirectoryError, NotADirectoryError, FileExistsError, zipfile.BadZipFile)
_BAD_SETTINGS = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "NoSuchBucket"}
_EXPIRED = {"ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired", "RequestExpired"}
_STORAGE_LIBRARIES = ("botocore", "aiobotocore", "aiohttp", "gcsfs", "google", "azure", "adlfs", "paramiko")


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
    if (
        isinstance(error, OSError | zipfile.BadZipFile)
        or type(error).__module__.partition(".")[0] in _STORAGE_LIBRARIES
    ):
        return True
    # gcsfs raises plain errors too, such as a ValueError for a bad request.
    raisers = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return bool(raisers) and raisers[-1].startswith("gcsfs.")


def cause_in_file(error: Exception, url: str) -> str:
    """What a storage error says is wrong with one file. Raises if the fault is not that file's."""
    origin = error.__cause__ or error
    cause = redact(getattr(error, "strerror", None) or str(error) or type(error).__name__)
    if type(origin).__name__ == "NoCredentialsError":  # an instance's own may be out of reach for a moment
        raise OutageError(
            f"{redact(url)}: no AWS credentials were found; a public bucket needs the storage option anon=true"
        ) from None
    code = _s3_response(origin).get("Error", {}).get("Code")
    if code == "RequestTimeTooSkewed":
        raise OutageError(f"{redact(url)}: {cause} Set this machine's clock, and run the command again.") from None
    if code in _EXPIRED:
        raise OutageError(f"{redact(url)}: {cause} Renew the credentials, and run the command again.") from None
    if code in _BAD_SETTINGS or type(origin).__name__ == "PartialCredentialsError":
        raise InputError(f"{redact(url)}: {cause}") from None
    if type(origin).__module__.startswith("aiohttp"):
        status = getattr(origin, "status", 0)
        cause = f"the server answered {status}" if status else redact(origin)
        if 400 <= status < 500 and status not in (408, 429):
            return cause
    elif isinstance(error, FileNotFoundError):
        return "no such file or folder"
    elif http_status(origin) == 403:
        return f"{cause}; check the AWS credentials and the bucket's policy"
    elif isinstance(error, _FILE_FAULTS) or getattr(error, "errno", 0) in (errno.ELOOP, errno.ENAMETOOLONG):
        return cause
    raise OutageError(f"{redact(url)}: {cause}") from None


def http_status(error: BaseException) -> int:
    return _s3_response(error).get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def _s3_response(error: BaseException | None) -> dict[str, Any]:
    response = getattr(error, "response", None)
    return response if isinstance(response, dict) else {}
