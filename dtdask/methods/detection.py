"""What a model of blocks has learnt, from held-out cameras, about when to raise an event."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from dtdask.learning.calibration import Calibration, log_odds

BACKGROUND = ("other", "background", "none")
"""Classes with these names raise no events, unless they are asked for."""

USUAL_THRESHOLD = 0.6


def is_background(name: str) -> bool:
    return name.strip().casefold() in BACKGROUND


@dataclass(frozen=True)
class Detection:
    """The default is for a model that has learnt none of this."""

    blocks: Calibration = Calibration()  # noqa: RUF009 - of the confidence of smoothed blocks
    events: Calibration | None = None  # of how far an event's strength is above its threshold
    thresholds: Mapping[str, float] = field(default_factory=dict)

    def threshold(self, name: str) -> float:
        """The calibrated confidence that the blocks of an event of this class need."""
        return self.thresholds.get(name, round(float(self.blocks(USUAL_THRESHOLD)), 3))

    def margin(self, name: str, strength: float) -> float:
        return float(log_odds(strength) - log_odds(self.threshold(name)))

    def confidence(self, name: str, strength: float) -> float:
        """The chance that an event is true. Its `strength` is the confidence that its blocks kept up."""
        return float(self.events.of_odds(self.margin(name, strength))) if self.events else strength

    def to_dict(self) -> dict[str, Any]:
        events = self.events and list(self.events)
        return {"blocks": list(self.blocks), "events": events, "thresholds": list(map(list, self.thresholds.items()))}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any] | None) -> Self:
        if stored is None:
            return cls()
        blocks, events = (line and Calibration(*map(float, line)) for line in (stored["blocks"], stored["events"]))
        return cls(Calibration(*blocks), events, {str(name): float(value) for name, value in stored["thresholds"]})
