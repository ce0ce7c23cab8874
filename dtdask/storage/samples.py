"""What is recorded of each sample beside its features: as a grid of windows and blocks, or as rows."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from dtdask.kernels.sketches import TALLY, sketches, sketches_of, tallies_of

TIMING = np.dtype([
    ("offset", np.int32), ("frames", np.int32),  # the frames of the clip before the sample and in it, after `fps`
    ("start", np.int32), ("stop", np.int32),  # frames of the source
    ("start_time", np.float64), ("last_time", np.float64),  # seconds at its first and last frames
    ("paused", np.float64),  # the seconds between those for which the recording paused
    ("timed", np.bool_),
])  # fmt: skip
WINDOW = np.dtype([*TIMING.descr, ("tally", np.float32, TALLY)])  # its sketch is made from that
BLOCK = np.dtype([
    ("block_row", np.int16), ("block_column", np.int16),
    ("top", np.int32), ("left", np.int32), ("height", np.int32), ("width", np.int32),  # pixels of the source
])  # fmt: skip
SAMPLE = np.dtype([
    ("clip", np.int32), *TIMING.descr, *BLOCK.descr, ("motion", np.float32), ("fingerprint", np.uint64),
    ("sketch_0", np.uint64), ("sketch_1", np.uint64),  # of the window, in all its blocks
])  # fmt: skip

_TIMING_FIELDS, _BLOCK_FIELDS = list(TIMING.names or ()), list(BLOCK.names or ())


class Grid(NamedTuple):
    """Each block of each window of a clip. A clip that is not cut has one of each."""

    windows: np.ndarray
    blocks: np.ndarray  # row by row
    motion: np.ndarray  # (window, block); NaN unless the clip is cut into windows
    fingerprint: np.ndarray  # (window, block); equal for equal pixels
    values: np.ndarray  # (window, block, ...): features, class scores, or summaries that are still to be merged

    @classmethod
    def of_rows(cls, samples: np.ndarray, values: np.ndarray) -> Self:
        """The grid whose `samples` and `rows` these are."""
        blocks = np.count_nonzero(samples["offset"] == samples["offset"][0])
        samples = samples.reshape(-1, blocks)
        windows = np.empty(len(samples), WINDOW)
        windows[_TIMING_FIELDS], windows["tally"] = (
            samples[:, 0][_TIMING_FIELDS],
            tallies_of(sketches_of(samples[:, 0])),
        )
        axes = windows, samples[0][_BLOCK_FIELDS].astype(BLOCK)
        return cls(*axes, samples["motion"], samples["fingerprint"], values.reshape(*samples.shape, -1))

    @classmethod
    def concatenated(cls, grids: Sequence[Self]) -> Self:
        """Consecutive windows that have the same blocks."""
        if len(grids) == 1:
            return grids[0]
        windows, blocks, *others = zip(*grids, strict=True)
        return cls(np.concatenate(windows, dtype=WINDOW), blocks[0], *map(np.concatenate, others))

    def of_windows(self, chosen: slice) -> "Grid":
        return Grid(self.windows[chosen], self.blocks, *(array[chosen] for array in self[2:]))

    def samples(self, clip: int) -> np.ndarray:
        samples = np.empty(self.motion.shape, SAMPLE)
        samples[_TIMING_FIELDS], samples[_BLOCK_FIELDS] = self.windows[_TIMING_FIELDS][:, None], self.blocks
        samples["sketch_0"], samples["sketch_1"] = sketches(self.windows["tally"]).T[..., None]
        samples["clip"], samples["motion"], samples["fingerprint"] = clip, self.motion, self.fingerprint
        return samples.ravel()

    @property
    def rows(self) -> np.ndarray:
        """The values of `samples`."""
        return self.values.reshape(self.motion.size, self.values.shape[-1])


def _seconds_recorded(samples: np.ndarray) -> np.ndarray:
    return samples["last_time"] - samples["start_time"] - samples["paused"]


def frame_rates(samples: np.ndarray) -> np.ndarray:
    """Frames a second, or NaN for a single frame or a source with no clock."""
    span = _seconds_recorded(samples)
    return (samples["frames"] - 1) / np.where(samples["timed"] & (span > 0), span, np.nan)


def stop_times(samples: np.ndarray) -> np.ndarray:
    """The seconds at which each sample's last frame is no longer shown."""
    return samples["last_time"] + _seconds_recorded(samples) / np.maximum(samples["frames"] - 1, 1)


def where_and_when(samples: np.ndarray) -> dict[str, np.ndarray]:
    """The frames, seconds and source pixels of each sample, as tables of results show them."""
    frames = {name: samples[name] for name in ("start", "stop")}
    seconds = {"start_time": samples["start_time"], "stop_time": stop_times(samples)}
    return frames | seconds | {name: samples[name] for name in ("top", "left", "height", "width")}
