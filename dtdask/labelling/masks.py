"""Parts of the frame that labelling leaves out."""

import hashlib
import io
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dtdask.core import files, urls
from dtdask.core.caching import cached
from dtdask.core.digests import digest
from dtdask.core.errors import InputError, suggestion
from dtdask.labelling.records import LabelledClip
from dtdask.video.images import read_image
from dtdask.video.pictures import ArrayPicture

CAMERA_AND_MASK = re.compile(r"(?P<camera>[^=/\\]+)=(?P<mask>.+)")
"""How the mask of one camera is given, such as `gate=gate.png`."""


class Mask:
    """Each item is a rectangle, `top,left,height,width` in source pixels, or an image that is black where it excludes.

    An image is laid on the frame's top left corner, pixel for pixel.
    """

    def __init__(self, items: Any, options: files.Options) -> None:
        self._rectangles: list[Sequence[int]] = []
        self._images: list[tuple[str, np.ndarray]] = []
        for item in _each(items):
            if isinstance(item, str) and re.fullmatch(r"[\s,]*(\d{1,10}([\s,]+|$))+", item):
                item = [int(number) for number in re.findall(r"\d+", item)]
            if isinstance(item, tuple | list):
                if len(item) != 4 or min(item) < 0 or min(item[2:]) < 1:
                    raise InputError(f"a mask rectangle is top,left,height,width; not {','.join(map(str, item))}")
                self._rectangles.append(item)
            elif isinstance(item, np.ndarray):
                self._images.append(("the mask", item == 0))
            else:
                self._images.append((urls.redact(item), _black_pixels(urls.absolute(item), options)))

    @cached
    def digest(self) -> str:
        images = [(image.shape, hashlib.blake2b(image.tobytes()).hexdigest()) for _, image in self._images]
        return digest([np.array(self._rectangles).tolist(), images])

    def covers(self, blocks: np.ndarray, clip: str, is_whole_frame: bool) -> np.ndarray:
        """Which block samples are at least half excluded."""
        top, left = blocks["top"], blocks["left"]
        bottom, right = top + blocks["height"], left + blocks["width"]
        if not self._rectangles and not self._images:
            return np.zeros(blocks.shape, bool)
        excluded = np.zeros((bottom.max(), right.max()), bool)
        for y, x, height, width in self._rectangles:
            if is_whole_frame and (y >= len(excluded) or x >= excluded.shape[1]):
                raise InputError(
                    f"the mask {y},{x},{height},{width} (top, left, height, width) is outside the frame of {clip}, "
                    f"which is {len(excluded)} high and {excluded.shape[1]} wide"
                )
            excluded[y : y + height, x : x + width] = True
        for name, image in self._images:
            fitting = image if is_whole_frame else image[: len(excluded), : excluded.shape[1]]
            if fitting.shape != excluded.shape:
                sizes = f"{image.shape[1]}x{image.shape[0]}, and {clip} is {excluded.shape[1]}x{len(excluded)}"
                raise InputError(f"{name}: a mask must be the size of the frame; it is {sizes}")
            excluded |= fitting
        sums = np.pad(excluded.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
        area = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        return 2 * area >= blocks["height"] * blocks["width"]


class Masks:
    """The mask of every camera, and those of single cameras. These are given as `CAMERA=MASK`, or in a dictionary."""

    def __init__(self, items: Any, options: files.Options) -> None:
        common: list[Any] = []
        own: dict[str, list[Any]] = defaultdict(list)
        for item in [] if isinstance(items, Mapping) else _each(items):
            named = isinstance(item, str) and CAMERA_AND_MASK.fullmatch(item)
            if named and not os.path.exists(item):
                own[named["camera"].strip()].append(named["mask"].strip())
            else:
                common.append(item)
        for camera, masks in items.items() if isinstance(items, Mapping) else ():
            own[str(camera)] += _each(masks)
        self._common = Mask(common, options)
        self._own = {camera: Mask([*common, *masks], options) for camera, masks in own.items()}

    def of(self, camera: str) -> Mask:
        return self._own.get(camera, self._common)

    def covers(self, blocks: np.ndarray, clip: LabelledClip, is_whole_frame: bool) -> np.ndarray:
        return self.of(clip.camera).covers(blocks, clip.path, is_whole_frame)

    def check_cameras(self, cameras: set[str]) -> None:
        if cameras and (unused := sorted(self._own.keys() - cameras)):
            named = sorted(cameras - {""})
            hint = suggestion(unused[0], named) if named else "cameras are named by --names, or by a manifest's column"
            raise InputError(f"a mask is given for the camera {unused[0]!r}, and there is none of that name; {hint}")


def _each(items: Any) -> list[Any]:
    if isinstance(items, str | os.PathLike | np.ndarray):
        return [items]
    is_one_rectangle = items and np.isscalar(items[0]) and not isinstance(items[0], str)
    return [items] if is_one_rectangle else list(items or ())


def _black_pixels(url: str, options: files.Options) -> np.ndarray:
    content = files.read_bytes(url, options, 1 << 30)
    try:
        gray = ArrayPicture(read_image(io.BytesIO(content), url)).gray
    except Exception:
        raise InputError(f"{urls.redact(url)}: a mask must be an image, or top,left,height,width") from None
    return gray <= gray.max() / 2
