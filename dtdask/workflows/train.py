"""`train`: training a model, and saying honestly how good it is."""

from dataclasses import replace
from typing import Any

import numpy as np

from dtdask.core import files, progress, urls
from dtdask.core.errors import InputError
from dtdask.core.provenance import Notes, versions
from dtdask.descriptors.custom import CustomFeatures
from dtdask.engine.failures import Errors
from dtdask.engine.table import FeatureTable
from dtdask.kernels.pixels import STILL
from dtdask.labelling.held_out import choose_thresholds, label_held_out, marked_places
from dtdask.labelling.rules import Judge
from dtdask.learning.protocols import labelled
from dtdask.learning.trials import SentTables, start_fit
from dtdask.methods.adapting import adapted, check_teachable
from dtdask.methods.checks import check_seed, checked_options
from dtdask.methods.common_scale import trained_side
from dtdask.methods.detection import Detection
from dtdask.methods.frame_rates import trained_rates
from dtdask.methods.inputs import CorpusInput, StoreInput, open_input, require_labels
from dtdask.methods.method import Method
from dtdask.methods.model import Model, load_model, model_target
from dtdask.methods.options import DESCRIPTOR, LEARNING, SAMPLING, taking
from dtdask.methods.registry import Recipe, describing_method
from dtdask.methods.training import Scoring, score_estimator, still_confidence, usual_side


@taking(SAMPLING, DESCRIPTOR, LEARNING)
def train(
    corpus: Any,
    method: str | Method | None = None,
    *,
    out: urls.Location | None = None,
    base: urls.Location | Model | None = None,
    seed: int = 0,
    errors: Errors = "raise",
    ucla_classes: int | None = None,
    storage_options: files.Options = None,
    **options: Any,
) -> Model:
    """Fit a method to a labelled corpus or feature store, and score it on footage that it did not see.

    Parameters
    ----------
    corpus : str, path, Corpus or DataFrame
        Anything that `open_corpus` takes, or a feature store. Clips whose split is `test` are left out.
    method : str or Method, optional
        By default it is "fused", or the method that made the store.
    out : str or path, optional
        The model file to write.
    base : str, path or Model, optional
        A model of blocks, such as "builtin", to which the examples are added. They may all be of one class.
    seed : int
        The seed of every random choice.

    Returns
    -------
    Model
        `model.training["scores"]` holds its balanced accuracy on the same cameras and on held-out ones. For a model of
        blocks, `model.training["events"]` holds each class's threshold, with the recall and false events to expect.

    Examples
    --------
    >>> model = dt.train("clips", "lbp", out="lbp.model")
    >>> len(dt.predict(model, "camera.mp4"))
    1
    """
    check_seed(seed)
    recipe = None if method is None else describing_method(method)
    if out is not None:
        model_target(out, storage_options)
    base = None if base is None else load_model(base, storage_options)
    source, notes = open_input(corpus, storage_options, ucla_classes), Notes()
    is_test = (source.clips["split"] == "test").to_numpy()
    if is_test.all():
        raise InputError(f"{source.name}: every clip has the split test, so there is nothing to train on")
    if is_test.any():
        notes.add(f"{is_test.sum():,} clips have the split test, and were not trained on.")
    require_labels(source.clips[~is_test], source.name, two_classes=base is None)
    if isinstance(source, CorpusInput):
        source = CorpusInput(source.corpus[~is_test])
    if base is None:
        model = _from_scratch(source, recipe or describing_method(source.default_method), options, seed, errors, notes)
    else:
        model = _from_base(source, base, method, options, errors, notes)
    if out is not None:
        model.save(out, storage_options)
    return model


def _training_rows(table: FeatureTable, notes: Notes) -> FeatureTable:
    notes.extend(table.notes)
    return table.where(table.column("split") != "test")


def _from_scratch(
    source: CorpusInput | StoreInput, method: Recipe, options: dict[str, Any], seed: int, errors: Errors, notes: Notes
) -> Model:
    options = checked_options([method], options)
    pipeline = source.pipeline(method, options, seed=seed)
    table = _training_rows(source.tables([pipeline], errors, smooth=True)[0], notes)
    sampling, sent = table.pipeline.sampling, SentTables()
    data = labelled(table.clips, table.samples, sampling.cuts, source.name)
    estimator = method.classify_with(options, pipeline, seed)
    finish_fit = start_fit(estimator, data, table.features, seed, sent)
    scoring = score_estimator(estimator, source, table, data, seed, notes, sent)
    advance = progress.stage("Training", 1)
    fitted = finish_fit()
    advance(1)
    if isinstance(pipeline.descriptor, CustomFeatures) and pipeline.descriptor.learns and fitted.held_out_ == "groups":
        fitted.held_out_ = "seen"  # the descriptor was given the labels of the pretrial's tests

    headers = source.headers if isinstance(source, CorpusInput) and sampling.block else []
    rates = trained_rates(table.samples, table.clips["path"], notes) if pipeline.descriptor.uses_motion else None
    training = {
        "corpus": source.name, "samples": len(data.codes), "seed": seed, "scores": scoring.scores, "events": {},
        "frame_rates": rates, "side": trained_side(sampling, table.clips, table.samples, headers),
        "usual_frames": int(np.median(table.samples["frames"])), "usual_side": usual_side(table),
        "still_confidence": still_confidence(data) if sampling.window else None,
        "chosen": fitted.settings_, "skipped": source.skipped(table.failures), "notes": notes, "versions": versions(),
    }  # fmt: skip
    judgement = {"novelty": scoring.novelty, "detection": Detection(scoring.calibration)}
    model = Model(method.name, pipeline.descriptor, sampling, data.classes.tolist(), fitted, training, **judgement)  # type: ignore[arg-type]
    if sampling.block and isinstance(source, CorpusInput) and scoring.folds:
        _choose_thresholds(model, source, table, scoring)
    elif sampling.block:
        lack = "a store holds no whole frames" if scoring.folds else "no camera can be held out"
        notes.add(f"Events have the usual threshold, and no rate of false ones is known: {lack} to choose it on.")
    model.note_calibration(notes)
    return model


def _choose_thresholds(model: Model, source: CorpusInput, table: FeatureTable, scoring: Scoring) -> None:
    """Label each file as `label` would, by a fit that never saw its camera."""
    own = model.pipeline(window=None if model.sampling.window else model.usual_window)
    own = replace(own, still=STILL, dtype="float16")
    folds = [
        (replace(own, descriptor=descriptor, model=replace(model, descriptor=descriptor, estimator=fitted)), clips)
        for descriptor, fitted, clips in scoring.folds
    ]
    judge = Judge(model.classes, own.sampling.smoothing_step, detection=model.detection)
    events, places = label_held_out(source.corpus, marked_places(source.corpus, table.samples), folds, judge)
    model.detection, model.training["events"] = choose_thresholds(judge, events, places)


def _from_base(
    source: CorpusInput | StoreInput,
    base: Model,
    method: str | Method | None,
    options: dict[str, Any],
    errors: Errors,
    notes: Notes,
) -> Model:
    check_teachable(base)
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    fixed = ["method"] if method not in (None, base.method) else sorted(given.keys() - {"network", "frames"})
    if fixed:
        raise InputError(f"{fixed[0].replace('_', '-')} is set by {base.name}, and cannot be changed")
    pipeline = replace(base.pipeline(**given), model=None)
    if isinstance(source, CorpusInput):
        pipeline = source.with_budget(base.for_video(pipeline))
    table = _training_rows(source.tables([pipeline], errors)[0], notes)
    model = adapted(base, table, source.name, notes)
    model.training["skipped"] = source.skipped(table.failures)
    return model
