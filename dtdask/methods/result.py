"""One method's outcome in an evaluation."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core.caching import cached
from dtdask.engine.table import FeatureTable
from dtdask.learning.classifier import named
from dtdask.learning.clip_rates import METRICS, ClipRates
from dtdask.learning.folds import Fold
from dtdask.learning.protocols import Labelled
from dtdask.learning.trials import Answers
from dtdask.storage.samples import where_and_when

_HEADLINE = ("accuracy", "accuracy_std", "balanced_accuracy", "unknown_rate", "calibration_error")


@dataclass(eq=False)
class Result:
    """One method, with one choice of the swept settings and of test frames. Rates run from 0 to 1."""

    method: str
    varied: dict[str, Any]  # the swept settings, and `test_frames`
    settings: dict[str, Any]  # the descriptor, the sampling, and what each trial's pretrial chose
    accuracy: float
    accuracy_std: float | None  # over trials
    balanced_accuracy: float
    unknown_rate: float
    calibration_error: float | None
    tests: int
    trial_accuracies: list[float]
    class_rates: dict[str, float]
    confusion: np.ndarray  # counts of (true class, answer); the last column is `unknown`
    same_cameras: dict[str, Any] | None  # for blocks and windows: the rates on other places and times of each clip
    seconds_per_sample: float | None
    overlap: dict[str, Any] | None  # if `tests` of them overlap the training clips: the rates without those
    table: FeatureTable = field(repr=False)
    data: Labelled = field(repr=False)
    folds: list[Fold] = field(repr=False)
    answers: list[Answers] = field(repr=False)

    @property
    def name(self) -> str:
        return " ".join([self.method, *(f"{name}={value}" for name, value in self.shown_settings.items())])

    @property
    def classes(self) -> list[str]:
        return self.data.classes.tolist()

    @cached
    def clip_rates(self) -> ClipRates:
        return ClipRates.of(self.data, self.answers, len(self.table.clips))

    @property
    def groups(self) -> int:
        """How many groups were tested. They, and not the tests, decide the width of an interval."""
        return self.clip_rates.group_count

    @cached
    def accuracy_interval(self) -> tuple[float, float] | None:
        """The 95% confidence interval over groups, or None if only one group was tested."""
        return self.clip_rates.interval("accuracy")

    @cached
    def balanced_accuracy_interval(self) -> tuple[float, float] | None:
        """The same for the balanced accuracy."""
        return self.clip_rates.interval("balanced_accuracy")

    @property
    def shown_settings(self) -> dict[str, Any]:
        """`varied`, as tables show it."""
        return {name: _shown(value) for name, value in self.varied.items()}

    @property
    def headline(self) -> dict[str, float | None]:
        """The main rates, and then the ends of their intervals."""
        rates = {name: getattr(self, name) for name in _HEADLINE}
        for metric in METRICS:
            rates[f"{metric}_low"], rates[f"{metric}_high"] = getattr(self, f"{metric}_interval") or (None, None)
        return rates

    @property
    def predictions(self) -> pd.DataFrame:
        """A row for each test of a sample. `label` is the answer."""
        rows = np.concatenate([trial.rows for trial in self.answers])
        predicted = np.concatenate([trial.predicted for trial in self.answers])
        confidence = np.concatenate([trial.confidence for trial in self.answers])
        samples = self.data.samples[rows]
        return pd.DataFrame({
            "method": self.method,
            **self.shown_settings,
            "trial": np.repeat(np.arange(len(self.answers)), [len(trial.rows) for trial in self.answers]),
            "path": self.table.clips["path"].array.take(samples["clip"]),
            "true_label": self.data.classes[self.data.codes[rows]],
            "label": named(predicted, self.data.classes),
            "confidence": confidence,
            **where_and_when(samples),
        })  # fmt: skip

    def to_dict(self) -> dict[str, Any]:
        rates = self.headline | {
            name: getattr(self, name) for name in ("tests", "groups", "trial_accuracies", "class_rates")
        }
        extras = {
            name: value for name in ("same_cameras", "seconds_per_sample", "overlap") if (value := getattr(self, name))
        }
        matrix = {"classes": self.classes, "confusion": self.confusion.tolist()}
        return {"method": self.method} | self.varied | rates | matrix | extras | {"settings": self.settings}


def _shown(value: Any) -> Any:
    return "x".join(map(str, value)) if isinstance(value, tuple | list) else value
