"""Labelled videos, drawn from the label maps. A long one is encoded in segments, which one more task joins."""

import itertools
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import av
import numpy as np

from dtdask.core import faults, files, progress, tasks, urls
from dtdask.core.digests import digest
from dtdask.core.errors import ClipError
from dtdask.corpus.corpus import Corpus
from dtdask.labelling.clip_labels import block_ends_in
from dtdask.labelling.folder import LabelFolder, in_batches
from dtdask.labelling.records import LabelledClip
from dtdask.report.tinting import Tinter, overlay_shape
from dtdask.storage.label_map import PIXELS, LabelMap
from dtdask.storage.parts import Parts
from dtdask.video.framing import Clip, Crop
from dtdask.video.reader import FrameIndex, Source
from dtdask.video.sources import index_or_cause, reading
from dtdask.video.writer import Coded, encode, write_coded

_SEGMENT_PIXELS, _MOST_SEGMENTS = 50 << 20, 512  # a segment is about half a second of work, or more
_FEW_FRAMES = 500  # they are cheaper to decode than to seek past
_FRAME_HEADER = struct.Struct("<Qqq?II")  # a coded frame's size, and then its other fields


class _Overlay(NamedTuple):
    folder: str
    drafts: Parts
    source: Source
    region: Clip
    clip: LabelledClip

    @property
    def segments(self) -> int:
        pixels = (self.clip.stop - self.clip.start) * math.prod(overlay_shape(self.clip.shape))
        return min(max(1, pixels // _SEGMENT_PIXELS), _MOST_SEGMENTS)

    @property
    def needs_index(self) -> bool:
        return self.segments > 1 or self.clip.start > _FEW_FRAMES


def write_overlays(corpus: Corpus, clips: Mapping[int, LabelledClip], folder: LabelFolder) -> None:
    """A video of each of these clips of the corpus. Memory does not grow with a clip's length."""
    drafts, numbers = folder.state.root.below("drafts"), list(clips)
    listed = zip(corpus.sources(numbers), corpus.records(numbers), clips.values(), strict=True)
    overlays = [
        _Overlay(folder.url, drafts, source, region, clip._replace(events=())) for source, region, clip in listed
    ]
    short = [overlay for overlay in overlays if not overlay.needs_index]
    jobs = [[overlay] for overlay in overlays if overlay.needs_index] + in_batches(
        short, [o.source.size for o in short]
    )

    def task(job: list[_Overlay]) -> Any:
        if not job[0].needs_index:
            return tasks.call(_draw_short, job)
        index = tasks.call(index_or_cause, job[0].source)
        return tasks.call(_join, job[0], *(tasks.call(_draw_segment, job[0], index, n) for n in range(job[0].segments)))

    advance = progress.stage("Drawing overlays", sum(clip.stop - clip.start for clip in clips.values()))
    for job, _ in tasks.run_in_order(jobs, task, ahead=2):
        advance(sum(overlay.clip.stop - overlay.clip.start for overlay in job))
    files.remove(drafts.url, drafts.options)


def _draw_short(overlays: Sequence[_Overlay]) -> None:
    for overlay in overlays:
        _write(overlay, _encoded(overlay, None, overlay.clip.start, overlay.clip.stop))


def _draw_segment(overlay: _Overlay, index: FrameIndex | str, number: int) -> str | None:
    """Gives the URL of its draft, unless the segment is empty or the source has gone."""
    if isinstance(index, str):
        return None
    first, stop = index.cuts(overlay.clip.start, overlay.clip.stop, overlay.segments)[number : number + 2]
    if first == stop:
        return None
    url = urls.join(overlay.drafts.url, digest([overlay.clip.name, overlay.clip.part, number]))
    with files.writing(url, overlay.drafts.options) as file:
        for frame in _encoded(overlay, index, first, stop):
            file.write(_FRAME_HEADER.pack(len(frame.data), *frame[1:4], *frame.shape) + frame.data)
    return url


def _join(overlay: _Overlay, *segments: str | None) -> None:
    drafts = [url for url in segments if url]
    _write(overlay, (frame for url in drafts for frame in _read_segment(url, overlay.drafts.options)))


def _read_segment(url: str, options: files.Options) -> Iterator[Coded]:
    with faults.storage_errors(url), files.open_ranged(*files.locate(url, options)) as file:
        while header := file.read(_FRAME_HEADER.size):
            size, shown_at, decoded_at, is_keyframe, height, width = _FRAME_HEADER.unpack(header)
            yield Coded(file.read(size), shown_at, decoded_at, is_keyframe, (height, width))


def _write(overlay: _Overlay, frames: Iterator[Coded]) -> None:
    first = next(frames, None)
    if first is not None:  # the file may have gone since it was labelled
        with files.writing(urls.join(overlay.folder, overlay.clip.overlay), overlay.drafts.options) as file:
            write_coded(file, itertools.chain([first], frames))
            overlay.drafts.lock.check()


def _encoded(overlay: _Overlay, index: FrameIndex | None, first: int, stop: int) -> Iterator[Coded]:
    return encode_overlay(_tinted(overlay, index, first, stop))


def encode_overlay(frames: Iterator[tuple[float, av.VideoFrame]]) -> Iterator[Coded]:
    return encode(frames, crf=25, preset="ultrafast", coder="cabac", threads=1)


def _finest_labels(label_map: LabelMap, first: int) -> tuple[list[np.ndarray], Iterator[tuple[Any, ...]]]:
    """Where the map's blocks or pixels end, and the start, stop and labels of each window from the `first`."""
    ends = block_ends_in(label_map)
    if not label_map.has_pixels:
        return ends, label_map.windows("start", "stop", "label", first=first)
    spans = enumerate(label_map.windows("start", "stop", first=first), first)
    windows = ((*span, label_map.read(PIXELS, slice(number, number + 1))[0]) for number, span in spans)
    return [np.arange(own[-1]) + 1 for own in ends], windows


def _tinted(
    overlay: _Overlay, index: FrameIndex | None, first: int, stop: int
) -> Iterator[tuple[float, av.VideoFrame]]:
    """A frame takes the labels of the first window that ends after it, or else of the last.

    Damaged frames before a window stay plain.
    """
    label_map = LabelMap(urls.join(overlay.folder, overlay.clip.label_map), overlay.drafts.options)
    passed = int(label_map.read("stop")[:-1].searchsorted(first, "right")) if first > overlay.clip.start else 0
    ends, windows = _finest_labels(label_map, passed)
    tinter = Tinter(list(overlay.clip.names), ends)
    crop, labels, window_start, window_stop = None, None, 0, 0
    with suppress(ClipError), reading(overlay.source) as reader:  # any damage was named when the clip was labelled
        for frame in reader.frames(first, index):
            if frame.number < first:
                continue
            while frame.number >= window_stop:
                window_start, window_stop, labels = next(windows, (0, stop, labels))
            crop = crop or Crop(overlay.region, tinter.shape, frame.picture.shape)
            shown = None if frame.damage and frame.number < window_start else labels
            yield frame.time - overlay.clip.start_time, tinter.frame(crop.gray(frame), crop.chroma(frame), shown)
            if frame.number + 1 == stop:
                return
