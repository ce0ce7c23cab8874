"""What is done to every clip: sample it, describe the samples and, if there is a model, score them."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Protocol

import numpy as np

from dtdask.core.digests import digest
from dtdask.core.errors import InputError
from dtdask.descriptors.descriptor import Descriptor, Pieces, changes
from dtdask.engine.sampling import Sampling
from dtdask.video.levels import Levels, levels_conflict


class Scorer(Protocol):
    """What the engine needs of a model."""

    classes: list[str]

    @property
    def digest(self) -> str: ...

    def probabilities(self, features: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Pipeline:
    """Several pipelines of one run share one decode."""

    descriptor: Descriptor
    sampling: Sampling
    model: Scorer | None = None  # its scores take the place of the features, which then never leave their task
    first_frames: int | None = None  # describe only so many frames of each sample
    budget: int | None = None  # a clip with more samples gives a draw of about so many
    rim: bool = False  # describe the blocks around a clip's rectangle, and not its own
    still: float = 0  # windows with less motion are not described, and their values are NaN
    dtype: str = "float32"
    every: float | None = None  # describe only a glance: one window in so many seconds
    features_only: bool = False  # nothing will look for copies among its samples

    def __post_init__(self) -> None:
        if self.sampling.gray and not self.descriptor.uses_chroma:  # the features are the same either way
            object.__setattr__(self, "sampling", replace(self.sampling, gray=False))

    def with_levels(self, levels: Levels | None) -> "Pipeline":
        return replace(self, sampling=replace(self.sampling, levels=levels))

    def glancing(self, every: float) -> "Pipeline":
        """A glance starts where a keyframe is, so a window may start at any frame."""
        return replace(self, sampling=replace(self.sampling, step=1), every=every)

    @property
    def width(self) -> int:
        return len(self.model.classes) if self.model else self.descriptor.width

    @property
    def marks_copies(self) -> bool:
        """Whether samples get the fingerprints and sketches by which their copies are found."""
        return not (self.model or self.features_only)

    @property
    def cost(self) -> float:
        return self.descriptor.cost + bool(self.model)

    @property
    def digest(self) -> str:
        """A name for all that the results depend on, besides the clip."""
        features = [self.model.digest, self.sampling.to_dict()] if self.model else self.to_dict()
        return digest([features, float(self.still), self.dtype, *([self.every] if self.every else [])])

    def to_dict(self) -> dict[str, Any]:
        """As stores, models and results record it."""
        return {"descriptor": self.descriptor.to_dict(), "sampling": self.sampling.to_dict()}

    def pieces(self, area: int) -> Pieces:
        """The runs of frames that are described at once, for frames of so many pixels."""
        window = self.sampling.window
        return Pieces(window, self.sampling.step or window, True) if window else self.descriptor.pieces(area)

    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        features = self.descriptor.finish(summaries, frames)
        return self.model.probabilities(features).astype(self.dtype) if self.model else features

    def check(self) -> None:
        self.descriptor.check_installed()
        frames, height, width = self.descriptor.smallest
        name, sampling = self.descriptor.name, self.sampling
        for option, value in (("a window", sampling.window), ("a test", self.first_frames)):
            if value is not None and value < frames:
                raise InputError(f"{option} of {value} frames is too short: {name} needs {frames}")
        if sampling.block and sampling.block < max(height, width):
            raise InputError(f"a block of {sampling.block} pixels is too small: {name} needs {max(height, width)}")

    def differences(self, asked: "Pipeline") -> str:
        """How the features that are asked for differ from these, in words; nothing if they do not."""
        if self.descriptor.name != asked.descriptor.name:
            return f"it holds {self.descriptor.name} features, not {asked.descriptor.name}"
        held, wanted = asdict(self.sampling), asdict(asked.sampling)
        if not levels_conflict(self.sampling.levels, asked.sampling.levels):
            del wanted["levels"]
        changed = self.descriptor.differences(asked.descriptor) + changes(held, wanted)
        return f"it was made with {'; '.join(changed)}" if changed else ""
