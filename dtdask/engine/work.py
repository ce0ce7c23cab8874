"""What a task is given, and what it finds."""

from collections.abc import Sequence
from typing import NamedTuple

from dtdask.core.errors import ClipError
from dtdask.engine.sampling import Sampling
from dtdask.storage.samples import Grid
from dtdask.storage.spans import END
from dtdask.video.framing import Clip
from dtdask.video.reader import FrameIndex, Source


class Work(NamedTuple):
    """A source and the clips that are cut from it."""

    source: Source
    clips: list[Clip]
    known_index: FrameIndex | str | None = None  # if it has been made already; or why it cannot be


class Share(NamedTuple):
    """One of `total` runs of a source's frames, each of which starts at a keyframe."""

    number: int = 0
    total: int = 1

    def span(self, clips: Sequence[Clip], sampling: Sampling, index: FrameIndex | None) -> tuple[int, int]:
        if self.total == 1 or index is None:
            return 0, END
        starts, stops = zip(*map(sampling.bounds, clips), strict=True)
        inner_edges = index.cuts(min(starts), int(min(max(stops), len(index))), self.total)[1:-1]
        edges = [0, *inner_edges, END]
        return edges[self.number], edges[self.number + 1]


class Result(NamedTuple):
    """The samples of a clip that start in a span of frames, from one of the run's pipelines."""

    pipeline: int
    clip: int
    first: int = 0
    until: int = END
    grid: Grid | None = None
    failure: str = ""
    is_summary: bool = False  # of a whole clip, whose features come when all of its summaries are merged
    ending: tuple[int, float] = (0, 0)  # the frame and the second at which the clip ends, if the span reaches there


def failed(clips: Sequence[Clip], pipelines: int, cause: str) -> list[Result]:
    return [Result(pipeline, clip.number, failure=cause) for clip in clips for pipeline in range(pipelines)]


def checked_clip(clip: Clip, index: FrameIndex) -> Clip:
    """The clip in frames, if the source holds it. In a damaged source, the frames before the damage may be enough."""
    try:
        clip = clip.in_frames(index)
        if not index.damage or clip.start >= len(index):
            clip.check_length(len(index))
    except ClipError as error:
        raise ClipError(index.damage or str(error)) from None
    return clip
