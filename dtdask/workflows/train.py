"""`train`: training a model, and saying honestly how good it is."""

from typing import Any

import numpy as np

from dtdask.core import files, progress, urls
from dtdask.core.errors import InputError
from dtdask.core.provenance import Notes, listed, versions
from dtdask.engine.failures import Errors
from dtdask.engine.table import FeatureTable
from dtdask.learning.classifier import Classifier
from dtdask.learning.folds import group_folds, lone_classes
from dtdask.learning.protocols import Labelled, labelled, same_camera_folds
from dtdask.learning.rows import balanced_sample, take
from dtdask.learning.surroundings import Tested
from dtdask.learning.trials import SentTables, Trial, run_trials, score, start_fit
from dtdask.methods.frame_rates import trained_rates
from dtdask.methods.inputs import CorpusInput, open_input, require_labels
from dtdask.methods.model import Model, model_target
from dtdask.methods.registry import check_seed, checked_options, method_named, picked

_SCORED_VALUES = 1 << 26  # the scores come from a sample of the clips with at most so many feature values,
_SCORED_CLIPS = 4000  # and at most so many clips. Each trial trains on at most so many samples of them
_KEPT_RATES = ("balanced_accuracy", "class_rates", "calibration_error")


def train(
    corpus: Any,
    method: str | None = None,
    *,
    out: urls.Location | None = None,
    seed: int = 0,
    errors: Errors = "raise",
    ucla_classes: int | None = None,
    storage_options: files.Options = None,
    **options: Any,
) -> Model:
    """Fit a method to a labelled corpus or feature store, and save it to `out` if that is given.

    Clips whose split is `test` are left out. `model.training["scores"]` holds the balanced accuracy on other
    places and times of the same cameras, and on held-out cameras. `options` are as for `evaluate`.
    """
    check_seed(seed)
    if out is not None:
        model_target(out, storage_options)
    source, notes = open_input(corpus, storage_options, ucla_classes), Notes()
    method = method or source.default_method
    options = checked_options([method], options)
    is_test = (source.clips["split"] == "test").to_numpy()
    if is_test.all():
        raise InputError(f"{source.name}: every clip has the split test, so there is nothing to train on")
    if is_test.any():
        notes.add(f"{is_test.sum():,} clips have the split test, and were not trained on.")
    require_labels(source.clips[~is_test], source.name)
    if isinstance(source, CorpusInput):
        source = CorpusInput(source.corpus[~is_test])
    pipeline = source.pipeline(method, options)
    (table,) = source.tables([pipeline], errors, smooth=True)
    notes.extend(table.notes)
    table = table.where(table.column("split") != "test")

    data = labelled(table.clips, table.samples, pipeline.sampling.cuts, source.name)
    estimator = method_named(method).classify_with(options, pipeline.descriptor, seed)
    sent = SentTables()
    finish_fit = start_fit(estimator, data, table.features, seed, sent)
    scores = _scores(estimator, table, data, seed, notes, sent)
    advance = progress.stage("Training", 1)
    fitted = finish_fit()
    advance(1)
    rates = trained_rates(table.samples, table.clips["path"], notes)
    training = {
        "corpus": source.name, "samples": len(data.codes), "seed": seed, "scores": scores, "frame_rates": rates,
        "usual_frames": int(np.median(table.samples["frames"])), "usual_side": _usual_side(table),
        "chosen": fitted.settings_, "skipped": source.skipped(table.failures), "notes": notes, "versions": versions(),
    }  # fmt: skip
    model = Model(method, pipeline.descriptor, table.pipeline.sampling, data.classes.tolist(), fitted, training)
    model.note_calibration(notes)
    if out is not None:
        model.save(out, storage_options)
    return model


def _usual_side(table: FeatureTable) -> int:
    """The shorter side of a training sample, as the descriptor saw it."""
    resize = table.pipeline.sampling.resize
    if isinstance(resize, tuple):
        return min(resize)
    return round(float(np.median(np.minimum(table.samples["height"], table.samples["width"]))) * (resize or 1))


def _scores(
    estimator: Classifier, table: FeatureTable, data: Labelled, seed: int, notes: Notes, sent: SentTables
) -> dict[str, Any]:
    lone = data.classes[lone_classes(data.codes, data.origins.groups)]
    if len(lone):
        notes.add(f"Only one camera (one group, or one file) shows {listed(lone)}: nothing tests it on a new one.")
    rows = _scored_rows(table, data, seed)
    data, features = data.of(rows), take(table.features, rows)
    testable = ~np.isin(data.classes[data.codes], lone)
    new = [(train, test[testable[test]]) for train, test in group_folds(data.codes, data.origins, 5, seed)]
    folds = {"same_cameras": same_camera_folds(data), "new_cameras": [fold for fold in new if len(fold[1])]}
    step, tested = table.pipeline.sampling.smoothing_step, [Tested.with_rim(features, table.rim)]
    trials = [
        Trial(estimator, data, features, tested, (_sample_of(train, data, seed), test), seed, step)
        for each in folds.values()
        for train, test in each
    ]
    outcomes = progress.counted("Scoring", run_trials(trials, sent), len(trials))
    scores: dict[str, Any] = {}
    for name, each in folds.items():
        answers = [next(outcomes)[0] for _ in each]
        scores[name] = picked(score(data, answers), _KEPT_RATES) if answers else None
    return scores


def _sample_of(rows: np.ndarray, data: Labelled, seed: int) -> np.ndarray:
    return rows[balanced_sample(data.codes[rows], _SCORED_CLIPS, seed)]


def _scored_rows(table: FeatureTable, data: Labelled, seed: int) -> np.ndarray:
    """The samples of a balanced sample of the clips, so that blocks keep their neighbours."""
    clips, firsts = np.unique(data.samples["clip"], return_index=True)
    most = min(_SCORED_CLIPS, _SCORED_VALUES * len(clips) // table.features.size)
    rows = np.flatnonzero(np.isin(data.samples["clip"], clips[balanced_sample(data.codes[firsts], most, seed)]))
    return rows[balanced_sample(data.codes[rows], 2 * _SCORED_VALUES // table.features.shape[1], seed)]
