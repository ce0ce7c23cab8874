"""TIFF files: their pages in order or, where they name their axes, a clip for each series, channel and depth."""

import io
import math
from collections.abc import Mapping
from functools import partial
from typing import IO, Any

import numpy as np

from dtdask.core import limits
from dtdask.core.errors import ClipError
from dtdask.video.pictures import Orientation, to_bytes
from dtdask.video.stacks import Pictures, Stack, StackReader, split_axes

_ZERO_IS_WHITE, _PALETTE, _CMYK = 0, 3, 5


class TiffReader(StackReader):
    what = "a TIFF file"

    def members(self) -> Mapping[str, Any]:
        tiff = open_tiff(self.open_file())
        pages = [page for page in tiff.pages if not page.is_reduced]
        described = _described_series(tiff)
        if not described:
            return {"": partial(TiffPages, tiff, pages, range(len(pages)))}
        found = {}
        for number, series in enumerate(described):
            # The axes that count pages come first. Those within a page are its own.
            shape = series.shape[: series.ndim - series.keyframe.ndim]
            order = np.arange(math.prod(shape)).reshape(shape)
            own = [series.keyframe] if series.is_truncated or len(pages) == 1 else series
            names = [{"Q": "", "I": ""}.get(axis, axis.lower()) for axis in series.axes[: len(shape)]]
            for name, picks in split_axes(shape, names).items():
                member = "/".join(filter(None, [f"series{number}" * (len(described) > 1), name]))
                found[member] = partial(TiffPages, tiff, own, order[picks].ravel().tolist())
        return found


def open_tiff(file: IO[bytes]) -> Any:
    import tifffile

    tiff = tifffile.TiffFile(file, name="frames.tif", is_mmstack=False, is_ndtiff=False)
    xml = tiff.ome_metadata or ""
    if "FileName=" in xml and xml.count("<UUID") != _own_uuids(xml):
        file.seek(0)  # its series go on in other files, which are never opened
        tiff = tifffile.TiffFile(file, name="frames.tif", is_mmstack=False, is_ndtiff=False, is_ome=False)
    size, offset_size = file.seek(0, io.SEEK_END), tiff.tiff.offsetsize
    file.seek(tiff.pages.next_page_offset or 0)
    if not len(tiff.pages) or any(file.read(offset_size).ljust(offset_size, b"?")):
        raise ClipError(f"it is cut short: its pages go on past the file's {size:,} bytes")
    return tiff


def _own_uuids(xml: str) -> int:
    own = xml.partition(' UUID="')[2].partition('"')[0]
    return xml.count(f">{own}</UUID>") if own else 0


def _described_series(tiff: Any) -> list[Any]:
    """The series, if metadata says what they are. Pages that were written one by one are frames, not series."""
    if not (tiff.is_ome or tiff.is_imagej or tiff.is_shaped or tiff.is_lsm or tiff.is_stk):
        return []
    series = [each for each in tiff.series if not each.keyframe.is_reduced]
    return series if any(each.ndim > each.keyframe.ndim for each in series) else []


class TiffPages(Pictures):
    """The pages with these numbers. A stack may list only its first page, which the others follow in the file."""

    def __init__(self, tiff: Any, pages: Any, numbers: Any) -> None:
        self._tiff, self._pages, self._numbers = tiff, pages, numbers
        self.declared = _declared_levels(tiff, pages[0].keyframe)
        self._measure(len(numbers))

    def read(self, start: int, stop: int) -> Any:
        return [self._page(number) for number in self._numbers[start:stop]]

    def _page(self, number: int) -> np.ndarray:
        listed = self._pages[number if len(self._pages) > 1 else 0]
        if listed is None:
            raise ClipError(f"its page {number} is missing")
        page = listed.keyframe
        limits.check_frame_size(page.imagelength, page.imagewidth)
        if page.size > 5 * page.imagelength * page.imagewidth:
            raise ClipError(f"its page {number} has the shape {page.shape}, which is not a picture's")
        if len(self._pages) > 1 or number == 0:
            pixels = listed.asarray(maxworkers=1)
        else:
            kind, at = self._tiff.byteorder + page.dtype.char, page.dataoffsets[0] + number * page.nbytes
            pixels = self._tiff.filehandle.read_array(kind, page.size, at).reshape(page.shape)
        return Orientation.of_tiff_tag(page.tags.valueof("Orientation", 1)).applied(_as_gray_or_rgb(pixels, page))


def _as_gray_or_rgb(pixels: np.ndarray, page: Any) -> np.ndarray:
    if page.photometric == _PALETTE:
        return np.moveaxis((page.colormap >> 8).astype(np.uint8)[:, pixels], 0, -1)
    if page.photometric == _CMYK:
        clear = 1 - np.moveaxis(pixels, page.axes.index("S"), -1) / np.float32(2**page.bitspersample - 1)
        return to_bytes(255 * clear[..., :3] * clear[..., 3:4])
    if page.photometric == _ZERO_IS_WHITE and pixels.dtype.kind in "ub":
        pixels = ~pixels if pixels.dtype.kind == "b" else pixels.dtype.type(2**page.bitspersample - 1) - pixels
    if page.bitspersample in (2, 4):
        pixels = pixels * np.uint8(255 // (2**page.bitspersample - 1))
    return Stack(pixels, page.axes.lower().replace("s", "c")).read(0, 1)[0]


def _declared_levels(tiff: Any, page: Any) -> tuple[float, float] | None:
    """Writers fill these tags with the whole range of the type, which says nothing; a narrower one does."""
    if page.dtype is None or page.dtype.kind != "u":
        return None
    significant = (tiff.ome_metadata or "").partition('SignificantBits="')[2].partition('"')[0]
    bits = int(significant) if significant.isdigit() else page.bitspersample
    white = min(2**bits - 1, int(np.max(page.tags.valueof("MaxSampleValue", 2**bits - 1))))
    # Some writers give the brightest pixel as the largest value, and that is no scale.
    return (0, white) if 255 <= white < np.iinfo(page.dtype).max and (white + 1).bit_count() == 1 else None
