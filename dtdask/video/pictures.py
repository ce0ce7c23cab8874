"""One upright picture, and its gray, chroma and RGB forms. Each form is made only when asked for."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import av
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, VideoReformatter
from PIL import Image

from dtdask.core.caching import cached
from dtdask.core.errors import ClipError
from dtdask.kernels.pixels import is_flat_tint, luma_of_rgb, rescale, widen_range
from dtdask.video.hdr import HDR_CURVES, standard_levels

NEUTRAL = 128
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])
_CHROMA_WEIGHTS = ((np.eye(3)[[2, 0]] - LUMA_WEIGHTS) * 224 / 255 / [[1.772], [1.402]]).astype(np.float32)
_TINTS_OF_CHROMA = np.linalg.inv(np.vstack([LUMA_WEIGHTS, _CHROMA_WEIGHTS]))[:, 1:].astype(np.float32)


class Picture:
    """The arrays may be reused for the next picture of the same reader: copy what must last."""

    shape: tuple[int, int]
    motion_gain: float = 1  # what its motion is multiplied by, before it is judged still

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

    @property
    def gray_type(self) -> np.dtype:
        return self.gray.dtype

    def write_gray(self, out: np.ndarray) -> None:
        out[...] = self.gray

    def _neutral_chroma(self) -> np.ndarray:
        return np.broadcast_to(np.uint8(NEUTRAL), (2, *half_size(self.shape)))


def half_size(shape: tuple[int, ...]) -> tuple[int, int]:
    return (shape[0] + 1) // 2, (shape[1] + 1) // 2


def exact_gain(white: float, bits: int) -> float:
    """About 255 / white, rounded so that its products with pixels are exact in float32, and ties stay ties."""
    fraction, exponent = math.frexp(255 / white)
    spare = max(24 - bits, 8)
    return math.ldexp(round(math.ldexp(fraction, spare)), exponent - spare)


class ArrayPicture(Picture):
    """A (y, x) or (y, x, 3) array, whose values, less `black` and times `gain`, run from 0 to 255."""

    def __init__(self, pixels: np.ndarray, gain: float = 1, black: float = 0, motion_gain: float = 1) -> None:
        if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
            raise ClipError("some pixels are NaN or infinite")
        self.pixels, self.gain = pixels - np.float64(black) if black else pixels, gain
        self.shape, self.motion_gain = pixels.shape[:2], motion_gain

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
        chroma = to_bytes(np.tensordot(_CHROMA_WEIGHTS, self.rgb[::2, ::2], axes=(1, 2)) + NEUTRAL)
        return self._neutral_chroma() if is_flat_tint(chroma, NEUTRAL) else chroma


def to_bytes(levels: np.ndarray) -> np.ndarray:
    """Rounded, and cut to the range from 0 to 255."""
    if levels.dtype == np.uint8:
        return levels
    out = np.empty(levels.shape, np.uint8)
    rescale(np.ascontiguousarray(levels, np.float32).reshape(1, -1), 0.0, 1.0, 0.5, out.reshape(1, -1))
    return out


def rgb_of(gray: np.ndarray, chroma: np.ndarray | None) -> np.ndarray:
    """8-bit (time, y, x, 3) from gray (time, y, x) and chroma (time, 2, y / 2, x / 2), by BT.601."""
    rgb = np.repeat(to_bytes(gray)[..., None], 3, axis=-1)
    for frame, planes in zip(rgb, () if chroma is None else chroma, strict=False):
        tints = np.tensordot(planes - np.float32(NEUTRAL), _TINTS_OF_CHROMA, axes=(0, 1))
        frame[...] = to_bytes(frame + tints.repeat(2, axis=0).repeat(2, axis=1)[: len(frame), : frame.shape[1]])
    return rgb


def shrunk(picture: Picture, longest_side: int) -> tuple[Image.Image, float]:
    """The picture, shrunk by a whole factor until it fits, and the scale of its new pixels to its old."""
    factor = math.ceil(max(picture.shape) / longest_side)
    return Image.fromarray(picture.rgb).reduce(factor), 1 / factor


class Orientation(NamedTuple):
    """What makes a stored picture upright: exchanging its axes, and then mirroring it."""

    transposes: bool = False
    flips_y: bool = False
    flips_x: bool = False

    @classmethod
    def of_frame(cls, frame: av.VideoFrame) -> Self:
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        (x_from_x, y_from_x), (x_from_y, y_from_y) = (
            np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].tolist()
        )
        if abs(y_from_x) > abs(x_from_x):
            return cls(True, y_from_x < 0, x_from_y < 0)
        return cls(False, y_from_y < 0, x_from_x < 0)

    @classmethod
    def of_tiff_tag(cls, code: int) -> Self:
        return cls(code in (5, 6, 7, 8), code in (3, 4, 7, 8), code in (2, 3, 6, 7))

    def applied(self, pixels: np.ndarray) -> np.ndarray:
        """The upright view of (y, x, ...)."""
        if not any(self):
            return pixels
        pixels = pixels.swapaxes(0, 1) if self.transposes else pixels
        return pixels[:: -1 if self.flips_y else 1, :: -1 if self.flips_x else 1]


_Levelling = Callable[[np.ndarray, np.ndarray], None]
"""Writes a stored plane, whose rows may be padded, to an array on dtdask's scale of levels."""


def _rescaling(black: float, gain: float, level: float) -> _Levelling:
    return lambda plane, out: rescale(plane, black, gain, level, out)


def _copy(plane: np.ndarray, out: np.ndarray) -> None:
    out[...] = plane[:, : out.shape[1]]


class _Recipe(NamedTuple):
    """How to read the frames of one pixel format and range."""

    readable_format: str  # to convert to first; empty if the planes can be read as they are
    is_rgb: bool
    stored: type
    write_luma: _Levelling
    write_chroma: _Levelling


def _recipe(pixel_format: av.VideoFormat, tagged_range: int) -> _Recipe:
    name, bits = pixel_format.name, max(component.bits for component in pixel_format.components)
    is_rgb = pixel_format.is_rgb or pixel_format.has_palette or name.startswith(("mono", "xyz"))
    readable = ""
    if is_rgb or not name.startswith(("yuv", "gray")) or not 8 <= bits <= 16 or pixel_format.is_big_endian:
        planar = ("gray", "gray16le") if len(pixel_format.components) < 3 else ("yuv444p", "yuv444p16le")
        readable, bits = (("rgb24", "rgb48le") if is_rgb else planar)[bits > 8], 16 if bits > 8 else 8
    is_full_by_default = tagged_range == ColorRange.UNSPECIFIED and name.startswith(("gray", "ya", "yuvj"))
    is_full, scale = tagged_range == ColorRange.JPEG or is_full_by_default, 2.0 ** (bits - 8)
    black, white = (0.0, 2**bits - 1) if is_full else (16 * scale, 219 * scale)
    chroma = _rescaling(NEUTRAL * scale, (224 / 255 if is_full else 1) / scale, NEUTRAL + 0.5)
    if bits > 8:
        return _Recipe(readable, is_rgb, np.uint16, _rescaling(black, exact_gain(white, bits), 0.0), chroma)
    if is_full:
        return _Recipe(readable, is_rgb, np.uint8, _copy, chroma)
    return _Recipe(readable, is_rgb, np.uint8, widen_range, _copy)


class Converter:
    """What one decoder's pictures share: FFmpeg's scaler, which is slow to set up, and the output buffers."""

    def __init__(self) -> None:
        self._scalers: dict[str, VideoReformatter] = {}
        self._buffers: dict[int, np.ndarray] = {}
        self._recipes: dict[tuple[str, int], _Recipe] = {}

    def reformat(self, frame: av.VideoFrame, pixel_format: str) -> av.VideoFrame:
        if pixel_format not in self._scalers:
            self._scalers[pixel_format] = VideoReformatter()
        return self._scalers[pixel_format].reformat(frame, format=pixel_format, threads=1)

    def buffer(self, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        kept = self._buffers.get(len(shape))
        if kept is None or kept.shape != shape or kept.dtype.type is not dtype:
            kept = self._buffers[len(shape)] = np.empty(shape, dtype)
        return kept

    def recipe(self, frame: av.VideoFrame) -> _Recipe:
        key = frame.format.name, frame.color_range
        return self._recipes.get(key) or self._recipes.setdefault(key, _recipe(frame.format, frame.color_range))


class DecodedPicture(Picture):
    """A frame from FFmpeg."""

    def __init__(self, frame: av.VideoFrame, orientation: Orientation, converter: Converter) -> None:
        self._frame, self._orientation, self._converter = frame, orientation, converter
        self._upright, self._hdr = orientation.applied, HDR_CURVES.get(frame.color_trc)
        self._size, self._recipe = (frame.height, frame.width), converter.recipe(frame)
        self.shape = self._size[::-1] if orientation.transposes else self._size

    @property
    def timestamp(self) -> float:
        """The seconds that its container gives it."""
        return (self._frame.pts or 0) * float(self._frame.time_base or 0)

    @property
    def gray_type(self) -> np.dtype:
        return np.dtype(np.uint8 if self._recipe.stored is np.uint8 else np.float32)

    @cached
    def gray(self) -> np.ndarray:
        return self._as_standard(self._stored_gray()) if self._hdr else self._stored_gray()

    def write_gray(self, out: np.ndarray) -> None:
        """Most frames need only a change of range, which can go straight from the decoder's plane to `out`."""
        recipe = self._recipe
        is_plain = not (recipe.is_rgb or recipe.readable_format or self._hdr or any(self._orientation))
        if is_plain and recipe.stored is out.dtype.type:
            recipe.write_luma(self._rows(VideoPlane(self._frame, 0)), out)
        else:
            out[...] = self.gray

    def _as_standard(self, levels: np.ndarray) -> np.ndarray:
        table = standard_levels(self._hdr)
        standard = table[(levels * np.float32((len(table) - 1) / 255) + np.float32(0.5)).astype(np.int32)]
        return to_bytes(standard) if levels.dtype == np.uint8 else standard

    def _stored_gray(self) -> np.ndarray:
        recipe = self._recipe
        if recipe.is_rgb:
            return self._as_array.gray
        luma = self._rows(self._planes[0])
        if recipe.write_luma is _copy:
            return self._upright(luma[:, : self._size[1]])
        out = self._converter.buffer(self._size, self.gray_type.type)
        recipe.write_luma(luma, out)
        return self._upright(out)

    @cached
    def chroma(self) -> np.ndarray:
        if self._recipe.is_rgb:
            return self._as_array.chroma
        if len(self._planes) < 3:
            return self._neutral_chroma()
        rows, columns = half_size(self._size)
        out = self._converter.buffer((2, rows, columns), np.uint8)
        for number, plane in enumerate(self._planes[1:3]):
            levels = self._rows(plane)
            if len(levels) != rows:
                levels = levels[np.arange(rows) * len(levels) // rows]
            if plane.width != columns:
                levels = levels.take(np.arange(columns) * plane.width // columns, axis=1)
            self._recipe.write_chroma(levels, out[number])
        if is_flat_tint(out, NEUTRAL):
            out[...] = NEUTRAL
        return self._upright(out.transpose(1, 2, 0)).transpose(2, 0, 1) if any(self._orientation) else out

    @cached
    def rgb(self) -> np.ndarray:
        rgb = self._upright(self._converter.reformat(self._frame, "rgb24").to_ndarray())
        return self._as_standard(rgb) if self._hdr else rgb

    @cached
    def _planes(self) -> tuple[Any, ...]:
        return self._readable().planes

    @cached
    def _as_array(self) -> ArrayPicture:
        gain = 1 if self._recipe.stored is np.uint8 else exact_gain(65535, 16)
        return ArrayPicture(self._upright(self._readable().to_ndarray()), gain)

    def _readable(self) -> av.VideoFrame:
        wanted = self._recipe.readable_format
        return self._converter.reformat(self._frame, wanted) if wanted else self._frame

    def _rows(self, plane: Any) -> np.ndarray:
        """A stored plane, with its row padding."""
        rows: np.ndarray = np.frombuffer(plane, self._recipe.stored).reshape(plane.height, -1)
        return rows[::-1] if plane.line_size < 0 else rows
