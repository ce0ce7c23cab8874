"""What a descriptor is: a summary of each piece of video, a merge of summaries, and features from the result."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from dtdask.core import limits
from dtdask.kernels.shares import write_shares
from dtdask.video.pictures import Picture, rgb_of

_PIECE_PIXELS = 1 << 20  # a piece this small is still in cache when its kernel runs


class Cells(NamedTuple):
    """Equal boxes of video, to be summarised one by one: the blocks of a window, or a whole piece of a clip."""

    gray: np.ndarray  # (cell, time, y, x)
    chroma: np.ndarray | None  # (cell, time, 2, y / 2, x / 2), if the descriptor uses colour and it is allowed
    first: int  # how many frames of the clip come before these
    scene: Picture  # the whole of the last frame
    boxes: np.ndarray  # (cell, 4): top, left, height and width in the scene
    zoom: float = 1  # how the scene was scaled to bring it to a common size

    def videos(self, color: bool = False) -> Iterator[np.ndarray]:
        """A copy of each cell, as (time, y, x) or as RGB (time, y, x, 3)."""
        for number, gray in enumerate(self.gray):
            yield rgb_of(gray, None if self.chroma is None else self.chroma[number]) if color else gray.copy()


class Pieces(NamedTuple):
    """How a long clip is cut for a descriptor: `length` frames at every `step`."""

    length: int
    step: int
    keep_length: bool = False  # the last piece starts early, instead of being short


WHOLE = Pieces(limits.FRAMES, limits.FRAMES)
"""For a descriptor whose summaries do not merge."""


@dataclasses.dataclass(frozen=True, eq=False)
class Descriptor(ABC):
    """Subclasses are frozen dataclasses too, whose fields are their settings."""

    name: ClassVar[str]
    version: int = dataclasses.field(default=1, kw_only=True)
    """Raise its default whenever the same settings give other features, and keep the old code under `self.version`.

    Stores and models record it, and get a descriptor of the version that they were made with.
    """

    uses_chroma: ClassVar[bool] = False
    uses_motion: ClassVar[bool] = True  # if not, the frame rate does not matter to it
    learns: ClassVar[bool] = False  # whether it must be `fitted` before it can describe anything
    cost: ClassVar[float] = 1
    """Roughly, nanoseconds for each pixel. It sizes tasks."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of features."""

    @property
    @abstractmethod
    def smallest(self) -> tuple[int, int, int]:
        """The fewest frames, rows and columns that can be described."""

    @abstractmethod
    def summarise(self, cells: Cells) -> np.ndarray:
        """One summary for each cell, along the first axis."""

    @abstractmethod
    def merge(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """The summaries of two consecutive pieces, as one."""

    @abstractmethod
    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        """Features (cell, width), as float32, from the merged summaries of `frames` frames."""

    def pieces(self, area: int) -> Pieces:
        """By default pieces overlap just enough for each frame's neighbourhood to be whole in one of them."""
        overlap = self.smallest[0] - 1
        step = max(2 * overlap, 1, min(_PIECE_PIXELS // area, 256))
        return Pieces(step + overlap, step)

    @property
    def summariser(self) -> "Descriptor":
        """A descriptor with the same summaries. Those that name the same one share its work."""
        return self

    def histograms(self, query: np.ndarray, frames: int) -> np.ndarray | None:
        """The histogram columns, if there are any, on which to compare the features of a query of so many frames."""
        return None

    def likeness(self, features: np.ndarray) -> np.ndarray | None:
        """A point for each row, such that unlike footage lies far apart; None if the features give no such thing."""
        return None

    @property
    def is_ready(self) -> bool:
        """Whether it has learnt all that it must."""
        return True

    def fitted(self, videos: Sequence[np.ndarray], labels: np.ndarray, seed: int) -> Self:
        """A copy that has learnt from these excerpts, and from nothing that came before."""
        return self

    def continuing(self, earlier: "Descriptor") -> Self:
        """The descriptor, with the version of that which began a store, and anything that it had learnt."""
        return dataclasses.replace(self, version=earlier.version) if type(earlier) is type(self) else self

    def differences(self, asked: "Descriptor") -> list[str]:
        """How another of its kind differs from it, such as `radius 2.0, not 1.0`."""
        return changes(self._settings_and_version, asked._settings_and_version)

    def identified(self) -> Self:
        """The descriptor, with a record of anything outside dtdask that decides its features."""
        return self

    def check_installed(self) -> None:  # noqa: B027
        """Raise if the descriptor needs a package that is absent."""

    def check_storable(self) -> None:  # noqa: B027
        """Raise if a store or a model file cannot record it."""

    def to_dict(self) -> dict[str, Any]:
        settings = self._settings_and_version
        return {"name": self.name, "version": settings.pop("version"), "settings": settings}

    @property
    def _settings_and_version(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self) if each.compare}


@dataclasses.dataclass(frozen=True, eq=False)
class Additive(Descriptor):
    """A descriptor whose summaries are counts or sums."""

    def merge(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        return earlier + later


def changes(held: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """A phrase for each setting that differs, such as `radius 2.0, not 1.0`."""
    return [f"{name} {held[name]}, not {value}" for name, value in wanted.items() if held[name] != value]


def normalised(counts: np.ndarray) -> np.ndarray:
    """Histograms on the last axis, each summing to 1, as float32 rows."""
    rows = np.ascontiguousarray(counts).reshape(-1, counts.shape[-1])
    shares = np.empty(rows.shape, np.float32)
    write_shares(rows, np.array([0, rows.shape[1]]), shares)
    return shares.reshape(len(counts), -1)
