"""The legend below an overlay's picture. It lists the classes that are on screen."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from dtdask.report.colours import label_colours
from dtdask.report.lettering import draw_text, legible, text_width
from dtdask.report.names import short_names
from dtdask.video.writer import to_yuv

BACKGROUND = (32, 32, 32)
_MOST_ENTRIES, _LONGEST_NAME, _SHORTEST_NAME = 27, 32, 8
_STATIC = -2  # its place among the names; it is not tinted


class Entry(NamedTuple):
    code: int | None
    text: str


class Legend:
    """Its height is that of its fullest state, since all frames of a video are of one size."""

    def __init__(self, names: Sequence[str], width: int) -> None:
        self._width, self._line = width + width % 2, max(18, width // 45)
        self._size, self._colours = self._line * 2 // 3, label_colours(names)
        self._texts = self._fitted([legible(name) for name in names])
        fullest = self._texts
        if len(names) > _MOST_ENTRIES:
            fullest = [*sorted(self._texts, key=self._length)[-_MOST_ENTRIES:], f"+{len(names)} more"]
        self._lines = 1 + self._places(fullest)[-1][1]
        self.height = (self._lines * self._line + self._line // 2 + 1) // 2 * 2
        self._drawn = lru_cache(maxsize=16)(self._draw)

    def entries(self, labels: np.ndarray | None) -> tuple[Entry, ...]:
        """The classes of these blocks. If they do not fit, the rarest are only counted."""
        counts = np.zeros(0, int) if labels is None else np.bincount(labels.ravel())
        present = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
        for kept in range(min(len(present), _MOST_ENTRIES), 0, -1):
            entries = [Entry(code, self._texts[code]) for code in sorted(present[:kept])]
            if kept < len(present):
                entries.append(Entry(None, f"+{len(present) - kept} more"))
            if self._places([entry.text for entry in entries])[-1][1] < self._lines:
                return tuple(entries)
        return ()

    def planes(self, labels: np.ndarray | None) -> list[np.ndarray]:
        return self._drawn(self.entries(labels))

    def _fitted(self, names: list[str]) -> list[str]:
        """Names are cut further if one would run off the frame."""
        for limit in range(_LONGEST_NAME, _SHORTEST_NAME - 1, -4):
            short = short_names(names, limit)
            if max(map(self._length, short.values())) <= self._width:
                break
        return [short[name] for name in names]

    def _length(self, text: str) -> int:
        return round(text_width(text, self._size)) + self._line * 3 // 2

    def _places(self, texts: Sequence[str]) -> list[tuple[int, int]]:
        """The left edge and the line of each."""
        places: list[tuple[int, int]] = []
        left, line = self._line // 3, 0
        for length in map(self._length, texts):
            if left + length > self._width and places:
                left, line = self._line // 3, line + 1
            places.append((left, line))
            left += length
        return places

    def _draw(self, entries: tuple[Entry, ...]) -> list[np.ndarray]:
        strip, line = Image.new("RGB", (self._width, self.height), BACKGROUND), self._line
        draw = ImageDraw.Draw(strip)
        for (code, text), (x, row) in zip(entries, self._places([entry.text for entry in entries]), strict=True):
            y = line // 4 + row * line
            if code is not None:
                fill = None if code - len(self._texts) == _STATIC else self._colours[code]
                draw.rectangle((x, y + line // 6, x + line * 2 // 3, y + line * 5 // 6), fill, (150, 150, 150))
            draw_text(draw, x + line * 5 // 6 + 2, y + line * 3 // 4, text, self._size, (240, 240, 240))
        return planes_of(to_yuv(np.asarray(strip)).to_ndarray())


def planes_of(canvas: np.ndarray) -> list[np.ndarray]:
    """Views of the three planes of a 4:2:0 picture, which lie one below another."""
    height, width = len(canvas) * 2 // 3, canvas.shape[1]
    return [canvas[:height], *canvas[height:].reshape(2, height // 2, width // 2)]
