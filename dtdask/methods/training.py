"""Fitting a model to a table of features, and scoring it on footage that it never saw."""

from typing import Any, NamedTuple

import numpy as np

from dtdask.core import progress
from dtdask.core.provenance import Notes, listed
from dtdask.engine.table import FeatureTable
from dtdask.kernels.pixels import is_still
from dtdask.learning.calibration import Calibration
from dtdask.learning.classifier import Classifier
from dtdask.learning.folds import lone_classes
from dtdask.learning.novelty import Novelty
from dtdask.learning.protocols import Labelled, new_camera_folds, same_camera_folds
from dtdask.learning.rows import balanced_sample, take
from dtdask.learning.surroundings import Tested
from dtdask.learning.trials import SentTables, Trial, calibration_of, cross_calibrated, run_trials, score
from dtdask.methods.detection import is_background
from dtdask.methods.registry import picked

_SCORED_VALUES = 1 << 26  # the scores come from a sample of the clips with at most so many feature values,
_SCORED_CLIPS = 4000  # and at most so many clips
_KEPT_RATES = ("balanced_accuracy", "class_rates", "calibration_error")


class Scoring(NamedTuple):
    scores: dict[str, Any]
    calibration: Calibration  # of smoothed blocks
    novelty: Novelty | None
    folds: list[tuple[Classifier, np.ndarray]]  # for blocks: each fit that held cameras out, and their clips


def score_estimator(
    estimator: Classifier, table: FeatureTable, data: Labelled, seed: int, notes: Notes, sent: SentTables
) -> Scoring:
    lone = data.classes[lone_classes(data.codes, data.origins.groups)]
    if len(lone):
        notes.add(f"Only one camera (one group, or one file) shows {listed(lone)}: nothing tests it on a new one.")
    rows = _scored_rows(table, data, seed)
    data, features = data.of(rows), take(table.features, rows)
    folds = {"same_cameras": same_camera_folds(data), "new_cameras": new_camera_folds(data, seed)}
    step, tested = table.pipeline.sampling.smoothing_step, [Tested.with_rim(features, table.rim)]
    trials = []
    for name, each in folds.items():
        for train, test in each:
            fold = train[balanced_sample(data.codes[train], estimator.trial_rows, seed)], test
            trials.append(
                Trial(estimator, data, features, tested, fold, seed, step, name == "new_cameras" and step > 0)
            )
    outcomes = progress.counted("Scoring", run_trials(trials, sent), len(trials))
    answers = {name: [next(outcomes)[0] for _ in each] for name, each in folds.items()}
    held_out = answers["new_cameras"] or answers["same_cameras"]
    scores = {
        name: picked(score(data, cross_calibrated(data, each) if step else each), _KEPT_RATES) if each else None
        for name, each in answers.items()
    }
    fits = [(trial.fitted, np.unique(data.samples["clip"][trial.rows])) for trial in held_out if trial.fitted]
    calibration = calibration_of(data, held_out) if step and held_out else Calibration()
    return Scoring(scores, calibration, _novelty(table, data, features), fits)


def _novelty(table: FeatureTable, data: Labelled, features: np.ndarray) -> Novelty | None:
    points = table.pipeline.descriptor.likeness(features)
    if points is None:
        return None
    novelty = Novelty(of_blocks=bool(table.pipeline.sampling.block))
    return novelty.learn(points, data.samples["clip"], data.codes, data.origins.groups)


def _scored_rows(table: FeatureTable, data: Labelled, seed: int) -> np.ndarray:
    """The samples of a balanced sample of the clips, so that blocks keep their neighbours."""
    clips, firsts = np.unique(data.samples["clip"], return_index=True)
    most = min(_SCORED_CLIPS, _SCORED_VALUES * len(clips) // table.features.size)
    rows = np.flatnonzero(np.isin(data.samples["clip"], clips[balanced_sample(data.codes[firsts], most, seed)]))
    return rows[balanced_sample(data.codes[rows], 2 * _SCORED_VALUES // table.features.shape[1], seed)]


def still_confidence(data: Labelled) -> float | None:
    """The share of the still samples that are background. None if a class of interest is mostly still itself."""
    still = is_still(data.samples["motion"])
    background = np.array([is_background(name) for name in data.classes.tolist()])
    if (np.bincount(data.codes, still) / np.bincount(data.codes))[~background].max(initial=0) > 0.5:
        return None
    return float(background[data.codes][still].sum() / (still.sum() + 1))


def usual_side(table: FeatureTable) -> int:
    """The shorter side of a training sample, as the descriptor saw it."""
    sampling, height, width = table.pipeline.sampling, table.samples["height"], table.samples["width"]
    if isinstance(sampling.resize, tuple):
        return min(sampling.resize)
    if sampling.side and sampling.block:
        return sampling.block
    zoom = sampling.side / np.maximum(height, width) if sampling.side else sampling.resize or 1
    return round(float(np.median(np.minimum(height, width) * zoom)))
