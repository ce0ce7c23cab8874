"""A thumbnail and a few seconds of video for each event of a camera archive."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress

import av
import numpy as np
from PIL import Image

from dtdask.core import files
from dtdask.core.errors import ClipError
from dtdask.labelling.streams import Showing
from dtdask.labelling.thumbnails import as_jpeg, boxed
from dtdask.storage.lock import Lock
from dtdask.video.reader import Frame, Reader, Source
from dtdask.video.sources import reading
from dtdask.video.writer import encode, to_yuv, write_coded

_SECONDS_BEFORE, _SECONDS, _FRAMES_A_SECOND, _LONGEST_SIDE = 1, 6, 12, 640
_SNAPSHOT_SECONDS = 0.5  # for which each picture of a time-lapse is shown


def write_event_clips(
    folder: str, lock: Lock, options: files.Options, wanted: Sequence[tuple[str, Source, Showing]]
) -> list[bool]:
    """For each, write STEM.jpg and STEM.mp4. Says which of them could be read."""
    written = []
    for stem, source, showing in wanted:
        contents = {}
        with suppress(ClipError), reading(source) as reader:
            contents = pictures_of(reader, showing)
        lock.check()
        files.write_many(folder, {stem + suffix: content for suffix, content in contents.items()}, options)
        written.append(bool(contents))
    return written


def pictures_of(reader: Reader, showing: Showing) -> dict[str, bytes]:
    video, thumbnails = io.BytesIO(), list[Image.Image]()

    def frames() -> Iterator[tuple[float, av.VideoFrame]]:
        for time, frame in _frames(reader, showing):
            picture = boxed(frame.picture, showing.box, _LONGEST_SIDE)
            if frame.number < (showing.start + showing.stop) / 2 + 1 or not thumbnails:
                thumbnails[:] = [picture]
            # Browsers play only even sizes.
            pixels = np.asarray(picture)
            yield time, to_yuv(np.pad(pixels, ((0, picture.height % 2), (0, picture.width % 2), (0, 0)), "edge"))

    coded = list(encode(frames(), crf=27, preset="veryfast", threads=1))
    if not coded:
        return {}
    write_coded(video, coded)
    return {".jpg": as_jpeg(thumbnails[0]), ".mp4": video.getvalue()}


def _frames(reader: Reader, showing: Showing) -> Iterator[tuple[float, Frame]]:
    """The frames from just before the event, each with its time in the clip."""
    if reader.source.kind == "snapshots":
        yield from ((_SNAPSHOT_SECONDS * frame.number, frame) for frame in reader.frames())
        return
    index = reader.index()
    first = int(index.times.searchsorted(index.times[showing.start] - _SECONDS_BEFORE))
    last_tick, shape = -1, index.shape
    with suppress(ClipError):  # the frames before any damage still show the event
        for frame in reader.frames(first, index):
            time = frame.time - index.times[first]
            if time > _SECONDS or frame.picture.shape != shape:
                return
            if frame.number >= first and (tick := int(time * _FRAMES_A_SECOND + 0.01)) > last_tick:
                last_tick = tick
                yield time, frame
