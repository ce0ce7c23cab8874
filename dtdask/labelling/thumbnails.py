"""A small picture of each event. It is the only pixel work that a change of rules needs."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from PIL import Image, ImageDraw

from dtdask.core.errors import ClipError
from dtdask.labelling.events import Box, Event
from dtdask.video.pictures import Picture, shrunk
from dtdask.video.reader import Frame, FrameIndex, Reader, Source
from dtdask.video.sources import reading

_LONGEST_SIDE, _RED = 320, (255, 40, 40)
_FEW_FRAMES = 32  # they are cheaper to decode than to index


def draw_thumbnails(source: Source, events: Sequence[Event]) -> dict[int, bytes]:
    """A JPEG of each event, by its place in the list, with a box round it. A frame that cannot be read gives none."""
    drawn: dict[int, bytes] = {}
    if not events:
        return drawn
    with suppress(ClipError), reading(source) as reader:
        index = reader.index() if max(event.largest_at for event in events) > _FEW_FRAMES else None
        shown_in = defaultdict(list)
        for number, event in enumerate(events):
            shown_in[_frame_for(event, index)].append(number)
        for frame in frames_at(reader, sorted(shown_in), index):
            for number in shown_in[frame.number]:
                drawn[number] = as_jpeg(boxed(frame.picture, events[number].box, _LONGEST_SIDE))
    return drawn


def boxed(picture: Picture, box: Box, longest_side: int) -> Image.Image:
    """The picture, shrunk to fit, with the box drawn on it."""
    image, scale = shrunk(picture, longest_side)
    top, left, bottom, right = (scale * edge for edge in box)
    ImageDraw.Draw(image).rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), outline=_RED, width=2)
    return image


def as_jpeg(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.reduce(-(-max(image.size) // _LONGEST_SIDE)).save(file, "JPEG", quality=80)
    return file.getvalue()


def _frame_for(event: Event, index: FrameIndex | None) -> int:
    """A keyframe within the event, if it has one, since that is one frame to decode. Otherwise its first frame."""
    if index is None:
        return event.largest_at
    keyframes = index.keyframes[slice(*index.keyframes.searchsorted([event.start, event.stop]))]
    return int(keyframes[np.abs(keyframes - event.largest_at).argmin()]) if len(keyframes) else event.start


def frames_at(reader: Reader, numbers: list[int], index: FrameIndex | None) -> Iterator[Frame]:
    """The frames with these ascending numbers. It seeks wherever a keyframe lies between two."""
    if index is not None:
        reader.wanted = np.isin(np.arange(len(index)), numbers)
    while numbers:
        for frame in reader.frames(numbers[0], index):
            if frame.number == numbers[0]:
                yield frame
                del numbers[0]
                if not numbers or (index is not None and index.keyframe_before(numbers[0]) > frame.number + 1):
                    break
        else:
            return
