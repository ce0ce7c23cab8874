"""What `segment` draws: a mask, and the frames that it read, tinted by region."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from dtdask.core import progress, tasks
from dtdask.labelling.rules import OWN_ANSWERS
from dtdask.report.colours import class_colours
from dtdask.report.overlay import encode_overlay
from dtdask.report.tinting import Tinter
from dtdask.video.clip_pixels import ClipPixels, naming
from dtdask.video.framing import Crop
from dtdask.video.writer import Coded, write_coded


def region_names(labels: np.ndarray) -> list[str]:
    return [f"region {number}" for number in range(labels.max() + 1)]


def write_mask(path: Path, labels: np.ndarray) -> None:
    """A PNG whose values are the region numbers. Its palette shows them in the overlay's colours."""
    image = Image.fromarray(labels.astype(np.uint8))
    image.putpalette([level for colour in class_colours(region_names(labels)) for level in colour])
    image.save(path)


def write_region_overlay(path: Path, clip: ClipPixels, sent: Any, bursts: Sequence[np.ndarray], labels: Any) -> None:
    """The bursts play one after another. `sent` is a task that gives the clip."""
    times = [clip.index.times[numbers] for numbers in bursts]
    lengths = [(own[-1] - own[0]) * len(own) / (len(own) - 1) for own in times]
    starts, shared = np.cumsum([0, *lengths]), tasks.shared(labels)
    segments = tasks.run_in_order(
        range(len(bursts)), lambda n: tasks.call(_encoded, sent, bursts[n], times[n] - times[n][0] + starts[n], shared)
    )
    with path.open("wb") as file:
        counted = progress.counted("Drawing the overlay", segments, len(bursts))
        write_coded(file, (frame for _, frames in counted for frame in frames))


def _encoded(clip: ClipPixels, numbers: np.ndarray, times: np.ndarray, labels: np.ndarray) -> list[Coded]:
    tinter = Tinter([*region_names(labels), *OWN_ANSWERS], [np.arange(side) + 1 for side in labels.shape])
    crop = Crop(clip.clip, tinter.shape, clip.index.shape)

    def tinted() -> Iterator[tuple[float, av.VideoFrame]]:
        for time, frame in zip(times.tolist(), clip.frames(numbers), strict=True):
            yield time, tinter.frame(crop.gray(frame), crop.chroma(frame), labels)

    with naming(clip.name):
        return list(encode_overlay(tinted()))
