"""Still images as video: one image, a folder of numbered frames, or the pages of a TIFF."""

import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

import numpy as np
from PIL import Image, ImageOps

from dtdask.core import files, limits, urls
from dtdask.core.errors import ClipError
from dtdask.video.arrays import Stack, StackReader

IMAGE_SUFFIXES = frozenset([".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".pnm", ".webp", ".jp2", ".tif", ".tiff"])
TIFF_SUFFIXES = (".tif", ".tiff")

_PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "PPM", "WEBP", "JPEG2000")  # not EPS, which would run Ghostscript
_NUMBERED = re.compile(r"(.*?)(\d+)(\D*)")
_FETCHED_TOGETHER = 16


def sequences(names: Iterable[str]) -> dict[str, list[str]]:
    """Images that differ only in their last number, in numeric order, under a pattern such as `frame*.png`."""
    found: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for name in names:
        stem, _, extension = name.rpartition(".")
        if not name.startswith(".") and urls.suffix(name) in IMAGE_SUFFIXES and (parts := _NUMBERED.fullmatch(stem)):
            found[f"{parts[1]}*{parts[3]}.{extension.lower()}"].append((int(parts[2]), name))
    return {pattern: [name for _, name in sorted(frames)] for pattern, frames in found.items() if len(frames) > 1}


def read_image(file: IO[bytes], name: str) -> np.ndarray:
    """The upright pixels, (y, x) or (y, x, 3), at their stored depth."""
    if urls.suffix(name) in TIFF_SUFFIXES:
        return _TiffPages(file).read(0, 1)[0]
    with Image.open(file, formats=_PILLOW_FORMATS) as image:
        limits.check_frame_size(image.height, image.width)
        ImageOps.exif_transpose(image, in_place=True)
        plain = image.mode in ("L", "RGB", "F") or image.mode.startswith("I")
        return np.asarray(image if plain else image.convert("RGB"))


class _Pictures(Stack):
    """Pictures that are stored one by one, and so may differ in size."""

    def _measure(self, count: int, stride: int = 1) -> None:
        self.count, self.stride = count, stride
        self.shape = self.read(0, 1)[0].shape[:2]


class _TiffPages(_Pictures):
    def __init__(self, file: IO[bytes]) -> None:
        import tifffile

        self._tiff = tifffile.TiffFile(file, name="frames.tif", is_ome=False)
        self._pages = [page for page in self._tiff.pages if not page.is_reduced]  # type: ignore[union-attr]
        size, order = file.seek(0, io.SEEK_END), self._tiff.tiff
        file.seek(self._tiff.pages.next_page_offset or 0)
        if not self._pages or any(file.read(order.offsetsize).ljust(order.offsetsize, b"?")):
            raise ClipError(f"it is cut short: its pages go on past the file's {size:,} bytes")
        # ImageJ lists only the first page of a large stack; the rest follow it.
        self._unlisted = (self._tiff.imagej_metadata or {}).get("images", 1) if len(self._pages) == 1 else 1
        self._measure(max(len(self._pages), self._unlisted))

    def read(self, start: int, stop: int) -> Any:
        return [self._page(number) for number in range(start, stop)]

    def _page(self, number: int) -> np.ndarray:
        page: Any = self._pages[number if self._unlisted == 1 else 0]
        limits.check_frame_size(page.imagelength, page.imagewidth)
        if page.size > 4 * page.imagelength * page.imagewidth:
            raise ClipError(f"its page {number} has the shape {page.shape}, which is not a picture's")
        if self._unlisted == 1:
            pixels = page.asarray(maxworkers=1)
        else:
            kind, at = self._tiff.byteorder + page.dtype.char, page.dataoffsets[0] + number * page.nbytes
            pixels = self._tiff.filehandle.read_array(kind, page.size, at).reshape(page.shape)
        if page.photometric == 3:  # palette
            return np.moveaxis((page.colormap >> 8).astype(np.uint8)[:, pixels], 0, -1)
        if page.photometric == 0 and pixels.dtype.kind in "ub":  # zero is white
            pixels = ~pixels
        return Stack(pixels, page.axes.lower().replace("s", "c")).read(0, 1)[0]


class _FrameFiles(_Pictures):
    def __init__(self, fs: Any, folder: str, names: list[str]) -> None:
        self._fs, self._folder, self._names = fs, folder, names
        self._measure(len(names), _FETCHED_TOGETHER if fs.async_impl else 1)

    def read(self, start: int, stop: int) -> Any:
        names = self._names[start:stop]
        return [self._decode(content, name) for content, name in zip(self._fetch(names), names, strict=True)]

    def _fetch(self, names: list[str]) -> Iterator[bytes]:
        paths = [posixpath.join(self._folder, name) for name in names]
        if len(paths) == 1:
            return map(self._fs.cat_file, paths)
        with ThreadPoolExecutor(len(paths)) as pool:
            return pool.map(self._fs.cat_file, paths)

    @staticmethod
    def _decode(content: bytes, name: str) -> np.ndarray:
        try:
            return read_image(io.BytesIO(content), name)
        except Exception as error:
            cause = "it is not an image" if isinstance(error, Image.UnidentifiedImageError) else error
            raise ClipError(f"its frame {name} cannot be read: {cause}") from None


class ImageReader(StackReader):
    what = "an image"

    def members(self) -> Mapping[str, Any]:
        pixels = read_image(self.open_file(), self.source.url)
        return {"": lambda: Stack(pixels, "yxc"[: pixels.ndim])}


class TiffReader(StackReader):
    what = "a TIFF file"

    def members(self) -> Mapping[str, Any]:
        return {"": lambda: _TiffPages(self.open_file())}


class FolderReader(StackReader):
    what = "a folder of numbered frames"

    def members(self) -> Mapping[str, Any]:
        fs, folder = self.locate()
        found = sequences(files.names_in(self.source.url, self.source.options))
        if not found:
            raise ClipError("it is a folder, and holds no numbered frames")
        return {pattern: lambda names=names: _FrameFiles(fs, folder, names) for pattern, names in found.items()}
