"""What FFmpeg does not tell of a container: above all, whether the file is as long as it says."""

from collections.abc import Iterator
from typing import IO


def shortfall(file: IO[bytes], container: str, size: int) -> str:
    """Why the file is known to be cut short, or nothing. `container` is FFmpeg's name for its format."""
    walk = _WALKS.get(container.partition(",")[0])
    if walk is None or walk(file, size) <= size:
        return ""
    return f"it is cut short: the container goes on past the file's {size:,} bytes"


def _read(file: IO[bytes], offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def has_whole_index(file: IO[bytes], size: int) -> bool:
    """Whether this is an MP4 whose header lists every frame: one that is not in fragments."""
    kinds = set()
    for kind, _ in _mp4_boxes(file, size):
        if kind == b"moof":
            return False
        kinds.add(kind)
    return b"moov" in kinds


def _mp4_end(file: IO[bytes], size: int) -> int:
    return max((end for _, end in _mp4_boxes(file, size)), default=0)


def _mp4_boxes(file: IO[bytes], size: int) -> Iterator[tuple[bytes, int]]:
    """The kind and the end of each top-level box."""
    at = 0
    while at + 8 <= size:
        header = _read(file, at, 16)
        length = int.from_bytes(header[:4])
        if length == 1:
            length = int.from_bytes(header[8:]) if len(header) == 16 else 16
        if length < 8 or header[4:8] not in _MP4_BOXES:
            return  # a box that runs to the end, or a maker's trailer
        at += length
        yield header[4:8], at


def _avi_end(file: IO[bytes], size: int) -> int:
    at = end = 0
    while at + 8 <= size and (header := _read(file, at, 8))[:4] == b"RIFF":
        length = int.from_bytes(header[4:], "little")
        if length in (0, 0xFFFFFFFF):
            break  # written to a pipe
        end = at + 8 + length
        at = end + length % 2
    return end


def _matroska_end(file: IO[bytes], size: int) -> int:
    at = 0
    for _ in ("header", "segment"):
        field = _read(file, at + 4, 8).ljust(8, b"\0")
        width = min(9 - field[0].bit_length(), 8)
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(field[:width]) & unknown
        if length == unknown:
            break  # a live stream
        at += 4 + width + length
    return at


def _gif_end(file: IO[bytes], size: int) -> int:
    def palette(flags: bytes) -> int:
        return 3 << (flags[0] & 7) + 1 if flags and flags[0] & 0x80 else 0

    at = 13 + palette(_read(file, 10, 1))
    while (kind := _read(file, at, 1)) in (b"!", b","):
        at += 2 if kind == b"!" else 11 + palette(_read(file, at + 9, 1))
        while (length := _read(file, at, 1)) not in (b"", b"\0"):
            at += 1 + length[0]
        at += 1
    return at + 1


_MP4_BOXES = b"ftyp styp moov mdat moof mfra sidx free skip wide uuid meta udta pdin pnot emsg prft junk".split()
_WALKS = {"mov": _mp4_end, "avi": _avi_end, "matroska": _matroska_end, "gif": _gif_end}
