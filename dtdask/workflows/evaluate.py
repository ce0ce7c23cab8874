"""Cross-validation of several methods and settings, from one decode."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dtdask.core import files, progress
from dtdask.core.errors import InputError
from dtdask.core.provenance import Notes, versions
from dtdask.corpus.corpus import Corpus
from dtdask.engine.failures import Errors
from dtdask.engine.sampling import Sampling, View
from dtdask.engine.table import FeatureTable
from dtdask.learning.folds import Fold
from dtdask.learning.protocols import Labelled, labelled, make_folds, resolve_protocol, same_camera_folds
from dtdask.learning.trials import Answers, Trial, run_trials, score
from dtdask.methods.inputs import CorpusInput, StoreInput, open_input, require_labels
from dtdask.methods.registry import SAMPLING_OPTIONS, check_seed, checked_options, method_named, picked, record
from dtdask.methods.rows import named, where_and_when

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
            "label": named(predicted, self.data.classes).astype(str),
            "confidence": confidence,
            **where_and_when(samples),
        })  # fmt: skip

    def to_dict(self) -> dict[str, Any]:
        rates = {name: getattr(self, name) for name in (*_HEADLINE, "tests", "trial_accuracies", "class_rates")}
        extras = {name: value for name in ("same_cameras", "seconds_per_sample") if (value := getattr(self, name))}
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


class _Variant(NamedTuple):
    method: str
    swept: dict[str, Any]
    options: dict[str, Any]
    view: View
    tested_on: list[View]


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
    if not smooth and not any(variant.view.sampling.block for variant in variants):
        raise InputError("smoothing applies only to blocks, so there is none to turn off")
    require_labels(source.clips, source.name)
    protocol = resolve_protocol(protocol, source.clips, source.name)

    views = list(dict.fromkeys(view for variant in variants for view in (variant.view, *variant.tested_on)))
    tables = dict(zip(views, _comparable(source.tables(views, errors)), strict=True))
    notes = Notes()
    splits: dict[Sampling, tuple[Labelled, list[Fold], list[Fold]]] = {}
    for view, table in tables.items():
        if view.sampling not in splits:
            data = labelled(table, source.name)
            folds = make_folds(protocol, table, data, seed, notes, source.name)
            splits[view.sampling] = data, folds, same_camera_folds(data) if data.is_cut else []

    trials = []
    for variant in variants:
        data, folds, same_folds = splits[variant.view.sampling]
        estimator = method_named(variant.method).classify_with(variant.options, variant.view.descriptor, seed)
        features = tables[variant.view].features, [tables[view].features for view in variant.tested_on]
        step = variant.view.sampling.smoothing_step * smooth
        trials += [Trial(estimator, data, *features, fold, seed, step) for fold in folds + same_folds]
    outcomes = progress.counted("Training and testing", run_trials(trials), len(trials))

    results = []
    for variant in variants:
        data, folds, same_folds = splits[variant.view.sampling]
        by_view = zip(*itertools.islice(outcomes, len(folds) + len(same_folds)), strict=True)
        for view, answers in zip(variant.tested_on, by_view, strict=True):
            results.append(_result(variant, view, tables[variant.view], data, folds, list(answers), timing))
    settings = {"corpus": source.name, "protocol": protocol, "seed": seed, "smooth": smooth, "versions": versions()}
    return Evaluation(results, source.skipped(tables[views[0]].failures), notes, settings, source.corpus)


def _variants(
    source: CorpusInput | StoreInput,
    methods: list[str],
    options: Mapping[str, Any],
    sweep: Mapping[str, Sequence[Any]],
    test_frames: Sequence[int] | None,
) -> Iterator[_Variant]:
    given = checked_options(methods, options)
    for name, values in sweep.items():
        if name in given or not len(values):
            raise InputError(f"{name} is swept, so it needs a list of values and no value of its own")
        for value in values:
            checked_options(methods, {name: value})
    counts = [None] if test_frames is None else list(dict.fromkeys(np.ravel(test_frames).tolist()))
    for method in methods:
        names = [name for name in sweep if name in method_named(method).options + SAMPLING_OPTIONS]
        for values in itertools.product(*(sweep[name] for name in names)):
            swept = dict(zip(names, values, strict=True))
            view = source.view(method, given | swept)
            yield _Variant(method, swept, given | swept, view, [view._replace(first_frames=count) for count in counts])


def _comparable(tables: list[FeatureTable]) -> list[FeatureTable]:
    """The tables without the whole clips that any of them lacks, so that all methods face the same test."""
    failed = list(tables[0].failures)
    kept = [
        table.where(~np.isin(table.samples["clip"], failed)) if not table.view.sampling.window else table
        for table in tables
    ]
    for table in kept:
        if not len(table.samples):
            raise InputError(f"no clip suits all of these settings: {next(iter(table.failures.values()))}")
    return kept


def _result(
    variant: _Variant,
    view: View,
    table: FeatureTable,
    data: Labelled,
    folds: list[Fold],
    answers: list[Answers],
    timing: bool,
) -> Result:
    answers, same = answers[: len(folds)], answers[len(folds) :]
    own = picked(variant.options, method_named(variant.method).estimator_options)
    rates = score(data, answers)
    return Result(
        variant.method,
        variant.swept | ({"test_frames": view.first_frames} if view.first_frames else {}),
        record(view.descriptor, view.sampling) | {"estimator": own, "chosen": [trial.settings for trial in answers]},
        **rates,
        same_cameras=picked(score(data, same), ("accuracy", "balanced_accuracy", "class_rates")) if same else None,
        seconds_per_sample=sum(trial.seconds for trial in answers) / rates["tests"] if timing else None,
        table=table,
        data=data,
        folds=folds,
        answers=answers,
    )
