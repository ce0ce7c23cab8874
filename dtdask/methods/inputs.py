"""A corpus or a feature store, behind one interface that gives tables of features."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd

from dtdask.core import files, tasks, urls
from dtdask.core.caching import cached
from dtdask.core.errors import ClipError, InputError
from dtdask.corpus.corpus import Corpus, complete
from dtdask.corpus.opening import open_corpus
from dtdask.engine import table as tables
from dtdask.engine.failures import Errors, Failures, check_errors
from dtdask.engine.sampling import SAMPLE, View
from dtdask.engine.table import FeatureTable, describe
from dtdask.methods.registry import DEFAULT_METHOD, SAMPLING_OPTIONS, method_named, picked, restore, sampling_of
from dtdask.storage.store import Store, is_store

CLIP_COLUMNS = ("path", "label", "group", "fold", "split", "row", "url", "kind", "member")
"""The columns of a corpus that a store keeps, for each sample."""


class CorpusInput:
    default_method = DEFAULT_METHOD

    def __init__(self, corpus: Corpus) -> None:
        self.corpus, self.name, self.clips = corpus, corpus.name, corpus.clips

    def view(self, method: str, options: Mapping[str, Any]) -> View:
        sampling = sampling_of(options)
        return View(method_named(method).describe_with(options, sampling), sampling, bounded=True)

    def tables(self, views: Sequence[View], errors: Errors) -> list[FeatureTable]:
        return describe(self.corpus, views, errors)

    def skipped(self, failures: Failures) -> list[dict[str, str]]:
        return failures.skipped(self.clips)


class StoreInput:
    def __init__(self, store: Store) -> None:
        self.store, self.name = store, store.name
        marker = store.complete_marker()
        with store.reading():
            self.stored = View(*restore(marker, self.name))
        self.default_method = marker["method"]

    def view(self, method: str, options: Mapping[str, Any]) -> View:
        """The store's view. Options may repeat its settings, but not differ from them."""
        entry, descriptor, sampling = method_named(method), *self.stored[:2]
        if type(descriptor) is not entry.descriptor:
            raise InputError(
                f"{self.name}: it holds {descriptor.name} features, and {method} needs {entry.descriptor.name}; "
                f"extract another store with --method {method}"
            )
        asked = picked(options, entry.descriptor_options) | dict(entry.fixed)
        asked_sampling = picked(options, SAMPLING_OPTIONS)
        view = View(dataclasses.replace(descriptor, **asked), dataclasses.replace(sampling, **asked_sampling))
        self.check(view)
        return view

    def check(self, view: View) -> None:
        if view.first_frames:
            raise InputError(f"{self.name}: test frames need pixels, and a store holds only features")
        if difference := differences(self.stored, view):
            raise InputError(f"{self.name}: {difference}; a store holds one descriptor and one sampling")

    @cached
    def samples(self) -> np.ndarray:
        return read_samples(self.store)

    @cached
    def clips(self) -> pd.DataFrame:
        firsts = np.flatnonzero(np.diff(self.samples["clip"], prepend=-1))
        return self.clips_at(slice(None) if len(firsts) == len(self.samples) else firsts)

    @property
    def corpus(self) -> Corpus:
        """Where the clips were when they were extracted."""
        return Corpus(self.clips, self.name, self.store.options)

    def clips_at(self, rows: Any) -> pd.DataFrame:
        columns = self.store.columns(CLIP_COLUMNS, rows)
        return complete(pd.DataFrame({name: values.tolist() for name, values in columns.items()}))

    def chunks(self) -> list[slice]:
        array = self.store.array("features")
        if array.shape != (self.store.array("clip").shape[0], self.stored.descriptor.width):
            raise InputError(f"{self.name}: this feature store is damaged (its features have the shape {array.shape})")
        return [
            slice(first, min(first + array.chunks[0], array.shape[0]))
            for first in range(0, array.shape[0], array.chunks[0])
        ]

    def tables(self, views: Sequence[View], errors: Errors) -> list[FeatureTable]:
        for view in views:
            self.check(view)
        self.raise_if_asked(errors)
        chunks, width = self.chunks(), self.stored.descriptor.width
        if 4 * width * chunks[-1].stop <= tables.IN_MEMORY_BYTES:
            features = self.store.read("features")
        else:
            reads = [
                (tasks.call(self.store.read, "features", rows), (rows.stop - rows.start, width)) for rows in chunks
            ]
            features = da.concatenate([da.from_delayed(read, shape, np.float32) for read, shape in reads])
        return [FeatureTable(view, self.clips, self.samples, features) for view in views]

    def raise_if_asked(self, errors: Errors) -> None:
        check_errors(errors)
        if errors == "raise" and (absent := self.skipped(Failures())):
            raise ClipError(f"{self.name}: it was extracted without {absent[0]['path']}: {absent[0]['reason']}")

    def skipped(self, failures: Failures) -> list[dict[str, str]]:
        paths, reasons = self.store.columns(("skipped_path", "skipped_reason")).values()
        return [{"path": path, "reason": reason} for path, reason in zip(paths.tolist(), reasons.tolist(), strict=True)]


def read_samples(store: Store, rows: Any = slice(None)) -> np.ndarray:
    columns = store.columns(SAMPLE.names, rows)
    samples = np.empty(len(columns["clip"]), SAMPLE)
    with store.reading():
        for name, values in columns.items():
            samples[name] = values
    return samples


def differences(held: View, asked: View) -> str:
    """How two views differ, in words; nothing if they do not."""
    if held.descriptor.name != asked.descriptor.name:
        return f"it holds {held.descriptor.name} features, not {asked.descriptor.name}"
    theirs, ours = (dataclasses.asdict(v.descriptor) | dataclasses.asdict(v.sampling) for v in (held, asked))
    changed = [f"{name} {theirs[name]}, not {value}" for name, value in ours.items() if theirs[name] != value]
    return f"it was made with {'; '.join(changed)}" if changed else ""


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
    if is_store(source, storage_options):
        raise InputError(f"{urls.redact(source)}: this is a feature store, and pixels are needed; give the videos")
    return open_corpus(source, ucla_classes=ucla_classes, storage_options=storage_options)


def require_labels(clips: pd.DataFrame, name: str) -> None:
    blank = np.flatnonzero(clips["label"] == "")
    if len(blank) == len(clips):
        raise InputError(f"{name}: the clips have no labels; put each class in a folder, or add a label column")
    for clip in blank[:1]:
        row, path = clips["row"].iat[clip], clips["path"].iat[clip]
        raise InputError(f"{name}, row {row}: {path} has no label" if row else f"{name}: {path} is in no class folder")
    if clips["label"].nunique() < 2:
        raise InputError(f"{name}: every clip is of the class {clips['label'].iat[0]}, and two classes are needed")
