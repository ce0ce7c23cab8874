"""Labelled videos. Workers draw and encode stretches that start at keyframes, and the client only joins them."""

import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from dtdask.core import progress, tasks
from dtdask.core.errors import ClipError
from dtdask.corpus.corpus import Corpus
from dtdask.engine.harvest import index_or_cause
from dtdask.labelling.clip_labels import LabelledClip
from dtdask.report.tinting import Tinter, overlay_shape
from dtdask.storage.label_map import read_windows
from dtdask.video.framing import Clip, Lens
from dtdask.video.reader import FrameIndex, Source
from dtdask.video.sources import reading
from dtdask.video.writer import Coded, encode, write_coded
from dtdask.workflows.label import Labelling

Windows = Iterable[tuple[int, int, np.ndarray]]

_STRETCH_PIXELS = 50 << 20  # about half a second of work
_MOST_PIXELS = 4 << 30  # of a stretch whose frames, once encoded, are held in memory
_FEW_FRAMES = 500  # they are cheaper to decode than to seek past


class _Stretch(NamedTuple):
    """Frames `first` to `stop` of a clip's source, with the windows that label them."""

    source: Source
    clip: Clip
    labelled: LabelledClip
    first: int
    stop: int
    windows: Windows = ()


def write_overlays(corpus: Corpus, result: Labelling, folder: Path) -> None:
    """A video of each clip, tinted by the label map in `folder`. Memory does not grow with a clip's length."""
    advance = progress.stage("Drawing overlays", sum(clip.stop - clip.start for clip in result.clips))
    unbroken: list[_Stretch] = []

    def jobs() -> Iterator[tuple[_Stretch, Any]]:
        for labelled in result.clips:
            (source,), (clip,) = corpus.sources([labelled.number]), corpus.records([labelled.number])
            windows = read_windows(folder / labelled.label_map)
            whole = _Stretch(source, clip, labelled, labelled.start, labelled.stop, windows)
            area = math.prod(overlay_shape(labelled.block_ends))
            cuts, index = _cuts(whole, _STRETCH_PIXELS // area)
            if max(np.diff(cuts)) * area > _MOST_PIXELS:
                unbroken.append(whole)
            else:
                yield from ((stretch, index) for stretch in _split(whole, cuts))

    def frames(results: Iterable[tuple[Any, list[Coded]]]) -> Iterator[Coded]:
        for (stretch, _), coded in results:
            yield from coded
            advance(stretch.stop - stretch.first)

    drawn = tasks.run_in_order(jobs(), lambda job: tasks.call(_draw_stretch, *job, result.names), ahead=3)
    for name, results in itertools.groupby(drawn, lambda done: done[0][0].labelled.overlay):
        _write(folder / name, frames(results))
    for whole in unbroken:  # with no keyframes to cut at, it is drawn here and written as it comes
        _write(folder / whole.labelled.overlay, _encoded(whole, None, result.names))
        advance(whole.stop - whole.first)


def _write(path: Path, frames: Iterator[Coded]) -> None:
    first = next(frames, None)
    if first is not None:  # the file may have gone since it was labelled
        with path.open("wb") as file:
            write_coded(file, itertools.chain([first], frames))


def _cuts(whole: _Stretch, length: int) -> tuple[list[int], Any]:
    """Where stretches of at least `length` frames start, then the last one's stop; and a task that gives the index."""
    if whole.stop - whole.first < 2 * length and whole.first < _FEW_FRAMES:
        return [whole.first, whole.stop], None
    task = tasks.kept(tasks.call(index_or_cause, whole.source))
    index, cuts = task.compute(), [whole.first]
    if not isinstance(index, FrameIndex):
        return [whole.first, whole.stop], None
    for keyframe in index.keyframes[index.keyframes < whole.stop].tolist():
        if keyframe > cuts[-1] + length:
            cuts.append(keyframe)
    return [*cuts, whole.stop], task


def _split(whole: _Stretch, cuts: list[int]) -> Iterator[_Stretch]:
    windows = iter(whole.windows)
    needed = [next(windows)]
    for first, stop in itertools.pairwise(cuts):
        while needed[-1][1] < stop:
            needed.append(next(windows))
        yield whole._replace(first=first, stop=stop, windows=needed)
        needed = needed[-1:]


def _draw_stretch(stretch: _Stretch, index: FrameIndex | None, names: list[str]) -> list[Coded]:
    return list(_encoded(stretch, index, names))


def _encoded(stretch: _Stretch, index: FrameIndex | None, names: list[str]) -> Iterator[Coded]:
    return encode(_tinted(stretch, index, names), crf=25, preset="ultrafast", coder="cabac", threads=1)


def _tinted(stretch: _Stretch, index: FrameIndex | None, names: list[str]) -> Iterator[tuple[float, av.VideoFrame]]:
    """A frame takes the labels of the first window that ends after it. Damaged frames before a window stay plain."""
    tinter, windows, lens = Tinter(names, stretch.labelled.block_ends), iter(stretch.windows), None
    start = stop = 0
    with suppress(ClipError), reading(stretch.source) as reader:  # any damage was named when the clip was labelled
        for frame in reader.frames(stretch.first, index):
            if frame.number < stretch.first:
                continue
            while frame.number >= stop:
                start, stop, labels = next(windows)
            lens = lens or Lens(stretch.clip, tinter.shape, frame.picture.shape)
            shown = None if frame.damage and frame.number < start else labels
            yield frame.time - stretch.labelled.start_time, tinter.frame(lens.gray(frame), lens.chroma(frame), shown)
            if frame.number + 1 == stretch.stop:
                return
