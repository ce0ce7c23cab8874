"""Texture depends on scale and frame rate. So mixed footage is made alike, and new footage like that which trained."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dtdask.corpus.corpus import Corpus, even_sample, first_clips
from dtdask.engine.sampling import Sampling
from dtdask.methods.frame_rates import are_alike
from dtdask.video.reader import Header

COMMON_SIDE, COMMON_RATE = 448, 12.0
_SAME_SIDE = 1.1
_SMALLEST_VIEW = 160  # a smaller frame is a patch of texture, whose size says nothing of its scale
_PROBED_SOURCES = 256


def headers_of(corpus: Corpus) -> list[Header]:
    """The headers of an even sample of the sources, less those that cannot be read."""
    chosen = even_sample(first_clips(corpus.clips), _PROBED_SOURCES)
    return [header for header in corpus.headers(chosen) if header is not None]


def made_alike(sampling: Sampling, headers: list[Header]) -> Sampling:
    """The sampling of blocks, with one size and one rate if the footage has several and none was given."""
    sides = _sides_of_views(headers)
    if not (sampling.resize or sampling.side) and sides and max(sides) > _SAME_SIDE * min(sides):
        sampling = replace(sampling, side=min(int(np.median(sides)), COMMON_SIDE))
    if not sampling.fps and (rates := [header.rate for header in headers if header.rate]):
        # A few slow clips do not hold back the rest.
        slow, fast = np.quantile(rates, 0.1, method="lower"), np.quantile(rates, 0.9, method="higher")
        if not are_alike(slow, fast):
            sampling = replace(sampling, fps=min(COMMON_RATE, round(float(slow), 2)))
    return sampling


def trained_side(sampling: Sampling, clips: pd.DataFrame, samples: np.ndarray, headers: list[Header]) -> int | None:
    """The longer side of the training frames, if they were used as they came and all have about the same."""
    sides: Any = _sides_of_views(headers)
    if not sampling.block:  # a rectangle's size says nothing of its scale
        are_whole = not clips[["top", "left", "height", "width"]].to_numpy().any()
        sides = np.maximum(samples["height"], samples["width"]) if are_whole else []
    if sampling.resize or sampling.side or not len(sides):
        return None
    small, usual, large = np.quantile(sides, [0.02, 0.5, 0.98], method="nearest")
    return int(usual) if large <= _SAME_SIDE * small else None


def _sides_of_views(headers: list[Header]) -> list[int]:
    sides = [header.side for header in headers]
    return sides if sides and np.median(sides) >= _SMALLEST_VIEW else []
