"""The frames of an overlay: a picture tinted block by block, above a legend. All is done in YUV, as it is encoded."""

from collections.abc import Sequence
from functools import lru_cache
from importlib import resources

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dtdask.kernels.pixels import blend
from dtdask.report.colours import label_colours
from dtdask.video.writer import to_yuv

_NARROWEST, _TALLEST = 320, 2160  # narrower frames are enlarged, so that the legend fits, but to no greater height
_OPACITY, _OWN_OPACITIES = 0.41, [0.24, 0, 0.78]  # the last three are for unknown, static and masked
_LEGEND_ENTRIES = 24
_FROM_GRAY = np.array([[219 / 255, 16], [1, 0], [1, 0]])  # each plane's gain and level, for the limited range


def overlay_shape(source_shape: Sequence[int]) -> tuple[int, int]:
    height, width = source_shape
    zoom = max(1, min(-(-_NARROWEST // width), _TALLEST // height))
    return zoom * height, zoom * width


class Tinter:
    """`block_ends` are the pixel rows and columns at which blocks end. Pictures must be of `shape`."""

    def __init__(self, names: list[str], block_ends: Sequence[np.ndarray]) -> None:
        self.shape = int(block_ends[0][-1]), int(block_ends[1][-1])
        shown = overlay_shape(self.shape)
        self._zoom = shown[0] // self.shape[0]
        rows, columns = (ends.searchsorted(np.arange(ends[-1]), "right").repeat(self._zoom) for ends in block_ends)
        self._blocks = [(rows, columns), *[(rows[::2].copy(), columns[::2])] * 2]
        self._canvas = _with_legend(tuple(names), shown).copy()
        height, width = len(self._canvas) * 2 // 3, self._canvas.shape[1]
        self._planes = [self._canvas[:height], *self._canvas[height:].reshape(2, height // 2, width // 2)]
        opacities = _opacities(len(names))
        colours = to_yuv(np.array([label_colours(names)], np.uint8)).to_ndarray()[:, 0]
        self._gains = (_FROM_GRAY[:, :1] * (1 - opacities)).astype(np.float32)
        self._levels = (_FROM_GRAY[:, 1:] * (1 - opacities) + colours * opacities + 0.5).astype(np.float32)
        self._plain = np.full([len(ends) for ends in block_ends], opacities.argmin())
        self._use(self._plain)

    def _use(self, labels: np.ndarray) -> None:
        self._labels = labels
        self._tints = [
            (rows, gains[labels].take(columns, axis=1), levels[labels].take(columns, axis=1))
            for (rows, columns), gains, levels in zip(self._blocks, self._gains, self._levels, strict=True)
        ]

    def frame(self, gray: np.ndarray, chroma: np.ndarray, labels: np.ndarray | None) -> av.VideoFrame:
        """The picture, tinted by any labels (row, column). The next call overwrites it."""
        if labels is not self._labels:
            self._use(self._plain if labels is None else labels)
        for pixels, tint, plane in zip((gray, *chroma), self._tints, self._planes, strict=True):
            wide = pixels.repeat(self._zoom, axis=1) if self._zoom > 1 else np.ascontiguousarray(pixels)
            blend(wide, self._zoom, *tint, plane)
        return av.VideoFrame.from_numpy_buffer(self._canvas, "yuv420p")


def _opacities(count: int) -> np.ndarray:
    return np.array([_OPACITY] * (count - len(_OWN_OPACITIES)) + _OWN_OPACITIES)


@lru_cache(maxsize=4)
def _with_legend(names: tuple[str, ...], shape: tuple[int, int]) -> np.ndarray:
    """The planes of a 4:2:0 canvas, one below another, with room at its top for a picture of this shape."""
    (height, width), line = shape, max(18, shape[1] // 45)
    typeface = resources.files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    font = ImageFont.truetype(str(typeface), line * 2 // 3)
    entries: list[tuple[int, int, str, int]] = []
    x, y = line // 3, height + line // 4
    for code in [*range(min(len(names) - 3, _LEGEND_ENTRIES)), -3, -2, -1]:
        text = " ".join(names[code].split())[:32]
        length = round(font.getlength(text)) + line * 3 // 2
        if x + length > width and entries:
            x, y = line // 3, y + line
        entries.append((x, y, text, code))
        x += length
    canvas = Image.new("RGB", (width + width % 2, (y + line + line // 4 + 1) // 2 * 2), (32, 32, 32))
    draw, colours, opacities = ImageDraw.Draw(canvas), label_colours(list(names)), _opacities(len(names))
    for x, y, text, code in entries:
        swatch = (x, y + line // 6, x + line * 2 // 3, y + line * 5 // 6)
        draw.rectangle(swatch, fill=colours[code] if opacities[code] else None, outline=(150, 150, 150))
        draw.text((x + line * 5 // 6 + 2, y + line // 2), text, (240, 240, 240), font, anchor="lm")
    return to_yuv(np.asarray(canvas)).to_ndarray()
