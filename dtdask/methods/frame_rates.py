"""Motion looks different at each frame rate, so a model's rates are set against those of new footage."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from dtdask.core.provenance import Notes, listed
from dtdask.engine.sampling import SAME_RATE
from dtdask.storage.samples import frame_rates

_ODD_RATE = 1.5


def trained_rates(samples: np.ndarray, paths: pd.Series, notes: Notes) -> list[float] | None:
    """The lowest and highest frame rates of the clips, if any has a clock. A few odd clips are named and left out."""
    rates = pd.Series(frame_rates(samples)).groupby(samples["clip"]).median().dropna().sort_values()
    if rates.empty:
        return None
    few = max(1, len(rates) // 50) if len(rates) > 2 else 0
    inner = rates.iloc[few : len(rates) - few]
    is_odd = ~rates.between(inner.min() / _ODD_RATE, inner.max() * _ODD_RATE)
    low, high = rates[~is_odd].min(), rates[~is_odd].max()
    if is_odd.any():
        odd = (f"{paths.iat[clip]} ({rate:.3g})" for clip, rate in rates[is_odd].items())
        notes.add(
            f"The frame rate of {listed(odd)} is unlike that of the other clips, and motion looks different there."
        )
    usual = rates.quantile(0.1, interpolation="lower")
    if not are_alike(usual, high):
        notes.add(
            f"The clips run at {low:.3g} to {high:.3g} frames a second, and motion looks different at each "
            f"rate. --fps {usual:.3g} would make {'them' if are_alike(low, usual) else 'nearly all of them'} alike."
        )
    return [round(low, 3), round(high, 3)]


def are_alike(lowest: float, highest: float) -> bool:
    return highest <= SAME_RATE * lowest


def odd_rates(samples: np.ndarray, trained: list[float] | None) -> np.ndarray:
    """Which samples or windows have no clock, or a rate outside the range that a model was trained on."""
    if not trained:
        return np.zeros(len(samples), bool)
    rates = frame_rates(samples)
    return (rates * SAME_RATE < trained[0]) | (rates > trained[1] * SAME_RATE) | ~samples["timed"]


def odd_rate(windows: np.ndarray, trained: list[float] | None) -> float | None:
    """A clip's rate, if most of its windows have an odd one."""
    is_odd = odd_rates(windows, trained)
    return float(np.median(frame_rates(windows)[is_odd])) if is_odd.mean() > 0.5 else None


def note_odd_rates(clips: Iterable[tuple[str, float]], trained: list[float] | None, notes: Notes) -> None:
    """`clips` are the path and the rate of each clip that has an odd one."""
    odd = list(clips)
    if odd and trained:
        (low, high), (path, rate) = trained, odd[0]
        usual = f"{high:.3g}" if are_alike(low, high) else f"{low:.3g} to {high:.3g}"
        others = f" (and {len(odd) - 1:,} more differ)" if len(odd) > 1 else ""
        advice = f"give --fps {high:.3g}" if rate > high else f"for that footage, train with --fps {rate:.3g}"
        found = "has no frame rate" if np.isnan(rate) else f"has {rate:.3g} frames a second"
        ending = "" if np.isnan(rate) else f" Motion looks different at another rate: {advice}."
        notes.add(f"{path} {found}{others}, and the model was trained at {usual} fps.{ending}")
