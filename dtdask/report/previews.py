"""What a report shows beside its numbers: the worst mistakes, their nearest training samples, and their pixels."""

import dataclasses
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from dtdask.core.errors import DtdaskError
from dtdask.corpus.corpus import Corpus
from dtdask.learning.rows import balanced_sample, take
from dtdask.methods.evaluation import Result
from dtdask.report.rendering import data_url
from dtdask.video.framing import Framing, resized
from dtdask.video.reader import FrameIndex

_FRAMES, _SIDE = 12, 144
_SEARCHED_VALUES = 1 << 25
_OUTLINE = (255, 214, 0)


class Mistake(NamedTuple):
    sample: int
    predicted: int
    confidence: float
    nearest: int  # the training sample whose features are closest


def worst_mistakes(result: Result, count: int) -> list[Mistake]:
    """The wrong answers of highest confidence, at most one for each clip."""
    answers = pd.concat(
        pd.DataFrame({"sample": a.rows, "predicted": a.predicted, "confidence": a.confidence, "trial": trial})
        for trial, a in enumerate(result.answers)
    )
    wrong = answers[answers["predicted"] != result.data.codes[answers["sample"]]]
    wrong = wrong.sort_values("confidence", ascending=False, kind="stable")
    wrong = wrong.assign(clip=result.data.samples["clip"][wrong["sample"]])
    features, mistakes = result.table.features, []
    for trial, rows in wrong.drop_duplicates("clip").head(count).groupby("trial"):
        train = result.folds[trial][0]
        train = train[balanced_sample(result.data.codes[train], _SEARCHED_VALUES // features.shape[1], 0)]
        gallery = _signed_roots(take(features, train))
        for sample, predicted, confidence in rows[["sample", "predicted", "confidence"]].itertuples(index=False):
            distances = np.square(gallery - _signed_roots(np.asarray(features[sample]))).sum(axis=1)
            mistakes.append(Mistake(sample, predicted, confidence, train[distances.argmin()]))
    return sorted(mistakes, key=lambda mistake: -mistake.confidence)


def _signed_roots(features: np.ndarray) -> np.ndarray:
    return np.sign(features) * np.sqrt(np.abs(features))


def sample_as_clip(corpus: Corpus, sample: Any) -> Corpus:
    clip = corpus[[int(sample["clip"])]]
    place = {name: int(sample[name]) for name in ("start", "stop", "top", "left", "height", "width")}
    return dataclasses.replace(clip, clips=clip.clips.assign(**place, start_time=np.nan, stop_time=np.nan))


def preview(corpus: Corpus, number: int = 0, index: FrameIndex | None = None) -> list[np.ndarray]:
    """A clip's first frames, small and in colour; none if its file can no longer be read."""
    try:
        frames = corpus.pixels(number, Framing((0, _FRAMES)), color=True, index=index)[:]
    except DtdaskError:
        return []
    return _scaled(frames, min(1, _SIDE / max(frames.shape[1:3])))


def preview_in_place(corpus: Corpus, number: int = 0, index: FrameIndex | None = None) -> list[np.ndarray]:
    """The same for a block, which says little alone: it is outlined among its neighbours."""
    top, left, height, width = corpus.clips[["top", "left", "height", "width"]].iloc[number].tolist()
    whole = dataclasses.replace(corpus, clips=corpus.clips.assign(top=0, left=0, height=0, width=0))
    try:
        pixels = whole.pixels(number, Framing((0, _FRAMES)), color=True, index=index)
        rows, columns = _around(top, height, pixels.shape[1]), _around(left, width, pixels.shape[2])
        frames = pixels[:, rows, columns]
    except DtdaskError:
        return []
    scale = _SIDE / max(frames.shape[1:3])
    shown = np.array(_scaled(frames, scale))
    y, x = round((top - rows.start) * scale), round((left - columns.start) * scale)
    block = shown[:, y : y + round(height * scale), x : x + round(width * scale)]
    block[:, :2] = block[:, -2:] = block[:, :, :2] = block[:, :, -2:] = _OUTLINE
    return list(shown)


def _around(start: int, size: int, limit: int) -> slice:
    """Three times the size, about the same centre if the frame has room."""
    first = max(0, min(start - size, limit - 3 * size))
    return slice(first, first + 3 * size)


def _scaled(frames: np.ndarray, scale: float) -> list[np.ndarray]:
    return [resized(frame, tuple(max(1, round(side * scale)) for side in frames.shape[1:3])) for frame in frames]


def animation(frames: Sequence[np.ndarray]) -> str:
    """A looping picture as a data URL; empty if there are no frames."""
    if not frames:
        return ""
    (first, *others), file = map(Image.fromarray, frames), io.BytesIO()
    first.save(file, "WEBP", save_all=True, append_images=others, duration=80, loop=0, quality=55, method=2)
    return data_url(file.getvalue(), "webp")
