"""`evaluate`: cross-validation of several methods and settings, from one decode."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dtdask.core import files, progress
from dtdask.core.errors import InputError
from dtdask.core.provenance import Notes, versions
from dtdask.descriptors.stand_ins import Precomputed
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
from dtdask.methods.checks import check_seed, checked_options
from dtdask.methods.evaluation import Evaluation, Result
from dtdask.methods.fitting import fitted_to_each, standing_in
from dtdask.methods.inputs import CorpusInput, StoreInput, open_input, require_labels
from dtdask.methods.method import Method
from dtdask.methods.options import DESCRIPTOR, LEARNING, SAMPLING, taking
from dtdask.methods.precomputed import TableInput, with_given
from dtdask.methods.registry import SAMPLING_OPTIONS, Recipe, method_named, picked

Source = CorpusInput | StoreInput | TableInput


class _Variant(NamedTuple):
    method: Recipe
    swept: dict[str, Any]
    options: dict[str, Any]
    pipeline: Pipeline
    test_frames: list[int | None]

    def pipelines(self, trained: Pipeline) -> list[Pipeline]:
        """That which trains, and then each that tests."""
        return [trained, *(replace(trained, first_frames=count) for count in self.test_frames)]


class _Splits(NamedTuple):
    """The folds of the protocol, those within cameras, and those that only calibrate."""

    data: Labelled
    folds: list[Fold]
    same: list[Fold]
    inner: list[Fold]

    @property
    def all(self) -> list[Fold]:
        return self.folds + self.same + self.inner


@taking(SAMPLING, DESCRIPTOR, LEARNING)
def evaluate(
    corpus: Any,
    method: str | Method | Sequence[str | Method] | None = None,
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
    """Train and test one or more methods on the same folds of a labelled corpus or feature store.

    Parameters
    ----------
    corpus : str, path, Corpus or DataFrame
        Anything that `open_corpus` takes, or a feature store. For the method "precomputed", it is a table of features.
    method : str, Method or a list of them, optional
        By default it is "fused", or the method that made the store.
    protocol : str, optional
        "split" and "fold" use those columns of the manifest. "groups:K" makes K folds that keep each group whole.
        "kfold:K" and "halves:N" are the papers' protocols. By default it is the manifest's, or else "groups:5".
    test_frames : list of int, optional
        Test on only so many frames of each sample. Training uses all of them.
    sweep : dict, optional
        Values to try for any options, such as {"radius": [1, 2]}. Each combination gives a result.
    smooth : bool
        Let neighbouring blocks sway each other, as they do in `label`.
    timing : bool
        Report the time that it takes to classify a sample.
    seed : int
        The seed of every random choice. The number of workers never changes a result.

    Returns
    -------
    Evaluation
        `evaluation["lbp"]` is one method's result, `to_pandas()` is a table of them all, and `compare()` tells which
        differences are real.

    Examples
    --------
    >>> evaluation = dt.evaluate("clips", "lbp", sweep={"radius": [1, 2]})
    >>> evaluation["lbp radius=1"].tests
    30
    """
    check_seed(seed)
    source, methods = _opened(corpus, method, storage_options, ucla_classes)
    variants = list(_variants(source, methods, options, sweep or {}, test_frames))
    if not smooth and not any(variant.pipeline.sampling.block for variant in variants):
        raise InputError("smoothing applies only to blocks, so there is none to turn off")
    require_labels(source.clips, source.name)
    protocol = resolve_protocol(protocol, source.clips, source.name)

    pipelines = list(dict.fromkeys(p for variant in variants for p in variant.pipelines(standing_in(variant.pipeline))))
    tables = dict(zip(pipelines, _comparable(source.tables(pipelines, errors, smooth)), strict=True))
    notes = Notes(tables[pipelines[0]].notes)
    splits: dict[Sampling, _Splits] = {}
    for pipeline, table in tables.items():
        if pipeline.sampling not in splits:
            data = labelled(table.clips, table.samples, pipeline.sampling.cuts, source.name)
            folds = make_folds(protocol, table.clips, data, seed, notes, source.name)
            inner = _inner_folds(data, folds, seed) if smooth and pipeline.sampling.block else []
            splits[pipeline.sampling] = _Splits(data, folds, same_camera_folds(data) if data.is_cut else [], inner)

    trials = [t for v in variants for t in _trials(source, v, tables, splits[v.pipeline.sampling], seed, smooth)]
    outcomes = progress.counted("Training and testing", run_trials(trials, SentTables()), len(trials))
    results = []
    for variant in variants:
        own, table = splits[variant.pipeline.sampling], tables[standing_in(variant.pipeline)]
        by_test_frames = zip(*itertools.islice(outcomes, len(own.all)), strict=True)
        for count, answers in zip(variant.test_frames, by_test_frames, strict=True):
            results.append(_result(variant, count, table, own, answers, smooth, timing))
    for result in results:
        _note_overlap(result, notes)
    settings = {"corpus": source.name, "protocol": protocol, "seed": seed, "smooth": smooth, "versions": versions()}
    return Evaluation(results, source.skipped(tables[pipelines[0]].failures), notes, settings, source.corpus)


def _opened(corpus: Any, asked: Any, options: files.Options, ucla_classes: int | None) -> tuple[Source, list[Recipe]]:
    asked = asked if isinstance(asked, list | tuple) else [] if asked is None else [asked]
    methods = list(map(method_named, dict.fromkeys(asked)))
    names = [method.name for method in methods]
    if len(set(names)) < len(names):
        raise InputError(f"two of the methods are named {max(names, key=names.count)}; give each its own, with name=")
    from_table = [method.descriptor is Precomputed and method.given is None for method in methods]
    if any(from_table):
        if not all(method.descriptor is Precomputed for method in methods):
            raise InputError("a table of precomputed features has no video, so no other method can be tested on it")
        return TableInput(corpus, options), methods
    source = open_input(corpus, options, ucla_classes)
    return source, methods or [method_named(source.default_method)]


def _variants(
    source: Source,
    methods: list[Recipe],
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
        if method.descriptor is Precomputed and test_frames is not None:
            raise InputError(f"{method.name} has precomputed features, and test frames need pixels")
        names = [name for name in sweep if name in method.options + SAMPLING_OPTIONS]
        for values in itertools.product(*({repr(value): value for value in sweep[name]}.values() for name in names)):
            swept = dict(zip(names, values, strict=True))
            yield _Variant(method, swept, given | swept, source.pipeline(method, given | swept, True), counts)


def _inner_folds(data: Labelled, folds: list[Fold], seed: int) -> list[Fold]:
    """A lone trial has no others to calibrate it, so its training side is split, as `train` would split it."""
    rows = folds[0][0]
    inner = new_camera_folds(data.of(rows), seed) if len(folds) == 1 else []
    return [(rows[train], rows[test]) for train, test in inner]


def _trials(
    source: Source, variant: _Variant, tables: dict[Pipeline, FeatureTable], splits: _Splits, seed: int, smooth: bool
) -> Iterator[Trial]:
    """A descriptor that learns is fitted to each fold's training side, and all those fits share a second decode."""
    pipeline = variant.pipeline
    if pipeline.descriptor.is_ready:
        trained = [pipeline] * len(splits.all)
        tables = {each: with_given(tables[each], variant.method) for each in variant.pipelines(pipeline)}
    else:
        assert isinstance(source, CorpusInput)
        layout = tables[standing_in(pipeline)]
        trained = fitted_to_each(source.corpus, pipeline, layout, [train for train, _ in splits.all], seed)
        needed = list(dict.fromkeys(each for own in trained for each in variant.pipelines(own)))
        tables = dict(zip(needed, source.tables_like(layout, needed, smooth), strict=True))
    for fold, own in zip(splits.all, trained, strict=True):
        training, *testing = (tables[each] for each in variant.pipelines(own))
        tested = [Tested.with_rim(table.features, table.rim) for table in testing]
        estimator, step = variant.method.classify_with(variant.options, own, seed), own.sampling.smoothing_step
        yield Trial(estimator, splits.data, training.features, tested, fold, seed, step * smooth)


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
    test_frames: int | None,
    table: FeatureTable,
    splits: _Splits,
    outcomes: Sequence[Answers],
    smooth: bool,
    timing: bool,
) -> Result:
    data, left = splits.data, iter(outcomes)
    answers, same, inner = (list(itertools.islice(left, len(folds))) for folds in splits[1:])
    if smooth and variant.pipeline.sampling.block:
        answers = cross_calibrated(data, answers, inner)
    table = replace(table, pipeline=replace(table.pipeline, descriptor=variant.pipeline.descriptor))
    own, rates = picked(variant.options, variant.method.estimator_options), score(data, answers)
    return Result(
        variant.method.name,
        variant.swept | ({"test_frames": test_frames} if test_frames else {}),
        table.pipeline.to_dict() | {"estimator": own, "chosen": [trial.settings for trial in answers]},
        **rates,
        same_cameras=picked(score(data, same), ("accuracy", "balanced_accuracy", "class_rates")) if same else None,
        seconds_per_sample=sum(trial.seconds for trial in answers) / rates["tests"] if timing else None,
        overlap=_without_overlap(data, splits.folds, answers),
        table=table,
        data=data,
        folds=splits.folds,
        answers=answers,
    )
