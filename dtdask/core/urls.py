"""Paths and URLs as text: joining them, and showing them without their secrets. Nothing here touches storage."""

import os
import posixpath
import re
from urllib.parse import parse_qsl, urlencode, urljoin

from dtdask.core.errors import InputError

Location = str | os.PathLike[str]

_URL = re.compile(r"([a-z][a-z0-9+]+::)*[A-Za-z][\w+.-]+://|([a-z]+::)+/")
_CHAIN = re.compile(r"::(?=/|([a-z]+::)*[a-z][\w+.-]+://)")
# The parameters with which S3, CloudFront, Google Cloud Storage and Azure sign a link.
_SIGNING = re.compile(
    r"x-amz-[\w-]*|x-goog-[\w-]*|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id|(access_)?token"
    r"|sig|s[eptvr]|s[pi][rp]|srt|ss|sk(oid|tid|[tesv])",
    re.IGNORECASE,
)


def is_url(location: str) -> bool:
    return _URL.match(location) is not None and not location.startswith("file://")


def split_chain(url: str) -> tuple[str, str, str]:
    """As `partition("::")` does, for a URL such as `zip://a.mp4::s3://b/c.zip`. A name may have two colons too."""
    link = _CHAIN.search(url) if is_url(url) and not url.startswith(("s3://", "s3a://", "gs://", "http")) else None
    return (url[: link.start()], "::", url[link.end() :]) if link else (url, "", "")


def absolute(location: Location) -> str:
    """A URL without its last slash, or a local path that means the same in every process."""
    text = os.fspath(location)
    if "\0" in text:
        raise InputError(f"{redact(text)!r}: a path cannot hold a NUL character")
    if is_url(text):
        return text.rstrip("/")
    return os.path.abspath(os.path.expanduser(text.removeprefix("file://"))).replace(os.sep, "/")


def redact(text: object) -> str:
    """The text with no password or signed query in any URL that it holds."""
    without_users = re.sub(r"(?<=://)[^/\s]*:[^\s]*@(?=[^@\s]*(?:/|\s|$))|(?<=://)[^/\s@]+@(?=[^/\s]*/)", "", str(text))
    # A path may have a space in it, so a query is also known by its signature.
    signed = rf"\?(?=(?:[^\s?]*&)?(?i:{_SIGNING.pattern})=)"
    return re.sub(rf"(?:(https?://[^\s?]*)\?|{signed})[^\s'\"]*?(?=::|:?\s|['\"]|$)", r"\1", without_users)


def unsigned(url: str) -> str:
    """The same text for every signing of one link. The rest of its query may name the file, so never show this."""
    if "?" not in url or not url.startswith(("http", "zip://")):
        return redact(url) if "@" in url and is_url(url) else url
    query = [pair for pair in parse_qsl(url.partition("?")[2]) if not _SIGNING.fullmatch(pair[0])]
    return redact(url) + ("?" + urlencode(query) if query else "")


def suffix(url: str) -> str:
    """The lower-case extension of the file that a URL names."""
    return os.path.splitext(split_chain(redact(url))[0] if is_url(url) else url)[1].lower()


def join(base: str, name: str) -> str:
    """`name`, unless it is absolute, inside the folder `base`. The folder may be in an archive."""
    if is_url(name) or name.startswith(("/", "file://")) or os.path.isabs(name):
        return absolute(name)
    if not is_url(base):
        return os.path.normpath(f"{base}/{name}").replace(os.sep, "/")
    if base.startswith(("http://", "https://")):
        return urljoin(base + "/", name)
    head, chain, tail = split_chain(base)
    scheme, _, folder = head.partition("://")
    path = f"{folder}/{name}" if folder else name
    if not {".", "..", ""}.isdisjoint([*path.split("/")[-1:], *filter(None, path.split("/"))]):
        path = posixpath.normpath(path)
    return f"{scheme}://{'' if path == '.' else path}{chain}{tail}"


def below(folder: str, name: str) -> str:
    """A name that the folder's own listing gave, exactly as it is. In a bucket it may have two slashes in a row."""
    head, chain, tail = split_chain(folder)
    return f"{head}{'' if head.endswith('/') else '/'}{name}{chain}{tail}" if name else folder


def parent(url: str) -> str:
    if not is_url(url):
        return os.path.dirname(url)
    head, chain, tail = split_chain(url)
    scheme, _, path = (head.partition("?")[0] if head.startswith("http") else head).partition("://")
    return f"{scheme}://{path.rpartition('/')[0]}{chain}{tail}"
