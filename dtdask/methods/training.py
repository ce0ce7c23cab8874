"""Fitting a model to a table of features, and scoring it on footage that it never saw."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dtdask.core import progress
from dtdask.core.provenance import Notes, listed
from dtdask.descriptors.descriptor import Descriptor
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
from dtdask.methods.fitting import fitted_to_each
from dtdask.methods.inputs import CorpusInput, StoreInput
from dtdask.methods.registry import picked

_SCORED_VALUES = 1 << 26  # the scores come from a sample of the clips with at most so many feature values,
_SCORED_CLIPS = 4000  # and at most so many clips
_KEPT_RATES = ("balanced_accuracy", "class_rates", "calibration_error")


class HeldOutFit(NamedTuple):
    """What a trial learnt without some cameras, and the numbers of the clips that it was tested on."""

    descriptor: Descriptor
    estimator: Classifier
    clips: np.ndarray


class Scoring(NamedTuple):
    scores: dict[str, Any]
    calibration: Calibration  # of smoothed blocks
    novelty: Novelty | None
    folds: list[HeldOutFit]  # empty unless the samples are blocks


def score_estimator(
    estimator: Classifier,
    source: CorpusInput | StoreInput,
    table: FeatureTable,
    data: Labelled,
    seed: int,
    notes: Notes,
    sent: SentTables,
) -> Scoring:
    lone = data.classes[lone_classes(data.codes, data.origins.groups)]
    if len(lone):
        notes.add(f"Only one camera (one group, or one file) shows {listed(lone)}: nothing tests it on a new one.")
    rows = _scored_rows(table, data, seed)
    data, scored = data.of(rows), replace(table, samples=table.samples[rows], features=take(table.features, rows))
    kinds = {"same_cameras": same_camera_folds(data), "new_cameras": new_camera_folds(data, seed)}
    if table.pipeline.descriptor.learns and isinstance(source, StoreInput):
        notes.add("The model is not scored, since its features were learnt from these clips; train on the videos.")
        kinds = {kind: [] for kind in kinds}
    folds = [
        (kind, (train[balanced_sample(data.codes[train], estimator.trial_rows, seed)], test))
        for kind, each in kinds.items()
        for train, test in each
    ]
    tables, step = [scored] * len(folds), table.pipeline.sampling.smoothing_step
    if table.pipeline.descriptor.learns and isinstance(source, CorpusInput) and folds:
        pipelines = fitted_to_each(source.corpus, table.pipeline, scored, [train for _, (train, _) in folds], seed)
        tables = source.tables_like(table, pipelines, smooth=True)
        tables = [replace(own, features=take(own.features, rows)) for own in tables]
    trials = []
    for (kind, fold), own in zip(folds, tables, strict=True):
        tested, keeps_fit = [Tested.with_rim(own.features, own.rim)], kind == "new_cameras" and step > 0
        trials.append(Trial(estimator, data, own.features, tested, fold, seed, step, keeps_fit))
    outcomes = [answers for (answers,) in progress.counted("Scoring", run_trials(trials, sent), len(trials))]
    answers = {kind: [each for each, (own, _) in zip(outcomes, folds, strict=True) if own == kind] for kind in kinds}
    held_out = answers["new_cameras"] or answers["same_cameras"]
    scores = {
        name: picked(score(data, cross_calibrated(data, each) if step else each), _KEPT_RATES) if each else None
        for name, each in answers.items()
    }
    fits = [
        HeldOutFit(own.pipeline.descriptor, trial.fitted, np.unique(data.samples["clip"][trial.rows]))
        for own, trial in zip(tables, outcomes, strict=True)
        if trial.fitted
    ]
    calibration = calibration_of(data, held_out) if step and held_out else Calibration()
    return Scoring(scores, calibration, _novelty(table, data, scored.features), fits)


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
