"""A corpus or a feature store, behind one interface that gives tables of features."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dtdask.core import files, tasks, urls
from dtdask.core.caching import cached
from dtdask.core.errors import ClipError, InputError
from dtdask.corpus.archive import Archive, Clocks, open_archive
from dtdask.corpus.corpus import Corpus, complete
from dtdask.corpus.opening import open_corpus
from dtdask.descriptors.stand_ins import Precomputed
from dtdask.engine import table as tables
from dtdask.engine.failures import Errors, Failures, check_errors
from dtdask.engine.layout import budget_of
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.table import FeatureTable, describe
from dtdask.kernels.grid import window_keys
from dtdask.kernels.pixels import STILL
from dtdask.methods.common_scale import headers_of, made_alike
from dtdask.methods.fitting import made_ready, with_width
from dtdask.methods.registry import DEFAULT_METHOD, SAMPLING_OPTIONS, method_named, picked
from dtdask.methods.restoring import restore
from dtdask.storage.store import CLIP_COLUMNS, Store, batches, is_store
from dtdask.video.reader import Header


class CorpusInput:
    default_method = DEFAULT_METHOD

    def __init__(self, corpus: Corpus) -> None:
        self.corpus, self.name, self.clips = corpus, corpus.name, corpus.clips

    def pipeline(self, method: Any, options: Mapping[str, Any], for_trials: bool = False, seed: int = 0) -> Pipeline:
        """For training and testing, so a clip of many samples gives a draw of them.

        A descriptor that learns does so now, unless it is `for_trials`, each of which must fit its own.
        """
        pipeline = method_named(method).pipeline(options)
        if pipeline.sampling.block:
            pipeline = dataclasses.replace(pipeline, sampling=made_alike(pipeline.sampling, self.headers))
        pipeline = self.with_budget(pipeline)
        return with_width(self.corpus, pipeline) if for_trials else made_ready(self.corpus, pipeline, seed)

    def with_budget(self, pipeline: Pipeline) -> Pipeline:
        return dataclasses.replace(pipeline, budget=budget_of(pipeline.sampling, len(self.clips)))

    @cached
    def headers(self) -> list[Header]:
        return headers_of(self.corpus)

    def tables(self, pipelines: Sequence[Pipeline], errors: Errors, smooth: bool = False) -> list[FeatureTable]:
        """To `smooth` the blocks of a rectangle as `label` does, those around it are described too."""
        needs_rims = smooth and self.clips[["top", "left", "height", "width"]].to_numpy().any()
        rims = {p: dataclasses.replace(p, rim=True, still=STILL) for p in pipelines if needs_rims and p.sampling.block}
        every = [*pipelines, *rims.values()]
        found = dict(zip(every, describe(self.corpus, every, errors), strict=True))
        return [dataclasses.replace(found[p], rim=found[rims[p]]) if p in rims else found[p] for p in pipelines]

    def tables_like(self, table: FeatureTable, pipelines: Sequence[Pipeline], smooth: bool) -> list[FeatureTable]:
        """The features of the same samples as `table` has, by other pipelines."""
        tables = self.tables(pipelines, "record", smooth)
        tables = [each.where(np.isin(window_keys(each.samples), window_keys(table.samples))) for each in tables]
        if any(len(each.samples) != len(table.samples) for each in tables):
            new = {clip: cause for clip, cause in tables[0].failures.items() if clip in table.samples["clip"]}
            Failures(new).raise_first(self.clips)
        return tables

    def skipped(self, failures: Failures) -> list[dict[str, str]]:
        return failures.skipped(self.clips)


class StoreInput:
    """A store's last commit. Its samples come in the order of its corpus, in whatever order they were added."""

    def __init__(self, store: Store) -> None:
        self.name, marker = store.name, store.marker()
        commit = marker and store.last_commit(marker)
        if not marker or not commit:
            raise InputError(f"{self.name}: this store is unfinished; run the same `dtdask extract` again to finish it")
        self.commit = commit
        with store.reading():
            self.stored, self.default_method = restore(marker, self.name), marker["method"]

    def pipeline(self, method: Any, options: Mapping[str, Any], for_trials: bool = False, seed: int = 0) -> Pipeline:
        """The store's own. Options may repeat its settings, but not differ from them."""
        recipe, held, sampling = method_named(method), self.stored.descriptor, self.stored.sampling
        if recipe.descriptor is Precomputed:
            raise InputError(f"{self.name}: {recipe.name} has its own features, so give it the videos and not a store")
        if type(held) is not recipe.descriptor:
            raise InputError(
                f"{self.name}: it holds {held.name} features, and {recipe.name} needs {recipe.descriptor.name}; "
                f"extract another store with --method {recipe.name}"
            )
        if for_trials and held.learns:
            raise InputError(
                f"{self.name}: {recipe.name} learnt its features from these very clips, so a test on them would be "
                "flattered; evaluate the videos, and each trial then learns its own"
            )
        descriptor = dataclasses.replace(held, **picked(options, recipe.descriptor_options) | dict(recipe.fixed))
        sampling = dataclasses.replace(sampling, **picked(options, SAMPLING_OPTIONS))
        self.check(pipeline := Pipeline(descriptor.continuing(held), sampling))
        return pipeline

    def check(self, pipeline: Pipeline) -> None:
        if pipeline.first_frames:
            raise InputError(f"{self.name}: test frames need pixels, and a store holds only features")
        if difference := self.stored.differences(pipeline):
            raise InputError(f"{self.name}: {difference}; a store holds one descriptor and one sampling")

    @cached
    def rows(self) -> np.ndarray:
        """For each sample, its row of the store."""
        return np.argsort(self.commit.read("clip"), kind="stable")

    @cached
    def samples(self) -> np.ndarray:
        return self.commit.samples()[self.rows]

    @cached
    def clips(self) -> pd.DataFrame:
        return self.clips_at(self.rows[np.flatnonzero(np.diff(self.samples["clip"], prepend=-1))])

    @property
    def corpus(self) -> Corpus:
        """Where the clips were when they were extracted."""
        return Corpus(self.clips, self.name, self.commit.store.options)

    def clips_at(self, rows: np.ndarray) -> pd.DataFrame:
        columns = self.commit.columns(CLIP_COLUMNS, rows)
        return complete(pd.DataFrame({name: values.tolist() for name, values in columns.items()}))

    def batches(self) -> list[slice]:
        """Runs of samples, each of which is enough for a task."""
        array = self.commit.array("features")
        if array.shape != (self.commit.array("clip").shape[0], self.stored.width):
            raise InputError(f"{self.name}: this feature store is damaged (its features have the shape {array.shape})")
        return batches(0, array.shape[0], array.shape[1], array.chunks[0])

    def batches_of_windows(self) -> list[slice]:
        """The same, with the blocks of each window in one run."""
        firsts = np.append(np.flatnonzero(np.diff(window_keys(self.samples), prepend=-1)), len(self.samples))
        edges = np.unique(firsts[firsts.searchsorted([0, *(batch.stop for batch in self.batches())])]).tolist()
        return list(map(slice, edges, edges[1:]))

    def reader(self, samples: slice) -> Callable[[], np.ndarray]:
        """A function, fit for a task, that reads the features of these samples."""
        return partial(self.commit.only("features").read, "features", self.rows[samples])

    def tables(self, pipelines: Sequence[Pipeline], errors: Errors, smooth: bool = False) -> list[FeatureTable]:
        for pipeline in pipelines:
            self.check(pipeline)
        self.raise_if_asked(errors)
        runs, width = self.batches(), self.stored.width
        if 4 * width * runs[-1].stop <= tables.IN_MEMORY_BYTES:
            features = self.commit.read("features", self.rows)
        else:
            reads = [(tasks.call(self.reader(run)), (run.stop - run.start, width)) for run in runs]
            features = tasks.stacked_rows(reads, np.float32)
        return [FeatureTable(pipeline, self.clips, self.samples, features) for pipeline in pipelines]

    def raise_if_asked(self, errors: Errors) -> None:
        check_errors(errors)
        if errors == "raise" and (absent := self.commit.skipped()):
            raise ClipError(f"{self.name}: it was extracted without {absent[0]['path']}: {absent[0]['reason']}")

    def skipped(self, failures: Failures) -> list[dict[str, str]]:
        return self.commit.skipped()


def open_input(
    source: Any, storage_options: files.Options, ucla_classes: int | None = None
) -> CorpusInput | StoreInput:
    if not is_store(source, storage_options):
        return CorpusInput(open_corpus(source, ucla_classes=ucla_classes, storage_options=storage_options))
    store = StoreInput(Store(urls.absolute(source), storage_options))
    if ucla_classes is not None:
        raise InputError(f"{store.name}: a store keeps the labels it was extracted with; choose UCLA's classes there")
    return store


def open_footage(source: Any, storage_options: files.Options, ucla_classes: int | None = None) -> Corpus:
    """A corpus, for work that needs pixels."""
    _refuse_store(source, storage_options)
    return open_corpus(source, ucla_classes=ucla_classes, storage_options=storage_options)


def open_dated_footage(source: Any, clocks: Clocks, pipeline: Pipeline, storage_options: files.Options) -> Archive:
    """The same, with any cameras and times."""
    _refuse_store(source, storage_options)
    return open_archive(source, clocks, storage_options, snapshots=max(2, pipeline.descriptor.smallest[0]))


def _refuse_store(source: Any, storage_options: files.Options) -> None:
    if is_store(source, storage_options):
        raise InputError(f"{urls.redact(source)}: this is a feature store, and pixels are needed; give the videos")


def require_labels(clips: pd.DataFrame, name: str, two_classes: bool = True) -> None:
    blank = np.flatnonzero(clips["label"] == "")
    if len(blank) == len(clips):
        raise InputError(f"{name}: the clips have no labels; put each class in a folder, or add a label column")
    if len(blank):
        row, path = clips["row"].iat[blank[0]], clips["path"].iat[blank[0]]
        raise InputError(f"{name}, row {row}: {path} has no label" if row else f"{name}: {path} is in no class folder")
    if two_classes and clips["label"].nunique() < 2:
        raise InputError(f"{name}: every clip is of the class {clips['label'].iat[0]}, and two classes are needed")
