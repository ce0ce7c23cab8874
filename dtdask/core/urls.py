"""Paths and URLs as text: joining them, and showing them without their secrets. Nothing here touches storage."""

import os
import re
from urllib.parse import parse_qsl, urlencode, urljoin

Location = str | os.PathLike[str]

_URL = re.compile(r"[A-Za-z][\w+.-]+(://|::)")
# The parameters with which S3, CloudFront, Google Cloud Storage and Azure sign a link.
_SIGNING = re.compile(
    r"x-amz-.*|x-goog-.*|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id|(access_)?token"
    r"|sig|s[eptvr]|s[pi][rp]|srt|ss|sk(oid|tid|[tesv])",
    re.IGNORECASE,
)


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


def unsigned(url: str) -> str:
    """The same text for every signing of one link. The rest of its query may name the file, so never show this."""
    if "?" not in url or not url.startswith(("http", "zip://")):
        return redact(url) if "@" in url and is_url(url) else url
    query = [pair for pair in parse_qsl(url.partition("?")[2]) if not _SIGNING.fullmatch(pair[0])]
    return redact(url) + ("?" + urlencode(query) if query else "")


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
