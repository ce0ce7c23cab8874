"""What `evaluate` gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core.errors import InputError
from dtdask.corpus.corpus import Corpus
from dtdask.engine.table import FeatureTable
from dtdask.learning.classifier import named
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
        return " ".join([self.method, *(f"{name}={_shown(value)}" for name, value in self.varied.items())])

    @property
    def classes(self) -> list[str]:
        return self.data.classes.tolist()

    @property
    def predictions(self) -> pd.DataFrame:
        """A row for each test of a sample. `label` is the answer."""
        rows, predicted, confidence = (np.concatenate([trial[n] for trial in self.answers]) for n in range(3))
        samples = self.data.samples[rows]
        return pd.DataFrame({
            "method": self.method,
            **{name: _shown(value) for name, value in self.varied.items()},
            "trial": np.repeat(np.arange(len(self.answers)), [len(trial.rows) for trial in self.answers]),
            "path": self.table.clips["path"].array.take(samples["clip"]),
            "true_label": self.data.classes[self.data.codes[rows]],
            "label": named(predicted, self.data.classes),
            "confidence": confidence,
            **where_and_when(samples),
        })  # fmt: skip

    def to_dict(self) -> dict[str, Any]:
        rates = {name: getattr(self, name) for name in (*_HEADLINE, "tests", "trial_accuracies", "class_rates")}
        extras = {
            name: value for name in ("same_cameras", "seconds_per_sample", "overlap") if (value := getattr(self, name))
        }
        matrix = {"classes": self.classes, "confusion": self.confusion.tolist()}
        return {"method": self.method} | self.varied | rates | matrix | extras | {"settings": self.settings}


def _shown(value: Any) -> Any:
    return "x".join(map(str, value)) if isinstance(value, tuple | list) else value


@dataclass(eq=False, repr=False)
class Evaluation:
    """`evaluation[0]` and `evaluation["pi-lbp"]` give a `Result`."""

    results: list[Result]
    skipped: list[dict[str, str]]
    notes: list[str]
    settings: dict[str, Any]
    corpus: Corpus

    def __getitem__(self, key: int | str) -> Result:
        return self.results[key] if isinstance(key, int) else {result.name: result for result in self.results}[key]

    @property
    def accuracy(self) -> float:
        """That of the only result."""
        if len(self.results) != 1:
            raise InputError(f"there are {len(self.results)} results; pick one, as in evaluation[0].accuracy")
        return self.results[0].accuracy

    @property
    def predictions(self) -> pd.DataFrame:
        return pd.concat([result.predictions for result in self.results], ignore_index=True)

    def to_pandas(self) -> pd.DataFrame:
        """A row of rates for each result."""
        rows = []
        for result in self.results:
            row = {"method": result.method} | {name: _shown(value) for name, value in result.varied.items()}
            row |= {name: getattr(result, name) for name in _HEADLINE}
            if result.same_cameras:
                row["same_cameras"] = result.same_cameras["balanced_accuracy"]
            rows.append(row | ({"seconds_per_sample": result.seconds_per_sample} if result.seconds_per_sample else {}))
        leading = dict.fromkeys(["method", *(name for result in self.results for name in result.varied)])
        return pd.DataFrame(rows)[list(leading | {name: None for row in rows for name in row})]

    def to_dict(self) -> dict[str, Any]:
        results = [result.to_dict() for result in self.results]
        return {"results": results, "skipped": self.skipped, "notes": self.notes, "settings": self.settings}

    def __repr__(self) -> str:
        return self.to_pandas().to_string(index=False)

    def _repr_html_(self) -> str:
        return self.to_pandas().to_html(index=False, float_format="{:.3f}".format, na_rep="")
