"""A user's own function or descriptor, and what makes it one of the engine's."""

import base64
import copy
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from dtdask.core import limits
from dtdask.core.caching import cached
from dtdask.core.code_identity import identity_of, is_same_code
from dtdask.core.errors import ClipError, InputError
from dtdask.core.packing import pack, unpack
from dtdask.core.portable import Portable
from dtdask.core.user_code import explained
from dtdask.descriptors.descriptor import WHOLE, Cells, Descriptor, Pieces

_LEARNT_BYTES = 8 << 20  # a store keeps them among its attributes
_UNSAVED = "unsaved:"


class CustomDescriptor:
    """The base of a descriptor that needs more than a function: one that works in pieces, or that learns.

    A subclass gives `summarise`, and any of the other methods. Pass an instance to `Method`.

    - `summarise(video)` turns a (time, y, x) array into an array of numbers.
    - `merge(earlier, later)` joins the summaries of two consecutive pieces of a clip. Only if you give it are long
      clips cut into pieces. The features must not depend on where the cuts fall.
    - `finish(summary, frames)` turns the summary of a whole sample into its features.
    - `fit(videos, labels)` learns from excerpts of some training samples, and keeps what it learns in attributes. It
      is called on a fresh copy for each trial, and never sees a test clip.

    Attributes
    ----------
    overlap : int
        The frames that each piece shares with the next. It is 1 for differences between consecutive frames.

    Examples
    --------
    >>> class Flicker(dt.CustomDescriptor):
    ...     overlap = 1
    ...     def summarise(self, video):
    ...         return np.abs(np.diff(video.astype(float), axis=0)).mean(axis=(1, 2)).sum()
    ...     def merge(self, earlier, later):
    ...         return earlier + later
    ...     def finish(self, summary, frames):
    ...         return summary / (frames - 1)
    >>> dt.features("camera.mp4", dt.Method(Flicker()))["features"].shape
    (1, 1)
    """

    overlap = 0

    def summarise(self, video: np.ndarray) -> Any:
        raise NotImplementedError("a descriptor needs a method named summarise")

    def finish(self, summary: np.ndarray, frames: int) -> Any:
        return summary


@dataclass(frozen=True)
class CustomFeatures(Descriptor):
    """Files record all but the `code`, which comes only from a method that the user has defined."""

    name = "custom"
    cost = 5
    title: str = ""
    identity: str = ""
    color: bool = False
    size: int = 0  # 0 until a sample has shown it
    learnt: str = ""  # the attributes that `fit` set, packed
    code: Portable | None = field(default=None, compare=False)  # as the user defined it
    fitted_code: Portable | None = field(default=None, compare=False)
    is_versioned: bool = field(default=False, compare=False)  # if so, its identity does not come from its code
    overlap: int = 0
    merges: bool = False
    learns: bool = False  # type: ignore[misc]

    @staticmethod
    def settings_of(code: Callable[..., Any] | CustomDescriptor) -> dict[str, Any]:
        settings = {"title": getattr(code, "__name__", type(code).__name__), "code": Portable(code)}
        if isinstance(code, CustomDescriptor):
            settings |= {"overlap": int(code.overlap), "merges": hasattr(code, "merge"), "learns": hasattr(code, "fit")}
        return settings

    @property
    def width(self) -> int:
        return self.size

    @property
    def smallest(self) -> tuple[int, int, int]:
        return self.overlap + 1, 1, 1

    @property
    def uses_chroma(self) -> bool:  # type: ignore[override]
        return self.color

    @property
    def is_ready(self) -> bool:
        return not self.learns or bool(self.learnt)

    def pieces(self, area: int) -> Pieces:
        return super().pieces(area) if self.merges else WHOLE

    def summarise(self, cells: Cells) -> np.ndarray:
        summarise = self._code.summarise if isinstance(self._code, CustomDescriptor) else self._code
        with self._blaming_the_code():
            return np.stack([self._numbers(summarise(video)) for video in cells.videos(self.color)])

    def merge(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        with self._blaming_the_code(InputError):
            pairs = zip(earlier.copy(), later.copy(), strict=True)
            return np.stack([self._numbers(self._code.merge(*pair)) for pair in pairs])

    def finish(self, summaries: np.ndarray, frames: int) -> np.ndarray:
        if isinstance(self._code, CustomDescriptor):
            with self._blaming_the_code():
                summaries = np.stack([self._numbers(self._code.finish(each, frames)) for each in summaries.copy()])
        with np.errstate(over="ignore"):
            features = summaries.reshape(len(summaries), -1).astype(np.float32)
        if not 0 < features.shape[1] <= limits.FEATURES:
            raise InputError(f"{self.title} gave {features.shape[1]:,} numbers; it must give 1 to {limits.FEATURES:,}")
        if self.size and features.shape[1] != self.size:
            raise ClipError(
                f"{self.title} gave {features.shape[1]:,} numbers here and {self.size:,} elsewhere; it must give as "
                "many for every sample"
            )
        if not np.isfinite(features).all():
            raise ClipError(f"{self.title} gave a number that is NaN or infinite")
        return features

    def fitted(self, videos: Sequence[np.ndarray], labels: np.ndarray, seed: int) -> Self:
        assert self.code
        pupil = copy.deepcopy(self.code.value)
        before = {name: identity_of(value) for name, value in vars(pupil).items()}
        with self._blaming_the_code(InputError):
            pupil.fit([video.copy() for video in videos], labels)
        learnt = {name: value for name, value in vars(pupil).items() if before.get(name) != identity_of(value)}
        try:
            packed = base64.b64encode(pack(learnt, self._learning)).decode()
        except InputError as error:  # it can still be evaluated
            packed = f"{_UNSAVED}{uuid.uuid4().hex}:{error}"
        return replace(self, learnt=packed, fitted_code=Portable(pupil), size=0)

    def continuing(self, earlier: Descriptor) -> Self:
        if not isinstance(earlier, CustomFeatures) or not is_same_code(self.identity, earlier.identity):
            return self
        same = replace(self, identity=earlier.identity, title=earlier.title, size=earlier.size, learnt=earlier.learnt)
        if not (earlier.learnt and self.code):
            return same
        pupil = copy.deepcopy(self.code.value)
        vars(pupil).update(unpack(base64.b64decode(earlier.learnt), vars(pupil), self._learning))
        return replace(same, fitted_code=Portable(pupil))

    def differences(self, asked: Descriptor) -> list[str]:
        assert isinstance(asked, CustomFeatures)
        if self.identity == asked.identity and self.learnt != asked.learnt:
            return [f"a {self.title} that had learnt from other clips"]
        if self.identity == asked.identity:
            return super().differences(asked)
        if self.title != asked.title:
            return [f"the function {self.title}, not {asked.title}"]
        return [f"an earlier {self.title}, whose code or values have changed since"]

    def check_installed(self) -> None:
        if self.code is None:
            raise InputError(
                f"these features come from your own {self.title}, and no method that is defined here has the same "
                "code; give its file with --plugin, or define it with dt.Method, as it was then or with its version"
            )

    def check_unchanged(self) -> None:
        if self.code and not self.is_versioned and not is_same_code(identity_of(self.code.value), self.identity):
            raise InputError(
                f"the code of {self.title}, or a value that it reads, has changed since this model was trained; train "
                "it again, or give the method a version"
            )

    def check_storable(self) -> None:
        if self.learnt.startswith(_UNSAVED):
            raise InputError(self.learnt.split(":", 2)[2])
        if len(self.learnt) > _LEARNT_BYTES:
            raise InputError(f"{self._learning} is past the limit of {_LEARNT_BYTES:,} bytes")
        self.continuing(self)  # so that no file is written that could not be opened

    @property
    def _learning(self) -> str:
        return f"what {self.title} has learnt"

    @cached
    def _code(self) -> Any:
        sent = self.fitted_code or self.code
        assert sent
        return sent.value

    def _numbers(self, result: Any) -> np.ndarray:
        numbers = np.asarray(result)
        if numbers.dtype.kind not in "biuf":
            raise InputError(f"{self.title} must give an array of real numbers, and it gave {result!r:.80}")
        return numbers.astype(np.float64)

    @contextmanager
    def _blaming_the_code(self, kind: type[InputError] = ClipError) -> Iterator[None]:
        """An error in the user's code is told in one line, with the place in their own file."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise kind(f"{self.title} raised {explained(error)}") from error
