"""Gathers the frames of one clip into pieces or windows, and summarises each as soon as it is whole."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dtdask.core.errors import ClipError
from dtdask.descriptors.descriptor import Cells, Descriptor
from dtdask.engine.frame_ring import FrameRing
from dtdask.engine.last_look import LastLook
from dtdask.engine.layout import blocks_of, crop_of, rim_of, zoom_of
from dtdask.engine.pipeline import Pipeline
from dtdask.kernels.pixels import block_motion, cut_blocks, fingerprints, is_still, still_blocks
from dtdask.kernels.sketches import joined_tallies, tally
from dtdask.storage.samples import WINDOW, Grid
from dtdask.video.framing import Clip, Crop
from dtdask.video.pictures import half_size
from dtdask.video.reader import Frame

_CELL_PIXELS = 1 << 20  # blocks are described in batches of this many pixels


class Offsets(NamedTuple):
    """A range of a clip's frames, counted after `fps`, in which pieces or windows start."""

    first: int = 0
    until: float = math.inf
    total: float = math.inf  # the frames of the whole clip
    needed: float = math.inf  # where the last of those windows ends


def merge_summaries(descriptor: Descriptor, earlier: Grid, later: Grid) -> Grid:
    """The summary of two consecutive parts of a whole clip."""
    window = earlier.windows.copy()
    window["frames"] = later.windows["offset"] + later.windows["frames"] - window["offset"]
    window["stop"], window["last_time"] = later.windows["stop"], later.windows["last_time"]
    window["paused"] += later.windows["paused"]
    if earlier.fingerprint.any():
        window["tally"] = joined_tallies(earlier.windows["tally"][0], later.windows["tally"][0])
    values = descriptor.merge(earlier.values[0], later.values[0])[None]
    return earlier._replace(windows=window, fingerprint=earlier.fingerprint + later.fingerprint, values=values)


class Collector:
    """Describes the pieces or windows of a clip that start at the `offsets`, in all its blocks or the `drawn` ones.

    The pipelines differ only in how they finish the same summaries. With windows, `finished` gathers a grid for
    each pipeline as each window ends. Without, the pieces merge into `summary`.
    """

    def __init__(
        self,
        clip: Clip,
        pipelines: Sequence[Pipeline],
        offsets: Offsets,
        timed: bool,
        drawn: np.ndarray | None = None,
        last_look: LastLook | None = None,
    ) -> None:
        self.finished: list[list[Grid]] = []
        self.summary: Grid | None = None
        self.damage, self._last_look = "", last_look
        self._clip, self._pipelines, self._timed, self._drawn = clip, pipelines, timed, drawn
        self._pipeline, self._sampling = pipelines[0], pipelines[0].sampling
        self._descriptor = self._pipeline.descriptor.summariser
        self._first, self._until = offsets.first, offsets.until
        self._stop = self._sampling.bounds(clip)[1]
        self._count = self._first  # frames of the clip, up to the last that was added
        self._needed, self._hurt_until = offsets.needed, 0
        self._resumed_at = 0 if self._first == 0 else -math.inf  # the first frame since the last pause
        self._limit = math.inf if self._sampling.window else self._pipeline.first_frames or math.inf
        self._total = min(offsets.total, self._limit)
        self._crop: Crop | None = None

    def add(self, frame: Frame) -> bool:
        """Take the source's next frame, and say whether more are wanted."""
        if self._crop is None:
            self._set_up(frame)
            if not len(self._blocks):  # a whole frame has no rim
                return False
        if not (self._sampling.fps and self._timed) or self._sampling.keeps(frame.time, frame.previous_time):
            wants_more = self._add_to_windows(frame) if self._sampling.window else self._add_to_pieces(frame)
            if not wants_more:
                return False
        if frame.number + 1 >= self._stop or self._count >= self._limit:
            self.end()
            return False
        return True

    def _add_to_pieces(self, frame: Frame) -> bool:
        self._store(frame)
        length, step, _ = self._pieces
        offset = self._count - length
        if offset % step == 0 and self._first <= offset < self._until:
            self._summarise_piece(offset, self._count)
        next_start = (max(offset, self._first - 1) // step + 1) * step
        return min(next_start, self._total - length) < self._until  # the last piece may start early

    def _add_to_windows(self, frame: Frame) -> bool:
        """The streaming form of `layout.window_offsets`."""
        if frame.pause:
            self._end_recording()
            self._resumed_at = self._count
        self._store(frame)
        offset = self._count - self._pieces.length
        if self._is_regular(offset):
            self._describe_if_ours(offset)
        if self._count >= self._needed:
            self._end_recording()
        return self._count < self._needed

    def _is_regular(self, offset: int) -> bool:
        return offset == self._resumed_at or (offset > self._resumed_at and offset % self._pieces.step == 0)

    def _end_recording(self) -> None:
        """The clip pauses or ends. A last window, which starts early, covers any frames that are still owed one."""
        if self._count > self._first:
            length, step, _ = self._pieces
            offset = self._count - length
            is_owed = offset < self._resumed_at or (
                not self._is_regular(offset) and -(-offset // step) * step < self._count
            )
            offset = int(max(offset, self._resumed_at))
            if is_owed and self._count - offset >= self._descriptor.smallest[0]:
                self._describe_if_ours(offset)

    def _describe_if_ours(self, offset: int) -> None:
        if max(self._first, self._hurt_until) <= offset < self._until:
            self._describe_window(offset, min(self._count, offset + (self._pipeline.first_frames or self._count)))

    def end(self) -> None:
        """The clip has no more frames."""
        if self._first == 0 and self._count < (needed := self._descriptor.smallest[0]):
            rate = f" at no more than {self._sampling.fps:.3g} a second" if self._sampling.fps else ""
            raise ClipError(f"it has {self._count} frames{rate}, and {self._descriptor.name} needs {needed}")
        if self._sampling.window:
            self._end_recording()
        elif self._count > self._first:
            length, step, keep_length = self._pieces
            regular = max(0, (self._count - length) // step + 1) * step
            is_covered = regular and regular - step + length == self._count
            offset = max(0, self._count - length) if keep_length else regular
            if not is_covered and self._first <= offset < self._until and regular < self._count:
                self._summarise_piece(offset, self._count)

    def _store(self, frame: Frame) -> None:
        crop = self._crop
        assert crop
        if frame.damage:
            self.damage = self.damage or f"it is damaged at frame {frame.number}: {frame.damage}"
            self._hurt_until = self._count + 1
            if not self._sampling.window:
                raise ClipError(self.damage)
        crop.write_gray(frame, self._gray.place_for(self._count))
        if self._chroma is not None:
            self._chroma.place_for(self._count)[...] = crop.chroma(frame)
        self._moments[self._count % self._pieces.length] = frame.number, frame.time, frame.pause if self._count else 0
        self._scene = frame.picture
        self._count += 1

    def _set_up(self, frame: Frame) -> None:
        descriptor, sampling = self._descriptor, self._sampling
        crop = crop_of(self._clip, sampling, frame.picture.shape)
        check_size(crop, self._pipeline)
        self._zoom = zoom_of(self._clip, sampling, frame.picture.shape)
        self._corners, self._blocks = blocks_of(crop, sampling)
        if self._drawn is not None:
            self._corners, self._blocks = self._corners[self._drawn], self._blocks[self._drawn]
        if self._pipeline.rim:
            crop, self._corners, self._blocks = rim_of(crop, sampling, self._blocks)
        self._crop, self._cell = crop, (sampling.block, sampling.block) if sampling.block else crop.shape
        self._pieces = self._pipeline.pieces(math.prod(crop.shape))
        length, dtype = self._pieces.length, frame.picture.gray_type
        self._gray = FrameRing(length, crop.shape, dtype, self._first)
        in_colour = descriptor.uses_chroma and not sampling.gray
        self._chroma = FrameRing(length, (2, *half_size(crop.shape)), np.uint8, self._first) if in_colour else None
        self._moments: dict[int, tuple[int, float, float]] = {}  # by place in the ring: number, time and pause
        self._boxes = np.stack([self._blocks[name] for name in ("top", "left", "height", "width")], axis=1)

    def _blank_grid(self, offset: int, until: int, shared: int = 0) -> Grid:
        """A piece's first frames may be `shared` with the piece before it, and are counted there."""
        start, start_time, _ = self._moments[offset % self._pieces.length]
        last, last_time, _ = self._moments[(until - 1) % self._pieces.length]
        pauses = (self._moments[number % self._pieces.length][2] for number in range(offset + shared, until))
        paused = 0 if self._sampling.window else sum(pauses)
        changes = tally(self._gray.run(offset + shared, until)) if self._pipeline.marks_copies else 0
        window = (offset, until - offset, start, last + 1, start_time, last_time, paused, self._timed, changes)
        unknown = np.full((1, len(self._blocks)), np.nan, np.float32)
        return Grid(np.array([window], WINDOW), self._blocks, unknown, np.zeros(unknown.shape, np.uint64), np.empty(0))

    def _summarise_piece(self, offset: int, until: int) -> None:
        length, step, _ = self._pieces
        shared = (offset - 1) // step * step + length - offset if offset else 0
        grid, summaries = self._blank_grid(offset, until, shared), []
        for batch, cells in self._cells(offset, until, np.arange(len(self._blocks))):
            if self._pipeline.marks_copies:
                grid.fingerprint[0, batch] = fingerprints(cells.gray[:, shared:], offset + shared)
            summaries.append(self._descriptor.summarise(cells))
        grid = grid._replace(values=(np.concatenate(summaries) if len(summaries) > 1 else summaries[0])[None])
        self.summary = merge_summaries(self._descriptor, self.summary, grid) if self.summary else grid

    def _describe_window(self, offset: int, until: int) -> None:
        grid, every_block, means = self._blank_grid(offset, until), np.arange(len(self._blocks)), []
        grid.motion[0] = (
            block_motion(self._gray.run(offset, until), self._corners, *self._cell) * self._scene.motion_gain
        )
        needs_pixels = self._pipeline.marks_copies or self._last_look
        for batch, cells in self._cells(offset, until, every_block, in_colour=False) if needs_pixels else ():
            if self._pipeline.marks_copies:
                grid.fingerprint[0, batch] = fingerprints(cells.gray, 0)
            if self._last_look:
                means.append(cells.gray.mean(axis=(1, 2, 3)))
        moving = every_block[~self._are_still(grid.motion[0])]
        if self._last_look is None or not len(moving):
            tables = self._tables(offset, until, moving)
        elif not (tables := self._last_look.recall(np.concatenate(means)) or []):
            tables = self._tables(offset, until, every_block)  # any of them may move in a later glance
            self._last_look.keep(np.concatenate(means), tables)
        self.finished.append([grid._replace(values=table) for table in tables])

    def _tables(self, offset: int, until: int, chosen: np.ndarray) -> list[np.ndarray]:
        """For each pipeline, the values of a window's blocks. Those that are not chosen are NaN."""
        tables = [np.full((1, len(self._blocks), each.width), np.nan, each.dtype) for each in self._pipelines]
        for batch, cells in self._cells(offset, until, chosen):
            summaries = self._descriptor.summarise(cells._replace(first=0))
            for table, pipeline in zip(tables, self._pipelines, strict=True):
                table[0, batch] = pipeline.finish(summaries, until - offset)
        return tables

    def _are_still(self, motions: np.ndarray) -> np.ndarray:
        if self._pipeline.rim or self._drawn is not None:  # these blocks are no grid
            return is_still(motions, self._pipeline.still)
        return still_blocks(motions.reshape(self._blocks["block_row"][-1] + 1, -1), self._pipeline.still).ravel()

    def _cells(
        self, offset: int, until: int, chosen: np.ndarray, in_colour: bool = True
    ) -> Iterator[tuple[np.ndarray, Cells]]:
        """The blocks with the `chosen` numbers, in batches."""
        gray = self._gray.run(offset, until)
        chroma = self._chroma.run(offset, until) if self._chroma is not None and in_colour else None
        if self._cell == gray.shape[1:] and len(chosen):
            colours = None if chroma is None else chroma[None]
            yield chosen, Cells(gray[None], colours, offset, self._scene, self._boxes, self._zoom)
            return
        size = max(1, _CELL_PIXELS // (len(gray) * math.prod(self._cell)))
        for batch in np.array_split(chosen, -(-len(chosen) // size)) if len(chosen) else ():
            colours = None
            if chroma is not None:
                planes = chroma.reshape(-1, *chroma.shape[2:])
                colours = cut_blocks(planes, self._corners[batch] // 2, *half_size(self._cell))
                colours = colours.reshape(len(colours), len(gray), 2, *colours.shape[2:])
            blocks = cut_blocks(gray, self._corners[batch], *self._cell)
            yield batch, Cells(blocks, colours, offset, self._scene, self._boxes[batch], self._zoom)


def check_size(crop: Crop, pipeline: Pipeline) -> None:
    rows, columns = (max(side, pipeline.sampling.block or 0) for side in pipeline.descriptor.smallest[1:])
    if crop.shape[0] < rows or crop.shape[1] < columns:
        sizes = f"{crop.shape[1]}x{crop.shape[0]} pixels, and {pipeline.descriptor.name} needs {columns}x{rows}"
        raise ClipError(f"it has {sizes} with these settings")
