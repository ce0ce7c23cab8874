"""`evaluate`: cross-validation of several methods and settings, from one decode."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dtdask.core import files, progress
from dtdask.core.errors import InputError
from dtdask.core.provenance import Notes, versions
from dtdask.engine.failures import Errors
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.sampling import Sampling
from dtdask.engine.table import FeatureTable
from dtdask.kernels.grid import window_keys
from dtdask.learning.folds import Fold
from dtdask.learning.protocols import (
    Labelled,
    labelled,
    leaking,
    make_folds,
    new_camera_folds,
    resolve_protocol,
    same_camera_folds,
)
from dtdask.learning.surroundings import Tested
from dtdask.learning.trials import Answers, SentTables, Trial, cross_calibrated, run_trials, score
from dtdask.methods.evaluation import Evaluation, Result
from dtdask.methods.inputs import CorpusInput, StoreInput, open_input, require_labels
from dtdask.methods.registry import SAMPLING_OPTIONS, check_seed, checked_options, method_named, picked


class _Variant(NamedTuple):
    method: str
    swept: dict[str, Any]
    options: dict[str, Any]
    pipeline: Pipeline
    tested_on: list[Pipeline]


def evaluate(
    corpus: Any,
    method: str | Sequence[str] | None = None,
    *,
    protocol: str | None = None,
    test_frames: Sequence[int] | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    smooth: bool = True,
    timing: bool = False,
    seed: int = 0,
    errors: Errors = "raise",
    ucla_classes: int | None = None,
    storage_options: files.Options = None,
    **options: Any,
) -> Evaluation:
    """Train and test one or more methods on a labelled corpus or feature store.

    `protocol` is `split` or `fold` (the manifest's), `groups:K`, `kfold:K` or `halves:N`; by default the
    manifest's, or else `groups:5`. `test_frames` tests on only the first frames of each sample. `sweep` gives
    values to try for any options. `options` are the methods' and the sampling's, such as `radius` or `block`.
    Results depend on `seed`, and never on the number of workers.
    """
    check_seed(seed)
    source = open_input(corpus, storage_options, ucla_classes)
    methods = list(dict.fromkeys([method] if isinstance(method, str) else method or [source.default_method]))
    variants = list(_variants(source, methods, options, sweep or {}, test_frames))
    if not smooth and not any(variant.pipeline.sampling.block for variant in variants):
        raise InputError("smoothing applies only to blocks, so there is none to turn off")
    require_labels(source.clips, source.name)
    protocol = resolve_protocol(protocol, source.clips, source.name)

    pipelines = list(
        dict.fromkeys(pipeline for variant in variants for pipeline in (variant.pipeline, *variant.tested_on))
    )
    tables = dict(zip(pipelines, _comparable(source.tables(pipelines, errors, smooth)), strict=True))
    notes = Notes(tables[pipelines[0]].notes)
    splits: dict[Sampling, tuple[Labelled, list[Fold], list[Fold], list[Fold]]] = {}
    for pipeline, table in tables.items():
        if pipeline.sampling not in splits:
            data = labelled(table.clips, table.samples, pipeline.sampling.cuts, source.name)
            folds = make_folds(protocol, table.clips, data, seed, notes, source.name)
            inner = _inner_folds(data, folds, seed) if smooth and pipeline.sampling.block else []
            splits[pipeline.sampling] = data, folds, same_camera_folds(data) if data.is_cut else [], inner

    trials = []
    for variant in variants:
        data, folds, same_folds, inner = splits[variant.pipeline.sampling]
        estimator = method_named(variant.method).classify_with(variant.options, variant.pipeline, seed)
        tested = [Tested.with_rim(tables[each].features, tables[each].rim) for each in variant.tested_on]
        features = tables[variant.pipeline].features, tested
        step = variant.pipeline.sampling.smoothing_step * smooth
        trials += [Trial(estimator, data, *features, fold, seed, step) for fold in folds + same_folds + inner]
    outcomes = progress.counted("Training and testing", run_trials(trials, SentTables()), len(trials))

    results = []
    for variant in variants:
        data, folds, same_folds, inner = splits[variant.pipeline.sampling]
        by_pipeline = zip(*itertools.islice(outcomes, len(folds + same_folds + inner)), strict=True)
        for pipeline, answers in zip(variant.tested_on, by_pipeline, strict=True):
            left = iter(answers)
            tests, same, held_out = (list(itertools.islice(left, len(each))) for each in (folds, same_folds, inner))
            if smooth and pipeline.sampling.block:
                tests = cross_calibrated(data, tests, held_out)
            results.append(_result(variant, pipeline, tables[variant.pipeline], data, folds, tests, same, timing))
    for result in results:
        _note_overlap(result, notes)
    settings = {"corpus": source.name, "protocol": protocol, "seed": seed, "smooth": smooth, "versions": versions()}
    return Evaluation(results, source.skipped(tables[pipelines[0]].failures), notes, settings, source.corpus)


def _inner_folds(data: Labelled, folds: list[Fold], seed: int) -> list[Fold]:
    """A lone trial has no others to calibrate it, so its training side is split, as `train` would split it."""
    rows = folds[0][0]
    inner = new_camera_folds(data.of(rows), seed) if len(folds) == 1 else []
    return [(rows[train], rows[test]) for train, test in inner]


def _variants(
    source: CorpusInput | StoreInput,
    methods: list[str],
    options: Mapping[str, Any],
    sweep: Mapping[str, Sequence[Any]],
    test_frames: Sequence[int] | None,
) -> Iterator[_Variant]:
    given = checked_options(methods, options)
    for name, values in sweep.items():
        if name == "levels":
            raise InputError("levels cannot be swept, since all settings share one decode")
        if name in given or not len(values):
            raise InputError(f"{name} is swept, so it needs a list of values and no value of its own")
        for value in values:
            checked_options(methods, {name: value})
    counts = [None] if test_frames is None else list(dict.fromkeys(np.ravel(test_frames).tolist()))
    for method in methods:
        names = [name for name in sweep if name in method_named(method).options + SAMPLING_OPTIONS]
        for values in itertools.product(*(sweep[name] for name in names)):
            swept = dict(zip(names, values, strict=True))
            pipeline = source.pipeline(method, given | swept)
            yield _Variant(
                method, swept, given | swept, pipeline, [replace(pipeline, first_frames=count) for count in counts]
            )


def _comparable(tables: list[FeatureTable]) -> list[FeatureTable]:
    """The tables without the clips and windows that any of them lacks, so that all methods face the same test."""
    failed, kept = list(tables[0].failures), []
    for table in tables:
        sampling, is_kept = table.pipeline.sampling, np.ones(len(table.samples), bool)
        if not sampling.window:
            is_kept = ~np.isin(table.samples["clip"], failed)
        for other in tables if sampling.window else ():
            if other is not table and other.pipeline.sampling == sampling:
                is_kept &= np.isin(window_keys(table.samples), window_keys(other.samples))
        kept.append(table.where(is_kept))
    for table in kept:
        if not len(table.samples):
            cause = next(iter(table.failures.values()), "they have no window in common")
            raise InputError(f"no clip suits all of these settings: {cause}")
    return kept


def _without_overlap(data: Labelled, folds: list[Fold], answers: list[Answers]) -> dict[str, Any] | None:
    leaks = [leaking(data, fold) for fold in folds]
    if not (count := int(sum(leak.sum() for leak in leaks))):
        return None
    rest = [trial.of(~leak) for trial, leak in zip(answers, leaks, strict=True) if not leak.all()]
    rates = ("accuracy", "balanced_accuracy")
    return {"tests": count} | (picked(score(data, rest), rates) if rest else dict.fromkeys(rates))


def _note_overlap(result: Result, notes: Notes) -> None:
    if result.overlap:
        accuracy = result.overlap["accuracy"]
        without = "no test is left" if accuracy is None else f"{result.name} scores {100 * accuracy:.1f}%"
        notes.add(
            f"{result.overlap['tests']:,} of the {result.tests:,} tests overlap the training clips or are copies of "
            f"them, which flatters the score. Without them, {without}."
        )


def _result(
    variant: _Variant,
    pipeline: Pipeline,
    table: FeatureTable,
    data: Labelled,
    folds: list[Fold],
    answers: list[Answers],
    same: list[Answers],
    timing: bool,
) -> Result:
    own = picked(variant.options, method_named(variant.method).estimator_options)
    rates = score(data, answers)
    return Result(
        variant.method,
        variant.swept | ({"test_frames": pipeline.first_frames} if pipeline.first_frames else {}),
        table.pipeline.to_dict() | {"estimator": own, "chosen": [trial.settings for trial in answers]},
        **rates,
        same_cameras=picked(score(data, same), ("accuracy", "balanced_accuracy", "class_rates")) if same else None,
        seconds_per_sample=sum(trial.seconds for trial in answers) / rates["tests"] if timing else None,
        overlap=_without_overlap(data, folds, answers),
        table=table,
        data=data,
        folds=folds,
        answers=answers,
    )
