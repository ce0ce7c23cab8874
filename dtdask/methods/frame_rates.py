"""Motion looks different at each frame rate, so a model's rates are set against those of new footage."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from dtdask.core.provenance import Notes
from dtdask.storage.samples import frame_rates

_SAME_RATE = 1.08  # 24 and 25 frames a second are alike; 25 and 30 are not


def rate_range(samples: np.ndarray) -> list[float] | None:
    """The lowest and highest frame rates of the clips, if any has a clock."""
    rates = pd.Series(frame_rates(samples)).groupby(samples["clip"]).median().dropna()
    return [round(rates.min(), 3), round(rates.max(), 3)] if len(rates) else None


def are_alike(lowest: float, highest: float) -> bool:
    return highest <= _SAME_RATE * lowest


def odd_rates(samples: np.ndarray, trained: list[float] | None) -> np.ndarray:
    """Which samples or windows have no clock, or a rate outside the range that a model was trained on."""
    if not trained:
        return np.zeros(len(samples), bool)
    rates = frame_rates(samples)
    return (rates * _SAME_RATE < trained[0]) | (rates > trained[1] * _SAME_RATE) | ~samples["timed"]


def note_odd_rates(clips: Iterable[tuple[str, float]], trained: list[float] | None, notes: Notes) -> None:
    """`clips` are the path and the rate of each clip that has an odd one."""
    odd = list(clips)
    if odd and trained:
        (low, high), (path, rate) = trained, odd[0]
        usual = f"{high:.3g}" if are_alike(low, high) else f"{low:.3g} to {high:.3g}"
        others = f" (and {len(odd) - 1:,} more differ)" if len(odd) > 1 else ""
        advice = f"give --fps {high:.3g}" if rate > high else f"train again with --fps {rate:.3g}"
        found = "has no frame rate" if np.isnan(rate) else f"has {rate:.3g} frames a second"
        ending = "" if np.isnan(rate) else f" Motion looks different at another rate: {advice}."
        notes.add(f"{path} {found}{others}, and the model was trained at {usual} fps.{ending}")
