"""What a run of frames says of each pixel: how it changes, and whether it changes together with its neighbours."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from dtdask.video.pictures import NEUTRAL

_FAINTEST = 0.05  # a mean square, in gray levels, that is as good as none
_SHARPEST_SEAM = 3


class Burst(NamedTuple):
    """Frames that follow each other."""

    gray: np.ndarray  # (time, y, x)
    chroma: np.ndarray | None = None  # (time, 2, y / 2, x / 2)


class Seams(NamedTuple):
    """How sharply two neighbouring pixels part company. It is near 0 within a texture, however fine its grain."""

    down: np.ndarray  # (y - 1, x)
    across: np.ndarray  # (y, x - 1)


class PixelFeatures(NamedTuple):
    values: np.ndarray  # (y, x, feature); most are logarithms of energies, and the rest are scaled to match
    seams: Seams


def describe_pixels(burst: Burst) -> PixelFeatures:
    """The features of each pixel, and the seams. They are averaged over time, not space, so borders stay sharp."""
    gray = burst.gray.astype(np.float32)
    mean = gray.mean(axis=0)
    swing, change = gray - mean, np.diff(gray, axis=0)
    features = [mean / 64, *(_log_energy(gray[lag:] - gray[:-lag]) for lag in (1, 2, 4))]
    features += [_log_energy(swing), _log_energy(np.diff(change, axis=0))]
    features += [2 * np.log(_mean(np.abs(change)) + 0.1), 3 * _mean(change == 0)]
    seams, colours = [], _colours(burst.chroma, mean.shape)
    for axis in (0, 1):
        of_change, of_swing, of_gray = (_log_energy(np.diff(pixels, axis=axis + 1)) for pixels in (change, swing, gray))
        # Of a pixel's two sides, at most one is likely to be a border, so the calmer one speaks for its texture.
        features += [np.minimum(*_pairs(_padded(steps, axis), axis)) for steps in (of_change, of_swing, of_gray)]
        features += [_roughness(change, axis), _roughness(gray, axis), 2 * _drift(swing, change, axis)]
        independence = of_swing - np.log(np.add(*_pairs(_energy(swing), axis)) + 2 * _FAINTEST)
        colour_step = np.sqrt(sum(np.diff(colour, axis=axis) ** 2 for colour in colours), dtype=np.float32)
        seams.append(np.minimum(_seams(independence, of_gray, axis) + colour_step, _SHARPEST_SEAM))
    return PixelFeatures(np.stack(features + colours, axis=-1, dtype=np.float32), Seams(*seams))


def averaged(*described: PixelFeatures) -> PixelFeatures:
    """The features of several bursts, as one."""
    down, across = (np.mean(seams, axis=0) for seams in zip(*(each.seams for each in described), strict=True))
    return PixelFeatures(np.mean([each.values for each in described], axis=0), Seams(down, across))


def _mean(values: np.ndarray) -> np.ndarray:
    """The mean over time. A burst that is too short for some measure gives 0 for it."""
    return values.sum(axis=0, dtype=np.float32) / max(1, len(values))


def _energy(values: np.ndarray) -> np.ndarray:
    return np.einsum("tyx,tyx->yx", values, values) / max(1, len(values))


def _log_energy(values: np.ndarray) -> np.ndarray:
    return np.log(_energy(values) + _FAINTEST)


def _padded(image: np.ndarray, axis: int) -> np.ndarray:
    return np.pad(image, [(1, 1), (0, 0)] if axis == 0 else [(0, 0), (1, 1)], "reflect")


def _pairs(image: np.ndarray, axis: int, apart: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The first and the second pixel of each pair that lies so far `apart` along the axis."""
    return (image[:-apart], image[apart:]) if axis == 0 else (image[:, :-apart], image[:, apart:])


def _roughness(pixels: np.ndarray, axis: int) -> np.ndarray:
    """The energy of the second difference. The median removes most of the line that a border leaves in it."""
    return ndimage.median_filter(_padded(_log_energy(np.diff(pixels, 2, axis + 1)), axis), 3)


def _drift(swing: np.ndarray, change: np.ndarray, axis: int) -> np.ndarray:
    """The correlation of slope with change, from -1 to 1, which tells the way in which the texture flows."""
    slope = np.gradient(swing[1:] + swing[:-1], axis=axis + 1)
    return _mean(slope * change) / np.sqrt((_energy(slope) + 2 * _FAINTEST) * (_energy(change) + 2 * _FAINTEST))


def _seams(independence: np.ndarray, contrast: np.ndarray, axis: int) -> np.ndarray:
    """By how much two pixels are more independent in time, and further apart in level, than the pairs beside them."""
    unusual_independence = independence - np.add(*_pairs(_padded(independence, axis), axis, 2)) / 2
    unusual_contrast = contrast - np.maximum(*_pairs(_padded(contrast, axis), axis, 2))
    return np.maximum((unusual_independence + unusual_contrast) / 2, 0)


def _colours(chroma: np.ndarray | None, shape: tuple[int, ...]) -> list[np.ndarray]:
    """The mean tint, and how much it varies. Without chroma they are 0, as they are for footage that has no colour."""
    if chroma is None:
        return [np.zeros(shape, np.float32)] * 3
    tints = chroma.astype(np.float32) - NEUTRAL
    halves = [*np.arcsinh(tints.mean(axis=0) / 8), np.log(tints.var(axis=0).sum(axis=0) + 1) / 2]
    return [half.repeat(2, axis=0).repeat(2, axis=1)[: shape[0], : shape[1]] for half in halves]
