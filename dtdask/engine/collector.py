"""Gathers the frames of one clip into pieces or windows, and summarises each as soon as it is whole."""

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dtdask.core import tasks
from dtdask.core.errors import ClipError, InputError
from dtdask.descriptors.descriptor import Cells, Descriptor
from dtdask.engine.frame_ring import FrameRing
from dtdask.engine.sampling import SAMPLE, View
from dtdask.kernels.pixels import cut_blocks, fingerprints, lottery, motion
from dtdask.video.framing import Clip, Lens
from dtdask.video.pictures import Glimpse, glimpse, half_size
from dtdask.video.reader import Frame

_GLIMPSE = 320
_CELL_PIXELS = 1 << 20  # blocks are described in lots of this many pixels
_BOUNDED_SAMPLES, _BOUNDED_WINDOWS = 4096, 8  # of one clip in one task: whichever is more


class Summed(NamedTuple):
    """The samples of a whole clip, or of the part of it seen so far, with their summaries."""

    samples: np.ndarray
    summaries: np.ndarray

    def joined(self, later: "Summed", descriptor: Descriptor) -> "Summed":
        samples = self.samples.copy()
        samples["frames"] = later.samples["offset"] + later.samples["frames"] - samples["offset"]
        samples["stop"], samples["last_time"] = later.samples["stop"], later.samples["last_time"]
        samples["fingerprint"] += later.samples["fingerprint"]
        return Summed(samples, descriptor.merge(self.summaries, later.summaries))


class Owned(NamedTuple):
    """A range of a clip's frames, and how many it has in all, if that is known."""

    first: int = 0
    until: float = math.inf
    total: float = math.inf


class Collector:
    """Describes the stretches of a clip that start in the `owned` frames.

    `descriptors` share the summaries of `view`. With windows, their features gather in `rows`; without, the
    summaries gather in `summed`.
    """

    def __init__(self, clip: Clip, view: View, descriptors: Sequence[Descriptor], owned: Owned, timed: bool) -> None:
        self.clip, self.view, self._descriptors, self._timed = clip, view, descriptors, timed
        self._first, self._owned_until, total = owned
        self.start, self.stop = view.sampling.bounds(clip)
        self.rows: list[tuple[np.ndarray, list[np.ndarray]]] = []
        self.glimpses: dict[tuple[int, int], Glimpse] = {}
        self.summed: Summed | None = None
        self.damage = ""
        self._count = self._first  # frames of the clip, up to the last that was added
        self._hurt_until = 0
        self._limit = math.inf if view.sampling.window else view.first_frames or math.inf
        self._total = min(total, self._limit)
        self._draws: list[float] = []
        self._lens: Lens | None = None

    def add(self, frame: Frame) -> bool:
        """Take the source's next frame, and say whether more are wanted."""
        sampling = self.view.sampling
        if not (sampling.fps and self._timed) or sampling.keeps(frame.time, frame.previous_time):
            self._store(frame)
            length, step, _ = self._pieces
            offset = self._count - length
            if offset % step == 0 and self._first <= offset < self._owned_until:
                self._describe(offset, self._count)
            next_start = (max(offset, self._first - 1) // step + 1) * step
            if min(next_start, self._total - length) >= self._owned_until:  # nor can the last stretch be ours
                return False
        if frame.number + 1 >= self.stop or self._count >= self._limit:
            self.end()
            return False
        return True

    def end(self) -> None:
        """The clip has no more frames."""
        if self._first == 0 and self._count < self.view.descriptor.smallest[0]:
            needed = self.view.descriptor.smallest[0]
            raise ClipError(f"it has {self._count} frames, and {self.view.descriptor.name} needs {needed}")
        if self._count == self._first:
            return
        length, step, keep_length = self._pieces
        regular = max(0, (self._count - length) // step + 1) * step
        if regular and regular - step + length == self._count:
            return
        offset = max(0, self._count - length) if keep_length else regular
        if self._first <= offset < self._owned_until and regular < self._count:
            self._describe(offset, self._count)

    def _store(self, frame: Frame) -> None:
        lens = self._lens or self._set_up(frame)
        if frame.damage:
            self.damage = self.damage or f"it is damaged at frame {frame.number}: {frame.damage}"
            self._hurt_until = self._count + 1
            if not self.view.sampling.window:
                raise ClipError(self.damage)
        self._gray.put(self._count, lens.gray(frame))
        if self._chroma is not None:
            self._chroma.put(self._count, lens.chroma(frame))
        self._moments[self._count % self._pieces.length] = frame.number, frame.time
        self._scene = frame.picture
        self._count += 1

    def _set_up(self, frame: Frame) -> Lens:
        descriptor, sampling = self.view.descriptor, self.view.sampling
        lens = self._lens = Lens(self.clip, sampling.resize, frame.picture.shape, keep_scale=bool(sampling.block))
        self._cell = (sampling.block, sampling.block) if sampling.block else lens.shape
        needed = np.maximum(descriptor.smallest[1:], self._cell if sampling.block else 0)
        if (lens.shape < needed).any():
            sizes = f"{lens.shape[1]}x{lens.shape[0]} pixels, and {descriptor.name} needs {needed[1]}x{needed[0]}"
            raise ClipError(f"it has {sizes} with these settings")
        self._pieces = self.view.pieces(math.prod(lens.shape))
        length, dtype = self._pieces.length, frame.picture.gray.dtype
        _check_memory(length, lens.shape, dtype.itemsize)
        self._gray = FrameRing(length, lens.shape, dtype)
        in_colour = descriptor.uses_chroma and not sampling.gray
        self._chroma = FrameRing(length, (2, *half_size(lens.shape)), np.uint8) if in_colour else None
        self._moments = [(0, 0.0)] * length
        self._corners, self._template = _grid(self.clip.number, lens, self._cell, self._timed)
        return lens

    def _describe(self, offset: int, until: int) -> None:
        sampling = self.view.sampling
        if sampling.window and (offset < self._hurt_until or not self._is_drawn(offset)):
            return
        until = min(until, offset + (self.view.first_frames or until)) if sampling.window else until
        samples = self._template.copy()
        samples["offset"], samples["frames"] = offset, until - offset
        samples["start"], samples["start_time"] = self._moments[offset % self._pieces.length]
        last, samples["last_time"] = self._moments[(until - 1) % self._pieces.length]
        samples["stop"] = last + 1
        if sampling.window:
            self._describe_window(samples, offset, until)
            return
        # A piece's first frames are the last of the piece before it, and are fingerprinted there.
        shared = 0 if offset == 0 else self._shared_frames(offset)
        summaries = []
        for lot, cells in self._cells(offset, until):
            samples["fingerprint"][lot] = fingerprints(cells.gray[:, shared:], offset + shared)
            summaries.append(self.view.descriptor.summarise(cells))
        summed = Summed(samples, np.concatenate(summaries) if len(summaries) > 1 else summaries[0])
        self.summed = self.summed.joined(summed, self.view.descriptor) if self.summed else summed

    def _shared_frames(self, offset: int) -> int:
        length, step, _ = self._pieces
        return (offset - 1) // step * step + length - offset

    def _describe_window(self, samples: np.ndarray, offset: int, until: int) -> None:
        features = [np.full((len(samples), descriptor.width), np.nan, np.float32) for descriptor in self._descriptors]
        for lot, cells in self._cells(offset, until):
            samples["fingerprint"][lot], samples["motion"][lot] = fingerprints(cells.gray, 0), motion(cells.gray)
            moving = samples["motion"][lot] >= self.view.still
            if not moving.all():
                chroma = None if cells.chroma is None else cells.chroma[moving]
                cells = cells._replace(gray=cells.gray[moving], chroma=chroma, boxes=cells.boxes[moving])
            if moving.any():
                summaries = self.view.descriptor.summarise(cells._replace(first=0))
                for table, descriptor in zip(features, self._descriptors, strict=True):
                    table[lot][moving] = descriptor.finish(summaries, until - offset)
        self.rows.append((samples, features))
        if self.view.glimpses:
            self.glimpses[self.clip.number, offset] = glimpse(self._scene, _GLIMPSE)

    def _cells(self, offset: int, until: int) -> Iterator[tuple[slice, Cells]]:
        gray = self._gray.run(offset, until)
        chroma = None if self._chroma is None else self._chroma.run(offset, until)
        boxes = np.stack([self._template[name] for name in ("top", "left", "height", "width")], axis=1)
        if self._cell == gray.shape[1:]:
            yield slice(0, 1), Cells(gray[None], None if chroma is None else chroma[None], offset, self._scene, boxes)
            return
        size = max(1, _CELL_PIXELS // (len(gray) * math.prod(self._cell)))
        for first in range(0, len(self._corners), size):
            lot, colours = slice(first, first + size), None
            if chroma is not None:
                planes = chroma.reshape(-1, *chroma.shape[2:])
                colours = cut_blocks(planes, self._corners[lot] // 2, *half_size(self._cell))
                colours = colours.reshape(len(colours), len(gray), 2, *colours.shape[2:])
            blocks = cut_blocks(gray, self._corners[lot], *self._cell)
            yield lot, Cells(blocks, colours, offset, self._scene, boxes[lot])

    def _is_drawn(self, offset: int) -> bool:
        """Whether a window is among the best draws so far. Those kept grow with the logarithm of the clip's length."""
        if not self.view.bounded:
            return True
        draw = -lottery(np.array([offset]))[0]
        if len(self._draws) < max(_BOUNDED_WINDOWS, _BOUNDED_SAMPLES // len(self._corners)):
            heapq.heappush(self._draws, draw)
            return True
        return heapq.heappushpop(self._draws, draw) != draw


def _grid(clip: int, lens: Lens, cell: tuple[int, int], timed: bool) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the cells in the clip's pixels, and their samples with all but the time filled in."""
    places = np.indices([-(-whole // part) for whole, part in zip(lens.shape, cell, strict=True)]).reshape(2, -1).T
    corners = np.ascontiguousarray(np.minimum(places * cell, np.subtract(lens.shape, cell)))
    scale = np.divide(lens.box[2:], lens.shape)
    near, far = np.round(corners * scale), np.round((corners + cell) * scale)
    samples = np.zeros(len(corners), SAMPLE)
    samples["clip"], samples["timed"], samples["motion"] = clip, timed, np.nan
    samples["block_row"], samples["block_column"] = places.T
    samples["top"], samples["left"] = (near + lens.box[:2]).T
    samples["height"], samples["width"] = (far - near).T
    return corners, samples


def _check_memory(frames: int, shape: tuple[int, int], itemsize: int) -> None:
    needed = 3 * frames * math.prod(shape) * itemsize  # the frames, their chroma, and a descriptor's copy
    if needed > 1 << 28 and needed > (allowed := tasks.task_memory()):
        raise InputError(
            f"{frames:,} frames of {shape[1]}x{shape[0]} at once need {needed / 1e9:.1f} GB, and a worker has "
            f"{allowed / 1e9:.1f} GB; use a shorter window, a smaller size (--resize) or fewer workers"
        )
