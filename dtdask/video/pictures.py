"""One upright picture, and its gray, chroma and RGB forms. Each form is made only when asked for."""

import io
import math
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter
from PIL import Image

from dtdask.caching import cached
from dtdask.errors import ClipError
from dtdask.kernels.pixels import luma_of_rgb, rescale

NEUTRAL = 128
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])
_CHROMA_WEIGHTS = ((np.eye(3)[[2, 0]] - LUMA_WEIGHTS) * 224 / 255 / [[1.772], [1.402]]).astype(np.float32)


class Picture:
    """The arrays may be reused for the next picture of the same reader: copy what must last."""

    shape: tuple[int, int]

    @cached
    def gray(self) -> np.ndarray:
        """(y, x) from 0 to 255: uint8, or float32 for a deeper source."""
        raise NotImplementedError

    @cached
    def rgb(self) -> np.ndarray:
        """(y, x, 3) uint8."""
        raise NotImplementedError

    @cached
    def chroma(self) -> np.ndarray:
        """Cb and Cr at half size, rounded up: (2, y, x) uint8 on the limited scale, 16 to 240."""
        raise NotImplementedError

    def _neutral_chroma(self) -> np.ndarray:
        return np.broadcast_to(np.uint8(NEUTRAL), (2, *half_size(self.shape)))


def half_size(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple((size + 1) // 2 for size in shape)


def exact_gain(white: float, bits: int) -> float:
    """About 255 / white, rounded so that its products with pixels are exact in float32, and ties stay ties."""
    fraction, exponent = math.frexp(255 / white)
    spare = max(24 - bits, 8)
    return math.ldexp(round(math.ldexp(fraction, spare)), exponent - spare)


class ArrayPicture(Picture):
    """A (y, x) or (y, x, 3) array, whose values times `gain` run from 0 to 255."""

    def __init__(self, pixels: np.ndarray, gain: float = 1) -> None:
        if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
            raise ClipError("some pixels are NaN or infinite")
        self.pixels, self.gain = pixels, gain
        self.shape = pixels.shape[:2]

    @cached
    def gray(self) -> np.ndarray:
        pixels = self.pixels
        if pixels.dtype != np.uint8:
            return ((pixels @ LUMA_WEIGHTS if pixels.ndim == 3 else pixels) * np.float64(self.gain)).astype(np.float32)
        if pixels.ndim == 2:
            return pixels
        gray = np.empty(self.shape, np.uint8)
        luma_of_rgb(np.ascontiguousarray(pixels), gray)
        return gray

    @cached
    def rgb(self) -> np.ndarray:
        pixels = self.pixels if self.pixels.dtype == np.uint8 else to_bytes(self.pixels * np.float64(self.gain))
        return pixels if pixels.ndim == 3 else np.repeat(pixels[..., None], 3, axis=2)

    @cached
    def chroma(self) -> np.ndarray:
        if self.pixels.ndim == 2:
            return self._neutral_chroma()
        return to_bytes(np.tensordot(_CHROMA_WEIGHTS, self.rgb[::2, ::2], axes=(1, 2)) + NEUTRAL)


def to_bytes(levels: np.ndarray) -> np.ndarray:
    return levels if levels.dtype == np.uint8 else (levels + 0.5).clip(0, 255).astype(np.uint8)


class Glimpse(NamedTuple):
    jpeg: bytes
    scale: float  # of the JPEG's pixels to the picture's


def glimpse(picture: Picture, longest_side: int, quality: int = 80) -> Glimpse:
    """The picture, shrunk by a whole factor until it fits."""
    file, factor = io.BytesIO(), math.ceil(max(picture.shape) / longest_side)
    Image.fromarray(picture.rgb).reduce(factor).save(file, "JPEG", quality=quality)
    return Glimpse(file.getvalue(), 1 / factor)


class Converter:
    """What one decoder's pictures share: FFmpeg's scaler, which is slow to set up, and the output buffers."""

    def __init__(self) -> None:
        self._scalers: dict[str, VideoReformatter] = {}
        self._buffers: dict[tuple[object, ...], np.ndarray] = {}
        self._layouts: dict[str, tuple[str, int, bool]] = {}

    def reformat(self, frame: av.VideoFrame, pixel_format: str) -> av.VideoFrame:
        if pixel_format not in self._scalers:
            self._scalers[pixel_format] = VideoReformatter()
        return self._scalers[pixel_format].reformat(frame, format=pixel_format, threads=1)

    def buffer(self, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        if (shape, dtype) not in self._buffers:
            self._buffers = dict(list(self._buffers.items())[-1:]) | {(shape, dtype): np.empty(shape, dtype)}
        return self._buffers[shape, dtype]

    def layout(self, pixel_format: av.VideoFormat) -> tuple[str, int, bool]:
        """The format to convert to before reading (empty if none), its bit depth, and whether it is RGB."""
        name = pixel_format.name
        if name not in self._layouts:
            bits = max(component.bits for component in pixel_format.components)
            if pixel_format.is_rgb or pixel_format.has_palette or name.startswith(("mono", "xyz")):
                self._layouts[name] = ("rgb48le", 16, True) if bits > 8 else ("rgb24", 8, True)
            elif name.startswith(("yuv", "gray")) and 8 <= bits <= 16 and not pixel_format.is_big_endian:
                self._layouts[name] = ("", bits, False)
            else:
                planar = ("gray", "gray16le") if len(pixel_format.components) < 3 else ("yuv444p", "yuv444p16le")
                self._layouts[name] = (planar[bits > 8], 16 if bits > 8 else 8, False)
        return self._layouts[name]


class DecodedPicture(Picture):
    """A frame from FFmpeg, turned anticlockwise by `turns` right angles."""

    def __init__(self, frame: av.VideoFrame, turns: int, converter: Converter) -> None:
        self._frame, self._turns, self._converter = frame, turns, converter
        self.shape = (frame.width, frame.height) if turns % 2 else (frame.height, frame.width)
        self._readable_format, self._bits, self._is_rgb = converter.layout(frame.format)

    @cached
    def gray(self) -> np.ndarray:
        if self._is_rgb:
            return self._as_array.gray
        frame, shift = self._planar, self._bits - 8
        luma = self._plane(0)
        full = self._is_full_range()
        if full and not shift:
            return self._upright(luma[:, : frame.width])
        black, white = (0, (1 << self._bits) - 1) if full else (16 << shift, 219 << shift)
        out = self._converter.buffer((frame.height, frame.width), np.float32 if shift else np.uint8)
        rescale(luma, black, exact_gain(white, self._bits) if shift else 255 / white, 0.0 if shift else 0.5, out)
        return self._upright(out)

    @cached
    def chroma(self) -> np.ndarray:
        if self._is_rgb:
            return self._as_array.chroma
        frame = self._planar
        if len(frame.planes) < 3:
            return self._neutral_chroma()
        rows, columns = half_size((frame.height, frame.width))
        out = self._converter.buffer((2, rows, columns), np.uint8)
        scale = 1 << self._bits - 8
        gain = (224 / 255 if self._is_full_range() else 1) / scale
        for number, target in enumerate(out, start=1):
            stored, plane = frame.planes[number], self._plane(number)
            if stored.height != rows:
                plane = plane[np.arange(rows) * stored.height // rows]
            if stored.width != columns:
                plane = plane.take(np.arange(columns) * stored.width // columns, axis=1)
            rescale(plane, NEUTRAL * scale, gain, NEUTRAL + 0.5, target)
        return np.rot90(out, self._turns, axes=(1, 2)) if self._turns else out

    @cached
    def rgb(self) -> np.ndarray:
        return self._upright(self._converter.reformat(self._frame, "rgb24").to_ndarray())

    @cached
    def _planar(self) -> av.VideoFrame:
        return self._converter.reformat(self._frame, self._readable_format) if self._readable_format else self._frame

    @cached
    def _as_array(self) -> ArrayPicture:
        return ArrayPicture(self._upright(self._planar.to_ndarray()), 1 if self._bits == 8 else exact_gain(65535, 16))

    def _is_full_range(self) -> bool:
        tag = self._frame.color_range
        untagged_gray = tag == ColorRange.UNSPECIFIED and self._frame.format.name.startswith(("gray", "ya", "yuvj"))
        return tag == ColorRange.JPEG or untagged_gray

    def _plane(self, number: int) -> np.ndarray:
        """A stored plane, with its row padding."""
        plane = self._planar.planes[number]
        rows = np.frombuffer(plane, np.uint8 if self._bits == 8 else np.uint16).reshape(plane.height, -1)  # type: ignore[call-overload]
        return rows[::-1] if plane.line_size < 0 else rows

    def _upright(self, pixels: np.ndarray) -> np.ndarray:
        return np.rot90(pixels, self._turns) if self._turns else pixels
