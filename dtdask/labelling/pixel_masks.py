"""The tasks that add a mask of pixels to each window of a label map.

The masks live in the map, so they go when it is replaced or pruned. Each is written whole as soon as it is made, and a
clip's last task then shows them all to readers. A run that was killed goes on from the windows that it lacks.
"""

import itertools
from collections.abc import Generator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dtdask.core import files, progress, tasks, urls
from dtdask.core.errors import ClipError
from dtdask.engine.runner import Run
from dtdask.labelling.clip_labels import block_ends_in
from dtdask.labelling.folder import LabelFolder
from dtdask.labelling.records import LabelledClip
from dtdask.labelling.thumbnails import frames_at
from dtdask.segmenting.blocks import painted, refined_blocks
from dtdask.segmenting.bursts import Shrinker, as_burst, middle_burst
from dtdask.segmenting.pixel_features import Burst
from dtdask.storage.label_map import LabelMap
from dtdask.storage.parts import Parts
from dtdask.video.framing import Clip
from dtdask.video.reader import FrameIndex, Source
from dtdask.video.sources import index_or_cause, reading

_WINDOWS_IN_TASK = 32


class _Masking(NamedTuple):
    url: str  # of the label map
    state: Parts
    source: Source
    region: Clip
    shape: Sequence[int]
    masked: int  # the label of blocks that the user left out
    gray: bool

    def open(self) -> LabelMap:
        return LabelMap(self.url, self.state.options)


def lacking_pixels(clips: Mapping[int, LabelledClip], folder: LabelFolder) -> dict[int, LabelledClip]:
    def lacks(clip: LabelledClip) -> bool:
        url = urls.join(folder.url, clip.label_map)
        return (
            files.exists(urls.join(url, "zarr.json"), folder.options) and not LabelMap(url, folder.options).has_pixels
        )

    return dict(itertools.compress(clips.items(), files.concurrently(lacks, list(clips.values()), folder.url)))


def write_pixel_masks(run: Run, clips: Mapping[int, LabelledClip], folder: LabelFolder) -> None:
    """Complete the label maps of these clips of the run. One whose frames cannot be read again keeps its blocks."""
    numbers, gray = list(clips), run.pipelines[0].sampling.gray
    listed = zip(run.corpus.sources(numbers), run.corpus.records(numbers), clips.values(), strict=True)

    def task(job: tuple[Source, Clip, LabelledClip]) -> Any:
        source, region, clip = job
        url = urls.join(folder.url, clip.label_map)
        masking = _Masking(url, folder.state.root, source, region, clip.shape, len(clip.names) - 1, gray)
        index, windows = tasks.call(index_or_cause, source), masking.open().windows_lacking_pixels()
        runs = (windows[first : first + _WINDOWS_IN_TASK] for first in range(0, len(windows), _WINDOWS_IN_TASK))
        return tasks.call(_commit, masking, *(tasks.call(_refine_windows, masking, index, own) for own in runs))

    advance = progress.stage("Refining masks", sum(clip.stop - clip.start for clip in clips.values()))
    for (_, _, clip), cause in tasks.run_in_order(listed, task, ahead=2):
        advance(clip.stop - clip.start)
        if cause:
            run.notes.add(f"{clip.path} has no pixel masks, as it could not be read again: {cause}.")


def _commit(masking: _Masking, *causes: str) -> str:
    if not any(causes):
        masking.state.lock.check()
        masking.open().commit_pixels(masking.shape)
    return next(filter(None, causes), "")


def _refine_windows(masking: _Masking, index: FrameIndex | str, numbers: list[int]) -> str:
    """Write the masks of these ascending windows. Gives the cause if the source fails."""
    if isinstance(index, str):
        return index
    label_map = masking.open()
    ends, wanted = block_ends_in(label_map), set(numbers)
    stored = label_map.windows("start", "stop", "label", first=numbers[0])
    windows = {n: own for n, own in zip(range(numbers[0], numbers[-1] + 1), stored, strict=False) if n in wanted}
    # A window of one label has no border to move, and needs no frames.
    frames = {n: middle_burst(np.arange(start, stop)) for n, (start, stop, labels) in windows.items() if np.ptp(labels)}
    bursts = _bursts(masking, index, list(frames.values()))
    try:
        for number, (_, _, labels) in windows.items():
            mask = refined_blocks(next(bursts), labels, ends, masking.masked) if number in frames else None
            masking.state.lock.check()
            label_map.write_pixels(number, painted(labels, ends) if mask is None else mask)
    except ClipError as error:
        return str(error)
    finally:
        bursts.close()
    return ""


def _bursts(masking: _Masking, index: FrameIndex, runs: list[np.ndarray]) -> Generator[Burst, None, None]:
    """The frames of each run. Runs may overlap, and each frame is decoded once."""
    shrinker = Shrinker.of(masking.region, masking.shape, index.shape, masking.gray)
    held: dict[int, tuple[np.ndarray, ...]] = {}
    with reading(masking.source) as reader:
        frames = frames_at(reader, np.unique(np.concatenate(runs)).tolist(), index)
        for run in runs:
            held = {number: planes for number, planes in held.items() if number >= run[0]}
            while run[-1] not in held:
                if (frame := next(frames, None)) is None:
                    raise ClipError(f"it ends before frame {run[-1]}")
                held[frame.number] = shrinker.planes(frame)
            yield as_burst(held[number] for number in run if number in held)
