"""The videos that the page may show, and pictures of them."""

import io
import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Generator
from functools import lru_cache
from typing import NamedTuple

from dtdask.core.errors import ClipError
from dtdask.corpus.corpus import Corpus
from dtdask.video.clip_pixels import naming
from dtdask.video.pictures import Picture, shrunk
from dtdask.video.reader import Frame, FrameIndex, Source
from dtdask.video.sources import index_of, reading

_LONGEST_SIDE, _THUMBNAIL_SIDE = 1920, 160
_KEPT_PIXELS = 1 << 27  # about 60 frames of 1080p, so that a step back seldom decodes from a keyframe again


class Video(NamedTuple):
    name: str
    url: str
    member: str
    camera: str
    source: Callable[[], Source]


def videos_of(corpus: Corpus) -> list[Video]:
    distinct = corpus.clips.drop_duplicates(["url", "member"])
    listed = zip(distinct["path"], corpus.sources(distinct.index), distinct["group"], strict=True)
    return [Video(name, own.url, own.member, camera, lambda own=own: own) for name, own, camera in listed]  # type: ignore[misc]


class Footage:
    """Videos are known by their number alone, so no request can name a file."""

    def __init__(self, videos: list[Video]) -> None:
        self.videos = videos
        self.source = lru_cache(256)(lambda video: self.videos[video].source())
        self.index = lru_cache(16)(self._index)
        self.thumbnail = lru_cache(1024)(self._thumbnail)
        self._playing: tuple[int, int, Generator[Frame]] | None = None  # a video, its next frame, and its decoder
        self._decoded: OrderedDict[tuple[int, int], Frame] = OrderedDict()
        self._decoding = threading.Lock()

    def jpeg(self, video: int, number: int) -> tuple[bytes, str]:
        """A frame, and any damage that it has."""
        with self._decoding, naming(self.videos[video].name):
            frame = self._decoded.get((video, number)) or self._decode(video, number)
            picture = _as_jpeg(frame.picture, _LONGEST_SIDE)
            vars(frame.picture).pop("rgb", None)  # it is twice the size of the decoder's own
            return picture, frame.damage

    def _index(self, video: int) -> FrameIndex:
        with naming(self.videos[video].name):
            return index_of(self.source(video))

    def _thumbnail(self, video: int) -> bytes:
        with naming(self.videos[video].name), reading(self.source(video), whole=False) as reader:
            return _as_jpeg(next(reader.frames()).picture, _THUMBNAIL_SIDE)

    def _decode(self, video: int, number: int) -> Frame:
        index = self.index(video)
        keyframe, kept = index.keyframe_before(number), max(1, _KEPT_PIXELS // math.prod(index.shape))
        playing, self._playing = self._playing, None
        is_on_the_way = playing is not None and playing[0] == video and keyframe <= playing[1] <= number
        frames = playing[2] if playing and is_on_the_way else self._frames(video, int(max(keyframe, number + 1 - kept)))
        for frame in frames:
            self._decoded[video, frame.number] = frame
            while len(self._decoded) > min(kept, 1000):
                self._decoded.popitem(last=False)
            if frame.number == number:
                self._playing = video, number + 1, frames
                return frame
        raise ClipError(f"it has no frame {number}")

    def _frames(self, video: int, start: int) -> Generator[Frame]:
        with reading(self.source(video)) as reader:
            yield from reader.frames(start, self.index(video))


def _as_jpeg(picture: Picture, longest_side: int) -> bytes:
    file = io.BytesIO()
    shrunk(picture, longest_side)[0].save(file, "JPEG", quality=88)
    return file.getvalue()
