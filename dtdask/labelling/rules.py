"""How scores become labels and events: the user's rules, and what the model adds to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from dtdask.core.errors import InputError, suggestion
from dtdask.kernels.pixels import STILL
from dtdask.learning.classifier import own_answer
from dtdask.methods.detection import Detection, is_background

OWN_ANSWERS = ("unknown", "static", "masked")
"""The labels that follow the classes, in this order."""

THRESHOLDS = (
    0.3,
    0.35,
    0.4,
    0.45,
    *np.arange(0.5, 0.96, 0.025).round(3).tolist(),
    0.96,
    0.97,
    0.98,
    0.99,
    0.995,
    0.999,
)
"""Those that are tried, to choose one or to draw a curve."""


class Rules(NamedTuple):
    smooth: bool = True
    still: float = STILL
    min_area: int = 4
    min_duration: float = 2.0
    min_confidence: float | None = None  # by default, each class has the model's own threshold
    classes: Sequence[str] | None = None  # those that raise events; by default, all but the background

    def check(self) -> None:
        is_chance = 0 <= (self.min_confidence or 0) <= 1
        if not (self.still >= 0 and self.min_area >= 1 and self.min_duration >= 0 and is_chance):
            raise InputError("still and min-duration must be from 0, min-area from 1, and min-confidence from 0 to 1")


def chosen_classes(asked: str | Sequence[str] | None, classes: Sequence[str]) -> list[str] | None:
    """The model's own spellings of the classes that a user lists."""
    if asked is None:
        return None
    spellings = {name.casefold(): name for name in classes} | {name: name for name in classes}
    items = [asked] if isinstance(asked, str) else asked
    names = [name.strip() for item in items for name in ([item] if item in spellings else item.split(","))]
    for name in names:
        if name not in spellings and name.casefold() not in spellings:
            raise InputError(f"the model has no class {name!r}; {suggestion(name, classes)}")
    return sorted({spellings.get(name) or spellings[name.casefold()] for name in names})


@dataclass(frozen=True)
class Judge:
    """All that is needed to label a clip from its scores. `step` is the frames from one window to the next."""

    classes: Sequence[str]
    step: int
    rules: Rules = field(default_factory=Rules)
    detection: Detection = field(default_factory=Detection)

    @property
    def names(self) -> list[str]:
        return [*self.classes, *(own_answer(word, self.classes) for word in OWN_ANSWERS)]

    @property
    def thresholds(self) -> dict[str, float]:
        """For each class that raises events, the confidence that their blocks need."""
        given, asked = self.rules.min_confidence, self.rules.classes
        raising = (name for name in self.classes if (not is_background(name) if asked is None else name in asked))
        return {name: self.detection.threshold(name) if given is None else float(given) for name in raising}

    def thresholds_by_code(self, instead: float | None = None) -> np.ndarray:
        """For each of `names`, its threshold or one `instead`; infinite if it raises no events."""
        own = self.thresholds
        return np.array([(own[name] if instead is None else instead) if name in own else np.inf for name in self.names])

    def to_dict(self) -> dict[str, Any]:
        rules = self.rules._asdict() | {name: float(getattr(self.rules, name)) for name in ("still", "min_duration")}
        return {"classes": list(self.classes), "step": self.step, "rules": rules, "detection": self.detection.to_dict()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            stored["classes"], stored["step"], Rules(**stored["rules"]), Detection.from_dict(stored["detection"])
        )
