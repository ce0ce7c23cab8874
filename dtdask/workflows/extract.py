"""`extract`: filling a feature store, and doing only what is missing from it."""

import dataclasses
import json
from typing import Any

from dtdask.core import files, urls
from dtdask.core.errors import InputError
from dtdask.core.provenance import versions
from dtdask.engine.estimates import Estimate
from dtdask.engine.extraction import Extraction, estimate_update, update_store
from dtdask.engine.failures import Errors, check_errors
from dtdask.engine.pipeline import Pipeline
from dtdask.engine.runner import Run
from dtdask.methods.inputs import open_footage
from dtdask.methods.registry import DEFAULT_METHOD, feature_pipeline, restore
from dtdask.storage.lock import FOLDER, sole_writer
from dtdask.storage.store import ADDING, FORMAT, VERSION, Store


def extract(
    corpus: Any,
    out: urls.Location,
    method: str | None = None,
    *,
    prune: bool = False,
    dry_run: bool = False,
    errors: Errors = "raise",
    ucla_classes: int | None = None,
    storage_options: files.Options = None,
    **options: Any,
) -> Extraction | Estimate:
    """Write a method's features for every clip to a zarr store at any fsspec URL.

    Run again, after a kill or with other files, it reads only what is missing. Clips that are no longer listed leave
    the table, and their features are kept unless `prune` is given. `options` are the descriptor's and the sampling's.
    With `dry_run` nothing is written, and the result is an estimate of the work.
    """
    method = method or DEFAULT_METHOD
    asked = feature_pipeline(method, options)
    store, corpus = Store(urls.absolute(out), storage_options), open_footage(corpus, storage_options, ucla_classes)
    check_errors(errors)
    _pipeline_of(store, asked).check()  # a refusal comes before anything is written
    if dry_run:
        return estimate_update(corpus, _pipeline_of(store, asked), store)
    was_absent = not files.exists(store.url, storage_options)
    try:
        with sole_writer(store.url, storage_options) as lock:
            run = Run(corpus, [_pipeline_of(store, asked)], errors)
            description = run.pipelines[0].with_levels(run.corpus.levels).to_dict() | {
                "method": method,
                "versions": versions(),
            }
            description = json.loads(json.dumps(description))
            if _holds_nothing(store):
                store.mark({"format": FORMAT, "version": VERSION, "state": ADDING} | description)
            return update_store(run, store, lock, description, prune)
    except InputError:
        if was_absent and _holds_nothing(store):
            files.remove(store.url, storage_options)
        raise


def _pipeline_of(store: Store, asked: Pipeline) -> Pipeline:
    """A store keeps its settings, its levels, and the version of its descriptor."""
    marker = store.marker()
    if marker is None or _holds_nothing(store):
        return asked
    with store.reading():
        held = restore(marker, store.name)
    if type(held.descriptor) is type(asked.descriptor):
        asked = dataclasses.replace(
            asked, descriptor=dataclasses.replace(asked.descriptor, version=held.descriptor.version)
        )
    if difference := held.differences(asked):
        raise InputError(f"{store.name}: {difference}; give the same settings, or another --out")
    return asked.with_levels(held.sampling.levels or asked.sampling.levels)


def _holds_nothing(store: Store) -> bool:
    """Whether no features were ever written here."""
    names = set(files.visible_names_in(store.url, store.options))
    has_parts = files.names_in(urls.join(store.url, "parts"), store.options)
    return not has_parts and names <= {files.MARKER, FOLDER, "parts", "signatures"}
