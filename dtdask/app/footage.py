"""The videos of a corpus, and single frames of them as JPEG."""

import io
from collections.abc import Generator
from functools import lru_cache

from dtdask.core.errors import ClipError
from dtdask.corpus.corpus import Corpus
from dtdask.video.lazy import naming
from dtdask.video.pictures import shrunk
from dtdask.video.reader import Frame, FrameIndex
from dtdask.video.sources import index_of, reading

_LONGEST_SIDE = 1920


class Footage:
    """Videos are known by their number alone, so no request can name a file. Use it from one thread."""

    def __init__(self, corpus: Corpus) -> None:
        distinct = corpus.clips.drop_duplicates(["url", "member"])
        self.sources, self.names = corpus.sources(distinct.index), distinct["path"].tolist()
        self.index = lru_cache(8)(self._index)
        self.jpeg = lru_cache(256)(self._jpeg)
        self._playing: tuple[int, int, Generator[Frame]] | None = None  # a video, its next frame, and its decoder

    def _index(self, video: int) -> FrameIndex:
        with naming(self.names[video]):
            return index_of(self.sources[video])

    def _jpeg(self, video: int, number: int) -> bytes:
        index = self.index(video)
        keyframe = index.keyframe_before(number)
        playing, self._playing = self._playing, None
        is_on_the_way = playing is not None and playing[0] == video and keyframe <= playing[1] <= number
        frames = playing[2] if playing and is_on_the_way else self._frames(video, number)
        with naming(self.names[video]):
            for frame in frames:
                if frame.number == number:
                    self._playing = video, number + 1, frames
                    file = io.BytesIO()
                    shrunk(frame.picture, _LONGEST_SIDE)[0].save(file, "JPEG", quality=88)
                    return file.getvalue()
            raise ClipError(f"it has no frame {number}")

    def _frames(self, video: int, start: int) -> Generator[Frame]:
        with reading(self.sources[video]) as reader:
            yield from reader.frames(start, self.index(video))
