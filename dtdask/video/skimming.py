"""Fetching little more of a remote video than the few frames that are decoded."""

import io
from collections import deque
from typing import IO

_USUAL_FETCH, _KEPT_FETCHES = 1 << 16, 64
_ALWAYS_WHOLE = 1 << 10


class SkimmedFile(io.RawIOBase):
    """Keeps what it fetched, since a header is read each time that the stream is opened.

    FFmpeg asks for more than it needs, and is content with less, so a large read stops where the kept bytes do.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position = file, 0
        self._fetched: deque[tuple[int, bytes]] = deque(maxlen=_KEPT_FETCHES)
        self.ahead = 0  # the size of the next fetch, if it is known

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = self._file.seek(offset + self._position * (whence == 1), whence if whence == 2 else 0)
        return self._position

    def read(self, count: int = -1) -> bytes:
        needed = count if count < _ALWAYS_WHOLE else 1
        kept = (pair for pair in self._fetched if 0 <= self._position - pair[0] <= len(pair[1]) - needed)
        start, content = next(kept, None) or self._fetch()
        data = content[self._position - start : self._position - start + count]
        self._position += len(data)
        return data

    def _fetch(self) -> tuple[int, bytes]:
        self._file.seek(self._position)
        self._fetched.appendleft((self._position, self._file.read(max(self.ahead or _USUAL_FETCH, _ALWAYS_WHOLE))))
        self.ahead = 0
        return self._fetched[0]
