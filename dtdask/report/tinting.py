"""The frames of an overlay: a picture tinted block by block, above a legend. All is done in YUV, as it is encoded."""

from collections.abc import Sequence
from functools import lru_cache

import av
import numpy as np

from dtdask.kernels.pixels import blend
from dtdask.report.colours import label_colours
from dtdask.report.legend import BACKGROUND, Legend, planes_of
from dtdask.video.writer import to_yuv

_NARROWEST, _TALLEST = 320, 2160  # narrower frames are enlarged, so that the legend fits, but to no greater height
_OPACITY, _OWN_OPACITIES = 0.41, [0.24, 0, 0.78]  # the last three are for unknown, static and masked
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
        self._legend, blank = _legend_and_canvas(tuple(names), shown)
        self._canvas = blank.copy()
        self._planes = planes_of(self._canvas)
        opacities = _opacities(len(names))
        colours = to_yuv(np.array([label_colours(names)], np.uint8)).to_ndarray()[:, 0]
        self._gains = (_FROM_GRAY[:, :1] * (1 - opacities)).astype(np.float32)
        self._levels = (_FROM_GRAY[:, 1:] * (1 - opacities) + colours * opacities + 0.5).astype(np.float32)
        self._plain = np.full([len(ends) for ends in block_ends], opacities.argmin())
        self._use(None)

    def _use(self, labels: np.ndarray | None) -> None:
        self._labels = labels
        for plane, strip in zip(self._planes, self._legend.planes(labels), strict=True):
            plane[-len(strip) :] = strip
        labels = self._plain if labels is None else labels
        self._tints = [
            (rows, gains[labels].take(columns, axis=1), levels[labels].take(columns, axis=1))
            for (rows, columns), gains, levels in zip(self._blocks, self._gains, self._levels, strict=True)
        ]

    def frame(self, gray: np.ndarray, chroma: np.ndarray, labels: np.ndarray | None) -> av.VideoFrame:
        """The picture, tinted by any labels (row, column). The next call overwrites it."""
        if labels is not self._labels:
            self._use(labels)
        for pixels, tint, plane in zip((gray, *chroma), self._tints, self._planes, strict=True):
            wide = pixels.repeat(self._zoom, axis=1) if self._zoom > 1 else np.ascontiguousarray(pixels)
            blend(wide, self._zoom, *tint, plane)
        return av.VideoFrame.from_numpy_buffer(self._canvas, "yuv420p")


def _opacities(count: int) -> np.ndarray:
    return np.array([_OPACITY] * (count - len(_OWN_OPACITIES)) + _OWN_OPACITIES)


@lru_cache(maxsize=4)
def _legend_and_canvas(names: tuple[str, ...], shape: tuple[int, int]) -> tuple[Legend, np.ndarray]:
    """The canvas is 4:2:0, with room for a picture of this shape above the legend."""
    legend, (height, width) = Legend(names, shape[1]), (side + side % 2 for side in shape)
    return legend, to_yuv(np.full((height + legend.height, width, 3), BACKGROUND, np.uint8)).to_ndarray()
