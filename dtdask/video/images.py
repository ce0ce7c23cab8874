"""Still images as video: one image, or a folder of frames."""

import io
import posixpath
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

import numpy as np
from PIL import Image, ImageOps

from dtdask.core import files, limits, urls
from dtdask.core.errors import ClipError
from dtdask.video.sequences import frame_times, sequences
from dtdask.video.stacks import Pictures, Stack, StackReader
from dtdask.video.tiff import TiffPages, open_tiff

TIFF_SUFFIXES = (".tif", ".tiff")

_PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "PPM", "WEBP", "JPEG2000")  # not EPS, which would run Ghostscript
_FETCHED_TOGETHER = 16


def read_image(file: IO[bytes], name: str) -> np.ndarray:
    """The upright pixels, (y, x) or (y, x, 3), at their stored depth."""
    if urls.suffix(name) in TIFF_SUFFIXES:
        tiff = open_tiff(file)
        return TiffPages(tiff, [tiff.pages.first], [0]).read(0, 1)[0]
    with Image.open(file, formats=_PILLOW_FORMATS) as image:
        limits.check_frame_size(image.height, image.width)
        ImageOps.exif_transpose(image, in_place=True)
        plain = image.mode in ("L", "RGB", "F") or image.mode.startswith("I")
        return np.asarray(image if plain else image.convert("RGB"))


class _FrameFiles(Pictures):
    def __init__(self, fs: Any, folder: str, names: list[str], times: np.ndarray | None = None) -> None:
        self._fs, self._folder, self._names = fs, folder, names
        self.times = frame_times(names) if times is None else times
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


class FolderReader(StackReader):
    what = "a folder of numbered frames"

    def members(self) -> Mapping[str, Any]:
        fs, folder = self.locate()
        found = sequences(files.names_in(self.source.url, self.source.options))
        if not found:
            raise ClipError("it is a folder, and holds no numbered frames")
        return {pattern: lambda names=names: _FrameFiles(fs, folder, names) for pattern, names in found.items()}


class SnapshotReader(StackReader):
    """A few pictures of a time-lapse camera. The source's `array` lists their URLs and instants."""

    what = "an image"

    def members(self) -> Mapping[str, Any]:
        addresses, instants = zip(*self.source.array, strict=True)
        paths = [files.locate(url, self.source.options)[1] for url in addresses]
        return {"": lambda: _FrameFiles(self.locate()[0], "", paths, np.subtract(instants, instants[0]))}
