"""One trial: fit on some rows, answer for others. Trials are tasks that share the features."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dtdask.core import tasks
from dtdask.learning.calibration import Calibration, fit_calibration, log_odds
from dtdask.learning.classifier import Classifier
from dtdask.learning.estimator import clone
from dtdask.learning.folds import Fold
from dtdask.learning.pretrial import decide
from dtdask.learning.protocols import Labelled
from dtdask.learning.rows import is_lazy
from dtdask.learning.surroundings import Tested, smoothed

_CALIBRATION_BINS = 10
_TESTS_A_CLIP = 4


class Trial(NamedTuple):
    """The estimator trains on `features`, and is tested on the same rows of each of `tested_on`."""

    estimator: Classifier
    data: Labelled
    features: Any
    tested_on: Sequence[Tested]
    fold: Fold
    seed: int
    smoothing_step: int = 0  # the frames between windows, if neighbouring blocks may sway each other
    keeps_fit: bool = False  # whether its answers come with the fitted estimator

    @property
    def small_parts(self) -> tuple[Classifier, Fold, int, int, bool]:
        return self.estimator, self.fold, self.seed, self.smoothing_step, self.keeps_fit

    @property
    def tables(self) -> tuple[Any, ...]:
        """What is large, and shared with other trials."""
        return self.data, self.features, *(table for tested in self.tested_on for table in tested)


class Answers(NamedTuple):
    rows: np.ndarray
    predicted: np.ndarray  # -1 where the method declined
    confidence: np.ndarray
    settings: dict[str, Any]
    seconds: float  # spent on classifying the rows
    fitted: Classifier | None = None

    def of(self, chosen: np.ndarray) -> "Answers":
        return self._replace(
            rows=self.rows[chosen], predicted=self.predicted[chosen], confidence=self.confidence[chosen]
        )


def fit(estimator: Classifier, data: Labelled, features: Any, rows: np.ndarray, seed: int) -> Classifier:
    """A fitted copy of the estimator, whose classes are class codes."""
    rows = data.thinned(rows, seed)
    with tasks.one_blas_thread():
        x = features if len(rows) == len(features) else features[rows]
        return clone(estimator).fit(x, data.codes[rows], data.origins.of(rows))


class SentTables:
    """Tasks that stand for large tables, each of which goes to the cluster once."""

    def __init__(self) -> None:
        self._sent: dict[int, tuple[Any, Any]] = {}

    def __call__(self, table: Any) -> Any:
        if table is None:
            return None
        if id(table) not in self._sent:
            self._sent[id(table)] = table, tasks.shared(table)  # the table is held, so that no other takes its id
        return self._sent[id(table)][1]


def start_fit(
    estimator: Classifier, data: Labelled, features: Any, seed: int, sent: SentTables
) -> Callable[[], Classifier]:
    """A function that gives the fit to all rows. On a cluster that fit begins now, beside whatever runs next."""
    rows = np.arange(len(data.codes))
    if is_lazy(features) or tasks.current_client() is None:
        return partial(fit, estimator, data, features, rows, seed)
    return partial(tasks.result, tasks.kept(tasks.call(fit, estimator, sent(data), sent(features), rows, seed)))


def run_trials(trials: Sequence[Trial], sent: SentTables) -> Iterator[list[Answers]]:
    """For each trial, the answers on each of its tables. Trials on dask arrays run one by one, each as many tasks."""
    if any(is_lazy(table) for trial in trials for table in trial.tables):
        yield from (_run(*trial.small_parts, *trial.tables) for trial in trials)
        return
    results = tasks.run_in_order(trials, lambda trial: tasks.call(_run, *trial.small_parts, *map(sent, trial.tables)))
    yield from (answers for _, answers in results)


def _run(
    estimator: Classifier,
    fold: Fold,
    seed: int,
    smoothing_step: int,
    keeps_fit: bool,
    data: Labelled,
    features: Any,
    *tables: Any,
) -> list[Answers]:
    train, test = fold
    fitted = fit(estimator, data, features, train, seed)
    results = []
    for tested in map(Tested, tables[::3], tables[1::3], tables[2::3]):
        started = time.perf_counter()
        chances = np.asarray(fitted.predict_proba(tested.features[test]))
        seconds = time.perf_counter() - started
        if smoothing_step:
            chances = smoothed(fitted, tested, data.samples, test, chances, smoothing_step)
        predicted = np.append(fitted.classes_, -1)[decide(chances)]
        confidence = np.nan_to_num(chances.max(axis=1))
        results.append(Answers(test, predicted, confidence, fitted.settings_, seconds, fitted if keeps_fit else None))
    return results


def calibration_of(data: Labelled, trials: Sequence[Answers]) -> Calibration:
    """What makes the confidence of these smoothed answers true. Each clip counts as a few independent tests."""
    rows, predicted, confidence = (np.concatenate([trial[field] for trial in trials]) for field in range(3))
    rows, predicted, confidence = (column[predicted >= 0] for column in (rows, predicted, confidence))
    if not len(rows):
        return Calibration()
    weights = data.weights[rows]
    weights *= _TESTS_A_CLIP * len(np.unique(data.samples["clip"][rows])) / weights.sum()
    return fit_calibration(log_odds(confidence), predicted == data.codes[rows], weights)


def cross_calibrated(data: Labelled, trials: Sequence[Answers], more: Sequence[Answers] = ()) -> list[Answers]:
    """Each trial's answers, calibrated on those that the other trials, and any `more`, gave for other samples."""
    calibrated = []
    for trial in trials:
        others = [other.of(~np.isin(other.rows, trial.rows)) for other in (*trials, *more)]
        confidence = calibration_of(data, others)(trial.confidence)
        calibrated.append(trial._replace(confidence=np.where(trial.predicted < 0, 0, confidence)))
    return calibrated


def score(data: Labelled, trials: Sequence[Answers]) -> dict[str, Any]:
    """The rates over all trials together. A declined sample counts as wrong."""
    rows, predicted, confidence = (np.concatenate([trial[field] for trial in trials]) for field in range(3))
    all_weights, count = data.weights, len(data.classes)
    truth, weights = data.codes[rows], all_weights[rows]
    right, answered = predicted == truth, predicted >= 0
    totals = np.bincount(truth, weights, count)
    recalls = np.bincount(truth, weights * right, count)[totals > 0] / totals[totals > 0]
    each = [float(np.average(t.predicted == data.codes[t.rows], weights=all_weights[t.rows])) for t in trials]
    bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    gaps = np.bincount(bins[answered], (weights * (confidence - right))[answered])
    confusion = np.zeros((count, count + 1), np.int64)
    np.add.at(confusion, (truth, predicted), 1)
    return {
        "accuracy": float(np.average(right, weights=weights)),
        "accuracy_std": float(np.std(each, ddof=1)) if len(each) > 1 else None,
        "balanced_accuracy": float(recalls.mean()),
        "unknown_rate": float(np.average(~answered, weights=weights)),
        "calibration_error": float(np.abs(gaps).sum() / weights[answered].sum()) if answered.any() else None,
        "tests": len(rows),
        "trial_accuracies": each,
        "class_rates": dict(zip(data.classes[totals > 0].tolist(), recalls.tolist(), strict=True)),
        "confusion": confusion,
    }
