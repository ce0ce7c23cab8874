"""How samples appear in tables of results."""

import numpy as np
import pandas as pd

from dtdask.engine.sampling import stop_times
from dtdask.learning.classifier import own_answer


def where_and_when(samples: np.ndarray) -> dict[str, np.ndarray]:
    """The frames, seconds and source pixels of each sample."""
    frames = {name: samples[name] for name in ("start", "stop")}
    seconds = {"start_time": samples["start_time"], "stop_time": stop_times(samples)}
    return frames | seconds | {name: samples[name] for name in ("top", "left", "height", "width")}


def named(codes: np.ndarray, classes: np.ndarray) -> pd.Categorical:
    """Class names, with `unknown` for -1."""
    return pd.Categorical.from_codes(codes % (len(classes) + 1), [*classes.tolist(), own_answer("unknown", classes)])
