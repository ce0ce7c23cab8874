"""Which stored values are black and white, for arrays and images that are deeper than 8 bits and do not say."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from dtdask.core.errors import InputError
from dtdask.video.pictures import exact_gain

Levels = tuple[tuple[str, float, float], ...]
"""For each kind of values, its black and its white. Those of the kind `ANY` are the user's, and overrule a file."""

ANY = "any"
MOST_MOTION_GAIN = 4
_NUMBER = r"\s*([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,2})?)\s*"
_MEASURED_SIDE = 128


class Extent(NamedTuple):
    """The values that a source's pictures span."""

    kind: str  # their type; or "unit" for floats that stay near 0 and 1
    low: float
    high: float


def parse_levels(levels: Any) -> Levels | None:
    """From `LOW:HIGH`, from a pair, or as they are recorded."""
    given = levels
    if isinstance(levels, str) and (match := re.fullmatch(f"{_NUMBER}:{_NUMBER}", levels)):
        given = float(match[1]), float(match[2])
    try:
        rows = [(ANY, *given)] if given and np.isscalar(given[0]) else given or ()
        parsed = tuple((str(kind), float(low), float(high)) for kind, low, high in rows)
        if all(-math.inf < low < high < math.inf for _, low, high in parsed):
            return parsed or None
    except (TypeError, ValueError, KeyError):
        pass
    raise InputError(f"levels must be LOW:HIGH, the values of black and white, such as 0:4095; not {levels!r}")


def levels_for(kind: str, levels: Levels | None) -> tuple[float, float] | None:
    return next(((low, high) for own, low, high in levels or () if own in (kind, ANY)), None)


def levels_conflict(first: Levels | None, second: Levels | None) -> bool:
    pairs = ((levels_for(kind, first), levels_for(kind, second)) for kind, _, _ in (*(first or ()), *(second or ())))
    return any(one and other and one != other for one, other in pairs)


def extent_of(frames: Sequence[np.ndarray]) -> Extent:
    """Hot and dead pixels do not count."""
    filtered = []
    for frame in frames:
        step = 1 + max(frame.shape[:2]) // _MEASURED_SIDE
        small = np.nan_to_num(frame[::step, ::step].astype(np.float64), posinf=0, neginf=0)
        filtered.append(scipy.ndimage.median_filter(small, (3, 3, 1)[: small.ndim], mode="mirror").ravel())
    low, high = np.quantile(np.concatenate(filtered), [0.001, 0.999]).tolist()
    if frames[0].dtype.kind != "f":
        return Extent(frames[0].dtype.name, low, high)
    return Extent("unit" if max(-low, high) <= 2 else "float", low, high)


def chosen_levels(extents: Iterable[Extent]) -> Levels:
    """One scale for each kind: from 0 to the top of the fewest bits that hold it.

    Values that lie far from 0, as temperatures in kelvin do, or well below it, are stretched instead.
    """
    extents, chosen = list(extents), []
    for kind in sorted({extent.kind for extent in extents}):
        own = [extent for extent in extents if extent.kind == kind]
        low, high = min(extent.low for extent in own), max(extent.high for extent in own)
        span = high - low
        if span > 0 and (low < -span / 10 or (high > 255 and low > 1.25 * span)):
            unit = 2.0 ** math.floor(math.log2(span / 64))  # round edges keep ties between pixels exact
            chosen.append((kind, math.floor(low / unit) * unit, math.ceil(high / unit) * unit))
        else:
            bits = max(8, 2 * math.ceil(math.log2(max(high, 1) + 1) / 2 - 0.01))
            chosen.append((kind, 0.0, 1.0 if kind == "unit" else 2.0**bits - 1))
    return tuple(chosen)


def gain_between(black: float, white: float) -> float:
    span = white - black
    return exact_gain(span, math.ceil(math.log2(span + 1)))


def motion_gain(extent: Extent, black: float, white: float) -> float:
    """A chosen scale may leave a source few gray levels, as a fire leaves water on a thermal camera. It still moves."""
    return float(np.clip((white - black) / 4 / max(extent.high - extent.low, 1e-30), 1, MOST_MOTION_GAIN))
